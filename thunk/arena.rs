//! One large range of addresses, reserved in advance and lent out in parts.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::spans::Spans;
use super::{Error, Region, Reservation, Result, lock, page_size};

/// Above a program that is not position-independent, and its heap.
const START: usize = 1 << 32;
/// Some devices and tools handle addresses of 40 bits only.
const END: usize = 1 << 40;

pub struct Arena {
    region: Arc<Region>,
    free: Mutex<Spans>,
}

/// Gives a span back to its arena when dropped.
pub struct Lease(&'static Arena, Range<usize>);

impl Arena {
    /// Takes as much as is free, and as the process's limit on addresses allows.
    pub fn new() -> Result<Self> {
        let mut starts = (0..8).map(|halvings| END - ((END - START) >> halvings));
        let range = starts.find_map(|start| Reservation::at(start, END - start).ok());
        let range = range.ok_or_else(|| Error::Unsupported(
            "HSA_RESERVE_SVM is set, and no addresses below 1 TiB can be reserved; unset it, or raise ulimit -v".to_owned()))?;
        let mut free = Spans::new();
        free.give(range.start()..END);
        Ok(Self {
            free: Mutex::new(free),
            region: Region::new(range),
        })
    }

    /// As [`Reservation::new`].
    pub fn reserve(
        &'static self,
        len: usize,
        alignment: usize,
        guard: usize,
    ) -> Result<Reservation> {
        let padded = len
            .saturating_add(alignment.saturating_sub(page_size()))
            .saturating_add(guard.saturating_mul(2));
        let first = lock(&self.free).take(padded).ok_or(Error::Call {
            call: "reserving addresses under HSA_RESERVE_SVM",
            source: std::io::ErrorKind::OutOfMemory.into(),
        })?;
        let start = (first + guard).next_multiple_of(alignment);
        let last = start + len + guard;
        lock(&self.free).give(last..first + padded);
        let lease = Lease(self, first..last);
        let part = self.region.lend(start - self.region.start(), len)?;
        Ok(part.under(lease))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.0.free).give(self.1.clone());
    }
}
