//! The parts that the entry points reach, and the order in which they start and stop.

use std::sync::{Arc, OnceLock, Weak};

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::config::Config;
use crate::copy::Copies;
use crate::error::Result;
use crate::handles::{HandleTable, SharedTable};
use crate::hooks::{Tables, packet_log};
use crate::image::Images;
use crate::ipc::Ipc;
use crate::janitor::Janitor;

use crate::loader::{_amdgpu_r_debug, Loader};
use crate::logging;
use crate::memory::Memory;
use crate::queue::Queues;
use crate::sampling::Sampling;
use crate::signal::Signals;
use crate::svm::SharedMemory;
use crate::thunk::{self, Driver, Reserves};
use crate::tools::{SvmLog, Tools};

/// Each part depends only on those after it, which is also the order in which they are dropped.
pub struct Runtime {
    tools: Tools,
    pub signal_groups: SharedTable<[hsa_signal_t]>,
    /// Their signals keep their own memory, so a batch is only a name.
    pub signal_batches: HandleTable<()>,
    _svm_log: Option<SvmLog>,
    pub sampling: Sampling,
    pub images: Images,
    pub loader: Arc<Loader>,
    pub copies: Arc<Copies>,
    pub queues: Arc<Queues>,
    pub signals: Arc<Signals>,
    pub shared: Arc<SharedMemory>,
    pub ipc: Ipc,
    pub memory: Arc<Memory>,
    janitor: Arc<Janitor>,
    pub machine: Arc<Machine>,
}

impl Runtime {
    /// # Safety
    /// No other runtime may be running, since the kernel has one scratch base for each GPU. The result
    /// must keep its parts, and be stopped before it is dropped.
    pub unsafe fn start(tables: &'static Tables) -> thunk::Result<Self> {
        let config = Config::from_environment();
        logging::set_level(config.log_level);
        if let Some(reason) = &config.refusal {
            return Err(thunk::Error::Unsupported(reason.clone()));
        }
        let driver = Driver::open(config.thunk_settings())?;
        // SAFETY: it goes straight into its `Arc`.
        let machine = Arc::new(unsafe { Machine::discover(driver, config) }?);
        machine
            .agents
            .iter()
            .for_each(|agent| log::info!("node {} is {}", agent.node.id, agent.name()));
        if driver.can_enable_runtime() {
            driver.enable_runtime(
                &raw const _amdgpu_r_debug as usize,
                machine.config.save_ttmps,
            )?;
        }
        machine.start_clocks();
        let janitor = Janitor::new(machine.clone());
        // SAFETY: it is the only one, and the parts are this start-up's.
        let memory = unsafe { Memory::new(machine.clone(), janitor.clone()) };
        // SAFETY: it stays in its `Arc`.
        let signals = unsafe { Signals::new(machine.clone()) };
        // The loader is built on queues, whose reports of errors name kernels.
        let names = Arc::new(OnceLock::<Weak<Loader>>::new());
        let later_names = names.clone();
        // SAFETY: the caller's promise.
        let queues = unsafe {
            Queues::new(
                machine.clone(),
                memory.clone(),
                signals.clone(),
                janitor.clone(),
                Box::new(move |descriptor| later_names.get()?.upgrade()?.kernel_at(descriptor)),
            )
        };
        // SAFETY: as for `Memory`, and the runtime is stopped before it is dropped.
        let copies = unsafe {
            Copies::new(
                machine.clone(),
                memory.clone(),
                signals.clone(),
                queues.clone(),
            )
        };
        // SAFETY: as for `Memory`.
        let loader =
            Arc::new(unsafe { Loader::new(machine.clone(), memory.clone(), copies.clone()) });
        names.get_or_init(|| Arc::downgrade(&loader));
        Ok(Self {
            tools: Tools::new(tables),
            signal_groups: Default::default(),
            signal_batches: Default::default(),
            _svm_log: SvmLog::start(&machine),
            // SAFETY: the caller's promise.
            sampling: unsafe {
                Sampling::new(
                    memory.clone(),
                    queues.clone(),
                    copies.clone(),
                    machine.clone(),
                )
            },
            // SAFETY: as for `Memory`.
            images: unsafe { Images::new(machine.clone(), memory.clone()) },
            loader,
            copies,
            queues,
            signals,
            shared: SharedMemory::new(machine.clone()),
            // SAFETY: as for `Memory`.
            ipc: unsafe { Ipc::new(machine.clone(), memory.clone()) },
            memory,
            janitor,
            machine,
        })
    }

    /// # Safety
    /// It may be called once, while calls find this runtime.
    pub unsafe fn start_tools(&self) {
        // SAFETY: the caller's promise, and the settings came from the environment.
        unsafe { self.tools.start(&self.machine.config) };
    }

    /// # Safety
    /// Its clients must have finished with it.
    pub unsafe fn stop(&self) {
        self.tools.stop();
        self.sampling.destroy_all();
        self.queues.faults.announce_shutdown();
        self.signals.stop_handlers();
        self.copies.host.stop();
        self.janitor.stop();
        // For good, and while the GPUs can still finish their wipes.
        self.memory.stop_caching();
        // SAFETY: the caller's promise.
        unsafe { self.queues.stop() };
        packet_log::stop();
    }

    /// The VRAM that a client could allocate now.
    pub fn available_memory(&self, gpu: GpuAgent) -> Result<u64> {
        let with_cache =
            |cached| Ok(self.machine.driver.available_memory(gpu.gpu.device)? + cached as u64);
        let available: Result<u64> = self.queues.counting_cache(gpu, |of_queues| {
            self.memory
                .counting_cache(gpu.agent, |of_heaps| with_cache(of_queues + of_heaps))
        });
        let available = available?.saturating_sub(self.memory.page_table_room(gpu.agent));
        Ok(available.min(gpu.agent.node.memory().size_in_bytes))
    }
}
