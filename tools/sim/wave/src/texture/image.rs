//! An image descriptor, and where it puts each texel.

use super::TexelFormat;
use super::tiling::{Block, Start};

const VOLUME: u32 = 2;

pub struct Image {
    pub format: TexelFormat,
    /// In the numbering of the instructions' DIM field.
    pub dimension: u32,
    /// Those that the descriptor shows.
    pub levels: Vec<Level>,
}

pub struct Level {
    /// Width, height, and depth or layers.
    pub size: [i64; 3],
    base: u64,
    texel_bytes: u64,
    order: Order,
}

enum Order {
    /// Bytes per row and slice.
    Rows([u64; 2]),
    Blocks(Block, Start),
}

impl Image {
    /// The error says what the descriptor has that is not run.
    pub fn new(words: [u32; 8], major: u32) -> Result<Self, &'static str> {
        let field = |word: usize, low: u32, width: u32| words[word] >> low & ((1 << width) - 1);
        let side = if major == 12 { 16 } else { 14 };
        let (format, width) = match major {
            9 => (
                TexelFormat::gfx9(field(1, 20, 6), field(1, 26, 4), words[3]),
                field(2, 0, 14),
            ),
            _ => (
                TexelFormat::combined(
                    major,
                    field(1, if major == 12 { 17 } else { 20 }, 8),
                    words[3],
                ),
                field(1, 30, 2) | field(2, 0, side - 2) << 2,
            ),
        };
        let format = format.ok_or("an unknown texel format")?;
        let (shown, last_stored) = match major {
            9 => (field(3, 12, 4)..=field(3, 16, 4), field(5, 28, 4)),
            10 => (field(3, 12, 4)..=field(3, 16, 4), field(5, 4, 4)),
            11 => (field(3, 12, 4)..=field(3, 16, 4), field(1, 16, 4)),
            _ => (field(1, 25, 5)..=field(3, 15, 5), field(1, 12, 5)),
        };
        if shown.is_empty() || *shown.end() > last_stored {
            return Err("levels that are not in its memory");
        }
        let (dimension, last_slice) = (field(3, 28, 4).wrapping_sub(8), field(4, 0, 13));
        let last = match dimension {
            0 => [width, 0, 0],
            1 => [width, field(2, 14, side), 0],
            4 => [width, 0, last_slice],
            VOLUME | 5 => [width, field(2, 14, side), last_slice],
            _ => return Err("a type other than 1D, 2D, 3D or an array"),
        };
        let [width, rows, slices] = last.map(|last| u64::from(last) + 1);
        let (texel, mode, levels) = (format.bytes() as u64, field(3, 20, 5), last_stored + 1);
        let block =
            Block::new(major, mode, dimension == VOLUME, texel).ok_or("an unknown swizzle mode")?;
        if levels > 1 && block.sides[2] > 0 {
            return Err("both levels and blocks that span slices");
        }
        let (pitch, row) = (
            u64::from(if major == 9 {
                field(4, 13, 16)
            } else {
                field(4, 0, side)
            }) + 1,
            width * texel,
        );
        let order = |level| match (major, mode, levels) {
            (9, 0, 1) => Order::Rows([pitch * texel, pitch * texel * rows]),
            (_, 0, 1) if dimension < 2 && pitch > width => Order::Rows([pitch * texel, 0]),
            (_, 0, 1) => Order::Rows([
                row.next_multiple_of(if major == 12 { 128 } else { 256 }),
                row.next_multiple_of(256) * rows,
            ]),
            (9, ..) => Order::Blocks(
                block,
                block.in_rectangle([width, rows], pitch, level, levels),
            ),
            _ => Order::Blocks(block, block.in_sequence([width, rows], level, levels)),
        };
        let level = |level: u32| {
            let depth = slices >> if dimension == VOLUME { level } else { 0 };
            Level {
                size: [width >> level, rows >> level, depth].map(|side| side.max(1) as i64),
                base: (u64::from(words[0]) | u64::from(field(1, 0, 8)) << 32) << 8,
                texel_bytes: texel,
                order: order(level),
            }
        };
        Ok(Self {
            format,
            dimension,
            levels: shown.map(level).collect(),
        })
    }
}

impl Level {
    /// `None` outside the level.
    pub fn address(&self, texel: [i64; 3]) -> Option<u64> {
        if (0..3).any(|axis| !(0..self.size[axis]).contains(&texel[axis])) {
            return None;
        }
        let [x, y, z] = texel.map(|axis| axis as u64);
        let (block, start) = match &self.order {
            Order::Rows([row, slice]) => {
                return Some(self.base + x * self.texel_bytes + y * row + z * slice);
            }
            Order::Blocks(block, start) => (block, start),
        };
        let texel = [x + start.column_and_row[0], y + start.column_and_row[1], z];
        let [across, down, deep] = [0, 1, 2].map(|axis| texel[axis] >> block.sides[axis]);
        let index =
            start.block + across + down * start.blocks_per_row + deep * start.blocks_per_slice;
        let (first, offset) = (
            self.base + (index << block.log_bytes),
            block.offset(texel) * self.texel_bytes,
        );
        Some(if block.is_xored {
            first ^ offset
        } else {
            first + offset
        })
    }
}
