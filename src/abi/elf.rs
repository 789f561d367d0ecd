//! Notes, sections and symbols that are particular to early code-object versions.

use super::*;

pub const SHF_AMDGPU_HSA_GLOBAL: u32 = 0x100000;
pub const SHF_AMDGPU_HSA_READONLY: u32 = 0x200000;
pub const SHF_AMDGPU_HSA_CODE: u32 = 0x400000;
pub const SHF_AMDGPU_HSA_AGENT: u32 = 0x800000;
pub const PT_AMDGPU_HSA_LOAD_GLOBAL_PROGRAM: u32 = 0x60000000;
pub const PT_AMDGPU_HSA_LOAD_GLOBAL_AGENT: u32 = 0x60000001;
pub const PT_AMDGPU_HSA_LOAD_READONLY_AGENT: u32 = 0x60000002;
pub const PT_AMDGPU_HSA_LOAD_CODE_AGENT: u32 = 0x60000003;
pub const R_AMDGPU_V1_NONE: u32 = 0;
pub const R_AMDGPU_V1_32_LOW: u32 = 1;
pub const R_AMDGPU_V1_32_HIGH: u32 = 2;
pub const R_AMDGPU_V1_64: u32 = 3;
pub const R_AMDGPU_V1_INIT_SAMPLER: u32 = 4;
pub const R_AMDGPU_V1_INIT_IMAGE: u32 = 5;
pub const R_AMDGPU_V1_RELATIVE64: u32 = 13;
pub const NT_AMD_HSA_CODE_OBJECT_VERSION: u32 = 1;
pub const NT_AMD_HSA_HSAIL: u32 = 2;
pub const NT_AMD_HSA_ISA_VERSION: u32 = 3;
pub const NT_AMD_HSA_PRODUCER: u32 = 4;
pub const NT_AMD_HSA_PRODUCER_OPTIONS: u32 = 5;
pub const NT_AMD_HSA_EXTENSION: u32 = 6;
pub const NT_AMD_HSA_ISA_NAME: u32 = 11;
pub const NT_AMDGPU_CORE_STATE: u32 = 33;
pub const NT_AMD_HSA_HLDEBUG_DEBUG: u32 = 101;
pub const NT_AMD_HSA_HLDEBUG_TARGET: u32 = 102;
pub const STT_AMDGPU_HSA_KERNEL: u8 = 10;
pub const STT_AMDGPU_HSA_INDIRECT_FUNCTION: u8 = 11;
pub const STT_AMDGPU_HSA_METADATA: u8 = 12;
pub const STB_AMDGPU_HSA_EXTERNAL: u8 = 10;
pub const STA_AMDGPU_HSA_DEFAULT: u8 = 0;
pub const STA_AMDGPU_HSA_GLOBAL_PROGRAM: u8 = 1;
pub const STA_AMDGPU_HSA_GLOBAL_AGENT: u8 = 2;
pub const STA_AMDGPU_HSA_READONLY_AGENT: u8 = 3;
pub const STF_AMDGPU_HSA_CONST: u8 = 1;

c_enum! {
    amdgpu_hsa_elf_segment_t(u32) {
        AMDGPU_HSA_SEGMENT_GLOBAL_PROGRAM = 0,
        AMDGPU_HSA_SEGMENT_GLOBAL_AGENT = 1,
        AMDGPU_HSA_SEGMENT_READONLY_AGENT = 2,
        AMDGPU_HSA_SEGMENT_CODE_AGENT = 3,
        AMDGPU_HSA_SEGMENT_LAST = 4,
    }
}

c_enum! {
    amdgpu_hsa_symbol_allocation_t(u32) {
        AMDGPU_HSA_SYMBOL_ALLOCATION_DEFAULT = 0,
        AMDGPU_HSA_SYMBOL_ALLOCATION_GLOBAL_PROGRAM = 1,
        AMDGPU_HSA_SYMBOL_ALLOCATION_GLOBAL_AGENT = 2,
        AMDGPU_HSA_SYMBOL_ALLOCATION_READONLY_AGENT = 3,
        AMDGPU_HSA_SYMBOL_ALLOCATION_LAST = 4,
    }
}

c_enum! {
    amdgpu_hsa_symbol_flag_t(u32) {
        AMDGPU_HSA_SYMBOL_FLAG_DEFAULT = 0,
        AMDGPU_HSA_SYMBOL_FLAG_CONST = 1,
        AMDGPU_HSA_SYMBOL_FLAG_LAST = 2,
    }
}

pub type amdgpu_hsa_metadata_kind16_t = u16;

c_enum! {
    amdgpu_hsa_metadata_kind_t(u32) {
        AMDGPU_HSA_METADATA_KIND_NONE = 0,
        AMDGPU_HSA_METADATA_KIND_INIT_SAMP = 1,
        AMDGPU_HSA_METADATA_KIND_INIT_ROIMG = 2,
        AMDGPU_HSA_METADATA_KIND_INIT_WOIMG = 3,
        AMDGPU_HSA_METADATA_KIND_INIT_RWIMG = 4,
    }
}

pub type amdgpu_hsa_sampler_coord8_t = u8;

c_enum! {
    amdgpu_hsa_sampler_coord_t(u32) {
        AMDGPU_HSA_SAMPLER_COORD_UNNORMALIZED = 0,
        AMDGPU_HSA_SAMPLER_COORD_NORMALIZED = 1,
    }
}

pub type amdgpu_hsa_sampler_filter8_t = u8;

c_enum! {
    amdgpu_hsa_sampler_filter_t(u32) {
        AMDGPU_HSA_SAMPLER_FILTER_NEAREST = 0,
        AMDGPU_HSA_SAMPLER_FILTER_LINEAR = 1,
    }
}

pub type amdgpu_hsa_sampler_addressing8_t = u8;

c_enum! {
    amdgpu_hsa_sampler_addressing_t(u32) {
        AMDGPU_HSA_SAMPLER_ADDRESSING_UNDEFINED = 0,
        AMDGPU_HSA_SAMPLER_ADDRESSING_CLAMP_TO_EDGE = 1,
        AMDGPU_HSA_SAMPLER_ADDRESSING_CLAMP_TO_BORDER = 2,
        AMDGPU_HSA_SAMPLER_ADDRESSING_REPEAT = 3,
        AMDGPU_HSA_SAMPLER_ADDRESSING_MIRRORED_REPEAT = 4,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_sampler_descriptor_t {
    pub size: u16,
    pub kind: amdgpu_hsa_metadata_kind16_t,
    pub coord: amdgpu_hsa_sampler_coord8_t,
    pub filter: amdgpu_hsa_sampler_filter8_t,
    pub addressing: amdgpu_hsa_sampler_addressing8_t,
    pub reserved1: u8,
}

pub type amdgpu_hsa_image_geometry8_t = u8;

c_enum! {
    amdgpu_hsa_image_geometry_t(u32) {
        AMDGPU_HSA_IMAGE_GEOMETRY_1D = 0,
        AMDGPU_HSA_IMAGE_GEOMETRY_2D = 1,
        AMDGPU_HSA_IMAGE_GEOMETRY_3D = 2,
        AMDGPU_HSA_IMAGE_GEOMETRY_1DA = 3,
        AMDGPU_HSA_IMAGE_GEOMETRY_2DA = 4,
        AMDGPU_HSA_IMAGE_GEOMETRY_1DB = 5,
        AMDGPU_HSA_IMAGE_GEOMETRY_2DDEPTH = 6,
        AMDGPU_HSA_IMAGE_GEOMETRY_2DADEPTH = 7,
    }
}

pub type amdgpu_hsa_image_channel_order8_t = u8;

c_enum! {
    amdgpu_hsa_image_channel_order_t(u32) {
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_A = 0,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_R = 1,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RX = 2,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RG = 3,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RGX = 4,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RA = 5,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RGB = 6,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RGBX = 7,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_RGBA = 8,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_BGRA = 9,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_ARGB = 10,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_ABGR = 11,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_SRGB = 12,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_SRGBX = 13,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_SRGBA = 14,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_SBGRA = 15,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_INTENSITY = 16,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_LUMINANCE = 17,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_DEPTH = 18,
        AMDGPU_HSA_IMAGE_CHANNEL_ORDER_DEPTH_STENCIL = 19,
    }
}

pub type amdgpu_hsa_image_channel_type8_t = u8;

c_enum! {
    amdgpu_hsa_image_channel_type_t(u32) {
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SNORM_INT8 = 0,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SNORM_INT16 = 1,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_UNORM_INT8 = 2,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_UNORM_INT16 = 3,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_UNORM_INT24 = 4,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SHORT_555 = 5,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SHORT_565 = 6,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_INT_101010 = 7,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SIGNED_INT8 = 8,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SIGNED_INT16 = 9,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_SIGNED_INT32 = 10,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 = 11,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 = 12,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 = 13,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_HALF_FLOAT = 14,
        AMDGPU_HSA_IMAGE_CHANNEL_TYPE_FLOAT = 15,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_image_descriptor_t {
    pub size: u16,
    pub kind: amdgpu_hsa_metadata_kind16_t,
    pub geometry: amdgpu_hsa_image_geometry8_t,
    pub channel_order: amdgpu_hsa_image_channel_order8_t,
    pub channel_type: amdgpu_hsa_image_channel_type8_t,
    pub reserved1: u8,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub array: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_note_code_object_version_t {
    pub major_version: u32,
    pub minor_version: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_note_hsail_t {
    pub hsail_major_version: u32,
    pub hsail_minor_version: u32,
    pub profile: u8,
    pub machine_model: u8,
    pub default_float_round: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_note_isa_t {
    pub vendor_name_size: u16,
    pub architecture_name_size: u16,
    pub major: u32,
    pub minor: u32,
    pub stepping: u32,
    pub vendor_and_architecture_name: [c_char; 1],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_note_producer_t {
    pub producer_name_size: u16,
    pub reserved: u16,
    pub producer_major_version: u32,
    pub producer_minor_version: u32,
    pub producer_name: [c_char; 1],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amdgpu_hsa_note_producer_options_t {
    pub producer_options_size: u16,
    pub producer_options: [c_char; 1],
}

c_enum! {
    amdgpu_hsa_elf_section_t(u32) {
        AMDGPU_HSA_RODATA_GLOBAL_PROGRAM = 0,
        AMDGPU_HSA_RODATA_GLOBAL_AGENT = 1,
        AMDGPU_HSA_RODATA_READONLY_AGENT = 2,
        AMDGPU_HSA_DATA_GLOBAL_PROGRAM = 3,
        AMDGPU_HSA_DATA_GLOBAL_AGENT = 4,
        AMDGPU_HSA_DATA_READONLY_AGENT = 5,
        AMDGPU_HSA_BSS_GLOBAL_PROGRAM = 6,
        AMDGPU_HSA_BSS_GLOBAL_AGENT = 7,
        AMDGPU_HSA_BSS_READONLY_AGENT = 8,
        AMDGPU_HSA_SECTION_LAST = 9,
    }
}
