//! Instruction set architectures and their wavefronts.

use super::*;

c_handle! {
    hsa_isa_t
}

c_enum! {
    hsa_isa_info_t(u32) {
        /// `uint32_t`
        HSA_ISA_INFO_NAME_LENGTH = 0,
        /// `char[]` of the length that the matching `LENGTH` attribute gives
        HSA_ISA_INFO_NAME = 1,
        /// `uint32_t`
        HSA_ISA_INFO_CALL_CONVENTION_COUNT = 2,
        /// `uint32_t`
        HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONT_SIZE = 3,
        /// `uint32_t`
        HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT = 4,
        /// `bool[2]`
        HSA_ISA_INFO_MACHINE_MODELS = 5,
        /// `bool[2]`
        HSA_ISA_INFO_PROFILES = 6,
        /// `bool[3]`
        HSA_ISA_INFO_DEFAULT_FLOAT_ROUNDING_MODES = 7,
        /// `bool[3]`
        HSA_ISA_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES = 8,
        /// `bool`
        HSA_ISA_INFO_FAST_F16_OPERATION = 9,
        /// `uint16_t[3]`
        HSA_ISA_INFO_WORKGROUP_MAX_DIM = 12,
        /// `uint32_t`
        HSA_ISA_INFO_WORKGROUP_MAX_SIZE = 13,
        /// `hsa_dim3_t`
        HSA_ISA_INFO_GRID_MAX_DIM = 14,
        /// `uint64_t`
        HSA_ISA_INFO_GRID_MAX_SIZE = 16,
        /// `uint32_t`
        HSA_ISA_INFO_FBARRIER_MAX_SIZE = 17,
    }
}

c_enum! {
    hsa_fp_type_t(u32) {
        HSA_FP_TYPE_16 = 1,
        HSA_FP_TYPE_32 = 2,
        HSA_FP_TYPE_64 = 4,
    }
}

c_enum! {
    hsa_flush_mode_t(u32) {
        HSA_FLUSH_MODE_FTZ = 1,
        HSA_FLUSH_MODE_NON_FTZ = 2,
    }
}

c_enum! {
    hsa_round_method_t(u32) {
        HSA_ROUND_METHOD_SINGLE = 1,
        HSA_ROUND_METHOD_DOUBLE = 2,
    }
}

c_handle! {
    hsa_wavefront_t
}

c_enum! {
    hsa_wavefront_info_t(u32) {
        /// `uint32_t`
        HSA_WAVEFRONT_INFO_SIZE = 0,
    }
}
