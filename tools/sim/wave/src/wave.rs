//! The registers of one wave.

use crate::inst::{Operand, Place, Type, sgpr};
use crate::ops::Row;
use crate::pass::Slot;
use crate::simd::{Aligned, has_lane, vectorised};
use crate::{Cause, Stop};

/// What registers and LDS hold before they are written. Hardware promises nothing, zero least of all.
pub const UNINITIALISED: u32 = 0xcdcd_cdcd;

/// Numbers of the registers that `s_getreg_b32` reads.
pub mod hwreg {
    pub const MODE: usize = 1;
    pub const STATUS: usize = 2;
    pub const TRAPSTS: usize = 3;
    pub const GFX12_STATE_PRIV: usize = 4;
    pub const GPR_ALLOC: usize = 5;
    pub const LDS_ALLOC: usize = 6;
    pub const IB_STS: usize = 7;
    pub const MEMORY_BASES: usize = 15;
    pub const GFX12_EXCP_FLAG_PRIV: usize = 17;
    pub const GFX9_TMA_LO: usize = 18;
    pub const GFX9_TMA_HI: usize = 19;
    /// Two registers, from gfx10.
    pub const FLAT_SCRATCH: usize = 20;
    pub const GFX12_SCHED_MODE: usize = 26;
    pub const IB_STS2: usize = 28;
    pub const SHADER_CYCLES: usize = 29;
    pub const GFX12_SHADER_CYCLES_HI: usize = 30;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    Halted,
    /// It has asked where to save itself.
    AwaitingRecord,
    Ended,
}

pub struct Wave {
    pub pc: u64,
    pub lanes: usize,
    /// The registers, and after them temporaries for passes.
    pub sgprs: [u32; sgpr::COUNT as usize + 8],
    pub scc: bool,
    /// The temporaries, the vector registers, and one more that stands in for every number beyond.
    file: Vec<Aligned<Row>>,
    /// The value of EXEC that [`Slot::ACTIVE`] shows.
    expanded: Option<u64>,
    /// The exponents that scale A and B in the next matrix instruction.
    pub matrix_scales: Option<Box<[Row; 2]>>,
    pub hwregs: [u32; 64],
    pub shared_aperture: u64,
    pub private_aperture: u64,
    /// Its place in the scratch ring, if the kernel has scratch.
    pub scratch_slot: Option<u32>,
    pub state: State,
    /// In the trap handler.
    pub privileged: bool,
    /// Set by the trap handler, and effective when it returns.
    pub halt_requested: bool,
    /// The generation of the barrier that the wave has signalled and not yet passed.
    pub barrier_ticket: Option<u64>,
    /// Results that the trap handler has yet to wait for, oldest first, by counter.
    pub outstanding: [Vec<Operand>; 3],
}

impl Wave {
    pub fn new(lanes: usize, vgprs: usize, shared_aperture: u64, private_aperture: u64) -> Self {
        let mut file = vec![Aligned([UNINITIALISED; _]); Slot::TEMPORARIES + vgprs + 1];
        file[Slot::ZERO.0 as usize] = Aligned([0; _]);
        Self {
            pc: 0,
            lanes,
            sgprs: [0; _],
            scc: false,
            file,
            expanded: None,
            matrix_scales: None,
            hwregs: [0; _],
            shared_aperture,
            private_aperture,
            scratch_slot: None,
            state: State::Ended,
            privileged: false,
            halt_requested: false,
            barrier_ticket: None,
            outstanding: Default::default(),
        }
    }

    pub fn stop(&self, group: [u32; 3], cause: Cause) -> Stop {
        Stop {
            pc: self.pc,
            group,
            cause,
        }
    }

    /// The same for every wave of a dispatch.
    #[inline(always)]
    pub fn slot(&self, vgpr: usize) -> Slot {
        Slot((Slot::TEMPORARIES + vgpr).min(self.file.len() - 1) as u32)
    }

    #[inline(always)]
    pub fn at(&self, slot: Slot) -> &Row {
        &self.file[slot.0 as usize].0
    }

    #[inline(always)]
    pub fn at_mut(&mut self, slot: Slot) -> &mut Row {
        &mut self.file[slot.0 as usize].0
    }

    /// The first or second 32 lanes.
    #[inline(always)]
    pub fn half(&self, slot: Slot, half: usize) -> &[u32; 32] {
        &self.at(slot).as_chunks().0[half & 1]
    }

    #[inline(always)]
    pub fn half_mut(&mut self, slot: Slot, half: usize) -> &mut [u32; 32] {
        &mut self.at_mut(slot).as_chunks_mut().0[half & 1]
    }

    #[inline(always)]
    pub fn row(&self, vgpr: usize) -> &Row {
        self.at(self.slot(vgpr))
    }

    #[inline(always)]
    pub fn row_mut(&mut self, vgpr: usize) -> &mut Row {
        self.at_mut(self.slot(vgpr))
    }

    /// Brings [`Slot::ACTIVE`] up to date.
    #[inline(always)]
    pub fn expand_exec(&mut self) {
        let (exec, lanes) = (self.exec(), self.lanes);
        if self.expanded != Some(exec) {
            self.expanded = Some(exec);
            vectorised(lanes, self.at_mut(Slot::ACTIVE), move |row, lane| {
                row[lane] = u32::from(has_lane(exec, lane)).wrapping_neg()
            });
        }
    }

    #[inline(always)]
    pub fn all_active(&self) -> bool {
        self.exec() == self.all_lanes()
    }

    #[inline(always)]
    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    #[inline(always)]
    pub fn sgpr(&self, index: u8) -> u32 {
        self.sgprs[usize::from(index & 127)]
    }

    #[inline(always)]
    pub fn pair(&self, index: u8) -> u64 {
        let word = |index| u64::from(self.sgpr(index));
        if index == sgpr::NULL {
            0
        } else {
            word(index) | word(index + 1) << 32
        }
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.pair(sgpr::EXEC) & self.all_lanes()
    }

    pub fn vcc(&self) -> u64 {
        self.pair(sgpr::VCC) & self.all_lanes()
    }

    pub fn m0(&self) -> u32 {
        self.sgprs[usize::from(sgpr::M0)]
    }

    pub fn mode(&self) -> u32 {
        self.hwregs[hwreg::MODE]
    }

    /// The 64 bits at a place that is the same for every lane.
    #[inline(always)]
    pub fn raw(&self, place: Place) -> u64 {
        match place {
            Place::Sgpr(index) => self.pair(index),
            Place::Constant(value) => value,
            _ => self.special(place),
        }
    }

    fn special(&self, place: Place) -> u64 {
        match place {
            Place::SharedBase => self.shared_aperture,
            Place::SharedLimit => self.shared_aperture | 0xffff_ffff,
            Place::PrivateBase => self.private_aperture,
            Place::PrivateLimit => self.private_aperture | 0xffff_ffff,
            Place::VccIsZero => (self.vcc() == 0).into(),
            Place::ExecIsZero => (self.exec() == 0).into(),
            Place::Scc => self.scc.into(),
            _ => 0,
        }
    }

    /// A scalar operand, extended to 64 bits as its type says. A missing one is zero.
    #[inline(always)]
    pub fn read(&self, operand: &Operand) -> u64 {
        let raw = self.raw(operand.place);
        match operand.ty {
            Type::I32 => raw as i32 as u64,
            ty if ty.dwords(self.lanes) == 2 => raw,
            _ => raw & 0xffff_ffff,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, operand: &Operand, value: u64) {
        match operand.place {
            Place::Sgpr(sgpr::NULL) => {}
            Place::Sgpr(index) => {
                self.set_sgpr(index, value as u32);
                if operand.ty.dwords(self.lanes) == 2 {
                    self.set_sgpr(index + 1, (value >> 32) as u32);
                }
            }
            Place::Scc => self.scc = value & 1 != 0,
            _ => {}
        }
    }

    /// Only the trap handler can write its temporaries.
    #[inline(always)]
    pub fn set_sgpr(&mut self, index: u8, value: u32) {
        let protected = (sgpr::TTMP..sgpr::M0).contains(&index) && !self.privileged;
        if !protected && index != sgpr::NULL {
            self.sgprs[usize::from(index & 127)] = value;
        }
    }

    pub fn set_exec(&mut self, mask: u64) {
        self.write(&Operand::new(Place::Sgpr(sgpr::EXEC), Type::Mask), mask);
    }

    /// The `index`th register of a scalar tuple.
    pub fn sgpr_of(&self, operand: &Operand, index: usize) -> u32 {
        match operand.place {
            Place::Sgpr(first) if first != sgpr::NULL => {
                self.sgprs[(usize::from(first) + index) & 127]
            }
            _ => 0,
        }
    }

    pub fn ttmps(&mut self) -> &mut [u32; 16] {
        self.sgprs[sgpr::TTMP.into()..]
            .first_chunk_mut()
            .expect("the file holds the temporaries")
    }

    /// The two registers that hold the address of this wave's scratch.
    pub fn flat_scratch(&mut self, major: u32) -> &mut [u32; 2] {
        let registers = match major {
            9 => &mut self.sgprs[sgpr::FLAT_SCRATCH.into()..],
            _ => &mut self.hwregs[hwreg::FLAT_SCRATCH..],
        };
        registers
            .first_chunk_mut()
            .expect("the file holds FLAT_SCRATCH")
    }
}

pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

pub fn joined([low, high]: [u32; 2]) -> u64 {
    u64::from(low) | u64::from(high) << 32
}
