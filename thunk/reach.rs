//! Keeps reservations where GPUs can address them.
//!
//! A GPU's addresses end at 2^47, as an x86-64 process's do. Arm's end at 2^48, and Linux hands them out from the top.

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::spans::Spans;
use super::{Error, HUGE_PAGE, Result};

const END: usize = 1 << 47;
/// Hints go round the upper half, which is clear of the program and of a sanitizer's shadow.
const LOWEST_HINT: usize = END / 2;
const LONGEST_STRIDE: usize = LOWEST_HINT / 32;
/// Enough for the stride to grow to its longest, and then go all the way round.
const ATTEMPTS: usize = 64;

/// Whether GPUs can use addresses of this process that are below `end`.
#[inline]
pub fn is_in_reach(end: usize) -> bool {
    cfg!(target_arch = "x86_64") || end <= END
}

/// Calls `map` with a hint, or with zero for none, until it has mapped `len` bytes that GPUs can reach.
#[inline]
pub fn map_in_reach(
    len: usize,
    map: impl Fn(usize) -> Result<usize>,
    unmap: impl Fn(usize),
) -> Result<usize> {
    match cfg!(target_arch = "x86_64") {
        true => map(0),
        false => HINTS.search(len, map, unmap),
    }
}

/// Lets addresses that have been unmapped be used again.
#[inline]
pub fn note_unmapped(range: Range<usize>) {
    if !cfg!(target_arch = "x86_64") {
        HINTS.take_back(range);
    }
}

static HINTS: Hints = Hints::new();

struct Hints {
    /// The bytes that hints have moved on. It is zero while the kernel's own choices will do.
    passed: AtomicUsize,
    /// These go first, since the driver keeps page tables in VRAM for addresses that it has once mapped.
    /// Nobody waits for the lock, which a forked child may find held for good.
    unmapped: Mutex<Spans>,
}

impl Hints {
    const fn new() -> Self {
        Self {
            passed: AtomicUsize::new(0),
            unmapped: Mutex::new(Spans::new()),
        }
    }

    fn take_back(&self, range: Range<usize>) {
        if self.passed.load(Relaxed) != 0
            && (LOWEST_HINT <= range.start && range.end <= END)
            && let Ok(mut unmapped) = self.unmapped.try_lock()
        {
            unmapped.give(range);
        }
    }

    fn search(
        &self,
        len: usize,
        map: impl Fn(usize) -> Result<usize>,
        unmap: impl Fn(usize),
    ) -> Result<usize> {
        let mut used_before = self
            .unmapped
            .try_lock()
            .ok()
            .and_then(|mut it| it.take(len));
        let mut stride = HUGE_PAGE;
        for _ in 0..ATTEMPTS {
            let unused = || match self.passed.load(Relaxed) {
                0 => 0,
                _ => LOWEST_HINT + self.passed.fetch_add(len.min(END), Relaxed) % LOWEST_HINT,
            };
            let start = map(used_before.take().unwrap_or_else(unused))?;
            if start + len <= END {
                return Ok(start);
            }
            unmap(start);
            self.passed.fetch_add(stride, Relaxed);
            stride = LONGEST_STRIDE.min(2 * stride);
        }
        Err(Error::Call {
            call: "reserving addresses that GPUs can reach",
            source: io::Error::from_raw_os_error(libc::ENOMEM),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const LEN: usize = 1 << 30;

    /// Searches under a kernel that passes over a hint in `taken` for `own_choice`. Gives the mappings undone too.
    fn found(hints: &Hints, own_choice: usize, taken: Range<usize>) -> (Option<usize>, usize) {
        let undone = Cell::new(0);
        let map = |hint| {
            Ok(if hint == 0 || taken.contains(&hint) {
                own_choice
            } else {
                hint
            })
        };
        let start = hints.search(LEN, map, |_| undone.set(undone.get() + 1));
        (start.ok(), undone.get())
    }

    #[test]
    fn a_choice_in_reach_is_kept() {
        assert_eq!(found(&Hints::new(), END - LEN, 0..0), (Some(END - LEN), 0));
    }

    #[test]
    fn only_the_first_mapping_is_made_twice() {
        let (hints, first) = (Hints::new(), LOWEST_HINT + HUGE_PAGE);
        assert_eq!(found(&hints, END, 0..0), (Some(first), 1));
        assert_eq!(found(&hints, END, 0..0), (Some(first + LEN), 0));
    }

    #[test]
    fn unmapped_addresses_are_used_again_unless_another_has_taken_them() {
        let hints = Hints::new();
        let first = found(&hints, END, 0..0).0.unwrap();
        hints.take_back(first..first + LEN);
        assert_eq!(found(&hints, END, 0..0), (Some(first), 0));
        hints.take_back(first..first + LEN);
        let next = first + LEN + HUGE_PAGE;
        assert_eq!(found(&hints, END, first..first + 1), (Some(next), 1));
    }

    #[test]
    fn the_search_passes_what_is_taken_and_ends_if_all_is() {
        let free = END - 2 * LONGEST_STRIDE;
        assert!((free..END).contains(&found(&Hints::new(), END, 0..free).0.unwrap()));
        assert_eq!(found(&Hints::new(), END, 0..END), (None, ATTEMPTS));
    }
}
