//! What each instruction means, looked up by mnemonic so that generations share it.

mod compare;
mod control;
mod convert;
mod cross;
mod dot;
mod image;
mod integer;
mod kernel;
mod matrix;
mod memory;
mod real;
mod scalar;
mod scaled;
mod vector;

pub use control::{Condition, Control};
pub use cross::Cross;
pub use image::ImageOp;
pub use integer::next_random;
pub use kernel::{Denormals, Row, Slots, VectorOp};
pub use matrix::{Element, Family, MatrixOp};
pub use memory::{Addressing, Atomic, MemoryOp, Transfer, Transposition};
pub use scalar::{ExecUse, Registers, ScalarOp};
pub use scaled::ScaledOp;

use crate::Target;
use crate::inst::Type;
use crate::opcodes::Encoding;

pub struct Op {
    pub dst: Type,
    /// Whether there is a one-bit result too: a carry or a comparison.
    pub sets_flag: bool,
    pub src: [Type; 4],
    pub form: Form,
    pub packing: Packing,
    pub action: Action,
}

pub enum Action {
    Scalar(ScalarOp),
    Control(Control),
    Vector(VectorOp),
    Scaled(ScaledOp),
    Cross(Cross),
    Memory(MemoryOp),
    Image(ImageOp),
    Matrix(MatrixOp),
}

/// Where operands are, when not simply in the encoding's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// The third source is the destination.
    Accumulate,
    /// The second source is a literal.
    LiteralFactor,
    /// The last source is a literal.
    LiteralAddend,
    /// A vector instruction that writes a scalar register.
    ScalarResult,
    /// A comparison that writes EXEC.
    SetsExec,
    Agprs {
        dst: bool,
        src: bool,
    },
    /// M0 is added to register numbers; with `split`, its high half to the destination's.
    Relative {
        dst: bool,
        src: bool,
        split: bool,
    },
    /// Each half of the result comes from a source of its own.
    MoveHalves,
}

impl Form {
    /// The sources of an encoding that has only two source fields.
    pub fn sources(self, [first, second, dst]: [u32; 3], literal: u32) -> [u32; 3] {
        match self {
            Self::LiteralFactor => [first, literal, second],
            Self::LiteralAddend => [first, second, literal],
            _ => [first, second, dst],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Single,
    /// The operation applies to both halves of a register, or of a pair.
    Packed,
    /// Each source is an f32 or an f16, as OP_SEL_HI says.
    Mixed {
        high_result: bool,
    },
}

impl Op {
    fn new(action: Action, dst: Type, src: &[Type]) -> Self {
        let op = Self {
            dst,
            sets_flag: false,
            src: [Type::None; 4],
            form: Form::Plain,
            packing: Packing::Single,
            action,
        };
        op.reading(src)
    }

    /// Replaces the types of the first sources.
    fn reading(mut self, src: &[Type]) -> Self {
        self.src[..src.len()].copy_from_slice(src);
        self
    }

    fn writing(self, dst: Type) -> Self {
        Self { dst, ..self }
    }

    fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    fn packing(self, packing: Packing) -> Self {
        Self { packing, ..self }
    }
}

/// Spellings that differ between generations, each with the one that the lookups know.
const RENAMED: [(&str, &str); 26] = [
    ("add_co_ci_", "addc_co_"),
    ("sub_co_ci_", "subb_co_"),
    ("subrev_co_ci_", "subbrev_co_"),
    ("mad_co_", "mad_"),
    ("_nc_", "_"),
    ("dx9_zero", "legacy"),
    ("and_not0", "andn1"),
    ("and_not1", "andn2"),
    ("or_not0", "orn1"),
    ("or_not1", "orn2"),
    ("pk_rtz", "pkrtz"),
    ("pk_norm", "pknorm"),
    ("dot2acc", "dot2c"),
    ("cvt_nearest", "cvt_rpi"),
    ("cvt_floor", "cvt_flr"),
    ("ffbh_u", "clz_i32_u"),
    ("flbit_i32_b", "clz_i32_u"),
    ("ffbl_b", "ctz_i32_b"),
    ("ff1_i32_b", "ctz_i32_b"),
    ("ffbh_i32", "cls_i32"),
    ("flbit_i32", "cls_i32"),
    ("_legacy_f16", "_f16"),
    ("_legacy_u16", "_u16"),
    ("_legacy_i16", "_i16"),
    ("exp_legacy", "exp"),
    ("log_legacy", "log"),
];

pub fn lookup(target: Target, encoding: Encoding, name: &str) -> Option<Op> {
    use Encoding::*;
    let name = &RENAMED
        .iter()
        .fold(name.to_owned(), |name, (other, known)| {
            name.replace(other, known)
        });
    match encoding {
        Sop1 | Sop2 | Sopc | Sopk | Sopp => control::lookup(target, name).or_else(|| {
            let float = name.contains("_f32") || name.contains("_f16");
            if float {
                vector::lookup(target, name)
            } else {
                scalar::lookup(name)
            }
        }),
        Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => cross::lookup(name)
            .or_else(|| matrix::lookup(target, name))
            .or_else(|| scaled::lookup(target, name))
            .or_else(|| vector::lookup(target, name)),
        Smem | Ds | Flat | Global | Scratch | Mubuf | Mimg => control::lookup(target, name)
            .or_else(|| image::lookup(encoding, name))
            .or_else(|| cross::lookup_lds(name))
            .or_else(|| memory::lookup(target, encoding, name)),
    }
}
