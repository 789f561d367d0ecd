//! Claiming the GPUs for this process.
//!
//! The kernel gives a process state on every GPU that its cgroup allows, used or not, and expects each to
//! be acquired and bound. Linux 6.1 follows a null pointer after an eviction otherwise, and a GPU that no
//! process is bound to suspends while KFD still talks to it.

use super::uapi::drm;
use super::uapi::kfd::{self, cache_policy};
use super::{Device, Driver, Error, HUGE_PAGE, Result};

const AFTER_LINUX_6_1: u32 = 12;

impl Driver {
    /// Acquires every GPU, hidden and unsupported ones too, and returns those that the kernel refuses.
    pub fn acquire_all(&self) -> Result<Vec<(&Device, Error)>> {
        let mut refused = Vec::new();
        for device in self.opened() {
            match self.acquire(device) {
                Err(error) if error.is_shortage() || matches!(error, Error::Taken(_)) => {
                    return Err(error);
                }
                Err(error) => refused.push((device, error)),
                Ok(()) => {}
            }
        }
        if !self.is_at_least(AFTER_LINUX_6_1) {
            self.check_none_is_left(refused.is_empty() && !self.lost_a_gpu)?;
        }
        Ok(refused)
    }

    fn opened(&self) -> impl Iterator<Item = &Device> {
        self.devices().iter().chain(&self.unusable_devices)
    }

    /// A container that lacks a GPU's render node, and has no cgroup to deny the GPU, is only warned.
    fn check_none_is_left(&self, on_purpose: bool) -> Result<()> {
        let is_acquired = |gpu_id| {
            self.opened()
                .any(|device| device.gpu_id == gpu_id && device.acquired.get().is_some())
        };
        let apertures = self.all_apertures()?;
        let Some(left) = apertures.iter().find(|it| !is_acquired(it.gpu_id)) else {
            return Ok(());
        };
        let danger = format!(
            "GPU {} cannot be acquired, and Linux 6.1 then crashes when it evicts the process. Allow its render node, deny it by a device cgroup, or use a newer kernel",
            left.gpu_id
        );
        if !on_purpose {
            return Err(Error::Unsupported(danger));
        }
        log::warn!("{danger}");
        Ok(())
    }

    /// Takes the GPU's address space for compute, which every other use of the GPU needs first.
    pub fn acquire(&self, device: &Device) -> Result<()> {
        device.acquired.get_or_try_init(|| {
            // Opening it queued jobs that clear its page tables, which Linux 7.2 does not wait for.
            // If they ran late, they would unmap the kernel's trap handler.
            device.render.flush();
            // It may have suspended since it was opened. Any call on its render node wakes it.
            // SAFETY: its strings are null, with no length.
            unsafe { device.render.call_with_addresses(drm::Version::default()) }?;
            self.kfd
                .call(kfd::AcquireVm {
                    drm_fd: device.render.descriptor() as u32,
                    gpu_id: device.gpu_id,
                })
                .map_err(Error::blaming_another_runtime)?;
            self.set_memory_policy(device)
        })?;
        Ok(())
    }

    /// This also binds the process to the GPU.
    fn set_memory_policy(&self, device: &Device) -> Result<()> {
        let apertures = self.apertures(device)?;
        let base = apertures.gpuvm_base.next_multiple_of(HUGE_PAGE as u64);
        let end = apertures.gpuvm_limit.saturating_add(1) & !(HUGE_PAGE as u64 - 1);
        let precise = self.settings.high_precision_mfma && device.traits.has_precise_matrix_mode;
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
}
