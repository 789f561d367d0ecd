//! A set of free addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub struct Spans {
    /// The end of each span, by its start. No two touch.
    ends: BTreeMap<usize, usize>,
    /// The length and start of each.
    by_length: BTreeSet<(usize, usize)>,
}

impl Spans {
    pub const fn new() -> Self {
        Self {
            ends: BTreeMap::new(),
            by_length: BTreeSet::new(),
        }
    }

    pub fn give(&mut self, Range { mut start, mut end }: Range<usize>) {
        if start == end {
            return;
        }
        while let Some((&first, &last)) = self.ends.range(..=end).next_back()
            && last >= start
        {
            self.remove(first, last);
            (start, end) = (start.min(first), end.max(last));
        }
        self.ends.insert(start, end);
        self.by_length.insert((end - start, start));
    }

    /// Takes the start of the shortest span that has `len` bytes.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let (length, start) = *self.by_length.range((len, 0)..).next()?;
        self.remove(start, start + length);
        self.give(start + len..start + length);
        Some(start)
    }

    fn remove(&mut self, start: usize, end: usize) {
        self.ends.remove(&start);
        self.by_length.remove(&(end - start, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_that_touch_merge_and_the_shortest_that_fits_is_taken() {
        let mut spans = Spans::new();
        for span in [0..10, 20..30, 40..45, 10..20, 25..32, 50..50] {
            spans.give(span);
        }
        let taken = [33, 4, 2, 30, 1, 1].map(|len| spans.take(len));
        assert_eq!(taken, [None, Some(40), Some(0), Some(2), Some(44), None]);
    }
}
