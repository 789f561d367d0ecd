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

    /// The sum and the result may overlap only exactly, so each register is read before it is written.
    fn multiply(&self, wave: &mut Wave, product: &Product) {
        let Product {
            inst,
            layout,
            controls,
        } = product;
        let op = layout.op;
        // A sparse instruction has its indices in the place of the sum, and adds to its result.
        let indices = op.sparse.then(|| {
            let first = controls.index_set * 2 * layout.per_lane[0] % 32;
            wave.row(inst.src[2].vgpr()).map(|indices| indices >> first)
        });
        let addend = if op.sparse { &inst.dst } else { &inst.src[2] };
        let accumulate = match op.size {
            4 => Self::accumulate::<4>,
            16 => Self::accumulate::<16>,
            _ => Self::accumulate::<32>,
        };
        let Aligned(sums) = &mut Aligned([T::default(); _]);
        for item in 0..layout.results_per_lane() {
            let place = (addend, layout.result_bit(item, controls.high_half));
            match op.sum {
                Element::Integer { .. } => sums.fill(T::default()),
                element => unpack(wave, place, element, true, sums),
            }
            if controls.absolute_sum {
                *sums = sums.map(|sum| T::nearest(sum.into().abs()));
            }
            if controls.negated[2][0] {
                *sums = sums.map(|sum| -sum);
            }
            accumulate(self, product, indices.as_ref(), item, sums);
            pack(wave, inst, place, op.sum, sums);
        }
    }

    /// Each run of `SIZE` lanes holds a row of results: one row of A times the lanes' columns of B.
    fn accumulate<const SIZE: usize>(
        &self,
        product: &Product,
        indices: Option<&Row>,
        item: usize,
        sums: &mut [T; 64],
    ) {
        let (
            Product {
                layout, controls, ..
            },
            [a, b],
        ) = (product, &self.0);
        accelerated(
            sums,
            #[inline(always)]
            move |sums, _| {
                for (run, sums) in sums[..layout.lanes]
                    .as_chunks_mut::<SIZE>()
                    .0
                    .iter_mut()
                    .enumerate()
                {
                    let (block, row) = layout.result::<SIZE>(item, run);
                    let a_block = block & !controls.broadcast_mask | controls.broadcast_block;
                    let mut total = *sums;
                    for first in (0..layout.parts).map(|part| part * layout.op.blocks) {
                        let a_lane = ((first + a_block) * SIZE + row) % 64;
                        for (term, a) in a.iter().enumerate() {
                            // Of each four elements, a sparse A keeps two and says which.
                            let b = &b[indices.map_or(term, |indices| {
                                term / 2 * 4 + (indices[a_lane] >> (2 * term) & 3) as usize
                            })];
                            let columns: &[T; SIZE] =
                                &b.0.as_chunks().0[(first + block) % (64 / SIZE)];
                            for column in 0..SIZE {
                                total[column] = a.0[a_lane].fma(columns[column], total[column]);
                            }
                        }
                    }
                    *sums = total;
                }
            },
        );
    }
}
