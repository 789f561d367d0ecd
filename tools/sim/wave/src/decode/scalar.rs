//! SOP1, SOP2, SOPC, SOPK and SOPP.

use super::operand::LITERAL;
use super::{Decoder, Word};
use crate::Cause;
use crate::inst::{Inst, Operand, Place, Type};
use crate::opcodes::Encoding;
use crate::ops::{Action, Control, Form};

impl Decoder<'_> {
    pub(super) fn scalar(&mut self, word: Word) -> Result<Inst, Cause> {
        let (low, high) = (word.field(7, 0), word.field(15, 8));
        let mut inst = match word.field(29, 23) {
            0x7f => self.begin(Encoding::Sopp, word.field(22, 16))?,
            0x7e => self.begin(Encoding::Sopc, word.field(22, 16))?,
            0x7d => self.begin(Encoding::Sop1, high)?,
            0x60.. => self.begin(Encoding::Sopk, word.field(27, 23))?,
            number => self.begin(Encoding::Sop2, number)?,
        };
        let (op, register) = (inst.op, word.field(22, 16));
        inst.dst = self.sgpr(register, op.dst);
        if op.sets_flag {
            inst.flag = Operand::new(Place::Scc, Type::U32);
        }
        inst.immediate = word.signed(15, 0);
        match (inst.opcode.encoding, &op.action) {
            (_, Action::Control(Control::Illegal)) => return Err(self.illegal()),
            (Encoding::Sopk, Action::Scalar(_)) => {
                let constant = if op.src[0] == Type::U32 {
                    word.field(15, 0)
                } else {
                    inst.immediate as u32
                };
                let last = usize::from(op.src[1] != Type::None);
                inst.src[0] = self.sgpr(register, op.src[0]);
                inst.src[last] = Operand::new(Place::Constant(constant.into()), op.src[last]);
            }
            (Encoding::Sopk, _) => {
                let code = if op.form == Form::LiteralAddend {
                    LITERAL
                } else {
                    register
                };
                inst.src[0] = self.source(code, op.src[0])?;
            }
            (Encoding::Sopp, _) => {}
            _ => {
                for (index, code) in op
                    .form
                    .sources([low, high, register], LITERAL)
                    .into_iter()
                    .enumerate()
                {
                    inst.src[index] = self.source(code, op.src[index])?;
                }
            }
        }
        Ok(inst)
    }
}
