//! The traps with which a profiler samples waves.

use super::{Barrier, Core};
use crate::code::Code;
use crate::wave::{Wave, halves, hwreg};
use crate::{Cause, Sample, TrapHandler};

/// The trap id that the driver gives a host trap on gfx9, and the bit that marks it as one.
const GFX9_HOST_TRAP: u32 = 4 << 16 | 1 << 24;
/// The first of gfx942's snapshot registers: two of data, then the PC.
const SNAPSHOT: usize = 21;
const SNAPSHOT_IS_VALID: u32 = 1;
/// Far more instructions than a handler needs.
const PATIENCE: u32 = 10_000;

impl Core<'_> {
    /// Runs the trap handler for each sample that is due, and gives the length of the wave's turn
    /// if it is being sampled.
    pub(super) fn take_due_samples(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        (lds, barrier): (&mut [u64], &mut Barrier),
    ) -> Result<Option<u32>, Cause> {
        // Short turns of no fixed length, so that samples fall all over a loop.
        let turn = 1 + (self.executed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57) as u32;
        let mut outcome = Ok(());
        let machine = self.machine;
        let is_sampled = machine.sample(turn, &mut |sample, handler| {
            if outcome.is_ok() && !wave.privileged {
                outcome = self.take_sample(code, wave, (lds, barrier), sample, handler);
            }
        });
        outcome.map(|()| is_sampled.then_some(turn))
    }

    fn take_sample(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        (lds, barrier): (&mut [u64], &mut Barrier),
        sample: Sample,
        handler: TrapHandler,
    ) -> Result<(), Cause> {
        let target = self.dispatch.target;
        let (marks, flags, flag) = match sample {
            Sample::Snapshot => {
                let [low, high] = halves(wave.pc);
                wave.hwregs[SNAPSHOT..][..4].copy_from_slice(&[SNAPSHOT_IS_VALID, 0, low, high]);
                (0, hwreg::TRAPSTS, 1 << 26)
            }
            _ if target.major() == 12 => (0, hwreg::GFX12_EXCP_FLAG_PRIV, 1 << 7),
            _ if target == crate::Target::Gfx90a => (GFX9_HOST_TRAP, hwreg::TRAPSTS, 0),
            _ => (GFX9_HOST_TRAP, hwreg::TRAPSTS, 1 << 22),
        };
        wave.hwregs[flags] |= flag;
        self.jump_to_handler(wave, handler, marks);
        for _ in 0..PATIENCE {
            self.run_wave::<false>(code, wave, lds, barrier, 1)?;
            if !wave.privileged {
                break;
            }
        }
        if wave.privileged || wave.hwregs[flags] & flag != 0 {
            let why = "the trap handler never returns from a sample, or leaves its flag set";
            return Err(Cause::Undefined(why.into()));
        }
        Ok(())
    }
}
