//! Whether a blocked wait should spin before it sleeps.
//!
//! With more waiting threads than cores, a spin that comes to nothing has kept the core from a thread
//! with work to submit.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// After this many waits in a row have slept, only one in as many of a crowd's waits spins.
const LONG_RUN: usize = 16;

#[derive(Default)]
pub struct Crowd {
    asleep: AtomicUsize,
    /// How many waits have slept since a spin last ended one.
    run: AtomicUsize,
    /// A bit for each core that a waiter may run on. Each may be pinned to its own, so one thread's will not do.
    cores: [AtomicU64; CpuSet::count() / 64],
    core_count: AtomicUsize,
}

impl Crowd {
    pub fn may_spin(&self) -> bool {
        let run = self.run.load(Relaxed);
        if run < LONG_RUN || self.asleep.load(Relaxed) <= self.core_count.load(Relaxed) {
            return true;
        }
        // The count is unknown at first, and grows as the waiters are seen.
        if run.is_multiple_of(LONG_RUN) || self.core_count.load(Relaxed) == 0 {
            self.add_cores(sched_getaffinity(Pid::from_raw(0)));
            return true;
        }
        false
    }

    fn add_cores(&self, allowed: nix::Result<CpuSet>) {
        // The call fails on a machine with more cores than a set can hold.
        let has = |core: usize| allowed.and_then(|it| it.is_set(core)).unwrap_or(true);
        for (index, word) in self.cores.iter().enumerate() {
            let bits = (0..64).filter(|bit| has(index * 64 + bit));
            let bits: u64 = bits.map(|bit| 1 << bit).sum();
            let added = bits & !word.fetch_or(bits, Relaxed);
            self.core_count.fetch_add(added.count_ones() as _, Relaxed);
        }
    }

    pub fn note_useful_spin(&self) {
        if self.run.load(Relaxed) != 0 {
            self.run.store(0, Relaxed);
        }
    }

    pub fn count_during<R>(&self, sleep: impl FnOnce() -> R) -> R {
        self.run.fetch_add(1, Relaxed);
        self.asleep.fetch_add(1, Relaxed);
        let result = sleep();
        self.asleep.fetch_sub(1, Relaxed);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `waits` waits in a row, all of which sleep, may spin first.
    fn spins_in(crowd: &Crowd, waits: usize) -> usize {
        let wait = |_: &usize| {
            let spins = crowd.may_spin();
            crowd.count_during(|| spins)
        };
        (0..waits).filter(wait).count()
    }

    #[test]
    fn only_a_crowd_whose_spins_are_in_vain_stops_spinning() {
        let crowd = Crowd::default();
        crowd.add_cores(sched_getaffinity(Pid::from_raw(0)));
        crowd.asleep.store(crowd.core_count.load(Relaxed), Relaxed);
        assert_eq!(spins_in(&crowd, 160), 160);
        assert_eq!(crowd.count_during(|| spins_in(&crowd, 160)), 10);
        crowd.note_useful_spin();
        assert_eq!(crowd.count_during(|| spins_in(&crowd, 16)), 16);
    }

    #[test]
    fn pinned_waiters_count_each_of_their_cores_once() {
        let crowd = Crowd::default();
        for core in [3, 70, 3] {
            let mut pinned = CpuSet::new();
            crowd.add_cores(pinned.set(core).map(|()| pinned));
        }
        assert_eq!(crowd.core_count.load(Relaxed), 2);
    }
}
