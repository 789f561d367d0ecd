//! The standard AQL packets.

use super::*;

c_enum! {
    hsa_packet_type_t(u32) {
        HSA_PACKET_TYPE_VENDOR_SPECIFIC = 0,
        HSA_PACKET_TYPE_INVALID = 1,
        HSA_PACKET_TYPE_KERNEL_DISPATCH = 2,
        HSA_PACKET_TYPE_BARRIER_AND = 3,
        HSA_PACKET_TYPE_AGENT_DISPATCH = 4,
        HSA_PACKET_TYPE_BARRIER_OR = 5,
    }
}

c_enum! {
    hsa_fence_scope_t(u32) {
        HSA_FENCE_SCOPE_NONE = 0,
        HSA_FENCE_SCOPE_AGENT = 1,
        HSA_FENCE_SCOPE_SYSTEM = 2,
    }
}

c_enum! {
    /// Bit offsets within a packet header.
    hsa_packet_header_t(u32) {
        HSA_PACKET_HEADER_TYPE = 0,
        HSA_PACKET_HEADER_BARRIER = 8,
        HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE = 9,
        HSA_PACKET_HEADER_ACQUIRE_FENCE_SCOPE = 9,
        HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE = 11,
        HSA_PACKET_HEADER_RELEASE_FENCE_SCOPE = 11,
    }
}

c_enum! {
    /// Bit widths within a packet header.
    hsa_packet_header_width_t(u32) {
        HSA_PACKET_HEADER_WIDTH_TYPE = 8,
        HSA_PACKET_HEADER_WIDTH_BARRIER = 1,
        HSA_PACKET_HEADER_WIDTH_SCACQUIRE_FENCE_SCOPE = 2,
        HSA_PACKET_HEADER_WIDTH_ACQUIRE_FENCE_SCOPE = 2,
        HSA_PACKET_HEADER_WIDTH_SCRELEASE_FENCE_SCOPE = 2,
        HSA_PACKET_HEADER_WIDTH_RELEASE_FENCE_SCOPE = 2,
    }
}

c_enum! {
    hsa_kernel_dispatch_packet_setup_t(u32) {
        HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS = 0,
    }
}

c_enum! {
    hsa_kernel_dispatch_packet_setup_width_t(u32) {
        HSA_KERNEL_DISPATCH_PACKET_SETUP_WIDTH_DIMENSIONS = 2,
    }
}

/// Runs a kernel. Store `header` and `setup` last, in one atomic release.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_kernel_dispatch_packet_t {
    /// In C: `union { struct { uint16_t header; uint16_t setup; }; uint32_t full_header; }`
    pub header: u16,
    /// In C: declared with `header`.
    pub setup: u16,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub reserved0: u16,
    pub grid_size_x: u32,
    pub grid_size_y: u32,
    pub grid_size_z: u32,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: *mut c_void,
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_agent_dispatch_packet_t {
    pub header: u16,
    pub r#type: u16,
    pub reserved0: u32,
    pub return_address: *mut c_void,
    pub arg: [u64; 4],
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}

/// Holds the queue until every non-null `dep_signal` has been 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_barrier_and_packet_t {
    pub header: u16,
    pub reserved0: u16,
    pub reserved1: u32,
    pub dep_signal: [hsa_signal_t; 5],
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}

/// Holds the queue until some non-null `dep_signal` has been 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_barrier_or_packet_t {
    pub header: u16,
    pub reserved0: u16,
    pub reserved1: u32,
    pub dep_signal: [hsa_signal_t; 5],
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}
