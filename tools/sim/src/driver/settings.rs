//! The ioctls that query or set up a process and its GPUs.

use super::node::{Node, OpenNode};
use super::{AFTER_LINUX_6_1, Outcome, Process, refuse, require, user_array};
use crate::host;
use kfdsim_gpu::TrapHandler;
use kfdsim_machine::PAGE;
use libc::{EBUSY, EEXIST, EINVAL, EPERM, ESRCH};
use nix::time::ClockId;
use rocr_uapi::kfd::*;
use std::sync::atomic::Ordering::Relaxed;

/// What a process has told one GPU, all of which must come before its first queue there.
#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub policy: Option<SetMemoryPolicy>,
    pub trap_handler: Option<TrapHandler>,
    pub scratch_base: u64,
}

impl Setup {
    pub const LDS_APERTURE: u64 = 1 << 48;
    pub const SCRATCH_APERTURE: u64 = 2 << 48;
}

/// The GPU addresses that a process may use.
pub const GPUVM: std::ops::Range<u64> = 0x1_0000..1 << 47;
/// Where Linux 6.1 keeps its own trap handler, with the process's addresses starting after it.
pub const OLD_TRAP_HANDLER: std::ops::Range<u64> = 2 * PAGE..4 * PAGE;

impl Process {
    pub(super) fn version(&self, arguments: &mut GetVersion) -> Outcome {
        *arguments = GetVersion {
            major_version: 1,
            minor_version: u32::from(self.settings.kfd_minor),
        };
        Ok(())
    }

    pub(super) fn apertures(&self, arguments: &mut GetProcessApertures) -> Outcome {
        let count = self.devices.len().min(arguments.num_of_nodes as usize);
        // SAFETY: the caller of the ioctl gave room for `num_of_nodes` entries.
        let entries = unsafe { user_array(arguments.apertures_ptr, count) }?;
        for (entry, device) in entries.iter_mut().zip(&self.devices) {
            *entry = DeviceApertures {
                lds_base: Setup::LDS_APERTURE,
                lds_limit: Setup::LDS_APERTURE | 0xffff_ffff,
                scratch_base: Setup::SCRATCH_APERTURE,
                scratch_limit: Setup::SCRATCH_APERTURE | 0xffff_ffff,
                gpuvm_base: if self.is_at_least(AFTER_LINUX_6_1) {
                    GPUVM.start
                } else {
                    OLD_TRAP_HANDLER.end
                },
                gpuvm_limit: GPUVM.end - 1,
                gpu_id: device.gpu.gpu_id,
                pad: 0,
            };
        }
        arguments.num_of_nodes = if count == 0 {
            self.devices.len()
        } else {
            count
        } as u32;
        Ok(())
    }

    pub(super) fn acquire_vm(&self, arguments: &mut AcquireVm) -> Outcome {
        let device = self.device(arguments.gpu_id)?;
        let file = host::status(arguments.drm_fd as i32);
        let file = file.ok_or(refuse(EINVAL, "the descriptor is not open"))?;
        require(
            device
                .vm
                .get()
                .is_none_or(|identity| *identity == file.st_ino),
            EBUSY,
            "the VM was acquired through another file",
        )?;
        let own_node = Node::Render {
            minor: device.gpu.render_minor,
        };
        let open = OpenNode::of(arguments.drm_fd as i32).filter(|open| open.node == own_node);
        let open = open.ok_or(refuse(
            EINVAL,
            "the descriptor is not this GPU's render node",
        ))?;
        require(
            open.opener == self.pid,
            EINVAL,
            "the render node's VM belongs to another process",
        )?;
        let acquired = *device.vm.get_or_init(|| {
            self.expect_awake(device, "ACQUIRE_VM builds page tables on it");
            open.identity
        });
        require(
            acquired == open.identity,
            EBUSY,
            "the VM was acquired through another open of the render node",
        )
    }

    pub(super) fn clock_counters(&self, arguments: &mut GetClockCounters) -> Outcome {
        arguments.gpu_clock_counter = self
            .device(arguments.gpu_id)
            .map_or(0, |device| host::gpu_clock(device.index));
        arguments.cpu_clock_counter = host::nanoseconds(ClockId::CLOCK_MONOTONIC_RAW);
        arguments.system_clock_counter = host::nanoseconds(ClockId::CLOCK_BOOTTIME);
        arguments.system_clock_freq = 1_000_000_000;
        Ok(())
    }

    /// From gfx9 on there are no tile-mode tables.
    pub(super) fn tile_config(&self, arguments: &mut GetTileConfig) -> Outcome {
        arguments.gb_addr_config = self.device(arguments.gpu_id)?.address_config();
        (arguments.num_tile_configs, arguments.num_macro_tile_configs) = (0, 0);
        (arguments.num_banks, arguments.num_ranks) = (0, 0);
        Ok(())
    }

    pub(super) fn set_memory_policy(&self, arguments: &mut SetMemoryPolicy) -> Outcome {
        let known =
            arguments.default_policy.max(arguments.alternate_policy) <= cache_policy::NONCOHERENT;
        require(known, EINVAL, "the cache policy is unknown")?;
        self.bound_device(arguments.gpu_id, ESRCH)?
            .setup
            .lock()
            .unwrap()
            .policy = Some(*arguments);
        Ok(())
    }

    pub(super) fn set_scratch_base(&self, arguments: &mut SetScratchBackingVa) -> Outcome {
        let device = self.bound_device(arguments.gpu_id, libc::ENODEV)?;
        device.setup.lock().unwrap().scratch_base = arguments.va_addr << 16;
        Ok(())
    }

    pub(super) fn set_trap_handler(&self, arguments: &mut SetTrapHandler) -> Outcome {
        let handler = (arguments.tba_addr != 0).then_some(TrapHandler {
            tba: arguments.tba_addr,
            tma: arguments.tma_addr,
            is_first_level: false,
        });
        self.bound_device(arguments.gpu_id, ESRCH)?
            .setup
            .lock()
            .unwrap()
            .trap_handler = handler;
        Ok(())
    }

    pub(super) fn set_xnack_mode(&self, arguments: &mut SetXnackMode) -> Outcome {
        self.require_svm()?;
        if arguments.xnack_enabled < 0 {
            arguments.xnack_enabled = self.xnack.load(Relaxed).into();
            return Ok(());
        }
        require(
            self.queues.lock().unwrap().len() == 0,
            EBUSY,
            "the process has queues",
        )?;
        let enable = arguments.xnack_enabled != 0;
        let supported = self
            .devices
            .iter()
            .all(|device| matches!(device.gpu.version, 90010..100000 | 120500..));
        require(supported || !enable, EPERM, "a GPU cannot retry faults")?;
        self.xnack.store(enable, Relaxed);
        Ok(())
    }

    pub(super) fn runtime_enable(&self, arguments: &mut RuntimeEnable) -> Outcome {
        let enable = arguments.mode_mask & runtime_mode::ENABLE != 0;
        if enable {
            require(
                !self.runtime_enabled.load(Relaxed),
                EBUSY,
                "the runtime is already enabled",
            )?;
            require(
                self.queues.lock().unwrap().len() == 0,
                EEXIST,
                "the process has queues",
            )?;
            self.call_every_mes("RUNTIME_ENABLE");
            self.ever_enabled.store(true, Relaxed);
            self.code_objects.use_list_at(arguments.r_debug);
        }
        *self.debug.runtime.lock().unwrap() = *arguments;
        self.runtime_enabled.store(enable, Relaxed);
        Ok(())
    }
}
