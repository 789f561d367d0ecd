//! The buffers and signals of an AQL queue.
//!
//! They are costly to make, so a destroyed queue leaves them for the next. The kernel's queue is
//! never reused, since it keeps its indices, CU mask and hardware slot.

use std::sync::atomic::Ordering::{Acquire, Release};

use zerocopy::IntoBytes;

use super::Queues;
use super::descriptor::Descriptor;
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::aql::{EMPTY_SLOT, PACKET_BYTES, Packet};
use crate::memory::{Options, Pool, PoolKind};
use crate::signal::{OwnedSignal, Signal};
use crate::thunk::context_save::Layout;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{Buffer, ComputeBuffers, Event, drain_write_combining, page_size};

pub struct Ring {
    buffer: Buffer,
    pub packets: u32,
    pub in_vram: bool,
}

pub struct Kit {
    pub ring: Ring,
    pub descriptor: Descriptor,
    pub compute: ComputeBuffers,
    doorbell: OwnedSignal,
    /// Firmware's requests for scratch, and on old kernels its errors.
    request: OwnedSignal,
    /// A bit for each kind of exception that the kernel has seen on the queue.
    pub exceptions: OwnedSignal,
}

impl Kit {
    /// # Safety
    /// Kernels take its value for an address, so only starting a queue may change that.
    #[inline]
    pub unsafe fn doorbell(&self) -> &Signal {
        &self.doorbell
    }

    pub fn doorbell_address(&self) -> u64 {
        self.doorbell.load() as u64
    }

    /// Firmware takes only the packets that have been published.
    ///
    /// # Safety
    /// The queue must not leave the hardware during the call, since another may get its doorbell.
    #[inline]
    pub unsafe fn ring_doorbell(&self, index: u64) {
        self.doorbell.store(index as i64);
    }

    pub fn request(&self) -> i64 {
        self.request.load()
    }

    pub fn request_handle(&self) -> hsa_signal_t {
        self.request.handle()
    }

    /// # Safety
    /// Firmware goes on with the scratch that the descriptor names, which must be the queue's.
    pub unsafe fn end_request(&self) {
        self.request.store_silently(0);
    }
}

impl Ring {
    pub fn new(buffer: Buffer, packets: u32, in_vram: bool) -> Self {
        Self {
            buffer,
            packets,
            in_vram,
        }
    }

    pub fn address(&self) -> usize {
        self.buffer.address()
    }

    fn offset_of(&self, index: u64) -> usize {
        (index % u64::from(self.packets)) as usize * PACKET_BYTES
    }

    /// # Safety
    /// No GPU may be reading the ring.
    pub unsafe fn clear(&self) {
        let mut empty = Packet::default();
        empty[0] = EMPTY_SLOT;
        for slot in 0..self.packets as usize {
            self.buffer.write(slot * PACKET_BYTES, &empty);
        }
        if self.in_vram {
            // This returns once the earlier writes have arrived too.
            self.buffer.write_vram(0, empty.as_bytes());
        }
    }

    pub fn packet(&self, index: u64) -> Packet {
        self.buffer.read(self.offset_of(index))
    }

    /// Empties a slot as firmware would, if its writer has finished with it.
    ///
    /// # Safety
    /// The caller must be the ring's consumer.
    pub unsafe fn take(&self, index: u64) -> Option<Packet> {
        // SAFETY: a ring has no 64-bit atomics.
        let header = unsafe { self.buffer.atomic_u32(self.offset_of(index)) };
        let packet = (header.load(Acquire) & 0xff != EMPTY_SLOT).then(|| self.packet(index))?;
        header.store(EMPTY_SLOT, Release);
        Some(packet)
    }

    /// Firmware may take the packet as soon as it has a header, so that is written last.
    ///
    /// # Safety
    /// The GPU must be allowed all that the packet has it do.
    pub unsafe fn publish(&self, index: u64, packet: &Packet) {
        self.buffer.write(self.offset_of(index) + 4, &packet[1..]);
        if self.in_vram {
            drain_write_combining();
        }
        // SAFETY: a ring has no 64-bit atomics.
        unsafe { self.buffer.atomic_u32(self.offset_of(index)) }.store(packet[0], Release);
    }
}

impl Queues {
    /// Uncached host memory near `gpu`, which is where firmware's rings belong.
    pub fn firmware_buffer(&self, gpu: GpuAgent, len: usize) -> Result<Buffer> {
        let pool = Pool {
            owner: self.machine.nearest_cpu(gpu.agent),
            kind: PoolKind::Kernarg,
        };
        self.memory.whole_buffer(pool, Options::EXECUTABLE, len)
    }

    pub(super) fn ring_buffer(&self, gpu: GpuAgent, len: usize, in_vram: bool) -> Result<Buffer> {
        if !in_vram {
            return self
                .firmware_buffer(gpu, len)
                .inspect(|ring| ring.populate());
        }
        ensure!(
            gpu.has_large_bar(),
            HSA_STATUS_ERROR_INVALID_QUEUE_CREATION,
            "a ring in VRAM, by HSA_ALLOCATE_QUEUE_DEV_MEM or a flag, needs a large BAR, which node {} lacks",
            gpu.agent.node.id
        );
        let pool = Pool {
            owner: gpu.agent,
            kind: PoolKind::Coarse,
        };
        self.memory
            .whole_buffer(pool, Options::EXECUTABLE | Options::UNCACHED, len)
    }

    fn new_descriptor(&self, gpu: GpuAgent) -> Result<Descriptor> {
        if !gpu.traits().has_mes {
            let pool = Pool {
                owner: self.machine.first_cpu(),
                kind: PoolKind::Kernarg,
            };
            return self
                .memory
                .whole_buffer(pool, Options::empty(), page_size())
                .map(Descriptor::new);
        }
        self.pinned_descriptor(gpu)
    }

    /// MES reads a write index through the GART, so its page must never move.
    pub(super) fn pinned_descriptor(&self, gpu: GpuAgent) -> Result<Descriptor> {
        let (driver, flags) = (
            self.machine.driver,
            AllocFlags::COHERENT | AllocFlags::UNCACHED,
        );
        let page = Buffer::pinned(
            driver,
            gpu.gpu.device,
            driver.reserve(page_size(), 0)?,
            flags,
        )?;
        page.promise(self.machine.visible_gpus)?;
        Ok(Descriptor::new(page))
    }

    /// # Safety
    /// `layout` must be one of the GPU's own.
    pub(super) unsafe fn new_kit(
        &self,
        gpu: GpuAgent,
        packets: u32,
        in_vram: bool,
        layout: Layout,
        event: &Event,
    ) -> Result<Kit> {
        let reporting = || {
            self.signals
                .create_owned(0, false)
                // SAFETY: the signal is new, and is not shared.
                .inspect(|signal| unsafe { signal.interrupt_through(Some(event)) })
        };
        let (request, exceptions) = (reporting()?, reporting()?);
        let driver = self.machine.driver;
        let (word, event) = if driver.has_queue_exceptions() {
            (exceptions.value_address(), event.id())
        } else {
            (0, 0)
        };
        let compute = || {
            Ok(ComputeBuffers::new(
                driver,
                gpu.gpu.device,
                layout,
                word,
                event,
            )?)
        };
        let ring = self.ring_buffer(gpu, packets as usize * PACKET_BYTES, in_vram)?;
        Ok(Kit {
            ring: Ring::new(ring, packets, in_vram),
            descriptor: self.new_descriptor(gpu)?,
            compute: self.memory.relieving(gpu.agent, compute)?,
            doorbell: self.signals.create_owned(0, false)?,
            request,
            exceptions,
        })
    }
}
