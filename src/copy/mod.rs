//! Copying memory, by SDMA engines, by kernels and by the CPU.

mod batch;
mod blocking;
mod circle;
mod gang;
mod held;
mod host;
mod policy;
mod ring;
mod route;
mod rows;
mod shader;
mod stream;
mod texels;
mod transfer;
mod wipe;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak};

pub use batch::{Operation, Piece};
use policy::{INBOUND, OUTBOUND, PeerRoute, Policy, SHADER};
use ring::{MOST_WORDS, SdmaRing};
pub use route::Ends;
use rows::Rows;
use shader::{Kernels, Work};
pub use texels::{Axes, Pitched, Surface, TexelBox, Texels};
pub use transfer::Transfer;

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::error::Result;
use crate::gpu::rect::{Rect, TILE_WORDS, Tile};
use crate::gpu::sdma::{Encoder, LINEAR_COPY_WORDS, SignalWord};
use crate::memory::Memory;
use crate::queue::{InternalQueue, Queues};
use crate::signal::{Signal, Signals};
use crate::thunk::Lazy;

/// A copy starts when all its dependencies are zero, and ends by decrementing its completion signal.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub dependencies: &'a [&'a Signal],
    pub completion: &'a Signal,
}

/// Which of a GPU's internal queues runs a kernel. They are stock's, since a copy that waits for a
/// signal holds up all that is behind it.
#[derive(Clone, Copy)]
enum Lane {
    Usual,
    /// Asynchronous copies from the host.
    Inbound,
    Images,
}

/// One GPU's means of copying, each made when it is first used.
struct Engines {
    policy: Policy,
    has_atomics: bool,
    /// By slot. One without a ring copies by kernel.
    rings: Box<[OnceLock<Option<Arc<SdmaRing>>>]>,
    /// By lane.
    queues: [Lazy<InternalQueue>; 3],
    /// A copy that depends on a signal has gone to the usual lane.
    has_had_dependencies: RwLock<bool>,
    kernels: Lazy<Kernels>,
    /// By agent.
    routes: Box<[OnceLock<PeerRoute>]>,
    xgmi_peers: AtomicUsize,
    /// How many blocks have been freed that needed a wipe, while there was no ring for it.
    wipes_missed: AtomicUsize,
    gang_signals: gang::GangSignals,
}

pub struct Copies {
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    signals: Arc<Signals>,
    queues: Arc<Queues>,
    engines: Box<[OnceLock<Box<Engines>>]>,
    pub host: host::HostCopies,
    profiling: AtomicBool,
}

impl Copies {
    /// # Safety
    /// It must be the only one of its start-up, and be given that start-up's parts.
    /// It must last until the caches have stopped, since blocks are wiped on its rings.
    pub unsafe fn new(
        machine: Arc<Machine>,
        memory: Arc<Memory>,
        signals: Arc<Signals>,
        queues: Arc<Queues>,
    ) -> Arc<Self> {
        let engines = machine.agents.iter().map(|_| OnceLock::new()).collect();
        Arc::new_cyclic(|this: &Weak<Self>| {
            memory.wipe_with(this.clone());
            Self {
                machine,
                memory,
                signals,
                queues,
                engines,
                host: Default::default(),
                profiling: false.into(),
            }
        })
    }

    #[inline]
    fn engines(&self, gpu: GpuAgent) -> &Engines {
        self.engines[gpu.agent.index].get_or_init(|| {
            let policy = Policy::new(
                gpu.traits(),
                gpu.properties(),
                self.machine.driver.is_at_least(17),
                &self.machine.config,
            );
            Box::new(Engines {
                policy,
                has_atomics: self.machine.has_host_atomics(gpu),
                rings: (0..policy.slots()).map(|_| OnceLock::new()).collect(),
                queues: Default::default(),
                has_had_dependencies: false.into(),
                kernels: Lazy::new(),
                routes: self
                    .machine
                    .agents
                    .iter()
                    .map(|_| OnceLock::new())
                    .collect(),
                xgmi_peers: 0.into(),
                wipes_missed: 0.into(),
                gang_signals: Default::default(),
            })
        })
    }

    #[inline]
    fn ring(&self, gpu: GpuAgent, slot: usize) -> Option<&Arc<SdmaRing>> {
        let engines = self.engines(gpu);
        let create = || {
            if slot == SHADER || !engines.policy.use_sdma {
                return None;
            }
            self.new_ring(gpu, slot)
                .inspect_err(|_| {
                    log::warn!(
                        "node {} has no SDMA queue to spare, so kernels will copy",
                        gpu.agent.node.id
                    )
                })
                .ok()
        };
        engines.rings[slot].get_or_init(create).as_ref()
    }

    #[cold]
    fn new_ring(&self, gpu: GpuAgent, slot: usize) -> Result<Arc<SdmaRing>> {
        let policy = &self.engines(gpu).policy;
        if slot == OUTBOUND && policy.inbound_comes_first() {
            self.ring(gpu, INBOUND);
        }
        SdmaRing::new(&self.machine, &self.queues, gpu, policy.queue_for(slot)).map(Arc::new)
    }

    fn internal_queue(&self, gpu: GpuAgent, lane: Lane) -> Result<&InternalQueue> {
        self.engines(gpu).queues[lane as usize].get_or_try_init(|| {
            let queue = InternalQueue::new(&self.queues, gpu)?;
            queue.set_profiling(self.profiling.load(SeqCst))?;
            Ok(queue)
        })
    }

    /// # Safety
    /// The signals must live until the work has completed.
    unsafe fn run_kernel(
        &self,
        gpu: GpuAgent,
        lane: Lane,
        work: Work,
        dependencies: &[&Signal],
        completion: &Signal,
    ) -> Result<()> {
        let may_hold_up = matches!(lane, Lane::Usual) && !dependencies.is_empty();
        if may_hold_up && self.unhindered(gpu).is_some() {
            let flag = self.engines(gpu).has_had_dependencies.write();
            *flag.unwrap_or_else(PoisonError::into_inner) = true;
        }
        // SAFETY: the kernels go only with this queue, and the caller vouches for the signals.
        unsafe {
            self.kernels(gpu)?.run(
                gpu,
                self.internal_queue(gpu, lane)?,
                work,
                dependencies,
                completion,
            )
        }
    }

    /// While this is held, no blocking copy by `gpu` is held up until a client changes a signal.
    /// There is none once that may happen.
    pub fn unhindered(&self, gpu: GpuAgent) -> Option<RwLockReadGuard<'_, bool>> {
        let flag = self.engines(gpu).has_had_dependencies.read();
        Some(flag.unwrap_or_else(PoisonError::into_inner)).filter(|has_had| !**has_had)
    }

    fn kernels(&self, gpu: GpuAgent) -> Result<&Kernels> {
        self.engines(gpu)
            .kernels
            .get_or_try_init(|| Kernels::load(&self.queues, gpu))
    }

    /// Makes what copies to, from and within the GPU would make when they first need it.
    pub fn preload(&self, gpu: GpuAgent) -> Result<()> {
        self.kernels(gpu)?;
        self.internal_queue(gpu, Lane::Usual)?;
        self.ring(gpu, OUTBOUND);
        if self.ring(gpu, INBOUND).is_none() {
            self.internal_queue(gpu, Lane::Inbound)?;
        }
        Ok(())
    }

    /// Queues go on timing once they have begun, since HIP turns this off as soon as it has submitted
    /// a copy, which may not have run yet.
    pub fn set_profiling(&self, on: bool) -> Result<()> {
        self.profiling.store(on, SeqCst);
        if !on {
            return Ok(());
        }
        let queues = self
            .engines
            .iter()
            .filter_map(OnceLock::get)
            .flat_map(|engines| &engines.queues);
        queues
            .filter_map(Lazy::get)
            .try_for_each(|queue| queue.set_profiling(true))
    }

    /// Starts a copy on the engine that suits it.
    ///
    /// # Safety
    /// The order's signals must live until the copy has completed.
    #[inline]
    pub unsafe fn submit(&self, ends: Ends, transfer: Transfer, order: Order) -> Result<()> {
        let ends = self.with_real_owners(self.oriented(ends), transfer);
        let Some((gpu, direction)) = self.direction(ends) else {
            let timed_by = self
                .profiling
                .load(Relaxed)
                .then_some(ends.destination.index);
            return self.submit_on_host(transfer, order, timed_by);
        };
        match self.engines(gpu).policy.choose(direction, transfer.len()) {
            // SAFETY: the caller's promise.
            slots if slots.len() > 1 => unsafe { self.submit_to_gang(gpu, slots, transfer, order) },
            // SAFETY: the caller's promise.
            slots => unsafe { self.submit_to_slot(gpu, slots.start, transfer, order) },
        }
    }

    /// # Safety
    /// As for [`Self::submit`].
    pub unsafe fn submit_on_engine(
        &self,
        ends: Ends,
        transfer: Transfer,
        order: Order,
        engine: u32,
        force_sdma: bool,
    ) -> Result<()> {
        let (gpu, direction) = self
            .direction(self.oriented(ends))
            .ok_or(HSA_STATUS_ERROR)?;
        let slot = self
            .engines(gpu)
            .policy
            .slot_for(direction, engine, force_sdma);
        // SAFETY: the caller's promise.
        unsafe {
            self.submit_to_slot(
                gpu,
                slot.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?,
                transfer,
                order,
            )
        }
    }

    /// # Safety
    /// As for [`Self::submit`].
    #[inline]
    unsafe fn submit_to_slot(
        &self,
        gpu: GpuAgent,
        slot: usize,
        transfer: Transfer,
        order: Order,
    ) -> Result<()> {
        if let Some(ring) = self.ring(gpu, slot) {
            // SAFETY: the caller's promise.
            return unsafe { self.submit_linear(gpu, ring, transfer, order, &[]) };
        }
        if self.profiling.load(Relaxed) {
            order.completion.time_copy(gpu.agent.index);
        }
        let lane = if slot == INBOUND {
            Lane::Inbound
        } else {
            Lane::Usual
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.run_kernel(
                gpu,
                lane,
                transfer.into(),
                order.dependencies,
                order.completion,
            )
        }
    }

    /// # Safety
    /// As for [`Self::submit`], of the followers too.
    #[inline]
    unsafe fn submit_linear(
        &self,
        gpu: GpuAgent,
        ring: &Arc<SdmaRing>,
        transfer: Transfer,
        order: Order,
        followers: &[&Signal],
    ) -> Result<()> {
        let most = ring.dialect.most_bytes_per_copy * (MOST_WORDS / LINEAR_COPY_WORDS);
        ensure!(
            transfer.len() <= most,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "one copy moves at most {most} bytes"
        );
        let copy = |encoder: &mut Encoder| {
            encoder.copy(transfer.destination(), transfer.source(), transfer.len())
        };
        // SAFETY: the transfer vouches for its ranges, and the caller for the signals.
        unsafe { self.submit_packets(gpu, ring, order, followers, copy) }
    }

    /// Surrounds a copy's own packets with its waits, cache operations, timestamps and completion.
    ///
    /// # Safety
    /// As for [`SdmaRing::submit`], of the packets that `copy` makes, and [`Self::submit_linear`].
    #[inline]
    unsafe fn submit_packets(
        &self,
        gpu: GpuAgent,
        ring: &Arc<SdmaRing>,
        order: Order,
        followers: &[&Signal],
        copy: impl FnOnce(&mut Encoder),
    ) -> Result<()> {
        let completion = order.completion;
        let ticks = self.profiling.load(Relaxed).then(|| {
            completion
                .time_copy(gpu.agent.index)
                .map(|tick| tick.as_ptr() as usize)
        });
        let packets = |encoder: &mut Encoder| {
            ticks.inspect(|[start, _]| encoder.timestamp(*start));
            encoder.acquire();
            copy(encoder);
            encoder.release();
            for follower in followers {
                encoder.poll(follower.value_address(), 1);
                encoder.decrement(SignalWord {
                    address: follower.value_address(),
                    value: 1,
                });
            }
            ticks.inspect(|[_, end]| encoder.timestamp(*end));
            encoder.decrement(completion.word());
            completion
                .interrupt()
                .inspect(|(mailbox, event)| encoder.interrupt(*mailbox, *event));
        };
        if !gpu.traits().sdma.polls_reliably && !order.dependencies.is_empty() {
            // SAFETY: the caller's promise, and the other packets touch only signals.
            return unsafe { self.submit_after(order.dependencies, gpu, ring, packets) };
        }
        let after_waits = |encoder: &mut Encoder| {
            order
                .dependencies
                .iter()
                .for_each(|signal| encoder.wait_for_zero(signal.word()));
            packets(encoder)
        };
        // SAFETY: as above.
        unsafe { ring.submit(gpu, after_waits) }
    }

    /// # Safety
    /// As for [`Self::submit`], and for [`Transfer::new`] of the rows of both sides.
    pub unsafe fn submit_rect(
        &self,
        gpu: GpuAgent,
        from_host: bool,
        rect: &Rect,
        order: Order,
    ) -> Result<()> {
        let ring = self
            .ring(gpu, if from_host { INBOUND } else { OUTBOUND })
            .ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        let tiles = tiles_of(gpu, rect)?;
        let copy = |encoder: &mut Encoder| tiles.iter().for_each(|tile| encoder.copy_tile(tile));
        // SAFETY: the caller's promise.
        unsafe { self.submit_packets(gpu, ring, order, &[], copy) }
    }
}

/// Clients try an engine first, and fall back on a kernel of their own.
fn tiles_of(gpu: GpuAgent, rect: &Rect) -> Result<Vec<Tile>> {
    rect.tiles(gpu.traits(), MOST_WORDS / TILE_WORDS)
        .map_err(|reason| {
            log::info!("a rectangular copy is refused: {reason}");
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        })
}
