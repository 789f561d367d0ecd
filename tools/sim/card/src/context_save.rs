//! The command processor's part in a context save. Each XCC has a descriptor of the queue, which
//! names its save area and says how much of that is in use.

use crate::mqd;
use crate::user_queues::Process;
use crate::vm::Space;
use kfdsim_gpu::{
    Access, Bus, ControlStack, Fault, Format, Queue, SaveArea, SaveSetup, bits, wide,
};
use std::sync::Arc;
use zerocopy::IntoBytes;

/// Registers, counted from [`mqd::COMPUTE_REGISTERS`].
const PERSISTENT_STATE: usize = 4;
const AREA: usize = 43;
const STACK_OFFSET: usize = 46;
const STACK_SIZE: usize = 47;
const WAVES_OFFSET: usize = 48;
const AREA_SIZE: usize = 49;
/// In `PERSISTENT_STATE`: a preemption saves the waves.
const SWITCHES_WAVES: u32 = 1 << 30;
/// Where the first descriptor has the distance to the next XCC's.
const STRIDE: u64 = 226 * 4;
/// gfx9 keeps the control stack this far behind the descriptor, and not in the area.
const GFX9_STACK: u64 = 4096;

/// In a process's `SPI_GDBG_PER_VMID_CNTL`.
pub const SETS_TTMPS: u32 = 1 << 3;
const LAUNCH_HALTED: u32 = 1;

const STACK: &str = "the control stack";

/// One XCC's descriptor. The stack grows down from `STACK_SIZE`, and the waves' records up.
struct Part {
    mqd: u64,
    registers: [u32; mqd::WORDS],
}

impl Part {
    fn register(&self, number: usize) -> u64 {
        self.registers[number].into()
    }

    fn base(&self) -> u64 {
        wide(self.registers[AREA], self.registers[AREA + 1])
    }

    fn area(&self) -> SaveArea {
        let [start, end] = [STACK_SIZE, AREA_SIZE].map(|it| self.base() + self.register(it));
        SaveArea {
            waves: start..end,
            stack_bytes: self.register(STACK_SIZE),
        }
    }

    /// The way to the byte at `offset` of the control stack, and its address there.
    fn stack(&self, space: &Arc<Space>, offset: u64) -> (Bus, u64) {
        if space.card.product.model.version < 100_000 {
            let kernel = space.card.kernel_space();
            (Bus::new(kernel), self.mqd + GFX9_STACK + offset)
        } else {
            (Bus::new(space.clone()), self.base() + offset)
        }
    }

    fn read_stack(&self, space: &Arc<Space>) -> Result<ControlStack, Fault> {
        let (top, bottom) = (self.register(STACK_OFFSET), self.register(STACK_SIZE));
        let mut words = vec![0u32; bottom.saturating_sub(top) as usize / 4];
        let (mut bus, address) = self.stack(space, top);
        bus.read_bytes(address, words.as_mut_bytes(), Access::Read)?;
        Ok(ControlStack {
            words,
            wave_bytes: self.register(WAVES_OFFSET).saturating_sub(bottom),
        })
    }

    fn write_stack(&self, space: &Arc<Space>, stack: &ControlStack) -> Result<(), Fault> {
        let (bytes, bottom) = (stack.words.as_bytes(), self.register(STACK_SIZE));
        let (top, end) = (bottom - bytes.len() as u64, bottom + stack.wave_bytes);
        let (mut bus, address) = self.stack(space, top);
        bus.write_bytes(address, bytes)?;
        let mut kernel = Bus::new(space.card.kernel_space());
        for (register, offset) in [(STACK_OFFSET, top), (WAVES_OFFSET, end)] {
            let address = self.mqd + mqd::COMPUTE_REGISTERS + 4 * register as u64;
            kernel.write_bytes(address, (offset as u32).as_bytes())?;
        }
        Ok(())
    }
}

/// There are none if the queue's waves can only pause.
fn parts(space: &Space, queue: &Queue, first_mqd: u64) -> Result<Vec<Part>, String> {
    let (card, model) = (space.card, queue.setup.model);
    let copies = matches!(queue.setup.format, Format::Sdma { .. });
    if copies || !model.can_save_waves() || space.context().trap_handler.is_none() {
        return Ok(Vec::new());
    }
    let stride: u32 = card.read(first_mqd + STRIDE)?;
    let mut parts = Vec::new();
    for mqd in (0..model.xccs).map(|xcc| first_mqd + u64::from(xcc) * u64::from(stride)) {
        let registers: [u32; mqd::WORDS] = card.read(mqd + mqd::COMPUTE_REGISTERS)?;
        if registers[PERSISTENT_STATE] & SWITCHES_WAVES == 0 {
            return Ok(Vec::new());
        }
        parts.push(Part { mqd, registers });
    }
    Ok(parts)
}

/// Suspends a queue, whose descriptor has its mark at `mark`, and saves any waves.
pub fn save(space: &Arc<Space>, queue: &Queue, mark: u64) -> Result<(), String> {
    let mut stacks = queue.save().into_iter();
    for part in parts(space, queue, mark.wrapping_sub(mqd::COMPUTE_SAVE_TIME))? {
        part.write_stack(space, &stacks.next().unwrap_or_default())
            .unwrap_or_else(|fault| queue.fail(fault, STACK));
    }
    Ok(())
}

/// Prepares a suspended queue to relaunch the waves that its control stacks list.
pub fn restore(process: &Process, queue: &Queue, mark: u64) -> Result<(), String> {
    let (space, control) = (&process.space, process.debug_control);
    let parts = parts(space, queue, mark.wrapping_sub(mqd::COMPUTE_SAVE_TIME))?;
    if parts.is_empty() {
        return Ok(());
    }
    let setup = SaveSetup {
        areas: parts.iter().map(Part::area).collect(),
        compute_units: space.card.product.compute_units,
        sets_ttmps: control & SETS_TTMPS != 0,
        halts_new_waves: bits(control, 1, 2) == LAUNCH_HALTED,
    };
    match parts.iter().map(|part| part.read_stack(space)).collect() {
        Ok(stacks) => queue.restore(setup, stacks),
        Err(fault) => queue.fail(fault, STACK),
    }
    Ok(())
}
