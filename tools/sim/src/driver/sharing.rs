//! dma-buf: passing objects between KFD, render nodes and processes.

use super::backing::{Dmabuf, Store};
use super::lost_handles::GemHandle;
use super::memory::{Memory, Object, Pages};
use super::{AFTER_LINUX_6_1, Backing, Outcome, Process, refuse, require, user_array};
use libc::{EINVAL, ENODEV, EPERM, c_int};
use rocr_uapi::drm::GemMetadata;
use rocr_uapi::kfd::{AllocFlags, ExportDmabuf, GetDmabufInfo, ImportDmabuf};
use std::collections::HashMap;
use std::os::fd::IntoRawFd;
use std::sync::{Arc, Weak};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The flags that belong to the pages. The others belong to one mapping of them, apart from `PUBLIC`,
/// which the kernel forgets once it has placed them.
const OF_THE_PAGES: AllocFlags = AllocFlags::VRAM
    .union(AllocFlags::GTT)
    .union(AllocFlags::COHERENT)
    .union(AllocFlags::UNCACHED)
    .union(AllocFlags::EXT_COHERENT);

/// What every process can learn about shared pages.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
pub struct Label {
    owner: u32,
    flags: u32,
    /// The pages count against their GPU's budget, as only those from KFD do.
    charged: u64,
    /// When a holder of the shared GEM handle last deleted it, or 0.
    pub handle_deleted: u64,
    pub metadata: GemMetadata,
}

impl Label {
    pub fn owner(&self) -> usize {
        self.owner as usize
    }

    pub fn flags(&self) -> AllocFlags {
        AllocFlags::from_bits_retain(self.flags)
    }
}

/// The shared pages that this process has, so that importing them again gives the same ones.
#[derive(Default)]
pub struct Shared {
    stores: HashMap<u64, Weak<Store>>,
    backings: HashMap<(u64, u64), Weak<Backing>>,
}

impl Memory {
    /// Labels pages for other processes, the first time that they are shared.
    pub fn publish(&mut self, backing: &Arc<Backing>, owner: usize, flags: AllocFlags) {
        if backing.share() {
            let charge = self.charges.get_mut(&backing.offset);
            let charged = charge.map(|charge| charge.share(backing.whereabouts()));
            backing.set_label(&Label {
                charged: charged.is_some().into(),
                owner: owner as u32,
                flags: (flags & OF_THE_PAGES).bits(),
                ..Label::default()
            });
            self.shared.remember(backing);
        }
    }
}

impl Shared {
    fn remember(&mut self, backing: &Arc<Backing>) {
        if self.backings.len() == self.backings.capacity() {
            self.backings
                .retain(|_, backing| backing.strong_count() != 0);
        }
        self.backings
            .insert(backing.identity(), Arc::downgrade(backing));
    }
}

/// A new descriptor for shared pages.
pub fn export(backing: &Backing, flags: u32) -> Outcome<c_int> {
    hand_out(backing.export(), flags)
}

/// Gives a new dma-buf's descriptor to the caller of an ioctl.
pub fn hand_out(dmabuf: Result<std::fs::File, c_int>, flags: u32) -> Outcome<c_int> {
    let fd = dmabuf
        .map_err(|errno| refuse(errno, "no descriptor can be made"))?
        .into_raw_fd();
    if flags as c_int & libc::O_CLOEXEC == 0 {
        // SAFETY: the call takes no pointer, and the descriptor is ours.
        unsafe { libc::fcntl(fd, libc::F_SETFD, 0) };
    }
    Ok(fd)
}

impl Process {
    pub(super) fn import(&self, memory: &mut Memory, fd: c_int) -> Outcome<Arc<Backing>> {
        require(
            crate::host::status(fd).is_some(),
            libc::EBADF,
            "the descriptor is not open",
        )?;
        let dmabuf = Dmabuf::of(fd).ok_or(refuse(EINVAL, "the descriptor is not a dma-buf"))?;
        let shared = &mut memory.shared;
        if let Some(backing) = shared
            .backings
            .get(&(dmabuf.store, dmabuf.position))
            .and_then(Weak::upgrade)
        {
            backing.share();
            return Ok(backing);
        }
        let store = match shared.stores.get(&dmabuf.store).and_then(Weak::upgrade) {
            _ if dmabuf.store == self.store.identity => self.store.clone(),
            Some(store) => store,
            None => Store::of(fd, &dmabuf).or(Err(refuse(
                libc::EMFILE,
                "the exporter's memory cannot be opened",
            )))?,
        };
        shared.stores.insert(dmabuf.store, Arc::downgrade(&store));
        let backing = Backing::new(
            store,
            dmabuf.position,
            self.take_offsets(dmabuf.size),
            dmabuf.size,
        );
        backing.share();
        require(
            backing.label::<Label>().owner() < self.devices.len(),
            EINVAL,
            "the dma-buf is from another machine",
        )?;
        shared.remember(&backing);
        Ok(backing)
    }

    /// Imported VRAM stays in use when its exporter has gone.
    pub(super) fn keep_charge(&'static self, memory: &mut Memory, backing: &Backing) {
        let label: Label = backing.label();
        if label.charged != 0 {
            let hold = || self.budget.hold(label.owner(), backing.whereabouts());
            memory.charges.entry(backing.offset).or_insert_with(hold);
        }
    }

    pub(super) fn export_dmabuf(&self, arguments: &mut ExportDmabuf) -> Outcome {
        let mut memory = self.memory.write().unwrap();
        let object = memory
            .objects
            .get_mut(&arguments.handle)
            .ok_or(refuse(EINVAL, "no object has this handle"))?;
        let (Pages::Owned(backing), true) = (
            &object.pages,
            object.flags.intersects(AllocFlags::VRAM | AllocFlags::GTT),
        ) else {
            return Err(refuse(EPERM, "only VRAM and GTT can be exported"));
        };
        require(
            !object.gem.is_lost,
            libc::ENOENT,
            "freeing a shared object has deleted this one's GEM handle",
        )?;
        let (backing, owner, mut flags) = (backing.clone(), object.owner, object.flags);
        object.gem.note_export(!object.imported);
        if self.vram_is_gtt(&self.devices[owner]) {
            flags = (flags - AllocFlags::VRAM) | AllocFlags::GTT;
        }
        memory.publish(&backing, owner, flags);
        arguments.dmabuf_fd = export(&backing, arguments.flags)? as u32;
        Ok(())
    }

    pub(super) fn dmabuf_info(&self, arguments: &mut GetDmabufInfo) -> Outcome {
        let backing = self.import(
            &mut self.memory.write().unwrap(),
            arguments.dmabuf_fd as c_int,
        )?;
        require(!backing.is_foreign(), EINVAL, "the dma-buf is not amdgpu's")?;
        let label: Label = backing.label();
        let room = std::mem::replace(&mut arguments.metadata_size, label.metadata.data_size_bytes);
        arguments.size = backing.size;
        require(
            arguments.metadata_size <= room,
            EINVAL,
            "the metadata does not fit",
        )?;
        // On a card that can be partitioned, GTT belongs to no partition, and the first GPU is named.
        let owner = &self.devices[label.owner()];
        let unplaced =
            label.flags().contains(AllocFlags::GTT) && (90400..100000).contains(&owner.gpu.version);
        arguments.gpu_id = if unplaced { &self.devices[0] } else { owner }.gpu.gpu_id;
        arguments.flags = (label.flags() & (AllocFlags::VRAM | AllocFlags::GTT)).bits();
        if arguments.metadata_ptr != 0 {
            // SAFETY: the caller of the ioctl gave `room` bytes, which is enough.
            let metadata: &mut [u8] =
                unsafe { user_array(arguments.metadata_ptr, arguments.metadata_size as usize) }?;
            metadata.copy_from_slice(&label.metadata.data.as_bytes()[..metadata.len()]);
        }
        Ok(())
    }

    pub(super) fn import_dmabuf(&'static self, arguments: &mut ImportDmabuf) -> Outcome {
        let device = self.bound_device(arguments.gpu_id, ENODEV);
        // Linux 6.1 looks at the descriptor first.
        if self.is_at_least(AFTER_LINUX_6_1) {
            device?;
        }
        let mut memory = self.memory.write().unwrap();
        let backing = self.import(&mut memory, arguments.dmabuf_fd as c_int)?;
        let device = device?;
        self.keep_charge(&mut memory, &backing);
        let label = match backing.is_foreign() {
            true => Label {
                owner: device.index as u32,
                flags: AllocFlags::GTT.bits(),
                ..Label::default()
            },
            false => backing.label(),
        };
        let object = Object {
            owner: label.owner(),
            address: arguments.va_addr,
            size: backing.size,
            flags: label.flags() | AllocFlags::WRITABLE | AllocFlags::EXECUTABLE,
            gem: GemHandle::of_import(&backing, device.index),
            pages: Pages::Owned(backing),
            mapped_to: 0,
            imported: true,
        };
        arguments.handle = memory.add(device, object)?;
        Ok(())
    }
}
