//! What debuggers and monitors use: the debug-trap ioctl, and the stream of SMI events.

use super::kfd::KFD;

pub mod trap_op {
    pub const ENABLE: u32 = 0;
    pub const DISABLE: u32 = 1;
    pub const SUSPEND_QUEUES: u32 = 6;
    pub const RESUME_QUEUES: u32 = 7;
    pub const QUEUE_SNAPSHOT: u32 = 13;
    pub const DEVICE_SNAPSHOT: u32 = 14;
}

/// The `runtime_state` of a runtime that has announced itself.
pub const RUNTIME_ENABLED: u32 = 1;

/// The exception bit of a queue that no debugger has seen. Such a queue cannot be suspended.
pub const QUEUE_NEW: u64 = 1 << 30;
/// Is added to the id of a queue that was not suspended or resumed.
pub const QUEUE_INVALID: u32 = 1 << 31;

/// The number that starts an event's line. Event `n` is asked for by bit `n - 1` of a word that the
/// client writes to its descriptor.
pub mod smi_event {
    pub const MIGRATE_START: u32 = 5;
    pub const MIGRATE_END: u32 = 6;
    pub const PAGE_FAULT_START: u32 = 7;
    pub const PAGE_FAULT_END: u32 = 8;
    pub const QUEUE_EVICTION: u32 = 9;
    pub const QUEUE_RESTORE: u32 = 10;
    pub const UNMAP_FROM_GPU: u32 = 11;
}

wire! {
    SmiEvents[8] = (IN_OUT, KFD, 0x1f, "SMI_EVENTS") {
        gpu_id: u32,
        anon_fd: u32,
    }

    /// The fields after `op` are a union. These are the snapshots', and others reuse them:
    ///
    /// | Operation | `exception_mask` | `array` | `count` | `size` |
    /// |---|---|---|---|---|
    /// | Enable | What to report | A [`RuntimeInfo`] | Its size | A descriptor to write to |
    /// | Suspend | What to clear | Queue ids | Their number | A grace period |
    /// | Resume | Queue ids | Their number | | |
    DebugTrap[32] = (IN_OUT, KFD, 0x26, "DBG_TRAP") {
        pid: u32,
        op: u32,
        exception_mask: u64,
        array: u64,
        count: u32,
        size: u32,
    }

    RuntimeInfo[16] {
        r_debug: u64,
        runtime_state: u32,
        ttmp_setup: u32,
    }

    QueueSnapshot[64] {
        exception_status: u64,
        ring_base_address: u64,
        write_pointer_address: u64,
        read_pointer_address: u64,
        ctx_save_restore_address: u64,
        queue_id: u32,
        gpu_id: u32,
        ring_size: u32,
        queue_type: u32,
        ctx_save_restore_area_size: u32,
        reserved: u32,
    }

    /// Newer kernels append to it. This much is what version 1 of a core dump's note holds.
    DeviceSnapshot[120] {
        exception_status: u64,
        /// The base and limit of LDS, of scratch, and of the GPU's address space.
        apertures: [u64; 6],
        gpu_id: u32,
        location_id: u32,
        vendor_id: u32,
        device_id: u32,
        revision_id: u32,
        subsystem_vendor_id: u32,
        subsystem_device_id: u32,
        fw_version: u32,
        gfx_target_version: u32,
        simd_count: u32,
        max_waves_per_simd: u32,
        array_count: u32,
        simd_arrays_per_engine: u32,
        num_xcc: u32,
        capability: u32,
        debug_prop: u32,
    }
}
