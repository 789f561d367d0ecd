//! Addresses and memory that clients get apart, and map to each other themselves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{Memory, Options, PointerInfo, Pool, PoolKind};
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::handles::HandleTable;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{GpuMapping, HUGE_PAGE, Physical, Reservation, lock, page_size};

struct Handle {
    memory: Physical,
    pool: u64,
    kind: hsa_amd_memory_type_t,
    cpu_access: bool,
    /// How often the client has yet to release it, and how often it is mapped.
    retained: usize,
    mapped: usize,
}

struct Mapping {
    /// Each agent that has access. These go before the addresses do.
    access: Vec<(usize, hsa_access_permission_t, Option<GpuMapping>)>,
    range: Reservation,
    handle: u64,
    offset: usize,
}

pub struct Reserved {
    range: Arc<Reservation>,
    pub size: usize,
    /// It is ordinary memory, for shared virtual memory.
    pub with_pages: bool,
}

#[derive(Default)]
struct Ranges {
    mapped: BTreeMap<usize, Mapping>,
    reserved: BTreeMap<usize, Reserved>,
}

#[derive(Default)]
pub(super) struct VirtualMemory {
    ranges: Mutex<Ranges>,
    handles: HandleTable<Handle>,
    ever_used: AtomicBool,
}

impl Mapping {
    fn end(&self) -> usize {
        self.range.start() + self.range.len()
    }
}

impl Ranges {
    fn reservation_around(&self, range: &Range<usize>) -> Result<&Reserved> {
        let nearest = self.reserved.range(..=range.start).next_back();
        let found = nearest.filter(|(start, reserved)| range.end <= *start + reserved.size);
        found
            .map(|(_, reserved)| reserved)
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    fn mapping_in(&self, range: Range<usize>) -> Option<&Mapping> {
        self.mapped
            .range(..range.end)
            .next_back()
            .map(|(_, mapping)| mapping)
            .filter(|mapping| mapping.end() > range.start)
    }

    fn mapping_at(&self, address: usize) -> Result<&Mapping> {
        self.mapping_in(address..address.saturating_add(1))
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)
    }

    /// The end of the mappings that follow each other from the start of `range` until it is covered.
    fn run_over(&self, range: &Range<usize>) -> Result<usize> {
        let mut end = range.start;
        while end < range.end {
            end = self
                .mapped
                .get(&end)
                .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
                .end();
        }
        Ok(end)
    }
}

fn protection(permission: hsa_access_permission_t) -> i32 {
    match permission {
        HSA_ACCESS_PERMISSION_RO => libc::PROT_READ,
        HSA_ACCESS_PERMISSION_WO => libc::PROT_WRITE,
        HSA_ACCESS_PERMISSION_RW => libc::PROT_READ | libc::PROT_WRITE,
        _ => libc::PROT_NONE,
    }
}

impl VirtualMemory {
    fn with_handle<R>(
        &self,
        handle: u64,
        work: impl FnOnce(&mut Handle) -> Result<R>,
    ) -> Result<R> {
        self.handles
            .write(handle, work)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
    }

    /// Changes the counts of a handle, and frees it once nothing holds it. The ranges are locked.
    fn recount(
        &self,
        _: &mut Ranges,
        handle: u64,
        change: impl FnOnce(&mut Handle) -> Result<()>,
    ) -> Result<()> {
        if self.with_handle(handle, |entry| {
            change(entry).map(|()| entry.retained + entry.mapped == 0)
        })? {
            self.handles.remove(handle);
        }
        Ok(())
    }

    fn grant(
        &self,
        mapping: &mut Mapping,
        agent: &Agent,
        permission: hsa_access_permission_t,
    ) -> Result<()> {
        if mapping
            .access
            .iter()
            .any(|access| (access.0, access.1) == (agent.index, permission))
        {
            return Ok(());
        }
        mapping.access.retain(|access| access.0 != agent.index);
        let (range, offset, protection) = (&mapping.range, mapping.offset, protection(permission));
        let on_gpu = self.with_handle(mapping.handle, |handle| {
            let mapped = match &agent.gpu {
                Some(_) if protection == libc::PROT_NONE => Ok(None),
                Some(gpu) => handle
                    .memory
                    .map_to_gpu(gpu.device, range, offset, protection)
                    .map(Some),
                None if !handle.cpu_access && protection == libc::PROT_NONE => Ok(None),
                None => handle
                    .memory
                    .map_to_cpu(range, offset, protection)
                    .map(|()| None),
            };
            mapped.map_err(|error| {
                explained!(
                    HSA_STATUS_ERROR,
                    "cannot give node {} access to {:#x}: {error}",
                    agent.node.id,
                    range.start()
                )
            })
        })?;
        if protection != libc::PROT_NONE {
            mapping.access.push((agent.index, permission, on_gpu));
        }
        Ok(())
    }
}

impl Memory {
    fn ranges(&self) -> std::sync::MutexGuard<'_, Ranges> {
        lock(&self.virtual_memory.ranges)
    }

    /// Takes `wanted` if it is free.
    pub fn reserve_addresses(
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
        let alignment = alignment.max(if len >= HUGE_PAGE { HUGE_PAGE } else { 0 });
        let range = Arc::new(match (exact.flatten(), with_pages) {
            (Some(range), true) => range.back_with_ordinary_pages().map(|()| range)?,
            (Some(range), false) => range,
            (None, true) => Reservation::of_ordinary_pages(len, alignment)?,
            (None, false) => Reservation::new(len, alignment, 0)?,
        });
        let start = range.start();
        self.virtual_memory.ever_used.store(true, Ordering::Relaxed);
        self.ranges().reserved.insert(
            start,
            Reserved {
                range,
                size,
                with_pages,
            },
        );
        Ok(start)
    }

    pub fn free_addresses(&self, start: usize, size: usize) -> Result<()> {
        let mut ranges = self.ranges();
        let whole = ranges
            .reserved
            .get(&start)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?
            .size;
        ensure!(
            size == whole,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "{whole} bytes are reserved at {start:#x}, not {size}"
        );
        ensure!(
            ranges.mapping_in(start..start + size).is_none(),
            HSA_STATUS_ERROR_RESOURCE_FREE
        );
        ranges.reserved.remove(&start);
        Ok(())
    }

    /// Describes the reservation around `address` by its start and its record.
    pub fn inspect_reservation<R>(
        &self,
        address: usize,
        look: impl FnOnce(usize, &Reserved) -> R,
    ) -> Option<R> {
        let ranges = self
            .virtual_memory
            .ever_used
            .load(Ordering::Relaxed)
            .then(|| self.ranges())?;
        let reserved = ranges
            .reservation_around(&(address..address.checked_add(1)?))
            .ok()?;
        Some(look(reserved.range.start(), reserved))
    }

    fn add_handle(&self, memory: Physical, pool: Pool, kind: hsa_amd_memory_type_t) -> Result<u64> {
        let cpu_access =
            !memory.in_vram || pool.owner.as_gpu().is_none_or(|gpu| gpu.has_large_bar());
        self.virtual_memory.handles.insert(Handle {
            memory,
            pool: pool.handle(),
            kind,
            cpu_access,
            retained: 1,
            mapped: 0,
        })
    }

    pub fn create_handle(
        &self,
        pool: Pool,
        size: usize,
        kind: hsa_amd_memory_type_t,
    ) -> Result<u64> {
        ensure!(
            size > 0 && size.is_multiple_of(page_size()),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        ensure!(
            size <= pool.largest_allocation(&self.machine),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        let (device, place) = match &pool.owner.gpu {
            Some(gpu) => (gpu.device, AllocFlags::VRAM),
            None => (
                self.machine
                    .first_device()
                    .ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?,
                AllocFlags::GTT,
            ),
        };
        let flags = pool.kernel_flags(Options::empty()) | place;
        let memory = self.relieving(pool.owner, || {
            Ok(Physical::new(self.machine.driver, device, size, flags)?)
        })?;
        self.add_handle(memory, pool, kind)
    }

    pub fn import_handle(&self, dmabuf: BorrowedFd) -> Result<u64> {
        let refused = |error| {
            explained!(
                HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
                "cannot import a descriptor as GPU memory: {error}"
            )
        };
        let info = self.machine.driver.dmabuf_info(dmabuf).map_err(refused)?;
        let owner = self
            .owner_of(&info)
            .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        let memory = Physical::import(self.machine.driver, dmabuf, &info).map_err(refused)?;
        self.add_handle(
            memory,
            Pool {
                owner,
                kind: PoolKind::Coarse,
            },
            MEMORY_TYPE_PINNED,
        )
    }

    pub fn export_handle(&self, handle: u64) -> Result<OwnedFd> {
        self.virtual_memory
            .with_handle(handle, |handle| Ok(handle.memory.export()?))
    }

    /// The handle of its pool, and its type.
    pub fn describe_handle(&self, handle: u64) -> Result<(u64, hsa_amd_memory_type_t)> {
        self.virtual_memory
            .with_handle(handle, |handle| Ok((handle.pool, handle.kind)))
    }

    /// The handle that is mapped at `address`, which must be released once more.
    pub fn retain_handle(&self, address: usize) -> Result<u64> {
        let mut ranges = self.ranges();
        let handle = ranges.mapping_at(address)?.handle;
        self.virtual_memory.recount(&mut ranges, handle, |handle| {
            handle.retained += 1;
            Ok(())
        })?;
        Ok(handle)
    }

    pub fn release_handle(&self, handle: u64) -> Result<()> {
        self.virtual_memory
            .recount(&mut self.ranges(), handle, |handle| {
                handle.retained = handle
                    .retained
                    .checked_sub(1)
                    .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
                Ok(())
            })
    }

    /// No agent has access to the new mapping.
    pub fn map_handle(&self, range: Range<usize>, handle: u64, offset: usize) -> Result<()> {
        let mut ranges = self.ranges();
        let reserved = ranges.reservation_around(&range)?.range.clone();
        ensure!(
            (range.start | range.end | offset).is_multiple_of(page_size()),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        ensure!(
            ranges.mapping_in(range.clone()).is_none(),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        let count = |handle: &mut Handle| {
            ensure!(
                offset.saturating_add(range.len()) <= handle.memory.len,
                HSA_STATUS_ERROR_INVALID_ARGUMENT
            );
            handle.mapped += 1;
            Ok(())
        };
        self.virtual_memory
            .recount(&mut ranges, handle, count)
            .map_err(|_| HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let lent = reserved.lend(range.start - reserved.start(), range.len());
        ranges.mapped.insert(
            range.start,
            Mapping {
                access: Vec::new(),
                range: lent,
                handle,
                offset,
            },
        );
        Ok(())
    }

    /// `range` is one or more whole mappings.
    pub fn unmap_handles(&self, range: Range<usize>) -> Result<()> {
        let mut ranges = self.ranges();
        ensure!(
            ranges.run_over(&range)? == range.end,
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        let handles: Vec<_> = ranges
            .mapped
            .extract_if(range, |_, _| true)
            .map(|(_, mapping)| mapping.handle)
            .collect();
        handles.into_iter().try_for_each(|handle| {
            self.virtual_memory.recount(&mut ranges, handle, |handle| {
                handle.mapped -= 1;
                Ok(())
            })
        })
    }

    /// Changes the access of these agents alone, to each mapping that starts in `range`.
    pub fn set_access(
        &self,
        range: Range<usize>,
        wanted: &[(&Agent, hsa_access_permission_t)],
    ) -> Result<()> {
        let mut ranges = self.ranges();
        ranges.reservation_around(&range)?;
        ranges.run_over(&range)?;
        ranges.mapped.range_mut(range).try_for_each(|(_, mapping)| {
            wanted.iter().try_for_each(|(agent, permission)| {
                self.virtual_memory.grant(mapping, agent, *permission)
            })
        })
    }

    /// Lets `agents` read and write the mapping at `address`, and those that follow it without a gap.
    pub fn allow_mapped_access(&self, address: usize, agents: &[&Agent]) -> Result<()> {
        let mut ranges = self.ranges();
        let mut next = ranges.mapping_at(address)?.range.start();
        while let Some(mapping) = ranges.mapped.get_mut(&next) {
            agents.iter().try_for_each(|agent| {
                self.virtual_memory
                    .grant(mapping, agent, HSA_ACCESS_PERMISSION_RW)
            })?;
            next = mapping.end();
        }
        Ok(())
    }

    pub fn access(&self, address: usize, agent: &Agent) -> Result<hsa_access_permission_t> {
        let ranges = self.ranges();
        let access = ranges
            .mapping_at(address)?
            .access
            .iter()
            .find(|access| access.0 == agent.index);
        Ok(access.map_or(HSA_ACCESS_PERMISSION_NONE, |access| access.1))
    }

    pub(super) fn mapped_pointer_info(&self, address: usize) -> Option<PointerInfo<'_>> {
        let ranges = self
            .virtual_memory
            .ever_used
            .load(Ordering::Relaxed)
            .then(|| self.ranges())?;
        let mapping = ranges.mapping_at(address).ok()?;
        let pool = Pool::by_handle(&self.machine, self.describe_handle(mapping.handle).ok()?.0)?;
        Some(PointerInfo {
            kind: HSA_EXT_POINTER_TYPE_HSA_VMEM,
            gpu_start: mapping.range.start(),
            host_start: mapping.range.start(),
            size: mapping.range.len(),
            owner: pool.owner,
            cache_flags: pool.cache_flags(Options::empty()),
            gpus: mapping
                .access
                .iter()
                .flat_map(|access| self.machine.agents[access.0].gpu_set().iter())
                .collect(),
            user_data: 0,
        })
    }

    /// Whether mappings cover all of `range`, which may start and end inside them.
    pub fn is_mapped(&self, range: Range<usize>) -> bool {
        let ranges = self.ranges();
        ranges
            .mapping_at(range.start)
            .and_then(|first| ranges.run_over(&(first.end()..range.end)))
            .is_ok()
    }
}
