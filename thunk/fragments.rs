//! Finding user pages whose GPU mapping a partial `munmap` has spoilt.
//!
//! The kernel marks a run of contiguous pages as one fragment, which a GPU translates as a whole.
//! When the end of a shared range is unmapped, as when `malloc` trims its heap, the pages that
//! remain keep their marks. Once the addresses are used again, the GPU reaches the old pages.
//! Only mapping the remainder again mends that.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{HUGE_PAGE, page_size};

/// Bounds the memory taken by ranges that have long been unmapped.
const MOST_RANGES: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Shared {
    start: usize,
    /// One of the GPUs that were given it.
    gpu_id: u32,
}

/// The ranges that have been shared, by their ends. None holds another.
#[derive(Default)]
pub(super) struct SharedRanges(BTreeMap<usize, Shared>);

impl SharedRanges {
    /// Records `pages`, and gives the ranges to map again before they are shared. `is_shared` asks
    /// the kernel whether a GPU has a page.
    pub fn add(
        &mut self,
        pages: Range<usize>,
        gpu_id: u32,
        is_shared: impl Fn(usize, u32) -> bool,
    ) -> Vec<Range<usize>> {
        let later = self.0.range(pages.start + 1..);
        let overlapping = later.take_while(|(_, range)| range.start < pages.end);
        let overlapping = Vec::from_iter(overlapping.map(|(end, range)| (*end, *range)));
        let mut spoilt = Vec::new();
        for (end, range) in overlapping {
            let cut = end_of_remainder(range.start..end, |page| is_shared(page, range.gpu_id));
            if cut == end {
                continue;
            }
            self.0.remove(&end);
            // Splitting a huge page would unmap its other part for a moment, under running work.
            let aligned = range.start.next_multiple_of(HUGE_PAGE);
            let start = if aligned <= cut { aligned } else { range.start };
            spoilt.extend((start < cut).then_some(start..cut));
            self.insert(cut, range);
        }
        let start = pages.start;
        self.insert(pages.end, Shared { start, gpu_id });
        spoilt
    }

    fn insert(&mut self, end: usize, new: Shared) {
        let next = self.0.range(end..).next();
        if new.start == end || next.is_some_and(|(_, range)| range.start <= new.start) {
            return;
        }
        let inside = self
            .0
            .extract_if(new.start + 1..=end, |_, range| range.start >= new.start);
        inside.for_each(drop);
        if self.0.len() == MOST_RANGES {
            self.0.clear();
        }
        self.0.insert(end, new);
    }
}

/// Where the pages end that are still shared, given that those come first.
fn end_of_remainder(range: Range<usize>, is_shared: impl Fn(usize) -> bool) -> usize {
    let page = page_size();
    let (mut kept, mut gone) = (range.start, range.end - page);
    if is_shared(gone) {
        return range.end;
    }
    if !is_shared(kept) {
        return range.start;
    }
    while gone - kept > page {
        let middle = kept.midpoint(gone) / page * page;
        *(if is_shared(middle) {
            &mut kept
        } else {
            &mut gone
        }) = middle;
    }
    gone
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGES: usize = 2048;

    /// A step unmaps all from one page on, and shares some. Gives the pages that each maps again.
    fn remaps<const N: usize>(steps: [(usize, Range<usize>); N]) -> [Vec<(usize, usize)>; N] {
        let (mut ranges, mut shared, page) = (SharedRanges::default(), [false; PAGES], page_size());
        steps.map(|(trim, pages)| {
            shared[trim..].fill(false);
            let bytes = pages.start * page..pages.end * page;
            let spoilt = ranges.add(bytes, 1, |address, _| shared[address / page]);
            shared[pages].fill(true);
            Vec::from_iter(spoilt.iter().map(|it| (it.start / page, it.end / page)))
        })
    }

    #[test]
    fn ranges_that_are_whole_or_gone_are_left_alone() {
        let steps = [
            (PAGES, 1..5),
            (PAGES, 4..9),
            (PAGES, 2..7),
            (0, 1..5),
            (PAGES, 4..9),
        ];
        assert!(remaps(steps).iter().all(Vec::is_empty));
    }

    #[test]
    fn what_is_left_of_a_range_is_mapped_again_after_each_trim() {
        let steps = [(PAGES, 1..20), (13, 15..30), (PAGES, 1..9), (6, 2..3)];
        assert_eq!(remaps(steps), [vec![], vec![(1, 13)], vec![], vec![(1, 6)]]);
    }

    #[test]
    fn no_huge_page_is_split() {
        let huge = HUGE_PAGE / page_size();
        let steps = [(PAGES, 1..3 * huge), (huge + 5, 1..2), (huge, 1..2)];
        assert_eq!(remaps(steps), [vec![], vec![(huge, huge + 5)], vec![]]);
    }
}
