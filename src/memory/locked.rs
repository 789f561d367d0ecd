//! Letting GPUs use memory that the client allocated itself.
//!
//! With shared virtual memory the kernel does all the book-keeping. Otherwise each locked range is
//! a kernel object with an address of its own, which lasts exactly until its last unlock.

use super::{Entry, Memory, Options, Pool, pages_around};
use crate::abi::*;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{Buffer, GpuSet, page_size};

/// Memory that GPUs can use until this is dropped.
pub struct Pinned {
    pub gpu_address: usize,
    buffer: Option<Buffer>,
}

fn locked_flags(pool: Pool) -> AllocFlags {
    pool.cache_flags(Options::empty()) - AllocFlags::UNCACHED
}

impl Memory {
    /// Lets `gpus` use `size` bytes at `address`, cached as memory from `pool` is.
    ///
    /// # Safety
    /// The bytes must be readable. GPUs get all of their pages, and with shared virtual memory keep
    /// them, so whoever submits work must keep it within the bytes and within their life.
    pub unsafe fn pin(
        &self,
        pool: Pool,
        address: usize,
        size: usize,
        gpus: GpuSet,
    ) -> Result<Pinned> {
        let in_place = Pinned {
            gpu_address: address,
            buffer: None,
        };
        let (driver, Some(device)) = (self.machine.driver, self.machine.first_device()) else {
            return Ok(in_place);
        };
        if gpus.is_empty() {
            return Ok(in_place);
        }
        if let Some(block) = self.block_holding(address, size) {
            return self.share_block(block, gpus).map(|()| in_place);
        }
        let (pages, flags) = (pages_around(address, size)?, locked_flags(pool));
        // SAFETY: the caller's promise.
        let locked = unsafe { driver.lock_pages(device, pages, gpus, flags) };
        let refused = |error| {
            explained!(
                HSA_STATUS_ERROR,
                "cannot lock {size} bytes at {address:#x}: {error}"
            )
        };
        let Some(buffer) = locked.map_err(refused)? else {
            return Ok(in_place);
        };
        buffer.promise(gpus)?;
        Ok(Pinned {
            gpu_address: buffer.address() + address % page_size(),
            buffer: Some(buffer),
        })
    }

    /// As [`Self::pin`], until [`Self::unlock`]. Returns the address for GPUs to use.
    ///
    /// # Safety
    /// As for [`Self::pin`].
    pub unsafe fn lock(
        &self,
        pool: Pool,
        address: usize,
        size: usize,
        gpus: GpuSet,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        let pinned = unsafe { self.pin(pool, address, size, gpus) }?;
        let Some(buffer) = pinned.buffer else {
            return Ok(pinned.gpu_address);
        };
        let (node, flags) = (self.machine.first_cpu().node.id, locked_flags(pool));
        // SAFETY: the buffer was made over those pages.
        let new =
            unsafe { Entry::of_locked_pages(self.holder, buffer, (address, size), node, flags) };
        let mut entries = self.book.open();
        // A range that is locked again keeps its first object, and so its address.
        let first = entries.starting_at(&[self.holder], address, Some(size));
        let Some(first) = first.filter(|it| it.is_locked_pages() && it.host_start == address)
        else {
            return Ok(entries.insert(Entry { gpus, ..new }));
        };
        first.share(gpus)?;
        first.registrations += 1;
        Ok(first.gpu_start)
    }

    /// Memory that was never locked is no error, since shared virtual memory leaves no record.
    pub fn unlock(&self, address: usize) {
        let Some(mut entries) = self.book.if_used() else {
            return;
        };
        let entry = entries.starting_at(&[self.holder], address, None);
        let Some(entry) = entry.filter(|entry| entry.is_locked_pages()) else {
            return;
        };
        entry.registrations -= 1;
        let last = (entry.registrations == 0).then_some(entry.gpu_start);
        let released = last.map(|start| entries.remove(start));
        drop((entries, released));
    }
}
