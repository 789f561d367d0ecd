//! Timing kernels, by intercepting each queue's packets.
//!
//! A dispatch with no completion signal gets one of ours. One that has the client's keeps it, since
//! the client may wait on it and reuse it at once, and is timed by a barrier on each side instead.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::calls::{self, timed};
use crate::demangle::demangled;
use crate::faults::{self, Callback};
use crate::timeline::Lanes;
use crate::*;

type Packet = hsa_kernel_dispatch_packet_t;

/// How long a queue that is going away has to finish the barrier after its last kernel.
const PATIENCE: Duration = Duration::from_millis(100);

struct Dispatch {
    name: Arc<str>,
    grid: [u32; 3],
    group: [u16; 3],
    submitted: u64,
    /// Whether it starts only once all before it have finished.
    waits: bool,
    /// The signal of the barrier before it, if it has one.
    before: Option<hsa_signal_t>,
    done: hsa_signal_t,
}

struct Queue {
    gpu: hsa_agent_t,
    lanes: Lanes,
    pending: VecDeque<Dispatch>,
    /// When the last kernel to be recorded ended.
    last_end: u64,
}

/// By address. Cooperative clients share one queue, but each has an intercept queue of its own.
static QUEUES: Mutex<BTreeMap<usize, Queue>> = Mutex::new(BTreeMap::new());

/// Nothing waits on it, so it raises no interrupt.
unsafe fn new_signal() -> hsa_signal_t {
    out(|it| {
        calls::hsa_amd_signal_create(
            1,
            0,
            std::ptr::null(),
            HSA_AMD_SIGNAL_AMD_GPU_ONLY.0.into(),
            it,
        )
    })
}

fn barrier(waits_for_earlier: bool, completion_signal: hsa_signal_t) -> Packet {
    let header =
        HSA_PACKET_TYPE_BARRIER_AND.0 | u32::from(waits_for_earlier) << HSA_PACKET_HEADER_BARRIER.0;
    Packet {
        header: header as u16,
        completion_signal,
        ..Packet::new_zeroed()
    }
}

impl Dispatch {
    unsafe fn is_done(&self) -> bool {
        calls::hsa_signal_load_scacquire(self.done) == 0
    }

    fn details(&self) -> Value {
        json!({"grid": self.grid, "workgroup": self.group})
    }
}

impl Queue {
    unsafe fn record_finished(&mut self, dispatch: Dispatch) {
        let time = |signal| {
            let time = out(|it| calls::hsa_amd_profiling_get_dispatch_time(self.gpu, signal, it));
            calls::hsa_signal_destroy(signal);
            time
        };
        let own = time(dispatch.done);
        let start = dispatch.before.map_or(own.start, |before| time(before).end);
        let (name, span) = (demangled(&dispatch.name), [start, own.end]);
        summary::add(summary::Table::Kernels, &name, span, 0);
        self.lanes.record("kernel", &name, span, dispatch.details());
        self.last_end = own.end;
    }

    /// Records the dispatches that have finished, and says whether that is all of them.
    unsafe fn collect(&mut self) -> bool {
        while let Some(dispatch) = self.pending.pop_front_if(|it| it.is_done()) {
            self.record_finished(dispatch);
        }
        self.pending.is_empty()
    }

    /// An unfinished kernel has no times, so it is shown from the earliest that it can have started.
    /// Its signals are left, since firmware may yet write to them.
    unsafe fn cut_short(&mut self, cause: &str, at: u64) -> Vec<String> {
        let mut names = Vec::new();
        let mut is_held_up = false;
        for dispatch in std::mem::take(&mut self.pending) {
            if dispatch.is_done() {
                self.record_finished(dispatch);
                continue;
            }
            if is_held_up || dispatch.waits && !names.is_empty() {
                break;
            }
            // The barrier after such a kernel waits for it.
            is_held_up = dispatch.before.is_some();
            let (name, mut details) = (demangled(&dispatch.name), dispatch.details());
            details["stopped_by"] = cause.into();
            let earlier = if dispatch.waits { self.last_end } else { 0 };
            let span = [dispatch.submitted.max(earlier), at];
            summary::add(
                summary::Table::Kernels,
                &format!("{name} (unfinished)"),
                span,
                0,
            );
            self.lanes.record("kernel", &name, span, details);
            names.push(name);
        }
        names
    }

    unsafe fn collect_patiently(&mut self) {
        let start = Instant::now();
        while !self.collect() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    unsafe fn rewrite(&mut self, packet: Packet, packets: &mut Vec<Packet>) {
        if u32::from(packet.header as u8) != HSA_PACKET_TYPE_KERNEL_DISPATCH.0 {
            return packets.push(packet);
        }
        let (before, done) = (
            (packet.completion_signal.handle != 0).then(|| new_signal()),
            new_signal(),
        );
        let waits = packet.header >> HSA_PACKET_HEADER_BARRIER.0 & 1 == 1;
        match before {
            _ if done.handle == 0 => return packets.push(packet),
            Some(before) => packets.extend([barrier(waits, before), packet, barrier(true, done)]),
            None => packets.push(Packet {
                completion_signal: done,
                ..packet
            }),
        }
        self.pending.push_back(Dispatch {
            name: names::mangled_kernel(packet.kernel_object),
            grid: [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z],
            group: [
                packet.workgroup_size_x,
                packet.workgroup_size_y,
                packet.workgroup_size_z,
            ],
            submitted: timeline::now(),
            waits,
            before,
            done,
        });
    }
}

unsafe extern "C" fn intercept(
    given: *const c_void,
    count: u64,
    _: u64,
    queue: *mut c_void,
    write: hsa_amd_queue_intercept_packet_writer,
) {
    let given = (0..count as usize).map(|index| given.cast::<Packet>().add(index).read_unaligned());
    let mut packets = Vec::new();
    for packet in given {
        copies::collect(Some(packet.completion_signal));
        match lock(&QUEUES).get_mut(&(queue as usize)) {
            Some(queue) => {
                queue.collect();
                queue.rewrite(packet, &mut packets);
            }
            None => packets.push(packet),
        }
    }
    write.inspect(|write| write(packets.as_ptr().cast(), packets.len() as u64));
}

unsafe extern "C" fn create(
    gpu: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type32_t,
    callback: Callback,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    let (callback, data) = faults::watched(callback, data);
    let status = timed("hsa_queue_create", || {
        calls::hsa_amd_queue_intercept_create(
            gpu,
            size,
            kind,
            callback,
            data,
            private_bytes,
            group_bytes,
            queue,
        )
    });
    if status == HSA_STATUS_SUCCESS {
        follow(gpu, *queue);
    }
    status
}

unsafe fn follow(gpu: hsa_agent_t, queue: *mut hsa_queue_t) {
    let lanes = Lanes::new(format!("{}, queue {}", names::agent(gpu), (*queue).id));
    let pending = VecDeque::new();
    lock(&QUEUES).insert(
        queue as usize,
        Queue {
            gpu,
            lanes,
            pending,
            last_end: 0,
        },
    );
    calls::hsa_amd_profiling_set_profiler_enabled(queue, 1);
    calls::hsa_amd_queue_intercept_register(queue, Some(intercept), queue.cast());
}

/// Replaces a compute queue that the runtime has made by one that can be intercepted, if it can.
unsafe fn replace(gpu: hsa_agent_t, request: &mut hsa_amd_queue_create_desc_t) {
    let (compute, size) = (request.engine.compute, (*request.queue).size);
    let (callback, data) = faults::watched(request.callback, request.callback_data);
    let private_bytes = compute.private_segment_size;
    let mut queue = std::ptr::null_mut();
    let status = calls::hsa_amd_queue_intercept_create(
        gpu,
        size,
        compute.r#type,
        callback,
        data,
        private_bytes,
        u32::MAX,
        &mut queue,
    );
    if status == HSA_STATUS_SUCCESS {
        calls::hsa_queue_destroy(std::mem::replace(&mut request.queue, queue));
        calls::hsa_amd_queue_set_priority(queue, request.priority);
        if compute.cu_mask_count > 0 {
            calls::hsa_amd_queue_cu_set_mask(queue, compute.cu_mask_count, compute.cu_mask);
        }
        follow(gpu, queue);
    }
}

unsafe extern "C" fn create_described(
    gpu: hsa_agent_t,
    requests: *mut hsa_amd_queue_create_desc_t,
    count: u32,
) -> hsa_status_t {
    timed("hsa_amd_queue_create", || {
        let status = calls::hsa_amd_queue_create(gpu, requests, count);
        for index in (0..count as usize).filter(|_| status == HSA_STATUS_SUCCESS) {
            let request = &mut *requests.add(index);
            if u32::from(request.engine_type) == HSA_AMD_QUEUE_ENGINE_COMPUTE.0 {
                replace(gpu, request);
            }
        }
        status
    })
}

unsafe extern "C" fn destroy(queue: *mut hsa_queue_t) -> hsa_status_t {
    let mut traced = lock(&QUEUES).remove(&(queue as usize));
    traced
        .iter_mut()
        .for_each(|queue| queue.collect_patiently());
    let status = timed("hsa_queue_destroy", || calls::hsa_queue_destroy(queue));
    for abandoned in traced.iter().flat_map(|queue| &queue.pending) {
        abandoned
            .before
            .into_iter()
            .chain([abandoned.done])
            .for_each(|signal| _ = calls::hsa_signal_destroy(signal));
    }
    status
}

unsafe extern "C" fn keep_profiling(queue: *mut hsa_queue_t, _: c_int) -> hsa_status_t {
    timed("hsa_amd_profiling_set_profiler_enabled", || {
        calls::hsa_amd_profiling_set_profiler_enabled(queue, 1)
    })
}

pub fn attach(core: &mut CoreApiTable, amd: &mut AmdExtTable) {
    // A forked child has its parent's list, and none of its queues.
    forget_all();
    (core.hsa_queue_create, core.hsa_queue_destroy) = (create as _, destroy as _);
    amd.hsa_amd_queue_create = create_described as _;
    amd.hsa_amd_profiling_set_profiler_enabled = keep_profiling as _;
}

pub unsafe fn collect_all() {
    lock(&QUEUES)
        .values_mut()
        .for_each(|queue| queue.collect_patiently());
}

/// Records the kernels that were running on the queues that `is_stopped` picks, and returns their names.
pub unsafe fn cut_short(
    cause: &str,
    at: u64,
    is_stopped: impl Fn(usize, hsa_agent_t) -> bool,
) -> Vec<String> {
    let mut queues = lock(&QUEUES);
    let stopped = (queues.iter_mut()).filter(|(address, queue)| is_stopped(**address, queue.gpu));
    stopped
        .flat_map(|(_, queue)| queue.cut_short(cause, at))
        .collect()
}

pub fn forget_all() {
    lock(&QUEUES).clear();
}
