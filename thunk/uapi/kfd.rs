//! The ioctls of `/dev/kfd`, and the bit fields of its sysfs topology.

use bitflags::bitflags;

/// The type byte of KFD's request numbers.
pub const KFD: u8 = b'K';

pub const MAX_QUEUE_PERCENTAGE: u32 = 100;
pub const MAX_QUEUE_PRIORITY: u32 = 15;
pub const MIN_QUEUE_RING_SIZE: u32 = 1024;
/// The number of 8-byte slots in the event page.
pub const SIGNAL_EVENT_LIMIT: u32 = 4096;
/// The value of [`WaitEvents::timeout`] that never expires.
pub const WAIT_FOREVER: u32 = u32::MAX;

pub mod queue_type {
    pub const COMPUTE: u32 = 0;
    pub const SDMA: u32 = 1;
    pub const COMPUTE_AQL: u32 = 2;
    pub const SDMA_XGMI: u32 = 3;
    /// Needs interface version 1.17.
    pub const SDMA_BY_ENGINE_ID: u32 = 4;
}

pub mod cache_policy {
    pub const COHERENT: u32 = 0;
    pub const NONCOHERENT: u32 = 1;
}

/// The bit of [`SetMemoryPolicy::misc_process_flag`] for precise matrix arithmetic.
pub const MFMA_HIGH_PRECISION: u32 = 1;

pub mod event_type {
    pub const SIGNAL: u32 = 0;
    pub const HW_EXCEPTION: u32 = 3;
    pub const DEBUG: u32 = 5;
    pub const MEMORY: u32 = 8;
}

pub mod wait_result {
    pub const COMPLETE: u32 = 0;
    pub const TIMEOUT: u32 = 1;
    pub const FAIL: u32 = 2;
}

/// Byte offsets in the remapped register page.
pub mod mmio {
    pub const HDP_MEM_FLUSH_CNTL: usize = 0;
    pub const HDP_REG_FLUSH_CNTL: usize = 4;
}

/// Bits of [`RuntimeEnable::mode_mask`].
pub mod runtime_mode {
    pub const ENABLE: u32 = 1;
    pub const TTMP_SAVE: u32 = 2;
}

/// Queue exception codes. Code `n` sets bit `n - 1` at [`ContextSaveHeader::err_payload_addr`].
pub mod exception {
    pub const WAVE_ABORT: u32 = 1;
    pub const WAVE_TRAP: u32 = 2;
    pub const WAVE_MATH_ERROR: u32 = 3;
    pub const WAVE_ILLEGAL_INSTRUCTION: u32 = 4;
    pub const WAVE_MEMORY_VIOLATION: u32 = 5;
    pub const WAVE_APERTURE_VIOLATION: u32 = 6;
    pub const PACKET_DIM_INVALID: u32 = 16;
    pub const PACKET_GROUP_SEGMENT_SIZE_INVALID: u32 = 17;
    pub const PACKET_CODE_INVALID: u32 = 18;
    pub const PACKET_RESERVED: u32 = 19;
    pub const PACKET_UNSUPPORTED: u32 = 20;
    pub const PACKET_WORK_GROUP_SIZE_INVALID: u32 = 21;
    pub const PACKET_REGISTER_INVALID: u32 = 22;
    pub const PACKET_VENDOR_UNSUPPORTED: u32 = 23;
    pub const PREEMPTION_ERROR: u32 = 30;
}

/// Operations, attribute types and locations of [`Svm`].
pub mod svm {
    pub const OP_SET_ATTR: u32 = 0;
    pub const OP_GET_ATTR: u32 = 1;

    pub const ATTR_PREFERRED_LOC: u32 = 0;
    pub const ATTR_PREFETCH_LOC: u32 = 1;
    pub const ATTR_ACCESS: u32 = 2;
    pub const ATTR_ACCESS_IN_PLACE: u32 = 3;
    pub const ATTR_NO_ACCESS: u32 = 4;
    pub const ATTR_SET_FLAGS: u32 = 5;
    pub const ATTR_CLR_FLAGS: u32 = 6;
    pub const ATTR_GRANULARITY: u32 = 7;

    pub const LOCATION_SYSMEM: u32 = 0;
    pub const LOCATION_UNDEFINED: u32 = u32::MAX;
}

/// The `heap_type` of a memory bank.
pub mod heap_type {
    pub const SYSTEM: u32 = 0;
    pub const FB_PUBLIC: u32 = 1;
    pub const FB_PRIVATE: u32 = 2;
}

/// The `type` of an IO link.
pub mod link_type {
    pub const HYPERTRANSPORT: u32 = 1;
    pub const PCIE: u32 = 2;
    pub const QPI: u32 = 5;
    pub const INFINIBAND: u32 = 9;
    pub const XGMI: u32 = 11;
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AllocFlags: u32 {
        const VRAM = 1 << 0;
        const GTT = 1 << 1;
        const USERPTR = 1 << 2;
        const DOORBELL = 1 << 3;
        const MMIO_REMAP = 1 << 4;
        const CONTIGUOUS = 1 << 23;
        const EXT_COHERENT = 1 << 24;
        const UNCACHED = 1 << 25;
        const COHERENT = 1 << 26;
        const AQL_QUEUE_MEM = 1 << 27;
        const NO_SUBSTITUTE = 1 << 28;
        const PUBLIC = 1 << 29;
        const EXECUTABLE = 1 << 30;
        const WRITABLE = 1 << 31;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SvmFlags: u32 {
        const HOST_ACCESS = 0x01;
        const COHERENT = 0x02;
        const HIVE_LOCAL = 0x04;
        const GPU_RO = 0x08;
        const GPU_EXEC = 0x10;
        const GPU_READ_MOSTLY = 0x20;
        const GPU_ALWAYS_MAPPED = 0x40;
        const EXT_COHERENT = 0x80;
    }

    /// A node's `capability` property.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Capability: u32 {
        const HOT_PLUGGABLE = 0x1;
        const ATS_PRESENT = 0x2;
        const WATCH_POINTS = 0x80;
        const WATCH_POINTS_BITS_MASK = 0xf00;
        const DOORBELL_TYPE_MASK = 0x3000;
        const AQL_QUEUE_DOUBLE_MAP = 0x4000;
        const TRAP_DEBUG = 0x8000;
        const MEM_EDC = 0x10_0000;
        const RAS_EVENT_NOTIFY = 0x20_0000;
        const ASIC_REVISION_MASK = 0x3c0_0000;
        const SRAM_EDC = 0x400_0000;
        const SVM_API = 0x800_0000;
        const COHERENT_HOST_ACCESS = 0x1000_0000;
        const TRAP_DEBUG_FIRMWARE = 0x2000_0000;
        const PER_QUEUE_RESET = 0x8000_0000;
    }

    /// A GPU's `capability2`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Capability2: u32 {
        /// A wave waits out a page fault. The driver then refuses objects of a process's own pages,
        /// and does not keep shared pages mapped on request.
        const STALL_ON_RETRY_FAULT = 0x4;
    }

    /// The `type` of a cache.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct CacheType: u32 {
        const DATA = 1;
        const INSTRUCTION = 2;
        const CPU = 4;
        const COMPUTE_UNIT = 8;
    }

    /// The `flags` of an IO link.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct LinkFlags: u32 {
        const ENABLED = 1;
        const NON_COHERENT = 2;
        const NO_ATOMICS_32_BIT = 4;
        const NO_ATOMICS_64_BIT = 8;
        const NO_PEER_TO_PEER_DMA = 16;
    }
}

wire! {
    GetVersion[8] = (OUT, KFD, 0x01, "GET_VERSION") {
        major_version: u32,
        minor_version: u32,
    }

    CreateQueue[96] = (IN_OUT, KFD, 0x02, "CREATE_QUEUE") {
        ring_base_address: u64,
        write_pointer_address: u64,
        read_pointer_address: u64,
        /// The mmap offset of the GPU's doorbell pages, plus this queue's byte offset in them.
        doorbell_offset: u64,
        ring_size: u32,
        gpu_id: u32,
        queue_type: u32,
        queue_percentage: u32,
        queue_priority: u32,
        queue_id: u32,
        eop_buffer_address: u64,
        eop_buffer_size: u64,
        ctx_save_restore_address: u64,
        ctx_save_restore_size: u32,
        ctl_stack_size: u32,
        sdma_engine_id: u32,
        metadata_ring_size: u32,
    }

    DestroyQueue[8] = (IN_OUT, KFD, 0x03, "DESTROY_QUEUE") {
        queue_id: u32,
        pad: u32,
    }

    SetMemoryPolicy[32] = (IN, KFD, 0x04, "SET_MEMORY_POLICY") {
        alternate_aperture_base: u64,
        alternate_aperture_size: u64,
        gpu_id: u32,
        default_policy: u32,
        alternate_policy: u32,
        misc_process_flag: u32,
    }

    GetClockCounters[40] = (IN_OUT, KFD, 0x05, "GET_CLOCK_COUNTERS") {
        gpu_clock_counter: u64,
        /// `CLOCK_MONOTONIC_RAW`, in nanoseconds.
        cpu_clock_counter: u64,
        /// `CLOCK_BOOTTIME`, in nanoseconds.
        system_clock_counter: u64,
        system_clock_freq: u64,
        gpu_id: u32,
        pad: u32,
    }

    UpdateQueue[24] = (IN, KFD, 0x07, "UPDATE_QUEUE") {
        ring_base_address: u64,
        queue_id: u32,
        ring_size: u32,
        queue_percentage: u32,
        queue_priority: u32,
    }

    CreateEvent[32] = (IN_OUT, KFD, 0x08, "CREATE_EVENT") {
        /// In: the handle of the event page, the first time only. Out: its mmap offset.
        event_page_offset: u64,
        event_trigger_data: u32,
        event_type: u32,
        auto_reset: u32,
        node_id: u32,
        event_id: u32,
        event_slot_index: u32,
    }

    DestroyEvent[8] = (IN, KFD, 0x09, "DESTROY_EVENT") {
        event_id: u32,
        pad: u32,
    }

    SetEvent[8] = (IN, KFD, 0x0a, "SET_EVENT") {
        event_id: u32,
        pad: u32,
    }

    ResetEvent[8] = (IN, KFD, 0x0b, "RESET_EVENT") {
        event_id: u32,
        pad: u32,
    }

    WaitEvents[24] = (IN_OUT, KFD, 0x0c, "WAIT_EVENTS") {
        /// An array of [`EventData`].
        events_ptr: u64,
        num_events: u32,
        wait_for_all: u32,
        /// In milliseconds.
        timeout: u32,
        wait_result: u32,
    }

    EventData[48] {
        /// By the event's type: the last age seen in word 0, a [`MemoryException`] or a [`HwException`].
        payload: [u64; 4],
        kfd_event_data_ext: u64,
        event_id: u32,
        pad: u32,
    }

    MemoryException[32] {
        not_present: u32,
        read_only: u32,
        no_execute: u32,
        imprecise: u32,
        va: u64,
        gpu_id: u32,
        error_type: u32,
    }

    HwException[16] {
        reset_type: u32,
        reset_cause: u32,
        memory_lost: u32,
        gpu_id: u32,
    }

    SetScratchBackingVa[16] = (IN_OUT, KFD, 0x11, "SET_SCRATCH_BACKING_VA") {
        /// The address shifted right by 16.
        va_addr: u64,
        gpu_id: u32,
        pad: u32,
    }

    GetTileConfig[40] = (IN_OUT, KFD, 0x12, "GET_TILE_CONFIG") {
        tile_config_ptr: u64,
        macro_tile_config_ptr: u64,
        num_tile_configs: u32,
        num_macro_tile_configs: u32,
        gpu_id: u32,
        gb_addr_config: u32,
        num_banks: u32,
        num_ranks: u32,
    }

    SetTrapHandler[24] = (IN, KFD, 0x13, "SET_TRAP_HANDLER") {
        tba_addr: u64,
        tma_addr: u64,
        gpu_id: u32,
        pad: u32,
    }

    GetProcessApertures[16] = (IN_OUT, KFD, 0x14, "GET_PROCESS_APERTURES_NEW") {
        /// An array of [`DeviceApertures`].
        apertures_ptr: u64,
        /// Zero asks for the number of GPUs.
        num_of_nodes: u32,
        pad: u32,
    }

    DeviceApertures[56] {
        lds_base: u64,
        lds_limit: u64,
        scratch_base: u64,
        scratch_limit: u64,
        gpuvm_base: u64,
        gpuvm_limit: u64,
        gpu_id: u32,
        pad: u32,
    }

    AcquireVm[8] = (IN, KFD, 0x15, "ACQUIRE_VM") {
        drm_fd: u32,
        gpu_id: u32,
    }

    AllocMemory[40] = (IN_OUT, KFD, 0x16, "ALLOC_MEMORY_OF_GPU") {
        va_addr: u64,
        size: u64,
        handle: u64,
        /// In: the CPU address of a userptr. Out: the offset to mmap.
        mmap_offset: u64,
        gpu_id: u32,
        flags: u32,
    }

    FreeMemory[8] = (IN, KFD, 0x17, "FREE_MEMORY_OF_GPU") {
        handle: u64,
    }

    MapMemory[24] = (IN_OUT, KFD, 0x18, "MAP_MEMORY_TO_GPU") {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        n_success: u32,
    }

    UnmapMemory[24] = (IN_OUT, KFD, 0x19, "UNMAP_MEMORY_FROM_GPU") {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        n_success: u32,
    }

    SetCuMask[16] = (IN, KFD, 0x1a, "SET_CU_MASK") {
        queue_id: u32,
        /// In bits, a multiple of 32.
        num_cu_mask: u32,
        cu_mask_ptr: u64,
    }

    GetQueueWaveState[24] = (IN_OUT, KFD, 0x1b, "GET_QUEUE_WAVE_STATE") {
        /// The kernel copies the control stack here where the hardware keeps it elsewhere.
        ctl_stack_address: u64,
        ctl_stack_used_size: u32,
        save_area_used_size: u32,
        queue_id: u32,
        pad: u32,
    }

    GetDmabufInfo[32] = (IN_OUT, KFD, 0x1c, "GET_DMABUF_INFO") {
        size: u64,
        metadata_ptr: u64,
        metadata_size: u32,
        gpu_id: u32,
        flags: u32,
        dmabuf_fd: u32,
    }

    ImportDmabuf[24] = (IN_OUT, KFD, 0x1d, "IMPORT_DMABUF") {
        va_addr: u64,
        handle: u64,
        gpu_id: u32,
        dmabuf_fd: u32,
    }

    AllocQueueGws[16] = (IN_OUT, KFD, 0x1e, "ALLOC_QUEUE_GWS") {
        queue_id: u32,
        num_gws: u32,
        first_gws: u32,
        pad: u32,
    }

    /// Followed in memory by `nattr` [`SvmAttribute`]s, whose bytes are added to the size field of
    /// the request number.
    Svm[24] = (IN_OUT, KFD, 0x20, "SVM") {
        start_addr: u64,
        size: u64,
        op: u32,
        nattr: u32,
    }

    SvmAttribute[8] {
        kind: u32,
        value: u32,
    }

    SetXnackMode[4] = (IN_OUT, KFD, 0x21, "SET_XNACK_MODE") {
        /// Negative asks for the current mode.
        xnack_enabled: i32,
    }

    AvailableMemory[16] = (IN_OUT, KFD, 0x23, "AVAILABLE_MEMORY") {
        available: u64,
        gpu_id: u32,
        pad: u32,
    }

    ExportDmabuf[16] = (IN_OUT, KFD, 0x24, "EXPORT_DMABUF") {
        handle: u64,
        flags: u32,
        dmabuf_fd: u32,
    }

    RuntimeEnable[16] = (IN_OUT, KFD, 0x25, "RUNTIME_ENABLE") {
        r_debug: u64,
        mode_mask: u32,
        capabilities_mask: u32,
    }

    /// The start of each XCC's part of a context-save area.
    ContextSaveHeader[40] {
        control_stack_offset: u32,
        control_stack_size: u32,
        wave_state_offset: u32,
        wave_state_size: u32,
        debug_offset: u32,
        debug_size: u32,
        err_payload_addr: u64,
        err_event_id: u32,
        reserved: u32,
    }
}
