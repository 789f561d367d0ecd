//! The books of one kind of memory: slabs for small sizes, and a cache of freed blocks.
//!
//! Nothing here makes a system call, so the lock of the books is never held across one.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::extents::{Extents, SLAB_PAGES};
use super::index::{Block, BlockId, Found, Index};
use super::policy::Policy;
use super::wipe::Ticket;
use crate::abi::*;
use crate::error::Result;
use crate::thunk::{GpuSet, HUGE_PAGE, lock};

/// The idle blocks are searched in turn.
const MOST_IDLE_BLOCKS: usize = 256;

/// A block with nothing allocated in it.
pub struct Idle {
    block: BlockId,
    len: usize,
    /// Until this is done, the GPU is writing to it.
    wipe: Option<Ticket>,
    pub used_lately: bool,
}

/// Pages of a slab that are neither allocated nor free. The slab lasts until they are given back.
pub struct Run {
    block: BlockId,
    range: Range<usize>,
}

impl Run {
    pub fn block(&self) -> BlockId {
        self.block
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }
}

/// What is left to do about an allocation that has been closed.
pub enum Closed {
    Nothing,
    /// Its slab is empty, and in the cache.
    SlabCached {
        has_surplus: bool,
    },
    /// Its whole block is out of use.
    Block,
    /// Others may have its slab mapped.
    ExportedRun {
        run: Run,
        given_away: bool,
    },
}

struct State {
    extents: Extents,
    /// By number, for those in `extents`.
    slabs: Vec<BlockId>,
    unused_slab_numbers: Vec<usize>,
    /// Both caches have the oldest first.
    empty_slabs: VecDeque<Idle>,
    idle: VecDeque<Idle>,
    idle_bytes: usize,
    /// Freed runs that another process may still use, by first page, each with whether it will say
    /// when it has finished.
    withheld: BTreeMap<usize, (Run, bool)>,
    next_to_review: usize,
}

pub struct Heap {
    pub policy: Policy,
    /// Held, unlike the lock of the books, while a slab is got from the kernel.
    pub growing: Mutex<()>,
    misses: AtomicUsize,
    state: Mutex<State>,
}

fn page_number(index: &Index, block: &Block, address: usize) -> usize {
    block.slab_number.load(Relaxed) as usize * SLAB_PAGES
        + ((address % HUGE_PAGE) >> index.page_shift)
}

fn pages_of_slab(page: usize) -> Range<usize> {
    let first = page - page % SLAB_PAGES;
    first..first + SLAB_PAGES
}

impl Idle {
    /// # Safety
    /// The block must be empty, `len` long and the caller's to give. Only `wipe` may still be writing
    /// to it.
    pub unsafe fn new(block: BlockId, len: usize, wipe: Option<Ticket>) -> Self {
        Self {
            block,
            len,
            wipe,
            used_lately: true,
        }
    }

    pub fn block(&self) -> BlockId {
        self.block
    }

    pub fn wipe(&self) -> Option<Ticket> {
        self.wipe
    }
}

impl State {
    fn cached_bytes(&self) -> usize {
        self.idle_bytes + self.empty_slabs.len() * HUGE_PAGE
    }

    fn slabs_in_use(&self) -> usize {
        self.slabs.len() - self.unused_slab_numbers.len()
    }

    /// Stock keeps one used block, or two for each that is in use. Any more would be fresh there.
    fn has_surplus_slab(&self) -> bool {
        self.empty_slabs.len() > (2 * self.slabs_in_use()).max(1)
    }

    /// # Safety
    /// The block must be an empty slab of this heap, in `index`, that nothing else offers.
    #[inline]
    unsafe fn add_slab(&mut self, index: &Index, block: BlockId) {
        let number = self.unused_slab_numbers.pop().unwrap_or(self.slabs.len());
        match self.slabs.get_mut(number) {
            Some(unused) => *unused = block,
            None => self.slabs.push(block),
        }
        // SAFETY: it is the slab's number from here on.
        unsafe { index.block(block).slab_number.store(number as u32, Relaxed) };
        self.extents.add_slab(number);
    }

    /// # Safety
    /// `index` must be the one that has this heap's blocks.
    #[inline(always)]
    unsafe fn place(
        &mut self,
        index: &Index,
        size: usize,
        gpus: GpuSet,
    ) -> Option<(BlockId, usize)> {
        let pages = ((size - 1) >> index.page_shift) + 1;
        let run = loop {
            if let Some(run) = self.extents.allocate(pages) {
                break run;
            }
            let empty = self.empty_slabs.pop_back()?;
            // SAFETY: the caller's promise, and an idle slab is empty.
            unsafe { self.add_slab(index, empty.block) };
        };
        let (id, page) = (self.slabs[run / SLAB_PAGES], run % SLAB_PAGES);
        let (block, end) = (index.block(id), (page + pages) << index.page_shift);
        block
            .dirty
            .store(block.dirty.load(Relaxed).max(end), Relaxed);
        let records = block.slab();
        // SAFETY: the run has just been allocated.
        unsafe { records.records[page].open(size, gpus) };
        // SAFETY: the run has just been allocated.
        unsafe { records.set_start(page, true) };
        Some((id, block.start.load(Relaxed) + (page << index.page_shift)))
    }

    /// Frees the run at `page`, and says whether that was the end of its slab.
    ///
    /// # Safety
    /// The run must be allocated in `extents`, and have no user.
    #[inline]
    unsafe fn free_run(&mut self, page: usize) -> bool {
        let is_empty = self.extents.free(page);
        if is_empty {
            self.unused_slab_numbers.push(page / SLAB_PAGES);
        }
        is_empty
    }

    /// Once nothing of a slab is allocated, those who still use it keep it alive by themselves.
    ///
    /// # Safety
    /// `page` must be in `block`, which is a slab of this heap.
    unsafe fn drop_withheld_if_unused(&mut self, block: &Block, page: usize) -> bool {
        let mut is_empty = false;
        if block.slab().is_empty() {
            let withheld = self.withheld.extract_if(pages_of_slab(page), |_, _| true);
            for (page, _) in Vec::from_iter(withheld) {
                // SAFETY: withheld runs are allocated, and the slab is released once they go.
                is_empty |= unsafe { self.free_run(page) };
            }
        }
        is_empty
    }
}

impl Heap {
    pub fn new(index: &Index, policy: Policy) -> Self {
        let state = State {
            extents: Extents::new(HUGE_PAGE >> index.page_shift),
            slabs: Vec::new(),
            unused_slab_numbers: Vec::new(),
            empty_slabs: VecDeque::new(),
            idle: VecDeque::new(),
            idle_bytes: 0,
            withheld: BTreeMap::new(),
            next_to_review: 0,
        };
        Self {
            policy,
            growing: Mutex::default(),
            misses: AtomicUsize::new(0),
            state: Mutex::new(state),
        }
    }

    /// Returns the slab and the address.
    ///
    /// # Safety
    /// `index` must be the one that has this heap's blocks.
    #[inline]
    pub unsafe fn place_in_slab(
        &self,
        index: &Index,
        size: usize,
        gpus: GpuSet,
    ) -> Option<(BlockId, usize)> {
        // SAFETY: the caller's promise.
        unsafe { lock(&self.state).place(index, size, gpus) }
    }

    /// Counts an allocation for which no slab had room, and returns how many came before it.
    pub fn count_miss(&self) -> usize {
        self.misses.fetch_add(1, Relaxed)
    }

    /// # Safety
    /// As for [`Self::place_in_slab`]. The block must be an empty huge page of this heap's, and the
    /// caller's to give.
    pub unsafe fn place_in_new_slab(
        &self,
        index: &Index,
        block: BlockId,
        size: usize,
        gpus: GpuSet,
    ) -> (BlockId, usize) {
        // SAFETY: the caller's promise.
        unsafe { index.block(block).is_slab.store(true, Relaxed) };
        let mut state = lock(&self.state);
        // Another thread may have made room meanwhile, and then this one waits in the cache.
        state
            .empty_slabs
            // SAFETY: the caller's promise.
            .push_back(unsafe { Idle::new(block, HUGE_PAGE, None) });
        // SAFETY: the caller's promise.
        unsafe { state.place(index, size, gpus) }.expect("an empty slab has room")
    }

    /// The smallest idle block of one of `lens` that the GPU has finished with.
    ///
    /// # Safety
    /// The GPU must have finished `last_wiped`.
    pub unsafe fn reuse_block(
        &self,
        lens: RangeInclusive<usize>,
        last_wiped: Option<Ticket>,
    ) -> Option<BlockId> {
        let mut state = lock(&self.state);
        let is_ready = |wipe: Ticket| last_wiped.is_some_and(|last| wipe.is_covered_by(last));
        let mut best: Option<(usize, usize)> = None;
        for (position, idle) in state.idle.iter().enumerate().rev() {
            let is_better = lens.contains(&idle.len) && best.is_none_or(|(len, _)| idle.len < len);
            if is_better && idle.wipe.is_none_or(is_ready) {
                best = Some((idle.len, position));
                if idle.len == *lens.start() {
                    break;
                }
            }
        }
        let idle = state.idle.remove(best?.1)?;
        state.idle_bytes -= idle.len;
        Some(idle.block)
    }

    /// Ends an allocation.
    ///
    /// # Safety
    /// `index` must have found it in one of this heap's blocks, and it must be the caller's to free.
    #[inline]
    pub unsafe fn close(&self, index: &Index, found: &Found) -> Result<Closed> {
        let (mut state, block) = (lock(&self.state), found.block);
        // Another thread may have freed it since it was found.
        ensure!(
            found.record.size.load(Relaxed) == found.size,
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        // SAFETY: the caller's promise, and the lock is held.
        unsafe { found.record.size.store(0, Release) };
        if !block.is_slab.load(Relaxed) {
            return Ok(Closed::Block);
        }
        let page = page_number(index, block, found.start);
        // SAFETY: the caller's promise.
        unsafe { block.slab().set_start(page % SLAB_PAGES, false) };
        let is_exported = block.exported.load(Relaxed);
        Ok(if is_exported && state.extents.is_alone(page) {
            // SAFETY: the caller's promise.
            unsafe { state.free_run(page) };
            Closed::Block
        } else if is_exported {
            let len = found.size.next_multiple_of(1 << index.page_shift);
            Closed::ExportedRun {
                run: Run {
                    block: found.id,
                    range: found.start..found.start + len,
                },
                given_away: found.record.given_away.load(Relaxed),
            }
        // SAFETY: the caller's promise.
        } else if unsafe { state.free_run(page) } {
            state
                .empty_slabs
                // SAFETY: its last run has just been freed.
                .push_back(unsafe { Idle::new(found.id, HUGE_PAGE, None) });
            Closed::SlabCached {
                has_surplus: state.has_surplus_slab()
                    || state.cached_bytes() > self.policy.cache_cap,
            }
        } else {
            Closed::Nothing
        })
    }

    /// Marks a slab as exported, and takes out its free runs.
    ///
    /// # Safety
    /// As for [`Self::place_in_slab`]. The slab must be this heap's, and hold an allocation.
    pub unsafe fn export_slab(&self, index: &Index, id: BlockId) -> Vec<Run> {
        let (mut state, block) = (lock(&self.state), index.block(id));
        // SAFETY: the caller is about to export it.
        unsafe { block.exported.store(true, Relaxed) };
        let address = |page| block.start.load(Relaxed) + (page << index.page_shift);
        let runs = state
            .extents
            .take_free_runs(block.slab_number.load(Relaxed) as usize);
        runs.into_iter()
            .map(|pages| Run {
                block: id,
                range: address(pages.start % SLAB_PAGES)
                    ..address(pages.start % SLAB_PAGES + pages.len()),
            })
            .collect()
    }

    /// Makes a run of an exported slab free. Returns true if the slab is then the caller's to release.
    ///
    /// # Safety
    /// As for [`Self::place_in_slab`]. The run must be this heap's, and have no user.
    pub unsafe fn give_back(&self, index: &Index, run: Run) -> bool {
        let (mut state, block) = (lock(&self.state), index.block(run.block));
        let page = page_number(index, block, run.range.start);
        // SAFETY: the caller's promise.
        unsafe { state.free_run(page) || state.drop_withheld_if_unused(block, page) }
    }

    /// Sets a run aside, and returns as [`Self::give_back`] does.
    ///
    /// # Safety
    /// As for [`Self::place_in_slab`]. The run must be this heap's.
    pub unsafe fn withhold(&self, index: &Index, run: Run, is_leased: bool) -> bool {
        let (mut state, block) = (lock(&self.state), index.block(run.block));
        let page = page_number(index, block, run.range.start);
        state.withheld.insert(page, (run, is_leased));
        // SAFETY: the caller's promise.
        unsafe { state.drop_withheld_if_unused(block, page) }
    }

    /// Takes out up to `most` of the runs that were withheld under a lease, each in its turn.
    pub fn take_leased(&self, most: usize) -> Vec<Run> {
        let state = &mut *lock(&self.state);
        let mut taken = Vec::new();
        for pages in [state.next_to_review..usize::MAX, 0..state.next_to_review] {
            let leased = state
                .withheld
                .extract_if(pages, |_, (_, is_leased)| *is_leased);
            for (page, (run, _)) in leased.take(most - taken.len()) {
                state.next_to_review = page + 1;
                taken.push(run);
            }
        }
        taken
    }

    /// Caches a block, and says whether the cache then holds too much.
    ///
    /// # Safety
    /// The block must be this heap's.
    pub unsafe fn keep(&self, idle: Idle) -> bool {
        let mut state = lock(&self.state);
        state.idle_bytes += idle.len;
        state.idle.push_back(idle);
        state.cached_bytes() > self.policy.cache_cap || state.idle.len() > MOST_IDLE_BLOCKS
    }

    pub fn take_surplus_slab(&self) -> Option<Idle> {
        let mut state = lock(&self.state);
        state
            .has_surplus_slab()
            .then(|| state.empty_slabs.pop_front())?
    }

    /// Takes out the oldest blocks until at most `keep` bytes are cached.
    pub fn evict(&self, keep: usize) -> Vec<Idle> {
        let (mut state, mut evicted) = (lock(&self.state), Vec::new());
        while state.cached_bytes() > keep || state.idle.len() > MOST_IDLE_BLOCKS {
            let oldest = state.idle.pop_front();
            state.idle_bytes -= oldest.as_ref().map_or(0, |idle| idle.len);
            evicted.extend(oldest.or_else(|| state.empty_slabs.pop_front()));
        }
        evicted
    }

    /// Takes out the blocks that have not been used since the last call.
    pub fn evict_unused(&self) -> Vec<Idle> {
        let state = &mut *lock(&self.state);
        let mut evicted = Vec::new();
        for cache in [&mut state.idle, &mut state.empty_slabs] {
            let unused = cache.partition_point(|idle| !idle.used_lately);
            evicted.extend(cache.drain(..unused));
            cache.iter_mut().for_each(|idle| idle.used_lately = false);
        }
        state.idle_bytes = state.idle.iter().map(|idle| idle.len).sum();
        evicted
    }

    pub fn has_slab_in_use(&self) -> bool {
        lock(&self.state).slabs_in_use() > 0
    }

    pub fn cached_bytes(&self) -> usize {
        lock(&self.state).cached_bytes()
    }
}
