//! Memory pools, pointer info and copies.

use super::*;

c_enum! {
    #[doc(alias = "hsa_amd_sdma_engine_id")]
    hsa_amd_sdma_engine_id_t(u32) {
        HSA_AMD_SDMA_ENGINE_0 = 0x1,
        HSA_AMD_SDMA_ENGINE_1 = 0x2,
        HSA_AMD_SDMA_ENGINE_2 = 0x4,
        HSA_AMD_SDMA_ENGINE_3 = 0x8,
        HSA_AMD_SDMA_ENGINE_4 = 0x10,
        HSA_AMD_SDMA_ENGINE_5 = 0x20,
        HSA_AMD_SDMA_ENGINE_6 = 0x40,
        HSA_AMD_SDMA_ENGINE_7 = 0x80,
        HSA_AMD_SDMA_ENGINE_8 = 0x100,
        HSA_AMD_SDMA_ENGINE_9 = 0x200,
        HSA_AMD_SDMA_ENGINE_10 = 0x400,
        HSA_AMD_SDMA_ENGINE_11 = 0x800,
        HSA_AMD_SDMA_ENGINE_12 = 0x1000,
        HSA_AMD_SDMA_ENGINE_13 = 0x2000,
        HSA_AMD_SDMA_ENGINE_14 = 0x4000,
        HSA_AMD_SDMA_ENGINE_15 = 0x8000,
    }
}

c_enum! {
    hsa_amd_segment_t(u32) {
        HSA_AMD_SEGMENT_GLOBAL = 0,
        HSA_AMD_SEGMENT_READONLY = 1,
        HSA_AMD_SEGMENT_PRIVATE = 2,
        HSA_AMD_SEGMENT_GROUP = 3,
    }
}

c_handle! {
    /// Memory of one kind that belongs to one agent.
    hsa_amd_memory_pool_t
}

c_enum! {
    #[doc(alias = "hsa_amd_memory_pool_global_flag_s")]
    hsa_amd_memory_pool_global_flag_t(u32) {
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8,
    }
}

c_enum! {
    #[doc(alias = "hsa_amd_memory_pool_location_s")]
    hsa_amd_memory_pool_location_t(u32) {
        HSA_AMD_MEMORY_POOL_LOCATION_CPU = 0,
        HSA_AMD_MEMORY_POOL_LOCATION_GPU = 1,
    }
}

c_enum! {
    hsa_amd_memory_pool_info_t(u32) {
        /// `hsa_amd_segment_t`
        HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
        /// `uint32_t`
        HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
        /// `size_t`
        HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
        /// `bool`
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
        /// `size_t`
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = 6,
        /// `size_t`
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
        /// `bool`
        HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL = 15,
        /// `size_t`
        HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE = 16,
        /// `hsa_amd_memory_pool_location_t`
        HSA_AMD_MEMORY_POOL_INFO_LOCATION = 17,
        /// `size_t`
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE = 18,
        /// `bool`, whether `hsa_amd_signal_batch_create` takes the pool
        HSA_AMD_MEMORY_POOL_INFO_SIGNAL_CAPABLE = 19,
    }
}

c_enum! {
    #[doc(alias = "hsa_amd_memory_pool_flag_s")]
    hsa_amd_memory_pool_flag_t(u32) {
        HSA_AMD_MEMORY_POOL_STANDARD_FLAG = 0,
        HSA_AMD_MEMORY_POOL_PCIE_FLAG = 1 << 0,
        HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG = 1 << 1,
        HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG = 1 << 2,
        HSA_AMD_MEMORY_POOL_UNCACHED_FLAG = 1 << 3,
    }
}

/// A 3D buffer: `pitch` bytes to the next row, `slice` to the next layer.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_pitched_ptr_t {
    pub base: *mut c_void,
    pub pitch: usize,
    pub slice: usize,
}

c_enum! {
    hsa_amd_copy_direction_t(u32) {
        hsaHostToHost = 0,
        hsaHostToDevice = 1,
        hsaDeviceToHost = 2,
        hsaDeviceToDevice = 3,
    }
}

c_enum! {
    hsa_amd_memory_pool_access_t(u32) {
        HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED = 0,
        HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT = 1,
        HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT = 2,
    }
}

c_enum! {
    hsa_amd_link_info_type_t(u32) {
        HSA_AMD_LINK_INFO_TYPE_HYPERTRANSPORT = 0,
        HSA_AMD_LINK_INFO_TYPE_QPI = 1,
        HSA_AMD_LINK_INFO_TYPE_PCIE = 2,
        HSA_AMD_LINK_INFO_TYPE_INFINBAND = 3,
        HSA_AMD_LINK_INFO_TYPE_XGMI = 4,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_memory_pool_link_info_t {
    pub min_latency: u32,
    pub max_latency: u32,
    pub min_bandwidth: u32,
    pub max_bandwidth: u32,
    pub atomic_support_32bit: bool,
    pub atomic_support_64bit: bool,
    pub coherent_support: bool,
    pub link_type: hsa_amd_link_info_type_t,
    pub numa_distance: u32,
}

c_enum! {
    hsa_amd_agent_memory_pool_info_t(u32) {
        /// `hsa_amd_memory_pool_access_t`
        HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0,
        /// `uint32_t`
        HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS = 1,
        /// `hsa_amd_memory_pool_link_info_t[]`, one for each hop, and at least one
        HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO = 2,
    }
}

c_enum! {
    hsa_amd_pointer_type_t(u32) {
        HSA_EXT_POINTER_TYPE_UNKNOWN = 0,
        HSA_EXT_POINTER_TYPE_HSA = 1,
        HSA_EXT_POINTER_TYPE_LOCKED = 2,
        HSA_EXT_POINTER_TYPE_GRAPHICS = 3,
        HSA_EXT_POINTER_TYPE_IPC = 4,
        HSA_EXT_POINTER_TYPE_RESERVED_ADDR = 5,
        HSA_EXT_POINTER_TYPE_HSA_VMEM = 6,
        HSA_EXT_POINTER_TYPE_SVM = 7,
    }
}

c_enum! {
    #[doc(alias = "hsa_amd_pointer_info_alloc_flag_s")]
    hsa_amd_pointer_info_alloc_flag_t(u32) {
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_EXECUTABLE = 1 << 0,
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_CONTIGUOUS = 1 << 1,
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_NONPAGED = 1 << 2,
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_READONLY = 1 << 3,
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_HOST_ACCESS = 1 << 4,
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_ATOMIC_FULL = 1 << 5,
        HSA_AMD_POINTER_INFO_ALLOC_FLAG_ATOMIC_PARTIAL = 1 << 6,
    }
}

/// The caller sets `size`, and no more than that is written.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_pointer_info_t {
    pub size: u32,
    pub r#type: hsa_amd_pointer_type_t,
    pub agentBaseAddress: *mut c_void,
    pub hostBaseAddress: *mut c_void,
    pub sizeInBytes: usize,
    pub userData: *mut c_void,
    pub agentOwner: hsa_agent_t,
    pub global_flags: u32,
    pub registered: bool,
    /// A mask of `hsa_amd_pointer_info_alloc_flag_t`.
    pub alloc_flags: u32,
}

pub type hsa_amd_deallocation_callback_t =
    Option<unsafe extern "C" fn(ptr: *mut c_void, user_data: *mut c_void)>;
