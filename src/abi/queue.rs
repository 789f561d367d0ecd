//! Queues, as clients see them.

use super::*;

c_enum! {
    hsa_queue_type_t(u32) {
        HSA_QUEUE_TYPE_MULTI = 0,
        HSA_QUEUE_TYPE_SINGLE = 1,
        HSA_QUEUE_TYPE_COOPERATIVE = 2,
    }
}

pub type hsa_queue_type32_t = u32;

c_enum! {
    hsa_queue_feature_t(u32) {
        HSA_QUEUE_FEATURE_KERNEL_DISPATCH = 1,
        HSA_QUEUE_FEATURE_AGENT_DISPATCH = 2,
    }
}

/// A ring of `size` 64-byte packets at `base_address`.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_queue_t {
    pub r#type: hsa_queue_type32_t,
    pub features: u32,
    pub base_address: *mut c_void,
    pub doorbell_signal: hsa_signal_t,
    pub size: u32,
    pub reserved1: u32,
    pub id: u64,
}
