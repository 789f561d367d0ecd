//! Images whose layout a graphics driver chose, and described in a buffer's metadata.

use super::{Image, Layout, descriptor};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::ImageTraits;

const UNSUPPORTED: hsa_status_t = hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0);
const VENDOR: u32 = 0x1002;
/// In word 3: the channel selects, the mip levels with the tiling mode, and the geometry.
const SELECTS: u32 = 0xfff;
const LEVELS_AND_TILING: u32 = 0x1ff_f000;
const GEOMETRY: u32 = 0xf << 28;

/// Refuses metadata that is not version 1, or not for this model of GPU.
pub fn check_origin(gpu: GpuAgent, header: hsa_amd_image_descriptor_t) -> Result<()> {
    let wanted = VENDOR << 16 | gpu.properties().device_id;
    ensure!(
        (header.version, header.deviceID) == (1, wanted),
        UNSUPPORTED,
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
fn locate_compression_data(gpu: &ImageTraits, words: &mut [u32; 12], address: usize) {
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
pub fn adapt(gpu: &ImageTraits, image: &Image, theirs: [u32; 8]) -> Result<[u32; 12]> {
    let layout = &image.layout;
    let mut words = descriptor::image(gpu, layout, image.named_format, image.address);
    let is_buffer = layout.geometry == HSA_EXT_IMAGE_GEOMETRY_1DB;
    let is_1d = matches!(
        layout.geometry,
        HSA_EXT_IMAGE_GEOMETRY_1D | HSA_EXT_IMAGE_GEOMETRY_1DA
    );
    let ours = if is_buffer {
        [
            !0,
            0x3fff_ffff,
            0,
            SELECTS | gpu.buffer_format_mask | 3 << 21,
        ]
    } else {
        [
            !0,
            0xff | gpu.format_mask,
            0,
            SELECTS | if is_1d { GEOMETRY } else { 0 },
        ]
    };
    ensure!(
        is_buffer
            || !gpu.has_split_formats()
            || split_format_bytes(theirs[1] >> 20 & 0x3f) == layout.format.bytes(),
        UNSUPPORTED,
        "an image's texels are not of the size that its metadata gives"
    );
    for (index, word) in theirs.into_iter().enumerate() {
        let mask = ours.get(index).unwrap_or(&0);
        words[index] = words[index] & mask | word & !mask;
    }
    if !is_buffer {
        locate_compression_data(gpu, &mut words, image.address);
    }
    Ok(words)
}

/// Where the texels lie, if that is in plain rows of the size that the client gave.
pub fn linear_layout(
    gpu: &ImageTraits,
    named: &hsa_ext_image_descriptor_t,
    theirs: [u32; 8],
) -> Option<Layout> {
    let natural = Layout::new(gpu, named, [0; 2]).ok()?;
    if named.geometry == HSA_EXT_IMAGE_GEOMETRY_1DB {
        return Some(natural);
    }
    let ours = descriptor::image(gpu, &natural, named.format, 0);
    let size = if gpu.has_split_formats() {
        0xfff_ffff
    } else {
        0x3fff_ffff
    };
    let is_plain = theirs[3] & LEVELS_AND_TILING == 0 && (theirs[2] ^ ours[2]) & size == 0;
    let has_slices = matches!(ours[3] >> 28, 10 | 12 | 13);
    let last_column = match gpu.states_pitch[usize::from(has_slices)] {
        true if gpu.has_split_formats() => theirs[4] >> 13 & 0xffff,
        true => theirs[4] & 0x3fff,
        false => 0,
    };
    let pitch = match last_column as usize {
        0 => 0,
        last => (last + 1) * natural.format.bytes(),
    };
    is_plain.then(|| Layout::new(gpu, named, [pitch, 0]).ok())?
}
