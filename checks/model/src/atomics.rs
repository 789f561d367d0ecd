//! Loom's atomics, with the layout of the standard library's.
//!
//! Signals lie in zeroed memory of a fixed layout and some atomics are static, which loom's own cannot
//! be. So each of these holds only its first value, and finds one of loom's by its address.
//!
//! Loom takes `SeqCst` on an access to mean `AcqRel`. Here a fence follows such a write, as on x86.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, SeqCst};

use foldhash::HashMap;
use loom::sync::atomic::{AtomicU64 as Word, fence};

/// Making one of loom's atomics counts as a write to it, so all are made before any thread starts.
const MOST_WORDS: usize = 64;

/// No word has this value.
const NEVER: u64 = 0xa5a5_a5a5_a5a5_a5a5;

#[derive(Default)]
struct Words {
    spare: Vec<Word>,
    by_address: HashMap<usize, Rc<Word>>,
    unmapped: Range<usize>,
}

thread_local! {
    /// All the threads of an execution run on this one.
    static WORDS: RefCell<Words> = RefCell::default();
}

pub fn begin_execution() {
    WORDS.set(Words {
        spare: (0..MOST_WORDS).map(|_| Word::new(0)).collect(),
        ..Words::default()
    });
}

/// Makes any later use of an atomic in `range` a failure.
pub fn unmap(range: Range<usize>) {
    WORDS.with_borrow_mut(|words| words.unmapped = range);
}

/// A value as the high bits of a word, so that it wraps as the word does.
pub trait Bits: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            fn to_bits(self) -> u64 {
                (self as u64) << (64 - Self::BITS)
            }

            fn from_bits(bits: u64) -> Self {
                (bits >> (64 - Self::BITS)) as Self
            }
        }
    )*};
}

integers!(u32, u64, i64, usize);

impl Bits for bool {
    fn to_bits(self) -> u64 {
        self.into()
    }

    fn from_bits(bits: u64) -> Self {
        bits != 0
    }
}

impl<T> Bits for *mut T {
    fn to_bits(self) -> u64 {
        self as u64
    }

    fn from_bits(bits: u64) -> Self {
        bits as Self
    }
}

/// Loom's word holds the difference from the first value.
#[derive(Default)]
#[repr(transparent)]
pub struct Atomic<T>(T);

// SAFETY: the first value is a number or an address, and never changes.
unsafe impl<T: Bits> Send for Atomic<T> {}
// SAFETY: as above.
unsafe impl<T: Bits> Sync for Atomic<T> {}

impl<T> Drop for Atomic<T> {
    fn drop(&mut self) {
        let address = std::ptr::from_mut(self) as usize;
        let _ = WORDS.try_with(|words| words.borrow_mut().by_address.remove(&address));
    }
}

impl<T: Bits> Atomic<T> {
    pub const fn new(first: T) -> Self {
        Self(first)
    }

    pub fn as_ptr(&self) -> *mut T {
        std::ptr::from_ref(&self.0).cast_mut()
    }

    fn access<R>(&self, operation: impl FnOnce(&Word) -> R) -> R {
        let address = self.as_ptr() as usize;
        let word = WORDS.with_borrow_mut(|words| {
            let new = || Rc::new(words.spare.pop().expect("MOST_WORDS is too few"));
            words.by_address.entry(address).or_insert_with(new).clone()
        });
        let result = operation(&word);
        let is_unmapped = WORDS.with_borrow(|words| words.unmapped.contains(&address));
        assert!(!is_unmapped, "a slot was used after it was unmapped");
        result
    }

    fn write<R>(&self, order: Ordering, operation: impl FnOnce(&Word) -> R) -> R {
        let result = self.access(operation);
        if order == SeqCst {
            fence(SeqCst);
        }
        result
    }

    fn encode(&self, value: T) -> u64 {
        value.to_bits().wrapping_sub(self.0.to_bits())
    }

    fn decode(&self, bits: u64) -> T {
        T::from_bits(bits.wrapping_add(self.0.to_bits()))
    }

    pub fn load(&self, order: Ordering) -> T {
        self.decode(self.access(|word| word.load(order)))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.write(order, |word| word.store(self.encode(value), order));
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.decode(self.write(order, |word| word.swap(self.encode(value), order)))
    }

    pub fn fetch_add(&self, value: T, order: Ordering) -> T {
        self.decode(self.write(order, |word| word.fetch_add(value.to_bits(), order)))
    }

    pub fn fetch_sub(&self, value: T, order: Ordering) -> T {
        self.decode(self.write(order, |word| word.fetch_sub(value.to_bits(), order)))
    }

    pub fn fetch_or(&self, value: T, order: Ordering) -> T {
        assert_eq!(self.0.to_bits(), 0);
        self.decode(self.write(order, |word| word.fetch_or(value.to_bits(), order)))
    }

    pub fn fetch_and(&self, value: T, order: Ordering) -> T {
        assert_eq!(self.0.to_bits(), 0);
        self.decode(self.write(order, |word| word.fetch_and(value.to_bits(), order)))
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        // Loom looks for a race only with a word's latest access, so a first load would hide the
        // others' from the exchange. An exchange that fails reads in its place.
        let mut bits = self
            .access(|word| word.compare_exchange(NEVER, NEVER, set, fetch))
            .unwrap_err();
        let before = loop {
            let Some(value) = change(self.decode(bits)) else {
                break Err(bits);
            };
            match self.access(|word| word.compare_exchange(bits, self.encode(value), set, fetch)) {
                Ok(_) => break Ok(bits),
                Err(found) => bits = found,
            }
        };
        if before.is_ok() && set == SeqCst {
            fence(SeqCst);
        }
        before
            .map(|bits| self.decode(bits))
            .map_err(|bits| self.decode(bits))
    }
}
