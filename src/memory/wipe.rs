//! How memory is cleared of what its last owner left, on the GPU or by the CPU.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::heap::Heap;
use super::index::Block;
use super::policy::Renewal;
use super::{Memory, Pool};
use crate::abi::*;
use crate::agent::{Agent, GpuAgent};
use crate::error::Result;

/// Names a wipe. A GPU finishes them in order, and the numbers wrap.
#[derive(Clone, Copy)]
pub struct Ticket(pub u32);

impl Ticket {
    pub fn is_covered_by(self, finished: Self) -> bool {
        finished.0.wrapping_sub(self.0) <= u32::MAX / 2
    }
}

/// What zeroes VRAM. It is above this module, since its queues need memory.
///
/// # Safety
/// It may say that a wipe is done, by `last_done` or `wait`, only once the GPU has finished it or has
/// stopped for good.
pub unsafe trait Wiper: Send + Sync {
    /// Says that a wipe is about to be asked for. Unlike [`Self::start`], it may allocate.
    fn prepare(&self, gpu: GpuAgent);
    /// Starts to zero whole huge pages, if nothing that a client does can hold that up.
    ///
    /// # Safety
    /// They must be the caller's to write, until the wipe is done.
    unsafe fn start(&self, gpu: GpuAgent, range: Range<usize>) -> Option<Ticket>;
    fn last_done(&self, gpu: GpuAgent) -> Option<Ticket>;
    /// Returns once the GPU will no longer touch the range.
    fn wait(&self, gpu: GpuAgent, ticket: Ticket);
    /// Has zeroed the range when it returns.
    ///
    /// # Safety
    /// It must be the caller's to write.
    unsafe fn wipe_now(&self, gpu: GpuAgent, range: Range<usize>) -> Result<()>;
}

impl Memory {
    pub fn wipe_with(&self, wiper: Weak<dyn Wiper>) {
        self.wiper.get_or_init(|| wiper);
    }

    pub(super) fn wiper_of<'a>(&self, owner: &'a Agent) -> Option<(Arc<dyn Wiper>, GpuAgent<'a>)> {
        Some((self.wiper.get()?.upgrade()?, owner.as_gpu()?))
    }

    pub(super) fn last_wiped(&self, heap: &Heap, pool: Pool) -> Option<Ticket> {
        let is_wiped = heap.policy.renewal == Renewal::Wiped;
        let (wiper, gpu) = is_wiped.then(|| self.wiper_of(pool.owner))??;
        wiper.last_done(gpu)
    }

    /// Zeroes a few unallocated pages of a block that the caller keeps alive.
    ///
    /// # Safety
    /// No allocation may have these pages.
    pub(super) unsafe fn wipe_now(&self, block: &Block, range: Range<usize>) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let owner = self.pool_of(block).0.owner;
        if owner.as_gpu().is_some_and(|gpu| !gpu.has_large_bar()) {
            let (wiper, gpu) = self
                .wiper_of(owner)
                .ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?;
            assert!(block.range().start <= range.start && range.end <= block.range().end);
            // SAFETY: the pages are in the block, and the caller promises that they are no one's.
            return unsafe { wiper.wipe_now(gpu, range) };
        }
        // SAFETY: the caller's promise.
        let buffer = unsafe { block.buffer() };
        let buffer = buffer.as_ref().ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        buffer.restore_protection(range.clone())?;
        buffer.write_vram(range.start - buffer.address(), &vec![0; range.len()]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Ticket;

    #[test]
    fn tickets_keep_their_order_as_they_wrap() {
        assert!(Ticket(7).is_covered_by(Ticket(7)));
        assert!(!Ticket(8).is_covered_by(Ticket(7)));
        assert!(Ticket(u32::MAX).is_covered_by(Ticket(3)));
        assert!(!Ticket(3).is_covered_by(Ticket(u32::MAX)));
    }
}
