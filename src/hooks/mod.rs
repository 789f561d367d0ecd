//! The points at which tools watch the runtime: the tables that they patch, and what they are told.

pub mod long_waits;
pub mod packet_log;
pub mod scratch_events;
mod table;

pub use table::{Patchable, Tables};
