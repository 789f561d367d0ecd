//! Runs decoded instructions on a wave.

mod barrier;
mod block;
mod context;
mod control;
mod cross;
mod host;
mod hwreg;
mod image;
mod lds;
mod matrix;
mod memory;
mod result;
mod sample;
mod scalar;
mod scaled;
mod source;
mod space;
mod tlb;
mod transfer;
mod trap;
mod vector;
mod waits;
mod watching;

use std::sync::Mutex;

pub use barrier::Barrier;
pub use block::Step;
pub use tlb::Tlb;
pub use watching::is_of_interest;

use self::block::Block;
use crate::code::Code;
use crate::inst::Inst;
use crate::opcodes::Encoding;
use crate::ops::Action;
use crate::wave::{State, Wave};
use crate::{Cause, Dispatch, Event, Machine, Site, Stop};

pub struct Group {
    pub id: [u32; 3],
    /// Its place among the groups that are resident together.
    pub resident: usize,
    pub waves: Vec<Wave>,
    /// In words of the widest atomic, for their alignment.
    pub lds: Vec<u64>,
    pub barrier: Barrier,
}

impl Group {
    pub fn has_halted_wave(&self) -> bool {
        self.waves.iter().any(|wave| wave.state == State::Halted)
    }
}

/// What one host thread needs to run waves.
pub struct Core<'a> {
    machine: &'a dyn Machine,
    dispatch: &'a Dispatch,
    grid_barrier: &'a Mutex<Barrier>,
    /// Otherwise nothing could let such a wave go on, and it stops the dispatch.
    keeps_halted_waves: bool,
    pub tlb: Tlb<'a>,
    matrices: matrix::Matrices,
    staging: Box<memory::Staging>,
    watch: Option<watching::Watch<'a>>,
    pub executed: u64,
}

/// What a wave does after an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Continue,
    /// Lets other waves run.
    Yield,
    /// As `Yield`, while waiting for something outside the group.
    Sleep,
}

impl<'a> Core<'a> {
    pub fn new(
        machine: &'a dyn Machine,
        dispatch: &'a Dispatch,
        grid_barrier: &'a Mutex<Barrier>,
        keeps_halted_waves: bool,
    ) -> Self {
        Self {
            machine,
            dispatch,
            grid_barrier,
            keeps_halted_waves,
            tlb: Tlb::new(machine),
            matrices: matrix::Matrices::default(),
            staging: memory::Staging::new(),
            watch: machine.watcher().map(|watcher| watching::Watch {
                watcher,
                site: Site::default(),
            }),
            executed: 0,
        }
    }

    pub fn is_watched(&self) -> bool {
        self.watch.is_some()
    }

    fn show(&mut self, wave: &Wave, event: Event) {
        if let Some(watch) = &mut self.watch {
            watch.show(wave, event);
        }
    }

    /// Gives each wave a turn of up to `slice` instructions, and says whether the group is asleep.
    pub fn run_group(
        &mut self,
        code: &mut Code,
        group: &mut Group,
        slice: u32,
    ) -> Result<bool, Stop> {
        let (mut asleep, mut busy) = (false, false);
        for (index, wave) in group.waves.iter_mut().enumerate() {
            if wave.state != State::Running {
                asleep |= wave.state == State::Halted;
                continue;
            }
            if let Some(watching::Watch { site, .. }) = &mut self.watch {
                (site.resident, site.group, site.wave) = (group.resident, group.id, index);
            }
            match self.take_turn(code, wave, (&mut group.lds, &mut group.barrier), slice) {
                Ok(Flow::Continue) => busy = true,
                Ok(Flow::Yield) => {}
                Ok(Flow::Sleep) => asleep = true,
                Err(Cause::MemoryFault { .. }) if self.machine.wants_save() => {}
                Err(cause) => self.trap_on_page_fault(wave, wave.stop(group.id, cause))?,
            }
            if wave.state == State::Halted {
                let ttmps = *wave.ttmps();
                if !self.keeps_halted_waves {
                    return Err(wave.stop(group.id, Cause::Halted { ttmps }));
                }
                self.machine.note_halt(&ttmps);
            }
        }
        Ok(asleep && !busy)
    }

    #[inline(always)]
    fn take_turn(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        (lds, barrier): (&mut [u64], &mut Barrier),
        slice: u32,
    ) -> Result<Flow, Cause> {
        let short_turn = self.take_due_samples(code, wave, (lds, barrier))?;
        match short_turn {
            _ if wave.state != State::Running => Ok(Flow::Yield),
            _ if self.stepping_handler(wave).is_some() => {
                self.single_step(code, wave, lds, barrier)
            }
            None => self.run_wave::<true>(code, wave, lds, barrier, slice),
            Some(turn) => self.run_wave::<false>(code, wave, lds, barrier, turn),
        }
    }

    /// Without blocks, a turn can end at any instruction.
    fn run_wave<const BLOCKS: bool>(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        lds: &mut [u64],
        barrier: &mut Barrier,
        slice: u32,
    ) -> Result<Flow, Cause> {
        let end = self.executed + u64::from(slice);
        while self.executed < end {
            let pc = wave.pc;
            match self.advance::<BLOCKS>(code, wave, lds, barrier) {
                Ok(Flow::Continue) => {}
                Ok(flow) => return Ok(flow),
                Err(cause) => {
                    wave.pc = pc;
                    self.enter_trap_handler(wave, cause)?;
                }
            }
        }
        Ok(Flow::Continue)
    }

    /// Runs a block, or else one instruction.
    #[inline(always)]
    fn advance<const BLOCKS: bool>(
        &mut self,
        code: &mut Code,
        wave: &mut Wave,
        lds: &mut [u64],
        barrier: &mut Barrier,
    ) -> Result<Flow, Cause> {
        let major = self.dispatch.target.major();
        let (step, decode) = code.at(wave.pc)?;
        if !BLOCKS || !step.straight || wave.privileged || block::is_indexing(wave, major) {
            self.executed += 1;
            return self.step(wave, &step.inst, lds, barrier);
        }
        let block = match &mut step.blocks[usize::from(wave.all_active())] {
            Some(block) if block.mode == wave.mode() => block,
            stale => stale.insert(Block::new(wave, major, &step.inst, decode)),
        };
        self.executed += u64::from(block.instructions);
        block.run(wave, lds);
        Ok(Flow::Continue)
    }

    #[inline(never)]
    fn step(
        &mut self,
        wave: &mut Wave,
        inst: &Inst,
        lds: &mut [u64],
        barrier: &mut Barrier,
    ) -> Result<Flow, Cause> {
        if wave.privileged {
            waits::check(wave, inst)?;
        }
        if block::can_lower(inst) {
            block::run_alone(wave, lds, inst, self.dispatch.target.major());
            return Ok(Flow::Continue);
        }
        if let Some(watch) = &mut self.watch {
            watch.site.pc = wave.pc;
            if let Some(fence) = watching::fence_of(inst, self.dispatch.target) {
                watch.show(wave, fence);
            }
        }
        wave.pc += u64::from(inst.bytes);
        match &inst.op.action {
            Action::Control(control) => return self.control(wave, inst, *control, barrier),
            Action::Memory(op) if inst.opcode.encoding == Encoding::Smem => {
                self.scalar_memory(wave, inst, op)?
            }
            Action::Memory(op) => self.vector_memory(wave, inst, op, lds)?,
            Action::Image(op) => self.image(wave, inst, *op)?,
            Action::Matrix(op) => self.matrices.multiply(wave, inst, op, self.dispatch.target),
            Action::Scalar(_) | Action::Vector(_) | Action::Scaled(_) | Action::Cross(_) => {
                unreachable!("these are lowered")
            }
        }
        Ok(Flow::Continue)
    }
}
