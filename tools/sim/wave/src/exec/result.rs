//! Applies output modifiers to a kernel's result, and writes it to registers.

use super::source::flush_denormals;
use super::vector::Modes;
use crate::float::half;
use crate::inst::{Inst, Part, Place, Rest, Type};
use crate::ops::{Form, Row};
use crate::pass::{Pass, Slot, map, pass};
use crate::simd::{has_lane, vectorised};
use crate::wave::{Wave, halves, joined};

/// Works on `rows` in place.
pub fn finish(inst: &Inst, modes: Modes, rows: [Slot; 2], passes: &mut Vec<Pass>) {
    let ty = inst.dst.ty;
    if inst.modifiers.clamp || inst.modifiers.omod != 0 {
        passes.extend(scale_and_clamp(inst, modes, rows));
    }
    if ty == Type::F16 {
        passes.push(map(rows, [rows[0]], |[low, high]| {
            [half::narrow_words(low, high)]
        }));
    }
    if modes.flushes(ty, true) {
        passes.push(flush_denormals(ty, rows, rows));
    }
}

fn scale_and_clamp(inst: &Inst, modes: Modes, rows: [Slot; 2]) -> Option<Pass> {
    let (clamp, low) = (inst.modifiers.clamp, [rows[0]]);
    let scale = [1.0, 2.0, 4.0, 0.5][usize::from(inst.modifiers.omod & 3)];
    let adjust = move |value: f64| match value * scale {
        value if !clamp || value.is_nan() && !modes.clamp_nan_to_zero => value,
        value if value > 0.0 => value.min(1.0),
        _ => 0.0,
    };
    Some(match inst.dst.ty {
        Type::F32 => map(low, low, move |[bits]| {
            [(adjust(f32::from_bits(bits).into()) as f32).to_bits()]
        }),
        Type::F16 | Type::F64 => map(rows, rows, move |words| {
            halves(adjust(f64::from_bits(joined(words))).to_bits())
        }),
        Type::U16 if clamp => map(low, low, |[value]| [value.min(0xffff)]),
        Type::I16 if clamp => map(low, low, |[value]| {
            [(value as i32).clamp(-0x8000, 0x7fff) as u32]
        }),
        _ => return None,
    })
}

/// Whether nothing is left of what the destination held.
pub fn replaces_registers(wave: &Wave, inst: &Inst) -> bool {
    inst.dst.is_vgpr()
        && !matches!(inst.dst.part, Part::Bits { .. })
        && wave.all_active()
        && inst.modifiers.dpp.is_none()
}

/// Writes what is not in its place already.
pub fn commit(wave: &Wave, inst: &Inst, [low, high, flags]: [Slot; 3], passes: &mut Vec<Pass>) {
    let (dst, flag) = (inst.dst, inst.flag);
    let written = inst.modifiers.dpp.map_or(Slot::ACTIVE, |_| Slot::PERMITTED);
    if dst.is_vgpr() {
        let words = [(low, dst.part), (high, Part::Whole)];
        for (word, (from, part)) in words
            .into_iter()
            .enumerate()
            .take(1 + usize::from(dst.ty.is_64_bit()))
        {
            let to = wave.slot(dst.vgpr() + word);
            passes.extend((from != to).then(|| merge(from, to, part, written)));
        }
    } else if dst.exists() {
        // Scalar floating point: every lane has computed the same, whatever EXEC is.
        passes.push(Box::new(move |wave, _| {
            wave.write(&dst, wave.at(low)[0].into())
        }));
    }
    if flag.place == Place::Scc {
        passes.push(Box::new(move |wave, _| wave.scc = wave.at(flags)[0] != 0));
    } else if inst.op.sets_flag {
        let sets_exec = inst.op.form == Form::SetsExec;
        passes.push(pass(
            #[inline(always)]
            move |wave, _, _| {
                let mut mask = 0;
                for half in 0..wave.lanes / 32 {
                    let (flags, written) = (wave.half(flags, half), wave.half(written, half));
                    let bits =
                        (0..32).fold(0, |bits, lane| bits | (flags[lane] & written[lane]) << lane);
                    mask |= u64::from(bits) << (32 * half);
                }
                wave.write(&flag, mask);
                if sets_exec {
                    wave.set_exec(mask);
                }
            },
        ));
    }
}

/// Puts the low bits of `from` into `part` of `to`, in the lanes where `written` is all ones.
pub fn merge(from: Slot, to: Slot, part: Part, written: Slot) -> Pass {
    let (rows, placement) = ([from, to, written], Placement::new(part));
    match part {
        Part::Bits { .. } => map(rows, [to], move |[new, old, active]| {
            [placement.apply(old, new, active)]
        }),
        _ => map(rows, [to], |[new, old, active]| {
            [old & !active | new & active]
        }),
    }
}

/// As [`merge`], at once, and in the lanes of `mask`.
pub fn merge_now(row: &mut Row, value: &Row, part: Part, mask: u64, lanes: usize) {
    if part == Part::Whole && mask == u64::MAX >> (64 - lanes) {
        return vectorised(lanes, row, move |row, lane| row[lane] = value[lane]);
    }
    let placement = Placement::new(part);
    vectorised(lanes, row, move |row, lane| {
        row[lane] = placement.apply(
            row[lane],
            value[lane],
            u32::from(has_lane(mask, lane)).wrapping_neg(),
        )
    });
}

/// Shifts that move a value to its part of a register, and the bits that are then new or old.
#[derive(Clone, Copy)]
struct Placement {
    up: u8,
    down: u8,
    taken: u32,
    kept: u32,
}

impl Placement {
    fn new(part: Part) -> Self {
        let (shift, width, rest) = match part {
            Part::Bits { shift, width, rest } => (shift, width, rest),
            _ => (0, 32, Rest::Zero),
        };
        let field = u32::MAX >> (32 - width) << shift;
        Self {
            up: 32 - width,
            down: 32 - width - shift,
            taken: if rest == Rest::Sign {
                u32::MAX << shift
            } else {
                field
            },
            kept: if rest == Rest::Keep { !field } else { 0 },
        }
    }

    #[inline(always)]
    fn apply(self, old: u32, new: u32, active: u32) -> u32 {
        let placed = ((new as i32) << self.up >> self.down) as u32;
        old & (self.kept | !active) | placed & self.taken & active
    }
}
