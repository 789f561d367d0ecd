//! Every entry point under its C name. Each is looked up at its first call, and panics if it is absent.
//!
//! # Safety
//! Each function has the contract of its C declaration.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use rocr_abi::*;

use crate::Library;
use crate::call::out;

/// The version of each of the runtime's exports.
pub const VERSION: &CStr = c"ROCR_1";

/// The note that the C header leaves, to tell the runtime which layout `hsa_ext_sampler_create_v2` gets.
#[used]
#[unsafe(link_section = ".note.rocr")]
static SAMPLER_NOTE: SamplerNote = SamplerNote([28, 0, 0], *b"hsa_sampler_v2_has_20_bytes\0");

#[repr(C)]
struct SamplerNote([u32; 3], [u8; 28]);

static VENDOR_TABLE: AtomicPtr<AmdExtTable> = AtomicPtr::new(std::ptr::null_mut());

/// The address of one of the runtime's exports.
pub fn exported(name: &str) -> *const c_void {
    let address = Library::runtime().and_then(|library| library.symbol(name, VERSION));
    address.unwrap_or_else(|error| panic!("{error}")).as_ptr()
}

/// Makes the entry points that are not exported callable. Only a tool is given their table.
///
/// # Safety
/// `table` is the runtime's own.
pub unsafe fn use_vendor_table(table: *mut AmdExtTable) {
    VENDOR_TABLE.store(table, SeqCst);
}

/// An older runtime's table is shorter than ours, so only one slot is read.
fn vendor_slot(offset: usize) -> *const c_void {
    let table = VENDOR_TABLE.load(SeqCst);
    assert!(!table.is_null(), "no tool has been loaded");
    // SAFETY: a runtime's tables are static, and each starts with its size.
    unsafe {
        let size = (*table).version.minor_id as usize;
        assert!(offset < size, "the runtime's table lacks this slot");
        table.byte_add(offset).cast::<*const c_void>().read()
    }
}

fn loader_table() -> hsa_ven_amd_loader_1_04_pfn_t {
    let (loader, size) = (
        HSA_EXTENSION_AMD_LOADER.0 as u16,
        size_of::<hsa_ven_amd_loader_1_04_pfn_t>(),
    );
    // SAFETY: `size` is the size of the table that `out` provides.
    let table = out(|table: *mut hsa_ven_amd_loader_1_04_pfn_t| unsafe {
        call!(hsa_system_get_major_extension_table(
            loader,
            1,
            size,
            table.cast()
        ))
    });
    table.unwrap_or_else(|error| panic!("{error}"))
}

macro_rules! bind {
    (@address exported $name:ident) => { exported(stringify!($name)) };
    (@address tool $name:ident) => { vendor_slot(std::mem::offset_of!(AmdExtTable, $name)) };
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
