//! Branch-free conversions of 16-bit floats, for lane loops.

/// Widens the low 16 bits. A signalling NaN stays signalling.
#[inline(always)]
pub fn widen(half: u32) -> f64 {
    let magnitude = half & 0x7fff;
    let subnormal = ((f64::from(magnitude as i32) / 16_777_216.0).to_bits() >> 32) as u32;
    let rebias = if magnitude >= 0x7c00 {
        0x7e0 << 20
    } else {
        (1023 - 15) << 20
    };
    let high = if magnitude < 0x400 {
        subnormal
    } else {
        (magnitude << 10) + rebias
    };
    f64::from_bits(u64::from(high | (half & 0x8000) << 16) << 32)
}

/// Rounds to nearest even.
#[inline(always)]
pub fn narrow(value: f64) -> u32 {
    let high = (value.to_bits() >> 32) as u32;
    let exponent = (high >> 20 & 0x7ff).clamp(1023 - 14, 1023 + 16);
    // Adding a number whose last place is the half's makes the host round, and count, for us.
    let shifter = f64::from_bits(u64::from(exponent + 42) << 52);
    let count = (value.abs().min(65536.0) + shifter).to_bits() as u32;
    let finite = (((exponent - (1023 - 14)) << 10) + count).min(0x7c00);
    let magnitude = if value.is_nan() {
        0x7e00 | high >> 10 & 0x1ff
    } else {
        finite
    };
    magnitude | high >> 16 & 0x8000
}

/// Widens the bfloat16 in the low 16 bits.
#[inline(always)]
pub fn widen_brain(half: u32) -> f64 {
    f32::from_bits(half << 16).into()
}
