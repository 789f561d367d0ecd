//! What is at an address.

use std::sync::atomic::Ordering::Relaxed;

use super::Memory;
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::thunk::GpuSet;
use crate::thunk::ledger::Ledger;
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
    #[inline]
    pub fn pointer_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        let Some(found) = self.index.find(address) else {
            return self
                .locked
                .pointer_info(address, self.machine.first_cpu())
                .or_else(|| self.import_info(address))
                .or_else(|| self.mapped_pointer_info(address))
                .or_else(|| self.direct_pointer_info(address));
        };
        let (pool, options) = self.pool_of(found.block);
        Some(PointerInfo {
            kind: HSA_EXT_POINTER_TYPE_HSA,
            gpu_start: found.start,
            host_start: found.start,
            size: found.size,
            owner: pool.owner,
            cache_flags: pool.cache_flags(options),
            gpus: GpuSet(found.record.gpus.load(Relaxed)),
            user_data: found.record.user_data.load(Relaxed),
        })
    }

    pub fn set_user_data(&self, address: usize, user_data: usize) -> Result<()> {
        match self.starting_at(address) {
            Ok(found) => {
                found.record.user_data.store(user_data, Relaxed);
                Ok(())
            }
            Err(_) if Ledger::set_user_data(address, user_data) => Ok(()),
            Err(_) => self
                .set_import_data(address, user_data)
                .unwrap_or_else(|| self.locked.set_user_data(address, user_data)),
        }
    }
}
