//! Images and samplers.

use super::*;

c_handle! {
    hsa_ext_image_t
}

c_enum! {
    hsa_ext_image_geometry_t(u32) {
        HSA_EXT_IMAGE_GEOMETRY_1D = 0,
        HSA_EXT_IMAGE_GEOMETRY_2D = 1,
        HSA_EXT_IMAGE_GEOMETRY_3D = 2,
        HSA_EXT_IMAGE_GEOMETRY_1DA = 3,
        HSA_EXT_IMAGE_GEOMETRY_2DA = 4,
        HSA_EXT_IMAGE_GEOMETRY_1DB = 5,
        HSA_EXT_IMAGE_GEOMETRY_2DDEPTH = 6,
        HSA_EXT_IMAGE_GEOMETRY_2DADEPTH = 7,
    }
}

c_enum! {
    hsa_ext_image_channel_type_t(u32) {
        HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT8 = 0,
        HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT16 = 1,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8 = 2,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16 = 3,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT24 = 4,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_555 = 5,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_565 = 6,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_101010 = 7,
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8 = 8,
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16 = 9,
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT32 = 10,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 = 11,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 = 12,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 = 13,
        HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT = 14,
        HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT = 15,
    }
}

pub type hsa_ext_image_channel_type32_t = u32;

c_enum! {
    hsa_ext_image_channel_order_t(u32) {
        HSA_EXT_IMAGE_CHANNEL_ORDER_A = 0,
        HSA_EXT_IMAGE_CHANNEL_ORDER_R = 1,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RX = 2,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RG = 3,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGX = 4,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RA = 5,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGB = 6,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGBX = 7,
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA = 8,
        HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA = 9,
        HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB = 10,
        HSA_EXT_IMAGE_CHANNEL_ORDER_ABGR = 11,
        HSA_EXT_IMAGE_CHANNEL_ORDER_SRGB = 12,
        HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBX = 13,
        HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA = 14,
        HSA_EXT_IMAGE_CHANNEL_ORDER_SBGRA = 15,
        HSA_EXT_IMAGE_CHANNEL_ORDER_INTENSITY = 16,
        HSA_EXT_IMAGE_CHANNEL_ORDER_LUMINANCE = 17,
        HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH = 18,
        HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH_STENCIL = 19,
    }
}

pub type hsa_ext_image_channel_order32_t = u32;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_image_format_t {
    pub channel_type: hsa_ext_image_channel_type32_t,
    pub channel_order: hsa_ext_image_channel_order32_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_image_descriptor_t {
    pub geometry: hsa_ext_image_geometry_t,
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub array_size: usize,
    pub format: hsa_ext_image_format_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_image_descriptor_v2_t {
    pub geometry: hsa_ext_image_geometry_t,
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub array_size: usize,
    pub format: hsa_ext_image_format_t,
    /// 0 means 1. Each level is half the size of the one before, down to one texel at most.
    pub mipmap_levels: usize,
}

c_enum! {
    hsa_ext_image_capability_t(u32) {
        HSA_EXT_IMAGE_CAPABILITY_NOT_SUPPORTED = 0x0,
        HSA_EXT_IMAGE_CAPABILITY_READ_ONLY = 0x1,
        HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY = 0x2,
        HSA_EXT_IMAGE_CAPABILITY_READ_WRITE = 0x4,
        HSA_EXT_IMAGE_CAPABILITY_READ_MODIFY_WRITE = 0x8,
        HSA_EXT_IMAGE_CAPABILITY_ACCESS_INVARIANT_DATA_LAYOUT = 0x10,
    }
}

c_enum! {
    hsa_ext_image_data_layout_t(u32) {
        HSA_EXT_IMAGE_DATA_LAYOUT_OPAQUE = 0x0,
        HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR = 0x1,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_image_data_info_t {
    pub size: usize,
    pub alignment: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_image_region_t {
    pub offset: hsa_dim3_t,
    pub range: hsa_dim3_t,
}

c_handle! {
    hsa_ext_sampler_t
}

c_enum! {
    hsa_ext_sampler_addressing_mode_t(u32) {
        HSA_EXT_SAMPLER_ADDRESSING_MODE_UNDEFINED = 0,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE = 1,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER = 2,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT = 3,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT = 4,
    }
}

pub type hsa_ext_sampler_addressing_mode32_t = u32;

c_enum! {
    hsa_ext_sampler_coordinate_mode_t(u32) {
        HSA_EXT_SAMPLER_COORDINATE_MODE_UNNORMALIZED = 0,
        HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED = 1,
    }
}

pub type hsa_ext_sampler_coordinate_mode32_t = u32;

c_enum! {
    hsa_ext_sampler_filter_mode_t(u32) {
        HSA_EXT_SAMPLER_FILTER_MODE_NEAREST = 0,
        HSA_EXT_SAMPLER_FILTER_MODE_LINEAR = 1,
        HSA_EXT_SAMPLER_FILTER_MODE_NONE = 2,
    }
}

pub type hsa_ext_sampler_filter_mode32_t = u32;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_sampler_descriptor_t {
    pub coordinate_mode: hsa_ext_sampler_coordinate_mode32_t,
    pub filter_mode: hsa_ext_sampler_filter_mode32_t,
    pub address_mode: hsa_ext_sampler_addressing_mode32_t,
}

/// The layout of ROCm 7.2. Later headers of AMD's give this name to the first 24 bytes of version 3.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_sampler_descriptor_v2_t {
    pub coordinate_mode: hsa_ext_sampler_coordinate_mode32_t,
    pub filter_mode: hsa_ext_sampler_filter_mode32_t,
    pub address_modes: [hsa_ext_sampler_addressing_mode32_t; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_sampler_descriptor_v3_t {
    pub coordinate_mode: hsa_ext_sampler_coordinate_mode32_t,
    pub filter_mode: hsa_ext_sampler_filter_mode32_t,
    /// Between levels. With `HSA_EXT_SAMPLER_FILTER_MODE_NONE`, only the first is sampled.
    pub mipmap_filter_mode: hsa_ext_sampler_filter_mode32_t,
    pub address_modes: [hsa_ext_sampler_addressing_mode32_t; 3],
    /// It is rounded down to 1, 2, 4, 8 or 16, and used only with a linear filter.
    pub max_anisotropy: u32,
}

c_function_table! {
    hsa_ext_images_1_00_pfn_t {
        hsa_ext_image_get_capability,
        hsa_ext_image_data_get_info,
        hsa_ext_image_create,
        hsa_ext_image_destroy,
        hsa_ext_image_copy,
        hsa_ext_image_import,
        hsa_ext_image_export,
        hsa_ext_image_clear,
        hsa_ext_sampler_create,
        hsa_ext_sampler_destroy,
    }
}

c_function_table! {
    hsa_ext_images_1_pfn_t {
        hsa_ext_image_get_capability,
        hsa_ext_image_data_get_info,
        hsa_ext_image_create,
        hsa_ext_image_destroy,
        hsa_ext_image_copy,
        hsa_ext_image_import,
        hsa_ext_image_export,
        hsa_ext_image_clear,
        hsa_ext_sampler_create,
        hsa_ext_sampler_destroy,
        hsa_ext_image_get_capability_with_layout,
        hsa_ext_image_data_get_info_with_layout,
        hsa_ext_image_create_with_layout,
        hsa_ext_sampler_create_v2,
        hsa_ext_sampler_create_v3,
    }
}
