//! Functions to call just before memory is freed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Memory;
use crate::abi::*;
use crate::error::Result;
use crate::thunk::lock;

/// A number that identifies the function, and the function.
type FreeCallback = (usize, Box<dyn FnOnce() + Send>);

#[derive(Default)]
struct State {
    by_address: BTreeMap<usize, Vec<FreeCallback>>,
    /// The allocations whose callbacks are running. To those callbacks they are already gone.
    being_freed: Vec<usize>,
}

#[derive(Default)]
pub(super) struct FreeCallbacks {
    state: Mutex<State>,
    in_use: AtomicBool,
}

impl FreeCallbacks {
    #[inline]
    pub fn announce(&self, allocation: Range<usize>) -> Result<()> {
        if self.in_use.load(Relaxed) {
            self.call(allocation)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn call(&self, allocation: Range<usize>) -> Result<()> {
        let (mut state, start) = (lock(&self.state), allocation.start);
        ensure!(
            !state.being_freed.contains(&start),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        let due: Vec<_> = state
            .by_address
            .extract_if(allocation, |_, _| true)
            .flat_map(|(_, callbacks)| callbacks)
            .collect();
        if !due.is_empty() {
            state.being_freed.push(start);
            drop(state);
            due.into_iter().for_each(|(_, callback)| callback());
            state = lock(&self.state);
            state.being_freed.retain(|other| *other != start);
        }
        self.in_use.store(
            !state.by_address.is_empty() || !state.being_freed.is_empty(),
            Relaxed,
        );
        Ok(())
    }
}

impl Memory {
    /// Calls `callback` before the allocation around `address` is freed.
    pub fn add_free_callback(&self, address: usize, callback: FreeCallback) -> Result<()> {
        let mut state = lock(&self.free_callbacks.state);
        let is_live = self
            .index
            .find(address)
            .is_some_and(|found| !state.being_freed.contains(&found.start));
        ensure!(is_live, HSA_STATUS_ERROR_INVALID_ALLOCATION);
        state.by_address.entry(address).or_default().push(callback);
        self.free_callbacks.in_use.store(true, Relaxed);
        Ok(())
    }

    /// Those whose identity is zero are the runtime's own, and stay.
    pub fn remove_free_callback(&self, address: usize, identity: usize) -> Result<()> {
        let mut state = lock(&self.free_callbacks.state);
        let callbacks = state
            .by_address
            .get_mut(&address)
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let removed = callbacks
            .extract_if(.., |callback| callback.0 == identity && identity != 0)
            .count();
        ensure!(removed > 0, HSA_STATUS_ERROR_INVALID_ARGUMENT);
        Ok(())
    }
}
