//! Stores without a fence, for a signal that is often stored to and that nobody observes.
//!
//! The fence is most of a store's cost. Without it a value can be on its way to memory while a new
//! observer reads the old one. So a thread that is about to sleep, or a new handler, ends such stores
//! and has the kernel fence every thread of the process before it trusts what it reads. They cannot
//! start again while it holds the signal. A thread that only spins needs none of this.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::slot::{HOLD, LIVE, MAY_LAG, PLAIN, SHARED};
use super::{Signal, Signals};
use crate::sync::{self, AtomicBool, Mutex, STORES_PER_BARRIER};
use crate::thunk::lock;
use crate::worker::Worker;

#[derive(Default)]
pub struct Barriers {
    are_allowed: AtomicBool,
    /// The kernel has refused one after allowing them, as a later seccomp filter can have it do.
    have_failed: AtomicBool,
    were_asked_for: AtomicBool,
    /// The kernel takes milliseconds to allow them, so a thread of its own asks.
    asker: Mutex<Option<Worker>>,
}

impl Barriers {
    /// If not, a store may have been missed, and observers must poll.
    pub fn are_sound(&self) -> bool {
        !self.have_failed.load(SeqCst)
    }

    pub fn stop(&self) {
        self.were_asked_for.store(true, SeqCst);
        let asker = lock(&self.asker).take();
        drop(asker);
    }
}

impl Signal {
    /// Notes a fenced store that had no observer. The count may lose some.
    #[inline]
    pub(super) fn count_fenced_store(&self) {
        let count = self.fenced_stores.load(Relaxed).wrapping_add(1);
        self.fenced_stores.store(count, Relaxed);
        if count.is_multiple_of(STORES_PER_BARRIER) {
            self.pool().allow_plain_stores(self);
        }
    }
}

impl Signals {
    #[cold]
    fn allow_plain_stores(&self, signal: &Signal) {
        let barriers = &self.barriers;
        if barriers.are_allowed.load(SeqCst) && barriers.are_sound() {
            let allow = |flags| {
                (flags & (LIVE | SHARED) == LIVE && flags < HOLD).then_some(flags | PLAIN | MAY_LAG)
            };
            // SAFETY: it sets only hints.
            let _ = unsafe { signal.flag_word() }.fetch_update(SeqCst, SeqCst, allow);
        } else if !barriers.were_asked_for.swap(true, SeqCst)
            && let Some(pool) = self.this.upgrade()
        {
            let ask = move || (pool.barriers.are_allowed).store(sync::allow_barriers(), SeqCst);
            *lock(&barriers.asker) = Worker::spawn("rocr-fence", &self.machine.config, ask).ok();
        }
    }

    /// Ends plain stores to a signal that the caller holds, and makes those so far visible.
    pub(super) fn await_plain_stores(&self, signal: &Signal) {
        if signal.flags(SeqCst) & MAY_LAG == 0 {
            return;
        }
        signal.clear_hint(PLAIN);
        if sync::fence_all_threads() {
            signal.clear_hint(MAY_LAG);
        } else if !self.barriers.have_failed.swap(true, SeqCst) {
            log::warn!("membarrier is no longer permitted, so signals will be polled");
        }
    }
}
