//! Copies, fills and cache flushes that have finished when they return.

use zerocopy::IntoBytes;

use super::shader::Work;
use super::{Copies, Lane, Transfer};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::{aql, pm4};
use crate::memory::{Allocation, Options, Pinned, PointerInfo, Pool, PoolKind};
use crate::signal::Signal;
use crate::thunk::GpuSet;

/// Copying this much through memory that the GPU already has costs less than pinning it.
const LARGEST_STAGED: usize = 256 << 10;
/// Bounds the host memory that a staged copy takes.
pub(super) const RELAY_BYTES: usize = 32 << 20;

/// The offset and length of each part of a copy that goes through staging.
fn parts(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len)
        .step_by(RELAY_BYTES)
        .map(move |offset| (offset, (len - offset).min(RELAY_BYTES)))
}

impl Copies {
    pub(super) fn finish(
        &self,
        gpu: GpuAgent,
        submit: impl FnOnce(&Signal) -> Result<()>,
    ) -> Result<()> {
        gpu.check_running()?;
        let done = self.signals.create_owned(1, true)?;
        submit(&done)?;
        done.wait_for(gpu)
    }

    pub(super) fn run(&self, lane: Lane, gpu: GpuAgent, work: Work) -> Result<()> {
        // SAFETY: `finish` waits for the work.
        self.finish(gpu, |done| unsafe {
            self.run_kernel(gpu, lane, work, &[], done)
        })
    }

    /// The GPU that must reach `len` bytes at `address`, unless they are host memory that the CPU can.
    pub(super) fn holder(
        &self,
        address: usize,
        len: usize,
        needed: hsa_access_permission_t,
    ) -> Result<Option<GpuAgent<'_>>> {
        let info = self.memory.pointer_info(address);
        let Some(info) = info.filter(|info| self.needs_gpu(info, address, len, needed)) else {
            return Ok(None);
        };

        ensure!(
            info.offset_of(address, len).is_some()
                || self.memory.is_allocated(address, len)
                || self.spans_mappings(&info, address, len),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a copy of {len} bytes at {address:#x} runs past the end of the {} allocated at {:#x}",
            info.size,
            info.gpu_start
        );
        self.user_of(&info).map(Some)
    }

    fn spans_mappings(&self, info: &PointerInfo, address: usize, len: usize) -> bool {
        info.kind == HSA_EXT_POINTER_TYPE_HSA_VMEM
            && self.memory.is_mapped(address..address.saturating_add(len))
    }

    fn needs_gpu(
        &self,
        info: &PointerInfo,
        address: usize,
        len: usize,
        needed: hsa_access_permission_t,
    ) -> bool {
        info.owner.gpu.is_some()
            || info.kind == HSA_EXT_POINTER_TYPE_HSA_VMEM
                && !self
                    .memory
                    .is_mapped_for_cpu(address..address.saturating_add(len), needed)
    }

    /// A GPU that can use some memory: its owner, unless a client has mapped it for others alone.
    fn user_of<'a>(&'a self, info: &PointerInfo<'a>) -> Result<GpuAgent<'a>> {
        let user = info
            .owner
            .as_gpu()
            .filter(|owner| info.gpus.contains(owner.gpu.device.index))
            .or_else(|| self.machine.gpus_in(info.gpus).next());
        user.ok_or_else(|| {
            explained!(
                HSA_STATUS_ERROR_INVALID_ALLOCATION,
                "no GPU has been given access to {:#x}",
                info.gpu_start
            )
        })
    }

    /// The CPU's address for host memory that a client may name by the GPUs' address.
    pub(super) fn host_address(&self, address: usize) -> usize {
        let info = self.memory.pointer_info(address);
        info.and_then(|info| Some(info.host_start + info.offset_of(address, 1)?))
            .unwrap_or(address)
    }

    fn host_pool(&self, gpu: GpuAgent) -> Pool<'_> {
        Pool {
            owner: self.machine.nearest_cpu(gpu.agent),
            kind: PoolKind::Fine,
        }
    }

    pub(super) fn staging(&self, gpu: GpuAgent, len: usize, others: GpuSet) -> Result<Allocation> {
        Allocation::new(
            &self.memory,
            self.host_pool(gpu),
            Options::empty(),
            len,
            gpu.agent.gpu_set() | others,
        )
    }

    /// Gives `gpu` a range of host memory, unless staging it is the better way.
    ///
    /// # Safety
    /// As for [`Memory::pin`](crate::memory::Memory::pin).
    pub(super) unsafe fn in_place(
        &self,
        gpu: GpuAgent,
        host: usize,
        len: usize,
    ) -> Result<Option<Pinned>> {
        let is_better = match self.memory.pointer_info(host).map(|info| info.kind) {
            Some(HSA_EXT_POINTER_TYPE_HSA) => true,
            None | Some(HSA_EXT_POINTER_TYPE_LOCKED) => len > LARGEST_STAGED,
            // The pages of a dma-buf cannot be pinned.
            Some(_) => false,
        };
        let (pool, gpus) = (self.host_pool(gpu), gpu.agent.gpu_set());
        // SAFETY: the caller's promise.
        let pin = || unsafe { self.memory.pin(pool, host, len, gpus) };
        is_better.then(pin).transpose()
    }

    pub fn copy(&self, transfer: Transfer) -> Result<()> {
        self.copy_in(Lane::Usual, transfer)
    }

    pub(super) fn copy_in(&self, lane: Lane, transfer: Transfer) -> Result<()> {
        let (destination, source, len) =
            (transfer.destination(), transfer.source(), transfer.len());
        let (to, from) = (
            self.holder(destination, len, HSA_ACCESS_PERMISSION_WO)?,
            self.holder(source, len, HSA_ACCESS_PERMISSION_RO)?,
        );
        // SAFETY: each end is staging, or part of the transfer by one of its addresses. The copy ends here.
        let leg = |destination, source, len| unsafe { Transfer::new(destination, source, len) };
        let (gpu, host) = match (to, from) {
            (None, None) => {
                leg(
                    self.host_address(destination),
                    self.host_address(source),
                    len,
                )
                .run_on_cpu();
                return Ok(());
            }
            (Some(to), Some(from)) => return self.copy_vram(lane, to, from, transfer),
            (Some(gpu), None) => (gpu, self.host_address(source)),
            (None, Some(gpu)) => (gpu, self.host_address(destination)),
        };
        let on_gpu = |host, offset, len| match to {
            Some(_) => self.run(lane, gpu, leg(destination + offset, host, len).into()),
            None => self.run(lane, gpu, leg(host, source + offset, len).into()),
        };
        // SAFETY: the transfer vouches for its host memory.
        if let Some(pinned) = unsafe { self.in_place(gpu, host, len) }? {
            return on_gpu(pinned.gpu_address, 0, len);
        }
        let staging = self.staging(gpu, len.min(RELAY_BYTES), GpuSet::EMPTY)?;
        parts(len).try_for_each(|(offset, len)| {
            if to.is_some() {
                leg(staging.address(), host + offset, len).run_on_cpu();
            }
            on_gpu(staging.address(), offset, len)?;
            if to.is_none() {
                leg(host + offset, staging.address(), len).run_on_cpu();
            }
            Ok(())
        })
    }

    fn copy_vram(
        &self,
        lane: Lane,
        to: GpuAgent,
        from: GpuAgent,
        transfer: Transfer,
    ) -> Result<()> {
        if to.agent.index == from.agent.index {
            return self.run(lane, to, transfer.into());
        }
        // Neither GPU may have access to the other's memory.
        let relay = self.staging(to, transfer.len().min(RELAY_BYTES), from.agent.gpu_set())?;
        parts(transfer.len()).try_for_each(|(offset, len)| {
            let part = transfer.part(offset, len);
            // SAFETY: one end is the relay, and the other is the part's. The copy ends here.
            let leg = |destination, source| unsafe { Transfer::new(destination, source, len) };
            self.run(lane, from, leg(relay.address(), part.source()).into())?;
            self.run(lane, to, leg(part.destination(), relay.address()).into())
        })
    }

    /// Sets `count` words of memory that the runtime allocated or locked.
    ///
    /// # Safety
    /// If it is such memory, the words must be aligned, and the caller's to write.
    pub unsafe fn fill(&self, address: usize, value: u32, count: usize) -> Result<()> {
        let len = count.saturating_mul(size_of::<u32>());
        let info = self
            .memory
            .pointer_info(address)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        let in_mappings = || {
            self.spans_mappings(&info, address, len)
                .then(|| address - info.gpu_start)
        };
        let offset = info
            .offset_of(address, len)
            .or_else(in_mappings)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        if self.needs_gpu(&info, address, len, HSA_ACCESS_PERMISSION_WO) {
            // SAFETY: the caller's promise.
            let work = unsafe { Work::fill(address..address + len, value) };
            return self.run(Lane::Usual, self.user_of(&info)?, work);
        }
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut((info.host_start + offset) as *mut u32, count) }
            .fill(value);
        Ok(())
    }

    /// Makes `gpu` drop whatever it has cached of a range of code.
    pub fn invalidate_code(
        &self,
        gpu: GpuAgent,
        address: usize,
        len: usize,
        write_back: bool,
    ) -> Result<()> {
        let commands = pm4::invalidate_code(gpu.traits(), address, len, write_back);
        self.finish(gpu, |done| {
            let packet =
                |commands_address| aql::run_pm4(commands_address, commands.len(), done.address());
            let queue = self.internal_queue(gpu, Lane::Usual)?;
            // SAFETY: the commands only write caches back and drop them.
            unsafe { queue.submit(&[], commands.as_bytes(), packet) }
        })
    }
}
