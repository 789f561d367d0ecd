//! The pages behind VRAM, GTT, doorbells and the event page.
//!
//! All of a process's are extents of one sparse memfd, so an object costs no descriptor, and no memory
//! until it is touched. Extents are never reused: a stale CPU mapping cannot alias a newer object.
//!
//! A dma-buf is a new open of that file with a read lock on one extent. The lock says which extent it
//! is, and lasts as long as any descriptor or mapping of that open, in any process. Each process that
//! uses a shared extent locks it too, and the one that finds no other lock frees the pages.

use crate::host::{self, MapRequest};
use kfdsim_machine::PAGE;
use libc::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The size of every store, by which a dma-buf is recognised.
pub const STORE_BYTES: i64 = (1 << 62) + 0x51b_000;

pub struct Store {
    file: File,
    /// The same in every process that has the file open.
    pub identity: u64,
    /// It is a client's memfd, from `udmabuf`. The client owns the pages, and they have no label.
    pub foreign: bool,
}

/// Frees pages of a file, which then read as zeros.
fn punch(file: &File, position: u64, length: u64) -> bool {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: the call takes no pointer.
    unsafe { libc::fallocate(file.as_raw_fd(), mode, position as i64, length as i64) == 0 }
}

fn reopen(fd: c_int) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/self/fd/{fd}"))
}

fn lock_request(kind: c_int, range: &Range<u64>) -> libc::flock {
    libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start as i64,
        l_len: (range.end - range.start) as i64,
        l_pid: 0,
    }
}

pub fn lock(file: &File, kind: c_int, range: &Range<u64>) -> bool {
    // SAFETY: the call only reads the request.
    unsafe {
        libc::fcntl(
            file.as_raw_fd(),
            libc::F_OFD_SETLK,
            &lock_request(kind, range),
        ) == 0
    }
}

/// Whether another open of the file has a lock in `range`.
pub fn is_locked(file: &File, range: &Range<u64>) -> bool {
    let mut request = lock_request(libc::F_WRLCK, range);
    // SAFETY: the call writes only to `request`.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut request) };
    c_int::from(request.l_type) != libc::F_UNLCK
}

/// A dma-buf for one extent of the file that `fd` is an open of.
pub fn open_extent(fd: c_int, extent: &Range<u64>) -> Result<File, c_int> {
    let file = reopen(fd).map_err(|error| error.raw_os_error().unwrap_or(libc::EIO))?;
    lock(&file, libc::F_RDLCK, extent)
        .then_some(file)
        .ok_or(libc::ENOMEM)
}

/// Whether `fd` is a memfd that cannot shrink and can be written.
pub fn is_sealed(fd: c_int) -> bool {
    // SAFETY: the call takes no pointer.
    let seals = unsafe { libc::fcntl(fd, libc::F_GET_SEALS) };
    seals >= 0 && seals & (libc::F_SEAL_SHRINK | libc::F_SEAL_WRITE) == libc::F_SEAL_SHRINK
}

impl Store {
    pub fn new() -> io::Result<Arc<Store>> {
        // SAFETY: the name is a C string.
        let file = match unsafe { libc::memfd_create(c"kfdsim-memory".as_ptr(), libc::MFD_CLOEXEC) }
        {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and ours alone.
            fd => unsafe { File::from_raw_fd(fd) },
        };
        file.set_len(STORE_BYTES as u64)?;
        Ok(Arc::new(Store {
            identity: file.metadata()?.ino(),
            foreign: false,
            file,
        }))
    }

    /// Another process's store, through one of its dma-bufs.
    pub fn of(fd: c_int, dmabuf: &Dmabuf) -> io::Result<Arc<Store>> {
        Ok(Arc::new(Store {
            file: reopen(fd)?,
            identity: dmabuf.store,
            foreign: is_sealed(fd),
        }))
    }
}

/// The extent that a dma-buf descriptor stands for.
pub struct Dmabuf {
    pub store: u64,
    pub position: u64,
    pub size: u64,
}

impl Dmabuf {
    pub fn of(fd: c_int) -> Option<Dmabuf> {
        let status =
            host::status(fd).filter(|status| status.st_size == STORE_BYTES || is_sealed(fd))?;
        let description =
            crate::host::inside(|| std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}")))
                .ok()?;
        let mut numbers = description
            .lines()
            .find(|line| line.starts_with("lock:"))?
            .rsplit(' ')
            .map(str::parse::<u64>);
        let (last, position) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Dmabuf {
            store: status.st_ino,
            position,
            size: last + 1 - position,
        })
    }
}

/// How another process finds shared pages, for as long as this one has them.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Whereabouts {
    pid: u32,
    fd: c_int,
    store: u64,
    extent: [u64; 2],
}

impl Whereabouts {
    fn extent(&self) -> Range<u64> {
        self.extent[0]..self.extent[1]
    }

    /// As [`Backing::identity`].
    pub fn identity(&self) -> (u64, u64) {
        (self.store, self.extent[0])
    }

    pub fn size(&self) -> u64 {
        self.extent[1] - self.extent[0]
    }

    fn open(&self) -> Option<File> {
        let path = format!("/proc/{}/fd/{}", self.pid, self.fd);
        // The process may have ended, and its id passed to another.
        let status = std::fs::metadata(&path).ok()?;
        ((status.ino(), status.len()) == (self.store, STORE_BYTES as u64)).then_some(())?;
        File::options().read(true).write(true).open(path).ok()
    }

    /// Whether any process has a handle, a descriptor or a mapping of the pages.
    pub fn is_in_use(&self) -> bool {
        self.open()
            .is_some_and(|file| is_locked(&file, &self.extent()))
    }
}

pub struct Backing {
    store: Arc<Store>,
    /// Where the pages are in the store. The page before them holds a label, once they are shared.
    position: u64,
    /// The offset at which a render node maps them, which is unique in this process.
    pub offset: u64,
    pub size: u64,
    view: OnceLock<u64>,
    ever_mapped: AtomicBool,
    shared: AtomicBool,
}

impl Backing {
    /// Zeroes whole pages at no cost in memory, and says whether that worked.
    pub fn punch(&self, skip: u64, length: u64) -> bool {
        punch(&self.store.file, self.position + skip, length)
    }

    pub fn new(store: Arc<Store>, position: u64, offset: u64, size: u64) -> Arc<Backing> {
        let [ever_mapped, shared] = [false; 2].map(AtomicBool::new);
        Arc::new(Backing {
            store,
            position,
            offset,
            size,
            view: OnceLock::new(),
            ever_mapped,
            shared,
        })
    }

    fn extent(&self) -> Range<u64> {
        self.position..self.position + self.size
    }

    /// What names these pages in every process.
    pub fn identity(&self) -> (u64, u64) {
        (self.store.identity, self.position)
    }

    /// Makes this process one of the extent's users. Gives `true` the first time.
    pub fn share(&self) -> bool {
        lock(&self.store.file, libc::F_RDLCK, &self.extent()) && !self.shared.swap(true, Relaxed)
    }

    /// Undoes [`Backing::share`] at once, where dropping would wait for idle queues to forget the pages.
    pub fn let_go(&self) {
        if self.shared.load(Relaxed) {
            lock(&self.store.file, libc::F_UNLCK, &self.extent());
        }
    }

    pub fn export(&self) -> Result<File, c_int> {
        open_extent(self.store.file.as_raw_fd(), &self.extent())
    }

    pub fn is_foreign(&self) -> bool {
        self.store.foreign
    }

    pub fn whereabouts(&self) -> Whereabouts {
        Whereabouts {
            pid: std::process::id(),
            fd: self.store.file.as_raw_fd(),
            store: self.store.identity,
            extent: [self.position, self.position + self.size],
        }
    }

    /// As [`Backing::export`], of another process's pages.
    pub fn export_from(place: &Whereabouts) -> Option<File> {
        let file = place.open()?;
        lock(&file, libc::F_RDLCK, &place.extent()).then_some(file)
    }

    pub fn label<T: FromBytes + IntoBytes>(&self) -> T {
        let mut label = T::new_zeroed();
        if self.is_foreign() {
            return label;
        }
        self.store
            .file
            .read_exact_at(label.as_mut_bytes(), self.position - PAGE)
            .expect("kfdsim cannot read GPU memory");
        label
    }

    pub fn set_label(&self, label: &(impl IntoBytes + Immutable)) {
        self.store
            .file
            .write_all_at(label.as_bytes(), self.position - PAGE)
            .expect("kfdsim cannot write GPU memory");
    }

    /// Maps the pages from `skip` on. A mapping of shared pages keeps them, as the kernel's would.
    ///
    /// # Safety
    /// As for [`MapRequest::map`].
    pub unsafe fn map(&self, request: MapRequest, skip: u64) -> Result<u64, c_int> {
        let holder = self
            .shared
            .load(Relaxed)
            .then(|| self.export().ok())
            .flatten();
        // SAFETY: the caller's promise.
        unsafe { self.map_through(holder.as_ref().unwrap_or(&self.store.file), request, skip) }
    }

    /// # Safety
    /// As for [`MapRequest::map`].
    unsafe fn map_through(
        &self,
        file: &File,
        request: MapRequest,
        skip: u64,
    ) -> Result<u64, c_int> {
        self.ever_mapped.store(true, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { request.map(file.as_raw_fd(), self.position + skip) }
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
            let view = unsafe { self.map_through(&self.store.file, request, 0) };
            let view = view.expect("kfdsim cannot map GPU memory");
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
            if let Some(checker) = super::Process::existing().and_then(|it| it.checker.as_ref()) {
                checker.forget_pages(view..view + self.size);
            }
            // SAFETY: the view is ours, and whoever used it held a reference to `self`.
            unsafe { libc::syscall(libc::SYS_munmap, view, self.size) };
        }
        if self.is_foreign() {
            return;
        }
        let (file, extent, shared) = (&self.store.file, self.extent(), self.shared.load(Relaxed));
        if if shared {
            lock(file, libc::F_WRLCK, &extent)
        } else {
            self.ever_mapped.load(Relaxed)
        } {
            punch(file, extent.start - PAGE, self.size + PAGE);
        }
        if shared {
            lock(file, libc::F_UNLCK, &extent);
        }
    }
}
