//! Lays chips out as a machine: sockets, PCI addresses and links.

use crate::chips::Chip;
use crate::topology::{Node, Properties};
use anyhow::{Result, ensure};
use kfdsim_machine::{Gpu, MAX_GPUS, USUAL_VECTOR_REGISTER_BYTES};
use rocr_uapi::kfd::{CacheType, Capability, Capability2, LinkFlags, heap_type, link_type};

/// Everything about a machine that the user can choose.
pub struct Layout {
    pub chips: Vec<Chip>,
    pub sockets: usize,
    /// Each XCC is a GPU of its own.
    pub partitioned: bool,
    /// A small BAR, no PCIe atomics and no peer access.
    pub desktop: bool,
    /// GPUs outside one hive are linked over PCIe.
    pub p2p: bool,
    pub stall_on_fault: bool,
    pub kfd_minor: u32,
}

/// A GPU node: a whole card, or one partition of it.
struct Placed {
    chip: Chip,
    card: usize,
    partition: u32,
    socket: usize,
    hive_id: u64,
}

/// The xGMI engine that the kernel recommends between two cards of an eight-card MI300X board.
const BOARD_ENGINES: [[u8; 8]; 8] = [
    [0, 14, 12, 2, 4, 8, 10, 6],
    [14, 0, 2, 10, 8, 4, 6, 12],
    [10, 2, 0, 12, 14, 6, 4, 8],
    [2, 12, 10, 0, 6, 14, 8, 4],
    [4, 8, 14, 6, 0, 10, 12, 2],
    [8, 4, 6, 14, 12, 0, 2, 10],
    [10, 6, 4, 8, 12, 2, 0, 14],
    [6, 12, 8, 4, 2, 10, 14, 0],
];

/// The first interface version whose sysfs has recommended engines and context-save sizes.
const DETAILED_SYSFS: u32 = 17;

macro_rules! properties {
    ($($name:ident: $value:expr),* $(,)?) => {
        Properties(vec![$((stringify!($name).trim_start_matches("r#").to_owned(), ($value) as u64)),*])
    };
}

#[derive(Default)]
struct Link {
    kind: u32,
    weight: u32,
    bandwidth: (u32, u32),
    engines: u32,
    flags: LinkFlags,
}

impl Layout {
    pub fn nodes(&self, system_memory: u64) -> Result<Vec<Node>> {
        let gpus = self.place();
        ensure!(
            gpus.len() <= MAX_GPUS,
            "the driver supports at most {MAX_GPUS} GPUs"
        );
        let mut nodes: Vec<Node> = (0..self.sockets)
            .map(|socket| self.cpu(socket, system_memory))
            .collect();
        nodes.extend(
            gpus.iter()
                .enumerate()
                .map(|(index, gpu)| self.gpu(index, gpu)),
        );
        for (from, node) in nodes.iter_mut().enumerate() {
            for to in (0..self.sockets + gpus.len()).filter(|&to| to != from) {
                match self.link(&gpus, from, to) {
                    Some((link, true)) => node.io_links.push(self.describe(from, to, &link)),
                    Some((link, false)) => node.p2p_links.push(self.describe(from, to, &link)),
                    None => {}
                }
            }
            node.count_children();
        }
        Ok(nodes)
    }

    fn place(&self) -> Vec<Placed> {
        let mut placed = Vec::new();
        for (card, chip) in self.chips.iter().enumerate() {
            let alike = self
                .chips
                .iter()
                .filter(|other| other.version == chip.version)
                .count();
            let in_hive = chip.xgmi_engines > 0 && !self.desktop && (alike > 1 || self.partitioned);
            let partitions = if self.partitioned { chip.xccs } else { 1 };
            placed.extend((0..partitions).map(|partition| Placed {
                chip: if self.partitioned {
                    chip.partition()
                } else {
                    *chip
                },
                card,
                partition,
                socket: card * self.sockets / self.chips.len(),
                hive_id: if in_hive {
                    0x51b0_0000_0000_0000 + u64::from(chip.version)
                } else {
                    0
                },
            }));
        }
        placed
    }

    /// The properties that every node has, at their values for a node with no processor.
    fn blank(&self) -> Properties {
        let mut blank = properties! {
            cpu_cores_count: 0, simd_count: 0, mem_banks_count: 0, caches_count: 0, io_links_count: 0,
            p2p_links_count: 0, cpu_core_id_base: 0, simd_id_base: 0, max_waves_per_simd: 0, lds_size_in_kb: 0,
            gds_size_in_kb: 0, num_gws: 0, wave_front_size: 0, array_count: 0, simd_arrays_per_engine: 0,
            cu_per_simd_array: 0, simd_per_cu: 0, max_slots_scratch_cu: 0, gfx_target_version: 0, vendor_id: 0,
            device_id: 0, location_id: 0, domain: 0, drm_render_minor: 0, hive_id: 0, num_sdma_engines: 0,
            num_sdma_xgmi_engines: 0, num_sdma_queues_per_engine: 0, num_cp_queues: 0,
        };
        if self.kfd_minor >= DETAILED_SYSFS {
            blank.update(properties! { cwsr_size: 0, ctl_stack_size: 0 });
        }
        blank
    }

    fn cpu(&self, socket: usize, system_memory: u64) -> Node {
        let processors = processors_of(socket, self.sockets);
        let mut properties = self.blank();
        properties.update(properties! {
            cpu_cores_count: processors.len(),
            cpu_core_id_base: processors.start,
            max_engine_clk_ccompute: 2750,
        });
        let bank = system_bank(system_memory / self.sockets as u64);
        Node {
            properties,
            banks: vec![bank],
            ..Node::default()
        }
    }

    fn gpu(&self, index: usize, placed: &Placed) -> Node {
        let chip = &placed.chip;
        let simds_per_unit = if chip.is_rdna() { 2 } else { 4 };
        let arrays = chip.shader_engines * chip.arrays_per_engine;
        let first_simd = 0x8000_1000 + index as u32 * 0x200;
        let mut capability2 = Capability2::empty();
        capability2.set(Capability2::STALL_ON_RETRY_FAULT, self.stall_on_fault);
        let mut properties = self.blank();
        properties.update(properties! {
            simd_count: chip.compute_units * simds_per_unit, simd_id_base: first_simd,
            max_waves_per_simd: chip.waves_per_simd, lds_size_in_kb: chip.lds_kib, num_gws: chip.gws,
            wave_front_size: if chip.is_rdna() { 32 } else { 64 }, array_count: arrays,
            simd_arrays_per_engine: chip.arrays_per_engine, cu_per_simd_array: chip.compute_units.div_ceil(arrays),
            simd_per_cu: simds_per_unit, max_slots_scratch_cu: 32, gfx_target_version: chip.version,
            vendor_id: 0x1002, device_id: chip.device_id,
            location_id: (5 + 3 * placed.card as u32) << 8 | placed.partition, drm_render_minor: 128 + index,
            hive_id: placed.hive_id, num_sdma_engines: chip.sdma_engines, num_sdma_xgmi_engines: chip.xgmi_engines,
            num_sdma_queues_per_engine: chip.queues_per_engine, num_cp_queues: if chip.is_rdna() { 8 } else { 24 },
            max_engine_clk_fcompute: chip.clock_mhz, local_mem_size: 0, fw_version: chip.firmware,
            capability: self.capability(chip), capability2: capability2.bits(), debug_prop: chip.debug_properties,
            sdma_fw_version: chip.sdma_firmware,
            unique_id: if chip.apu { 0 } else { 0x51b0_c0de_0000_0001 + index as u64 },
            num_xcc: chip.xccs, max_engine_clk_ccompute: 2750,
        });
        if self.kfd_minor >= DETAILED_SYSFS {
            let save = properties.gpu().context_save();
            properties
                .update(properties! { cwsr_size: save.size, ctl_stack_size: save.control_stack });
        }
        let bank = vram_bank(chip, !self.desktop || chip.apu);
        Node {
            gpu_id: gpu_id(index),
            name: "ip discovery".to_owned(),
            properties,
            banks: vec![bank],
            caches: caches(chip, first_simd),
            ..Node::default()
        }
    }

    fn capability(&self, chip: &Chip) -> u32 {
        let mut capability = Capability::from_bits_retain(chip.capability);
        for (first_version, flags) in [(4, Capability::SRAM_EDC), (5, Capability::SVM_API)] {
            if self.kfd_minor < first_version {
                capability -= flags;
            }
        }
        capability.bits()
    }

    /// The link between two nodes, and whether it is direct.
    fn link(&self, gpus: &[Placed], from: usize, to: usize) -> Option<(Link, bool)> {
        let gpu = |node: usize| node.checked_sub(self.sockets).map(|index| &gpus[index]);
        let engines = |first: u32, count: u32| ((1 << count) - 1) << first;
        let pcie = |weight, flags| Link {
            kind: link_type::PCIE,
            weight,
            flags,
            ..Link::default()
        };
        let mut enabled = LinkFlags::ENABLED;
        enabled.set(
            LinkFlags::NO_ATOMICS_32_BIT | LinkFlags::NO_ATOMICS_64_BIT,
            self.desktop,
        );
        match (gpu(from), gpu(to)) {
            (None, None) => Some((
                Link {
                    kind: link_type::HYPERTRANSPORT,
                    weight: 32,
                    ..Link::default()
                },
                true,
            )),
            // The CPU has no link to memory that it cannot reach.
            (None, Some(_)) if self.desktop => None,
            (Some(gpu), None) | (None, Some(gpu)) => {
                let flags = if from < to {
                    enabled | LinkFlags::NON_COHERENT
                } else {
                    enabled
                };
                if gpu.socket != from.min(to) {
                    return Some((pcie(52, flags), false));
                }
                let engines = engines(0, gpu.chip.sdma_engines);
                Some((
                    Link {
                        bandwidth: (312, 64_000),
                        engines,
                        ..pcie(20, flags)
                    },
                    true,
                ))
            }
            (Some(near), Some(far)) if near.hive_id != 0 && near.hive_id == far.hive_id => {
                let chip = &near.chip;
                let engines = match chip.xgmi_engines {
                    0 => engines(0, chip.sdma_engines),
                    14 if gpus.len() == 8 && gpus.iter().all(|gpu| gpu.hive_id == near.hive_id) => {
                        1 << BOARD_ENGINES[near.card][far.card]
                    }
                    count => engines(chip.sdma_engines, count),
                };
                let links = if near.card / 2 == far.card / 2 {
                    chip.pair_links
                } else {
                    1
                };
                let (weight, speed) = match (near.card == far.card, self.partitioned) {
                    (true, _) => (13, 819_200),
                    (false, true) => (41, 0),
                    (false, false) => (15, if chip.xccs > 1 { 64_000 } else { 50_000 }),
                };
                Some((
                    Link {
                        kind: link_type::XGMI,
                        weight,
                        bandwidth: (speed, speed * links),
                        engines,
                        flags: enabled,
                    },
                    true,
                ))
            }
            (Some(_), Some(_)) if !self.p2p => None,
            (Some(near), Some(far)) => {
                let weight = if near.socket == far.socket { 40 } else { 72 };
                Some((pcie(weight, enabled | LinkFlags::NON_COHERENT), false))
            }
        }
    }

    fn describe(&self, from: usize, to: usize, link: &Link) -> Properties {
        let mut properties = properties! {
            r#type: link.kind, version_major: 0, version_minor: 0, node_from: from, node_to: to, weight: link.weight,
            min_latency: 0, max_latency: 0, min_bandwidth: link.bandwidth.0, max_bandwidth: link.bandwidth.1,
            recommended_transfer_size: 0,
        };
        if self.kfd_minor >= DETAILED_SYSFS {
            properties.update(properties! { recommended_sdma_engine_id_mask: link.engines });
        }
        properties.update(properties! { flags: link.flags.bits() });
        properties
    }
}

/// The host's processors that a socket is given: at least one.
pub fn processors_of(socket: usize, sockets: usize) -> std::ops::Range<usize> {
    // SAFETY: `sysconf` only reads its argument.
    let processors = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
    let first = socket * processors / sockets;
    first..((socket + 1) * processors / sockets).max(first + 1)
}

/// Like the kernel's ids, these have 16 bits and say nothing about the node.
pub fn gpu_id(index: usize) -> u32 {
    20_011 + 613 * index as u32
}

pub fn system_bank(bytes: u64) -> Properties {
    properties! { heap_type: heap_type::SYSTEM, size_in_bytes: bytes & !0xfff, flags: 0, width: 64, mem_clk_max: 4800 }
}

pub fn vram_bank(chip: &Chip, visible: bool) -> Properties {
    properties! {
        heap_type: if visible { heap_type::FB_PUBLIC } else { heap_type::FB_PRIVATE },
        size_in_bytes: chip.vram_mib << 20, flags: 0, width: chip.memory_width, mem_clk_max: chip.memory_mhz,
    }
}

/// One entry per cache instance, as the kernel lists them: several hundred on a large chip.
pub fn caches(chip: &Chip, first_simd: u32) -> Vec<(Properties, u32)> {
    let [vector, second, last] = chip.cache_kib;
    let units = chip.compute_units;
    let kinds = [
        (1, vector, CacheType::DATA, 1),
        (
            1,
            if chip.xccs > 1 { 64 } else { 32 },
            CacheType::INSTRUCTION,
            2,
        ),
        (1, 16, CacheType::DATA, 2),
        (2, second, CacheType::DATA, units),
        (3, last, CacheType::DATA, units),
    ];
    let mut caches = Vec::new();
    for (level, size, kind, sharers) in kinds.into_iter().filter(|kind| kind.1 != 0) {
        caches.extend((0..units).step_by(sharers as usize).map(|unit| {
            let properties = properties! {
                processor_id_low: first_simd + unit, level: level, size: size,
                cache_line_size: if level == 1 && sharers == 2 { 64 } else { 128 }, cache_lines_per_tag: 0,
                association: 0, latency: 0, r#type: (kind | CacheType::COMPUTE_UNIT).bits(),
            };
            (properties, sharers)
        }));
    }
    caches
}

impl Properties {
    /// The facts about a GPU that its node's own properties give.
    pub fn gpu(&self) -> Gpu {
        let get = |name| self.get(name) as u32;
        let arrays_per_engine = get("simd_arrays_per_engine").max(1);
        // A captured tree may have a chip with no row.
        let chip = Chip::of(self.get("gfx_target_version") as u32);
        Gpu {
            external_revision: chip.map_or(1, |chip| chip.revision),
            vector_register_bytes: chip
                .map_or(USUAL_VECTOR_REGISTER_BYTES, |chip| chip.register_kib << 10),
            host_trap_interval: chip.map_or(0, |chip| chip.host_trap_us),
            stochastic_sampling: chip.is_some_and(|chip| chip.stochastic_sampling).into(),
            hive_id: self.get("hive_id"),
            card: self.get("domain") << 32 | self.get("location_id") >> 3,
            version: get("gfx_target_version"),
            device_id: get("device_id"),
            render_minor: get("drm_render_minor"),
            compute_units: get("simd_count") / get("simd_per_cu").max(1),
            shader_engines: get("array_count") / arrays_per_engine,
            arrays_per_engine,
            xccs: get("num_xcc").max(1),
            lds_bytes: get("lds_size_in_kb") << 10,
            sdma_engines: get("num_sdma_engines"),
            xgmi_engines: get("num_sdma_xgmi_engines"),
            queues_per_engine: get("num_sdma_queues_per_engine"),
            firmware: get("fw_version"),
            gws: get("num_gws"),
            clock_mhz: get("max_engine_clk_fcompute"),
            ..Gpu::default()
        }
    }
}
