//! The tool behind `rocr run --trace`. It attaches as any profiler does, so the runtime holds no
//! code for it and a program that is not traced pays nothing.

// It is a C client written in Rust: nearly every line calls the interface that it traces.
#![allow(unsafe_op_in_unsafe_fn)]

mod calls;
mod copies;
mod dispatches;
mod names;
mod timeline;

use std::ffi::{c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocr_abi::*;
use zerocopy::FromZeros;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a call stores through a pointer, or zeros if it fails.
fn out<T: FromZeros>(call: impl FnOnce(*mut T) -> hsa_status_t) -> T {
    let mut value = T::new_zeroed();
    call(&raw mut value);
    value
}

/// Records the GPU's work that has finished, and writes everything out.
extern "C" fn finish() {
    // SAFETY: the runtime is running, or there is nothing left to ask it about.
    unsafe {
        dispatches::collect_all();
        copies::collect(None);
    }
    timeline::flush();
}

/// The process is about to abort, unless another handler deals with the event.
extern "C" fn on_system_event(_: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
    finish();
    HSA_STATUS_ERROR
}

extern "C" fn before_fork() {
    timeline::flush();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(
    tables: *mut HsaApiTable,
    _: u64,
    _: u64,
    _: *const *const c_char,
) -> bool {
    if !timeline::open() {
        return false;
    }
    // An older runtime's table is shorter, so a copy is patched.
    let (core, theirs) = (&mut *(*tables).core_, (*tables).amd_ext_);
    let known = size_of::<AmdExtTable>().min((*theirs).version.minor_id as usize);
    let amd = &mut std::mem::zeroed::<AmdExtTable>();
    theirs
        .cast::<u8>()
        .copy_to(std::ptr::from_mut(amd).cast(), known);
    calls::time_all(core, amd, &mut *(*tables).image_ext_);
    names::attach(core);
    dispatches::attach(core, amd);
    copies::attach(core, amd);
    theirs
        .cast::<u8>()
        .copy_from(std::ptr::from_mut(amd).cast(), known);
    calls::hsa_amd_register_system_event_handler(Some(on_system_event), std::ptr::null_mut());
    static HOOKS: std::sync::Once = std::sync::Once::new();
    HOOKS.call_once(|| {
        libc::atexit(at_exit);
        libc::pthread_atfork(Some(before_fork), None, None);
    });
    true
}

extern "C" fn at_exit() {
    if timeline::is_own() {
        finish();
        timeline::stop_buffering();
    }
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    finish();
    dispatches::forget_all();
    copies::forget_all();
    names::forget_all();
}
