//! Runs of instructions that cannot fail or yield, lowered to one list of passes.

use super::control::{INDEXING, holds};
use super::{cross, lds, scalar, scaled, vector};
use crate::Cause;
use crate::code::Decoded;
use crate::inst::{Inst, Place, sgpr};
use crate::ops::{Action, Condition, Control, ExecUse, Form};
use crate::pass::Pass;
use crate::wave::Wave;

/// Bounds what is lowered twice when a branch enters a block in the middle.
const MAX_INSTRUCTIONS: u32 = 256;

/// An instruction, and the blocks that start with it.
pub struct Step {
    /// For when some lanes are active, and for when all are.
    pub(super) blocks: [Option<Block>; 2],
    /// Whether a block can start here.
    pub(super) straight: bool,
    pub(super) inst: Inst,
}

impl Step {
    pub fn new(inst: Inst) -> Self {
        Self {
            blocks: [None, None],
            straight: is_straight(&inst),
            inst,
        }
    }
}

/// It holds for one value of MODE, and for whether every lane is active. So it ends with any
/// instruction that writes EXEC.
pub struct Block {
    pub mode: u32,
    pub instructions: u32,
    passes: Vec<Pass>,
    end: u64,
    branch: Option<(Condition, u64)>,
}

impl Block {
    /// The block that starts with `first` at the wave's PC. `decode` gives what follows.
    pub fn new(wave: &Wave, major: u32, first: &Inst, decode: impl Fn(u64) -> Decoded) -> Self {
        let mut block = Self {
            mode: wave.mode(),
            instructions: 0,
            passes: Vec::new(),
            end: wave.pc,
            branch: None,
        };
        let mut open = block.push(wave, major, first);
        // What cannot be fetched or decoded is reported when the wave reaches it.
        while open
            && let Ok(inst) = decode(block.end)
            && is_straight(&inst)
        {
            open = block.push(wave, major, &inst);
        }
        block
    }

    /// Says whether the block may go on.
    fn push(&mut self, wave: &Wave, major: u32, inst: &Inst) -> bool {
        self.instructions += 1;
        self.end = self.end.wrapping_add(inst.bytes.into());
        match &inst.op.action {
            Action::Scalar(op) => scalar::lower(wave, inst, op, &mut self.passes),
            Action::Vector(_) => vector::lower(wave, inst, major, &mut self.passes),
            Action::Scaled(op) => self.passes.push(scaled::lower(inst, op)),
            Action::Cross(op) => self.passes.push(cross::lower(wave, inst, *op, major)),
            Action::Memory(op) => lds::lower(wave, inst, op, &mut self.passes),
            Action::Control(Control::Branch(condition)) => {
                self.branch = Some((*condition, inst.branch_target(self.end)));
            }
            _ => {}
        }
        self.branch.is_none() && !writes_exec(inst) && self.instructions < MAX_INSTRUCTIONS
    }

    #[inline(always)]
    pub fn run(&self, wave: &mut Wave, lds: &mut [u64]) {
        wave.expand_exec();
        for pass in &self.passes {
            pass(wave, lds);
        }
        wave.pc = match self.branch {
            Some((condition, target)) if holds(wave, condition) => target,
            _ => self.end,
        };
    }
}

/// Whether the instruction can be lowered to passes.
pub fn can_lower(inst: &Inst) -> bool {
    match &inst.op.action {
        _ if inst.modifiers.is_watched => false,
        Action::Scalar(_) | Action::Vector(_) | Action::Scaled(_) | Action::Cross(_) => true,
        Action::Memory(op) => lds::is_plain(inst, op),
        Action::Control(control) => matches!(
            control,
            Control::Nothing | Control::Wait(_) | Control::WaitIdle | Control::Branch(_)
        ),
        Action::Image(_) | Action::Matrix(_) => false,
    }
}

/// Whether its passes are the same each time.
fn is_straight(inst: &Inst) -> bool {
    can_lower(inst) && !matches!(inst.op.form, Form::Relative { .. })
}

fn writes_exec(inst: &Inst) -> bool {
    let is_exec = |place| matches!(place, Place::Sgpr(sgpr::EXEC..));
    is_exec(inst.dst.place)
        || is_exec(inst.flag.place)
        || inst.op.form == Form::SetsExec
        || matches!(&inst.op.action, Action::Scalar(op) if op.exec != ExecUse::None)
}

/// Whether the wave's mode makes M0 index the registers of every vector instruction.
#[inline(always)]
pub fn is_indexing(wave: &Wave, major: u32) -> bool {
    major == 9 && wave.mode() & INDEXING != 0
}

/// Runs an instruction whose passes cannot be kept, or after which the wave must be looked at.
#[inline(never)]
pub fn run_alone(wave: &mut Wave, lds: &mut [u64], inst: &Inst, major: u32) {
    let inst = indexed(wave, inst, major);
    Block::new(wave, major, &inst, |_| Err(Cause::Cancelled)).run(wave, lds);
}

/// The instruction with M0 added to its register numbers, where it or the wave's mode asks for that.
fn indexed(wave: &Wave, inst: &Inst, major: u32) -> Inst {
    let m0 = wave.m0();
    let offsets = match (inst.op.form, &inst.op.action) {
        (Form::Relative { split: true, .. }, _) => [m0 & 0x3ff, 0, 0, m0 >> 16 & 0x3ff],
        (Form::Relative { dst, src, .. }, _) => [u32::from(src) * m0, 0, 0, u32::from(dst) * m0],
        (_, Action::Vector(_)) if is_indexing(wave, major) => {
            [12, 13, 14, 15].map(|enable| (m0 >> enable & 1) * (m0 & 0xff))
        }
        _ => [0; _],
    };
    shifted(inst, offsets)
}

/// `offsets` are for three sources and the destination.
fn shifted(inst: &Inst, offsets: [u32; 4]) -> Inst {
    let mut inst = inst.clone();
    let scalar = matches!(inst.op.action, Action::Scalar(_));
    let operands = inst.src.iter_mut().take(3).chain([&mut inst.dst]);
    for (operand, offset) in operands.zip(offsets) {
        match &mut operand.place {
            Place::Vgpr(index) => {
                *index = u32::from(*index).saturating_add(offset).min(1023) as u16
            }
            Place::Sgpr(index) if scalar => *index = index.wrapping_add(offset as u8) & 127,
            _ => {}
        }
    }
    inst.second = inst
        .second
        .map(|second| Box::new(shifted(&second, offsets)));
    inst
}
