//! Recording what stops a GPU or a queue. The process may end as soon as its own handler is told.

use serde_json::{Value, json};

use crate::*;

pub type Callback = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

/// Records the event, and the kernels that it has cut short on the queues that `is_stopped` picks by
/// their address and GPU.
unsafe fn record(name: &str, details: Value, is_stopped: impl Fn(usize, hsa_agent_t) -> bool) {
    let at = timeline::now();
    let mut details = details;
    details["kernels"] = dispatches::cut_short(name, at, is_stopped).into();
    timeline::mark(name, at, details);
    finish();
    summary::print(&format!("a {}", name.to_lowercase()));
}

/// It is the first handler, and leaves the event to the others.
pub unsafe extern "C" fn on_system_event(
    event: *const hsa_amd_event_t,
    _: *mut c_void,
) -> hsa_status_t {
    let hsa_amd_event_t {
        event_type,
        payload,
    } = *event;
    match event_type {
        HSA_AMD_GPU_MEMORY_FAULT_EVENT => {
            let fault = payload.memory_fault;
            let details = json!({
                "gpu": names::agent(fault.agent),
                "page": format!("{:#x}", fault.virtual_address),
                "reason_mask": fault.fault_reason_mask,
            });
            record("Memory fault", details, |_, gpu| gpu == fault.agent);
        }
        HSA_AMD_GPU_HW_EXCEPTION_EVENT => {
            let reset = payload.hw_exception;
            let details = json!({
                "gpu": names::agent(reset.agent),
                "cause": format!("{:?}", reset.reset_cause),
            });
            record("Reset", details, |_, gpu| gpu == reset.agent);
        }
        _ => {}
    }
    HSA_STATUS_ERROR
}

unsafe extern "C" fn on_queue_error(
    status: hsa_status_t,
    queue: *mut hsa_queue_t,
    of_client: *mut c_void,
) {
    let details = json!({"queue": (*queue).id, "status": format!("{status:?}")});
    record("Queue error", details, |address, _| {
        address == queue as usize
    });
    let (callback, data) = *of_client.cast::<(Callback, *mut c_void)>();
    callback.inspect(|callback| callback(status, queue, data));
}

/// A queue's callback and data, which record an error before the client's get it. A queue with no
/// callback must keep none, or the runtime would not abort.
pub fn watched(callback: Callback, data: *mut c_void) -> (Callback, *mut c_void) {
    if callback.is_none() {
        return (callback, data);
    }
    // The two words are never freed, since a callback may outlast the tracer's record of its queue.
    let of_client = Box::into_raw(Box::new((callback, data)));
    (Some(on_queue_error), of_client.cast())
}
