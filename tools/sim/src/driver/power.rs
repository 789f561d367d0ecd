//! Runtime power management: a Radeon with no display suspends when idle, unless a process is bound to it.
//!
//! Opening its render node wakes it, and so does an ioctl there. KFD's calls do not, apart from those
//! that bind. Each process is judged as if no other kept the GPU awake.

use super::{Device, Process};
use crate::host;
use kfdsim_machine::DEVICE_NUMBERS;
use nix::time::ClockId;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// When each render node was last used, or 0. Opening one does not make a [`Process`].
static LAST_USE: [AtomicU64; DEVICE_NUMBERS as usize] =
    [const { AtomicU64::new(0) }; DEVICE_NUMBERS as usize];

pub fn wake(render_minor: u32) {
    LAST_USE[render_minor as usize].store(host::nanoseconds(ClockId::CLOCK_MONOTONIC), Relaxed);
}

impl Process {
    fn is_suspended(&self, device: &Device) -> bool {
        let gpu = &device.gpu;
        let idle = || {
            let last_use = LAST_USE[gpu.render_minor as usize].load(Relaxed);
            host::nanoseconds(ClockId::CLOCK_MONOTONIC) - last_use
        };
        gpu.major() >= 10
            && gpu.apu == 0
            && !device.bound.load(Relaxed)
            && idle() / 1_000_000 >= self.settings.suspend_after_ms.into()
    }

    /// Reports a call that touches the hardware without waking it.
    pub(super) fn expect_awake(&self, device: &Device, harm: &str) {
        if self.is_suspended(device) {
            self.log.report(&format!(
                "GPU {} has suspended, since this process is not bound to it, and {harm}",
                device.index
            ));
        }
    }

    /// Enabling the runtime gives the process a context in each GPU's MES, which its end flushes.
    pub(super) fn call_every_mes(&self, caller: &str) {
        for device in self.devices.iter().filter(|it| it.gpu.major() >= 11) {
            self.expect_awake(device, &format!("{caller} waits 2.1 s for its MES"));
        }
    }
}
