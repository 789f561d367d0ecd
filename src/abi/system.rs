//! System-wide properties and extension numbers.

use super::*;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_dim3_t {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

c_enum! {
    hsa_endianness_t(u32) {
        HSA_ENDIANNESS_LITTLE = 0,
        HSA_ENDIANNESS_BIG = 1,
    }
}

c_enum! {
    hsa_machine_model_t(u32) {
        HSA_MACHINE_MODEL_SMALL = 0,
        HSA_MACHINE_MODEL_LARGE = 1,
    }
}

c_enum! {
    hsa_system_info_t(u32) {
        /// `uint16_t`
        HSA_SYSTEM_INFO_VERSION_MAJOR = 0,
        /// `uint16_t`
        HSA_SYSTEM_INFO_VERSION_MINOR = 1,
        /// `uint64_t`
        HSA_SYSTEM_INFO_TIMESTAMP = 2,
        /// `uint64_t`
        HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3,
        /// `uint64_t`
        HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT = 4,
        /// `hsa_endianness_t`
        HSA_SYSTEM_INFO_ENDIANNESS = 5,
        /// `hsa_machine_model_t`
        HSA_SYSTEM_INFO_MACHINE_MODEL = 6,
        /// `uint8_t[128]`
        HSA_SYSTEM_INFO_EXTENSIONS = 7,
        /// `const char*`
        HSA_AMD_SYSTEM_INFO_BUILD_VERSION = 0x200,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED = 0x201,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT = 0x202,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED = 0x203,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED = 0x204,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED = 0x205,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_XNACK_ENABLED = 0x206,
        /// `uint16_t`
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR = 0x207,
        /// `uint16_t`
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR = 0x208,
        /// `bool`
        HSA_AMD_SYSTEM_INFO_FABRIC_HANDLES_SUPPORTED = 0x209,
        /// `bool`, whether host pools give virtual memory handles
        HSA_AMD_SYSTEM_INFO_HOST_ALLOC_DMA_BUF_SUPPORTED = 0x20A,
    }
}

c_enum! {
    hsa_extension_t(u32) {
        HSA_EXTENSION_FINALIZER = 0,
        HSA_EXTENSION_IMAGES = 1,
        HSA_EXTENSION_PERFORMANCE_COUNTERS = 2,
        HSA_EXTENSION_PROFILING_EVENTS = 3,
        HSA_EXTENSION_STD_LAST = 3,
        HSA_AMD_FIRST_EXTENSION = 0x200,
        HSA_EXTENSION_AMD_PROFILER = 0x200,
        HSA_EXTENSION_AMD_LOADER = 0x201,
        HSA_EXTENSION_AMD_AQLPROFILE = 0x202,
        HSA_EXTENSION_AMD_PC_SAMPLING = 0x203,
        HSA_AMD_LAST_EXTENSION = 0x203,
    }
}

pub type hsa_handle_t = c_int;
