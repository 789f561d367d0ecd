//! Start-up and shutdown, and the parts that the entry points reach.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, Once};

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::config::Config;
use crate::copy::Copies;
use crate::error::Result;
use crate::handles::HandleTable;
use crate::image::Images;
use crate::ipc::Ipc;
use crate::janitor::Janitor;
use crate::loader::{_amdgpu_r_debug, Loader};
use crate::logging;
use crate::memory::{Memory, Options, Pool, SharedMemory};
use crate::queue::Queues;
use crate::signal::Signals;
use crate::thunk::{self, Driver, GpuSet, ProcessLocal, lock};
use crate::tools::{Tables, Tools};

/// Each part depends only on those after it, which is also the order in which they are dropped.
pub struct Runtime {
    tools: Tools,
    pub signal_groups: HandleTable<Arc<[hsa_signal_t]>>,
    pub images: Images,
    pub loader: Loader,
    pub copies: Arc<Copies>,
    pub queues: Arc<Queues>,
    pub signals: Arc<Signals>,
    pub shared: Arc<SharedMemory>,
    pub ipc: Ipc,
    pub memory: Arc<Memory>,
    janitor: Arc<Janitor>,
    pub machine: Arc<Machine>,
}

static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
/// How many calls to `hsa_init` have not been matched by `hsa_shut_down`.
static USERS: ProcessLocal<Mutex<u32>> = ProcessLocal::new();

/// The running runtime. HSA has clients finish their calls before the last `hsa_shut_down`.
#[inline]
pub fn current() -> Result<&'static Runtime> {
    // SAFETY: the pointer is null or a box that is freed only by that last shutdown.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }.ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)
}

/// A child has neither its parent's threads nor its GPU memory, so it must start afresh.
extern "C" fn forget_in_child() {
    CURRENT.store(std::ptr::null_mut(), Ordering::Release);
}

pub fn init(tables: &'static Tables) -> Result<()> {
    let mut users = lock(USERS.get());
    ensure!(*users < i32::MAX as u32, HSA_STATUS_ERROR_REFCOUNT_OVERFLOW);
    if *users == 0 {
        static PROCESS_SETUP: Once = Once::new();
        PROCESS_SETUP.call_once(|| {
            logging::start();
            // SAFETY: the handler only stores to an atomic, and the library is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(forget_in_child)) };
        });
        let runtime = Runtime::start(tables).map_err(|error| {
            log::error!("hsa_init failed: {error}");
            HSA_STATUS_ERROR_OUT_OF_RESOURCES
        })?;
        CURRENT.store(Box::into_raw(Box::new(runtime)), Ordering::Release);
        let runtime = current()?;
        runtime.tools.start(&runtime.machine.config);
    }
    *users += 1;
    Ok(())
}

pub fn shut_down() -> Result<()> {
    let mut users = lock(USERS.get());
    *users = users
        .checked_sub(1)
        .ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?;
    if *users == 0 {
        // Callbacks may use the runtime until their threads have stopped.
        current()?.stop();
        // SAFETY: `init` made the pointer from a box, and the swap takes the only stored copy.
        let runtime =
            unsafe { Box::from_raw(CURRENT.swap(std::ptr::null_mut(), Ordering::AcqRel)) };
        let driver = runtime.machine.driver;
        drop(runtime);
        if driver.has_queue_exceptions() {
            driver.disable_runtime()?;
        }
    }
    Ok(())
}

impl Runtime {
    fn start(tables: &'static Tables) -> thunk::Result<Self> {
        let config = Config::from_environment();
        logging::set_level(config.log_level);
        if let Some(reason) = &config.refusal {
            return Err(thunk::Error::Unsupported(reason.clone()));
        }
        let driver = Driver::open(config.thunk_settings())?;
        let machine = Arc::new(Machine::discover(driver, config));
        machine
            .agents
            .iter()
            .for_each(|agent| log::info!("node {} is {}", agent.node.id, agent.name()));
        if machine.xnack {
            driver.acquire_all()?;
        }
        if driver.has_queue_exceptions() {
            driver.enable_runtime(
                &raw const _amdgpu_r_debug as usize,
                machine.config.save_ttmps,
            )?;
        }
        let janitor = Janitor::new(machine.clone());
        let memory = Memory::new(machine.clone(), janitor.clone());
        let signals = Signals::new(machine.clone());
        let queues = Queues::new(
            machine.clone(),
            memory.clone(),
            signals.clone(),
            janitor.clone(),
        );
        let copies = Copies::new(
            machine.clone(),
            memory.clone(),
            signals.clone(),
            queues.clone(),
        );
        let loader = Loader::new(machine.clone(), memory.clone(), copies.clone());
        Ok(Self {
            tools: Tools::new(tables),
            signal_groups: Default::default(),
            images: Images::new(machine.clone(), memory.clone()),
            loader,
            copies,
            queues,
            signals,
            shared: SharedMemory::new(machine.clone()),
            ipc: Ipc::new(machine.clone(), memory.clone()),
            memory,
            janitor,
            machine,
        })
    }

    fn stop(&self) {
        self.tools.stop();
        self.queues.faults.announce_shutdown();
        self.signals.stop_handlers();
        self.copies.host.stop();
        self.janitor.stop();
        self.queues.stop();
    }

    /// Allocates for a client, taking back what queues can spare if VRAM is short.
    #[inline]
    pub fn with_room<T>(&self, pool: Pool, allocate: impl Fn() -> Result<T>) -> Result<T> {
        allocate().or_else(|status| {
            let short = pool
                .owner
                .as_gpu()
                .filter(|_| status == HSA_STATUS_ERROR_OUT_OF_RESOURCES);
            ensure!(
                short.is_some_and(|gpu| self.queues.release_caches(gpu)),
                status
            );
            allocate()
        })
    }

    #[inline]
    pub fn allocate(
        &self,
        pool: Pool,
        options: Options,
        size: usize,
        gpus: GpuSet,
    ) -> Result<usize> {
        self.with_room(pool, || self.memory.allocate(pool, options, size, gpus))
    }

    /// The VRAM that a client could allocate now.
    pub fn available_memory(&self, gpu: GpuAgent) -> Result<u64> {
        let free = self.machine.driver.available_memory(gpu.gpu.device)?;
        Ok(free + (self.memory.cached_bytes(gpu.agent) + self.queues.cached_bytes(gpu)) as u64)
    }
}
