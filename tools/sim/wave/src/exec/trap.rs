//! Entry to the kernel's trap handler, or to the runtime's in the state that the kernel's leaves.

use super::{Barrier, Core, Flow};
use crate::code::Code;
use crate::wave::{State, Wave, halves, hwreg};
use crate::{Access, Cause, Stop, Target, TrapHandler};

/// The bit of MODE with which a debugger asks for a trap after each instruction.
const SINGLE_STEP: u32 = 1 << 11;

impl Core<'_> {
    fn first_level_handler(&self) -> Option<TrapHandler> {
        self.dispatch.trap_handler.filter(|it| it.is_first_level)
    }

    /// As its register has it.
    pub(super) fn first_level_tma(&self) -> u64 {
        self.first_level_handler().map_or(0, |it| it.tma >> 8)
    }

    /// The handler that the wave is to enter after its next instruction.
    pub(super) fn stepping_handler(&self, wave: &Wave) -> Option<TrapHandler> {
        self.first_level_handler()
            .filter(|_| wave.mode() & SINGLE_STEP != 0 && !wave.privileged)
    }

    /// Runs one instruction, and traps after it if a debugger has asked for that.
    pub(super) fn single_step(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        lds: &mut [u64],
        barrier: &mut Barrier,
    ) -> Result<Flow, Cause> {
        let flow = self.run_wave::<false>(code, wave, lds, barrier, 1)?;
        let is_complete = wave.state == State::Running && wave.barrier_ticket.is_none();
        if let Some(handler) = self.stepping_handler(wave).filter(|_| is_complete) {
            wave.hwregs[hwreg::TRAPSTS] |= match self.dispatch.target {
                Target::Gfx942 | Target::Gfx950 => 1 << 25,
                Target::Gfx1100 | Target::Gfx1151 => 1 << 20,
                _ => 0,
            };
            self.jump_to_handler(wave, handler, 0);
        }
        Ok(flow)
    }

    /// Gives `cause` back if it is not one that traps, or if there is nowhere to go.
    #[cold]
    pub(super) fn enter_trap_handler(&self, wave: &mut Wave, cause: Cause) -> Result<(), Cause> {
        let target = self.dispatch.target;
        let (flags, violation, illegal, id_shift) = match target.major() {
            12 => (hwreg::GFX12_EXCP_FLAG_PRIV, 1 << 4, 1 << 6, 28),
            _ => (hwreg::TRAPSTS, 1 << 8, 1 << 11, 16),
        };
        let (id, flag) = match cause {
            Cause::Trap { id } => (id.into(), 0),
            Cause::MemoryViolation { .. } => (0u32, violation),
            Cause::IllegalInstruction { .. } => (0, illegal),
            _ => return Err(cause),
        };
        let Some(handler) = self.dispatch.trap_handler.filter(|_| !wave.privileged) else {
            return Err(cause);
        };
        wave.hwregs[flags] |= flag;
        self.jump_to_handler(wave, handler, id << id_shift);
        Ok(())
    }

    /// Gives `stop` back unless it is a fault on data, in the kernel of a wave that can be saved.
    #[cold]
    pub(super) fn trap_on_page_fault(&self, wave: &mut Wave, stop: Stop) -> Result<(), Stop> {
        let (violation, no_translation) = (1 << 8, 1 << 28);
        match (&stop.cause, self.first_level_handler()) {
            (Cause::MemoryFault { access, .. }, Some(handler))
                if *access != Access::Execute && self.keeps_halted_waves && !wave.privileged =>
            {
                self.machine.note_fault(&stop);
                wave.hwregs[hwreg::TRAPSTS] |= violation | no_translation;
                self.jump_to_handler(wave, handler, 0);
                Ok(())
            }
            _ => Err(stop),
        }
    }

    /// `marks` goes above the PC, in ttmp1.
    pub(super) fn jump_to_handler(&self, wave: &mut Wave, handler: TrapHandler, marks: u32) {
        wave.privileged = true;
        wave.outstanding = Default::default();
        let state = self.register(wave, self.state_register().0);
        let [pc_low, pc_high] = halves(wave.pc);
        if handler.is_first_level {
            wave.ttmps()[..2].copy_from_slice(&[pc_low, pc_high & 0xffff | marks]);
            wave.pc = handler.tba;
            return;
        }
        // The kernel's handler clears the replay counters of gfx9 and gfx10.1, and gfx12's scheduling
        // mode. It leaves it to this one to put them back.
        let mut take = |register: usize, shift: u32, mask: u32| {
            let field = wave.hwregs[register] >> shift & mask;
            wave.hwregs[register] &= !(mask << shift);
            field
        };
        let target = self.dispatch.target;
        let (replay, saved_replay, marks) = match target.major() {
            9 => (0x3f << 26, take(hwreg::IB_STS, 15, 0x3f) << 26, marks),
            10 if target == Target::Gfx1010 => {
                let counters = take(hwreg::IB_STS, 15, 0x7f) | take(hwreg::IB_STS, 25, 1) << 7;
                (0xff << 24, counters << 24, marks)
            }
            12 => (0, 0, marks | take(hwreg::GFX12_SCHED_MODE, 0, 3) << 26),
            _ => (0, 0, marks),
        };
        let ttmps = wave.ttmps();
        ttmps[..2].copy_from_slice(&[pc_low, pc_high & 0xffff | marks]);
        ttmps[2..4].copy_from_slice(&halves(handler.tba));
        ttmps[12] = state;
        ttmps[14..].copy_from_slice(&halves(handler.tma));
        // No debugger is attached.
        let debugger = 1 << 23;
        let flags = match target {
            Target::Gfx942 | Target::Gfx950 => &mut ttmps[13],
            _ => &mut ttmps[11],
        };
        *flags = *flags & !(debugger | replay) | saved_replay;
        // The kernel's handler has just tested the address that it jumps to.
        wave.scc = true;
        wave.pc = handler.tba;
    }
}
