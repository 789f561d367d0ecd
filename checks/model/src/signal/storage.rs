//! In place of the pinned memory that signals lie in.

use std::sync::Mutex;

use super::{Signal, Signals, Slot};
use crate::error::Result;

pub(super) struct Storage {
    slots: Box<[Slot; 4]>,
    /// The last to be returned is the first to be used again.
    pub(super) free: Mutex<Vec<Signal>>,
}

impl Storage {
    pub fn new() -> Self {
        // SAFETY: a slot is all atomics, and the signals end with the pool that owns this box.
        unsafe {
            let slots: Box<[Slot; 4]> = Box::new(std::mem::zeroed());
            let free = slots
                .iter()
                .filter_map(|slot| Signal::at(std::ptr::from_ref(slot) as usize));
            Self {
                free: Mutex::new(free.collect()),
                slots,
            }
        }
    }

    pub fn slot_at(&self, _: usize) -> Option<Signal> {
        unreachable!("no check looks a handle up")
    }
}

impl Signals {
    pub(super) fn take_slot(&self) -> Result<Signal> {
        Ok(self.storage.free.lock().unwrap().pop().unwrap())
    }

    pub(super) fn return_slot(&self, signal: Signal) {
        let mut free = self.storage.free.lock().unwrap();
        assert!(!free.contains(&signal), "a slot was returned twice");
        free.push(signal);
    }

    pub fn has_no_signals(&self) -> bool {
        self.storage.free.lock().unwrap().len() == self.storage.slots.len()
    }
}
