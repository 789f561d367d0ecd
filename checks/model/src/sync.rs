//! In place of `src/sync.rs`: the same names, from loom.

use std::cell::Cell;
use std::sync::atomic::Ordering::{self, AcqRel, Relaxed};
use std::sync::{LockResult, OnceLock};
use std::time::Duration;

pub use loom::sync::atomic::fence;
pub use loom::sync::{Arc, MutexGuard};
pub use loom::thread::yield_now as spin_loop;

use crate::atomics::Atomic;
pub use crate::atomics::unmap;

pub type AtomicBool = Atomic<bool>;
pub type AtomicI64 = Atomic<i64>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicU64 = Atomic<u64>;
pub type AtomicUsize = Atomic<usize>;
pub type AtomicPtr<T> = Atomic<*mut T>;

pub const STORES_PER_BARRIER: u32 = 2;
pub const LOOKS_PER_CLOCK_READ: u32 = 1;

thread_local! {
    // All the threads of an execution run on this one.
    static NAPS_END: Cell<bool> = const { Cell::new(false) };
    static CLOCK_STEP: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Until a scenario says otherwise, each spin is over at its first look, and no nap ends.
pub fn begin_execution() {
    NAPS_END.set(false);
    CLOCK_STEP.set(Duration::from_micros(300));
}

pub fn let_naps_end() {
    NAPS_END.set(true);
}

pub fn naps_end() -> bool {
    NAPS_END.get()
}

pub fn set_clock_step(step: Duration) {
    CLOCK_STEP.set(step);
}

pub fn sleep(_: Duration) {
    spin_loop();
}

/// A `membarrier` and a compiler fence order each other's accesses, whichever comes first. An ordinary
/// fence does nothing for a compiler fence.
static BARRIERS: AtomicU32 = AtomicU32::new(0);

pub fn allow_barriers() -> bool {
    true
}

pub fn fence_all_threads() -> bool {
    BARRIERS.fetch_add(1, AcqRel);
    true
}

pub fn compiler_fence(_: Ordering) {
    BARRIERS.fetch_add(1, AcqRel);
}

/// Loom's is made on first use, since a pool has a thousand and a scenario uses a few.
pub struct Mutex<T> {
    first: std::sync::Mutex<Option<T>>,
    made: OnceLock<loom::sync::Mutex<T>>,
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self {
            first: Some(value).into(),
            made: OnceLock::new(),
        }
    }
}

impl<T> std::ops::Deref for Mutex<T> {
    type Target = loom::sync::Mutex<T>;

    fn deref(&self) -> &Self::Target {
        let make = || loom::sync::Mutex::new(self.first.lock().unwrap().take().unwrap());
        self.made.get_or_init(make)
    }
}

/// No timeout ends a wait on it.
#[derive(Default)]
pub struct Condvar(loom::sync::Condvar);

impl std::ops::Deref for Condvar {
    type Target = loom::sync::Condvar;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Condvar {
    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut must_wait: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while must_wait(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }
}

/// A clock that moves on by a step each time that it is read.
pub struct Instant(std::sync::atomic::AtomicU32);

impl Instant {
    pub fn now() -> Self {
        Self(0.into())
    }

    pub fn elapsed(&self) -> Duration {
        CLOCK_STEP.get() * (self.0.fetch_add(1, Relaxed) + 1)
    }
}
