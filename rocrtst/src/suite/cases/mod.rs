//! The cases, a file for each area.

// A case is a C client written in Rust: nearly every line calls the interface under test.
#![allow(unsafe_op_in_unsafe_fn)]

mod driver;
mod support;
mod trace;

mod arguments;
mod caches;
mod copy;
mod copy_batch;
mod core_dump;
mod counted_queue;
mod deprecated;
mod discard;
mod dkms;
mod early_calls;
mod engines;
mod fault;
mod handler;
mod host_fences;
mod identity;
mod image;
mod info;
mod intercept;
mod lifetime;
mod loader;
mod loader_extension;
mod locking;
mod memory;
mod newer_agent;
mod peer;
mod performance;
mod preemption;
mod profiling;
mod queue;
mod queue_request;
mod queue_setup;
mod resilience;
mod sampling;
mod scratch;
mod scratch_policy;
mod sharing;
mod signal;
mod signal_batch;
mod stress;
mod svm;
mod tools;
mod variables;
mod variables_for_debugging;
mod virtual_memory;
mod waiting;

areas!(
    lifetime,
    info,
    newer_agent,
    arguments,
    memory,
    svm,
    discard,
    locking,
    virtual_memory,
    sharing,
    image,
    signal,
    signal_batch,
    handler,
    waiting,
    queue,
    queue_request,
    counted_queue,
    copy,
    copy_batch,
    caches,
    host_fences,
    peer,
    stress,
    performance,
    loader,
    loader_extension,
    profiling,
    scratch,
    preemption,
    fault,
    resilience,
    identity,
    queue_setup,
    scratch_policy,
    engines,
    variables,
    variables_for_debugging,
    tools,
    intercept,
    sampling,
    dkms,
    early_calls,
    core_dump,
    deprecated
);
