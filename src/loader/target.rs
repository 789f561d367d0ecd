//! Whether a code object suits a GPU, and what would make it.

use crate::abi::*;
use crate::agent::{Agent, Gpu, GpuAgent};
use crate::error::Result;
use crate::gpu::{Isa, Processor};

/// The setting under which a `chip` that reports `isa` would run `code`.
pub fn setting_for(code: Isa, isa: Isa, chip: &'static Processor) -> Option<String> {
    let runs_as = |processor: &'static Processor| code.runs_on(isa.on(processor));
    let is_sibling = code.processor.generic().is_some()
        && code.processor.generic() == chip.generic()
        && chip.traits.passes_for_siblings;
    let xnack = !isa.has_xnack_on();
    match code.processor.version {
        _ if runs_as(chip) => Some("unsetting HSA_OVERRIDE_GFX_VERSION".to_owned()),
        _ if code.runs_on(isa.with_xnack(xnack)) => Some(format!("HSA_XNACK={}", u8::from(xnack))),
        Some(version) if is_sibling && runs_as(code.processor) => Some(format!(
            "HSA_OVERRIDE_GFX_VERSION={}.{}.{}",
            version.0, version.1, version.2
        )),
        _ => None,
    }
}

/// The setting under which `gpu` would run `code`, or else how to build code that it runs.
fn remedy(code: Isa, gpu: &Gpu) -> String {
    match setting_for(code, gpu.isa, gpu.chip) {
        Some(setting) => format!("{setting} would run it"),
        None => format!(
            "no override would run it, so build it with --offload-arch={}",
            gpu.chip.name
        ),
    }
}

/// The GPU that `agent` is, if it can run code built for `code`.
pub fn gpu_for(code: Isa, agent: Option<&Agent>) -> Result<GpuAgent<'_>> {
    let agent = agent.ok_or_else(|| {
        explained!(
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "an AMDGPU code object must be loaded for an agent, not for the program"
        )
    })?;
    agent
        .as_gpu()
        .filter(|gpu| code.runs_on(gpu.gpu.isa))
        .ok_or_else(|| {
            let target = agent.gpu.as_ref().map_or("a CPU".to_owned(), |gpu| {
                format!("{}; {}", gpu.isa, remedy(code, gpu))
            });
            explained!(
                HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
                "a code object for {code} cannot run on node {}, which is {target}",
                agent.node.id
            )
        })
}
