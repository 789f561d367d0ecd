//! The C entry points. They check and convert arguments, and leave the work to the runtime's parts.

#[macro_use]
mod answer;
#[macro_use]
mod entry;

mod agent;
mod agent_info;
mod arguments;
mod arrays;
mod boundary;
mod code_object;
mod copy;
mod copy_batch;
mod executable;
mod extension;
mod fences;
mod finalizer;
mod image;
mod isa;
mod kmt;
mod loader;
mod memory;
mod pointer;
mod pool;
mod profiling;
mod queue;
mod queue_index;
mod queue_request;
mod sampler;
mod sampling;
mod semaphore;
mod sharing;
mod signal;
mod signal_value;
mod signal_wait;
mod storage;
mod svm;
mod symbol;
mod system;
mod table;
mod tools;
mod virtual_memory;

/// The function behind each slot of the dispatch tables.
mod functions {
    pub use super::{
        agent::*, code_object::*, copy::*, copy_batch::*, executable::*, extension::*,
        finalizer::*, image::*, isa::*, loader::*, memory::*, pointer::*, pool::*, profiling::*,
        queue::*, queue_index::*, queue_request::*, sampler::*, sampling::*, semaphore::*,
        sharing::*, signal::*, signal_value::*, signal_wait::*, storage::*, svm::*, symbol::*,
        system::*, tools::*, virtual_memory::*,
    };
}

/// What every file of entry points uses.
mod prelude {
    pub use std::ffi::{c_char, c_int, c_void};

    pub use super::answer::{Answer, answers};
    pub use super::arguments::{
        In, InOut, Opaque, Out, Text, checked, descriptor, required, visits,
    };
    pub use super::arrays::{InArray, Prefix, fills, reads, updates, writes};
    pub use super::boundary::{Index, Value};
    pub use crate::abi::*;
    pub use crate::error::Result;
    pub use crate::runtime::Runtime;

    pub const INVALID_ARGUMENT: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;
}
