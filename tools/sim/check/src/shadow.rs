//! The last read and write of each word that a GPU has touched, by its address on the host.
//!
//! That address is the same through every mapping. Large copies are kept as spans, so that they cost
//! nothing for each page.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rangemap::RangeMap;

use crate::cache::Copy;
use crate::clock::Number;
use crate::record::{Record, words};
use crate::{Checker, PAGE};

pub const WORDS: usize = PAGE as usize / 4;

pub fn index_of(address: u64) -> usize {
    (address % PAGE / 4) as usize
}

/// A record for each word of a page.
#[derive(Default)]
pub struct Plane {
    /// It stands for every word, until they differ.
    whole: Record,
    words: Option<Box<[Record; WORDS]>>,
}

impl Plane {
    #[inline(always)]
    pub fn get(&self, index: usize) -> Record {
        self.words
            .as_ref()
            .map_or(self.whole, |words| words[index % WORDS])
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, record: Record) {
        let whole = self.whole;
        self.words.get_or_insert_with(|| spread(whole))[index % WORDS] = record;
    }

    /// `bytes` are within the page.
    pub fn fill(&mut self, bytes: Range<u64>, work: Number) {
        let len = bytes.end - bytes.start;
        if len == PAGE {
            (self.whole, self.words) = (Record::of_engine(work), None);
            return;
        }
        for (word, bytes) in words(bytes.start, len) {
            self.set(
                index_of(word),
                Record::of_wave(work, 0, [0; 2], 0).with(bytes),
            );
        }
    }

    /// The records that `bytes` overlap, each with an address, and without a run's repeats.
    pub fn distinct(&self, bytes: Range<u64>) -> impl Iterator<Item = (u64, Record)> {
        let len = if self.words.is_some() {
            bytes.end - bytes.start
        } else {
            1
        };
        let mut last = 0;
        words(bytes.start, len).filter_map(move |(word, bytes)| {
            let record = self.get(index_of(word));
            let counts = record.bytes() & bytes != 0
                && std::mem::replace(&mut last, record.work) != record.work;
            counts.then_some((word, record))
        })
    }
}

#[cold]
fn spread(record: Record) -> Box<[Record; WORDS]> {
    let words = vec![record; WORDS].into_boxed_slice();
    words.try_into().unwrap_or_else(|_| unreachable!())
}

#[derive(Default)]
pub struct Page {
    pub writes: Plane,
    pub reads: Plane,
    /// What each GPU that has used it may hold in its caches.
    pub copies: Vec<Copy>,
    /// The CPU is known to have used the page, for the allocation that started at this work.
    pub used_by_cpu: Option<Number>,
}

pub type SharedPage = Arc<Mutex<Page>>;

#[derive(Default)]
pub struct Shadow {
    pages: BTreeMap<u64, SharedPage>,
    /// For reads and for writes, where there is no page.
    pub spans: [RangeMap<u64, Number>; 2],
}

impl Shadow {
    pub fn page(&mut self, address: u64) -> SharedPage {
        let start = address & !(PAGE - 1);
        let spans = &mut self.spans;
        let from_spans = || {
            let (mut page, whole) = (Page::default(), start..start + PAGE);
            for (spans, plane) in spans.iter_mut().zip([&mut page.reads, &mut page.writes]) {
                for (span, &work) in spans.overlapping(&whole) {
                    plane.fill(common(span, &whole), work);
                }
                spans.remove(whole.clone());
            }
            Arc::new(Mutex::new(page))
        };
        self.pages.entry(start).or_insert_with(from_spans).clone()
    }

    /// Each page that `range` overlaps, and its part of the range.
    pub fn pages_in(&self, range: &Range<u64>) -> Vec<(Range<u64>, SharedPage)> {
        let pages = self.pages.range(range.start & !(PAGE - 1)..range.end);
        Vec::from_iter(
            pages.map(|(&start, page)| (common(&(start..start + PAGE), range), page.clone())),
        )
    }
}

pub fn common(first: &Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.max(second.start)..first.end.min(second.end)
}

impl Checker {
    /// The simulator has given up these whole pages of the host's.
    pub fn forget_pages(&self, range: Range<u64>) {
        let shadow = &mut *self.shadow.lock().unwrap();
        shadow
            .pages
            .extract_if(range.clone(), |_, _| true)
            .for_each(drop);
        shadow
            .spans
            .iter_mut()
            .for_each(|spans| spans.remove(range.clone()));
        self.layout_changes.fetch_add(1, Relaxed);
    }
}
