//! Instruction set architectures: a processor, and the features that code may depend on.

use std::fmt;

use super::processor::{PROCESSORS, Processor};
use super::traits::SramEcc;

const TRIPLE: &str = "amdgcn-amd-amdhsa--";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// The processor lacks it, or the code runs either way.
    Any,
    Off,
    On,
}

impl Feature {
    const ALL: [Self; 3] = [Self::Any, Self::Off, Self::On];

    fn allows(self, agent: Self) -> bool {
        self == Self::Any || self == agent
    }
}

impl From<bool> for Feature {
    fn from(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    pub processor: &'static Processor,
    sramecc: Feature,
    xnack: Feature,
}

impl Isa {
    /// Drops the setting of any feature that the processor lacks.
    pub fn new(processor: &'static Processor, sramecc: Feature, xnack: Feature) -> Self {
        Self {
            processor,
            sramecc: if processor.traits.sramecc != SramEcc::Absent {
                sramecc
            } else {
                Feature::Any
            },
            xnack: if processor.traits.has_xnack {
                xnack
            } else {
                Feature::Any
            },
        }
    }

    /// Every ISA of `processor`, some more than once.
    fn variants(processor: &'static Processor) -> impl Iterator<Item = Self> {
        let with = move |sramecc| Feature::ALL.map(|xnack| Self::new(processor, sramecc, xnack));
        Feature::ALL.into_iter().flat_map(with)
    }

    pub fn by_name(name: &str) -> Option<Self> {
        let processor = Processor::by_name(name.strip_prefix(TRIPLE)?.split(':').next()?)?;
        Self::variants(processor).find(|isa| isa.to_string() == name)
    }

    /// From the part of a name that follows the triple.
    pub fn by_target(target: &str) -> Option<Self> {
        Self::by_name(&format!("{TRIPLE}{target}"))
    }

    /// A small number that identifies this ISA.
    pub fn number(self) -> usize {
        let row = PROCESSORS
            .iter()
            .take_while(|row| !std::ptr::eq(*row, self.processor))
            .count();
        row * 9 + self.sramecc as usize * 3 + self.xnack as usize
    }

    pub fn by_number(number: usize) -> Option<Self> {
        Self::variants(PROCESSORS.get(number / 9)?).nth(number % 9)
    }

    pub fn generic(self) -> Option<Self> {
        self.processor.generic().map(|generic| self.on(generic))
    }

    /// The same features on another processor.
    pub fn on(self, processor: &'static Processor) -> Self {
        Self::new(processor, self.sramecc, self.xnack)
    }

    pub fn with_xnack(self, on: bool) -> Self {
        Self::new(self.processor, self.sramecc, on.into())
    }

    pub fn has_xnack_on(self) -> bool {
        self.xnack == Feature::On
    }

    /// Whether code built for this ISA runs on an agent with the ISA `agent`.
    pub fn runs_on(self, agent: Self) -> bool {
        (self.processor == agent.processor
            || Some(self.processor) == agent.processor.generic()
            || self.processor.lends_code_to(agent.processor))
            && self.sramecc.allows(agent.sramecc)
            && self.xnack.allows(agent.xnack)
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TRIPLE}{}", self.processor.name)?;
        for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match feature {
                Feature::Any => {}
                Feature::Off => write!(f, ":{name}-")?,
                Feature::On => write!(f, ":{name}+")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn isa(target: &str) -> Isa {
        Isa::by_target(target).unwrap()
    }

    #[test]
    fn every_isa_is_found_by_its_name_and_its_number() {
        for isa in PROCESSORS.iter().flat_map(Isa::variants) {
            assert_eq!(Isa::by_name(&isa.to_string()), Some(isa));
            assert_eq!(Isa::by_number(isa.number()), Some(isa));
            assert!(
                isa.processor
                    .version
                    .is_none_or(|version| version.to_string() == isa.processor.name)
            );
        }
        for target in ["gfx1100:xnack+", "gfx942:xnack-:sramecc+", "gfx803", ""] {
            assert_eq!(Isa::by_name(&format!("{TRIPLE}{target}")), None);
        }
    }

    #[test]
    fn code_runs_on_its_processor_or_family_with_the_same_features() {
        let agent = isa("gfx942:sramecc+:xnack-");
        for code in [
            "gfx942",
            "gfx942:xnack-",
            "gfx9-4-generic",
            "gfx9-4-generic:sramecc+",
        ] {
            assert!(isa(code).runs_on(agent), "{code}");
        }
        for code in ["gfx950", "gfx942:xnack+", "gfx942:sramecc-", "gfx9-generic"] {
            assert!(!isa(code).runs_on(agent), "{code}");
        }
    }
}
