//! Emptying the runtime's caches when the kernel is short of memory or addresses.

use std::sync::{Mutex, Weak};

use super::{ProcessLocal, Result, lock};

/// Whatever keeps freed memory from the kernel. It may be called under any lock that is held across
/// an allocation.
pub trait Reserves: Send + Sync {
    /// Has given all of it back when this returns, and keeps no more until told to resume.
    fn stop_caching(&self);
    fn resume_caching(&self);
}

static RESERVES: ProcessLocal<Mutex<Option<Weak<dyn Reserves>>>> = ProcessLocal::new();

pub fn draw_on(reserves: Weak<dyn Reserves>) {
    *lock(RESERVES.get()) = Some(reserves);
}

/// Makes `attempt` once more, with nothing cached, if it fails for lack of memory.
pub(super) fn relieving<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    attempt().or_else(|error| {
        let reserves = lock(RESERVES.get()).as_ref().and_then(Weak::upgrade);
        let Some(reserves) = reserves.filter(|_| error.errno() == Some(libc::ENOMEM)) else {
            return Err(error);
        };
        reserves.stop_caching();
        let result = attempt();
        reserves.resume_caching();
        result
    })
}
