//! Moving loaded code between the host and VRAM.
//!
//! Instructions are most of a large code object, and few clients ever read them. So they go from the
//! client's bytes to VRAM when they are loaded, and the host's copy gets them only on request.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::{LoadedObject, Loader};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::code_object::CodeObject;
use crate::copy::Transfer;
use crate::error::Result;
use crate::handles;

impl Loader {
    /// The memory may be reused. Neither the CPU nor an engine writes through the GPU's cache, so old
    /// variables that are still dirty there must go out first, or they would land on the code.
    fn write_back(
        &self,
        gpu: GpuAgent,
        address: usize,
        len: usize,
        is_clients: bool,
    ) -> Result<()> {
        if is_clients || self.written_gpus.load(Relaxed) & gpu.agent.gpu_set().0 != 0 {
            self.copies.invalidate_code(gpu, address, len, true)?;
        }
        Ok(())
    }

    /// Returns the part of the object that it has put in the new allocation at `address`, which may be none.
    pub(super) fn upload_plain_code(
        &self,
        gpu: GpuAgent,
        object: &CodeObject,
        address: usize,
    ) -> Result<Range<usize>> {
        let code = object.plain_code(self.machine.config.code_dma_size as usize);
        // Stock's load waits for nothing, and a client may release its copy only afterwards.
        let Some((start, bytes)) = code.filter(|_| !self.copies.may_wait_for_clients(gpu)) else {
            return Ok(0..0);
        };
        self.write_back(gpu, address, object.image_size, false)?;
        // SAFETY: the destination is inside the object's own allocation.
        let upload =
            unsafe { Transfer::new(address + start, bytes.as_ptr() as usize, bytes.len()) };
        self.copies.stream_to(gpu, upload)?;
        Ok(start..start + bytes.len())
    }

    /// Puts the rest of the object in VRAM, and makes all of it ready to run.
    pub(super) fn upload(&self, object: &LoadedObject) -> Result<()> {
        let (gpu, len) = (self.machine.gpu_at(object.agent), object.image.len());
        self.write_back(gpu, object.address, len, object.vram.is_none())?;
        for part in [0..object.only_in_vram.start, object.only_in_vram.end..len] {
            let (offset, bytes) = (part.start, &object.image[part]);
            match &object.vram {
                _ if bytes.is_empty() => {}
                Some(vram)
                    if gpu.has_large_bar()
                        && bytes.len() as u64 <= self.machine.config.code_dma_size =>
                {
                    vram.write_through(offset, bytes)?
                }
                // SAFETY: the source is the image, and the destination is the object's own until it is destroyed.
                _ => self.copies.copy(unsafe {
                    Transfer::new(
                        object.address + offset,
                        bytes.as_ptr() as usize,
                        bytes.len(),
                    )
                })?,
            }
        }
        self.copies.invalidate_code(gpu, object.address, len, false)
    }

    /// The host's copy of the byte of code or data at a GPU's `address`. A client may go from there to
    /// any other of the same object, as from a kernel's descriptor to its code.
    pub fn host_address(&self, address: usize) -> Result<*const u8> {
        let handle = self
            .object_at(address)
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let byte = |object: &LoadedObject| object.image[address - object.address..].as_ptr();
        let complete =
            self.inspect_object(handle, |it| it.only_in_vram.is_empty().then(|| byte(it)));
        complete
            .flatten()
            .map(Ok)
            .or_else(|| {
                self.executables.write(handle, |executable| {
                    let object = &mut executable.objects[handles::part(handle)];
                    self.download(object).map(|()| byte(object))
                })
            })
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?
    }

    fn download(&self, object: &mut LoadedObject) -> Result<()> {
        let source = object.address + object.only_in_vram.start;
        let missing = &mut object.image[object.only_in_vram.clone()];
        if !missing.is_empty() {
            // SAFETY: both ends are the object's own, and no client has an address in its image yet.
            let download =
                unsafe { Transfer::new(missing.as_mut_ptr() as usize, source, missing.len()) };
            self.copies
                .stream_from(self.machine.gpu_at(object.agent), download)?;
        }
        object.only_in_vram = 0..0;
        Ok(())
    }
}
