//! A drop-in HSA runtime for AMD GPUs. `docs/architecture.md` describes the parts.

#[macro_use]
mod error;

pub use rocr_abi as abi;

mod agent;
mod allocator;
mod api;
mod code_object;
mod config;
mod copy;
mod coredump;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod gpu;
mod handles;
mod hooks;
mod image;
pub mod inspect;
mod ipc;
mod janitor;
mod lifecycle;
mod listener;
mod loader;
mod logging;
mod memory;
mod queue;
mod runtime;
mod sampling;
mod scratch;
mod shortage;
mod signal;
mod status;
mod svm;
mod sync;
#[path = "../thunk/mod.rs"]
mod thunk;
mod tools;
mod worker;

/// The same cases on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
