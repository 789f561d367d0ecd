//! Queues, and the rings of words that PM4 and SDMA queues read.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rocr_runner::support::eventually;
use zerocopy::FromZeros;

use crate::*;

/// The arguments of a new queue.
#[derive(Clone, Copy)]
pub struct Plan {
    pub kind: HSA_QUEUE_TYPE,
    pub engine: u32,
    pub ring_bytes: usize,
    pub percentage: u32,
    pub priority: HSA_QUEUE_PRIORITY,
    pub event: *mut HsaEvent,
    pub resource: HsaQueueResource,
}

impl Plan {
    pub fn of(kind: HSA_QUEUE_TYPE) -> Self {
        Self {
            kind,
            engine: 0,
            ring_bytes: PAGE,
            percentage: 100,
            priority: HSA_QUEUE_PRIORITY_NORMAL,
            event: null_mut(),
            resource: FromZeros::new_zeroed(),
        }
    }

    pub fn on_engine(engine: u32) -> Self {
        Self {
            engine,
            ..Self::of(HSA_QUEUE_SDMA_BY_ENG_ID)
        }
    }

    pub fn create_with_ring(
        mut self,
        node: u32,
        ring: &Span,
    ) -> Result<HsaQueueResource, HSAKMT_STATUS> {
        let Self {
            kind,
            engine,
            percentage,
            priority,
            event,
            ..
        } = self;
        let (ring, bytes, resource) = (ring.pointer(), ring.size as u64, &raw mut self.resource);
        // SAFETY: the pointers are valid for the call, and the kernel checks the ring.
        let status = unsafe {
            match kind {
                HSA_QUEUE_SDMA_BY_ENG_ID => hsaKmtCreateQueueExt(
                    node, kind, percentage, priority, engine, ring, bytes, event, resource,
                ),
                _ => hsaKmtCreateQueue(
                    node, kind, percentage, priority, ring, bytes, event, resource,
                ),
            }
        };
        (status == HSAKMT_STATUS_SUCCESS)
            .then_some(self.resource)
            .ok_or(status)
    }

    pub fn create(self, gpu: Node) -> Result<Queue, HSAKMT_STATUS> {
        let ring = gpu.allocate(self.ring_bytes, PINNED);
        Ok(Queue {
            resource: self.create_with_ring(gpu.id, &ring)?,
            is_pm4: self.kind == HSA_QUEUE_COMPUTE,
            gpu,
            ring,
            words: Cell::new(0),
            done: Event::signal(),
        })
    }
}

pub struct Queue {
    pub gpu: Node,
    pub resource: HsaQueueResource,
    pub ring: Memory,
    is_pm4: bool,
    /// How many have been written.
    words: Cell<u64>,
    done: Event,
}

/// One of a queue's pointers, or its doorbell.
pub(crate) fn register(address: u64) -> &'static AtomicU64 {
    // SAFETY: the address is one that a live queue was given, and the reference is used at once.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

impl Queue {
    #[track_caller]
    pub fn pm4(gpu: Node) -> Self {
        Plan::of(HSA_QUEUE_COMPUTE).create(gpu).unwrap()
    }

    #[track_caller]
    pub fn sdma(gpu: Node) -> Self {
        Plan::of(HSA_QUEUE_SDMA).create(gpu).unwrap()
    }

    pub fn id(&self) -> HSA_QUEUEID {
        self.resource.QueueId
    }

    /// The words that the GPU has yet to read. PM4 counts words around the ring, and SDMA bytes for ever.
    pub fn backlog(&self) -> u64 {
        let pointer = register(self.resource.QueueRptrValue).load(SeqCst);
        let read = if self.is_pm4 { pointer } else { pointer / 4 };
        self.words.get().wrapping_sub(read) % (self.ring.size as u64 / 4)
    }

    /// Writes packets without telling the GPU, and returns the value for the write pointer and doorbell.
    pub fn place(&self, packets: &[u32]) -> u64 {
        let capacity = self.ring.size / 4;
        let left = capacity - self.words.get() as usize % capacity;
        // No packet wraps: one-word NOPs fill the end of the ring.
        let nop = if self.is_pm4 { pm4::FILLER } else { 0 };
        let filler = vec![nop; if packets.len() > left { left } else { 0 }];
        eventually(|| self.backlog() as usize + filler.len() + packets.len() < capacity);
        for word in filler.iter().chain(packets) {
            self.ring.store(
                self.words.replace(self.words.get() + 1) as usize % capacity,
                *word,
            );
        }
        self.words.get() * if self.is_pm4 { 1 } else { 4 }
    }

    pub fn submit(&self, packets: &[u32]) {
        let pointer = self.place(packets);
        register(self.resource.QueueWptrValue).store(pointer, SeqCst);
        register(self.resource.QueueDoorBell).store(pointer, SeqCst);
    }

    /// Has the GPU set `event` once earlier work is done and visible.
    pub fn signal(&self, event: &Event) {
        self.submit(&match self.is_pm4 {
            true => pm4::interrupt(self.gpu, event),
            false => sdma::interrupt(self.gpu, event),
        });
    }

    pub fn finish(&self) {
        self.signal(&self.done);
        self.done.wait();
    }

    pub fn run(&self, packets: &[u32]) {
        self.submit(packets);
        self.finish();
    }

    /// The packet that stores a word, in this queue's format.
    pub fn write(&self, address: u64, value: u32) -> Vec<u32> {
        (if self.is_pm4 { pm4::write } else { sdma::write })(address, &[value])
    }

    /// The packet that holds the queue until a word has a value.
    pub fn wait_until(&self, address: u64, value: u32) -> Vec<u32> {
        (if self.is_pm4 {
            pm4::wait_until
        } else {
            sdma::wait_until
        })(address, value)
    }

    pub fn update(&self, percentage: u32, priority: HSA_QUEUE_PRIORITY) -> HSAKMT_STATUS {
        let (ring, bytes) = (self.ring.pointer(), self.ring.size as u64);
        // SAFETY: this value keeps the queue and its ring alive.
        unsafe { hsaKmtUpdateQueue(self.id(), percentage, priority, ring, bytes, null_mut()) }
    }

    /// Takes the queue off the hardware, or puts it back.
    #[track_caller]
    pub fn set_running(&self, running: bool) {
        self.update(if running { 100 } else { 0 }, HSA_QUEUE_PRIORITY_NORMAL)
            .check();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this value owns the queue.
        unsafe { hsaKmtDestroyQueue(self.id()) }.check();
    }
}
