//! The runtime's lifetime, agents and pools.

use rocr_client::{Agent, Isa, Library, Pool, Runtime};
use zerocopy::FromZeros;

use crate::*;

/// Loads the runtime, if it is not loaded yet.
pub fn library() -> Library {
    Library::runtime().unwrap()
}

/// The address of `_amdgpu_r_debug`, the list of code objects that debuggers read.
pub fn debugger_interface() -> *const c_void {
    exported("_amdgpu_r_debug")
}

#[inline]
pub(crate) fn runtime() -> &'static Runtime {
    // SAFETY: the test answers for the runtime's lifetime.
    unsafe { Runtime::running() }
}

#[inline]
pub(crate) fn agent(raw: hsa_agent_t) -> Agent<'static> {
    // SAFETY: the test answers for the handle.
    unsafe { Agent::from_raw(runtime(), raw) }
}

/// One reference to an initialised runtime that has a GPU.
pub struct System {
    pub cpu: hsa_agent_t,
    pub gpu: hsa_agent_t,
    pub gpus: Vec<hsa_agent_t>,
    _runtime: Runtime,
}

impl System {
    pub fn start() -> Self {
        let runtime = Runtime::start().unwrap();
        let gpus = agents_of(HSA_DEVICE_TYPE_GPU);
        let gpu = *gpus.first().expect("the runtime finds no GPU");
        Self {
            cpu: agents_of(HSA_DEVICE_TYPE_CPU)[0],
            gpu,
            gpus,
            _runtime: runtime,
        }
    }

    /// Fine-grained host memory that every GPU can use.
    pub fn host(&self, size: usize) -> Buffer {
        self.cpu
            .pool(FINE | KERNARG)
            .allocate(size)
            .shared_with(&self.gpus)
    }

    pub fn host_with(&self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.host(bytes.len());
        buffer.bytes_mut().copy_from_slice(bytes);
        buffer
    }

    /// The first GPU's own memory.
    pub fn vram(&self, size: usize) -> Buffer {
        self.gpu.pool(COARSE).allocate(size)
    }
}

#[track_caller]
fn each<T, Raw>(listed: rocr_client::Result<Vec<T>>, raw: fn(T) -> Raw) -> Vec<Raw> {
    listed.unwrap().into_iter().map(raw).collect()
}

pub fn agents() -> Vec<hsa_agent_t> {
    each(runtime().agents(), Agent::raw)
}

pub fn agents_of(device: hsa_device_type_t) -> Vec<hsa_agent_t> {
    each(runtime().agents_of(device), Agent::raw)
}

#[track_caller]
pub fn system_info<T: FromZeros>(attribute: hsa_system_info_t) -> T {
    // SAFETY: `info` has room for the widest attribute.
    info(|value| unsafe { hsa_system_get_info(attribute, value) })
}

pub trait AgentExt {
    fn info<T: FromZeros>(self, attribute: hsa_agent_info_t) -> T;
    fn text(self, attribute: hsa_agent_info_t) -> String;
    fn isas(self) -> Vec<hsa_isa_t>;
    fn regions(self) -> Vec<hsa_region_t>;
    fn pools(self) -> Vec<hsa_amd_memory_pool_t>;
    /// The pools that can be allocated from.
    fn global_pools(self) -> Vec<hsa_amd_memory_pool_t>;
    /// The first pool with exactly these global flags.
    fn pool(self, flags: u32) -> hsa_amd_memory_pool_t;
    fn available_memory(self) -> usize;
}

impl AgentExt for hsa_agent_t {
    #[track_caller]
    fn info<T: FromZeros>(self, attribute: hsa_agent_info_t) -> T {
        // SAFETY: `info` has room for the widest attribute.
        info(|value| unsafe { hsa_agent_get_info(self, attribute, value) })
    }

    #[track_caller]
    fn text(self, attribute: hsa_agent_info_t) -> String {
        // SAFETY: `text` has room for the widest attribute.
        text(|value| unsafe { hsa_agent_get_info(self, attribute, value) })
    }

    fn isas(self) -> Vec<hsa_isa_t> {
        each(agent(self).isas(), Isa::raw)
    }

    fn regions(self) -> Vec<hsa_region_t> {
        // SAFETY: `collect` passes a visitor and its own context.
        collect(|visit, items| unsafe { hsa_agent_iterate_regions(self, visit, items) })
    }

    fn pools(self) -> Vec<hsa_amd_memory_pool_t> {
        each(agent(self).pools(), Pool::raw)
    }

    fn global_pools(self) -> Vec<hsa_amd_memory_pool_t> {
        each(agent(self).global_pools(), Pool::raw)
    }

    #[track_caller]
    fn pool(self, flags: u32) -> hsa_amd_memory_pool_t {
        agent(self).pool(flags).unwrap().raw()
    }

    fn available_memory(self) -> usize {
        self.info(HSA_AMD_AGENT_INFO_MEMORY_AVAIL)
    }
}

pub trait IsaExt {
    fn name(self) -> String;
}

impl IsaExt for hsa_isa_t {
    fn name(self) -> String {
        // SAFETY: `text` has room for any name.
        text(|value| unsafe { hsa_isa_get_info_alt(self, HSA_ISA_INFO_NAME, value) })
    }
}

pub trait PoolExt {
    fn info<T: FromZeros>(self, attribute: hsa_amd_memory_pool_info_t) -> T;
    fn flags(self) -> u32;
}

impl PoolExt for hsa_amd_memory_pool_t {
    #[track_caller]
    fn info<T: FromZeros>(self, attribute: hsa_amd_memory_pool_info_t) -> T {
        // SAFETY: `info` has room for the widest attribute.
        info(|value| unsafe { hsa_amd_memory_pool_get_info(self, attribute, value) })
    }

    fn flags(self) -> u32 {
        self.info(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)
    }
}
