//! Memory that the client has from the thunk's own interface.

use super::{Memory, PointerInfo};
use crate::abi::*;
use crate::thunk::ledger::{Ledger, Origin};
use crate::thunk::uapi::kfd::AllocFlags;

impl Memory {
    /// Whether `address` is in memory from a pool, which the thunk's interface must not free.
    pub fn owns(&self, address: usize) -> bool {
        self.index.find(address).is_some()
    }

    #[inline]
    pub(super) fn direct_pointer_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        let mut ledger = Ledger::if_used()?;
        let entry = ledger
            .covering(address)
            .filter(|it| it.buffer().is_some())?;
        let machine = &self.machine;
        let mut node = &machine.driver.nodes()[entry.node as usize];
        // The owner decides how copies treat the memory, so host memory must have a CPU.
        if !entry.flags.contains(AllocFlags::VRAM) {
            node = machine.driver.nearest_cpu(node);
        }
        Some(PointerInfo {
            kind: match entry.origin {
                Origin::Allocated => HSA_EXT_POINTER_TYPE_HSA,
                Origin::User => HSA_EXT_POINTER_TYPE_LOCKED,
                Origin::Graphics => HSA_EXT_POINTER_TYPE_GRAPHICS,
                Origin::Shared => HSA_EXT_POINTER_TYPE_IPC,
            },
            gpu_start: entry.gpu_start,
            host_start: entry.host_start,
            size: entry.size,
            owner: machine
                .agents
                .iter()
                .find(|agent| agent.node.id == node.id)?,
            cache_flags: entry.flags,
            gpus: entry.mapped(),
            user_data: entry.user_data,
        })
    }
}
