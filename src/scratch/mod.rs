//! A GPU's scratch memory, where waves keep their stacks and private arrays.

mod policy;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub use policy::{Demand, Geometry};

use crate::agent::{GpuAgent, Machine};
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{
    self, Buffer, HUGE_PAGE, Lazy, Region, Reservation, address_limit, lock, page_size,
};

struct Block {
    buffer: Buffer,
    is_reserve: bool,
    /// While a queue has it: whether that is for one dispatch only.
    lent_once: Option<bool>,
    used_lately: bool,
}

/// By offset in the pool's address range.
type Blocks = BTreeMap<usize, Block>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Private, so that only the pool can say where waves write.
    address: usize,
    pub bytes: u64,
    pub wave_bytes: u64,
    /// Whether the firmware must hand it back after the dispatch.
    pub once: bool,
}

impl Grant {
    pub fn address(self) -> usize {
        self.address
    }
}

pub enum Answer {
    Granted(Grant),
    /// Another dispatch is about to hand memory back.
    Later,
    Refused,
}

pub struct ScratchPool {
    machine: Arc<Machine>,
    agent: usize,
    pub geometry: Geometry,
    /// Whether firmware can be asked to stop using a queue's scratch at any time.
    pub async_reclaim: bool,
    /// Scratch for the whole device is kept by its queue only up to this size.
    pub keep_limit: AtomicU64,
    range: Lazy<Arc<Region>>,
    blocks: Mutex<Blocks>,
}

impl ScratchPool {
    /// # Safety
    /// The pool must outlast every queue of the GPU, since the kernel is told its addresses.
    pub unsafe fn new(machine: &Arc<Machine>, gpu: GpuAgent) -> Self {
        let (config, geometry) = (
            &machine.config,
            Geometry::new(gpu.traits(), gpu.properties()),
        );
        let firmware = gpu.properties().fw_version & 0x3ff;
        let least_firmware = gpu.traits().scratch.async_reclaim_since;
        let async_reclaim =
            config.async_scratch_reclaim && least_firmware.is_some_and(|least| firmware >= least);
        let keep_limit = match (async_reclaim, config.async_scratch_limit.0) {
            (true, 0) => geometry.most_bytes() / 4 * 3,
            (true, limit) => limit,
            (false, _) => config.scratch_limit.0.min(geometry.most_bytes()),
        };
        Self {
            machine: machine.clone(),
            agent: gpu.agent.index,
            geometry,
            async_reclaim,
            keep_limit: keep_limit.into(),
            range: Lazy::new(),
            blocks: Mutex::default(),
        }
    }

    /// Reserves addresses for all of the GPU's scratch, and tells the kernel where they are.
    pub fn prepare(&self) -> Result<&Arc<Region>> {
        self.range.get_or_try_init(|| {
            let config = &self.machine.config;
            let per_thread = if config.scratch_per_thread == 0 {
                2048
            } else {
                config.scratch_per_thread
            };
            let len = self.geometry.pool_bytes(per_thread, config.queues_max());
            let range = Region::new(reserve_pool(len as usize)?);
            // SAFETY: the pool keeps the region, and outlasts the runtime's queues.
            unsafe {
                self.machine
                    .driver
                    .set_scratch_base(self.machine.gpu_at(self.agent).gpu.device, &range)
            }?;
            Ok(range)
        })
    }

    /// Sets memory aside, if there is plenty, so that a client who fills the VRAM can still dispatch.
    /// `cached` gives the bytes that the heaps would give up for it.
    pub fn ensure_reserve(&self, cached: impl FnOnce() -> usize) -> Result<()> {
        let (range, mut blocks) = (self.prepare()?, lock(&self.blocks));
        let asked = self.machine.config.scratch_limit.0;
        if asked == 0 || blocks.values().any(|block| block.is_reserve) {
            return Ok(());
        }
        let bytes = asked.min(range.len() as u64);
        if bytes < asked {
            log::warn!(
                "HSA_SCRATCH_SINGLE_LIMIT={asked} is lowered to {bytes}, the size of the scratch pool"
            );
        }
        let available = self
            .machine
            .driver
            .available_memory(self.machine.gpu_at(self.agent).gpu.device);
        if available.is_ok_and(|free| free + cached() as u64 > 8 * bytes)
            && let Some(offset) = self.allocate(&mut blocks, range, bytes, false)
        {
            blocks
                .entry(offset)
                .and_modify(|block| block.is_reserve = true);
        }
        Ok(())
    }

    /// Adds an idle block. Short-lived ones go at the top, away from those that stay.
    fn allocate(
        &self,
        blocks: &mut Blocks,
        range: &Arc<Region>,
        bytes: u64,
        once: bool,
    ) -> Option<usize> {
        let len = usize::try_from(bytes)
            .ok()?
            .checked_next_multiple_of(page_size())?;
        let starts = [0].into_iter().chain(
            blocks
                .iter()
                .map(|(offset, block)| offset + block.buffer.len()),
        );
        let ends = blocks.keys().copied().chain([range.len()]);
        let mut gaps = starts.zip(ends).filter(|(start, end)| end - start >= len);
        let offset = if once {
            gaps.last()?.1 - len
        } else {
            gaps.next()?.0
        };
        let (driver, gpu) = (self.machine.driver, self.machine.gpu_at(self.agent));
        let buffer = Buffer::vram(
            driver,
            gpu.gpu.device,
            range.lend(offset, len).ok()?,
            AllocFlags::empty(),
        )
        .inspect_err(|error| log::info!("no scratch of {len} bytes: {error}"))
        .ok()?;
        blocks.insert(
            offset,
            Block {
                buffer,
                is_reserve: false,
                lent_once: None,
                used_lately: true,
            },
        );
        Some(offset)
    }

    /// A cooperative dispatch needs all of its waves at once, so its occupancy cannot be lowered.
    pub fn acquire(&self, demand: Demand, cooperative: bool) -> Answer {
        let Some(range) = self
            .range
            .get()
            .filter(|_| demand.wave_bytes <= self.geometry.most_wave_bytes())
        else {
            return Answer::Refused;
        };
        let (config, blocks) = (&self.machine.config, &mut *lock(&self.blocks));
        let held = blocks
            .values()
            .filter(|block| block.lent_once.is_some())
            .map(|block| block.buffer.len() as u64);
        let crowded =
            !self.async_reclaim && held.sum::<u64>() + demand.device_bytes > range.len() as u64 / 8;
        let once = !config.no_scratch_reclaim
            && (crowded || demand.device_bytes > self.keep_limit.load(Ordering::Relaxed));
        let bytes = if once {
            demand.dispatch_bytes
        } else {
            demand.device_bytes
        };
        let mut found = self
            .find_room(blocks, range, bytes, once)
            .map(|offset| (offset, bytes, once));
        if found.is_none() && blocks.values().any(|block| block.lent_once == Some(true)) {
            return Answer::Later;
        }
        if found.is_none() && !config.no_scratch_reclaim {
            // What this dispatch alone needs may fit, at no cost in occupancy.
            let alone = (!once).then_some(demand.dispatch_bytes);
            let may_reduce = !cooperative && !config.no_scratch_limiter;
            let reduced = self
                .geometry
                .reduced_sizes(demand, demand.dispatch_bytes)
                .filter(|_| may_reduce);
            let mut sizes = alone.into_iter().chain(reduced);
            found = sizes
                .find_map(|bytes| Some((self.find_room(blocks, range, bytes, true)?, bytes, true)));
        }
        let Some((offset, bytes, once)) = found else {
            return Answer::Refused;
        };
        blocks
            .entry(offset)
            .and_modify(|block| block.lent_once = Some(once));
        Answer::Granted(Grant {
            address: range.start() + offset,
            bytes,
            wave_bytes: demand.wave_bytes,
            once,
        })
    }

    fn find_room(
        &self,
        blocks: &mut Blocks,
        range: &Arc<Region>,
        bytes: u64,
        once: bool,
    ) -> Option<usize> {
        let smallest_idle = |blocks: &Blocks, reserve: bool, exact: bool| {
            let sized = blocks
                .iter()
                .map(|(offset, block)| (block.buffer.len() as u64, *offset, block));
            let idle = sized
                .filter(|(_, _, block)| block.lent_once.is_none() && block.is_reserve == reserve);
            let fitting = idle.filter(|(len, _, _)| {
                *len >= bytes && (!exact || len - bytes < page_size() as u64)
            });
            fitting
                .map(|(len, offset, _)| (len, offset))
                .min()
                .map(|(_, offset)| offset)
        };
        smallest_idle(blocks, false, !once)
            .or_else(|| self.allocate(blocks, range, bytes, once))
            .or_else(|| {
                drop_idle(blocks, |_| true).then(|| self.allocate(blocks, range, bytes, once))?
            })
            .or_else(|| smallest_idle(blocks, true, false))
    }

    /// # Safety
    /// The grant must be the caller's, and no wave may use it again.
    pub unsafe fn release(&self, grant: Grant) {
        let mut blocks = lock(&self.blocks);
        if let Some(block) = blocks
            .values_mut()
            .find(|block| block.buffer.address() == grant.address)
        {
            (block.lent_once, block.used_lately) = (None, true);
        }
        drop_idle(&mut blocks, |_| self.machine.config.disable_caches);
    }

    /// Calls `count` with the bytes of idle memory that can be given back. The reserve never is.
    pub fn counting_cache<T>(&self, count: impl FnOnce(usize) -> T) -> T {
        let blocks = lock(&self.blocks);
        let cached = blocks.values().filter(|block| block.is_cached());
        count(cached.map(|block| block.buffer.len()).sum())
    }

    pub fn held_bytes(&self) -> usize {
        lock(&self.blocks).values().map(|it| it.buffer.len()).sum()
    }

    pub fn release_cache(&self) {
        drop_idle(&mut lock(&self.blocks), |_| true);
    }

    /// Says whether any idle memory is left.
    pub fn release_unused(&self) -> bool {
        let mut blocks = lock(&self.blocks);
        drop_idle(&mut blocks, |block| !std::mem::take(&mut block.used_lately));
        blocks.values().any(Block::is_cached)
    }
}

/// Under `ulimit -v` the pool gives way to what this runtime reserves and stock does not. As with
/// stock, queues work without the whole of it, and it is dispatches that have less.
fn reserve_pool(whole: usize) -> Result<Reservation> {
    let mut len = whole
        .saturating_sub(address_limit().unwrap_or(0) / 32)
        .max(whole / 2);
    loop {
        match Reservation::new(len.next_multiple_of(HUGE_PAGE), HUGE_PAGE, 0) {
            Err(thunk::Error::AddressLimit { .. }) if len > HUGE_PAGE => len /= 8,
            range => return Ok(range?),
        }
    }
}

impl Block {
    fn is_cached(&self) -> bool {
        self.lent_once.is_none() && !self.is_reserve
    }
}

/// Frees the cached blocks that `chosen` picks, and says whether there were any.
fn drop_idle(blocks: &mut Blocks, chosen: impl Fn(&mut Block) -> bool) -> bool {
    blocks
        .extract_if(.., |_, block| block.is_cached() && chosen(block))
        .count()
        > 0
}
