//! Addresses that clients reserve.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::abi::*;
use crate::error::Result;
use crate::thunk::{HUGE_PAGE, Reservation, lock, page_size};

#[derive(Default)]
pub struct VirtualMemory {
    reserved: Mutex<BTreeMap<usize, (Reservation, usize)>>,
}

impl VirtualMemory {
    /// Takes `wanted` if it is free. Addresses `with_pages` are ordinary memory, to be shared later.
    pub fn reserve(
        &self,
        size: usize,
        wanted: usize,
        alignment: usize,
        with_pages: bool,
    ) -> Result<usize> {
        ensure!(
            size > 0 && (alignment == 0 || alignment.is_power_of_two()),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        let len = size
            .checked_next_multiple_of(page_size())
            .ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        let alignment = alignment.max(page_size());
        let exact = (wanted != 0 && wanted.is_multiple_of(alignment))
            .then(|| Reservation::at(wanted, len).ok());
        let anywhere = || {
            Reservation::new(
                len,
                alignment.max(if len >= HUGE_PAGE { HUGE_PAGE } else { 0 }),
                0,
            )
        };
        let range = exact.flatten().map_or_else(anywhere, Ok)?;
        if with_pages {
            range.back_with_ordinary_pages()?;
        }
        let start = range.start();
        lock(&self.reserved).insert(start, (range, size));
        Ok(start)
    }

    pub fn free(&self, start: usize, size: usize) -> Result<()> {
        let mut reserved = lock(&self.reserved);
        let whole = reserved
            .get(&start)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
            .1;
        ensure!(
            size == whole,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "{whole} bytes are reserved at {start:#x}, not {size}"
        );
        reserved.remove(&start);
        Ok(())
    }
}
