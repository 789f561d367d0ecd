//! `libkfdsim.so`: a KFD driver and AMD GPUs, simulated inside the process that it is preloaded into.
//!
//! `interpose` catches the process's calls to the C library, `driver` answers them as Linux would,
//! and `kfdsim_gpu` runs what the process puts in its queues.

mod driver;
mod host;
mod interpose;
mod log;
