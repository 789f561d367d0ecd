//! Shared virtual memory: ordinary pages of the process, which the kernel keeps mapped to GPUs.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::uapi::Request;
use super::uapi::kfd::{self, AllocFlags, SvmAttribute, SvmFlags, svm};
use super::{Device, Driver, GpuSet, Reservation, Result, lock, page_size};

pub fn svm_attribute(kind: u32, value: u32) -> SvmAttribute {
    SvmAttribute { kind, value }
}

impl Driver {
    /// # Safety
    /// As for [`Self::set_svm_attributes`], if it gives a GPU access.
    unsafe fn svm_call(
        &self,
        op: u32,
        pages: Range<usize>,
        attributes: &mut [SvmAttribute],
    ) -> Result<()> {
        let header = kfd::Svm {
            start_addr: pages.start as u64,
            size: pages.len() as u64,
            op,
            nattr: attributes.len() as u32,
        };
        let mut request = [header.as_bytes(), attributes.as_bytes()].concat();
        let number = kfd::Svm::NUMBER + ((size_of_val(attributes) as u32) << 16);
        // SAFETY: the caller's promise.
        unsafe { self.kfd.call_bytes(kfd::Svm::NAME, number, &mut request) }?;
        attributes
            .as_mut_bytes()
            .copy_from_slice(&request[size_of_val(&header)..]);
        Ok(())
    }

    /// # Safety
    /// The pages must be the caller's to show to GPUs.
    pub unsafe fn set_svm_attributes(
        &self,
        pages: Range<usize>,
        attributes: &[SvmAttribute],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.svm_call(svm::OP_SET_ATTR, pages, &mut attributes.to_vec()) }
    }

    /// Moves pages to the kernel's `location`.
    pub fn prefetch_pages(&self, pages: Range<usize>, location: u32) -> Result<()> {
        // SAFETY: it gives no access, and the pages come back when the CPU touches them.
        unsafe {
            self.set_svm_attributes(pages, &[svm_attribute(svm::ATTR_PREFETCH_LOC, location)])
        }
    }

    pub fn get_svm_attributes(
        &self,
        pages: Range<usize>,
        attributes: &mut [SvmAttribute],
    ) -> Result<()> {
        // SAFETY: it only asks.
        unsafe { self.svm_call(svm::OP_GET_ATTR, pages, attributes) }
    }

    /// Lets `gpus` use whole pages of the process in place, until the pages are unmapped.
    ///
    /// # Safety
    /// As for [`Self::set_svm_attributes`].
    pub(super) unsafe fn share_pages(
        &self,
        pages: Range<usize>,
        gpus: GpuSet,
        flags: AllocFlags,
        always_mapped: bool,
    ) -> Result<()> {
        let mut set = SvmFlags::empty();
        set.set(SvmFlags::GPU_ALWAYS_MAPPED, always_mapped);
        set.set(SvmFlags::COHERENT, flags.contains(AllocFlags::COHERENT));
        set.set(
            SvmFlags::EXT_COHERENT,
            flags.contains(AllocFlags::EXT_COHERENT),
        );
        let clear = (SvmFlags::COHERENT | SvmFlags::EXT_COHERENT) - set;
        let mut attributes = vec![
            svm_attribute(svm::ATTR_SET_FLAGS, set.bits()),
            svm_attribute(svm::ATTR_CLR_FLAGS, clear.bits()),
        ];
        attributes.extend(
            gpus.iter()
                .map(|gpu| svm_attribute(svm::ATTR_ACCESS_IN_PLACE, self.devices()[gpu].gpu_id)),
        );
        // Held to the end, so that no other thread takes these pages for unmapped ones.
        let mut ranges = lock(&self.shared_ranges);
        if let Some(gpu) = gpus.iter().next() {
            let is_shared = |page, gpu_id| self.is_shared_in_place(page, gpu_id);
            for spoilt in ranges.add(pages.clone(), self.devices()[gpu].gpu_id, is_shared) {
                self.map_again(spoilt);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.set_svm_attributes(pages, &attributes) }
    }

    fn is_shared_in_place(&self, page: usize, gpu_id: u32) -> bool {
        let mut access = [svm_attribute(svm::ATTR_ACCESS, gpu_id)];
        let asked = self.get_svm_attributes(page..page + page_size(), &mut access);
        asked.is_ok() && access[0].kind == svm::ATTR_ACCESS_IN_PLACE
    }

    fn map_again(&self, pages: Range<usize>) {
        // No range agrees with both, so the kernel skips none. It makes no use of the hint.
        let attributes = [svm::ATTR_SET_FLAGS, svm::ATTR_CLR_FLAGS]
            .map(|kind| svm_attribute(kind, SvmFlags::GPU_READ_MOSTLY.bits()));
        // SAFETY: it gives no access. It fails only if the client has unmapped more of the pages.
        _ = unsafe { self.set_svm_attributes(pages, &attributes) };
    }

    /// Lets the kernel unmap pages from the GPUs again, which [`Self::share_pages`] kept mapped.
    ///
    /// A client may have freed them already. What has their addresses then is left alone: it lacks
    /// the flag, or it is a context-save area, which is executable.
    pub fn stop_keeping_mapped(&self, pages: Range<usize>) -> Result<()> {
        let kept = SvmFlags::GPU_ALWAYS_MAPPED.bits();
        let mut flags =
            [svm::ATTR_SET_FLAGS, svm::ATTR_CLR_FLAGS].map(|kind| svm_attribute(kind, 0));
        self.get_svm_attributes(pages.clone(), &mut flags)?;
        let [on, off] = flags.map(|reply| reply.value);
        if on & kept == 0 || off & SvmFlags::GPU_EXEC.bits() == 0 {
            return Ok(());
        }
        // SAFETY: it gives no access.
        unsafe { self.set_svm_attributes(pages, &[svm_attribute(svm::ATTR_CLR_FLAGS, kept)]) }
    }

    /// Keeps pages mapped to `device`, as a context-save area must be, and moves them there if they fit.
    pub(super) fn keep_pages_mapped(&self, range: &Reservation, device: &Device) -> Result<()> {
        /// Larger than any range, so that it migrates as a whole.
        const WHOLE_RANGE: u32 = 0xff;
        let flags =
            (SvmFlags::HOST_ACCESS | SvmFlags::GPU_EXEC | SvmFlags::GPU_ALWAYS_MAPPED).bits();
        // Linux deadlocks if it must evict this process's pages for these while another thread calls
        // `mmap`. The margin is for a queue that is being made at the same time.
        let vram = self.node_of(device).memory().size_in_bytes;
        let is_short = |used| used + 2 * range.len() as u64 > vram;
        let location = match device.vram_in_use().is_ok_and(is_short) {
            true => svm::LOCATION_SYSMEM,
            false => device.gpu_id,
        };
        let attributes = [
            svm_attribute(svm::ATTR_PREFETCH_LOC, location),
            svm_attribute(svm::ATTR_PREFERRED_LOC, svm::LOCATION_SYSMEM),
            svm_attribute(svm::ATTR_CLR_FLAGS, !flags),
            svm_attribute(svm::ATTR_SET_FLAGS, flags),
            svm_attribute(svm::ATTR_ACCESS, device.gpu_id),
            svm_attribute(svm::ATTR_GRANULARITY, WHOLE_RANGE),
        ];
        // SAFETY: a reservation's memory is only ever used atomically.
        unsafe { self.set_svm_attributes(range.start()..range.start() + range.len(), &attributes) }
    }
}
