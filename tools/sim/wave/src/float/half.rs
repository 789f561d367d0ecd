//! Branch-free conversions of 16-bit floats, for lane loops.

/// Widens the low 16 bits. A signalling NaN stays signalling.
#[inline(always)]
pub fn widen(half: u32) -> f64 {
    f64::from_bits(u64::from(widen_to_high_word(half)) << 32)
}

/// The high word of [`widen`]'s result, whose low word is zero.
#[inline(always)]
pub fn widen_to_high_word(half: u32) -> u32 {
    let magnitude = half & 0x7fff;
    let single = (magnitude as i32 as f32).to_bits();
    let subnormal = if magnitude == 0 {
        0
    } else {
        (single >> 3) + ((1023 - 127 - 24) << 20)
    };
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
    high | (half & 0x8000) << 16
}

/// As [`widen`], to an `f32`.
#[inline(always)]
pub fn widen_to_single(half: u32) -> f32 {
    let magnitude = half & 0x7fff;
    let subnormal = (magnitude as i32 as f32 / 16_777_216.0).to_bits();
    let rebias = if magnitude >= 0x7c00 {
        0xe0 << 23
    } else {
        (127 - 15) << 23
    };
    let bits = if magnitude < 0x400 {
        subnormal
    } else {
        (magnitude << 13) + rebias
    };
    f32::from_bits(bits | (half & 0x8000) << 16)
}

/// Rounds to nearest even.
#[inline(always)]
pub fn narrow(value: f64) -> u32 {
    narrow_words(value.to_bits() as u32, (value.to_bits() >> 32) as u32)
}

/// As [`narrow`], in 32-bit arithmetic so that it vectorises eight lanes at a time.
#[inline(always)]
pub fn narrow_words(low: u32, high: u32) -> u32 {
    // The low word matters only for breaking ties, so one bit stands for it.
    let magnitude = high & 0x7fff_ffff | u32::from(low != 0);
    let bounded = magnitude.clamp((1023 - 26) << 20, (1023 + 16) << 20);
    let single = (bounded - ((1023 - 127) << 20)) << 3;
    let exponent = (single >> 23).max(127 - 14);
    // Adding a number whose last place is the half's makes the host round, and count, for us.
    let shifter = f32::from_bits((exponent + 13) << 23);
    let count = (f32::from_bits(single) + shifter).to_bits() & 0xfff;
    let finite = (((exponent - (127 - 14)) << 10) + count).min(0x7c00);
    let nan = 0x7e00 | high >> 10 & 0x1ff;
    (if magnitude > 0x7ff0_0000 { nan } else { finite }) | high >> 16 & 0x8000
}

/// Widens the bfloat16 in the low 16 bits.
#[inline(always)]
pub fn widen_brain(half: u32) -> f64 {
    f32::from_bits(half << 16).into()
}
