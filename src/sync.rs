//! What the code that threads race in takes from the standard library.
//!
//! `checks/model/` builds that same code against loom, by replacing this module.

pub use std::hint::spin_loop;
pub use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, compiler_fence, fence,
};
pub use std::sync::{Arc, Condvar, Mutex, MutexGuard};
pub use std::thread::sleep;

pub use std::time::Instant;

/// A signal's stores go without a fence after this many, which save more than the barrier that follows.
pub const STORES_PER_BARRIER: u32 = 4096;

/// A spin reads the clock this seldom, since that takes longer than a look and a change would wait for it.
pub const LOOKS_PER_CLOCK_READ: u32 = 16;

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Says whether this process may call [`fence_all_threads`].
pub fn allow_barriers() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// Has each thread of the process run a full fence, and says whether it has.
pub fn fence_all_threads() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}
