//! IPC, interop, virtual memory and shared virtual memory.

use super::*;

c_enum! {
    #[doc(alias = "hsa_amd_dma_buf_mapping_type_s")]
    hsa_amd_dma_buf_mapping_type_t(u32) {
        HSA_AMD_DMABUF_MAPPING_TYPE_NONE = 0,
        HSA_AMD_DMABUF_MAPPING_TYPE_PCIE = 1,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_image_descriptor_t {
    pub version: u32,
    pub deviceID: u32,
    pub data: [u32; 1],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_ipc_memory_t {
    pub handle: [u32; 8],
}

pub type hsa_amd_ipc_signal_t = hsa_amd_ipc_memory_t;

c_enum! {
    #[doc(alias = "hsa_amd_svm_model_s")]
    hsa_amd_svm_model_t(u32) {
        HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED = 0,
        HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED = 1,
        HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE = 2,
    }
}

c_enum! {
    #[doc(alias = "hsa_amd_svm_attribute_s")]
    hsa_amd_svm_attribute_t(u32) {
        HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG = 0,
        HSA_AMD_SVM_ATTRIB_READ_ONLY = 1,
        HSA_AMD_SVM_ATTRIB_HIVE_LOCAL = 2,
        HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY = 3,
        HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION = 4,
        HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION = 5,
        HSA_AMD_SVM_ATTRIB_READ_MOSTLY = 6,
        HSA_AMD_SVM_ATTRIB_GPU_EXEC = 7,
        HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE = 0x200,
        HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE = 0x201,
        HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS = 0x202,
        HSA_AMD_SVM_ATTRIB_ACCESS_QUERY = 0x203,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_svm_attribute_pair_t {
    pub attribute: u64,
    pub value: u64,
}

c_enum! {
    #[doc(alias = "hsa_amd_vmem_address_reserve_flag_s")]
    hsa_amd_vmem_address_reserve_flag_t(u32) {
        HSA_AMD_VMEM_ADDRESS_NO_REGISTER = 1 << 0,
    }
}

c_handle! {
    hsa_amd_vmem_alloc_handle_t
}

c_enum! {
    hsa_amd_memory_type_t(u32) {
        MEMORY_TYPE_NONE = 0,
        MEMORY_TYPE_PINNED = 1,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_memory_access_desc_t {
    pub permissions: hsa_access_permission_t,
    pub agent_handle: hsa_agent_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_ais_file_handle_t {
    /// In C: `union { void* handle; int fd; uint8_t pad[8]; }`
    pub handle: *mut c_void,
}

/// The caller sets `size`, and only the members within it are written.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_vmem_handle_info_t {
    pub size: usize,
    pub alloc_size: usize,
    pub agent: hsa_agent_t,
}

/// A name for GPU memory that other hosts can use.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_fabric_handle_t {
    pub handle: [u8; 16],
}

c_enum! {
    hsa_amd_external_semaphore_handle_type_t(u32) {
        HSA_AMD_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32 = 0,
        HSA_AMD_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32_KMT = 1,
        HSA_AMD_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD = 2,
    }
}

c_handle! {
    hsa_amd_external_semaphore_t
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_external_semaphore_handle_descriptor_t {
    pub r#type: hsa_amd_external_semaphore_handle_type_t,
    /// In C: `union { void* win32_handle; int fd; } handle`
    pub handle: *mut c_void,
}
