//! With `--check`, this library is also a tool of the HSA runtime, AMD's or any other. It shows the checker
//! what the driver cannot see: the bounds of the client's buffers, and when the client reads a signal.

use crate::driver::Process;
use crate::host::inside;
use kfdsim_check::Checker;
use rocr_abi::*;
use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// A buffer is kept this far from its neighbours, so that a short overrun lands in none.
const GAP: u64 = 256;
/// Larger buffers have unmapped pages around them.
const LARGEST_PACKED: usize = 2 << 20;

type Status = hsa_status_t;
type Value = hsa_signal_value_t;

fn with_checker<T>(action: impl FnOnce(&Checker) -> T) -> Option<T> {
    let checker = Process::existing()?.checker.as_ref()?;
    Some(inside(|| action(checker)))
}

fn is_vram(address: u64) -> bool {
    let region = Process::existing().and_then(|it| it.region_of(address));
    region.is_some_and(|it| it.is_vram)
}

/// Replaces functions of a table. In a body, `next` is the function that was there.
///
/// A hook must have its function's C signature. Its body is an unsafe context, which may rely only on
/// what the HSA interface has that function's caller promise.
macro_rules! hooks {
    ($install:ident($table:ty), $next:ident; $([$($name:ident),+] $arguments:tt -> $result:ty $body:block)*) => {
        /// # Safety
        /// `table` is a runtime's, has the size that its version gives, and is in use by no other thread.
        unsafe fn $install(table: *mut $table) {
            $($(hooks!(@one table, $table, $next, $name $arguments -> $result $body);)+)*
        }
    };
    (@one $at:ident, $table:ty, $next:ident, $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
        unsafe extern "C" fn hook($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: `NEXT` got the table's function of this signature when the hook took its place.
            let $next = unsafe { std::mem::transmute::<*mut c_void, Function>(NEXT.load(Relaxed)) };
            // SAFETY: the caller has made the promises that `next` needs, and the body needs no others.
            unsafe { $body }
        }
        // SAFETY: the table is ours to change. An older runtime's is shorter, and `minor_id` is its size.
        unsafe {
            if offset_of!($table, $name) < (*$at).version.minor_id as usize {
                NEXT.store((&raw mut (*$at).$name).replace(hook as *const c_void).cast_mut(), Relaxed);
            }
        }
    }};
}

/// # Safety
/// If `next` succeeds, it has written a new allocation of `size` bytes to the pointer that it was given.
unsafe fn allocate(
    size: usize,
    result: *mut *mut c_void,
    next: impl Fn(*mut *mut c_void) -> Status,
) -> Status {
    let status = next(result);
    if status != HSA_STATUS_SUCCESS {
        return status;
    }
    // SAFETY: `next` has just written it.
    let mut start = unsafe { *result } as u64;
    let (len, mut spacers) = (size as u64, Vec::new());
    let is_crowded = |start: u64| {
        with_checker(|it| it.has_buffer_in(start - GAP..start + len + GAP)) == Some(true)
    };
    while size < LARGEST_PACKED && spacers.len() < 3 && is_crowded(start) {
        let mut other = null_mut();
        if next(&mut other) != HSA_STATUS_SUCCESS {
            break;
        }
        spacers.push(std::mem::replace(&mut start, other as u64));
    }
    if !spacers.is_empty() {
        with_checker(|it| it.spacers.lock().unwrap().insert(start, spacers));
    }
    // SAFETY: the simulator maps VRAM from its file.
    with_checker(|it| unsafe { it.allocated(start..start + len, is_vram(start)) });
    // SAFETY: `next` could write it.
    unsafe { *result = start as *mut c_void };
    status
}

fn free(address: *mut c_void, next: impl Fn(*mut c_void) -> Status) -> Status {
    let start = address as u64;
    with_checker(|it| {
        it.freeing(
            start,
            Process::existing().and_then(|it| it.region_of(start)),
        )
    });
    let spacers = with_checker(|it| it.spacers.lock().unwrap().remove(&start)).flatten();
    for spacer in spacers.into_iter().flatten() {
        next(spacer as *mut c_void);
    }
    next(address)
}

/// # Safety
/// `first` is null, or has `count` items that stay unchanged while the result is used.
unsafe fn list<'a, T>(first: *const T, count: u32) -> &'a [T] {
    match first.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe { std::slice::from_raw_parts(first, count as usize) },
    }
}

fn made(status: Status, signals: impl FnOnce() -> Vec<hsa_signal_t>) -> Status {
    if status == HSA_STATUS_SUCCESS {
        with_checker(|checker| {
            signals()
                .iter()
                .for_each(|it| checker.signal_made(it.handle))
        });
    }
    status
}

fn seen<T>(result: T, signals: &[hsa_signal_t], has_waited: bool) -> T {
    with_checker(|checker| {
        signals
            .iter()
            .for_each(|it| checker.signal_seen(it.handle, has_waited))
    });
    result
}

fn awaited(signals: &[hsa_signal_t]) {
    with_checker(|checker| {
        signals
            .iter()
            .for_each(|it| checker.signal_awaited(it.handle))
    });
}

fn transferring(action: &'static str, address: u64, len: usize) {
    with_checker(|it| it.transferring(action, address, len as u64, || is_vram(address)));
}

fn copying(to: *mut c_void, from: *const c_void, len: usize) {
    transferring("copy's read", from as u64, len);
    transferring("copy's write", to as u64, len);
}

fn shared(address: *const c_void) {
    with_checker(|it| it.shared(address as u64));
}

type Handler = unsafe extern "C" fn(Value, *mut c_void) -> bool;

/// # Safety
/// `context` is a box of a signal, its client's handler and that one's argument. No call follows one that gives `false`.
unsafe extern "C" fn on_signal(value: Value, context: *mut c_void) -> bool {
    let context = context.cast::<(hsa_signal_t, Handler, *mut c_void)>();
    // SAFETY: the box lives until a call gives `false`.
    let (signal, handler, argument) = unsafe { *context };
    seen((), &[signal], false);
    // SAFETY: the client registered the handler to be called with this argument.
    let stays = unsafe { handler(value, argument) };
    if !stays {
        // SAFETY: this is the last call, and the runtime keeps no other use for the pointer.
        drop(unsafe { Box::from_raw(context) });
    }
    stays
}

hooks! {
    hook_core(CoreApiTable), next;
    [hsa_memory_allocate](region: u64, size: usize, result: *mut *mut c_void) -> Status {
        allocate(size, result, |result| next(region, size, result))
    }
    [hsa_memory_free](address: *mut c_void) -> Status { free(address, |it| next(it)) }
    [hsa_memory_copy](to: *mut c_void, from: *const c_void, len: usize) -> Status {
        copying(to, from, len);
        next(to, from, len)
    }
    [hsa_signal_create](value: Value, count: u32, consumers: *const c_void, signal: *mut hsa_signal_t) -> Status {
        made(next(value, count, consumers, signal), || vec![*signal])
    }
    [hsa_signal_destroy](signal: hsa_signal_t) -> Status {
        with_checker(|it| it.signal_destroyed(signal.handle));
        next(signal)
    }
    [hsa_signal_load_relaxed, hsa_signal_load_scacquire](signal: hsa_signal_t) -> Value {
        seen(next(signal), &[signal], false)
    }
    [hsa_signal_exchange_scacquire, hsa_signal_exchange_scacq_screl](signal: hsa_signal_t, value: Value) -> Value {
        seen(next(signal, value), &[signal], false)
    }
    [hsa_signal_cas_scacquire, hsa_signal_cas_scacq_screl](signal: hsa_signal_t, old: Value, new: Value) -> Value {
        seen(next(signal, old, new), &[signal], false)
    }
    [hsa_signal_wait_relaxed](signal: hsa_signal_t, condition: u32, value: Value, timeout: u64, state: u32) -> Value {
        seen(next(signal, condition, value, timeout, state), &[signal], false)
    }
    [hsa_signal_wait_scacquire](signal: hsa_signal_t, condition: u32, value: Value, timeout: u64, state: u32) -> Value {
        seen(next(signal, condition, value, timeout, state), &[signal], true)
    }
    [hsa_signal_group_wait_any_scacquire, hsa_signal_group_wait_any_relaxed](
        group: u64, conditions: *const c_void, values: *const c_void, state: u32, signal: *mut hsa_signal_t, value: *mut Value
    ) -> Status {
        let status = next(group, conditions, values, state, signal, value);
        seen(status, list(signal, (status == HSA_STATUS_SUCCESS).into()), false)
    }
}

hooks! {
    hook_amd(AmdExtTable), next;
    [hsa_amd_memory_pool_allocate](pool: u64, size: usize, flags: u32, result: *mut *mut c_void) -> Status {
        allocate(size, result, |result| next(pool, size, flags, result))
    }
    [hsa_amd_memory_pool_free](address: *mut c_void) -> Status { free(address, |it| next(it)) }
    [hsa_amd_memory_fill](to: *mut c_void, value: u32, count: usize) -> Status {
        transferring("fill", to as u64, count.saturating_mul(4));
        next(to, value, count)
    }
    [hsa_amd_memory_async_copy](
        to: *mut c_void, to_agent: u64, from: *const c_void, from_agent: u64, len: usize,
        count: u32, after: *const hsa_signal_t, done: hsa_signal_t
    ) -> Status {
        copying(to, from, len);
        awaited(list(after, count));
        next(to, to_agent, from, from_agent, len, count, after, done)
    }
    [hsa_amd_memory_async_copy_on_engine](
        to: *mut c_void, to_agent: u64, from: *const c_void, from_agent: u64, len: usize,
        count: u32, after: *const hsa_signal_t, done: hsa_signal_t, engine: u32, force: bool
    ) -> Status {
        copying(to, from, len);
        awaited(list(after, count));
        next(to, to_agent, from, from_agent, len, count, after, done, engine, force)
    }
    [hsa_amd_memory_async_copy_rect](
        to: *const c_void, to_offset: *const c_void, from: *const c_void, from_offset: *const c_void,
        extent: *const c_void, agent: u64, direction: u32, count: u32, after: *const hsa_signal_t, done: hsa_signal_t
    ) -> Status {
        awaited(list(after, count));
        next(to, to_offset, from, from_offset, extent, agent, direction, count, after, done)
    }
    [hsa_amd_memory_async_batch_copy](operations: *const c_void, len: u32, count: u32, after: *const hsa_signal_t) -> Status {
        awaited(list(after, count));
        next(operations, len, count, after)
    }
    [hsa_amd_svm_prefetch_async](
        address: *mut c_void, len: usize, agent: u64, count: u32, after: *const hsa_signal_t, done: hsa_signal_t
    ) -> Status {
        awaited(list(after, count));
        next(address, len, agent, count, after, done)
    }
    [hsa_amd_signal_create](value: Value, count: u32, consumers: *const c_void, flags: u64, signal: *mut hsa_signal_t) -> Status {
        made(next(value, count, consumers, flags, signal), || vec![*signal])
    }
    [hsa_amd_signal_batch_create](
        count: u32, values: *const Value, consumer_count: u32, consumers: *const c_void, flags: u64, pool: u64,
        batch: *mut c_void, signals: *mut hsa_signal_t
    ) -> Status {
        made(next(count, values, consumer_count, consumers, flags, pool, batch, signals), || list(signals, count).to_vec())
    }
    [hsa_amd_signal_value_pointer](signal: hsa_signal_t, pointer: *mut c_void) -> Status {
        with_checker(|it| it.signal_exposed(signal.handle));
        next(signal, pointer)
    }
    [hsa_amd_signal_wait_any, hsa_amd_signal_wait_all](
        count: u32, signals: *const hsa_signal_t, conditions: *const c_void, values: *const c_void, timeout: u64,
        state: u32, results: *mut Value
    ) -> u32 {
        seen(next(count, signals, conditions, values, timeout, state, results), list(signals, count), false)
    }
    [hsa_amd_signal_async_handler](
        signal: hsa_signal_t, condition: u32, value: Value, handler: Option<Handler>, argument: *mut c_void
    ) -> Status {
        let Some(handler) = handler else { return next(signal, condition, value, None, argument) };
        let context = Box::into_raw(Box::new((signal, handler, argument)));
        let status = next(signal, condition, value, Some(on_signal), context.cast());
        if status != HSA_STATUS_SUCCESS {
            drop(Box::from_raw(context));
        }
        status
    }
    [hsa_amd_ipc_memory_create](address: *const c_void, len: usize, handle: *mut c_void) -> Status {
        shared(address);
        next(address, len, handle)
    }
    [hsa_amd_portable_export_dmabuf](address: *const c_void, len: usize, file: *mut i32, offset: *mut u64) -> Status {
        shared(address);
        next(address, len, file, offset)
    }
    [hsa_amd_portable_export_dmabuf_v2](address: *const c_void, len: usize, file: *mut i32, offset: *mut u64, flags: u64) -> Status {
        shared(address);
        next(address, len, file, offset, flags)
    }
    [hsa_amd_ais_file_read](file: u64, address: *const c_void, len: u64, offset: i64, done: *mut u64, error: *mut i32) -> Status {
        shared(address);
        next(file, address, len, offset, done, error)
    }
}

/// # Safety
/// `tables` are those of a runtime that is loading its tools.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(
    tables: *mut HsaApiTable,
    _: u64,
    _: u64,
    _: *const *const c_char,
) -> bool {
    let is_checking = with_checker(|it| it.see_client(true)).is_some();
    if is_checking {
        // SAFETY: a runtime lets each tool change its tables, before `hsa_init` returns to any client.
        unsafe {
            hook_core((*tables).core_);
            hook_amd((*tables).amd_ext_);
        }
    }
    is_checking
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    with_checker(|it| it.see_client(false));
}
