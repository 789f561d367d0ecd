//! The C entry points.

#[macro_use]
mod entry;

mod boundary;
mod pending;
