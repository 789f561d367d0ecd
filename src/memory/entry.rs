//! What the book knows of memory that is not from a pool.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::abi::*;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{
    Buffer, Device, GpuMapping, GpuSet, Physical, Region, Reservation, lock, page_size,
};

/// Who can release an entry: one start-up of the runtime, or the client of the thunk's own interface.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder(u64);

impl Holder {
    pub const THUNK_CLIENT: Self = Self(0);
    pub(super) const LAST: Self = Self(u64::MAX);

    pub(super) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

pub enum Backing {
    Buffer(Buffer),
    /// It has a lock of its own, so that its access can change while the book is closed.
    Mapping(Arc<Mutex<Mapping>>),
    /// Addresses with nothing behind them.
    Addresses(Reservation),
    /// Memory with no address. It is filed under a made-up one.
    Unaddressed(Physical),
    Scratch(Scratch),
}

/// Addresses that get VRAM a part at a time, as the client maps them.
pub struct Scratch {
    pub parts: BTreeMap<usize, Buffer>,
    pub region: Arc<Region>,
    pub device: &'static Device,
}

/// Part of a handle's memory, at addresses that the client has reserved.
pub struct Mapping {
    /// Each agent that has access. These go before the addresses do.
    pub(super) access: Vec<(usize, hsa_access_permission_t, Option<GpuMapping>)>,
    pub(super) range: Reservation,
    pub(super) handle: u64,
    pub(super) offset: usize,
}

/// Addresses that the client has reserved. Its mappings are entries inside them.
pub struct Reserved {
    pub(super) holder: Holder,
    pub(super) region: Arc<Region>,
    pub size: usize,
    /// It is ordinary memory, for shared virtual memory.
    pub with_pages: bool,
    /// It has been given attributes of shared virtual memory.
    pub is_shared: AtomicBool,
}

pub struct Entry {
    pub holder: Holder,
    pub(super) backing: Backing,
    pub kind: hsa_amd_pointer_type_t,
    /// Only locked pages have another address for the CPU. Copies trust these three.
    pub(super) gpu_start: usize,
    pub(super) host_start: usize,
    pub(super) size: usize,
    pub node: u32,
    pub flags: AllocFlags,
    pub user_data: usize,
    /// The GPUs that it is for. The thunk's client maps it to them itself, or if there are none to any.
    pub gpus: GpuSet,
    /// Locked pages count both, and go with the last deregistration or unmapping.
    pub registrations: usize,
    pub mappings: usize,
    /// The flags as the thunk's client gave them.
    pub client_flags: u32,
    /// The client holds pointers into these two.
    pub metadata: Vec<u8>,
    pub node_list: Vec<u32>,
}

impl Entry {
    pub fn new(
        holder: Holder,
        backing: Backing,
        kind: hsa_amd_pointer_type_t,
        node: u32,
        flags: AllocFlags,
    ) -> Self {
        let span = |range: &Reservation| (range.start(), range.len());
        let (start, size) = match &backing {
            Backing::Buffer(buffer) => span(buffer),
            Backing::Mapping(mapping) => span(&lock(mapping).range),
            Backing::Addresses(range) => span(range),
            Backing::Scratch(Scratch { region, .. }) => (region.start(), region.len()),
            Backing::Unaddressed(memory) => (0, memory.len),
        };
        Self {
            holder,
            backing,
            kind,
            gpu_start: start,
            host_start: start,
            size,
            node,
            flags,
            user_data: 0,
            gpus: GpuSet::EMPTY,
            registrations: 1,
            mappings: 0,
            client_flags: 0,
            metadata: Vec::new(),
            node_list: Vec::new(),
        }
    }

    /// The client's own `size` bytes at `address`, whose pages `buffer` shows to GPUs.
    ///
    /// # Safety
    /// It must be those pages that it shows.
    pub unsafe fn of_locked_pages(
        holder: Holder,
        buffer: Buffer,
        (address, size): (usize, usize),
        node: u32,
        flags: AllocFlags,
    ) -> Self {
        Self {
            gpu_start: buffer.address() + address % page_size(),
            host_start: address,
            size,
            ..Self::new(
                holder,
                Backing::Buffer(buffer),
                HSA_EXT_POINTER_TYPE_LOCKED,
                node,
                flags,
            )
        }
    }

    pub fn gpu_start(&self) -> usize {
        self.gpu_start
    }

    pub fn host_start(&self) -> usize {
        self.host_start
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_locked_pages(&self) -> bool {
        self.kind == HSA_EXT_POINTER_TYPE_LOCKED
    }

    pub fn end(&self) -> usize {
        self.gpu_start + self.size
    }

    pub fn backing(&self) -> &Backing {
        &self.backing
    }

    pub fn scratch(&mut self) -> Option<&mut Scratch> {
        match &mut self.backing {
            Backing::Scratch(scratch) => Some(scratch),
            _ => None,
        }
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        match &self.backing {
            Backing::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }

    /// The offset of `len` bytes at a GPU address, if they are all inside.
    pub fn offset_of(&self, address: usize, len: usize) -> Option<usize> {
        address
            .checked_sub(self.gpu_start)
            .filter(|offset| offset.saturating_add(len) <= self.size)
    }

    /// Adds to the GPUs that a buffer is for.
    pub(super) fn share(&mut self, gpus: GpuSet) -> Result<()> {
        self.buffer()
            .map_or(Ok(()), |buffer| buffer.promise(gpus))?;
        self.gpus |= gpus;
        Ok(())
    }

    /// The GPUs that can use it.
    pub fn users(&self) -> GpuSet {
        match self.holder {
            Holder::THUNK_CLIENT => self.buffer().map_or(GpuSet::EMPTY, Buffer::mapped),
            _ => self.gpus,
        }
    }
}
