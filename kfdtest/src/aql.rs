//! AQL queues and signals, built without a runtime.

use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;

use rocr_abi::{self as hsa, amd_queue_v2_t, amd_signal_t};
use rocr_client::header;
use rocr_runner::support::eventually;
use zerocopy::FromZeros;

use crate::*;

const PACKET_BYTES: usize = 64;
pub type Packet = [u32; PACKET_BYTES / 4];

/// A value that firmware lowers, with an event that it then sets.
pub struct Signal {
    block: Memory,
    pub event: Event,
}

impl Signal {
    pub fn new(gpu: Node, value: u32) -> Self {
        let (block, event) = (gpu.allocate(PAGE, PINNED), Event::signal());
        let fields = amd_signal_t {
            kind: hsa::AMD_SIGNAL_KIND_USER.0.into(),
            value: value.into(),
            event_mailbox_ptr: event.mailbox(),
            event_id: event.id(),
            ..FromZeros::new_zeroed()
        };
        // SAFETY: the page has room, and is aligned.
        unsafe { block.pointer().cast::<amd_signal_t>().write(fields) };
        Self { block, event }
    }

    /// The low word of the value.
    pub fn value(&self) -> Span {
        self.block.part(offset_of!(amd_signal_t, value), 4)
    }

    pub fn wait(&self) {
        while self.value().load(0) != 0 {
            self.event.wait();
        }
    }
}

fn packet(first_word: u32, done: &Signal) -> Packet {
    let mut packet = Packet::default();
    packet[0] = first_word;
    packet[14..].copy_from_slice(&halves(done.block.address));
    packet
}

/// A packet of any type, which as a barrier waits for `after`.
pub fn barrier(kind: hsa::hsa_packet_type_t, after: &[&Signal], done: &Signal) -> Packet {
    let mut packet = packet(header(kind).into(), done);
    for (slot, signal) in packet[2..12].chunks_mut(2).zip(after) {
        slot.copy_from_slice(&halves(signal.block.address));
    }
    packet
}

impl Launch {
    pub fn packet(&self, done: &Signal) -> Packet {
        const ONE_DIMENSION: u32 = 1 << 16;
        let header = u32::from(header(hsa::HSA_PACKET_TYPE_KERNEL_DISPATCH));
        let mut packet = packet(header | ONE_DIMENSION, done);
        packet[1..6].copy_from_slice(&[GROUP_SIZE | 1 << 16, 1, self.items, 1, 1]);
        packet[8..12].copy_from_slice(
            &[self.descriptor.address, self.arguments.address]
                .map(halves)
                .concat(),
        );
        packet
    }
}

pub struct AqlQueue {
    pub queue: Queue,
    /// The exception bits, and the event that announces them.
    pub errors: Memory,
    pub error_event: Event,
    written: Cell<u64>,
    _descriptor: Memory,
    _inactive: Signal,
}

impl AqlQueue {
    pub fn new(gpu: Node) -> Self {
        let (descriptor, inactive) = (gpu.allocate(PAGE, PINNED), Signal::new(gpu, 0));
        let (errors, error_event) = (gpu.allocate(PAGE, PINNED), Event::signal());
        let read_index = offset_of!(amd_queue_v2_t, read_dispatch_id);
        let aperture = |kind| (gpu.heap(kind).unwrap().VirtualBaseAddress >> 32) as u32;
        // SAFETY: the page is zeroed, which is a valid descriptor, and no queue has it yet.
        let fields = unsafe { &mut *descriptor.pointer().cast::<amd_queue_v2_t>() };
        fields.hsa_queue.size = (PAGE / PACKET_BYTES) as u32;
        fields.group_segment_aperture_base_hi = aperture(HSA_HEAPTYPE_GPU_LDS);
        fields.private_segment_aperture_base_hi = aperture(HSA_HEAPTYPE_GPU_SCRATCH);
        fields.max_cu_id = gpu.compute_units() - 1;
        fields.max_wave_id = gpu.properties.MaxWavesPerSIMD * gpu.properties.NumSIMDPerCU - 1;
        fields.read_dispatch_id_field_base_byte_offset = read_index as u32;
        fields.queue_properties = hsa::AMD_QUEUE_PROPERTIES_IS_PTR64;
        fields.queue_inactive_signal.handle = inactive.block.address;
        let resource = HsaQueueResource {
            QueueRptrValue: descriptor.address + read_index as u64,
            QueueWptrValue: descriptor.address
                + offset_of!(amd_queue_v2_t, write_dispatch_id) as u64,
            ErrorReason: errors.pointer().cast(),
            ..FromZeros::new_zeroed()
        };
        let plan = Plan {
            resource,
            event: error_event.0,
            ..Plan::of(HSA_QUEUE_COMPUTE_AQL)
        };
        let queue = plan.create(gpu).unwrap();
        for slot in (0..PAGE).step_by(PACKET_BYTES) {
            queue.ring.store(slot / 4, hsa::HSA_PACKET_TYPE_INVALID.0);
        }
        Self {
            queue,
            errors,
            error_event,
            written: Cell::new(0),
            _descriptor: descriptor,
            _inactive: inactive,
        }
    }

    pub fn read_index(&self) -> u64 {
        register(self.queue.resource.QueueRptrValue).load(SeqCst)
    }

    pub fn submit(&self, packet: Packet) {
        let (index, slots) = (
            self.written.replace(self.written.get() + 1),
            (PAGE / PACKET_BYTES) as u64,
        );
        eventually(|| index - self.read_index() < slots);
        let slot = self
            .queue
            .ring
            .part((index % slots) as usize * PACKET_BYTES, PACKET_BYTES);
        // The header goes last.
        packet
            .iter()
            .enumerate()
            .rev()
            .for_each(|(at, word)| slot.store(at, *word));
        register(self.queue.resource.QueueWptrValue).store(index + 1, SeqCst);
        register(self.queue.resource.QueueDoorBell).store(index, SeqCst);
    }

    pub fn run(&self, launch: &Launch) {
        let done = Signal::new(launch.gpu, 1);
        self.submit(launch.packet(&done));
        done.wait();
    }
}
