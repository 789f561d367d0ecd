//! `dlsym`. A lookup through a library's handle passes preloaded libraries by, so a foreign-function
//! interface that opens the C library by name would otherwise see the real machine.

use libc::{c_char, c_void};
use std::arch::naked_asm;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The version that `dlsym` has in every glibc of this architecture.
const FIRST_VERSION: &CStr = if cfg!(target_arch = "x86_64") {
    c"GLIBC_2.2.5"
} else {
    c"GLIBC_2.17"
};

/// Jumps to the function that [`route`] picks. A call would not do, because the real one finds what
/// `RTLD_NEXT` and `RTLD_DEFAULT` mean from its return address.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        // The third push aligns the stack.
        "push rdi", "push rsi", "push rax",
        "call {route}",
        "pop rcx", "pop rsi", "pop rdi",
        "jmp rax",
        route = sym route,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]",
        "bl {route}",
        "mov x16, x0",
        "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32",
        "br x16",
        route = sym route,
    );
}

/// Allocators and sanitizers get here before they can serve a call, so this uses neither.
extern "C" fn route(handle: *mut c_void) -> Lookup {
    if handle == libc::RTLD_DEFAULT || handle == libc::RTLD_NEXT {
        real()
    } else {
        through_handle
    }
}

/// Takes no lock, since a caller may hold the dynamic loader's.
fn cached(slot: &AtomicPtr<c_void>, find: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if slot.load(Relaxed).is_null() {
        slot.store(find(), Relaxed);
    }
    slot.load(Relaxed)
}

fn real() -> Lookup {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    // SAFETY: both names are C strings, and the function has this type.
    unsafe {
        let find = || libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), FIRST_VERSION.as_ptr());
        std::mem::transmute::<*mut c_void, Option<Lookup>>(cached(&REAL, find))
            .expect("the C library has no dlsym")
    }
}

fn library_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut library = MaybeUninit::uninit();
    // SAFETY: the address is only compared, and success fills the structure in.
    unsafe { (libc::dladdr(address, library.as_mut_ptr()) != 0).then(|| library.assume_init()) }
}

fn in_one_library(first: *const c_void, second: *const c_void) -> bool {
    let base = |address| library_at(address).map(|library| library.dli_fbase);
    base(first).is_some_and(|first| Some(first) == base(second))
}

/// This library's replacement for `found`, if that is the C library's `name`.
///
/// # Safety
/// `name` is a C string.
unsafe fn replacement(name: *const c_char, found: *mut c_void) -> Option<*mut c_void> {
    static OWN: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let here = route as *const c_void;
    let handle = cached(&OWN, || {
        // SAFETY: the name is the loader's own for a library that is loaded, so no code runs.
        library_at(here).map_or(null_mut(), |library| unsafe {
            libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        })
    });
    // SAFETY: the caller's promise.
    let find = |handle| unsafe { real()(handle, name) };
    let own = find(handle);
    let replaces = own != found
        && in_one_library(own, here)
        && in_one_library(found, libc::gnu_get_libc_version as *const c_void)
        // A wrapper between this library and the C library may be the one that asks, and would be
        // handed a function that calls it back.
        && find(libc::RTLD_NEXT) == found;
    replaces.then_some(own)
}

unsafe extern "C" fn through_handle(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller keeps the real function's contract.
    unsafe {
        let found = real()(handle, name);
        if found.is_null() {
            return found;
        }
        let chosen = replacement(name, found).unwrap_or(found);
        // The caller's lookup has succeeded, whatever became of the others.
        libc::dlerror();
        chosen
    }
}
