//! A GPU's second-level trap handler.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::uapi::kfd;
use super::{Buffer, Device, Driver, Result};

/// The address of a GPU's installed handler.
#[derive(Default)]
pub(super) struct Installed(AtomicUsize);

/// Code that the kernel's own handler jumps to. The kernel forgets it when this is dropped, since the
/// queues of the thunk's client outlast the runtime.
pub struct TrapHandler {
    driver: &'static Driver,
    device: &'static Device,
    code: Buffer,
}

impl TrapHandler {
    /// # Safety
    /// As for [`Driver::set_trap_addresses`]. What is at `data` must last as long as the result,
    /// and no wave may be in the handler when that is dropped.
    pub unsafe fn install(
        driver: &'static Driver,
        device: &'static Device,
        code: Buffer,
        data: usize,
    ) -> Result<Self> {
        // SAFETY: the caller's promise, and the code is kept until it is no longer installed.
        unsafe { driver.set_trap_addresses(device, code.address(), data) }?;
        Ok(Self {
            driver,
            device,
            code,
        })
    }

    /// A word of the handler's buffer.
    ///
    /// # Safety
    /// The handler must stay sound to run with whatever is stored there.
    pub unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        self.code.atomic_u64(offset)
    }
}

impl Drop for TrapHandler {
    fn drop(&mut self) {
        if self.device.trap_handler.0.load(Relaxed) == self.code.address()
            // SAFETY: zero is no handler.
            && let Err(error) = unsafe { self.driver.set_trap_addresses(self.device, 0, 0) }
        {
            log::info!("{error}");
        }
    }
}

impl Driver {
    /// # Safety
    /// Until the next such call, the GPU runs the code at `code` with `data`, which must be sound.
    pub unsafe fn set_trap_addresses(
        &self,
        device: &Device,
        code: usize,
        data: usize,
    ) -> Result<()> {
        self.acquire(device)?;
        let request = kfd::SetTrapHandler {
            tba_addr: code as u64,
            tma_addr: data as u64,
            gpu_id: device.gpu_id,
            pad: 0,
        };
        // SAFETY: the caller's promise.
        unsafe { self.kfd.call_with_addresses(request) }?;
        device.trap_handler.0.store(code, Relaxed);
        Ok(())
    }
}
