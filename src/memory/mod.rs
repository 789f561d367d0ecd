//! Allocating memory from pools, and choosing which GPUs can reach it.

mod book;
mod cache;
mod entry;
mod export;
mod extents;
mod foreign;
mod free_callbacks;
mod heap;
mod index;
mod kept_mapped;
mod lease;
mod locked;
mod owned;
mod pointer;
mod policy;
mod pool;
mod postmortem;
mod radix;
mod usage;
mod virtual_memory;
mod wipe;

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock, Weak};

pub use book::{Book, Entries};
pub use entry::{Backing, Entry, Holder, Scratch};
use heap::{Closed, Heap};
use index::{Block, BlockId, Found, Index};
pub use lease::{Borrowings, Lease};
pub use locked::Pinned;
pub use owned::Allocation;
pub use pointer::PointerInfo;
use policy::{Policy, Renewal, Slack};
use pool::HEAPS_PER_AGENT;
pub use pool::{Options, Pool, PoolKind};
pub use usage::Usage;
pub use wipe::{Ticket, Wiper};

use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::janitor::Janitor;
use crate::thunk::{self, Buffer, GpuSet, HUGE_PAGE, lock, page_size};

/// How many small allocations of a host heap get blocks of their own, before its first slab.
const LONE_HOST_BLOCKS: usize = 4;
const GIANT_PAGE: usize = 1 << 30;

pub struct Memory {
    machine: Arc<Machine>,
    janitor: Arc<Janitor>,
    heaps: Box<[OnceLock<Box<Heap>>]>,
    /// By agent.
    slack: Box<[Slack]>,
    pressure: cache::Pressure,
    wiper: OnceLock<Weak<dyn Wiper>>,
    index: Index,
    book: &'static Book,
    holder: Holder,
    /// Held while a block is made fit to export.
    exporting: Mutex<()>,
    leases: lease::Leases,
    shared_locks: Option<locked::SharedLocks>,
    virtual_memory: virtual_memory::VirtualMemory,
    free_callbacks: free_callbacks::FreeCallbacks,
}

/// The whole pages that `size` bytes at `address` touch.
pub fn pages_around(address: usize, size: usize) -> Result<Range<usize>> {
    let end = address
        .checked_add(size)
        .and_then(|end| end.checked_next_multiple_of(page_size()));
    Ok(address & !(page_size() - 1)..end.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?)
}

impl Memory {
    /// # Safety
    /// It must be the only one of its start-up, and be given that start-up's parts.
    pub unsafe fn new(machine: Arc<Machine>, janitor: Arc<Janitor>) -> Arc<Self> {
        Arc::new_cyclic(|memory: &Weak<Self>| {
            janitor.look_after(memory.clone());
            thunk::draw_on(memory.clone());
            Self {
                heaps: (0..machine.agents.len() * HEAPS_PER_AGENT)
                    .map(|_| OnceLock::new())
                    .collect(),
                slack: machine
                    .agents
                    .iter()
                    .map(|agent| Slack::new(agent.node.memory().size_in_bytes as usize))
                    .collect(),
                pressure: Default::default(),
                wiper: OnceLock::new(),
                exporting: Mutex::default(),
                leases: Default::default(),
                shared_locks: locked::SharedLocks::if_needed(&machine),
                machine,
                janitor,
                index: Index::new(),
                book: Book::of_this_process(),
                holder: Holder::new(),
                virtual_memory: Default::default(),
                free_callbacks: Default::default(),
            }
        })
    }

    /// Allocates `size` bytes, which the pool's owner and `gpus` can use.
    #[inline]
    pub fn allocate(
        &self,
        pool: Pool,
        options: Options,
        size: usize,
        gpus: GpuSet,
    ) -> Result<usize> {
        ensure!(size > 0, HSA_STATUS_ERROR_INVALID_ARGUMENT);
        ensure!(
            pool.kind != PoolKind::Group,
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        let heap =
            self.heaps[pool.heap_number(options)].get_or_init(|| self.new_heap(pool, options));
        let gpus = gpus | pool.owner.gpu_set();
        let in_slab = (size <= heap.policy.largest_in_slab).then(|| {
            // SAFETY: the heap is this memory's, for this pool and these options. Only a size that
            // suits goes in a slab.
            unsafe { heap.place_in_slab(&self.index, size, gpus) }
                // SAFETY: the heap is this memory's, for this pool and these options. Only a size that
                // suits goes in a slab.
                .or_else(|| unsafe { self.place_in_new_slab(heap, pool, options, size, gpus) })
        });
        let (block, address) = match in_slab.flatten() {
            Some(placed) => placed,
            // SAFETY: the heap is this memory's, for this pool and these options. Only a size that
            // suits goes in a slab.
            None => unsafe { self.place_alone(heap, pool, options, size, gpus) }?,
        };
        if pool.is_host() {
            self.share_block(self.index.block(block), gpus)
                .inspect_err(|_| {
                    // SAFETY: no one has been given it.
                    let _ = unsafe { self.free(address) };
                })?;
        }
        Ok(address)
    }

    fn new_heap(&self, pool: Pool, options: Options) -> Box<Heap> {
        let cached = !self.machine.config.disable_caches;
        let policy = Policy::new(pool.size(), pool.is_host(), options, cached, page_size());
        Box::new(Heap::new(&self.index, policy))
    }

    #[inline]
    fn slack_of(&self, pool: Pool) -> &Slack {
        &self.slack[pool.owner.index]
    }

    /// # Safety
    /// `heap` must be this memory's for the pool and options, and `size` must suit its slabs.
    #[cold]
    unsafe fn place_in_new_slab(
        &self,
        heap: &Heap,
        pool: Pool,
        options: Options,
        size: usize,
        gpus: GpuSet,
    ) -> Option<(BlockId, usize)> {
        // SAFETY: the caller's promise.
        unsafe { self.review_leases(heap, false) };
        // Threads that each took a slab could run out of memory where one slab holds them all.
        let growing = lock(&heap.growing);
        // SAFETY: the caller's promise.
        if let Some(placed) = unsafe { heap.place_in_slab(&self.index, size, gpus) } {
            return Some(placed);
        }
        // The kernel zeroes and pins a host slab whole, which a few allocations do not repay.
        let is_early = pool.is_host() && heap.count_miss() < LONE_HOST_BLOCKS;
        let slack = if heap.policy.is_packed_by_stock {
            0
        } else {
            HUGE_PAGE
        };
        if is_early || !self.slack_of(pool).borrow(slack) {
            return None;
        }
        // SAFETY: the wiper says which wipe was last.
        let reused =
            unsafe { heap.reuse_block(HUGE_PAGE..=HUGE_PAGE, self.last_wiped(heap, pool)) };
        let Some(slab) =
            reused.or_else(|| self.new_block(pool, options, HUGE_PAGE..=HUGE_PAGE).ok())
        else {
            self.slack_of(pool).repay(slack);
            drop(growing);
            // SAFETY: the caller's promise.
            unsafe { self.review_leases(heap, true) };
            // SAFETY: the caller's promise.
            return unsafe { heap.place_in_slab(&self.index, size, gpus) };
        };
        self.index.block(slab).slack.store(slack, Relaxed);
        // SAFETY: the caller's promise, and the slab is a huge page that is new or from this heap's
        // cache.
        let placed = unsafe { heap.place_in_new_slab(&self.index, slab, size, gpus) };
        if placed.0 != slab {
            self.janitor.notice();
        }
        Some(placed)
    }

    /// # Safety
    /// `heap` must be this memory's for the pool and options.
    unsafe fn place_alone(
        &self,
        heap: &Heap,
        pool: Pool,
        options: Options,
        size: usize,
        gpus: GpuSet,
    ) -> Result<(BlockId, usize)> {
        ensure!(
            size <= pool.largest_allocation(&self.machine),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        let (mut lengths, slack) = (heap.policy.lengths(size), self.slack_of(pool));
        if !slack.borrow(lengths.most - lengths.on_stock) {
            (lengths.preferred, lengths.most) = (lengths.on_stock, lengths.on_stock);
        }
        // SAFETY: the wiper says which wipe was last.
        let id = unsafe {
            heap.reuse_block(
                lengths.preferred..=lengths.most,
                self.last_wiped(heap, pool),
            )
        }
        .map_or_else(
            || self.new_block(pool, options, lengths.least..=lengths.preferred),
            Ok,
        )
        .inspect_err(|_| slack.repay(lengths.most - lengths.on_stock))?;
        let block = self.index.block(id);
        let (range, dirty) = (block.range(), block.dirty.load(Relaxed));
        let taken = range.len().max(lengths.on_stock);
        slack.repay(lengths.most - taken);
        block.slack.store(taken - lengths.on_stock, Relaxed);
        if heap.policy.renewal == Renewal::Zeroed {
            // SAFETY: the block has no allocation yet.
            unsafe { block.buffer() }
                .iter()
                .for_each(|buffer| buffer.zero(0, dirty.min(lengths.least)));
        }
        block.dirty.store(dirty.max(lengths.least), Relaxed);
        // SAFETY: the block is empty and long enough, and no heap offers it.
        unsafe { block.single.open(size, gpus) };
        block.last_size.store(size, Relaxed);
        Ok((id, range.start))
    }

    /// Takes the longest of `lens`, or else the shortest. Rounding gives way before a queue's scratch
    /// does, which means waiting for its dispatches.
    #[cold]
    fn new_block(
        &self,
        pool: Pool,
        options: Options,
        lens: RangeInclusive<usize>,
    ) -> Result<BlockId> {
        let (least, preferred) = lens.into_inner();
        let attempt = |len| self.new_buffer(pool, options, len, Index::alignment_of(len));
        let buffer = self.relieving(pool.owner, || {
            attempt(preferred).or_else(|error| {
                ensure!(least < preferred, error);
                attempt(least)
            })
        })?;
        let heap = pool.heap_number(options) as u32;
        Ok(self.index.insert(buffer, heap, pool.owner.gpu_set()))
    }

    fn new_buffer(
        &self,
        pool: Pool,
        options: Options,
        len: usize,
        alignment: usize,
    ) -> Result<Buffer> {
        let (driver, flags) = (self.machine.driver, pool.kernel_flags(options));
        // Unmapping walks each page directory that a block shares with its neighbours, so large ones
        // get their own. The padding may not fit under a limit on address space.
        let range = (len >= GIANT_PAGE / 4)
            .then(|| driver.reserve(len, GIANT_PAGE).ok())
            .flatten()
            .map_or_else(|| driver.reserve(len, alignment), Ok)?;
        Ok(match &pool.owner.gpu {
            Some(gpu) => Buffer::vram(driver, gpu.device, range, flags)?,
            None => Buffer::host(
                driver,
                self.machine.first_device(),
                pool.owner.node,
                range,
                flags,
            )?,
        })
    }

    /// A kernel object of exactly `len` bytes, as queues need. Every GPU can use one in host memory.
    pub fn whole_buffer(&self, pool: Pool, options: Options, len: usize) -> Result<Buffer> {
        let buffer = self.relieving(pool.owner, || self.new_buffer(pool, options, len, 0))?;
        if pool.is_host() {
            buffer.promise(self.machine.visible_gpus)?;
        }
        Ok(buffer)
    }

    #[inline(always)]
    fn starting_at(&self, address: usize) -> Result<Found<'_>> {
        self.index
            .find(address)
            .filter(|found| found.start == address)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)
    }

    /// The one allocation whose pages hold all of `len` bytes at `address`. Network libraries round
    /// what they register up to whole pages.
    fn allocation_holding(&self, address: usize, len: usize) -> Option<Found<'_>> {
        let end = |found: &Found| found.start + found.size.next_multiple_of(page_size());
        self.index
            .find(address)
            .filter(|found| len <= end(found) - address)
    }

    /// Whether `address` is in memory from a pool.
    pub fn owns(&self, address: usize) -> bool {
        self.index.find(address).is_some()
    }

    pub fn is_allocated(&self, address: usize, len: usize) -> bool {
        self.allocation_holding(address, len).is_some()
    }

    fn block_holding(&self, address: usize, len: usize) -> Option<&Block> {
        Some(self.allocation_holding(address, len)?.block)
    }

    #[inline]
    fn heap_of(&self, block: &Block) -> Result<&Heap> {
        let heap = self.heaps[block.heap.load(Relaxed) as usize].get();
        Ok(heap.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?)
    }

    #[inline]
    fn pool_of(&self, block: &Block) -> (Pool<'_>, Options) {
        Pool::of_heap(&self.machine, block.heap.load(Relaxed) as usize)
    }

    /// # Safety
    /// If an allocation starts at `address`, it must be the caller's to free.
    #[inline]
    pub unsafe fn free(&self, address: usize) -> Result<()> {
        let found = self.starting_at(address)?;
        self.free_callbacks
            .announce(found.start..found.start + found.size)?;
        let (heap, owner) = (
            self.heap_of(found.block)?,
            self.pool_of(found.block).0.owner,
        );
        // SAFETY: the index has found it in this heap, and the caller may free it.
        match unsafe { heap.close(&self.index, &found) }? {
            Closed::Nothing => {}
            Closed::SlabCached { has_surplus } => {
                if has_surplus || self.pressure.is_on() {
                    // SAFETY: the heap is this memory's.
                    unsafe { self.trim_slabs(heap, owner) };
                }
                self.janitor.notice();
            }
            // SAFETY: its only allocation has just been closed.
            Closed::Block => unsafe { self.retire(heap, found.id) },
            // SAFETY: closing the allocation gave the run.
            Closed::ExportedRun { run, given_away } => unsafe {
                self.free_exported(heap, run, given_away)
            },
        }
        Ok(())
    }

    #[inline]
    fn share_block(&self, block: &Block, gpus: GpuSet) -> Result<()> {
        if (gpus - GpuSet(block.gpus.load(Acquire))).is_empty() {
            return Ok(());
        }
        // SAFETY: only work that someone vouches for makes a GPU use it.
        let buffer = unsafe { block.buffer() };
        buffer
            .as_ref()
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
            .promise(gpus)?;
        block.gpus.fetch_or(gpus.0, Release);
        Ok(())
    }

    /// Makes `agents`, and the owner, the ones that can use an allocation.
    ///
    /// As with stock, only one that would fill its kernel object there ever loses a GPU.
    pub fn allow_access(&self, address: usize, agents: &[hsa_agent_t]) -> Result<()> {
        let gpus = self.machine.gpu_set(agents)?;
        let Ok(found) = self.starting_at(address) else {
            return self.share_import(address, gpus).unwrap_or_else(|| {
                let agents: Result<Vec<_>> = agents
                    .iter()
                    .map(|agent| self.machine.agent(*agent))
                    .collect();
                self.allow_mapped_access(address, &agents?)
            });
        };
        let owner = self.pool_of(found.block).0.owner;
        let is_whole = self
            .heap_of(found.block)?
            .policy
            .lengths(found.size)
            .on_stock
            == found.size;
        let kept = if is_whole {
            owner.gpu_set()
        } else {
            GpuSet(found.record.gpus.load(Relaxed))
        };
        let (gpus, had) = (gpus | kept, GpuSet(found.block.gpus.load(Acquire)));
        if let Some(home) = &owner.gpu {
            ensure!(
                (gpus - had)
                    .iter()
                    .all(|gpu| self.machine.driver.reaches(gpu, home.device)),
                HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                "cannot share the VRAM of node {}: one of the GPUs has no link to it",
                owner.node.id
            );
        }
        self.share_block(found.block, gpus)?;
        if is_whole && !found.block.is_slab.load(Relaxed) && !(had - gpus).is_empty() {
            // SAFETY: a GPU that loses it can only fault.
            let buffer = unsafe { found.block.buffer() };
            found.block.gpus.store(gpus.0, Release);
            buffer
                .as_ref()
                .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
                .restrict(gpus)?;
        }
        found.record.gpus.store(gpus.0, Relaxed);
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the runtime has stopped, and no call is using it.
        unsafe { self.book.release_all(self.holder) };
    }
}
