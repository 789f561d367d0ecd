//! Queues, and the set-up that a GPU needs before its first.

mod activity;
mod aql;
mod counted;
mod descriptor;
mod faults;
mod in_flight;
mod info;
mod intercept;
mod internal;
mod kit;
mod live;
mod monitor;
mod registry;
mod scratch;
mod sdma;
mod trap_messages;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

pub use activity::socket_prefix;
pub use aql::{AqlQueue, ErrorCallback, NORMAL_PRIORITY, Shape};
pub use counted::descriptor_behind;
use counted::{CountedHandle, SharedQueue};
use descriptor::{Descriptor, Header};
pub use descriptor::{READ_INDEX, WRITE_INDEX};
use foldhash::HashMap;
pub use in_flight::Kernel;
use in_flight::KernelFinder;
use intercept::InterceptQueue;
pub use intercept::write as write_intercepted;
pub use internal::InternalQueue;
use kit::Ring;
pub use live::LiveQueue;
use sdma::SdmaQueue;
use trap_messages::Messages;

use crate::abi::*;
use crate::agent::{Agent, GpuAgent, Machine};
use crate::error::Result;
use crate::gpu::aql::PACKET_BYTES;
use crate::janitor::{Cache, Janitor};
use crate::memory::{Memory, Options, Pool, PoolKind};
use crate::scratch::ScratchPool;
use crate::signal::{Signal, Signals};
use crate::thunk::{Lazy, TrapHandler, lock};

pub const LEAST_PACKETS: u32 = 64;
pub const MOST_PACKETS: u32 = 1 << 17;
const COOPERATIVE_PACKETS: u32 = 1 << 14;

/// A queue whose packets the client consumes itself.
pub struct SoftQueue {
    descriptor: Descriptor,
    ring: Ring,
}

/// Is told the address and agent of each queue that the runtime makes for itself, or from a descriptor.
pub type QueueObserver = Box<dyn Fn(LiveQueue, hsa_agent_t) + Send + Sync>;

#[derive(Clone)]
enum Queue {
    Aql(Arc<AqlQueue>),
    Soft(Arc<SoftQueue>),
    Intercept(Arc<InterceptQueue>),
    Counted(Arc<CountedHandle>),
    Sdma(Arc<SdmaQueue>),
}

impl Queue {
    fn on_gpu(self) -> Option<Arc<AqlQueue>> {
        match self {
            Self::Aql(queue) => Some(queue),
            Self::Intercept(queue) => Some(queue.real.clone()),
            Self::Counted(handle) => Some(handle.real.clone()),
            Self::Soft(_) | Self::Sdma(_) => None,
        }
    }

    /// The descriptor of the queue that consumes the packets.
    fn descriptor(&self) -> &Descriptor {
        match self {
            Self::Aql(queue) => &queue.kit().descriptor,
            Self::Soft(queue) => &queue.descriptor,
            Self::Intercept(queue) => &queue.real.kit().descriptor,
            Self::Counted(handle) => &handle.real.kit().descriptor,
            Self::Sdma(queue) => queue.descriptor(),
        }
    }
}

struct PerGpu {
    scratch: ScratchPool,
    /// Present once the GPU is ready for queues. Only old kernels need the messages.
    trap_handler: Lazy<(TrapHandler, Option<Messages>)>,
    kits: aql::Kits,
    /// The one queue that all of the GPU's cooperative clients share, and how many they are.
    cooperative: Mutex<Option<(Arc<AqlQueue>, usize)>>,
    counted: Mutex<Vec<SharedQueue>>,
    /// How many SDMA queues have been given an engine in turn.
    engine_turn: AtomicU32,
    /// The address and reasons of the GPU's memory fault, after which it runs nothing.
    fault: OnceLock<(u64, u32)>,
}

pub struct Queues {
    this: Weak<Self>,
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    signals: Arc<Signals>,
    janitor: Arc<Janitor>,
    pub faults: faults::Faults,
    find_kernel: KernelFinder,
    pub internal_observer: OnceLock<QueueObserver>,
    clients: registry::Registry,
    /// All AQL queues, the runtime's own included, by address.
    monitored: Mutex<HashMap<usize, Arc<AqlQueue>>>,
    scratch_awaited: AtomicBool,
    /// The GPUs may be a later runtime's by now.
    has_stopped: AtomicBool,
    per_gpu: Box<[OnceLock<Box<PerGpu>>]>,
    monitor: Lazy<Arc<monitor::Monitor>>,
}

impl Queues {
    /// # Safety
    /// No other may have queues until this is stopped, since the kernel has one scratch base for each GPU.
    /// Once it has had a queue, it must be stopped before it is dropped.
    pub unsafe fn new(
        machine: Arc<Machine>,
        memory: Arc<Memory>,
        signals: Arc<Signals>,
        janitor: Arc<Janitor>,
        find_kernel: KernelFinder,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            janitor.look_after(this.clone());
            Self {
                this: this.clone(),
                faults: faults::Faults::new(machine.clone(), memory.clone()),
                per_gpu: machine.agents.iter().map(|_| OnceLock::new()).collect(),
                machine,
                memory,
                signals,
                janitor,
                find_kernel,
                internal_observer: OnceLock::new(),
                clients: Default::default(),
                monitored: Mutex::default(),
                scratch_awaited: false.into(),
                has_stopped: false.into(),
                monitor: Lazy::new(),
            }
        })
    }

    fn per_gpu(&self, gpu: GpuAgent) -> &PerGpu {
        self.per_gpu[gpu.agent.index].get_or_init(|| {
            Box::new(PerGpu {
                // SAFETY: it lasts as long as these queues, and there are no others.
                scratch: unsafe { ScratchPool::new(&self.machine, gpu) },
                trap_handler: Lazy::new(),
                kits: Default::default(),
                cooperative: Mutex::default(),
                counted: Mutex::default(),
                engine_turn: 0.into(),
                fault: OnceLock::new(),
            })
        })
    }

    /// Does all that must come before a GPU's first queue of any kind.
    pub fn prepare(&self, gpu: GpuAgent) -> Result<()> {
        self.activate(gpu).map(drop)
    }

    fn activate(&self, gpu: GpuAgent) -> Result<&PerGpu> {
        let (per_gpu, driver) = (self.per_gpu(gpu), self.machine.driver);
        per_gpu.trap_handler.get_or_try_init(|| -> Result<_> {
            ensure!(
                !self.has_stopped.load(Relaxed),
                HSA_STATUS_ERROR_NOT_INITIALIZED
            );
            let monitor = self.monitor()?;
            driver.activate(gpu.gpu.device)?;
            per_gpu.scratch.prepare()?;
            let messages = (!driver.has_queue_exceptions()).then(|| {
                let pool = Pool {
                    owner: self.machine.nearest_cpu(gpu.agent),
                    kind: PoolKind::Kernarg,
                };
                self.memory
                    .whole_buffer(pool, Options::empty(), Messages::BYTES)
            });
            let messages = messages
                .transpose()?
                .map(|buffer| Messages::new(buffer, &monitor.queue_event));
            let code = gpu.traits().code.trap_handler;
            let buffer = self.firmware_buffer(gpu, code.len())?;
            buffer.write(0, code);
            let data = messages.as_ref().map_or(0, Messages::address);
            // SAFETY: the code is our own for this GPU, and is dropped before the messages.
            let handler = unsafe { TrapHandler::install(driver, gpu.gpu.device, buffer, data) }?;
            Ok((handler, messages))
        })?;
        Ok(per_gpu)
    }

    /// The exceptions that an old kernel has not told the queue of.
    fn take_trap_message(&self, queue: &AqlQueue) -> i64 {
        let handler = self
            .per_gpu(self.machine.gpu_at(queue.agent()))
            .trap_handler
            .get();
        handler
            .and_then(|(_, messages)| messages.as_ref())
            // A destroyed queue's doorbell may be another's already.
            .filter(|_| queue.is_on_hardware())
            .map_or(0, |messages| messages.take(queue.doorbell_address()))
    }

    fn monitored_queues(&self) -> Vec<Arc<AqlQueue>> {
        lock(&self.monitored).values().cloned().collect()
    }

    /// Returns the new queue's address. `private_bytes` is the scratch that each thread is expected to need.
    pub fn create(
        &self,
        gpu: GpuAgent,
        shape: Shape,
        private_bytes: Option<u32>,
        callback: Option<ErrorCallback>,
    ) -> Result<usize> {
        let queue = self.open(gpu, shape, callback)?;
        if let Some(bytes) = private_bytes {
            // SAFETY: the queue is new.
            unsafe { self.provide_scratch(gpu, &queue, bytes) }
                // SAFETY: no one has been given it.
                .inspect_err(|_| unsafe { self.close(&queue) })?;
        }
        Ok(self.publish(queue.address(), Queue::Aql(queue)))
    }

    pub fn share_cooperative(&self, gpu: GpuAgent) -> Result<usize> {
        ensure!(
            gpu.properties().num_gws > 0,
            HSA_STATUS_ERROR_INVALID_QUEUE_CREATION
        );
        let mut shared = lock(&self.per_gpu(gpu).cooperative);
        if let Some((queue, clients)) = &mut *shared {
            *clients += 1;
            return Ok(queue.address());
        }
        let queue = self.open(gpu, Shape::of(COOPERATIVE_PACKETS), None)?;
        // SAFETY: the scratch stays as it is.
        let mut state = unsafe { queue.state() };
        state.cooperative = true;
        let claimed = state
            .hardware()
            .map_or(Ok(()), |hardware| hardware.claim_global_wave_sync());
        drop(state);
        // SAFETY: no one has been given it.
        claimed.inspect_err(|_| unsafe { self.close(&queue) })?;
        // SAFETY: no one has been given it.
        unsafe {
            queue
                .kit()
                .descriptor
                .set_kind(HSA_QUEUE_TYPE_COOPERATIVE.0)
        };
        *shared = Some((queue.clone(), 1));
        Ok(self.publish(queue.address(), Queue::Aql(queue)))
    }

    /// # Safety
    /// `doorbell` must last while anyone uses the queue.
    pub unsafe fn create_soft(
        &self,
        pool: Pool,
        packets: u32,
        kind: u32,
        features: u32,
        doorbell: &Signal,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        let queue = unsafe { self.new_soft(pool, packets, kind, features, doorbell) }?;
        Ok(self.publish(queue.descriptor.address(), Queue::Soft(Arc::new(queue))))
    }

    /// # Safety
    /// As for [`Self::create_soft`].
    unsafe fn new_soft(
        &self,
        pool: Pool,
        packets: u32,
        kind: u32,
        features: u32,
        doorbell: &Signal,
    ) -> Result<SoftQueue> {
        let in_vram = !pool.is_host();
        let reachable = pool.owner.as_gpu().is_none_or(GpuAgent::has_large_bar);
        let len = packets as usize * PACKET_BYTES;
        ensure!(
            reachable && len <= pool.largest_allocation(&self.machine),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES
        );
        let ring = Ring::new(
            self.memory.whole_buffer(pool, Options::empty(), len)?,
            packets,
            in_vram,
        );
        let descriptor = Descriptor::new(self.memory.whole_buffer(
            pool,
            Options::empty(),
            size_of::<amd_queue_v2_t>(),
        )?);
        // SAFETY: the ring is new.
        unsafe { ring.clear() };
        // SAFETY: the queue is new and owns the ring, and the doorbell is for its maker to keep.
        unsafe {
            descriptor.reset(&Header {
                kind,
                features,
                ring: ring.address(),
                packets,
                doorbell: doorbell.handle(),
            })
        };
        Ok(SoftQueue { descriptor, ring })
    }

    /// Tells the tool that has asked of a queue that `hsa_queue_create` did not make.
    pub fn announce(&self, address: usize, gpu: GpuAgent) -> Result<()> {
        self.tell_observer(self.get(address)?.descriptor(), gpu);
        Ok(())
    }

    fn tell_observer(&self, descriptor: &Descriptor, gpu: GpuAgent) {
        if let Some(observer) = self.internal_observer.get() {
            observer(LiveQueue::of(descriptor), gpu.agent.handle());
        }
    }

    fn publish(&self, address: usize, queue: Queue) -> usize {
        self.clients.insert(address, queue);
        address
    }

    fn get(&self, address: usize) -> Result<Queue> {
        self.clients
            .get(address)
            .ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)
    }

    /// A client's queue on a GPU.
    pub fn aql(&self, address: usize) -> Result<(Arc<AqlQueue>, GpuAgent<'_>)> {
        let queue = self
            .get(address)?
            .on_gpu()
            .ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)?;
        let gpu = self.machine.gpu_at(queue.agent());
        Ok((queue, gpu))
    }

    /// As [`Self::aql`], for a change that would surprise the other holders of a counted queue.
    pub fn unshared(&self, address: usize) -> Result<(Arc<AqlQueue>, GpuAgent<'_>)> {
        ensure!(
            !matches!(self.get(address)?, Queue::Counted(_)),
            HSA_STATUS_ERROR_INVALID_QUEUE,
            "the priority and CU mask of a counted queue cannot be changed"
        );
        self.aql(address)
    }

    /// # Safety
    /// No kernel may ring its doorbell again, nor a thread be ringing it, since another queue may get it.
    pub unsafe fn inactivate(&self, address: usize) -> Result<()> {
        // An interceptor's own thread has the lock already, and so is the only one that could ring.
        if let Some(front) = self
            .intercept_queue(address)
            .ok()
            .filter(|it| !it.is_passing_here())
        {
            front.close();
        }
        match self.get(address)? {
            // SAFETY: the caller's promise.
            Queue::Sdma(queue) => unsafe { queue.inactivate() },
            // SAFETY: the caller's promise.
            other => other
                .on_gpu()
                .iter()
                .for_each(|queue| unsafe { queue.inactivate() }),
        }
        Ok(())
    }

    pub fn set_profiling(&self, address: usize, on: bool) -> Result<()> {
        let queue = self.get(address)?;
        if let Some(queue) = queue.clone().on_gpu() {
            return queue.set_profiling(on);
        }
        let descriptor = queue.descriptor();
        descriptor.set_profiling(on);
        Ok(())
    }

    /// # Safety
    /// The client must have finished with the queue.
    pub unsafe fn destroy(&self, address: usize) -> Result<()> {
        if let Queue::Counted(_) = self.get(address)? {
            // SAFETY: the caller's promise.
            return unsafe { self.release_counted(address) };
        }
        if let Ok(front) = self.intercept_queue(address) {
            front.close();
            // SAFETY: the caller's promise.
            let destroyed = unsafe { self.destroy(front.real.address()) };
            // SAFETY: the caller's promise.
            unsafe { self.clients.remove(address) };
            return destroyed;
        }
        // The last cooperative client holds this to the end, since a GPU has one such queue at most.
        let mut _cooperative = None;
        if let Ok((queue, gpu)) = self.aql(address) {
            let mut shared = lock(&self.per_gpu(gpu).cooperative);
            if let Some((_, clients)) = shared
                .as_mut()
                .filter(|(shared, _)| Arc::ptr_eq(shared, &queue))
            {
                *clients -= 1;
                if *clients > 0 {
                    return Ok(());
                }
                *shared = None;
                _cooperative = Some(shared);
            }
        }
        // SAFETY: the caller's promise.
        let queue =
            unsafe { self.clients.remove(address) }.ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)?;
        if let Queue::Aql(queue) = queue {
            // SAFETY: the caller's promise, and it was removed just now.
            unsafe { self.close(&queue) };
        }
        Ok(())
    }

    /// Calls `count` with the bytes of VRAM that no queue is using, none of which is released meanwhile.
    pub fn counting_cache<T>(&self, gpu: GpuAgent, count: impl FnOnce(usize) -> T) -> T {
        self.per_gpu(gpu).scratch.counting_cache(count)
    }

    /// Takes every queue off the hardware, so that what they use can be freed in any order.
    ///
    /// # Safety
    /// Clients must have finished with their queues.
    pub unsafe fn stop(&self) {
        self.has_stopped.store(true, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.stop_monitor() };
        self.monitored_queues()
            .iter()
            // SAFETY: the caller's promise.
            .for_each(|queue| unsafe { queue.inactivate() });
        let sdma = self.clients.select(|_, queue| match queue {
            Queue::Sdma(queue) => Some(queue.clone()),
            _ => None,
        });
        // SAFETY: the caller's promise.
        sdma.iter().for_each(|queue| unsafe { queue.inactivate() });
    }
}

/// Kits and scratch are released under their locks, so that a thread which is short waits for that.
impl Cache for Queues {
    fn release_unused(&self) -> bool {
        let mut left = false;
        for per_gpu in self.per_gpu.iter().filter_map(OnceLock::get) {
            left |= per_gpu.scratch.release_unused();
            left |= per_gpu.kits.release_unused();
        }
        left
    }

    fn release_all(&self, short: &Agent) {
        if let Some(gpu) = short.as_gpu() {
            // A queue that cannot be reclaimed from has been logged, and simply keeps its scratch.
            let _ = self.reclaim_scratch(gpu, 0);
        }
        for per_gpu in self.per_gpu.iter().filter_map(OnceLock::get) {
            per_gpu.kits.release_all();
            per_gpu.scratch.release_cache();
        }
    }
}
