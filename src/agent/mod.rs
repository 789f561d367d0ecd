//! The CPUs and GPUs that clients see.

mod clock;
mod discovery;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

pub use clock::{TICKS_PER_SECOND, system_ticks};

use crate::abi::*;
use crate::config::Config;
use crate::error::Result;
use crate::gpu::{Isa, Processor, Traits};
use crate::thunk::uapi::kfd::{LinkFlags, heap_type};
use crate::thunk::{self, Device, Driver, GpuSet, Link, Node, NodeProperties};

/// Handles are small numbers under a tag, which no pointer or other kind of handle has.
const AGENT_TAG: u64 = 0x4147_0000_0000;

pub struct Agent {
    /// The position in [`Machine::agents`].
    pub index: usize,
    pub node: &'static Node,
    pub gpu: Option<Gpu>,
    product_name: OnceLock<String>,
}

pub struct Gpu {
    pub device: &'static Device,
    /// The hardware, which all that the runtime builds for the GPU follows.
    pub chip: &'static Processor,
    /// What clients are told, which variables can change.
    pub isa: Isa,
    /// The CUs that `HSA_CU_MASK` leaves it.
    pub cu_mask: Option<Vec<u32>>,
    /// Clients set and read this, and current hardware ignores it.
    pub coherent: AtomicBool,
    clock: clock::GpuClock,
    halted: AtomicBool,
}

/// A GPU agent, with both halves at hand.
#[derive(Clone, Copy)]
pub struct GpuAgent<'a>(Halves<'a>);

/// They are lent only to be read, so that they always belong together.
#[derive(Clone, Copy)]
pub struct Halves<'a> {
    pub agent: &'a Agent,
    pub gpu: &'a Gpu,
}

impl<'a> std::ops::Deref for GpuAgent<'a> {
    type Target = Halves<'a>;

    #[inline]
    fn deref(&self) -> &Halves<'a> {
        &self.0
    }
}

/// The agents and settings of one start-up.
pub struct Machine {
    pub driver: &'static Driver,
    pub config: Config,
    /// The CPUs, then the visible GPUs.
    pub agents: Vec<Agent>,
    pub visible_gpus: GpuSet,
    pub xnack: bool,
}

impl Agent {
    pub fn handle(&self) -> hsa_agent_t {
        hsa_agent_t {
            handle: AGENT_TAG | self.index as u64,
        }
    }

    pub fn properties(&self) -> &'static NodeProperties {
        &self.node.properties
    }

    pub fn as_gpu(&self) -> Option<GpuAgent<'_>> {
        self.gpu
            .as_ref()
            .map(|gpu| GpuAgent(Halves { agent: self, gpu }))
    }

    /// This agent as a set, which is empty for a CPU.
    pub fn gpu_set(&self) -> GpuSet {
        self.gpu
            .as_ref()
            .map_or(GpuSet::EMPTY, |gpu| GpuSet::only(gpu.device.index))
    }

    pub fn name(&self) -> &str {
        self.gpu
            .as_ref()
            .map_or_else(|| self.product_name(), |gpu| gpu.isa.processor.name)
    }

    pub fn product_name(&self) -> &str {
        self.product_name.get_or_init(|| match &self.gpu {
            Some(gpu) => gpu
                .device
                .marketing_name()
                .inspect_err(|error| log::warn!("{error}"))
                .unwrap_or_default(),
            None => {
                thunk::cpu::model_name(Some(self.properties().cpu_core_id_base)).unwrap_or_default()
            }
        })
    }

    pub fn uuid(&self) -> String {
        if self.gpu.is_some() {
            discovery::gpu_uuid(self.properties())
        } else {
            "CPU-XX".to_owned()
        }
    }
}

impl GpuAgent<'_> {
    /// In workgroups. A cluster runs on one shader engine.
    pub fn largest_cluster(self) -> u64 {
        let properties = self.properties();
        let per_engine = properties.simd_arrays_per_engine * properties.cu_per_simd_array;
        if self.traits().has_clusters {
            per_engine.into()
        } else {
            1
        }
    }

    pub fn traits(self) -> &'static Traits {
        self.gpu.chip.traits
    }

    pub fn properties(self) -> &'static NodeProperties {
        self.agent.properties()
    }

    /// Whether the CPU can reach all of the VRAM.
    pub fn has_large_bar(self) -> bool {
        self.agent.node.memory().heap_type == heap_type::FB_PUBLIC
    }

    /// Ends the runtime's waits for this GPU.
    ///
    /// # Safety
    /// The kernel must have stopped its queues for good.
    pub unsafe fn halt(self) {
        self.gpu.halted.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_halted(self) -> bool {
        self.gpu.halted.load(Ordering::Relaxed)
    }

    /// Fails once waiting for this GPU is hopeless.
    #[inline]
    pub fn check_running(self) -> Result<()> {
        ensure!(
            !self.is_halted(),
            HSA_STATUS_ERROR,
            "node {} runs nothing more for this process, after a memory fault or a reset",
            self.agent.node.id
        );
        Ok(())
    }
}

impl Machine {
    #[inline]
    pub fn agent(&self, handle: hsa_agent_t) -> Result<&Agent> {
        self.agents
            .get((handle.handle ^ AGENT_TAG) as usize)
            .ok_or(HSA_STATUS_ERROR_INVALID_AGENT)
    }

    pub fn gpu(&self, handle: hsa_agent_t) -> Result<GpuAgent<'_>> {
        self.agent(handle)?
            .as_gpu()
            .ok_or(HSA_STATUS_ERROR_INVALID_AGENT)
    }

    /// The GPU at a position that is known to hold one.
    pub fn gpu_at(&self, index: usize) -> GpuAgent<'_> {
        self.agents[index].as_gpu().expect("the agent is a GPU")
    }

    pub fn gpus(&self) -> impl Iterator<Item = GpuAgent<'_>> {
        self.agents.iter().filter_map(Agent::as_gpu)
    }

    pub fn gpus_in(&self, set: GpuSet) -> impl Iterator<Item = GpuAgent<'_>> {
        self.gpus()
            .filter(move |gpu| set.contains(gpu.gpu.device.index))
    }

    pub fn cpus(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().take_while(|agent| agent.gpu.is_none())
    }

    pub fn first_cpu(&self) -> &Agent {
        &self.agents[0]
    }

    /// The GPU under which the kernel files host memory and the event page.
    pub fn first_device(&self) -> Option<&'static Device> {
        self.gpus().next().map(|gpu| gpu.gpu.device)
    }

    /// The GPUs among `handles`, all of which must be agents.
    pub fn gpu_set(&self, handles: &[hsa_agent_t]) -> Result<GpuSet> {
        handles.iter().try_fold(GpuSet::EMPTY, |set, handle| {
            Ok(set | self.agent(*handle)?.gpu_set())
        })
    }

    /// As [`Self::gpu_set`], where an empty list means every GPU.
    pub fn gpus_or_all(&self, handles: &[hsa_agent_t]) -> Result<GpuSet> {
        if handles.is_empty() {
            Ok(self.visible_gpus)
        } else {
            self.gpu_set(handles)
        }
    }

    pub fn nearest_cpu(&self, agent: &Agent) -> &Agent {
        let node = self.driver.nearest_cpu(agent.node);
        self.cpus()
            .find(|cpu| cpu.node.id == node.id)
            .unwrap_or(self.first_cpu())
    }

    pub fn link(&self, from: &Agent, to: &Agent) -> Option<Link> {
        self.driver.link(from.node, to.node)
    }

    /// Whether the GPU's atomics reach host memory.
    pub fn has_host_atomics(&self, gpu: GpuAgent) -> bool {
        self.link(gpu.agent, self.first_cpu())
            .is_some_and(|link| link.allows(LinkFlags::NO_ATOMICS_64_BIT))
    }

    pub fn has_xgmi_to_host(&self, gpu: GpuAgent) -> bool {
        self.link(gpu.agent, self.first_cpu())
            .is_some_and(|link| link.is_xgmi())
    }
}
