//! Binary floating-point formats, from 4 to 64 bits.

use super::exact::{Exact, shift_sticky};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
    /// Adds this fraction of the last place, out of 2^32, and truncates.
    Stochastic(u32),
}

impl Rounding {
    /// Decodes a two-bit field of the MODE register.
    pub fn from_field(field: u32) -> Self {
        [Self::NearestEven, Self::Up, Self::Down, Self::TowardZero][field as usize & 3]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    Ieee,
    /// No infinity; all ones is NaN.
    OneNan,
    /// No infinity; the pattern of negative zero is NaN, and the bias is one higher.
    UnsignedZero,
    /// Every pattern is a number, and whatever is too large becomes the largest.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    pub mantissa_bits: u32,
    specials: Specials,
}

impl Format {
    pub const F64: Self = Self::new(11, 52, Specials::Ieee);
    pub const F32: Self = Self::new(8, 23, Specials::Ieee);
    pub const F16: Self = Self::new(5, 10, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, Specials::Ieee);
    pub const E4M3: Self = Self::new(4, 3, Specials::OneNan);
    pub const E5M2: Self = Self::new(5, 2, Specials::Ieee);
    pub const E4M3_FNUZ: Self = Self::new(4, 3, Specials::UnsignedZero);
    pub const E5M2_FNUZ: Self = Self::new(5, 2, Specials::UnsignedZero);
    pub const E2M3: Self = Self::new(2, 3, Specials::None);
    pub const E3M2: Self = Self::new(3, 2, Specials::None);
    pub const E2M1: Self = Self::new(2, 1, Specials::None);

    /// The value of a block scale, which is an exponent alone.
    pub fn power_of_two(scale: u8) -> f64 {
        match scale {
            u8::MAX => f64::NAN,
            _ => f64::from_bits((u64::from(scale) + 1023 - 127) << 52),
        }
    }

    const fn new(exponent_bits: u32, mantissa_bits: u32, specials: Specials) -> Self {
        Self {
            exponent_bits,
            mantissa_bits,
            specials,
        }
    }

    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - i32::from(self.specials != Specials::UnsignedZero)
    }

    fn largest(self) -> u64 {
        self.sign_bit()
            - match self.specials {
                Specials::Ieee => 1 + (1 << self.mantissa_bits),
                Specials::OneNan => 2,
                Specials::UnsignedZero | Specials::None => 1,
            }
    }

    /// The value of the low bits of `raw`. NaN payloads are dropped.
    pub fn decode(self, raw: u64) -> f64 {
        let magnitude = raw & (self.sign_bit() - 1);
        let negative = raw & self.sign_bit() != 0;
        let value = if magnitude > self.largest() {
            let infinite = self.specials == Specials::Ieee && magnitude == self.largest() + 1;
            if infinite { f64::INFINITY } else { f64::NAN }
        } else if self.specials == Specials::UnsignedZero && negative && magnitude == 0 {
            f64::NAN
        } else if self == Self::F64 {
            f64::from_bits(magnitude)
        } else {
            let exponent = (magnitude >> self.mantissa_bits).max(1);
            let count = magnitude - ((exponent - 1) << self.mantissa_bits);
            let power = exponent as i32 - self.bias() - self.mantissa_bits as i32;
            count as f64 * f64::from_bits(((power + 1023) as u64) << 52)
        };
        if negative { -value } else { value }
    }

    pub fn nearest(self, value: f64) -> u64 {
        self.encode(Exact::of(value), Rounding::NearestEven)
    }

    /// Rounds `value`. Where the format has no infinity, overflow gives NaN.
    pub fn encode(self, value: Exact, rounding: Rounding) -> u64 {
        let (negative, magnitude) = match value {
            Exact::Cancelled => (rounding == Rounding::Down, 0),
            Exact::Special(value) => {
                let quiet = value.is_nan() && self.specials == Specials::Ieee;
                let beyond = (self.largest() + 1) | u64::from(quiet) << (self.mantissa_bits - 1);
                (
                    value.is_sign_negative(),
                    if value == 0.0 { 0 } else { beyond },
                )
            }
            Exact::Finite {
                negative,
                mantissa,
                exponent,
            } => (negative, self.round(negative, mantissa, exponent, rounding)),
        };
        let magnitude = if self.specials == Specials::None {
            magnitude.min(self.largest())
        } else {
            magnitude
        };
        let signed = negative && (magnitude != 0 || self.specials != Specials::UnsignedZero);
        magnitude | if signed { self.sign_bit() } else { 0 }
    }

    fn round(self, negative: bool, mantissa: u128, exponent: i32, rounding: Rounding) -> u64 {
        let biased = (exponent + Exact::TOP + self.bias()).max(1);
        let last_place = biased - self.bias() - self.mantissa_bits as i32;
        // A count of last places, with 33 bits of fraction of which the lowest is sticky.
        let fixed = shift_sticky(mantissa, last_place - exponent - 33);
        let increment = match (rounding, negative) {
            (Rounding::NearestEven, _) => (1 << 32) - 1 + (fixed >> 33 & 1),
            (Rounding::Up, false) | (Rounding::Down, true) => (1 << 33) - 1,
            (Rounding::Stochastic(fraction), _) => u128::from(fraction) << 1,
            _ => 0,
        };
        let may_overflow = increment != 0 || matches!(rounding, Rounding::Stochastic(_));
        let magnitude = ((biased as u128 - 1) << self.mantissa_bits) + ((fixed + increment) >> 33);
        magnitude.min(u128::from(self.largest() + u64::from(may_overflow))) as u64
    }
}
