//! Memory pools, which the older interface calls regions.

use bitflags::bitflags;

use crate::abi::*;
use crate::agent::{Agent, Machine};
use crate::thunk::page_size;
use crate::thunk::uapi::kfd::AllocFlags;

const POOL_TAG: u64 = 0x504f_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    /// Coherent between agents only at the ends of a dispatch.
    Coarse,
    Fine,
    /// Fine-grained across several GPUs, for atomics of device scope.
    Extended,
    /// Fine-grained host memory that GPUs do not cache.
    Kernarg,
    /// A GPU's LDS, which cannot be allocated.
    Group,
}

const KINDS: [PoolKind; 5] = [
    PoolKind::Coarse,
    PoolKind::Fine,
    PoolKind::Extended,
    PoolKind::Kernarg,
    PoolKind::Group,
];

bitflags! {
    /// The flags of `hsa_amd_memory_pool_allocate`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Options: u32 {
        const PCIE = HSA_AMD_MEMORY_POOL_PCIE_FLAG.0;
        const CONTIGUOUS = HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG.0;
        const EXECUTABLE = HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG.0;
        const UNCACHED = HSA_AMD_MEMORY_POOL_UNCACHED_FLAG.0;
        /// Not a client's flag. The memory is the runtime's own, so it need not start as zeros.
        const OWN = 16;
    }
}

impl Options {
    pub fn of_client(flags: u32) -> Self {
        Self::from_bits_truncate(flags) - Self::OWN
    }
}

#[derive(Clone, Copy)]
pub struct Pool<'a> {
    pub owner: &'a Agent,
    pub kind: PoolKind,
}

/// Each pool has a heap for each combination of options.
pub(super) const HEAPS_PER_AGENT: usize = 4 * COMBINATIONS;
const COMBINATIONS: usize = Options::all().bits() as usize + 1;

impl<'a> Pool<'a> {
    pub fn handle(self) -> u64 {
        POOL_TAG | (self.owner.index as u64) << 3 | self.kind as u64
    }

    #[inline]
    pub fn by_handle(machine: &'a Machine, handle: u64) -> Option<Self> {
        let owner = machine.agents.get(((handle ^ POOL_TAG) >> 3) as usize)?;
        let kind = *KINDS.get(handle as usize % 8)?;
        let foreign = if owner.gpu.is_some() {
            PoolKind::Kernarg
        } else {
            PoolKind::Group
        };
        (kind != foreign).then_some(Self { owner, kind })
    }

    /// The pools that clients are shown for `owner`, in the order that they expect.
    pub fn all_of(machine: &Machine, owner: &'a Agent) -> Vec<Self> {
        use PoolKind::*;
        let mut kinds = vec![Fine, Extended, Kernarg, Coarse];
        if let Some(gpu) = owner.as_gpu() {
            let has_vram = owner.node.memory().size_in_bytes > 0;
            let coherent_peers = owner.properties().hive_id != 0 || machine.config.fine_grain_pcie;
            kinds = vec![Coarse, Extended, Fine, Group];
            kinds.retain(|kind| match kind {
                Extended => has_vram && gpu.traits().has_extended_coherence,
                Fine => has_vram && coherent_peers,
                Group => true,
                _ => has_vram,
            });
        }
        kinds.into_iter().map(|kind| Self { owner, kind }).collect()
    }

    #[inline]
    pub(super) fn heap_number(self, options: Options) -> usize {
        self.owner.index * HEAPS_PER_AGENT
            + self.kind as usize * COMBINATIONS
            + options.bits() as usize % COMBINATIONS
    }

    #[inline]
    pub(super) fn of_heap(machine: &'a Machine, number: usize) -> (Self, Options) {
        let pool = Self {
            owner: &machine.agents[number / HEAPS_PER_AGENT],
            kind: KINDS[number / COMBINATIONS % 4],
        };
        (pool, Options::from_bits_truncate(number as u32))
    }

    #[inline]
    pub fn is_host(self) -> bool {
        self.owner.gpu.is_none()
    }

    pub fn can_hold_signals(self) -> bool {
        match self.owner.as_gpu() {
            Some(gpu) => {
                self.kind == PoolKind::Extended
                    && gpu.traits().has_vram_signals
                    && gpu.has_large_bar()
            }
            None => matches!(self.kind, PoolKind::Fine | PoolKind::Kernarg),
        }
    }

    pub fn size(self) -> usize {
        match self.kind {
            PoolKind::Group => (self.owner.properties().lds_size_in_kb as usize) << 10,
            _ => self.owner.node.memory().size_in_bytes as usize,
        }
    }

    pub fn largest_allocation(self, machine: &Machine) -> usize {
        let whole_pages =
            |agent: &Agent| agent.node.memory().size_in_bytes as usize & !(page_size() - 1);
        match self.kind {
            PoolKind::Group => 0,
            // Host memory spills over to other NUMA nodes. Stock counts each node for both its
            // fine-grained pools, and leaves the real limit to the kernel.
            _ if self.is_host() => 2 * machine.cpus().map(whole_pages).sum::<usize>(),
            _ => whole_pages(self.owner),
        }
    }

    pub fn global_flags(self) -> u32 {
        match self.kind {
            PoolKind::Coarse => HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED.0,
            PoolKind::Fine => HSA_REGION_GLOBAL_FLAG_FINE_GRAINED.0,
            PoolKind::Extended => HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED.0,
            PoolKind::Kernarg => {
                HSA_REGION_GLOBAL_FLAG_FINE_GRAINED.0 | HSA_REGION_GLOBAL_FLAG_KERNARG.0
            }
            PoolKind::Group => 0,
        }
    }

    /// How GPUs cache memory from this pool.
    #[inline]
    pub fn cache_flags(self, options: Options) -> AllocFlags {
        let mut flags = AllocFlags::empty();
        flags.set(
            AllocFlags::COHERENT,
            self.kind != PoolKind::Coarse || options.contains(Options::PCIE),
        );
        flags.set(
            AllocFlags::UNCACHED,
            self.kind == PoolKind::Kernarg || options.contains(Options::UNCACHED),
        );
        flags.set(AllocFlags::EXT_COHERENT, self.kind == PoolKind::Extended);
        flags
    }

    pub(super) fn kernel_flags(self, options: Options) -> AllocFlags {
        let mut flags = self.cache_flags(options);
        flags.set(
            AllocFlags::EXECUTABLE,
            options.contains(Options::EXECUTABLE),
        );
        if let Some(gpu) = self.owner.as_gpu() {
            flags.set(AllocFlags::PUBLIC, gpu.has_large_bar());
            flags.set(
                AllocFlags::CONTIGUOUS,
                options.contains(Options::CONTIGUOUS),
            );
        }
        flags
    }

    pub fn access_from(self, machine: &Machine, agent: &Agent) -> hsa_amd_memory_pool_access_t {
        if agent.index == self.owner.index {
            return HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT;
        }
        let same_hive = agent.properties().hive_id == self.owner.properties().hive_id;
        if self.kind == PoolKind::Group
            || (!self.is_host() && self.kind == PoolKind::Fine && !same_hive)
            || machine.link(agent, self.owner).is_none()
        {
            HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
        } else if self.is_host() && agent.gpu.is_none() {
            HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
        } else {
            HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
        }
    }
}
