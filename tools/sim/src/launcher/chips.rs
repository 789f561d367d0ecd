//! The GPUs that `--gpu` knows. Each row describes one product that has the chip.

use kfdsim_gpu::target_name;

#[derive(Clone, Copy, Debug)]
pub struct Chip {
    pub version: u32,
    pub product: &'static str,
    pub device_id: u32,
    /// amdgpu's family number.
    pub family: u32,
    /// amdgpu's number for the chip within its family.
    pub revision: u32,
    /// Over all XCCs, as is `shader_engines`.
    pub compute_units: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub xccs: u32,
    pub waves_per_simd: u32,
    pub lds_kib: u32,
    /// The vector registers of one compute unit.
    pub register_kib: u32,
    pub clock_mhz: u32,
    pub vram_mib: u64,
    pub memory_width: u32,
    pub memory_mhz: u32,
    /// The vector L1, the L2 and the last-level cache, which is 0 if there is none.
    pub cache_kib: [u32; 3],
    pub sdma_engines: u32,
    pub xgmi_engines: u32,
    pub queues_per_engine: u32,
    pub firmware: u32,
    pub sdma_firmware: u32,
    pub capability: u32,
    pub debug_properties: u32,
    pub gws: u32,
    pub apu: bool,
    /// The xGMI links between the two cards of each pair.
    pub pair_links: u32,
    /// For PC sampling: the shortest interval between host traps in microseconds, or 0 if there are none.
    pub host_trap_us: u32,
    pub stochastic_sampling: bool,
    /// The versions of its graphics core, copy engine and bus interface, for sysfs's `ip_discovery`.
    pub blocks: Option<[[u8; 3]; 3]>,
}

const MI300X: Chip = Chip {
    version: 90402,
    product: "Instinct MI300X",
    device_id: 0x74a1,
    family: 141,
    revision: 0x46,
    compute_units: 304,
    shader_engines: 32,
    arrays_per_engine: 1,
    xccs: 8,
    waves_per_simd: 8,
    lds_kib: 64,
    register_kib: 512,
    clock_mhz: 2100,
    vram_mib: 196_592,
    memory_width: 8192,
    memory_mhz: 1300,
    cache_kib: [32, 4096, 262_144],
    sdma_engines: 2,
    xgmi_engines: 14,
    queues_per_engine: 8,
    firmware: 177,
    sdma_firmware: 24,
    capability: 0xac77_a280,
    debug_properties: 1511,
    gws: 64,
    apu: false,
    pair_links: 1,
    host_trap_us: 1,
    stochastic_sampling: true,
    blocks: Some([[9, 4, 3], [4, 4, 2], [7, 9, 0]]),
};

#[rustfmt::skip]
const MI210: Chip = Chip {
    version: 90010, product: "Instinct MI210", device_id: 0x740f,
    compute_units: 104, shader_engines: 8, xccs: 1, clock_mhz: 1700,
    vram_mib: 65_520, memory_width: 4096, memory_mhz: 1600, cache_kib: [16, 8192, 0],
    xgmi_engines: 3, firmware: 92, sdma_firmware: 9, capability: 0x2c77_a280, debug_properties: 470,
    revision: 0x3c, pair_links: 4, stochastic_sampling: false, blocks: None,
    ..MI300X
};

/// What the chips before gfx90a share.
#[rustfmt::skip]
const VEGA: Chip = Chip { waves_per_simd: 10, register_kib: 256, pair_links: 1, host_trap_us: 0, ..MI210 };

#[rustfmt::skip]
const RX6900: Chip = Chip {
    version: 100300, product: "Radeon RX 6900 XT", device_id: 0x73bf, family: 143,
    compute_units: 80, shader_engines: 4, arrays_per_engine: 2, waves_per_simd: 16, clock_mhz: 2660,
    vram_mib: 16_368, memory_width: 256, memory_mhz: 1000, cache_kib: [16, 4096, 131_072],
    xgmi_engines: 0, firmware: 120, sdma_firmware: 83, capability: 0x2803_a280, debug_properties: 1495,
    revision: 0x28, register_kib: 256, pair_links: 1, host_trap_us: 0,
    ..MI210
};

#[rustfmt::skip]
const RX7900: Chip = Chip {
    version: 110000, product: "Radeon RX 7900 XTX", device_id: 0x744c, family: 145,
    compute_units: 96, shader_engines: 6, clock_mhz: 2371,
    vram_mib: 24_560, memory_width: 384, memory_mhz: 1249, cache_kib: [32, 6144, 98_304],
    queues_per_engine: 6, firmware: 2450, sdma_firmware: 24, revision: 1, register_kib: 384,
    blocks: Some([[11, 0, 0], [6, 0, 0], [4, 3, 0]]),
    ..RX6900
};

/// A small APU. Chips that Linux drives and no published product has keep its name.
#[rustfmt::skip]
const UNNAMED_APU: Chip = Chip {
    product: "Radeon Graphics", device_id: 0xffff, compute_units: 8, shader_engines: 1, vram_mib: 8192,
    memory_width: 128, cache_kib: [32, 1024, 0], sdma_engines: 1, apu: true, register_kib: 256, blocks: None,
    ..RX7900
};

#[rustfmt::skip]
const RX9070: Chip = Chip {
    version: 120001, product: "Radeon RX 9070 XT", device_id: 0x7550, family: 152,
    compute_units: 64, shader_engines: 4, clock_mhz: 2400,
    vram_mib: 16_304, memory_width: 256, cache_kib: [32, 8192, 65_536], firmware: 3000, capability: 0x6803_a280,
    revision: 0x50, host_trap_us: 512, blocks: Some([[12, 0, 1], [7, 0, 1], [6, 3, 1]]),
    ..RX7900
};

#[rustfmt::skip]
pub const CHIPS: &[Chip] = &[
    Chip { version: 90000, product: "Radeon RX Vega 64", device_id: 0x687f, compute_units: 64, shader_engines: 4,
           revision: 1, vram_mib: 8176, memory_width: 2048, cache_kib: [16, 4096, 0], xgmi_engines: 0,
           queues_per_engine: 2, firmware: 33_240, sdma_firmware: 434, capability: 0x2803_a280, ..VEGA },
    Chip { version: 90006, product: "Instinct MI50", device_id: 0x66a1, compute_units: 60, shader_engines: 4,
           revision: 0x28, vram_mib: 32_752, xgmi_engines: 0, firmware: 472, sdma_firmware: 145,
           capability: 0x2c73_a280, ..VEGA },
    Chip { version: 90008, product: "Instinct MI100", device_id: 0x738c, compute_units: 120, revision: 0x32,
           vram_mib: 32_752, xgmi_engines: 6, firmware: 67, sdma_firmware: 18, capability: 0x2c73_a280,
           register_kib: 512, ..VEGA },
    MI210,
    Chip { version: 90012, product: "Radeon Vega 8", device_id: 0x1638, family: 142, revision: 0xa1, compute_units: 8,
           shader_engines: 1, clock_mhz: 2000, vram_mib: 8192, memory_width: 128, cache_kib: [16, 1024, 0],
           sdma_engines: 1, xgmi_engines: 0, queues_per_engine: 2, firmware: 472, sdma_firmware: 40,
           capability: 0x2803_a280, apu: true, ..VEGA },
    MI300X,
    Chip { version: 90500, product: "Instinct MI355X", device_id: 0x75a3, compute_units: 256, lds_kib: 160,
           clock_mhz: 2400, vram_mib: 294_896, memory_mhz: 2000, firmware: 32, sdma_firmware: 12,
           blocks: Some([[9, 5, 0], [4, 4, 5], [7, 9, 1]]), ..MI300X },
    Chip { version: 100100, product: "Radeon RX 5700 XT", device_id: 0x731f, compute_units: 40, shader_engines: 2,
           waves_per_simd: 20, vram_mib: 8176, cache_kib: [16, 4096, 0], firmware: 151, gws: 0, revision: 1, ..RX6900 },
    RX6900,
    Chip { version: 100301, product: "Radeon RX 6700 XT", device_id: 0x73df, compute_units: 40, shader_engines: 2,
           vram_mib: 12_272, memory_width: 192, cache_kib: [16, 3072, 98_304], revision: 0x32, ..RX6900 },
    RX7900,
    Chip { version: 110001, product: "Radeon RX 7800 XT", device_id: 0x747e, compute_units: 60, shader_engines: 3,
           vram_mib: 16_368, memory_width: 256, cache_kib: [32, 4096, 65_536], revision: 0x20,
           blocks: Some([[11, 0, 3], [6, 0, 3], [4, 3, 0]]), ..RX7900 },
    Chip { version: 110002, product: "Radeon RX 7600", device_id: 0x7480, compute_units: 32, shader_engines: 2,
           vram_mib: 8176, memory_width: 128, cache_kib: [32, 2048, 32_768], revision: 0x10, register_kib: 256,
           blocks: Some([[11, 0, 2], [6, 0, 2], [4, 3, 1]]), ..RX7900 },
    Chip { version: 110003, product: "Radeon 780M", device_id: 0x15bf, family: 148, compute_units: 12, clock_mhz: 2700,
           cache_kib: [32, 2048, 0], firmware: 40, sdma_firmware: 21,
           blocks: Some([[11, 0, 1], [6, 0, 1], [7, 7, 0]]), ..UNNAMED_APU },
    Chip { version: 110500, product: "Radeon 890M", device_id: 0x150e, family: 150, compute_units: 16, clock_mhz: 2900,
           cache_kib: [32, 2048, 0], firmware: 31, sdma_firmware: 14,
           blocks: Some([[11, 5, 0], [6, 1, 0], [7, 11, 0]]), ..UNNAMED_APU },
    Chip { version: 110501, product: "Radeon 8060S", device_id: 0x1586, family: 150, compute_units: 40,
           shader_engines: 2, clock_mhz: 2900, vram_mib: 32_768, memory_width: 256, cache_kib: [32, 2048, 32_768],
           sdma_engines: 1, firmware: 31, sdma_firmware: 14, apu: true, revision: 0xc1,
           blocks: Some([[11, 5, 1], [6, 1, 1], [7, 11, 1]]), ..RX7900 },
    Chip { version: 110504, family: 150, revision: 0xd0, ..UNNAMED_APU },
    Chip { version: 110700, family: 154, revision: 0xf, ..UNNAMED_APU },
    Chip { version: 120000, product: "Radeon RX 9060 XT", device_id: 0x7590, compute_units: 32, shader_engines: 2,
           memory_width: 128, cache_kib: [32, 4096, 32_768], revision: 0x40,
           blocks: Some([[12, 0, 0], [7, 0, 0], [6, 3, 1]]), ..RX9070 },
    RX9070,
    // Linux gives no product's shape, so this is a small one with several XCCs.
    Chip { version: 120500, product: "Instinct Accelerator", device_id: 0xffff, compute_units: 32, shader_engines: 4, xccs: 2,
           lds_kib: 320, register_kib: 512, capability: 0x6843_a280, host_trap_us: 0, blocks: None, ..RX9070 },
];

/// A name without its case, spacing and brands: `7900xtx` for "AMD Radeon RX 7900 XTX".
fn model(name: &str) -> String {
    let mut name = name.to_ascii_lowercase();
    name.retain(|c| c.is_ascii_alphanumeric());
    let brands = ["amd", "radeon", "instinct", "rx"];
    brands
        .iter()
        .fold(name.as_str(), |rest, brand| {
            rest.strip_prefix(brand).unwrap_or(rest)
        })
        .to_owned()
}

impl Chip {
    pub fn name(&self) -> String {
        target_name(self.version)
    }

    /// Finds a chip by its own name or its product's, as a user typed it.
    pub fn parse(name: &str) -> Result<Chip, String> {
        let typed = model(name);
        let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<&Chip> {
            let is_named = |chip: &&Chip| matches(&chip.name()) || matches(&model(chip.product));
            CHIPS.iter().filter(is_named).collect()
        };
        let list = |chips: &[&Chip]| {
            let describe = |chip: &&Chip| format!("{} ({})", chip.name(), chip.product);
            Vec::from_iter(chips.iter().map(describe)).join(", ")
        };
        // Part of a name is only a hint, since an RX 7900 XT is not an RX 7900 XTX.
        let similar = matching(&|name| !typed.is_empty() && name.contains(&typed));
        match matching(&|name| name == typed)[..] {
            [chip] => Ok(*chip),
            _ if similar.is_empty() => {
                Err(format!("the known GPUs are {}", list(&matching(&|_| true))))
            }
            _ if similar.len() == 1 => Err(format!("the nearest known GPU is {}", list(&similar))),
            _ => Err(format!("it could be any of {}", list(&similar))),
        }
    }

    pub fn of(version: u32) -> Option<&'static Chip> {
        CHIPS.iter().find(|chip| chip.version == version)
    }

    /// The row of the same generation whose version is closest, for a GPU in a captured tree.
    pub fn nearest(version: u32) -> Option<&'static Chip> {
        let generation = CHIPS
            .iter()
            .filter(|chip| chip.version / 10000 == version / 10000);
        generation.min_by_key(|chip| chip.version.abs_diff(version))
    }

    pub fn is_rdna(&self) -> bool {
        self.version >= 100000
    }

    /// One XCC of the chip, as it appears in CPX mode.
    pub fn partition(&self) -> Chip {
        Chip {
            compute_units: self.compute_units / self.xccs,
            shader_engines: self.shader_engines / self.xccs,
            vram_mib: self.vram_mib / u64::from(self.xccs),
            xccs: 1,
            xgmi_engines: 0,
            ..*self
        }
    }
}
