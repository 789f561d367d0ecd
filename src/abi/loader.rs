//! The vendor extension of the loader.

use super::*;

c_enum! {
    hsa_ven_amd_loader_code_object_storage_type_t(u32) {
        HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_NONE = 0,
        HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_FILE = 1,
        HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY = 2,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_loader_segment_descriptor_t {
    pub agent: hsa_agent_t,
    pub executable: hsa_executable_t,
    pub code_object_storage_type: hsa_ven_amd_loader_code_object_storage_type_t,
    pub code_object_storage_base: *const c_void,
    pub code_object_storage_size: usize,
    pub code_object_storage_offset: usize,
    pub segment_base: *const c_void,
    pub segment_size: usize,
}

c_enum! {
    hsa_ven_amd_loader_loaded_code_object_kind_t(u32) {
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_PROGRAM = 1,
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_AGENT = 2,
    }
}

c_enum! {
    #[doc(alias = "hsa_ven_amd_loader_loaded_code_object_info_e")]
    hsa_ven_amd_loader_loaded_code_object_info_t(u32) {
        /// `hsa_executable_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE = 1,
        /// `uint32_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_KIND = 2,
        /// `hsa_agent_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT = 3,
        /// `uint32_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE = 4,
        /// `uint64_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE = 5,
        /// `uint64_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE = 6,
        /// `int`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_FILE = 7,
        /// `int64_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA = 8,
        /// `uint64_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE = 9,
        /// `uint64_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE = 10,
        /// `uint32_t`
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH = 11,
        /// `char[]` of the length that `URI_LENGTH` gives
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI = 12,
    }
}

c_function_table! {
    hsa_ven_amd_loader_1_00_pfn_t {
        hsa_ven_amd_loader_query_host_address,
        hsa_ven_amd_loader_query_segment_descriptors,
        hsa_ven_amd_loader_query_executable,
    }
}

c_function_table! {
    hsa_ven_amd_loader_1_01_pfn_t {
        hsa_ven_amd_loader_query_host_address,
        hsa_ven_amd_loader_query_segment_descriptors,
        hsa_ven_amd_loader_query_executable,
        hsa_ven_amd_loader_executable_iterate_loaded_code_objects,
        hsa_ven_amd_loader_loaded_code_object_get_info,
    }
}

c_function_table! {
    hsa_ven_amd_loader_1_02_pfn_t {
        hsa_ven_amd_loader_query_host_address,
        hsa_ven_amd_loader_query_segment_descriptors,
        hsa_ven_amd_loader_query_executable,
        hsa_ven_amd_loader_executable_iterate_loaded_code_objects,
        hsa_ven_amd_loader_loaded_code_object_get_info,
        hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size,
    }
}

c_function_table! {
    hsa_ven_amd_loader_1_03_pfn_t {
        hsa_ven_amd_loader_query_host_address,
        hsa_ven_amd_loader_query_segment_descriptors,
        hsa_ven_amd_loader_query_executable,
        hsa_ven_amd_loader_executable_iterate_loaded_code_objects,
        hsa_ven_amd_loader_loaded_code_object_get_info,
        hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size,
        hsa_ven_amd_loader_iterate_executables,
    }
}

c_function_table! {
    hsa_ven_amd_loader_1_04_pfn_t {
        hsa_ven_amd_loader_query_host_address,
        hsa_ven_amd_loader_query_segment_descriptors,
        hsa_ven_amd_loader_query_executable,
        hsa_ven_amd_loader_executable_iterate_loaded_code_objects,
        hsa_ven_amd_loader_loaded_code_object_get_info,
        hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size,
        hsa_ven_amd_loader_iterate_executables,
        hsa_ven_amd_loader_code_object_reader_get_load_size,
        hsa_ven_amd_loader_executable_load_agent_code_object_at_address,
    }
}
