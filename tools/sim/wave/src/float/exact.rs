//! Unrounded results, to be rounded once by a [`Format`](super::Format).

#[derive(Clone, Copy, Debug)]
pub enum Exact {
    /// A zero, an infinity or a NaN.
    Special(f64),
    /// The zero of `x - x`, whose sign depends on the rounding direction.
    Cancelled,
    /// `mantissa * 2^exponent`, with the mantissa's top bit at [`Exact::TOP`].
    Finite {
        negative: bool,
        mantissa: u128,
        exponent: i32,
    },
}

impl Exact {
    /// Leaves room above for a carry, and below a 106-bit product for guard bits.
    pub const TOP: i32 = 125;

    fn finite(negative: bool, mantissa: u128, exponent: i32) -> Self {
        let shift = mantissa.ilog2() as i32 - Self::TOP;
        let mantissa = if shift > 0 {
            shift_sticky(mantissa, shift)
        } else {
            mantissa << -shift
        };
        Self::Finite {
            negative,
            mantissa,
            exponent: exponent + shift,
        }
    }

    pub fn of(value: f64) -> Self {
        Self::product(value, 1.0)
    }

    pub fn product(a: f64, b: f64) -> Self {
        match (split(a), split(b)) {
            (Some((ma, ea)), Some((mb, eb))) => {
                Self::finite((a < 0.0) != (b < 0.0), ma * mb, ea + eb)
            }
            _ => Self::Special(a * b),
        }
    }

    /// Rounds correctly after one addition: bits that fall off the end only need to stay nonzero.
    pub fn plus(self, addend: f64) -> Self {
        let (a, b) = match (self, Self::of(addend)) {
            (Self::Special(a), Self::Special(b)) => {
                let cancels = a == 0.0 && b == 0.0 && a.to_bits() != b.to_bits();
                return if cancels {
                    Self::Cancelled
                } else {
                    Self::Special(a + b)
                };
            }
            (Self::Cancelled, other) | (other, Self::Cancelled) => return other,
            (Self::Special(special), other) | (other, Self::Special(special)) => {
                return if special == 0.0 {
                    other
                } else {
                    Self::Special(special)
                };
            }
            (
                Self::Finite {
                    negative: na,
                    mantissa: ma,
                    exponent: ea,
                },
                Self::Finite {
                    negative: nb,
                    mantissa: mb,
                    exponent: eb,
                },
            ) => ((ea, ma, na), (eb, mb, nb)),
        };
        let (exponent, large, negative) = a.max(b);
        let (small_exponent, small, small_negative) = a.min(b);
        let small = shift_sticky(small, exponent - small_exponent);
        match if negative == small_negative {
            large + small
        } else {
            large - small
        } {
            0 => Self::Cancelled,
            sum => Self::finite(negative, sum, exponent),
        }
    }

    pub fn scaled(mut self, power_of_two: i32) -> Self {
        if let Self::Finite { exponent, .. } = &mut self {
            *exponent += power_of_two.clamp(-10_000, 10_000);
        }
        self
    }
}

/// The magnitude of a finite, nonzero value as an integer and a power of two.
fn split(value: f64) -> Option<(u128, i32)> {
    let fraction = u128::from(value.to_bits()) & ((1 << 52) - 1);
    match (value.to_bits() >> 52) as i32 & 0x7ff {
        0x7ff => None,
        0 => (fraction != 0).then_some((fraction, -1074)),
        biased => Some((fraction | 1 << 52, biased - 1075)),
    }
}

pub(super) fn shift_sticky(mantissa: u128, shift: i32) -> u128 {
    let shift = shift.min(127);
    mantissa >> shift | u128::from(mantissa & ((1 << shift) - 1) != 0)
}
