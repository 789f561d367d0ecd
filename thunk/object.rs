//! The kernel's memory objects, and which GPUs they are mapped to.
//!
//! A mapping can be promised instead of made. A GPU with no queue cannot touch memory, so the
//! mappings promised to it wait until [`Driver::activate`]. A promise and an activation each record
//! themselves under one lock and then read the other's record, so a race maps twice, never not at all.
//!
//! A refusal belongs to the call that asked for the mapping, not to a later queue. So a GPU's VRAM is
//! promised to a peer only once the kernel has mapped some there.

use std::collections::HashMap;
use std::ops::{BitAnd, Range};
use std::os::fd::{OwnedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use super::error::persistently;
use super::relief::relieving;
use super::uapi::kfd::{self, AllocFlags};
use super::{Device, Driver, Error, GpuSet, HUGE_PAGE, Reservation, Result, lock};

/// TTM refuses 512 GiB of system memory in one object, so more of a process's own pages take several.
const LARGEST_PART: usize = (512 << 30) - HUGE_PAGE;
const USUAL_FLAGS: AllocFlags = AllocFlags::WRITABLE.union(AllocFlags::NO_SUBSTITUTE);

#[derive(Default)]
pub struct Promises {
    active: GpuSet,
    /// The objects promised to a GPU that was not active, by handle.
    waiting: HashMap<u64, Weak<Object>, foldhash::fast::FixedState>,
}

impl Promises {
    /// Marks a GPU active, and returns the objects that may be owed to it.
    fn activate(&mut self, gpu: usize) -> Vec<Arc<Object>> {
        self.active |= GpuSet::only(gpu);
        self.waiting.values().filter_map(Weak::upgrade).collect()
    }
}

/// One of the kernel's objects.
struct Part {
    handle: u64,
    mapped: GpuSet,
}

#[derive(Default)]
struct Access {
    promised: GpuSet,
    /// In the order of their addresses.
    parts: Vec<Part>,
    waiting: bool,
}

impl Access {
    fn add(&mut self, handle: u64) {
        self.parts.push(Part {
            handle,
            mapped: GpuSet::EMPTY,
        });
    }
}

pub struct Object {
    driver: &'static Driver,
    /// Of the first part. Absent for memory that only the CPU uses.
    handle: Option<u64>,
    /// The GPU that holds the memory, unless the host does.
    pub home: Option<&'static Device>,
    /// Doorbells or registers, which a kernel without `CONFIG_HSA_AMD_P2P` maps to no peer.
    is_window: bool,
    access: Mutex<Access>,
    range: Reservation,
}

impl Object {
    /// Creates an object at `range`, and returns it with the offset at which the CPU can map it. With
    /// `USERPTR`, it is the pages that the range has already.
    pub fn create(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
    ) -> Result<(Self, u64)> {
        Self::create_exactly(driver, device, range, flags | USUAL_FLAGS)
    }

    pub fn create_exactly(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
    ) -> Result<(Self, u64)> {
        let own_pages = if flags.contains(AllocFlags::USERPTR) {
            range.start()
        } else {
            0
        };
        // SAFETY: a reservation's memory is only ever used atomically.
        unsafe { Self::create_over(driver, device, range, flags, own_pages) }
    }

    /// An object that shows the pages from `user_address` on at `range`.
    ///
    /// # Safety
    /// They must be the caller's to show to GPUs.
    pub unsafe fn over_user_pages(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
        user_address: usize,
    ) -> Result<Self> {
        let flags = flags | USUAL_FLAGS | AllocFlags::USERPTR;
        // SAFETY: the caller's promise.
        Ok(unsafe { Self::create_over(driver, device, range, flags, user_address) }?.0)
    }

    /// # Safety
    /// As for [`Self::over_user_pages`], if `flags` has `USERPTR`.
    unsafe fn create_over(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
        user_address: usize,
    ) -> Result<(Self, u64)> {
        let (start, len) = (range.start(), range.len());
        let step = if flags.contains(AllocFlags::USERPTR) {
            LARGEST_PART
        } else {
            len.max(1)
        };
        let allocate = |offset: usize| {
            let part = start + offset..start + len.min(offset + step);
            // SAFETY: the caller's promise.
            unsafe { driver.allocate_exactly(device, part, flags, user_address + offset) }
        };
        let first = allocate(0)?;
        // SAFETY: the kernel has just given out the handle.
        let object = unsafe { Self::adopt(driver, device, first.handle, flags, range) };
        for offset in (step..len).step_by(step) {
            let handle = allocate(offset)?.handle;
            lock(&object.access).add(handle);
        }
        Ok((object, first.mmap_offset))
    }

    /// Takes over a handle that the kernel has just given out.
    ///
    /// # Safety
    /// Nothing else may own the handle.
    pub unsafe fn adopt(
        driver: &'static Driver,
        device: &'static Device,
        handle: u64,
        flags: AllocFlags,
        range: Reservation,
    ) -> Self {
        let home = (!flags.intersects(AllocFlags::GTT | AllocFlags::USERPTR)).then_some(device);
        let mut access = Access::default();
        access.add(handle);
        Self {
            driver,
            handle: Some(handle),
            home,
            is_window: flags.intersects(AllocFlags::DOORBELL | AllocFlags::MMIO_REMAP),
            access: Mutex::new(access),
            range,
        }
    }

    pub fn export(&self) -> Result<OwnedFd> {
        self.driver.shares_buffers.store(true, Relaxed);
        // SAFETY: this owns the object.
        unsafe {
            self.driver.export(
                self.handle
                    .ok_or_else(|| Error::Unsupported("there is no GPU".to_owned()))?,
            )
        }
    }

    pub fn without_gpu(driver: &'static Driver, range: Reservation) -> Self {
        Self {
            driver,
            handle: None,
            home: None,
            is_window: false,
            access: Mutex::default(),
            range,
        }
    }

    #[inline]
    pub fn range(&self) -> &Reservation {
        &self.range
    }

    /// Shows the CPU the object's memory, which is at `offset` in `file`.
    ///
    /// # Safety
    /// Those pages of the file must be this object's own.
    pub unsafe fn map_to_cpu(&mut self, file: RawFd, offset: u64, cpu_access: bool) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.range.back_with_file(file, offset, cpu_access) }
    }

    /// As [`Self::map_to_cpu`], by a file that may well refuse.
    ///
    /// # Safety
    /// The object must have been imported from `dmabuf`.
    pub unsafe fn try_dmabuf(&mut self, dmabuf: RawFd) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.range.try_file(dmabuf) }
    }

    pub fn handle(&self) -> Option<u64> {
        self.handle
    }

    pub fn mapped(&self) -> GpuSet {
        let access = lock(&self.access);
        let each = access.parts.iter().map(|part| part.mapped);
        each.reduce(BitAnd::bitand).unwrap_or_default()
    }

    pub fn map(&self, gpus: GpuSet) -> Result<()> {
        self.map_locked(&mut lock(&self.access), gpus)
    }

    pub fn promise(self: &Arc<Self>, gpus: GpuSet) -> Result<()> {
        let Some(handle) = self.handle else {
            return Ok(());
        };
        let mut access = lock(&self.access);
        if let Some(home) = self.home.filter(|_| !self.is_window) {
            self.try_new_peers(&mut access, home, gpus - GpuSet::only(home.index))?;
        }
        access.promised |= gpus;
        let mut promises = lock(&self.driver.promises);
        let active = promises.active;
        if !(gpus - active).is_empty() && !std::mem::replace(&mut access.waiting, true) {
            promises.waiting.insert(handle, Arc::downgrade(self));
        }
        drop(promises);
        self.deliver(&mut access, gpus & active)
    }

    fn try_new_peers(&self, access: &mut Access, home: &Device, peers: GpuSet) -> Result<()> {
        if peers.is_empty() {
            return Ok(());
        }
        let untried = peers - *lock(&home.proven_peers);
        let untried = self.reachable_from(untried);
        self.map_locked(access, untried)?;
        *lock(&home.proven_peers) |= untried;
        Ok(())
    }

    fn deliver(&self, access: &mut Access, gpus: GpuSet) -> Result<()> {
        let gpus = self.reachable_from(gpus);
        let Some(home) = self.home.filter(|_| self.is_window) else {
            return self.map_locked(access, gpus);
        };
        for gpu in gpus.iter() {
            match self.map_locked(access, GpuSet::only(gpu)) {
                Err(error) if error.is_shortage() => return Err(error),
                Err(error) => log::info!(
                    "{error}; GPU {gpu} cannot write the registers of GPU {}",
                    home.index
                ),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn keep_promise(&self, gpus: GpuSet) -> Result<()> {
        let mut access = lock(&self.access);
        let owed = access.promised & gpus;
        self.deliver(&mut access, owed)
    }

    /// Takes the memory away from every GPU outside `gpus`.
    pub fn restrict(&self, gpus: GpuSet) -> Result<()> {
        let mut access = lock(&self.access);
        access.promised = access.promised & gpus;
        access
            .parts
            .iter_mut()
            .try_for_each(|part| self.unmap_part(part, gpus))
    }

    fn unmap_part(&self, part: &mut Part, staying: GpuSet) -> Result<()> {
        let (handle, leaving) = (part.handle, part.mapped - staying);
        if leaving.is_empty() {
            return Ok(());
        }
        let ids = self.gpu_ids(leaving);
        let mut request = kfd::UnmapMemory {
            handle,
            device_ids_array_ptr: ids.as_ptr() as u64,
            n_devices: ids.len() as u32,
            n_success: 0,
        };
        // SAFETY: the kernel only reads `ids`, which has that length.
        let result = unsafe { self.driver.kfd.call_in_place(&mut request) }.map(drop);
        part.mapped = part.mapped - served(leaving, &result, request.n_success);
        result
    }

    /// Has the kernel flush `device`'s TLB if it is stale, as it does after any call to map.
    pub(super) fn map_again(&self, device: &Device) -> Result<()> {
        let Some(handle) = self.handle else {
            return Ok(());
        };
        let request = kfd::MapMemory {
            handle,
            device_ids_array_ptr: &raw const device.gpu_id as u64,
            n_devices: 1,
            n_success: 0,
        };
        // SAFETY: the kernel only reads the id.
        persistently(|| unsafe { self.driver.kfd.call_with_addresses(request) }).map(drop)
    }

    fn reachable_from(&self, gpus: GpuSet) -> GpuSet {
        let Some(home) = self.home else { return gpus };
        gpus.iter()
            .filter(|&gpu| self.driver.reaches(gpu, home))
            .collect()
    }

    fn gpu_ids(&self, gpus: GpuSet) -> Vec<u32> {
        gpus.iter()
            .map(|gpu| self.driver.devices()[gpu].gpu_id)
            .collect()
    }

    fn map_locked(&self, access: &mut Access, gpus: GpuSet) -> Result<()> {
        // The kernel needs memory for page tables.
        relieving(|| {
            access
                .parts
                .iter_mut()
                .try_for_each(|part| self.map_part(part, gpus))
        })
    }

    fn map_part(&self, part: &mut Part, gpus: GpuSet) -> Result<()> {
        let (handle, missing) = (part.handle, gpus - part.mapped);
        if missing.is_empty() {
            return Ok(());
        }
        missing
            .iter()
            .try_for_each(|gpu| self.driver.acquire(&self.driver.devices()[gpu]))?;
        let ids = self.gpu_ids(missing);
        let mut request = kfd::MapMemory {
            handle,
            device_ids_array_ptr: ids.as_ptr() as u64,
            n_devices: ids.len() as u32,
            n_success: 0,
        };
        // SAFETY: the kernel only reads `ids`, which has that length.
        let result = unsafe { self.driver.kfd.call_in_place(&mut request) }.map(drop);
        part.mapped |= served(missing, &result, request.n_success);
        // A call that fails neither waits for the page tables of the GPUs it served, nor flushes their TLBs.
        if result.is_err() && request.n_success > 0 {
            request.n_devices = std::mem::take(&mut request.n_success);
            // SAFETY: as above, for fewer of them.
            persistently(|| unsafe { self.driver.kfd.call_with_addresses(request) })?;
        }
        result
    }
}

/// A call on several GPUs that fails part-way stays done for its first `successes`.
fn served(gpus: GpuSet, result: &Result<()>, successes: u32) -> GpuSet {
    match result {
        Ok(()) => gpus,
        Err(_) => gpus.iter().take(successes as usize).collect(),
    }
}

impl Driver {
    /// Memory of the kernel's own.
    pub(super) fn allocate(
        &self,
        device: &Device,
        range: Range<usize>,
        flags: AllocFlags,
    ) -> Result<kfd::AllocMemory> {
        // SAFETY: no pages of the process are named.
        unsafe {
            self.allocate_exactly(
                device,
                range,
                (flags | USUAL_FLAGS) - AllocFlags::USERPTR,
                0,
            )
        }
    }

    /// # Safety
    /// As for [`Object::over_user_pages`], if `flags` has `USERPTR`.
    unsafe fn allocate_exactly(
        &self,
        device: &Device,
        range: Range<usize>,
        flags: AllocFlags,
        user_address: usize,
    ) -> Result<kfd::AllocMemory> {
        self.acquire(device)?;
        let made = relieving(|| {
            // SAFETY: the caller's promise.
            unsafe {
                self.kfd.call_with_addresses(kfd::AllocMemory {
                    va_addr: range.start as u64,
                    size: range.len() as u64,
                    handle: 0,
                    mmap_offset: user_address as u64,
                    gpu_id: device.gpu_id,
                    flags: flags.bits(),
                })
            }
        })?;
        if flags.intersects(AllocFlags::VRAM | AllocFlags::GTT) {
            // SAFETY: nobody else has the handle yet.
            unsafe { self.keep_exportable(made.handle) };
        }
        Ok(made)
    }

    /// Maps to `device` all that was promised to it. It must come before the device's first queue.
    pub fn activate(&self, device: &Device) -> Result<()> {
        self.acquire(device)?;
        let owed = lock(&self.promises).activate(device.index);
        owed.iter()
            .try_for_each(|object| object.keep_promise(GpuSet::only(device.index)))
    }

    /// Whether GPU `from` can map memory that lives on `home`.
    pub fn reaches(&self, from: usize, home: &Device) -> bool {
        from == home.index
            || self
                .link(self.node_of(&self.devices()[from]), self.node_of(home))
                .is_some()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let Some(handle) = self.handle else { return };
        if lock(&self.access).waiting {
            lock(&self.driver.promises).waiting.remove(&handle);
        }
        let freed = lock(&self.access).parts.iter_mut().try_for_each(|part| {
            self.unmap_part(part, GpuSet::EMPTY)?;
            let request = kfd::FreeMemory {
                handle: part.handle,
            };
            // SAFETY: this owns the handle, and does not use it again.
            unsafe { self.driver.kfd.call_with_addresses(request) }.map(drop)
        });
        if let Err(error) = freed {
            log::warn!(
                "{error}; memory at {:#x} stays allocated",
                self.range.start()
            );
            self.range.abandon();
        }
        self.driver.vacated.note(&self.range);
    }
}
