//! Putting loaded code in VRAM.
//!
//! Instructions are most of a large code object, and few clients ever read them. So where the CPU can
//! read them in VRAM, they go there straight from the client's bytes, and the host keeps no copy.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::{LoadedObject, Loader};
use crate::agent::GpuAgent;
use crate::code_object::CodeObject;
use crate::copy::Transfer;
use crate::error::Result;

impl Loader {
    /// The place and bytes of the instructions that can do without a copy on the host, if any can.
    pub(super) fn streamed_code<'a>(
        &self,
        gpu: GpuAgent,
        object: &CodeObject<'a>,
    ) -> Option<(usize, &'a [u8])> {
        let code = object.plain_code(self.machine.config.code_dma_size as usize)?;
        (!gpu.is_halted() && gpu.has_large_bar()).then_some(code)
    }

    /// Writes the whole object to VRAM. `streamed` holds the bytes that its image lacks.
    pub(super) fn upload(&self, object: &LoadedObject, streamed: &[u8]) -> Result<()> {
        let (gpu, len) = (self.machine.gpu_at(object.agent), object.image.len());
        // The memory may be reused. Neither the CPU nor an engine writes through the GPU's cache, so
        // old variables that are still dirty there must go out first, or they would land on the code.
        if object.vram.is_none() || self.written_gpus.load(Relaxed) & gpu.agent.gpu_set().0 != 0 {
            self.copies
                .invalidate_code(gpu, object.address, len, true)?;
        }
        let transfer = |offset, bytes: &[u8]| {
            assert!(offset + bytes.len() <= len);
            // SAFETY: the bytes outlast the copy, and the destination is the object's own until it is destroyed.
            unsafe {
                Transfer::new(
                    object.address + offset,
                    bytes.as_ptr() as usize,
                    bytes.len(),
                )
            }
        };
        let Range { start, end } = object.only_in_vram;
        if !streamed.is_empty() {
            self.copies.stream_to(gpu, transfer(start, streamed))?;
        }
        for (offset, bytes) in [(0, &object.image[..start]), (end, &object.image[end..])] {
            let suits_cpu =
                gpu.has_large_bar() && bytes.len() as u64 <= self.machine.config.code_dma_size;
            match &object.vram {
                _ if bytes.is_empty() => {}
                Some(vram) if suits_cpu => vram.write_through(offset, bytes)?,
                _ => self.copies.copy(transfer(offset, bytes))?,
            }
        }
        Ok(())
    }

    pub(super) fn make_ready_to_run(&self, object: &LoadedObject) -> Result<()> {
        if object.only_in_vram.is_empty() {
            self.upload(object, &[])?;
        }
        let gpu = self.machine.gpu_at(object.agent);
        self.copies
            .invalidate_code(gpu, object.address, object.image.len(), false)
    }

    /// Where the CPU finds the byte of code or data at a GPU's `address`, and the rest of its object around it.
    pub fn host_address(&self, address: usize) -> Option<usize> {
        self.inspect_object(self.object_at(address)?, |object| {
            match object.only_in_vram.is_empty() {
                true => object.image.as_ptr() as usize + (address - object.address),
                false => address,
            }
        })
    }
}
