//! Letting another process or driver have a block, without showing it anything that was freed.
//!
//! It gets the whole block, and may outlast the allocation. So an exported block is never cached,
//! and the pages of an exported allocation get no new owner while it may still use them.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Memory;
use super::heap::{Heap, Run};
use super::index::Found;
use crate::abi::*;
use crate::error::Result;
use crate::thunk::{Buffer, lock};

/// How many withheld runs an allocation looks at before it takes a new slab.
const REVIEWED_AT_ONCE: usize = 32;

fn dmabuf_of(buffer: &Buffer, address: usize) -> Result<OwnedFd> {
    let dmabuf = buffer.export();
    dmabuf.map_err(|error| explained!(HSA_STATUS_ERROR, "cannot export {address:#x}: {error}"))
}

impl Memory {
    fn holding(&self, address: usize, len: usize) -> Result<Found<'_>> {
        self.allocation_holding(address, len)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)
    }

    /// Gives `how` the block of an allocation, and returns the offset of `address` in it too.
    ///
    /// # Safety
    /// As for [`Self::export_by`].
    unsafe fn with_buffer<T>(
        &self,
        found: &Found,
        address: usize,
        how: impl FnOnce(&Buffer) -> Result<T>,
    ) -> Result<(T, usize)> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { found.block.buffer() };
        let buffer = buffer.as_ref().ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        Ok((how(buffer)?, address - buffer.address()))
    }

    /// Wipes what earlier owners left in the unallocated parts of a block.
    ///
    /// # Safety
    /// This memory must have found the allocation, which must last until this returns.
    unsafe fn mark_exported(&self, found: &Found) -> Result<()> {
        let (_exporting, block) = (lock(&self.exporting), found.block);
        if block.exported.load(Relaxed) {
            return Ok(());
        }
        let dirty_end = || block.start.load(Relaxed) + block.dirty.load(Relaxed);
        if !block.is_slab.load(Relaxed) {
            let end = found.start + found.size.next_multiple_of(1 << self.index.page_shift);
            // SAFETY: these pages are past the block's only allocation.
            unsafe { self.wipe_now(block, end..dirty_end()) }?;
            // SAFETY: it says whether the export goes ahead.
            unsafe { block.exported.store(true, Relaxed) };
            return Ok(());
        }
        let (heap, mut wiped) = (self.heap_of(block)?, Ok(()));
        // SAFETY: the caller's promise.
        for run in unsafe { heap.export_slab(&self.index, found.id) } {
            let dirty = run.range().start..run.range().end.min(dirty_end());
            // SAFETY: the run is free, and held out of the heap until it is given back.
            wiped = wiped.and_then(|()| unsafe { self.wipe_now(block, dirty) });
            // SAFETY: the run is this heap's, and free. The allocation keeps the slab.
            unsafe { heap.give_back(&self.index, run) };
        }
        // SAFETY: it says whether the export goes ahead.
        wiped.inspect_err(|_| unsafe { block.exported.store(false, Relaxed) })
    }

    /// Shares for good the block around `len` bytes at `address`, and gives their offset in it.
    /// `how` is also told whether the block holds other allocations, and may share nothing.
    ///
    /// # Safety
    /// As for [`Self::export`], and `how` must not write to the block.
    pub unsafe fn export_by<T>(
        &self,
        address: usize,
        len: usize,
        how: impl FnOnce(&Buffer, bool) -> Result<Option<T>>,
    ) -> Result<Option<(T, usize)>> {
        let found = self.holding(address, len)?;
        let is_slab = found.block.is_slab.load(Relaxed);
        let (Some(shared), offset) =
            // SAFETY: the caller's promise.
            unsafe { self.with_buffer(&found, address, |buffer| how(buffer, is_slab)) }?
        else {
            return Ok(None);
        };
        // SAFETY: the caller's promise.
        unsafe { self.mark_exported(&found) }?;
        found.record.given_away.store(true, Relaxed);
        Ok(Some((shared, offset)))
    }

    /// # Safety
    /// A client must have asked, since the descriptor can write to all of the block. It must keep the
    /// allocation until this returns.
    pub unsafe fn export(&self, address: usize, len: usize) -> Result<(OwnedFd, usize)> {
        if !self.owns(address) {
            // SAFETY: the caller's promise.
            return unsafe { self.export_mapped(address, len) };
        }
        let export = |buffer: &Buffer, _| dmabuf_of(buffer, address).map(Some);
        // SAFETY: the caller's promise, and an export writes nothing.
        unsafe { self.export_by(address, len, export) }?.ok_or(HSA_STATUS_ERROR)
    }

    /// Fails if [`Self::lend`] would, and shares nothing.
    pub fn check_exportable(&self, address: usize, len: usize) -> Result<()> {
        let found = self.holding(address, len)?;
        // SAFETY: the descriptor is closed at once.
        unsafe { self.with_buffer(&found, address, |buffer| dmabuf_of(buffer, address)) }.map(drop)
    }

    /// As [`Self::export`], for a process that will hold the lease, if there is one, while it has
    /// the memory mapped.
    ///
    /// # Safety
    /// As for [`Self::export`].
    pub unsafe fn lend(
        &self,
        address: usize,
        len: usize,
    ) -> Result<(OwnedFd, usize, Option<OwnedFd>)> {
        let found = self.holding(address, len)?;
        let is_slab = found.block.is_slab.load(Relaxed);
        let (dmabuf, offset) =
            // SAFETY: the caller's promise.
            unsafe { self.with_buffer(&found, address, |buffer| dmabuf_of(buffer, address)) }?;
        // Last, since an export can do without it if descriptors run out.
        let lease = is_slab.then(|| self.leases.grant(found.start)).flatten();
        // SAFETY: the caller's promise.
        unsafe { self.mark_exported(&found) }?;
        found.record.given_away.fetch_or(lease.is_none(), Relaxed);
        Ok((dmabuf, offset, lease))
    }

    /// Disposes of the pages of a freed allocation in an exported slab.
    ///
    /// # Safety
    /// `run` must be what closing that allocation in `heap` gave.
    #[cold]
    pub(super) unsafe fn free_exported(&self, heap: &Heap, run: Run, given_away: bool) {
        let (id, is_leased) = (
            run.block(),
            !given_away && self.leases.is_held(run.range().start),
        );
        let is_clean = || {
            // SAFETY: the run has been freed, and not yet given back.
            unsafe { self.wipe_now(self.index.block(id), run.range()) }.is_ok()
        };
        let slab_is_unused = if !given_away && !is_leased && is_clean() {
            // SAFETY: the caller's promise.
            unsafe { heap.give_back(&self.index, run) }
        } else {
            // SAFETY: the caller's promise.
            unsafe { heap.withhold(&self.index, run, is_leased) }
        };
        if slab_is_unused {
            // SAFETY: its last run has just gone.
            unsafe { self.release(id) };
        }
    }

    /// Frees withheld runs whose leases have ended.
    ///
    /// # Safety
    /// `heap` must be one of this memory's.
    #[cold]
    pub(super) unsafe fn review_leases(&self, heap: &Heap, all: bool) {
        for run in heap.take_leased(if all { usize::MAX } else { REVIEWED_AT_ONCE }) {
            // SAFETY: a withheld run is one that closing gave.
            unsafe { self.free_exported(heap, run, false) };
        }
    }
}
