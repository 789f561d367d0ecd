//! Allocating memory from pools, and choosing which GPUs can reach it.

mod direct;
mod extents;
mod foreign;
mod free_callbacks;
mod heap;
mod index;
mod locked;
mod owned;
mod pointer;
mod pool;
mod postmortem;
mod shared;
mod virtual_memory;
mod zero;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock, Weak};

use heap::{Heap, LARGEST_IN_SLAB, Placement};
use index::{Block, BlockId, Found, Index};
pub use locked::Pinned;
pub use owned::Allocation;
pub use pointer::PointerInfo;
use pool::HEAPS_PER_AGENT;
pub use pool::{Options, Pool, PoolKind};
pub use shared::SharedMemory;

use crate::abi::*;
use crate::agent::{Agent, Machine};
use crate::error::Result;
use crate::janitor::{Cache, Janitor};
use crate::thunk::{Buffer, GpuSet, HUGE_PAGE, lock, page_size};

/// A heap keeps at most this much free memory, and at most a 32nd of its pool.
const CACHE_CAP: usize = 512 << 20;
/// How many small allocations of a host heap get blocks of their own, before its first slab.
const LONE_HOST_BLOCKS: usize = 4;
const GIANT_PAGE: usize = 1 << 30;

pub struct Memory {
    machine: Arc<Machine>,
    janitor: Arc<Janitor>,
    heaps: Box<[OnceLock<Box<Heap>>]>,
    index: Index,
    locked: locked::LockedRanges,
    imports: foreign::Imports,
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
    pub fn new(machine: Arc<Machine>, janitor: Arc<Janitor>) -> Arc<Self> {
        Arc::new_cyclic(|memory: &Weak<Self>| {
            janitor.look_after(memory.clone());
            Self {
                heaps: (0..machine.agents.len() * HEAPS_PER_AGENT)
                    .map(|_| OnceLock::new())
                    .collect(),
                machine,
                janitor,
                index: Index::new(),
                locked: Default::default(),
                imports: Default::default(),
                virtual_memory: Default::default(),
                free_callbacks: Default::default(),
            }
        })
    }

    /// Allocates `size` bytes, which the pool's owner and `gpus` can use. Host memory is zeroed.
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
        let placement = if size <= LARGEST_IN_SLAB && heap.cache_cap > 0 {
            match heap.place_in_slab(&self.index, size, gpus) {
                Some(placement) => placement,
                // The kernel zeroes and pins a host slab whole, which a few allocations do not repay.
                None if pool.is_host() && heap.count_miss() < LONE_HOST_BLOCKS => {
                    self.place_alone(heap, pool, options, size, gpus)?
                }
                None => match self.new_block(pool, options, HUGE_PAGE, true) {
                    Ok(slab) => heap.place_in_new_slab(&self.index, slab, size, gpus),
                    Err(_) => self.place_alone(heap, pool, options, size, gpus)?,
                },
            }
        } else {
            self.place_alone(heap, pool, options, size, gpus)?
        };
        if pool.is_host() {
            self.prepare_host_memory(&placement, gpus)?;
        }
        Ok(placement.address)
    }

    fn new_heap(&self, pool: Pool, options: Options) -> Box<Heap> {
        // Contiguous memory is for other devices to use, so it is never shared or reused.
        let uncached = self.machine.config.disable_caches || options.contains(Options::CONTIGUOUS);
        let cap = if uncached {
            0
        } else {
            (pool.size() / 32).clamp(HUGE_PAGE, CACHE_CAP)
        };
        Box::new(Heap::new(&self.index, cap))
    }

    fn place_alone(
        &self,
        heap: &Heap,
        pool: Pool,
        options: Options,
        size: usize,
        gpus: GpuSet,
    ) -> Result<Placement> {
        ensure!(
            size <= pool.largest_allocation(&self.machine),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        let page = 1 << self.index.page_shift;
        // Rounding makes more blocks alike, and VRAM is fastest in whole huge pages.
        let granule = match (heap.cache_cap, pool.is_host()) {
            (0, _) => page,
            (_, true) => (size.next_power_of_two() / 16).clamp(page, HUGE_PAGE),
            (_, false) => HUGE_PAGE,
        };
        let (len, least) = (size.next_multiple_of(granule), size.next_multiple_of(page));
        // What is left may be enough only without the rounding.
        let exactly = |error| {
            if least < len {
                self.new_block(pool, options, least, false)
            } else {
                Err(error)
            }
        };
        let (block, dirty) = match heap.reuse_block(len) {
            Some(block) => (block, least),
            None => (
                self.new_block(pool, options, len, false).or_else(exactly)?,
                0,
            ),
        };
        self.index.block(block).single.open(size, gpus);
        self.index.block(block).last_size.store(size, Relaxed);
        Ok(Placement {
            block,
            address: self.index.block(block).start.load(Relaxed),
            dirty,
        })
    }

    fn prepare_host_memory(&self, placement: &Placement, gpus: GpuSet) -> Result<()> {
        // Discarding the pages instead would stop every queue of the process.
        // SAFETY: the range is host memory that was just allocated, and that no one has been told of.
        zero::zero(unsafe {
            std::slice::from_raw_parts_mut(placement.address as *mut u8, placement.dirty)
        });
        self.share_block(self.index.block(placement.block), gpus)
            .inspect_err(|_| {
                let _ = self.free(placement.address);
            })
    }

    #[cold]
    fn new_block(
        &self,
        pool: Pool,
        options: Options,
        len: usize,
        is_slab: bool,
    ) -> Result<BlockId> {
        let buffer = self.relieving(pool.owner, || {
            self.new_buffer(pool, options, len, HUGE_PAGE)
        })?;
        Ok(self.index.insert(
            buffer,
            pool.heap_number(options) as u32,
            is_slab,
            pool.owner.gpu_set(),
        ))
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

    /// Tries to get memory of `owner`, and again after emptying its caches.
    pub fn relieving<T>(&self, owner: &Agent, attempt: impl Fn() -> Result<T>) -> Result<T> {
        attempt().or_else(|error| {
            if self.release_caches(owner) {
                attempt()
            } else {
                Err(error)
            }
        })
    }

    fn heaps_of(&self, owner: &Agent) -> impl Iterator<Item = &Heap> {
        self.heaps[owner.index * HEAPS_PER_AGENT..][..HEAPS_PER_AGENT]
            .iter()
            .filter_map(|heap| heap.get().map(|heap| &**heap))
    }

    pub fn cached_bytes(&self, owner: &Agent) -> usize {
        self.heaps_of(owner).map(Heap::cached_bytes).sum()
    }

    /// Returns whether there was anything to release.
    pub fn release_caches(&self, owner: &Agent) -> bool {
        // An APU's VRAM and host memory draw on the same limit, as do all NUMA nodes.
        let agents = self
            .machine
            .cpus()
            .chain(owner.gpu.is_some().then_some(owner));
        let held: Vec<_> = agents
            .flat_map(|agent| self.heaps_of(agent))
            .filter(|heap| heap.cached_bytes() > 0)
            .collect();
        held.iter().for_each(|heap| heap.release_cache(&self.index));
        !held.is_empty()
    }

    #[inline]
    fn starting_at(&self, address: usize) -> Result<Found<'_>> {
        self.index
            .find(address)
            .filter(|found| found.start == address)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)
    }

    /// The block of the one allocation that holds all of `len` bytes at `address`.
    fn block_holding(&self, address: usize, len: usize) -> Option<&Block> {
        let found = self.index.find(address)?;
        (len <= found.start + found.size - address).then_some(found.block)
    }

    #[inline]
    fn pool_of(&self, block: &Block) -> (Pool<'_>, Options) {
        Pool::of_heap(&self.machine, block.heap.load(Relaxed) as usize)
    }

    #[inline]
    pub fn free(&self, address: usize) -> Result<()> {
        let found = self.starting_at(address)?;
        self.free_callbacks
            .announce(found.start..found.start + found.size)?;
        // Zeroing a large host block costs less than a new one only while its pages are in memory.
        let is_cold = found.size > LARGEST_IN_SLAB
            && self.pool_of(found.block).0.is_host()
            && !lock(&found.block.buffer)
                .as_ref()
                .is_some_and(Buffer::seems_resident);
        let heap = self.heaps[found.block.heap.load(Relaxed) as usize].get();
        if heap
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
            .free(&self.index, &found, !is_cold)?
        {
            self.janitor.notice();
        }
        Ok(())
    }

    #[inline]
    fn share_block(&self, block: &Block, gpus: GpuSet) -> Result<()> {
        if (gpus - GpuSet(block.gpus.load(Acquire))).is_empty() {
            return Ok(());
        }
        let buffer = lock(&block.buffer);
        buffer
            .as_ref()
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
            .promise(gpus)?;
        block.gpus.fetch_or(gpus.0, Release);
        Ok(())
    }

    /// Makes `agents`, and the owner, the ones that can use an allocation.
    ///
    /// One that shares a block stays mapped to any GPU that a neighbour has needed.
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
        let (gpus, had) = (
            gpus | owner.gpu_set(),
            GpuSet(found.block.gpus.load(Acquire)),
        );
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
        if !found.block.is_slab.load(Relaxed) && !(had - gpus).is_empty() {
            let buffer = lock(&found.block.buffer);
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

impl Cache for Memory {
    fn release_unused(&self) -> bool {
        let mut left = false;
        for heap in self.heaps.iter().filter_map(OnceLock::get) {
            if !heap.take_used_lately() {
                heap.release_cache(&self.index);
            }
            left |= heap.cached_bytes() > 0;
        }
        left
    }
}
