//! Brings the sources of a vector instruction into the form that its kernel reads.

use super::vector::Modes;
use crate::float::half;
use crate::inst::{Dpp, DppPattern, Inst, Operand, Part, Place, Rest, Type, sgpr};
use crate::pass::{Pass, Slot, map, map_with};
use crate::simd::has_lane;
use crate::wave::{Wave, halves};

/// Gives the rows that then hold the low and high words.
pub fn lower(
    wave: &Wave,
    inst: &Inst,
    index: usize,
    modes: Modes,
    passes: &mut Vec<Pass>,
) -> [Slot; 2] {
    let (operand, spare) = (&inst.src[index], Slot::source(index));
    let ty = operand.ty;
    let mut rows = load(wave, inst, operand, spare, passes);
    if let (0, Some(dpp)) = (index, &inst.modifiers.dpp) {
        for word in 0..1 + usize::from(ty.is_64_bit()) {
            passes.push(permute(dpp, rows[word], spare[word]));
        }
        rows = spare;
    }
    let (top, flushed) = (usize::from(ty.is_64_bit()), modes.flushes(ty, false));
    let (is_half, signs) = (
        matches!(ty, Type::F16 | Type::MixedF16),
        operand.abs | operand.neg != 0,
    );
    // Widening can pick a half by itself.
    let picked = match operand.part {
        _ if !is_half || signs || flushed => None,
        Part::Whole => Some(0),
        Part::Bits {
            shift, width: 16, ..
        } => Some(shift),
        _ => None,
    };
    let whole = matches!(operand.part, Part::Whole | Part::SecondDword)
        && !ty.is_16_bit()
        && ty != Type::U8;
    if ty != Type::None && picked.is_none() && (signs || !whole) {
        passes.push(reshape(operand, rows[top], spare[top]));
        rows[top] = spare[top];
    }
    if flushed {
        passes.push(flush_denormals(ty, rows, spare));
        rows = spare;
    }
    let shift = picked.unwrap_or(0);
    match ty {
        Type::F16 => {
            passes.push(map([rows[0]], [spare[1]], move |[bits]| {
                [half::widen_to_high_word(bits >> shift)]
            }));
            [Slot::ZERO, spare[1]]
        }
        Type::MixedF16 => {
            passes.push(map([rows[0]], [spare[0]], move |[bits]| {
                [half::widen_to_single(bits >> shift).to_bits()]
            }));
            spare
        }
        _ => rows,
    }
}

fn load(
    wave: &Wave,
    inst: &Inst,
    operand: &Operand,
    spare: [Slot; 2],
    passes: &mut Vec<Pass>,
) -> [Slot; 2] {
    let (place, low) = (operand.place, [spare[0]]);
    let mut fill = |to: Slot, word: u32| {
        if word == 0 {
            return Slot::ZERO;
        }
        passes.push(map([], [to], move |[]| [word]));
        to
    };
    let first = usize::from(operand.part == Part::SecondDword);
    let lane_bit = |mask: u32, []: [u32; 0], lane: u32| [mask >> lane & 1];
    let words = 1 + usize::from(operand.ty.is_64_bit());
    match (operand.ty, place) {
        (Type::None, _) => return [Slot::ZERO; 2],
        (Type::Fields, _) => return [fill(spare[0], inst.modifiers.fields), Slot::ZERO],
        (Type::LaneId, _) => passes.push(map_with(
            [],
            low,
            |_, half| 32 * half as u32,
            |first, [], lane| [first + lane],
        )),
        (Type::Mask, Place::Sgpr(first)) if first != sgpr::NULL => {
            let mask = move |wave: &Wave, half: usize| wave.sgpr(first + half as u8);
            passes.push(map_with([], low, mask, lane_bit));
        }
        (Type::Mask, _) => {
            let mask = move |wave: &Wave, half: usize| halves(wave.raw(place))[half & 1];
            passes.push(map_with([], low, mask, lane_bit));
        }
        (_, Place::Vgpr(_)) => return [0, 1].map(|word| wave.slot(operand.vgpr() + word)),
        (_, Place::Constant(value)) => {
            let value = halves(value);
            return [
                fill(spare[0], value[first]),
                fill(spare[1], if words == 2 { value[1] } else { 0 }),
            ];
        }
        (_, Place::Sgpr(index)) if index != sgpr::NULL => passes.extend((0..words).map(|word| {
            let index = index + (first | word) as u8;
            map_with(
                [],
                [spare[word]],
                move |wave, _| wave.sgpr(index),
                |word, [], _| [word],
            )
        })),
        _ => passes.extend((0..words).map(|word| {
            let read = move |wave: &Wave, _| (wave.raw(place) >> (32 * (first | word))) as u32;
            map_with([], [spare[word]], read, |word, [], _| [word])
        })),
    }
    spare
}

/// Picks the operand's part, extends it and applies its sign modifiers.
fn reshape(operand: &Operand, from: Slot, to: Slot) -> Pass {
    let Operand { ty, abs, neg, .. } = *operand;
    let (shift, width, signed) = match operand.part {
        Part::Halves(high) => {
            let [first, second] = high.map(|high| 16 * u32::from(high));
            return map([from], [to], move |[word]| {
                [(word >> first & 0xffff | word >> second << 16) ^ neg]
            });
        }
        Part::Bits {
            shift, width: 16, ..
        } if ty.is_16_bit() => (shift, 16, ty == Type::I16),
        Part::Bits { shift, width, rest } => (shift, width, rest == Rest::Sign),
        _ if ty.is_16_bit() => (0, 16, ty == Type::I16),
        _ => (0, 32, false),
    };
    let extension = match ty {
        _ if !signed => u32::MAX >> (32 - width),
        Type::U16 => 0xffff,
        _ => u32::MAX,
    };
    let (up, down, kept) = (32 - width - shift, 32 - width, extension & !abs);
    map([from], [to], move |[word]| {
        [(((word as i32) << up >> down) as u32 & kept) ^ neg]
    })
}

/// For a 16-bit type, the first row holds its bits.
pub fn flush_denormals(ty: Type, from: [Slot; 2], to: [Slot; 2]) -> Pass {
    let ones_if_any = |bits: u32| u32::from(bits != 0).wrapping_neg();
    if ty == Type::F64 {
        return map(from, to, move |[low, high]| {
            let kept = ones_if_any(high & 0x7ff0_0000);
            [low & kept, high & (kept | 1 << 31)]
        });
    }
    let (exponent, sign) = (
        if ty == Type::F32 { 0x7f80_0000 } else { 0x7c00 },
        ty.sign_bit(),
    );
    map([from[0]], [to[0]], move |[bits]| {
        [bits & (ones_if_any(bits & exponent) | sign)]
    })
}

/// Also sets the lanes that may be written.
fn permute(dpp: &Dpp, from: Slot, to: Slot) -> Pass {
    let dpp = *dpp;
    let sources: [_; 64] =
        std::array::from_fn(|lane| source_lane(dpp.pattern, lane).map(|from| from as u8));
    Box::new(move |wave, _| {
        let readable = if dpp.fetch_inactive {
            wave.all_lanes()
        } else {
            wave.exec()
        };
        let (original, enabled) = (*wave.at(from), dpp.enabled & wave.exec());
        for (lane, source) in sources.iter().enumerate().take(wave.lanes) {
            let source = source
                .map(|from| usize::from(from) % 64)
                .filter(|&from| has_lane(readable, from));
            let permitted = has_lane(enabled, lane) && (dpp.zero_missing || source.is_some());
            wave.at_mut(to)[lane] = source.map_or(0, |from| original[from]);
            wave.at_mut(Slot::PERMITTED)[lane] = u32::from(permitted).wrapping_neg();
        }
    })
}

fn source_lane(pattern: DppPattern, lane: usize) -> Option<usize> {
    let control = match pattern {
        DppPattern::Eight(lanes) => {
            return Some(lane & !7 | (lanes >> (3 * (lane & 7))) as usize & 7);
        }
        DppPattern::Control(control) => control as usize,
    };
    let (row, column, amount) = (lane & !15, lane & 15, control & 15);
    match control {
        0..=0xff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
        0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
        0x111..=0x11f => column.checked_sub(amount).map(|column| row + column),
        0x121..=0x12f => Some(row + (column + 16 - amount) % 16),
        0x130 => (lane < 63).then_some(lane + 1),
        0x134 => Some((lane + 1) % 64),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + 63) % 64),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..=0x15f => Some(row + amount),
        0x160..=0x16f => Some(lane ^ amount),
        _ => None,
    }
}
