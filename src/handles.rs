//! Tables of the objects that clients hold handles to. A stale or made-up handle finds nothing.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crate::abi::*;
use crate::error::Result;
use crate::thunk::lock;

const SLOT_BITS: u32 = 20;
const GENERATION_BITS: u32 = 20;
/// The low bits of a handle are zero, for naming a part of its object.
pub const PART_BITS: u32 = 24;

struct Slot<T> {
    generation: u64,
    value: Option<T>,
}

/// Each object has a lock of its own, so work on different ones never contends.
pub struct HandleTable<T> {
    slots: boxcar::Vec<RwLock<Slot<T>>>,
    free: Mutex<Vec<usize>>,
}

impl<T> Default for HandleTable<T> {
    fn default() -> Self {
        Self {
            slots: boxcar::Vec::new(),
            free: Mutex::default(),
        }
    }
}

fn encode(index: usize, generation: u64) -> u64 {
    (generation << SLOT_BITS | index as u64) << PART_BITS
}

fn decode(handle: u64) -> (usize, u64) {
    (
        (handle >> PART_BITS) as usize % (1 << SLOT_BITS),
        handle >> (PART_BITS + SLOT_BITS),
    )
}

/// The part of an object that a handle names.
pub fn part(handle: u64) -> usize {
    handle as usize % (1 << PART_BITS)
}

/// The handle of the whole object.
pub fn whole(handle: u64) -> u64 {
    handle >> PART_BITS << PART_BITS
}

impl<T> HandleTable<T> {
    pub fn insert(&self, value: T) -> Result<u64> {
        let reused = lock(&self.free).pop();
        let index = reused.unwrap_or_else(|| {
            self.slots.push(RwLock::new(Slot {
                generation: 0,
                value: None,
            }))
        });
        ensure!(
            index < 1 << SLOT_BITS,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "the limit is {} live objects of a kind",
            1 << SLOT_BITS
        );
        let mut slot = self.slots[index]
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        // Never zero, so that no handle is.
        slot.generation += 1;
        slot.value = Some(value);
        Ok(encode(index, slot.generation))
    }

    #[inline]
    pub fn read<R>(&self, handle: u64, inspect: impl FnOnce(&T) -> R) -> Option<R> {
        let (index, generation) = decode(handle);
        let slot = self
            .slots
            .get(index)?
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        slot.value
            .as_ref()
            .filter(|_| slot.generation == generation)
            .map(inspect)
    }

    fn with_slot<R>(
        &self,
        handle: u64,
        change: impl FnOnce(&mut Option<T>) -> Option<R>,
    ) -> Option<R> {
        let (index, generation) = decode(handle);
        let mut slot = self
            .slots
            .get(index)?
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        (slot.generation == generation).then(|| change(&mut slot.value))?
    }

    pub fn write<R>(&self, handle: u64, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.with_slot(handle, |value| value.as_mut().map(change))
    }

    pub fn remove(&self, handle: u64) -> Option<T> {
        let value = self.with_slot(handle, Option::take)?;
        let (index, generation) = decode(handle);
        // A slot that has had its last generation is retired, so that no handle is given out twice.
        if generation + 1 < 1 << GENERATION_BITS {
            lock(&self.free).push(index);
        }
        Some(value)
    }

    pub fn handles(&self) -> Vec<u64> {
        let live = self.slots.iter().filter_map(|(index, slot)| {
            let slot = slot.read().unwrap_or_else(PoisonError::into_inner);
            slot.value.is_some().then(|| encode(index, slot.generation))
        });
        live.collect()
    }
}

/// A table in which a handle names the same object for as long as it names any.
pub struct SharedTable<T: ?Sized>(HandleTable<Arc<T>>);

impl<T: ?Sized> Default for SharedTable<T> {
    fn default() -> Self {
        Self(HandleTable::default())
    }
}

impl<T: ?Sized> SharedTable<T> {
    pub fn insert(&self, value: impl Into<Arc<T>>) -> Result<u64> {
        self.0.insert(value.into())
    }

    #[inline]
    pub fn get(&self, handle: u64) -> Option<Arc<T>> {
        self.0.read(handle, Arc::clone)
    }

    pub fn remove(&self, handle: u64) -> Option<Arc<T>> {
        self.0.remove(handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_handle_comes_back_however_often_its_slot_is_reused() {
        let table = HandleTable::default();
        let first = table.insert(()).unwrap();
        table.remove(first);
        for _ in 0..1 << GENERATION_BITS {
            let later = table.insert(()).unwrap();
            assert!(later != first && table.remove(later).is_some());
        }
    }

    #[test]
    fn a_handle_dies_with_its_object_even_when_the_slot_is_reused() {
        let table = HandleTable::default();
        let first = table.insert("first").unwrap();
        assert_eq!(table.read(first | 7, |value| *value), Some("first"));
        assert_eq!(table.remove(first), Some("first"));
        let second = table.insert("second").unwrap();
        assert_eq!(table.remove(first), None);
        assert_eq!(table.handles(), [second]);
        assert_eq!(
            [0, u64::MAX].map(|handle| table.read(handle, |_| ())),
            [None, None]
        );
    }
}
