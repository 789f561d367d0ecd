//! One SDMA queue: its buffers, and the packets that it understands.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::circle::{Circle, Engine};
use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::error::Result;
use crate::gpu::sdma::{Dialect, Encoder};
use crate::hooks::packet_log;
use crate::memory::Ticket;
use crate::queue::Queues;
use crate::thunk::uapi::kfd::{AllocFlags, MAX_QUEUE_PRIORITY};
use crate::thunk::{Buffer, GpuSet, HUGE_PAGE, HardwareQueue, QueueKind, QueueSpec, page_size};

/// As large as stock's, since a client blocks once it is full.
const RING_BYTES: usize = 8 << 20;
pub const MOST_WORDS: usize = Circle::<Hardware>::MOST_WORDS;
const WRITE_POINTER: usize = 8;
const READ_POINTER: usize = 16;
/// The ticket of the last wipe that has finished.
const WIPED: usize = 64;
/// A client's copy waits for the wipes before it, so they are kept to a millisecond or two of work.
const MOST_UNWIPED: usize = 128 << 20;

struct Hardware {
    queue: HardwareQueue,
    ring: Buffer,
    pointers: Buffer,
}

pub struct SdmaRing {
    pub dialect: Dialect,
    circle: Circle<Hardware>,
    /// The ticket of the last wipe, which counts the huge pages of all so far.
    wipes_issued: AtomicU32,
}

impl Engine for Hardware {
    const RING_BYTES: usize = RING_BYTES;

    #[inline]
    unsafe fn write(&self, position: u64, words: &[u32]) {
        self.ring.write(position as usize % RING_BYTES, words);
        packet_log::submitted(HSA_AMD_LOG_FLAG_SDMA, self.ring.address(), position, words);
    }

    unsafe fn pad(&self, position: u64, bytes: usize) {
        self.ring.zero(position as usize % RING_BYTES, bytes);
    }

    #[inline]
    unsafe fn write_pointer(&self) -> &AtomicU64 {
        self.pointers.atomic_u64(WRITE_POINTER)
    }

    fn read_position(&self) -> u64 {
        self.pointers.atomic_u64(READ_POINTER).load(Acquire)
    }

    #[inline]
    unsafe fn ring_doorbell(&self, position: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.queue.ring_doorbell(position) };
    }
}

impl SdmaRing {
    pub fn new(machine: &Machine, queues: &Queues, gpu: GpuAgent, kind: QueueKind) -> Result<Self> {
        assert!(!matches!(kind, QueueKind::Aql(_) | QueueKind::Pm4(_)));
        queues.prepare(gpu)?;
        let (driver, device, config) = (machine.driver, gpu.gpu.device, &machine.config);
        let ring = queues.firmware_buffer(gpu, RING_BYTES)?;
        let flags = AllocFlags::COHERENT | AllocFlags::UNCACHED | AllocFlags::EXECUTABLE;
        let pointers = Buffer::pinned(driver, device, driver.reserve(page_size(), 0)?, flags)?;
        pointers.map(GpuSet::only(device.index))?;
        let spec = QueueSpec {
            kind,
            ring: ring.address(),
            ring_bytes: RING_BYTES as u32,
            read_index: pointers.address() + READ_POINTER,
            write_index: pointers.address() + WRITE_POINTER,
            priority: MAX_QUEUE_PRIORITY,
        };
        let flush_host_path = config.sdma_hdp_flush && !machine.has_xgmi_to_host(gpu);
        // SAFETY: the buffers are dropped after the queue, and only unsafe methods put packets in the ring.
        let queue = unsafe { HardwareQueue::create(driver, device, &spec) }?;
        Ok(Self {
            dialect: Dialect::new(
                gpu.traits(),
                machine.has_host_atomics(gpu),
                flush_host_path,
                config.large_copy_packets,
            ),
            circle: Circle::new(
                Hardware {
                    queue,
                    ring,
                    pointers,
                },
                config.sdma_wait_idle,
            ),
            wipes_issued: AtomicU32::new(0),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.circle.is_idle()
    }

    #[inline]
    fn encode_into(&self, words: &mut Vec<u32>, encode: impl FnOnce(&mut Encoder)) {
        let mut encoder = self.dialect.encoder(words);
        encode(&mut encoder);
        encoder.finish();
    }

    /// Submits the packets that `encode` makes, as one piece.
    ///
    /// # Safety
    /// The engine must be allowed all that the packets have it read and write, until they have run.
    #[inline]
    pub unsafe fn submit(&self, gpu: GpuAgent, encode: impl FnOnce(&mut Encoder)) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.circle.submit(
                || gpu.check_running(),
                |words| self.encode_into(words, encode),
            )
        }
    }

    /// Starts to zero whole pages, if the engine can get to it at once.
    ///
    /// # Safety
    /// They must be the caller's to write, until the ticket is covered.
    pub unsafe fn start_wipe(&self, gpu: GpuAgent, range: Range<usize>) -> Option<Ticket> {
        let encode = |words: &mut Vec<u32>| {
            let pages = u32::try_from(range.len().div_ceil(HUGE_PAGE)).ok()?;
            let ticket = self.wipes_issued.load(Relaxed).wrapping_add(pages);
            if ticket.wrapping_sub(self.last_wiped().0) as usize > MOST_UNWIPED / HUGE_PAGE {
                return None;
            }
            self.wipes_issued.store(ticket, Relaxed);
            self.encode_into(words, |encoder| {
                encoder.acquire();
                encoder.zero(range);
                encoder.release();
                encoder.store(self.circle.engine.pointers.address() + WIPED, ticket);
            });
            Some(Ticket(ticket))
        };
        // SAFETY: the caller's promise, and the ticket's word is the ring's own.
        unsafe { self.circle.submit_if_idle(|| gpu.check_running(), encode) }
    }

    pub fn last_wiped(&self) -> Ticket {
        // SAFETY: the word has 32 bits.
        Ticket(unsafe { self.circle.engine.pointers.atomic_u32(WIPED) }.load(Acquire))
    }

    /// Makes packets now, for [`Self::submit_encoded`] to submit later.
    pub fn encode(&self, encode: impl FnOnce(&mut Encoder)) -> Vec<u32> {
        let mut words = Vec::new();
        self.encode_into(&mut words, encode);
        words
    }

    /// # Safety
    /// As for [`Self::submit`].
    pub unsafe fn submit_encoded(&self, gpu: GpuAgent, encoded: &[u32]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.circle
                .submit(|| gpu.check_running(), |words| encoded.clone_into(words))
        }
    }
}
