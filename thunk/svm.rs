//! Shared virtual memory: ordinary pages of the process, which the kernel keeps mapped to GPUs.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::uapi::Request;
use super::uapi::kfd::{self, AllocFlags, SvmAttribute, SvmFlags, svm};
use super::{Device, Driver, GpuSet, Result};

pub fn svm_attribute(kind: u32, value: u32) -> SvmAttribute {
    SvmAttribute { kind, value }
}

impl Driver {
    fn svm_call(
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
        self.kfd.call_bytes(kfd::Svm::NAME, number, &mut request)?;
        attributes
            .as_mut_bytes()
            .copy_from_slice(&request[size_of_val(&header)..]);
        Ok(())
    }

    pub fn set_svm_attributes(
        &self,
        pages: Range<usize>,
        attributes: &[SvmAttribute],
    ) -> Result<()> {
        self.svm_call(svm::OP_SET_ATTR, pages, &mut attributes.to_vec())
    }

    pub fn get_svm_attributes(
        &self,
        pages: Range<usize>,
        attributes: &mut [SvmAttribute],
    ) -> Result<()> {
        self.svm_call(svm::OP_GET_ATTR, pages, attributes)
    }

    /// Lets `gpus` use whole pages of the process in place, until the pages are unmapped.
    pub fn share_pages(
        &self,
        start: usize,
        len: usize,
        gpus: GpuSet,
        flags: AllocFlags,
    ) -> Result<()> {
        let mut set = SvmFlags::empty();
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
        self.set_svm_attributes(start..start + len, &attributes)
    }

    /// Moves pages to `device` and keeps them mapped there, as a context-save area must be.
    pub(super) fn keep_pages_mapped(
        &self,
        start: usize,
        len: usize,
        device: &Device,
    ) -> Result<()> {
        /// Larger than any range, so that it migrates as a whole.
        const WHOLE_RANGE: u32 = 0xff;
        let flags =
            (SvmFlags::HOST_ACCESS | SvmFlags::GPU_EXEC | SvmFlags::GPU_ALWAYS_MAPPED).bits();
        let attributes = [
            svm_attribute(svm::ATTR_PREFETCH_LOC, device.gpu_id),
            svm_attribute(svm::ATTR_PREFERRED_LOC, svm::LOCATION_SYSMEM),
            svm_attribute(svm::ATTR_CLR_FLAGS, !flags),
            svm_attribute(svm::ATTR_SET_FLAGS, flags),
            svm_attribute(svm::ATTR_ACCESS, device.gpu_id),
            svm_attribute(svm::ATTR_GRANULARITY, WHOLE_RANGE),
        ];
        self.set_svm_attributes(start..start + len, &attributes)
    }

    /// Reads a byte of each page if the user asked for it, so that a bad pointer faults at its source.
    ///
    /// # Safety
    /// The client must have promised that the range is readable.
    pub unsafe fn check_user_pages(&self, start: usize, len: usize) {
        if self.settings.check_userptr {
            for page in (start..start + len).step_by(super::page_size()) {
                // SAFETY: the caller's promise.
                unsafe { (page as *const u8).read_volatile() };
            }
        }
    }
}
