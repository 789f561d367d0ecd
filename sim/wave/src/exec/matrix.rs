//! MFMA and WMMA: unpack the factors, multiply, and add into the registers of the result.
//!
//! Sums are kept in `f64` and rounded once, which holds integer results exactly too. Hardware
//! rounds more often, so the last bit of a floating-point result can differ.

use crate::Target;
use crate::float::{Format, half};
use crate::inst::{Inst, Operand};
use crate::ops::{Element, Family, MatrixOp, Row};
use crate::simd::{accelerated, vectorised};
use crate::wave::{Wave, halves, joined};

type Values = [f64; 64];

/// Working space: each factor's elements, by their position within a lane and then by lane.
#[derive(Default)]
pub struct Matrices {
    factors: [Vec<Values>; 2],
}

/// Where the elements of one instruction's matrices are.
struct Layout<'a> {
    op: &'a MatrixOp,
    lanes: usize,
    /// How many of a row's `depth` factors are in one lane; the rest are in later lanes.
    per_lane: usize,
}

impl<'a> Layout<'a> {
    fn new(op: &'a MatrixOp, lanes: usize) -> Self {
        let per_lane = match op.family {
            Family::Mfma => op.depth * op.size * op.blocks / lanes,
            Family::Wmma11 => op.depth,
            Family::Wmma12 => (op.depth * op.size / lanes).max(32 / op.factors[0].bits()),
        };
        Self {
            op,
            lanes,
            per_lane,
        }
    }

    fn results_per_lane(&self) -> usize {
        self.op.blocks * self.op.size * self.op.size / self.lanes
    }

    /// The block and row of the `item`th result in a run of `SIZE` lanes, one for each column.
    #[inline(always)]
    fn result<const SIZE: usize>(&self, item: usize, run: usize) -> (usize, usize) {
        let (blocks, runs) = (self.op.blocks, self.lanes / SIZE);
        match (self.op.family, self.op.sum.bits()) {
            (Family::Wmma11, _) => (0, item * runs + run),
            (Family::Wmma12, _) => (0, 8 * (run % 2) + 4 * (run / 2) + item),
            (Family::Mfma, 64) => (run % blocks, item * runs + run / blocks),
            (Family::Mfma, _) => {
                let row = 4 * (item / 4 * runs + run) + item % 4;
                (row / SIZE, row % SIZE)
            }
        }
    }

    /// Where a lane's `item`th result is: a register, and the position in it of a 16-bit one.
    fn register(&self, item: usize, high_half: bool) -> (usize, u32) {
        match (self.op.sum.bits(), self.op.family) {
            (64, _) => (2 * item, 0),
            (16, Family::Wmma11) => (item, 16 * u32::from(high_half)),
            (16, _) => (item / 2, 16 * (item as u32 % 2)),
            _ => (item, 0),
        }
    }
}

impl Matrices {
    pub fn multiply(&mut self, wave: &mut Wave, inst: &Inst, op: &MatrixOp, target: Target) {
        let layout = Layout::new(op, wave.lanes);
        let controls = Controls::new(inst, op, target);
        for (index, items) in self.factors.iter_mut().enumerate() {
            let (element, per_register) =
                (op.factors[index], (32 / op.factors[index].bits()).max(1));
            items.resize(layout.per_lane, [0.0; _]);
            for (item, values) in items.iter_mut().enumerate() {
                let register = item * element.bits() / 32;
                let shift = (item % per_register * element.bits()) as u32;
                unpack(
                    wave,
                    &inst.src[index],
                    (register, shift),
                    element,
                    controls.signed[index],
                    values,
                );
                if index == 1 && controls.b_pattern != 0 {
                    *values = std::array::from_fn(|lane| values[b_lane(controls.b_pattern, lane)]);
                }
                if controls.negated[index][item % 2] {
                    *values = values.map(|value| -value);
                }
            }
        }

        // The sum and the result may overlap only exactly, so each register is read before it is written.
        for item in 0..layout.results_per_lane() {
            let place = layout.register(item, controls.high_half);
            let mut sums = [0.0; _];
            unpack(wave, &inst.src[2], place, op.sum, true, &mut sums);
            if controls.absolute_sum || controls.negated[2][0] {
                let sign = if controls.negated[2][0] { -1.0 } else { 1.0 };
                sums = sums.map(|sum| {
                    sign * if controls.absolute_sum {
                        sum.abs()
                    } else {
                        sum
                    }
                });
            }
            let accumulate = match op.size {
                4 => Self::accumulate::<4>,
                16 => Self::accumulate::<16>,
                _ => Self::accumulate::<32>,
            };
            accumulate(self, &layout, &controls, item, &mut sums);
            pack(wave, inst, place, op.sum, &sums);
        }
    }

    /// Each run of `SIZE` lanes holds a row of results: one row of A times the lanes' columns of B.
    fn accumulate<const SIZE: usize>(
        &self,
        layout: &Layout,
        controls: &Controls,
        item: usize,

        sums: &mut Values,
    ) {
        let [a, b] = &self.factors;
        let parts = layout.op.depth / layout.per_lane;
        accelerated(
            sums,
            #[inline(always)]
            |sums, _| {
                for (run, sums) in sums[..layout.lanes]
                    .as_chunks_mut::<SIZE>()
                    .0
                    .iter_mut()
                    .enumerate()
                {
                    let (block, row) = layout.result::<SIZE>(item, run);
                    let mut total = *sums;
                    for part in 0..parts {
                        let first_lane = |block| (part * layout.op.blocks + block) * SIZE;
                        let a_lane =
                            first_lane(block & !controls.broadcast_mask | controls.broadcast_block)
                                + row;
                        for (a, b) in a.iter().zip(b) {
                            let factor = a[a_lane % 64];
                            let columns: &[f64; SIZE] = &b.as_chunks().0[first_lane(block) / SIZE];
                            for column in 0..SIZE {
                                total[column] = factor.mul_add(columns[column], total[column]);
                            }
                        }
                    }
                    *sums = total;
                }
            },
        );
    }
}

/// What the modifier fields mean to a matrix instruction.
#[derive(Default)]
struct Controls {
    signed: [bool; 2],
    /// For each source, its even and its odd elements.
    negated: [[bool; 2]; 3],
    absolute_sum: bool,
    high_half: bool,
    /// CBSZ and ABID: groups of blocks share one block of A.
    broadcast_mask: usize,
    broadcast_block: usize,
    /// BLGP.
    b_pattern: u32,
}

impl Controls {
    fn new(inst: &Inst, op: &MatrixOp, target: Target) -> Self {
        let fields = inst.modifiers.fields;
        let bit = |index: usize| fields >> index & 1 != 0;
        match (op.family, op.sum) {
            (Family::Mfma, Element::Float(Format::F64)) => {
                let negated = [4, 5, 6].map(|index| [bit(index) && target != Target::Gfx90a; 2]);
                Self {
                    negated,
                    ..Self::default()
                }
            }
            (Family::Mfma, _) => {
                let broadcast_mask = ((1 << (fields >> 7 & 7)) - 1) & (op.blocks - 1);
                let broadcast_block = fields as usize & broadcast_mask;
                Self {
                    signed: [true; 2],
                    broadcast_mask,
                    broadcast_block,
                    b_pattern: fields >> 4 & 7,
                    ..Self::default()
                }
            }
            (_, Element::Integer { .. }) => Self {
                signed: [bit(4), bit(5)],
                ..Self::default()
            },
            _ => Self {
                negated: [[bit(4), bit(7)], [bit(5), bit(8)], [bit(6); 2]],
                absolute_sum: bit(9),
                high_half: bit(2),
                ..Self::default()
            },
        }
    }
}

/// The lane whose element of B stands in for this lane's.
fn b_lane(pattern: u32, lane: usize) -> usize {
    match pattern {
        0 => lane,
        1 | 2 => lane % 32 + 32 * (pattern as usize - 1),
        3 => (lane + 16) % 64,
        _ => lane % 16 + 16 * (pattern as usize - 4),
    }
}

fn unpack(
    wave: &Wave,
    operand: &Operand,
    (register, shift): (usize, u32),
    element: Element,
    signed: bool,
    values: &mut Values,
) {
    let constant: [Row; 2];
    let (low, high, shift) = if operand.is_vgpr() {
        (
            wave.row(operand.vgpr() + register),
            wave.row(operand.vgpr() + register + 1),
            shift,
        )
    } else {
        constant = halves(wave.raw(operand.place)).map(|word| [word; _]);
        (&constant[0], &constant[1], 0)
    };
    macro_rules! each {
        ($convert:expr) => {
            vectorised(wave.lanes, values, move |values, lane| {
                values[lane] = $convert(low[lane] >> shift, high[lane])
            })
        };
    }
    match element {
        Element::Float(Format::F64) => each!(|low, high| f64::from_bits(joined([low, high]))),
        Element::Float(Format::F32) => each!(|bits, _| f64::from(f32::from_bits(bits))),
        Element::Float(Format::F16) => each!(|bits, _| half::widen(bits)),
        Element::Float(Format::BF16) => each!(|bits, _| half::widen_brain(bits)),
        Element::Float(format) => *values = low.map(|bits| format.decode((bits >> shift).into())),
        Element::ShortF32 => each!(|bits: u32, _| f64::from(f32::from_bits(bits & !0x1fff))),
        Element::Integer { bits } => {
            let extension = if signed { -1 } else { (1 << (bits % 32)) - 1 };
            each!(|value: u32, _| f64::from(
                (value as i32) << (32 - bits) >> (32 - bits) & extension
            ));
        }
    }
}

/// Matrix instructions write every lane, whatever EXEC is.
fn pack(
    wave: &mut Wave,
    inst: &Inst,
    (register, shift): (usize, u32),
    element: Element,
    sums: &Values,
) {
    let (lanes, register) = (wave.lanes, inst.dst.vgpr() + register);
    let row = wave.row_mut(register);
    match element {
        Element::Float(Format::F64) => {
            for half in 0..2 {
                *wave.row_mut(register + half) = sums.map(|sum| halves(sum.to_bits())[half]);
            }
        }
        Element::Float(Format::F32) => vectorised(lanes, row, |row, lane| {
            row[lane] = (sums[lane] as f32).to_bits()
        }),
        Element::Float(format) => {
            for (word, &sum) in row.iter_mut().zip(&sums[..lanes]) {
                let bits = if format == Format::F16 {
                    half::narrow(sum)
                } else {
                    format.nearest(sum) as u32
                };
                *word = *word & !(0xffff << shift) | bits << shift;
            }
        }
        _ if inst.modifiers.clamp => *row = sums.map(|sum| sum as i32 as u32),
        _ => *row = sums.map(|sum| sum as i64 as u32),
    }
}
