//! Converts one element in each lane between its registers and the type that sums are kept in.

use std::ops::Neg;

use crate::float::{Format, half};
use crate::inst::{Inst, Operand};
use crate::ops::{Element, Row};
use crate::simd::vectorised;
use crate::wave::{Wave, halves, joined};

pub trait Real: Copy + Default + From<f32> + Into<f64> + Neg<Output = Self> {
    fn nearest(value: f64) -> Self;
    fn single(self) -> f32;
    fn fma(self, factor: Self, addend: Self) -> Self;
}

macro_rules! reals {
    ($($float:ty)*) => {$(
        impl Real for $float {
            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as _
            }

            #[inline(always)]
            fn single(self) -> f32 {
                self as _
            }

            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    )*};
}

reals!(f32 f64);

/// The register that holds `bit` of an operand and the next, or a constant in their place.
fn rows<'a>(
    wave: &'a Wave,
    operand: &Operand,
    bit: usize,
    constant: &'a mut Option<[Row; 2]>,
) -> ([&'a Row; 2], usize) {
    if operand.is_vgpr() {
        return (
            [0, 1].map(|next| wave.row(operand.vgpr() + bit / 32 + next)),
            bit % 32,
        );
    }
    (
        constant
            .insert(halves(wave.raw(operand.place)).map(|word| [word; _]))
            .each_ref(),
        0,
    )
}

/// Reads the element that starts at `bit` of the operand's registers.
pub fn unpack<T: Real>(
    wave: &Wave,
    (operand, bit): (&Operand, usize),
    element: Element,
    signed: bool,
    values: &mut [T; 64],
) {
    let mut constant = None;
    let ([low, high], shift) = rows(wave, operand, bit, &mut constant);
    macro_rules! each {
        ($convert:expr) => {
            vectorised(wave.lanes, values, move |values, lane| {
                values[lane] = T::from($convert(low[lane] >> shift))
            })
        };
    }
    match element {
        Element::Float(Format::F64) => vectorised(wave.lanes, values, move |values, lane| {
            values[lane] = T::nearest(f64::from_bits(joined([low[lane], high[lane]])))
        }),
        Element::Float(Format::F32) => each!(f32::from_bits),
        Element::Float(Format::F16) => each!(half::widen_to_single),
        Element::Float(Format::BF16) => each!(|bits| f32::from_bits(bits << 16)),
        Element::Float(format) => {
            *values = std::array::from_fn(|lane| {
                T::nearest(format.decode(joined([low[lane], high[lane]]) >> shift))
            });
        }
        Element::ShortF32 => each!(|bits: u32| f32::from_bits(bits & !0x1fff)),
        Element::Integer { bits } => {
            let extension = if signed { -1 } else { (1 << bits) - 1 };
            each!(|value: u32| ((value as i32) << (32 - bits) >> (32 - bits) & extension) as f32);
        }
        Element::Selected => unreachable!("the instruction's fields have selected a format"),
    }
}

/// Writes the result that starts at `bit`, in every lane whatever EXEC is. Integer `sums` do not
/// include `addend` yet, which they could not hold exactly.
pub fn pack<T: Real>(
    wave: &mut Wave,
    inst: &Inst,
    (addend, bit): (&Operand, usize),
    element: Element,
    sums: &[T; 64],
) {
    let (lanes, register, shift) = (wave.lanes, inst.dst.vgpr() + bit / 32, bit % 32);
    match element {
        Element::Float(Format::F64) => {
            for word in 0..2 {
                vectorised(lanes, wave.row_mut(register + word), move |row, lane| {
                    row[lane] = (sums[lane].into().to_bits() >> (32 * word)) as u32
                });
            }
        }
        Element::Float(Format::F32) => {
            vectorised(lanes, wave.row_mut(register), move |row, lane| {
                row[lane] = sums[lane].single().to_bits()
            })
        }
        Element::Float(format) => {
            for (word, &sum) in wave.row_mut(register).iter_mut().zip(&sums[..lanes]) {
                let bits = match format {
                    Format::F16 => half::narrow(sum.into()),
                    _ => format.nearest(sum.into()) as u32,
                };
                *word = *word & !(0xffff << shift) | bits << shift;
            }
        }
        _ => {
            let addends = *rows(wave, addend, bit, &mut None).0[0];
            let add = if inst.modifiers.clamp {
                i32::saturating_add
            } else {
                i32::wrapping_add
            };
            for ((word, addend), sum) in wave.row_mut(register)[..lanes]
                .iter_mut()
                .zip(addends)
                .zip(sums)
            {
                *word = add(addend as i32, sum.single() as i32) as u32;
            }
        }
    }
}
