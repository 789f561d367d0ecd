//! Memory objects, their accounting, and their mappings in each GPU's address space.

use super::budget::{Charge, GRANULE};
use super::gem::Handles;
use super::ids::Ids;
use super::lost_handles::GemHandle;
use super::mmap::{Grants, MMIO_OFFSET, USERPTR_OFFSET, doorbell_bytes, gpu_offset};
use super::notifier::shows_objects;
use super::settings::{GPUVM, OLD_TRAP_HANDLER};
use super::sharing::Shared;
use super::svm::SvmRanges;
use super::{AFTER_LINUX_6_1, Backing, Device, Outcome, Process, refuse, require, user_array};
use crate::host;
use kfdsim_machine::PAGE;
use libc::{EADDRINUSE, EBUSY, EFAULT, EINVAL, ENODEV, ENOMEM, EPERM};
use rocr_uapi::kfd::{
    AllocFlags, AllocMemory, AvailableMemory, Capability2, FreeMemory, MapMemory, UnmapMemory,
};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

/// TTM keeps 16 bytes for each page of system memory in one array, and `kvmalloc` stops short of 2 GiB.
const TTM_LIMIT: u64 = (1 << 31) / 16 * PAGE;

/// KFD checks a mapping only against this, and not against the aperture that it reports.
const PAGE_TABLE_REACH: u64 = 1 << 48;

#[derive(Clone)]
pub enum Pages {
    Owned(Arc<Backing>),
    /// The process's own pages, from this CPU address.
    User(u64),
}

pub struct Object {
    pub owner: usize,
    pub address: u64,
    pub size: u64,
    pub flags: AllocFlags,
    pub pages: Pages,
    /// One bit per GPU.
    pub mapped_to: u64,
    /// An import is charged to its exporter.
    pub imported: bool,
    pub gem: GemHandle,
}

impl Object {
    /// Where the object is mapped. An AQL ring for gfx8 and before is mapped twice in a row.
    fn placements(&self) -> impl Iterator<Item = u64> + use<> {
        let copies = 1 + usize::from(self.flags.contains(AllocFlags::AQL_QUEUE_MEM));
        [self.address, self.address.saturating_add(self.size)]
            .into_iter()
            .take(copies)
    }
}

/// The handle through which a mapping was made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Kfd(u64),
    Gem(u32),
}

#[derive(Clone)]
pub struct Mapping {
    pub end: u64,
    pub holder: Holder,
    pub pages: Pages,
    /// How far into the pages the mapping starts.
    pub skip: u64,
    pub owner: usize,
    pub flags: AllocFlags,
    pub readable: bool,
    /// The kernel has waited for the page tables and flushed the TLB, which a call that fails does not.
    pub settled: bool,
    /// The number of queues that use this mapping as one of their buffers.
    pub queues: u32,
}

/// One GPU's view of the process.
#[derive(Default)]
pub struct Space {
    pub mappings: BTreeMap<u64, Mapping>,
    handles: Ids,
    pub vram_used: u64,
}

impl Space {
    /// A mapping that overlaps `range`, with its start.
    pub fn find(&self, range: Range<u64>) -> Option<(u64, &Mapping)> {
        let (&start, mapping) = self.mappings.range(..range.end).next_back()?;
        (mapping.end > range.start).then_some((start, mapping))
    }
}

#[derive(Default)]
pub struct Memory {
    pub objects: HashMap<u64, Object>,
    pub spaces: Vec<Space>,
    pub grants: Grants,
    pub shared: Shared,
    /// For the VRAM that the process has a handle to, by the offset of its pages.
    pub charges: HashMap<u64, Charge>,
    /// By the identity of the render descriptor.
    pub gem: HashMap<u64, Handles>,
    pub user_pages: UserPages,
    pub svm: SvmRanges,
    pub system_used: u64,
    gtt_used: u64,
    pub event_page: Option<u64>,
}

/// The CPU ranges of userptr objects, which may overlap.
#[derive(Default)]
pub struct UserPages {
    /// Ends by size class, then by start and handle. The classes bound how far back a search looks.
    classes: BTreeMap<u32, BTreeMap<(u64, u64), u64>>,
}

impl UserPages {
    fn class(&mut self, size: u64) -> &mut BTreeMap<(u64, u64), u64> {
        self.classes.entry(size.ilog2() / 4 * 4 + 4).or_default()
    }

    /// The handles of the objects that overlap `range`.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        self.classes.iter().flat_map(move |(&bits, ranges)| {
            let candidates =
                ranges.range((range.start.saturating_sub(1 << bits), 0)..(range.end, 0));
            candidates
                .filter(move |entry| *entry.1 > range.start)
                .map(|entry| entry.0.1)
        })
    }
}

impl Memory {
    pub fn new(gpus: usize) -> Memory {
        Memory {
            spaces: (0..gpus).map(|_| Space::default()).collect(),
            ..Memory::default()
        }
    }

    /// Gives an object a handle on `device`, whose render descriptor can then map it.
    pub fn add(&mut self, device: &Device, object: Object) -> Outcome<u64> {
        let id = self.spaces[device.index]
            .handles
            .take(i32::MAX as u32)
            .ok_or(refuse(EFAULT, "no handle is free"))?;
        let handle = u64::from(device.gpu.gpu_id) << 32 | u64::from(id);
        match &object.pages {
            Pages::User(start) => {
                _ = self
                    .user_pages
                    .class(object.size)
                    .insert((*start, handle), start + object.size)
            }
            Pages::Owned(backing) => self.grants.allow(
                device.render_identity(),
                Holder::Kfd(handle),
                backing.clone(),
                object.flags,
                object.owner,
            ),
        }
        self.account(&object, u64::wrapping_add);
        self.objects.insert(handle, object);
        Ok(handle)
    }

    /// Ends one handle's use of pages, and with the last the process's.
    pub fn release(&mut self, identity: u64, holder: Holder, backing: &Backing) {
        self.grants.revoke(identity, holder, backing);
        if !self.grants.has_any(backing) {
            backing.let_go();
            self.charges.remove(&backing.offset);
        }
    }

    /// Adds an object's size to the totals, or takes it off.
    fn account(&mut self, object: &Object, change: fn(u64, u64) -> u64) {
        if object.imported {
            return;
        }
        let space = &mut self.spaces[object.owner];
        if object.flags.contains(AllocFlags::VRAM) {
            space.vram_used = change(space.vram_used, object.size);
        } else if object.flags.contains(AllocFlags::GTT) {
            self.gtt_used = change(self.gtt_used, object.size);
            self.system_used = change(self.system_used, object.size);
        } else if object.flags.contains(AllocFlags::USERPTR) {
            self.system_used = change(self.system_used, object.size);
        }
    }
}

/// Only the first and the last page are tried, since trying one makes it take memory.
fn check_user_pages(memory: &Memory, range: Range<u64>) -> Outcome {
    require(
        host::is_mapped(&range),
        EFAULT,
        "the user pages are not all mapped",
    )?;
    for page in [range.start, range.end - host::page()] {
        if !host::can_access(page, true) {
            let errno = if host::can_access(page, false) {
                EPERM
            } else {
                EFAULT
            };
            return Err(refuse(errno, "the user pages are not writable"));
        }
    }
    // Programs map an object at one address for the CPU and the GPU, which makes it cheap to suspect.
    let mut mappings = memory
        .spaces
        .iter()
        .filter_map(|space| space.find(range.clone()));
    let is_suspect = mappings.any(|found| matches!(found.1.pages, Pages::Owned(_)));
    require(
        !(is_suspect && shows_objects(&range)),
        EFAULT,
        "the user pages are a mapping of the driver's own memory",
    )
}

/// The GPUs that a map or unmap call has yet to do.
fn remaining_gpus<'a>(array: u64, count: u32, done: u32) -> Outcome<&'a [u32]> {
    require(
        count != 0 && done <= count,
        EINVAL,
        "the list of GPUs is empty or shorter than n_success",
    )?;
    // SAFETY: the caller of the ioctl gave `count` ids at `array`.
    Ok(&unsafe { user_array(array, count as usize) }?[done as usize..])
}

impl Process {
    /// The VRAM that is left once the kernel has set aside its estimate for page tables.
    fn usable_vram(&self, device: &Device) -> u64 {
        if self.vram_is_gtt(device) {
            return device.gpu.vram;
        }
        let all_memory = self.settings.system_memory
            + self
                .devices
                .iter()
                .map(|device| device.gpu.vram)
                .sum::<u64>();
        device
            .gpu
            .vram
            .saturating_sub((all_memory >> 14).max(8 << 20))
    }

    pub(super) fn available_memory(&self, arguments: &mut AvailableMemory) -> Outcome {
        let device = self.device(arguments.gpu_id)?;
        let (used, usable) = (self.budget.usage(device.index), self.usable_vram(device));
        arguments.available = match self.vram_is_gtt(device) {
            true => usable.saturating_sub(used.bytes),
            false => (usable / GRANULE).saturating_sub(used.granules) * GRANULE,
        };
        Ok(())
    }

    pub(super) fn allocate(&'static self, arguments: &mut AllocMemory) -> Outcome {
        let flags = AllocFlags::from_bits_retain(arguments.flags);
        let size = arguments.size >> u32::from(flags.contains(AllocFlags::AQL_QUEUE_MEM));
        require(size != 0, EINVAL, "the size is zero")?;
        require(
            size < GPUVM.end,
            ENOMEM,
            "the size exceeds the address space",
        )?;
        let size = size.next_multiple_of(host::page());
        let mut memory = self.memory.write().unwrap();
        let mut in_svm = |start: u64| memory.svm.claims(start..start.saturating_add(size));
        let unaddressed = arguments.va_addr == 0 && flags.contains(AllocFlags::VRAM);
        require(
            unaddressed || !in_svm(arguments.va_addr),
            EADDRINUSE,
            "the address is in an SVM range",
        )?;
        let user_pages_in_svm =
            flags.contains(AllocFlags::USERPTR) && in_svm(arguments.mmap_offset);
        require(
            !user_pages_in_svm,
            EADDRINUSE,
            "the user pages are in an SVM range",
        )?;
        let device = self.bound_device(arguments.gpu_id, ENODEV)?;
        let pages = self.obtain_pages(&mut memory, device, arguments, size)?;

        arguments.mmap_offset = match &pages {
            Pages::User(_) => USERPTR_OFFSET,
            Pages::Owned(_) if flags.contains(AllocFlags::MMIO_REMAP) => {
                MMIO_OFFSET | gpu_offset(arguments.gpu_id)
            }
            Pages::Owned(backing) => backing.offset,
        };
        let object = Object {
            owner: device.index,
            address: arguments.va_addr,
            size,
            flags,
            pages,
            mapped_to: 0,
            imported: false,
            gem: GemHandle::new(),
        };
        arguments.handle = memory.add(device, object)?;
        Ok(())
    }

    fn obtain_pages(
        &'static self,
        memory: &mut Memory,
        device: &Device,
        arguments: &AllocMemory,
        size: u64,
    ) -> Outcome<Pages> {
        let has = |flag: AllocFlags| arguments.flags & flag.bits() != 0;
        let installed = self.settings.system_memory;
        let system_limit = (installed - installed / 64)
            .saturating_sub(3 << 29)
            .max(installed / 2);
        let system_has_room = || {
            require(
                size < TTM_LIMIT,
                ENOMEM,
                "TTM cannot list the pages of so large an object",
            )?;
            require(
                memory.system_used + size <= system_limit,
                ENOMEM,
                "system memory is exhausted",
            )
        };
        if has(AllocFlags::VRAM) {
            let visible = device.gpu.large_bar != 0 || !has(AllocFlags::PUBLIC);
            require(visible, EINVAL, "the BAR is too small for CPU-visible VRAM")?;
            let charge = self
                .budget
                .charge(device.index, size, self.usable_vram(device));
            let charge = charge.ok_or(refuse(ENOMEM, "VRAM is exhausted"))?;
            let backing = self.new_pages(size);
            memory.charges.insert(backing.offset, charge);
            return Ok(Pages::Owned(backing));
        } else if has(AllocFlags::GTT) {
            system_has_room()?;
            require(
                memory.gtt_used + size <= installed / 2,
                ENOMEM,
                "GTT is exhausted",
            )?;
        } else if has(AllocFlags::USERPTR) {
            let start = arguments.mmap_offset & !(host::page() - 1);
            require(
                device.gpu.capability2 & u64::from(Capability2::STALL_ON_RETRY_FAULT.bits()) == 0,
                EINVAL,
                "a GPU that stalls on faults takes no user pages",
            )?;
            require(
                arguments.mmap_offset != 0,
                EINVAL,
                "the user address is null",
            )?;
            system_has_room()?;
            check_user_pages(memory, start..start.saturating_add(size))?;
            return Ok(Pages::User(start));
        } else if has(AllocFlags::DOORBELL) {
            require(
                arguments.size == doorbell_bytes(),
                EINVAL,
                "the size is not that of a process's doorbells",
            )?;
            return Ok(Pages::Owned(self.doorbells(device).clone()));
        } else {
            require(
                has(AllocFlags::MMIO_REMAP),
                EINVAL,
                "the flags name no kind of memory",
            )?;
            require(
                arguments.size == host::page(),
                EINVAL,
                "the register page is one page",
            )?;
            require(
                host::page() == PAGE,
                ENOMEM,
                "a large page would show other registers too",
            )?;
            return Ok(Pages::Owned(self.registers(device).clone()));
        }
        Ok(Pages::Owned(self.new_pages(size)))
    }

    pub(super) fn free(&self, arguments: &mut FreeMemory) -> Outcome {
        let handle = arguments.handle;
        let mut memory = self.memory.write().unwrap();
        require(
            memory.event_page != Some(handle),
            EPERM,
            "the event page cannot be freed",
        )?;
        let object = memory
            .objects
            .get(&handle)
            .ok_or(refuse(EINVAL, "no object has this handle"))?;
        require(
            object.mapped_to == 0,
            EBUSY,
            "the object is still mapped to a GPU",
        )?;
        let object = memory
            .objects
            .remove(&handle)
            .expect("the object was just found");
        memory.account(&object, u64::wrapping_sub);
        self.dkms.object_freed(handle);
        self.delete_gem_handle(&mut memory, handle, &object);
        let device = self.device((handle >> 32) as u32)?;
        memory.spaces[device.index].handles.give_back(handle as u32);
        match &object.pages {
            Pages::User(start) => {
                _ = memory
                    .user_pages
                    .class(object.size)
                    .remove(&(*start, handle))
            }
            Pages::Owned(backing) => {
                memory.release(device.render_identity(), Holder::Kfd(handle), backing)
            }
        }
        // Giving pages back can take long, and needs no lock.
        drop(memory);
        Ok(())
    }

    /// The object of a map or unmap call. A bad id in a good GPU's handle gives ENOMEM.
    fn object<'a>(
        &self,
        objects: &'a mut HashMap<u64, Object>,
        handle: u64,
    ) -> Outcome<&'a mut Object> {
        self.device((handle >> 32) as u32)?;
        objects
            .get_mut(&handle)
            .ok_or(refuse(ENOMEM, "no object has this handle"))
    }

    pub(super) fn map(&self, arguments: &mut MapMemory) -> Outcome {
        let gpus = remaining_gpus(
            arguments.device_ids_array_ptr,
            arguments.n_devices,
            arguments.n_success,
        )?;
        let Memory {
            objects, spaces, ..
        } = &mut *self.memory.write().unwrap();
        let object = self.object(objects, arguments.handle)?;
        for &gpu_id in gpus {
            let device = self.bound_device(gpu_id, ENODEV)?;
            if object.mapped_to & 1 << device.index == 0 {
                let space = &mut spaces[device.index];
                self.attach(
                    device,
                    self.device((arguments.handle >> 32) as u32)?,
                    object,
                )?;
                for start in object.placements() {
                    let end = start.saturating_add(object.size);
                    let valid = start != 0 && start.is_multiple_of(PAGE) && end <= PAGE_TABLE_REACH;
                    require(
                        valid,
                        EINVAL,
                        "the object's address is null, not on a page or too high",
                    )?;
                    let on_handler = !self.is_at_least(AFTER_LINUX_6_1)
                        && start < OLD_TRAP_HANDLER.end
                        && OLD_TRAP_HANDLER.start < end;
                    require(
                        space.find(start..end).is_none() && !on_handler,
                        EINVAL,
                        "the address range is already mapped",
                    )?;
                }
                for start in object.placements() {
                    self.checker
                        .iter()
                        .for_each(|it| it.mapped(start..start + object.size));
                    space.mappings.insert(
                        start,
                        Mapping {
                            end: start + object.size,
                            holder: Holder::Kfd(arguments.handle),
                            pages: object.pages.clone(),
                            skip: 0,
                            owner: object.owner,
                            flags: object.flags,
                            readable: true,
                            settled: false,
                            queues: 0,
                        },
                    );
                }
                object.mapped_to |= 1 << device.index;
            }
            arguments.n_success += 1;
        }
        for &gpu_id in remaining_gpus(arguments.device_ids_array_ptr, arguments.n_devices, 0)? {
            let mappings = &mut spaces[self.device(gpu_id)?.index].mappings;
            for start in object.placements() {
                mappings.entry(start).and_modify(|it| it.settled = true);
            }
        }
        Ok(())
    }

    pub(super) fn unmap(&self, arguments: &mut UnmapMemory) -> Outcome {
        let gpus = remaining_gpus(
            arguments.device_ids_array_ptr,
            arguments.n_devices,
            arguments.n_success,
        )?;
        let Memory {
            objects, spaces, ..
        } = &mut *self.memory.write().unwrap();
        let object = self.object(objects, arguments.handle)?;
        for &gpu_id in gpus {
            let index = self.device(gpu_id)?.index;
            require(
                object.mapped_to & 1 << index != 0,
                EINVAL,
                "the object is not mapped to this GPU",
            )?;
            let mappings = &mut spaces[index].mappings;
            require(
                mappings[&object.address].queues == 0,
                EBUSY,
                "a queue uses the object",
            )?;
            for start in object.placements() {
                mappings.remove(&start);
            }
            object.mapped_to &= !(1 << index);
            self.mapping_epoch.fetch_add(1, Release);
            arguments.n_success += 1;
        }
        Ok(())
    }
}
