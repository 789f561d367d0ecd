//! The tool behind `rocr run --trace` and `--summary`. It attaches as any profiler does, so the runtime
//! holds no code for it and a program that is not traced pays nothing.

// It is a C client written in Rust: nearly every line calls the interface that it traces.
#![allow(unsafe_op_in_unsafe_fn)]

mod calls;
mod copies;
#[path = "../demangle.rs"]
mod demangle;
mod dispatches;
mod faults;
mod names;
mod summary;
mod timeline;

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocr_abi::*;
use zerocopy::FromZeros;

/// The process that loaded the tracer. A forked child that has not stays away from its records, and their locks.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn is_own() -> bool {
    OWNER.load(Relaxed) == std::process::id()
}

fn program_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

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
    let is_asked = |name| std::env::var_os(name).is_some();
    let is_traced = std::env::var_os("ROCR_RUN_TRACE").is_some_and(|path| timeline::open(&path));
    let is_summed = is_asked("ROCR_RUN_SUMMARY");
    if !is_traced && !is_summed {
        return false;
    }
    // The totals outlast a restart of the runtime.
    if OWNER.swap(std::process::id(), Relaxed) != std::process::id() && is_summed {
        summary::start();
    }
    // An older runtime's table is shorter, so a copy is patched.
    let (core, theirs) = (&mut *(*tables).core_, (*tables).amd_ext_);
    let known = size_of::<AmdExtTable>().min((*theirs).version.minor_id as usize);
    let amd = &mut std::mem::zeroed::<AmdExtTable>();
    theirs
        .cast::<u8>()
        .copy_to(std::ptr::from_mut(amd).cast(), known);
    let images = &mut *(*tables).image_ext_;
    calls::attach(core, amd, images, is_asked("ROCR_RUN_CALLS"), is_summed);
    names::attach(core);
    dispatches::attach(core, amd);
    copies::attach(core, amd);
    theirs
        .cast::<u8>()
        .copy_from(std::ptr::from_mut(amd).cast(), known);
    calls::hsa_amd_register_system_event_handler(
        Some(faults::on_system_event),
        std::ptr::null_mut(),
    );
    static HOOKS: std::sync::Once = std::sync::Once::new();
    HOOKS.call_once(|| {
        libc::atexit(at_exit);
        libc::pthread_atfork(Some(before_fork), None, None);
    });
    true
}

extern "C" fn at_exit() {
    if is_own() {
        finish();
        summary::print("its exit");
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
