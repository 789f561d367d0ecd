//! Executables and their symbols.

use super::*;

pub type hsa_file_t = c_int;

c_enum! {
    hsa_profile_t(u32) {
        HSA_PROFILE_BASE = 0,
        HSA_PROFILE_FULL = 1,
    }
}

c_handle! {
    hsa_code_object_reader_t
}

c_handle! {
    /// Code objects that are loaded and linked together.
    hsa_executable_t
}

c_enum! {
    hsa_executable_state_t(u32) {
        HSA_EXECUTABLE_STATE_UNFROZEN = 0,
        HSA_EXECUTABLE_STATE_FROZEN = 1,
    }
}

c_handle! {
    hsa_loaded_code_object_t
}

c_enum! {
    hsa_executable_info_t(u32) {
        /// `hsa_profile_t`
        HSA_EXECUTABLE_INFO_PROFILE = 1,
        /// `hsa_executable_state_t`
        HSA_EXECUTABLE_INFO_STATE = 2,
        /// `hsa_default_float_rounding_mode_t`
        HSA_EXECUTABLE_INFO_DEFAULT_FLOAT_ROUNDING_MODE = 3,
    }
}

c_handle! {
    hsa_executable_symbol_t
}

c_enum! {
    hsa_symbol_kind_t(u32) {
        HSA_SYMBOL_KIND_VARIABLE = 0,
        HSA_SYMBOL_KIND_KERNEL = 1,
        HSA_SYMBOL_KIND_INDIRECT_FUNCTION = 2,
    }
}

c_enum! {
    hsa_symbol_linkage_t(u32) {
        HSA_SYMBOL_LINKAGE_MODULE = 0,
        HSA_SYMBOL_LINKAGE_PROGRAM = 1,
    }
}

c_enum! {
    hsa_variable_allocation_t(u32) {
        HSA_VARIABLE_ALLOCATION_AGENT = 0,
        HSA_VARIABLE_ALLOCATION_PROGRAM = 1,
    }
}

c_enum! {
    hsa_variable_segment_t(u32) {
        HSA_VARIABLE_SEGMENT_GLOBAL = 0,
        HSA_VARIABLE_SEGMENT_READONLY = 1,
    }
}

c_enum! {
    hsa_executable_symbol_info_t(u32) {
        /// `hsa_symbol_kind_t`
        HSA_EXECUTABLE_SYMBOL_INFO_TYPE = 0,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH = 1,
        /// `char[]` of the length that the matching `LENGTH` attribute gives
        HSA_EXECUTABLE_SYMBOL_INFO_NAME = 2,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME_LENGTH = 3,
        /// `char[]` of the length that the matching `LENGTH` attribute gives
        HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME = 4,
        /// `hsa_agent_t`
        HSA_EXECUTABLE_SYMBOL_INFO_AGENT = 20,
        /// `uint64_t`
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS = 21,
        /// `hsa_symbol_linkage_t`
        HSA_EXECUTABLE_SYMBOL_INFO_LINKAGE = 5,
        /// `bool`
        HSA_EXECUTABLE_SYMBOL_INFO_IS_DEFINITION = 17,
        /// `hsa_variable_allocation_t`
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION = 6,
        /// `hsa_variable_segment_t`
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT = 7,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALIGNMENT = 8,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE = 9,
        /// `bool`
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST = 10,
        /// `uint64_t`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT = 22,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE = 11,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT = 12,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE = 13,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE = 14,
        /// `bool`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK = 15,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_CALL_CONVENTION = 18,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_INDIRECT_FUNCTION_OBJECT = 23,
        /// `uint32_t`
        HSA_EXECUTABLE_SYMBOL_INFO_INDIRECT_FUNCTION_CALL_CONVENTION = 16,
    }
}
