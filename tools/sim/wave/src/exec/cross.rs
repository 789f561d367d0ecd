//! Moves between lanes.

use super::result::merge_now;
use crate::inst::{Inst, Operand, Part};
use crate::ops::{Cross, Row};
use crate::pass::Pass;
use crate::simd::{has_lane, lanes_of};
use crate::wave::Wave;

/// The lowest active lane, or lane 0.
pub fn first_lane(wave: &Wave) -> usize {
    lanes_of(wave.exec()).next().unwrap_or(0)
}

fn values(wave: &Wave, operand: &Operand) -> Row {
    let row = if operand.is_vgpr() {
        *wave.row(operand.vgpr())
    } else {
        [wave.read(operand) as u32; _]
    };
    match operand.part {
        Part::Bits { shift, .. } => row.map(|value| value >> shift),
        _ => row,
    }
}

pub fn lower(wave: &Wave, inst: &Inst, cross: Cross, major: u32) -> Pass {
    let (inst, lanes) = (inst.clone(), wave.lanes);
    // LDS permutes stay within 32 lanes on gfx10 and gfx11.
    let span = if matches!(major, 10 | 11) { 32 } else { lanes };
    Box::new(move |wave, _| run(wave, &inst, cross, span))
}

/// Each lane gets `data` of the lane that `from` names, or zero if that is not `readable`.
#[inline(always)]
fn gather(lanes: usize, data: &Row, readable: u64, from: impl Fn(usize) -> usize) -> Row {
    let (mut visible, mut result) = ([0; _], [0; _]);
    merge_now(
        &mut visible,
        data,
        Part::Whole,
        readable & u64::MAX >> (64 - lanes),
        lanes,
    );
    for (lane, word) in result[..lanes].iter_mut().enumerate() {
        *word = visible[from(lane) % 64];
    }
    result
}

fn run(wave: &mut Wave, inst: &Inst, cross: Cross, span: usize) {
    let (lanes, exec) = (wave.lanes, wave.exec());
    let [first, second, third, _] = &inst.src;
    let chosen_lane = wave.read(second) as usize & (lanes - 1);
    let store = |wave: &mut Wave, to: &Operand, value: &Row, mask| {
        merge_now(wave.row_mut(to.vgpr()), value, to.part, mask, lanes)
    };
    let addressed = |address: u32, lane: usize| {
        lane & !(span - 1) | (address.wrapping_add(inst.immediate as u32) / 4) as usize & (span - 1)
    };
    let mut written = exec;
    let result = match cross {
        Cross::ReadFirstLane | Cross::ReadLane => {
            let lane = if cross == Cross::ReadLane {
                chosen_lane
            } else {
                first_lane(wave)
            };
            let value = if first.is_vgpr() {
                wave.row(first.vgpr())[lane].into()
            } else {
                wave.read(first)
            };
            return wave.write(&inst.dst, value);
        }
        Cross::WriteLane => {
            return wave.row_mut(inst.dst.vgpr())[chosen_lane] = wave.read(first) as u32;
        }
        Cross::MatrixScales => {
            return wave.matrix_scales =
                Some(Box::new([first, second].map(|scale| values(wave, scale))));
        }
        Cross::Swap => {
            let (old, new) = (values(wave, &inst.dst), values(wave, first));
            store(wave, first, &old, exec);
            new
        }
        Cross::SwapRuns(run) => {
            let [old, new] = [&inst.dst, first]
                .map(|operand| gather(lanes, &values(wave, operand), u64::MAX, |lane| lane ^ run));
            let odd: u64 = (0..64)
                .filter(|lane| lane & run != 0)
                .map(|lane| 1 << lane)
                .sum();
            store(wave, first, &old, exec & !odd);
            written &= odd;
            new
        }
        Cross::SwapHalves if lanes == 32 => return,
        Cross::SwapHalves => gather(lanes, &values(wave, first), u64::MAX, |lane| lane ^ 32),
        Cross::PermuteRows { across } => {
            let (fetch_inactive, zero_missing) = (
                inst.modifiers.fields & 1 != 0,
                inst.modifiers.fields & 2 != 0,
            );
            let (per_lane, nibbles) = (
                values(wave, second),
                wave.read(second) | wave.read(third) << 32,
            );
            let from = |lane: usize| {
                let column = if third.exists() {
                    nibbles >> (4 * (lane & 15))
                } else {
                    per_lane[lane].into()
                };
                (lane & !15 ^ if across { 16 } else { 0 }) | column as usize & 15
            };
            let readable = if fetch_inactive { u64::MAX } else { exec };
            if !zero_missing {
                written = lanes_of(exec)
                    .filter(|&lane| has_lane(readable, from(lane)))
                    .map(|lane| 1 << lane)
                    .sum();
            }
            gather(lanes, &values(wave, first), readable, from)
        }
        Cross::Swizzle => gather(lanes, &values(wave, first), exec, |lane| {
            lane & 32 | swizzle(inst.immediate as usize, lane & 31)
        }),
        Cross::Gather { fetch_inactive } => {
            let addresses = wave.row(first.vgpr());
            let readable = if fetch_inactive { u64::MAX } else { exec };
            gather(lanes, wave.row(second.vgpr()), readable, |lane| {
                addressed(addresses[lane], lane)
            })
        }
        Cross::Scatter => {
            let mut result = [0; _];
            for lane in lanes_of(exec) {
                result[addressed(wave.row(first.vgpr())[lane], lane)] =
                    wave.row(second.vgpr())[lane];
            }
            result
        }
    };
    store(wave, &inst.dst, &result, written);
}

/// The source of one of 32 lanes, by FFT, rotation, quad permutation or bit masks.
fn swizzle(pattern: usize, lane: usize) -> usize {
    let mask = pattern & 31;
    match pattern {
        0xe000.. => (lane.reverse_bits() >> (usize::BITS - 5) >> mask.count_ones()) | lane & mask,
        0xc000.. => {
            let amount = pattern >> 5 & 31;
            let rotated = if pattern & 1 << 10 != 0 {
                lane + 32 - amount
            } else {
                lane + amount
            };
            lane & mask | rotated & 31 & !mask
        }
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31,
    }
}
