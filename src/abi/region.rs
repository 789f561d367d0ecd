//! Memory regions.

use super::*;

c_enum! {
    hsa_access_permission_t(u32) {
        HSA_ACCESS_PERMISSION_NONE = 0,
        HSA_ACCESS_PERMISSION_RO = 1,
        HSA_ACCESS_PERMISSION_WO = 2,
        HSA_ACCESS_PERMISSION_RW = 3,
        /// May be added to the others in `hsa_amd_vmem_set_access`.
        HSA_ACCESS_PERMISSION_EX = 4,
    }
}

c_handle! {
    hsa_region_t
}

c_enum! {
    hsa_region_segment_t(u32) {
        HSA_REGION_SEGMENT_GLOBAL = 0,
        HSA_REGION_SEGMENT_READONLY = 1,
        HSA_REGION_SEGMENT_PRIVATE = 2,
        HSA_REGION_SEGMENT_GROUP = 3,
        HSA_REGION_SEGMENT_KERNARG = 4,
    }
}

c_enum! {
    hsa_region_global_flag_t(u32) {
        HSA_REGION_GLOBAL_FLAG_KERNARG = 1,
        HSA_REGION_GLOBAL_FLAG_FINE_GRAINED = 2,
        HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED = 4,
        HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8,
    }
}

c_enum! {
    hsa_region_info_t(u32) {
        /// `hsa_region_segment_t`
        HSA_REGION_INFO_SEGMENT = 0,
        /// `uint32_t`
        HSA_REGION_INFO_GLOBAL_FLAGS = 1,
        /// `size_t`
        HSA_REGION_INFO_SIZE = 2,
        /// `size_t`
        HSA_REGION_INFO_ALLOC_MAX_SIZE = 4,
        /// `uint32_t`
        HSA_REGION_INFO_ALLOC_MAX_PRIVATE_WORKGROUP_SIZE = 8,
        /// `bool`
        HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED = 5,
        /// `size_t`
        HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE = 6,
        /// `size_t`
        HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
    }
    in hsa_ext_amd as hsa_amd_region_info_t {
        /// `bool`
        HSA_AMD_REGION_INFO_HOST_ACCESSIBLE = 0xA000,
        /// `void*`
        HSA_AMD_REGION_INFO_BASE = 0xA001,
        /// `uint32_t`
        HSA_AMD_REGION_INFO_BUS_WIDTH = 0xA002,
        /// `uint32_t`
        HSA_AMD_REGION_INFO_MAX_CLOCK_FREQUENCY = 0xA003,
    }
}
