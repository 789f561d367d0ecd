//! `rocr-client` as tests and benchmarks want it.
//!
//! A test calls entry points with bad arguments, and lets objects outlive their runtime, on purpose.
//! So here handles are raw, objects borrow nothing, and an unexpected status is a panic. That gives up
//! the client's guarantees: each case has a process of its own, and no product links this crate.

mod batch;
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

pub use rocr_abi::*;
pub use rocr_client::raw::*;
pub use rocr_client::{COARSE, FINE, KERNARG, Kernel, Visitor, array, header, push, submit};
pub use rocr_runner::support::*;
pub use {
    batch::*, call::*, memory::*, process::*, program::*, queue::*, signal::*, system::*, tool::*,
};
