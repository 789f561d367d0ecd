//! One GPU. Nothing is set up on it until it is needed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::ioctl::DeviceFile;
use super::uapi::drm::DeviceInfo;
use super::uapi::kfd::{self, cache_policy};
use super::{Buffer, Driver, Error, HUGE_PAGE, Lazy, Node, Result};

const GFX950: u32 = 90500;

pub struct Device {
    /// The position among the GPUs that this process can open.
    pub index: usize,
    /// The kernel's name for the GPU.
    pub gpu_id: u32,
    pub(super) node: usize,
    pub(super) render: DeviceFile,
    pub(super) info: Lazy<DeviceInfo>,
    pub(super) doorbells: Lazy<Buffer>,
    registers: Lazy<Buffer>,
    acquired: Lazy<()>,
    /// How many mappings use each handle of the render node.
    pub(super) gem_uses: Mutex<BTreeMap<u32, usize>>,
}

impl Device {
    pub(super) fn open(node: &Node, index: usize) -> Result<Self> {
        Ok(Self {
            index,
            gpu_id: node.read_gpu_id()?,
            node: node.id as usize,
            render: DeviceFile::open(&node.render_path())?,
            info: Lazy::new(),
            doorbells: Lazy::new(),
            registers: Lazy::new(),
            acquired: Lazy::new(),
            gem_uses: Mutex::default(),
        })
    }
}

impl Driver {
    /// Takes the GPU's address space for compute, which every other use of the GPU needs first.
    pub fn acquire(&self, device: &Device) -> Result<()> {
        device.acquired.get_or_try_init(|| {
            let drm_fd = device.render.descriptor() as u32;
            self.kfd
                .call(kfd::AcquireVm {
                    drm_fd,
                    gpu_id: device.gpu_id,
                })
                .map_err(Error::blaming_another_runtime)?;
            self.set_memory_policy(device)
        })?;
        Ok(())
    }

    fn set_memory_policy(&self, device: &Device) -> Result<()> {
        let apertures = self.apertures(device)?;
        let base = apertures.gpuvm_base.next_multiple_of(HUGE_PAGE as u64);
        let end = apertures.gpuvm_limit.saturating_add(1) & !(HUGE_PAGE as u64 - 1);
        let precise = self.settings.high_precision_mfma
            && self.node_of(device).properties.gfx_target_version == GFX950;
        let default_policy = if self.settings.disable_cache {
            cache_policy::COHERENT
        } else {
            cache_policy::NONCOHERENT
        };
        self.kfd.call(kfd::SetMemoryPolicy {
            alternate_aperture_base: base,
            alternate_aperture_size: end.saturating_sub(base),
            gpu_id: device.gpu_id,
            default_policy,
            alternate_policy: cache_policy::COHERENT,
            misc_process_flag: if precise { kfd::MFMA_HIGH_PRECISION } else { 0 },
        })?;
        Ok(())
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

    pub fn set_trap_handler(
        &self,
        device: &Device,
        code: &Buffer,
        data: Option<&Buffer>,
    ) -> Result<()> {
        self.set_trap_addresses(device, code.address(), data.map_or(0, Buffer::address))
    }

    pub fn set_scratch_base(&self, device: &Device, base: usize) -> Result<()> {
        let va_addr = base as u64 >> 16;
        self.kfd.call(kfd::SetScratchBackingVa {
            va_addr,
            gpu_id: device.gpu_id,
            pad: 0,
        })?;
        Ok(())
    }
}
