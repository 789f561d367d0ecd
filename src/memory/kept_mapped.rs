//! Which locked pages must stay mapped to the GPUs, in a process that has XNACK on.
//!
//! There the kernel unmaps shared pages whenever Linux moves them, and a copy can die of the fault.
//! A flag has it stop the queues instead, which is too dear for pages that are no longer locked.
//! But each change of the flag maps the pages again, so a range that is locked a second time keeps it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::thunk::{Driver, lock, page_size};

/// How many released ranges are remembered.
const REMEMBERED: usize = 1 << 16;

/// The start and end of some bytes.
type Span = (usize, usize);

#[derive(Default)]
struct Spans {
    /// How many holds each has.
    held: BTreeMap<Span, usize>,
    /// Bounds how far before a page the spans that touch it can start.
    longest: usize,
    released: HashSet<Span, foldhash::fast::FixedState>,
}

fn pages_of((start, end): Span) -> Range<usize> {
    start & !(page_size() - 1)..end.next_multiple_of(page_size())
}

impl Spans {
    fn hold(&mut self, span: Span) {
        *self.held.entry(span).or_default() += 1;
        self.longest = self.longest.max(pages_of(span).len());
    }

    /// Returns the pages that should lose the flag.
    fn release(&mut self, span: Span) -> Vec<Range<usize>> {
        if let Some(holds @ 2..) = self.held.remove(&span) {
            self.held.insert(span, holds - 1);
            return Vec::new();
        }
        if self.released.len() == REMEMBERED {
            self.released.clear();
        }
        if !self.released.insert(span) {
            return Vec::new();
        }
        let (mut rest, mut free) = (pages_of(span), Vec::new());
        let nearby = (rest.start.saturating_sub(self.longest), 0)..(rest.end, 0);
        for other in self.held.range(nearby).map(|(span, _)| pages_of(*span)) {
            free.push(rest.start..other.start);
            rest.start = rest.start.max(other.end);
        }
        free.push(rest);
        free.retain(|pages| !pages.is_empty());
        free
    }
}

pub(super) struct KeptMapped {
    driver: &'static Driver,
    /// Held while the flag is cleared, so that a new hold's flag is set after that.
    spans: Mutex<Spans>,
}

/// Until it is dropped, no one clears the flag of its pages.
pub(super) struct Hold(Arc<KeptMapped>, Span);

impl KeptMapped {
    pub fn new(driver: &'static Driver) -> Arc<Self> {
        let spans = Mutex::default();
        Arc::new(Self { driver, spans })
    }

    /// It comes before the flag is set. The bytes' last page must end within the address space.
    pub fn hold(self: &Arc<Self>, address: usize, size: usize) -> Hold {
        let span = (address, address + size);
        lock(&self.spans).hold(span);
        Hold(self.clone(), span)
    }
}

impl Hold {
    pub fn size(&self) -> usize {
        self.1.1 - self.1.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut spans = lock(&self.0.spans);
        for pages in spans.release(self.1) {
            if let Err(error) = self.0.driver.stop_keeping_mapped(pages) {
                log::info!("{error}; the unlocked pages may have been freed");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_that_another_span_touches_keep_the_flag() {
        let (mut spans, page) = (Spans::default(), page_size());
        let released = (10 * page + 8, 20 * page + 8);
        let others = [
            (page, 10 * page + 8),
            (2 * page, 3 * page),
            (14 * page + 1, 14 * page + 2),
            (20 * page + 8, 30 * page),
        ];
        others.into_iter().for_each(|span| spans.hold(span));
        spans.hold(released);
        assert_eq!(
            spans.release(released),
            [11 * page..14 * page, 15 * page..20 * page]
        );
    }
}
