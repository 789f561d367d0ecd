//! Memory that GPUs can use: each way to allocate it.

use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use super::ioctl::DeviceFile;
use super::object::Object;
use super::uapi::kfd::AllocFlags;
use super::{Device, DmabufInfo, Driver, GpuSet, Node, Reservation, Result, page_size};

/// 1024 doorbells of 8 bytes.
const DOORBELL_BYTES: usize = 8192;

/// To the CPU, it is its range of addresses.
pub struct Buffer {
    object: Arc<Object>,
}

impl Deref for Buffer {
    type Target = Reservation;

    #[inline]
    fn deref(&self) -> &Reservation {
        self.object.range()
    }
}

impl Driver {
    /// Reserves addresses for a buffer. Larger ones are aligned further, for larger GPU pages.
    pub fn reserve(&'static self, len: usize, least_alignment: usize) -> Result<Reservation> {
        let page = page_size();
        let len = len.checked_next_multiple_of(page).unwrap_or(usize::MAX);
        let natural =
            (1 << len.max(1).ilog2()).min(page << self.settings.max_alignment_order.min(30));
        let guard = self.settings.guard_pages.saturating_mul(page);
        let alignment = natural.max(least_alignment).max(page);
        match &self.arena {
            Some(arena) => arena.reserve(len, alignment, guard),
            None => self
                .vacated
                .reuse(len, alignment)
                .map_or_else(|| Reservation::new(len, alignment, guard), Ok),
        }
    }

    /// All ordinary memory passes through here, and none of it may be a window on registers.
    pub(super) fn with_cache_policy(&self, flags: AllocFlags) -> AllocFlags {
        assert!(!flags.intersects(AllocFlags::DOORBELL | AllocFlags::MMIO_REMAP));
        if self.settings.disable_cache {
            flags | AllocFlags::COHERENT | AllocFlags::UNCACHED
        } else {
            flags
        }
    }

    /// The NUMA node to bind the memory of `cpu` to, on a machine that has a choice.
    pub(super) fn numa_node(&self, cpu: &Node) -> Option<u32> {
        self.nodes()
            .iter()
            .any(|other| other.is_cpu() && other.id != cpu.id)
            .then_some(cpu.sysfs_id)
    }

    fn all_gpus(&self) -> GpuSet {
        (0..self.devices().len()).collect()
    }
}

impl Buffer {
    pub(super) fn new(object: Object) -> Self {
        Self {
            object: Arc::new(object),
        }
    }

    /// Zeroed, pageable host memory near `cpu`. The kernel files it under `device`.
    pub fn host(
        driver: &'static Driver,
        device: Option<&'static Device>,
        cpu: &Node,
        mut range: Reservation,
        flags: AllocFlags,
    ) -> Result<Self> {
        if let Some(device) = device.filter(|_| !driver.settings.userptr_for_paged_memory) {
            return Self::pinned(driver, driver.host_exporter(device), range, flags);
        }
        range.back_with_pages(driver.numa_node(cpu))?;
        let flags = driver.with_cache_policy(flags) | AllocFlags::USERPTR;
        Ok(Self::new(match device {
            Some(device) => Object::create(driver, device, range, flags)?.0,
            None => Object::without_gpu(driver, range),
        }))
    }

    /// Zeroed host memory that never moves, which firmware can reach without the page tables.
    pub fn pinned(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
    ) -> Result<Self> {
        Self::from_render_node(driver, device, range, flags | AllocFlags::GTT, true)
    }

    /// VRAM, mapped to its own GPU. The CPU can use it only if `flags` has `PUBLIC`.
    pub fn vram(
        driver: &'static Driver,
        device: &'static Device,
        mut range: Reservation,
        flags: AllocFlags,
    ) -> Result<Self> {
        let cpu_access = flags.contains(AllocFlags::PUBLIC);
        let flags = if driver.settings.zero_framebuffer {
            (flags - AllocFlags::PUBLIC - AllocFlags::COHERENT - AllocFlags::CONTIGUOUS)
                | AllocFlags::GTT
        } else {
            flags | AllocFlags::VRAM
        };
        let own_pages = (driver.settings.use_udmabuf && cpu_access && device.is_apu()?)
            .then(|| {
                driver
                    .back_with_udmabuf(device, &mut range)
                    .inspect_err(|error| log::info!("{error}; KFD allocates instead"))
                    .ok()
            })
            .flatten();
        let buffer = match own_pages {
            Some(dmabuf) => {
                let handle = driver.import(device, dmabuf.as_fd(), range.start())?;
                // SAFETY: the kernel has just given out the handle.
                let object =
                    unsafe { Object::adopt(driver, device, handle, AllocFlags::GTT, range) };
                Self::new(object)
            }
            None => Self::from_render_node(driver, device, range, flags, cpu_access)?,
        };
        buffer.map(GpuSet::only(device.index))?;
        Ok(buffer)
    }

    fn from_render_node(
        driver: &'static Driver,
        device: &'static Device,
        range: Reservation,
        flags: AllocFlags,
        cpu_access: bool,
    ) -> Result<Self> {
        let (object, offset) =
            Object::create(driver, device, range, driver.with_cache_policy(flags))?;
        // SAFETY: the kernel gave this offset for the object.
        unsafe { Self::through_file(object, &device.render, offset, cpu_access) }
    }

    /// # Safety
    /// As for [`Object::map_to_cpu`].
    pub(super) unsafe fn through_file(
        mut object: Object,
        file: &DeviceFile,
        offset: u64,
        cpu_access: bool,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { object.map_to_cpu(file.descriptor(), offset, cpu_access) }?;
        Ok(Self::new(object))
    }

    /// # Safety
    /// `range` must be as long as the dma-buf, since GPUs get all of that.
    pub unsafe fn import(
        driver: &'static Driver,
        dmabuf: BorrowedFd,
        info: &DmabufInfo,
        range: Reservation,
    ) -> Result<Self> {
        let handle = driver.import(info.device, dmabuf, range.start())?;
        // SAFETY: the kernel has just given out the handle.
        let mut object = unsafe { Object::adopt(driver, info.device, handle, info.flags, range) };
        // SAFETY: the object was imported from this dma-buf.
        let map = || unsafe { object.try_dmabuf(dmabuf.as_raw_fd()) };
        match info.cpu_access().then(map) {
            Some(Err(error)) if error.is_shortage() || object.range().len() == 0 => Err(error),
            // A graphics driver may have exported it read-only, and then only GPUs use it.
            _ => Ok(Self::new(object)),
        }
    }

    pub fn export(&self) -> Result<OwnedFd> {
        self.object.export()
    }

    pub(super) fn map_again(&self, device: &Device) -> Result<()> {
        self.object.map_again(device)
    }

    /// # Safety
    /// A store to a doorbell starts its queue, so only each queue's owner may get its word.
    pub(super) unsafe fn doorbells(
        driver: &'static Driver,
        device: &'static Device,
        offset: u64,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        match unsafe {
            Self::window(
                driver,
                device,
                DOORBELL_BYTES,
                AllocFlags::DOORBELL,
                Some(offset),
            )
        } {
            Err(error) if !error.is_shortage() => {
                log::info!("{error}; only the CPU can ring doorbells");
                let object = Object::without_gpu(driver, driver.reserve(DOORBELL_BYTES, 0)?);
                // SAFETY: the pages of this file are doorbells and registers, and no memory.
                unsafe { Self::through_file(object, &driver.kfd, offset, true) }
            }
            window => window,
        }
    }

    /// Clients may hand this address to any linked GPU, so there is no page unless those can map it.
    /// Only a hive has links that do not show whether the kernel allows that, and one peer tells.
    pub(super) fn registers(driver: &'static Driver, device: &'static Device) -> Result<Self> {
        // SAFETY: it is the remapped registers, which only flush caches.
        let page =
            unsafe { Self::window(driver, device, page_size(), AllocFlags::MMIO_REMAP, None) }?;
        let own = &driver.node_of(device).properties;
        let is_peer = |other: &&Device| {
            let other = &driver.node_of(other).properties;
            own.hive_id != 0 && other.hive_id == own.hive_id && other.card() != own.card()
        };
        if let Some(peer) = driver.devices().iter().find(is_peer) {
            page.map(GpuSet::only(peer.index))?;
        }
        Ok(page)
    }

    /// A window on the GPU's registers. Kernels on it may write there, and on the peers that can map it.
    ///
    /// # Safety
    /// As for [`Self::doorbells`], unless it is the remapped registers.
    unsafe fn window(
        driver: &'static Driver,
        device: &'static Device,
        len: usize,
        kind: AllocFlags,
        offset: Option<u64>,
    ) -> Result<Self> {
        let flags = kind | AllocFlags::COHERENT;
        let (object, own_offset) = Object::create(driver, device, driver.reserve(len, 0)?, flags)?;
        // SAFETY: the pages of this file are doorbells and registers, and no memory.
        let window =
            unsafe { Self::through_file(object, &driver.kfd, offset.unwrap_or(own_offset), true) }?;
        window.promise(driver.all_gpus())?;
        Ok(window)
    }

    pub(super) fn event_page(
        driver: &'static Driver,
        device: &'static Device,
        len: usize,
    ) -> Result<Self> {
        let flags = AllocFlags::COHERENT | AllocFlags::UNCACHED | AllocFlags::EXECUTABLE;
        let page = Self::pinned(driver, device, driver.reserve(len, 0)?, flags)?;
        page.promise(driver.all_gpus())?;
        Ok(page)
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.object.range().start()
    }

    pub(super) fn handle(&self) -> Option<u64> {
        self.object.handle()
    }

    /// The flags that say where an exportable buffer is, and whether the CPU can reach it.
    pub(super) fn placement(&self) -> AllocFlags {
        match (self.object.home, self.has_cpu_access()) {
            (None, _) => AllocFlags::GTT,
            (Some(_), false) => AllocFlags::VRAM,
            (Some(_), true) => AllocFlags::VRAM | AllocFlags::PUBLIC,
        }
    }

    pub fn mapped(&self) -> GpuSet {
        self.object.mapped()
    }

    /// Maps the buffer to `gpus` now.
    pub fn map(&self, gpus: GpuSet) -> Result<()> {
        self.object.map(gpus)
    }

    /// Sees that each of `gpus` has the buffer mapped by the time that it can run anything.
    pub fn promise(&self, gpus: GpuSet) -> Result<()> {
        self.object.promise(gpus)
    }

    /// Takes the buffer away from every GPU outside `gpus`.
    pub fn restrict(&self, gpus: GpuSet) -> Result<()> {
        self.object.restrict(gpus)
    }
}
