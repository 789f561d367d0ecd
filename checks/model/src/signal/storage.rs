//! In place of the pinned memory that signals lie in.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::{EVENTS, Signal, Signals};
use crate::error::Result;
use crate::sync::Mutex;
use crate::thunk::lock;

const SLOTS: usize = 2;

pub(super) struct Storage {
    room: Box<[MaybeUninit<Signal>]>,
    /// The last to be returned is the first to be used again.
    free: Mutex<Vec<usize>>,
}

impl Storage {
    pub fn new() -> Self {
        let mut storage = Self {
            room: Box::new_uninit_slice(EVENTS + SLOTS),
            free: Mutex::new((0..SLOTS).collect()),
        };
        let place = storage.place();
        storage.room[place].fill_with(MaybeUninit::zeroed);
        storage
    }

    /// A slot's address picks its event, and events are visited in order. Loom needs the same order in
    /// each execution, wherever the allocator has put the room.
    fn place(&self) -> Range<usize> {
        let number = self.room.as_ptr() as usize / size_of::<Signal>();
        let first = number.next_multiple_of(EVENTS) - number;
        first..first + SLOTS
    }

    fn slots(&self) -> &[Signal] {
        // SAFETY: `new` zeroed them, and a slot is all atomics.
        unsafe { self.room[self.place()].assume_init_ref() }
    }

    pub unsafe fn slot_at(&self, _: usize) -> Option<&Signal> {
        unreachable!("no check looks a handle up")
    }
}

impl Signals {
    pub(super) fn take_slot(&self) -> Result<&Signal> {
        Ok(&self.storage.slots()[lock(&self.storage.free).pop().unwrap()])
    }

    pub(super) unsafe fn return_slot(&self, signal: &Signal) {
        let is_it = |slot: &Signal| std::ptr::eq(slot, signal);
        let number = self.storage.slots().iter().position(is_it).unwrap();
        let mut free = lock(&self.storage.free);
        assert!(!free.contains(&number), "a slot was returned twice");
        free.push(number);
    }

    pub fn has_no_signals(&self) -> bool {
        lock(&self.storage.free).len() == SLOTS
    }
}
