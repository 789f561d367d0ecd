//! The ring in host memory that the trap handler, `gpu/code/sampling.S`, puts samples in.
//!
//! Waves count in VRAM, where atomics work on every machine. A wave first claims room, against a limit
//! that the host raises as it reads, and gives the claim back if there is none. Only then does it take
//! a number, so every number is filled. It writes that number plus one last, as the sample's stamp.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::agent::{GpuAgent, Machine};
use crate::copy::Copies;
use crate::error::Result;
use crate::memory::{Allocation, Memory, Options, Pool, PoolKind};
use crate::thunk::{Buffer, GpuSet};

const COUNTERS: usize = 0;
const LIMIT: usize = 8;
const MASK: usize = 12;
const LOST: usize = 64;
const FIRST_SAMPLE: usize = 128;
const COUNTER_WORDS: usize = 3;

/// Either method's sample.
pub type Sample = [u64; 8];
pub const TIMESTAMP: usize = 6;
/// In a field that neither method has a use for.
const STAMP: usize = 0x2c;

pub struct Ring {
    buffer: Buffer,
    _counters: Allocation,
    capacity: u32,
    taken: u32,
    lost_seen: u32,
}

impl Ring {
    /// `bytes` is rounded down to a power of two, from one sample to 2 GiB.
    pub fn new(
        (machine, memory, copies): (&Machine, &Arc<Memory>, &Copies),
        gpu: GpuAgent,
        bytes: usize,
    ) -> Result<Self> {
        let capacity = 1u32 << (bytes / size_of::<Sample>()).clamp(1, 1 << 25).ilog2();
        let (owner, kind) = (gpu.agent, PoolKind::Fine);
        let size = COUNTER_WORDS * size_of::<u32>();
        let counters = Allocation::new(
            memory,
            Pool { owner, kind },
            Options::empty(),
            size,
            GpuSet::EMPTY,
        )?;
        // SAFETY: the words are the whole of the new allocation.
        unsafe { copies.fill(counters.address(), 0, COUNTER_WORDS) }?;
        let (owner, kind) = (machine.nearest_cpu(gpu.agent), PoolKind::Kernarg);
        let size = FIRST_SAMPLE + capacity as usize * size_of::<Sample>();
        let buffer = memory.whole_buffer(Pool { owner, kind }, Options::empty(), size)?;
        buffer.write(COUNTERS, &counters.address());
        buffer.write(LIMIT, &capacity);
        buffer.write(MASK, &(capacity - 1));
        Ok(Self {
            buffer,
            _counters: counters,
            capacity,
            taken: 0,
            lost_seen: 0,
        })
    }

    pub fn address(&self) -> usize {
        self.buffer.address()
    }

    /// Takes the samples that are complete, in order.
    pub fn drain(&mut self) -> Vec<Sample> {
        let mut samples = Vec::new();
        loop {
            let offset = FIRST_SAMPLE + (self.taken % self.capacity) as usize * size_of::<Sample>();
            // SAFETY: the ring has no 64-bit atomics.
            if unsafe { self.buffer.atomic_u32(offset + STAMP) }.load(Acquire)
                != self.taken.wrapping_add(1)
            {
                break;
            }
            let mut sample: Sample = self.buffer.read(offset);
            sample[STAMP / 8] &= u64::from(u32::MAX);
            samples.push(sample);
            self.taken = self.taken.wrapping_add(1);
        }
        let limit = self.taken.wrapping_add(self.capacity);
        // SAFETY: the ring has no 64-bit atomics.
        unsafe { self.buffer.atomic_u32(LIMIT) }.store(limit, Release);
        samples
    }

    /// How many samples have found no room since the last call.
    pub fn take_lost(&mut self) -> usize {
        // Waves race to store their counts, so the latest may be behind one already seen.
        // SAFETY: the ring has no 64-bit atomics.
        let count = unsafe { self.buffer.atomic_u32(LOST) }.load(Relaxed);
        let more = (count.wrapping_sub(self.lost_seen) as i32).max(0) as u32;
        self.lost_seen = self.lost_seen.wrapping_add(more);
        more as usize
    }
}
