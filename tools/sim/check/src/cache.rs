//! What a GPU's caches may still hold, if they never evict.
//!
//! The simulator cannot see the host's stores. It finds them as differences from these copies.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use kfdsim_gpu::{Model, Region};
use kfdsim_wave::Scope;

use crate::clock::Clock;
use crate::findings::{Party, Problem};
use crate::order::Origin;
use crate::record::{Record, bits_of, flag};
use crate::shadow::{Page, SharedPage, WORDS};
use crate::{Checker, Kind, own_memory};

pub const STALE: Problem = (
    Kind::Visibility,
    "memory has changed since this GPU cached it, and no acquire of wide enough scope has followed",
);
const UNRELEASED: Problem = (
    Kind::Visibility,
    "no release of wide enough scope follows the write, so it may still be in a cache",
);
const UNACQUIRED: Problem = (
    Kind::Visibility,
    "no acquire comes between the write and this read, so a cache may give older data",
);
const OVERWRITTEN: Problem = (
    Kind::Visibility,
    "the earlier write may still be in a cache, and will then overwrite this one",
);

/// How a GPU's L2 treats a mapping.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Caching {
    #[default]
    Bypassed,
    /// It holds writes back, and others' writes drop its lines.
    Probed,
    Cached,
}

impl Caching {
    pub fn of(region: &Region, gpu: &Model) -> Self {
        match gpu.version {
            _ if region.traits.is_coherent => Self::Bypassed,
            90010..100000 if region.traits.is_local => Self::Probed,
            _ => Self::Cached,
        }
    }
}

/// What keeps an access from seeing, or from replacing, a write of other work that has finished.
///
/// `reads_l1` is for a read that the caches above the L2 may answer.
pub fn hazard(
    clock: &Clock,
    (write, writer): (Record, Origin),
    (accessor, caching): (Origin, Caching),
    (writes, reads_l1): (bool, bool),
) -> Option<Problem> {
    let marks = clock.marks(writer.line);
    let went_through =
        caching == Caching::Bypassed || write.has(flag::ATOMIC) && writer.stores_show_scope;
    let released = match writer.shares_l2(accessor) {
        true if writes => marks.finished,
        true => marks.in_l2,
        false => marks.in_memory,
    };
    if released < write.work && !went_through {
        return Some(if writes { OVERWRITTEN } else { UNRELEASED });
    }
    (reads_l1 && clock.acquired(accessor.gpu, writer.line) < write.work).then_some(UNACQUIRED)
}

type Bits = [u64; WORDS / 64];

/// One GPU's copy of a page.
pub struct Copy {
    gpu: usize,
    /// How often the cache had been emptied when this was filled.
    age: u64,
    held: Bits,
    dirty: Bits,
    is_listed: bool,
    values: Box<[u32; WORDS]>,
}

impl Copy {
    /// Says whether the cache agrees with memory, which holds `value`. Afterwards it does.
    #[inline(always)]
    pub fn read(&mut self, index: usize, value: u32, bytes: u32) -> bool {
        let (held, bit) = (&mut self.held[index / 64 % 16], 1 << (index % 64));
        let before = std::mem::replace(&mut self.values[index % WORDS], value);
        let agrees = *held & bit == 0 || (before ^ value) & bits_of(bytes) == 0;
        *held |= bit;
        agrees
    }

    /// Stores `bits` of `value`. Memory, which holds `before`, has yet to get even this instruction's other lanes.
    #[inline(always)]
    pub fn write(&mut self, index: usize, [before, value, bits]: [u32; 3], stays_dirty: bool) {
        let is_held = self.held[index / 64 % 16] >> (index % 64) & 1 != 0;
        let rest = if is_held {
            self.values[index % WORDS]
        } else {
            before
        };
        self.read(index, rest & !bits | value & bits, 0);
        self.dirty[index / 64 % 16] |= u64::from(stays_dirty) << (index % 64);
    }

    /// What the GPU last stored or loaded, even if it has been dropped since.
    pub fn last_value(&self, index: usize) -> u32 {
        self.values[index % WORDS]
    }

    pub fn drop_word(&mut self, index: usize) {
        self.held[index / 64] &= !(1 << (index % 64));
        self.clean_word(index);
    }

    pub fn clean_word(&mut self, index: usize) {
        self.dirty[index / 64] &= !(1 << (index % 64));
    }

    pub fn is_of(&self, gpu: usize) -> bool {
        self.gpu == gpu
    }
}

/// A page with dirty words: its address on the host and for the GPU, and whether it is VRAM.
type DirtyPage = (Weak<Mutex<Page>>, [u64; 2], bool);

#[derive(Default)]
pub struct GpuCaches {
    /// How often those above the L2 have been emptied, and how often all.
    ages: [AtomicU64; 2],
    dirty: Mutex<Vec<DirtyPage>>,
}

impl GpuCaches {
    pub fn invalidate(&self, scope: Scope) {
        self.ages[0].fetch_add(1, Relaxed);
        self.ages[1].fetch_add((scope == Scope::System).into(), Relaxed);
    }

    /// This GPU's copy among `copies`, without what has been invalidated.
    pub fn copy<'a>(
        &self,
        copies: &'a mut Vec<Copy>,
        gpu: usize,
        caching: Caching,
    ) -> &'a mut Copy {
        let age = self.ages[usize::from(caching == Caching::Cached)].load(Relaxed);
        let index = copies
            .iter()
            .position(|it| it.is_of(gpu))
            .unwrap_or_else(|| {
                let (held, dirty, values) = ([0; _], [0; _], Box::new([0; _]));
                copies.push(Copy {
                    gpu,
                    age,
                    held,
                    dirty,
                    is_listed: false,
                    values,
                });
                copies.len() - 1
            });
        let copy = &mut copies[index];
        if std::mem::replace(&mut copy.age, age) != age {
            copy.held = copy.dirty;
        }
        copy
    }

    pub fn list_dirty(
        &self,
        copy: &mut Copy,
        page: &SharedPage,
        addresses: [u64; 2],
        is_vram: bool,
    ) {
        if !std::mem::replace(&mut copy.is_listed, true) {
            self.dirty
                .lock()
                .unwrap()
                .push((Arc::downgrade(page), addresses, is_vram));
        }
    }
}

impl Checker {
    /// A system-scope release, by a queue that knows `clock`. Memory that differs from a dirty word
    /// was written by the host, which loses its write.
    pub(crate) fn write_back(&self, gpu: usize, clock: &Clock) {
        let pages = std::mem::take(&mut *self.gpus[gpu].dirty.lock().unwrap());
        for (page, [host, address], is_vram) in pages {
            let Some(page) = page.upgrade() else { continue };
            let Page { writes, copies, .. } = &mut *page.lock().unwrap();
            let memory = own_memory::read::<[u32; WORDS]>(host);
            let copy = copies
                .iter_mut()
                .find(|it| it.is_of(gpu))
                .expect("it was listed");
            let dirty = std::mem::take(&mut copy.dirty);
            copy.is_listed = false;
            let Some(memory) = memory else { continue };
            let is_lost = |&index: &usize| {
                let write = writes.get(index);
                dirty[index / 64] >> (index % 64) & 1 != 0
                    && (memory[index] ^ copy.values[index]) & bits_of(write.bytes()) != 0
                    && write.work
                        <= clock
                            .marks(self.order().work(write.work).origin.line)
                            .finished
            };
            if let Some(index) = (0..WORDS).find(is_lost) {
                let sides = (
                    Party::Host("write"),
                    Some(Party::Gpu("write", writes.get(index))),
                );
                self.report(OVERWRITTEN, sides, || {
                    self.locate(address + 4 * index as u64, Some(is_vram))
                });
            }
        }
    }
}
