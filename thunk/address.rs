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
use super::reach::{map_in_reach, note_unmapped};
use super::relief::relieving;
use super::{Error, Result, lock};

pub const HUGE_PAGE: usize = 2 << 20;
const UNBACKED: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
/// Linux may well refuse to promise this much memory, and that many addresses are too many to lose.
const LEAST_PRECIOUS: usize = 64 << 20;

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
    /// Zero, or a page that may be another's, since [`Self::cover_page`] failed there.
    lost_page: AtomicUsize,
}

/// The arguments of `mmap` that say what to map.
#[derive(Clone, Copy)]
struct Contents {
    protection: i32,
    flags: i32,
    file: RawFd,
    offset: u64,
}

impl Contents {
    fn anonymous(protection: i32, flags: i32) -> Self {
        Self {
            protection,
            flags,
            file: -1,
            offset: 0,
        }
    }

    fn shared(file: RawFd, offset: u64, protection: i32) -> Self {
        Self {
            protection,
            flags: MAP_SHARED,
            file,
            offset,
        }
    }

    /// # Safety
    /// With `MAP_FIXED` as the `placement`, the addresses must be the caller's to replace. After a
    /// failure they may then be another's.
    unsafe fn map(self, start: usize, len: usize, placement: i32) -> Result<usize> {
        let (flags, offset) = (self.flags | placement, self.offset as _);
        // SAFETY: the caller's promise. No other placement replaces anything.
        match unsafe { libc::mmap(start as _, len, self.protection, flags, self.file, offset) } {
            libc::MAP_FAILED => Err(Error::last("mmap")),
            mapped => Ok(mapped as usize),
        }
    }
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
        // SAFETY: the pages are the region's, no one else has them, and the part keeps the region.
        let mut part =
            unsafe { Reservation::owning(self.start() + offset..self.start() + end, PROT_NONE) };
        part.parent = Some(self.clone());
        Ok(part)
    }
}

impl Reservation {
    /// # Safety
    /// The pages must be the caller's to give, allow `protection`, and hold nothing that is used except
    /// atomically.
    unsafe fn owning(pages: Range<usize>, protection: i32) -> Self {
        Self {
            start: pages.start,
            len: pages.len(),
            protection,
            parent: None,
            lease: None,
            lost_page: AtomicUsize::new(0),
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
        let map = |hint: usize| {
            // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
            match unsafe { libc::mmap(hint as _, padded, protection, UNBACKED, -1, 0) } {
                libc::MAP_FAILED => Err(Error::last_mapping(padded)),
                outer => Ok(outer as usize),
            }
        };
        // SAFETY: the pages have just been mapped, and are given out once.
        let owned = |pages| unsafe { Self::owning(pages, protection) };
        let unmap = |outer| drop(owned(outer..outer + padded));
        let outer = relieving(|| map_in_reach(padded, map, unmap))?;
        let start = (outer + guard).next_multiple_of(alignment);
        drop((owned(outer..start), owned(start + len..outer + padded)));
        Ok(owned(start..start + len))
    }

    /// Reserves `len` bytes at `start`, if they are free.
    pub fn at(start: usize, len: usize) -> Result<Self> {
        let blank = Contents::anonymous(PROT_NONE, UNBACKED);
        // SAFETY: the kernel fails the call rather than replace anything.
        let mapped = unsafe { blank.map(start, len, libc::MAP_FIXED_NOREPLACE) }?;
        // SAFETY: the pages have just been mapped.
        let range = unsafe { Self::owning(mapped..mapped + len, PROT_NONE) };
        // A privileged process can map address zero, where no reference may point.
        if mapped != start || start == 0 {
            return Err(Error::Call {
                call: "mmap",
                source: std::io::ErrorKind::AddrNotAvailable.into(),
            });
        }
        Ok(range)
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

    /// Maps `contents` over the range. A failure may lose the addresses, unless they are a loan that
    /// someone counts on by its place.
    ///
    /// # Safety
    /// As for [`Self::back_with_file`], unless the contents are anonymous.
    unsafe fn replace(&mut self, contents: Contents) -> Result<()> {
        let is_placed = self.parent.is_some() && self.lease.is_none();
        // SAFETY: the caller's promise.
        unsafe {
            if is_placed || contents.flags & MAP_ANONYMOUS != 0 && self.len >= LEAST_PRECIOUS {
                self.replace_by_moving(contents)
            } else {
                self.replace_in_place(contents)
            }
        }
    }

    /// # Safety
    /// As for [`Self::replace`].
    unsafe fn replace_in_place(&mut self, contents: Contents) -> Result<()> {
        self.check_is_not_lost()?;
        // SAFETY: the range is this reservation's own, and the exclusive borrow rules out references into it.
        let mapped = unsafe { contents.map(self.start, self.len, MAP_FIXED) };
        // SAFETY: it has the protection that it was mapped with.
        unsafe { self.settle(mapped.map(|_| contents.protection)) }
    }

    /// Maps `contents` elsewhere first, so that a refusal leaves the range as it was.
    ///
    /// # Safety
    /// As for [`Self::replace`].
    unsafe fn replace_by_moving(&mut self, contents: Contents) -> Result<()> {
        self.check_is_not_lost()?;
        // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
        let staged = match unsafe { contents.map(0, self.len, 0) } {
            // There may be no room for both.
            Err(error) if error.is_shortage() && address_limit().is_some() => {
                // SAFETY: the caller's promise.
                return unsafe { self.replace_in_place(contents) };
            }
            staged => staged?,
        };
        let (len, flags) = (self.len, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: the source has just been mapped. The target is this reservation's own, and the
        // exclusive borrow rules out references into it.
        if unsafe { libc::mremap(staged as _, len, len, flags, self.start) } != libc::MAP_FAILED {
            // SAFETY: only a move that worked gives a protection.
            return unsafe { self.settle(Ok(contents.protection)) };
        }
        // SAFETY: only a move that worked gives a protection.
        let failure = unsafe { self.settle(Err(Error::last("mremap"))) };
        // SAFETY: a move that fails leaves its source, which nothing has used.
        unsafe { libc::munmap(staged as _, len) };
        failure
    }

    fn check_is_not_lost(&self) -> Result<()> {
        match self.len {
            0 => Err(Error::Call {
                call: "mmap",
                source: std::io::Error::from_raw_os_error(libc::ENOMEM),
            }),
            _ => Ok(()),
        }
    }

    /// Records the protection that a replacement has given the range, or its failure.
    ///
    /// Linux may unmap a range before it refuses to fill it, and any thread may then take the hole.
    /// Nothing tells such a mapping from our old one. So the range is kept only if it can be reserved anew.
    ///
    /// # Safety
    /// The range must allow that protection.
    unsafe fn settle(&mut self, outcome: Result<i32>) -> Result<()> {
        self.protection = *outcome.as_ref().unwrap_or(&PROT_NONE);
        if outcome.is_err()
            && Self::at(self.start, self.len)
                .map(std::mem::forget)
                .is_err()
        {
            self.abandon();
        }
        outcome.map(drop)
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
        self.back_anonymously(PROT_READ | PROT_WRITE, UNBACKED)?;
        self.ask_for_huge_pages();
        Ok(())
    }

    fn back_anonymously(&mut self, protection: i32, flags: i32) -> Result<()> {
        // SAFETY: the contents are anonymous.
        unsafe { self.replace(Contents::anonymous(protection, flags | MAP_ANONYMOUS)) }
    }

    fn back_with_zeros(&mut self) -> Result<()> {
        relieving(|| self.back_anonymously(PROT_READ | PROT_WRITE, MAP_PRIVATE))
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
    /// Nothing may rely on the CPU's view of the old page. After a failure, the range may only be dropped.
    pub unsafe fn cover_page(&self, offset: usize) -> Result<()> {
        assert!(offset < self.len && offset.is_multiple_of(page_size()));
        let page = self.start + offset;
        let zeros = Contents::anonymous(self.protection, MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: the page is this reservation's own, and the caller's promise covers its contents.
        let covered = unsafe { zeros.map(page, page_size(), MAP_FIXED) };
        covered
            .map(drop)
            .inspect_err(|_| self.lost_page.store(page, Relaxed))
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
        // SAFETY: the caller's promise.
        unsafe { self.replace(Contents::shared(file, offset, protection)) }?;
        self.advise(Advice::DontFork);
        Ok(())
    }

    /// As [`Self::back_with_file`], for reading and writing, by a caller that goes on after a refusal.
    ///
    /// # Safety
    /// As for [`Self::back_with_file`].
    pub(super) unsafe fn try_file(&mut self, file: RawFd) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.replace_by_moving(Contents::shared(file, 0, protection(true))) }?;
        self.advise(Advice::DontFork);
        Ok(())
    }

    /// Leaves the addresses as they are for good, and has none from then on.
    pub(super) fn abandon(&mut self) {
        (self.len, self.protection) = (0, PROT_NONE);
        std::mem::forget((self.parent.take(), self.lease.take()));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let (lost_page, end) = (*self.lost_page.get_mut(), self.start + self.len);
        if lost_page != 0 {
            if self.parent.is_none() {
                for pages in [self.start..lost_page, lost_page + page_size()..end] {
                    // SAFETY: the rest of the range is this reservation's own, and its borrowers are gone.
                    drop(unsafe { Self::owning(pages, PROT_NONE) });
                }
            }
            self.abandon();
        } else if self.parent.is_some() {
            if let Err(error) = persistently(|| self.back_anonymously(PROT_NONE, UNBACKED)) {
                log::warn!("{error}; memory at {:#x} stays allocated", self.start);
            }
            // A range that has just been abandoned has no parent, and stays lent.
            if let Some(parent) = &self.parent {
                lock(&parent.lent).remove(&(self.start - parent.start()));
            }
        } else if self.len > 0 {
            // SAFETY: the range is this reservation's own, and its borrowers are gone.
            unsafe { libc::munmap(self.start as _, self.len) };
            note_unmapped(self.start..end);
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
        let pages = theirs.start()..theirs.start() + theirs.len();
        theirs.write(0, &7u8);
        // SAFETY: it gives the pages up at once, which is what is tested.
        let mut ours = unsafe { Reservation::owning(pages, PROT_NONE) };
        // SAFETY: a failure gives no protection.
        assert!(unsafe { ours.settle(Err(Error::last("mmap"))) }.is_err());
        assert!(ours.len() == 0 && ours.back_with_ordinary_pages().is_err());
        drop(ours);
        assert_eq!(theirs.read::<u8>(0), 7);
    }

    #[test]
    fn a_loan_outlasts_a_refused_mapping() {
        let page = page_size();
        let region = Region::new(Reservation::new(2 * page, page, 0).unwrap());
        let mut loan = region.lend(page, page).unwrap();
        loan.back_with_ordinary_pages().unwrap();
        loan.write(0, &7u8);
        // SAFETY: there is no such file.
        assert!(unsafe { loan.back_with_file(-1, 0, true) }.is_err());
        assert_eq!(loan.read::<u8>(0), 7);
        drop(loan);
        assert!(!region.has_loans());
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
