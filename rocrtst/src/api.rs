//! Every entry point, looked up at its first call.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::*;

const RUNTIME: &CStr = c"libhsa-runtime64.so.1";

fn load(library: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string, and a failed `dlopen` leaves a message for `dlerror`.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(
            !library.is_null(),
            "{}",
            CStr::from_ptr(libc::dlerror()).to_string_lossy()
        );
        library
    }
}

/// Loads the runtime, if it is not loaded yet.
pub fn library() -> *mut c_void {
    load(RUNTIME)
}

/// Asks for the version that a linked client would, so an unversioned export is not enough.
pub fn versioned_symbol(library: &CStr, name: &str, version: &CStr) -> *const c_void {
    let symbol = CString::new(name).unwrap();
    // SAFETY: the library is loaded, and both names are C strings.
    let address = unsafe { libc::dlvsym(load(library), symbol.as_ptr(), version.as_ptr()) };
    assert!(
        !address.is_null(),
        "{library:?} does not export {name} in version {version:?}"
    );
    address
}

fn exported(name: &str) -> *const c_void {
    versioned_symbol(RUNTIME, name, c"ROCR_1")
}

/// The address of `_amdgpu_r_debug`, the list of code objects that debuggers read.
pub fn debugger_interface() -> *const c_void {
    exported("_amdgpu_r_debug")
}

fn loader_table() -> hsa_ven_amd_loader_1_03_pfn_t {
    let (loader, size) = (
        HSA_EXTENSION_AMD_LOADER.0 as u16,
        size_of::<hsa_ven_amd_loader_1_03_pfn_t>(),
    );
    // SAFETY: `size` is the size of the table that `info` provides.
    info(|table| unsafe { hsa_system_get_major_extension_table(loader, 1, size, table) })
}

macro_rules! bind {
    (@address exported $name:ident) => { exported(stringify!($name)) };
    (@address tool $name:ident) => { vendor_table().$name };
    (@address extension $name:ident) => { loader_table().$name };
    ($lookup:ident fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[inline]
        #[allow(clippy::missing_safety_doc, clippy::too_many_arguments, clippy::unused_unit)]
        pub unsafe fn $name($($parameter: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static FUNCTION: OnceLock<Function> = OnceLock::new();
            // SAFETY: the type comes from the function's own declaration, and the caller keeps its
            // contract.
            unsafe {
                let find = || std::mem::transmute::<*const c_void, Function>(bind!(@address $lookup $name));
                FUNCTION.get_or_init(find)($($parameter),*)
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
