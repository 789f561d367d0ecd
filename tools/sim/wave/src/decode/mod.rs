//! From machine words to [`Inst`].

mod image;
mod memory;
mod operand;
mod packed;
mod scalar;
mod vector;

#[cfg(test)]
mod tests;

use crate::inst::{Inst, Modifiers, Operand};
use crate::opcodes::{self, Encoding, Opcode};
use crate::{Cause, Target};

/// What decoding depends on besides the words.
#[derive(Clone, Copy)]
pub struct Isa {
    pub target: Target,
    /// Where accumulation register 0 lies in the register file.
    pub first_agpr: u16,
}

/// Decodes one instruction. `fetch` gives its words by index, and is asked for no others.
pub fn decode(isa: Isa, fetch: &dyn Fn(usize) -> Result<u32, Cause>) -> Result<Inst, Cause> {
    let mut decoder = Decoder {
        isa,
        major: isa.target.major(),
        fetch,
        words: Vec::new(),
        literal_index: 1,
        opcode: None,
    };
    let mut inst = decoder.instruction()?;
    inst.bytes = 4 * decoder.words.len() as u8;
    Ok(inst)
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn field(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    fn signed(self, high: u32, low: u32) -> i32 {
        (self.0 as i32) << (31 - high) >> (31 - high + low)
    }

    fn bit(self, index: u32) -> bool {
        self.0 >> index & 1 != 0
    }
}

struct Decoder<'a> {
    isa: Isa,
    major: u32,
    fetch: &'a dyn Fn(usize) -> Result<u32, Cause>,
    words: Vec<u32>,
    literal_index: usize,
    opcode: Option<&'static Opcode>,
}

impl Decoder<'_> {
    fn instruction(&mut self) -> Result<Inst, Cause> {
        let first = self.word(0)?;
        match (first.field(31, 26), self.major) {
            (0x00..=0x1f, _) => self.vector32(first),
            (0x20..=0x2f, _) => self.scalar(first),
            (0x30, 9) | (0x3d, 10..) => self.scalar_memory(first),
            (0x34, 9) if first.field(25, 23) == 7 => self.packed(first),
            (0x33, 10..) if first.field(25, 24) == 0 => self.packed(first),
            (0x34, 9) | (0x35, 10..) => self.vector64(first),
            (0x32, 11..) => self.dual(first),
            (0x36, _) => self.lds(first),
            (0x37, ..=11) | (0x3b, 12) => self.flat(first),
            (0x38, ..=11) | (0x31, 12) => self.buffer(first),
            (0x3a, ..=11) => Err(self.foreign("MTBUF", first.field(18, 15))),
            (0x3c, ..=11) | (0x34 | 0x39, 12) => self.image(first),
            (0x31 | 0x35, 9) | (0x32 | 0x33 | 0x3e, 10..) => {
                Err(self.foreign("graphics", first.field(31, 24)))
            }
            _ => Err(self.illegal()),
        }
    }

    fn word(&mut self, index: usize) -> Result<Word, Cause> {
        while self.words.len() <= index {
            self.words.push((self.fetch)(self.words.len())?);
        }
        Ok(Word(self.words[index]))
    }

    /// The second word of a 64-bit encoding, after which any literal comes.
    fn second_word(&mut self) -> Result<Word, Cause> {
        self.literal_index = 2;
        self.word(1)
    }

    /// An instruction without operands yet.
    fn begin(&mut self, encoding: Encoding, number: u32) -> Result<Inst, Cause> {
        self.opcode = opcodes::find(self.isa.target, encoding, number);
        let opcode = self.opcode.ok_or_else(|| self.illegal())?;
        Ok(Inst {
            opcode,
            op: opcode.op.as_ref().ok_or_else(|| self.unknown())?,
            bytes: 0,
            dst: Operand::default(),
            flag: Operand::default(),
            src: Default::default(),
            immediate: 0,
            modifiers: Modifiers::default(),
            second: None,
        })
    }

    fn illegal(&self) -> Cause {
        Cause::IllegalInstruction {
            word: self.words[0],
        }
    }

    /// The instruction that was begun, or this form of it, is not one that we run.
    fn unknown(&self) -> Cause {
        let Some(opcode) = self.opcode else {
            return self.illegal();
        };
        Cause::UnknownInstruction {
            mnemonic: Some(opcode.mnemonic()),
            encoding: opcode.encoding.name(),
            opcode: opcode.number,
            words: self.words.clone(),
        }
    }

    /// An encoding that has no table.
    fn foreign(&self, encoding: &'static str, opcode: u32) -> Cause {
        Cause::UnknownInstruction {
            mnemonic: None,
            encoding,
            opcode,
            words: self.words.clone(),
        }
    }

    /// For operand combinations that we do not run.
    fn refuse_if(&self, condition: bool) -> Result<(), Cause> {
        if condition {
            Err(self.unknown())
        } else {
            Ok(())
        }
    }
}
