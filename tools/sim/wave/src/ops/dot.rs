//! Dot products of the small elements packed in a register.

use super::convert::byte_format;
use super::kernel::op;
use super::{Denormals, Form, Op};
use crate::Target;
use crate::float::{Format, half};
use crate::inst::Type::{F16, Fields, PairBf16, PairF16, RawBf16, U32};

/// `stem` is like `dot2` or `dot4c`, and `types` like `f32_f16`.
pub fn lookup(target: Target, stem: &str, types: &str) -> Option<Op> {
    let halves = |a: u32, b: u32| {
        half::widen(a) * half::widen(b) + half::widen(a >> 16) * half::widen(b >> 16)
    };
    let brains = |a: u32, b: u32| {
        half::widen_brain(a) * half::widen_brain(b)
            + half::widen_brain(a >> 16) * half::widen_brain(b >> 16)
    };
    let op = match types.split_once('_')? {
        ("f32", "f16") => op(move |a, b, c: f32| (halves(a, b) + f64::from(c)) as f32)
            .reading(&[PairF16, PairF16]),
        ("f32", "bf16") => op(move |a, b, c: f32| (brains(a, b) + f64::from(c)) as f32)
            .reading(&[PairBf16, PairBf16]),
        ("f16", _) => op(move |a, b, c: f64| halves(a, b) + c)
            .writing(F16)
            .reading(&[PairF16, PairF16, F16]),
        ("bf16", _) => {
            op(move |a, b, c| Format::BF16.nearest(brains(a, b) + half::widen_brain(c)) as u32)
                .writing(RawBf16)
                .reading(&[PairBf16, PairBf16, RawBf16])
        }
        ("f32", formats) => {
            let (first, second) = formats.split_once('_')?;
            let (first, second) = (byte_format(target, first)?, byte_format(target, second)?);
            op(move |a: u32, b: u32, c: f32| {
                let product = |i: u32| {
                    first.decode((a >> (8 * i)).into()) * second.decode((b >> (8 * i)).into())
                };
                ((0..4).map(product).sum::<f64>() + f64::from(c)) as f32
            })
        }
        (_, element) => {
            let (signs, bits) = element.split_at(element.find(char::is_numeric)?);
            match bits {
                "4" => integer::<4>(signs),
                "8" => integer::<8>(signs),
                _ => integer::<16>(signs),
            }
        }
    };
    let op = op.denormals(Denormals::Keep);
    Some(if stem.ends_with('c') {
        op.form(Form::Accumulate)
    } else {
        op
    })
}

/// `signs` is `i`, `u`, or `iu` where the NEG field says which sources are signed.
fn integer<const BITS: u32>(signs: &str) -> Op {
    let (always, selectable) = (
        if signs == "i" { 3 } else { 0 },
        if signs == "iu" { 3 } else { 0 },
    );
    let (lowest, highest) = if signs == "u" {
        (0, u32::MAX.into())
    } else {
        (i32::MIN.into(), i32::MAX.into())
    };
    let products = move |a: u32, b: u32, fields: u32| {
        let signed = always | fields >> 4 & selectable;
        let element = |packed: u32, index: u32, signed: u32| {
            let top = packed << (32 - BITS * (index + 1));
            if signed != 0 {
                top as i32 >> (32 - BITS)
            } else {
                (top >> (32 - BITS)) as i32
            }
        };
        (0..32 / BITS).map(move |i| {
            i64::from(element(a, i, signed & 1)) * i64::from(element(b, i, signed & 2))
        })
    };
    op(move |a, b, c: u32, fields| {
        products(a, b, fields).fold(c, |sum, product| sum.wrapping_add(product as u32))
    })
    .saturating(move |a, b, c: u32, fields| {
        let c = if lowest == 0 {
            i64::from(c)
        } else {
            i64::from(c as i32)
        };
        (c + products(a, b, fields).sum::<i64>()).clamp(lowest, highest) as u32
    })
    .reading(&[U32, U32, U32, Fields])
}
