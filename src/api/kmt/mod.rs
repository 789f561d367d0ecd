//! The hsaKmt C interface, a thin layer over the thunk that the runtime uses.
//!
//! Like the HSA entry points it sits above everything else, and so is a module of `api`. Each
//! function is exported as `rocr_NAME`, which `libhsakmt.so.1` calls under the public name.

/// Declares C functions. `include/hsakmt/hsakmt.h` and the shim are generated from its invocations.
macro_rules! thunk_entry_points {
    ($(
        $(#[$meta:meta])*
        fn $name:ident($($(#[$($mark:tt)*])? $parameter:ident: $type:ty),* $(,)?) -> $outcome:ty $body:block
    )*) => {$(
        $(#[$meta])*
        #[unsafe(export_name = concat!("rocr_", stringify!($name)))]
        #[allow(non_snake_case, clippy::too_many_arguments)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> HSAKMT_STATUS {
            $crate::api::boundary::guard::<$outcome>(stringify!($name), move || {
                apply_marks!(unsafe $($(#[$($mark)*])? $parameter)*);
                $body
            })
        }
    )*};
}

mod allocation;
mod counters;
mod debug;
mod event;
mod libdrm;
mod mapping;
mod pointer;
mod queue;
mod retired;
mod sampling;
mod session;
mod sharing;
mod status;
mod svm;
mod topology;

/// What every file of entry points uses.
mod prelude {
    pub use std::ffi::{c_int, c_void};

    pub use super::session::{Session, session};
    pub use super::status::{Done, INVALID, Result, by_errno};
    pub use crate::abi::kmt::*;
    pub use crate::abi::{
        HSA_EXT_POINTER_TYPE_GRAPHICS, HSA_EXT_POINTER_TYPE_HSA, HSA_EXT_POINTER_TYPE_IPC,
        HSA_EXT_POINTER_TYPE_LOCKED,
    };
    pub use crate::api::arguments::{In, InOut, Out};
    pub use crate::api::arrays::{InArray, InOutArray, OutArray, reads, updates, writes};
    pub use crate::thunk::uapi::kfd::AllocFlags;
    pub use crate::thunk::{Device, GpuSet, lock, page_size};

    pub const CLIENT: crate::memory::Holder = crate::memory::Holder::THUNK_CLIENT;
}
