//! A timed wrapper for each entry point, and a way to call the function behind it untimed.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use serde_json::json;

use crate::summary::{self, Table};
use crate::timeline::{self, Track};
use crate::*;

static IS_TIMED: AtomicBool = AtomicBool::new(false);
static IS_IN_TIMELINE: AtomicBool = AtomicBool::new(false);

/// Runs a client's call, and records it on its thread.
pub fn timed<T: Any>(name: &str, call: impl FnOnce() -> T) -> T {
    let start = timeline::now();
    let result = call();
    let span = [start, timeline::now()];
    summary::add(Table::Calls, name, span, 0);
    if !IS_IN_TIMELINE.load(Relaxed) {
        return result;
    }
    let failure = (&result as &dyn Any)
        .downcast_ref::<hsa_status_t>()
        .filter(|status| **status != HSA_STATUS_SUCCESS);
    let details = failure.map(|status| json!({"status": format!("{status:?}")}));
    timeline::record(Track::Caller, "api", name, span, details);
    result
}

macro_rules! bind {
    (extension $($rest:tt)*) => {};
    ($lookup:ident fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        // Deprecated names and the finalizer have no slot of their own in the tables that are patched.
        #[allow(dead_code, clippy::too_many_arguments, clippy::unused_unit)]
        mod $name {
            use super::*;

            pub static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

            pub unsafe extern "C" fn wrapper($($parameter: $type),*) -> $result {
                timed(stringify!($name), || $name($($parameter),*))
            }
        }

        #[allow(dead_code, clippy::too_many_arguments, clippy::unused_unit)]
        pub unsafe fn $name($($parameter: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            std::mem::transmute::<*mut c_void, Function>($name::NEXT.load(Relaxed))($($parameter),*)
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

macro_rules! wrap {
    ($type:ident { $($slot:ident)* } $table:expr) => {$(
        $slot::NEXT.store($table.$slot.cast_mut(), Relaxed);
        if IS_TIMED.load(Relaxed) && !is_polled(stringify!($slot)) {
            $table.$slot = $slot::wrapper as *const c_void;
        }
    )*};
}

/// Clients spin on these, which would fill the trace with nothing.
fn is_polled(name: &str) -> bool {
    name.starts_with("hsa_signal_load_") || name.starts_with("hsa_queue_load_")
}

pub fn attach(
    core: &mut CoreApiTable,
    amd: &mut AmdExtTable,
    images: &mut ImageExtTable,
    is_in_timeline: bool,
    is_summed: bool,
) {
    IS_IN_TIMELINE.store(is_in_timeline, Relaxed);
    IS_TIMED.store(is_in_timeline || is_summed, Relaxed);
    CoreApiTable!(wrap core);
    AmdExtTable!(wrap amd);
    ImageExtTable!(wrap images);
}
