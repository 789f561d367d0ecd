//! A decoded instruction, the same for every generation.

use crate::opcodes::Opcode;
use crate::ops::Op;
use crate::watch::Scope;

/// Scalar register numbers. gfx11 swaps M0 and NULL in its encodings; the decoder undoes that.
pub mod sgpr {
    pub const FLAT_SCRATCH: u8 = 102;
    pub const VCC: u8 = 106;
    pub const TTMP: u8 = 108;
    pub const M0: u8 = 124;
    pub const NULL: u8 = 125;
    pub const EXEC: u8 = 126;
    pub const COUNT: u8 = 128;
}

/// How an operation sees an operand: its width, its inline constants and any conversion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    None,
    /// A byte that OP_SEL picks.
    U8,
    /// 16-bit integers are computed on as 32-bit ones.
    U16,
    I16,
    /// Computed on as an `f64`, which holds every intermediate result exactly enough.
    F16,
    /// An f16 that a mixed-precision operation reads as an `f32`.
    MixedF16,
    /// The bits of a 16-bit float, or of two.
    RawF16,
    RawBf16,
    PairF16,
    PairBf16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    /// This many consecutive registers.
    Dwords(u8),
    /// One bit per lane, in scalar registers.
    Mask,
    /// Each lane's number.
    LaneId,
    /// The instruction's own [`Modifiers::fields`], for operations that give them another meaning.
    Fields,
}

impl Type {
    pub fn is_16_bit(self) -> bool {
        use Type::*;
        matches!(self, U16 | I16 | F16 | MixedF16 | RawF16 | RawBf16)
    }

    pub const fn is_64_bit(self) -> bool {
        matches!(self, Self::U64 | Self::I64 | Self::F64)
    }

    pub fn dwords(self, lanes: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Dwords(count) => count.into(),
            Self::Mask => lanes / 32,
            _ => 1 + usize::from(self.is_64_bit()),
        }
    }

    /// The sign bit, within the last register.
    pub fn sign_bit(self) -> u32 {
        if self.is_16_bit() { 1 << 15 } else { 1 << 31 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    None,
    /// Accumulation registers follow the ordinary ones in the same file.
    Vgpr(u16),
    Sgpr(u8),
    Constant(u64),
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    VccIsZero,
    ExecIsZero,
    Scc,
}

/// The part of a register that an operand means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Whole,
    Bits {
        shift: u8,
        width: u8,
        rest: Rest,
    },
    /// Both halves, each taken from the high half if its flag is set.
    Halves([bool; 2]),
    /// The second register of a pair.
    SecondDword,
}

/// The bits around a [`Part::Bits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Zero,
    Sign,
    /// Only for results.
    Keep,
}

impl Part {
    pub fn half(high: bool, rest: Rest) -> Self {
        Self::Bits {
            shift: 16 * u8::from(high),
            width: 16,
            rest,
        }
    }

    pub fn byte(index: u32, rest: Rest) -> Self {
        Self::Bits {
            shift: 8 * index as u8,
            width: 8,
            rest,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    pub place: Place,
    pub ty: Type,
    pub part: Part,
    /// Sign bits to clear, and then to flip.
    pub abs: u32,
    pub neg: u32,
}

impl Operand {
    pub fn new(place: Place, ty: Type) -> Self {
        let place = if ty == Type::None { Place::None } else { place };
        Self {
            place,
            ty,
            ..Self::default()
        }
    }

    pub fn exists(&self) -> bool {
        self.place != Place::None
    }

    pub fn is_vgpr(&self) -> bool {
        matches!(self.place, Place::Vgpr(_))
    }

    pub fn set_signs(&mut self, neg: bool, abs: bool) {
        self.neg = u32::from(neg) * self.ty.sign_bit();
        self.abs = u32::from(abs) * self.ty.sign_bit();
    }

    /// The first vector register, or a number past the end of the file.
    pub fn vgpr(&self) -> usize {
        match self.place {
            Place::Vgpr(index) => usize::from(index) + usize::from(self.part == Part::SecondDword),
            _ => u16::MAX.into(),
        }
    }
}

/// A lane permutation of the first source.
#[derive(Clone, Copy, Debug)]
pub struct Dpp {
    pub pattern: DppPattern,
    /// The lanes that the row and bank masks let be written.
    pub enabled: u64,
    /// Whether a missing source lane reads as zero, instead of cancelling the write.
    pub zero_missing: bool,
    pub fetch_inactive: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum DppPattern {
    Control(u32),
    /// Three bits of source lane for each lane in eight.
    Eight(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Modifiers {
    pub clamp: bool,
    /// 1, 2 and 3 multiply the result by 2, 4 and a half.
    pub omod: u8,
    pub dpp: Option<Dpp>,
    /// VOP3's OP_SEL in bits 3:0, NEG in 6:4, ABS or NEG_HI in 9:7, OMOD in 11:10, CLAMP in 12.
    pub fields: u32,
    /// A buffer's address registers hold an index, an offset or both.
    pub indexed: bool,
    pub offset_in_vgpr: bool,
    /// A load goes to LDS instead of registers.
    pub to_lds: bool,
    pub texels: Texels,
    pub scope: Scope,
    /// A watcher must see it run.
    pub is_watched: bool,
}

/// The fields of an image instruction or a formatted buffer access.
#[derive(Clone, Copy, Debug, Default)]
pub struct Texels {
    /// A bit for each of red, green, blue and alpha.
    pub components: u32,
    pub short_data: bool,
    /// Vector registers.
    pub coordinates: [u16; 4],
    /// A level, or a level of detail, follows the last coordinate.
    pub has_level: bool,
    pub short_coordinates: bool,
    /// gfx9 leaves this to the descriptor.
    pub dimension: Option<u32>,
    pub unnormalised: bool,
}

/// In a memory instruction the sources are the vector address, the data, the scalar base or
/// buffer descriptor (for LDS, the second data) and the scalar offset.
#[derive(Clone)]
pub struct Inst {
    pub opcode: &'static Opcode,
    pub op: &'static Op,
    pub bytes: u8,
    pub dst: Operand,
    /// Where a carry or a comparison goes.
    pub flag: Operand,
    pub src: [Operand; 4],
    /// An address offset, or the 16 bits of a SOPP or SOPK instruction.
    pub immediate: i32,
    pub modifiers: Modifiers,
    /// The other half of a packed or dual instruction. Both halves read before either writes.
    pub second: Option<Box<Inst>>,
}

impl Inst {
    /// `next` is the address of the following instruction.
    pub fn branch_target(&self, next: u64) -> u64 {
        next.wrapping_add_signed(4 * i64::from(self.immediate))
    }
}
