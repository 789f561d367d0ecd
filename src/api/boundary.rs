//! The boundary between C callers and Rust: no panic crosses it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::*;

/// What the body of an entry point returns, and how C sees it.
pub trait Outcome {
    type C;

    fn into_c(self, entry_point: &'static str) -> Self::C;

    /// What the caller gets when the body panics.
    fn after_panic() -> Self::C;
}

impl Outcome for hsa_status_t {
    type C = Self;

    fn into_c(self, _: &'static str) -> Self {
        self
    }

    fn after_panic() -> Self {
        HSA_STATUS_ERROR
    }
}

/// Runs the body of an entry point.
#[inline(always)]
pub fn guard<T: Outcome>(entry_point: &'static str, body: impl FnOnce() -> T) -> T::C {
    catch_unwind(AssertUnwindSafe(|| body().into_c(entry_point)))
        .unwrap_or_else(|_| T::after_panic())
}

/// The result of an entry point that is not implemented.
pub fn pending(entry_point: &'static str) -> hsa_status_t {
    eprintln!("rocr: {entry_point} is not implemented");
    HSA_STATUS_ERROR_NOT_SUPPORTED
}
