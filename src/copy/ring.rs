//! The ring of one SDMA queue.
//!
//! One thread at a time writes to it, under the lock. The packets come first, then the write
//! pointer with release order, then the doorbell. Both pointers count bytes and never wrap.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::error::Result;
use crate::gpu::sdma::{Dialect, Encoder};
use crate::queue::Queues;
use crate::signal::Backoff;
use crate::thunk::uapi::kfd::{AllocFlags, LinkFlags, MAX_QUEUE_PRIORITY};
use crate::thunk::{Buffer, GpuSet, HardwareQueue, QueueKind, QueueSpec, lock, page_size};
use crate::tools::packet_log;

const RING_BYTES: usize = 1 << 20;
/// The most words in one submission, such that it always fits after padding to the ring's end.
pub const MOST_WORDS: usize = RING_BYTES / 8;
const WRITE_POINTER: usize = 8;
const READ_POINTER: usize = 16;

#[derive(Default)]
struct Writer {
    words: Vec<u32>,
    written: u64,
    /// The read pointer when it was last looked at, which is only when space runs short.
    read: u64,
}

pub struct SdmaRing {
    pub dialect: Dialect,
    wait_idle: bool,
    writer: Mutex<Writer>,
    hardware: HardwareQueue,
    ring: Buffer,
    pointers: Buffer,
}

impl SdmaRing {
    pub fn new(machine: &Machine, queues: &Queues, gpu: GpuAgent, kind: QueueKind) -> Result<Self> {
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
        let host_link = machine.link(gpu.agent, machine.first_cpu());
        let has_atomics = host_link
            .as_ref()
            .is_some_and(|link| link.allows(LinkFlags::NO_ATOMICS_64_BIT));
        let flush_host_path =
            config.sdma_hdp_flush && !host_link.is_some_and(|link| link.is_xgmi());
        Ok(Self {
            dialect: Dialect::new(
                gpu.gpu.chip,
                has_atomics,
                flush_host_path,
                config.large_copy_packets,
            ),
            wait_idle: config.sdma_wait_idle,
            writer: Mutex::default(),
            hardware: HardwareQueue::create(driver, device, &spec)?,
            ring,
            pointers,
        })
    }

    fn pointer(&self, offset: usize) -> u64 {
        self.pointers.atomic_u64(offset).load(Acquire)
    }

    pub fn is_idle(&self) -> bool {
        self.pointer(READ_POINTER) == self.pointer(WRITE_POINTER)
    }

    /// Submits the packets that `encode` makes, as one piece.
    #[inline]
    pub fn submit(&self, gpu: GpuAgent, encode: impl FnOnce(&mut Encoder)) -> Result<()> {
        let writer = &mut *lock(&self.writer);
        let mut encoder = self.dialect.encoder(&mut writer.words);
        encode(&mut encoder);
        encoder.finish();
        ensure!(
            writer.words.len() < MOST_WORDS,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "a copy has too many dependencies"
        );
        let len = size_of_val(&writer.words[..]);
        let to_end = RING_BYTES - writer.written as usize % RING_BYTES;
        let padding = if len > to_end { to_end } else { 0 };
        let end = writer.written + (padding + len) as u64;
        if end - writer.read >= RING_BYTES as u64 || self.wait_idle {
            let needed = if self.wait_idle {
                writer.written
            } else {
                end + 1 - RING_BYTES as u64
            };
            writer.read = self.wait_until_read(gpu, needed)?;
        }
        if padding > 0 {
            // Words of zero are no-ops.
            self.ring.zero(RING_BYTES - padding, padding);
        }
        self.ring.write(
            (writer.written as usize + padding) % RING_BYTES,
            &writer.words[..],
        );
        packet_log::submitted(
            HSA_AMD_LOG_FLAG_SDMA,
            self.ring.address(),
            end - len as u64,
            &writer.words,
        );
        writer.written = end;
        self.pointers.atomic_u64(WRITE_POINTER).store(end, Release);
        self.hardware.ring_doorbell(end);
        Ok(())
    }

    #[cold]
    fn wait_until_read(&self, gpu: GpuAgent, needed: u64) -> Result<u64> {
        let backoff = Backoff::start();
        loop {
            let read = self.pointer(READ_POINTER);
            if read >= needed {
                return Ok(read);
            }
            gpu.check_running()?;
            backoff.pause();
        }
    }
}
