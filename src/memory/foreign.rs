//! Memory that crosses to or from another process or driver.

use std::ops::Range;

use super::{Backing, Entries, Entry, Memory, PointerInfo};
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{self, DmabufInfo, GpuSet, HUGE_PAGE, Place, Shared};

pub struct Imported {
    pub range: Range<usize>,
    /// Valid until the memory is released.
    pub metadata: *const [u8],
}

impl Memory {
    /// Where the kernel has `len` bytes at `address`, if they are in one allocation or import.
    pub fn place_of(&self, address: usize, len: usize) -> Option<Place> {
        if let Some(block) = self.block_holding(address, len) {
            // SAFETY: it is neither written nor taken.
            return unsafe { block.buffer() }.as_ref()?.place_of(address);
        }
        // SAFETY: it only reads the entries.
        let mut entries = unsafe { self.book.if_used() }?;
        let import = self.import_around(&mut entries, address)?;
        import
            .offset_of(address, len)
            .and(import.buffer())?
            .place_of(address)
    }

    fn import_around<'a>(&self, entries: &'a mut Entries, address: usize) -> Option<&'a mut Entry> {
        let entry = entries.seen_by_gpus(&[self.holder], address);
        entry.filter(|entry| {
            matches!(
                entry.kind,
                HSA_EXT_POINTER_TYPE_GRAPHICS | HSA_EXT_POINTER_TYPE_IPC
            )
        })
    }

    /// The GPU that the kernel names, whatever the flags say, since an APU's VRAM is GTT to them.
    /// If that GPU is hidden from this process, GTT is the CPU's, and VRAM has no owner.
    pub(super) fn owner_of(&self, info: &DmabufInfo) -> Option<&Agent> {
        let named = self.machine.gpus_in(GpuSet::only(info.device.index)).next();
        let host = || (!info.flags.contains(AllocFlags::VRAM)).then(|| self.machine.first_cpu());
        named.map(|gpu| gpu.agent).or_else(host)
    }

    /// Maps `part` of shared memory, or all of it, for its owner and `gpus`.
    pub fn import(
        &self,
        source: Shared,
        part: Option<Range<usize>>,
        kind: hsa_amd_pointer_type_t,
        gpus: GpuSet,
    ) -> Result<Imported> {
        let driver = self.machine.driver;
        let refused = |error: thunk::Error| match source {
            Shared::Dmabuf(_) => explained!(
                HSA_STATUS_ERROR,
                "cannot import a descriptor as GPU memory: {error}"
            ),
            Shared::Named(_) => explained!(
                HSA_STATUS_ERROR_INVALID_ARGUMENT,
                "cannot attach an IPC handle, which may be stale: {error}"
            ),
        };
        let info = source.info(driver).map_err(refused)?;
        let part = part.unwrap_or(0..info.len);
        ensure!(
            !part.is_empty() && part.end <= info.len,
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        let in_vram = info.flags.contains(AllocFlags::VRAM);
        let gpus: GpuSet = gpus
            .iter()
            .filter(|gpu| !in_vram || driver.reaches(*gpu, info.device))
            .collect();
        let owner = self
            .owner_of(&info)
            .or_else(|| self.machine.gpus_in(gpus).next().map(|gpu| gpu.agent));
        let owner = owner.ok_or_else(|| {
            explained!(
                HSA_STATUS_ERROR_INVALID_AGENT,
                "no GPU here has a link to the imported VRAM"
            )
        })?;
        let range = driver.reserve(info.len, HUGE_PAGE.min(info.len.next_power_of_two()))?;
        let (buffer, gpus) = (
            // SAFETY: the range has the length that this object's information gives.
            unsafe { source.import(driver, &info, range) }.map_err(refused)?,
            gpus | owner.gpu_set(),
        );
        buffer.promise(gpus)?;
        let start = buffer.address() + part.start;
        let (backing, flags) = (Backing::Buffer(buffer), AllocFlags::empty());
        let entry = Entry {
            gpu_start: start,
            host_start: start,
            size: part.len(),
            gpus,
            metadata: info.metadata,
            ..Entry::new(self.holder, backing, kind, owner.node.id, flags)
        };
        let imported = Imported {
            range: start..entry.end(),
            metadata: entry.metadata.as_slice(),
        };
        // SAFETY: it adds an entry of its own, at addresses that it has reserved.
        unsafe { self.book.open() }.insert(entry);
        Ok(imported)
    }

    /// # Safety
    /// The client must have finished with what is there.
    pub unsafe fn release_import(
        &self,
        address: usize,
        kind: hsa_amd_pointer_type_t,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let mut entries = unsafe { self.book.open() };
        let import = self.import_around(&mut entries, address);
        ensure!(
            import.is_some_and(|import| (import.gpu_start, import.kind) == (address, kind)),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        let import = entries.remove(address);
        drop((entries, import));
        Ok(())
    }

    /// Adds to the GPUs that can use the import at `address`, if there is one.
    pub(super) fn share_import(&self, address: usize, gpus: GpuSet) -> Option<Result<()>> {
        // SAFETY: it only adds to the GPUs.
        let mut entries = unsafe { self.book.if_used() }?;
        let import = self.import_around(&mut entries, address)?;
        (import.gpu_start == address).then(|| import.share(gpus))
    }

    #[inline]
    pub fn import_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        if !self.book.is_used() || self.owns(address) {
            return None;
        }
        // SAFETY: it only reads the entries.
        let mut entries = unsafe { self.book.open() };
        self.entry_info(self.import_around(&mut entries, address)?)
    }
}
