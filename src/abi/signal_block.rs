//! The memory behind a signal handle, which firmware and kernels read.

use super::*;

pub const AMD_SIGNAL_ALIGN_BYTES: usize = 64;

pub type amd_signal_kind64_t = i64;

c_enum! {
    amd_signal_kind_t(i32) {
        AMD_SIGNAL_KIND_INVALID = 0,
        AMD_SIGNAL_KIND_USER = 1,
        AMD_SIGNAL_KIND_DOORBELL = -1,
        AMD_SIGNAL_KIND_LEGACY_DOORBELL = -2,
    }
}

/// A doorbell signal holds the address of its doorbell in `value`.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_signal_t {
    pub kind: amd_signal_kind64_t,
    /// In C: `union { volatile int64_t value; volatile uint64_t* hardware_doorbell_ptr; }`
    pub value: Volatile<i64>,
    pub event_mailbox_ptr: u64,
    pub event_id: u32,
    pub reserved1: u32,
    pub start_ts: u64,
    pub end_ts: u64,
    /// In C: `union { amd_queue_v2_t* queue_ptr; uint64_t reserved2; }`
    pub queue_ptr: *mut amd_queue_v2_t,
    pub reserved3: [u32; 2],
}
