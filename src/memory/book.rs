//! The one book of all memory that is not from a pool: locked pages, imports, virtual memory, and
//! what the thunk's own interface gives out.
//!
//! Lookups come here when the index of the pools has no answer. The book lasts as long as the
//! process, because the thunk's client keeps its memory across start-ups of the runtime.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::entry::{Backing, Entry, Holder, Reserved};
use crate::thunk::{ProcessLocal, lock};

#[derive(Default)]
pub struct Book {
    entries: Mutex<Entries>,
    ever_opened: AtomicBool,
}

#[derive(Default)]
pub struct Entries {
    by_gpu_start: BTreeMap<usize, Entry>,
    /// The GPU address of locked pages, by their host address and size. They may overlap.
    locked: BTreeMap<(usize, usize, Holder), usize>,
    /// Bounds how far before an address the locked pages that cover it can start.
    longest_locked: usize,
    pub(super) reserved: BTreeMap<usize, Reserved>,
    made_up_bytes: usize,
}

impl Book {
    pub fn of_this_process() -> &'static Self {
        static BOOK: ProcessLocal<Book> = ProcessLocal::new();
        BOOK.get()
    }

    /// # Safety
    /// The entries own clients' memory, and copies trust their addresses. The caller may write, share,
    /// replace or remove one only for its client, and each must go on describing its own memory.
    pub unsafe fn open(&self) -> MutexGuard<'_, Entries> {
        if !self.is_used() {
            self.ever_opened.store(true, Relaxed);
        }
        lock(&self.entries)
    }

    /// It costs a program that has only pools' memory one load to learn that the book is empty.
    #[inline]
    pub fn is_used(&self) -> bool {
        self.ever_opened.load(Relaxed)
    }

    /// # Safety
    /// As for [`Self::open`].
    #[inline]
    pub unsafe fn if_used(&self) -> Option<MutexGuard<'_, Entries>> {
        self.is_used().then(|| lock(&self.entries))
    }

    /// Releases all that `holder` has.
    ///
    /// # Safety
    /// Its client must have finished with all of it.
    pub(super) unsafe fn release_all(&self, holder: Holder) {
        // SAFETY: the caller's promise.
        let Some(mut entries) = (unsafe { self.if_used() }) else {
            return;
        };
        entries.locked.retain(|key, _| key.2 != holder);
        let memory = entries
            .by_gpu_start
            .extract_if(.., |_, it| it.holder == holder);
        let memory = Vec::from_iter(memory);
        let addresses =
            Vec::from_iter(entries.reserved.extract_if(.., |_, it| it.holder == holder));
        drop((entries, memory, addresses));
    }
}

impl Entries {
    /// Returns the address that the entry is filed under.
    pub fn insert(&mut self, mut entry: Entry) -> usize {
        /// No processor or GPU can use addresses from here on.
        const MADE_UP: usize = 1 << 62;
        if matches!(entry.backing, Backing::Unaddressed(_)) {
            entry.gpu_start = MADE_UP + self.made_up_bytes;
            entry.host_start = entry.gpu_start;
            self.made_up_bytes += entry.size;
        }
        let start = entry.gpu_start;
        if entry.is_locked_pages() {
            self.longest_locked = self.longest_locked.max(entry.size);
            self.locked
                .insert((entry.host_start, entry.size, entry.holder), start);
        }
        self.by_gpu_start.insert(start, entry);
        start
    }

    /// Dropping the entry calls the kernel, which is best done with the book closed.
    pub fn remove(&mut self, gpu_start: usize) -> Option<Entry> {
        let entry = self.by_gpu_start.remove(&gpu_start)?;
        if entry.is_locked_pages() {
            self.locked
                .remove(&(entry.host_start, entry.size, entry.holder));
        }
        Some(entry)
    }

    /// The entry that starts at `address`, as the CPU or as a GPU sees it. Only locked pages need
    /// `size` to tell them apart.
    pub fn starting_at(
        &mut self,
        holders: &[Holder],
        address: usize,
        size: Option<usize>,
    ) -> Option<&mut Entry> {
        let least = (address, size.unwrap_or(0), Holder::THUNK_CLIENT);
        let most = (address, size.unwrap_or(usize::MAX), Holder::LAST);
        let mut locked = self.locked.range(least..=most);
        let locked = locked.find(|(key, _)| holders.contains(&key.2));
        let entry = self
            .by_gpu_start
            .get_mut(locked.map_or(&address, |it| it.1));
        entry.filter(|entry| holders.contains(&entry.holder))
    }

    /// The entry that holds `address`, as the CPU or as a GPU sees it.
    pub fn covering(&mut self, holders: &[Holder], address: usize) -> Option<&mut Entry> {
        let least = (
            address.saturating_sub(self.longest_locked),
            0,
            Holder::THUNK_CLIENT,
        );
        let mut nearby = self
            .locked
            .range(least..=(address, usize::MAX, Holder::LAST));
        let locked = nearby.rfind(|((start, size, holder), _)| {
            address - start < *size && holders.contains(holder)
        });
        let gpu_address = locked.map_or(address, |it| *it.1);
        self.seen_by_gpus(holders, gpu_address)
    }

    /// The entry that holds `address`, as a GPU sees it.
    pub fn seen_by_gpus(&mut self, holders: &[Holder], address: usize) -> Option<&mut Entry> {
        let (_, entry) = self.by_gpu_start.range_mut(..=address).next_back()?;
        (address < entry.end() && holders.contains(&entry.holder)).then_some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::*;
    use crate::thunk::uapi::kfd::AllocFlags;
    use crate::thunk::{Reservation, page_size};

    /// Files `size` bytes at `host_start` as locked, and returns their GPU address.
    fn lock_pages(book: &Book, holder: Holder, host_start: usize, size: usize) -> usize {
        let backing = Backing::Addresses(Reservation::new(page_size(), page_size(), 0).unwrap());
        let entry = Entry::new(
            holder,
            backing,
            HSA_EXT_POINTER_TYPE_LOCKED,
            0,
            AllocFlags::empty(),
        );
        // SAFETY: the book is this test's own.
        unsafe { book.open() }.insert(Entry {
            host_start,
            size,
            ..entry
        })
    }

    #[test]
    fn locked_pages_are_found_by_either_address_under_shorter_ones() {
        let (book, holder) = (Book::default(), Holder::new());
        let long = lock_pages(&book, holder, 1000, 900);
        let short = lock_pages(&book, holder, 1100, 10);
        let at = |address| {
            // SAFETY: the book is this test's own.
            unsafe { book.open() }
                .covering(&[holder], address)
                .map(|it| it.gpu_start)
        };
        assert_eq!(
            [999, 1105, 1110, 1900, long + 899, long + 900].map(at),
            [None, Some(short), Some(long), None, Some(long), None]
        );
    }

    #[test]
    fn a_shutdown_leaves_what_the_thunks_client_holds() {
        let (book, runtime) = (Book::default(), Holder::new());
        let theirs = lock_pages(&book, Holder::THUNK_CLIENT, 1000, 10);
        let ours = lock_pages(&book, runtime, 1000, 10);
        let at = |holder| {
            // SAFETY: the book is this test's own.
            unsafe { book.open() }
                .starting_at(&[holder], 1000, None)
                .map(|it| it.gpu_start)
        };
        assert_eq!(at(runtime), Some(ours));
        // SAFETY: the book is this test's own.
        unsafe { book.release_all(runtime) };
        assert_eq!(
            [runtime, Holder::THUNK_CLIENT].map(at),
            [None, Some(theirs)]
        );
    }
}
