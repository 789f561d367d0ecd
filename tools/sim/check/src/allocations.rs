//! The bounds of the client's buffers, which the driver does not know: it sees only whole blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::clock::Number;
use crate::finding::{Buffer, Location};
use crate::findings::Problem;
use crate::{Checker, Kind};

pub const OVERRUN: Problem = (Kind::Overrun, "an access goes past the end of a buffer");
const UNDERRUN: Problem = (
    Kind::Overrun,
    "an access comes before the start of a buffer",
);
const STRAY: Problem = (Kind::Overrun, "an access is in no buffer, and near none");
pub const FREED: Problem = (
    Kind::UseAfterFree,
    "a buffer is used after it has been freed",
);

/// An access that is further than this from a buffer is not blamed on it.
const NEAR: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: u64,
    pub end: u64,
    pub is_freed: bool,
    /// While only this process's CPU and GPUs can write it, the first work that may have.
    pub fresh_since: Option<Number>,
}

/// A freed buffer stays until its addresses are used again.
#[derive(Default)]
pub struct Allocations(BTreeMap<u64, Allocation>);

impl Allocations {
    fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = &Allocation> {
        let before_end = self.0.range(..range.end).rev().map(|it| it.1);
        before_end.take_while(|it| it.end > range.start)
    }

    pub fn at(&self, address: u64) -> Option<Allocation> {
        self.overlapping(&(address..address.saturating_add(1)))
            .next()
            .copied()
    }

    pub fn at_mut(&mut self, address: u64) -> Option<&mut Allocation> {
        let start = self.at(address)?.start;
        self.0.get_mut(&start)
    }

    pub fn has_any_in(&self, range: &Range<u64>) -> bool {
        self.overlapping(range).next().is_some()
    }

    pub fn has_live_in(&self, range: &Range<u64>) -> bool {
        self.overlapping(range).any(|it| !it.is_freed)
    }

    pub fn remove(&mut self, range: &Range<u64>, only_freed: bool) {
        let doomed = self
            .overlapping(range)
            .filter(|it| it.is_freed || !only_freed);
        for start in Vec::from_iter(doomed.map(|it| it.start)) {
            self.0.remove(&start);
        }
    }

    pub fn insert(&mut self, allocation: Allocation) {
        self.remove(&(allocation.start..allocation.end), false);
        self.0.insert(allocation.start, allocation);
    }

    /// The buffer that holds `address`, or else the nearest live one.
    fn blamed_for(&self, address: u64) -> Option<Allocation> {
        let is_live = |it: &(_, &Allocation)| !it.1.is_freed;
        let before = self.0.range(..address).rev().find(is_live);
        let after = self.0.range(address..).find(is_live);
        let distance = |it: &Allocation| {
            it.start
                .saturating_sub(address)
                .max(address.saturating_sub(it.end))
        };
        let nearest = before
            .into_iter()
            .chain(after)
            .map(|it| *it.1)
            .min_by_key(distance);
        self.at(address)
            .or(nearest.filter(|it| distance(it) < NEAR))
    }

    /// What is wrong with an address that is in no live buffer.
    pub fn problem_at(&self, address: u64) -> Problem {
        match self.blamed_for(address) {
            None => STRAY,
            Some(buffer) if buffer.is_freed => FREED,
            Some(buffer) if address < buffer.start => UNDERRUN,
            Some(_) => OVERRUN,
        }
    }
}

fn location(address: u64, is_vram: Option<bool>, buffer: Option<Allocation>) -> Option<Location> {
    let memory = is_vram.map_or("unknown", |is_vram| if is_vram { "device" } else { "host" });
    let buffer = buffer.map(|it| Buffer {
        address: it.start,
        size: it.end - it.start,
        offset: address.wrapping_sub(it.start) as i64,
    });
    Some(Location {
        memory: memory.to_owned(),
        address,
        buffer,
    })
}

impl Checker {
    pub(crate) fn locate(&self, address: u64, is_vram: Option<bool>) -> Option<Location> {
        let buffer = self.allocations.read().unwrap().at(address);
        location(address, is_vram, buffer)
    }

    /// As [`Self::locate`], for an address that is out of bounds.
    pub(crate) fn locate_stray(&self, address: u64, is_vram: Option<bool>) -> Option<Location> {
        let buffer = self.allocations.read().unwrap().blamed_for(address);
        location(address, is_vram, buffer)
    }
}
