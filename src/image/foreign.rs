//! Images whose layout a graphics driver chose, and described in a buffer's metadata.

use super::descriptor::{self, SELECTS, Words};
use super::layout::{Description, FORMAT_UNSUPPORTED};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::ImageTraits;

const VENDOR: u32 = 0x1002;
/// In word 3.
const GEOMETRY: u32 = 0xf << 28;

/// Refuses metadata that is not version 1, or not for this model of GPU.
pub fn check_origin(gpu: GpuAgent, header: hsa_amd_image_descriptor_t) -> Result<()> {
    let wanted = VENDOR << 16 | gpu.properties().device_id;
    ensure!(
        (header.version, header.deviceID) == (1, wanted),
        FORMAT_UNSUPPORTED,
        "an image's metadata has version {} and is for device {:#x}, not version 1 for {wanted:#x}",
        header.version,
        header.deviceID
    );
    Ok(())
}

fn split_format_bytes(data_format: u32) -> usize {
    match data_format {
        1 => 1,
        2 | 3 | 16..=19 => 2,
        4..=10 => 4,
        11 | 12 => 8,
        14 => 16,
        _ => 0,
    }
}

/// The driver gives the place of compression data as an offset from the image, in units of 256 bytes.
fn locate_compression_data(gpu: &ImageTraits, words: &mut Words, address: usize) {
    let base = address as u64 >> 8;
    if gpu.has_split_formats() {
        let place = (u64::from(words[5] >> 17 & 0xff) << 32 | u64::from(words[7])) + base;
        words[5] = words[5] & !(0xff << 17) | ((place >> 32) as u32 & 0xff) << 17;
        words[7] = place as u32;
    } else if gpu.has_compression_address {
        let place = (u64::from(words[7]) << 8 | u64::from(words[6] >> 24)) + base;
        words[6] = words[6] & 0xff_ffff | (place as u32) << 24;
        words[7] = (place >> 8) as u32;
    }
}

/// The driver's descriptor, with the address and the format of `image`.
pub fn adapt(
    gpu: &ImageTraits,
    image: &Description,
    address: usize,
    theirs: [u32; 8],
) -> Result<Words> {
    let any = image.linear(gpu, [0; 2])?.footprint;
    let mut words = descriptor::image(gpu, image, &any, address);
    let is_buffer = image.is_buffer();
    let is_1d = matches!(
        image.geometry,
        HSA_EXT_IMAGE_GEOMETRY_1D | HSA_EXT_IMAGE_GEOMETRY_1DA
    );
    let ours = if is_buffer {
        [
            !0,
            0x3fff_ffff,
            0,
            SELECTS.1 | gpu.buffer_format_mask | 3 << 21,
        ]
    } else {
        [
            !0,
            0xff | gpu.format_mask,
            0,
            SELECTS.1 | if is_1d { GEOMETRY } else { 0 },
        ]
    };
    ensure!(
        is_buffer
            || !gpu.has_split_formats()
            || split_format_bytes(theirs[1] >> 20 & 0x3f) == image.format.bytes(),
        FORMAT_UNSUPPORTED,
        "an image's texels are not of the size that its metadata gives"
    );
    // The number of levels decides where each lies, so the driver's stands.
    let stored = gpu.last_stored_level.get(&theirs) + 1;
    ensure!(
        image.levels <= stored,
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
        "an image has {} levels, and its metadata only {stored}",
        image.levels
    );
    for (index, word) in theirs.into_iter().enumerate() {
        let mask = ours.get(index).unwrap_or(&0);
        words[index] = words[index] & mask | word & !mask;
    }
    if !is_buffer {
        locate_compression_data(gpu, &mut words, address);
    }
    Ok(words)
}
