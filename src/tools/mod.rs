//! Profilers and tracers: loading them, and what the runtime does for them.

pub mod aqlprofile;
mod library;
mod register;
mod svm_log;

use std::ffi::{CString, c_char};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use library::Library;
pub use library::file_holding;
pub use svm_log::SvmLog;

use crate::abi::*;
use crate::config::Config;
use crate::hooks::Tables;
use crate::thunk::lock;

/// Takes the tables, their major version, and the names of the tools that have failed so far.
type OnLoad = unsafe extern "C" fn(*const HsaApiTable, u64, u64, *const *const c_char) -> bool;
type OnUnload = unsafe extern "C" fn();

/// Tools have had the tables since they were last reset. A forked child inherits this with the patches.
static HANDED_OUT: AtomicBool = AtomicBool::new(false);

pub struct Tools {
    tables: &'static Tables,
    started: Mutex<Vec<Library>>,
}

impl Tools {
    pub fn new(tables: &'static Tables) -> Self {
        Self {
            tables,
            started: Mutex::default(),
        }
    }

    /// Tools call back into the runtime, so it must be running.
    ///
    /// # Safety
    /// `config` must be the user's, since this runs the libraries that it names. None may have been started.
    pub unsafe fn start(&self, config: &Config) {
        // A tool that found its own patch would take it for the original, and call itself for ever.
        if HANDED_OUT.swap(true, Relaxed) {
            self.tables.reset();
        }
        // SAFETY: the caller's promise.
        if unsafe { register::hand_over(self.tables, config) } && !config.tools_beside_profiler {
            return;
        }
        let mut failed = Vec::new();
        // SAFETY: the caller's promise.
        let mut tools = unsafe { named_tools(config, &mut failed) };
        for tool in resident_tools() {
            if !tools.contains(&tool) {
                tools.push(tool);
            }
        }
        for tool in tools {
            // SAFETY: each is a tool, and is listed once.
            if unsafe { self.start_one(&tool, &failed, config) } {
                lock(&self.started).push(tool);
            } else {
                failed.push(tool.name.clone());
            }
        }
    }

    /// # Safety
    /// The library must be a tool that has not been started.
    unsafe fn start_one(&self, tool: &Library, failed: &[CString], config: &Config) -> bool {
        // SAFETY: this is the type that the tools interface gives the symbol.
        let Some(on_load) = (unsafe { tool.function::<OnLoad>(c"OnLoad") }) else {
            report(config, &tool.name, "it has no OnLoad function");
            return false;
        };
        tool.pin();
        let names: Vec<_> = failed.iter().map(|name| name.as_ptr()).collect();
        let version = HSA_API_TABLE_MAJOR_VERSION.into();
        // SAFETY: the tables are static, and the names outlive the call.
        unsafe {
            on_load(
                self.tables.root(),
                version,
                names.len() as u64,
                names.as_ptr(),
            )
        }
    }

    /// Stops the tools, the last first, and undoes their patches.
    pub fn stop(&self) {
        for tool in std::mem::take(&mut *lock(&self.started)).iter().rev() {
            // SAFETY: this is the type that the tools interface gives the symbol.
            if let Some(on_unload) = unsafe { tool.function::<OnUnload>(c"OnUnload") } {
                // SAFETY: it takes no arguments.
                unsafe { on_unload() };
            }
        }
        self.tables.reset();
        HANDED_OUT.store(false, Relaxed);
    }
}

fn report(config: &Config, tool: &CString, reason: &str) {
    if config.report_tool_failures {
        log::warn!("the tool {tool:?} failed to load: {reason}");
    }
}

/// Those in `HSA_TOOLS_LIB`, each once.
///
/// # Safety
/// As for [`Tools::start`].
unsafe fn named_tools(config: &Config, failed: &mut Vec<CString>) -> Vec<Library> {
    let mut tools = Vec::new();
    for name in config
        .tools
        .0
        .iter()
        .filter_map(|name| CString::new(name.as_str()).ok())
    {
        // SAFETY: the caller's promise: the user has asked for this tool.
        match unsafe { Library::open(&name) } {
            Ok(tool) if tools.contains(&tool) => {}
            Ok(tool) => tools.push(tool),
            Err(reason) => {
                report(config, &name, &reason);
                failed.push(name);
            }
        }
    }
    tools
}

/// The libraries already in the process that declare themselves tools, lowest priority number first.
fn resident_tools() -> Vec<Library> {
    let with_priority = |library: Library| {
        let priority = library.own_symbol(c"HSA_AMD_TOOL_PRIORITY")?;
        // SAFETY: the tools interface makes this symbol a `uint32_t`.
        Some((unsafe { priority.cast::<u32>().read() }, library))
    };
    let mut tools: Vec<_> = Library::resident().filter_map(with_priority).collect();
    tools.sort_by_key(|(priority, _)| *priority);
    tools.into_iter().map(|(_, tool)| tool).collect()
}
