//! Entry points that are exported but not implemented: each fails and logs its name.

// The parameters are named for the generated headers.
#![allow(unused_variables)]

mod code_object;
pub mod finalizer;
pub mod image;
pub mod sampling;
mod storage;
