//! rocprofiler-register, through which rocprofiler-sdk's tools get the tables.

use std::ffi::{CStr, c_char, c_int};

use super::library::is_defined;
use super::{Library, Tables};
use crate::abi::*;
use crate::config::Config;

const LIBRARY: &CStr = c"librocprofiler-register.so.0";
const SUCCESS: c_int = 0;

type Register = unsafe extern "C" fn(
    name: *const c_char,
    version_function: extern "C" fn() -> u32,
    version: u32,
    tables: *mut *mut HsaApiTable,
    table_count: u64,
    identifier: *mut u64,
) -> c_int;
type Describe = unsafe extern "C" fn(c_int) -> *const c_char;

/// 1.18.0, the version of ROCm 7.2's runtime, with two decimal digits for each part.
extern "C" fn version() -> u32 {
    11800
}

/// Whether the library could find a tool. Loading it takes longer than all the rest of start-up.
fn is_wanted() -> bool {
    let configures = |name: &[u8]| name.starts_with(b"ROCP_") || name.starts_with(b"ROCPROFILER_");
    is_defined(c"rocprofiler_configure")
        || std::env::vars_os().any(|(name, _)| configures(name.as_encoded_bytes()))
}

/// Offers the tables to the profiler, and says whether it took them.
///
/// # Safety
/// It starts profilers, so it may be called once for each start-up, while calls find the runtime.
pub unsafe fn hand_over(tables: &'static Tables, config: &Config) -> bool {
    if config.disable_profiler_register || !is_wanted() {
        return false;
    }
    let level = if config.report_register_failures {
        log::Level::Warn
    } else {
        log::Level::Info
    };
    // SAFETY: the caller's promise.
    unsafe { register(tables) }
        .inspect_err(|reason| log::log!(level, "rocprofiler-register: {reason}"))
        .is_ok()
}

/// # Safety
/// As for [`hand_over`].
unsafe fn register(tables: &'static Tables) -> Result<(), String> {
    // SAFETY: AMD's library is made to be loaded so.
    let library = unsafe { Library::open(LIBRARY) }?;
    // SAFETY: these are the types in the library's header, and its messages are static C strings.
    unsafe {
        let register = library.function::<Register>(c"rocprofiler_register_library_api_table");
        let describe = library.function::<Describe>(c"rocprofiler_register_error_string");
        let (register, describe) = register.zip(describe).ok_or("it lacks a function")?;
        match register(
            c"hsa".as_ptr(),
            version,
            version(),
            &mut tables.root(),
            1,
            &mut 0,
        ) {
            SUCCESS => Ok(()),
            status => Err(CStr::from_ptr(describe(status)).to_string_lossy().into()),
        }
    }
}
