//! Where the elements of an instruction's matrices are, and what its modifier fields mean.

use crate::Target;
use crate::float::Format;
use crate::inst::Inst;
use crate::ops::{Element, Family, MatrixOp};

/// A row of A, or a column of B, is cut into `parts` that lie in different lanes.
pub struct Layout<'a> {
    pub op: &'a MatrixOp,
    pub lanes: usize,
    pub parts: usize,
    /// How many of A's and of B's elements make a part.
    pub per_lane: [usize; 2],
}

impl<'a> Layout<'a> {
    pub fn new(op: &'a MatrixOp, lanes: usize) -> Self {
        // Every size is a power of two, and a shift is far quicker than a division.
        let stored = op.depth >> u32::from(op.sparse);
        let per_lane = match op.family {
            Family::Mfma => (stored * op.size * op.blocks) >> 6,
            Family::Wmma11 => stored,
            Family::Wmma12 => {
                ((stored * op.size) >> lanes.ilog2()).max(32 >> op.factors[0].bits().ilog2())
            }
        };
        Self {
            op,
            lanes,
            parts: stored >> per_lane.ilog2(),
            per_lane: [per_lane, per_lane << u32::from(op.sparse)],
        }
    }

    pub fn results_per_lane(&self) -> usize {
        (self.op.blocks * self.op.size * self.op.size) >> self.lanes.ilog2()
    }

    /// The block and row of the `item`th result in a run of lanes, one for each column, and the
    /// distance in rows to each of the next three items, given that `item` is a multiple of four.
    #[inline(always)]
    pub fn result(&self, item: usize, run: usize) -> (usize, usize, usize) {
        let (blocks, size) = (self.op.blocks, self.op.size);
        let runs = self.lanes >> size.ilog2();
        match self.op.family {
            Family::Wmma11 => (0, item * runs + run, runs),
            Family::Wmma12 => (0, 8 * (run % 2) + 4 * (run / 2) + item, 1),
            Family::Mfma if self.op.sum == Element::Float(Format::F64) => (
                run & (blocks - 1),
                item * runs + (run >> blocks.ilog2()),
                runs,
            ),
            Family::Mfma => {
                let row = item * runs + 4 * run;
                (row >> size.ilog2(), row & (size - 1), 1)
            }
        }
    }

    /// The bit of the result's registers at which a lane's `item`th result starts.
    pub fn result_bit(&self, item: usize, high_half: bool) -> usize {
        match (self.op.sum.bits(), self.op.family) {
            (16, Family::Wmma11) => 32 * item + 16 * usize::from(high_half),
            (bits, _) => bits * item,
        }
    }

    /// The item and part that really hold element `k` of a factor's row or column, for the factors
    /// whose parts are not simply consecutive.
    pub fn scattered(
        &self,
        factor: usize,
        bits: usize,
    ) -> Option<impl Fn(usize) -> (usize, usize)> {
        let (per_lane, parts) = (self.per_lane[factor], self.parts);
        // gfx950's factors of eight registers take turns among the parts, four registers at a time.
        let alternates = self.op.family == Family::Mfma && per_lane * bits == 256;
        // A sparse A too small for 64 lanes leaves half idle, but its B still uses them all.
        let spreads = factor == 1 && self.op.sparse && parts * self.op.size < self.lanes;
        let run = per_lane / 2;
        (alternates || spreads).then_some(move |k: usize| match alternates {
            true => (k / run / parts * run + k % run, k / run % parts),
            false => (k % run, k / run % 2 * parts + k / per_lane),
        })
    }
}

/// What the modifier fields mean to a matrix instruction.
#[derive(Default)]
pub struct Controls {
    pub signed: [bool; 2],
    /// For each source, its even and its odd elements.
    pub negated: [[bool; 2]; 3],
    pub absolute_sum: bool,
    pub high_half: bool,
    /// CBSZ and ABID: groups of blocks share one block of A.
    pub broadcast_mask: usize,
    pub broadcast_block: usize,
    /// BLGP.
    pub b_pattern: u32,
    /// Which of the sets of indices in its register a sparse A uses.
    pub index_set: usize,
}

impl Controls {
    pub fn new(inst: &Inst, op: &MatrixOp, target: Target) -> Self {
        let fields = inst.modifiers.fields;
        let bit = |index: usize| fields >> index & 1 != 0;
        let (abid, blgp, cbsz) = (fields as usize & 15, fields >> 4 & 7, fields >> 7 & 7);
        let mut controls = Self::default();
        match (op.family, op.sum) {
            (Family::Mfma, Element::Float(Format::F64)) => {
                controls.negated =
                    [4, 5, 6].map(|index| [bit(index) && target != Target::Gfx90a; 2]);
            }
            (Family::Mfma, _) => {
                controls.signed = [true; 2];
                if op.sparse {
                    controls.index_set = if cbsz == 0 { abid } else { 0 };
                } else if op.factors[0] != Element::Selected {
                    controls.broadcast_mask = ((1 << cbsz) - 1) & (op.blocks - 1);
                    controls.broadcast_block = abid & controls.broadcast_mask;
                    controls.b_pattern = blgp;
                }
            }
            (_, Element::Integer { .. }) => controls.signed = [bit(4), bit(5)],
            _ => {
                let has_sum = !op.sparse;
                controls.negated = [[bit(4), bit(7)], [bit(5), bit(8)], [bit(6) && has_sum; 2]];
                controls.absolute_sum = bit(9) && has_sum;
                controls.high_half = bit(2);
            }
        }
        if op.family == Family::Wmma12 {
            controls.index_set = abid & 3;
        }
        controls
    }
}

/// The lane whose element of B stands in for this lane's.
pub fn b_lane(pattern: u32, lane: usize) -> usize {
    match pattern {
        0 => lane,
        1 | 2 => lane % 32 + 32 * (pattern as usize - 1),
        3 => (lane + 16) % 64,
        _ => lane % 16 + 16 * (pattern as usize - 4),
    }
}
