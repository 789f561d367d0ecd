//! What the kernel tells debuggers and monitors.

use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use zerocopy::{FromZeros, IntoBytes};

use super::uapi::debug::*;
use super::{Device, Driver, Error, Result, lock};

/// The process as a debugger would see it.
pub struct Snapshot {
    pub kfd_version: [u32; 2],
    pub runtime: RuntimeInfo,
    pub devices: Vec<DeviceSnapshot>,
    pub queues: Vec<QueueSnapshot>,
}

/// The process attached to itself as its debugger. Its queues resume when this is dropped.
struct Attachment<'a>(&'a Driver);

impl Drop for Attachment<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.stop_debugging() {
            log::warn!("{error}; the queues stay suspended");
        }
    }
}

impl Driver {
    /// Gives the count that the kernel replies with.
    ///
    /// # Safety
    /// `op` must take an array of `T`, or none.
    unsafe fn debug_call<T: IntoBytes>(
        &self,
        op: u32,
        clear: u64,
        array: &mut [T],
        size: u32,
    ) -> Result<usize> {
        // SAFETY: the caller's promise, and the array has that many entries.
        let reply = unsafe {
            self.kfd.call_with_addresses(DebugTrap {
                pid: std::process::id(),
                op,
                exception_mask: clear,
                array: array.as_mut_ptr() as u64,
                count: array.len() as u32,
                size,
            })
        }?;
        Ok(reply.count as usize)
    }

    /// # Safety
    /// `op` must fill an array of `T`.
    unsafe fn debug_list<T: IntoBytes + FromZeros + Clone>(
        &self,
        op: u32,
        clear: u64,
    ) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        loop {
            // SAFETY: the caller's promise.
            let count = unsafe { self.debug_call(op, clear, &mut entries, size_of::<T>() as u32) }?;
            let is_whole = count <= entries.len();
            entries.resize(count, T::new_zeroed());
            if is_whole {
                return Ok(entries);
            }
        }
    }

    /// Makes the process its own debugger.
    pub fn debug_self(&self) -> Result<RuntimeInfo> {
        let mut runtime = RuntimeInfo::default();
        // SAFETY: the kernel writes at most `count` bytes, to `runtime`.
        unsafe {
            self.kfd.call_with_addresses(DebugTrap {
                pid: std::process::id(),
                op: trap_op::ENABLE,
                exception_mask: 0,
                array: &raw mut runtime as u64,
                count: size_of::<RuntimeInfo>() as u32,
                // No exception is asked for, so nothing is ever written to it.
                size: self.kfd.descriptor() as u32,
            })
        }?;
        Ok(runtime)
    }

    pub fn stop_debugging(&self) -> Result<()> {
        // SAFETY: the operation takes no array.
        unsafe { self.debug_call::<u8>(trap_op::DISABLE, 0, &mut [], 0) }.map(drop)
    }

    pub fn device_snapshots(&self) -> Result<Vec<DeviceSnapshot>> {
        // SAFETY: the operation fills an array of these.
        unsafe { self.debug_list(trap_op::DEVICE_SNAPSHOT, 0) }
    }

    pub fn queue_snapshots(&self) -> Result<Vec<QueueSnapshot>> {
        // SAFETY: the operation fills an array of these.
        unsafe { self.debug_list(trap_op::QUEUE_SNAPSHOT, QUEUE_NEW) }
    }

    /// Suspends every queue, which puts its waves in its context-save area, and lists them.
    pub fn suspend_queues(&self) -> Result<Vec<QueueSnapshot>> {
        let queues = self.queue_snapshots()?;
        let mut ids: Vec<u32> = queues.iter().map(|queue| queue.queue_id).collect();
        // SAFETY: the operation takes an array of ids.
        unsafe { self.debug_call(trap_op::SUSPEND_QUEUES, QUEUE_NEW, &mut ids, 0) }?;
        self.queue_snapshots()
    }

    fn snapshot(&self, runtime: RuntimeInfo, queues: Vec<QueueSnapshot>) -> Result<Snapshot> {
        Ok(Snapshot {
            kfd_version: [1, self.minor_version()],
            runtime,
            devices: self.device_snapshots()?,
            queues,
        })
    }

    /// Runs `inspect` with every queue off the hardware.
    ///
    /// If the process has a debugger, suspending queues and clearing their exceptions are for it
    /// alone. Then `set_running` must take the queues off, and put them back.
    pub fn while_suspended<T>(
        &self,
        set_running: impl Fn(bool),
        inspect: impl FnOnce(&Snapshot) -> T,
    ) -> Result<T> {
        match self.debug_self() {
            Err(error) if error.errno() == Some(libc::EALREADY) => {
                // SAFETY: the operation fills an array of these.
                let queues = unsafe { self.debug_list(trap_op::QUEUE_SNAPSHOT, 0) }?;
                let snapshot = self.snapshot(*lock(&self.announced), queues)?;
                set_running(false);
                let outcome = inspect(&snapshot);
                set_running(true);
                Ok(outcome)
            }
            attached => {
                let (runtime, _attachment) = (attached?, Attachment(self));
                Ok(inspect(&self.snapshot(runtime, self.suspend_queues()?)?))
            }
        }
    }

    /// A stream of lines, one for each of these events on the GPU. Reading it never blocks.
    pub fn smi_events(&self, device: &Device, events: impl Iterator<Item = u32>) -> Result<File> {
        let reply = self.kfd.call(SmiEvents {
            gpu_id: device.gpu_id,
            anon_fd: 0,
        })?;
        // SAFETY: the kernel has just opened the descriptor for this call.
        let mut stream = unsafe { File::from_raw_fd(reply.anon_fd as i32) };
        // It fails only for a closed descriptor.
        let _ = fcntl(&stream, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
        let mask: u64 = events.map(|event| 1 << (event - 1)).sum();
        let call = "choosing SMI events";
        (stream.write_all(mask.as_bytes())).map_err(|source| Error::Call { call, source })?;
        Ok(stream)
    }
}
