//! Batches of copies.

use super::*;

pub const HSA_AMD_MEMORY_COPY_OP_VERSION: u16 = 1;

c_enum! {
    hsa_amd_memory_copy_op_type_t(u32) {
        HSA_AMD_MEMORY_COPY_OP_LINEAR = 0,
        HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST = 1,
        HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP = 2,
        HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC = 3,
        HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST = 4,
        HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST = 5,
        HSA_AMD_MEMORY_COPY_OP_RECT = 6,
    }
}

c_enum! {
    hsa_amd_memory_copy_wait_function_t(u32) {
        HSA_AMD_MEMORY_COPY_WAIT_ALWAYS = 0,
        HSA_AMD_MEMORY_COPY_WAIT_LT = 1,
        HSA_AMD_MEMORY_COPY_WAIT_LE = 2,
        HSA_AMD_MEMORY_COPY_WAIT_EQ = 3,
        HSA_AMD_MEMORY_COPY_WAIT_NE = 4,
        HSA_AMD_MEMORY_COPY_WAIT_GE = 5,
        HSA_AMD_MEMORY_COPY_WAIT_GT = 6,
    }
}

c_enum! {
    hsa_amd_memory_copy_signal_op_t(u32) {
        HSA_AMD_MEMORY_COPY_SIGNAL_NONE = 0,
        HSA_AMD_MEMORY_COPY_SIGNAL_WRITE = 1,
        HSA_AMD_MEMORY_COPY_SIGNAL_ADD = 2,
        HSA_AMD_MEMORY_COPY_SIGNAL_SUB = 3,
    }
}

/// One side of a box.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_memory_copy_rect_ptr_t {
    pub pitched_ptr: hsa_pitched_ptr_t,
    pub offset: hsa_dim3_t,
}

/// What an operation of a batch waits for.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct CopyWaitPayload {
    pub function: u16,
    pub scope: u16,
    pub reserved: u32,
    pub addr: *mut c_void,
    pub value: u64,
    pub mask: u64,
}

/// What it writes afterwards.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct CopySignalPayload {
    pub operation: u16,
    pub scope: u16,
    pub reserved: u32,
    pub addr: *mut c_void,
    pub data: u64,
}

/// With `num_entries` above zero, the addresses, `dst_agent` and `size` are lists of that length. A
/// broadcast keeps one source and size, and boxes are always listed. What is unused must be zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_memory_copy_op_t {
    pub version: u16,
    /// A `hsa_amd_memory_copy_op_type_t`.
    pub r#type: u16,
    pub num_entries: u16,
    pub traffic_class: u16,
    pub completion_signal: hsa_signal_t,
    /// In C: `union { void* src; void** src_list; hsa_amd_memory_copy_rect_ptr_t* rect_src; }`
    pub src: *mut c_void,
    /// In C: `union { hsa_agent_t src_agent; hsa_agent_t* src_agent_list; }`
    pub src_agent: hsa_agent_t,
    /// In C: `union { hsa_agent_t dst_agent; hsa_agent_t* dst_agent_list; }`
    pub dst_agent: hsa_agent_t,
    /// In C: `union { void* dst; void** dst_list; hsa_amd_memory_copy_rect_ptr_t* rect_dst; }`
    pub dst: *mut c_void,
    /// In C: `union { struct { size_t size; size_t unused_size; }; struct { size_t src_size; size_t dst_size; }; struct { size_t* size_list; size_t reserved0; }; hsa_dim3_t* range_list; }`
    pub size: usize,
    /// In C: part of that union.
    pub unused_size: usize,
    /// In C: `struct { uint16_t function; uint16_t scope; uint32_t reserved; void* addr; uint64_t value; uint64_t mask; } wait`
    pub wait: CopyWaitPayload,
    /// In C: `struct { uint16_t operation; uint16_t scope; uint32_t reserved; void* addr; uint64_t data; } signal`
    pub signal: CopySignalPayload,
    pub reserved1: [u64; 1],
}
