//! The host's memory, clocks and environment, reached without passing through this library's own hooks.

use kfdsim_gpu::CLOCK_KHZ;
use kfdsim_machine::{PAGE, PAGE_VARIABLE, ROOT_VARIABLE};
use libc::{c_int, c_long};
use nix::time::ClockId;
use std::cell::Cell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

thread_local! {
    pub static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs simulator code. An allocator that calls `mmap` meanwhile must not re-enter the driver's locks.
pub fn inside<T>(body: impl FnOnce() -> T) -> T {
    let before = INSIDE.replace(true);
    let result = body();
    INSIDE.set(before);
    result
}

/// The launcher's folder, or `None` if the library was loaded without the launcher.
pub fn root() -> Option<&'static Path> {
    static ROOT: OnceLock<Option<PathBuf>> = OnceLock::new();
    ROOT.get_or_init(|| std::env::var_os(ROOT_VARIABLE).map(PathBuf::from))
        .as_deref()
}

pub fn errno() -> c_int {
    std::io::Error::last_os_error()
        .raw_os_error()
        .unwrap_or(libc::EIO)
}

/// The arguments of `mmap` that say where and how to map.
#[derive(Clone, Copy)]
pub struct MapRequest {
    pub address: u64,
    pub length: u64,
    pub protection: c_int,
    pub flags: c_int,
}

impl MapRequest {
    /// # Safety
    /// A fixed mapping replaces nothing that is in use.
    pub unsafe fn map(self, fd: c_int, offset: u64) -> Result<u64, c_int> {
        let [protection, flags, fd] = [self.protection, self.flags, fd].map(c_long::from);
        // SAFETY: the caller's promise.
        match unsafe {
            libc::syscall(
                libc::SYS_mmap,
                self.address,
                self.length,
                protection,
                flags,
                fd,
                offset,
            )
        } {
            -1 => Err(errno()),
            address => Ok(address as u64),
        }
    }
}

pub fn status(fd: c_int) -> Option<libc::stat> {
    // SAFETY: `stat` is plain data, and the kernel writes only to it.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::syscall(libc::SYS_fstat, c_long::from(fd), &raw mut status) == 0).then_some(status)
    }
}

/// Whether every page of a range, which starts on a page, belongs to some mapping.
pub fn is_mapped(range: &Range<u64>) -> bool {
    // SAFETY: an asynchronous `msync` does nothing but check the range.
    unsafe {
        libc::msync(
            range.start as *mut _,
            (range.end - range.start) as usize,
            libc::MS_ASYNC,
        ) == 0
    }
}

/// Whether the CPU could read, or write, the word at `address`.
///
/// Futex operations make the kernel try the access and report a fault as an error. The write is an
/// atomic addition of zero, so it cannot disturb another thread.
pub fn can_access(address: u64, write: bool) -> bool {
    let (operation, value) = match write {
        true => (
            libc::FUTEX_WAKE_OP,
            libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_LT, 0),
        ),
        false => (libc::FUTEX_CMP_REQUEUE, 0),
    };
    let word = address & !3;
    // SAFETY: neither operation changes memory, and at worst a waiter on the word wakes spuriously.
    let result = unsafe {
        libc::syscall(
            libc::SYS_futex,
            word,
            operation | libc::FUTEX_PRIVATE_FLAG,
            0,
            0usize,
            word,
            value,
        )
    };
    result >= 0 || errno() != libc::EFAULT
}

pub fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock.now().expect("Linux has this clock");
    time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
}

/// A GPU's timestamp counter. Each has its own origin, so a timestamp used without conversion shows.
pub fn gpu_clock(gpu: usize) -> u64 {
    nanoseconds(ClockId::CLOCK_BOOTTIME) / u64::from(1_000_000 / CLOCK_KHZ)
        + ((gpu as u64 + 1) << 36)
}

/// The size of the simulated host's pages. Allocators ask for it, so this must not allocate.
pub fn page() -> u64 {
    static SIZE: AtomicU64 = AtomicU64::new(0);
    if SIZE.load(Relaxed) == 0 {
        // SAFETY: `getenv` gives null or a C string.
        let asked = unsafe {
            libc::getenv(PAGE_VARIABLE.as_ptr())
                .as_ref()
                .map(|text| libc::atol(text))
        };
        SIZE.store(asked.map_or(PAGE, |size| (size as u64).max(PAGE)), Relaxed);
    }
    SIZE.load(Relaxed)
}
