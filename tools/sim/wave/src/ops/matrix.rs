//! The shapes and element types of MFMA and WMMA instructions, read from their mnemonics.

use super::convert::byte_format;
use super::{Action, Op};
use crate::Target;
use crate::float::Format;
use crate::inst::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Float(Format),
    /// An f32 of which the multiplier sees ten mantissa bits.
    ShortF32,
    Integer {
        bits: u32,
    },
    /// A format of eight bits or fewer, which a field of the instruction selects.
    Selected,
}

impl Element {
    pub fn constant_type(self) -> Type {
        match self {
            Self::Float(Format::F64) => Type::F64,
            Self::Float(Format::F16) => Type::F16,
            Self::Float(Format::BF16) => Type::RawBf16,
            _ => Type::F32,
        }
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize,
            Self::ShortF32 => 32,
            Self::Selected => 8,
            Self::Integer { bits } => bits as usize,
        }
    }
}

/// How matrices are spread over lanes and registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Mfma,
    Wmma11,
    Wmma12,
}

/// `blocks` independent products of a `size` by `depth` matrix and a `depth` by `size` one.
pub struct MatrixOp {
    pub family: Family,
    pub size: usize,
    pub depth: usize,
    pub blocks: usize,
    pub factors: [Element; 2],
    pub sum: Element,
    /// A stores two of each four elements along `depth`.
    pub sparse: bool,
}

impl MatrixOp {
    /// The element of A or B, given the instruction's fields.
    pub fn factor(&self, index: usize, fields: u32) -> Element {
        if self.factors[index] != Element::Selected {
            return self.factors[index];
        }
        Element::Float(match fields >> [7, 4][index] & 7 {
            1 => Format::E5M2,
            2 => Format::E2M3,
            3 => Format::E3M2,
            4 => Format::E2M1,
            _ => Format::E4M3,
        })
    }
}

pub fn lookup(target: Target, name: &str) -> Option<Op> {
    let (kind, name) = name.split_once('_')?;
    let family = match (kind, target.major()) {
        ("mfma" | "smfmac", _) => Family::Mfma,
        ("wmma", 11) => Family::Wmma11,
        ("wmma" | "swmmac", _) => Family::Wmma12,
        _ => return None,
    };
    let sparse = kind.starts_with('s');
    let element = |word: &str| {
        Some(match word {
            "f64" => Element::Float(Format::F64),
            "f32" => Element::Float(Format::F32),
            "f16" => Element::Float(Format::F16),
            "bf16" => Element::Float(Format::BF16),
            "f8f6f4" => Element::Selected,
            "xf32" => Element::ShortF32,
            "i32" => Element::Integer { bits: 32 },
            "i8" | "iu8" => Element::Integer { bits: 8 },
            "iu4" => Element::Integer { bits: 4 },
            _ => Element::Float(byte_format(target, word)?),
        })
    };
    let (sum, name) = name.split_once('_')?;
    let (size, name) = name.split_once('x')?;
    let (_, name) = name.split_once('x')?;
    let (depth, types) = name.split_at(name.find(|c: char| !c.is_ascii_digit())?);
    let mut types = types.split('_').filter_map(element);
    let first = types.next()?;
    let (sum, factors) = (element(sum)?, [first, types.next().unwrap_or(first)]);
    let (size, depth): (usize, usize) = (size.parse().ok()?, depth.parse().ok()?);

    // Names up to gfx90a leave the block count out. It is what fills the factors' registers.
    let factor_bits = match (first, name.ends_with("_1k")) {
        (Element::Float(Format::F32) | Element::Integer { .. }, _) => 32,
        (Element::Float(Format::BF16), false) if target <= Target::Gfx90a => 32,
        _ => 64,
    };
    let blocks = if family == Family::Mfma {
        (64 * factor_bits / (size * depth * first.bits())).max(1)
    } else {
        1
    };
    // Register counts are for 64 lanes in MFMA, and for 32 in WMMA.
    let (lanes, copies) = match family {
        Family::Mfma => (64, 1),
        Family::Wmma11 => (32, 2),
        Family::Wmma12 => (32, 1),
    };
    let sum_bits = if family == Family::Wmma11 {
        32
    } else {
        sum.bits()
    };
    let dwords = copies * blocks * size * depth * first.bits() / lanes / 32;
    let [a, b] = [dwords >> u32::from(sparse), dwords].map(|dwords| Type::Dwords(dwords as u8));
    let sums = Type::Dwords((blocks * size * size * sum_bits / lanes / 32) as u8);
    let op = MatrixOp {
        family,
        size,
        depth,
        blocks,
        factors,
        sum,
        sparse,
    };
    Some(Op::new(
        Action::Matrix(op),
        sums,
        &[a, b, if sparse { Type::U32 } else { sums }],
    ))
}
