//! Brings the sources of a vector instruction into the form that its kernel reads.

use super::vector::Modes;
use crate::float::half;
use crate::inst::{Dpp, DppPattern, Inst, Operand, Part, Place, Rest, Type};
use crate::ops::{Inputs, Row};
use crate::simd::{has_lane, vectorised};
use crate::wave::{Wave, halves};

/// Also gives the lanes that the instruction writes.
#[inline(always)]
pub fn gather<'a>(
    wave: &'a Wave,
    inst: &Inst,
    modes: Modes,
    buffers: &'a mut [[Row; 2]; 4],
) -> (Inputs<'a>, u64) {
    let mut written = wave.exec();
    let mut inputs = Inputs {
        lanes: wave.lanes,
        src: [[wave.row(0); 2]; 4],
    };
    for (index, (operand, buffer)) in inst.src.iter().zip(buffers).enumerate() {
        if operand.ty == Type::None {
            break;
        }
        let dpp = inst.modifiers.dpp.as_ref().filter(|_| index == 0);
        let flush = modes.flushes(operand.ty, false);
        let reshaped = operand.ty.is_16_bit()
            || operand.ty == Type::U8
            || operand.abs | operand.neg != 0
            || !matches!(operand.part, Part::Whole | Part::SecondDword);
        if operand.is_vgpr() && !reshaped && !flush && dpp.is_none() {
            inputs.src[index] = [wave.row(operand.vgpr()), wave.row(operand.vgpr() + 1)];
            continue;
        }
        load(wave, inst, operand, buffer);
        if let Some(dpp) = dpp {
            written &= permute(wave, dpp, buffer);
        }
        if reshaped {
            reshape(operand, wave.lanes, buffer);
        }
        if flush {
            flush_denormals(operand.ty, wave.lanes, buffer);
        }
        if matches!(operand.ty, Type::F16 | Type::MixedF16) {
            widen(operand.ty, wave.lanes, buffer);
        }
        inputs.src[index] = [&buffer[0], &buffer[1]];
    }
    (inputs, written)
}

fn load(wave: &Wave, inst: &Inst, operand: &Operand, [low, high]: &mut [Row; 2]) {
    match (operand.ty, operand.place) {
        (Type::LaneId, _) => *low = std::array::from_fn(|lane| lane as u32),
        (Type::Fields, _) => low.fill(inst.modifiers.fields),
        (Type::Mask, place) => {
            let mask = wave.raw(place);
            vectorised(wave.lanes, low, move |low, lane| {
                low[lane] = has_lane(mask, lane).into()
            });
        }
        (ty, Place::Vgpr(_)) => {
            *low = *wave.row(operand.vgpr());
            if ty.is_64_bit() {
                *high = *wave.row(operand.vgpr() + 1);
            }
        }
        (ty, place) => {
            let words = halves(wave.raw(place));
            let broadcast = |row: &mut Row, word| {
                vectorised(wave.lanes, row, move |row, lane| row[lane] = word)
            };
            broadcast(low, words[usize::from(operand.part == Part::SecondDword)]);
            if ty.is_64_bit() {
                broadcast(high, words[1]);
            }
        }
    }
}

/// Picks the operand's part, extends it and applies its sign modifiers.
fn reshape(operand: &Operand, lanes: usize, rows: &mut [Row; 2]) {
    let Operand { ty, abs, neg, .. } = *operand;
    let row = &mut rows[usize::from(ty.is_64_bit())];
    let (shift, width, signed) = match operand.part {
        Part::Halves(high) => {
            let [first, second] = high.map(|high| 16 * u32::from(high));
            return vectorised(lanes, row, move |row, lane| {
                row[lane] = (row[lane] >> first & 0xffff | row[lane] >> second << 16) ^ neg;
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
    vectorised(lanes, row, move |row, lane| {
        let extended = (row[lane] as i32) << (32 - width - shift) >> (32 - width);
        row[lane] = (extended as u32 & extension & !abs) ^ neg;
    });
}

/// For a 16-bit type, `rows` holds its bits.
pub fn flush_denormals(ty: Type, lanes: usize, rows: &mut [Row; 2]) {
    let (top, exponent) = match ty {
        Type::F64 => (1, 0x7ff0_0000),
        Type::F32 => (0, 0x7f80_0000),
        _ => (0, 0x7c00),
    };
    let mut kept = [ty.sign_bit(); 2];
    kept[1 - top] = 0;
    vectorised(lanes, rows, move |rows, lane| {
        let normal = if rows[top & 1][lane] & exponent == 0 {
            0
        } else {
            u32::MAX
        };
        rows[0][lane] &= kept[0] | normal;
        rows[1][lane] &= kept[1] | normal;
    });
}

fn widen(ty: Type, lanes: usize, rows: &mut [Row; 2]) {
    if ty == Type::F16 {
        vectorised(lanes, rows, |[low, high], lane| {
            [low[lane], high[lane]] = halves(half::widen(low[lane]).to_bits())
        });
    } else {
        vectorised(lanes, rows, |[low, _], lane| {
            low[lane] = (half::widen(low[lane]) as f32).to_bits()
        });
    }
}

/// Gives the lanes that may be written.
fn permute(wave: &Wave, dpp: &Dpp, rows: &mut [Row; 2]) -> u64 {
    let readable = if dpp.fetch_inactive {
        wave.all_lanes()
    } else {
        wave.exec()
    };
    let original = *rows;
    let mut enabled = dpp.enabled;
    let [low, high] = rows;
    for (lane, (low, high)) in low.iter_mut().zip(high).enumerate().take(wave.lanes) {
        let from = source_lane(dpp.pattern, lane).filter(|&from| has_lane(readable, from));
        [*low, *high] = from.map_or([0; 2], |from| [original[0][from], original[1][from]]);
        if from.is_none() && !dpp.zero_missing {
            enabled &= !(1 << lane);
        }
    }
    enabled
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
