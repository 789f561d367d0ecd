//! Streams of dwords: the rings of SDMA and PM4 queues, and indirect buffers.

use crate::bus::Bus;
use crate::{Queue, Trouble, hang_unless};
use kfdsim_wave::Access;
use zerocopy::IntoBytes;

#[derive(Clone, Copy)]
pub struct Ring {
    pub base: u64,
    /// In bytes.
    pub size: u64,
}

/// How far a ring has been read and how far it may be, in bytes since its queue was made.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub position: u64,
    pub end: u64,
}

impl Cursor {
    /// An indirect buffer, and the cursor at its start.
    pub fn buffer(base: u64, dwords: u32) -> (Ring, Cursor) {
        let size = 4 * u64::from(dwords);
        let cursor = Cursor {
            position: 0,
            end: size,
        };
        (Ring { base, size }, cursor)
    }

    pub fn is_drained(&self) -> bool {
        self.position >= self.end
    }

    /// Takes a new write pointer, which counts in `unit` bytes.
    pub fn ring(
        &mut self,
        queue: &Queue,
        bus: &mut Bus,
        doorbell: Option<u64>,
        unit: u64,
    ) -> Result<(), Trouble> {
        let in_memory = write_pointer(queue, bus)?;
        let pointer = doorbell.unwrap_or(in_memory);
        // A queue that is scheduled out and in again resumes from the pointer in memory.
        hang_unless(pointer <= in_memory, || {
            format!("the doorbell has {pointer:#x} but the write pointer only {in_memory:#x}")
        })?;
        self.end = self.end.max(pointer.saturating_mul(unit));
        hang_unless(
            self.end.is_multiple_of(4) && self.end - self.position <= queue.setup.ring.size,
            || format!("the write pointer {pointer:#x} is misaligned, or more than a ring ahead"),
        )
    }

    /// The next `count` dwords. The engines fetch commands as they would code.
    pub fn peek(&self, bus: &mut Bus, ring: Ring, count: usize) -> Result<Vec<u32>, Trouble> {
        hang_unless(self.position + 4 * count as u64 <= self.end, || {
            "a packet runs past the end of what was submitted".into()
        })?;
        let mut words = vec![0; count];
        let offset = self.position % ring.size;
        let (before_wrap, after_wrap) = words
            .as_mut_bytes()
            .split_at_mut((4 * count).min((ring.size - offset) as usize));
        bus.read_bytes(ring.base + offset, before_wrap, Access::Execute)?;
        bus.read_bytes(ring.base, after_wrap, Access::Execute)?;
        Ok(words)
    }
}

pub fn write_pointer(queue: &Queue, bus: &mut Bus) -> Result<u64, Trouble> {
    match queue.port.write_pointer_alias() {
        Some((memory, address)) => Bus::new(memory).load64(address),
        None => bus.load64(queue.setup.write_pointer),
    }
}

/// Dwords for the trace.
pub fn hex(words: &[u32]) -> String {
    words
        .iter()
        .map(|word| format!("{word:#x}"))
        .collect::<Vec<_>>()
        .join(",")
}
