//! The log of the runtime's own packets, which `hsa_amd_enable_logging` turns on.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::logging;
use crate::thunk::lock;

static FLAGS: AtomicU64 = AtomicU64::new(0);
/// The address of the client's `FILE`, or zero for standard error.
static FILE: Mutex<usize> = Mutex::new(0);

/// # Safety
/// `file` is null, or `flags` is zero, or it stays open until the next call or the runtime's shutdown.
pub unsafe fn start(flags: u64, file: *mut libc::FILE) {
    *lock(&FILE) = if flags == 0 { 0 } else { file as usize };
    FLAGS.store(flags, Relaxed);
}

pub fn stop() {
    // SAFETY: there is no file.
    unsafe { start(0, std::ptr::null_mut()) };
}

/// Logs the words that were submitted at `position` in the ring at `ring`.
#[inline]
pub fn submitted(flag: hsa_amd_log_flag_t, ring: usize, position: u64, words: &[u32]) {
    if FLAGS.load(Relaxed) >> flag.0 & 1 != 0 {
        write(flag, ring, position, words);
    }
}

#[cold]
fn write(flag: hsa_amd_log_flag_t, ring: usize, position: u64, words: &[u32]) {
    let kind = if flag == HSA_AMD_LOG_FLAG_SDMA {
        "SDMA"
    } else {
        "AQL"
    };
    let words: String = words.iter().map(|word| format!(" {word:08x}")).collect();
    let line = format!("rocr: {kind} HWq={ring:#x} at {position}:{words}\n");
    let file = lock(&FILE);
    if *file == 0 {
        return logging::print_verbatim(format_args!("{}", line.trim_end()));
    }
    // SAFETY: the promise made to `start`, which cannot return while the lock is held.
    unsafe {
        libc::fwrite(line.as_ptr().cast(), 1, line.len(), *file as *mut _);
        libc::fflush(*file as *mut _);
    }
}
