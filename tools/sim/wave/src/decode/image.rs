//! MIMG, and gfx12's VIMAGE and VSAMPLE.

use super::{Decoder, Word};
use crate::Cause;
use crate::inst::{Inst, Texels, Type};
use crate::opcodes::{self, Encoding};
use crate::ops::{Action, ImageOp};

impl Decoder<'_> {
    pub(super) fn image(&mut self, word: Word) -> Result<Inst, Cause> {
        let second = self.second_word()?;
        let (number, extra_words) = match self.major {
            9 => (word.field(24, 18), 0),
            10 => (word.field(24, 18) | word.field(0, 0) << 7, word.field(2, 1)),
            11 => (word.field(25, 18), word.field(0, 0)),
            _ => (word.field(21, 14), 1),
        };
        self.word(1 + extra_words as usize)?;
        // The tables hold only the image instructions that are run.
        if opcodes::find(self.isa.target, Encoding::Mimg, number).is_none() {
            return Err(self.foreign("MIMG", number));
        }
        let mut inst = self.begin(Encoding::Mimg, number)?;
        let samples = matches!(
            inst.op.action,
            Action::Image(ImageOp::Sample | ImageOp::Gather)
        );
        let has_accumulators = self.isa.target.has_unified_registers();
        let (dimension, [unnormalised, short_coordinates, short_data], unusual) = match self.major {
            9 => (
                None,
                [word.bit(12), word.bit(15), second.bit(31)],
                word.bit(17) || word.bit(16) && !has_accumulators,
            ),
            10 => (
                Some(word.field(5, 3)),
                [word.bit(12), second.bit(30), second.bit(31)],
                word.field(17, 15) != 0,
            ),
            11 => (
                Some(word.field(4, 2)),
                [7, 16, 17].map(|bit| word.bit(bit)),
                word.bit(15) || second.field(22, 21) != 0,
            ),
            _ => {
                let reports_status = if samples {
                    word.bit(3) || second.bit(8)
                } else {
                    second.bit(23)
                };
                (
                    Some(word.field(2, 0)),
                    [13, 6, 5].map(|bit| word.bit(bit)),
                    word.bit(4) || reports_status,
                )
            }
        };
        self.refuse_if(unusual)?;
        let first = second.field(7, 0);
        let coordinates = match (self.major, extra_words) {
            (12, _) => self.words[2].to_le_bytes().map(u32::from),
            (_, 0) => [0, 1, 2, 3].map(|index| first + index),
            _ => (self.words[2] << 8 | first).to_le_bytes().map(u32::from),
        };
        let (components, data, descriptor, sampler) = match self.major {
            12 => (
                word.field(25, 22),
                first,
                second.field(15, 9),
                second.field(29, 23),
            ),
            major => {
                let sampler = if major == 11 {
                    second.field(30, 26)
                } else {
                    second.field(25, 21)
                };
                (
                    word.field(11, 8),
                    second.field(15, 8),
                    4 * second.field(20, 16),
                    4 * sampler,
                )
            }
        };
        let coordinates = coordinates.map(|register| register as u16);
        let texels = Texels {
            components,
            short_data,
            coordinates,
            has_level: inst.opcode.name.ends_with("_mip") || inst.opcode.name.ends_with("_l"),
            short_coordinates,
            dimension,
            unnormalised,
        };
        self.set_texels(&mut inst, texels, data, has_accumulators && word.bit(16));
        inst.src[2] = self.sgpr(descriptor, Type::Dwords(8));
        if samples {
            inst.src[3] = self.sgpr(sampler, Type::Dwords(4));
        }
        Ok(inst)
    }

    pub(super) fn set_texels(
        &self,
        inst: &mut Inst,
        texels: Texels,
        register: u32,
        accumulator: bool,
    ) {
        let gathers = matches!(inst.op.action, Action::Image(ImageOp::Gather));
        let count = if gathers {
            4
        } else {
            texels.components.count_ones().max(1) as u8
        };
        let ty = Type::Dwords(if texels.short_data {
            count.div_ceil(2)
        } else {
            count
        });
        let stores = matches!(inst.op.action, Action::Image(ImageOp::Store));
        *(if stores {
            &mut inst.src[1]
        } else {
            &mut inst.dst
        }) = self.vgpr_or_agpr(register, accumulator, ty);
        inst.modifiers.texels = texels;
    }
}
