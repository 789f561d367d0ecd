//! Queues and their packets.

use std::sync::{Arc, Mutex};

use rocr_client::CreateQueue;
use zerocopy::FromZeros;

use crate::*;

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

/// A descriptor for `hsa_amd_queue_create`, of normal priority and with zeros for the engine's own fields.
pub fn queue_request(engine: hsa_amd_queue_engine_t, bytes: u32) -> hsa_amd_queue_create_desc_t {
    hsa_amd_queue_create_desc_t {
        version: HSA_AMD_QUEUE_CREATE_DESC_VERSION,
        engine_type: engine.0 as u8,
        queue_size_bytes: bytes,
        priority: HSA_AMD_QUEUE_PRIORITY_NORMAL,
        ..FromZeros::new_zeroed()
    }
}

pub struct Queue {
    pub raw: *mut hsa_queue_t,
    /// The status and queue of each call of the error callback.
    errors: Arc<Mutex<Vec<(hsa_status_t, usize)>>>,
    _owner: rocr_client::Queue<'static>,
}

// SAFETY: the queue takes packets from any thread.
unsafe impl Sync for Queue {}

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
    pub fn made_by(
        create: CreateQueue,
        gpu: hsa_agent_t,
        size: u32,
        kind: hsa_queue_type_t,
    ) -> Self {
        let errors = Arc::new(Mutex::new(Vec::new()));
        let list = errors.clone();
        let record = move |status, queue: *mut hsa_queue_t| {
            eprintln!("queue error: {status:?}");
            list.lock().unwrap().push((status, queue as usize));
        };
        // SAFETY: the test answers for `create`, and makes no shared queue fail.
        let owner =
            unsafe { rocr_client::Queue::made_by(create, agent(gpu), size, kind, record) }.unwrap();
        Self {
            raw: owner.raw(),
            errors,
            _owner: owner,
        }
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

pub trait KernelExt {
    /// The argument block for one or more dispatches. Two 32-bit arguments share an element.
    fn arguments(self, system: &System, arguments: &[u64]) -> Buffer;
    /// A one-dimensional dispatch in workgroups of up to 256.
    fn packet(self, count: u32, arguments: &Buffer, done: &Signal) -> hsa_kernel_dispatch_packet_t;
}

impl KernelExt for Kernel {
    fn arguments(self, system: &System, arguments: &[u64]) -> Buffer {
        system.host_with(&self.argument_bytes(arguments))
    }

    fn packet(self, count: u32, arguments: &Buffer, done: &Signal) -> hsa_kernel_dispatch_packet_t {
        self.dispatch(count, 256, arguments.address, **done)
    }
}
