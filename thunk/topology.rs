//! The nodes of KFD's sysfs topology. Only a node's own properties are read at start-up.

use super::error::persistently;
use super::link::Link;
use super::sysfs::{self, properties};
use super::uapi::kfd::{CacheType, Capability, Capability2, heap_type};
use super::{Lazy, Result, cpu};
use crate::gpu::{Traits, Version};

pub(super) const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

properties! {
    NodeProperties {
        cpu_cores_count: u32,
        simd_count: u32,
        mem_banks_count: u32,
        caches_count: u32,
        io_links_count: u32,
        p2p_links_count: u32,
        cpu_core_id_base: u32,
        max_waves_per_simd: u32,
        lds_size_in_kb: u32,
        num_gws: u32,
        wave_front_size: u32,
        array_count: u32,
        simd_arrays_per_engine: u32,
        cu_per_simd_array: u32,
        simd_per_cu: u32,
        max_slots_scratch_cu: u32,
        gfx_target_version: u32,
        device_id: u32,
        location_id: u32,
        domain: u32,
        drm_render_minor: u32,
        hive_id: u64,
        num_sdma_engines: u32,
        num_sdma_xgmi_engines: u32,
        max_engine_clk_fcompute: u32,
        max_engine_clk_ccompute: u32,
        fw_version: u32,
        sdma_fw_version: u32,
        capability: u32,
        capability2: u32,
        unique_id: u64,
        num_xcc: u32,
        cwsr_size: u32,
        ctl_stack_size: u32,
    }
}

impl NodeProperties {
    pub fn traits(&self) -> &'static Traits {
        Traits::of(Version::from_sysfs(self.gfx_target_version))
    }

    pub fn compute_units(&self) -> u32 {
        self.simd_count.checked_div(self.simd_per_cu).unwrap_or(0)
    }

    /// Counted across all XCCs.
    pub fn shader_engines(&self) -> u32 {
        self.array_count
            .checked_div(self.simd_arrays_per_engine)
            .unwrap_or(0)
    }

    /// The PCI device, which the partitions of one card share.
    pub fn card(&self) -> (u32, u32) {
        (self.domain, self.location_id >> 3)
    }

    pub fn xccs(&self) -> u32 {
        self.num_xcc.max(1)
    }

    /// Refuses a GPU whose shape is far from any real one's, since sizes are computed from it.
    pub fn check(&self) -> std::result::Result<(), String> {
        let ranges = [
            (
                "the number of CUs",
                self.compute_units(),
                self.xccs()..=4096,
            ),
            (
                "the number of shader engines",
                self.shader_engines(),
                self.xccs()..=256,
            ),
            ("simd_per_cu", self.simd_per_cu, 1..=16),
            ("max_waves_per_simd", self.max_waves_per_simd, 1..=64),
            ("max_slots_scratch_cu", self.max_slots_scratch_cu, 1..=256),
            ("lds_size_in_kb", self.lds_size_in_kb, 0..=1024),
            ("num_sdma_engines", self.num_sdma_engines, 0..=16),
            ("num_sdma_xgmi_engines", self.num_sdma_xgmi_engines, 0..=16),
        ];
        match ranges
            .into_iter()
            .find(|(_, value, range)| !range.contains(value))
        {
            Some((name, value, range)) => Err(format!(
                "in its properties, {name} is {value}, not {} to {}",
                range.start(),
                range.end()
            )),
            None => Ok(()),
        }
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.capability & capability.bits() != 0
    }

    pub fn stalls_on_faults(&self) -> bool {
        self.capability2 & Capability2::STALL_ON_RETRY_FAULT.bits() != 0
    }

    /// The number in the capability bits that `mask` covers.
    pub fn capability_field(&self, mask: Capability) -> u32 {
        (self.capability & mask.bits()) >> mask.bits().trailing_zeros()
    }
}

properties! {
    MemoryBank {
        heap_type: u32,
        size_in_bytes: u64,
        width: u32,
        mem_clk_max: u32,
    }
}

properties! {
    Cache {
        level: u32,
        /// In KiB for a GPU. The kernel leaves a CPU's caches out; those are in bytes.
        size: u32,
        cache_line_size: u32,
        r#type: u32,
    }
}

pub struct Node {
    /// The position among the nodes that this process can use.
    pub id: u32,
    /// The folder's name in sysfs, which also counts nodes that this process cannot use.
    pub(super) sysfs_id: u32,
    pub properties: NodeProperties,
    /// Whether the kernel lists indirect links itself.
    pub(super) lists_indirect_links: bool,
    memory: Lazy<MemoryBank>,
    caches: Lazy<Vec<Cache>>,
    main_caches: Lazy<Vec<Cache>>,
    links: Lazy<Vec<Link>>,
}

impl Node {
    pub(super) fn read(sysfs_id: u32, id: u32) -> Result<Self> {
        let text = sysfs::read(&format!("{NODES}/{sysfs_id}/properties"))?;
        Ok(Self {
            id,
            sysfs_id,
            properties: NodeProperties::parse(&text),
            lists_indirect_links: text.contains("p2p_links_count"),
            memory: Lazy::new(),
            caches: Lazy::new(),
            main_caches: Lazy::new(),
            links: Lazy::new(),
        })
    }

    pub(super) fn read_gpu_id(&self) -> Result<u32> {
        let text = sysfs::read(&format!("{NODES}/{}/gpu_id", self.sysfs_id))?;
        Ok(text.trim().parse().unwrap_or(0))
    }

    pub(super) fn render_path(&self) -> String {
        format!("/dev/dri/renderD{}", self.properties.drm_render_minor)
    }

    pub fn is_cpu(&self) -> bool {
        self.properties.cpu_cores_count > 0
    }

    pub fn is_gpu(&self) -> bool {
        self.properties.simd_count > 0
    }

    pub(super) fn entries(&self, folder: &str, count: u32) -> Result<Vec<String>> {
        self.each_entry(folder, count).collect()
    }

    /// The text of each numbered entry of a folder. A device cgroup hides some; those are left out.
    fn each_entry(
        &self,
        folder: &str,
        count: u32,
    ) -> impl DoubleEndedIterator<Item = Result<String>> {
        const MAX_ENTRIES: u32 = 4096;
        let read = move |entry| match persistently(|| {
            sysfs::read(&format!(
                "{NODES}/{}/{folder}/{entry}/properties",
                self.sysfs_id
            ))
        }) {
            Err(error) if !error.is_shortage() => {
                log::info!("{error}");
                None
            }
            result => Some(result),
        };
        (0..count.min(MAX_ENTRIES)).filter_map(read)
    }

    /// A GPU's VRAM or a CPU's memory, of size zero if there is none.
    #[inline]
    pub fn memory(&self) -> &MemoryBank {
        const NONE: &MemoryBank = &MemoryBank {
            heap_type: 0,
            size_in_bytes: 0,
            width: 0,
            mem_clk_max: 0,
        };
        let read = || {
            let texts = self.entries("mem_banks", self.properties.mem_banks_count)?;
            let mut banks = texts.iter().map(|text| MemoryBank::parse(text));
            Ok(banks
                .find(|bank| bank.size_in_bytes > 0 && bank.heap_type <= heap_type::FB_PRIVATE)
                .unwrap_or_default())
        };
        once_read(&self.memory, read).unwrap_or(NONE)
    }

    fn gpu_data_caches(&self) -> impl DoubleEndedIterator<Item = Result<Cache>> {
        let holds_data = |cache: &Cache| {
            let kind = CacheType::from_bits_retain(cache.r#type);
            kind.contains(CacheType::COMPUTE_UNIT) && !kind.contains(CacheType::INSTRUCTION)
        };
        (self.each_entry("caches", self.properties.caches_count))
            .map(|text| Ok(Cache::parse(&text?)))
            .filter(move |cache| cache.as_ref().map_or(true, holds_data))
    }

    /// Every instance of every cache that holds data alone.
    pub fn data_caches(&self) -> &[Cache] {
        let read = || match self.is_gpu() {
            true => self.gpu_data_caches().collect(),
            false => Ok(cpu::data_caches(self.sysfs_id)),
        };
        once_read(&self.caches, read).map_or(&[], Vec::as_slice)
    }

    /// As [`Self::data_caches`], with only one of a GPU's hundreds of first-level caches. The kernel
    /// lists caches by level, so only the two ends of its list are read.
    pub fn main_caches(&self) -> &[Cache] {
        if !self.is_gpu() {
            return self.data_caches();
        }
        let read = || {
            let mut all = self.gpu_data_caches();
            let first = all.next();
            let is_outer = |cache: &Result<Cache>| cache.as_ref().map_or(true, |it| it.level > 1);
            let outer = Vec::from_iter(all.rev().take_while(is_outer));
            first.into_iter().chain(outer.into_iter().rev()).collect()
        };
        once_read(&self.main_caches, read).map_or(&[], Vec::as_slice)
    }

    pub(super) fn links(&self) -> &[Link] {
        let read = || {
            let direct = self.entries("io_links", self.properties.io_links_count)?;
            let indirect = self.entries("p2p_links", self.properties.p2p_links_count)?;
            Ok(direct
                .iter()
                .chain(&indirect)
                .map(|text| Link::parse(text))
                .collect())
        };
        once_read(&self.links, read).map_or(&[], Vec::as_slice)
    }
}

/// Nodes last as long as the process, so a failure to read is not remembered.
#[inline]
fn once_read<T>(cell: &Lazy<T>, read: impl FnOnce() -> Result<T>) -> Option<&T> {
    cell.get_or_try_init(read)
        .inspect_err(|error| log::warn!("{error}"))
        .ok()
}
