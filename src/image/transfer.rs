//! Import, export, copy and clear: as copies of rows.

use super::Image;
use crate::abi::*;
use crate::copy::{Copies, Rows};
use crate::error::Result;

/// A box of bytes in pitched memory.
#[derive(Clone, Copy)]
pub struct Window {
    start: usize,
    row_pitch: usize,
    slice_pitch: usize,
    /// Bytes, rows and slices.
    extent: [usize; 3],
}

impl Image {
    pub fn window(&self, offset: hsa_dim3_t, range: hsa_dim3_t) -> Result<Window> {
        ensure!(
            self.is_linear,
            HSA_STATUS_ERROR_NOT_SUPPORTED,
            "only kernels can read or write an image that a graphics driver has tiled"
        );
        let layout = &self.layout;
        // Clients leave the range of an axis that the image lacks at 0 or at 1.
        let (offset, mut range) = (layout.axes(offset), layout.axes(range));
        (1..3)
            .filter(|&axis| layout.size[axis] == 1)
            .for_each(|axis| range[axis] = range[axis].max(1));
        ensure!(
            (0..3).all(|axis| offset[axis] + range[axis] <= layout.size[axis]),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a region of {range:?} at {offset:?} is outside an image of {:?}",
            layout.size
        );
        let texel = layout.format.bytes();
        Ok(Window {
            start: self.address
                + offset[0] * texel
                + offset[1] * layout.row_pitch
                + offset[2] * layout.slice_pitch,
            row_pitch: layout.row_pitch,
            slice_pitch: layout.slice_pitch,
            extent: [range[0] * texel, range[1], range[2]],
        })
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
        let (from, to) = (
            source.window(source_offset, range)?,
            self.window(offset, range)?,
        );
        let Some(table) = source.layout.format.conversion_to(&self.layout.format) else {
            ensure!(
                source.layout.format == self.layout.format,
                HSA_STATUS_ERROR_INVALID_ARGUMENT
            );
            // SAFETY: the caller's promise.
            return unsafe { to.copy_from(copies, from) };
        };
        let convert = |texels: &mut [u8]| {
            let colors = texels.chunks_mut(4).flat_map(|texel| &mut texel[..3]);
            colors.for_each(|byte| *byte = table[usize::from(*byte)]);
        };
        // SAFETY: the caller's promise.
        unsafe { to.convert_from(copies, from, convert) }
    }

    /// The client's memory for `window`. Pitches that are too small mean packed.
    pub fn in_memory(
        &self,
        window: Window,
        start: usize,
        [row_pitch, slice_pitch]: [usize; 2],
    ) -> Window {
        let row_pitch = row_pitch.max(window.extent[0]);
        let slice_pitch = match self.layout.geometry {
            HSA_EXT_IMAGE_GEOMETRY_1DA => row_pitch,
            _ => slice_pitch.max(row_pitch * window.extent[1]),
        };
        Window {
            start,
            row_pitch,
            slice_pitch,
            ..window
        }
    }
}

impl Window {
    fn slice(&self, slice: usize) -> Rows {
        Rows {
            start: self.start + slice * self.slice_pitch,
            pitch: self.row_pitch,
        }
    }

    /// The extent that both windows must have, unless it is empty.
    fn extent_to_copy(&self, from: Window) -> Result<Option<[usize; 3]>> {
        ensure!(
            self.extent == from.extent,
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        Ok((!self.extent.contains(&0)).then_some(self.extent))
    }

    /// # Safety
    /// Both windows must lie in memory that the caller may copy.
    pub unsafe fn copy_from(&self, copies: &Copies, from: Window) -> Result<()> {
        let Some([len, rows, slices]) = self.extent_to_copy(from)? else {
            return Ok(());
        };
        let is_one_run = |window: &Window| window.slice_pitch == window.row_pitch * rows;
        let together = if is_one_run(self) && is_one_run(&from) {
            slices
        } else {
            1
        };
        // SAFETY: the caller's promise.
        (0..slices).step_by(together).try_for_each(|slice| unsafe {
            copies.copy_rows(self.slice(slice), from.slice(slice), len, rows * together)
        })
    }

    /// Copies through host memory, where `convert` changes the texels.
    ///
    /// # Safety
    /// As for [`Self::copy_from`].
    unsafe fn convert_from(
        &self,
        copies: &Copies,
        from: Window,
        convert: impl Fn(&mut [u8]),
    ) -> Result<()> {
        let Some([len, rows, slices]) = self.extent_to_copy(from)? else {
            return Ok(());
        };
        let mut texels = vec![0; len * rows];
        let staged = |texels: &mut [u8]| Rows {
            start: texels.as_mut_ptr() as usize,
            pitch: len,
        };
        // SAFETY: `texels` is ours, and the caller vouches for the windows.
        (0..slices).try_for_each(|slice| unsafe {
            copies.copy_rows(staged(&mut texels), from.slice(slice), len, rows)?;
            convert(&mut texels);
            copies.copy_rows(self.slice(slice), staged(&mut texels), len, rows)
        })
    }

    /// # Safety
    /// The window must lie in memory that the caller may copy.
    pub unsafe fn fill(&self, copies: &Copies, texel: &[u8]) -> Result<()> {
        let row = texel.repeat(self.extent[0].div_ceil(texel.len()));
        let repeated = Window {
            start: row.as_ptr() as usize,
            row_pitch: 0,
            slice_pitch: 0,
            ..*self
        };
        // SAFETY: `row` is ours, and the caller vouches for the window.
        unsafe { self.copy_from(copies, repeated) }
    }
}
