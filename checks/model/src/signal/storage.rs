//! In place of the pinned memory that signals lie in.

use super::{Signal, Signals};
use crate::error::Result;
use crate::sync::Mutex;
use crate::thunk::lock;

const SLOTS: usize = 2;

pub(super) struct Storage {
    slots: Box<[Signal; SLOTS]>,
    /// The last to be returned is the first to be used again.
    free: Mutex<Vec<usize>>,
}

impl Storage {
    pub fn new() -> Self {
        Self {
            // SAFETY: a slot is all atomics.
            slots: Box::new(unsafe { std::mem::zeroed() }),
            free: Mutex::new((0..SLOTS).collect()),
        }
    }

    pub fn slot_at(&self, _: usize) -> Option<&Signal> {
        unreachable!("no check looks a handle up")
    }
}

impl Signals {
    pub(super) fn take_slot(&self) -> Result<&Signal> {
        Ok(&self.storage.slots[lock(&self.storage.free).pop().unwrap()])
    }

    pub(super) unsafe fn return_slot(&self, signal: &Signal) {
        let is_it = |slot: &Signal| std::ptr::eq(slot, signal);
        let number = self.storage.slots.iter().position(is_it).unwrap();
        let mut free = lock(&self.storage.free);
        assert!(!free.contains(&number), "a slot was returned twice");
        free.push(number);
    }

    pub fn has_no_signals(&self) -> bool {
        lock(&self.storage.free).len() == SLOTS
    }
}
