//! A drop-in HSA runtime for AMD GPUs.
