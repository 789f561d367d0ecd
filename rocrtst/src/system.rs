//! The runtime's lifetime, agents and pools.

use zerocopy::FromZeros;

use crate::*;

pub const KERNARG: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT.0;
pub const FINE: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED.0;
pub const COARSE: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED.0;

/// One reference to an initialised runtime that has a GPU.
pub struct System {
    pub cpu: hsa_agent_t,
    pub gpu: hsa_agent_t,
    pub gpus: Vec<hsa_agent_t>,
}

impl System {
    pub fn start() -> Self {
        // SAFETY: the call takes no arguments.
        unsafe { hsa_init() }.check();
        let gpus = agents_of(HSA_DEVICE_TYPE_GPU);
        let gpu = *gpus.first().expect("the runtime finds no GPU");
        Self {
            cpu: agents_of(HSA_DEVICE_TYPE_CPU)[0],
            gpu,
            gpus,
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

impl Drop for System {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `start` took.
        unsafe { hsa_shut_down() }.check();
    }
}

pub fn agents() -> Vec<hsa_agent_t> {
    // SAFETY: `collect` passes a visitor and its own context.
    collect(|visit, items| unsafe { hsa_iterate_agents(visit, items) })
}

pub fn agents_of(device: hsa_device_type_t) -> Vec<hsa_agent_t> {
    let matches = |agent: &hsa_agent_t| device == agent.info(HSA_AGENT_INFO_DEVICE);
    agents().into_iter().filter(matches).collect()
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
        // SAFETY: `collect` passes a visitor and its own context.
        collect(|visit, items| unsafe { hsa_agent_iterate_isas(self, visit, items) })
    }

    fn regions(self) -> Vec<hsa_region_t> {
        // SAFETY: `collect` passes a visitor and its own context.
        collect(|visit, items| unsafe { hsa_agent_iterate_regions(self, visit, items) })
    }

    fn pools(self) -> Vec<hsa_amd_memory_pool_t> {
        // SAFETY: `collect` passes a visitor and its own context.
        collect(|visit, items| unsafe { hsa_amd_agent_iterate_memory_pools(self, visit, items) })
    }

    fn global_pools(self) -> Vec<hsa_amd_memory_pool_t> {
        let mut pools = self.pools();
        pools.retain(|pool| HSA_AMD_SEGMENT_GLOBAL == pool.info(HSA_AMD_MEMORY_POOL_INFO_SEGMENT));
        pools
    }

    #[track_caller]
    fn pool(self, flags: u32) -> hsa_amd_memory_pool_t {
        let found = self
            .global_pools()
            .into_iter()
            .find(|pool| pool.flags() == flags);
        found.unwrap_or_else(|| panic!("the agent has no pool with flags {flags:#x}"))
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
