//! A client of whichever `libhsa-runtime64.so.1` the dynamic loader finds, for tests and benchmarks.
//!
//! The helpers own what they create, and panic on any status that they do not expect.

mod api;
mod call;
mod memory;
mod process;
mod program;
mod queue;
mod signal;
mod system;
mod tool;

pub use std::ffi::{c_char, c_int, c_void};
pub use std::ptr::{null, null_mut};

pub use {
    api::*, call::*, memory::*, process::*, program::*, queue::*, rocr_abi::*, signal::*,
    system::*, tool::*,
};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
