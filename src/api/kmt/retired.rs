//! Calls that no supported GPU or kernel can serve. Programs still link to them.

use super::prelude::*;

/// Checks the node as the call once did, and then refuses it.
fn refuse(node: u32, status: HSAKMT_STATUS) -> Done {
    session()?.node(node).and(Err(status))
}

thunk_entry_points!(
    /// Not implemented: only gfx7 had a choice. The flags of each allocation decide.
    fn hsaKmtSetMemoryPolicy(
        node: u32,
        _default_policy: u32,
        _alternate_policy: u32,
        _alternate_start: *mut c_void,
        _alternate_size: u64,
    ) -> Done {
        refuse(node, HSAKMT_STATUS_NOT_IMPLEMENTED)
    }

    /// Not implemented: the kernel does not tell a process where its queues run.
    fn hsaKmtReportQueue(_queue: HSA_QUEUEID, _report: *mut HsaQueueReport) -> Done {
        Err(HSAKMT_STATUS_NOT_IMPLEMENTED)
    }

    /// Not implemented: share the memory instead.
    fn hsaKmtProcessVMRead(
        _pid: u32,
        _local: *mut HsaMemoryRange,
        _local_count: u64,
        _remote: *mut HsaMemoryRange,
        _remote_count: u64,
        _copied: *mut u64,
    ) -> Done {
        Err(HSAKMT_STATUS_NOT_IMPLEMENTED)
    }

    /// Not implemented: share the memory instead.
    fn hsaKmtProcessVMWrite(
        _pid: u32,
        _local: *mut HsaMemoryRange,
        _local_count: u64,
        _remote: *mut HsaMemoryRange,
        _remote_count: u64,
        _copied: *mut u64,
    ) -> Done {
        Err(HSAKMT_STATUS_NOT_IMPLEMENTED)
    }

    /// Not implemented: use `hsaKmtRegisterGraphicsHandleToNodes`.
    fn hsaKmtMapGraphicHandle(
        _node: u32,
        _device: u64,
        _resource: u64,
        _offset: u64,
        _size: u64,
        _address: *mut u64,
    ) -> Done {
        Err(HSAKMT_STATUS_NOT_IMPLEMENTED)
    }

    /// The same as `hsaKmtUnmapMemoryToGPU`.
    fn hsaKmtUnmapGraphicHandle(_node: u32, address: u64, _size: u64) -> Done {
        // SAFETY: the client has finished with it.
        unsafe { session()?.unmap(address as usize) }
    }

    /// Not supported: this and the next three are the debugger of gfx7 and gfx8. Use `hsaKmtDebugTrapIoctl`.
    fn hsaKmtDbgRegister(node: u32) -> Done {
        refuse(node, HSAKMT_STATUS_NOT_SUPPORTED)
    }

    fn hsaKmtDbgUnregister(node: u32) -> Done {
        refuse(node, HSAKMT_STATUS_NOT_SUPPORTED)
    }

    fn hsaKmtDbgWavefrontControl(
        node: u32,
        _operation: HSA_DBG_WAVEOP,
        _mode: HSA_DBG_WAVEMODE,
        _trap: u32,
        _message: *mut HsaDbgWaveMessage,
    ) -> Done {
        refuse(node, HSAKMT_STATUS_NOT_SUPPORTED)
    }

    fn hsaKmtDbgAddressWatch(
        node: u32,
        _count: u32,
        _modes: *mut HSA_DBG_WATCH_MODE,
        _addresses: *mut *mut c_void,
        _masks: *mut u64,
        _events: *mut *mut HsaEvent,
    ) -> Done {
        refuse(node, HSAKMT_STATUS_NOT_SUPPORTED)
    }

    /// Not supported: this and the next are for a thunk that is built with AddressSanitizer.
    fn hsaKmtReplaceAsanHeaderPage(_address: *mut c_void) -> Done {
        Err(HSAKMT_STATUS_NOT_SUPPORTED)
    }

    fn hsaKmtReturnAsanHeaderPage(_address: *mut c_void) -> Done {
        Err(HSAKMT_STATUS_NOT_SUPPORTED)
    }
);
