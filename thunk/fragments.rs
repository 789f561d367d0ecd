//! Finding user pages whose GPU mapping a partial `munmap` has spoilt.
//!
//! The kernel marks a run of contiguous pages as one fragment, which a GPU translates as a whole.
//! When the end of a shared range is unmapped, as when `malloc` trims its heap, the pages that
//! remain keep their marks. Once the addresses are used again, the GPU reaches the old pages.
//! Only mapping the remainder again mends that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::{lock, page_size};

/// Bounds the memory taken by ranges that have long been unmapped.
const MOST_RANGES: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Mapped {
    start: usize,
    /// One of the GPUs that were given it.
    gpu_id: u32,
}

/// The ranges that were mapped in one piece, by their ends. None holds another.
///
/// One is sound as long as its last page is still shared.
#[derive(Default)]
pub(super) struct WholeRanges(Mutex<BTreeMap<usize, Mapped>>);

impl WholeRanges {
    /// Calls `share` for `pages`, telling it whether those that are shared must be mapped again.
    /// `is_shared` asks the kernel whether a GPU has a page.
    pub fn share<E>(
        &self,
        pages: Range<usize>,
        gpu_id: u32,
        is_shared: impl Fn(usize, u32) -> bool,
        share: impl FnOnce(bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let ranges = || lock(&self.0);
        let is_sound = |(end, range): (usize, Mapped)| is_shared(end - page_size(), range.gpu_id);
        let copied = |(end, range): (&usize, &Mapped)| (*end, *range);
        let next = ranges().range(pages.end..).next().map(copied);
        if let Some(holder) = next.filter(|(_, range)| range.start <= pages.start) {
            if is_sound(holder) {
                return share(false);
            }
            ranges().remove(&holder.0);
        }
        // Sharing their last pages would hide that they had been trimmed.
        let ending_here = Vec::from_iter(ranges().range(pages.start + 1..=pages.end).map(copied));
        for (end, range) in ending_here {
            if range.start >= pages.start || !is_sound((end, range)) {
                ranges().remove(&end);
            }
        }
        share(true)?;
        let (mut ranges, start) = (ranges(), pages.start);
        if ranges.len() == MOST_RANGES {
            ranges.clear();
        }
        ranges.insert(pages.end, Mapped { start, gpu_id });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Gives whether each step had its pages mapped again. A step first unmaps all from some page.
    fn remaps<const N: usize>(steps: [(Option<usize>, Range<usize>); N]) -> [bool; N] {
        let (ranges, shared) = (WholeRanges::default(), RefCell::new([false; 16]));
        steps.map(|(trim, pages)| {
            shared.borrow_mut()[trim.unwrap_or(16)..].fill(false);
            let bytes = pages.start * page_size()..pages.end * page_size();
            let (is_shared, mut again) = (|page, _| shared.borrow()[page / page_size()], false);
            let share = |afresh| {
                again = afresh;
                shared.borrow_mut()[pages].fill(true);
                Ok::<_, ()>(())
            };
            ranges.share(bytes, 1, is_shared, share).unwrap();
            again
        })
    }

    #[test]
    fn untouched_neighbours_are_mapped_once() {
        let steps = [0..5, 4..9, 0..5, 4..9, 5..7].map(|pages| (None, pages));
        assert_eq!(remaps(steps), [true, true, false, false, false]);
    }

    #[test]
    fn what_is_left_of_a_trimmed_range_is_mapped_again() {
        assert_eq!(remaps([(None, 0..8), (Some(5), 0..4)]), [true; 2]);
        let refilled = [(None, 0..8), (Some(5), 5..9), (None, 0..8)];
        assert_eq!(remaps(refilled), [true; 3]);
    }
}
