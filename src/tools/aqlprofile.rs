//! AMD's separate library that builds packets for performance counters.

use std::ffi::CString;
use std::sync::LazyLock;

use super::Library;
use crate::abi::*;
use crate::error::Result;

static LIBRARY: LazyLock<std::result::Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: AMD's library is made to be loaded so.
    let open = |name| unsafe { Library::open(name) };
    // Only a development package has the unversioned name.
    open(c"libhsa-amd-aqlprofile64.so").or_else(|_| open(c"libhsa-amd-aqlprofile64.so.1"))
});

pub fn is_installed() -> bool {
    LIBRARY.is_ok()
}

/// The library's functions. Any that it lacks are null.
pub fn table() -> Result<hsa_ven_amd_aqlprofile_1_00_pfn_t> {
    let library = LIBRARY.as_ref().map_err(|reason| {
        log::info!("the aqlprofile extension is absent: {reason}");
        HSA_STATUS_ERROR
    })?;
    // SAFETY: this is the type in the library's header, and the function takes no arguments.
    let version = unsafe {
        let version = library
            .function::<unsafe extern "C" fn() -> u32>(c"hsa_ven_amd_aqlprofile_version_major");
        version.map_or(0, |version| version())
    };
    ensure!(
        version == HSA_AQLPROFILE_VERSION_MAJOR,
        HSA_STATUS_ERROR,
        "{:?} has version {version}, and {HSA_AQLPROFILE_VERSION_MAJOR} is needed",
        library.name
    );
    let find = |name| library.symbol(&CString::new(name).unwrap_or_default());
    macro_rules! found {
        ($type:ident { $($slot:ident)* }) => { $type { $($slot: find(stringify!($slot))),* } };
    }
    Ok(hsa_ven_amd_aqlprofile_1_00_pfn_t!(found))
}
