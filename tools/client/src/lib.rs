//! A client of whichever `libhsa-runtime64.so.1` the dynamic loader finds.
//!
//! Everything starts from a [`Runtime`] and borrows it, so no handle is used after a shutdown. Each
//! object releases itself when it is dropped, and panics if the runtime refuses to take it back.
//! What the types cannot vouch for is `unsafe`: code for a GPU, and the entry points in [`raw`].

#[macro_use]
mod call;

mod agent;
mod executable;
mod library;
mod memory;
mod queue;
pub mod raw;
mod runtime;
mod signal;

pub use agent::{Agent, Isa, target_of};
pub use call::{Error, Result, Visitor, array, collect, push};
pub use executable::{Executable, Kernel};
pub use library::{Library, RUNTIME};
pub use memory::{Buffer, COARSE, Extent, FINE, KERNARG, Pool};
pub use queue::{CreateQueue, Queue, header, submit};
pub use runtime::Runtime;
pub use signal::Signal;
