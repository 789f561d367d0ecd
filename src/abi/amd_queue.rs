//! Vendor additions to queues.

use super::*;

c_enum! {
    #[doc(alias = "hsa_amd_queue_priority_s")]
    hsa_amd_queue_priority_t(u32) {
        HSA_AMD_QUEUE_PRIORITY_LOW = 0,
        HSA_AMD_QUEUE_PRIORITY_NORMAL = 1,
        HSA_AMD_QUEUE_PRIORITY_HIGH = 2,
    }
}

c_enum! {
    hsa_amd_queue_create_flag_t(u32) {
        HSA_AMD_QUEUE_CREATE_SYSTEM_MEM = 0,
        HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF = 1 << 0,
        HSA_AMD_QUEUE_CREATE_DEVICE_MEM_QUEUE_DESCRIPTOR = 1 << 1,
    }
}

c_enum! {
    hsa_queue_info_attribute_t(u32) {
        /// `hsa_agent_t`
        HSA_AMD_QUEUE_INFO_AGENT = 0,
        /// `uint64_t`
        HSA_AMD_QUEUE_INFO_DOORBELL_ID = 1,
        /// `uint32_t`, the handles that share a counted queue, or `UINT32_MAX` for any other queue
        HSA_QUEUE_INFO_USE_COUNT = 2,
        /// `uint32_t`, which is equal for the handles on one hardware queue
        HSA_QUEUE_INFO_HW_ID = 3,
        /// `uint8_t`, which like the next three is 0xFF for a queue without a metadata ring
        HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MAJOR = 4,
        /// `uint8_t`
        HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MINOR = 5,
        /// `uint8_t`
        HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_BARRIER_PKT_VERSION_MAJOR = 6,
        /// `uint8_t`
        HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_BARRIER_PKT_VERSION_MINOR = 7,
        /// `uint64_t`, of a queue that has a metadata ring
        HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_RING_BUFFER = 8,
        /// `uint8_t[8]`
        HSA_AMD_QUEUE_INFO_PROPERTIES = 9,
        /// `bool`
        HSA_AMD_QUEUE_INFO_VM_FAULT_STATUS = 10,
        /// `uint64_t`
        HSA_AMD_QUEUE_INFO_VM_FAULT_ADDRESS = 11,
        /// `uint32_t`, a mask of `hsa_amd_memory_fault_reason_t`
        HSA_AMD_QUEUE_INFO_VM_FAULT_REASON = 12,
        /// `hsa_amd_queue_engine_t`
        HSA_AMD_QUEUE_INFO_ENGINE_TYPE = 13,
        /// `uint32_t`, of an SDMA queue
        HSA_AMD_QUEUE_INFO_SDMA_ENGINE_ID = 14,
        /// `uint64_t`, the address of the read index
        HSA_AMD_QUEUE_INFO_READ_POINTER = 15,
        /// `uint64_t`, the address of the write index
        HSA_AMD_QUEUE_INFO_WRITE_POINTER = 16,
    }
}

c_enum! {
    hsa_amd_queue_engine_t(u32) {
        HSA_AMD_QUEUE_ENGINE_COMPUTE = 0,
        HSA_AMD_QUEUE_ENGINE_SDMA = 1,
        HSA_AMD_QUEUE_ENGINE_AIE = 2,
    }
}

pub const HSA_AMD_QUEUE_CREATE_DESC_VERSION: u16 = 1;
pub const HSA_AMD_SDMA_ENGINE_ID_ANY: u32 = 0xFFFF_FFFF;
pub const HSA_AMD_PRIVATE_SEGMENT_SIZE_DEFAULT: u32 = 0xFFFF_FFFF;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_compute_queue_params_t {
    pub cu_mask: *const u32,
    pub r#type: hsa_queue_type32_t,
    pub private_segment_size: u32,
    /// In bits, and a multiple of 32. With 0, `cu_mask` is null and the queue has every CU.
    pub cu_mask_count: u32,
    pub reserved: [u32; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_sdma_queue_params_t {
    /// An index, in which the xGMI engines come last.
    pub sdma_engine_id: u32,
    pub reserved: [u32; 7],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_aie_queue_params_t {
    pub reserved: [u32; 8],
}

/// The union in `hsa_amd_queue_create_desc_t`; `engine_type` selects the member.
#[repr(C)]
#[derive(Clone, Copy, FromZeros)]
pub union EnginePayload {
    pub compute: hsa_amd_compute_queue_params_t,
    pub sdma: hsa_amd_sdma_queue_params_t,
}

/// One queue for `hsa_amd_queue_create`. `traffic_class` and all that is reserved must be zero.
#[repr(C)]
#[derive(Clone, Copy, FromZeros)]
pub struct hsa_amd_queue_create_desc_t {
    pub version: u16,
    /// A mask of `hsa_amd_queue_create_flag_t`.
    pub flags: u16,
    /// A `hsa_amd_queue_engine_t`.
    pub engine_type: u8,
    pub reserved_header: [u8; 3],
    pub queue_size_bytes: u32,
    pub priority: hsa_amd_queue_priority_t,
    pub callback: Option<
        unsafe extern "C" fn(status: hsa_status_t, source: *mut hsa_queue_t, data: *mut c_void),
    >,
    pub callback_data: *mut c_void,
    /// The result, or null if this descriptor failed.
    pub queue: *mut hsa_queue_t,
    /// In C: `union { hsa_amd_compute_queue_params_t compute; hsa_amd_sdma_queue_params_t sdma; hsa_amd_aie_queue_params_t aie; uint8_t reserved[32]; } engine`
    pub engine: EnginePayload,
    pub traffic_class: u32,
    pub reserved: [u8; 20],
}
