//! Memory as dma-buf descriptors, and memory that has no address until a client maps it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use super::uapi::drm::{self, va};
use super::uapi::kfd::{self, AllocFlags};
use super::{Device, Driver, Error, Reservation, Result, lock};

/// The most metadata that the driver keeps for a buffer.
const METADATA_BYTES: usize = 256;

pub struct DmabufInfo {
    pub len: usize,
    /// The GPU that the kernel files the buffer under.
    pub device: &'static Device,
    pub flags: AllocFlags,
    /// What a graphics driver has recorded about its layout.
    pub metadata: Vec<u8>,
}

impl DmabufInfo {
    pub fn cpu_access(&self) -> bool {
        self.flags.intersects(AllocFlags::GTT | AllocFlags::PUBLIC)
    }
}

impl Driver {
    pub fn dmabuf_info(&'static self, dmabuf: BorrowedFd) -> Result<DmabufInfo> {
        let mut metadata = vec![0; METADATA_BYTES];
        // SAFETY: `metadata` has that size.
        let reply = unsafe {
            self.kfd.call_with_addresses(kfd::GetDmabufInfo {
                metadata_ptr: metadata.as_mut_ptr() as u64,
                metadata_size: METADATA_BYTES as u32,
                dmabuf_fd: dmabuf.as_raw_fd() as u32,
                ..Default::default()
            })
        }?;
        metadata.truncate(reply.metadata_size as usize);
        Ok(DmabufInfo {
            len: reply.size as usize,
            device: self.device_of_import(reply.gpu_id)?,
            flags: AllocFlags::from_bits_retain(reply.flags),
            metadata,
        })
    }

    pub(super) fn device_of_import(&self, gpu_id: u32) -> Result<&Device> {
        let device = self.devices().iter().find(|device| device.gpu_id == gpu_id);
        device.ok_or_else(|| {
            Error::Unsupported(format!(
                "the memory is on GPU {gpu_id}, which this process cannot open"
            ))
        })
    }

    /// Returns the handle of a kernel object at `address`, or at none if that is zero.
    pub(super) fn import(
        &self,
        device: &Device,
        dmabuf: BorrowedFd,
        address: usize,
    ) -> Result<u64> {
        self.acquire(device)?;
        self.shares_buffers.store(true, Relaxed);
        let (gpu_id, dmabuf_fd) = (device.gpu_id, dmabuf.as_raw_fd() as u32);
        Ok(self
            .kfd
            .call(kfd::ImportDmabuf {
                va_addr: address as u64,
                handle: 0,
                gpu_id,
                dmabuf_fd,
            })?
            .handle)
    }

    /// An export and its import share a GEM handle, which Linux deletes as each is freed. An object
    /// that is made between the two can get that number and lose it, and then its first export fails
    /// or gives other pages. Later exports need no handle, so a process that shares makes the first
    /// at once. AMD's runtime escapes for small buffers by never freeing their blocks.
    ///
    /// # Safety
    /// As for [`Self::export`].
    pub(super) unsafe fn keep_exportable(&self, handle: u64) {
        const OBJECTS_HAVE_GEM_HANDLES: u32 = 14;
        if self.shares_buffers.load(Relaxed) && self.is_at_least(OBJECTS_HAVE_GEM_HANDLES) {
            // The kernel keeps its dma-buf even if there is no descriptor for it.
            // SAFETY: the caller's promise.
            let _ = unsafe { self.export(handle) };
        }
    }

    /// # Safety
    /// The object must be the caller's own.
    pub(super) unsafe fn export(&self, handle: u64) -> Result<OwnedFd> {
        // SAFETY: the caller's promise.
        let reply = unsafe {
            self.kfd.call_with_addresses(kfd::ExportDmabuf {
                handle,
                flags: libc::O_CLOEXEC as u32,
                dmabuf_fd: 0,
            })
        }?;
        // SAFETY: the kernel has just opened the descriptor for this call.
        Ok(unsafe { OwnedFd::from_raw_fd(reply.dmabuf_fd as i32) })
    }
}

/// Memory with no address. It holds no descriptor, since clients make thousands.
pub struct Physical {
    driver: &'static Driver,
    handle: u64,
    /// The render node that has it, and where. An import has none.
    file: Option<(&'static Device, u64)>,
    pub len: usize,
    pub in_vram: bool,
}

impl Physical {
    /// `flags` has `VRAM` or `GTT`.
    pub fn new(
        driver: &'static Driver,
        mut device: &'static Device,
        len: usize,
        flags: AllocFlags,
    ) -> Result<Self> {
        // The kernel refuses an address that an SVM range covers, and exempts address 0 only for VRAM.
        const BEYOND_THE_PROCESS: usize = 1 << 62;
        let mut start = 0;
        if flags.contains(AllocFlags::GTT) {
            (device, start) = (driver.host_exporter(device), BEYOND_THE_PROCESS);
        }
        let made = driver.allocate(device, start..start + len, driver.with_cache_policy(flags))?;
        Ok(Self {
            driver,
            handle: made.handle,
            file: Some((device, made.mmap_offset)),
            len,
            in_vram: flags.contains(AllocFlags::VRAM),
        })
    }

    pub fn import(driver: &'static Driver, dmabuf: BorrowedFd, info: &DmabufInfo) -> Result<Self> {
        Ok(Self {
            driver,
            handle: driver.import(info.device, dmabuf, 0)?,
            file: None,
            len: info.len,
            in_vram: info.flags.contains(AllocFlags::VRAM),
        })
    }

    pub(super) fn handle(&self) -> u64 {
        self.handle
    }

    pub fn export(&self) -> Result<OwnedFd> {
        // SAFETY: this owns the object.
        unsafe { self.driver.export(self.handle) }
    }

    /// Shows the CPU the bytes from `offset` on at `range`, as `protection` allows.
    pub fn map_to_cpu(
        &self,
        range: &mut Reservation,
        offset: usize,
        protection: i32,
    ) -> Result<()> {
        match self.file_for(offset) {
            // SAFETY: the kernel keeps a mapping within this object, which holds only a client's data.
            Some((file, start)) => unsafe { range.back_with_shared(file, start, protection) },
            // SAFETY: as above.
            None => unsafe {
                range.back_with_shared(self.export()?.as_raw_fd(), offset as u64, protection)
            },
        }
    }

    /// A render node maps an object only from its start.
    fn file_for(&self, offset: usize) -> Option<(RawFd, u64)> {
        let (device, start) = self.file.filter(|_| offset == 0)?;
        Some((device.render.descriptor(), start))
    }

    /// Maps the memory at `range` without access, where it can. That is how a network card's driver
    /// and a debugger find it by its address.
    pub fn show_to_drivers(&self, range: &mut Reservation, offset: usize) -> Result<()> {
        self.file_for(offset).map_or(Ok(()), |(file, start)| {
            // SAFETY: it gives no access.
            unsafe { range.back_with_file(file, start, false) }
        })
    }

    /// Shows `device` the bytes from `offset` on at `range`, as `protection` allows.
    ///
    /// # Safety
    /// The result must be dropped before `range`.
    pub unsafe fn map_to_gpu(
        &self,
        device: &'static Device,
        range: &Reservation,
        offset: usize,
        protection: i32,
    ) -> Result<GpuMapping> {
        // Only the address space that KFD has acquired is the one that queues use.
        self.driver.acquire(device)?;
        let gem = GemHandle::open(device, self.export()?.as_fd())?;
        let allowed = |needs, flags| if protection & needs != 0 { flags } else { 0 };
        let request = drm::GemVa {
            handle: gem.handle,
            pad: 0,
            operation: va::OP_MAP,
            flags: allowed(libc::PROT_READ, va::READABLE | va::EXECUTABLE)
                | allowed(libc::PROT_WRITE, va::WRITABLE),
            va_address: range.start() as u64,
            offset_in_bo: offset as u64,
            map_size: range.len() as u64,
        };
        // SAFETY: the GPU gets only this object's pages, and the kernel refuses addresses that it is using.
        unsafe { device.render.call_with_addresses(request) }?;
        Ok(GpuMapping { gem, request })
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        let request = kfd::FreeMemory {
            handle: self.handle,
        };
        // SAFETY: this owns the object, and does not use it again.
        if let Err(error) = unsafe { self.driver.kfd.call_with_addresses(request) } {
            log::warn!("{error}; {} bytes stay allocated", self.len);
        }
    }
}

/// How many mappings use each handle of a render node.
#[derive(Default)]
pub(super) struct GemUses(Mutex<BTreeMap<u32, usize>>);

/// The render node gives one buffer one handle however often it is opened, so the uses are counted here.
struct GemHandle {
    device: &'static Device,
    handle: u32,
}

impl GemHandle {
    fn open(device: &'static Device, dmabuf: BorrowedFd) -> Result<Self> {
        let mut uses = lock(&device.gem_uses.0);
        let handle = device
            .render
            .call(drm::PrimeFdToHandle {
                fd: dmabuf.as_raw_fd(),
                ..Default::default()
            })?
            .handle;
        *uses.entry(handle).or_default() += 1;
        Ok(Self { device, handle })
    }
}

impl Drop for GemHandle {
    fn drop(&mut self) {
        let mut uses = lock(&self.device.gem_uses.0);
        if *uses
            .entry(self.handle)
            .and_modify(|count| *count -= 1)
            .or_default()
            == 0
        {
            uses.remove(&self.handle);
            let request = drm::GemClose {
                handle: self.handle,
                pad: 0,
            };
            // SAFETY: this was the last use of the handle.
            if let Err(error) = unsafe { self.device.render.call_with_addresses(request) } {
                log::warn!("{error}");
            }
        }
    }
}

pub struct GpuMapping {
    gem: GemHandle,
    request: drm::GemVa,
}

impl Drop for GpuMapping {
    fn drop(&mut self) {
        let request = drm::GemVa {
            operation: va::OP_UNMAP,
            ..self.request
        };
        // SAFETY: it removes only this mapping.
        if let Err(error) = unsafe { self.gem.device.render.call_with_addresses(request) } {
            log::warn!("{error}; {:#x} stays mapped", self.request.va_address);
        }
        self.gem.device.has_stale_pages.store(true, Relaxed);
    }
}

impl Driver {
    /// Linux 6.12 leaves the pages of a dropped [`GpuMapping`] in the TLB, until KFD next maps anything.
    /// So this comes before its addresses are used again, once for any number of them.
    pub fn flush_unmapped_pages(&self) {
        for device in self.devices() {
            // A GPU without doorbells has run nothing of ours.
            if device.has_stale_pages.swap(false, Relaxed)
                && let Err(error) = device.doorbells.map_again(device)
            {
                log::warn!("{error}; unmapped memory may stay in use");
            }
        }
    }
}
