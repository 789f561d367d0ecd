//! The table behind `v_trig_preop_f64`.

use super::{Exact, Format, Rounding};

/// The first 1201 fractional bits of 2/π.
const BITS: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// The `segment`th run of 53 bits, counted from the first bit that matters for `argument`.
pub fn two_over_pi_segment(argument: f64, segment: u32) -> f64 {
    let exponent = (argument.to_bits() >> 52) as usize & 0x7ff;
    let skipped = (segment as usize & 31) * 53 + exponent.saturating_sub(1077);
    let word = |index: usize| u128::from(BITS.get(index).copied().unwrap_or(0));
    let window = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64);
    let scale = if exponent >= 1968 { 128 } else { 0 } - 53 - skipped as i32;
    let value = Exact::of((window >> 75) as f64).scaled(scale);
    f64::from_bits(Format::F64.encode(value, Rounding::TowardZero))
}
