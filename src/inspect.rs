//! What the `rocr` command shows about a machine or another process, without starting the runtime.

use crate::config::{Config, OVERRIDE_FOR_NODE, REFERENCE};
use crate::gpu::{Isa, Processor, Version};
pub use crate::listener::{admit, connect};
use crate::loader::setting_for;
pub use crate::logging::Size;
pub use crate::queue::socket_prefix;
use crate::thunk;

pub struct Variable {
    pub name: String,
    /// As it stands in the environment.
    pub value: Option<String>,
    pub accepts: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
}

pub fn variables() -> Vec<Variable> {
    let describe = |name: &str, [_, accepts, default, meaning]: &[&'static str; 4]| Variable {
        name: name.to_owned(),
        value: std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()),
        accepts,
        default,
        meaning: meaning.trim(),
    };
    let names: Vec<_> = std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .collect();
    let mut variables = Vec::new();
    for row in REFERENCE {
        variables.push(describe(row[0], row));
        if OVERRIDE_FOR_NODE.strip_suffix('_') == Some(row[0]) {
            variables.extend(
                names
                    .iter()
                    .filter(|name| name.starts_with(OVERRIDE_FOR_NODE))
                    .map(|name| describe(name, row)),
            );
        }
    }
    variables
}

/// Logs what `hsa_init` would about the variables. The error is why it would fail.
pub fn check_variables() -> Result<(), String> {
    Config::from_environment().refusal.map_or(Ok(()), Err)
}

/// The version of the kernel's interface, or why it cannot be had and what to do.
pub fn driver_version() -> Result<String, String> {
    let (major, minor) = thunk::probe::driver_version().map_err(|error| error.to_string())?;
    Ok(format!("{major}.{minor}"))
}

/// For each GPU in the kernel's topology, its node and the render node that opened, or why none did.
pub fn render_nodes() -> Vec<(u32, Result<String, String>)> {
    let nodes = thunk::probe::render_nodes().into_iter();
    nodes
        .map(|(node, opened)| (node, opened.map_err(|error| error.to_string())))
        .collect()
}

/// Whether code for one target runs on a GPU. The best comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Runs,
    /// This runtime loads it, but only some builds of HIP pick it without the setting.
    Borrowed {
        setting: String,
    },
    Needs {
        setting: String,
    },
    Never,
}

/// A GPU, as code sees it.
pub struct Target {
    isa: Isa,
    chip: &'static Processor,
}

impl Target {
    /// From the name of the ISA that the runtime reports for it, and its name without an override.
    pub fn new(isa: &str, chip: &str) -> Option<Self> {
        Some(Self {
            isa: Isa::by_name(isa)?,
            chip: Processor::by_name(chip)?,
        })
    }

    /// What to build for, with the variables as they are.
    pub fn offload_arch(&self) -> &'static str {
        self.isa.processor.name
    }

    /// `code` is a target as `--offload-arch` takes it, such as `gfx90a:xnack+`.
    pub fn fit(&self, code: &str) -> Fit {
        let Some(code) = Isa::by_target(code) else {
            return Fit::Never;
        };
        let own = self.isa.processor;
        match code.processor.version.filter(|_| code.processor != own) {
            _ if !code.runs_on(self.isa) => setting_for(code, self.isa, self.chip)
                .map_or(Fit::Never, |setting| Fit::Needs { setting }),
            None => Fit::Runs,
            Some(Version(major, minor, stepping)) => Fit::Borrowed {
                setting: format!("HSA_OVERRIDE_GFX_VERSION={major}.{minor}.{stepping}"),
            },
        }
    }
}

/// The target in the header of a GPU's code object.
pub fn target_of_code_object(file: &[u8]) -> Option<String> {
    let isa = crate::code_object::CodeObject::parse(file).ok()?.isa;
    Some(isa.to_string().split_once("--")?.1.to_owned())
}
