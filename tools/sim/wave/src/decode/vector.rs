//! VOP1, VOP2, VOPC and VOP3, with their SDWA and DPP extensions.

use super::operand::{FIRST_VGPR, LITERAL, vgpr};
use super::{Decoder, Word};
use crate::Cause;
use crate::inst::{Dpp, DppPattern, Inst, Operand, Part, Place, Rest, Type, sgpr};
use crate::opcodes::Encoding;
use crate::ops::{Action, Form, Packing};

/// Values of the first source field that announce an extension word.
const DPP8: u32 = 0xe9;
const DPP8_FETCH_INACTIVE: u32 = 0xea;
const SDWA: u32 = 0xf9;
const DPP16: u32 = 0xfa;

impl Decoder<'_> {
    pub(super) fn vector32(&mut self, word: Word) -> Result<Inst, Cause> {
        let mut inst = match word.field(30, 25) {
            0x3f => self.begin(Encoding::Vop1, word.field(16, 9))?,
            0x3e => self.begin(Encoding::Vopc, word.field(24, 17))?,
            number => self.begin(Encoding::Vop2, number)?,
        };
        let (first, second, dst) = (word.field(8, 0), word.field(16, 9), word.field(24, 17));
        if first == SDWA && self.major <= 10 {
            self.sdwa(&mut inst, second, dst)?;
        } else {
            let first = self.dpp(&mut inst, first)?;
            self.short_operands(&mut inst, [first, FIRST_VGPR + second], dst)?;
            if let Some(Dpp {
                pattern: DppPattern::Control(_),
                ..
            }) = inst.modifiers.dpp
            {
                let signs = self.word(1)?;
                inst.src[0].set_signs(signs.bit(20), signs.bit(21));
                inst.src[1].set_signs(signs.bit(22), signs.bit(23));
            }
        }
        if inst.op.packing == Packing::Packed {
            self.refuse_if(
                inst.src
                    .iter()
                    .any(|operand| operand.neg | operand.abs != 0)
                    || first == SDWA,
            )?;
            return Ok(super::packed::split(inst, [0, 7], [0, 0]));
        }
        Ok(inst)
    }

    /// The operands of an encoding that has fields for two sources and a result only.
    pub(super) fn short_operands(
        &mut self,
        inst: &mut Inst,
        [first, second]: [u32; 2],
        dst: u32,
    ) -> Result<(), Cause> {
        let mut codes = inst
            .op
            .form
            .sources([first, second, FIRST_VGPR + dst], LITERAL);
        if inst.op.src[2] == Type::Mask {
            codes[2] = sgpr::VCC.into();
        }
        self.operands(inst, codes, dst, sgpr::VCC.into())?;
        if self.major >= 11 && inst.op.packing == Packing::Single {
            // The top bit of a 16-bit operand's register number picks the half.
            for operand in inst.src.iter_mut().chain([&mut inst.dst]) {
                if let (Place::Vgpr(index), true) = (operand.place, operand.ty.is_16_bit()) {
                    operand.place = Place::Vgpr(index & 127);
                    operand.part = Part::half(index >= 128, Rest::Keep);
                }
            }
        }
        Ok(())
    }

    pub(super) fn operands(
        &mut self,
        inst: &mut Inst,
        codes: [u32; 3],
        dst: u32,
        flag: u32,
    ) -> Result<(), Cause> {
        let op = inst.op;
        for (index, code) in codes.into_iter().chain([sgpr::VCC.into()]).enumerate() {
            inst.src[index] = match op.src[index] {
                ty @ (Type::LaneId | Type::Fields) => Operand {
                    ty,
                    ..Operand::default()
                },
                ty => self.source(code, ty)?,
            };
        }
        inst.dst = match op.form {
            Form::ScalarResult => self.sgpr(dst, op.dst),
            Form::Agprs {
                dst: accumulator, ..
            } => self.vgpr_or_agpr(dst, accumulator, op.dst),
            _ => vgpr(dst, op.dst),
        };
        if matches!(op.form, Form::Agprs { src: true, .. }) && inst.src[0].is_vgpr() {
            inst.src[0] = self.vgpr_or_agpr(codes[0] & 255, true, op.src[0]);
        }
        if op.dst.is_16_bit() {
            inst.dst.part = Part::half(false, self.unused_half(inst));
        }
        if op.sets_flag && !(op.form == Form::SetsExec && self.major >= 10) {
            inst.flag = self.sgpr(flag, Type::Mask);
        }
        Ok(())
    }

    /// gfx9 clears the other half in most 16-bit instructions, and compiled code relies on it.
    fn unused_half(&self, inst: &Inst) -> Rest {
        let clears = match inst.opcode.encoding {
            Encoding::Vop1 | Encoding::Vop2 => inst.op.src[2] == Type::None,
            _ => ["legacy", "min3", "max3", "med3"]
                .iter()
                .any(|word| inst.opcode.name.contains(word)),
        };
        if self.major == 9 && clears {
            Rest::Zero
        } else {
            Rest::Keep
        }
    }

    pub(super) fn vector64(&mut self, word: Word) -> Result<Inst, Cause> {
        let sources = self.second_word()?;
        let mut inst = match (word.field(25, 16), self.major) {
            (number @ 0..256, _) => self.begin(Encoding::Vopc, number),
            (number @ 256..320, _) => self.begin(Encoding::Vop2, number - 256),
            (number @ 320..448, 9) => self.begin(Encoding::Vop1, number - 320),
            (number @ 384..512, 10..) => self.begin(Encoding::Vop1, number - 384),
            (number, _) => self.begin(Encoding::Vop3, number),
        }?;
        let (op, dst) = (inst.op, word.field(7, 0));
        self.refuse_if(op.packing != Packing::Single)?;
        let mut codes = self.long_sources(&mut inst, sources)?;
        if op.form == Form::Accumulate {
            codes[2] = FIRST_VGPR + dst;
        }
        // A second, scalar result takes the place of ABS and OP_SEL.
        let two_results = op.sets_flag && op.dst != Type::None;
        self.operands(
            &mut inst,
            codes,
            dst,
            if two_results { word.field(14, 8) } else { dst },
        )?;
        let (abs, select) = if two_results {
            (0, 0)
        } else {
            (word.field(10, 8), word.field(14, 11))
        };
        let (neg, omod) = (sources.field(31, 29), sources.field(28, 27));
        inst.modifiers.clamp = word.bit(15);
        inst.modifiers.fields =
            select | neg << 4 | abs << 7 | omod << 10 | word.field(15, 15) << 12;
        if !op.src.contains(&Type::Fields) {
            inst.modifiers.omod = omod as u8;
            for index in 0..3 {
                inst.src[index].set_signs(Word(neg).bit(index as u32), Word(abs).bit(index as u32));
            }
        }
        select_parts(&mut inst, Word(select));
        Ok(inst)
    }

    /// The three source fields of VOP3 and VOP3P.
    pub(super) fn long_sources(&mut self, inst: &mut Inst, word: Word) -> Result<[u32; 3], Cause> {
        let first = if self.major >= 11 {
            self.dpp(inst, word.field(8, 0))?
        } else {
            word.field(8, 0)
        };
        Ok([first, word.field(17, 9), word.field(26, 18)])
    }

    /// Decodes the DPP word if `first` announces one, and gives the real first source.
    fn dpp(&mut self, inst: &mut Inst, first: u32) -> Result<u32, Cause> {
        if first != DPP16 && !(self.major >= 10 && matches!(first, DPP8 | DPP8_FETCH_INACTIVE)) {
            return Ok(first);
        }
        self.refuse_if(!matches!(inst.op.action, Action::Vector(_)))?;
        let word = self.word(self.literal_index)?;
        inst.modifiers.dpp = Some(if first == DPP16 {
            let enabled = |lane: &u32| word.bit(28 + lane / 16) && word.bit(24 + lane / 4 % 4);
            Dpp {
                pattern: DppPattern::Control(word.field(16, 8)),
                enabled: (0..64).filter(enabled).map(|lane| 1 << lane).sum(),
                zero_missing: word.bit(19),
                fetch_inactive: self.major >= 10 && word.bit(18),
            }
        } else {
            Dpp {
                pattern: DppPattern::Eight(word.field(31, 8)),
                enabled: u64::MAX,
                zero_missing: true,
                fetch_inactive: first == DPP8_FETCH_INACTIVE,
            }
        });
        Ok(FIRST_VGPR + word.field(7, 0))
    }

    fn sdwa(&mut self, inst: &mut Inst, second: u32, dst: u32) -> Result<(), Cause> {
        self.refuse_if(!matches!(inst.op.action, Action::Vector(_)))?;
        let word = self.second_word()?;
        let code = |number, scalar_bit| {
            if word.bit(scalar_bit) {
                number
            } else {
                FIRST_VGPR + number
            }
        };
        self.short_operands(inst, [code(word.field(7, 0), 23), code(second, 31)], dst)?;
        for (operand, low) in inst.src.iter_mut().zip([16, 24]) {
            let rest = if word.bit(low + 3) {
                Rest::Sign
            } else {
                Rest::Zero
            };
            operand.part = sdwa_part(word.field(low + 2, low), rest);
            operand.set_signs(word.bit(low + 4), word.bit(low + 5));
        }
        if inst.opcode.encoding != Encoding::Vopc {
            let rest =
                [Rest::Zero, Rest::Sign, Rest::Keep, Rest::Zero][word.field(12, 11) as usize];
            // A conversion to a register pair has no result selection.
            if !inst.dst.ty.is_64_bit() {
                inst.dst.part = sdwa_part(word.field(10, 8), rest);
            }
            inst.modifiers.clamp = word.bit(13);
            inst.modifiers.omod = word.field(15, 14) as u8;
        } else if word.bit(15) && inst.flag.exists() {
            inst.flag = self.sgpr(word.field(14, 8), Type::Mask);
        }
        Ok(())
    }
}

fn sdwa_part(select: u32, rest: Rest) -> Part {
    match select {
        0..=3 => Part::byte(select, rest),
        4 | 5 => Part::half(select == 5, rest),
        _ => Part::Whole,
    }
}

/// Applies OP_SEL, which has a bit for each source and a fourth for the result.
fn select_parts(inst: &mut Inst, select: Word) {
    for index in 0..3 {
        let tied = index == 2 && inst.op.form == Form::Accumulate;
        let operand = &mut inst.src[index as usize];
        if operand.ty.is_16_bit() && select.bit(if tied { 3 } else { index }) {
            operand.part = Part::half(true, Rest::Zero);
        } else if operand.ty == Type::U8 {
            operand.part = Part::byte(select.field(0, 0) << 1 | select.field(1, 1), Rest::Zero);
        }
    }
    if inst.dst.ty.is_16_bit() && select.bit(3) {
        inst.dst.part = Part::half(true, Rest::Keep);
    } else if inst.dst.ty == Type::U8 {
        inst.dst.part = Part::byte(select.field(3, 2), Rest::Keep);
    }
}
