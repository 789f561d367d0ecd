//! Kernel headers of version 2 code objects, and the register fields that later ones share.

use super::*;

pub const AMD_CONTROL_DIRECTIVES_ALIGN_BYTES: usize = 64;
pub const AMD_ISA_ALIGN_BYTES: usize = 256;
pub const AMD_KERNEL_CODE_ALIGN_BYTES: usize = 64;

pub type amd_kernel_code_version32_t = u32;

c_enum! {
    amd_kernel_code_version_t(u32) {
        AMD_KERNEL_CODE_VERSION_MAJOR = 1,
        AMD_KERNEL_CODE_VERSION_MINOR = 1,
    }
}

pub type amd_machine_kind16_t = u16;

c_enum! {
    amd_machine_kind_t(u32) {
        AMD_MACHINE_KIND_UNDEFINED = 0,
        AMD_MACHINE_KIND_AMDGPU = 1,
    }
}

pub type amd_machine_version16_t = u16;

c_enum! {
    amd_float_round_mode_t(u32) {
        AMD_FLOAT_ROUND_MODE_NEAREST_EVEN = 0,
        AMD_FLOAT_ROUND_MODE_PLUS_INFINITY = 1,
        AMD_FLOAT_ROUND_MODE_MINUS_INFINITY = 2,
        AMD_FLOAT_ROUND_MODE_ZERO = 3,
    }
}

c_enum! {
    amd_float_denorm_mode_t(u32) {
        AMD_FLOAT_DENORM_MODE_FLUSH_SOURCE_OUTPUT = 0,
        AMD_FLOAT_DENORM_MODE_FLUSH_OUTPUT = 1,
        AMD_FLOAT_DENORM_MODE_FLUSH_SOURCE = 2,
        AMD_FLOAT_DENORM_MODE_NO_FLUSH = 3,
    }
}

pub type amd_compute_pgm_rsrc_one32_t = u32;

c_bit_fields! {
    amd_compute_pgm_rsrc_one_t {
        AMD_COMPUTE_PGM_RSRC_ONE_GRANULATED_WORKITEM_VGPR_COUNT = (0, 6),
        AMD_COMPUTE_PGM_RSRC_ONE_GRANULATED_WAVEFRONT_SGPR_COUNT = (6, 4),
        AMD_COMPUTE_PGM_RSRC_ONE_PRIORITY = (10, 2),
        AMD_COMPUTE_PGM_RSRC_ONE_FLOAT_ROUND_MODE_32 = (12, 2),
        AMD_COMPUTE_PGM_RSRC_ONE_FLOAT_ROUND_MODE_16_64 = (14, 2),
        AMD_COMPUTE_PGM_RSRC_ONE_FLOAT_DENORM_MODE_32 = (16, 2),
        AMD_COMPUTE_PGM_RSRC_ONE_FLOAT_DENORM_MODE_16_64 = (18, 2),
        AMD_COMPUTE_PGM_RSRC_ONE_PRIV = (20, 1),
        AMD_COMPUTE_PGM_RSRC_ONE_ENABLE_DX10_CLAMP = (21, 1),
        AMD_COMPUTE_PGM_RSRC_ONE_DEBUG_MODE = (22, 1),
        AMD_COMPUTE_PGM_RSRC_ONE_ENABLE_IEEE_MODE = (23, 1),
        AMD_COMPUTE_PGM_RSRC_ONE_BULKY = (24, 1),
        AMD_COMPUTE_PGM_RSRC_ONE_CDBG_USER = (25, 1),
        AMD_COMPUTE_PGM_RSRC_ONE_RESERVED1 = (26, 6),
    }
}

c_enum! {
    amd_system_vgpr_workitem_id_t(u32) {
        AMD_SYSTEM_VGPR_WORKITEM_ID_X = 0,
        AMD_SYSTEM_VGPR_WORKITEM_ID_X_Y = 1,
        AMD_SYSTEM_VGPR_WORKITEM_ID_X_Y_Z = 2,
        AMD_SYSTEM_VGPR_WORKITEM_ID_UNDEFINED = 3,
    }
}

pub type amd_compute_pgm_rsrc_two32_t = u32;

c_bit_fields! {
    amd_compute_pgm_rsrc_two_t {
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_SGPR_PRIVATE_SEGMENT_WAVE_BYTE_OFFSET = (0, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_USER_SGPR_COUNT = (1, 5),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_TRAP_HANDLER = (6, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_SGPR_WORKGROUP_ID_X = (7, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_SGPR_WORKGROUP_ID_Y = (8, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_SGPR_WORKGROUP_ID_Z = (9, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_SGPR_WORKGROUP_INFO = (10, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_VGPR_WORKITEM_ID = (11, 2),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_ADDRESS_WATCH = (13, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_MEMORY_VIOLATION = (14, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_GRANULATED_LDS_SIZE = (15, 9),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_IEEE_754_FP_INVALID_OPERATION = (24, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_FP_DENORMAL_SOURCE = (25, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_IEEE_754_FP_DIVISION_BY_ZERO = (26, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_IEEE_754_FP_OVERFLOW = (27, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_IEEE_754_FP_UNDERFLOW = (28, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_IEEE_754_FP_INEXACT = (29, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_EXCEPTION_INT_DIVISION_BY_ZERO = (30, 1),
        AMD_COMPUTE_PGM_RSRC_TWO_RESERVED1 = (31, 1),
    }
}

c_enum! {
    amd_element_byte_size_t(u32) {
        AMD_ELEMENT_BYTE_SIZE_2 = 0,
        AMD_ELEMENT_BYTE_SIZE_4 = 1,
        AMD_ELEMENT_BYTE_SIZE_8 = 2,
        AMD_ELEMENT_BYTE_SIZE_16 = 3,
    }
}

pub type amd_kernel_code_properties32_t = u32;

c_bit_fields! {
    amd_kernel_code_properties_t {
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER = (0, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_DISPATCH_PTR = (1, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_QUEUE_PTR = (2, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_KERNARG_SEGMENT_PTR = (3, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_DISPATCH_ID = (4, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_FLAT_SCRATCH_INIT = (5, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_PRIVATE_SEGMENT_SIZE = (6, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_GRID_WORKGROUP_COUNT_X = (7, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_GRID_WORKGROUP_COUNT_Y = (8, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_SGPR_GRID_WORKGROUP_COUNT_Z = (9, 1),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_WAVEFRONT_SIZE32 = (10, 1),
        AMD_KERNEL_CODE_PROPERTIES_RESERVED1 = (11, 5),
        AMD_KERNEL_CODE_PROPERTIES_ENABLE_ORDERED_APPEND_GDS = (16, 1),
        AMD_KERNEL_CODE_PROPERTIES_PRIVATE_ELEMENT_SIZE = (17, 2),
        AMD_KERNEL_CODE_PROPERTIES_IS_PTR64 = (19, 1),
        AMD_KERNEL_CODE_PROPERTIES_IS_DYNAMIC_CALLSTACK = (20, 1),
        AMD_KERNEL_CODE_PROPERTIES_IS_DEBUG_ENABLED = (21, 1),
        AMD_KERNEL_CODE_PROPERTIES_IS_XNACK_ENABLED = (22, 1),
        AMD_KERNEL_CODE_PROPERTIES_RESERVED2 = (23, 9),
    }
}

pub type amd_powertwo8_t = u8;

c_enum! {
    amd_powertwo_t(u32) {
        AMD_POWERTWO_1 = 0,
        AMD_POWERTWO_2 = 1,
        AMD_POWERTWO_4 = 2,
        AMD_POWERTWO_8 = 3,
        AMD_POWERTWO_16 = 4,
        AMD_POWERTWO_32 = 5,
        AMD_POWERTWO_64 = 6,
        AMD_POWERTWO_128 = 7,
        AMD_POWERTWO_256 = 8,
    }
}

pub type amd_enabled_control_directive64_t = u64;

c_enum! {
    amd_enabled_control_directive_t(u32) {
        AMD_ENABLED_CONTROL_DIRECTIVE_ENABLE_BREAK_EXCEPTIONS = 1,
        AMD_ENABLED_CONTROL_DIRECTIVE_ENABLE_DETECT_EXCEPTIONS = 2,
        AMD_ENABLED_CONTROL_DIRECTIVE_MAX_DYNAMIC_GROUP_SIZE = 4,
        AMD_ENABLED_CONTROL_DIRECTIVE_MAX_FLAT_GRID_SIZE = 8,
        AMD_ENABLED_CONTROL_DIRECTIVE_MAX_FLAT_WORKGROUP_SIZE = 16,
        AMD_ENABLED_CONTROL_DIRECTIVE_REQUIRED_DIM = 32,
        AMD_ENABLED_CONTROL_DIRECTIVE_REQUIRED_GRID_SIZE = 64,
        AMD_ENABLED_CONTROL_DIRECTIVE_REQUIRED_WORKGROUP_SIZE = 128,
        AMD_ENABLED_CONTROL_DIRECTIVE_REQUIRE_NO_PARTIAL_WORKGROUPS = 256,
    }
}

pub type amd_exception_kind16_t = u16;

c_enum! {
    amd_exception_kind_t(u32) {
        AMD_EXCEPTION_KIND_INVALID_OPERATION = 1,
        AMD_EXCEPTION_KIND_DIVISION_BY_ZERO = 2,
        AMD_EXCEPTION_KIND_OVERFLOW = 4,
        AMD_EXCEPTION_KIND_UNDERFLOW = 8,
        AMD_EXCEPTION_KIND_INEXACT = 16,
    }
}

#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_control_directives_t {
    pub enabled_control_directives: amd_enabled_control_directive64_t,
    pub enable_break_exceptions: u16,
    pub enable_detect_exceptions: u16,
    pub max_dynamic_group_size: u32,
    pub max_flat_grid_size: u64,
    pub max_flat_workgroup_size: u32,
    pub required_dim: u8,
    pub reserved1: [u8; 3],
    pub required_grid_size: [u64; 3],
    pub required_workgroup_size: [u32; 3],
    pub reserved2: [u8; 60],
}

#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_kernel_code_t {
    pub amd_kernel_code_version_major: amd_kernel_code_version32_t,
    pub amd_kernel_code_version_minor: amd_kernel_code_version32_t,
    pub amd_machine_kind: amd_machine_kind16_t,
    pub amd_machine_version_major: amd_machine_version16_t,
    pub amd_machine_version_minor: amd_machine_version16_t,
    pub amd_machine_version_stepping: amd_machine_version16_t,
    pub kernel_code_entry_byte_offset: i64,
    pub kernel_code_prefetch_byte_offset: i64,
    pub kernel_code_prefetch_byte_size: u64,
    pub max_scratch_backing_memory_byte_size: u64,
    pub compute_pgm_rsrc1: amd_compute_pgm_rsrc_one32_t,
    pub compute_pgm_rsrc2: amd_compute_pgm_rsrc_two32_t,
    pub kernel_code_properties: amd_kernel_code_properties32_t,
    pub workitem_private_segment_byte_size: u32,
    pub workgroup_group_segment_byte_size: u32,
    pub gds_segment_byte_size: u32,
    pub kernarg_segment_byte_size: u64,
    pub workgroup_fbarrier_count: u32,
    pub wavefront_sgpr_count: u16,
    pub workitem_vgpr_count: u16,
    pub reserved_vgpr_first: u16,
    pub reserved_vgpr_count: u16,
    pub reserved_sgpr_first: u16,
    pub reserved_sgpr_count: u16,
    pub debug_wavefront_private_segment_offset_sgpr: u16,
    pub debug_private_segment_buffer_sgpr: u16,
    pub kernarg_segment_alignment: amd_powertwo8_t,
    pub group_segment_alignment: amd_powertwo8_t,
    pub private_segment_alignment: amd_powertwo8_t,
    pub wavefront_size: amd_powertwo8_t,
    pub call_convention: i32,
    pub reserved1: [u8; 12],
    pub runtime_loader_kernel_symbol: u64,
    pub control_directives: amd_control_directives_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_runtime_loader_debug_info_t {
    pub elf_raw: *const c_void,
    pub elf_size: usize,
    pub kernel_name: *const c_char,
    pub owning_segment: *const c_void,
}
