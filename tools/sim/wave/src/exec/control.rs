//! Branches, barriers, messages and modes.

use std::sync::PoisonError;
use std::sync::atomic::{Ordering, fence};

use super::{Barrier, Core, Flow};
use crate::inst::{Inst, Place, sgpr};
use crate::ops::{Condition, Control};
use crate::wave::{State, UNINITIALISED, Wave, hwreg};
use crate::{Cause, Event, Interrupt};

/// The bit of gfx9's MODE that makes M0 index vector registers.
pub const INDEXING: u32 = 1 << 27;

const MSG_INTERRUPT: i32 = 1;
const GFX11_MSG_DEALLOC_VGPRS: i32 = 3;
const GFX9_MSG_SAVE_WAVE: i32 = 4;
const GFX9_MSG_GET_DOORBELL: i32 = 10;
const MSG_RTN_GET_DOORBELL: i32 = 128;
const MSG_RTN_GET_TMA: i32 = 130;
const MSG_RTN_GET_REALTIME: i32 = 131;
const MSG_RTN_SAVE_WAVE: i32 = 132;

impl Core<'_> {
    pub(super) fn control(
        &mut self,
        wave: &mut Wave,
        inst: &Inst,
        control: Control,
        barrier: &mut Barrier,
    ) -> Result<Flow, Cause> {
        let source = wave.read(&inst.src[0]);
        let (next, immediate) = (wave.pc, inst.immediate as u32);
        let retry_unless = |core: &mut Self, wave: &mut Wave, passed, (event, flow)| {
            match passed {
                true => core.show(wave, event),
                false => wave.pc -= u64::from(inst.bytes),
            }
            Ok(if passed { Flow::Continue } else { flow })
        };
        let set_m0 = |wave: &mut Wave, mask: u32, bits: u32| {
            wave.set_sgpr(sgpr::M0, wave.m0() & !mask | bits & mask)
        };
        match control {
            Control::Fence => fence(Ordering::SeqCst),
            Control::Jump | Control::Call => {
                if control == Control::Call {
                    wave.pc = inst.branch_target(next);
                } else if inst.src[0].exists() {
                    wave.pc = source & !3;
                }
                wave.write(&inst.dst, next);
            }
            Control::End => {
                self.show(wave, Event::End);
                wave.state = State::Ended;
                barrier.leave(wave.barrier_ticket);
                return Ok(Flow::Yield);
            }
            Control::Trap if wave.privileged => {}
            Control::Trap => {
                return Err(Cause::Trap {
                    id: immediate as u8,
                });
            }
            Control::SetHalt | Control::ReturnFromTrap => {
                if control == Control::SetHalt {
                    wave.halt_requested = immediate & 1 != 0;
                } else {
                    wave.pc = source & 0xffff_ffff_fffc;
                    wave.privileged = false;
                }
                if wave.halt_requested && !wave.privileged {
                    let Some(pc) = self.machine.resume_at(wave.pc, wave.ttmps()) else {
                        wave.state = State::Halted;
                        return Ok(Flow::Yield);
                    };
                    (wave.pc, wave.halt_requested) = (pc, false);
                    wave.hwregs[hwreg::STATUS] &= !super::hwreg::SKIP_EXPORT;
                }
                // A context save or a single step may be due.
                return Ok(Flow::Yield);
            }
            Control::Sleep => return Ok(Flow::Sleep),
            Control::Barrier => {
                let passed = barrier.signal_once_and_pass(&mut wave.barrier_ticket);
                return retry_unless(self, wave, passed, (Event::Barrier, Flow::Yield));
            }
            Control::BarrierSignal { reports_first } => {
                let first = barrier.signal(&mut wave.barrier_ticket);
                wave.scc = if reports_first { first } else { wave.scc };
            }
            Control::BarrierWait => {
                let passed = barrier.pass(&mut wave.barrier_ticket);
                return retry_unless(self, wave, passed, (Event::Barrier, Flow::Yield));
            }
            Control::GridBarrier => {
                if wave.barrier_ticket.is_none() {
                    self.show(wave, Event::GridArrival);
                }
                let mut barrier = self
                    .grid_barrier
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner);
                barrier.members =
                    1 + wave.row(inst.src[0].vgpr())[super::cross::first_lane(wave)] as usize;
                let passed = barrier.signal_once_and_pass(&mut wave.barrier_ticket);
                drop(barrier);
                return retry_unless(self, wave, passed, (Event::GridBarrier, Flow::Sleep));
            }
            Control::Message | Control::MessageWithReply => return self.message(wave, inst),
            Control::Clock => wave.write(&inst.dst, self.machine.clock()),
            Control::GetRegister => self.get_register(wave, inst),
            Control::SetRegister => self.set_register(wave, immediate, source as u32),
            Control::SetMode(shift) => {
                wave.hwregs[hwreg::MODE] = wave.mode() & !(15 << shift) | (immediate & 15) << shift
            }
            Control::SetSkip if source >> (wave.read(&inst.src[1]) & 31) & 1 != 0 => {
                let why = "skipping vector instructions is not simulated";
                return Err(Cause::Undefined(why.into()));
            }
            Control::IndexingOn => {
                wave.hwregs[hwreg::MODE] |= INDEXING;
                set_m0(wave, 0xf0ff, (immediate >> 8) << 12 | source as u32 & 0xff);
            }
            Control::IndexingOff => wave.hwregs[hwreg::MODE] &= !INDEXING,
            Control::IndexingMode => set_m0(wave, 0xf000, immediate << 12),
            Control::IndexingIndex => set_m0(wave, 0xff, source as u32),
            Control::Nothing
            | Control::SetSkip
            | Control::Wait(_)
            | Control::WaitIdle
            | Control::Branch(_)
            | Control::Illegal => {}
        }
        Ok(Flow::Continue)
    }

    fn message(&self, wave: &mut Wave, inst: &Inst) -> Result<Flow, Cause> {
        let major = self.dispatch.target.major();
        let doorbell = self.dispatch.doorbell_id;
        match (inst.immediate & if major < 11 { 0xf } else { 0xff }, major) {
            (MSG_INTERRUPT, _) => self.machine.interrupt(Interrupt {
                data: wave.m0(),
                privileged: wave.privileged,
            }),
            (GFX9_MSG_GET_DOORBELL, ..=10) => {
                wave.set_sgpr(sgpr::EXEC, doorbell);
                wave.set_sgpr(sgpr::EXEC + 1, UNINITIALISED);
            }
            (GFX11_MSG_DEALLOC_VGPRS, 11..) => {}
            (MSG_RTN_GET_DOORBELL, _) => wave.write(&inst.dst, doorbell.into()),
            (MSG_RTN_GET_TMA, _) => wave.write(&inst.dst, self.first_level_tma()),
            (GFX9_MSG_SAVE_WAVE, ..=10) | (MSG_RTN_SAVE_WAVE, _)
                if wave.privileged
                    && self.machine.wants_save()
                    && matches!(inst.dst.place, Place::None | Place::Sgpr(sgpr::EXEC)) =>
            {
                wave.state = State::AwaitingRecord;
                return Ok(Flow::Yield);
            }
            (MSG_RTN_GET_REALTIME, _) => wave.write(&inst.dst, self.machine.clock()),
            (id, _) => {
                return Err(Cause::Undefined(format!(
                    "{} of unknown message {id}",
                    inst.opcode.mnemonic()
                )));
            }
        }
        Ok(Flow::Continue)
    }
}

#[inline(always)]
pub fn holds(wave: &Wave, condition: Condition) -> bool {
    match condition {
        Condition::Always => true,
        Condition::Never => false,
        Condition::Scc(wanted) => wave.scc == wanted,
        Condition::VccIsZero(wanted) => (wave.vcc() == 0) == wanted,
        Condition::ExecIsZero(wanted) => (wave.exec() == 0) == wanted,
    }
}
