//! Operand fields: registers, inline constants and literals.

use super::Decoder;
use crate::Cause;
use crate::float::Format;
use crate::inst::{Operand, Place, Type, sgpr};

pub const LITERAL: u32 = 255;
/// A nine-bit source field names vector registers from here.
pub const FIRST_VGPR: u32 = 256;

/// The last is 1/2π as hardware has it, one place below the nearest double.
const FLOAT_CONSTANTS: [f64; 9] = [
    0.5,
    -0.5,
    1.0,
    -1.0,
    2.0,
    -2.0,
    4.0,
    -4.0,
    f64::from_bits(0x3fc4_5f30_6dc9_c882),
];

pub fn vgpr(index: u32, ty: Type) -> Operand {
    Operand::new(Place::Vgpr(index as u16), ty)
}

impl Decoder<'_> {
    pub(super) fn vgpr_or_agpr(&self, index: u32, accumulator: bool, ty: Type) -> Operand {
        vgpr(
            index + u32::from(accumulator) * u32::from(self.isa.first_agpr),
            ty,
        )
    }

    /// Hardware ignores the low bits of a misaligned register tuple.
    pub(super) fn sgpr(&self, code: u32, ty: Type) -> Operand {
        let index = match code as u8 & 127 {
            sgpr::M0 if self.major >= 11 => sgpr::NULL,
            sgpr::NULL if self.major >= 11 => sgpr::M0,
            index @ (sgpr::M0 | sgpr::NULL) => index,
            index => index & !(ty.dwords(32).next_power_of_two().min(4) as u8 - 1),
        };
        Operand::new(Place::Sgpr(index), ty)
    }

    pub(super) fn source(&mut self, code: u32, ty: Type) -> Result<Operand, Cause> {
        let place = match code {
            _ if ty == Type::None => Place::None,
            0..=127 => return Ok(self.sgpr(code, ty)),
            128..=192 => Place::Constant(u64::from(code) - 128),
            193..=208 => Place::Constant((192 - i64::from(code)) as u64),
            235 => Place::SharedBase,
            236 => Place::SharedLimit,
            237 => Place::PrivateBase,
            238 => Place::PrivateLimit,
            240..=248 => {
                Place::Constant(constant_format(ty).nearest(FLOAT_CONSTANTS[code as usize - 240]))
            }
            251 => Place::VccIsZero,
            252 => Place::ExecIsZero,
            253 => Place::Scc,
            LITERAL => {
                let literal = self.word(self.literal_index)?.0;
                Place::Constant(match ty {
                    Type::F64 => u64::from(literal) << 32,
                    Type::I64 => literal as i32 as u64,
                    _ => literal.into(),
                })
            }
            FIRST_VGPR.. => return Ok(vgpr(code - FIRST_VGPR, ty)),
            _ => return Err(self.unknown()),
        };
        Ok(Operand::new(place, ty))
    }
}

fn constant_format(ty: Type) -> Format {
    match ty {
        Type::F16 | Type::MixedF16 | Type::RawF16 | Type::PairF16 => Format::F16,
        Type::RawBf16 | Type::PairBf16 => Format::BF16,
        _ if ty.is_64_bit() => Format::F64,
        _ => Format::F32,
    }
}
