//! The dispatch tables. Tools overwrite their slots, and every export jumps through its slot.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::scratch_events;
use crate::abi::*;

/// A table that tools may write to at any time, so its slots are only ever used atomically.
pub struct Patchable<T> {
    live: UnsafeCell<T>,
    original: T,
}

// SAFETY: `original` never changes, and all access to `live` is atomic.
unsafe impl<T> Sync for Patchable<T> {}

/// The slots of each table follow its version.
const FIRST_SLOT: usize = size_of::<ApiTableVersion>() / size_of::<usize>();

impl<T: Copy> Patchable<T> {
    /// # Safety
    /// `T` must be an [`ApiTableVersion`] and then pointers, and each slot must be fit for its use.
    pub const unsafe fn new(original: T) -> Self {
        Self {
            live: UnsafeCell::new(original),
            original,
        }
    }

    pub const fn address(&self) -> *mut T {
        self.live.get()
    }

    const fn words(&self) -> &[AtomicPtr<c_void>] {
        // SAFETY: a table is a version and pointers, which is a whole number of aligned words.
        unsafe {
            std::slice::from_raw_parts(self.address().cast(), size_of::<T>() / size_of::<usize>())
        }
    }

    /// What the slot holds at present.
    #[inline]
    pub fn slot(&self, index: usize) -> *mut c_void {
        self.words()[FIRST_SLOT + index].load(Relaxed)
    }

    fn reset(&self) {
        // SAFETY: it has been given to `new` before.
        let original = unsafe { Self::new(self.original) };
        for (live, original) in self.words().iter().zip(original.words()) {
            live.store(original.load(Relaxed), Relaxed);
        }
    }
}

pub struct Tables {
    pub root: Patchable<HsaApiTable>,
    pub core: &'static Patchable<CoreApiTable>,
    pub amd: &'static Patchable<AmdExtTable>,
    pub finalizer: &'static Patchable<FinalizerExtTable>,
    pub image: &'static Patchable<ImageExtTable>,
    pub sampling: &'static Patchable<PcSamplingExtTable>,
}

impl Tables {
    pub fn root(&self) -> *mut HsaApiTable {
        self.root.address()
    }

    pub fn reset(&self) {
        self.root.reset();
        self.core.reset();
        self.amd.reset();
        self.finalizer.reset();
        self.image.reset();
        self.sampling.reset();
        scratch_events::TABLE.reset();
    }
}
