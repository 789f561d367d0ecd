//! Scalar arithmetic.

use crate::inst::{Inst, Operand, Place, sgpr};
use crate::ops::{Args, ExecUse, Form, ScalarOp};
use crate::wave::Wave;

#[inline(always)]
pub fn run(wave: &mut Wave, inst: &Inst, op: &ScalarOp) {
    let [mut first, mut second, ..] = inst.src;
    let mut dst = inst.dst;
    if let Some([dst_offset, src_offset]) = relative_offsets(wave, inst.op.form) {
        shift(&mut dst, dst_offset);
        shift(&mut first, src_offset);
    }
    if op.exec != ExecUse::None {
        second = Operand::new(Place::Sgpr(sgpr::EXEC), dst.ty);
    }
    let args = Args {
        a: wave.read(&first),
        b: wave.read(&second),
        old: wave.read(&dst),
        scc: wave.scc,
        ty: first.ty,
    };
    let (result, scc) = op.run(args, dst.ty);
    wave.scc = scc;
    wave.write(
        &dst,
        if op.exec == ExecUse::SaveOld {
            args.b
        } else {
            result
        },
    );
    if op.exec != ExecUse::None {
        wave.write(&second, result);
    }
}

fn shift(operand: &mut Operand, offset: u32) {
    if let Place::Sgpr(index) = &mut operand.place {
        *index = index.wrapping_add(offset as u8) & 127;
    }
}

/// What a relative move adds to the numbers of its destination and source.
#[inline(always)]
pub fn relative_offsets(wave: &Wave, form: Form) -> Option<[u32; 2]> {
    let Form::Relative { dst, src, split } = form else {
        return None;
    };
    let m0 = wave.m0();
    Some(if split {
        [m0 >> 16 & 0x3ff, m0 & 0x3ff]
    } else {
        [u32::from(dst) * m0, u32::from(src) * m0]
    })
}
