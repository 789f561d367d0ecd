//! Tells tools when a queue gets or loses scratch. They subscribe by filling in a table's slots.

use std::ffi::c_void;

use super::Patchable;
use crate::abi::*;

// SAFETY: it is a table, with no subscribers.
pub static TABLE: Patchable<ToolsApiTable> = unsafe {
    Patchable::new(ToolsApiTable {
        version: ApiTableVersion::of::<ToolsApiTable>(
            HSA_TOOLS_API_TABLE_MAJOR_VERSION,
            HSA_TOOLS_API_TABLE_STEP_VERSION,
        ),
        hsa_amd_tool_scratch_event_alloc_start_fn: None,
        hsa_amd_tool_scratch_event_alloc_end_fn: None,
        hsa_amd_tool_scratch_event_free_start_fn: None,
        hsa_amd_tool_scratch_event_free_end_fn: None,
        hsa_amd_tool_scratch_event_async_reclaim_start_fn: None,
        hsa_amd_tool_scratch_event_async_reclaim_end_fn: None,
    })
};

/// The scratch that an event is about.
#[derive(Clone, Copy, Default)]
pub struct Event {
    pub once: bool,
    /// The index of the packet that asks for it.
    pub packet: u64,
    pub bytes: usize,
    pub waves: usize,
}

impl Event {
    /// # Safety
    /// `queue` must be the address of a live queue.
    pub unsafe fn announce(self, queue: usize, kind: hsa_amd_tool_event_kind_t) {
        // The slots are in the order of the kinds.
        let slot = TABLE.slot((kind.0 - HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_START.0) as usize);
        // SAFETY: every slot has this type.
        let subscriber = unsafe { std::mem::transmute::<*mut c_void, hsa_amd_tool_event>(slot) };
        let Some(subscriber) = subscriber else { return };
        // The structure of each other kind is a prefix of this one.
        let event = hsa_amd_event_scratch_alloc_end_t {
            kind,
            queue: queue as *const _,
            flags: if self.once {
                HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_USE_ONCE
            } else {
                HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_NONE
            },
            dispatch_id: self.packet,
            size: self.bytes,
            num_slots: self.waves,
        };
        // SAFETY: the event outlives the call.
        unsafe {
            subscriber(hsa_amd_tool_event_t {
                scratch_alloc_end: &event,
            })
        };
    }
}
