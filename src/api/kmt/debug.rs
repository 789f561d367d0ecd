//! What debuggers and monitors use.

use std::os::fd::IntoRawFd;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{Immutable, IntoBytes};

use super::prelude::*;
use super::queue::kernel_id;
use crate::thunk::uapi::debug::{DebugTrap, trap_op};

const SINCE: u32 = 13;

fn with_runtime_support() -> Result<&'static Session> {
    let session = session()?;
    ensure!(
        session.driver.can_enable_runtime(),
        HSAKMT_STATUS_NOT_SUPPORTED
    );
    Ok(session)
}

/// Gives the caller a copy of `entries` to `free`, and the size of one.
fn hand_over<T: IntoBytes + Immutable>(
    entries: &[T],
    data: Out<*mut c_void>,
    entry_size: Out<u32>,
) -> Done {
    data.check().and(entry_size.put(size_of::<T>() as u32))?;
    let bytes = entries.as_bytes();
    // SAFETY: `malloc` has no preconditions.
    let copy = unsafe { libc::malloc(bytes.len().max(1)) };
    ensure!(!copy.is_null(), HSAKMT_STATUS_NO_MEMORY);
    // SAFETY: the block is new, and has room for the bytes.
    unsafe {
        copy.cast::<u8>()
            .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
    };
    Ok(data.put(copy)?)
}

/// Writes the kernel's ids of `queues` into the array that a request to suspend or resume names.
///
/// # Safety
/// `queues` and that array must each have as many entries as the request says.
unsafe fn fill_in_queues(request: &DebugTrap, queues: *mut HSA_QUEUEID) -> Done {
    let (array, count) = match request.op {
        trap_op::SUSPEND_QUEUES => (request.array, request.count),
        trap_op::RESUME_QUEUES => (request.exception_mask, request.array as u32),
        _ => return Err(INVALID),
    };
    // SAFETY: the caller's promise.
    let ids = unsafe { reads(&queues, count) }
        .slice()?
        .iter()
        .map(|queue| kernel_id(*queue));
    let ids: Vec<u32> = ids.collect::<Result<_>>()?;
    ensure!(array != 0, INVALID);
    // SAFETY: the caller's request names an array of `count` ids.
    unsafe { (array as *mut u32).copy_from_nonoverlapping(ids.as_ptr(), ids.len()) };
    Ok(())
}

thunk_entry_points!(
    /// Succeeds if the kernel and every GPU's firmware allow `hsaKmtRuntimeEnable`.
    fn hsaKmtCheckRuntimeDebugSupport() -> Done {
        with_runtime_support().map(drop)
    }

    /// Turns queue exceptions on, and tells any debugger. It must come before the first queue.
    fn hsaKmtRuntimeEnable(r_debug: *mut c_void, save_ttmps: bool) -> Done {
        let session = with_runtime_support()?;
        let enabled = session
            .driver
            .enable_client_runtime(r_debug as usize, save_ttmps);
        let capabilities =
            enabled.map_err(by_errno(&[(libc::EBUSY, HSAKMT_STATUS_UNAVAILABLE)]))?;
        session.runtime_capabilities.store(capabilities, Relaxed);
        Ok(())
    }

    fn hsaKmtRuntimeDisable() -> Done {
        Ok(with_runtime_support()?.driver.disable_client_runtime()?)
    }

    /// What the kernel replied to `hsaKmtRuntimeEnable`.
    fn hsaKmtGetRuntimeCapabilities(capabilities: Out<u32>) -> Done {
        Ok(capabilities.put(session()?.runtime_capabilities.load(Relaxed))?)
    }

    /// Makes the process its own debugger. The caller frees the `kfd_runtime_info`.
    fn hsaKmtDbgEnable(runtime_info: Out<*mut c_void>, size: Out<u32>) -> Done {
        let driver = session()?.since(SINCE)?.driver;
        runtime_info.check().and(size.check())?;
        hand_over(&[driver.debug_self()?], runtime_info, size)
    }

    fn hsaKmtDbgDisable() -> Done {
        Ok(session()?.since(SINCE)?.driver.stop_debugging()?)
    }

    /// An array of `kfd_dbg_device_info_entry`, which the caller frees.
    fn hsaKmtDbgGetDeviceData(
        data: Out<*mut c_void>,
        count: Out<u32>,
        entry_size: Out<u32>,
    ) -> Done {
        let driver = session()?.since(SINCE)?.driver;
        let devices = driver.device_snapshots()?;
        count.put(devices.len() as u32)?;
        hand_over(&devices, data, entry_size)
    }

    /// An array of `kfd_queue_snapshot_entry`, which the caller frees.
    fn hsaKmtDbgGetQueueData(
        data: Out<*mut c_void>,
        count: Out<u32>,
        entry_size: Out<u32>,
        suspend: bool,
    ) -> Done {
        let driver = session()?.since(SINCE)?.driver;
        let queues = match suspend {
            true => driver.suspend_queues()?,
            false => driver.queue_snapshots()?,
        };
        count.put(queues.len() as u32)?;
        hand_over(&queues, data, entry_size)
    }

    /// Makes the kernel's debug-trap call. Unless null, `queues` fills the array of a request to
    /// suspend or resume, and `result` gets what the ioctl returned.
    fn hsaKmtDebugTrapIoctl(
        arguments: *mut kfd_ioctl_dbg_trap_args,
        queues: *mut HSA_QUEUEID,
        result: Out<u64>,
    ) -> Done {
        let session = session()?;
        // SAFETY: the caller's structure is null or has this layout, and is the call's to change.
        let request = unsafe { arguments.cast::<DebugTrap>().as_mut() }.ok_or(INVALID)?;
        if !queues.is_null() {
            // SAFETY: the client's arrays are as long as its request says.
            unsafe { fill_in_queues(request, queues) }?;
        }
        // SAFETY: the client answers for the addresses in its request.
        let outcome = unsafe { session.driver.debug_trap(request) };
        result.offer(*outcome.as_ref().unwrap_or(&-1) as u64);
        Ok(outcome.map(drop)?)
    }

    /// A stream of the GPU's events, which the caller closes. Write a mask to it to choose them.
    fn hsaKmtOpenSMI(node: u32, stream: Out<c_int>) -> Done {
        let session = session()?;
        stream.check()?;
        let opened = session
            .driver
            .smi_events(session.gpu(node)?, std::iter::empty())?;
        Ok(stream.put(opened.into_raw_fd())?)
    }
);
