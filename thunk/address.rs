//! Ranges of the process's address space. A GPU sees a buffer at the same address as the CPU.

use std::collections::BTreeMap;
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

#[repr(i32)]
enum Advice {
    HugePages = libc::MADV_HUGEPAGE,
    DontFork = libc::MADV_DONTFORK,
    Populate = libc::MADV_POPULATE_WRITE,
}

/// Addresses that nothing else in the process will be given.
pub struct Reservation {
    start: usize,
    len: usize,
    /// What the CPU may do with them. It changes only under an exclusive borrow.
    protection: i32,
    /// The region that gets them back.
    parent: Option<Arc<Region>>,
    lease: Option<Lease>,
}

/// Addresses that are lent out in parts, each to one borrower at a time.
pub struct Region {
    range: Reservation,
    /// The length of each part that is out, by its offset.
    lent: Mutex<BTreeMap<usize, usize>>,
}

impl Region {
    pub fn new(range: Reservation) -> Arc<Self> {
        Arc::new(Self {
            range,
            lent: Mutex::default(),
        })
    }

    pub fn start(&self) -> usize {
        self.range.start
    }

    pub fn len(&self) -> usize {
        self.range.len
    }

    pub fn has_loans(&self) -> bool {
        !lock(&self.lent).is_empty()
    }

    /// Lets the kernel drop the whole pages within `range`, unless they are written first.
    ///
    /// # Safety
    /// Nothing may rely on their contents.
    pub unsafe fn discard(&self, range: Range<usize>) {
        assert!(self.start() <= range.start && range.end <= self.start() + self.len());
        let pages = range.start.next_multiple_of(page_size())..range.end & !(page_size() - 1);
        // SAFETY: the caller's promise. A refusal leaves the pages as they are, which is allowed.
        unsafe { libc::madvise(pages.start as _, pages.len(), libc::MADV_FREE) };
    }

    /// Lends `len` bytes from `offset` on, if they are whole pages of the region that no one else has.
    pub fn lend(self: &Arc<Self>, offset: usize, len: usize) -> Result<Reservation> {
        let (mut lent, end) = (lock(&self.lent), offset.saturating_add(len));
        let before = lent.range(..end).next_back();
        let is_free = before.is_none_or(|(start, len)| start + len <= offset);
        let is_whole = len > 0 && (offset | len).is_multiple_of(page_size());
        if !(is_free && is_whole && end <= self.len()) {
            return Err(Error::Call {
                call: "lending addresses",
                source: std::io::ErrorKind::AddrInUse.into(),
            });
        }
        lent.insert(offset, len);
        let mut part = Reservation::owning(self.start() + offset..self.start() + end, PROT_NONE);
        part.parent = Some(self.clone());
        Ok(part)
    }
}

impl Reservation {
    /// Only this file calls it, for addresses that it has just mapped or lent.
    fn owning(pages: Range<usize>, protection: i32) -> Self {
        Self {
            start: pages.start,
            len: pages.len(),
            protection,
            parent: None,
            lease: None,
        }
    }

    /// Reserves `len` bytes at a multiple of `alignment`, with `guard` unused bytes on each side.
    pub fn new(len: usize, alignment: usize, guard: usize) -> Result<Self> {
        Self::anywhere(len, alignment, guard, PROT_NONE)
    }

    /// Memory like any other of the process, which a child inherits.
    pub fn of_ordinary_pages(len: usize, alignment: usize) -> Result<Self> {
        Self::anywhere(len, alignment, 0, PROT_READ | PROT_WRITE).inspect(Self::ask_for_huge_pages)
    }

    fn anywhere(len: usize, alignment: usize, guard: usize, protection: i32) -> Result<Self> {
        assert!(alignment.is_power_of_two() && alignment >= page_size());
        let len = len
            .checked_next_multiple_of(page_size())
            .unwrap_or(usize::MAX);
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
        let owned = |pages| Self::owning(pages, protection);
        drop((owned(outer..start), owned(start + len..outer + padded)));
        Ok(owned(start..start + len))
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
        Ok(Self::owning(
            mapped as usize..mapped as usize + len,
            PROT_NONE,
        ))
    }

    pub(super) fn under(mut self, lease: Lease) -> Self {
        self.lease = Some(lease);
        self
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the CPU can read and write it.
    #[inline]
    pub fn has_cpu_access(&self) -> bool {
        self.allows(protection(true))
    }

    #[inline]
    pub fn allows(&self, protection: i32) -> bool {
        self.protection & protection == protection
    }

    fn replace(&mut self, protection: i32, flags: i32, file: RawFd, offset: u64) -> Result<()> {
        // A call that fails may have unmapped the old contents.
        let was_closed = std::mem::replace(&mut self.protection, PROT_NONE) == PROT_NONE;
        // SAFETY: the range is this reservation's own, and the exclusive borrow rules out references into it.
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
            let error = Error::last("mmap");
            self.mend(was_closed);
            return Err(error);
        }
        self.protection = protection;
        Ok(())
    }

    /// The kernel unmaps a range before it asks a driver to fill it, so a refusal can leave a hole.
    /// This reserves it again, or gives the range up if it has been taken meanwhile.
    #[cold]
    fn mend(&mut self, was_closed: bool) {
        if Self::at(self.start, self.len).map(std::mem::forget).is_ok() {
            return;
        }
        // SAFETY: neither call changes any contents. One checks that every page is mapped, and the
        // other fails unless the first can be read.
        let is_anothers = unsafe {
            libc::msync(self.start as _, self.len, libc::MS_ASYNC) != 0
                || was_closed && libc::madvise(self.start as _, 1, libc::MADV_POPULATE_READ) == 0
        };
        if is_anothers {
            self.abandon();
        }
    }

    fn advise(&self, advice: Advice) {
        // SAFETY: no such advice changes the contents of the range.
        unsafe { libc::madvise(self.start as _, self.len, advice as i32) };
    }

    fn ask_for_huge_pages(&self) {
        if self.len >= HUGE_PAGE {
            self.advise(Advice::HugePages);
        }
    }

    /// Makes the range as [`Self::of_ordinary_pages`] would have.
    pub fn back_with_ordinary_pages(&mut self) -> Result<()> {
        self.replace(PROT_READ | PROT_WRITE, UNBACKED, -1, 0)?;
        self.ask_for_huge_pages();
        Ok(())
    }

    fn back_with_zeros(&mut self) -> Result<()> {
        relieving(|| self.replace(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
    }

    /// Backs the range with zeroed pages that a child does not get, of which few will be touched.
    pub(super) fn back_with_sparse_pages(&mut self) -> Result<()> {
        self.back_with_zeros()?;
        // Copy-on-write after a fork would move the pages, which stops every queue of the process.
        self.advise(Advice::DontFork);
        Ok(())
    }

    /// Backs the range with zeroed pages, on `numa_node` where the kernel allows it. A forked child
    /// gets a copy, as it does with stock.
    pub(super) fn back_with_pages(&mut self, numa_node: Option<u32>) -> Result<()> {
        self.back_with_zeros()?;
        self.place(numa_node);
        Ok(())
    }

    /// Gives the CPU a zeroed page of its own in place of the one at `offset`, which GPUs still see.
    ///
    /// # Safety
    /// Nothing may rely on the CPU's view of the old page.
    pub unsafe fn cover_page(&self, offset: usize) -> Result<()> {
        assert!(offset < self.len);
        let (page, flags) = (self.start + offset, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
        // SAFETY: the page is this reservation's own, and the caller's promise covers its contents.
        match unsafe { libc::mmap(page as _, page_size(), self.protection, flags, -1, 0) } {
            libc::MAP_FAILED => Err(Error::last("mmap")),
            _ => Ok(()),
        }
    }

    /// Undoes any `mprotect` of whole pages of the range. It costs the GPUs nothing if there was none.
    pub fn restore_protection(&self, pages: Range<usize>) -> Result<()> {
        assert!(self.start <= pages.start && pages.end <= self.start + self.len);
        // SAFETY: the pages are this reservation's own, and get the protection that it gave them.
        match unsafe { libc::mprotect(pages.start as _, pages.len(), self.protection) } {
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
    pub fn seems_resident(&self) -> bool {
        let (middle, mut state) = ((self.start + self.len / 2) & !(page_size() - 1), [0u8]);
        // SAFETY: the kernel writes a byte for each of its pages in the range.
        unsafe { libc::mincore(middle as _, 1, state.as_mut_ptr()) };
        state[0] & 1 == 1
    }

    /// Faults all the pages in at once, which costs less than a fault for each.
    pub fn populate(&self) {
        self.advise(Advice::Populate);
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
    ///
    /// # Safety
    /// The runtime must keep nothing that it trusts, such as a pointer, in those pages of the file.
    pub(super) unsafe fn back_with_file(
        &mut self,
        file: RawFd,
        offset: u64,
        cpu_access: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.back_with_shared(file, offset, protection(cpu_access)) }
    }

    /// # Safety
    /// As for [`Self::back_with_file`].
    pub(super) unsafe fn back_with_shared(
        &mut self,
        file: RawFd,
        offset: u64,
        protection: i32,
    ) -> Result<()> {
        self.replace(protection, MAP_SHARED, file, offset)?;
        self.advise(Advice::DontFork);
        Ok(())
    }

    /// Leaves the addresses as they are for good, and has none from then on.
    pub(super) fn abandon(&mut self) {
        self.len = 0;
        std::mem::forget((self.parent.take(), self.lease.take()));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(parent) = self.parent.take() {
            if let Err(error) = persistently(|| self.replace(PROT_NONE, UNBACKED, -1, 0)) {
                log::warn!("{error}; memory at {:#x} stays allocated", self.start);
            }
            match self.len {
                // It was abandoned just now, so the region must not unmap it either.
                0 => std::mem::forget(parent),
                _ => drop(lock(&parent.lent).remove(&(self.start - parent.start()))),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_has_one_borrower_at_a_time() {
        let page = page_size();
        let region = Region::new(Reservation::new(8 * page, page, 0).unwrap());
        let lend = |first: usize, pages: usize| region.lend(first * page, pages * page);
        let middle = lend(2, 3).unwrap();
        for (first, pages) in [(0, 3), (3, 1), (4, 4), (7, 2), (1, 0)] {
            assert!(lend(first, pages).is_err(), "{pages} pages from {first}");
        }
        assert!(
            region.lend(0, page + 1).is_err()
                && region.lend(page, 0usize.wrapping_sub(page)).is_err()
        );
        assert!(lend(0, 2).is_ok() && lend(5, 3).is_ok());
        drop(middle);
        assert!(!region.has_loans() && lend(0, 8).is_ok());
    }

    #[test]
    fn a_hole_that_another_has_filled_is_left_to_it() {
        let theirs = Reservation::of_ordinary_pages(page_size(), page_size()).unwrap();
        let mut ours =
            Reservation::owning(theirs.start()..theirs.start() + theirs.len(), PROT_NONE);
        theirs.write(0, &7u8);
        ours.mend(true);
        drop(ours);
        assert_eq!(theirs.read::<u8>(0), 7);
    }

    #[test]
    fn a_mapping_that_a_driver_refuses_leaves_no_hole() {
        use std::os::fd::AsRawFd;

        // A socket passes the kernel's own checks, and then refuses.
        let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
        let mut range = Reservation::of_ordinary_pages(page_size(), page_size()).unwrap();
        // SAFETY: a socket has no pages.
        assert!(unsafe { range.back_with_file(socket.as_raw_fd(), 0, true) }.is_err());
        assert!(!range.has_cpu_access() && Reservation::at(range.start(), page_size()).is_err());
    }
}
