//! Addresses and memory that clients get apart, and map to each other themselves.

use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};

use super::entry::{Mapping, Reserved};
use super::{Backing, Entries, Entry, Memory, Options, Pool, PoolKind};
use crate::abi::*;
use crate::agent::Agent;
use crate::error::Result;
use crate::handles::HandleTable;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{GpuSet, HUGE_PAGE, Physical, Region, Reservation, lock, page_size};

struct Handle {
    memory: Physical,
    pool: u64,
    kind: hsa_amd_memory_type_t,
    options: Options,
    cpu_access: bool,
    /// How often the client has yet to release it, and how often it is mapped.
    retained: usize,
    mapped: usize,
}

pub struct HandleInfo<'a> {
    pub pool: Pool<'a>,
    pub kind: hsa_amd_memory_type_t,
    pub size: usize,
    options: Options,
}

#[derive(Default)]
pub(super) struct VirtualMemory {
    /// Held by whoever has a mapping out of the book, and across calls to the kernel, which the
    /// book's lock is not.
    changing: Mutex<()>,
    handles: HandleTable<Handle>,
}

type SharedMapping = Arc<Mutex<Mapping>>;

fn protection(permission: hsa_access_permission_t) -> i32 {
    // GPUs may run whatever they may read, and the CPU runs none of it.
    match hsa_access_permission_t(permission.0 & HSA_ACCESS_PERMISSION_RW.0) {
        HSA_ACCESS_PERMISSION_NONE if permission == HSA_ACCESS_PERMISSION_EX => libc::PROT_READ,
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

    /// Changes the counts of a handle, and frees it once nothing holds it.
    fn recount(
        &self,
        _changing: &MutexGuard<()>,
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
        let (range, offset, protection) =
            (&mut mapping.range, mapping.offset, protection(permission));
        let on_gpu = self.with_handle(mapping.handle, |handle| {
            let mapped = match &agent.gpu {
                Some(_) if protection == libc::PROT_NONE => Ok(None),
                // SAFETY: a mapping drops its accesses before its range.
                Some(gpu) => unsafe {
                    handle
                        .memory
                        .map_to_gpu(gpu.device, range, offset, protection)
                }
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
    fn changing(&self) -> MutexGuard<'_, ()> {
        lock(&self.virtual_memory.changing)
    }

    fn reservation_around<'a>(
        &self,
        entries: &'a Entries,
        range: &Range<usize>,
    ) -> Result<&'a Reserved> {
        let nearest = entries.reserved.range(..=range.start).next_back();
        let found =
            nearest.filter(|(start, it)| range.end <= *start + it.size && it.holder == self.holder);
        found
            .map(|(_, reserved)| reserved)
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    /// # Safety
    /// A mapping may be changed only for its client.
    unsafe fn mapping_around(&self, address: usize) -> Result<(Range<usize>, SharedMapping)> {
        // SAFETY: the caller's promise.
        match unsafe { self.book.open() }
            .seen_by_gpus(&[self.holder], address)
            .as_deref()
        {
            Some(
                entry @ Entry {
                    backing: Backing::Mapping(mapping),
                    ..
                },
            ) => Ok((entry.gpu_start..entry.end(), mapping.clone())),
            _ => Err(HSA_STATUS_ERROR_INVALID_ALLOCATION),
        }
    }

    /// The mapping around `address`, and those that follow it without a gap until `end`.
    ///
    /// # Safety
    /// As for [`Self::mapping_around`].
    unsafe fn run_from(
        &self,
        address: usize,
        end: usize,
    ) -> impl Iterator<Item = (Range<usize>, SharedMapping)> {
        // SAFETY: the caller's promise.
        std::iter::successors(
            unsafe { self.mapping_around(address) }.ok(),
            move |(last, _)| {
                // SAFETY: the caller's promise.
                (last.end < end).then(|| unsafe { self.mapping_around(last.end) }.ok())?
            },
        )
    }

    /// The mappings that cover `range`, the first of which starts where it does.
    ///
    /// # Safety
    /// As for [`Self::mapping_around`].
    unsafe fn run_over(&self, range: &Range<usize>) -> Result<Vec<(Range<usize>, SharedMapping)>> {
        // SAFETY: the caller's promise.
        let run = Vec::from_iter(unsafe { self.run_from(range.start, range.end) });
        let ends = run.first().zip(run.last());
        ensure!(
            ends.is_some_and(
                |(first, last)| first.0.start == range.start && last.0.end >= range.end
            ),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        Ok(run)
    }

    /// Changes the access of these agents to one mapping, and enters the outcome in the book.
    fn grant_all<'a>(
        &self,
        mapping: &SharedMapping,
        mut wanted: impl Iterator<Item = (&'a Agent, hsa_access_permission_t)>,
    ) -> Result<()> {
        let mapping = &mut *lock(mapping);
        let granted = wanted.try_for_each(|(agent, permission)| {
            self.virtual_memory.grant(mapping, agent, permission)
        });
        let agents = mapping
            .access
            .iter()
            .map(|access| &self.machine.agents[access.0]);
        // SAFETY: it only records the GPUs.
        let mut entries = unsafe { self.book.open() };
        if let Some(entry) = entries.seen_by_gpus(&[self.holder], mapping.range.start()) {
            entry.gpus = agents.fold(GpuSet::EMPTY, |gpus, agent| gpus | agent.gpu_set());
        }
        granted
    }

    fn grant_over<'a>(
        &self,
        mut run: impl Iterator<Item = (Range<usize>, SharedMapping)>,
        wanted: impl Iterator<Item = (&'a Agent, hsa_access_permission_t)> + Clone,
    ) -> Result<()> {
        let granted = run.try_for_each(|(_, mapping)| self.grant_all(&mapping, wanted.clone()));
        self.machine.driver.flush_unmapped_pages();
        granted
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
        let region = Region::new(match (exact.flatten(), with_pages) {
            (Some(mut range), true) => range.back_with_ordinary_pages().map(|()| range)?,
            (Some(range), false) => range,
            (None, true) => Reservation::of_ordinary_pages(len, alignment)?,
            (None, false) => Reservation::new(len, alignment, 0)?,
        });
        let (start, holder) = (region.start(), self.holder);
        // SAFETY: it adds addresses that it has just reserved.
        unsafe { self.book.open() }.reserved.insert(
            start,
            Reserved {
                holder,
                region,
                size,
                with_pages,
                is_shared: false.into(),
            },
        );
        Ok(start)
    }

    /// # Safety
    /// The client must have finished with what is there.
    pub unsafe fn free_addresses(&self, start: usize, size: usize) -> Result<()> {
        let _changing = self.changing();
        self.machine.driver.flush_unmapped_pages();
        // SAFETY: the caller's promise.
        let mut entries = unsafe { self.book.open() };
        let reserved = entries
            .reserved
            .get(&start)
            .filter(|it| it.holder == self.holder);
        let reserved = reserved.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        ensure!(
            size == reserved.size,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "{} bytes are reserved at {start:#x}, not {size}",
            reserved.size
        );
        ensure!(!reserved.region.has_loans(), HSA_STATUS_ERROR_RESOURCE_FREE);
        let reserved = entries.reserved.remove(&start);
        drop((entries, reserved));
        Ok(())
    }

    /// Describes the reservation around `address` by its start and its record.
    ///
    /// # Safety
    /// `look` must leave the addresses as they are.
    pub unsafe fn inspect_reservation<R>(
        &self,
        address: usize,
        look: impl FnOnce(usize, &Reserved) -> R,
    ) -> Option<R> {
        // SAFETY: the caller's promise.
        let entries = unsafe { self.book.if_used() }?;
        let reserved = self
            .reservation_around(&entries, &(address..address.checked_add(1)?))
            .ok()?;
        Some(look(reserved.region.start(), reserved))
    }

    /// The reservation that has `range`, if it is of ordinary memory.
    ///
    /// # Safety
    /// The pages may be changed only for their client.
    pub unsafe fn ordinary_pages_around(&self, range: &Range<usize>) -> Result<Arc<Region>> {
        // SAFETY: the caller's promise.
        let entries = unsafe { self.book.open() };
        let found = self.reservation_around(&entries, range).ok();
        found
            .filter(|it| it.with_pages)
            .map(|it| it.region.clone())
            .ok_or_else(|| {
                explained!(
                    HSA_STATUS_ERROR_INVALID_ARGUMENT,
                    "{range:#x?} is not within addresses that were reserved as ordinary memory"
                )
            })
    }

    fn add_handle(
        &self,
        memory: Physical,
        pool: Pool,
        options: Options,
        kind: hsa_amd_memory_type_t,
    ) -> Result<u64> {
        let cpu_access =
            !memory.in_vram || pool.owner.as_gpu().is_none_or(|gpu| gpu.has_large_bar());
        self.virtual_memory.handles.insert(Handle {
            memory,
            pool: pool.handle(),
            kind,
            options,
            cpu_access,
            retained: 1,
            mapped: 0,
        })
    }

    pub fn create_handle(
        &self,
        pool: Pool,
        options: Options,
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
        let flags = pool.kernel_flags(options) | place;
        let memory = self.relieving(pool.owner, || {
            Ok(Physical::new(self.machine.driver, device, size, flags)?)
        })?;
        self.add_handle(memory, pool, options, kind)
    }

    pub fn import_handle(&self, dmabuf: BorrowedFd) -> Result<u64> {
        let refused = |error| {
            explained!(
                HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
                "cannot import a descriptor as GPU memory: {error}"
            )
        };
        let info = self.machine.driver.dmabuf_info(dmabuf).map_err(refused)?;
        // The kernel files host memory under a GPU, and an APU's VRAM as host memory.
        let (owner, kind) = if info.flags.contains(AllocFlags::VRAM) || info.device.is_apu()? {
            (self.owner_of(&info), PoolKind::Coarse)
        } else {
            (Some(self.machine.first_cpu()), PoolKind::Fine)
        };
        let owner = owner.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        let memory = Physical::import(self.machine.driver, dmabuf, &info).map_err(refused)?;
        let pool = Pool { owner, kind };
        self.add_handle(memory, pool, Options::empty(), MEMORY_TYPE_PINNED)
    }

    /// # Safety
    /// Its client must have asked, since the descriptor can write to the memory.
    pub unsafe fn export_handle(&self, handle: u64) -> Result<OwnedFd> {
        self.virtual_memory
            .with_handle(handle, |handle| Ok(handle.memory.export()?))
    }

    /// Exports the handle that is mapped over `len` bytes at `address`, and gives their offset in it.
    ///
    /// # Safety
    /// As for [`Self::export_handle`].
    pub(super) unsafe fn export_mapped(
        &self,
        address: usize,
        len: usize,
    ) -> Result<(OwnedFd, usize)> {
        let _changing = self.changing();
        // SAFETY: the caller's promise.
        let (range, mapping) = unsafe { self.mapping_around(address) }?;
        ensure!(
            len <= range.end - address,
            HSA_STATUS_ERROR_INVALID_ALLOCATION,
            "an export of {len} bytes at {address:#x} runs past the end of its mapping"
        );
        let Mapping { handle, offset, .. } = *lock(&mapping);
        // SAFETY: the caller's promise.
        Ok((
            unsafe { self.export_handle(handle) }?,
            offset + address - range.start,
        ))
    }

    pub fn describe_handle(&self, handle: u64) -> Result<HandleInfo<'_>> {
        self.virtual_memory.with_handle(handle, |handle| {
            Ok(HandleInfo {
                pool: Pool::by_handle(&self.machine, handle.pool).ok_or(HSA_STATUS_ERROR)?,
                kind: handle.kind,
                size: handle.memory.len,
                options: handle.options,
            })
        })
    }

    pub(super) fn describe_handles(&self) -> impl Iterator<Item = HandleInfo<'_>> {
        let handles = self.virtual_memory.handles.handles().into_iter();
        handles.filter_map(|handle| self.describe_handle(handle).ok())
    }

    /// The handle that is mapped at `address`, which must be released once more.
    pub fn retain_handle(&self, address: usize) -> Result<u64> {
        let changing = self.changing();
        // SAFETY: it only reads the mapping.
        let handle = lock(&unsafe { self.mapping_around(address) }?.1).handle;
        self.virtual_memory.recount(&changing, handle, |handle| {
            handle.retained += 1;
            Ok(())
        })?;
        Ok(handle)
    }

    pub fn release_handle(&self, handle: u64) -> Result<()> {
        self.virtual_memory
            .recount(&self.changing(), handle, |handle| {
                handle.retained = handle
                    .retained
                    .checked_sub(1)
                    .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
                Ok(())
            })
    }

    /// No agent has access to the new mapping.
    ///
    /// # Safety
    /// What was at those addresses must be the caller's to replace.
    pub unsafe fn map_handle(&self, range: Range<usize>, handle: u64, offset: usize) -> Result<()> {
        const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;
        let changing = self.changing();
        let HandleInfo { pool, options, .. } = self.describe_handle(handle).or(Err(INVALID))?;
        ensure!(offset.is_multiple_of(page_size()), INVALID);
        let region = self
            // SAFETY: the caller's promise.
            .reservation_around(&*unsafe { self.book.open() }, &range)?
            .region
            .clone();
        let lent = region.lend(range.start - region.start(), range.len());
        let mut mapping = Mapping {
            access: Vec::new(),
            range: lent.or(Err(INVALID))?,
            handle,
            offset,
        };
        self.virtual_memory.recount(&changing, handle, |handle| {
            ensure!(
                offset.saturating_add(range.len()) <= handle.memory.len,
                INVALID
            );
            handle.memory.show_to_drivers(&mut mapping.range, offset)?;
            handle.mapped += 1;
            Ok(())
        })?;
        let entry = Entry::new(
            self.holder,
            Backing::Mapping(Arc::new(mapping.into())),
            HSA_EXT_POINTER_TYPE_HSA_VMEM,
            pool.owner.node.id,
            pool.kernel_flags(options) - AllocFlags::PUBLIC,
        );
        // SAFETY: the caller's promise.
        unsafe { self.book.open() }.insert(entry);
        Ok(())
    }

    /// `range` is one or more whole mappings.
    ///
    /// # Safety
    /// The client must have finished with what is there.
    pub unsafe fn unmap_handles(&self, range: Range<usize>) -> Result<()> {
        // SAFETY: the caller's promise.
        let (changing, run) = (self.changing(), unsafe { self.run_over(&range) }?);
        ensure!(
            run.last().is_some_and(|last| last.0.end == range.end),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        run.into_iter().try_for_each(|(range, mapping)| {
            // SAFETY: the caller's promise.
            unsafe { self.book.open() }.remove(range.start);
            let handle = lock(&mapping).handle;
            // This unmaps it, with the book closed.
            drop(mapping);
            self.virtual_memory.recount(&changing, handle, |handle| {
                handle.mapped -= 1;
                Ok(())
            })
        })
    }

    /// Changes the access of these agents alone, to each mapping that starts in `range`.
    ///
    /// # Safety
    /// Nothing may rely on access that this takes away.
    pub unsafe fn set_access(
        &self,
        range: Range<usize>,
        wanted: &[(&Agent, hsa_access_permission_t)],
    ) -> Result<()> {
        let _changing = self.changing();
        // SAFETY: the caller's promise.
        self.reservation_around(&*unsafe { self.book.open() }, &range)?;
        // SAFETY: the caller's promise.
        let run = unsafe { self.run_over(&range) }?;
        self.grant_over(run.into_iter(), wanted.iter().copied())
    }

    /// Lets `agents` read and write the mapping at `address`, and those that follow it without a gap.
    pub fn allow_mapped_access(&self, address: usize, agents: &[&Agent]) -> Result<()> {
        let _changing = self.changing();
        // SAFETY: it only reads the mapping.
        unsafe { self.mapping_around(address) }?;
        let wanted = agents
            .iter()
            .map(|agent| (*agent, HSA_ACCESS_PERMISSION_RW));
        // SAFETY: it only adds to their access.
        self.grant_over(unsafe { self.run_from(address, usize::MAX) }, wanted)
    }

    pub fn access(&self, address: usize, agent: &Agent) -> Result<hsa_access_permission_t> {
        let _changing = self.changing();
        // SAFETY: it only reads the mapping.
        let (_, mapping) = unsafe { self.mapping_around(address) }?;
        let access = lock(&mapping)
            .access
            .iter()
            .find(|access| access.0 == agent.index)
            .map(|access| access.1);
        Ok(access.unwrap_or(HSA_ACCESS_PERMISSION_NONE))
    }

    /// Whether the CPU may use each of the mappings in `range` as `needed` says.
    pub fn is_mapped_for_cpu(&self, range: Range<usize>, needed: hsa_access_permission_t) -> bool {
        let _changing = self.changing();
        // SAFETY: it only reads the mappings.
        unsafe { self.run_from(range.start, range.end) }
            .all(|(_, mapping)| lock(&mapping).range.allows(protection(needed)))
    }

    /// Whether mappings that `agent` may read and write cover all of `range`.
    pub fn is_open_to(&self, range: Range<usize>, agent: &Agent) -> bool {
        let is_open = |(part, _): (Range<usize>, _)| {
            let access = self.access(part.start, agent);
            access.is_ok_and(|it| protection(it) == protection(HSA_ACCESS_PERMISSION_RW))
        };
        // SAFETY: it only reads the mappings.
        self.is_mapped(range.clone())
            && unsafe { self.run_from(range.start, range.end) }.all(is_open)
    }

    /// Whether mappings cover all of `range`, which may start and end inside them.
    pub fn is_mapped(&self, range: Range<usize>) -> bool {
        let _changing = self.changing();
        // SAFETY: it only reads the mappings.
        unsafe { self.run_from(range.start, range.end) }
            .last()
            .is_some_and(|(last, _)| last.end >= range.end)
    }
}
