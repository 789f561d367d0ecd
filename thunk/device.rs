//! One GPU. Once it is acquired, nothing more is set up on it until it is needed.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use super::dmabuf::GemUses;
use super::ioctl::DeviceFile;
use super::queue::Doorbells;
use super::trap::Installed;
use super::uapi::drm::DeviceInfo;
use super::uapi::kfd;
use super::{Buffer, Driver, GpuSet, Lazy, Node, Region, Result};
use crate::gpu::Traits;

pub struct Device {
    /// The position among the GPUs that this process can open.
    pub index: usize,
    /// The kernel's name for the GPU.
    pub gpu_id: u32,
    pub(super) node: usize,
    pub(super) traits: &'static Traits,
    pub(super) render: DeviceFile,
    pub(super) info: Lazy<DeviceInfo>,
    pub(super) doorbells: Doorbells,
    registers: Lazy<Buffer>,
    pub(super) acquired: Lazy<()>,
    pub(super) trap_handler: Installed,
    /// The GPUs that the kernel has mapped VRAM of this one to.
    pub(super) proven_peers: Mutex<GpuSet>,
    pub(super) gem_uses: GemUses,
    /// Its TLB may hold pages that its render node has unmapped.
    pub(super) has_stale_pages: AtomicBool,
}

impl Device {
    pub(super) fn open(node: &Node, index: usize) -> Result<Self> {
        Ok(Self {
            index,
            gpu_id: node.read_gpu_id()?,
            node: node.id as usize,
            traits: node.properties.traits(),
            render: DeviceFile::open(&node.render_path())?,
            info: Lazy::new(),
            doorbells: Doorbells::default(),
            registers: Lazy::new(),
            acquired: Lazy::new(),
            trap_handler: Installed::default(),
            proven_peers: Mutex::default(),
            gem_uses: GemUses::default(),
            has_stale_pages: false.into(),
        })
    }
}

impl Driver {
    /// The GPU to file host memory under, in place of `device`, if the memory may be exported.
    ///
    /// Of such memory on a card that can be partitioned, the kernel tells an importer that it is the
    /// first GPU's. If that is not so, the import cannot be mapped to other GPUs behind an IOMMU.
    pub fn host_exporter<'a>(&'a self, device: &'a Device) -> &'a Device {
        let first = &self.devices()[0];
        if device.traits.can_be_partitioned && first.acquired.get().is_some() {
            first
        } else {
            device
        }
    }

    /// The page of remapped registers, through which clients flush the host data path.
    pub fn register_page(&'static self, device: &'static Device) -> Result<&'static Buffer> {
        device
            .registers
            .get_or_try_init(|| Buffer::registers(self, device))
    }

    pub fn available_memory(&self, device: &Device) -> Result<u64> {
        self.acquire(device)?;
        let request = kfd::AvailableMemory {
            gpu_id: device.gpu_id,
            ..Default::default()
        };
        Ok(self.kfd.call(request)?.available)
    }

    pub fn clock_counters(&self, device: &Device) -> Result<kfd::GetClockCounters> {
        self.kfd.call(kfd::GetClockCounters {
            gpu_id: device.gpu_id,
            ..Default::default()
        })
    }

    /// # Safety
    /// The region must last as long as the queues that use scratch on this GPU.
    pub unsafe fn set_scratch_base(&self, device: &Device, scratch: &Region) -> Result<()> {
        let va_addr = scratch.start() as u64 >> 16;
        let request = kfd::SetScratchBackingVa {
            va_addr,
            gpu_id: device.gpu_id,
            pad: 0,
        };
        // SAFETY: the caller's promise.
        unsafe { self.kfd.call_with_addresses(request) }?;
        Ok(())
    }
}
