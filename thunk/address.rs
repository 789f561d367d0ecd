//! Ranges of the process's address space. A GPU sees a buffer at the same address as the CPU.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use libc::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE, PROT_READ,
    PROT_WRITE,
};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::arena::Lease;
use super::error::persistently;
use super::relief::relieving;
use super::{Error, Result, lock};

pub const HUGE_PAGE: usize = 2 << 20;
const UNBACKED: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

#[inline]
pub fn page_size() -> usize {
    // A lock here could be inherited by a forked child.
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    if SIZE.load(Relaxed) == 0 {
        // SAFETY: sysconf only reads a constant of the process.
        SIZE.store(
            unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize,
            Relaxed,
        );
    }
    SIZE.load(Relaxed)
}

fn protection(cpu_access: bool) -> i32 {
    if cpu_access {
        PROT_READ | PROT_WRITE
    } else {
        PROT_NONE
    }
}

/// The limit that `ulimit -v` sets on the process's addresses, if there is one.
pub fn address_limit() -> Option<usize> {
    let (limit, _) = getrlimit(Resource::RLIMIT_AS).ok()?;
    (limit != RLIM_INFINITY).then_some(limit as usize)
}

/// Addresses that nothing else in the process will be given.
pub struct Reservation {
    start: usize,
    len: usize,
    /// The larger reservation that gets these addresses back.
    parent: Option<Arc<Reservation>>,
    lease: Option<Lease>,
}

impl Reservation {
    /// Reserves `len` bytes at a multiple of `alignment`, with `guard` unused bytes on each side.
    pub fn new(len: usize, alignment: usize, guard: usize) -> Result<Self> {
        Self::anywhere(len, alignment, guard, PROT_NONE)
    }

    /// Memory like any other of the process, which a child inherits.
    pub fn of_ordinary_pages(len: usize, alignment: usize) -> Result<Self> {
        Self::anywhere(len, alignment, 0, PROT_READ | PROT_WRITE).inspect(Self::ask_for_huge_pages)
    }

    fn anywhere(len: usize, alignment: usize, guard: usize, protection: i32) -> Result<Self> {
        // Rounding keeps the range's end, like its start, out of a neighbour's page tables.
        let padded = len
            .checked_next_multiple_of(alignment)
            .unwrap_or(usize::MAX)
            .saturating_add(alignment - page_size())
            .saturating_add(guard.saturating_mul(2));
        let outer = relieving(|| {
            // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
            match unsafe { libc::mmap(std::ptr::null_mut(), padded, protection, UNBACKED, -1, 0) } {
                libc::MAP_FAILED => Err(Error::last_mapping(padded)),
                outer => Ok(outer as usize),
            }
        })?;
        let start = (outer + guard).next_multiple_of(alignment);
        let owned = |start, end: usize| Self {
            start,
            len: end - start,
            parent: None,
            lease: None,
        };
        drop((owned(outer, start), owned(start + len, outer + padded)));
        Ok(owned(start, start + len))
    }

    /// Reserves `len` bytes at `start`, if they are free.
    pub fn at(start: usize, len: usize) -> Result<Self> {
        // SAFETY: the kernel fails the call rather than replace anything.
        let mapped = unsafe {
            libc::mmap(
                start as _,
                len,
                PROT_NONE,
                UNBACKED | libc::MAP_FIXED_NOREPLACE,
                -1,
                0,
            )
        };
        if mapped == libc::MAP_FAILED {
            return Err(Error::last("mmap"));
        }
        Ok(Self {
            start: mapped as usize,
            len,
            parent: None,
            lease: None,
        })
    }

    /// Lends out a range that the caller has not lent to anyone else.
    pub fn lend(self: &Arc<Self>, offset: usize, len: usize) -> Self {
        assert!(offset + len <= self.len);
        Self {
            start: self.start + offset,
            len,
            parent: Some(self.clone()),
            lease: None,
        }
    }

    pub(super) fn under(mut self, lease: Lease) -> Self {
        self.lease = Some(lease);
        self
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    fn replace(&self, protection: i32, flags: i32, file: RawFd, offset: u64) -> Result<()> {
        // SAFETY: the range is this reservation's own, and nothing refers to its old contents.
        let mapped = unsafe {
            libc::mmap(
                self.start as _,
                self.len,
                protection,
                flags | MAP_FIXED,
                file,
                offset as _,
            )
        };
        if mapped == libc::MAP_FAILED {
            Err(Error::last("mmap"))
        } else {
            Ok(())
        }
    }

    fn advise(&self, advice: i32) {
        // SAFETY: none of the advice given here changes the contents of the range.
        unsafe { libc::madvise(self.start as _, self.len, advice) };
    }

    fn ask_for_huge_pages(&self) {
        if self.len >= HUGE_PAGE {
            self.advise(libc::MADV_HUGEPAGE);
        }
    }

    /// Makes the range as [`Self::of_ordinary_pages`] would have.
    pub fn back_with_ordinary_pages(&self) -> Result<()> {
        self.replace(PROT_READ | PROT_WRITE, UNBACKED, -1, 0)?;
        self.ask_for_huge_pages();
        Ok(())
    }

    fn back_with_zeros(&self) -> Result<()> {
        relieving(|| self.replace(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
    }

    /// Backs the range with zeroed pages that a child does not get, of which few will be touched.
    pub(super) fn back_with_sparse_pages(&self) -> Result<()> {
        self.back_with_zeros()?;
        // Copy-on-write after a fork would move the pages, which stops every queue of the process.
        self.advise(libc::MADV_DONTFORK);
        Ok(())
    }

    /// Backs the range with zeroed pages, on `numa_node` where the kernel allows it. A forked child
    /// gets a copy, as it does with stock.
    pub(super) fn back_with_pages(&self, numa_node: Option<u32>) -> Result<()> {
        self.back_with_zeros()?;
        self.place(numa_node);
        Ok(())
    }

    /// Undoes any `mprotect` of whole pages of the range. It costs the GPUs nothing if there was none.
    pub(super) fn restore_protection(&self, pages: Range<usize>, cpu_access: bool) -> Result<()> {
        assert!(self.start <= pages.start && pages.end <= self.start + self.len);
        // SAFETY: the pages are this reservation's own, and get the protection that it gave them.
        match unsafe { libc::mprotect(pages.start as _, pages.len(), protection(cpu_access)) } {
            0 => Ok(()),
            _ => Err(Error::last("mprotect")),
        }
    }

    /// Says where pages that have yet to be touched should come from.
    pub(super) fn place(&self, numa_node: Option<u32>) {
        if let Some(node) = numa_node {
            self.prefer_node(node as usize);
        }
        self.ask_for_huge_pages();
    }

    /// Whether the page in the middle is in memory.
    pub(super) fn seems_resident(&self) -> bool {
        let (middle, mut state) = ((self.start + self.len / 2) & !(page_size() - 1), [0u8]);
        // SAFETY: the kernel writes a byte for each of its pages in the range.
        unsafe { libc::mincore(middle as _, 1, state.as_mut_ptr()) };
        state[0] & 1 == 1
    }

    /// Faults all the pages in at once, which costs less than a fault for each.
    pub(super) fn populate(&self) {
        self.advise(libc::MADV_POPULATE_WRITE);
    }

    /// A container may refuse this, which costs only speed.
    fn prefer_node(&self, node: usize) {
        let mut mask = vec![0u64; node / 64 + 1];
        mask[node / 64] = 1 << (node % 64);
        let mode = libc::MPOL_PREFERRED | libc::MPOL_F_STATIC_NODES;
        // SAFETY: the kernel reads one bit fewer than the count given, which is the whole mask.
        let result = unsafe {
            libc::syscall(
                libc::SYS_mbind,
                self.start,
                self.len,
                mode,
                mask.as_ptr(),
                mask.len() * 64 + 1,
                0,
            )
        };
        if result != 0 {
            log::info!(
                "{}; memory may land on another NUMA node",
                Error::last("mbind")
            );
        }
    }

    /// Backs the range with an object of the driver. Debuggers read it even where the CPU may not.
    pub(super) fn back_with_file(&self, file: RawFd, offset: u64, cpu_access: bool) -> Result<()> {
        self.back_with_shared(file, offset, protection(cpu_access))
    }

    pub(super) fn back_with_shared(&self, file: RawFd, offset: u64, protection: i32) -> Result<()> {
        self.replace(protection, MAP_SHARED, file, offset)?;
        self.advise(libc::MADV_DONTFORK);
        Ok(())
    }

    /// Keeps the addresses for good, because a GPU may still use them.
    pub(super) fn abandon(&mut self) {
        self.len = 0;
        std::mem::forget((self.parent.take(), self.lease.take()));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.parent.is_some() {
            if let Err(error) = persistently(|| self.replace(PROT_NONE, UNBACKED, -1, 0)) {
                log::warn!("{error}; memory at {:#x} stays allocated", self.start);
            }
        } else if self.len > 0 {
            // SAFETY: the range is this reservation's own, and its borrowers are gone.
            unsafe { libc::munmap(self.start as _, self.len) };
        }
    }
}

/// The addresses of the last buffer to be freed, until anything else is reserved. Its guard gaps are
/// still there, so taking them again needs one system call instead of three.
#[derive(Default)]
pub(super) struct Vacated(Mutex<(usize, usize)>);

impl Vacated {
    pub fn note(&self, range: &Reservation) {
        if range.parent.is_none() {
            *lock(&self.0) = (range.start, range.len);
        }
    }

    pub fn reuse(&self, len: usize, alignment: usize) -> Option<Reservation> {
        let (start, room) = std::mem::take(&mut *lock(&self.0));
        (len <= room && start.is_multiple_of(alignment))
            .then(|| Reservation::at(start, len).ok())?
    }
}
