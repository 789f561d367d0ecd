//! A drop-in HSA runtime for AMD GPUs.

pub mod abi;
mod api;
