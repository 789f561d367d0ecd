//! Which tiling an opaque image gets, and how much memory that takes.

use crate::gpu::ImageTraits;
use crate::gpu::tilings::{Block, LINEAR, MipChain, Tiling};

/// What an image's memory depends on.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Width, height, and depth or layers.
    pub size: [usize; 3],
    pub texel_bytes: usize,
    pub levels: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Buffer,
    Line,
    Plane,
    Volume,
    /// A volume whose slices may be interleaved, if it has one level.
    DeepVolume,
}

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub tiling: Tiling,
    pub bytes: usize,
    /// What a descriptor gives as the pitch, in texels. It is 0 where the levels rule one out.
    pub stated_pitch: usize,
}

impl Shape {
    /// The width, height and depth of a block. Its bits are dealt to the axes as evenly as they go.
    fn block(&self, tiling: Tiling) -> [usize; 3] {
        let (bytes, texel) = (tiling.log_bytes, self.texel_bytes.ilog2());
        let texels = bytes - texel;
        match tiling.block {
            Block::Row => [texels, 0, 0],
            Block::Deep => [2, 0, 1].map(|bias| (bytes + bias) / 3 - (texel + bias) / 3),
            _ => [texels.div_ceil(2), texels / 2, 0],
        }
        .map(|bits| 1 << bits)
    }

    /// The room that a level is given, which is rounded up where its texels are rounded down.
    fn room(&self, level: u32) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(1 << level))
    }

    fn blocks(&self, tiling: Tiling, level: u32) -> [usize; 2] {
        let (room, block) = (self.room(level), self.block(tiling));
        [0, 1].map(|axis| room[axis].div_ceil(block[axis]))
    }

    /// Whether a level shares one block, the tail, with all that follow it.
    fn is_in_tail(&self, tiling: Tiling, level: u32) -> bool {
        let ([width, height], [across, down, _]) = (self.room(level), self.block(tiling));
        // A depth buffer's tail is measured as if small texels had four bytes.
        let is_narrowed =
            matches!(tiling.block, Block::DepthOrdered { .. }) && self.texel_bytes < 4;
        let shrink = u32::from(is_narrowed);
        tiling.log_bytes > LINEAR.log_bytes
            && width <= across >> (1 + shrink)
            && height <= down >> shrink
    }

    /// The blocks of one slice's levels.
    fn sequence(&self, tiling: Tiling) -> usize {
        let most_in_tail = tiling.log_bytes - 4;
        let outside = (0..self.levels)
            .position(|level| self.is_in_tail(tiling, level) && self.levels - level <= most_in_tail)
            .map_or(self.levels, |level| level as u32);
        let area = |level| self.blocks(tiling, level).iter().product::<usize>();
        (0..outside).map(area).sum::<usize>() + usize::from(outside < self.levels)
    }

    /// The columns and rows of blocks that hold one slice's levels, and the axis that they lengthen.
    fn rectangle(&self, tiling: Tiling) -> ([usize; 2], usize) {
        let mut sides @ [across, down] = self.blocks(tiling, 0);
        if tiling == LINEAR {
            sides[1] = (0..self.levels).map(|level| self.room(level)[1]).sum();
            return (sides, 1);
        }
        let shorter = usize::from(across >= down);
        if !self.is_in_tail(tiling, 0) {
            // The fourth level goes beyond the third, unless the tail has begun by then.
            let has_fourth = self.levels > 3 && (across > 2 || down > 4);
            sides[shorter] += sides[shorter].div_ceil(2).max(1 + usize::from(has_fourth));
        }
        (sides, shorter)
    }

    fn footprint(&self, chain: MipChain, tiling: Tiling) -> Footprint {
        let block = self.block(tiling);
        let (blocks, stated_pitch) = match chain {
            _ if self.levels == 1 => {
                let [across, down] = self.blocks(tiling, 0);
                (across * down, across * block[0])
            }
            MipChain::Sequence => (self.sequence(tiling), 0),
            MipChain::Rectangle => {
                let (sides, axis) = self.rectangle(tiling);
                (sides[0] * sides[1], sides[axis] * block[axis])
            }
        };
        Footprint {
            tiling,
            bytes: (blocks * self.size[2].div_ceil(block[2])) << tiling.log_bytes,
            stated_pitch,
        }
    }

    /// Takes each larger block that at most doubles the memory of the choice so far.
    pub fn choose(&self, gpu: &ImageTraits, kind: Kind) -> Footprint {
        let tilings = gpu.tilings;
        let ([width, height, depth], has_levels) = (self.size, self.levels > 1);
        // Flat blocks cannot hold a rectangle of levels whose longest side is its depth.
        let is_too_deep =
            has_levels && tilings.chain == MipChain::Rectangle && depth >= width.max(height);
        let offered = match kind {
            Kind::Buffer => &[],
            Kind::Line => tilings.lines,
            Kind::Plane => tilings.planes,
            Kind::DeepVolume if !has_levels => tilings.deep_volumes,
            _ if is_too_deep => &[],
            _ => tilings.volumes,
        };
        let may_be_linear = height == 1 && (!has_levels || tilings.has_linear_mipmaps);
        let is_one_row = (height, depth, self.levels) == (1, 1, 1)
            && !matches!(kind, Kind::Volume | Kind::DeepVolume);
        let footprint = |tiling| {
            let mut footprint = self.footprint(tilings.chain, tiling);
            // Nothing follows it that the padding would align.
            if tiling == LINEAR && is_one_row {
                footprint.bytes =
                    (width * self.texel_bytes).next_multiple_of(gpu.implied_row_alignment);
            }
            footprint
        };
        // Blocks are compared before their order is chosen, which can move the tail.
        let unordered = |tiling: Tiling| match tiling.block {
            Block::DepthOrdered { widest } => Tiling {
                mode: widest,
                block: Block::Flat,
                ..tiling
            },
            _ => tiling,
        };
        let bytes = |tiling| footprint(unordered(tiling)).bytes;
        let candidates = offered.iter().filter(|&&it| may_be_linear || it != LINEAR);
        let chosen = candidates
            .copied()
            .reduce(|best, next| {
                if bytes(next) <= 2 * bytes(best) {
                    next
                } else {
                    best
                }
            })
            .unwrap_or(LINEAR);
        footprint(if self.texel_bytes == 16 {
            unordered(chosen)
        } else {
            chosen
        })
    }
}
