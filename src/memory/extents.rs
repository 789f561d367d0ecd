//! Best-fit allocation of runs of pages in slabs, in constant time.
//!
//! Free runs are kept in a list for each length, and a bitmap finds the shortest that is long
//! enough. Both ends of a run record its length, so that a freed neighbour can merge with it.

use std::ops::Range;

/// The most pages that a slab can have. Page `p` of slab `s` has the number `s * SLAB_PAGES + p`.
pub const SLAB_PAGES: usize = 512;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Page {
    /// Of the run that starts or ends here.
    len: u16,
    is_free: bool,
    previous: u32,
    next: u32,
}

pub struct Extents {
    pages_per_slab: usize,
    pages: Vec<Page>,
    /// The first free run of each length, less one.
    heads: [u32; SLAB_PAGES],
    nonempty: [u64; SLAB_PAGES / 64],
}

impl Extents {
    pub fn new(pages_per_slab: usize) -> Self {
        assert!(pages_per_slab <= SLAB_PAGES);
        Self {
            pages_per_slab,
            pages: Vec::new(),
            heads: [NONE; SLAB_PAGES],
            nonempty: [0; _],
        }
    }

    pub fn add_slab(&mut self, slab: usize) {
        let end = (slab + 1) * SLAB_PAGES;
        if self.pages.len() < end {
            self.pages.resize(end, Page::default());
        }
        self.insert(slab * SLAB_PAGES, self.pages_per_slab);
    }

    /// Allocates all of a slab's free runs, and returns their pages.
    pub fn take_free_runs(&mut self, slab: usize) -> Vec<Range<usize>> {
        let (mut start, mut taken) = (slab * SLAB_PAGES, Vec::new());
        while start < slab * SLAB_PAGES + self.pages_per_slab {
            let len = usize::from(self.pages[start].len);
            if self.pages[start].is_free {
                self.remove(start, len);
                self.mark(start, len, false);
                taken.push(start..start + len);
            }
            start += len;
        }
        taken
    }

    /// Returns the number of the first of `len` pages.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Option<usize> {
        let mut word = (len - 1) / 64;
        let mut lists = self.nonempty[word] & (u64::MAX << ((len - 1) % 64));
        while lists == 0 {
            word += 1;
            lists = *self.nonempty.get(word)?;
        }
        let found = word * 64 + lists.trailing_zeros() as usize + 1;
        let start = self.heads[found - 1] as usize;
        self.remove(start, found);
        self.mark(start, len, false);
        if found > len {
            self.insert(start + len, found - len);
        }
        Some(start)
    }

    /// The lengths of the free runs just before and after the one at `start`.
    #[inline]
    fn free_around(&self, start: usize) -> (usize, usize) {
        let free =
            |page: usize| usize::from(self.pages[page].is_free) * usize::from(self.pages[page].len);
        let end = start % SLAB_PAGES + usize::from(self.pages[start].len);
        (
            if start.is_multiple_of(SLAB_PAGES) {
                0
            } else {
                free(start - 1)
            },
            if end == self.pages_per_slab {
                0
            } else {
                free(start - start % SLAB_PAGES + end)
            },
        )
    }

    /// Whether the run at `start` is all that is allocated in its slab.
    pub fn is_alone(&self, start: usize) -> bool {
        let (before, after) = self.free_around(start);
        before + usize::from(self.pages[start].len) + after == self.pages_per_slab
    }

    /// Frees the run at `start`. If that empties its slab, removes the slab and returns true.
    #[inline]
    pub fn free(&mut self, mut start: usize) -> bool {
        let (mut len, (before, after)) =
            (usize::from(self.pages[start].len), self.free_around(start));
        if after > 0 {
            self.remove(start + len, after);
            len += after;
        }
        if before > 0 {
            start -= before;
            self.remove(start, before);
            len += before;
        }
        let is_empty = len == self.pages_per_slab;
        if !is_empty {
            self.insert(start, len);
        }
        is_empty
    }

    #[inline]
    fn mark(&mut self, start: usize, len: usize, is_free: bool) {
        for end in [start, start + len - 1] {
            (self.pages[end].len, self.pages[end].is_free) = (len as u16, is_free);
        }
    }

    #[inline]
    fn insert(&mut self, start: usize, len: usize) {
        let next = std::mem::replace(&mut self.heads[len - 1], start as u32);
        (self.pages[start].previous, self.pages[start].next) = (NONE, next);
        self.mark(start, len, true);
        if next != NONE {
            self.pages[next as usize].previous = start as u32;
        }
        self.nonempty[(len - 1) / 64] |= 1 << ((len - 1) % 64);
    }

    #[inline]
    fn remove(&mut self, start: usize, len: usize) {
        let Page { previous, next, .. } = self.pages[start];
        if next != NONE {
            self.pages[next as usize].previous = previous;
        }
        if previous != NONE {
            self.pages[previous as usize].next = next;
        } else {
            self.heads[len - 1] = next;
            if next == NONE {
                self.nonempty[(len - 1) / 64] &= !(1 << ((len - 1) % 64));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn runs_never_overlap_fit_whenever_they_can_and_merge_again(
            per_slab in prop::sample::select(vec![32, 512]),
            steps in prop::collection::vec((any::<bool>(), 0..4096usize), 1..200),
        ) {
            const SLABS: usize = 3;
            let mut extents = Extents::new(per_slab);
            (0..SLABS).for_each(|slab| extents.add_slab(slab));
            let mut used: Vec<bool> = (0..SLABS * SLAB_PAGES).map(|page| page % SLAB_PAGES >= per_slab).collect();
            let mut live = Vec::new();
            for (allocate, number) in steps {
                if allocate || live.is_empty() {
                    let len = number % (per_slab / 2) + 1;
                    let fits = used.chunks(SLAB_PAGES).any(|slab| slab.split(|used| *used).any(|run| run.len() >= len));
                    let start = extents.allocate(len);
                    prop_assert_eq!(start.is_some(), fits);
                    if let Some(start) = start {
                        prop_assert!(!used[start..start + len].contains(&true));
                        prop_assert_eq!(start / SLAB_PAGES, (start + len - 1) / SLAB_PAGES);
                        used[start..start + len].fill(true);
                        live.push((start, len));
                    }
                } else {
                    let (start, len) = live.swap_remove(number % live.len());
                    used[start..start + len].fill(false);
                    let slab = start / SLAB_PAGES;
                    let is_empty = live.iter().all(|run| run.0 / SLAB_PAGES != slab);
                    prop_assert_eq!(extents.is_alone(start), is_empty);
                    prop_assert_eq!(extents.free(start), is_empty);
                    if is_empty {
                        extents.add_slab(slab);
                    }
                }
            }
            let free: Vec<usize> = (0..SLABS).flat_map(|slab| extents.take_free_runs(slab)).flatten().collect();
            prop_assert_eq!(free, Vec::from_iter((0..used.len()).filter(|page| !used[*page])));
            prop_assert_eq!(extents.allocate(1), None);
        }
    }
}
