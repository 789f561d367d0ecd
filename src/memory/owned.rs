//! Allocations that the runtime makes for itself.

use std::sync::Arc;

use super::{Memory, Options, Pool};
use crate::abi::*;
use crate::error::Result;
use crate::thunk::GpuSet;

/// Memory that is freed when this is dropped. It starts with whatever its last user left.
pub struct Allocation {
    memory: Arc<Memory>,
    address: usize,
}

impl Allocation {
    pub fn new(
        memory: &Arc<Memory>,
        pool: Pool,
        options: Options,
        size: usize,
        gpus: GpuSet,
    ) -> Result<Self> {
        Ok(Self {
            address: memory.allocate(pool, options | Options::OWN, size, gpus)?,
            memory: memory.clone(),
        })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Writes to it with the CPU, and returns once a GPU would see the bytes.
    pub fn write_through(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let found = self.memory.starting_at(self.address)?;
        assert!(offset <= found.size && bytes.len() <= found.size - offset);
        // SAFETY: the bytes are this allocation's own.
        let buffer = unsafe { found.block.buffer() };
        let buffer = buffer.as_ref().ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        buffer.write_vram(self.address + offset - buffer.address(), bytes);
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is its owner.
        if unsafe { self.memory.free(self.address) }.is_err() {
            log::warn!(
                "the runtime's own memory at {:#x} had been freed by a client",
                self.address
            );
        }
    }
}
