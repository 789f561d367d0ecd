//! What becomes of a freed block, and how the caches give way when memory is short.
//!
//! Whoever takes a block out of a cache to release it holds `releasing` until the kernel has it
//! back. So a thread that has emptied the caches, and then had that lock to itself, knows that all
//! the memory which is not allocated is free.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::Memory;
use super::heap::{Heap, Idle};
use super::index::BlockId;
use super::policy::Renewal;
use super::pool::HEAPS_PER_AGENT;
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::janitor::Cache;
use crate::thunk::{Buffer, HUGE_PAGE, Reserves};

#[derive(Default)]
pub(super) struct Pressure {
    /// While any thread is short of memory, nothing stays in a cache.
    short_threads: AtomicUsize,
    releasing: RwLock<()>,
}

impl Pressure {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.short_threads.load(SeqCst) > 0
    }

    fn releasing(&self) -> RwLockReadGuard<'_, ()> {
        self.releasing
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn without_releases(&self) -> RwLockWriteGuard<'_, ()> {
        self.releasing
            .write()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn existing(heaps: &[OnceLock<Box<Heap>>]) -> impl Iterator<Item = &Heap> {
    heaps
        .iter()
        .filter_map(|heap| heap.get().map(|heap| &**heap))
}

impl Memory {
    /// Caches an empty block if it can be made like new, and otherwise releases it.
    ///
    /// # Safety
    /// The block must be `heap`'s. No allocation may be in it, and no heap may still offer it.
    pub(super) unsafe fn retire(&self, heap: &Heap, id: BlockId) {
        if self.may_cache(heap, id) {
            self.prepare_to_wipe(heap, self.pool_of(self.index.block(id)).0.owner);
        }
        // SAFETY: the caller's promise.
        if unsafe { self.cache_or_release(heap, id) } || self.pressure.is_on() {
            // SAFETY: the caller's promise.
            unsafe { self.trim(heap) };
        }
        self.janitor.notice();
    }

    fn prepare_to_wipe(&self, heap: &Heap, owner: &Agent) {
        if heap.policy.renewal == Renewal::Wiped
            && let Some((wiper, gpu)) = self.wiper_of(owner)
        {
            wiper.prepare(gpu);
        }
    }

    fn may_cache(&self, heap: &Heap, id: BlockId) -> bool {
        let block = self.index.block(id);
        // What others may still have mapped must go back to the kernel, and never to another owner.
        !block.exported.load(Relaxed)
            && block.len.load(Relaxed) <= heap.policy.cache_cap
            && !self.pressure.is_on()
    }

    /// Says whether the cache then holds too much.
    ///
    /// # Safety
    /// As for [`Self::retire`].
    unsafe fn cache_or_release(&self, heap: &Heap, id: BlockId) -> bool {
        self.repay_slack(id);
        match self
            .may_cache(heap, id)
            // SAFETY: the caller's promise.
            .then(|| unsafe { self.renew(heap, id) })
            .flatten()
        {
            // SAFETY: the caller's promise.
            Some(idle) => unsafe { heap.keep(idle) },
            None => {
                // SAFETY: the caller's promise.
                unsafe { self.release(id) };
                false
            }
        }
    }

    /// # Safety
    /// As for [`Self::retire`].
    unsafe fn renew(&self, heap: &Heap, id: BlockId) -> Option<Idle> {
        let block = self.index.block(id);
        let range = block.range();
        // SAFETY: the block is empty.
        unsafe { block.is_slab.store(false, Relaxed) };
        // SAFETY: the block is empty, and nothing is taken.
        let buffer = unsafe { block.buffer() };
        let buffer = buffer.as_ref()?;
        // Zeroing a large host block costs less than a new one only while its pages are in memory.
        let is_cold = |buffer: &Buffer| range.len() > HUGE_PAGE / 2 && !buffer.seems_resident();
        let wipe = match heap.policy.renewal {
            Renewal::None => None,
            Renewal::Zeroed if is_cold(buffer) => return None,
            Renewal::Zeroed => {
                buffer.restore_protection(range.clone()).ok()?;
                None
            }
            Renewal::Wiped if !range.len().is_multiple_of(HUGE_PAGE) => return None,
            Renewal::Wiped => {
                let (wiper, gpu) = self.wiper_of(self.pool_of(block).0.owner)?;
                buffer.restore_protection(range.clone()).ok()?;
                let owner = gpu.agent.gpu_set();
                if block.gpus.swap(owner.0, Relaxed) != owner.0 {
                    buffer.restrict(owner).ok()?;
                }
                block.dirty.store(0, Relaxed);
                // SAFETY: the block is empty, and is neither reused nor released until the ticket is covered.
                Some(unsafe { wiper.start(gpu, range.clone()) }?)
            }
        };
        // SAFETY: the caller's promise, and only this wipe writes to it.
        Some(unsafe { Idle::new(id, range.len(), wipe) })
    }

    fn repay_slack(&self, id: BlockId) {
        let block = self.index.block(id);
        self.slack_of(self.pool_of(block).0)
            .repay(block.slack.swap(0, Relaxed));
    }

    /// Gives an empty block back to the kernel.
    ///
    /// # Safety
    /// As for [`Self::retire`].
    pub(super) unsafe fn release(&self, id: BlockId) {
        self.repay_slack(id);
        // SAFETY: the caller's promise.
        unsafe { self.index.remove(id) };
    }

    /// # Safety
    /// The blocks must be from this memory's heaps.
    unsafe fn release_cached(&self, take: impl FnOnce() -> Vec<Idle>) {
        let _releasing = self.pressure.releasing();
        for idle in take() {
            if let Some(ticket) = idle.wipe()
                && let Some((wiper, gpu)) =
                    self.wiper_of(self.pool_of(self.index.block(idle.block())).0.owner)
            {
                wiper.wait(gpu, ticket);
            }
            // SAFETY: an idle block is empty, and this one has been taken from its heap.
            unsafe { self.release(idle.block()) };
        }
    }

    /// Brings the cache back within its limits, after a slab has emptied.
    ///
    /// # Safety
    /// `heap` must be one of this memory's.
    #[cold]
    pub(super) unsafe fn trim_slabs(&self, heap: &Heap, owner: &Agent) {
        if !self.pressure.is_on() {
            self.prepare_to_wipe(heap, owner);
        }
        // SAFETY: the caller's promise.
        unsafe { self.trim(heap) };
    }

    /// # Safety
    /// `heap` must be one of this memory's.
    #[cold]
    unsafe fn trim(&self, heap: &Heap) {
        let take = || {
            while let Some(slab) = heap.take_surplus_slab() {
                // Caching it anew would start its time again.
                if slab.used_lately {
                    // SAFETY: a surplus slab is empty, and has been taken from the heap.
                    unsafe { self.cache_or_release(heap, slab.block()) };
                } else {
                    // SAFETY: as above.
                    unsafe { self.release(slab.block()) };
                }
            }
            heap.evict(if self.pressure.is_on() {
                0
            } else {
                heap.policy.cache_cap
            })
        };
        // SAFETY: the caller's promise.
        unsafe { self.release_cached(take) };
    }

    /// Tries to get memory of `owner`, and again with every cache empty, those of its queues too.
    pub fn relieving<T>(&self, owner: &Agent, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES) => {
                self.janitor.release_all(owner);
                attempt()
            }
            result => result,
        }
    }

    /// Calls `count` with the bytes that `owner`'s heaps cache, none of which is released meanwhile.
    pub fn counting_cache<T>(&self, owner: &Agent, count: impl FnOnce(usize) -> T) -> T {
        let _steady = self.pressure.without_releases();
        count(self.heaps_of(owner).map(Heap::cached_bytes).sum())
    }

    /// How much of the VRAM that the kernel calls free to leave for page tables, which it does not count.
    /// It counts each of stock's small objects as a huge page, so those leave room that our slabs do not.
    pub fn page_table_room(&self, owner: &Agent) -> u64 {
        let hides_room = |heap: &Heap| !heap.policy.is_packed_by_stock && heap.has_slab_in_use();
        u64::from(self.heaps_of(owner).any(hides_room)) * HUGE_PAGE as u64
    }

    fn heaps_of(&self, owner: &Agent) -> impl Iterator<Item = &Heap> {
        existing(&self.heaps[owner.index * HEAPS_PER_AGENT..][..HEAPS_PER_AGENT])
    }
}

/// An APU's VRAM, host memory and a GPU's partitions draw on shared limits, and all on the process's
/// addresses, so every heap gives way to any shortage.
impl Reserves for Memory {
    fn stop_caching(&self) {
        self.pressure.short_threads.fetch_add(1, SeqCst);
        for heap in existing(&self.heaps) {
            // SAFETY: the heap is this memory's.
            unsafe { self.release_cached(|| heap.evict(0)) };
        }
        drop(self.pressure.without_releases());
    }

    fn resume_caching(&self) {
        self.pressure.short_threads.fetch_sub(1, SeqCst);
    }
}

impl Cache for Memory {
    fn release_unused(&self) -> bool {
        let mut left = false;
        for heap in existing(&self.heaps) {
            // SAFETY: the heap is this memory's.
            unsafe { self.release_cached(|| heap.evict_unused()) };
            left |= heap.cached_bytes() > 0;
        }
        left
    }

    fn release_all(&self, _: &Agent) {
        self.stop_caching();
        self.resume_caching();
    }
}
