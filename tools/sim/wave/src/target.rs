//! The instruction sets that the interpreter runs.

/// An instruction set. Chips that share one share a variant, and newer ones come later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Gfx900,
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1010,
    Gfx1030,
    Gfx1100,
    Gfx1151,
    Gfx1201,
}

impl Target {
    pub const ALL: [Self; 11] = [
        Self::Gfx900,
        Self::Gfx906,
        Self::Gfx908,
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx950,
        Self::Gfx1010,
        Self::Gfx1030,
        Self::Gfx1100,
        Self::Gfx1151,
        Self::Gfx1201,
    ];

    /// The instruction set of a gfx version, such as 9.0.10 for gfx90a. A family shares one.
    pub fn from_version(major: u32, minor: u32, stepping: u32) -> Option<Self> {
        Some(match (major, minor, stepping) {
            (9, 0, 0 | 2 | 9 | 12) => Self::Gfx900,
            (9, 0, 6) => Self::Gfx906,
            (9, 0, 8) => Self::Gfx908,
            (9, 0, 10) => Self::Gfx90a,
            (9, 4, _) => Self::Gfx942,
            (9, 5, _) => Self::Gfx950,
            (10, 1, 0) => Self::Gfx1010,
            (10, 3, _) => Self::Gfx1030,
            (11, 0, _) => Self::Gfx1100,
            (11, 5, _) => Self::Gfx1151,
            (12, 0, _) => Self::Gfx1201,
            _ => return None,
        })
    }

    /// LLVM's name for the processor.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx900 => "gfx900",
            Self::Gfx906 => "gfx906",
            Self::Gfx908 => "gfx908",
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx950 => "gfx950",
            Self::Gfx1010 => "gfx1010",
            Self::Gfx1030 => "gfx1030",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1151 => "gfx1151",
            Self::Gfx1201 => "gfx1201",
        }
    }

    /// Whether an atomic store has other bits than a plain one.
    pub fn stores_show_scope(self) -> bool {
        self.has_l2_per_xcc() || self.major() >= 12
    }

    pub fn has_l2_per_xcc(self) -> bool {
        matches!(self, Self::Gfx942 | Self::Gfx950)
    }

    pub fn major(self) -> u32 {
        match self {
            Self::Gfx900 | Self::Gfx906 | Self::Gfx908 => 9,
            Self::Gfx90a | Self::Gfx942 | Self::Gfx950 => 9,
            Self::Gfx1010 | Self::Gfx1030 => 10,
            Self::Gfx1100 | Self::Gfx1151 => 11,
            Self::Gfx1201 => 12,
        }
    }

    /// Accumulation registers share the vector registers' file, and memory instructions can name them.
    pub fn has_unified_registers(self) -> bool {
        matches!(self, Self::Gfx90a | Self::Gfx942 | Self::Gfx950)
    }

    /// A work-item's three ids arrive in one register.
    pub fn packs_item_ids(self) -> bool {
        self.has_unified_registers() || self.major() >= 11
    }

    /// Hardware points FLAT_SCRATCH at a wave's scratch. Otherwise the kernel does, from an offset.
    pub fn sets_flat_scratch(self) -> bool {
        matches!(self, Self::Gfx942 | Self::Gfx950) || self.major() >= 11
    }

    /// Registers have ECC, which is taken as on wherever a chip has it.
    pub fn has_sram_ecc(self) -> bool {
        self.major() == 9 && self != Self::Gfx900
    }
}
