//! Kernel launches from a PM4 queue, which sets the shader engines' registers itself.

use crate::shader::ShaderThread;
use crate::{Progress, Queue, Step, Trouble, bits, dispatch, hang_unless, wide};
use kfdsim_wave::{Dispatch, Scratch};
use std::sync::Arc;
use zerocopy::transmute;

/// Where the compute registers start among those that `SET_SH_REG` numbers.
const FIRST: usize = 0x200;
const COUNT: usize = 0x80;

const START_X: usize = 0x04;
const NUM_THREAD_X: usize = 0x07;
const PGM_LO: usize = 0x0c;
const SCRATCH_BASE_LO: usize = 0x10;
const PGM_RSRC1: usize = 0x12;
const PGM_RSRC2: usize = 0x13;
const TMPRING_SIZE: usize = 0x18;
const GFX9_PGM_RSRC3: usize = 0x2d;
const USER_DATA: usize = 0x40;

/// Bits of `COMPUTE_DISPATCH_INITIATOR`.
const SHADER_ENABLE: u32 = 1;
const FORCE_START_AT_ORIGIN: u32 = 1 << 2;
const USE_THREAD_DIMENSIONS: u32 = 1 << 5;
const WAVE32: u32 = 1 << 15;

pub struct Compute {
    registers: [u32; COUNT],
    shader: Option<ShaderThread>,
    running: bool,
}

impl Default for Compute {
    fn default() -> Self {
        Compute {
            registers: [0; COUNT],
            shader: None,
            running: false,
        }
    }
}

impl Compute {
    pub fn set_registers(&mut self, offset: u32, values: &[u32]) -> Result<(), Trouble> {
        let first = (bits(offset, 0, 16) as usize).checked_sub(FIRST);
        let registers = first.and_then(|first| self.registers.get_mut(first..first + values.len()));
        let outside = || {
            Trouble::Hang(format!(
                "SET_SH_REG at {offset:#x} is outside the compute registers"
            ))
        };
        registers.ok_or_else(outside)?.copy_from_slice(values);
        Ok(())
    }

    /// Starts a `DISPATCH_DIRECT`, and waits for it on later calls.
    pub fn dispatch(&mut self, queue: &Arc<Queue>, size: [u32; 3], initiator: u32) -> Step {
        if self.running {
            let Some(outcome) = self.shader.as_ref().and_then(ShaderThread::outcome) else {
                return Ok(Progress::Waiting);
            };
            self.running = false;
            return outcome.map(|()| Progress::Made);
        }
        if initiator & SHADER_ENABLE == 0 || size.contains(&0) {
            return Ok(Progress::Made);
        }
        let work = self.prepare(queue, size, initiator)?;
        queue.trace("pm4.dispatch", || {
            let ([x, y, z], code) = (work.grid, queue.at(work.kernel_object));
            format!("grid={x},{y},{z} initiator={initiator:#x} code={code}")
        });
        queue.port.count_dispatch();
        if queue.setup.model.retire_only {
            return Ok(Progress::Made);
        }
        self.shader
            .get_or_insert_with(|| ShaderThread::start(queue.clone()))
            .submit(queue, work);
        self.running = true;
        Ok(Progress::Waiting)
    }

    fn prepare(&self, queue: &Queue, size: [u32; 3], initiator: u32) -> Result<Dispatch, Trouble> {
        let (gpu, registers) = (&queue.setup.model, &self.registers);
        hang_unless(
            initiator & FORCE_START_AT_ORIGIN != 0 || registers[START_X..][..3] == [0; 3],
            || "a dispatch that does not start at the origin is not simulated".into(),
        )?;
        let address = |low: usize| wide(registers[low], registers[low + 1] & 0xff) << 8;
        let workgroup = [0, 1, 2].map(|axis| registers[NUM_THREAD_X + axis] as u16);
        let items_per_unit = |axis: usize| match initiator & USE_THREAD_DIMENSIONS {
            0 => workgroup[axis].into(),
            _ => 1,
        };
        // The interpreter reads the registers where a kernel descriptor has them.
        let mut descriptor = [0u32; 16];
        descriptor[11..15].copy_from_slice(&[
            if gpu.major() == 9 {
                registers[GFX9_PGM_RSRC3]
            } else {
                0
            },
            registers[PGM_RSRC1],
            registers[PGM_RSRC2],
            u32::from(initiator & WAVE32 != 0) << 10,
        ]);
        let lds_granule = if gpu.version / 100 == 905 { 1280 } else { 512 };
        Ok(Dispatch {
            kernel_object: address(PGM_LO),
            descriptor: transmute!(descriptor),
            user_data: Some(std::array::from_fn(|index| registers[USER_DATA + index])),
            grid: [0, 1, 2].map(|axis| size[axis].saturating_mul(items_per_unit(axis))),
            workgroup,
            group_segment_size: bits(registers[PGM_RSRC2], 15, 9) * lds_granule,
            private_segment_size: bits(registers[PGM_RSRC2], 0, 1),
            scratch: Scratch {
                base: address(SCRATCH_BASE_LO),
                descriptor: [0; 4],
                tmpring_size: registers[TMPRING_SIZE],
                xccs: 1,
                shader_engines: 1,
            },
            ..dispatch::on(queue)?
        })
    }
}
