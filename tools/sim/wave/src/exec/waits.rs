//! Finds results that a trap handler touches before waiting for them.
//!
//! Loads finish at once here, which would hide the mistake in hand-written code.

use std::ops::Range;

use crate::Cause;
use crate::inst::{Inst, Operand, Place, sgpr};
use crate::opcodes::Encoding;
use crate::ops::{Action, Control};
use crate::wave::Wave;

/// Indices of [`Wave::outstanding`] and [`Control::Wait`].
const SCALAR: usize = 0;
const VECTOR: usize = 1;
const LDS: usize = 2;

/// Scalar registers, then vector registers, in one numbering.
fn registers(operand: &Operand, lanes: usize) -> Range<usize> {
    let first = match operand.place {
        Place::Sgpr(index) if index != sgpr::NULL => index.into(),
        Place::Vgpr(index) => 128 + usize::from(index),
        _ => return 0..0,
    };
    first..first + operand.ty.dwords(lanes)
}

#[cold]
pub fn check(wave: &mut Wave, inst: &Inst) -> Result<(), Cause> {
    let halves = std::iter::once(inst).chain(inst.second.as_deref());
    let used = halves.flat_map(|half| half.src.iter().chain([&half.dst, &half.flag]));
    for register in used.flat_map(|operand| registers(operand, wave.lanes)) {
        if wave
            .outstanding
            .iter()
            .flatten()
            .any(|result| registers(result, wave.lanes).contains(&register))
        {
            let name = match register {
                128.. => format!("v{}", register - 128),
                108..124 => format!("ttmp{}", register - 108),
                _ => format!("s{register}"),
            };
            let mnemonic = inst.opcode.mnemonic();
            return Err(Cause::Undefined(format!(
                "{mnemonic} in the trap handler uses {name} without waiting for the result that goes there"
            )));
        }
    }
    let counter = match (&inst.op.action, inst.opcode.encoding) {
        (Action::Control(Control::WaitIdle), _) => {
            wave.outstanding = Default::default();
            return Ok(());
        }
        (Action::Control(Control::Wait(fields)), _) => {
            for (counter, &field) in fields.iter().enumerate().filter(|(_, field)| **field != 0) {
                let bits = (0..16).rev().filter(|bit| field >> bit & 1 != 0);
                let left = bits.fold(0, |count, bit| {
                    count << 1 | (inst.immediate >> bit & 1) as usize
                });
                // Scalar results arrive in any order, so only a wait for all says which have.
                if counter != SCALAR || left == 0 {
                    let results = &mut wave.outstanding[counter];
                    results.drain(..results.len().saturating_sub(left));
                }
            }
            return Ok(());
        }
        (Action::Control(Control::MessageWithReply), _) | (_, Encoding::Smem) => SCALAR,
        (_, Encoding::Ds) => LDS,
        (Action::Memory(_) | Action::Image(_), _) => VECTOR,
        _ => return Ok(()),
    };
    if inst.dst.exists() {
        wave.outstanding[counter].push(inst.dst);
    }
    Ok(())
}
