//! A client of whichever `libhsakmt.so.1` the dynamic loader finds.
//!
//! The helpers own what they create, and panic on any status that they do not expect.

mod api;
mod aql;
mod event;
mod kernel;
mod machine;
mod memory;
pub mod pm4;
mod queue;
pub mod sdma;

pub use std::ffi::{c_int, c_void};
pub use std::ptr::{null, null_mut};

pub use {api::*, aql::*, event::*, kernel::*, machine::*, memory::*, queue::*, rocr_abi::kmt::*};

pub const PAGE: usize = 4096;

/// An address as the two words of a packet.
pub fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
