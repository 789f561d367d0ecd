//! MFMA and WMMA: unpack the factors, multiply, and add into the registers of the result.
//!
//! Sums are kept in `f32`, which holds every sum of integer products exactly, or where that has too
//! little range or precision in `f64`. Hardware adds in an order of its own, so the last bits of a
//! floating-point result can differ.

mod elements;
mod layout;

use self::elements::{Real, pack, unpack};
use self::layout::{Controls, Layout, b_lane};
use crate::Target;
use crate::float::Format;
use crate::inst::Inst;
use crate::ops::{Element, MatrixOp, Row};
use crate::simd::{Aligned, accelerated};
use crate::wave::Wave;

/// How many of a lane's results are computed at once. They are always in one block.
const TOGETHER: usize = 4;

/// Working space.
#[derive(Default)]
pub struct Matrices {
    singles: Factors<f32>,
    doubles: Factors<f64>,
}

/// The elements of A and B, by their position within a lane and then by lane.
#[derive(Default)]
struct Factors<T>([Vec<Aligned<[T; 64]>>; 2]);

/// One instruction.
struct Product<'a> {
    inst: &'a Inst,
    layout: Layout<'a>,
    controls: Controls,
}

impl Matrices {
    pub fn multiply(&mut self, wave: &mut Wave, inst: &Inst, op: &MatrixOp, target: Target) {
        let product = &Product {
            inst,
            layout: Layout::new(op, wave.lanes),
            controls: Controls::new(inst, op, target),
        };
        let scales = wave.matrix_scales.take();
        if scales.is_some() || op.sum.bits() == 64 {
            self.doubles.unpack(wave, product, scales.as_deref());
            self.doubles.multiply(wave, product);
        } else {
            self.singles.unpack(wave, product, None);
            self.singles.multiply(wave, product);
        }
    }
}

impl<T: Real> Factors<T> {
    fn unpack(
        &mut self,
        wave: &Wave,
        Product {
            inst,
            layout,
            controls,
        }: &Product,
        scales: Option<&[Row; 2]>,
    ) {
        let size = layout.op.size;
        for (factor, items) in self.0.iter_mut().enumerate() {
            let (element, per_lane) = (
                layout.op.factor(factor, inst.modifiers.fields),
                layout.per_lane[factor],
            );
            items.resize(per_lane, Aligned([T::default(); _]));
            for (item, Aligned(values)) in items.iter_mut().enumerate() {
                let place = (&inst.src[factor], item * element.bits());
                unpack(wave, place, element, controls.signed[factor], values);
                if factor == 1 && controls.b_pattern != 0 {
                    *values = std::array::from_fn(|lane| values[b_lane(controls.b_pattern, lane)]);
                }
                if controls.negated[factor][item % 2] {
                    *values = values.map(|value| -value);
                }
            }
            if let Some(holder) = layout.scattered(factor, element.bits()) {
                let stored = items.clone();
                for k in 0..layout.parts * per_lane {
                    let (item, part) = holder(k);
                    items[k % per_lane].0[k / per_lane * size..][..size]
                        .copy_from_slice(&stored[item].0[part * size..][..size]);
                }
            }
            // A lane has the scale of its own part.
            for (scales, Aligned(values)) in scales
                .into_iter()
                .flat_map(|scales| std::iter::repeat(&scales[factor]))
                .zip(items)
            {
                for (value, &scale) in values.iter_mut().zip(scales) {
                    *value = T::nearest((*value).into() * Format::power_of_two(scale as u8));
                }
            }
        }
    }

    /// Puts zeros where a sparse A has left elements out. Its indices are in the place of the sum.
    fn expand(&mut self, wave: &Wave, product: &Product) {
        let stored = self.0[0].len();
        let sparse =
            std::mem::replace(&mut self.0[0], vec![Aligned([T::default(); _]); 2 * stored]);
        let first = product.controls.index_set * 2 * stored % 32;
        for (item, Aligned(values)) in sparse.iter().enumerate() {
            for (lane, indices) in wave.row(product.inst.src[2].vgpr()).iter().enumerate() {
                let index = (indices >> (first + 2 * item) & 3) as usize;
                let element = &mut self.0[0][item / 2 * 4 + index].0[lane];
                *element = values[lane].fma(1.0.into(), *element);
            }
        }
    }

    /// The sum and the result may overlap only exactly, so each register is read before it is written.
    fn multiply(&mut self, wave: &mut Wave, product: &Product) {
        let Product {
            inst,
            layout,
            controls,
        } = product;
        let op = layout.op;
        if op.sparse {
            self.expand(wave, product);
        }
        let addend = if op.sparse { &inst.dst } else { &inst.src[2] };
        let accumulate = if op.size == 4 {
            Self::accumulate::<4>
        } else {
            Self::accumulate::<16>
        };
        let place = |item| (addend, layout.result_bit(item, controls.high_half));
        let Aligned(sums) = &mut Aligned([[T::default(); _]; TOGETHER]);
        for first in (0..layout.results_per_lane()).step_by(TOGETHER) {
            let items = first..layout.results_per_lane();
            for (item, sums) in items.clone().zip(sums.iter_mut()) {
                match op.sum {
                    Element::Integer { .. } => sums.fill(T::default()),
                    element => unpack(wave, place(item), element, true, sums),
                }
                if controls.absolute_sum {
                    *sums = sums.map(|sum| T::nearest(sum.into().abs()));
                }
                if controls.negated[2][0] {
                    *sums = sums.map(|sum| -sum);
                }
            }
            accumulate(self, product, first, sums);
            for (item, sums) in items.zip(sums.iter()) {
                pack(wave, inst, place(item), op.sum, sums);
            }
        }
    }

    /// A run of lanes holds a row of results: one row of A times the lanes' columns of B. They are
    /// taken `WIDTH` columns at a time, so that the sums stay in the host's registers.
    fn accumulate<const WIDTH: usize>(
        &self,
        product: &Product,
        first: usize,
        sums: &mut [[T; 64]; TOGETHER],
    ) {
        let (
            Product {
                layout, controls, ..
            },
            [a, b],
        ) = (product, &self.0);
        let size = layout.op.size;
        accelerated(
            sums,
            #[inline(always)]
            move |sums, _| {
                for piece in (0..layout.lanes / WIDTH).map(|piece| piece % (64 / WIDTH)) {
                    let (block, row, step) = layout.result(first, (piece * WIDTH) >> size.ilog2());
                    let mut a_lane =
                        (block & !controls.broadcast_mask | controls.broadcast_block) * size + row;
                    let mut b_lane = block * size + ((piece * WIDTH) & (size - 1));
                    let mut totals = [[T::default(); WIDTH]; TOGETHER];
                    for item in 0..TOGETHER {
                        totals[item] = sums[item].as_chunks().0[piece];
                    }
                    for _ in 0..layout.parts {
                        for (Aligned(a), Aligned(b)) in a.iter().zip(b) {
                            let columns: &[T; WIDTH] = &b.as_chunks().0[b_lane % 64 / WIDTH];
                            for (item, total) in totals.iter_mut().enumerate() {
                                let factor = a[(a_lane + item * step) % 64];
                                for column in 0..WIDTH {
                                    total[column] = factor.fma(columns[column], total[column]);
                                }
                            }
                        }
                        a_lane += layout.op.blocks * size;
                        b_lane += layout.op.blocks * size;
                    }
                    for item in 0..TOGETHER {
                        sums[item].as_chunks_mut().0[piece] = totals[item];
                    }
                }
            },
        );
    }
}
