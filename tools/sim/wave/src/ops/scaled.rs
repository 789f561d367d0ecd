//! gfx950's scaled and stochastic conversions, whose shapes are read from their mnemonics.

use super::convert::byte_format;
use super::{Action, Op};
use crate::Target;
use crate::float::Format;
use crate::inst::Type;

/// The sources are the elements, then a random word if `stochastic`, then an f32 if `scaled`.
pub struct ScaledOp {
    pub from: Format,
    pub to: Format,
    pub count: usize,
    /// The elements come in turn from this many sources.
    pub sources: usize,
    pub stochastic: bool,
    pub scaled: bool,
}

pub fn lookup(target: Target, name: &str) -> Option<Op> {
    let words: Vec<&str> = name.strip_prefix("cvt_")?.split('_').collect();
    let format = |word: &str| match word {
        "f32" => Some(Format::F32),
        "f16" => Some(Format::F16),
        "bf16" => Some(Format::BF16),
        "fp6" => Some(Format::E2M3),
        "bf6" => Some(Format::E3M2),
        "fp4" => Some(Format::E2M1),
        _ => byte_format(target, word),
    };
    let [kind @ .., to, from] = &words[..] else {
        return None;
    };
    let (to, from) = (format(to)?, format(from)?);
    let (scaled, stochastic) = (kind.contains(&"scalef32"), kind.contains(&"sr"));
    if !scaled && (!stochastic || to.bits() != 16) {
        return None;
    }
    let (count, sources) = match *kind.last()? {
        "pk" if from == Format::F32 && !stochastic => (2, 2),
        "pk" => (2, 1),
        "2xpk16" => (32, 2),
        "pk32" => (32, 1),
        _ => (1, 1),
    };
    let holding = |format: Format, count: usize| match (format, count) {
        (Format::F32, 1) => Type::F32,
        (Format::F16, 1) => Type::RawF16,
        (Format::F16, 2) => Type::PairF16,
        (Format::BF16, 1) => Type::RawBf16,
        (Format::BF16, 2) => Type::PairBf16,
        _ if count * format.bits() as usize <= 32 => Type::U32,
        _ => Type::Dwords((count * format.bits() as usize / 32) as u8),
    };
    let mut src = vec![holding(from, count / sources); sources];
    src.extend(stochastic.then_some(Type::U32));
    src.extend(scaled.then_some(Type::F32));
    let op = ScaledOp {
        from,
        to,
        count,
        sources,
        stochastic,
        scaled,
    };
    Some(Op::new(Action::Scaled(op), holding(to, count), &src))
}
