//! One large range of addresses, reserved in advance and lent out in parts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Error, Region, Reservation, Result, lock};

/// Above a program that is not position-independent, and its heap.
const START: usize = 1 << 32;
/// Some devices and tools handle addresses of 40 bits only.
const END: usize = 1 << 40;

pub struct Arena {
    region: Arc<Region>,
    /// The end of each free span, by its start. No two touch.
    free: Mutex<BTreeMap<usize, usize>>,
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
        Ok(Self {
            free: Mutex::new([(range.start(), END)].into()),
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
        let mut free = lock(&self.free);
        let fit = free.iter().find_map(|(&first, &end)| {
            let start = first
                .checked_add(guard)?
                .checked_next_multiple_of(alignment)?;
            let last = start.checked_add(len)?.checked_add(guard)?;
            (last <= end).then_some((start, first..last, end))
        });
        let (start, taken, end) = fit.ok_or(Error::Call {
            call: "reserving addresses under HSA_RESERVE_SVM",
            source: std::io::ErrorKind::OutOfMemory.into(),
        })?;
        let part = self.region.lend(start - self.region.start(), len)?;
        free.remove(&taken.start);
        free.extend((taken.end < end).then_some((taken.end, end)));
        Ok(part.under(Lease(self, taken)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (mut free, Range { start, end }) = (lock(&self.0.free), self.1.clone());
        let end = free.remove(&end).unwrap_or(end);
        let before = free
            .range(..start)
            .next_back()
            .filter(|span| *span.1 == start);
        let start = before.map_or(start, |span| *span.0);
        free.insert(start, end);
    }
}
