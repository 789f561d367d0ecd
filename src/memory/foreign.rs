//! Memory that crosses to or from another process or driver.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Memory, PointerInfo};
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{self, Buffer, DmabufInfo, GpuSet, HUGE_PAGE, Place, Shared, lock};

struct Import {
    buffer: Buffer,
    kind: hsa_amd_pointer_type_t,
    size: usize,
    owner: usize,
    gpus: GpuSet,
    /// Clients hold a pointer to it.
    metadata: Vec<u8>,
    user_data: usize,
}

#[derive(Default)]
pub(super) struct Imports {
    by_address: Mutex<BTreeMap<usize, Import>>,
    ever_used: AtomicBool,
}

pub struct Imported {
    pub range: Range<usize>,
    /// Valid until the memory is released.
    pub metadata: *const [u8],
}

impl Memory {
    /// Where the kernel has `len` bytes at `address`, if they are in one allocation or import.
    pub fn place_of(&self, address: usize, len: usize) -> Option<Place> {
        if let Some(block) = self.block_holding(address, len) {
            return lock(&block.buffer).as_ref()?.place_of(address);
        }
        let imports = lock(&self.imports.by_address);
        let (start, import) = imports.range(..=address).next_back()?;
        (len <= import.size.saturating_sub(address - start))
            .then(|| import.buffer.place_of(address))?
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
            source.import(driver, &info, range).map_err(refused)?,
            gpus | owner.gpu_set(),
        );
        buffer.promise(gpus)?;
        let start = buffer.address() + part.start;
        let import = Import {
            buffer,
            kind,
            size: part.len(),
            owner: owner.index,
            gpus,
            metadata: info.metadata,
            user_data: 0,
        };
        let imported = Imported {
            range: start..start + part.len(),
            metadata: import.metadata.as_slice(),
        };
        self.imports.ever_used.store(true, Relaxed);
        lock(&self.imports.by_address).insert(start, import);
        Ok(imported)
    }

    pub fn release_import(&self, address: usize, kind: hsa_amd_pointer_type_t) -> Result<()> {
        let import = lock(&self.imports.by_address)
            .extract_if(address..=address, |_, import| import.kind == kind)
            .next();
        import.map(drop).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    fn change_import(
        &self,
        address: usize,
        change: impl FnOnce(&mut Import) -> Result<()>,
    ) -> Option<Result<()>> {
        lock(&self.imports.by_address).get_mut(&address).map(change)
    }

    /// Adds to the GPUs that can use the import at `address`, if there is one.
    pub(super) fn share_import(&self, address: usize, gpus: GpuSet) -> Option<Result<()>> {
        self.change_import(address, |import| {
            import.buffer.promise(gpus)?;
            import.gpus |= gpus;
            Ok(())
        })
    }

    pub(super) fn set_import_data(&self, address: usize, user_data: usize) -> Option<Result<()>> {
        self.change_import(address, |import| {
            import.user_data = user_data;
            Ok(())
        })
    }

    #[inline]
    pub fn import_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        let imports = self
            .imports
            .ever_used
            .load(Relaxed)
            .then(|| lock(&self.imports.by_address))?;
        let (&start, import) = imports
            .range(..=address)
            .next_back()
            .filter(|(start, import)| address - *start < import.size)?;
        Some(PointerInfo {
            kind: import.kind,
            gpu_start: start,
            host_start: start,
            size: import.size,
            owner: &self.machine.agents[import.owner],
            cache_flags: AllocFlags::empty(),
            gpus: import.gpus,
            user_data: import.user_data,
        })
    }
}
