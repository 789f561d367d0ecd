//! Agents and their caches.

use super::*;

c_handle! {
    /// A CPU or GPU.
    hsa_agent_t
}

c_enum! {
    hsa_agent_feature_t(u32) {
        HSA_AGENT_FEATURE_KERNEL_DISPATCH = 1,
        HSA_AGENT_FEATURE_AGENT_DISPATCH = 2,
    }
}

c_enum! {
    hsa_device_type_t(u32) {
        HSA_DEVICE_TYPE_CPU = 0,
        HSA_DEVICE_TYPE_GPU = 1,
        HSA_DEVICE_TYPE_DSP = 2,
        HSA_DEVICE_TYPE_AIE = 3,
    }
}

c_enum! {
    hsa_default_float_rounding_mode_t(u32) {
        HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT = 0,
        HSA_DEFAULT_FLOAT_ROUNDING_MODE_ZERO = 1,
        HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR = 2,
    }
}

c_enum! {
    hsa_agent_info_t(u32) {
        /// `char[64]`
        HSA_AGENT_INFO_NAME = 0,
        /// `char[64]`
        HSA_AGENT_INFO_VENDOR_NAME = 1,
        /// `hsa_agent_feature_t`
        HSA_AGENT_INFO_FEATURE = 2,
        /// `hsa_machine_model_t`
        HSA_AGENT_INFO_MACHINE_MODEL = 3,
        /// `hsa_profile_t`
        HSA_AGENT_INFO_PROFILE = 4,
        /// `hsa_default_float_rounding_mode_t`
        HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE = 5,
        /// `uint32_t`
        HSA_AGENT_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES = 23,
        /// `bool`
        HSA_AGENT_INFO_FAST_F16_OPERATION = 24,
        /// `uint32_t`
        HSA_AGENT_INFO_WAVEFRONT_SIZE = 6,
        /// `uint16_t[3]`
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM = 7,
        /// `uint32_t`
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE = 8,
        /// `hsa_dim3_t`
        HSA_AGENT_INFO_GRID_MAX_DIM = 9,
        /// `uint32_t`
        HSA_AGENT_INFO_GRID_MAX_SIZE = 10,
        /// `uint32_t`
        HSA_AGENT_INFO_FBARRIER_MAX_SIZE = 11,
        /// `uint32_t`
        HSA_AGENT_INFO_QUEUES_MAX = 12,
        /// `uint32_t`
        HSA_AGENT_INFO_QUEUE_MIN_SIZE = 13,
        /// `uint32_t`
        HSA_AGENT_INFO_QUEUE_MAX_SIZE = 14,
        /// `hsa_queue_type32_t`
        HSA_AGENT_INFO_QUEUE_TYPE = 15,
        /// `uint32_t`
        HSA_AGENT_INFO_NODE = 16,
        /// `hsa_device_type_t`
        HSA_AGENT_INFO_DEVICE = 17,
        /// `uint32_t[4]`
        HSA_AGENT_INFO_CACHE_SIZE = 18,
        /// `hsa_isa_t`
        HSA_AGENT_INFO_ISA = 19,
        /// `uint8_t[128]`
        HSA_AGENT_INFO_EXTENSIONS = 20,
        /// `uint16_t`
        HSA_AGENT_INFO_VERSION_MAJOR = 21,
        /// `uint16_t`
        HSA_AGENT_INFO_VERSION_MINOR = 22,
        HSA_AGENT_INFO_LAST = 0x7FFF_FFFF,
    }
    in hsa_ext_image {
        /// `size_t`
        HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS = 0x3000,
        /// `size_t`
        HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS = 0x3001,
        /// `size_t`
        HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS = 0x3002,
        /// `size_t[2]`
        HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS = 0x3003,
        /// `size_t[2]`
        HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS = 0x3004,
        /// `size_t[2]`
        HSA_EXT_AGENT_INFO_IMAGE_2DDEPTH_MAX_ELEMENTS = 0x3005,
        /// `size_t[2]`
        HSA_EXT_AGENT_INFO_IMAGE_2DADEPTH_MAX_ELEMENTS = 0x3006,
        /// `size_t[3]`
        HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS = 0x3007,
        /// `size_t`
        HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS = 0x3008,
        /// `size_t`
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES = 0x3009,
        /// `size_t`
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES = 0x300A,
        /// `size_t`
        HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS = 0x300B,
        /// `size_t`
        HSA_EXT_AGENT_INFO_IMAGE_LINEAR_ROW_PITCH_ALIGNMENT = 0x300C,
    }
    in hsa_ext_amd as hsa_amd_agent_info_t {
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_CHIP_ID = 0xA000,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_CACHELINE_SIZE = 0xA001,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xA002,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY = 0xA003,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_DRIVER_NODE_ID = 0xA004,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_MAX_ADDRESS_WATCH_POINTS = 0xA005,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_BDFID = 0xA006,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_MEMORY_WIDTH = 0xA007,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY = 0xA008,
        /// `char[64]`
        HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xA009,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU = 0xA00A,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU = 0xA00B,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES = 0xA00C,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE = 0xA00D,
        /// `hsa_amd_hdp_flush_t`
        HSA_AMD_AGENT_INFO_HDP_FLUSH = 0xA00E,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_DOMAIN = 0xA00F,
        /// `bool`
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES = 0xA010,
        /// `char[21]`
        HSA_AMD_AGENT_INFO_UUID = 0xA011,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_ASIC_REVISION = 0xA012,
        /// `bool`
        HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS = 0xA013,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT = 0xA014,
        /// `uint64_t`
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL = 0xA015,
        /// `uint64_t`
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY = 0xA016,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID = 0xA107,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_UCODE_VERSION = 0xA108,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION = 0xA109,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_NUM_SDMA_ENG = 0xA10A,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG = 0xA10B,
        /// `hsa_amd_iommu_version_t`
        HSA_AMD_AGENT_INFO_IOMMU_SUPPORT = 0xA110,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_NUM_XCC = 0xA111,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_DRIVER_UID = 0xA112,
        /// `hsa_agent_t`
        HSA_AMD_AGENT_INFO_NEAREST_CPU = 0xA113,
        /// `uint8_t[8]`
        HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES = 0xA114,
        /// `uint8_t[8]`
        HSA_AMD_AGENT_INFO_AQL_EXTENSIONS = 0xA115,
        /// `uint64_t`
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX = 0xA116,
        /// `uint64_t`
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT = 0xA117,
        /// `hsa_amd_clock_counters_t`
        HSA_AMD_AGENT_INFO_CLOCK_COUNTERS = 0xA118,
        /// `bool`
        HSA_AMD_AGENT_INFO_PM4_EMULATION = 0xA119,
        /// `hsa_luid_t`, which is zero on Linux
        HSA_AMD_AGENT_INFO_LUID = 0xA11A,
        /// `bool`
        HSA_AMD_AGENT_INFO_HAS_EXPERT_SCHED_MODE = 0xA11B,
        /// `uint8_t[16]`, which is zero if the agent has none
        HSA_AMD_AGENT_INFO_CUID = 0xA11C,
        /// `uint64_t`, the most workgroups in a dispatch
        HSA_AMD_AGENT_INFO_KERNEL_WG_MAX_SIZE = 0xA11D,
        /// `hsa_amd_dim3_t`, the most clusters in a dispatch
        HSA_AMD_AGENT_INFO_KERNEL_CLUSTER_MAX_DIM = 0xA11E,
        /// `uint64_t`
        HSA_AMD_AGENT_INFO_KERNEL_CLUSTER_MAX_SIZE = 0xA11F,
        /// `hsa_amd_dim3_t`, the most workgroups in a cluster
        HSA_AMD_AGENT_INFO_CLUSTER_MAX_DIM = 0xA120,
        /// `uint64_t`
        HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE = 0xA121,
        /// `hsa_amd_dim3_t`
        HSA_AMD_AGENT_INFO_KERNEL_WG_MAX_DIM = 0xA122,
        /// `uint32_t`
        HSA_AMD_AGENT_INFO_MAX_DATA_PREFETCH_REGIONS = 0xA123,
        /// `bool`, whether host pools give virtual memory handles
        HSA_AMD_AGENT_INFO_HOST_ALLOC_DMABUF_SUPPORTED = 0xA124,
        /// `size_t`
        HSA_AMD_AGENT_INFO_REQUEST_PERSISTING_L2_CACHE_SIZE = 0xA125,
        /// `size_t`
        HSA_AMD_AGENT_INFO_MAX_PERSISTING_L2_CACHE_SIZE = 0xA126,
        /// `bool`, whether the host's stores to VRAM need an HDP flush
        HSA_AMD_AGENT_INFO_PCIE_STORES_NEED_FLUSH = 0xA127,
        /// `bool`, whether the host's atomics work on VRAM
        HSA_AMD_AGENT_INFO_HOST_ATOMICS_SUPPORTED = 0xA128,
    }
}

c_enum! {
    hsa_exception_policy_t(u32) {
        HSA_EXCEPTION_POLICY_BREAK = 1,
        HSA_EXCEPTION_POLICY_DETECT = 2,
    }
}

c_handle! {
    hsa_cache_t
}

c_enum! {
    hsa_cache_info_t(u32) {
        /// `uint32_t`
        HSA_CACHE_INFO_NAME_LENGTH = 0,
        /// `char[]` of the length that the matching `LENGTH` attribute gives, and then a NUL
        HSA_CACHE_INFO_NAME = 1,
        /// `uint8_t`
        HSA_CACHE_INFO_LEVEL = 2,
        /// `uint32_t`
        HSA_CACHE_INFO_SIZE = 3,
    }
}
