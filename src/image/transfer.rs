//! Import, export, copy and clear: a slice at a time, through host memory, by the runtime's copies.

use super::Image;
use crate::abi::*;
use crate::copy::{Copies, Transfer};
use crate::error::Result;

/// A box of bytes in pitched memory.
#[derive(Clone, Copy)]
pub struct Window {
    start: usize,
    row_pitch: usize,
    slice_pitch: usize,
    /// Bytes, rows and slices.
    extent: [usize; 3],
    /// Whether the bytes between its rows belong to nothing else.
    owns_gaps: bool,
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
            owns_gaps: self.is_opaque && range[0] == layout.size[0],
        })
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
            owns_gaps: false,
            ..window
        }
    }
}

impl Window {
    fn span(&self) -> usize {
        self.row_pitch * (self.extent[1] - 1) + self.extent[0]
    }

    fn slices(&self) -> std::ops::Range<usize> {
        0..if self.extent.contains(&0) {
            0
        } else {
            self.extent[2]
        }
    }

    /// Writes a slice, given a way to fill in each of its rows.
    unsafe fn write(
        &self,
        copies: &Copies,
        slice: usize,
        mut fill: impl FnMut(usize, &mut [u8]),
    ) -> Result<()> {
        let [bytes, rows, _] = self.extent;
        let together = if self.owns_gaps || self.row_pitch == bytes {
            rows
        } else {
            1
        };
        let mut staged = vec![0; self.row_pitch * (together - 1) + bytes];
        (0..rows).step_by(together).try_for_each(|first| {
            (first..)
                .zip(staged.chunks_mut(self.row_pitch))
                .for_each(|(row, data)| fill(row, &mut data[..bytes]));
            let destination = self.start + slice * self.slice_pitch + first * self.row_pitch;
            // SAFETY: `staged` is ours, and the caller vouches for the window.
            unsafe {
                copies.copy(Transfer {
                    destination,
                    source: staged.as_ptr() as usize,
                    len: staged.len(),
                })
            }
        })
    }

    /// # Safety
    /// Both windows must lie in memory that [`Copies::copy`] may use.
    pub unsafe fn copy_from(
        &self,
        copies: &Copies,
        from: Window,
        convert: impl Fn(&mut [u8]),
    ) -> Result<()> {
        ensure!(
            self.extent == from.extent,
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        self.slices().try_for_each(|slice| {
            let mut staged = vec![0; from.span()];
            let source = from.start + slice * from.slice_pitch;
            // SAFETY: `staged` is ours, and the caller vouches for the windows.
            unsafe {
                copies.copy(Transfer {
                    destination: staged.as_mut_ptr() as usize,
                    source,
                    len: staged.len(),
                })?;
                self.write(copies, slice, |row, data| {
                    data.copy_from_slice(&staged[row * from.row_pitch..][..data.len()]);
                    convert(data);
                })
            }
        })
    }

    /// # Safety
    /// The window must lie in memory that [`Copies::copy`] may use.
    pub unsafe fn fill(&self, copies: &Copies, texel: &[u8]) -> Result<()> {
        let row = texel.repeat(self.extent[0] / texel.len());
        // SAFETY: the caller's promise.
        self.slices().try_for_each(|slice| unsafe {
            self.write(copies, slice, |_, data| data.copy_from_slice(&row))
        })
    }
}
