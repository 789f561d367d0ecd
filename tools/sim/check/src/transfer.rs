//! Judges what a copy engine or a queue's firmware reads and writes.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use kfdsim_gpu::{Format, Region};
use kfdsim_wave::Access;

use crate::cache::{self, Caching, STALE};
use crate::clock::{Clock, Number};
use crate::findings::{Party, Problem};
use crate::global::RACE_OF_QUEUES;
use crate::order::Origin;
use crate::record::{Record, flag, words};
use crate::shadow::{Page, common, index_of};
use crate::stream::Station;
use crate::{Checker, Kind, PAGE, own_memory};

const UNFLUSHED: Problem = (
    Kind::Visibility,
    "the host has written this device memory, and no flush of its path comes before the copy or fill",
);

/// A transfer up to this size is followed word by word, as a kernel's accesses are.
const SMALL: u64 = 64 << 10;

pub struct Transfer {
    number: Number,
    origin: Origin,
    clock: Clock,
    is_small: bool,
    has_cached_write: bool,
}

/// One contiguous part of a transfer.
struct Part<'a> {
    station: &'a Station,
    region: Region,
    caching: Caching,
    host: Range<u64>,
    writes: bool,
}

impl Part<'_> {
    fn address_of(&self, host: u64) -> u64 {
        self.region.range.start + (host.max(self.host.start) - self.region.host)
    }

    fn report(&self, problem: Problem, own: Number, other: Party, host: u64) {
        let own = Party::Gpu(
            if self.writes { "write" } else { "read" },
            Record::of_engine(own),
        );
        let checker = self.station.checker;
        let location = || checker.locate(self.address_of(host), Some(self.region.is_vram));
        checker.report(problem, (own, Some(other)), location);
    }
}

impl Station {
    fn host_of(&self, address: u64) -> Option<u64> {
        let region = self.port.upgrade()?.translate(address, Access::Read).ok()?;
        Some(region.host + (address - region.range.start))
    }

    pub fn last_write(&self, address: u64) -> Option<Record> {
        let host = self.host_of(address)?;
        let page = self.checker.shadow.lock().unwrap().page(host);
        Some(page.lock().unwrap().writes.get(index_of(host))).filter(|it| it.work != 0)
    }

    /// Lets a kernel that polls the word learn who wrote it.
    pub fn mark_signal(&self, address: u64, record: Record) {
        if let Some(host) = self.host_of(address) {
            let page = self.checker.shadow.lock().unwrap().page(host);
            let Page { writes, copies, .. } = &mut *page.lock().unwrap();
            writes.set(index_of(host), record);
            copies
                .iter_mut()
                .for_each(|it| it.drop_word(index_of(host)));
        }
    }
}

impl Checker {
    /// The last reads and writes in a range of the host's: an address, the action and the record.
    pub(crate) fn accesses_in(&self, range: Range<u64>) -> Vec<(u64, &'static str, Record)> {
        let (shadow, mut found) = (self.shadow.lock().unwrap(), Vec::new());
        for (spans, action) in shadow.spans.iter().zip(["read", "write"]) {
            let spans = spans.overlapping(&range);
            found.extend(spans.map(|(span, &work)| (span.start, action, Record::of_engine(work))));
        }
        let pages = shadow.pages_in(&range);
        drop(shadow);
        let mut seen = foldhash::HashSet::default();
        for (bytes, page) in pages {
            let page = page.lock().unwrap();
            for (plane, action) in [(&page.reads, "read"), (&page.writes, "write")] {
                let new = plane
                    .distinct(bytes.clone())
                    .filter(|it| seen.insert((action, it.1.work)));
                found.extend(new.map(|(address, record)| (address, action, record)));
            }
        }
        found
    }
}

impl Transfer {
    pub fn new(number: Number, origin: Origin, clock: Clock, bytes: u64) -> Self {
        Self {
            number,
            origin,
            clock,
            is_small: bytes <= SMALL,
            has_cached_write: false,
        }
    }

    pub fn check(
        &mut self,
        station: &Station,
        mut range: Range<u64>,
        access: Access,
        has_flushed: bool,
    ) {
        let Some(port) = station.port.upgrade() else {
            return;
        };
        // The engine reports a fault by itself.
        while let Some(region) = (!range.is_empty())
            .then(|| port.translate(range.start, access).ok())
            .flatten()
        {
            let (start, end) = (range.start, range.end.min(region.range.end));
            let host = region.host + (start - region.range.start);
            let part = Part {
                station,
                caching: Caching::of(&region, &station.setup.model),
                host: host..host + (end - start),
                writes: access == Access::Write,
                region,
            };
            let has_writer = self.judge(&part);
            if !has_flushed && !has_writer {
                self.check_host_path(&part);
            }
            self.record(&part);
            range.start = end;
        }
    }

    /// Says whether a GPU has written any of it.
    fn judge(&self, part: &Part) -> bool {
        let checker = part.station.checker;
        let accesses = checker.accesses_in(part.host.clone());
        for &(host, action, record) in &accesses {
            let was_write = action == "write";
            if record.work == self.number || !was_write && !part.writes {
                continue;
            }
            let other = checker.order().work(record.work).origin;
            // A flag may be polled, read or replaced at any time.
            let is_flag = record.has(flag::ATOMIC) && (!was_write || record.has(flag::SIGNALS));
            let problem = match self.clock.marks(other.line).finished < record.work {
                true => Some(RACE_OF_QUEUES).filter(|_| !is_flag),
                false if was_write => {
                    let own = (self.origin, part.caching);
                    cache::hazard(&self.clock, (record, other), own, (part.writes, false))
                }
                false => None,
            };
            if let Some(problem) = problem {
                part.report(problem, self.number, Party::Gpu(action, record), host);
            }
        }
        accesses.iter().any(|it| it.1 == "write")
    }

    fn check_host_path(&self, part: &Part) {
        let Station { checker, setup, .. } = part.station;
        // The engines of gfx10.1 cannot flush it.
        let must_flush = matches!(setup.format, Format::Sdma { .. })
            && setup.model.version / 100 != 1001
            && checker.sees_client.load(Relaxed);
        let host = part.host.start;
        if must_flush && part.region.traits.is_local && own_memory::has_used(part.address_of(host))
        {
            part.report(UNFLUSHED, self.number, Party::Host("write"), host);
        }
    }

    fn record(&mut self, part: &Part) {
        let (checker, host) = (part.station.checker, &part.host);
        let mut shadow = checker.shadow.lock().unwrap();
        if self.is_small {
            let starts = (host.start & !(PAGE - 1)..host.end).step_by(PAGE as usize);
            starts.for_each(|start| drop(shadow.page(start)));
        } else {
            shadow.spans[usize::from(part.writes)].insert(host.clone(), self.number);
        }
        let pages = shadow.pages_in(host);
        drop(shadow);
        let is_cached = self.origin.uses_l2() && part.caching != Caching::Bypassed;
        for (bytes, page) in pages {
            let page = &mut *page.lock().unwrap();
            if part.writes {
                page.writes.fill(bytes.clone(), self.number);
                self.replace_copies(page, bytes);
            } else {
                page.reads.fill(bytes.clone(), self.number);
                if is_cached && self.is_small {
                    self.read_through_cache(part, page, common(&bytes, host));
                }
            }
        }
        if part.writes && is_cached && !std::mem::replace(&mut self.has_cached_write, true) {
            let write = (Record::of_engine(self.number), part.address_of(host.start));
            checker.order().lines[self.origin.line]
                .cached_writes
                .push_back(write);
        }
    }

    /// A write that passes a cache by leaves it with old data.
    fn replace_copies(&self, page: &mut Page, bytes: Range<u64>) {
        for copy in &mut page.copies {
            let goes_through = self.origin.uses_l2() && copy.is_of(self.origin.gpu);
            for (word, _) in words(bytes.start, bytes.end - bytes.start) {
                match goes_through {
                    true => copy.drop_word(index_of(word)),
                    false => copy.clean_word(index_of(word)),
                }
            }
        }
    }

    fn read_through_cache(&self, part: &Part, page: &mut Page, bytes: Range<u64>) {
        let Some(memory) = own_memory::read::<[u32; _]>(bytes.start & !(PAGE - 1)) else {
            return;
        };
        let memory: [u32; crate::shadow::WORDS] = memory;
        let gpu = self.origin.gpu;
        let copy = part.station.checker.gpus[gpu].copy(&mut page.copies, gpu, part.caching);
        let stale = words(bytes.start, bytes.end - bytes.start)
            .filter(|&(word, bytes)| !copy.read(index_of(word), memory[index_of(word)], bytes))
            .min();
        if let Some((word, _)) = stale {
            part.report(STALE, self.number, Party::Host("write"), word);
        }
    }
}
