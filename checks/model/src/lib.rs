//! Runs the runtime's signals and SDMA ring under thousands of seeded thread schedules.
//!
//! The files with a `path`, and the links in `signal/`, are those that ship.
//! The modules around them stand in for the standard
//! library's threads and for the kernel. A lost wake-up shows as a deadlock, since no sleep without a
//! time limit ever ends by itself. Atomic operations are sequentially consistent, except that a store
//! to a signal's value waits in a buffer until a fence.

#![cfg(test)]
// The checks reach only the concurrent parts of the shipped files.
#![allow(dead_code, unused_imports, unused_macros)]

#[macro_use]
#[path = "../../../src/error.rs"]
mod error;
#[path = "../../../src/copy/circle.rs"]
mod circle;
mod signal;

mod ring_checks;
mod signal_checks;
mod stand_ins;
mod sync;
mod thunk;

use rocr_abi as abi;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner};
use stand_ins::{agent, gpu, worker};

/// Checks `scenario` under random schedules, and under ones that hold a thread back at a few points.
fn explore(scenario: impl Fn() + Copy + Send + Sync + 'static) {
    let schedules = if std::env::var_os("ROCRTST_LONG").is_some() {
        100_000
    } else {
        2000
    };
    let mut config = Config::new();
    config.stack_size = 1 << 18;
    config.failure_persistence = shuttle::FailurePersistence::Print;
    Runner::new(RandomScheduler::new_from_seed(1, schedules), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(1, 3, schedules), config).run(scenario);
}
