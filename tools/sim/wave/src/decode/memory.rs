//! SMEM, DS, FLAT and MUBUF.

use super::operand::vgpr;
use super::{Decoder, Word};
use crate::inst::{Inst, Operand, Place, Texels, Type, sgpr};
use crate::opcodes::Encoding;
use crate::ops::{Action, Addressing, MemoryOp, Transfer};
use crate::{Cause, Scope, Target};

/// The register fields of a FLAT or MUBUF instruction, wherever its generation keeps them.
struct Data {
    dst: u32,
    src: u32,
    accumulator: bool,
    atomic_returns: bool,
}

const SCOPES: [Scope; 4] = [Scope::Wave, Scope::Group, Scope::Agent, Scope::System];

fn coherent_if(glc: bool) -> Scope {
    if glc { Scope::Agent } else { Scope::Wave }
}

fn memory_op(inst: &Inst) -> Option<&'static MemoryOp> {
    match &inst.op.action {
        Action::Memory(op) => Some(op),
        _ => None,
    }
}

impl Decoder<'_> {
    pub(super) fn scalar_memory(&mut self, word: Word) -> Result<Inst, Cause> {
        let offsets = self.second_word()?;
        let number = if self.major == 12 {
            word.field(18, 13)
        } else {
            word.field(25, 18)
        };
        let mut inst = self.begin(Encoding::Smem, number)?;
        inst.dst = self.sgpr(word.field(12, 6), inst.op.dst);
        inst.modifiers.scope = match self.major {
            12 => SCOPES[word.field(22, 21) as usize],
            major => coherent_if(word.bit(if major == 11 { 14 } else { 16 })),
        };
        let Some(op) = memory_op(&inst) else {
            return Ok(inst);
        };
        if matches!(op.transfer, Transfer::Atomic(_)) && !word.bit(16) {
            inst.dst = Operand::default();
        }
        inst.src[1] = self.sgpr(word.field(12, 6), inst.op.src[1]);
        inst.src[2] = self.sgpr(2 * word.field(5, 0), inst.op.src[2]);
        let (has_immediate, has_register) = (
            self.major > 9 || word.bit(17),
            self.major > 9 || word.bit(14),
        );
        if has_immediate {
            inst.immediate = offsets.signed(if self.major == 12 { 23 } else { 20 }, 0);
        }
        if has_register || !has_immediate {
            let register = if has_register {
                offsets.field(31, 25)
            } else {
                offsets.field(6, 0)
            };
            inst.src[3] = self.sgpr(register, Type::U32);
        }
        Ok(inst)
    }

    pub(super) fn lds(&mut self, word: Word) -> Result<Inst, Cause> {
        let registers = self.second_word()?;
        let global_bit = if self.major == 9 { 16 } else { 17 };
        let mut inst = self.begin(Encoding::Ds, word.field(global_bit + 8, global_bit + 1))?;
        // A global wave sync has its data in the address field.
        let wave_sync = inst.opcode.name.starts_with("gws");
        self.refuse_if(word.bit(global_bit) && !wave_sync)?;
        let (op, accumulator) = (
            inst.op,
            self.isa.target.has_unified_registers() && word.bit(25),
        );
        inst.immediate = word.field(15, 0) as i32;
        inst.dst = self.vgpr_or_agpr(registers.field(31, 24), accumulator, op.dst);
        inst.src[0] = self.vgpr_or_agpr(registers.field(7, 0), accumulator && wave_sync, op.src[0]);
        inst.src[1] = self.vgpr_or_agpr(registers.field(15, 8), accumulator, op.src[1]);
        inst.src[2] = self.vgpr_or_agpr(registers.field(23, 16), accumulator, op.src[2]);
        Ok(inst)
    }

    pub(super) fn flat(&mut self, word: Word) -> Result<Inst, Cause> {
        let second = self.second_word()?;
        let (segment, number, base, address) = match self.major {
            12 => (
                word.field(25, 24),
                word.field(21, 14),
                word.field(6, 0),
                self.word(2)?,
            ),
            11 => (
                word.field(17, 16),
                word.field(24, 18),
                second.field(22, 16),
                second,
            ),
            _ => (
                word.field(15, 14),
                word.field(24, 18),
                second.field(22, 16),
                second,
            ),
        };
        let encoding = [Encoding::Flat, Encoding::Scratch, Encoding::Global].get(segment as usize);
        let encoding = *encoding.ok_or_else(|| self.illegal())?;
        let mut inst = self.begin(encoding, number)?;
        inst.modifiers.scope =
            self.scope(word, second, [if self.major == 11 { 14 } else { 16 }, 25]);
        let Some(op) = memory_op(&inst) else {
            return Ok(inst);
        };
        inst.immediate = match (self.major, encoding) {
            (12, _) => address.signed(31, 8),
            (10, Encoding::Flat) => word.field(10, 0) as i32,
            (10, _) => word.signed(11, 0),
            (_, Encoding::Flat) => word.field(11, 0) as i32,
            _ => word.signed(12, 0),
        };
        let lds_bit = !self.isa.target.sets_flat_scratch() && word.bit(13);
        inst.modifiers.to_lds = lds_bit || inst.opcode.name.starts_with("load_lds");
        let data = match self.major {
            12 => Data {
                src: second.field(30, 23),
                ..self.data(word, second)
            },
            _ => Data {
                dst: second.field(31, 24),
                ..self.data(word, second)
            },
        };
        self.set_data(&mut inst, op, data)?;

        let has_base = base != 0x7f && self.sgpr(base, Type::U32).place != Place::Sgpr(sgpr::NULL);
        let (vector, scalar) = match encoding {
            Encoding::Scratch => {
                let has_vector = match self.isa.target {
                    Target::Gfx900 | Target::Gfx906 | Target::Gfx908 | Target::Gfx90a => !has_base,
                    Target::Gfx942 | Target::Gfx950 => word.bit(13),
                    Target::Gfx1010 | Target::Gfx1030 => base == sgpr::NULL.into(),
                    Target::Gfx1100 | Target::Gfx1151 => second.bit(23),
                    Target::Gfx1201 => second.bit(17),
                };
                (if has_vector { Type::U32 } else { Type::None }, Type::U32)
            }
            Encoding::Global if op.addressing == Addressing::ByLane => (Type::None, Type::U64),
            Encoding::Global if has_base => (Type::U32, Type::U64),
            _ => (Type::U64, Type::None),
        };
        inst.src[0] = vgpr(address.field(7, 0), vector);
        if has_base {
            inst.src[2] = self.sgpr(base, scalar);
        }
        Ok(inst)
    }

    pub(super) fn buffer(&mut self, word: Word) -> Result<Inst, Cause> {
        let second = self.second_word()?;
        let (number, address) = match self.major {
            12 => (word.field(21, 14), self.word(2)?),
            9 => (word.field(24, 18), second),
            _ => (word.field(25, 18), second),
        };
        if self.major == 12 && number >= 128 {
            return Err(self.foreign("MTBUF", number - 128));
        }
        let mut inst = self.begin(Encoding::Mubuf, number)?;
        inst.modifiers.scope = self.scope(word, second, [14, 15]);
        if matches!(inst.op.action, Action::Control(_)) {
            return Ok(inst);
        }
        let (flags, offset_bit, reports_status) = match self.major {
            12 => (second, 30, word.bit(22)),
            11 => (second, 22, second.bit(21)),
            _ => (
                word,
                12,
                !self.isa.target.has_unified_registers() && second.bit(23),
            ),
        };
        self.refuse_if(reports_status)?;
        let (offset_in_vgpr, indexed) = (flags.bit(offset_bit), flags.bit(offset_bit + 1));
        inst.modifiers.offset_in_vgpr = offset_in_vgpr;
        inst.modifiers.indexed = indexed;
        inst.modifiers.to_lds = self.major <= 10 && word.bit(16);
        let data = self.data(word, second);
        if let Some(op) = memory_op(&inst) {
            self.set_data(&mut inst, op, data)?;
        } else {
            self.refuse_if(inst.modifiers.to_lds)?;
            // The name ends in the components, such as `xy`.
            let name = inst.opcode.name;
            let count = name.rsplit('_').next().map_or(0, str::len);
            let texels = Texels {
                components: (1 << count) - 1,
                short_data: name.contains("d16"),
                ..Texels::default()
            };
            self.set_texels(&mut inst, texels, data.dst, data.accumulator);
        }
        let address_type =
            [Type::None, Type::U32, Type::U64][usize::from(offset_in_vgpr) + usize::from(indexed)];
        inst.src[0] = vgpr(address.field(7, 0), address_type);
        let (immediate, descriptor, offset) = match self.major {
            12 => (address.signed(31, 8), second.field(15, 9), word.field(6, 0)),
            _ => (
                word.field(11, 0) as i32,
                4 * second.field(20, 16),
                second.field(31, 24),
            ),
        };
        inst.immediate = immediate;
        inst.src[2] = self.sgpr(descriptor, Type::Dwords(4));
        inst.src[3] = self.source(offset, Type::U32)?;
        Ok(inst)
    }

    /// `low` is where GLC or SC0 is, and `high` where SC1 is. In an atomic, GLC and SC0 mean something else.
    fn scope(&self, word: Word, second: Word, [low, high]: [u32; 2]) -> Scope {
        match self.major {
            12 => SCOPES[second.field(19, 18) as usize],
            _ if self.isa.target.stores_show_scope() => {
                SCOPES[usize::from(word.bit(low)) + 2 * usize::from(word.bit(high))]
            }
            _ => coherent_if(word.bit(low)),
        }
    }

    /// As MUBUF has them, with one register field for both directions.
    fn data(&self, word: Word, second: Word) -> Data {
        let (register, atomic_returns) = match self.major {
            12 => (second.field(7, 0), second.bit(20)),
            11 => (second.field(15, 8), word.bit(14)),
            _ => (
                second.field(15, 8),
                word.bit(if word.field(31, 26) == 0x37 { 16 } else { 14 }),
            ),
        };
        Data {
            dst: register,
            src: register,
            accumulator: self.isa.target.has_unified_registers() && second.bit(23),
            atomic_returns,
        }
    }

    fn set_data(&self, inst: &mut Inst, op: &MemoryOp, data: Data) -> Result<(), Cause> {
        self.refuse_if(inst.modifiers.to_lds && !matches!(op.transfer, Transfer::Load { .. }))?;
        let discards = matches!(op.transfer, Transfer::Atomic(_)) && !data.atomic_returns;
        if !discards && !inst.modifiers.to_lds {
            inst.dst = self.vgpr_or_agpr(data.dst, data.accumulator, inst.op.dst);
        }
        inst.src[1] = self.vgpr_or_agpr(data.src, data.accumulator, inst.op.src[1]);
        Ok(())
    }
}
