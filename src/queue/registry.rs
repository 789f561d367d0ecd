//! The queues that clients have, which last until they destroy them.

use std::collections::hash_map::Entry;
use std::sync::Mutex;

use foldhash::HashMap;

use super::Queue;
use crate::thunk::lock;

/// By the address that the client has.
#[derive(Default)]
pub(super) struct Registry(Mutex<HashMap<usize, Queue>>);

impl Registry {
    /// It replaces none.
    pub fn insert(&self, address: usize, queue: Queue) {
        if let Entry::Vacant(place) = lock(&self.0).entry(address) {
            place.insert(queue);
        }
    }

    pub fn get(&self, address: usize) -> Option<Queue> {
        lock(&self.0).get(&address).cloned()
    }

    pub fn select<T>(&self, choose: impl Fn(usize, &Queue) -> Option<T>) -> Vec<T> {
        let queues = lock(&self.0);
        Vec::from_iter(
            queues
                .iter()
                .filter_map(|(address, queue)| choose(*address, queue)),
        )
    }

    /// # Safety
    /// The client must have finished with the queue.
    pub unsafe fn remove(&self, address: usize) -> Option<Queue> {
        lock(&self.0).remove(&address)
    }
}
