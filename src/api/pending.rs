//! Entry points that are exported but not implemented: each fails and logs its name.

// The parameters are named for the generated headers.
#![allow(unused_variables)]

pub mod image;
pub mod sampling;
pub mod storage;
