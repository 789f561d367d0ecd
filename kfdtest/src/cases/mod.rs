//! The cases, a file for each area.

// A case is a C client written in Rust: nearly every line calls the interface under test.
#![allow(unsafe_op_in_unsafe_fn)]

mod support;

mod aql;
mod context_save;
mod cu_mask;
mod debug;
mod engines;
mod event;
mod eviction;
mod exception;
mod ipc;
mod memory;
mod open;
mod peer;
mod pm4;
mod profiling;
mod queue;
mod sdma;
mod svm;
mod together;
mod topology;
mod userptr;

areas!(
    open,
    topology,
    memory,
    userptr,
    svm,
    event,
    queue,
    pm4,
    sdma,
    engines,
    aql,
    cu_mask,
    context_save,
    exception,
    eviction,
    ipc,
    peer,
    debug,
    profiling,
    together
);
