//! Letting GPUs use pages that the client allocated itself.

use std::ops::Range;

use super::object::Object;
use super::reach::is_in_reach;
use super::uapi::kfd::AllocFlags;
use super::{Buffer, Device, Driver, GpuSet, Result, page_size};

impl Driver {
    /// Shares whole pages with `gpus` in place, if the kernel can. Otherwise returns a buffer, mapped
    /// to no GPU yet, that shows them at another address. The kernel files it under `device`.
    ///
    /// # Safety
    /// The pages must be readable. GPUs may keep them, so whoever submits work answers for what it
    /// does there.
    pub unsafe fn lock_pages(
        &'static self,
        device: &'static Device,
        pages: Range<usize>,
        gpus: GpuSet,
        flags: AllocFlags,
        always_mapped: bool,
    ) -> Result<Option<Buffer>> {
        // A bad pointer then faults at its source.
        if self.settings.check_userptr {
            for page in pages.clone().step_by(page_size()) {
                // SAFETY: the caller's promise. The byte may be a neighbour's, so its value is not used.
                super::access::probe(unsafe { &*(page as *const _) });
            }
        }
        if self.has_svm() && is_in_reach(pages.end) {
            // SAFETY: the caller's promise.
            match unsafe { self.share_pages(pages.clone(), gpus, flags, always_mapped) } {
                Ok(()) => return Ok(None),
                Err(error) => log::info!(
                    "{error}; locking {:#x} as a kernel object instead",
                    pages.start
                ),
            }
        }
        let (range, flags) = (
            self.reserve(pages.len(), 0)?,
            flags | AllocFlags::EXECUTABLE,
        );
        // SAFETY: the caller's promise.
        let object = unsafe { Object::over_user_pages(self, device, range, flags, pages.start) }?;
        Ok(Some(Buffer::new(object)))
    }
}
