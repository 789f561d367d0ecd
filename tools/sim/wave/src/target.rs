//! The instruction sets that the interpreter runs.

/// An instruction set. Chips that share one share a variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1030,
    Gfx1100,
    Gfx1151,
    Gfx1201,
}

impl Target {
    pub const ALL: [Self; 7] = [
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx950,
        Self::Gfx1030,
        Self::Gfx1100,
        Self::Gfx1151,
        Self::Gfx1201,
    ];

    /// The instruction set of a gfx version, such as 9.0.10 for gfx90a. A family shares one.
    pub fn from_version(major: u32, minor: u32, stepping: u32) -> Option<Self> {
        Some(match (major, minor, stepping) {
            (9, 0, 10) => Self::Gfx90a,
            (9, 4, _) => Self::Gfx942,
            (9, 5, _) => Self::Gfx950,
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
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx950 => "gfx950",
            Self::Gfx1030 => "gfx1030",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1151 => "gfx1151",
            Self::Gfx1201 => "gfx1201",
        }
    }

    pub fn major(self) -> u32 {
        match self {
            Self::Gfx90a | Self::Gfx942 | Self::Gfx950 => 9,
            Self::Gfx1030 => 10,
            Self::Gfx1100 | Self::Gfx1151 => 11,
            Self::Gfx1201 => 12,
        }
    }
}
