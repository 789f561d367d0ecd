//! The words that a kernel finds behind an image's handle.

use super::format::{Format, Number};
use super::layout::Description;
use super::tiling::Footprint;
use crate::abi::*;
use crate::gpu::{Field, FormatCodes, ImageTraits};

/// The hardware's descriptor, then what the device library reads: the channel type and order, the
/// width, and a mipmap's number of levels.
pub type Words = [u32; 12];

pub const SELECTS: Field = Field(3, 0xfff);

/// Split formats are in one order for buffers and the other for images.
fn format_code(gpu: &ImageTraits, format: &Format, is_buffer: bool) -> u32 {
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
        FormatCodes::Split if is_buffer => number | data << 3,
        FormatCodes::Split => data | number << 6,
        FormatCodes::Long => long + step,
        FormatCodes::Short => short + step,
    }
}

fn selects(format: &Format) -> u32 {
    let last_first = format.swizzle.iter().rev();
    last_first.fold(0, |all, &select| all << 3 | select as u32)
}

/// The hardware's descriptor of an image that is not a buffer, for another format of the same size.
pub fn with_format(gpu: &ImageTraits, words: Words, format: &Format) -> [u32; 8] {
    let [mut hardware @ .., _, _, _, _] = words;
    Field(1, gpu.format_mask).set(&mut hardware, format_code(gpu, format, false));
    SELECTS.set(&mut hardware, selects(format));
    hardware
}

/// Gives an image that is not a buffer the format of `image`, which has texels of the same size.
pub fn reformat(gpu: &ImageTraits, words: &mut Words, image: &Description) {
    let hardware = with_format(gpu, *words, &image.format);
    words[..8].copy_from_slice(&hardware);
    let border = match gpu.has_split_formats() {
        true => Field(4, 7 << 29),
        false => Field(3, 7 << 25),
    };
    border.set(words, image.format.border_swizzle);
    (words[8], words[9]) = (
        image.named_format.channel_type,
        image.named_format.channel_order,
    );
}

pub fn image(gpu: &ImageTraits, image: &Description, memory: &Footprint, address: usize) -> Words {
    let [width, height, slices] = image.size.map(|size| size as u32);
    let (named, resource_level) = (image.named_format, u32::from(gpu.has_resource_level));
    let mut words = Words::default();
    words[8..11].copy_from_slice(&[named.channel_type, named.channel_order, width]);
    if image.is_buffer() {
        let (code, texel) = (
            format_code(gpu, &image.format, true),
            image.format.bytes() as u32,
        );
        words[..4].copy_from_slice(&[
            address as u32,
            (address >> 32) as u32 | texel << 16,
            width.saturating_mul(texel),
            selects(&image.format) | code << 12 | (texel & 3) << 21 | resource_level << 24,
        ]);
        return words;
    }
    let kind = match image.geometry {
        HSA_EXT_IMAGE_GEOMETRY_1D => 8,
        HSA_EXT_IMAGE_GEOMETRY_2D | HSA_EXT_IMAGE_GEOMETRY_2DDEPTH => 9,
        HSA_EXT_IMAGE_GEOMETRY_3D => 10,
        HSA_EXT_IMAGE_GEOMETRY_1DA => 12,
        _ => 13,
    };
    let last_column = memory.stated_pitch.saturating_sub(1) as u32;
    (words[0], words[1]) = ((address >> 8) as u32, (address >> 40) as u32 & 0xff);
    words[3] = memory.tiling.mode << 20 | kind << 28;
    if gpu.has_split_formats() {
        let last_row = if image.has_rows() { height - 1 } else { 0x3fff };
        words[2] = (width - 1) | last_row << 14;
        words[4] = (slices - 1) | last_column << 13;
    } else {
        words[1] |= (width - 1) << 30;
        words[2] = (width - 1) >> 2 | (height - 1) << 14 | resource_level << 31;
        words[4] = match gpu.states_pitch[usize::from(image.has_slices())] {
            true => last_column,
            false => slices - 1,
        };
    }
    reformat(gpu, &mut words, image);
    if image.levels > 1 {
        gpu.shown_levels[1].set(&mut words, image.levels - 1);
        gpu.last_stored_level.set(&mut words, image.levels - 1);
        words[11] = image.levels;
    }
    words
}
