//! The HSAIL finalizer extension.

use super::*;

/// Opaque: HSAIL modules are never read.
pub enum BrigModuleHeader {}

pub type BrigModule_t = *mut BrigModuleHeader;

pub type hsa_ext_module_t = BrigModule_t;

c_handle! {
    hsa_ext_program_t
}

c_enum! {
    hsa_ext_program_info_t(u32) {
        /// `hsa_machine_model_t`
        HSA_EXT_PROGRAM_INFO_MACHINE_MODEL = 0,
        /// `hsa_profile_t`
        HSA_EXT_PROGRAM_INFO_PROFILE = 1,
        /// `hsa_default_float_rounding_mode_t`
        HSA_EXT_PROGRAM_INFO_DEFAULT_FLOAT_ROUNDING_MODE = 2,
    }
}

c_enum! {
    hsa_ext_finalizer_call_convention_t(i32) {
        HSA_EXT_FINALIZER_CALL_CONVENTION_AUTO = -1,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_control_directives_t {
    pub control_directives_mask: u64,
    pub break_exceptions_mask: u16,
    pub detect_exceptions_mask: u16,
    pub max_dynamic_group_size: u32,
    pub max_flat_grid_size: u64,
    pub max_flat_workgroup_size: u32,
    pub reserved1: u32,
    pub required_grid_size: [u64; 3],
    pub required_workgroup_size: hsa_dim3_t,
    pub required_dim: u8,
    pub reserved2: [u8; 75],
}

c_function_table! {
    hsa_ext_finalizer_1_00_pfn_t {
        hsa_ext_program_create,
        hsa_ext_program_destroy,
        hsa_ext_program_add_module,
        hsa_ext_program_iterate_modules,
        hsa_ext_program_get_info,
        hsa_ext_program_finalize,
    }
}
