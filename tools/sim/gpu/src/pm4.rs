//! PM4 commands, in the indirect buffer of an AQL vendor packet or in a queue of their own.

use crate::bus::Bus;
use crate::compute::Compute;
use crate::queue::Processor;
use crate::stream::{Cursor, Ring, hex};
use crate::{
    Access, Note, Privileged, Progress, Queue, Step, Trouble, bits, hang_unless, poll_passes, wide,
};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

const NOP: u32 = 0x10;
const DISPATCH_DIRECT: u32 = 0x15;
const ATOMIC_MEM: u32 = 0x1e;
const COND_EXEC: u32 = 0x22;
const PRED_EXEC: u32 = 0x23;
const WRITE_DATA: u32 = 0x37;
const WAIT_REG_MEM: u32 = 0x3c;
const INDIRECT_BUFFER: u32 = 0x3f;
const COPY_DATA: u32 = 0x40;
const EVENT_WRITE: u32 = 0x46;
const RELEASE_MEM: u32 = 0x49;
const DMA_DATA: u32 = 0x50;
const ACQUIRE_MEM: u32 = 0x58;
const SET_SH_REG: u32 = 0x76;
const SET_UCONFIG_REG: u32 = 0x79;

/// The commands with which the kernel sets up its graphics ring, on which nothing is ever drawn.
const GRAPHICS_STATE: [u32; 5] = [0x12, 0x28, 0x4a, 0x69, 0xf0];

/// The register from which `SET_UCONFIG_REG` counts.
const UCONFIG_REGISTERS: u32 = 0xc000;

/// Each bit that is written to the first register asks for a flush of the host's writes to VRAM, and
/// appears in the second when that is done.
pub const HDP_FLUSH_REQUEST: u32 = 0xe26;
pub const HDP_FLUSH_DONE: u32 = 0xe27;
/// The memory space and operation of a `WAIT_REG_MEM` that writes one register and polls another.
const WRITE_THEN_POLL: u32 = 1 << 2;

/// The event that waits for earlier kernels.
const CS_PARTIAL_FLUSH: u32 = 7;

const UNSIMULATED: [(u32, &str); 5] = [
    (WAIT_REG_MEM, "WAIT_REG_MEM"),
    (DISPATCH_DIRECT, "DISPATCH_DIRECT"),
    (EVENT_WRITE, "EVENT_WRITE"),
    (SET_SH_REG, "SET_SH_REG"),
    (SET_UCONFIG_REG, "SET_UCONFIG_REG"),
];

/// Hardware has two levels of indirect buffer.
const MAX_DEPTH: usize = 2;
/// A NOP with this count is only a header.
const HEADER_ONLY: u32 = 0x3fff;
const SWAP_64: u32 = 39;
/// The bits of `COPY_DATA` that copy all 64 bits of an atomic's result to memory.
const SAVE_ATOMIC_RESULT: u32 = 6 | 2 << 8 | 1 << 16;
/// The bits of `DMA_DATA` that copy from memory to memory.
const THROUGH_L2: u32 = 3 << 20 | 3 << 29;

pub fn is_jump(header: u32) -> bool {
    header >> 8 == 0xc0_0200 | INDIRECT_BUFFER
}

/// The indirect buffers being run, innermost last.
#[derive(Default)]
pub struct Pm4 {
    buffers: Vec<(Ring, Cursor)>,
    /// Absent in an AQL queue, whose launches are the firmware's.
    compute: Option<Box<Compute>>,
    /// What the last `ATOMIC_MEM` found in memory.
    atomic_result: u64,
}

impl Pm4 {
    pub fn jumping_to(command: &[u32]) -> Pm4 {
        let mut pm4 = Pm4::default();
        pm4.jump(command);
        pm4
    }

    fn jump(&mut self, command: &[u32]) {
        let base = wide(command[1] & !3, command[2] & 0xffff);
        self.buffers
            .push(Cursor::buffer(base, bits(command[3], 0, 20)));
    }

    pub fn is_done(&self) -> bool {
        self.buffers.is_empty()
    }

    pub fn step(&mut self, queue: &Arc<Queue>, bus: &mut Bus) -> Step {
        let level = self.buffers.len() - 1;
        let (ring, mut cursor) = self.buffers[level];
        if cursor.is_drained() {
            self.buffers.pop();
            return Ok(Progress::Made);
        }
        let progress = self.run_next(queue, bus, ring, &mut cursor)?;
        self.buffers[level].1 = cursor;
        Ok(progress)
    }

    fn run_next(
        &mut self,
        queue: &Arc<Queue>,
        bus: &mut Bus,
        ring: Ring,
        cursor: &mut Cursor,
    ) -> Step {
        let header = cursor.peek(bus, ring, 1)?[0];
        hang_unless(header >> 30 == 3, || {
            format!("{header:#010x} is not a type-3 PM4 header")
        })?;
        let count = bits(header, 16, 14);
        let command = cursor.peek(
            bus,
            ring,
            if count == HEADER_ONLY {
                1
            } else {
                count as usize + 2
            },
        )?;
        if let (COND_EXEC, &[_, low, high, _, count]) = (bits(header, 8, 8), &command[..])
            && queue.port.privileged().is_some()
        {
            let skipped = match bus.load32(wide(low, high))? {
                0 => bits(count, 0, 14),
                _ => 0,
            };
            cursor.position += 4 * (command.len() as u64 + u64::from(skipped));
            return Ok(Progress::Made);
        }
        let progress = self.execute(queue, bus, &command)?;
        if progress == Progress::Made {
            cursor.position += 4 * command.len() as u64;
        }
        Ok(progress)
    }

    fn execute(&mut self, queue: &Arc<Queue>, bus: &mut Bus, command: &[u32]) -> Step {
        let gfx9 = queue.setup.model.major() == 9;
        match (bits(command[0], 8, 8), &command[1..]) {
            (NOP, _) => {}
            // A kernel has ended before the next command starts.
            (EVENT_WRITE, &[event]) if bits(event, 0, 6) == CS_PARTIAL_FLUSH => {
                queue.note(|| Note::Drain)
            }
            (SET_SH_REG, [offset, values @ ..]) if let Some(compute) = &mut self.compute => {
                compute.set_registers(*offset, values)?
            }
            (DISPATCH_DIRECT, &[x, y, z, initiator]) if let Some(compute) = &mut self.compute => {
                return compute.dispatch(queue, [x, y, z], initiator);
            }
            (INDIRECT_BUFFER, [_, _, _]) => {
                hang_unless(self.buffers.len() < MAX_DEPTH, || {
                    "PM4 indirect buffers are nested too deep".into()
                })?;
                hang_unless(
                    queue.port.privileged().is_none() || bits(command[3], 24, 4) == 0,
                    || "command submission through DRM is not simulated".into(),
                )?;
                self.jump(command);
            }
            (ACQUIRE_MEM, body) if body.len() == if gfx9 { 6 } else { 7 } => {
                queue.trace("pm4.acquire_mem", || {
                    let (size, base) = (
                        wide(body[1], body[2]) << 8,
                        queue.at(wide(body[3], body[4]) << 8),
                    );
                    format!(
                        "control={:#x} size={size:#x} base={base} rest={}",
                        body[0],
                        hex(&body[5..])
                    )
                });
                // The range applies to the data caches. The instruction cache is invalidated whole.
                if if gfx9 {
                    bits(body[0], 29, 1)
                } else {
                    bits(body[6], 0, 2)
                } != 0
                {
                    queue.port.code().invalidate();
                    let base = wide(body[3], body[4]) << 8;
                    queue
                        .port
                        .note_new_code(base..base.saturating_add(wide(body[1], body[2]) << 8));
                }
                let has = |bit| bits(body[0], bit, 1) != 0;
                match gfx9 {
                    true => queue.note_fences(has(18), [has(22) || has(27), has(23)], false),
                    false => queue.note_cache_control(body[6], false),
                }
            }
            (WRITE_DATA, &[control, low, high, ref data @ ..])
                if matches!(bits(control, 8, 4), 2 | 5) =>
            {
                let address = wide(low, high);
                queue.trace("pm4.write_data", || {
                    format!(
                        "control={control:#x} to={} data={}",
                        queue.at(address),
                        hex(data)
                    )
                });
                data.first()
                    .into_iter()
                    .for_each(|&word| queue.note_signal(address, word));
                let stride = if bits(control, 16, 1) == 0 { 4 } else { 0 };
                (0..)
                    .zip(data)
                    .try_for_each(|(index, &word)| bus.store32(address + index * stride, word))?;
            }
            (WAIT_REG_MEM, &[control, low, high, reference, mask, _])
                if bits(control, 4, 4) == 1 =>
            {
                let (address, value) = (wide(low, high), bus.load32(wide(low, high))?);
                if !poll_passes(bits(control, 0, 3), value & mask, reference) {
                    return Ok(Progress::Waiting);
                }
                queue.note(|| Note::Waited { address, value });
                queue.trace("pm4.wait_reg_mem", || {
                    format!(
                        "control={control:#x} address={} reference={reference:#x}",
                        queue.at(wide(low, high))
                    )
                });
            }
            (RELEASE_MEM, &[event, control, low, high, data_low, data_high, context]) => {
                let address = wide(low, high);
                queue.trace("pm4.release_mem", || {
                    format!(
                        "event={event:#x} control={control:#x} to={}",
                        queue.at(address)
                    )
                });
                let writes_back = bits(event, if gfx9 { 15 } else { 21 }, 1) != 0;
                queue.note_fences(writes_back, [false; 2], true);
                queue.note(|| Note::Signal {
                    address,
                    value: data_low,
                    after_all: true,
                });
                match bits(control, 29, 3) {
                    0 => {}
                    1 => bus.store32(address, data_low)?,
                    2 => bus.store64(address, wide(data_low, data_high))?,
                    3 => bus.store64(address, queue.port.clock())?,
                    other => {
                        return Err(Trouble::Hang(format!(
                            "RELEASE_MEM with data selector {other} is not simulated"
                        )));
                    }
                }
                if matches!(bits(control, 24, 3), 1 | 2 | 4) {
                    queue.notify(context);
                }
            }
            // The XCCs act as one, so commands for the first of them run once, as on hardware.
            (PRED_EXEC, &[control]) if bits(control, 24, 8) == 1 => {}
            (ATOMIC_MEM, &[SWAP_64, low, high, data_low, data_high, _, _, _]) => {
                let address = wide(low, high);
                queue.trace("pm4.atomic_mem", || format!("to={}", queue.at(address)));
                let word = bus.atomic64(address, Access::Write)?;
                self.atomic_result = word.swap(wide(data_low, data_high), SeqCst);
            }
            (COPY_DATA, &[control, _, _, low, high])
                if control & 0x1_0f0f == SAVE_ATOMIC_RESULT =>
            {
                let address = wide(low, high);
                queue.trace("pm4.copy_data", || format!("to={}", queue.at(address)));
                bus.store64(address, self.atomic_result)?;
            }
            (DMA_DATA, &[THROUGH_L2, from_low, from_high, low, high, count]) => {
                let (to, from) = (wide(low, high), wide(from_low, from_high));
                queue.trace("pm4.dma_data", || {
                    format!("from={} to={}", queue.at(from), queue.at(to))
                });
                let len = bits(count, 0, 26).into();
                queue.note_transfer(len, [(from, Access::Read), (to, Access::Write)]);
                bus.copy(to, from, len)?;
            }
            _ if let Some(kernel) = queue.port.privileged() => {
                return execute_privileged(queue, kernel, command);
            }
            (
                WAIT_REG_MEM,
                &[
                    control,
                    HDP_FLUSH_REQUEST,
                    HDP_FLUSH_DONE,
                    reference,
                    mask,
                    _,
                ],
            ) if bits(control, 4, 4) == WRITE_THEN_POLL => {
                // The flush is done at once, so the answer is the request.
                if !poll_passes(bits(control, 0, 3), reference & mask, reference & mask) {
                    return Ok(Progress::Waiting);
                }
                queue.note(|| Note::FlushHostPath);
                queue.trace("pm4.hdp_flush", || format!("reference={reference:#x}"));
            }
            (opcode, _) => {
                let name = UNSIMULATED
                    .iter()
                    .find(|entry| entry.0 == opcode)
                    .map_or("command", |entry| entry.1);
                return Err(Trouble::Hang(format!(
                    "PM4 {name} {opcode:#04x} is malformed or not simulated: {}",
                    hex(command)
                )));
            }
        }
        Ok(Progress::Made)
    }
}

/// The commands that reach registers or the scheduler.
fn execute_privileged(queue: &Queue, kernel: &dyn Privileged, command: &[u32]) -> Step {
    let write = |first: u32, stride: u32, values: &[u32]| {
        for (index, &value) in (0..).zip(values) {
            kernel.write_register(first.wrapping_add(index * stride), value);
        }
    };
    match (bits(command[0], 8, 8), &command[1..]) {
        (SET_UCONFIG_REG, [offset, values @ ..]) => {
            write(UCONFIG_REGISTERS + bits(*offset, 0, 16), 1, values)
        }
        (WRITE_DATA, &[control, register, _, ref values @ ..]) if bits(control, 8, 4) == 0 => {
            write(register, 1 - bits(control, 16, 1), values)
        }
        (WAIT_REG_MEM, &[control, first, second, reference, mask, _]) => {
            // This operation makes a request in one register, and awaits the answer in another.
            let (polled, expected) = if bits(control, 6, 2) == 1 {
                kernel.write_register(first, reference);
                (second, reference & mask)
            } else {
                (first, reference)
            };
            let value = kernel.read_register(polled) & mask;
            if !poll_passes(bits(control, 0, 3), value, expected) {
                return Ok(Progress::Waiting);
            }
        }
        (opcode, _) if GRAPHICS_STATE.contains(&opcode) => {}
        _ => kernel.schedule(command).map_err(Trouble::Hang)?,
    }
    queue.trace("pm4.privileged", || format!("words={}", hex(command)));
    Ok(Progress::Made)
}

/// A queue whose ring holds PM4. Its pointers count dwords.
#[derive(Default)]
pub struct Pm4Queue {
    cursor: Cursor,
    commands: Pm4,
}

impl Processor for Pm4Queue {
    fn ring(&mut self, queue: &Queue, bus: &mut Bus, doorbell: Option<u64>) -> Result<(), Trouble> {
        self.commands.compute.get_or_insert_default();
        self.cursor.ring(queue, bus, doorbell, 4)
    }

    fn step(&mut self, queue: &Arc<Queue>, bus: &mut Bus, ring: Ring) -> Step {
        if !self.commands.is_done() {
            return self.commands.step(queue, bus);
        }
        if self.cursor.is_drained() {
            return Ok(Progress::Waiting);
        }
        queue.note(|| Note::Begin {
            doorbell: self.cursor.position / 4 + 1,
        });
        let progress = self.commands.run_next(queue, bus, ring, &mut self.cursor)?;
        queue.note(|| Note::Consumed);
        bus.store32(
            queue.setup.read_pointer,
            (self.cursor.position % ring.size / 4) as u32,
        )?;
        Ok(progress)
    }
}
