//! The queue descriptor that firmware and kernels read.

use super::*;

pub const AMD_QUEUE_ALIGN_BYTES: usize = 64;
pub const MAX_NUM_XCC: usize = 128;

pub type amd_queue_properties32_t = u32;

c_bit_fields! {
    amd_queue_properties_t {
        AMD_QUEUE_PROPERTIES_ENABLE_TRAP_HANDLER = (0, 1),
        AMD_QUEUE_PROPERTIES_IS_PTR64 = (1, 1),
        AMD_QUEUE_PROPERTIES_ENABLE_TRAP_HANDLER_DEBUG_SGPRS = (2, 1),
        AMD_QUEUE_PROPERTIES_ENABLE_PROFILING = (3, 1),
        AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE = (4, 1),
        AMD_QUEUE_PROPERTIES_RESERVED1 = (5, 27),
    }
}

pub type amd_queue_capabilities32_t = u32;

c_bit_fields! {
    amd_queue_capabilities_t {
        AMD_QUEUE_CAPS_CP_ASYNC_RECLAIM = (0, 1),
        AMD_QUEUE_CAPS_SW_ASYNC_RECLAIM = (1, 1),
    }
}

/// The first version of the descriptor: a prefix of `amd_queue_v2_t`.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_queue_t {
    pub hsa_queue: hsa_queue_t,
    pub caps: u32,
    pub reserved1: [u32; 3],
    pub write_dispatch_id: Volatile<u64>,
    pub group_segment_aperture_base_hi: u32,
    pub private_segment_aperture_base_hi: u32,
    pub max_cu_id: u32,
    pub max_wave_id: u32,
    pub max_legacy_doorbell_dispatch_id_plus_1: Volatile<u64>,
    pub legacy_doorbell_lock: Volatile<u32>,
    pub reserved2: [u32; 9],
    pub read_dispatch_id: Volatile<u64>,
    pub read_dispatch_id_field_base_byte_offset: u32,
    pub compute_tmpring_size: u32,
    pub scratch_resource_descriptor: [u32; 4],
    pub scratch_backing_memory_location: u64,
    pub reserved3: [u32; 2],
    pub scratch_wave64_lane_byte_size: u32,
    pub queue_properties: amd_queue_properties32_t,
    pub reserved4: [u32; 2],
    pub queue_inactive_signal: hsa_signal_t,
    pub reserved5: [u32; 14],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct scratch_last_used_index_xcc_t {
    pub main: Volatile<u64>,
    pub alt: Volatile<u64>,
}

/// What a `hsa_queue_t*` of a GPU queue points to.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_queue_v2_t {
    pub hsa_queue: hsa_queue_t,
    pub caps: u32,
    pub reserved1: [u32; 3],
    pub write_dispatch_id: Volatile<u64>,
    pub group_segment_aperture_base_hi: u32,
    pub private_segment_aperture_base_hi: u32,
    pub max_cu_id: u32,
    pub max_wave_id: u32,
    pub max_legacy_doorbell_dispatch_id_plus_1: Volatile<u64>,
    pub legacy_doorbell_lock: Volatile<u32>,
    pub reserved2: [u32; 9],
    pub read_dispatch_id: Volatile<u64>,
    pub read_dispatch_id_field_base_byte_offset: u32,
    pub compute_tmpring_size: u32,
    pub scratch_resource_descriptor: [u32; 4],
    pub scratch_backing_memory_location: u64,
    pub scratch_backing_memory_byte_size: u64,
    pub scratch_wave64_lane_byte_size: u32,
    pub queue_properties: amd_queue_properties32_t,
    pub scratch_max_use_index: Volatile<u64>,
    pub queue_inactive_signal: hsa_signal_t,
    pub alt_scratch_max_use_index: Volatile<u64>,
    pub alt_scratch_resource_descriptor: [u32; 4],
    pub alt_scratch_backing_memory_location: u64,
    pub alt_scratch_dispatch_limit_x: u32,
    pub alt_scratch_dispatch_limit_y: u32,
    pub alt_scratch_dispatch_limit_z: u32,
    pub alt_scratch_wave64_lane_byte_size: u32,
    pub alt_compute_tmpring_size: u32,
    pub reserved5: u32,
    pub scratch_last_used_index: [scratch_last_used_index_xcc_t; MAX_NUM_XCC],
}
