//! How each kind of memory is shared out and reused, so that a client cannot tell it from stock's.
//!
//! Stock packs only plain VRAM, in blocks of 2 MiB. All else that it gives is a kernel object of
//! whole pages, and fresh.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Options;
use crate::thunk::HUGE_PAGE;

/// A heap keeps at most this much free memory, and at most a 32nd of its pool.
const CACHE_CAP: usize = 512 << 20;

/// How a block that has been used is made like new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// By the CPU, when it is given out again. Discarding its pages would stop every queue.
    Zeroed,
    /// By its GPU, when it is freed.
    Wiped,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The most free memory to keep. With zero, nothing is kept or shared.
    pub cache_cap: usize,
    /// Larger allocations get a block of their own.
    pub largest_in_slab: usize,
    pub renewal: Renewal,
    /// Whether stock also has slabs of this memory, and rounds the larger sizes up to whole ones.
    pub is_packed_by_stock: bool,
    is_host: bool,
    page: usize,
}

/// The lengths of block that can hold an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lengths {
    pub least: usize,
    pub on_stock: usize,
    /// Rounding makes more blocks alike, and VRAM is fastest in whole huge pages.
    pub preferred: usize,
    /// Of a block that is reused.
    pub most: usize,
}

impl Policy {
    pub fn new(
        pool_size: usize,
        is_host: bool,
        options: Options,
        cached: bool,
        page: usize,
    ) -> Self {
        // Contiguous memory is for other devices to use, so it is never shared or reused.
        let cached = cached && !options.contains(Options::CONTIGUOUS);
        let is_packed_by_stock = cached && !is_host && options.is_empty();
        let is_own = options.contains(Options::OWN);
        Self {
            cache_cap: usize::from(cached) * (pool_size / 32).clamp(HUGE_PAGE, CACHE_CAP),
            // A client's host allocations never share an object. The kernel unmaps all of one from
            // the GPUs if any page of it is protected.
            largest_in_slab: match (is_packed_by_stock, cached && is_own) {
                (true, _) => HUGE_PAGE - page,
                (_, true) => HUGE_PAGE / 2,
                _ => 0,
            },
            renewal: match (is_own, is_host) {
                (true, _) => Renewal::None,
                (_, true) => Renewal::Zeroed,
                _ => Renewal::Wiped,
            },
            is_packed_by_stock,
            is_host,
            page,
        }
    }

    #[inline]
    pub fn lengths(&self, size: usize) -> Lengths {
        let least = size.next_multiple_of(self.page);
        let granule = match (self.cache_cap, self.is_host) {
            (0, _) => self.page,
            (_, true) => (size.next_power_of_two() / 16).clamp(self.page, HUGE_PAGE),
            (_, false) => HUGE_PAGE,
        };
        let preferred = size.next_multiple_of(granule);
        Lengths {
            least,
            on_stock: if self.is_packed_by_stock {
                preferred
            } else {
                least
            },
            preferred,
            // Programs divide all the free VRAM among their buffers, so a larger block would cost them one.
            most: preferred + if self.is_host { preferred / 4 } else { 0 },
        }
    }
}

/// The memory that an agent's live allocations may take beyond what they would on stock.
pub struct Slack(AtomicUsize);

impl Slack {
    pub fn new(pool_size: usize) -> Self {
        Self((pool_size / 128).into())
    }

    #[inline]
    pub fn borrow(&self, bytes: usize) -> bool {
        self.0
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes))
            .is_ok()
    }

    #[inline]
    pub fn repay(&self, bytes: usize) {
        if bytes > 0 {
            self.0.fetch_add(bytes, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn lengths_hold_the_size_and_grow_in_order(
            size in 1..1usize << 34, shift in 0..34u32, is_host: bool, cached: bool, bits in 0..32u32,
        ) {
            let size = (size >> shift).max(1);
            let policy = Policy::new(1 << 34, is_host, Options::from_bits_retain(bits), cached, 4096);
            let Lengths { least, on_stock, preferred, most } = policy.lengths(size);
            prop_assert!([size, least, on_stock, preferred, most].is_sorted());
            prop_assert!(least - size < 4096 && on_stock - size < HUGE_PAGE);
            prop_assert!(cached || preferred == least);
        }
    }

    #[test]
    fn slack_is_lent_only_while_it_lasts() {
        let slack = Slack::new(128 << 20);
        assert!(slack.borrow(1 << 20) && !slack.borrow(1));
        slack.repay(4096);
        assert!(!slack.borrow(4097) && slack.borrow(4096));
    }
}
