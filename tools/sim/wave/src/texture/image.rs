//! An image descriptor, and where it puts each texel.

use super::TexelFormat;

pub struct Image {
    pub format: TexelFormat,
    /// In the numbering of the instructions' DIM field.
    pub dimension: u32,
    /// Width, height, and depth or layers.
    pub size: [i64; 3],
    base: u64,
    /// Bytes per texel, row and slice.
    strides: [u64; 3],
}

impl Image {
    /// The error says what the descriptor has that is not run.
    pub fn new(words: [u32; 8], major: u32) -> Result<Self, &'static str> {
        let field = |word: usize, low: u32, width: u32| words[word] >> low & ((1 << width) - 1);
        let side = if major == 12 { 16 } else { 14 };
        let (format, width, last_level) = match major {
            9 => (
                TexelFormat::gfx9(field(1, 20, 6), field(1, 26, 4), words[3]),
                field(2, 0, 14),
                field(3, 16, 4),
            ),
            _ => {
                let (code, last_level) = if major == 12 {
                    (field(1, 17, 8), field(3, 15, 5))
                } else {
                    (field(1, 20, 8), field(3, 16, 4))
                };
                let width = field(1, 30, 2) | field(2, 0, side - 2) << 2;
                (
                    TexelFormat::combined(major, code, words[3]),
                    width,
                    last_level,
                )
            }
        };
        let format = format.ok_or("an unknown texel format")?;
        if last_level != 0 {
            return Err("mipmaps or multiple samples");
        }
        let (dimension, last_slice) = (field(3, 28, 4).wrapping_sub(8), field(4, 0, 13));
        let last = match dimension {
            0 => [width, 0, 0],
            1 => [width, field(2, 14, side), 0],
            4 => [width, 0, last_slice],
            2 | 5 => [width, field(2, 14, side), last_slice],
            _ => return Err("a type other than 1D, 2D, 3D or an array"),
        };
        let size = last.map(|last| i64::from(last) + 1);
        let texel = format.bytes() as u64;
        let (row, rows) = (size[0] as u64 * texel, size[1] as u64);
        let strides = match major {
            // Only shaders know the order within a tiled image, so any order that fits will do.
            _ if field(3, 20, 5) != 0 => [row, row * rows],
            9 => [1, rows].map(|rows| rows * (u64::from(field(4, 13, 16)) + 1) * texel),
            _ if dimension < 2 && field(4, 0, side) > width => {
                [(u64::from(field(4, 0, side)) + 1) * texel, 0]
            }
            _ => [
                row.next_multiple_of(if major == 12 { 128 } else { 256 }),
                row.next_multiple_of(256) * rows,
            ],
        };
        let base = (u64::from(words[0]) | u64::from(field(1, 0, 8)) << 32) << 8;
        Ok(Self {
            format,
            dimension,
            size,
            base,
            strides: [texel, strides[0], strides[1]],
        })
    }

    /// `None` outside the image.
    pub fn address(&self, texel: [i64; 3]) -> Option<u64> {
        let offset = |axis: usize| {
            (0..self.size[axis])
                .contains(&texel[axis])
                .then(|| texel[axis] as u64 * self.strides[axis])
        };
        Some(self.base + offset(0)? + offset(1)? + offset(2)?)
    }
}
