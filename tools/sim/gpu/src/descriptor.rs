//! The queue descriptor (`amd_queue_v2_t`), as firmware reads it.

use crate::bus::Bus;
use crate::signal::Signal;
use crate::stream::hex;
use crate::{Queue, Trouble, hang_unless, wide};
use std::mem::offset_of;
use zerocopy::{FromBytes, IntoBytes};

pub const PROFILING: u32 = 1 << 3;
pub const USE_SCRATCH_ONCE: u32 = 1 << 4;
pub const FIRMWARE_RECLAIMS: u32 = 1 << 0;
pub const SOFTWARE_RECLAIMS: u32 = 1 << 1;

#[repr(C)]
#[derive(FromBytes, IntoBytes)]
pub struct Descriptor {
    kind: u32,
    features: u32,
    ring: u64,
    doorbell_signal: u64,
    packets: u32,
    reserved0: [u32; 3],
    pub caps: u32,
    reserved1: [u32; 3],
    write_index: u64,
    group_aperture: u32,
    private_aperture: u32,
    max_cu_id: u32,
    max_wave_id: u32,
    reserved2: [u32; 12],
    read_index: u64,
    read_index_offset: u32,
    pub tmpring_size: u32,
    pub scratch_resource: [u32; 4],
    pub scratch_base: u64,
    scratch_bytes: u64,
    pub scratch_lane_bytes: u32,
    pub properties: u32,
    pub scratch_max_use_index: u64,
    pub inactive_signal: u64,
    alternate_max_use_index: u64,
    alternate_scratch: [u32; 12],
}

const _: () = assert!(size_of::<Descriptor>() == 256 && offset_of!(Descriptor, read_index) == 128);

impl Descriptor {
    pub const CAPS: u64 = offset_of!(Descriptor, caps) as u64;

    /// Firmware is given only the read index's address, and finds the descriptor from it.
    pub fn address(queue: &Queue) -> u64 {
        queue
            .setup
            .read_pointer
            .wrapping_sub(offset_of!(Descriptor, read_index) as u64)
    }

    /// Where an XCC records the last packet that used the queue's scratch.
    pub fn last_scratch_use(queue: &Queue, xcc: u32) -> u64 {
        Self::address(queue) + size_of::<Descriptor>() as u64 + 16 * u64::from(xcc)
    }

    pub fn read(queue: &Queue, bus: &mut Bus) -> Result<Descriptor, Trouble> {
        let descriptor: Descriptor = bus.read(Self::address(queue))?;
        hang_unless(
            descriptor.read_index_offset as usize == offset_of!(Descriptor, read_index),
            || {
                "the descriptor's read_dispatch_id_field_base_byte_offset does not lead back to it"
                    .into()
            },
        )?;
        Ok(descriptor)
    }

    pub fn describe(&self, queue: &Queue, bus: &mut Bus) -> String {
        format!(
            "type={} features={} packets={} caps={:#x} properties={:#x} group_aperture={:#x} private_aperture={:#x} \
             max_cu_id={} max_wave_id={} {}",
            self.kind,
            self.features,
            self.packets,
            self.caps,
            self.properties,
            self.group_aperture,
            self.private_aperture,
            self.max_cu_id,
            self.max_wave_id,
            Signal(self.inactive_signal).describe("inactive", queue, bus),
        )
    }

    pub fn describe_scratch(&self, queue: &Queue) -> String {
        let [low, high, records, format] = self.scratch_resource;
        format!(
            "base={} bytes={:#x} lane_bytes={:#x} tmpring_size={:#x} resource_base={} resource={} once={} \
             max_use_index={:#x} alternate_max_use_index={:#x} alternate={}",
            queue.at(self.scratch_base),
            self.scratch_bytes,
            self.scratch_lane_bytes,
            self.tmpring_size,
            queue.at(wide(low, high & 0xffff)),
            hex(&[high & !0xffff, records, format]),
            u8::from(self.properties & USE_SCRATCH_ONCE != 0),
            self.scratch_max_use_index,
            self.alternate_max_use_index,
            hex(&self.alternate_scratch),
        )
    }
}
