use std::sync::Mutex;

use foldhash::HashMap;

/// An instruction cache that never evicts: whatever could be stale on hardware is stale here.
#[derive(Default)]
pub struct CodeCache(Mutex<HashMap<u64, u32>>);

impl CodeCache {
    /// Notes that `word` is in memory at `address`. Gives `false` if the cache holds another.
    pub(crate) fn agrees(&self, address: u64, word: u32) -> bool {
        *self.0.lock().unwrap().entry(address).or_insert(word) == word
    }

    pub fn invalidate(&self) {
        self.0.lock().unwrap().clear();
    }
}
