//! Per-lane arithmetic: gather the sources, run the operation's kernel, write the result.

use super::control::INDEXING;
use super::scalar::relative_offsets;
use super::{result, source};
use crate::float::{Exact, Format, Rounding};
use crate::inst::{Inst, Place, Type};
use crate::ops::{Action, Denormals, Inputs, Output, Row, VectorOp};
use crate::wave::{Wave, halves, joined};

/// Working space.
pub struct Alu {
    sources: [[Row; 2]; 4],
    outputs: [Output; 2],
}

/// The floating-point modes that apply to one instruction.
#[derive(Clone, Copy)]
pub struct Modes {
    register: u32,
    denormals: Denormals,
    pub clamp_nan_to_zero: bool,
}

impl Modes {
    /// MODE has a field for f32, and then one for f64 and f16.
    fn field(self, first_bit: u32, ty: Type) -> u32 {
        self.register >> (first_bit + if ty == Type::F32 { 0 } else { 2 }) & 3
    }

    #[inline(always)]
    pub fn flushes(self, ty: Type, result: bool) -> bool {
        let allowed = match self.denormals {
            Denormals::ByMode => self.field(4, ty) >> u32::from(result) & 1 != 0,
            fixed => fixed == Denormals::Keep,
        };
        !allowed && matches!(ty, Type::F32 | Type::F64 | Type::F16 | Type::MixedF16)
    }
}

impl Alu {
    pub fn new() -> Box<Self> {
        let output = || Output {
            value: [[0; _]; _],
            flag: [0; _],
        };
        Box::new(Self {
            sources: [[[0; _]; _]; _],
            outputs: [output(), output()],
        })
    }

    pub fn run(&mut self, wave: &mut Wave, inst: &Inst, major: u32) {
        let indexed = indexed(wave, inst, major);
        let inst = indexed.as_deref().unwrap_or(inst);
        let written = self.compute(wave, inst, 0, major);
        if let Some(second) = &inst.second {
            let written = self.compute(wave, second, 1, major);
            result::commit(wave, second, &self.outputs[1], written);
        }
        result::commit(wave, inst, &self.outputs[0], written);
    }

    /// Fills one of the outputs, and gives the lanes that it is to be written to.
    fn compute(&mut self, wave: &Wave, inst: &Inst, output: usize, major: u32) -> u64 {
        let Action::Vector(op) = &inst.op.action else {
            return 0;
        };
        let modes = Modes {
            register: wave.mode(),
            denormals: op.denormals,
            clamp_nan_to_zero: major >= 12 || wave.mode() & 1 << 8 != 0,
        };
        let (inputs, written) = source::gather(wave, inst, modes, &mut self.sources);
        let output = &mut self.outputs[output];
        match (op, modes.field(0, inst.dst.ty)) {
            (
                VectorOp {
                    exact: Some(exact), ..
                },
                rounding @ 1..,
            ) => {
                round_each(
                    inst,
                    *exact,
                    Rounding::from_field(rounding),
                    &inputs,
                    output,
                );
            }
            (
                VectorOp {
                    saturating: Some(kernel),
                    ..
                },
                _,
            ) if inst.modifiers.clamp => kernel(&inputs, output),
            _ => (op.kernel)(&inputs, output),
        }
        result::finish(inst, modes, wave.lanes, &mut output.value);
        written
    }
}

/// The instruction with M0 added to its register numbers, if it or the wave's mode asks for that.
#[inline(always)]
fn indexed(wave: &Wave, inst: &Inst, major: u32) -> Option<Box<Inst>> {
    let offsets = match relative_offsets(wave, inst.op.form) {
        Some([dst, src]) => [src, 0, 0, dst],
        None if major == 9 && wave.mode() & INDEXING != 0 => {
            [12, 13, 14, 15].map(|enable| (wave.m0() >> enable & 1) * (wave.m0() & 0xff))
        }
        None => return None,
    };
    Some(shifted(inst, offsets))
}

#[cold]
fn shifted(inst: &Inst, offsets: [u32; 4]) -> Box<Inst> {
    let mut inst = Box::new(inst.clone());
    for (operand, offset) in inst
        .src
        .iter_mut()
        .take(3)
        .chain([&mut inst.dst])
        .zip(offsets)
    {
        if let Place::Vgpr(index) = &mut operand.place {
            *index = u32::from(*index).saturating_add(offset).min(1023) as u16;
        }
    }
    inst.second = inst.second.map(|second| shifted(&second, offsets));
    inst
}

#[cold]
fn round_each(
    inst: &Inst,
    exact: fn([f64; 3]) -> Exact,
    rounding: Rounding,
    inputs: &Inputs,
    output: &mut Output,
) {
    for lane in 0..inputs.lanes {
        let operands = [0, 1, 2].map(|index| {
            let [low, high] = inputs.src[index].map(|row| row[lane]);
            match inst.src[index].ty {
                Type::F64 | Type::F16 => f64::from_bits(joined([low, high])),
                Type::F32 | Type::MixedF16 => f32::from_bits(low).into(),
                Type::I32 | Type::I16 => (low as i32).into(),
                _ => low.into(),
            }
        });
        let encode = |format: Format| format.encode(exact(operands), rounding);
        [output.value[0][lane], output.value[1][lane]] = halves(match inst.dst.ty {
            Type::F32 => encode(Format::F32),
            Type::F16 => Format::F16.decode(encode(Format::F16)).to_bits(),
            _ => encode(Format::F64),
        });
    }
}
