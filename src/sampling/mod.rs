//! PC sampling: the kernel traps waves, our handler records them, and a thread hands them to the client.

mod ring;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ring::{Ring, Sample, TIMESTAMP};
use zerocopy::IntoBytes;

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::copy::Copies;
use crate::coredump;
use crate::error::Result;
use crate::memory::Memory;
use crate::queue::Queues;
use crate::thunk::uapi::dkms::SampleFormat;
use crate::thunk::{self, SamplingSession, TrapHandler, lock};
use crate::worker::Worker;

const POLL: Duration = Duration::from_millis(4);
/// Enough for 16 million samples a second, whatever the size of the client's buffer.
const LEAST_RING_BYTES: usize = 4 << 20;
const METHODS: usize = 2;

/// Takes the bytes of some samples, and the number that were lost before them.
pub type Consumer = Box<dyn Fn(&[u8], usize) + Send>;

pub struct Request {
    pub method: hsa_ven_amd_pcs_method_kind_t,
    pub units: hsa_ven_amd_pcs_units_t,
    pub interval: usize,
    pub buffer_size: usize,
    /// The kernel's session, if the client has made it.
    pub kernel_id: Option<u32>,
    pub consumer: Consumer,
}

struct Collector {
    machine: Arc<Machine>,
    gpu: usize,
    ring: Ring,
    waiting: Vec<Sample>,
    /// The samples in a full buffer of the client's.
    batch: usize,
    consumer: Consumer,
}

impl Collector {
    /// Hands over the full buffers, and with `all` the rest too.
    fn deliver(&mut self, all: bool) -> Result<()> {
        let gpu = self.machine.gpu_at(self.gpu);
        for mut sample in self.ring.drain() {
            [sample[TIMESTAMP]] = self.machine.to_system_ticks(gpu, [sample[TIMESTAMP]])?;
            self.waiting.push(sample);
        }
        let kept = if all {
            0
        } else {
            self.waiting.len() % self.batch
        };
        let due = self.waiting.len() - kept;
        for samples in self.waiting[..due].chunks(self.batch) {
            (self.consumer)(samples.as_bytes(), self.ring.take_lost());
        }
        self.waiting.drain(..due);
        Ok(())
    }
}

/// A thread that delivers samples until this is dropped.
struct Delivery {
    _stop: Sender<()>,
    _thread: Worker,
}

/// A method's place in the table after the handler's code, which holds a ring's address until dropped.
struct Slot {
    handler: Arc<TrapHandler>,
    offset: usize,
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: zero is no ring.
        unsafe { self.handler.word(self.offset) }.store(0, Release);
    }
}

/// The fields are in the order in which they have to go.
struct Session {
    kernel: SamplingSession,
    delivery: Option<Delivery>,
    _slot: Slot,
    collector: Arc<Mutex<Collector>>,
    _no_dumps: coredump::Hindrance,
}

#[derive(Default)]
struct State {
    sessions: BTreeMap<u64, Session>,
    last_handle: u64,
    /// By agent. Each stays installed, since a wave may be in it at any time.
    handlers: BTreeMap<usize, Arc<TrapHandler>>,
}

pub struct Sampling {
    state: Mutex<State>,
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    queues: Arc<Queues>,
    copies: Arc<Copies>,
}

fn refused(error: thunk::Error) -> hsa_status_t {
    match error.errno() {
        Some(libc::EBUSY) => explained!(
            HSA_STATUS_ERROR_RESOURCE_BUSY,
            "cannot sample PCs while a debugger is attached"
        ),
        _ => explained!(HSA_STATUS_ERROR, "cannot sample PCs: {error}"),
    }
}

impl Sampling {
    /// # Safety
    /// There must be no other, and `queues` must be stopped before this is dropped, since waves run its
    /// code.
    pub unsafe fn new(
        memory: Arc<Memory>,
        queues: Arc<Queues>,
        copies: Arc<Copies>,
        machine: Arc<Machine>,
    ) -> Self {
        Self {
            state: Mutex::default(),
            machine,
            memory,
            queues,
            copies,
        }
    }

    pub fn configurations(&self, gpu: GpuAgent) -> Result<Vec<hsa_ven_amd_pcs_configuration_t>> {
        // Profilers ask every GPU, so one that cannot sample is no cause for a warning.
        let formats = self.machine.driver.sample_formats(gpu.gpu.device);
        let formats = formats.map_err(|error| match error.errno() {
            Some(libc::EBUSY) => refused(error),
            _ => {
                log::info!("node {} cannot sample PCs: {error}", gpu.agent.node.id);
                HSA_STATUS_ERROR
            }
        })?;
        let convert = |format: SampleFormat| {
            // The kernel numbers methods from one.
            let method = hsa_ven_amd_pcs_method_kind_t(format.method.wrapping_sub(1));
            let units = hsa_ven_amd_pcs_units_t(format.units);
            (method.name().and(units.name())).map(|_| hsa_ven_amd_pcs_configuration_t {
                method,
                units,
                min_interval: format.interval_min as usize,
                max_interval: format.interval_max as usize,
                flags: format.flags,
            })
        };
        Ok(formats.into_iter().filter_map(convert).collect())
    }

    /// # Safety
    /// The result must be kept for as long as this lasts.
    unsafe fn install_handler(&self, gpu: GpuAgent) -> Result<Arc<TrapHandler>> {
        let code = gpu.traits().code.sampling_handler.ok_or(HSA_STATUS_ERROR)?;
        // The usual handler would otherwise replace this one at the GPU's first queue.
        self.queues.prepare(gpu)?;
        let size = code.len() + METHODS * size_of::<u64>();
        let buffer = self.queues.firmware_buffer(gpu, size)?;
        buffer.write(0, code);
        self.copies
            .invalidate_code(gpu, buffer.address(), code.len(), false)?;
        // SAFETY: the code is our own for this GPU, it finds its rings in its own buffer, and the caller keeps it.
        let handler =
            unsafe { TrapHandler::install(self.machine.driver, gpu.gpu.device, buffer, 0) }?;
        Ok(Arc::new(handler))
    }

    /// # Safety
    /// A `kernel_id` must name the GPU's session of that method.
    pub unsafe fn create(&self, gpu: GpuAgent, request: Request) -> Result<u64> {
        let (method, buffer_size) = (request.method.0 as usize, request.buffer_size);
        ensure!(
            method < METHODS && request.interval > 0,
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        ensure!(
            buffer_size > 0 && buffer_size.is_multiple_of(2 * size_of::<Sample>()),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a buffer for PC samples is a multiple of 128 bytes, which {buffer_size} is not"
        );
        let (driver, device) = (self.machine.driver, gpu.gpu.device);
        let code = gpu.traits().code.sampling_handler;
        let code = code.filter(|_| driver.has_queue_exceptions());
        let code = code.ok_or_else(|| {
            explained!(
                HSA_STATUS_ERROR,
                "{} cannot sample PCs here",
                gpu.agent.name()
            )
        })?;
        let offset = code.len() + method * size_of::<u64>();
        let mut state = lock(&self.state);
        let installed = state.handlers.get(&gpu.agent.index).cloned();
        // SAFETY: nothing is stored.
        let is_free =
            |handler: &Arc<TrapHandler>| unsafe { handler.word(offset) }.load(Relaxed) == 0;
        ensure!(
            installed.as_ref().is_none_or(is_free),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "node {} already has a session of this sampling method",
            gpu.agent.node.id
        );
        let format = SampleFormat {
            interval: request.interval as u64,
            method: request.method.0 + 1,
            units: request.units.0,
            ..Default::default()
        };
        let created = request
            .kernel_id
            .is_none()
            .then(|| SamplingSession::new(driver, device, format));
        let created = created.transpose().map_err(refused)?;
        // SAFETY: the state keeps it from here on.
        let handler = installed.map_or_else(|| unsafe { self.install_handler(gpu) }, Ok)?;
        state.handlers.insert(gpu.agent.index, handler.clone());
        let most = self.machine.config.most_sample_bytes as usize;
        let bytes = buffer_size
            .saturating_mul(2)
            .max(LEAST_RING_BYTES)
            .min(most);
        let ring = Ring::new((&self.machine, &self.memory, &self.copies), gpu, bytes)?;
        // SAFETY: this is the method's place for a ring, and the slot clears it before the ring goes.
        unsafe { handler.word(offset) }.store(ring.address() as u64, Release);
        // SAFETY: the caller's promise.
        let adopt =
            || unsafe { SamplingSession::adopt(driver, device, request.kernel_id.unwrap_or(0)) };
        let session = Session {
            // A client's session is taken over only once nothing can fail.
            kernel: created.unwrap_or_else(adopt),
            delivery: None,
            _slot: Slot { handler, offset },
            collector: Arc::new(Mutex::new(Collector {
                machine: self.machine.clone(),
                gpu: gpu.agent.index,
                ring,
                waiting: Vec::new(),
                batch: buffer_size / size_of::<Sample>(),
                consumer: request.consumer,
            })),
            _no_dumps: coredump::Hindrance::new(),
        };
        state.last_handle += 1;
        let handle = state.last_handle;
        state.sessions.insert(handle, session);
        Ok(handle)
    }

    /// What this returns is dropped outside the lock, so it may wait for a callback that calls in.
    fn with<T>(&self, handle: u64, change: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut state = lock(&self.state);
        let session = state.sessions.get_mut(&handle);
        change(session.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?)
    }

    pub fn start(&self, handle: u64) -> Result<()> {
        self.with(handle, |session| {
            // SAFETY: a session stops before its ring goes.
            unsafe { session.kernel.set_running(true) }.map_err(refused)?;
            if session.delivery.is_some() {
                return Ok(());
            }
            let (collector, (stop, stopped)) = (session.collector.clone(), mpsc::channel());
            let thread = Worker::spawn("rocr-samples", &self.machine.config, move || {
                while stopped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                    // Whatever failed has been logged.
                    let _ = lock(&collector).deliver(false);
                }
            });
            // SAFETY: it stops the session.
            let thread =
                thread.inspect_err(|_| drop(unsafe { session.kernel.set_running(false) }))?;
            session.delivery = Some(Delivery {
                _stop: stop,
                _thread: thread,
            });
            Ok(())
        })
    }

    pub fn stop(&self, handle: u64) -> Result<()> {
        let delivery = self.with(handle, |session| {
            if session.delivery.is_some() {
                // SAFETY: it stops the session.
                unsafe { session.kernel.set_running(false) }.map_err(refused)?;
            }
            Ok(session.delivery.take())
        });
        delivery.map(drop)
    }

    pub fn flush(&self, handle: u64) -> Result<()> {
        let collector = self.with(handle, |session| Ok(session.collector.clone()))?;
        lock(&collector).deliver(true)
    }

    pub fn destroy(&self, handle: u64) -> Result<()> {
        let session = lock(&self.state).sessions.remove(&handle);
        session.map(drop).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    pub fn destroy_all(&self) {
        let sessions = std::mem::take(&mut lock(&self.state).sessions);
        drop(sessions);
    }
}
