//! Conversions. Names come without their `cvt_`.

use super::Op;
use super::kernel::op;
use crate::Target;
use crate::float::{Exact, Format, Rounding, half};
use crate::inst::Type::{F16, I16, RawBf16, U8, U16};

/// The format that `fp8` or `bf8` means on `target`.
pub fn byte_format(target: Target, name: &str) -> Option<Format> {
    Some(match (name, target) {
        ("fp8", Target::Gfx942) => Format::E4M3_FNUZ,
        ("bf8", Target::Gfx942) => Format::E5M2_FNUZ,
        ("fp8", _) => Format::E4M3,
        ("bf8", _) => Format::E5M2,
        _ => return None,
    })
}

fn pack(low: u32, high: u32) -> u32 {
    low & 0xffff | high << 16
}

#[inline(never)]
fn normalised(value: f64, signed: bool) -> u32 {
    let (lowest, scale) = if signed {
        (-1.0, 32767.0)
    } else {
        (0.0, 65535.0)
    };
    (value.clamp(lowest, 1.0) * scale).round_ties_even() as i32 as u32
}

#[inline(never)]
fn encode(format: Format, value: f32, rounding: Rounding) -> u32 {
    format.encode(Exact::of(value.into()), rounding) as u32
}

pub fn lookup(target: Target, name: &str) -> Option<Op> {
    let rounded = |op: Op| op.exact(|[a, ..]| Exact::of(a));
    let byte = |index: u32| op(move |a: u32| f32::from((a >> (8 * index)) as u8));
    let pair = |format, rounding| {
        op(move |a, b| pack(encode(format, a, rounding), encode(format, b, rounding)))
    };
    let signed = name.contains("_i16");
    Some(match name {
        "f32_i32" => rounded(op(|a: i32| a as f32)),
        "f32_u32" => rounded(op(|a: u32| a as f32)),
        "f64_i32" => op(|a: i32| f64::from(a)),
        "f64_u32" => op(|a: u32| f64::from(a)),
        "f16_i16" => rounded(lookup(target, "f64_i32")?.halved()),
        "f16_u16" => rounded(lookup(target, "f64_u32")?.halved()),
        "i32_f32" => op(|a: f32| a as i32),
        "u32_f32" => op(|a: f32| a as u32),
        "i32_f64" => op(|a: f64| a as i32),
        "u32_f64" => op(|a: f64| a as u32),
        "i16_f16" => op(|a: f64| i32::from(a as i16)).halved(),
        "u16_f16" => op(|a: f64| u32::from(a as u16)).halved(),
        "rpi_i32_f32" => op(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        "flr_i32_f32" => op(|a: f32| a.floor() as i32),
        "f64_f32" => op(|a: f32| f64::from(a)),
        "f32_f64" => rounded(op(|a: f64| a as f32)),
        "f16_f32" => rounded(lookup(target, "f64_f32")?.writing(F16)),
        "f32_f16" => lookup(target, "f32_f64")?.reading(&[F16]),
        "hi_f32_f16" => op(|a: u32| half::widen(a >> 16) as f32),
        "f32_bf16" => op(|a: u32| f32::from_bits(a << 16)).reading(&[RawBf16]),
        "i32_i16" => op(|a: i32| a).reading(&[I16]),
        "u32_u16" => op(|a: u32| a).reading(&[U16]),
        "off_f32_i4" => op(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        "f32_ubyte0" => byte(0),
        "f32_ubyte1" => byte(1),
        "f32_ubyte2" => byte(2),
        "f32_ubyte3" => byte(3),
        "pk_u8_f32" => op(|a: f32, index: u32, old: u32| {
            let shift = 8 * (index & 3);
            old & !(255 << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
        "norm_i16_f16" | "norm_u16_f16" => op(move |a| normalised(a, signed)).halved(),
        "pknorm_i16_f16" | "pknorm_u16_f16" => {
            op(move |a, b| pack(normalised(a, signed), normalised(b, signed))).reading(&[F16, F16])
        }
        "pknorm_i16_f32" | "pknorm_u16_f32" => op(move |a: f32, b: f32| {
            pack(normalised(a.into(), signed), normalised(b.into(), signed))
        }),
        "pk_u16_u32" => op(|a: u32, b: u32| pack(a.min(0xffff), b.min(0xffff))),
        "pk_i16_i32" => op(|a: i32, b: i32| {
            pack(
                a.clamp(-0x8000, 0x7fff) as u32,
                b.clamp(-0x8000, 0x7fff) as u32,
            )
        }),
        "pk_u16_f32" => op(|a: f32, b: f32| pack((a as u16).into(), (b as u16).into())),
        "pk_i16_f32" => op(|a: f32, b: f32| pack(a as i16 as u32, b as i16 as u32)),
        "pkrtz_f16_f32" => pair(Format::F16, Rounding::TowardZero),
        "pk_f16_f32" => pair(Format::F16, Rounding::NearestEven),
        "pk_bf16_f32" => pair(Format::BF16, Rounding::NearestEven),
        _ => return byte_floats(target, name),
    })
}

fn byte_floats(target: Target, name: &str) -> Option<Op> {
    let format = name.split('_').find_map(|word| byte_format(target, word))?;
    let widen = move |byte: u32| format.decode(byte.into()) as f32;
    let narrow = move |a| encode(format, a, Rounding::NearestEven);
    Some(match name.replace("bf8", "fp8").as_str() {
        "f32_fp8" => op(widen).reading(&[U8]),
        "pk_f32_fp8" => op(move |a: u32| {
            u64::from(widen(a).to_bits()) | u64::from(widen(a >> 8).to_bits()) << 32
        })
        .reading(&[U16]),
        "pk_fp8_f32" => op(move |a, b| narrow(a) | narrow(b) << 8).writing(U16),
        // gfx942 adds the low bits of the random word to the mantissa, and later chips its high bits.
        "sr_fp8_f32" => {
            let unused = if target == Target::Gfx942 {
                9 + format.mantissa_bits
            } else {
                0
            };
            op(move |a, random: u32| encode(format, a, Rounding::Stochastic(random << unused)))
                .writing(U8)
        }
        _ => return None,
    })
}
