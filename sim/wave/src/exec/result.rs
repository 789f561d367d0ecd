//! Applies output modifiers to a kernel's result, and writes it to registers.

use super::source::flush_denormals;
use super::vector::Modes;
use crate::float::half;
use crate::inst::{Inst, Part, Place, Rest, Type};
use crate::ops::{Form, Output, Row};
use crate::simd::{has_lane, vectorised};
use crate::wave::{Wave, halves, joined};

#[inline(always)]
pub fn finish(inst: &Inst, modes: Modes, lanes: usize, rows: &mut [Row; 2]) {
    let ty = inst.dst.ty;
    if inst.modifiers.clamp || inst.modifiers.omod != 0 {
        scale_and_clamp(inst, modes, lanes, rows);
    }
    if ty == Type::F16 {
        vectorised(lanes, rows, |[low, high], lane| {
            low[lane] = half::narrow(f64::from_bits(joined([low[lane], high[lane]])))
        });
    }
    if modes.flushes(ty, true) {
        flush_denormals(ty, lanes, rows);
    }
}

fn scale_and_clamp(inst: &Inst, modes: Modes, lanes: usize, [low, high]: &mut [Row; 2]) {
    let clamp = inst.modifiers.clamp;
    let adjust = |value: f64| {
        let value = value * [1.0, 2.0, 4.0, 0.5][usize::from(inst.modifiers.omod & 3)];
        match value {
            _ if !clamp || value.is_nan() && !modes.clamp_nan_to_zero => value,
            _ if value > 0.0 => value.min(1.0),
            _ => 0.0,
        }
    };
    for (low, high) in low.iter_mut().zip(high).take(lanes) {
        match inst.dst.ty {
            Type::F32 => *low = (adjust(f32::from_bits(*low).into()) as f32).to_bits(),
            Type::F16 | Type::F64 => {
                [*low, *high] = halves(adjust(f64::from_bits(joined([*low, *high]))).to_bits())
            }
            Type::U16 if clamp => *low = (*low).min(0xffff),
            Type::I16 if clamp => *low = (*low as i32).clamp(-0x8000, 0x7fff) as u32,
            _ => {}
        }
    }
}

pub fn commit(wave: &mut Wave, inst: &Inst, output: &Output, written: u64) {
    let (lanes, dst) = (wave.lanes, &inst.dst);
    if dst.is_vgpr() {
        merge(
            wave.row_mut(dst.vgpr()),
            &output.value[0],
            dst.part,
            written,
            lanes,
        );
        if dst.ty.is_64_bit() {
            merge(
                wave.row_mut(dst.vgpr() + 1),
                &output.value[1],
                Part::Whole,
                written,
                lanes,
            );
        }
    } else {
        // Scalar floating point: every lane has computed the same, whatever EXEC is.
        wave.write(dst, output.value[0][0].into());
    }
    if inst.flag.place == Place::Scc {
        wave.scc = output.flag[0] != 0;
    } else if inst.op.sets_flag {
        let mask = pack_flags(&output.flag, lanes) & written;
        wave.write(&inst.flag, mask);
        if inst.op.form == Form::SetsExec {
            wave.set_exec(mask);
        }
    }
}

fn pack_flags(flags: &Row, lanes: usize) -> u64 {
    let mut words = [0; 2];
    vectorised(lanes, &mut words, |words, lane| {
        words[lane / 32] |= flags[lane].wrapping_neg() & 1 << (lane % 32)
    });
    joined(words)
}

/// Puts the low bits of `value` into `part` of `row`, in the lanes of `mask`.
#[inline(always)]
pub fn merge(row: &mut Row, value: &Row, part: Part, mask: u64, lanes: usize) {
    match part {
        Part::Bits { shift, width, rest } => {
            merge_bits(row, value, [shift, width], rest, mask, lanes)
        }
        _ if mask == u64::MAX >> (64 - lanes) => {
            vectorised(lanes, row, |row, lane| row[lane] = value[lane])
        }
        _ => merge_bits(row, value, [0, 32], Rest::Zero, mask, lanes),
    }
}

fn merge_bits(
    row: &mut Row,
    value: &Row,
    [shift, width]: [u8; 2],
    rest: Rest,
    mask: u64,
    lanes: usize,
) {
    let field = u32::MAX >> (32 - width) << shift;
    let kept = if rest == Rest::Keep { !field } else { 0 };
    let taken = if rest == Rest::Sign {
        u32::MAX << shift
    } else {
        field
    };
    vectorised(lanes, row, move |row, lane| {
        let placed = (value[lane] as i32) << (32 - width) >> (32 - width - shift);
        let active = u32::from(has_lane(mask, lane)).wrapping_neg();
        row[lane] = row[lane] & (kept | !active) | placed as u32 & taken & active;
    });
}
