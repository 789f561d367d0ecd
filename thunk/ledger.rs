//! The memory of programs that call the thunk themselves. It outlasts any start-up of the runtime.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::uapi::kfd::AllocFlags;
use super::{Buffer, Device, GpuSet, Physical, ProcessLocal, Reservation, lock};

pub enum Backing {
    Buffer(Buffer),
    /// Addresses with nothing behind them.
    Addresses(Reservation),
    /// Memory with no address. It is filed under a made-up one.
    Unaddressed(Physical),
    /// Addresses that get VRAM a part at a time, as the client maps them.
    Scratch {
        parts: BTreeMap<usize, Buffer>,
        range: Arc<Reservation>,
        device: &'static Device,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Allocated,
    /// The client's own pages, which GPUs see at another address.
    User,
    Graphics,
    Shared,
}

pub struct Entry {
    pub backing: Backing,
    pub origin: Origin,
    pub gpu_start: usize,
    pub host_start: usize,
    pub size: usize,
    pub node: u32,
    pub flags: AllocFlags,
    /// The flags as the client gave them.
    pub client_flags: u32,
    pub user_data: usize,
    /// The GPUs that it may be mapped to. Empty allows all.
    pub registered: GpuSet,
    /// User pages count both, and go with the last deregistration or unmapping.
    pub registrations: usize,
    pub mappings: usize,
    /// The client holds pointers into these two.
    pub metadata: Vec<u8>,
    pub node_list: Vec<u32>,
}

impl Entry {
    pub fn new(backing: Backing, origin: Origin, node: u32, flags: AllocFlags) -> Self {
        let (start, size) = match &backing {
            Backing::Buffer(buffer) => (buffer.address(), buffer.len()),
            Backing::Addresses(range) => (range.start(), range.len()),
            Backing::Scratch { range, .. } => (range.start(), range.len()),
            Backing::Unaddressed(memory) => (0, memory.len),
        };
        Self {
            backing,
            origin,
            gpu_start: start,
            host_start: start,
            size,
            node,
            flags,
            client_flags: 0,
            user_data: 0,
            registered: GpuSet::EMPTY,
            registrations: 1,
            mappings: 0,
            metadata: Vec::new(),
            node_list: Vec::new(),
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

    pub fn mapped(&self) -> GpuSet {
        self.buffer().map_or(GpuSet::EMPTY, Buffer::mapped)
    }
}

#[derive(Default)]
pub struct Ledger {
    by_gpu_start: BTreeMap<usize, Entry>,
    /// The GPU address of user pages, by their host address and size. They may overlap.
    user_pages: BTreeMap<(usize, usize), usize>,
    made_up_bytes: usize,
}

static LEDGER: ProcessLocal<Mutex<Ledger>> = ProcessLocal::new();
static EVER_USED: AtomicBool = AtomicBool::new(false);

impl Ledger {
    pub fn open() -> MutexGuard<'static, Self> {
        lock(LEDGER.get())
    }

    /// Costs a program that never calls the thunk one load.
    #[inline]
    pub fn if_used() -> Option<MutexGuard<'static, Self>> {
        EVER_USED.load(Relaxed).then(Self::open)
    }

    /// Returns whether an entry starts at `address`.
    pub fn set_user_data(address: usize, user_data: usize) -> bool {
        let set = |mut ledger: MutexGuard<Self>| {
            ledger
                .starting_at(address, None)
                .map(|it| it.user_data = user_data)
        };
        Self::if_used().and_then(set).is_some()
    }

    /// Returns the address that the entry is filed under.
    pub fn insert(&mut self, mut entry: Entry) -> usize {
        /// No processor or GPU can use addresses from here on.
        const MADE_UP: usize = 1 << 62;
        EVER_USED.store(true, Relaxed);
        if matches!(entry.backing, Backing::Unaddressed(_)) {
            entry.gpu_start = MADE_UP + self.made_up_bytes;
            entry.host_start = entry.gpu_start;
            self.made_up_bytes += entry.size;
        }
        let start = entry.gpu_start;
        if entry.origin == Origin::User {
            self.user_pages
                .insert((entry.host_start, entry.size), start);
        }
        self.by_gpu_start.insert(start, entry);
        start
    }

    pub fn remove(&mut self, gpu_start: usize) -> Option<Entry> {
        let entry = self.by_gpu_start.remove(&gpu_start)?;
        self.user_pages.remove(&(entry.host_start, entry.size));
        Some(entry)
    }

    /// The entry that starts at `address`. Only user pages need `size` to tell them apart.
    pub fn starting_at(&mut self, address: usize, size: Option<usize>) -> Option<&mut Entry> {
        let sizes = (address, size.unwrap_or(0))..=(address, size.unwrap_or(usize::MAX));
        let user = self.user_pages.range(sizes).next();
        self.by_gpu_start
            .get_mut(user.map_or(&address, |found| found.1))
    }

    /// The entry that holds `address`, as the CPU or as a GPU sees it.
    pub fn covering(&mut self, address: usize) -> Option<&mut Entry> {
        let mut before = self.user_pages.range(..=(address, usize::MAX));
        if let Some((_, gpu_start)) = before.rfind(|((start, size), _)| address - start < *size) {
            return self.by_gpu_start.get_mut(gpu_start);
        }
        let (start, entry) = self.by_gpu_start.range_mut(..=address).next_back()?;
        (address - start < entry.size).then_some(entry)
    }
}
