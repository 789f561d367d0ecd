//! The AQL queues on which the runtime runs its own kernels and cache flushes.

use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex};

use super::Queues;
use super::aql::{AqlQueue, Shape};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::aql::{self, Packet};
use crate::hooks::packet_log;
use crate::signal::{Backoff, Signal};
use crate::thunk::{Buffer, lock};

const PACKETS: u32 = 64;
/// Room for one packet's kernel arguments or PM4 commands.
const PAYLOAD_BYTES: usize = 64;
/// Waves may read their arguments after their packet's slot is free, so there are twice as many.
const PAYLOADS: usize = 2 * PACKETS as usize;

pub struct InternalQueue {
    queues: Arc<Queues>,
    queue: Arc<AqlQueue>,
    payloads: Buffer,
    submitting: Mutex<()>,
}

impl InternalQueue {
    pub fn new(queues: &Arc<Queues>, gpu: GpuAgent) -> Result<Self> {
        let payloads = queues.firmware_buffer(gpu, PAYLOADS * PAYLOAD_BYTES)?;
        let queue = queues.open(gpu, Shape::of(PACKETS), None)?;
        queues.tell_observer(&queue.kit().descriptor, gpu);
        Ok(Self {
            queues: queues.clone(),
            queue,
            payloads,
            submitting: Mutex::default(),
        })
    }

    pub fn set_profiling(&self, on: bool) -> Result<()> {
        self.queue.set_profiling(on)
    }

    /// Submits a packet that starts once `dependencies` are zero. `packet` gets the payload's address.
    ///
    /// # Safety
    /// The GPU must be allowed all that the packet and its payload have it do.
    pub unsafe fn submit(
        &self,
        dependencies: &[&Signal],
        payload: &[u8],
        packet: impl FnOnce(usize) -> Packet,
    ) -> Result<()> {
        assert!(payload.len() <= PAYLOAD_BYTES);
        self.queues
            .machine
            .gpu_at(self.queue.agent())
            .check_running()?;
        let _submitting = lock(&self.submitting);
        for group in dependencies.chunks(aql::BARRIER_DEPENDENCIES) {
            // SAFETY: a barrier only reads its signals.
            unsafe { self.push(|_| aql::barrier(group.iter().map(|signal| signal.address()))) }?;
        }
        let with_payload = |index| {
            let offset = index as usize % PAYLOADS * PAYLOAD_BYTES;
            self.payloads.write(offset, payload);
            packet(self.payloads.address() + offset)
        };
        // SAFETY: the caller's promise.
        unsafe { self.push(with_payload) }
    }

    /// # Safety
    /// As for [`Self::submit`].
    unsafe fn push(&self, packet: impl FnOnce(u64) -> Packet) -> Result<()> {
        let kit = self.queue.kit();
        let index = kit.descriptor.written();
        let is_full = || index - kit.descriptor.read_index() >= PACKETS.into();
        if is_full() {
            let backoff = Backoff::start();
            while is_full() {
                self.queues
                    .machine
                    .gpu_at(self.queue.agent())
                    .check_running()?;
                backoff.pause();
            }
        }
        let packet = packet(index);
        packet_log::submitted(HSA_AMD_LOG_FLAG_AQL, kit.ring.address(), index, &packet);
        // SAFETY: the caller's promise.
        unsafe { kit.ring.publish(index, &packet) };
        // SAFETY: the slot has just been filled.
        unsafe { kit.descriptor.write_index() }.store(index + 1, Release);
        // SAFETY: only this queue's drop or a shutdown takes it off the hardware.
        unsafe { kit.ring_doorbell(index) };
        Ok(())
    }
}

impl Drop for InternalQueue {
    fn drop(&mut self) {
        // SAFETY: this is its only user.
        unsafe { self.queues.close(&self.queue) };
    }
}
