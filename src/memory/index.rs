//! The fast path of the book: it finds the pools' allocation at any address, without a lock.
//!
//! Memory comes from the kernel in blocks. A large one is at a multiple of 2 MiB, so a radix tree of
//! those granules leads to it. Small ones would each take a page table that way, so they lie close
//! together, and have a tree of pages. A block's description is reused but never freed, and all of
//! it is atomic: a reader that races with a free gets a stale answer at worst. Writers hold the lock
//! of the block's heap.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use super::extents::SLAB_PAGES;
use super::postmortem::{History, Released};
use super::radix::{Branch, Leaf, Radix};
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Mutex, MutexGuard};
use crate::thunk::{Buffer, GpuSet, HUGE_PAGE, lock, page_size};

const LEAST_LARGE: usize = HUGE_PAGE / 2;

/// A word by which the allocator decides whose memory is whose.
#[derive(Default)]
pub struct Trusted<T>(T);

macro_rules! trusted {
    ($($atomic:ty: $plain:ty),*) => {$(
        impl Trusted<$atomic> {
            #[inline]
            pub fn load(&self, order: Ordering) -> $plain {
                self.0.load(order)
            }

            /// # Safety
            /// The value must be true of the block.
            #[inline]
            pub unsafe fn store(&self, value: $plain, order: Ordering) {
                self.0.store(value, order);
            }
        }
    )*};
}

trusted!(AtomicBool: bool, AtomicU32: u32, AtomicUsize: usize);

/// What is known of one allocation.
#[derive(Default)]
pub struct Record {
    /// As requested. Zero once freed.
    pub size: Trusted<AtomicUsize>,
    /// The GPUs that it is promised to.
    pub gpus: AtomicU64,
    pub user_data: AtomicUsize,
    /// It has been exported to someone who will never say when they have finished with it.
    pub given_away: AtomicBool,
}

impl Record {
    /// # Safety
    /// That many bytes, from this record's place in its block, must be free and the caller's to give.
    #[inline]
    pub unsafe fn open(&self, size: usize, gpus: GpuSet) {
        self.gpus.store(gpus.0, Relaxed);
        self.user_data.store(0, Relaxed);
        self.given_away.store(false, Relaxed);
        self.size.0.store(size, Release);
    }
}

/// The allocations in a slab, by their first page.
pub struct SlabRecords {
    starts: [AtomicU64; SLAB_PAGES / 64],
    pub records: [Record; SLAB_PAGES],
}

impl SlabRecords {
    /// # Safety
    /// It must be true of the slab, and the caller must hold its heap's lock.
    #[inline]
    pub unsafe fn set_start(&self, page: usize, starts_here: bool) {
        let (word, bit) = (&self.starts[page / 64], 1 << (page % 64));
        let bits = word.load(Relaxed);
        word.store(if starts_here { bits | bit } else { bits & !bit }, Release);
    }

    pub fn is_empty(&self) -> bool {
        self.starts.iter().all(|word| word.load(Relaxed) == 0)
    }

    #[inline]
    fn start_at_or_before(&self, page: usize) -> Option<usize> {
        let mut word = page / 64;
        let mut bits = self.starts[word].load(Acquire) & (u64::MAX >> (63 - page % 64));
        while bits == 0 {
            word = word.checked_sub(1)?;
            bits = self.starts[word].load(Acquire);
        }
        Some(word * 64 + bits.ilog2() as usize)
    }
}

/// One kernel object: a slab of small allocations, or a single large one.
#[derive(Default)]
pub struct Block {
    pub start: Trusted<AtomicUsize>,
    pub len: Trusted<AtomicUsize>,
    pub heap: Trusted<AtomicU32>,
    pub is_slab: Trusted<AtomicBool>,
    /// Another process or driver may have it mapped.
    pub exported: Trusted<AtomicBool>,
    /// How many of its first bytes an earlier owner may have written.
    pub dirty: AtomicUsize,
    /// How much of its pool's [`Slack`](super::policy::Slack) it holds.
    pub slack: AtomicUsize,
    /// A slab's number in its heap.
    pub slab_number: Trusted<AtomicU32>,
    /// The GPUs that the whole block is promised to.
    pub gpus: AtomicU64,
    pub single: Record,
    /// The size in `single`, kept after it is freed.
    pub last_size: AtomicUsize,
    slab: OnceLock<Box<SlabRecords>>,
    buffer: Mutex<Option<Buffer>>,
}

impl Block {
    /// # Safety
    /// The buffer must stay in the block, and only bytes that are the caller's may be written or shared.
    #[inline]
    pub unsafe fn buffer(&self) -> MutexGuard<'_, Option<Buffer>> {
        lock(&self.buffer)
    }

    pub fn range(&self) -> Range<usize> {
        let start = self.start.load(Relaxed);
        start..start + self.len.load(Relaxed)
    }

    #[inline]
    pub fn slab(&self) -> &SlabRecords {
        self.slab.get_or_init(|| {
            Box::new(SlabRecords {
                starts: Default::default(),
                records: std::array::from_fn(|_| Record::default()),
            })
        })
    }
}

/// A live allocation.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub id: BlockId,
    pub block: &'a Block,
    pub record: &'a Record,
    pub start: usize,
    pub size: usize,
}

pub type BlockId = u32;

pub struct Index {
    pub page_shift: u32,
    /// Both trees hold block ids plus one.
    large: Branch<Branch<Leaf>>,
    small: Branch<Branch<Branch<Leaf>>>,
    blocks: boxcar::Vec<Block>,
    unused: Mutex<Vec<BlockId>>,
    released: Mutex<History>,
}

impl Index {
    pub fn new() -> Self {
        Self {
            page_shift: page_size().ilog2(),
            large: Default::default(),
            small: Default::default(),
            blocks: boxcar::Vec::new(),
            unused: Mutex::default(),
            released: Mutex::default(),
        }
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id as usize]
    }

    /// Every description, of which those that have no block have no allocation either.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().map(|(_, block)| block)
    }

    /// What the address of a block of `len` bytes must be a multiple of.
    pub fn alignment_of(len: usize) -> usize {
        if len < LEAST_LARGE {
            page_size()
        } else {
            HUGE_PAGE
        }
    }

    fn point(&self, start: usize, len: usize, value: u32) {
        let keys = |unit: usize| start / unit..(start + len).div_ceil(unit);
        if len < LEAST_LARGE {
            self.small.fill(keys(page_size()), value);
        } else {
            self.large.fill(keys(HUGE_PAGE), value);
        }
    }

    /// Enters a block with nothing allocated in it.
    pub fn insert(&self, buffer: Buffer, heap: u32, gpus: GpuSet) -> BlockId {
        let reused = lock(&self.unused).pop();
        let id = reused.unwrap_or_else(|| self.blocks.push(Block::default()) as BlockId);
        let (block, start, len) = (self.block(id), buffer.address(), buffer.len());
        assert!(start.is_multiple_of(Self::alignment_of(len)));
        // A reader that sees this must not see the size of the description's last block.
        block.start.0.store(start, Release);
        block.len.0.store(len, Relaxed);
        block.heap.0.store(heap, Relaxed);
        block.is_slab.0.store(false, Relaxed);
        block.dirty.store(0, Relaxed);
        block.exported.0.store(false, Relaxed);
        block.gpus.store(gpus.0, Relaxed);
        *lock(&block.buffer) = Some(buffer);
        self.point(start, len, id + 1);
        id
    }

    /// Gives an empty block back to the kernel.
    ///
    /// # Safety
    /// Nothing may use its memory any more.
    pub unsafe fn remove(&self, id: BlockId) {
        let block = self.block(id);
        let (start, len) = (block.start.load(Relaxed), block.len.load(Relaxed));
        self.point(start, len, 0);
        let size = (!block.is_slab.load(Relaxed)).then(|| block.last_size.load(Relaxed));
        lock(&self.released).record(Released {
            start,
            len,
            size,
            heap: block.heap.load(Relaxed),
        });
        let buffer = lock(&block.buffer).take();
        drop(buffer);
        lock(&self.unused).push(id);
    }

    pub fn released_at(&self, address: usize) -> Option<Released> {
        lock(&self.released).at(address)
    }

    #[inline(always)]
    pub fn find(&self, address: usize) -> Option<Found<'_>> {
        match self.find_in(self.large.get(address / HUGE_PAGE), address) {
            None => self.find_in(self.small.get(address >> self.page_shift), address),
            found => found,
        }
    }

    #[inline(always)]
    fn find_in(&self, entry: Option<u32>, address: usize) -> Option<Found<'_>> {
        let id = entry?.checked_sub(1)?;
        let block = self.blocks.get(id as usize)?;
        let first = block.start.load(Acquire);
        let mut start = first;
        let record = if block.is_slab.load(Relaxed) {
            let slab = block.slab.get()?;
            let page = slab.start_at_or_before((address % HUGE_PAGE) >> self.page_shift)?;
            start += page << self.page_shift;
            &slab.records[page]
        } else {
            &block.single
        };
        let size = record.size.load(Acquire);
        // The description may have passed to another block meanwhile, whose size this would be.
        let is_same_block = block.start.load(Relaxed) == first;
        (address.wrapping_sub(start) < size && is_same_block).then_some(Found {
            id,
            block,
            record,
            start,
            size,
        })
    }
}
