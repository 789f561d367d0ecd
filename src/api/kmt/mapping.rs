//! Registering the client's own pages, and mapping memory to GPUs.

use std::ops::Range;

use super::allocation::{client_flags, kernel_flags, release};
use super::prelude::*;
use crate::lifecycle;
use crate::memory::{Entry, Scratch};
use crate::thunk::uapi::kfd::svm::ATTR_ACCESS_IN_PLACE;
use crate::thunk::{Buffer, svm_attribute};

fn pages_around(address: usize, size: usize) -> Result<Range<usize>> {
    ensure!(address != 0 && size > 0, INVALID);
    Ok(crate::memory::pages_around(address, size)?)
}

impl Session {
    /// Shared virtual memory leaves no record, so with it an unknown address is no error.
    pub fn allow_unknown(&self, otherwise: HSAKMT_STATUS) -> Done {
        ensure!(self.driver.has_svm(), otherwise);
        Ok(())
    }

    /// # Safety
    /// The bytes must be readable, and the caller's to show to GPUs.
    unsafe fn register(
        &self,
        address: usize,
        size: usize,
        gpus: GpuSet,
        flags: AllocFlags,
    ) -> Done {
        // SAFETY: it adds or counts only the caller's own pages.
        let (pages, mut entries) = (pages_around(address, size)?, unsafe { self.book.open() });
        if let Some(entry) = entries.starting_at(&[CLIENT], address, Some(size)) {
            ensure!(entry.is_locked_pages(), HSAKMT_STATUS_INVALID_HANDLE);
            let agrees = entry.gpus.is_empty() || entry.gpus == gpus;
            ensure!(agrees, HSAKMT_STATUS_MEMORY_ALREADY_REGISTERED);
            (entry.gpus, entry.registrations) = (gpus, entry.registrations + 1);
            return Ok(());
        }
        let device = self.gpu_near(0)?;
        // SAFETY: the caller's promise.
        let shown = unsafe {
            self.driver
                .lock_pages(device, pages, GpuSet::EMPTY, flags, false)
        }?;
        if let Some(buffer) = shown {
            let node = self.node_id(device);
            // SAFETY: the buffer was made over those pages.
            let mut entry =
                unsafe { Entry::of_locked_pages(CLIENT, buffer, (address, size), node, flags) };
            (entry.gpus, entry.client_flags) = (gpus, client_flags(flags).Value);
            entries.insert(entry);
        }
        Ok(())
    }

    /// The GPUs that get memory of `node` when the client names none.
    fn default_gpus(&self, node: u32, in_vram: bool) -> GpuSet {
        let home = self.gpu(node).ok().filter(|_| in_vram);
        let reaches = |gpu: &usize| home.is_none_or(|home| self.driver.reaches(*gpu, home));
        self.all_gpus().iter().filter(reaches).collect()
    }

    /// Returns the address for GPUs to use.
    ///
    /// # Safety
    /// The memory must be the caller's to show to GPUs, and to take from them.
    unsafe fn map(&self, address: usize, size: usize, chosen: Option<GpuSet>) -> Result<usize> {
        ensure!(address != 0, HSAKMT_STATUS_ERROR);
        // SAFETY: the caller's promise.
        let mut entries = unsafe { self.book.open() };
        if let Some(scratch) = entries
            .covering(&[CLIENT], address)
            .and_then(Entry::scratch)
        {
            return self.back_scratch(scratch, pages_around(address, size)?);
        }
        let Some(entry) = entries.starting_at(&[CLIENT], address, Some(size)) else {
            drop(entries);
            // SAFETY: the caller's promise.
            return unsafe { self.map_unlisted(address, size, chosen) }.map(|()| address);
        };
        let buffer = entry.buffer().ok_or(INVALID)?;
        let registered = Some(entry.gpus).filter(|gpus| !gpus.is_empty());
        let in_vram = entry.flags.contains(AllocFlags::VRAM);
        let gpus = chosen
            .or(registered)
            .unwrap_or_else(|| self.default_gpus(entry.node, in_vram));
        ensure!(
            registered.is_none_or(|allowed| (gpus - allowed).is_empty()),
            HSAKMT_STATUS_ERROR
        );
        // Each mapping of user pages has its own unmapping, so none takes them from another.
        if chosen.is_some() && !entry.is_locked_pages() {
            buffer.restrict(gpus)?;
        }
        buffer.map(gpus)?;
        entry.mappings += 1;
        Ok(entry.gpu_start())
    }

    fn back_scratch(
        &self,
        Scratch {
            parts,
            region,
            device,
        }: &mut Scratch,
        pages: Range<usize>,
    ) -> Result<usize> {
        let part = region
            .lend(pages.start - region.start(), pages.len())
            .or(Err(INVALID))?;
        parts.insert(
            pages.start,
            Buffer::vram(self.driver, device, part, AllocFlags::empty())?,
        );
        Ok(pages.start)
    }

    /// Maps memory of the HSA interface, or ordinary pages.
    ///
    /// # Safety
    /// Ordinary pages must be the caller's to show to GPUs.
    unsafe fn map_unlisted(&self, address: usize, size: usize, chosen: Option<GpuSet>) -> Done {
        // SAFETY: the runtime is given only its own agents and memory, during this call.
        if let Ok(runtime) = unsafe { lifecycle::shared() }
            && let Some(found) = runtime.memory.pointer_info(address)
        {
            let gpus = chosen.unwrap_or_else(|| self.default_gpus(found.owner.node.id, true));
            let agents: Vec<_> = runtime
                .machine
                .gpus_in(gpus | found.gpus)
                .map(|gpu| gpu.agent.handle())
                .collect();
            return Ok(runtime.memory.allow_access(found.gpu_start, &agents)?);
        }
        self.allow_unknown(INVALID)?;
        let in_place =
            |gpu: usize| svm_attribute(ATTR_ACCESS_IN_PLACE, self.driver.devices()[gpu].gpu_id);
        let attributes: Vec<_> = chosen
            .unwrap_or(self.all_gpus())
            .iter()
            .map(in_place)
            .collect();
        // SAFETY: the caller's promise.
        Ok(unsafe {
            self.driver
                .set_svm_attributes(pages_around(address, size)?, &attributes)
        }?)
    }

    /// # Safety
    /// No work may still be using the memory.
    pub unsafe fn unmap(&self, address: usize) -> Done {
        // SAFETY: the caller's promise.
        let mut entries = unsafe { self.book.open() };
        if let Some(Scratch { parts, .. }) = entries
            .covering(&[CLIENT], address)
            .and_then(Entry::scratch)
        {
            return parts.remove(&address).map(drop).ok_or(HSAKMT_STATUS_ERROR);
        }
        let Some(entry) = entries.starting_at(&[CLIENT], address, None) else {
            return if address == 0 {
                Ok(())
            } else {
                self.allow_unknown(HSAKMT_STATUS_ERROR)
            };
        };
        if entry.is_locked_pages() && entry.mappings > 1 {
            entry.mappings -= 1;
            return Ok(());
        }
        entry
            .buffer()
            .map_or(Ok(()), |buffer| buffer.restrict(GpuSet::EMPTY))?;
        entry.mappings = 0;
        Ok(())
    }
}

thunk_entry_points!(
    /// Makes the caller's own pages ready to be mapped, coarse-grained. Registrations of one range
    /// are counted.
    fn hsaKmtRegisterMemory(address: *mut c_void, size: u64) -> Done {
        // SAFETY: the client names only memory of its own.
        unsafe {
            session()?.register(
                address as usize,
                size as usize,
                GpuSet::EMPTY,
                AllocFlags::empty(),
            )
        }
    }

    /// As `hsaKmtRegisterMemory`, for these GPUs alone.
    fn hsaKmtRegisterMemoryToNodes(
        address: *mut c_void,
        size: u64,
        count: u64,
        #[reads(count)] nodes: *mut u32,
    ) -> Done {
        let session = session()?;
        ensure!(count > 0, INVALID);
        // SAFETY: the client names only memory of its own.
        unsafe {
            session.register(
                address as usize,
                size as usize,
                session.gpus(nodes)?,
                AllocFlags::empty(),
            )
        }
    }

    /// `flags` has `HostAccess` and not `NonPaged`. Of the rest, only the kind of coherence counts.
    fn hsaKmtRegisterMemoryWithFlags(address: *mut c_void, size: u64, flags: HsaMemFlags) -> Done {
        let session = session()?;
        let coherence = kernel_flags(flags)? & (AllocFlags::COHERENT | AllocFlags::EXT_COHERENT);
        let ordinary = flags.has(HsaMemFlags::HostAccess) && !flags.has(HsaMemFlags::NonPaged);
        ensure!(ordinary, HSAKMT_STATUS_NOT_SUPPORTED);
        // SAFETY: the client names only memory of its own.
        unsafe { session.register(address as usize, size as usize, GpuSet::EMPTY, coherence) }
    }

    /// Undoes a registration of pages, of a graphics handle or of a shared handle.
    fn hsaKmtDeregisterMemory(address: *mut c_void) -> Done {
        let session = session()?;
        // SAFETY: the client has finished with it.
        let mut entries = unsafe { session.book.open() };
        let Some(entry) = entries.starting_at(&[CLIENT], address as usize, None) else {
            return session.allow_unknown(HSAKMT_STATUS_MEMORY_NOT_REGISTERED);
        };
        ensure!(
            entry.kind != HSA_EXT_POINTER_TYPE_HSA,
            HSAKMT_STATUS_MEMORY_NOT_REGISTERED
        );
        if entry.registrations > 1 {
            entry.registrations -= 1;
            return Ok(());
        }
        let start = entry.gpu_start();
        release(&mut entries, start)
    }

    /// Maps to each GPU that it is registered for, or else that can reach it. `gpu_address` may be
    /// null. Only registered pages can have another address than the CPU's.
    fn hsaKmtMapMemoryToGPU(address: *mut c_void, size: u64, gpu_address: Out<u64>) -> Done {
        // SAFETY: the client names only memory of its own.
        gpu_address.offer(unsafe { session()?.map(address as usize, size as usize, None) }? as u64);
        Ok(())
    }

    /// Maps to these GPUs. An allocation of this interface is also unmapped from all others.
    fn hsaKmtMapMemoryToGPUNodes(
        address: *mut c_void,
        size: u64,
        gpu_address: Out<u64>,
        _flags: HsaMemMapFlags,
        count: u64,
        #[reads(count)] nodes: *mut u32,
    ) -> Done {
        let session = session()?;
        ensure!(count > 0, INVALID);
        let gpus = Some(session.gpus(nodes)?);
        // SAFETY: the client names only memory of its own.
        gpu_address.offer(unsafe { session.map(address as usize, size as usize, gpus) }? as u64);
        Ok(())
    }

    /// Memory of the HSA interface stays mapped, since other allocations may share its pages.
    fn hsaKmtUnmapMemoryToGPU(address: *mut c_void) -> Done {
        // SAFETY: the client has finished with it.
        unsafe { session()?.unmap(address as usize) }
    }
);
