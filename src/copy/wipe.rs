//! Zeroing freed VRAM with its GPU.
//!
//! Wipes share the outbound ring, because a machine has few SDMA queues for all its processes.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::policy::OUTBOUND;
use super::ring::SdmaRing;
use super::shader::Work;
use super::{Copies, Lane};
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::memory::{Ticket, Wiper};
use crate::queue::InternalQueue;
use crate::signal::Backoff;

/// A program that has freed this many blocks is likely to repay a ring that it has no other use for.
const MISSES_BEFORE_A_RING: usize = 3;

impl Copies {
    fn wiping_ring(&self, gpu: GpuAgent) -> Option<&SdmaRing> {
        self.engines(gpu).rings[OUTBOUND].get()?.as_deref()
    }
}

// SAFETY: the engine itself writes each ticket, after its wipe.
unsafe impl Wiper for Copies {
    fn prepare(&self, gpu: GpuAgent) {
        let engines = self.engines(gpu);
        let slot = &engines.rings[OUTBOUND];
        if slot.get().is_none()
            && engines.policy.use_sdma
            && engines.wipes_missed.fetch_add(1, Relaxed) == MISSES_BEFORE_A_RING
            // After a failure, the client's first copy still has its own try.
            && let Ok(ring) = self.new_ring(gpu, OUTBOUND)
        {
            slot.get_or_init(|| Some(ring));
        }
    }

    unsafe fn start(&self, gpu: GpuAgent, range: Range<usize>) -> Option<Ticket> {
        // SAFETY: the caller's promise.
        unsafe { self.wiping_ring(gpu)?.start_wipe(gpu, range) }
    }

    fn last_done(&self, gpu: GpuAgent) -> Option<Ticket> {
        self.wiping_ring(gpu).map(SdmaRing::last_wiped)
    }

    fn wait(&self, gpu: GpuAgent, ticket: Ticket) {
        let backoff = Backoff::start();
        let is_pending = |last| !ticket.is_covered_by(last);
        while self.last_done(gpu).is_some_and(is_pending) && gpu.check_running().is_ok() {
            backoff.pause();
        }
    }

    unsafe fn wipe_now(&self, gpu: GpuAgent, range: Range<usize>) -> Result<()> {
        let ring = self.ring(gpu, OUTBOUND);
        // SAFETY: the caller's promise.
        if let Some(ticket) = ring.and_then(|ring| unsafe { ring.start_wipe(gpu, range.clone()) }) {
            self.wait(gpu, ticket);
            return gpu.check_running();
        }
        // SAFETY: the caller's promise.
        let work = unsafe { Work::fill(range, 0) };
        // The usual queue may hold a client's copy that waits for the caller, but a new one needs VRAM.
        let Ok(queue) = InternalQueue::new(&self.queues, gpu) else {
            return self.run(Lane::Usual, gpu, work);
        };
        self.finish(gpu, |done| {
            // SAFETY: `finish` waits for the work.
            unsafe { self.kernels(gpu)?.run(gpu, &queue, work, &[], done) }
        })
    }
}
