//! The table of processors. A new GPU is a row here.

use std::fmt;

/// Major, minor and stepping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8, pub u8);

impl Version {
    /// From the decimal digit pairs of sysfs, such as 90402.
    pub fn from_sysfs(number: u32) -> Self {
        Self(
            (number / 10000 % 100) as u8,
            (number / 100 % 100) as u8,
            (number % 100) as u8,
        )
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gfx{}{}{:x}", self.0, self.1, self.2)
    }
}

/// Processors that run the same built-in kernels and trap handler, in order of age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Gfx9,
    Gfx908,
    Gfx90a,
    Gfx94,
    Gfx101,
    Gfx103,
    Gfx11,
    Gfx12,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Processor {
    pub name: &'static str,
    /// Absent for a generic target, which stands for its whole family.
    pub version: Option<Version>,
    pub family: Family,
    /// Its number in the flags of a code object.
    pub elf_machine: u8,
    pub has_xnack: bool,
    pub has_sramecc: bool,
}

const fn row(
    name: &'static str,
    version: Option<Version>,
    family: Family,
    elf_machine: u8,
) -> Processor {
    use Family::*;
    Processor {
        name,
        version,
        family,
        elf_machine,
        has_xnack: matches!(family, Gfx9 | Gfx908 | Gfx90a | Gfx94 | Gfx101),
        has_sramecc: matches!(family, Gfx908 | Gfx90a | Gfx94)
            || matches!(version, Some(Version(9, 0, 6))),
    }
}

pub(super) static PROCESSORS: &[Processor] = {
    use Family::*;
    &[
        row("gfx900", Some(Version(9, 0, 0)), Gfx9, 0x2c),
        row("gfx902", Some(Version(9, 0, 2)), Gfx9, 0x2d),
        row("gfx904", Some(Version(9, 0, 4)), Gfx9, 0x2e),
        row("gfx906", Some(Version(9, 0, 6)), Gfx9, 0x2f),
        row("gfx908", Some(Version(9, 0, 8)), Gfx908, 0x30),
        row("gfx909", Some(Version(9, 0, 9)), Gfx9, 0x31),
        row("gfx90a", Some(Version(9, 0, 10)), Gfx90a, 0x3f),
        row("gfx90c", Some(Version(9, 0, 12)), Gfx9, 0x32),
        row("gfx942", Some(Version(9, 4, 2)), Gfx94, 0x4c),
        row("gfx950", Some(Version(9, 5, 0)), Gfx94, 0x4f),
        row("gfx1010", Some(Version(10, 1, 0)), Gfx101, 0x33),
        row("gfx1011", Some(Version(10, 1, 1)), Gfx101, 0x34),
        row("gfx1012", Some(Version(10, 1, 2)), Gfx101, 0x35),
        row("gfx1013", Some(Version(10, 1, 3)), Gfx101, 0x42),
        row("gfx1030", Some(Version(10, 3, 0)), Gfx103, 0x36),
        row("gfx1031", Some(Version(10, 3, 1)), Gfx103, 0x37),
        row("gfx1032", Some(Version(10, 3, 2)), Gfx103, 0x38),
        row("gfx1033", Some(Version(10, 3, 3)), Gfx103, 0x39),
        row("gfx1034", Some(Version(10, 3, 4)), Gfx103, 0x3e),
        row("gfx1035", Some(Version(10, 3, 5)), Gfx103, 0x3d),
        row("gfx1036", Some(Version(10, 3, 6)), Gfx103, 0x45),
        row("gfx1100", Some(Version(11, 0, 0)), Gfx11, 0x41),
        row("gfx1101", Some(Version(11, 0, 1)), Gfx11, 0x46),
        row("gfx1102", Some(Version(11, 0, 2)), Gfx11, 0x47),
        row("gfx1103", Some(Version(11, 0, 3)), Gfx11, 0x44),
        row("gfx1150", Some(Version(11, 5, 0)), Gfx11, 0x43),
        row("gfx1151", Some(Version(11, 5, 1)), Gfx11, 0x4a),
        row("gfx1152", Some(Version(11, 5, 2)), Gfx11, 0x55),
        row("gfx1153", Some(Version(11, 5, 3)), Gfx11, 0x58),
        row("gfx1200", Some(Version(12, 0, 0)), Gfx12, 0x48),
        row("gfx1201", Some(Version(12, 0, 1)), Gfx12, 0x4e),
        row("gfx9-generic", None, Gfx9, 0x51),
        row("gfx9-4-generic", None, Gfx94, 0x5f),
        row("gfx10-1-generic", None, Gfx101, 0x52),
        row("gfx10-3-generic", None, Gfx103, 0x53),
        row("gfx11-generic", None, Gfx11, 0x54),
        row("gfx12-generic", None, Gfx12, 0x59),
    ]
};

impl Processor {
    pub fn by_version(version: Version) -> Option<&'static Self> {
        PROCESSORS
            .iter()
            .find(|processor| processor.version == Some(version))
    }

    pub fn by_name(name: &str) -> Option<&'static Self> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }

    pub fn by_elf_machine(number: u8) -> Option<&'static Self> {
        PROCESSORS
            .iter()
            .find(|processor| processor.elf_machine == number)
    }

    /// The generic target whose code this processor also runs.
    pub fn generic(&self) -> Option<&'static Self> {
        PROCESSORS
            .iter()
            .find(|other| other.version.is_none() && other.family == self.family)
    }

    pub fn is(&self, major: u8, minor: u8, stepping: u8) -> bool {
        self.version == Some(Version(major, minor, stepping))
    }
}

impl Family {
    pub fn is_gfx9(self) -> bool {
        self <= Self::Gfx94
    }

    pub fn wavefront_size(self) -> u32 {
        if self.is_gfx9() { 64 } else { 32 }
    }

    pub fn has_images(self) -> bool {
        self != Self::Gfx94
    }

    /// Whether the MES firmware schedules queues. It reads their write index through GART.
    pub fn has_mes(self) -> bool {
        self >= Self::Gfx11
    }
}
