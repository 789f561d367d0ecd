//! Per-lane arithmetic: gather the sources, run the operation's kernel, write the result.

use super::{result, source};
use crate::float::{Exact, Format, Rounding};
use crate::inst::{Inst, Operand, Type};
use crate::ops::{Action, Denormals, Slots};
use crate::pass::{Pass, Slot};
use crate::wave::{Wave, halves, joined};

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

    pub fn flushes(self, ty: Type, result: bool) -> bool {
        let allowed = match self.denormals {
            Denormals::ByMode => self.field(4, ty) >> u32::from(result) & 1 != 0,
            fixed => fixed == Denormals::Keep,
        };
        !allowed && matches!(ty, Type::F32 | Type::F64 | Type::F16 | Type::MixedF16)
    }
}

pub fn lower(wave: &Wave, inst: &Inst, major: u32, passes: &mut Vec<Pass>) {
    let reads_result = |source: &Operand| {
        let registers = source.vgpr()..source.vgpr() + source.ty.dwords(wave.lanes);
        registers.contains(&inst.dst.vgpr())
    };
    // Both halves read before either writes.
    let waits = inst
        .second
        .as_ref()
        .is_some_and(|second| second.src.iter().any(reads_result));
    let first = compute(wave, inst, major, (0, !waits), passes);
    if let Some(inst) = &inst.second {
        let second = compute(wave, inst, major, (1, true), passes);
        result::commit(wave, inst, second, passes);
    }
    result::commit(wave, inst, first, passes);
}

/// Gives the rows that hold the result: the destination itself, if that can be written at once.
fn compute(
    wave: &Wave,
    inst: &Inst,
    major: u32,
    (half, may_write): (usize, bool),
    passes: &mut Vec<Pass>,
) -> [Slot; 3] {
    let Action::Vector(op) = &inst.op.action else {
        unreachable!("both halves of an instruction are arithmetic");
    };
    let modes = Modes {
        register: wave.mode(),
        denormals: op.denormals,
        clamp_nan_to_zero: major >= 12 || wave.mode() & 1 << 8 != 0,
    };
    let sources = [0, 1, 2, 3].map(|index| source::lower(wave, inst, index, modes, passes));
    let mut results = Slot::output(half);
    if may_write && inst.dst.ty != Type::F16 && result::replaces_registers(wave, inst) {
        for (word, slot) in results[..inst.dst.ty.dwords(wave.lanes)]
            .iter_mut()
            .enumerate()
        {
            *slot = wave.slot(inst.dst.vgpr() + word);
        }
    }
    let slots = Slots {
        sources: std::array::from_fn(|word| sources[word / 2][word % 2]),
        results,
    };
    let rounding = Rounding::from_field(modes.field(0, inst.dst.ty));
    passes.push(match (op.exact, &op.saturating) {
        (Some(exact), _) if rounding != Rounding::NearestEven => {
            rounded(inst, exact, rounding, slots)
        }
        (_, Some(kernel)) if inst.modifiers.clamp => kernel(slots),
        _ => (op.kernel)(slots),
    });
    result::finish(inst, modes, [results[0], results[1]], passes);
    results
}

/// For rounding modes that the host does not compute in.
fn rounded(inst: &Inst, exact: fn([f64; 3]) -> Exact, rounding: Rounding, slots: Slots) -> Pass {
    let (sources, result) = (inst.src.map(|source| source.ty), inst.dst.ty);
    Box::new(move |wave, _| {
        for lane in 0..wave.lanes {
            let operands = [0, 1, 2].map(|index| {
                let [low, high] = [0, 1].map(|word| wave.at(slots.sources[2 * index + word])[lane]);
                match sources[index] {
                    Type::F64 | Type::F16 => f64::from_bits(joined([low, high])),
                    Type::F32 | Type::MixedF16 => f32::from_bits(low).into(),
                    Type::I32 | Type::I16 => (low as i32).into(),
                    _ => low.into(),
                }
            });
            let encode = |format: Format| format.encode(exact(operands), rounding);
            let words = halves(match result {
                Type::F32 => encode(Format::F32),
                Type::F16 => Format::F16.decode(encode(Format::F16)).to_bits(),
                _ => encode(Format::F64),
            });
            for (slot, word) in slots.results.into_iter().zip(words) {
                wave.at_mut(slot)[lane] = word;
            }
        }
    })
}
