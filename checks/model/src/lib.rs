//! Runs the runtime's signals, SDMA ring, index of allocations and lifecycle under loom, which tries
//! each order of threads and each stale value that a load may see, up to a number of preemptions.
//!
//! The files with a `path`, and the links in the folders, are those that ship. The modules around them
//! stand in for the standard library's threads and for the kernel. A lost wake-up shows as a deadlock,
//! since no sleep ends by a time limit.

#![cfg(test)]
// The checks reach only the concurrent parts of the shipped files.
#![allow(dead_code, unused_imports, unused_macros)]

#[macro_use]
#[path = "../../../src/error.rs"]
mod error;
#[path = "../../../src/copy/circle.rs"]
mod circle;
mod lifecycle;
mod memory;
mod signal;

mod atomics;
mod index_checks;
mod lifecycle_checks;
mod ring_checks;
mod signal_checks;
mod stand_ins;
mod sync;
mod thunk;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use loom::thread::JoinHandle;
use rocr_abi as abi;
use stand_ins::{agent, gpu, hooks, runtime, worker};

/// The long form of a scenario stops here if it has not finished.
const LONGEST: Duration = Duration::from_secs(60);

/// Loom's own stacks are too small for the shipped code. A scenario can start three threads.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let thread = loom::thread::Builder::new().stack_size(1 << 15);
    thread.spawn(work).unwrap()
}

/// Checks each execution of `scenario` that has up to `preemptions`, or one more in the long form.
fn explore(preemptions: usize, scenario: impl Fn() + Copy + Send + Sync + 'static) {
    let is_long = std::env::var_os("ROCRTST_LONG").is_some();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions + usize::from(is_long));
    model.max_branches = 10_000;
    model.max_duration = is_long.then_some(LONGEST);
    let executions = Arc::new(AtomicUsize::new(0));
    let count = executions.clone();
    model.check(move || {
        count.fetch_add(1, Relaxed);

        atomics::begin_execution();
        sync::begin_execution();
        spawn(scenario).join().unwrap();
        thunk::end_execution();
    });
    println!("{executions:?} executions");
}

/// Explores two threads' work on one value, with each as the first to start. Loom misses a race between
/// a load and a later thread that loads the same word before it stores.
fn race<T: Send + Sync + 'static>(set_up: fn() -> T, one: fn(&T), other: fn(&T)) {
    for (first, second) in [(one, other), (other, one)] {
        explore(3, move || {
            let value = Arc::new(set_up());
            let shared = value.clone();
            let thread = spawn(move || second(&shared));
            first(&value);
            thread.join().unwrap();
        });
    }
}
