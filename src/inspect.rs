//! What the `rocr` command shows about a machine, without starting the runtime.

use crate::config::{Config, OVERRIDE_FOR_NODE, REFERENCE};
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
