//! The machine and the variables that a seed chooses.

use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use fastrand::Rng;
use rocr_runner::driver;
use rocrtst::MIB;

const GPUS: [&str; 7] = [
    "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
];
/// Both runtimes reserve 140 MiB of scratch if eight times that is free. Just above that size, stock's
/// own leaks and caches would decide whether it does, and so how much fits.
const TIGHT_MIB: RangeInclusive<usize> = 768..=1120;
const NEWEST_KERNEL: u32 = 23;
const NO_SDMA: &str = "HSA_ENABLE_SDMA=0";
const NO_FRAGMENTS: &str = "HSA_DISABLE_FRAGMENT_ALLOCATOR=1";
const NO_RECLAIM: &str = "HSA_NO_SCRATCH_RECLAIM=1";
const VARIABLES: [&str; 7] = [
    NO_SDMA,
    "HSA_ENABLE_PEER_SDMA=0",
    "HSA_ENABLE_INTERRUPT=0",
    NO_FRAGMENTS,
    NO_RECLAIM,
    "HSA_XNACK=1",
    // A reserve that even a small VRAM has room for.
    "HSA_SCRATCH_SINGLE_LIMIT=16777216",
];

pub struct Machine {
    /// It is not simulated, and the seed chooses only the variables.
    pub is_at_hand: bool,
    gpus: Vec<&'static str>,
    /// A small BAR, no PCIe atomics and no peer access.
    pub desktop: bool,
    /// Each GPU's memory, if it is small enough to fill.
    pub tight_vram: Option<usize>,
    /// The minor version of KFD's interface.
    pub kernel: u32,
    pub variables: Vec<&'static str>,
}

impl Machine {
    pub fn of(seed: u32, at_hand: bool) -> Result<Self> {
        const PRIVATE_VRAM: u64 = 2;
        let simulated = Self::simulated(seed);
        if !at_hand {
            return Ok(simulated);
        }
        let gpus = driver::gpu_folders();
        let banks = |name| {
            gpus.iter()
                .map(move |gpu| driver::property(&gpu.join("mem_banks/0"), name))
        };
        let least = banks("size_in_bytes").min().context("there is no GPU")? as usize;
        Ok(Self {
            is_at_hand: true,
            gpus: Vec::new(),
            desktop: banks("heap_type").any(|kind| kind == PRIVATE_VRAM),
            tight_vram: TIGHT_MIB.contains(&(least / MIB)).then_some(least),
            kernel: driver::version()?[1],
            variables: simulated.variables,
        })
    }

    fn simulated(seed: u32) -> Self {
        let mut rng = Rng::with_seed(!u64::from(seed));
        let first = GPUS[rng.usize(..GPUS.len())];
        let gpus = match rng.u8(..6) {
            0 => vec![first, first],
            1 => vec![first, GPUS[rng.usize(..GPUS.len())]],
            _ => vec![first],
        };
        let radeons = gpus
            .iter()
            .all(|gpu| gpu.starts_with("gfx1") && *gpu != "gfx1151");
        // Before that, stock takes gfx1151's context-save area to be too small for any queue.
        let oldest = if gpus.contains(&"gfx1151") { 17 } else { 11 };
        Self {
            is_at_hand: false,
            desktop: radeons && rng.u8(..4) == 0,
            tight_vram: (rng.u8(..3) == 0).then(|| rng.usize(TIGHT_MIB) * MIB),
            kernel: if rng.u8(..4) == 0 {
                rng.u32(oldest..NEWEST_KERNEL)
            } else {
                NEWEST_KERNEL
            },
            variables: VARIABLES.into_iter().filter(|_| rng.u8(..8) == 0).collect(),
            gpus,
        }
    }

    /// A limit on sizes. The simulator spends nothing on untouched pages, and Linux does.
    pub fn scaled(&self, bytes: usize) -> usize {
        if self.is_at_hand { bytes / 32 } else { bytes }
    }

    pub fn has_sdma(&self) -> bool {
        !self.variables.contains(&NO_SDMA)
    }

    pub fn has_fragments(&self) -> bool {
        !self.variables.contains(&NO_FRAGMENTS)
    }

    /// Whether a kernel may run with less scratch than would fill the GPU.
    pub fn rations_scratch(&self) -> bool {
        !self.variables.contains(&NO_RECLAIM)
    }

    /// kfdsim's options.
    pub fn options(&self) -> Vec<String> {
        let options = [
            Some(format!("--gpu={}", self.gpus.join(","))),
            self.desktop.then(|| "--machine=desktop".into()),
            self.tight_vram.map(|size| format!("--vram={}", size / MIB)),
            (self.kernel != NEWEST_KERNEL).then(|| format!("--kfd-version=1.{}", self.kernel)),
        ];
        options.into_iter().flatten().collect()
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.is_at_hand {
            true => write!(out, "this machine")?,
            false => write!(out, "{}", self.options().join(" "))?,
        }
        self.variables
            .iter()
            .try_for_each(|it| write!(out, " {it}"))
    }
}
