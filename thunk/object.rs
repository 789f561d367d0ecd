//! The kernel's memory objects, and which GPUs they are mapped to.
//!
//! A mapping can be promised instead of made. A GPU with no queue cannot touch memory, so the
//! mappings promised to it wait until [`Driver::activate`]. A promise and an activation each record
//! themselves under one lock and then read the other's record, so a race maps twice, never not at all.

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};

use super::uapi::kfd::{self, AllocFlags};
use super::{Device, Driver, Error, GpuSet, Reservation, Result, lock};

#[derive(Default)]
pub struct Promises {
    active: GpuSet,
    /// The objects promised to a GPU that was not active, by handle.
    waiting: HashMap<u64, Weak<Object>, foldhash::fast::FixedState>,
}

impl Promises {
    /// Marks a GPU active, and returns the objects that may be owed to it.
    pub(super) fn activate(&mut self, gpu: usize) -> Vec<Arc<Object>> {
        self.active |= GpuSet::only(gpu);
        self.waiting.values().filter_map(Weak::upgrade).collect()
    }
}

#[derive(Default)]
struct Access {
    promised: GpuSet,
    mapped: GpuSet,
    waiting: bool,
}

pub struct Object {
    driver: &'static Driver,
    /// Absent for host memory on a machine with no GPU.
    handle: Option<u64>,
    /// The GPU that holds the memory, unless the host does.
    pub home: Option<&'static Device>,
    access: Mutex<Access>,
    pub range: Reservation,
}

impl Object {
    /// Creates an object at `range`, and returns it with the offset at which the CPU can map it.
    pub fn create(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
        user_address: usize,
    ) -> Result<(Arc<Self>, u64)> {
        let reply = driver.allocate(
            device,
            range.start()..range.start() + range.len(),
            flags,
            user_address,
        )?;
        Ok((
            Self::adopt(driver, device, reply.handle, flags, range),
            reply.mmap_offset,
        ))
    }

    /// Takes over a handle that the kernel has just given out.
    pub fn adopt(
        driver: &'static Driver,
        device: &'static Device,
        handle: u64,
        flags: AllocFlags,
        range: Reservation,
    ) -> Arc<Self> {
        let home = (!flags.intersects(AllocFlags::GTT | AllocFlags::USERPTR)).then_some(device);
        Arc::new(Self {
            driver,
            handle: Some(handle),
            home,
            access: Mutex::default(),
            range,
        })
    }

    pub fn export(&self) -> Result<OwnedFd> {
        self.driver.export(
            self.handle
                .ok_or_else(|| Error::Unsupported("there is no GPU".to_owned()))?,
        )
    }

    pub fn without_gpu(driver: &'static Driver, range: Reservation) -> Arc<Self> {
        Arc::new(Self {
            driver,
            handle: None,
            home: None,
            access: Mutex::default(),
            range,
        })
    }

    pub fn handle(&self) -> Option<u64> {
        self.handle
    }

    pub fn mapped(&self) -> GpuSet {
        lock(&self.access).mapped
    }

    pub fn map(&self, gpus: GpuSet) -> Result<()> {
        self.map_locked(&mut lock(&self.access), gpus)
    }

    pub fn promise(self: &Arc<Self>, gpus: GpuSet) -> Result<()> {
        let Some(handle) = self.handle else {
            return Ok(());
        };
        let mut access = lock(&self.access);
        access.promised |= gpus;
        let mut promises = lock(&self.driver.promises);
        let active = promises.active;
        if !(gpus - active).is_empty() && !std::mem::replace(&mut access.waiting, true) {
            promises.waiting.insert(handle, Arc::downgrade(self));
        }
        drop(promises);
        self.map_locked(&mut access, self.reachable_from(gpus & active))
    }

    pub(super) fn keep_promise(&self, gpus: GpuSet) -> Result<()> {
        let mut access = lock(&self.access);
        let owed = self.reachable_from(access.promised & gpus);
        self.map_locked(&mut access, owed)
    }

    /// Takes the memory away from every GPU outside `gpus`.
    pub fn restrict(&self, gpus: GpuSet) -> Result<()> {
        let mut access = lock(&self.access);
        access.promised = access.promised & gpus;
        let (Some(handle), leaving) = (self.handle, access.mapped - gpus) else {
            return Ok(());
        };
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
        let result = self.driver.kfd.call_in_place(&mut request);
        access.mapped = access.mapped - served(leaving, &result, request.n_success);
        result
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
        let (Some(handle), missing) = (self.handle, gpus - access.mapped) else {
            return Ok(());
        };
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
        let result = self.driver.kfd.call_in_place(&mut request);
        access.mapped |= served(missing, &result, request.n_success);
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
    pub(super) fn allocate(
        &self,
        device: &Device,
        range: Range<usize>,
        flags: AllocFlags,
        user_address: usize,
    ) -> Result<kfd::AllocMemory> {
        let flags = flags | AllocFlags::WRITABLE | AllocFlags::NO_SUBSTITUTE;
        self.allocate_exactly(device, range, flags, user_address)
    }

    pub(super) fn allocate_exactly(
        &self,
        device: &Device,
        range: Range<usize>,
        flags: AllocFlags,
        user_address: usize,
    ) -> Result<kfd::AllocMemory> {
        self.acquire(device)?;
        self.kfd.call(kfd::AllocMemory {
            va_addr: range.start as u64,
            size: range.len() as u64,
            handle: 0,
            mmap_offset: user_address as u64,
            gpu_id: device.gpu_id,
            flags: flags.bits(),
        })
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
        let freed = self
            .restrict(GpuSet::EMPTY)
            .and_then(|()| self.driver.kfd.call(kfd::FreeMemory { handle }));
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
