//! Import, export, copy and clear: where a region's texels are, for the copiers.

use super::{Image, descriptor};
use crate::abi::*;
use crate::copy::{Axes, Copies, Pitched, Surface, TexelBox, Texels};
use crate::error::Result;

fn triple(hsa_dim3_t { x, y, z }: hsa_dim3_t) -> [usize; 3] {
    [x, y, z].map(|axis| axis as usize)
}

impl Image {
    /// Refuses a region that is not within the image.
    pub fn region(&self, offset: hsa_dim3_t, range: hsa_dim3_t) -> Result<(Texels, TexelBox)> {
        let (described, format) = (&self.described, &self.described.format);
        let (origin, mut extent) = (triple(offset), triple(range));
        let size = described.extent(self.level);
        // Clients leave the range of an axis that the image lacks at 0 or at 1.
        (1..3)
            .filter(|&axis| size[axis] == 1)
            .for_each(|axis| extent[axis] = extent[axis].max(1));
        ensure!(
            (0..3).all(|axis| origin[axis] + extent[axis] <= size[axis]),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a region of {extent:?} at {origin:?} is outside an image of {size:?}"
        );
        let axes = match described.geometry {
            HSA_EXT_IMAGE_GEOMETRY_1DA => Axes::LineArray,
            HSA_EXT_IMAGE_GEOMETRY_3D => Axes::Volume,
            _ if described.has_slices() => Axes::PlaneArray,
            _ if described.has_rows() => Axes::Plane,
            _ => Axes::Line,
        };
        let whole = match self.pitches {
            Some([row, slice]) => Texels::Memory(Pitched {
                start: self.address,
                pitches: [if axes == Axes::LineArray { slice } else { row }, slice],
            }),
            None => Texels::Image(Surface {
                gpu: self.gpu,
                descriptor: descriptor::with_format(self.traits, self.words, &format.raw()),
                axes,
                origin: [0; 3],
            }),
        };
        let texels = TexelBox {
            extent,
            texel_bytes: format.bytes(),
            channel_bytes: format.raw().channels[0] as usize / 8,
        };
        Ok((whole.at(origin, texels.texel_bytes), texels))
    }

    /// Copies a region of `source` here, converting between sRGBA and 8-bit RGBA.
    ///
    /// # Safety
    /// The caller must be allowed to copy the data of both images.
    pub unsafe fn copy_from(
        &self,
        copies: &Copies,
        offset: hsa_dim3_t,
        (source, source_offset): (&Self, hsa_dim3_t),
        range: hsa_dim3_t,
    ) -> Result<()> {
        let (from, read) = source.region(source_offset, range)?;
        let (to, written) = self.region(offset, range)?;
        let (old, new) = (&source.described.format, &self.described.format);
        let conversion = old.conversion_to(new);
        ensure!(
            read == written && (old == new || conversion.is_some()),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        let Some(table) = conversion else {
            // SAFETY: the caller's promise.
            return unsafe { copies.copy_texels(to, from, read) };
        };
        let convert = |texels: &mut [u8]| {
            let colors = texels.chunks_mut(4).flat_map(|texel| &mut texel[..3]);
            colors.for_each(|byte| *byte = table[usize::from(*byte)]);
        };
        // SAFETY: the caller's promise.
        unsafe { copies.relay_texels(to, from, read, convert) }
    }
}

/// The client's memory for a region. Pitches that are too small mean packed.
pub fn in_memory(region: TexelBox, start: usize, [row, slice]: [usize; 2]) -> Texels {
    let row = row.max(region.row_bytes());
    Texels::Memory(Pitched {
        start,
        pitches: [row, slice.max(row.saturating_mul(region.extent[1]))],
    })
}
