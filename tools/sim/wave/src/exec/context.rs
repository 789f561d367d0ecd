//! Runs a group through the save and restore paths of the kernel's trap handler.

use std::sync::PoisonError;

use super::{Barrier, Core, Group};
use crate::code::Code;
use crate::inst::sgpr;
use crate::ops::{Action, Control};
use crate::save::SavedWave;
use crate::wave::{State, Wave, halves, hwreg};
use crate::{Cause, Stop, TrapHandler};

/// In TRAPSTS. The wave traps whenever it is set outside the handler.
const SAVE_CONTEXT: u32 = 1 << 10;
/// Where the handler's restore path starts.
const RESTORE_ENTRY: u64 = 4;
/// Beside the address of a wave's record, this marks the wave that moves the group's LDS.
const FIRST_WAVE: u64 = 1 << 58;
/// Far more turns of this length than a handler needs.
const PATIENCE: u32 = 1000;
const TURN: u32 = 4096;

/// The handler finds its record in both halves of EXEC, whatever the wave's size.
fn point_to_record(wave: &mut Wave, record: &SavedWave, is_first: bool) {
    let value = record.address & 0xffff_ffff_ffff | if is_first { FIRST_WAVE } else { 0 };
    wave.sgprs[sgpr::EXEC.into()..][..2].copy_from_slice(&halves(value));
    wave.state = State::Running;
}

impl Core<'_> {
    /// Ends every wave of `group` by way of the handler. `place` gives the records of those that
    /// ask for one.
    pub fn save_group(
        &mut self,
        code: &mut Code,
        group: &mut Group,
        handler: TrapHandler,
        place: impl FnOnce(&Group) -> Result<Vec<SavedWave>, Cause>,
    ) -> Result<(), Stop> {
        for wave in group.waves.iter_mut().filter(|it| it.state != State::Ended) {
            self.leave_barrier(code, wave, &mut group.lds, &mut group.barrier)
                .map_err(|cause| wave.stop(group.id, cause))?;
            wave.hwregs[hwreg::TRAPSTS] |= SAVE_CONTEXT;
        }
        self.run_handlers(code, group, Some(handler))?;
        let records = place(group).map_err(|cause| group.waves[0].stop(group.id, cause))?;
        let waiting = group.waves.iter_mut().filter(|it| it.state != State::Ended);
        for (index, (wave, record)) in waiting.zip(&records).enumerate() {
            if wave.state == State::AwaitingRecord {
                point_to_record(wave, record, index == 0);
            }
        }
        self.run_handlers(code, group, None)?;
        match group.waves.iter().find(|it| it.state != State::Ended) {
            Some(wave) => {
                let why = "a wave outlives its context save";
                Err(wave.stop(group.id, Cause::Undefined(why.into())))
            }
            None => Ok(()),
        }
    }

    /// Brings blank waves back to where they were saved.
    pub fn restore_group(
        &mut self,
        code: &mut Code,
        group: &mut Group,
        handler: TrapHandler,
        records: &[SavedWave],
    ) -> Result<(), Stop> {
        for (index, (wave, record)) in group.waves.iter_mut().zip(records).enumerate() {
            (wave.pc, wave.privileged) = (handler.tba + RESTORE_ENTRY, true);
            point_to_record(wave, record, index == 0);
        }
        self.run_handlers(code, group, None)
    }

    /// A wave that waits at a barrier arrives again once it is restored. One that has been released
    /// must not.
    fn leave_barrier(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        lds: &mut [u64],
        barrier: &mut Barrier,
    ) -> Result<(), Cause> {
        if wave.barrier_ticket.is_none() {
            return Ok(());
        }
        match code.at(wave.pc)?.0.inst.op.action {
            Action::Control(Control::GridBarrier) => {
                let grid = self.grid_barrier.lock();
                let mut grid = grid.unwrap_or_else(PoisonError::into_inner);
                grid.withdraw(&mut wave.barrier_ticket)
            }
            _ => barrier.withdraw(&mut wave.barrier_ticket),
        }
        if wave.barrier_ticket.is_some() {
            self.single_step(code, wave, lds, barrier)?;
        }
        Ok(())
    }

    /// Runs waves until each has left the handler or waits for its record. With `saving`, a wave
    /// that has yet to be saved enters it again.
    fn run_handlers(
        &mut self,
        code: &mut Code,
        group: &mut Group,
        saving: Option<TrapHandler>,
    ) -> Result<(), Stop> {
        for _ in 0..PATIENCE {
            let mut is_done = true;
            for wave in &mut group.waves {
                if let Some(handler) = saving
                    && !wave.privileged
                    && wave.state != State::Ended
                    && wave.hwregs[hwreg::TRAPSTS] & SAVE_CONTEXT != 0
                {
                    wave.state = State::Running;
                    self.jump_to_handler(wave, handler, 0);
                }
                if wave.privileged && wave.state == State::Running {
                    is_done = false;
                    self.run_wave::<false>(code, wave, &mut group.lds, &mut group.barrier, TURN)
                        .map_err(|cause| wave.stop(group.id, cause))?;
                }
            }
            if is_done {
                return Ok(());
            }
        }
        let why = "the trap handler holds up a context switch for ever";
        Err(group.waves[0].stop(group.id, Cause::Undefined(why.into())))
    }
}
