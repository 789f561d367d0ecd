//! An image's shape, and the memory that it takes.

use super::format::Format;
use super::tiling::{Footprint, Kind, Shape};
use crate::abi::*;
use crate::error::Result;
use crate::gpu::ImageTraits;
use crate::gpu::tilings::LINEAR;

/// Of a linear image's first byte and, unless the hardware chooses less, of its rows.
pub const ALIGNMENT: usize = 256;
pub const MOST_PER_SIDE: u32 = 16384;
pub const MOST_LAYERS: u32 = 8192;

pub const FORMAT_UNSUPPORTED: hsa_status_t =
    hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0);

/// What a client has described, once it is known to be possible.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub geometry: hsa_ext_image_geometry_t,
    pub named_format: hsa_ext_image_format_t,
    pub format: Format,
    /// Width, height, and depth or layers.
    pub size: [usize; 3],
    pub levels: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub footprint: Footprint,
    /// Of rows and of slices. Without them, only the texture unit can find a texel.
    pub pitches: Option<[usize; 2]>,
}

/// The most width, height, depth and layers.
fn limits(geometry: hsa_ext_image_geometry_t) -> [u32; 4] {
    let (side, layers) = (MOST_PER_SIDE, MOST_LAYERS);
    match geometry {
        HSA_EXT_IMAGE_GEOMETRY_1D => [side, 1, 1, 1],
        HSA_EXT_IMAGE_GEOMETRY_1DA => [side, 1, 1, layers],
        HSA_EXT_IMAGE_GEOMETRY_1DB => [u32::MAX, 1, 1, 1],
        HSA_EXT_IMAGE_GEOMETRY_2D | HSA_EXT_IMAGE_GEOMETRY_2DDEPTH => [side, side, 1, 1],
        HSA_EXT_IMAGE_GEOMETRY_3D => [side, side, layers, 1],
        _ => [side, side, 1, layers],
    }
}

impl Description {
    /// No levels mean one.
    pub fn new(image: &hsa_ext_image_descriptor_v2_t) -> Result<Self> {
        let geometry = image.geometry;
        let format = Format::find(image.format, geometry).ok_or(FORMAT_UNSUPPORTED)?;
        let limits = limits(geometry);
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
        let most_levels = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1DB => 1,
            _ => 1 + image.width.max(image.height).max(image.depth).ilog2(),
        };
        ensure!(
            image.mipmap_levels <= most_levels as usize,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "an image of {asked:?} has at most {most_levels} levels, not {}",
            image.mipmap_levels
        );
        Ok(Self {
            geometry,
            named_format: image.format,
            format,
            size: [
                image.width,
                image.height.max(1),
                image.depth.max(image.array_size).max(1),
            ],
            levels: image.mipmap_levels.max(1) as u32,
        })
    }

    pub fn is_buffer(&self) -> bool {
        self.geometry == HSA_EXT_IMAGE_GEOMETRY_1DB
    }

    pub fn has_rows(&self) -> bool {
        limits(self.geometry)[1] > 1
    }

    pub fn has_slices(&self) -> bool {
        limits(self.geometry)[2..] != [1, 1]
    }

    /// A level's size as regions have it: a 1D array's layer is given as y.
    pub fn extent(&self, level: u32) -> [usize; 3] {
        let [width, height, depth] = self.size.map(|side| (side >> level).max(1));
        match self.geometry {
            HSA_EXT_IMAGE_GEOMETRY_3D => [width, height, depth],
            HSA_EXT_IMAGE_GEOMETRY_1DA => [width, self.size[2], 1],
            _ => [width, height, self.size[2]],
        }
    }

    /// The layout that the runtime chooses. `interleaves` lets a volume's blocks span slices.
    pub fn opaque(&self, gpu: &ImageTraits, interleaves: bool) -> Result<Layout> {
        let kind = match self.geometry {
            HSA_EXT_IMAGE_GEOMETRY_1DB => Kind::Buffer,
            HSA_EXT_IMAGE_GEOMETRY_3D if interleaves => Kind::DeepVolume,
            HSA_EXT_IMAGE_GEOMETRY_3D => Kind::Volume,
            _ if self.has_rows() => Kind::Plane,
            _ => Kind::Line,
        };
        let shape = Shape {
            size: self.size,
            texel_bytes: self.format.bytes(),
            levels: self.levels,
        };
        let footprint = shape.choose(gpu, kind);
        let pitches = match footprint.tiling == LINEAR && self.levels == 1 {
            true => self.linear(gpu, [0; 2])?.pitches,
            false => None,
        };
        Ok(Layout { footprint, pitches })
    }

    /// One level in plain rows. A pitch of zero leaves the choice to the runtime.
    pub fn linear(
        &self,
        gpu: &ImageTraits,
        [row_pitch, slice_pitch]: [usize; 2],
    ) -> Result<Layout> {
        let (size, texel) = (self.size, self.format.bytes());
        let row = size[0] * texel;
        let padded = row.next_multiple_of(ALIGNMENT);
        // Where a descriptor has no field for the pitch, the hardware works out its own.
        let is_fixed = !gpu.states_pitch[usize::from(self.has_slices())];
        let natural = if is_fixed {
            row.next_multiple_of(gpu.implied_row_alignment)
        } else {
            padded
        };
        let chosen = if row_pitch == 0 || self.is_buffer() {
            natural
        } else {
            row_pitch
        };
        let is_possible = chosen == natural
            || !is_fixed
                && chosen > row
                && chosen % ALIGNMENT == 0
                && chosen / texel <= MOST_PER_SIDE as usize;
        let slice = chosen.max(padded).saturating_mul(size[1]);
        ensure!(
            is_possible && (slice_pitch == 0 || slice_pitch == slice || self.is_buffer()),
            hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED.0),
            "an image of {size:?} cannot have row pitch {row_pitch} and slice pitch {slice_pitch}; {natural} and {} would do",
            padded * size[1]
        );
        Ok(Layout {
            footprint: Footprint {
                tiling: LINEAR,
                bytes: slice * size[2],
                stated_pitch: chosen / texel,
            },
            pitches: Some([chosen, slice]),
        })
    }
}

impl Layout {
    pub fn alignment(&self) -> usize {
        1 << self.footprint.tiling.log_bytes
    }
}
