//! Comparisons and class tests.

use super::kernel::{Source, op};
use super::{Denormals, Op};
use crate::inst::Type;

/// The outcomes that make a predicate true: bits 0 to 3 are less, equal, greater and unordered.
pub fn predicate(name: &str) -> Option<u32> {
    const NAMES: [&str; 16] = [
        "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq",
        "nlt", "tru",
    ];
    match name {
        "ne" => Some(5),
        "t" => Some(15),
        _ => NAMES
            .iter()
            .position(|known| *known == name)
            .map(|outcomes| outcomes as u32),
    }
}

pub fn lookup(name: &str) -> Option<Op> {
    let (test, suffix) = name.split_once('_')?;
    if test == "class" {
        let op = match suffix {
            "f16" => op(|a: u32, set: u32| in_class(a.into(), 5, 10, set))
                .reading(&[Type::RawF16, Type::U16]),
            "f32" => op(|a: f32, set: u32| in_class(a.to_bits().into(), 8, 23, set)),
            _ => op(|a: f64, set: u32| in_class(a.to_bits(), 11, 52, set)),
        };
        return Some(op.denormals(Denormals::Keep));
    }
    let outcomes = predicate(test)?;
    let op = match suffix {
        "u16" | "u32" => comparison::<u32>(outcomes),
        "i16" | "i32" => comparison::<i32>(outcomes),
        "u64" => comparison::<u64>(outcomes),
        "i64" => comparison::<i64>(outcomes),
        "f32" => comparison::<f32>(outcomes),
        _ => comparison::<f64>(outcomes),
    };
    Some(if suffix.ends_with("16") {
        op.halved()
    } else {
        op
    })
}

fn comparison<T: Source + PartialOrd + 'static>(outcomes: u32) -> Op {
    op(move |a: T, b: T| {
        let ordered = u32::from(a < b) | u32::from(a == b) << 1 | u32::from(a > b) << 2;
        outcomes & (ordered | u32::from(ordered == 0) << 3) != 0
    })
}

/// The bits of `set` are the two NaNs, signalling first, then eight classes from -inf to +inf.
#[inline(always)]
fn in_class(bits: u64, exponent_bits: u32, mantissa_bits: u32, set: u32) -> bool {
    let sign = 1 << (exponent_bits + mantissa_bits);
    let (magnitude, infinity) = (bits & (sign - 1), sign - (1 << mantissa_bits));
    let size = u32::from(magnitude != 0)
        + u32::from(magnitude >> mantissa_bits != 0)
        + u32::from(magnitude == infinity);
    let class = if magnitude > infinity {
        (bits >> (mantissa_bits - 1)) as u32 & 1
    } else if bits & sign != 0 {
        5 - size
    } else {
        6 + size
    };
    set >> class & 1 != 0
}
