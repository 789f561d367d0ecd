//! The deprecated code-object interface.

use super::*;

c_handle! {
    hsa_code_object_t
}

c_handle! {
    hsa_callback_data_t
}

c_enum! {
    hsa_code_object_type_t(u32) {
        HSA_CODE_OBJECT_TYPE_PROGRAM = 0,
    }
}

c_enum! {
    hsa_code_object_info_t(u32) {
        /// `char[64]`
        HSA_CODE_OBJECT_INFO_VERSION = 0,
        /// `hsa_code_object_type_t`
        HSA_CODE_OBJECT_INFO_TYPE = 1,
        /// `hsa_isa_t`
        HSA_CODE_OBJECT_INFO_ISA = 2,
        /// `hsa_machine_model_t`
        HSA_CODE_OBJECT_INFO_MACHINE_MODEL = 3,
        /// `hsa_profile_t`
        HSA_CODE_OBJECT_INFO_PROFILE = 4,
        /// `hsa_default_float_rounding_mode_t`
        HSA_CODE_OBJECT_INFO_DEFAULT_FLOAT_ROUNDING_MODE = 5,
    }
}

c_handle! {
    hsa_code_symbol_t
}

c_enum! {
    hsa_code_symbol_info_t(u32) {
        /// `hsa_symbol_kind_t`
        HSA_CODE_SYMBOL_INFO_TYPE = 0,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_NAME_LENGTH = 1,
        /// `char[]` of the length that the matching `LENGTH` attribute gives
        HSA_CODE_SYMBOL_INFO_NAME = 2,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_MODULE_NAME_LENGTH = 3,
        /// `char[]` of the length that the matching `LENGTH` attribute gives
        HSA_CODE_SYMBOL_INFO_MODULE_NAME = 4,
        /// `hsa_symbol_linkage_t`
        HSA_CODE_SYMBOL_INFO_LINKAGE = 5,
        /// `bool`
        HSA_CODE_SYMBOL_INFO_IS_DEFINITION = 17,
        /// `hsa_variable_allocation_t`
        HSA_CODE_SYMBOL_INFO_VARIABLE_ALLOCATION = 6,
        /// `hsa_variable_segment_t`
        HSA_CODE_SYMBOL_INFO_VARIABLE_SEGMENT = 7,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_VARIABLE_ALIGNMENT = 8,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_VARIABLE_SIZE = 9,
        /// `bool`
        HSA_CODE_SYMBOL_INFO_VARIABLE_IS_CONST = 10,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE = 11,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT = 12,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE = 13,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE = 14,
        /// `bool`
        HSA_CODE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK = 15,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_KERNEL_CALL_CONVENTION = 18,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_INDIRECT_FUNCTION_CALL_CONVENTION = 16,
        /// `uint32_t`
        HSA_CODE_SYMBOL_INFO_KERNEL_WAVEFRONT_SIZE = 19,
    }
}
