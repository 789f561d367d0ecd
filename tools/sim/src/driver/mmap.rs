//! `mmap` of `/dev/kfd` and of render nodes.

use super::memory::Holder;
use super::node::{Node, OpenNode};
use super::{Backing, Device, Outcome, Process, refuse, require};
use crate::host::MapRequest;
use crate::log;
use kfdsim_machine::PAGE;
use libc::{EACCES, EBADF, EINVAL, ENODEV, c_int};
use rocr_uapi::kfd::AllocFlags;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The top two bits of an offset on `/dev/kfd` say what is mapped.
pub const DOORBELL_OFFSET: u64 = 3 << 62;
pub const EVENTS_OFFSET: u64 = 2 << 62;
pub const MMIO_OFFSET: u64 = 0;
/// What every userptr has as its offset on a render node.
pub const USERPTR_OFFSET: u64 = PAGE;
const GPU_ID_SHIFT: u32 = 46;

pub fn doorbell_bytes() -> u64 {
    crate::host::page().max(2 * PAGE)
}

pub fn gpu_offset(gpu_id: u32) -> u64 {
    u64::from(gpu_id & 0xffff) << GPU_ID_SHIFT
}

struct Grant {
    backing: Arc<Backing>,
    /// The GPU whose VRAM the pages are in.
    card: Option<usize>,
}

/// Which render descriptors may map which pages: by offset, then descriptor, then the handle that allows it.
#[derive(Default)]
pub struct Grants(BTreeMap<(u64, u64, Holder), Grant>);

impl Grants {
    pub fn allow(
        &mut self,
        identity: u64,
        holder: Holder,
        backing: Arc<Backing>,
        flags: AllocFlags,
        owner: usize,
    ) {
        let card = flags.contains(AllocFlags::VRAM).then_some(owner);
        self.0
            .insert((backing.offset, identity, holder), Grant { backing, card });
    }

    pub fn revoke(&mut self, identity: u64, holder: Holder, backing: &Backing) {
        self.0.remove(&(backing.offset, identity, holder));
    }

    /// Whether the process has any handle to these pages.
    pub fn has_any(&self, backing: &Backing) -> bool {
        let mut from_here = self.0.range((backing.offset, 0, Holder::Kfd(0))..);
        from_here
            .next()
            .is_some_and(|entry| entry.0.0 == backing.offset)
    }

    fn find(&self, identity: u64, offset: u64, length: u64) -> Outcome<&Grant> {
        let (first, last) = (Holder::Kfd(0), Holder::Gem(u32::MAX));
        require(
            offset != USERPTR_OFFSET,
            libc::EPERM,
            "a userptr cannot be mapped",
        )?;
        let mut holders = self.0.range((offset, 0, first)..=(offset, u64::MAX, last));
        require(
            holders
                .next()
                .is_some_and(|entry| length <= entry.1.backing.size),
            EINVAL,
            "no object starts at the offset, or it is shorter",
        )?;
        let grant = self
            .0
            .range((offset, identity, first)..=(offset, identity, last))
            .next();
        Ok(grant
            .ok_or(refuse(
                EACCES,
                "the object belongs to another render descriptor",
            ))?
            .1)
    }
}

impl Process {
    pub(super) fn doorbells<'a>(&'static self, device: &'a Device) -> &'a Arc<Backing> {
        device
            .doorbells
            .get_or_init(|| self.new_pages(doorbell_bytes()))
    }

    pub(super) fn registers<'a>(&'static self, device: &'a Device) -> &'a Arc<Backing> {
        device.registers.get_or_init(|| self.new_pages(PAGE))
    }

    /// # Safety
    /// As for [`MapRequest::map`].
    pub unsafe fn mmap(
        &'static self,
        open: OpenNode,
        mut request: MapRequest,
        offset: u64,
    ) -> Result<u64, c_int> {
        request.length = request
            .length
            .checked_next_multiple_of(PAGE)
            .ok_or(libc::ENOMEM)?;
        let found = match open.node {
            Node::Kfd => self.kfd_pages(open, request.length, offset),
            Node::Render { .. } => self.object_pages(open, &mut request, offset),
        };
        let backing = found.map_err(|refusal| {
            let record = format!(
                "mmap offset={offset:#x} errno={} ({})",
                refusal.errno, refusal.why
            );
            if self.settings.verbose != 0 {
                log::say(&record);
            }
            self.log.trace(|| record);
            refusal.errno
        })?;
        // SAFETY: the caller's promise.
        let address = unsafe { backing.map(request, 0) }?;
        if open.node == Node::Kfd {
            // SAFETY: the range is the mapping just made, which the kernel would keep from a child too.
            unsafe {
                libc::madvise(
                    address as *mut _,
                    request.length as usize,
                    libc::MADV_DONTFORK,
                )
            };
        }
        self.log.trace(|| {
            format!(
                "mmap offset={offset:#x} address={address:#x} length={:#x}",
                request.length
            )
        });
        Ok(address)
    }

    fn kfd_pages(&'static self, open: OpenNode, length: u64, offset: u64) -> Outcome<Arc<Backing>> {
        require(
            open.opener == self.pid,
            EBADF,
            "/dev/kfd was opened by another process",
        )?;
        require(
            offset.is_multiple_of(PAGE),
            EINVAL,
            "the offset is not on a page",
        )?;
        let device = || {
            self.device((offset >> GPU_ID_SHIFT) as u32 & 0xffff)
                .or(Err(refuse(ENODEV, "no GPU has this id")))
        };
        let backing = match offset & 3 << 62 {
            DOORBELL_OFFSET => self.doorbells(device()?),
            MMIO_OFFSET => self.registers(device()?),
            EVENTS_OFFSET => return self.events.lock().unwrap().map_page(length),
            _ => return Err(refuse(EINVAL, "the offset is of a retired type")),
        };
        require(
            length == backing.size,
            EINVAL,
            "doorbells and registers must be mapped whole",
        )?;
        Ok(backing.clone())
    }

    fn object_pages(
        &self,
        open: OpenNode,
        request: &mut MapRequest,
        offset: u64,
    ) -> Outcome<Arc<Backing>> {
        let memory = self.memory.read().unwrap();
        let Grant { backing, card } = memory.grants.find(open.identity, offset, request.length)?;
        let writable = request.protection & libc::PROT_WRITE != 0;
        require(
            !writable || request.flags & libc::MAP_SHARED != 0,
            EINVAL,
            "device memory cannot be copied on write",
        )?;
        let hidden = card.is_some_and(|card| self.devices[card].gpu.large_bar == 0);
        if hidden && request.protection != libc::PROT_NONE {
            self.log
                .report("VRAM behind a small BAR was mapped, so the CPU gets no access to it");
            request.protection = libc::PROT_NONE;
        }
        Ok(backing.clone())
    }
}
