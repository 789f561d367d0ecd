//! The requests that only programs which call the thunk themselves make.

use std::sync::atomic::Ordering::Relaxed;

use super::object::Object;
use super::uapi::debug::DebugTrap;
use super::uapi::kfd::{self, AllocFlags, EventData, wait_result};
use super::{Buffer, Device, Driver, Node, Reservation, Result};

impl Buffer {
    /// Memory of the kind that `flags` names, mapped to no GPU. It is read-only unless they say otherwise.
    pub fn with_flags(
        driver: &'static Driver,
        device: &'static Device,
        near: &Node,
        mut range: Reservation,
        flags: AllocFlags,
    ) -> Result<Self> {
        let mut flags = driver.with_cache_policy(flags);
        let cpu_access = !flags.contains(AllocFlags::VRAM) || flags.contains(AllocFlags::PUBLIC);
        let settings = &driver.settings;
        if flags.contains(AllocFlags::VRAM) && settings.zero_framebuffer
            || flags.contains(AllocFlags::USERPTR) && !settings.userptr_for_paged_memory
        {
            flags -= AllocFlags::VRAM | AllocFlags::PUBLIC | AllocFlags::USERPTR;
            flags |= AllocFlags::GTT;
        }
        let paged = flags.contains(AllocFlags::USERPTR);
        if paged {
            range.back_with_pages(driver.numa_node(driver.nearest_cpu(near)))?;
        }
        let (object, offset) = Object::create_exactly(driver, device, range, flags)?;
        if paged {
            return Ok(Self::new(object));
        }
        // SAFETY: the kernel gave this offset for the object.
        unsafe { Self::through_file(object, &device.render, offset, cpu_access) }
    }
}

impl Device {
    /// The descriptor whose address space the GPU's queues use.
    pub fn render_descriptor(&self) -> i32 {
        self.render.descriptor()
    }
}

impl Driver {
    pub fn set_event(&self, event_id: u32) -> Result<()> {
        self.kfd.call(kfd::SetEvent { event_id, pad: 0 }).map(drop)
    }

    pub fn reset_event(&self, event_id: u32) -> Result<()> {
        self.kfd
            .call(kfd::ResetEvent { event_id, pad: 0 })
            .map(drop)
    }

    /// Returns whether any of the events fired, or with `for_all` each, within `milliseconds`.
    pub fn wait_for_events(
        &self,
        entries: &mut [EventData],
        for_all: bool,
        milliseconds: u32,
    ) -> Result<bool> {
        // SAFETY: the kernel reads and writes the entries, and follows no address in them.
        let reply = unsafe {
            self.kfd.call_with_addresses(kfd::WaitEvents {
                events_ptr: entries.as_mut_ptr() as u64,
                num_events: entries.len() as u32,
                wait_for_all: for_all.into(),
                timeout: milliseconds,
                ..Default::default()
            })
        }?;
        Ok(reply.wait_result == wait_result::COMPLETE)
    }

    /// Sets the mode of retryable page faults unless `mode` is negative, and returns it.
    pub fn set_xnack_mode(&self, mode: i32) -> Result<i32> {
        Ok(self
            .kfd
            .call(kfd::SetXnackMode {
                xnack_enabled: mode,
            })?
            .xnack_enabled)
    }

    /// Announces a runtime of the client's own, and returns the kernel's capabilities.
    pub fn enable_client_runtime(&self, r_debug: usize, save_ttmps: bool) -> Result<u32> {
        let capabilities = self.announce_runtime(r_debug, save_ttmps)?;
        self.enabled_by_client.store(true, Relaxed);
        Ok(capabilities)
    }

    pub fn disable_client_runtime(&self) -> Result<()> {
        self.kfd.call(kfd::RuntimeEnable::default())?;
        self.enabled_by_client.store(false, Relaxed);
        Ok(())
    }

    /// Makes a debugger's request as it is, and returns the kernel's count of queues, or zero.
    ///
    /// # Safety
    /// The addresses in the request must be fit for its operation.
    pub unsafe fn debug_trap(&self, request: &mut DebugTrap) -> Result<i32> {
        // SAFETY: the caller's promise.
        unsafe { self.kfd.call_in_place(request) }
    }

    /// Fills as much of the two tables as the GPU has entries for.
    pub fn tile_config(
        &self,
        device: &Device,
        modes: &mut [u32],
        macro_modes: &mut [u32],
    ) -> Result<kfd::GetTileConfig> {
        // SAFETY: each table has the length that is given for it.
        unsafe {
            self.kfd.call_with_addresses(kfd::GetTileConfig {
                tile_config_ptr: modes.as_mut_ptr() as u64,
                macro_tile_config_ptr: macro_modes.as_mut_ptr() as u64,
                num_tile_configs: modes.len() as u32,
                num_macro_tile_configs: macro_modes.len() as u32,
                gpu_id: device.gpu_id,
                ..Default::default()
            })
        }
    }
}
