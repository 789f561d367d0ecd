//! The boundary between C callers and Rust: no panic crosses it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::*;
use crate::error::Result;

/// What the body of an entry point returns, and how C sees it.
pub trait Outcome {
    type C;

    fn into_c(self, entry_point: &'static str) -> Self::C;

    /// What the caller gets when the body panics. Most types have no value that means failure.
    fn after_panic() -> Self::C {
        std::process::abort()
    }
}

/// The value of a signal.
pub type Value = hsa_signal_value_t;
/// The read or write index of a queue.
pub type Index = u64;

macro_rules! plain_outcomes {
    ($($type:ty),*) => {$(
        impl Outcome for $type {
            type C = Self;

            #[inline(always)]
            fn into_c(self, _: &'static str) -> Self {
                self
            }
        }
    )*};
}

plain_outcomes!((), Value, Index, u32);

impl Outcome for hsa_status_t {
    type C = Self;

    fn into_c(self, _: &'static str) -> Self {
        self
    }

    fn after_panic() -> Self {
        HSA_STATUS_ERROR
    }
}

impl Outcome for Result<()> {
    type C = hsa_status_t;

    #[inline(always)]
    fn into_c(self, entry_point: &'static str) -> hsa_status_t {
        #[cold]
        fn noted(entry_point: &str, status: hsa_status_t) -> hsa_status_t {
            log::debug!("{entry_point} returns {status:?}");
            if status == HSA_STATUS_ERROR_NOT_INITIALIZED {
                crate::lifecycle::explain_absence(entry_point);
            }
            status
        }
        self.map_or_else(|status| noted(entry_point, status), |()| HSA_STATUS_SUCCESS)
    }

    fn after_panic() -> hsa_status_t {
        HSA_STATUS_ERROR
    }
}

/// Runs the body of an entry point.
#[inline(always)]
pub fn guard<T: Outcome>(entry_point: &'static str, body: impl FnOnce() -> T) -> T::C {
    catch_unwind(AssertUnwindSafe(|| body().into_c(entry_point)))
        .unwrap_or_else(|_| T::after_panic())
}
