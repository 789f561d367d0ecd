//! Best-fit allocation of runs of pages in slabs, in constant time.
//!
//! Free runs are kept in a list for each length, and a bitmap finds the shortest that is long
//! enough. Both ends of a free run record its length, so that a freed neighbour can merge with it.

/// The most pages that a slab can have. Page `p` of slab `s` has the number `s * SLAB_PAGES + p`.
pub const SLAB_PAGES: usize = 512;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Page {
    /// The length of the free run that starts or ends here. Zero at the ends of a used run.
    free_len: u32,
    previous: u32,
    next: u32,
}

pub struct Extents {
    pages_per_slab: usize,
    pages: Vec<Page>,
    /// The first free run of each length, less one.
    heads: [u32; SLAB_PAGES],
    nonempty: [u64; SLAB_PAGES / 64],
    empty_slabs: usize,
}

impl Extents {
    pub fn new(pages_per_slab: usize) -> Self {
        assert!(pages_per_slab <= SLAB_PAGES);
        Self {
            pages_per_slab,
            pages: Vec::new(),
            heads: [NONE; SLAB_PAGES],
            nonempty: [0; _],
            empty_slabs: 0,
        }
    }

    pub fn empty_slabs(&self) -> usize {
        self.empty_slabs
    }

    pub fn add_slab(&mut self, slab: usize) {
        let end = (slab + 1) * SLAB_PAGES;
        if self.pages.len() < end {
            self.pages.resize(end, Page::default());
        }
        self.insert(slab * SLAB_PAGES, self.pages_per_slab);
    }

    /// Removes a slab that has no used page, if there is one.
    pub fn take_empty_slab(&mut self) -> Option<usize> {
        let first = self.heads[self.pages_per_slab - 1];
        (first != NONE).then(|| {
            self.remove(first as usize, self.pages_per_slab);
            first as usize / SLAB_PAGES
        })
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
        self.mark(start, len, 0);
        if found > len {
            self.insert(start + len, found - len);
        }
        Some(start)
    }

    #[inline]
    pub fn free(&mut self, mut start: usize, mut len: usize) {
        if start % SLAB_PAGES + len < self.pages_per_slab {
            let after = self.pages[start + len].free_len as usize;
            if after > 0 {
                self.remove(start + len, after);
                len += after;
            }
        }
        if !start.is_multiple_of(SLAB_PAGES) {
            let before = self.pages[start - 1].free_len as usize;
            if before > 0 {
                start -= before;
                self.remove(start, before);
                len += before;
            }
        }
        self.insert(start, len);
    }

    #[inline]
    fn mark(&mut self, start: usize, len: usize, free_len: usize) {
        self.pages[start].free_len = free_len as u32;
        self.pages[start + len - 1].free_len = free_len as u32;
    }

    #[inline]
    fn insert(&mut self, start: usize, len: usize) {
        let next = std::mem::replace(&mut self.heads[len - 1], start as u32);
        self.pages[start] = Page {
            free_len: 0,
            previous: NONE,
            next,
        };
        self.mark(start, len, len);
        if next != NONE {
            self.pages[next as usize].previous = start as u32;
        }
        self.nonempty[(len - 1) / 64] |= 1 << ((len - 1) % 64);
        self.empty_slabs += usize::from(len == self.pages_per_slab);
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
        self.empty_slabs -= usize::from(len == self.pages_per_slab);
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
                    extents.free(start, len);
                    used[start..start + len].fill(false);
                }
            }
            live.into_iter().for_each(|(start, len)| extents.free(start, len));
            prop_assert_eq!(extents.empty_slabs(), SLABS);
            prop_assert_eq!(std::iter::from_fn(|| extents.take_empty_slab()).count(), SLABS);
        }
    }
}
