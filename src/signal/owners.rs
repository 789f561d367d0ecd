//! Signals that are stored, or sent to another thread, where a borrow of the pool cannot go.

use std::sync::{Arc, Weak};

use super::slot::Hold;
use super::{Signal, Signals};
use crate::abi::*;
use crate::error::Result;

/// A signal of the runtime's own, which is destroyed when this is dropped.
pub struct OwnedSignal {
    signal: &'static Signal,
    pool: Arc<Signals>,
}

/// A client's signal that work will need later. It holds the signal, but not the pool, since the work
/// may be waiting in the pool.
pub struct KeptSignal {
    address: usize,
    pool: Weak<Signals>,
}

impl Signals {
    pub fn create_owned(self: &Arc<Self>, value: i64, with_interrupt: bool) -> Result<OwnedSignal> {
        Ok(OwnedSignal {
            // SAFETY: it is not shared, and is lent only while the pool is kept beside it.
            signal: unsafe { self.create(value, with_interrupt)?.unbound() },
            pool: self.clone(),
        })
    }
}

impl std::ops::Deref for OwnedSignal {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        self.signal
    }
}

impl Drop for OwnedSignal {
    fn drop(&mut self) {
        // SAFETY: this is its owner, and it is being destroyed.
        unsafe { self.forget_doorbell() };
        // SAFETY: the signal is this pool's, and is not shared.
        if unsafe { self.pool.destroy(self.signal) }.is_err() {
            log::warn!(
                "the runtime's own signal {:#x} had been destroyed by a client",
                self.address()
            );
        }
    }
}

impl Signal {
    pub fn keep(&self) -> Result<KeptSignal> {
        // A doorbell goes with its queue, whatever holds its slot.
        ensure!(!self.is_doorbell(), HSA_STATUS_ERROR_INVALID_SIGNAL);
        let hold = self.hold().ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL)?;
        let kept = KeptSignal {
            address: self.address(),
            pool: self.pool().this.clone(),
        };
        std::mem::forget(hold);
        Ok(kept)
    }
}

impl KeptSignal {
    /// Does nothing once the pool has gone.
    pub fn with<R>(&self, work: impl FnOnce(&Signal) -> R) -> Option<R> {
        let _pool = self.pool.upgrade()?;
        // SAFETY: the pool exists, and the signal is held.
        unsafe { Signal::at(self.address) }.map(work)
    }
}

impl Drop for KeptSignal {
    fn drop(&mut self) {
        // SAFETY: this is the hold that `keep` took.
        self.with(|signal| drop(unsafe { Hold::take_over(signal) }));
    }
}
