//! From failures to statuses.

use crate::abi::kmt::*;
use crate::api::boundary::Outcome;
use crate::thunk;

pub type Result<T> = std::result::Result<T, HSAKMT_STATUS>;
/// What each entry point returns.
pub type Done = Result<()>;

pub const INVALID: HSAKMT_STATUS = HSAKMT_STATUS_INVALID_PARAMETER;

impl Outcome for Done {
    type C = HSAKMT_STATUS;

    fn into_c(self, entry_point: &'static str) -> HSAKMT_STATUS {
        self.inspect_err(|status| log::debug!("{entry_point} returns {status:?}"))
            .err()
            .unwrap_or(HSAKMT_STATUS_SUCCESS)
    }

    fn after_panic() -> HSAKMT_STATUS {
        HSAKMT_STATUS_ERROR
    }
}

/// At this level programs try what the kernel may refuse, so a refusal is no warning.
impl From<thunk::Error> for HSAKMT_STATUS {
    fn from(error: thunk::Error) -> Self {
        log::info!("{error}");
        HSAKMT_STATUS_ERROR
    }
}

/// Converts the failure of a call that has statuses of its own for some error numbers.
pub fn by_errno(known: &[(i32, HSAKMT_STATUS)]) -> impl Fn(thunk::Error) -> HSAKMT_STATUS {
    move |error| {
        let found = known.iter().find(|row| Some(row.0) == error.errno());
        found.map_or(error.into(), |row| row.1)
    }
}
