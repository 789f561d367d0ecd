//! The allocator of one kind of memory: slabs for small sizes, and a cache of freed blocks.
//!
//! The lock is never held across a system call.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::extents::{Extents, SLAB_PAGES};
use super::index::{BlockId, Found, Index};
use crate::abi::*;
use crate::error::Result;
use crate::thunk::{GpuSet, HUGE_PAGE, lock};

/// Larger allocations get a block of their own.
pub const LARGEST_IN_SLAB: usize = HUGE_PAGE / 2;

#[derive(Clone, Copy)]
struct Slab {
    block: BlockId,
    /// No page from here on has ever been handed out.
    untouched_from: usize,
}

struct State {
    extents: Extents,
    slabs: Vec<Slab>,
    unused_slab_numbers: Vec<usize>,
    /// Freed blocks with their lengths, the oldest first.
    idle: VecDeque<(usize, BlockId)>,
    idle_bytes: usize,
    used_lately: bool,
    /// Freed runs of exported slabs, which wait for the whole slab to be given up.
    withheld: Vec<(usize, usize)>,
}

pub struct Heap {
    /// The most free memory to keep. With zero, nothing is kept or shared.
    pub cache_cap: usize,
    misses: AtomicUsize,
    state: Mutex<State>,
}

/// Memory that has been handed out.
pub struct Placement {
    pub block: BlockId,
    pub address: usize,
    /// How many of its first bytes an earlier owner may have written.
    pub dirty: usize,
}

impl State {
    fn cached_bytes(&self) -> usize {
        self.idle_bytes + self.extents.empty_slabs() * HUGE_PAGE
    }

    #[inline]
    fn place(&mut self, index: &Index, size: usize, gpus: GpuSet) -> Option<Placement> {
        let pages = ((size - 1) >> index.page_shift) + 1;
        let run = self.extents.allocate(pages)?;
        let (slab, page) = (&mut self.slabs[run / SLAB_PAGES], run % SLAB_PAGES);
        let dirty = slab.untouched_from.saturating_sub(page).min(pages) << index.page_shift;
        slab.untouched_from = slab.untouched_from.max(page + pages);
        self.used_lately = true;
        let block = index.block(slab.block);
        let records = block.slab();
        records.records[page].open(size, gpus);
        records.set_start(page, true);
        Some(Placement {
            block: slab.block,
            address: block.start.load(Relaxed) + (page << index.page_shift),
            dirty,
        })
    }

    /// Sets a freed run aside. With the last of a slab, frees them all and returns true.
    #[cold]
    fn withhold(&mut self, first: usize, pages: usize, is_last: bool) -> bool {
        self.withheld.push((first, pages));
        if is_last {
            let of_slab = |run: &mut (usize, usize)| run.0 / SLAB_PAGES == first / SLAB_PAGES;
            self.withheld
                .extract_if(.., of_slab)
                .for_each(|(first, pages)| self.extents.free(first, pages));
        }
        is_last
    }

    /// Takes out cached blocks until at most `keep` bytes are left.
    #[cold]
    fn evict(&mut self, keep: usize) -> Vec<BlockId> {
        let mut evicted = Vec::new();
        while self.cached_bytes() > keep {
            if let Some((len, block)) = self.idle.pop_front() {
                self.idle_bytes -= len;
                evicted.push(block);
            } else if let Some(number) = self.extents.take_empty_slab() {
                self.unused_slab_numbers.push(number);
                evicted.push(self.slabs[number].block);
            }
        }
        evicted
    }
}

impl Heap {
    pub fn new(index: &Index, cache_cap: usize) -> Self {
        let state = State {
            extents: Extents::new(HUGE_PAGE >> index.page_shift),
            slabs: Vec::new(),
            unused_slab_numbers: Vec::new(),
            idle: VecDeque::new(),
            idle_bytes: 0,
            used_lately: false,
            withheld: Vec::new(),
        };
        Self {
            cache_cap,
            misses: AtomicUsize::new(0),
            state: Mutex::new(state),
        }
    }

    #[inline]
    pub fn place_in_slab(&self, index: &Index, size: usize, gpus: GpuSet) -> Option<Placement> {
        lock(&self.state).place(index, size, gpus)
    }

    /// Counts an allocation for which no slab had room, and returns how many came before it.
    pub fn count_miss(&self) -> usize {
        self.misses.fetch_add(1, Relaxed)
    }

    pub fn place_in_new_slab(
        &self,
        index: &Index,
        block: BlockId,
        size: usize,
        gpus: GpuSet,
    ) -> Placement {
        let mut state = lock(&self.state);
        let slab = Slab {
            block,
            untouched_from: 0,
        };
        let number = state.unused_slab_numbers.pop().unwrap_or(state.slabs.len());
        match state.slabs.get_mut(number) {
            Some(unused) => *unused = slab,
            None => state.slabs.push(slab),
        }
        index.block(block).slab_number.store(number as u32, Relaxed);
        state.extents.add_slab(number);
        state
            .place(index, size, gpus)
            .expect("an empty slab has room")
    }

    /// The smallest freed block that holds `len` bytes and wastes at most a quarter more.
    pub fn reuse_block(&self, len: usize) -> Option<BlockId> {
        let mut state = lock(&self.state);
        state.used_lately = true;
        let fitting = state
            .idle
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, idle)| (len..=len + len / 4).contains(&idle.0));
        let (position, _) = fitting.min_by_key(|(_, idle)| idle.0)?;
        let (len, block) = state.idle.remove(position)?;
        state.idle_bytes -= len;
        Some(block)
    }

    /// Frees an allocation, and says whether the heap now caches anything.
    #[inline]
    pub fn free(&self, index: &Index, found: &Found, worth_keeping: bool) -> Result<bool> {
        let mut state = lock(&self.state);
        // Another thread may have freed it since it was found.
        ensure!(
            found.record.size.load(Relaxed) == found.size,
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        found.record.size.store(0, Release);
        state.used_lately = true;
        let exported = found.block.exported.load(Relaxed);
        // What others may still have mapped must go back to the kernel, and never to another owner.
        let mut keep = self.cache_cap;
        if found.block.is_slab.load(Relaxed) {
            let page = (found.start % HUGE_PAGE) >> index.page_shift;
            found.block.slab().set_start(page, false);
            let first = found.block.slab_number.load(Relaxed) as usize * SLAB_PAGES + page;
            let pages = ((found.size - 1) >> index.page_shift) + 1;
            if !exported {
                state.extents.free(first, pages);
            } else if state.withhold(first, pages, found.block.slab().is_empty()) {
                keep = 0;
            }
        } else if exported || !worth_keeping {
            let caching = state.cached_bytes() > 0;
            drop(state);
            index.remove(found.id);
            return Ok(caching);
        } else {
            let len = found.block.len.load(Relaxed);
            state.idle_bytes += len;
            // A block over the cap goes first, so that it does not push the others out.
            if len > self.cache_cap {
                state.idle.push_front((len, found.id));
            } else {
                state.idle.push_back((len, found.id));
            }
        }
        let cached = state.cached_bytes();
        if cached > keep {
            let evicted = state.evict(keep);
            let caching = state.cached_bytes() > 0;
            drop(state);
            evicted.into_iter().for_each(|block| index.remove(block));
            return Ok(caching);
        }
        Ok(cached > 0)
    }

    pub fn cached_bytes(&self) -> usize {
        lock(&self.state).cached_bytes()
    }

    pub fn release_cache(&self, index: &Index) {
        let evicted = lock(&self.state).evict(0);
        evicted.into_iter().for_each(|block| index.remove(block));
    }

    /// Whether the heap has been used since this was last asked.
    pub fn take_used_lately(&self) -> bool {
        std::mem::take(&mut lock(&self.state).used_lately)
    }
}
