//! Whether a blocked wait should spin before it sleeps.
//!
//! With more waiting threads than cores, a spin that comes to nothing has kept the core from a thread
//! with work to submit.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// After this many waits in a row have slept, only one in as many of a crowd's waits spins.
const LONG_RUN: usize = 16;

#[derive(Default)]
pub struct Crowd {
    asleep: AtomicUsize,
    /// How many waits have slept since a spin last ended one.
    run: AtomicUsize,
    cores: OnceLock<usize>,
}

impl Crowd {
    pub fn may_spin(&self) -> bool {
        let run = self.run.load(Relaxed);
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        run < LONG_RUN
            || run.is_multiple_of(LONG_RUN)
            || self.asleep.load(Relaxed) <= *self.cores.get_or_init(cores)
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
        let crowd = Crowd {
            asleep: 4.into(),
            cores: 4.into(),
            ..Crowd::default()
        };
        assert_eq!(spins_in(&crowd, 160), 160);
        assert_eq!(crowd.count_during(|| spins_in(&crowd, 160)), 10);
        crowd.note_useful_spin();
        assert_eq!(crowd.count_during(|| spins_in(&crowd, 16)), 16);
    }
}
