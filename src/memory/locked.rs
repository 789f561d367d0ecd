//! Letting GPUs use memory that the client allocated itself.
//!
//! With shared virtual memory the kernel does all the book-keeping. Otherwise each locked range is
//! a kernel object with an address of its own, which lasts exactly until its last unlock.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Memory, Options, PointerInfo, Pool, pages_around};
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{Buffer, GpuSet, lock, page_size};

/// The host address and size of a locked range. Ranges may overlap.
type Key = (usize, usize);

struct Range {
    buffer: Buffer,
    locks: usize,
    flags: AllocFlags,
    gpus: GpuSet,
    user_data: usize,
}

#[derive(Default)]
struct Table {
    by_host: BTreeMap<Key, Range>,
    by_gpu_address: BTreeMap<usize, Key>,
    /// Bounds how far before an address a range that covers it can start.
    longest: usize,
}

#[derive(Default)]
pub(super) struct LockedRanges {
    table: Mutex<Table>,
    ever_used: AtomicBool,
}

impl Range {
    fn gpu_address(&self, host: usize) -> usize {
        self.buffer.address() + host % page_size()
    }
}

impl Table {
    fn starting_at(&self, address: usize) -> Option<Key> {
        let by_host = self
            .by_host
            .range((address, 0)..=(address, usize::MAX))
            .next()
            .map(|(key, _)| key);
        by_host
            .or_else(|| self.by_gpu_address.get(&address))
            .copied()
    }

    fn covering(&self, address: usize) -> Option<Key> {
        let mut nearby = self
            .by_host
            .range((address.saturating_sub(self.longest), 0)..=(address, usize::MAX));
        let by_host = nearby
            .rfind(|((start, size), _)| address - start < *size)
            .map(|(key, _)| key);
        let nearest = self.by_gpu_address.range(..=address).next_back();
        by_host
            .or(nearest
                .filter(|(start, key)| address - *start < key.1)
                .map(|(_, key)| key))
            .copied()
    }
}

impl LockedRanges {
    pub fn pointer_info<'a>(&self, address: usize, owner: &'a Agent) -> Option<PointerInfo<'a>> {
        let table = self
            .ever_used
            .load(Ordering::Relaxed)
            .then(|| lock(&self.table))?;
        let key @ (host_start, size) = table.covering(address)?;
        let range = &table.by_host[&key];
        Some(PointerInfo {
            kind: HSA_EXT_POINTER_TYPE_LOCKED,
            gpu_start: range.gpu_address(host_start),
            host_start,
            size,
            owner,
            cache_flags: range.flags,
            gpus: range.gpus,
            user_data: range.user_data,
        })
    }

    pub fn set_user_data(&self, address: usize, user_data: usize) -> Result<()> {
        let mut table = lock(&self.table);
        let range = table
            .starting_at(address)
            .and_then(|key| table.by_host.get_mut(&key));
        range.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?.user_data = user_data;
        Ok(())
    }

    fn add(&self, key: Key, range: Range) -> Result<usize> {
        self.ever_used.store(true, Ordering::Relaxed);
        let (mut table, gpus) = (lock(&self.table), range.gpus);
        table.longest = table.longest.max(key.1);
        // A range that is locked again keeps its first object, and so its address.
        let range = table.by_host.entry(key).or_insert(range);
        range.buffer.promise(gpus)?;
        range.gpus |= gpus;
        range.locks += 1;
        let address = range.gpu_address(key.0);
        table.by_gpu_address.insert(address, key);
        Ok(address)
    }
}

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
    pub fn pin(&self, pool: Pool, address: usize, size: usize, gpus: GpuSet) -> Result<Pinned> {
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
        let (start, len) = (pages.start, pages.len());
        // SAFETY: a client may lock only memory that it can read.
        unsafe { driver.check_user_pages(start, len) };
        if driver.has_svm() {
            match driver.share_pages(start, len, gpus, flags) {
                Ok(()) => return Ok(in_place),
                Err(error) => {
                    log::info!("{error}; locking {address:#x} as a kernel object instead")
                }
            }
        }
        let buffer = Buffer::user_pages(driver, device, start, len, flags).map_err(|error| {
            explained!(
                HSA_STATUS_ERROR,
                "cannot lock {size} bytes at {address:#x}: {error}"
            )
        })?;
        buffer.promise(gpus)?;
        Ok(Pinned {
            gpu_address: buffer.address() + address - start,
            buffer: Some(buffer),
        })
    }

    /// As [`Self::pin`], until [`Self::unlock`]. Returns the address for GPUs to use.
    pub fn lock(&self, pool: Pool, address: usize, size: usize, gpus: GpuSet) -> Result<usize> {
        let pinned = self.pin(pool, address, size, gpus)?;
        let Some(buffer) = pinned.buffer else {
            return Ok(pinned.gpu_address);
        };
        let flags = locked_flags(pool);
        self.locked.add(
            (address, size),
            Range {
                buffer,
                locks: 0,
                flags,
                gpus,
                user_data: 0,
            },
        )
    }

    /// Memory that was never locked is no error, since shared virtual memory leaves no record.
    pub fn unlock(&self, address: usize) {
        if !self.locked.ever_used.load(Ordering::Relaxed) {
            return;
        }
        let mut table = lock(&self.locked.table);
        let Some(key) = table.starting_at(address) else {
            return;
        };
        table
            .by_host
            .entry(key)
            .and_modify(|range| range.locks -= 1);
        if table.by_host[&key].locks == 0
            && let Some(range) = table.by_host.remove(&key)
        {
            table.by_gpu_address.remove(&range.gpu_address(key.0));
            // The kernel object is released outside the lock.
            drop(table);
        }
    }
}
