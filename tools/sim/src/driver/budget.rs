//! Each GPU's VRAM, as one budget for all of the machine's processes.
//!
//! The book is a file that every process maps. A process has a row there for the memory that it alone
//! holds, and a hold for each shared object, which counts once however many hold it. A lock on the row's
//! byte of the file lasts as long as the mapping, so it ends at `exit` and `exec`, and not at `close`.
//!
//! The totals may be too high, since the dead do not report. They are made exact only when that
//! matters, so an allocation that fits makes no system call.

use super::backing::{Whereabouts, is_locked, lock};
use crate::host::MapRequest;
use kfdsim_machine::MAX_GPUS;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// The granule in which the kernel counts VRAM as available.
pub const GRANULE: u64 = 2 << 20;
const MAX_PROCESSES: usize = 1024;
const MAX_HOLDS: usize = 1 << 16;
/// Holds that have ended unseen are looked for each time that the list has grown by this many.
const SWEEP_EVERY: usize = 1024;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub bytes: u64,
    /// With each object rounded up.
    pub granules: u64,
}

impl Usage {
    fn change(&mut self, size: u64, by: fn(u64, u64) -> u64) {
        self.bytes = by(self.bytes, size);
        self.granules = by(self.granules, size.div_ceil(GRANULE));
    }
}

type Row = [Usage; MAX_GPUS];
const EMPTY: Row = [Usage {
    bytes: 0,
    granules: 0,
}; MAX_GPUS];

#[derive(Clone, Copy)]
struct Hold {
    place: Whereabouts,
    row: usize,
    gpu: usize,
    /// The process has no handle left, and the pages last while a descriptor or mapping has them.
    lingering: bool,
}

/// All zeros is an empty book.
#[repr(C)]
struct Book {
    row_count: usize,
    hold_count: usize,
    shared: Row,
    rows: [Row; MAX_PROCESSES],
    holds: [Hold; MAX_HOLDS],
}

#[repr(C)]
struct Mapped {
    mutex: libc::pthread_mutex_t,
    book: Book,
}

impl Book {
    fn usage(&self, gpu: usize) -> Usage {
        let rows = self.rows[..self.row_count].iter();
        rows.fold(self.shared[gpu], |sum, row| Usage {
            bytes: sum.bytes + row[gpu].bytes,
            granules: sum.granules + row[gpu].granules,
        })
    }

    fn remove_hold(&mut self, index: usize) {
        self.holds[index] = self.holds[self.hold_count - 1];
        self.hold_count -= 1;
    }

    fn retain_holds(&mut self, mut keep: impl FnMut(&Hold) -> bool) {
        for index in (0..self.hold_count).rev() {
            if !keep(&self.holds[index]) {
                self.remove_hold(index);
            }
        }
    }

    fn clear_row(&mut self, row: usize) {
        self.rows[row] = EMPTY;
        self.retain_holds(|hold| hold.row != row);
    }
}

struct Locked(*mut Mapped);

impl Deref for Locked {
    type Target = Book;

    fn deref(&self) -> &Book {
        // SAFETY: the mapping is never removed, and the mutex is held.
        unsafe { &(*self.0).book }
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Book {
        // SAFETY: the mapping is never removed, and the mutex is held.
        unsafe { &mut (*self.0).book }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(&raw mut (*self.0).mutex) };
    }
}

fn byte(row: usize) -> Range<u64> {
    row as u64..row as u64 + 1
}

pub struct Budget {
    path: PathBuf,
    mapped: u64,
    row: usize,
}

impl Budget {
    pub fn join(path: &Path) -> io::Result<Budget> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).open(path)?;
        let length = size_of::<Mapped>() as u64;
        let request = MapRequest {
            address: 0,
            length,
            protection: libc::PROT_READ | libc::PROT_WRITE,
            flags: libc::MAP_SHARED,
        };
        // SAFETY: the mapping is not fixed.
        let mapped = unsafe { request.map(file.as_raw_fd(), 0) };
        let mapped = mapped.map_err(io::Error::from_raw_os_error)?;
        // SAFETY: the range is the mapping just made. A child that had it would keep the row alive.
        unsafe { libc::syscall(libc::SYS_madvise, mapped, length, libc::MADV_DONTFORK) };
        file.lock()?;
        if file.metadata()?.len() == 0 {
            file.set_len(length)?;
            // SAFETY: the mutex starts the mapping, and the file's lock keeps other processes from it.
            unsafe {
                let mut attributes = std::mem::zeroed();
                libc::pthread_mutexattr_init(&mut attributes);
                libc::pthread_mutexattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
                libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
                libc::pthread_mutex_init(mapped as *mut _, &attributes);
            }
        }
        file.unlock()?;
        let row = (0..MAX_PROCESSES).find(|&row| lock(&file, libc::F_WRLCK, &byte(row)));
        let budget = Budget {
            path: path.to_owned(),
            mapped,
            row: row.ok_or_else(|| io::Error::other("too many processes use the GPUs"))?,
        };
        let mut book = budget.book();
        book.clear_row(budget.row);
        book.row_count = book.row_count.max(budget.row + 1);
        Ok(budget)
    }

    fn book(&self) -> Locked {
        let mapped = self.mapped as *mut Mapped;
        // SAFETY: `join` set the mutex up. What a dead holder left half done is in its own row and holds.
        unsafe {
            if libc::pthread_mutex_lock(&raw mut (*mapped).mutex) == libc::EOWNERDEAD {
                libc::pthread_mutex_consistent(&raw mut (*mapped).mutex);
            }
        }
        Locked(mapped)
    }

    /// Makes the totals exact.
    fn sweep(&self, book: &mut Book) {
        if book.row_count > 1
            && let Ok(file) = File::open(&self.path)
        {
            (0..book.row_count)
                .filter(|&row| !is_locked(&file, &byte(row)))
                .for_each(|row| book.clear_row(row));
        }
        let mut lingering = HashSet::new();
        book.retain_holds(|hold| {
            !hold.lingering
                || (lingering.insert((hold.row, hold.place.identity())) && hold.place.is_in_use())
        });
        let (mut shared, mut seen) = (EMPTY, HashSet::new());
        for hold in &book.holds[..book.hold_count] {
            if seen.insert(hold.place.identity()) {
                shared[hold.gpu].change(hold.place.size(), u64::wrapping_add);
            }
        }
        book.shared = shared;
    }

    pub fn usage(&self, gpu: usize) -> Usage {
        let mut book = self.book();
        self.sweep(&mut book);
        book.usage(gpu)
    }

    /// Charges for a new object, unless that would take the GPU's total past `limit`.
    pub fn charge(&'static self, gpu: usize, size: u64, limit: u64) -> Option<Charge> {
        let mut book = self.book();
        let fits = |book: &Book| book.usage(gpu).bytes + size <= limit;
        if !fits(&book) {
            self.sweep(&mut book);
        }
        fits(&book).then(|| self.private(&mut book, gpu, size))
    }

    /// Keeps the charge for an object that was shared with this process.
    pub fn hold(&'static self, gpu: usize, place: Whereabouts) -> Charge {
        let mut book = self.book();
        let mut charge = self.private(&mut book, gpu, place.size());
        charge.move_to_holds(&mut book, place);
        charge
    }

    fn private(&'static self, book: &mut Book, gpu: usize, size: u64) -> Charge {
        book.rows[self.row][gpu].change(size, u64::wrapping_add);
        Charge {
            budget: self,
            gpu,
            size,
            place: None,
        }
    }
}

/// This process's claim on the VRAM of one object.
pub struct Charge {
    budget: &'static Budget,
    gpu: usize,
    size: u64,
    place: Option<Whereabouts>,
}

impl Charge {
    /// Lets the charge outlast this process's use of the object.
    pub fn share(&mut self, place: Whereabouts) {
        self.move_to_holds(&mut self.budget.book(), place);
    }

    fn move_to_holds(&mut self, book: &mut Book, place: Whereabouts) {
        if (book.hold_count + 1).is_multiple_of(SWEEP_EVERY) || book.hold_count == MAX_HOLDS {
            self.budget.sweep(book);
        }
        let (row, gpu, index) = (self.budget.row, self.gpu, book.hold_count);
        // With no room in the list, each holder pays for the object.
        let Some(slot) = book.holds.get_mut(index) else {
            return;
        };
        *slot = Hold {
            place,
            row,
            gpu,
            lingering: false,
        };
        book.hold_count += 1;
        book.shared[gpu].change(self.size, u64::wrapping_add);
        book.rows[row][gpu].change(self.size, u64::wrapping_sub);
        self.place = Some(place);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let (mut book, row) = (self.budget.book(), self.budget.row);
        let Some(place) = self.place else {
            return book.rows[row][self.gpu].change(self.size, u64::wrapping_sub);
        };
        let is_own = |hold: &Hold| {
            hold.row == row && !hold.lingering && hold.place.identity() == place.identity()
        };
        if let Some(index) = book.holds[..book.hold_count].iter().rposition(is_own) {
            book.holds[index].lingering = true;
        }
    }
}
