//! The handshakes by which a queue gets scratch from the runtime and gives it back.
//!
//! Firmware stops at a packet that needs more than the queue has, and sets a bit in the request
//! signal. It goes on when the signal is zero again, so that store comes after all others.

use std::sync::atomic::Ordering::Relaxed;

use super::Queues;
use super::aql::{AqlQueue, State};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::aql;
use crate::hooks::scratch_events::Event;
use crate::scratch::{Answer, Demand, Grant, ScratchPool};
use crate::signal::Backoff;

pub const NEEDS_WAVE64: i64 = 1;
pub const NEEDS_WAVE32: i64 = 1 << 10;
/// The dispatch that had scratch for itself alone has ended.
pub const FINISHED_WITH_SCRATCH: i64 = 1 << 9;

fn event_for(grant: Option<Grant>) -> Event {
    grant.map_or(Event::default(), |grant| Event {
        once: grant.once,
        packet: 0,
        bytes: grant.bytes as usize,
        waves: (grant.bytes / grant.wave_bytes.max(1)) as usize,
    })
}

impl AqlQueue {
    fn announce(&self, event: Event, kind: hsa_amd_tool_event_kind_t) {
        // SAFETY: it is this queue's address.
        unsafe { event.announce(self.address(), kind) }
    }

    /// # Safety
    /// As for [`ScratchPool::release`].
    pub(super) unsafe fn release_scratch(&self, grant: Grant, pool: &ScratchPool) {
        let event = event_for(Some(grant));
        self.announce(event, HSA_AMD_TOOL_EVENT_SCRATCH_FREE_START);
        // SAFETY: the caller's promise.
        unsafe { pool.release(grant) };
        self.announce(event, HSA_AMD_TOOL_EVENT_SCRATCH_FREE_END);
    }

    /// The index and needs of the first waiting dispatch that uses scratch.
    fn waiting_demand(&self, pool: &ScratchPool, lanes: u64) -> Option<(u64, Demand)> {
        let (first, ring) = (self.kit().descriptor.read_index(), &self.kit().ring);
        let waiting = self.kit().descriptor.written().saturating_sub(first);
        let mut indices = first..=first + waiting.min(ring.packets.into());
        let (index, launch) = indices
            .find_map(|index| Some((index, aql::Launch::needing_scratch(&ring.packet(index))?)))?;
        Some((
            index,
            pool.geometry
                .demand(launch.private_bytes, launch.grid, launch.group, lanes),
        ))
    }

    /// # Safety
    /// `state` and `pool` must be this queue's, and no wave may be using or about to use its scratch.
    unsafe fn give_back_scratch(&self, state: &mut State, pool: &ScratchPool) {
        if let Some(grant) = state.scratch.take() {
            // SAFETY: there is no grant.
            unsafe { self.kit().descriptor.set_scratch(&pool.geometry, None) };
            // SAFETY: the caller's promise, and the descriptor no longer has it.
            unsafe { self.release_scratch(grant, pool) };
        }
    }

    /// Says whether the queue has scratch now. Otherwise it must ask again later.
    ///
    /// # Safety
    /// As for [`Self::give_back_scratch`], of a queue that has none.
    unsafe fn take_scratch(
        &self,
        state: &mut State,
        pool: &ScratchPool,
        demand: Demand,
    ) -> Result<bool> {
        let grant = match pool.acquire(demand, state.cooperative) {
            Answer::Granted(grant) => grant,
            Answer::Later => return Ok(false),
            Answer::Refused => return Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES),
        };
        state.scratch = Some(grant);
        // SAFETY: the caller's promise.
        unsafe {
            self.kit()
                .descriptor
                .set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, grant.once)
        };
        // SAFETY: the state holds the grant until the descriptor no longer has it.
        unsafe {
            self.kit()
                .descriptor
                .set_scratch(&pool.geometry, Some(grant))
        };
        // SAFETY: the caller's promise.
        unsafe { self.kit().descriptor.allow_scratch_until(u64::MAX) };
        Ok(true)
    }

    /// Takes the scratch away from a queue that has not asked, once its dispatches are done with it.
    ///
    /// # Safety
    /// `gpu` and `pool` must be this queue's, whose firmware must have async reclaim.
    unsafe fn reclaim_scratch(
        &self,
        gpu: GpuAgent,
        pool: &ScratchPool,
        larger_than: u64,
    ) -> Result<()> {
        // SAFETY: the scratch goes only once firmware has finished with it.
        let state = unsafe { self.state() };
        let descriptor = &self.kit().descriptor;
        let kept = state
            .scratch
            .is_some_and(|grant| !grant.once && grant.bytes > larger_than);
        // Before its first packet, a queue's last user of scratch cannot be told from that packet.
        let started = descriptor.read_index() > 0;
        let Some(hardware) = state
            .hardware()
            .filter(|_| kept && started && !state.failed)
        else {
            return Ok(());
        };
        // Firmware reads the limit, and writes its own indices, only while off the hardware.
        hardware.update(false, state.priority)?;
        let last_user = descriptor.last_scratch_user(gpu.properties().xccs());
        // SAFETY: the scratch stays until that packet has finished.
        unsafe { descriptor.allow_scratch_until(last_user) };
        hardware.update(true, state.priority)?;
        let (grant, backoff) = (state.scratch, Backoff::start());
        let event = event_for(grant);
        // The monitor needs the lock, and the dispatch may be waiting for a queue that it serves.
        drop(state);
        self.announce(event, HSA_AMD_TOOL_EVENT_SCRATCH_ASYNC_RECLAIM_START);
        loop {
            // SAFETY: the scratch goes only once firmware has finished with it.
            let mut state = unsafe { self.state() };
            let is_replaced =
                state.scratch != grant || descriptor.scratch_allowed_until() != last_user;
            if is_replaced
                || state.failed
                || state.hardware().is_none()
                || gpu.check_running().is_err()
            {
                break;
            }
            if descriptor.read_index() > last_user {
                // SAFETY: firmware that can reclaim passes the last user only once that has finished, as stock
                // relies on too, and asks before another.
                unsafe { self.give_back_scratch(&mut state, pool) };
                break;
            }
            drop(state);
            backoff.pause();
        }
        self.announce(event, HSA_AMD_TOOL_EVENT_SCRATCH_ASYNC_RECLAIM_END);
        Ok(())
    }
}

impl Queues {
    /// Answers a request for scratch, unless it has to wait for another queue to hand some back.
    ///
    /// # Safety
    /// `state` must be the queue's, whose firmware must be waiting on `request`.
    pub(super) unsafe fn serve_scratch(
        &self,
        queue: &AqlQueue,
        state: &mut State,
        request: i64,
    ) -> Result<()> {
        let gpu = self.machine.gpu_at(queue.agent());
        let pool = &self.per_gpu(gpu).scratch;
        let lanes = if request & NEEDS_WAVE32 != 0 { 32 } else { 64 };
        let (packet, demand) = queue
            .waiting_demand(pool, lanes)
            .ok_or(HSA_STATUS_ERROR_INVALID_PACKET_FORMAT)?;
        let event = Event {
            packet,
            ..event_for(None)
        };
        queue.announce(event, HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_START);
        // SAFETY: the caller's promise.
        unsafe { queue.give_back_scratch(state, pool) };
        self.janitor.notice();
        // SAFETY: the caller's promise.
        let taken = unsafe { queue.take_scratch(state, pool, demand) };
        let event = Event {
            packet,
            ..event_for(state.scratch)
        };
        queue.announce(event, HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_END);
        if taken.inspect_err(|_| self.explain_refusal(gpu, demand))? {
            // SAFETY: the descriptor has the new grant.
            unsafe { queue.kit().end_request() };
        } else {
            self.scratch_awaited.store(true, Relaxed);
        }
        Ok(())
    }

    /// # Safety
    /// `state` must be the queue's, whose firmware must have said that it has finished.
    pub(super) unsafe fn end_single_use(&self, queue: &AqlQueue, state: &mut State) {
        // SAFETY: the caller's promise.
        unsafe {
            queue.give_back_scratch(
                state,
                &self.per_gpu(self.machine.gpu_at(queue.agent())).scratch,
            )
        };
        // Firmware watches the property here, and may make its next request as soon as it clears.
        // SAFETY: the descriptor names no scratch.
        unsafe { queue.kit().end_request() };
        // SAFETY: the caller's promise.
        unsafe {
            queue
                .kit()
                .descriptor
                .set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, false)
        };
        self.janitor.notice();
        self.retry_waiting_requests();
    }

    /// Gives a new queue the scratch that its client says it will need, if it may keep that much.
    ///
    /// # Safety
    /// The queue must be on `gpu`, and have had no packet.
    pub(super) unsafe fn provide_scratch(
        &self,
        gpu: GpuAgent,
        queue: &AqlQueue,
        private_bytes: u32,
    ) -> Result<()> {
        let pool = &self.per_gpu(gpu).scratch;
        let demand = pool
            .geometry
            .demand(private_bytes, [u32::MAX, 1, 1], [64, 1, 1], 64);
        if demand.wave_bytes > pool.geometry.most_wave_bytes() {
            self.explain_refusal(gpu, demand);
            return Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        }
        // SAFETY: the caller's promise.
        let mut state = unsafe { queue.state() };
        if demand.device_bytes <= pool.keep_limit.load(Relaxed) {
            // It is only a hint: a dispatch asks again for what it needs.
            // SAFETY: the caller's promise.
            let _ = unsafe { queue.take_scratch(&mut state, pool, demand) };
        }
        if state.scratch.is_some_and(|grant| grant.once) {
            // SAFETY: the caller's promise.
            unsafe { queue.give_back_scratch(&mut state, pool) };
            // SAFETY: the caller's promise.
            unsafe {
                queue
                    .kit()
                    .descriptor
                    .set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, false)
            };
        }
        Ok(())
    }

    fn explain_refusal(&self, gpu: GpuAgent, demand: Demand) {
        let (wave_bytes, node) = (demand.wave_bytes, gpu.agent.node.id);
        let limit = gpu.traits().scratch.most_wave_bytes;
        if wave_bytes > limit {
            log::error!(
                "a kernel needs {wave_bytes} bytes of scratch for each wave, and the limit is {limit}"
            );
        } else {
            let free = self
                .machine
                .driver
                .available_memory(gpu.gpu.device)
                .unwrap_or(0)
                .saturating_sub(self.memory.page_table_room(gpu.agent));
            let (needed, why) = if self.machine.config.no_scratch_reclaim {
                (
                    demand.device_bytes,
                    "; HSA_NO_SCRATCH_RECLAIM makes that enough for the whole GPU",
                )
            } else {
                (demand.dispatch_bytes, "")
            };
            let pool = self
                .per_gpu(gpu)
                .scratch
                .prepare()
                .map_or(0, |range| range.len());
            log::error!(
                "a kernel needs {needed} bytes of scratch, {wave_bytes} for each wave, and node {node} has {free} free and a scratch pool of {pool}{why}"
            );
        }
    }

    /// Takes back the scratch of each queue that keeps more than `larger_than` bytes.
    pub(super) fn reclaim_scratch(&self, gpu: GpuAgent, larger_than: u64) -> Result<()> {
        let pool = &self.per_gpu(gpu).scratch;
        let queues = self
            .monitored_queues()
            .into_iter()
            .filter(|queue| pool.async_reclaim && queue.agent() == gpu.agent.index);
        let reclaimed = queues
            .into_iter()
            // SAFETY: the queue is on this GPU, which has async reclaim.
            .try_for_each(|queue| unsafe { queue.reclaim_scratch(gpu, pool, larger_than) });
        self.janitor.notice();
        reclaimed
    }

    pub fn set_scratch_limit(&self, gpu: GpuAgent, limit: u64) -> Result<()> {
        let pool = &self.per_gpu(gpu).scratch;
        ensure!(
            pool.async_reclaim && limit <= pool.geometry.most_bytes(),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        pool.keep_limit.store(limit, Relaxed);
        self.reclaim_scratch(gpu, limit)
    }

    /// The most scratch that a queue may keep, which only async reclaim lets clients set, and its bound.
    pub fn scratch_limits(&self, gpu: GpuAgent) -> [u64; 2] {
        let pool = &self.per_gpu(gpu).scratch;
        [
            if pool.async_reclaim {
                pool.keep_limit.load(Relaxed)
            } else {
                0
            },
            pool.geometry.most_bytes(),
        ]
    }
}
