//! Scaled and stochastic conversions, whose elements may fill part of a register or many.

use crate::float::{Exact, Format, Rounding};
use crate::inst::{Inst, Operand, Part, Place};
use crate::ops::{ScaledOp, next_random};
use crate::pass::Pass;
use crate::simd::lanes_of;
use crate::wave::{Wave, halves, joined};

pub fn lower(inst: &Inst, op: &'static ScaledOp) -> Pass {
    let inst = inst.clone();
    Box::new(move |wave, _| lanes_of(wave.exec()).for_each(|lane| convert(wave, &inst, op, lane)))
}

/// The first bit of what is smaller than a register: two bits of OP_SEL pick a byte, or one a half.
fn selected(bits: usize, byte: u32, half: u32) -> usize {
    match bits {
        8 => 8 * (byte as usize & 3),
        16 => 16 * (half as usize & 1),
        _ => 0,
    }
}

fn convert(wave: &mut Wave, inst: &Inst, op: &ScaledOp, lane: usize) {
    let word = |operand: &Operand, index: usize| {
        let raw = if operand.is_vgpr() {
            wave.row(operand.vgpr() + index)[lane]
        } else if let Place::Sgpr(_) = operand.place {
            wave.sgpr_of(operand, index)
        } else {
            wave.raw(operand.place) as u32
        };
        let picked = if let Part::Bits { shift, .. } = operand.part {
            raw >> shift
        } else {
            raw
        };
        (picked & !operand.abs) ^ operand.neg
    };
    let (select, from_bits, to_bits) = (
        inst.modifiers.fields,
        op.from.bits() as usize,
        op.to.bits() as usize,
    );
    let mut random = word(&inst.src[op.sources], 0);
    let scale = word(&inst.src[op.sources + usize::from(op.stochastic)], 0);
    let factor = match Format::power_of_two((scale >> 23) as u8) {
        _ if !op.scaled => 1.0,
        scale if to_bits < from_bits => scale.recip(),
        scale => scale,
    };
    let first = if from_bits <= 8 {
        selected(op.count * from_bits, select, select)
    } else {
        0
    };
    let mut results = [0; 32];
    for (index, result) in results[..op.count].iter_mut().enumerate() {
        let (source, bit) = (
            &inst.src[index % op.sources],
            first + index / op.sources * from_bits,
        );
        let value = op
            .from
            .decode(joined([0, 1].map(|next| word(source, bit / 32 + next))) >> (bit % 32));
        let rounding = if op.stochastic {
            Rounding::Stochastic(random)
        } else {
            Rounding::NearestEven
        };
        *result = op.to.encode(Exact::of(value * factor), rounding);
        random = next_random(random);
    }
    let first = selected(op.count * to_bits, select >> 2, select >> 3);
    for (index, result) in results[..op.count].iter().enumerate() {
        let bit = first + index * to_bits;
        let [masks, values] =
            [u64::MAX >> (64 - to_bits), *result].map(|bits| halves(bits << (bit % 32)));
        for (next, (mask, value)) in masks.into_iter().zip(values).enumerate() {
            let word = &mut wave.row_mut(inst.dst.vgpr() + bit / 32 + next)[lane];
            *word = *word & !mask | value;
        }
    }
}
