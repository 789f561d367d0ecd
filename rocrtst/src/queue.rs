//! Queues and their packets.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use zerocopy::{FromZeros, IntoBytes};

use crate::*;

/// A packet header with the barrier bit and system-scope fences.
pub fn header(kind: hsa_packet_type_t) -> u16 {
    (kind.0
        | 1 << HSA_PACKET_HEADER_BARRIER.0
        | HSA_FENCE_SCOPE_SYSTEM.0 << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
        | HSA_FENCE_SCOPE_SYSTEM.0 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0) as u16
}

/// A barrier-AND or barrier-OR packet; the two have one layout.
pub fn barrier(
    kind: hsa_packet_type_t,
    after: &[hsa_signal_t],
    done: &Signal,
) -> hsa_barrier_and_packet_t {
    let mut packet = hsa_barrier_and_packet_t::new_zeroed();
    packet.header = header(kind);
    packet.dep_signal[..after.len()].copy_from_slice(after);
    packet.completion_signal = **done;
    packet
}

pub struct Queue {
    pub raw: *mut hsa_queue_t,
    /// The status and queue of each call of the error callback.
    errors: Box<Errors>,
}

type Callback = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;
type Create = unsafe fn(
    hsa_agent_t,
    u32,
    u32,
    Callback,
    *mut c_void,
    u32,
    u32,
    *mut *mut hsa_queue_t,
) -> hsa_status_t;
type Errors = Mutex<Vec<(hsa_status_t, usize)>>;

// SAFETY: the queue takes packets from any thread.
unsafe impl Sync for Queue {}

unsafe extern "C" fn record_error(
    status: hsa_status_t,
    queue: *mut hsa_queue_t,
    errors: *mut c_void,
) {
    eprintln!("queue error: {status:?}");
    // SAFETY: this is the queue's own box, which outlives it.
    unsafe { &*errors.cast::<Errors>() }
        .lock()
        .unwrap()
        .push((status, queue as usize));
}

impl Queue {
    #[track_caller]
    pub fn new(gpu: hsa_agent_t) -> Self {
        Self::with(gpu, 256, HSA_QUEUE_TYPE_MULTI)
    }

    #[track_caller]
    pub fn with(gpu: hsa_agent_t, size: u32, kind: hsa_queue_type_t) -> Self {
        Self::made_by(hsa_queue_create, gpu, size, kind)
    }

    #[track_caller]
    pub fn made_by(create: Create, gpu: hsa_agent_t, size: u32, kind: hsa_queue_type_t) -> Self {
        let errors = Box::<Errors>::default();
        let (data, unknown) = (context(&*errors), u32::MAX);
        // SAFETY: the callback's context lives as long as the queue.
        let raw = out(|queue| unsafe {
            create(
                gpu,
                size,
                kind.0,
                Some(record_error),
                data,
                unknown,
                unknown,
                queue,
            )
        });
        Self { raw, errors }
    }

    pub fn fields(&self) -> hsa_queue_t {
        // SAFETY: these fields never change while the queue lives.
        unsafe { *self.raw }
    }

    #[inline]
    pub fn submit<P: Copy>(&self, packet: P) {
        // SAFETY: this value keeps the queue alive.
        unsafe { submit(self.raw, packet) }
    }

    /// Runs a kernel on `count` work-items, and waits for it.
    pub fn run(&self, system: &System, kernel: Kernel, count: u32, arguments: &[u64]) {
        let (arguments, done) = (kernel.arguments(system, arguments), Signal::new(1));
        self.submit(kernel.packet(count, &arguments, &done));
        done.wait();
    }

    /// Waits for the error callback, and returns the status of each call so far.
    pub fn errors(&self) -> Vec<hsa_status_t> {
        eventually(|| !self.errors.lock().unwrap().is_empty());
        let errors = self.errors.lock().unwrap();
        assert!(errors.iter().all(|(_, queue)| *queue == self.raw as usize));
        errors.iter().map(|(status, _)| *status).collect()
    }
}

/// Waits for a free slot, publishes a packet in it and rings the doorbell.
///
/// # Safety
/// `queue` is a live queue.
#[inline]
pub unsafe fn submit<P: Copy>(queue: *mut hsa_queue_t, packet: P) {
    const { assert!(size_of::<P>() == 64) };
    // SAFETY: packets have no padding, and the slot is ours once the read index has passed it.
    unsafe {
        let words: [u32; 16] = std::mem::transmute_copy(&packet);
        let hsa_queue_t {
            base_address,
            size,
            doorbell_signal,
            ..
        } = *queue;
        let index = hsa_queue_add_write_index_relaxed(queue, 1);
        while index - hsa_queue_load_read_index_scacquire(queue) >= size.into() {
            std::thread::yield_now();
        }
        let slot = base_address
            .cast::<u32>()
            .add(16 * (index as usize & (size as usize - 1)));
        slot.add(1).copy_from(words[1..].as_ptr(), 15);
        AtomicU32::from_ptr(slot).store(words[0], Ordering::Release);
        hsa_signal_store_screlease(doorbell_signal, index as i64);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this value owns the queue.
        unsafe { hsa_queue_destroy(self.raw) }.check();
    }
}

impl Kernel {
    /// The argument block for one or more dispatches. Two 32-bit arguments share an element.
    pub fn arguments(self, system: &System, arguments: &[u64]) -> Buffer {
        let mut bytes = arguments.as_bytes().to_vec();
        bytes.resize(bytes.len().max(self.argument_size as usize).max(16), 0);
        system.host_with(&bytes)
    }

    /// A one-dimensional dispatch in workgroups of up to 256.
    pub fn packet(
        self,
        count: u32,
        arguments: &Buffer,
        done: &Signal,
    ) -> hsa_kernel_dispatch_packet_t {
        hsa_kernel_dispatch_packet_t {
            header: header(HSA_PACKET_TYPE_KERNEL_DISPATCH),
            setup: 1,
            workgroup_size_x: count.min(256) as u16,
            workgroup_size_y: 1,
            workgroup_size_z: 1,
            grid_size_x: count,
            grid_size_y: 1,
            grid_size_z: 1,
            private_segment_size: self.private_size,
            group_segment_size: self.group_size,
            kernel_object: self.object,
            kernarg_address: arguments.address,
            completion_signal: **done,
            ..FromZeros::new_zeroed()
        }
    }
}
