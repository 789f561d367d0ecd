//! Scalar arithmetic.

use crate::inst::{Inst, Operand, Place, Type, sgpr};
use crate::ops::{ExecUse, Registers, ScalarOp};
use crate::pass::{Pass, Scalar};
use crate::wave::Wave;

pub fn lower(wave: &Wave, inst: &Inst, op: &ScalarOp, passes: &mut Vec<Pass>) {
    let (dst, exec) = (inst.dst, Operand::new(Place::Sgpr(sgpr::EXEC), inst.dst.ty));
    let second = if op.exec == ExecUse::None {
        inst.src[1]
    } else {
        exec
    };
    let sources = [(0, inst.src[0]), (1, second), (2, dst)]
        .map(|(index, operand)| source(wave, operand, index, passes));
    // `Wave::write` guards the trap handler's registers and NULL.
    let plain =
        matches!(dst.place, Place::None | Place::Sgpr(..sgpr::TTMP | sgpr::M0 | sgpr::EXEC..));
    if plain && op.exec == ExecUse::None {
        return passes.push((op.kernel)(Registers {
            sources,
            result: sources[2],
        }));
    }
    let (result, saves_old) = (temporary(3), op.exec == ExecUse::SaveOld);
    let exec = if op.exec == ExecUse::None {
        Operand::default()
    } else {
        exec
    };
    passes.push((op.kernel)(Registers { sources, result }));
    passes.push(Box::new(move |wave, _| {
        let result = result.read(wave);
        wave.write(&dst, if saves_old { wave.read(&exec) } else { result });
        wave.write(&exec, result);
    }));
}

/// A rare operand, such as SCC, is first copied to the `index`th temporary.
fn source(wave: &Wave, operand: Operand, index: u8, passes: &mut Vec<Pass>) -> Scalar {
    match operand.place {
        Place::None | Place::Constant(_) | Place::Sgpr(sgpr::NULL) => Scalar {
            constant: wave.read(&operand),
            ..Scalar::default()
        },
        Place::Sgpr(first) => Scalar {
            constant: 0,
            mask: if operand.ty.dwords(wave.lanes) == 2 {
                u64::MAX
            } else {
                u32::MAX.into()
            },
            sign: u64::from(operand.ty == Type::I32) << 31,
            first,
        },
        _ => {
            let copy = temporary(index);
            passes.push(Box::new(move |wave, _| {
                copy.write(wave, wave.read(&operand))
            }));
            copy
        }
    }
}

fn temporary(index: u8) -> Scalar {
    Scalar {
        mask: u64::MAX,
        first: sgpr::COUNT + 2 * index,
        ..Scalar::default()
    }
}
