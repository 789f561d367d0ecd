//! The part of the debugger interface with which a process writes a core dump of itself.
//!
//! Exceptions are not recorded for the debugger: they go to the runtime as they otherwise would.

use super::memory::Pages;
use super::settings::GPUVM;
use super::{Device, Outcome, Process, Setup, refuse, require, user_array};
use crate::host;
use kfdsim_gpu::Format;
use libc::{EALREADY, EBADF, EINVAL, EPERM, c_int};
use rocr_uapi::debug::*;
use rocr_uapi::kfd::{AllocFlags, RuntimeEnable, queue_type, runtime_mode};
use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{Immutable, IntoBytes};

thread_local! {
    /// What the current ioctl returns if it succeeds. Only the debugger's calls return a count.
    pub static RETURN_VALUE: Cell<c_int> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Debug {
    enabled: AtomicBool,
    /// The last `RUNTIME_ENABLE` that succeeded.
    pub runtime: Mutex<RuntimeEnable>,
}

impl Debug {
    pub fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed)
    }
}

/// Fills the caller's array, whose entries may be older and shorter or newer and longer than `T`.
fn snapshot<T: IntoBytes + Immutable>(
    arguments: &mut DebugTrap,
    entries: impl ExactSizeIterator<Item = T>,
) -> Outcome {
    let (room, stride) = (arguments.count as usize, u64::from(arguments.size));
    arguments.count = entries.len() as u32;
    arguments.size = arguments.size.min(size_of::<T>() as u32);
    let size = arguments.size as usize;
    (0..)
        .zip(entries.take(room))
        .try_for_each(|(index, entry)| {
            // SAFETY: the caller of the ioctl gave `room` entries of `stride` bytes.
            unsafe { user_array(arguments.array + index * stride, size) }
                .map(|place| place.copy_from_slice(&entry.as_bytes()[..size]))
        })
}

/// The properties of a GPU's node, as sysfs has them.
fn properties(device: &Device) -> HashMap<String, u64> {
    let root = crate::host::root().expect("a process has a machine");
    let nodes = std::fs::read_dir(root.join("sys/class/kfd/kfd/topology/nodes"));
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let mut nodes = nodes.into_iter().flatten().flatten().map(|it| it.path());
    let node = nodes.find(|node| read(node.join("gpu_id")).trim().parse() == Ok(device.gpu.gpu_id));
    let text = node.map_or(String::new(), |node| read(node.join("properties")));
    let parse = |line: &str| {
        let (name, value) = line.split_once(' ')?;
        Some((name.to_owned(), value.trim().parse().ok()?))
    };
    text.lines().filter_map(parse).collect()
}

fn describe(device: &Device) -> DeviceSnapshot {
    let (gpu, properties) = (&device.gpu, properties(device));
    let property = |name: &str| properties.get(name).map_or(0, |value| *value as u32);
    let (lds, scratch, window) = (Setup::LDS_APERTURE, Setup::SCRATCH_APERTURE, 0xffff_ffff);
    DeviceSnapshot {
        exception_status: 0,
        apertures: [
            lds,
            lds | window,
            scratch,
            scratch | window,
            GPUVM.start,
            GPUVM.end - 1,
        ],
        gpu_id: gpu.gpu_id,
        location_id: property("location_id"),
        vendor_id: property("vendor_id"),
        device_id: gpu.device_id,
        revision_id: 0,
        subsystem_vendor_id: property("vendor_id"),
        subsystem_device_id: gpu.device_id,
        fw_version: gpu.firmware,
        gfx_target_version: gpu.version,
        simd_count: property("simd_count"),
        max_waves_per_simd: property("max_waves_per_simd"),
        // sysfs multiplies it by the number of XCCs.
        array_count: property("array_count") / gpu.xccs,
        simd_arrays_per_engine: gpu.arrays_per_engine,
        num_xcc: gpu.xccs,
        capability: property("capability"),
        debug_prop: property("debug_prop"),
    }
}

impl Process {
    pub(super) fn debug_trap(&self, arguments: &mut DebugTrap) -> Outcome {
        if arguments.pid != self.pid {
            return self.unsimulated("debugging another process", EPERM);
        }
        require(
            arguments.op == trap_op::ENABLE || self.debug.is_enabled(),
            EINVAL,
            "debugging is not enabled",
        )?;
        let clear = arguments.exception_mask;
        match arguments.op {
            trap_op::ENABLE => self.enable_debugging(arguments),
            trap_op::DISABLE => {
                for queue in self.all_queues() {
                    queue.hardware.hold_for_debugger(false);
                    queue.exceptions.store(0, Relaxed);
                }
                self.debug.enabled.store(false, Relaxed);
                Ok(())
            }
            trap_op::SUSPEND_QUEUES => {
                self.hold_queues(arguments.array, arguments.count, Some(clear))
            }
            trap_op::RESUME_QUEUES => self.hold_queues(clear, arguments.array as u32, None),
            trap_op::QUEUE_SNAPSHOT => {
                require(arguments.size != 0, EINVAL, "an entry has no size")?;
                let queues = self.all_queues();
                let entries = queues.iter().map(|queue| QueueSnapshot {
                    exception_status: queue.exceptions.fetch_and(!clear, Relaxed),
                    ring_base_address: queue.arguments.ring_base_address,
                    write_pointer_address: queue.arguments.write_pointer_address,
                    read_pointer_address: queue.arguments.read_pointer_address,
                    ctx_save_restore_address: queue.arguments.ctx_save_restore_address,
                    queue_id: queue.arguments.queue_id,
                    gpu_id: queue.arguments.gpu_id,
                    ring_size: queue.arguments.ring_size,
                    queue_type: match queue.hardware.setup.format {
                        Format::Sdma { engine } if engine < queue.device.gpu.sdma_engines => {
                            queue_type::SDMA
                        }
                        Format::Sdma { .. } => queue_type::SDMA_XGMI,
                        _ => queue.arguments.queue_type,
                    },
                    ctx_save_restore_area_size: queue.arguments.ctx_save_restore_size,
                    reserved: 0,
                });
                snapshot(arguments, entries)
            }
            trap_op::DEVICE_SNAPSHOT => {
                require(arguments.array != 0, EINVAL, "the array is null")?;
                snapshot(arguments, self.devices.iter().map(describe))
            }
            op @ ..trap_op::DEVICE_SNAPSHOT => {
                self.unsimulated(&format!("operation {op} of DBG_TRAP"), EINVAL)
            }
            _ => Err(refuse(EINVAL, "the operation is unknown")),
        }
    }

    fn enable_debugging(&self, arguments: &mut DebugTrap) -> Outcome {
        require(!self.debug.is_enabled(), EALREADY, "debugging is enabled")?;
        let is_open = host::status(arguments.size as c_int).is_some();
        require(is_open, EBADF, "the descriptor is not open")?;
        let runtime = *self.debug.runtime.lock().unwrap();
        let info = RuntimeInfo {
            r_debug: runtime.r_debug,
            runtime_state: self.runtime_enabled.load(Relaxed).into(),
            ttmp_setup: (runtime.mode_mask & runtime_mode::TTMP_SAVE != 0).into(),
        };
        let size = size_of_val(&info).min(arguments.count as usize);
        // SAFETY: the caller of the ioctl gave `count` bytes.
        unsafe { user_array(arguments.array, size) }?.copy_from_slice(&info.as_bytes()[..size]);
        arguments.count = size_of_val(&info) as u32;
        self.debug.enabled.store(true, Relaxed);
        Ok(())
    }

    /// Suspends the listed queues and clears `clear` from their exceptions, or without it resumes them.
    fn hold_queues(&self, array: u64, count: u32, clear: Option<u64>) -> Outcome {
        let has_runtime = self.runtime_enabled.load(Relaxed);
        require(has_runtime, EPERM, "the runtime is not enabled")?;
        // SAFETY: the caller of the ioctl gave `count` ids.
        let ids: &mut [u32] = unsafe { user_array(array, count as usize) }?;
        let queues = self.all_queues();
        for id in ids {
            let found = queues.iter().find(|it| it.arguments.queue_id == *id);
            match found.filter(|it| clear.is_none() || it.exceptions.load(Relaxed) & QUEUE_NEW == 0)
            {
                Some(queue) => {
                    queue.hardware.hold_for_debugger(clear.is_some());
                    queue.exceptions.fetch_and(!clear.unwrap_or(0), Relaxed);
                    RETURN_VALUE.set(RETURN_VALUE.get() + 1);
                }
                None => *id |= QUEUE_INVALID,
            }
        }
        Ok(())
    }

    /// A copy of `/proc/self/maps` in which VRAM and GTT are mappings of render nodes, which is how
    /// a runtime finds what to dump.
    pub fn disguised_maps(&self) -> Option<PathBuf> {
        let maps = std::fs::read("/proc/thread-self/maps").ok()?;
        let memory = self.memory.read().unwrap();
        let minors: HashMap<String, u32> = (memory.objects.values())
            .filter(|object| matches!(object.pages, Pages::Owned(_)) && !object.imported)
            .filter(|object| object.flags.intersects(AllocFlags::VRAM | AllocFlags::GTT))
            .map(|it| {
                (
                    format!("{:08x}", it.address),
                    self.devices[it.owner].gpu.render_minor,
                )
            })
            .collect();
        let renamed = |line: &[u8]| {
            let fields = str::from_utf8(line)
                .ok()?
                .split_once("/memfd:kfdsim-memory")?
                .0;
            let minor = minors.get(fields.split_once('-')?.0)?;
            Some(format!("{fields}/dev/dri/renderD{minor}\n").into_bytes())
        };
        let lines = maps.split_inclusive(|&byte| byte == b'\n');
        let text: Vec<u8> = lines
            .flat_map(|line| renamed(line).unwrap_or_else(|| line.to_vec()))
            .collect();
        let path = crate::host::root()?.join(format!("maps-{}", nix::unistd::gettid()));
        // An earlier copy may still be being read.
        let _ = std::fs::remove_file(&path);
        std::fs::write(&path, text).ok().map(|()| path)
    }
}
