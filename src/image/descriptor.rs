//! The words that a kernel finds behind an image or sampler handle.

use super::format::Number;
use super::layout::Layout;
use crate::abi::*;
use crate::error::Result;
use crate::gpu::{FormatCodes, ImageTraits};

/// Split formats are in one order for buffers and the other for images.
fn format_code(gpu: &ImageTraits, layout: &Layout) -> u32 {
    let format = &layout.format;
    // The split code for the channels, and the first of their formats in each list.
    let (data, long, short) = match format.channels {
        [8] => (1, 1, 1),
        [16] => (2, 7, 7),
        [8, 8] => (3, 14, 14),
        [32] => (4, 20, 20),
        [16, 16] => (5, 23, 23),
        [10, ..] => (9, 50, 36),
        [8, ..] if format.number == Number::Srgb => (10, 130, 66),
        [8, ..] => (10, 56, 42),
        [32, 32] => (11, 62, 48),
        [16, ..] => (12, 65, 51),
        [32, ..] => (14, 75, 61),
        [5, 6, 5] => (16, 133, 68),
        _ => (17, 134, 69),
    };
    let (number, step) = match format.number {
        Number::Unorm => (0, 0),
        Number::Snorm => (1, 1),
        Number::Uint => (4, 4),
        Number::Sint => (5, 5),
        Number::Float => (7, 6),
        Number::Srgb => (9, 0),
    };
    // 32-bit channels have no normalised or scaled formats.
    let step = if format.channels[0] == 32 {
        step - 4
    } else {
        step
    };
    match gpu.formats {
        FormatCodes::Split if layout.geometry == HSA_EXT_IMAGE_GEOMETRY_1DB => number | data << 3,
        FormatCodes::Split => data | number << 6,
        FormatCodes::Long => long + step,
        FormatCodes::Short => short + step,
    }
}

/// The hardware's descriptor, then what the device library reads: channel type, order and width.
pub fn image(
    gpu: &ImageTraits,
    layout: &Layout,
    named: hsa_ext_image_format_t,
    address: usize,
) -> [u32; 12] {
    let format = &layout.format;
    let [width, height, slices] = layout.size.map(|size| size as u32);
    let selects = format
        .swizzle
        .iter()
        .rev()
        .fold(0, |all, &select| all << 3 | select as u32);
    let resource_level = u32::from(gpu.has_resource_level);
    let texel = format.bytes() as u32;
    let (kind, has_rows, has_slices) = match layout.geometry {
        HSA_EXT_IMAGE_GEOMETRY_1D | HSA_EXT_IMAGE_GEOMETRY_1DB => (8, false, false),
        HSA_EXT_IMAGE_GEOMETRY_2D | HSA_EXT_IMAGE_GEOMETRY_2DDEPTH => (9, true, false),
        HSA_EXT_IMAGE_GEOMETRY_3D => (10, true, true),
        HSA_EXT_IMAGE_GEOMETRY_1DA => (12, false, true),
        _ => (13, true, true),
    };
    let last_column = (layout.row_pitch / format.bytes() - 1) as u32;
    let (base, base_high) = ((address >> 8) as u32, (address >> 40) as u32 & 0xff);
    let [a, b, c, d, e] = if layout.geometry == HSA_EXT_IMAGE_GEOMETRY_1DB {
        let fields = format_code(gpu, layout) << 12 | (texel & 3) << 21 | resource_level << 24;
        [
            address as u32,
            (address >> 32) as u32 | texel << 16,
            width.saturating_mul(texel),
            selects | fields,
            0,
        ]
    } else if gpu.has_split_formats() {
        let last_row = if has_rows { height - 1 } else { 0x3fff };
        [
            base,
            base_high | format_code(gpu, layout) << 20,
            (width - 1) | last_row << 14,
            selects | kind << 28,
            (slices - 1) | last_column << 13 | format.border_swizzle << 29,
        ]
    } else {
        let format_shift = gpu.format_mask.trailing_zeros();
        [
            base,
            base_high | format_code(gpu, layout) << format_shift | (width - 1) << 30,
            (width - 1) >> 2 | (height - 1) << 14 | resource_level << 31,
            selects | format.border_swizzle << 25 | kind << 28,
            if !gpu.states_pitch[usize::from(has_slices)] {
                slices - 1
            } else {
                last_column
            },
        ]
    };
    [
        a,
        b,
        c,
        d,
        e,
        0,
        0,
        0,
        named.channel_type,
        named.channel_order,
        width,
        0,
    ]
}

pub fn sampler(gpu: &ImageTraits, sampler: &hsa_ext_sampler_descriptor_v2_t) -> Result<[u32; 8]> {
    let mut modes = match hsa_ext_sampler_coordinate_mode_t(sampler.coordinate_mode) {
        HSA_EXT_SAMPLER_COORDINATE_MODE_UNNORMALIZED => 1 << 15,
        HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED => 0,
        _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    };
    for (axis, mode) in sampler.address_modes.into_iter().enumerate() {
        let clamp = match hsa_ext_sampler_addressing_mode_t(mode) {
            HSA_EXT_SAMPLER_ADDRESSING_MODE_UNDEFINED | HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT => 0,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => 1,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => 2,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER => 6,
            _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        };
        modes |= clamp << (3 * axis);
    }
    let filters = match hsa_ext_sampler_filter_mode_t(sampler.filter_mode) {
        HSA_EXT_SAMPLER_FILTER_MODE_NEAREST => 0,
        HSA_EXT_SAMPLER_FILTER_MODE_LINEAR => 1 << 20 | 1 << 22,
        _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    };
    let max_lod = 0xfff << gpu.max_lod_shift;
    Ok([modes, max_lod, filters, 0, 0, 0, 0, 0])
}
