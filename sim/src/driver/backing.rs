//! The pages behind VRAM, GTT, doorbells and the event page.
//!
//! All of them are extents of one sparse memfd, so an object costs no descriptor, and no memory until
//! it is touched. Extents are never reused: a stale CPU mapping cannot alias a newer object.

use crate::host::MapRequest;
use crate::machine::PAGE;
use libc::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

/// Offsets double as mmap offsets on a render node, where amdgpu's start at 4 GiB.
const FIRST_OFFSET: u64 = 1 << 32;

pub struct Store {
    file: File,
    next_offset: AtomicU64,
}

impl Store {
    pub fn new() -> io::Result<Store> {
        // SAFETY: the name is a C string, and a descriptor that comes back is ours alone.
        let file = match unsafe { libc::memfd_create(c"kfdsim-memory".as_ptr(), libc::MFD_CLOEXEC) }
        {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            fd => unsafe { File::from_raw_fd(fd) },
        };
        file.set_len(1 << 62)?;
        Ok(Store {
            file,
            next_offset: AtomicU64::new(FIRST_OFFSET),
        })
    }

    pub fn allocate(&'static self, size: u64) -> Arc<Backing> {
        let offset = self.next_offset.fetch_add(size, Relaxed);
        Arc::new(Backing {
            store: self,
            offset,
            size,
            view: OnceLock::new(),
            ever_mapped: AtomicBool::new(false),
        })
    }
}

pub struct Backing {
    store: &'static Store,
    pub offset: u64,
    pub size: u64,
    view: OnceLock<u64>,
    ever_mapped: AtomicBool,
}

impl Backing {
    /// Maps the pages from `skip` on.
    ///
    /// # Safety
    /// As for [`MapRequest::map`].
    pub unsafe fn map(&self, request: MapRequest, skip: u64) -> Result<u64, c_int> {
        self.ever_mapped.store(true, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { request.map(self.store.file.as_raw_fd(), self.offset + skip) }
    }

    /// The address of the simulator's own mapping, which lasts as long as `self`.
    pub fn view(&self) -> u64 {
        *self.view.get_or_init(|| {
            let protection = libc::PROT_READ | libc::PROT_WRITE;
            let request = MapRequest {
                address: 0,
                length: self.size,
                protection,
                flags: libc::MAP_SHARED,
            };
            // SAFETY: the mapping is not fixed.
            let view = unsafe { self.map(request, 0) }.expect("kfdsim cannot map GPU memory");
            // A core dump would otherwise fill in every untouched page.
            // SAFETY: the range is the mapping just made.
            unsafe { libc::madvise(view as *mut _, self.size as usize, libc::MADV_DONTDUMP) };
            view
        })
    }

    /// The 8-byte slot of that number.
    pub fn slot(&self, index: u32) -> &AtomicU64 {
        assert!(u64::from(index) * 8 < self.size && self.size.is_multiple_of(PAGE));
        // SAFETY: the slot is aligned and inside the view, which outlives the borrow.
        unsafe { AtomicU64::from_ptr((self.view() as *mut u64).add(index as usize)) }
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if let Some(&view) = self.view.get() {
            // SAFETY: the view is ours, and whoever used it held a reference to `self`.
            unsafe { libc::syscall(libc::SYS_munmap, view, self.size) };
        }
        if *self.ever_mapped.get_mut() {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: the call takes no pointer.
            unsafe {
                libc::fallocate(
                    self.store.file.as_raw_fd(),
                    mode,
                    self.offset as i64,
                    self.size as i64,
                )
            };
        }
    }
}
