//! Every C type and constant of the HSA interface, under its C name.
//!
//! `include/hsa/` is generated from these files.
//!
//! The doc comment of an info attribute is the C type that its query writes. A field whose doc
//! comment starts with `In C:` is declared that way in the header; `#[doc(alias)]` gives a C tag
//! that differs from the usual one.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use core::ffi::{c_char, c_int, c_void};

use zerocopy::FromZeros;

#[macro_use]
mod macros;

mod agent;
mod amd_agent;
mod amd_copy;
mod amd_event;
mod amd_memory;
mod amd_packet;
mod amd_queue;
mod amd_sharing;
mod api_table;
mod api_table_version;
mod aqlprofile;
mod code_object;
mod elf;
mod elf_header;
mod executable;
mod finalizer;
mod image;
mod isa;
mod kernel_code;
pub mod kmt;
mod loader;
mod packet;
mod pc_sampling;
mod queue;
mod queue_descriptor;
mod region;
mod signal;
mod signal_block;
mod status;
mod system;
mod tool_event;

pub use agent::*;
pub use amd_agent::*;
pub use amd_copy::*;
pub use amd_event::*;
pub use amd_memory::*;
pub use amd_packet::*;
pub use amd_queue::*;
pub use amd_sharing::*;
pub use api_table::*;
pub use api_table_version::*;
pub use aqlprofile::*;
pub use code_object::*;
pub use elf::*;
pub use elf_header::*;
pub use executable::*;
pub use finalizer::*;
pub use image::*;
pub use isa::*;
pub use kernel_code::*;
pub use loader::*;
pub use packet::*;
pub use pc_sampling::*;
pub use queue::*;
pub use queue_descriptor::*;
pub use region::*;
pub use signal::*;
pub use signal_block::*;
pub use status::*;
pub use system::*;
pub use tool_event::*;

/// `volatile T` in C: a GPU or another thread changes it, so access it atomically.
pub type Volatile<T> = T;
