//! Shared virtual memory: ordinary pages of the process, which the kernel keeps mapped to GPUs.

use zerocopy::IntoBytes;

use super::uapi::Request;
use super::uapi::kfd::{self, AllocFlags, SvmAttribute, SvmFlags, svm};
use super::{Device, Driver, GpuSet, Result};

fn attribute(kind: u32, value: u32) -> SvmAttribute {
    SvmAttribute { kind, value }
}

impl Driver {
    fn set_svm_attributes(
        &self,
        start: usize,
        len: usize,
        attributes: &[SvmAttribute],
    ) -> Result<()> {
        let header = kfd::Svm {
            start_addr: start as u64,
            size: len as u64,
            op: svm::OP_SET_ATTR,
            nattr: attributes.len() as u32,
        };
        let mut request = [0u64; 3 + 8 + GpuSet::CAPACITY];
        let request = &mut request.as_mut_bytes()[..size_of_val(&header) + size_of_val(attributes)];
        let (head, tail) = request.split_at_mut(size_of_val(&header));
        head.copy_from_slice(header.as_bytes());
        tail.copy_from_slice(attributes.as_bytes());
        let number = kfd::Svm::NUMBER + ((size_of_val(attributes) as u32) << 16);
        self.kfd.call_bytes(kfd::Svm::NAME, number, request)
    }

    /// With XNACK on, the kernel maps a new range to every GPU, and expects each to be acquired.
    pub fn acquire_all(&self) -> Result<()> {
        self.devices()
            .iter()
            .try_for_each(|device| self.acquire(device))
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
        let mut attributes = [attribute(svm::ATTR_SET_FLAGS, set.bits()); 2 + GpuSet::CAPACITY];
        attributes[1] = attribute(svm::ATTR_CLR_FLAGS, clear.bits());
        let mut count = 2;
        for device in gpus.iter().map(|gpu| &self.devices()[gpu]) {
            self.acquire(device)?;
            attributes[count] = attribute(svm::ATTR_ACCESS_IN_PLACE, device.gpu_id);
            count += 1;
        }
        self.set_svm_attributes(start, len, &attributes[..count])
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
            attribute(svm::ATTR_PREFETCH_LOC, device.gpu_id),
            attribute(svm::ATTR_PREFERRED_LOC, svm::LOCATION_SYSMEM),
            attribute(svm::ATTR_CLR_FLAGS, !flags),
            attribute(svm::ATTR_SET_FLAGS, flags),
            attribute(svm::ATTR_ACCESS, device.gpu_id),
            attribute(svm::ATTR_GRANULARITY, WHOLE_RANGE),
        ];
        self.set_svm_attributes(start, len, &attributes)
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
