//! `s_getreg_b32` and `s_setreg_b32`.

use super::Core;
use crate::Target;
use crate::inst::Inst;
use crate::wave::Wave;
use crate::wave::hwreg::*;

/// The bit of STATUS by which a debugger knows that the runtime's handler has stopped a wave.
pub const SKIP_EXPORT: u32 = 1 << 18;

/// A register's number, and the position and mask of a field in it.
fn field(immediate: u32) -> (usize, u32, u32) {
    let shift = immediate >> 6 & 31;
    (
        (immediate & 63) as usize,
        shift,
        u32::MAX >> (31 - (immediate >> 11 & 31)) << shift,
    )
}

impl Core<'_> {
    /// The register that a trap handler saves and restores, and its bits for SCC and HALT.
    pub(super) fn state_register(&self) -> (usize, u32, u32) {
        if self.dispatch.target.major() < 12 {
            (STATUS, 0, 13)
        } else {
            (GFX12_STATE_PRIV, 9, 14)
        }
    }

    pub(super) fn register(&self, wave: &Wave, number: usize) -> u32 {
        let major = self.dispatch.target.major();
        let mut value = match (number, major) {
            (STATUS, _) => {
                let (trap_enabled, in_group, valid) = (1 << 6, 1 << 11, 1 << 16);
                let zero = u32::from(wave.exec() == 0) << 9 | u32::from(wave.vcc() == 0) << 10;
                let kept = wave.hwregs[STATUS] & SKIP_EXPORT;
                u32::from(wave.privileged) << 5 | trap_enabled | zero | in_group | valid | kept
            }
            (MEMORY_BASES, ..=11) => {
                (wave.shared_aperture >> 48 << 16 | wave.private_aperture >> 48) as u32
            }
            (GFX9_TMA_LO, ..=10) => self.first_level_tma() as u32,
            (GFX9_TMA_HI, ..=10) => (self.first_level_tma() >> 32) as u32,
            (SHADER_CYCLES, 10 | 11) if self.dispatch.target != Target::Gfx1010 => {
                self.machine.clock() as u32 & 0xf_ffff
            }
            (SHADER_CYCLES, 12) => self.machine.clock() as u32,
            (GFX12_SHADER_CYCLES_HI, 12) => (self.machine.clock() >> 32) as u32,
            _ => wave.hwregs[number],
        };
        let (state, scc, halt) = self.state_register();
        if number == state {
            value &= !(1 << scc | 1 << halt);
            value |= u32::from(wave.scc) << scc | u32::from(wave.halt_requested) << halt;
        }
        value
    }

    pub(super) fn get_register(&self, wave: &mut Wave, inst: &Inst) {
        let (number, shift, mask) = field(inst.immediate as u32);
        wave.write(
            &inst.dst,
            ((self.register(wave, number) & mask) >> shift).into(),
        );
    }

    pub(super) fn set_register(&self, wave: &mut Wave, immediate: u32, bits: u32) {
        let (number, shift, mask) = field(immediate);
        let value = self.register(wave, number) & !mask | bits << shift & mask;
        let (state, scc, halt) = self.state_register();
        if number == state {
            if !wave.privileged {
                return;
            }
            wave.scc = value >> scc & 1 != 0;
            wave.halt_requested = value >> halt & 1 != 0;
        }
        wave.hwregs[number] = value;
    }
}
