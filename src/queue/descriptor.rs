//! The `amd_queue_v2_t` that a queue shares with firmware and with its client.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::abi::*;
use crate::scratch::{Geometry, Grant};

use crate::thunk::Buffer;

macro_rules! at {
    ($($field:tt).+) => {
        offset_of!(amd_queue_v2_t, $($field).+)
    };
}

pub const READ_INDEX: usize = at!(read_dispatch_id);
pub const WRITE_INDEX: usize = at!(write_dispatch_id);

/// The words of an `amd_queue_t`, with which `amd_queue_v2_t` starts.
pub type Snapshot = [u64; size_of::<amd_queue_t>() / 8];

/// The fields that every queue has.
pub struct Header {
    pub kind: hsa_queue_type32_t,
    pub features: u32,
    pub ring: usize,
    pub packets: u32,
    pub doorbell: hsa_signal_t,
}

/// The fields that firmware and kernels need.
pub struct DeviceFields {
    pub lds_aperture: u64,
    pub scratch_aperture: u64,
    pub compute_units: u32,
    pub waves_per_unit: u32,
    pub async_reclaim: bool,
    /// Firmware sets bits in this to ask the runtime for something.
    pub request: hsa_signal_t,
}

pub struct Descriptor(Buffer);

impl Descriptor {
    pub fn new(buffer: Buffer) -> Self {
        assert!(buffer.has_cpu_access() && buffer.len() >= size_of::<amd_queue_v2_t>());
        Self(buffer)
    }

    pub fn address(&self) -> usize {
        self.0.address()
    }

    /// # Safety
    /// Nothing may be using the queue. The ring and doorbell must be as the header says for as long as
    /// a client uses it.
    pub unsafe fn reset(&self, header: &Header) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        self.0.zero(0, size_of::<amd_queue_v2_t>());
        // SAFETY: the caller's promise.
        unsafe { self.set_kind(header.kind) };
        self.0.write(at!(hsa_queue.features), &header.features);
        self.0.write(at!(hsa_queue.base_address), &header.ring);
        self.0
            .write(at!(hsa_queue.doorbell_signal), &header.doorbell.handle);
        self.0.write(at!(hsa_queue.size), &header.packets);
        self.0
            .write(at!(hsa_queue.id), &NEXT_ID.fetch_add(1, Relaxed));
        self.0
            .write(at!(queue_properties), &AMD_QUEUE_PROPERTIES_IS_PTR64);
    }

    pub fn id(&self) -> u64 {
        self.0.read(at!(hsa_queue.id))
    }

    /// The fields that clients read, as they are at present.
    pub fn snapshot(&self) -> Snapshot {
        self.0.read(0)
    }

    /// # Safety
    /// No client may have the queue yet.
    pub unsafe fn set_kind(&self, kind: hsa_queue_type32_t) {
        self.0.write(at!(hsa_queue.r#type), &kind);
    }

    /// # Safety
    /// `fields.request` must be a signal that lasts as long as the queue.
    pub unsafe fn set_device_fields(&self, fields: &DeviceFields) {
        self.0.write(
            at!(caps),
            &if fields.async_reclaim {
                AMD_QUEUE_CAPS_SW_ASYNC_RECLAIM
            } else {
                0
            },
        );
        self.0.write(
            at!(group_segment_aperture_base_hi),
            &((fields.lds_aperture >> 32) as u32),
        );
        self.0.write(
            at!(private_segment_aperture_base_hi),
            &((fields.scratch_aperture >> 32) as u32),
        );
        self.0
            .write(at!(max_cu_id), &fields.compute_units.saturating_sub(1));
        self.0
            .write(at!(max_wave_id), &fields.waves_per_unit.saturating_sub(1));
        self.0.write(
            at!(read_dispatch_id_field_base_byte_offset),
            &(READ_INDEX as u32),
        );
        self.0
            .write(at!(queue_inactive_signal), &fields.request.handle);
        self.0.write(at!(alt_scratch_max_use_index), &u64::MAX);
    }

    pub fn read_index(&self) -> u64 {
        self.0.atomic_u64(READ_INDEX).load(Acquire)
    }

    /// # Safety
    /// The caller must be the queue's consumer, and have finished with the packets before `index`.
    pub unsafe fn set_read_index(&self, index: u64) {
        self.0.atomic_u64(READ_INDEX).store(index, Release);
    }

    /// Takes on what clients read in another queue's descriptor, but keeps its own ring and indices.
    ///
    /// # Safety
    /// No GPU may be running this queue.
    pub unsafe fn impersonate(&self, other: &Self) {
        for offset in [
            at!(hsa_queue.r#type),
            at!(hsa_queue.features),
            at!(group_segment_aperture_base_hi),
            at!(private_segment_aperture_base_hi),
            at!(max_cu_id),
            at!(max_wave_id),
        ] {
            self.0.write(offset, &other.0.read::<u32>(offset));
        }
        self.0.write(at!(hsa_queue.id), &other.id());
    }

    /// # Safety
    /// The caller must be one of the queue's writers, and fill each slot that it reserves.
    pub unsafe fn write_index(&self) -> &AtomicU64 {
        self.0.atomic_u64(WRITE_INDEX)
    }

    pub fn written(&self) -> u64 {
        self.0.atomic_u64(WRITE_INDEX).load(Acquire)
    }

    fn properties(&self) -> &AtomicU32 {
        // SAFETY: the field has 32 bits.
        unsafe { self.0.atomic_u32(at!(queue_properties)) }
    }

    /// Returns whether that changed it.
    ///
    /// # Safety
    /// It must keep to firmware's handshake for scratch.
    pub unsafe fn set_property(&self, property: u32, on: bool) -> bool {
        let before = if on {
            self.properties().fetch_or(property, AcqRel)
        } else {
            self.properties().fetch_and(!property, AcqRel)
        };
        (before & property != 0) != on
    }

    /// Returns whether that changed it.
    pub fn set_profiling(&self, on: bool) -> bool {
        // SAFETY: it has no bearing on scratch.
        unsafe { self.set_property(AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, on) }
    }

    /// # Safety
    /// The grant must be as the pool made it, and stay this queue's until the next such call.
    pub unsafe fn set_scratch(&self, geometry: &Geometry, grant: Option<Grant>) {
        let (address, bytes, wave_bytes) = grant.map_or((0, 0, 0), |grant| {
            (grant.address(), grant.bytes, grant.wave_bytes)
        });
        let registers = geometry.registers(address, bytes, wave_bytes);
        self.0
            .write(at!(scratch_resource_descriptor), &registers.resource);
        self.0
            .write(at!(compute_tmpring_size), &registers.ring_size);
        self.0.write(at!(scratch_backing_memory_location), &address);
        self.0.write(
            at!(scratch_wave64_lane_byte_size),
            &registers.bytes_per_lane_of_64,
        );
    }

    /// Firmware asks again before it lets any packet after `index` use the scratch.
    ///
    /// # Safety
    /// The queue must keep its scratch until firmware has seen this, and has finished packet `index`.
    pub unsafe fn allow_scratch_until(&self, index: u64) {
        self.0
            .atomic_u64(at!(scratch_max_use_index))
            .store(index, Release);
    }

    pub fn scratch_allowed_until(&self) -> u64 {
        self.0.atomic_u64(at!(scratch_max_use_index)).load(Acquire)
    }

    /// The last packet that any XCC has started with the scratch.
    pub fn last_scratch_user(&self, xccs: u32) -> u64 {
        let of_xcc =
            |xcc| at!(scratch_last_used_index) + xcc * size_of::<scratch_last_used_index_xcc_t>();
        (0..MAX_NUM_XCC.min(xccs as usize))
            .map(|xcc| self.0.atomic_u64(of_xcc(xcc)).load(Acquire))
            .max()
            .unwrap_or(0)
    }
}
