//! Letting GPUs use memory that the client allocated itself.
//!
//! With shared virtual memory the kernel does the book-keeping, apart from which pages must stay
//! mapped. Otherwise each locked range is a kernel object with an address of its own, which lasts
//! exactly until its last unlock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::kept_mapped::{Hold, KeptMapped};
use super::{Entry, Memory, Options, Pool, pages_around};
use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{Buffer, GpuSet, lock, page_size};

/// Memory that GPUs can use until this is dropped.
pub struct Pinned {
    pub gpu_address: usize,
    buffer: Option<Buffer>,
    hold: Option<Hold>,
}

/// The locks on shared pages, where the kernel would not keep those mapped by itself.
pub(super) struct SharedLocks {
    kept: Arc<KeptMapped>,
    /// By address, the longest first.
    of_clients: Mutex<BTreeMap<usize, Vec<Hold>>>,
}

impl SharedLocks {
    pub fn if_needed(machine: &Machine) -> Option<Self> {
        (machine.xnack && machine.driver.can_keep_pages_mapped()).then(|| Self {
            kept: KeptMapped::new(machine.driver),
            of_clients: Mutex::default(),
        })
    }

    fn add(&self, address: usize, hold: Hold) {
        let mut all = lock(&self.of_clients);
        let holds = all.entry(address).or_default();
        holds.insert(holds.partition_point(|it| it.size() >= hold.size()), hold);
    }

    /// An unlock does not say which size it means, and the shortest is safe to give up.
    fn take(&self, address: usize) -> Option<Hold> {
        let mut all = lock(&self.of_clients);
        let holds = all.get_mut(&address)?;
        let shortest = holds.pop();
        if holds.is_empty() {
            all.remove(&address);
        }
        shortest
    }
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
            hold: None,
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
        let shared = self.shared_locks.as_ref();
        let hold = shared.map(|shared| shared.kept.hold(address, size));
        // SAFETY: the caller's promise.
        let locked = unsafe { driver.lock_pages(device, pages, gpus, flags, hold.is_some()) };
        let refused = |error| {
            explained!(
                HSA_STATUS_ERROR,
                "cannot lock {size} bytes at {address:#x}: {error}"
            )
        };
        let Some(buffer) = locked.map_err(refused)? else {
            return Ok(Pinned { hold, ..in_place });
        };
        buffer.promise(gpus)?;
        Ok(Pinned {
            gpu_address: buffer.address() + address % page_size(),
            buffer: Some(buffer),
            hold: None,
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
        if let Some((shared, hold)) = self.shared_locks.as_ref().zip(pinned.hold) {
            shared.add(address, hold);
        }
        let Some(buffer) = pinned.buffer else {
            return Ok(pinned.gpu_address);
        };
        let (node, flags) = (self.machine.first_cpu().node.id, locked_flags(pool));
        // SAFETY: the buffer was made over those pages.
        let new =
            unsafe { Entry::of_locked_pages(self.holder, buffer, (address, size), node, flags) };
        // SAFETY: it adds or counts only the caller's own lock.
        let mut entries = unsafe { self.book.open() };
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

    /// Memory that was never locked is no error, since shared virtual memory need leave no record.
    ///
    /// # Safety
    /// The lock must be the caller's to end, with no work that still relies on it.
    pub unsafe fn unlock(&self, address: usize) {
        let shared = self.shared_locks.as_ref();
        if shared.and_then(|shared| shared.take(address)).is_some() {
            return;
        }
        // SAFETY: the caller's promise.
        let Some(mut entries) = (unsafe { self.book.if_used() }) else {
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
