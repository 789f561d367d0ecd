//! VOP3P and VOPD: packed, mixed-precision, dot-product, matrix and dual instructions.

use super::operand::FIRST_VGPR;
use super::{Decoder, Word};
use crate::Cause;
use crate::inst::{Inst, Part, Place, Rest, Type};
use crate::opcodes::Encoding;
use crate::ops::{Action, Element, Form, Packing};

impl Decoder<'_> {
    pub(super) fn packed(&mut self, word: Word) -> Result<Inst, Cause> {
        let sources = self.second_word()?;
        let mut inst = self.begin(Encoding::Vop3p, word.field(22, 16))?;
        let codes = self.long_sources(&mut inst, sources)?;
        let select = [
            word.field(13, 11),
            sources.field(28, 27) | word.field(14, 14) << 2,
        ];
        let neg = [sources.field(31, 29), word.field(10, 8)];
        self.operands(&mut inst, codes, word.field(7, 0), 0)?;
        inst.modifiers.fields =
            word.field(14, 11) | neg[0] << 4 | neg[1] << 7 | word.field(15, 15) << 12;
        if let Action::Cross(_) = inst.op.action {
            // These are the scales of a matrix instruction, each a byte of its source.
            for (index, operand) in inst.src[..2].iter_mut().enumerate() {
                operand.part = Part::byte(
                    select[0] >> index & 1 | (select[1] >> index & 1) << 1,
                    Rest::Zero,
                );
            }
            return Ok(inst);
        }
        if let Action::Matrix(op) = &inst.op.action {
            // A constant stands for every element of the sum.
            inst.src[2].place = self.source(codes[2], op.sum.constant_type())?.place;
            for index in (0..2).filter(|&index| op.factors[index] == Element::Selected) {
                inst.src[index].ty =
                    Type::Dwords(op.factor(index, inst.modifiers.fields).bits() as u8);
            }
            if self.major == 9 {
                let sums = word.bit(15) || !self.isa.target.has_unified_registers();
                self.move_to_agprs(
                    &mut inst,
                    [sources.bit(27), sources.bit(28), sums && !op.sparse, sums],
                );
                return Ok(inst);
            }
        }
        inst.modifiers.clamp = word.bit(15);
        if inst.op.packing == Packing::Packed {
            return Ok(split(inst, select, neg));
        }
        let reuses_neg =
            inst.op.src.contains(&Type::Fields) || matches!(inst.op.action, Action::Matrix(_));
        for (index, code) in codes.into_iter().enumerate() {
            let [select, neg] = [select, neg].map(|bits| bits.map(|bits| bits >> index & 1 != 0));
            let operand = &mut inst.src[index];
            match (inst.op.packing, operand.ty) {
                (Packing::Mixed { .. }, _) => {
                    if select[1] {
                        *operand = self.source(code, Type::MixedF16)?;
                        operand.part = Part::half(select[0], Rest::Zero);
                    }
                    operand.set_signs(neg[0], neg[1]);
                }
                _ if reuses_neg => {}
                (_, Type::PairF16 | Type::PairBf16) => {
                    operand.part = Part::Halves(select);
                    operand.neg = u32::from(neg[0]) << 15 | u32::from(neg[1]) << 31;
                }
                (_, Type::F32) => operand.set_signs(neg[0], neg[1]),
                _ => {}
            }
        }
        if inst.op.packing == (Packing::Mixed { high_result: true }) {
            inst.dst.part = Part::half(true, Rest::Keep);
        }
        Ok(inst)
    }

    fn move_to_agprs(&self, inst: &mut Inst, accumulators: [bool; 4]) {
        let operands = inst.src.iter_mut().take(3).chain([&mut inst.dst]);
        for (operand, accumulator) in operands.zip(accumulators) {
            if let Place::Vgpr(index) = operand.place {
                *operand = self.vgpr_or_agpr(index.into(), accumulator, operand.ty);
            }
        }
    }

    pub(super) fn dual(&mut self, x: Word) -> Result<Inst, Cause> {
        let y = self.second_word()?;
        let x_dst = y.field(31, 24);
        let y_dst = y.field(23, 17) << 1 | !x_dst & 1;
        let mut half = |number, word: Word, dst| {
            let mut inst = self.begin(Encoding::Vopd, number)?;
            self.short_operands(
                &mut inst,
                [word.field(8, 0), FIRST_VGPR + word.field(16, 9)],
                dst,
            )?;
            Ok(inst)
        };
        let first = half(x.field(25, 22), x, x_dst)?;
        Ok(Inst {
            second: Some(Box::new(half(x.field(21, 17), y, y_dst)?)),
            ..first
        })
    }
}

/// Turns a packed instruction into one for each half, given each half's bits of OP_SEL and NEG.
pub(super) fn split(inst: Inst, select: [u32; 2], neg: [u32; 2]) -> Inst {
    let part = |ty: Type, high| match (ty.is_16_bit(), high) {
        (true, _) => Part::half(high, Rest::Keep),
        (false, true) => Part::SecondDword,
        (false, false) => Part::Whole,
    };
    let [low, high] = [0, 1].map(|half| {
        let mut inst = inst.clone();
        inst.dst.part = part(inst.dst.ty, half == 1);
        for (index, operand) in inst.src.iter_mut().enumerate() {
            operand.part = part(operand.ty, select[half] >> index & 1 != 0);
            operand.set_signs(neg[half] >> index & 1 != 0, false);
        }
        if half == 1 && inst.op.form == Form::MoveHalves {
            inst.src[0].place = inst.src[1].place;
            inst.src[0].part = part(Type::U32, select[0] & 2 != 0);
        }
        inst
    });
    Inst {
        second: Some(Box::new(high)),
        ..low
    }
}
