//! Where signal slots come from: one growing range of memory, and a few spare slots in each thread.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use super::{Signal, Signals};
use crate::abi::*;
use crate::error::Result;

use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{Buffer, HUGE_PAGE, Lazy, Region, Reservation, address_limit, lock};

const MAX_SIGNALS: usize = 8 << 20;
const FIRST_CHUNK_BYTES: usize = 64 << 10;
/// How many slots a thread takes or gives back at a time.
const BATCH: usize = 32;

/// That of a slot in a chunk. A thread may keep one after its pool has gone.
type Address = usize;

#[derive(Default)]
struct Shared {
    chunks: Vec<Buffer>,
    /// The offset of the first slot that has never been used.
    unused_from: usize,
    returned: Vec<Address>,
}

pub(super) struct Storage {
    /// Tells this start-up's slots from those that a thread kept from an earlier one.
    identity: u64,
    process: u32,
    range: Lazy<Arc<Region>>,
    backed_bytes: AtomicUsize,
    shared: Mutex<Shared>,
}

struct Spares {
    identity: u64,
    pool: Weak<Signals>,
    slots: Vec<Address>,
}

const NO_SPARES: Spares = Spares {
    identity: 0,
    pool: Weak::new(),
    slots: Vec::new(),
};

thread_local! {
    /// A destructor would need the dynamic loader's lock, which a constructor that waits for this
    /// thread may hold. That of [`END_KEY`] stands in for it.
    static SPARES: RefCell<ManuallyDrop<Spares>> = const { RefCell::new(ManuallyDrop::new(NO_SPARES)) };
}

const NO_KEY: libc::pthread_key_t = libc::pthread_key_t::MAX;
static END_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// Without a key, a thread that ends takes its few spare slots with it.
fn create_end_key() {
    extern "C" fn give_back(_: *mut c_void) {
        SPARES.with_borrow_mut(|spares| **spares = NO_SPARES);
    }
    let mut key = END_KEY.load(Acquire);
    // SAFETY: the call writes only `key`, and the library is never unloaded.
    if key == NO_KEY && unsafe { libc::pthread_key_create(&mut key, Some(give_back)) } == 0 {
        END_KEY.store(key, Release);
    }
}

/// Under `ulimit -v`, addresses that are only reserved are as scarce as memory.
fn range_bytes() -> usize {
    let share =
        address_limit().map_or(usize::MAX, |limit| (limit / 64).next_multiple_of(HUGE_PAGE));
    share.min(MAX_SIGNALS * size_of::<Signal>())
}

impl Drop for Spares {
    fn drop(&mut self) {
        // A forked child must not take a lock of its parent's.
        if let Some(pool) = self
            .pool
            .upgrade()
            .filter(|pool| pool.storage.process == std::process::id())
        {
            lock(&pool.storage.shared).returned.append(&mut self.slots);
        }
    }
}

impl Storage {
    pub fn new() -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        create_end_key();
        Self {
            identity: NEXT_IDENTITY.fetch_add(1, Relaxed),
            process: std::process::id(),
            range: Lazy::new(),
            backed_bytes: AtomicUsize::new(0),
            shared: Mutex::default(),
        }
    }

    /// # Safety
    /// A signal there may be changed only for its owner.
    #[inline]
    pub unsafe fn slot_at(&self, address: usize) -> Option<&Signal> {
        let offset = address.wrapping_sub(self.range.get()?.start());
        let is_slot =
            offset < self.backed_bytes.load(Acquire) && offset.is_multiple_of(size_of::<Signal>());
        // SAFETY: the address is that of a slot in a chunk, and chunks last as long as the pool.
        is_slot.then(|| unsafe { Signal::at(address) })?
    }
}

impl Signals {
    /// Works on this thread's spare slots.
    #[inline(always)]
    fn with_spares<R>(&self, work: impl Fn(&mut Vec<Address>) -> R) -> R {
        SPARES.with_borrow_mut(|spares| {
            if spares.identity != self.storage.identity {
                self.adopt(spares);
            }
            work(&mut spares.slots)
        })
    }

    #[cold]
    fn adopt(&self, spares: &mut Spares) {
        *spares = Spares {
            identity: self.storage.identity,
            pool: self.this.clone(),
            slots: Vec::new(),
        };
        let key = END_KEY.load(Acquire);
        if key != NO_KEY {
            // SAFETY: the key exists, and its destructor ignores the value.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
    }

    #[inline]
    pub(super) fn take_slot(&self) -> Result<&Signal> {
        let address =
            self.with_spares(|spares| spares.pop().map_or_else(|| self.refill(spares), Ok))?;
        // SAFETY: the spares are slots of this pool, so none is null.
        Ok(unsafe { Signal::at(address).unwrap_unchecked() })
    }

    /// # Safety
    /// The slot must have come from this pool's [`Self::take_slot`].
    #[inline]
    pub(super) unsafe fn return_slot(&self, signal: &Signal) {
        self.with_spares(|spares| {
            spares.push(signal.address());
            if spares.len() >= 4 * BATCH {
                lock(&self.storage.shared)
                    .returned
                    .extend(spares.drain(..2 * BATCH));
            }
        });
    }

    #[cold]
    fn refill(&self, spares: &mut Vec<Address>) -> Result<Address> {
        let mut shared = lock(&self.storage.shared);
        let kept = shared.returned.len().saturating_sub(BATCH);
        spares.extend(shared.returned.drain(kept..));
        if spares.is_empty() {
            let reserve = || Reservation::new(range_bytes(), HUGE_PAGE, 0).map(Region::new);
            let range = self.storage.range.get_or_try_init(reserve)?;
            if shared.unused_from == self.storage.backed_bytes.load(Relaxed) {
                // SAFETY: they are this pool's, and no slot is left.
                unsafe { self.grow(range, &mut shared) }?;
            }
            let first = range.start() + shared.unused_from;
            shared.unused_from += BATCH * size_of::<Signal>();
            spares.extend(
                (0..BATCH)
                    .rev()
                    // SAFETY: only its address is used.
                    .filter_map(|slot| unsafe {
                        self.storage.slot_at(first + slot * size_of::<Signal>())
                    })
                    .map(Signal::address),
            );
        }
        spares.pop().ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)
    }

    /// # Safety
    /// `range` and `shared` must be this pool's, with every slot so far in use.
    unsafe fn grow(&self, range: &Arc<Region>, shared: &mut Shared) -> Result<()> {
        let (machine, offset) = (&self.machine, shared.unused_from);
        ensure!(
            offset < range.len(),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "the limit is {} live signals",
            range.len() / size_of::<Signal>()
        );
        let len = offset.clamp(FIRST_CHUNK_BYTES, HUGE_PAGE);
        let flags = AllocFlags::COHERENT | AllocFlags::UNCACHED;
        let (driver, range) = (machine.driver, range.lend(offset, len)?);
        // Firmware writes signals, so they must never be paged out or moved.
        let chunk = match machine.first_device() {
            Some(device) => Buffer::pinned(driver, device, range, flags)?,
            None => Buffer::host(driver, None, machine.first_cpu().node, range, flags)?,
        };
        chunk.promise(machine.visible_gpus)?;
        if offset > 0 {
            chunk.populate();
        }
        shared.chunks.push(chunk);
        self.storage.backed_bytes.store(offset + len, Release);
        Ok(())
    }
}
