//! The thread that gives idle caches back to the system. It runs only while they hold something.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use crate::agent::{Agent, Machine};
use crate::thunk::lock;
use crate::worker::Worker;

/// A block is released once it has gone unused for between one and two of these, which leaves a
/// busy machine time to keep within two seconds.
const ROUND: Duration = Duration::from_millis(700);

pub trait Cache: Send + Sync {
    /// Releases each block that has not been used since the last call, and says whether any is left.
    fn release_unused(&self) -> bool;
    /// Releases all that could keep an allocation from `short`, and returns once the kernel has it.
    fn release_all(&self, short: &Agent);
}

#[derive(Default)]
struct State {
    caches: Vec<Weak<dyn Cache>>,
    thread: Option<Worker>,
    stopping: bool,
}

pub struct Janitor {
    machine: Arc<Machine>,
    needed: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

impl Janitor {
    pub fn new(machine: Arc<Machine>) -> Arc<Self> {
        Arc::new(Self {
            machine,
            needed: false.into(),
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub fn look_after(&self, cache: Weak<dyn Cache>) {
        lock(&self.state).caches.push(cache);
    }

    fn caches(&self) -> Vec<Arc<dyn Cache>> {
        let state = lock(&self.state);
        state.caches.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn release_all(&self, short: &Agent) {
        self.caches()
            .iter()
            .for_each(|cache| cache.release_all(short));
    }

    /// Call this after putting something in a cache, under or after the cache's own lock.
    #[inline]
    pub fn notice(self: &Arc<Self>) {
        if !self.needed.load(Ordering::Relaxed) {
            self.start_rounds();
        }
    }

    #[cold]
    fn start_rounds(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        self.needed.store(true, Ordering::Relaxed);
        if state.thread.is_none() && !state.stopping {
            let janitor = self.clone();
            // Without the thread, the caches still keep to their caps.
            state.thread =
                Worker::spawn("rocr-janitor", &self.machine.config, move || janitor.run()).ok();
        }
        self.changed.notify_one();
    }

    fn run(&self) {
        loop {
            let idle = |state: &mut State| !state.stopping && !self.needed.load(Ordering::Relaxed);
            let state = self
                .changed
                .wait_while(lock(&self.state), idle)
                .unwrap_or_else(PoisonError::into_inner);
            let (state, _) = self
                .changed
                .wait_timeout_while(state, ROUND, |state| !state.stopping)
                .unwrap_or_else(PoisonError::into_inner);
            if state.stopping {
                return;
            }
            // Cleared first, so that what is cached after its cache has been visited sets it again.
            self.needed.store(false, Ordering::Relaxed);
            drop(state);
            for cache in self.caches() {
                if cache.release_unused() {
                    self.needed.store(true, Ordering::Relaxed);
                }
            }
        }
    }

    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.stopping = true;
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_one();
        drop(thread);
    }
}
