//! Failures are HSA statuses. Whatever a status cannot say is logged where it is known.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::abi::*;
use crate::thunk;

pub type Result<T> = std::result::Result<T, hsa_status_t>;

/// Returns `status` unless the condition holds. A message after it is logged as a warning.
macro_rules! ensure {
    ($condition:expr, $status:expr $(, $($message:tt)+)?) => {
        let holds: bool = $condition;
        if !holds {
            $(log::warn!($($message)+);)?
            return Err($status);
        }
    };
}

/// Logs a warning, and evaluates to `status`.
macro_rules! explained {
    ($status:expr, $($message:tt)+) => {{
        log::warn!($($message)+);
        $status
    }};
}

impl From<thunk::Error> for hsa_status_t {
    fn from(error: thunk::Error) -> Self {
        // Allocators probe for the end of memory as a matter of course.
        static TOLD_OF_LIMIT: AtomicBool = AtomicBool::new(false);
        let expected = match error {
            thunk::Error::AddressLimit { .. } => TOLD_OF_LIMIT.swap(true, Relaxed),
            _ => error.errno() == Some(libc::ENOMEM),
        };
        log::log!(
            if expected {
                log::Level::Info
            } else {
                log::Level::Warn
            },
            "{error}"
        );
        HSA_STATUS_ERROR_OUT_OF_RESOURCES
    }
}
