//! The table of processors. A new GPU is a row here.

use std::fmt;

use super::families::{self, *};
use super::traits::{SramEcc, Traits, Twins};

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

#[derive(Debug)]
pub struct Processor {
    pub name: &'static str,
    /// Absent for a generic target, which stands for its whole family.
    pub version: Option<Version>,
    /// Its number in the flags of a code object.
    pub elf_machine: u8,
    pub traits: &'static Traits,
}

const fn generic(name: &'static str, elf_machine: u8, traits: &'static Traits) -> Processor {
    Processor {
        name,
        version: None,
        elf_machine,
        traits,
    }
}

const fn chip(
    name: &'static str,
    version: Version,
    elf_machine: u8,
    traits: &'static Traits,
) -> Processor {
    Processor {
        version: Some(version),
        ..generic(name, elf_machine, traits)
    }
}

const VEGA: Twins = Twins::Lender("gfx900");

#[rustfmt::skip]
pub(super) static PROCESSORS: &[Processor] = &[
    chip("gfx900", Version(9, 0, 0), 0x2c, &GFX9.with_early_sdma().with_twins(VEGA)),
    chip("gfx902", Version(9, 0, 2), 0x2d, &GFX9.with_early_sdma().with_twins(VEGA)),
    chip("gfx904", Version(9, 0, 4), 0x2e, &GFX9.with_early_sdma()),
    chip("gfx906", Version(9, 0, 6), 0x2f, &GFX9.with_sramecc(SramEcc::UnknownIfMisreported).with_twins(Twins::Borrower("gfx900"))),
    chip("gfx908", Version(9, 0, 8), 0x30, &GFX908),
    chip("gfx909", Version(9, 0, 9), 0x31, &GFX9.with_twins(VEGA)),
    chip("gfx90a", Version(9, 0, 10), 0x3f, &GFX90A),
    chip("gfx90c", Version(9, 0, 12), 0x32, &GFX9.with_early_sdma().with_twins(VEGA)),
    chip("gfx942", Version(9, 4, 2), 0x4c, &GFX94),
    chip("gfx950", Version(9, 5, 0), 0x4f, &GFX95),
    chip("gfx1010", Version(10, 1, 0), 0x33, &GFX101.with_twins(Twins::Lender("gfx101"))),
    chip("gfx1011", Version(10, 1, 1), 0x34, &GFX101),
    chip("gfx1012", Version(10, 1, 2), 0x35, &GFX101),
    chip("gfx1013", Version(10, 1, 3), 0x42, &GFX101.without_sdma()),
    chip("gfx1030", Version(10, 3, 0), 0x36, &GFX103),
    chip("gfx1031", Version(10, 3, 1), 0x37, &GFX103),
    chip("gfx1032", Version(10, 3, 2), 0x38, &GFX103),
    chip("gfx1033", Version(10, 3, 3), 0x39, &GFX103),
    chip("gfx1034", Version(10, 3, 4), 0x3e, &GFX103),
    chip("gfx1035", Version(10, 3, 5), 0x3d, &GFX103),
    chip("gfx1036", Version(10, 3, 6), 0x45, &GFX103),
    chip("gfx1100", Version(11, 0, 0), 0x41, &GFX11.with_registers(&[0x60000])),
    chip("gfx1101", Version(11, 0, 1), 0x46, &GFX11.with_registers(&[0x60000])),
    chip("gfx1102", Version(11, 0, 2), 0x47, &GFX11),
    chip("gfx1103", Version(11, 0, 3), 0x44, &GFX11),
    chip("gfx1150", Version(11, 5, 0), 0x43, &GFX115),
    chip("gfx1151", Version(11, 5, 1), 0x4a, &GFX115.with_registers(&[0x60000, 0x40000])),
    chip("gfx1152", Version(11, 5, 2), 0x55, &GFX115),
    chip("gfx1153", Version(11, 5, 3), 0x58, &GFX115),
    chip("gfx1154", Version(11, 5, 4), 0x57, &GFX115),
    chip("gfx1170", Version(11, 7, 0), 0x5d, &GFX117),
    chip("gfx1171", Version(11, 7, 1), 0x5e, &GFX117),
    chip("gfx1172", Version(11, 7, 2), 0x5c, &GFX117),
    chip("gfx1200", Version(12, 0, 0), 0x48, &GFX12.with_registers(&[0x60000])),
    chip("gfx1201", Version(12, 0, 1), 0x4e, &GFX12.with_registers(&[0x60000])),
    chip("gfx1250", Version(12, 5, 0), 0x49, &GFX125),
    generic("gfx9-generic", 0x51, &GFX9),
    generic("gfx9-4-generic", 0x5f, &GFX94),
    generic("gfx10-1-generic", 0x52, &GFX101),
    generic("gfx10-3-generic", 0x53, &GFX103),
    generic("gfx11-generic", 0x54, &GFX11),
    generic("gfx11-7-generic", 0x62, &GFX117),
    generic("gfx12-generic", 0x59, &GFX12),
    generic("gfx12-5-generic", 0x5b, &GFX125),
];

impl PartialEq for Processor {
    fn eq(&self, other: &Self) -> bool {
        self.elf_machine == other.elf_machine
    }
}

impl Eq for Processor {}

impl Traits {
    /// The traits of a processor, or for one that the table lacks those of its family.
    pub fn of(version: Version) -> &'static Self {
        Processor::by_version(version).map_or_else(|| families::nearest(version), |row| row.traits)
    }
}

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
        Self::by_name(self.traits.generic?)
    }

    /// Whether `agent` loads this processor's code as if it were its own.
    pub(super) fn lends_code_to(&self, agent: &Self) -> bool {
        let lenders = |(Twins::Lender(group) | Twins::Borrower(group))| Twins::Lender(group);
        self.version.and(agent.version).is_some()
            && agent
                .traits
                .twins
                .is_some_and(|twins| self.traits.twins == Some(lenders(twins)))
    }

    /// The oldest and the newest that can be driven, for messages.
    pub fn span() -> String {
        let versions = || PROCESSORS.iter().filter_map(|row| row.version);
        let ends = versions().min().into_iter().chain(versions().max());
        Vec::from_iter(ends.map(|end| end.to_string())).join(" to ")
    }
}
