//! A sparse array of words that is read without a lock. Its nodes are made when first written, and
//! last as long as it does.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::AtomicU32;

const FAN_OUT: usize = 512;

pub trait Radix: Default {
    /// It holds the keys below this.
    const KEYS: usize;

    /// A word that has never been written is absent or zero.
    fn get(&self, key: usize) -> Option<u32>;
    fn fill(&self, keys: Range<usize>, value: u32);
}

#[derive(Default)]
pub struct Branch<T>(OnceLock<Box<[T; FAN_OUT]>>);
pub type Leaf = Branch<AtomicU32>;

impl Radix for AtomicU32 {
    const KEYS: usize = 1;

    #[inline]
    fn get(&self, _: usize) -> Option<u32> {
        Some(self.load(Acquire))
    }

    #[inline]
    fn fill(&self, _: Range<usize>, value: u32) {
        self.store(value, Release);
    }
}

impl<T: Radix> Radix for Branch<T> {
    const KEYS: usize = FAN_OUT * T::KEYS;

    #[inline]
    fn get(&self, key: usize) -> Option<u32> {
        self.0.get()?.get(key / T::KEYS)?.get(key % T::KEYS)
    }

    fn fill(&self, keys: Range<usize>, value: u32) {
        let children = self
            .0
            .get_or_init(|| Box::new(std::array::from_fn(|_| T::default())));
        let numbers = keys.start / T::KEYS..keys.end.div_ceil(T::KEYS);
        for (number, child) in numbers.clone().zip(&children[numbers]) {
            let base = number * T::KEYS;
            child.fill(
                keys.start.saturating_sub(base)..(keys.end - base).min(T::KEYS),
                value,
            );
        }
    }
}

#[cfg(test)]
mod tests;
