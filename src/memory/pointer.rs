//! What is at an address.

use std::sync::atomic::Ordering::Relaxed;

use super::{Backing, Entry, Holder, Memory, Options};
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::thunk::GpuSet;
use crate::thunk::uapi::kfd::AllocFlags;

#[derive(Clone, Copy)]
pub struct PointerInfo<'a> {
    pub kind: hsa_amd_pointer_type_t,
    /// Where GPUs see the start. Only locked memory can have another address for the CPU.
    pub gpu_start: usize,
    pub host_start: usize,
    pub size: usize,
    pub owner: &'a Agent,
    pub cache_flags: AllocFlags,
    pub is_executable: bool,
    pub is_contiguous: bool,
    pub gpus: GpuSet,
    pub user_data: usize,
}

impl PointerInfo<'_> {
    /// The offset of `len` bytes at `address`, by either of their addresses, if they are all inside.
    pub fn offset_of(&self, address: usize, len: usize) -> Option<usize> {
        let inside = |start: usize| {
            address
                .checked_sub(start)
                .filter(|offset| offset.saturating_add(len) <= self.size)
        };
        inside(self.gpu_start).or_else(|| inside(self.host_start))
    }
}

impl Memory {
    pub fn pointer_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        self.allocation_info(address).or_else(|| {
            // SAFETY: it only reads the entries.
            let mut entries = unsafe { self.book.if_used() }?;
            self.entry_info(entries.covering(&self.visible_holders(), address)?)
        })
    }

    /// As [`Self::pointer_info`], for the pools' allocations alone, which take no lock.
    #[inline(always)]
    pub fn allocation_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        let found = self.index.find(address)?;
        let (pool, options) = self.pool_of(found.block);
        Some(PointerInfo {
            kind: HSA_EXT_POINTER_TYPE_HSA,
            gpu_start: found.start,
            host_start: found.start,
            size: found.size,
            owner: pool.owner,
            cache_flags: pool.cache_flags(options),
            is_executable: options.contains(Options::EXECUTABLE),
            is_contiguous: options.contains(Options::CONTIGUOUS) && !pool.is_host(),
            gpus: GpuSet(found.record.gpus.load(Relaxed)),
            user_data: found.record.user_data.load(Relaxed),
        })
    }

    fn visible_holders(&self) -> [Holder; 2] {
        [self.holder, Holder::THUNK_CLIENT]
    }

    pub(super) fn entry_info(&self, entry: &Entry) -> Option<PointerInfo<'_>> {
        let (Backing::Buffer(_) | Backing::Mapping(_)) = entry.backing else {
            return None;
        };
        let (driver, mut node) = (self.machine.driver, entry.node);
        // The thunk's client files host memory under a GPU, and the owner decides how copies treat it.
        if entry.holder == Holder::THUNK_CLIENT && !entry.flags.contains(AllocFlags::VRAM) {
            node = driver.nearest_cpu(&driver.nodes()[node as usize]).id;
        }
        Some(PointerInfo {
            kind: entry.kind,
            gpu_start: entry.gpu_start,
            host_start: entry.host_start,
            size: entry.size,
            owner: self
                .machine
                .agents
                .iter()
                .find(|agent| agent.node.id == node)?,
            cache_flags: entry.flags,
            is_executable: entry.flags.contains(AllocFlags::EXECUTABLE),
            is_contiguous: entry.flags.contains(AllocFlags::CONTIGUOUS),
            gpus: entry.users(),
            user_data: entry.user_data,
        })
    }

    pub fn set_user_data(&self, address: usize, user_data: usize) -> Result<()> {
        if let Ok(found) = self.starting_at(address) {
            found.record.user_data.store(user_data, Relaxed);
            return Ok(());
        }
        // SAFETY: it changes only the tag.
        let mut entries = unsafe { self.book.open() };
        let entry = entries.starting_at(&self.visible_holders(), address, None);
        let entry = entry.filter(|entry| entry.kind != HSA_EXT_POINTER_TYPE_HSA_VMEM);
        entry.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?.user_data = user_data;
        Ok(())
    }
}
