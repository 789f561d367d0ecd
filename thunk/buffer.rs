//! Memory that GPUs can use: each way to allocate it, and the CPU's access to it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::object::Object;
use super::uapi::kfd::AllocFlags;
use super::{Device, DmabufInfo, Driver, GpuSet, Node, Reservation, Result, page_size};

/// 1024 doorbells of 8 bytes.
const DOORBELL_BYTES: usize = 8192;

pub struct Buffer {
    pub(super) object: Arc<Object>,
    pub(super) cpu_access: bool,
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

    pub(super) fn with_cache_policy(&self, flags: AllocFlags) -> AllocFlags {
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
    /// Zeroed, pageable host memory near `cpu`. The kernel files it under `device`.
    pub fn host(
        driver: &'static Driver,
        device: Option<&'static Device>,
        cpu: &Node,
        range: Reservation,
        flags: AllocFlags,
    ) -> Result<Self> {
        if let Some(device) = device.filter(|_| !driver.settings.userptr_for_paged_memory) {
            return Self::pinned(driver, driver.host_exporter(device), range, flags);
        }
        range.back_with_pages(driver.numa_node(cpu))?;
        let (flags, start) = (
            driver.with_cache_policy(flags) | AllocFlags::USERPTR,
            range.start(),
        );
        let object = match device {
            Some(device) => Object::create(driver, device, range, flags, start)?.0,
            None => Object::without_gpu(driver, range),
        };
        Ok(Self {
            object,
            cpu_access: true,
        })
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
        range: Reservation,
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
                    .back_with_udmabuf(device, &range)
                    .inspect_err(|error| log::info!("{error}; KFD allocates instead"))
                    .ok()
            })
            .flatten();
        let buffer = match own_pages {
            Some(dmabuf) => {
                let handle = driver.import(device, dmabuf.as_fd(), range.start())?;
                Self {
                    object: Object::adopt(driver, device, handle, AllocFlags::GTT, range),
                    cpu_access,
                }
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
            Object::create(driver, device, range, driver.with_cache_policy(flags), 0)?;
        Self::through_render_node(object, device, offset, cpu_access)
    }

    pub(super) fn through_render_node(
        object: Arc<Object>,
        device: &Device,
        offset: u64,
        cpu_access: bool,
    ) -> Result<Self> {
        object
            .range
            .back_with_file(device.render.descriptor(), offset, cpu_access)?;
        Ok(Self { object, cpu_access })
    }

    /// The client's own pages from `user_address` on, which GPUs see at another address.
    pub fn user_pages(
        driver: &'static Driver,
        device: &'static Device,
        user_address: usize,
        len: usize,
        flags: AllocFlags,
    ) -> Result<Self> {
        let flags = flags | AllocFlags::USERPTR | AllocFlags::EXECUTABLE;
        let (object, _) =
            Object::create(driver, device, driver.reserve(len, 0)?, flags, user_address)?;
        Ok(Self {
            object,
            cpu_access: false,
        })
    }

    /// The whole of a dma-buf, which `range` has the length of.
    pub fn import(
        driver: &'static Driver,
        dmabuf: BorrowedFd,
        info: &DmabufInfo,
        range: Reservation,
    ) -> Result<Self> {
        let handle = driver.import(info.device, dmabuf, range.start())?;
        let object = Object::adopt(driver, info.device, handle, info.flags, range);
        let cpu_access = match info
            .cpu_access()
            .then(|| object.range.back_with_file(dmabuf.as_raw_fd(), 0, true))
        {
            Some(Err(error)) if error.is_shortage() => return Err(error),
            // A graphics driver may have exported it read-only, and then only GPUs use it.
            mapped => matches!(mapped, Some(Ok(()))),
        };
        Ok(Self { object, cpu_access })
    }

    pub fn export(&self) -> Result<OwnedFd> {
        self.object.export()
    }

    pub(super) fn doorbells(
        driver: &'static Driver,
        device: &'static Device,
        offset: u64,
    ) -> Result<Self> {
        let window = Self::window(driver, device, DOORBELL_BYTES, AllocFlags::DOORBELL);
        let object = match window {
            Err(error) if !error.is_shortage() => {
                log::info!("{error}; only the CPU can ring doorbells");
                Object::without_gpu(driver, driver.reserve(DOORBELL_BYTES, 0)?)
            }
            window => window?.0,
        };
        Self::through_kfd(driver, object, offset)
    }

    /// Clients may hand this address to any linked GPU, so there is no page unless those can map it.
    /// Only a hive has links that do not show whether the kernel allows that, and one peer tells.
    pub(super) fn registers(driver: &'static Driver, device: &'static Device) -> Result<Self> {
        let (object, offset) = Self::window(driver, device, page_size(), AllocFlags::MMIO_REMAP)?;
        let own = &driver.node_of(device).properties;
        let is_peer = |other: &&Device| {
            let other = &driver.node_of(other).properties;
            own.hive_id != 0 && other.hive_id == own.hive_id && other.card() != own.card()
        };
        if let Some(peer) = driver.devices().iter().find(is_peer) {
            object.map(GpuSet::only(peer.index))?;
        }
        Self::through_kfd(driver, object, offset)
    }

    /// A window on the GPU's registers. Kernels on it may write there, and on the peers that can map it.
    fn window(
        driver: &'static Driver,
        device: &'static Device,
        len: usize,
        kind: AllocFlags,
    ) -> Result<(Arc<Object>, u64)> {
        let flags = kind | AllocFlags::COHERENT;
        let (object, offset) = Object::create(driver, device, driver.reserve(len, 0)?, flags, 0)?;
        object.promise(driver.all_gpus())?;
        Ok((object, offset))
    }

    fn through_kfd(driver: &Driver, object: Arc<Object>, offset: u64) -> Result<Self> {
        object
            .range
            .back_with_file(driver.kfd.descriptor(), offset, true)?;
        Ok(Self {
            object,
            cpu_access: true,
        })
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

    pub fn address(&self) -> usize {
        self.object.range.start()
    }

    pub fn len(&self) -> usize {
        self.object.range.len()
    }

    pub(super) fn handle(&self) -> Option<u64> {
        self.object.handle()
    }

    /// The flags that say where an exportable buffer is, and whether the CPU can reach it.
    pub(super) fn placement(&self) -> AllocFlags {
        match (self.object.home, self.cpu_access) {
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

    pub fn restore_protection(&self, pages: std::ops::Range<usize>) -> Result<()> {
        self.object.range.restore_protection(pages, self.cpu_access)
    }

    pub fn seems_resident(&self) -> bool {
        self.object.range.seems_resident()
    }

    /// Faults in host memory that is about to be written whole.
    pub fn populate(&self) {
        self.object.range.populate();
    }

    fn pointer(&self, offset: usize, len: usize, alignment: usize) -> *mut u8 {
        assert!(self.cpu_access && len <= self.len() && offset <= self.len() - len);
        assert!(offset.is_multiple_of(alignment));
        (self.address() + offset) as *mut u8
    }

    pub fn atomic_u32(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: `pointer` checks the bounds and alignment, and the mapping lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.pointer(offset, 4, 4).cast()) }
    }

    pub fn atomic_u64(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: as in `atomic_u32`.
        unsafe { AtomicU64::from_ptr(self.pointer(offset, 8, 8).cast()) }
    }

    /// Writes bytes that no one reads until a later release store hands them over.
    pub fn write<T: IntoBytes + Immutable + ?Sized>(&self, offset: usize, value: &T) {
        let bytes = value.as_bytes();
        // SAFETY: `pointer` checks the bounds, and no Rust reference to plain data points in here.
        unsafe {
            self.pointer(offset, bytes.len(), 1)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    pub fn zero(&self, offset: usize, len: usize) {
        // SAFETY: as in `write`.
        unsafe { self.pointer(offset, len, 1).write_bytes(0, len) }
    }

    pub fn read<T: FromBytes>(&self, offset: usize) -> T {
        let source = self.pointer(offset, size_of::<T>(), align_of::<T>());
        // SAFETY: `pointer` checks the bounds and alignment, and any bytes are a valid `T`.
        unsafe { source.cast::<T>().read_volatile() }
    }

    /// Writes to VRAM, and returns once the bytes have arrived.
    ///
    /// Such writes are combined in the CPU and posted on the bus. The fence drains the first, and
    /// a read cannot overtake the second.
    pub fn write_vram(&self, offset: usize, bytes: &[u8]) {
        let Some(last) = bytes.len().checked_sub(1) else {
            return;
        };
        self.write(offset, bytes);
        drain_write_combining();
        self.write(offset + last, &bytes[last]);
        drain_write_combining();
        fence(Ordering::SeqCst);
        self.read::<u8>(offset + last);
    }
}

/// Orders earlier stores, write-combined ones included, before later stores to a device.
pub fn drain_write_combining() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    fence(Ordering::SeqCst);
}
