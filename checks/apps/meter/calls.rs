//! Stands in front of each of the runtime's exports.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use rocr_abi::*;

use crate::ledger::{Account, CLIENT, Kind};

/// The runtime's own definition of `name`. Python loads it where `RTLD_NEXT` does not look.
fn in_runtime(name: &CStr) -> *mut c_void {
    let flags = libc::RTLD_NOLOAD | libc::RTLD_LAZY;
    // SAFETY: both strings end in a null, and nothing new is loaded.
    unsafe {
        let library = libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), flags);
        assert!(!library.is_null(), "the program has no HSA runtime");
        libc::dlsym(library, name.as_ptr())
    }
}

/// The file that `address` was loaded from.
pub fn file_of(address: *const c_void) -> String {
    // SAFETY: zeros are a valid `Dl_info`, whose name lasts while its library is loaded.
    unsafe {
        let mut found = std::mem::zeroed();
        match libc::dladdr(address, &mut found) {
            0 => String::new(),
            _ => CStr::from_ptr(found.dli_fname).to_string_lossy().into(),
        }
    }
}

pub fn runtime_path() -> String {
    file_of(in_runtime(c"hsa_init"))
}

const fn contains(name: &str, part: &str) -> bool {
    let mut rest = name.as_bytes();
    while rest.len() >= part.len() {
        if rest
            .split_at(part.len())
            .0
            .eq_ignore_ascii_case(part.as_bytes())
        {
            return true;
        }
        rest = rest.split_at(1).1;
    }
    false
}

const fn is_wait(name: &str) -> bool {
    contains(name, "signal_wait_") || contains(name, "signal_group_wait_")
}

/// Clients spin on these while they wait, and each is one instruction.
const fn is_polled(name: &str) -> bool {
    contains(name, "signal_load_") || contains(name, "queue_load_")
}

type Handler = unsafe extern "C" fn(hsa_signal_value_t, *mut c_void) -> bool;

unsafe extern "C" fn run_handler(value: hsa_signal_value_t, wrapped: *mut c_void) -> bool {
    let wrapped = wrapped.cast::<(Handler, *mut c_void)>();
    // SAFETY: `wrap_handler` made the pair, and a handler that returns false is not called again.
    CLIENT.pay_for(|| unsafe {
        let (handler, data) = *wrapped;
        let stays = handler(value, data);
        if !stays {
            drop(Box::from_raw(wrapped));
        }
        stays
    })
}

/// A handler runs on the runtime's thread, and is the client's.
fn wrap_handler(handler: &mut Option<Handler>, data: &mut *mut c_void) {
    if let Some(own) = handler {
        *data = Box::into_raw(Box::new((*own, *data))).cast();
        *own = run_handler;
    }
}

macro_rules! prepare {
    (hsa_amd_signal_async_handler $signal:ident $condition:ident $value:ident $handler:ident $data:ident) => {
        let (mut $handler, mut $data) = ($handler, $data);
        wrap_handler(&mut $handler, &mut $data);
    };
    ($($other:ident)*) => {};
}

macro_rules! bind {
    (exported fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        #[allow(clippy::unused_unit)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            const NAME: &str = stringify!($name);
            static ACCOUNT: Account = Account::new(if is_wait(NAME) { Kind::Wait } else { Kind::Call }, NAME);
            static NEXT: LazyLock<Function> = LazyLock::new(|| {
                let address = in_runtime(&std::ffi::CString::new(NAME).unwrap());
                // SAFETY: every runtime gives this name this type.
                unsafe { std::mem::transmute::<*mut c_void, Option<Function>>(address) }.expect(NAME)
            });
            prepare!($name $($parameter)*);
            let next = *NEXT;
            // SAFETY: the caller's arguments go on.
            let call = || unsafe { next($($parameter),*) };
            if const { is_polled(NAME) } { call() } else { ACCOUNT.pay_for(call) }
        }
    };
    ($($other:tt)*) => {};
}

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
