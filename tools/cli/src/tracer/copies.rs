//! Timing asynchronous copies.
//!
//! A copy's times stay in the client's signal until that is used again or destroyed, and both pass
//! through the tracer first. So the copy itself is left exactly as the client asked for it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::json;

use crate::calls::{self, timed};
use crate::timeline::{self, Lanes};
use crate::*;

struct Copy {
    route: String,
    bytes: usize,
    submitted: u64,
}

struct Copies {
    /// By completion signal.
    pending: BTreeMap<u64, Copy>,
    by_route: BTreeMap<String, Lanes>,
}

static COPIES: Mutex<Copies> = Mutex::new(Copies {
    pending: BTreeMap::new(),
    by_route: BTreeMap::new(),
});

/// Records the copy that last used `signal`, or every copy. One that has not finished has no times.
pub unsafe fn collect(signal: Option<hsa_signal_t>) {
    let Copies { pending, by_route } = &mut *lock(&COPIES);
    let handles = signal.map_or(0..=u64::MAX, |signal| signal.handle..=signal.handle);
    for (handle, copy) in pending.extract_if(handles, |_, _| true) {
        let time =
            out(|it| calls::hsa_amd_profiling_get_async_copy_time(hsa_signal_t { handle }, it));
        let is_timed = time.end >= copy.submitted;
        let span = if is_timed {
            [time.start, time.end]
        } else {
            [copy.submitted; 2]
        };
        summary::add(summary::Table::Copies, &copy.route, span, copy.bytes);
        let lanes = by_route
            .entry(copy.route)
            .or_insert_with_key(|route| Lanes::new(format!("Copies {route}")));
        lanes.record(
            "copy",
            &format!("Copy of {} bytes", copy.bytes),
            span,
            json!({"bytes": copy.bytes, "timed": is_timed}),
        );
    }
}

unsafe fn traced(
    name: &str,
    route: impl FnOnce() -> String,
    bytes: usize,
    signal: hsa_signal_t,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    collect(Some(signal));
    let (submitted, status) = (timeline::now(), timed(name, submit));
    if status == HSA_STATUS_SUCCESS {
        expect(signal, route(), bytes, submitted);
    }
    status
}

fn expect(signal: hsa_signal_t, route: String, bytes: usize, submitted: u64) {
    if bytes > 0 {
        lock(&COPIES).pending.insert(
            signal.handle,
            Copy {
                route,
                bytes,
                submitted,
            },
        );
    }
}

fn volume(range: &hsa_dim3_t) -> usize {
    [range.x, range.y, range.z]
        .iter()
        .fold(1, |bytes, side| bytes.saturating_mul(*side as usize))
}

/// The route and bytes of an operation that the runtime has accepted.
unsafe fn describe(op: &hsa_amd_memory_copy_op_t) -> (String, usize) {
    if op.num_entries == 0 {
        return (between(op.dst_agent, op.src_agent), op.size);
    }
    let bytes = |index| match hsa_amd_memory_copy_op_type_t(op.r#type.into()) {
        HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST => op.size,
        HSA_AMD_MEMORY_COPY_OP_RECT => volume(&*(op.size as *const hsa_dim3_t).add(index)),
        _ => *(op.size as *const usize).add(index),
    };
    let route = format!("in lists from {}", names::agent(op.src_agent));
    (
        route,
        (0..op.num_entries.into())
            .map(bytes)
            .fold(0, usize::saturating_add),
    )
}

unsafe extern "C" fn batch(
    ops: *const hsa_amd_memory_copy_op_t,
    count: u32,
    gates: u32,
    dependencies: *const hsa_signal_t,
) -> hsa_status_t {
    let each = || {
        (0..count as usize)
            .filter(|_| !ops.is_null())
            .map(|index| &*ops.add(index))
    };
    each().for_each(|op| collect(Some(op.completion_signal)));
    let submit = || calls::hsa_amd_memory_async_batch_copy(ops, count, gates, dependencies);
    let (submitted, status) = (
        timeline::now(),
        timed("hsa_amd_memory_async_batch_copy", submit),
    );
    for op in each().filter(|_| status == HSA_STATUS_SUCCESS) {
        let (route, bytes) = describe(op);
        expect(op.completion_signal, route, bytes, submitted);
    }
    status
}

unsafe fn between(to: hsa_agent_t, from: hsa_agent_t) -> String {
    format!("from {} to {}", names::agent(from), names::agent(to))
}

/// Declares the replacement for an entry point that ends its common parameters with the signal.
macro_rules! traced_copy {
    ($name:ident($($before:ident: $type:ty),*; $($after:ident: $after_type:ty),*), $route:expr, $bytes:expr) => {
        unsafe extern "C" fn $name($($before: $type,)* count: u32, dependencies: *const hsa_signal_t, done: hsa_signal_t $(, $after: $after_type)*) -> hsa_status_t {
            traced(stringify!($name), || $route, $bytes, done, || calls::$name($($before,)* count, dependencies, done $(, $after)*))
        }
    };
}

traced_copy!(
    hsa_amd_memory_async_copy(target: *mut c_void, to: hsa_agent_t, source: *const c_void, from: hsa_agent_t, bytes: usize;),
    between(to, from), bytes
);
traced_copy!(
    hsa_amd_memory_async_copy_on_engine(
        target: *mut c_void, to: hsa_agent_t, source: *const c_void, from: hsa_agent_t, bytes: usize;
        engine: hsa_amd_sdma_engine_id_t, force: bool
    ),
    between(to, from), bytes
);
traced_copy!(
    hsa_amd_memory_async_copy_rect(
        target: *const hsa_pitched_ptr_t, target_offset: *const hsa_dim3_t, source: *const hsa_pitched_ptr_t,
        source_offset: *const hsa_dim3_t, range: *const hsa_dim3_t, gpu: hsa_agent_t, direction: hsa_amd_copy_direction_t;
    ),
    format!("of boxes by {}", names::agent(gpu)),
    range.as_ref().map_or(0, volume)
);

unsafe extern "C" fn destroy_signal(signal: hsa_signal_t) -> hsa_status_t {
    collect(Some(signal));
    timed("hsa_signal_destroy", || calls::hsa_signal_destroy(signal))
}

unsafe extern "C" fn keep_profiling(_: bool) -> hsa_status_t {
    timed("hsa_amd_profiling_async_copy_enable", || {
        calls::hsa_amd_profiling_async_copy_enable(true)
    })
}

pub unsafe fn attach(core: &mut CoreApiTable, amd: &mut AmdExtTable) {
    forget_all();
    calls::hsa_amd_profiling_async_copy_enable(true);
    core.hsa_signal_destroy = destroy_signal as _;
    amd.hsa_amd_memory_async_copy = hsa_amd_memory_async_copy as _;
    amd.hsa_amd_memory_async_copy_on_engine = hsa_amd_memory_async_copy_on_engine as _;
    amd.hsa_amd_memory_async_copy_rect = hsa_amd_memory_async_copy_rect as _;
    amd.hsa_amd_memory_async_batch_copy = batch as _;
    amd.hsa_amd_profiling_async_copy_enable = keep_profiling as _;
}

pub fn forget_all() {
    let copies = &mut *lock(&COPIES);
    copies.pending.clear();
    copies.by_route.clear();
}
