//! Copies of a box between two pitched arrays, cut into the tiles that an SDMA packet can express.

use super::sdma::{COPY_RECT, Encoder};
use super::{Traits, split};

pub const TILE_WORDS: usize = 13;
/// An engine moves elements of up to 16 bytes.
const LARGEST_ELEMENT_SHIFT: u32 = 4;

/// One side of a copy: the box's first byte, and the bytes between its rows and its slices.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub start: usize,
    pub pitch: usize,
    pub slice: usize,
}

/// Pitches and slices are multiples of 4.
#[derive(Clone, Copy, Debug)]
pub struct Rect {
    pub destination: Side,
    pub source: Side,
    /// Bytes, rows and slices.
    pub extent: [usize; 3],
}

#[derive(Clone, Copy, Debug)]
pub struct Tile {
    rect: Rect,
    element_shift: u32,
}

fn shift_of(bytes: usize) -> u32 {
    bytes.trailing_zeros().min(LARGEST_ELEMENT_SHIFT)
}

impl Rect {
    fn part(&self, [x, y, z]: [usize; 3], extent: [usize; 3]) -> Self {
        let moved = |side: Side| {
            let offset = x
                .wrapping_add(y.wrapping_mul(side.pitch))
                .wrapping_add(z.wrapping_mul(side.slice));
            Side {
                start: side.start.wrapping_add(offset),
                ..side
            }
        };
        Self {
            destination: moved(self.destination),
            source: moved(self.source),
            extent,
        }
    }

    /// A flat box whose pitch does not fit the packet can use the wider field for slices instead.
    fn with_rows_as_slices(&self) -> Self {
        let turned = |side: Side| Side {
            start: side.start,
            pitch: 0,
            slice: side.pitch,
        };
        let extent = [self.extent[0], 1, self.extent[1]];
        Self {
            destination: turned(self.destination),
            source: turned(self.source),
            extent,
        }
    }

    /// The largest element that the addresses and strides allow, whatever the width.
    fn aligned_shift(&self) -> u32 {
        let of_side = |side: Side| {
            let slice = if self.extent[2] > 1 { side.slice } else { 0 };
            shift_of((side.start % 4) | side.pitch | slice)
        };
        of_side(self.destination).min(of_side(self.source))
    }

    /// Cuts the box up, or says which limit it is past.
    pub fn tiles(&self, gpu: &Traits, most_tiles: usize) -> Result<Vec<Tile>, &'static str> {
        let fields = gpu.sdma.rect;
        let widest_pitch = self.source.pitch.max(self.destination.pitch);
        let flat_and_wide = self.extent[2] == 1 && widest_pitch > 1 << fields.pitch;
        let rect = if flat_and_wide {
            self.with_rows_as_slices()
        } else {
            *self
        };
        let [width, height, depth] = rect.extent;
        let narrowest = rect.aligned_shift().min(shift_of(width));
        for side in [rect.source, rect.destination] {
            if side.pitch >> narrowest > 1 << fields.pitch {
                return Err("its pitch is too large for the copy engine");
            }
            if depth > 1 && side.slice >> narrowest > 1 << fields.slice {
                return Err("its slice is too large for the copy engine");
            }
        }
        let (most_wide, most_deep) = (1 << fields.width, 1 << fields.depth);
        let mut tiles = Vec::new();
        for z in (0..depth).step_by(most_deep) {
            for y in (0..height).step_by(most_wide) {
                let mut x = 0;
                while x < width {
                    let extent = [
                        width - x,
                        most_wide.min(height - y),
                        most_deep.min(depth - z),
                    ];
                    let mut tile = rect.part([x, y, z], extent);
                    let aligned = tile.aligned_shift();
                    let exact = aligned.min(shift_of(extent[0]));
                    // A row that takes several tiles goes in large elements, and its tail in small.
                    let element_shift = if extent[0] >> exact > most_wide {
                        aligned
                    } else {
                        exact
                    };
                    tile.extent[0] = (extent[0] >> element_shift).min(most_wide) << element_shift;
                    x += tile.extent[0];
                    tiles.push(Tile {
                        rect: tile,
                        element_shift,
                    });
                    if tiles.len() > most_tiles {
                        return Err("it needs more packets than the copy engine's ring holds");
                    }
                }
            }
        }
        Ok(tiles)
    }
}

impl Encoder<'_> {
    pub fn copy_tile(&mut self, tile: &Tile) {
        let (rect, shift) = (tile.rect, tile.element_shift);
        let pitch_position = 32 - self.gpu().sdma.rect.pitch;
        let less_one = |bytes: usize| ((bytes >> shift) as u32).wrapping_sub(1);
        let [scoped, scopes] = self.copy_scopes();
        self.emit([COPY_RECT | scoped | shift << 29]);
        for side in [rect.source, rect.destination] {
            let [low, high] = split(side.start & !3);
            let slice = if rect.extent[2] > 1 {
                less_one(side.slice)
            } else {
                0
            };
            self.emit([
                low,
                high,
                (side.start as u32 % 4) >> shift,
                less_one(side.pitch) << pitch_position,
                slice,
            ]);
        }
        self.emit([
            less_one(rect.extent[0]) | (rect.extent[1] as u32 - 1) << 16,
            (rect.extent[2] as u32 - 1) | scopes,
        ]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gpu::families::{GFX12, GFX94};

    /// Each row of a box, as the distance from destination to source and the range written.
    fn rows(rect: &Rect) -> Vec<(usize, usize, usize)> {
        let places = (0..rect.extent[2]).flat_map(|z| (0..rect.extent[1]).map(move |y| [0, y, z]));
        let row = |row: Rect| (row.destination.start, row.source.start, rect.extent[0]);
        places
            .map(|place| row(rect.part(place, rect.extent)))
            .collect()
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn tiles_cover_the_box_once_and_fit_the_packet(
            extent in (1..200_000usize, 1..5usize, 1..4usize),
            starts in (0..8usize, 0..8usize),
            gaps in (0..40usize, 0..40usize),
            gpu in prop::sample::select(vec![&GFX94, &GFX12]),
        ) {
            let side = |start, gap: usize| {
                let pitch = (extent.0 + gap).next_multiple_of(4);
                Side { start, pitch, slice: pitch * extent.1 }
            };
            let rect = Rect { destination: side(starts.0, gaps.0), source: side(starts.1, gaps.1), extent: extent.into() };
            let Ok(tiles) = rect.tiles(gpu, 1000) else {
                prop_assert!(gpu.generic == GFX12.generic && extent.2 > 1 && extent.0 > 65_000);
                return Ok(());
            };
            for tile in &tiles {
                let element = 1 << tile.element_shift;
                prop_assert!(tile.rect.extent[0] % element == 0 && tile.rect.source.start % 4 % element == 0);
                prop_assert!(tile.rect.extent[0] / element <= 1 << gpu.sdma.rect.width);
            }
            let mut pieces: Vec<_> = tiles.iter().flat_map(|tile| rows(&tile.rect)).collect();
            pieces.sort_unstable();
            let mut pieces = pieces.into_iter();
            for (destination, source, width) in rows(&rect) {
                let mut done = 0;
                while done < width {
                    let piece = pieces.next().unwrap();
                    prop_assert_eq!((piece.0, piece.1), (destination + done, source + done));
                    done += piece.2;
                }
                prop_assert_eq!(done, width);
            }
            prop_assert_eq!(pieces.next(), None);
        }
    }
}
