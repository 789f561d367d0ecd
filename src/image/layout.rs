//! Where an image's texels lie. Every image is linear, opaque ones included.

use super::format::Format;
use crate::abi::*;
use crate::error::Result;
use crate::gpu::ImageTraits;

/// Of an image's first byte and, unless the hardware chooses less, of its rows.
pub const ALIGNMENT: usize = 256;
pub const MOST_PER_SIDE: u32 = 16384;
pub const MOST_LAYERS: u32 = 8192;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub geometry: hsa_ext_image_geometry_t,
    pub format: Format,
    /// Width, height, and depth or layers.
    pub size: [usize; 3],
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Layout {
    /// A pitch of zero leaves the choice to the runtime.
    pub fn new(
        gpu: &ImageTraits,
        image: &hsa_ext_image_descriptor_t,
        [row_pitch, slice_pitch]: [usize; 2],
    ) -> Result<Self> {
        let geometry = image.geometry;
        let format = Format::find(image.format, geometry).ok_or(hsa_status_t(
            HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0,
        ))?;
        let (side, layers) = (MOST_PER_SIDE, MOST_LAYERS);
        let limits = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1D => [side, 1, 1, 1],
            HSA_EXT_IMAGE_GEOMETRY_1DA => [side, 1, 1, layers],
            HSA_EXT_IMAGE_GEOMETRY_1DB => [u32::MAX, 1, 1, 1],
            HSA_EXT_IMAGE_GEOMETRY_2D | HSA_EXT_IMAGE_GEOMETRY_2DDEPTH => [side, side, 1, 1],
            HSA_EXT_IMAGE_GEOMETRY_3D => [side, side, layers, 1],
            _ => [side, side, 1, layers],
        };
        let asked = [image.width, image.height, image.depth, image.array_size];
        ensure!(
            image.width > 0
                && asked
                    .iter()
                    .zip(limits)
                    .all(|(&asked, limit)| asked <= limit as usize),
            hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED.0),
            "an image's width, height, depth and layers are {asked:?}; the most are {limits:?}, and the least width is 1"
        );
        let size = [
            image.width,
            image.height.max(1),
            image.depth.max(image.array_size).max(1),
        ];
        let row = image.width * format.bytes();
        let padded = row.next_multiple_of(ALIGNMENT);
        let has_slices = limits[2].max(limits[3]) > 1;
        // Where a descriptor has no field for the pitch, the hardware works out its own.
        let is_fixed = !gpu.states_pitch[usize::from(has_slices)];
        let natural = if is_fixed {
            row.next_multiple_of(gpu.implied_row_alignment)
        } else {
            padded
        };
        let chosen = if row_pitch == 0 || geometry == HSA_EXT_IMAGE_GEOMETRY_1DB {
            natural
        } else {
            row_pitch
        };
        let is_possible = chosen == natural
            || !is_fixed
                && chosen > row
                && chosen % ALIGNMENT == 0
                && chosen / format.bytes() <= side as usize;
        let slice = chosen.max(padded).saturating_mul(size[1]);
        ensure!(
            is_possible
                && (slice_pitch == 0
                    || slice_pitch == slice
                    || geometry == HSA_EXT_IMAGE_GEOMETRY_1DB),
            hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED.0),
            "an image of {size:?} cannot have row pitch {row_pitch} and slice pitch {slice_pitch}; {natural} and {} would do",
            padded * size[1]
        );
        Ok(Self {
            geometry,
            format,
            size,
            row_pitch: chosen,
            slice_pitch: slice,
        })
    }

    pub fn bytes(&self) -> usize {
        self.slice_pitch * self.size[2]
    }

    /// A client's x, y and z as this layout has them: a 1D array's layer is given as y.
    pub fn axes(&self, hsa_dim3_t { x, y, z }: hsa_dim3_t) -> [usize; 3] {
        if self.geometry == HSA_EXT_IMAGE_GEOMETRY_1DA {
            [x, z, y]
        } else {
            [x, y, z]
        }
        .map(|axis| axis as usize)
    }
}
