//! Per-lane integer arithmetic and bit manipulation.

use super::Op;
use super::kernel::{Outcome, Source, op};
use crate::inst::Type::{Fields, I16, I32, LaneId, RawF16, U16, U32};

pub fn lookup(name: &str) -> Option<Op> {
    arithmetic(name)
        .or_else(|| bits(name))
        .or_else(|| bytes(name))
        .or_else(|| shared_widths(name))
}

/// Operations whose 16-bit form is the 32-bit one on extended values.
fn shared_widths(name: &str) -> Option<Op> {
    let (stem, suffix) = name.rsplit_once('_')?;
    let op = match (stem, suffix) {
        ("mov", "b16" | "b32") => op(|a: u32| a),
        ("not", "b16" | "b32") => op(|a: u32| !a),
        ("and", "b16" | "b32") => op(|a: u32, b: u32| a & b),
        ("or", "b16" | "b32") => op(|a: u32, b: u32| a | b),
        ("xor", "b16" | "b32") => op(|a: u32, b: u32| a ^ b),
        ("cndmask", "b16" | "b32") => op(|a: u32, b: u32, second: bool| if second { b } else { a }),
        ("bitop3", "b16" | "b32") => op(truth_table),
        ("mul_lo", "u16" | "u32" | "i32") => op(u32::wrapping_mul),
        ("add", "u16" | "u32") => op(u32::wrapping_add).saturating(u32::saturating_add),
        ("add", "i16" | "i32") => op(i32::wrapping_add).saturating(i32::saturating_add),
        ("sub", "u16" | "u32") => op(u32::wrapping_sub).saturating(u32::saturating_sub),
        ("sub", "i16" | "i32") => op(i32::wrapping_sub).saturating(i32::saturating_sub),
        ("subrev", "u16" | "u32") => {
            op(|a: u32, b: u32| b.wrapping_sub(a)).saturating(|a: u32, b: u32| b.saturating_sub(a))
        }
        ("mad", "u16") => arithmetic("mad_u32_u16")?,
        ("mad", "i16") => arithmetic("mad_i32_i16")?,
        (_, "u16" | "u32") => ordering::<u32>(stem)?,
        (_, "i16" | "i32") => ordering::<i32>(stem)?,
        _ => return None,
    };
    let mut op = if suffix.ends_with("16") {
        op.halved()
    } else {
        op
    };
    if stem == "bitop3" {
        op.src[3] = Fields;
    }
    Some(op)
}

fn ordering<T: Source + Outcome + Ord + 'static>(stem: &str) -> Option<Op> {
    Some(match stem {
        "min" => op(T::min),
        "max" => op(T::max),
        "min3" => op(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => op(|a: T, b: T, c: T| a.max(b).max(c)),
        "med3" => op(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        "minmax" => op(|a: T, b: T, c: T| a.min(b).max(c)),
        "maxmin" => op(|a: T, b: T, c: T| a.max(b).min(c)),
        _ => return None,
    })
}

fn arithmetic(name: &str) -> Option<Op> {
    let u24 = |a: u32, b: u32| u64::from(a & 0xff_ffff) * u64::from(b & 0xff_ffff);
    let i24 = |a: i32, b: i32| i64::from(a << 8 >> 8) * i64::from(b << 8 >> 8);
    let unsigned = |wide: u64| wide.min(u32::MAX.into()) as u32;
    let signed = |wide: i64| wide.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    let mad_u24 = || {
        op(move |a, b, c: u32| c.wrapping_add(u24(a, b) as u32))
            .saturating(move |a, b, c: u32| unsigned(u24(a, b) + u64::from(c)))
    };
    let mad_i24 = || {
        op(move |a, b, c: i32| c.wrapping_add(i24(a, b) as i32))
            .saturating(move |a, b, c: i32| signed(i24(a, b) + i64::from(c)))
    };
    let ceiling = |(sum, carry): (u32, bool)| (if carry { u32::MAX } else { sum }, carry);
    let floor = |(difference, borrow): (u32, bool)| (if borrow { 0 } else { difference }, borrow);
    Some(match name {
        "add_co_u32" => {
            op(u32::overflowing_add).saturating(move |a: u32, b| ceiling(a.overflowing_add(b)))
        }
        "sub_co_u32" => {
            op(u32::overflowing_sub).saturating(move |a: u32, b| floor(a.overflowing_sub(b)))
        }
        "subrev_co_u32" => op(|a, b: u32| b.overflowing_sub(a))
            .saturating(move |a, b: u32| floor(b.overflowing_sub(a))),
        "addc_co_u32" => {
            op(add_with_carry).saturating(move |a, b, c| ceiling(add_with_carry(a, b, c)))
        }
        "subb_co_u32" => {
            op(sub_with_borrow).saturating(move |a, b, c| floor(sub_with_borrow(a, b, c)))
        }
        "subbrev_co_u32" => op(|a, b, c| sub_with_borrow(b, a, c))
            .saturating(move |a, b, c| floor(sub_with_borrow(b, a, c))),
        "add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "lshl_add_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "add_lshl_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        "lshl_add_u64" => op(|a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c)),
        "mul_hi_u32" => op(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => op(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => {
            op(move |a, b| u24(a, b) as u32).saturating(move |a, b| unsigned(u24(a, b)))
        }
        "mul_i32_i24" => op(move |a, b| i24(a, b) as i32).saturating(move |a, b| signed(i24(a, b))),
        "mul_hi_u32_u24" => op(move |a, b| (u24(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => op(move |a, b| (i24(a, b) >> 32) as i32),
        "mad_u32_u24" => mad_u24(),
        "mad_i32_i24" => mad_i24(),
        "mad_u32_u16" => mad_u24().reading(&[U16, U16]),
        "mad_i32_i16" => mad_i24().reading(&[I16, I16]),
        "mad_u64_u32" => {
            op(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b)))
        }
        // The flag is the 65th bit of the signed sum.
        "mad_i64_i32" => op(|a: i32, b: i32, c: i64| {
            let (sum, overflow) = c.overflowing_add(i64::from(a) * i64::from(b));
            (sum, (sum < 0) != overflow)
        }),
        _ => return None,
    })
}

#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, (sum < a) | (carry & (sum == a)))
}

#[inline(always)]
fn sub_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (
        a.wrapping_sub(b).wrapping_sub(borrow.into()),
        (a < b) | (borrow & (a == b)),
    )
}

/// One step of a linear-feedback shift register.
pub fn next_random(state: u32) -> u32 {
    (state << 1) ^ ((state >> 31) * 197)
}

fn bits(name: &str) -> Option<Op> {
    let low_bits = |count: u32| (1u32 << (count & 31)) - 1;
    let position = |found: u32| if found == 32 { u32::MAX } else { found };
    let funnel = |high: u32, low: u32, shift: u32| {
        ((u64::from(high) << 32 | u64::from(low)) >> shift) as u32
    };
    let count_below = |first_lane: u32| {
        let count = op(move |mask: u32, base: u32, lane: u32| {
            let below = (1u64 << lane.saturating_sub(first_lane).min(32)) - 1;
            base.wrapping_add((mask & below as u32).count_ones())
        });
        count.reading(&[U32, U32, LaneId])
    };
    Some(match name {
        "mov_b64" => op(|a: u64| a),
        "xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => op(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        "lshlrev_b16" => op(|shift: u32, a: u32| a << (shift & 15)).halved(),
        "lshrrev_b16" => op(|shift: u32, a: u32| a >> (shift & 15)).halved(),
        "ashrrev_i16" => op(|shift: u32, a: i32| a >> (shift & 15)).halved(),
        "lshlrev_b32" => op(|shift: u32, a: u32| a.wrapping_shl(shift)),
        "lshrrev_b32" => op(|shift: u32, a: u32| a.wrapping_shr(shift)),
        "ashrrev_i32" => op(|shift: u32, a: i32| a.wrapping_shr(shift)),
        "lshlrev_b64" => op(|shift: u32, a: u64| a.wrapping_shl(shift)),
        "lshrrev_b64" => op(|shift: u32, a: u64| a.wrapping_shr(shift)),
        "ashrrev_i64" => op(|shift: u32, a: i64| a.wrapping_shr(shift)),
        "bfe_u32" => {
            op(move |a: u32, offset: u32, width: u32| a.wrapping_shr(offset) & low_bits(width))
        }
        "bfe_i32" => op(move |a: i32, offset: u32, width: u32| {
            let (field, sign) = (
                a.wrapping_shr(offset) as u32 & low_bits(width),
                1 << (width & 31) >> 1,
            );
            (field ^ sign).wrapping_sub(sign)
        }),
        "bfi_b32" => op(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => op(move |width: u32, offset: u32| low_bits(width).wrapping_shl(offset)),
        "alignbit_b32" => {
            op(move |high, low, bits: u32| funnel(high, low, bits & 31)).reading(&[U32, U32, U16])
        }
        "alignbyte_b32" => op(move |high, low, bytes: u32| funnel(high, low, 8 * (bytes & 3)))
            .reading(&[U32, U32, U16]),
        "bfrev_b32" => op(u32::reverse_bits),
        "bcnt_u32_b32" => op(|a: u32, base: u32| base.wrapping_add(a.count_ones())),
        "clz_i32_u32" => op(move |a: u32| position(a.leading_zeros())),
        "ctz_i32_b32" => op(move |a: u32| position(a.trailing_zeros())),
        "cls_i32" => op(move |a: i32| position((a ^ a >> 31).leading_zeros())),
        "mbcnt_lo_u32_b32" => count_below(0),
        "mbcnt_hi_u32_b32" => count_below(32),
        "pack_b32_f16" => op(|low: u32, high: u32| low | high << 16).reading(&[RawF16, RawF16]),
        "prng_b32" => op(next_random),
        _ => return None,
    })
}

/// The table's eight bits are NEG, ABS and OMOD, indexed by a bit of each source.
fn truth_table(a: u32, b: u32, c: u32, fields: u32) -> u32 {
    let literal = |value: u32, positive: u32| if positive != 0 { value } else { !value };
    (0..8)
        .filter(|row| fields >> 4 >> row & 1 != 0)
        .fold(0, |result, row| {
            result | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1)
        })
}

fn bytes(name: &str) -> Option<Op> {
    let pair = |low: i32, high: i32| (low & 0xff | (high & 0xff) << 8) as u32;
    let shift_and_pack = |min: i32, max: i32| {
        let byte = move |a: i32, shift| a.wrapping_shr(shift).max(min).min(max);
        op(move |a, b, shift: u32| pair(byte(a, shift), byte(b, shift)))
            .writing(U16)
            .reading(&[I32, I32])
    };
    let sad = |masked: bool, shift: u32| {
        op(move |a, b, c: u32| c.wrapping_add(byte_distance(a, b, masked) << shift))
            .saturating(move |a, b, c: u32| c.saturating_add(byte_distance(a, b, masked) << shift))
    };
    let sliding_sad = |masked: bool| {
        op(move |a: u64, b: u32, sums: u64| {
            let sum = |i: u32| {
                ((sums >> (16 * i)) as u16).wrapping_add(byte_distance(
                    (a >> (8 * i)) as u32,
                    b,
                    masked,
                ) as u16)
            };
            (0..4).map(|i| u64::from(sum(i)) << (16 * i)).sum::<u64>()
        })
    };
    Some(match name {
        "perm_b32" => op(permute_bytes),
        "lerp_u8" => op(|a: u32, b: u32, round: u32| {
            let mean = |shift: u32| {
                ((a >> shift & 255) + (b >> shift & 255) + (round >> shift & 1)) >> 1 << shift
            };
            mean(0) | mean(8) | mean(16) | mean(24)
        }),
        "sad_u8" => sad(false, 0),
        "sad_hi_u8" => sad(false, 16),
        "msad_u8" => sad(true, 0),
        "qsad_pk_u16_u8" => sliding_sad(false),
        "mqsad_pk_u16_u8" => sliding_sad(true),
        "sad_u16" => op(|a: u32, b: u32, c: u32| {
            c.wrapping_add((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16))
        }),
        "sad_u32" => op(|a: u32, b: u32, c: u32| c.wrapping_add(a.abs_diff(b))),
        "sat_pk_u8_i16" => {
            op(move |a: i32| pair((a << 16 >> 16).clamp(0, 255), (a >> 16).clamp(0, 255)))
                .writing(U16)
        }
        "ashr_pk_i8_i32" => shift_and_pack(-128, 127),
        "ashr_pk_u8_i32" => shift_and_pack(0, 255),
        _ => return None,
    })
}

/// The sum of absolute differences; `masked` skips the bytes where `reference` is zero.
#[inline(never)]
fn byte_distance(a: u32, reference: u32, masked: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(reference.to_le_bytes());
    pairs
        .filter(|&(_, b)| !masked || b != 0)
        .map(|(a, b)| u32::from(a.abs_diff(b)))
        .sum()
}

#[inline(always)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let byte = |shift: u32| {
        let selector = selectors >> shift & 255;
        let copied = (if selector & 4 != 0 { high } else { low }) >> (8 * (selector & 3)) & 255;
        let sign = (if selector & 2 != 0 { high } else { low }) >> (15 + 16 * (selector & 1)) & 1;
        let constant = if selector < 12 {
            sign
        } else {
            u32::from(selector > 12)
        };
        (if selector < 8 { copied } else { constant * 255 }) << shift
    };
    byte(0) | byte(8) | byte(16) | byte(24)
}
