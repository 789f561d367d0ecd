//! Vendor additions to agents, signals and profiling.

use super::*;

pub const HSA_AMD_INTERFACE_VERSION_MAJOR: u32 = 1;
pub const HSA_AMD_INTERFACE_VERSION_MINOR: u32 = 39;

c_enum! {
    hsa_amd_iommu_version_t(u32) {
        HSA_IOMMU_SUPPORT_NONE = 0,
        HSA_IOMMU_SUPPORT_V2 = 1,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_clock_counters_t {
    pub gpu_clock_counter: u64,
    pub cpu_clock_counter: u64,
    pub system_clock_counter: u64,
    pub system_clock_frequency: u64,
}

c_enum! {
    #[doc(alias = "hsa_amd_agent_memory_properties_s")]
    hsa_amd_agent_memory_properties_t(u32) {
        HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU = 1 << 0,
    }
}

c_enum! {
    /// Each is the number of a bit of `HSA_AMD_AGENT_INFO_AQL_EXTENSIONS`.
    #[doc(alias = "hsa_amd_agent_aql_properties_s")]
    hsa_amd_agent_aql_properties_t(u32) {
        HSA_AMD_AQL_PROPERTY_EXT_DISPATCH = 1,
        HSA_AMD_AQL_PROPERTY_SIGNAL_HINTS = 2,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_hdp_flush_t {
    pub HDP_MEM_FLUSH_CNTL: *mut u32,
    pub HDP_REG_FLUSH_CNTL: *mut u32,
}

c_enum! {
    #[doc(alias = "hsa_amd_coherency_type_s")]
    hsa_amd_coherency_type_t(u32) {
        HSA_AMD_COHERENCY_TYPE_COHERENT = 0,
        HSA_AMD_COHERENCY_TYPE_NONCOHERENT = 1,
    }
}

/// In ticks of the system timestamp.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_profiling_dispatch_time_t {
    pub start: u64,
    pub end: u64,
}

/// In ticks of the system timestamp.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_profiling_async_copy_time_t {
    pub start: u64,
    pub end: u64,
}

c_enum! {
    hsa_amd_signal_attribute_t(u32) {
        HSA_AMD_SIGNAL_AMD_GPU_ONLY = 1,
        HSA_AMD_SIGNAL_IPC = 2,
    }
}

c_handle! {
    /// Signals that were created together.
    hsa_amd_signal_batch_t
}

/// Returns true to stay registered.
pub type hsa_amd_signal_handler =
    Option<unsafe extern "C" fn(value: hsa_signal_value_t, arg: *mut c_void) -> bool>;

c_enum! {
    #[doc(alias = "hsa_amd_log_flag_s")]
    hsa_amd_log_flag_t(u32) {
        HSA_AMD_LOG_FLAG_BLIT_KERNEL_PKTS = 0,
        HSA_AMD_LOG_FLAG_AQL = 0,
        HSA_AMD_LOG_FLAG_SDMA = 1,
        HSA_AMD_LOG_FLAG_INFO = 2,
    }
}

/// How Windows names an adapter.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_luid_t {
    pub low: u32,
    pub high: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_dim3_t {
    pub x: u64,
    pub y: u64,
    pub z: u64,
}

c_enum! {
    hsa_amd_agent_preload_flag_t(u32) {
        HSA_AMD_AGENT_PRELOAD_SKIP_CLOCK_SYNC = 1 << 0,
        HSA_AMD_AGENT_PRELOAD_SKIP_BLITS = 1 << 1,
    }
}

c_enum! {
    hsa_amd_agent_attribute_t(u32) {
        /// `size_t`
        HSA_AMD_AGENT_ATTRIBUTE_REQUEST_PERSISTING_L2_CACHE_SIZE = 0,
    }
}
