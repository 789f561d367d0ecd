//! Per-lane floating-point arithmetic.

use std::f64::consts::TAU;

use super::kernel::op;
use super::{Denormals, Op};
use crate::float::{Exact, Format, Rounding, half, two_over_pi_segment};

pub fn lookup(name: &str) -> Option<Op> {
    let (stem, suffix) = name.rsplit_once('_')?;
    match suffix {
        "f32" => single_only(stem)
            .or_else(|| single::lookup(stem))
            .or_else(|| {
                let function = transcendental(stem)?;
                let op = op(move |a: f32| function(a.into()) as f32);
                Some(if matches!(stem, "sin" | "cos") {
                    op
                } else {
                    op.denormals(Denormals::Flush)
                })
            }),
        "f64" if stem == "trig_preop" => Some(op(two_over_pi_segment)),
        "f64" => wide(stem),
        "f16" => Some(half_only(stem).or_else(|| wide(stem))?.halved()),
        _ => None,
    }
}

fn wide(stem: &str) -> Option<Op> {
    double::lookup(stem).or_else(|| transcendental(stem).map(op))
}

/// Hardware is within about one unit in the last place of these.
fn transcendental(stem: &str) -> Option<fn(f64) -> f64> {
    Some(match stem {
        "rcp" | "rcp_iflag" => f64::recip,
        "rsq" => |a| a.sqrt().recip(),
        "sqrt" => f64::sqrt,
        "exp" => f64::exp2,
        "log" => f64::log2,
        "sin" => |turns| {
            if turns == 0.0 {
                turns
            } else {
                sine(turns - turns.round())
            }
        },
        "cos" => |turns| sine(0.25 - (turns - turns.round()).abs()),
        _ => return None,
    })
}

/// Reflects `turns`, at most a half, so that multiples of a quarter give exact results.
fn sine(turns: f64) -> f64 {
    (TAU * if turns.abs() > 0.25 {
        0.5f64.copysign(turns) - turns
    } else {
        turns
    })
    .sin()
}

fn half_only(stem: &str) -> Option<Op> {
    let rounded = |a: f64| {
        Some(half::widen(half::narrow(a))).filter(|a| a.is_nan() || a.abs() >= 1.0 / 16384.0)
    };
    Some(match stem {
        "mad" => {
            op(move |a: f64, b: f64, c: f64| rounded(a * b).unwrap_or(0f64.copysign(a * b)) + c)
                .denormals(Denormals::Flush)
        }
        "fract" => op(|a: f64| double::fraction(a, 1.0 - 1.0 / 2048.0)),
        _ => return None,
    })
}

#[inline(always)]
fn flushed(a: f32) -> f32 {
    if a.is_subnormal() {
        0f32.copysign(a)
    } else {
        a
    }
}

/// As `v_mad_f32`, for an instruction whose f16 operands keep their denormals.
#[inline(always)]
pub fn unfused(a: f32, b: f32, c: f32) -> f32 {
    flushed(flushed(flushed(a) * flushed(b)) + flushed(c))
}

fn single_only(stem: &str) -> Option<Op> {
    let legacy_product = |a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
    let cube = |part: usize| op(move |x, y, z| cube_face(x, y, z)[part]);
    Some(match stem {
        "mad" => op(move |a: f32, b: f32, c: f32| flushed(a * b) + c).denormals(Denormals::Flush),
        "mad_legacy" => {
            op(move |a, b, c: f32| flushed(legacy_product(a, b)) + c).denormals(Denormals::Flush)
        }
        "mul_legacy" => op(legacy_product),
        "fma_legacy" => op(|a: f32, b: f32, c: f32| {
            if a == 0.0 || b == 0.0 {
                c + 0.0
            } else {
                a.mul_add(b, c)
            }
        }),
        "cubeid" => cube(0),
        "cubesc" => cube(1),
        "cubetc" => cube(2),
        "cubema" => cube(3),
        _ => return None,
    })
}

/// The face of a cube map that a direction points at, its two coordinates and twice the major axis.
#[inline(never)]
fn cube_face(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 {
            [5.0, -x, -y, 2.0 * z]
        } else {
            [4.0, x, -y, 2.0 * z]
        }
    } else if y.abs() >= x.abs() {
        if y < 0.0 {
            [3.0, x, -z, 2.0 * y]
        } else {
            [2.0, x, z, 2.0 * y]
        }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

/// `$scale` is the power of two that division moves extreme operands by, which it does when their
/// exponents are `$far` apart or the numerator's is at most `$tiny`.
macro_rules! real_ops {
    ($module:ident, $float:ident, $format:expr, $scale:expr, $far:expr, $tiny:expr) => {
        mod $module {
            use super::*;

            type F = $float;
            const MANTISSA_BITS: u32 = F::MANTISSA_DIGITS - 1;
            const BIAS: i32 = F::MAX_EXP - 1;

            pub fn lookup(stem: &str) -> Option<Op> {
                Some(match stem {
                    "add" => op(|a: F, b: F| a + b).exact(|[a, b, _]| Exact::of(a).plus(b)),
                    "sub" => op(|a: F, b: F| a - b).exact(|[a, b, _]| Exact::of(a).plus(-b)),
                    "subrev" => op(|a: F, b: F| b - a).exact(|[a, b, _]| Exact::of(b).plus(-a)),
                    "mul" => op(|a: F, b: F| a * b).exact(|[a, b, _]| Exact::product(a, b)),
                    "fma" => op(F::mul_add).exact(|[a, b, c]| Exact::product(a, b).plus(c)),
                    "ldexp" => op(scale).exact(|[a, power, _]| Exact::of(a).scaled(power as i32)),
                    "trunc" => op(F::trunc),
                    "ceil" => op(F::ceil),
                    "floor" => op(F::floor),
                    "rndne" => op(F::round_ties_even),
                    "fract" => op(|a| fraction(a, (1.0 as F).next_down())),
                    "frexp_mant" => op(|a| scale(a, -binary_exponent(a))),
                    "frexp_exp_i32" | "frexp_exp_i16" => op(binary_exponent),
                    "div_scale" => op(divide_scale),
                    "div_fmas" => op(divide_fma).denormals(Denormals::Keep),
                    "div_fixup" => op(divide_fixup),
                    _ => return ordering(stem),
                })
            }

            /// What a minimum or maximum makes of a NaN.
            #[derive(Clone, Copy, PartialEq)]
            enum Nan {
                IgnoreQuiet,
                Ignore,
                Propagate,
            }

            fn ordering(stem: &str) -> Option<Op> {
                let nan = match stem {
                    _ if stem.ends_with("_num") => Nan::Ignore,
                    _ if stem.contains("imum") => Nan::Propagate,
                    _ => Nan::IgnoreQuiet,
                };
                let two = |max| op(move |a, b| extreme(a, b, max, nan));
                let three = |first, then| {
                    op(move |a, b, c| extreme(extreme(a, b, first, nan), c, then, nan))
                };
                Some(
                    match stem.replace("_num", "").replace("imum", "").as_str() {
                        "min" => two(false),
                        "max" => two(true),
                        "min3" => three(false, false),
                        "max3" => three(true, true),
                        "minmax" => three(false, true),
                        "maxmin" => three(true, false),
                        "med3" => op(move |a: F, b: F, c: F| {
                            let (low, high) = (extreme(a, b, false, nan), extreme(a, b, true, nan));
                            match a.is_nan() || b.is_nan() || c.is_nan() {
                                true => extreme(low, c, false, nan),
                                false => extreme(low, extreme(high, c, false, nan), true, nan),
                            }
                        }),
                        _ => return None,
                    },
                )
            }

            #[inline(always)]
            fn extreme(a: F, b: F, max: bool, nan: Nan) -> F {
                let poisons = |x: F| {
                    let signalling = x.to_bits() >> (MANTISSA_BITS - 1) & 1 == 0;
                    x.is_nan()
                        & ((nan == Nan::Propagate) | ((nan == Nan::IgnoreQuiet) & signalling))
                };
                if poisons(a) | poisons(b) | (a.is_nan() & b.is_nan()) {
                    a + b
                } else if a.is_nan() | (!b.is_nan() & (a.total_cmp(&b).is_lt() == max)) {
                    b
                } else {
                    a
                }
            }

            #[inline(always)]
            pub fn fraction(a: F, below_one: F) -> F {
                let fraction = a - a.floor();
                if fraction > below_one {
                    below_one
                } else {
                    fraction
                }
            }

            fn round(value: Exact) -> F {
                F::from_bits($format.encode(value, Rounding::NearestEven) as _)
            }

            fn biased_exponent(a: F) -> i32 {
                (a.abs().to_bits() >> MANTISSA_BITS) as i32
            }

            #[inline(never)]
            fn scale(a: F, power: i32) -> F {
                if (1 - BIAS..=BIAS).contains(&power) {
                    let biased = (power + BIAS) as u64;
                    a * F::from_bits((biased << MANTISSA_BITS) as _)
                } else {
                    round(Exact::of(a.into()).scaled(power))
                }
            }

            /// As C's `frexp` gives it, and zero for infinities and NaNs.
            #[inline(never)]
            fn binary_exponent(a: F) -> i32 {
                if a.is_subnormal() {
                    binary_exponent(scale(a, 64)) - 64
                } else if a.is_normal() {
                    biased_exponent(a) - BIAS + 1
                } else {
                    0
                }
            }

            /// Scales `a`, the numerator or the denominator, so that Newton's iteration stays among
            /// normal numbers. The flag says that the quotient is scaled too.
            #[inline(never)]
            fn divide_scale(a: F, denominator: F, numerator: F) -> (F, bool) {
                if numerator == 0.0 || denominator == 0.0 {
                    return (F::NAN, false);
                }
                let huge_denominator = denominator.recip().is_subnormal();
                let tiny_quotient = (numerator / denominator).abs() < F::MIN_POSITIVE;
                let (above, below) =
                    if biased_exponent(numerator) - biased_exponent(denominator) >= $far {
                        (0, $scale)
                    } else if denominator.is_subnormal() {
                        ($scale, $scale)
                    } else if huge_denominator {
                        (if tiny_quotient { 0 } else { -$scale }, -$scale)
                    } else if tiny_quotient {
                        ($scale, 0)
                    } else if biased_exponent(numerator) <= $tiny {
                        ($scale, $scale)
                    } else {
                        (0, 0)
                    };
                (
                    scale(a, if a == denominator { below } else { above }),
                    above != below,
                )
            }

            /// The last step of a division, which undoes any scaling within its one rounding.
            #[inline(always)]
            fn divide_fma(a: F, b: F, quotient: F, scaled: bool) -> F {
                if !scaled {
                    return a.mul_add(b, quotient);
                }
                let power = if biased_exponent(quotient) >= BIAS {
                    $scale
                } else {
                    -$scale
                };
                round(
                    Exact::product(a.into(), b.into())
                        .plus(quotient.into())
                        .scaled(power),
                )
            }

            #[inline(never)]
            fn divide_fixup(quotient: F, denominator: F, numerator: F) -> F {
                let ordinary = |a: F| a.is_finite() && a != 0.0;
                if !ordinary(numerator) || !ordinary(denominator) {
                    return numerator / denominator;
                }
                let underflows = biased_exponent(numerator) - biased_exponent(denominator)
                    < -BIAS - MANTISSA_BITS as i32;
                let magnitude = if underflows {
                    0.0
                } else if quotient.is_nan() {
                    F::INFINITY
                } else {
                    quotient.abs()
                };
                if (numerator < 0.0) != (denominator < 0.0) {
                    -magnitude
                } else {
                    magnitude
                }
            }
        }
    };
}

real_ops!(single, f32, Format::F32, 64, 96, 23);
real_ops!(double, f64, Format::F64, 128, 768, 53);
