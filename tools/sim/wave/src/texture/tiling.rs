//! Where the blocks of a tiled image lie.
//!
//! Blocks have the hardware's shapes and places, so an image that was given too little memory or the
//! wrong pitch overruns or overlaps as it would there. The order within a block is the simulator's own.

/// The texels of a block along each axis, as powers of two.
#[derive(Clone, Copy)]
pub struct Block {
    pub sides: [u32; 3],
    pub log_bytes: u32,
    /// The low bits of the image's address are mixed into each offset in it, instead of being added.
    pub is_xored: bool,
    /// The most width and height of a level that shares the last block with all that follow it.
    tail: [u64; 2],
}

/// The first block of a level in the first slice, and the level's first texel in that block.
pub struct Start {
    pub block: u64,
    pub column_and_row: [u64; 2],
    pub blocks_per_row: u64,
    pub blocks_per_slice: u64,
}

impl Block {
    /// `None` for a mode that the generation lacks. Mode 0, linear, has blocks of one row.
    pub fn new(major: u32, mode: u32, is_volume: bool, texel_bytes: u64) -> Option<Self> {
        let log_bytes = match (major, mode) {
            (_, 0) | (12, 1) | (..12, 1..4) => 8,
            (12, 2 | 5) | (..12, 4..8 | 20..24) => 12,
            (12, 3 | 6) | (..12, 8..12 | 16..20 | 24..28) => 16,
            (12, 4 | 7) | (11, 28..32) => 18,
            _ => return None,
        };
        // Before gfx12, a mode's low bits say whether its order is depth, standard, display or render.
        let is_deep = match major {
            9 => is_volume && mode % 4 < 2,
            12 => mode >= 5,
            _ => is_volume && matches!(mode % 4, 1 | 2),
        };
        // The block gains bits along the axes in turn, and a larger texel takes them back.
        let turns: &[usize] = match (mode, is_deep) {
            (0, _) => &[0],
            (_, true) => &[0, 2, 1],
            _ => &[1, 0],
        };
        let mut sides = [0; 3];
        let axes = |bits| turns.iter().cycle().take(bits as usize);
        axes(log_bytes).for_each(|&axis| sides[axis] += 1);
        axes(texel_bytes.ilog2()).for_each(|&axis| sides[axis] -= 1);
        let is_depth_order = matches!(major, 10 | 11) && mode.is_multiple_of(4) && texel_bytes < 4;
        let tail = [sides[0] - 1, sides[1]].map(|side| 1 << side >> u32::from(is_depth_order));
        Some(Self {
            sides,
            log_bytes,
            is_xored: if major == 12 { mode > 0 } else { mode >= 16 },
            tail: if log_bytes > 8 { tail } else { [0; 2] },
        })
    }

    fn count(&self, texels: [u64; 2]) -> [u64; 2] {
        [0, 1].map(|axis| texels[axis].div_ceil(1 << self.sides[axis]))
    }

    fn fits_tail(&self, [width, height]: [u64; 2]) -> bool {
        width <= self.tail[0] && height <= self.tail[1]
    }

    /// Each level of the tail takes the right half of what is left. Single texels go down the last column.
    fn in_tail(&self, index: u32) -> [u64; 2] {
        let column = 1 << self.sides[0] >> (index + 1);
        [column, index.saturating_sub(self.sides[0]).into()]
    }

    /// Of a texel's bytes within its block, in texels: the bits of its coordinates, interleaved.
    pub fn offset(&self, texel: [u64; 3]) -> u64 {
        let bits = (0..self.sides.into_iter().max().unwrap_or(0))
            .flat_map(|bit| (0..3).map(move |axis| (axis, bit)))
            .filter(|&(axis, bit)| bit < self.sides[axis]);
        let placed =
            |(place, (axis, bit)): (usize, (usize, u32))| (texel[axis] >> bit & 1) << place;
        bits.enumerate().map(placed).sum()
    }

    /// From gfx10, a slice has the tail and then each larger level.
    pub fn in_sequence(&self, size: [u64; 2], level: u32, levels: u32) -> Start {
        let room = |level: u32| size.map(|side| side.div_ceil(1 << level));
        let tail = (0..levels)
            .find(|&first| self.fits_tail(room(first)) && levels - first <= self.log_bytes - 4)
            .filter(|_| levels > 1);
        let from = |first: u32| {
            let larger = (first..tail.unwrap_or(levels)).map(|level| self.count(room(level)));
            larger.map(|[across, down]| across * down).sum::<u64>() + u64::from(tail.is_some())
        };
        let index = tail.and_then(|tail| level.checked_sub(tail));
        Start {
            block: index.map_or_else(|| from(level + 1), |_| 0),
            column_and_row: index.map_or([0; 2], |index| self.in_tail(index)),
            blocks_per_row: self.count(room(level))[0],
            blocks_per_slice: from(0),
        }
    }

    /// On gfx9, a slice is a rectangle. Levels 1 and 3 step across its longer side, and the others
    /// along it. `stated` is its width, or its height if the levels add to that.
    pub fn in_rectangle(&self, size: [u64; 2], stated: u64, level: u32, levels: u32) -> Start {
        let mut sides @ [across, down] = self.count(size);
        let is_linear = self.sides[1] == 0;
        let lengthened = usize::from(levels > 1 && (is_linear || across >= down));
        let mut whole = sides;
        whole[lengthened] = self.count([stated; 2])[lengthened];
        let (mut corner, mut tail) = ([0; 2], (levels > 1 && self.fits_tail(size)).then_some(0));
        for next in 1..=level {
            if tail.is_some() {
                break;
            }
            let axis = lengthened ^ usize::from(!is_linear && next != 1 && next != 3);
            corner[axis] += sides[axis];
            tail = (!is_linear && sides[0] == 1 && sides[1] <= 2).then_some(next);
            sides = sides.map(|side| side.div_ceil(2));
        }
        Start {
            block: corner[0] + corner[1] * whole[0],
            column_and_row: tail.map_or([0; 2], |tail| self.in_tail(level - tail)),
            blocks_per_row: whole[0],
            blocks_per_slice: whole[0] * whole[1],
        }
    }
}
