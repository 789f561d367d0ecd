//! The threads that sleep in waits, and what each is waiting for.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::bell::Bell;
use super::{Condition, Groups, POLLED, Signal, Signals};
use crate::sync::Mutex;
use crate::thunk::lock;

/// Its thread holds the signal for as long as this is listed.
struct Sleeper {
    signal: &'static Signal,
    condition: Condition,
    bell: Arc<Bell>,
}

#[derive(Default)]
pub struct Sleepers {
    by_group: OnceLock<Box<[Mutex<Vec<Sleeper>>]>>,
    spare_bells: Mutex<Vec<Arc<Bell>>>,
}

impl Sleeper {
    fn is_due(&self) -> bool {
        self.signal.satisfying(self.condition).is_some() || !self.signal.is_live()
    }
}

impl Sleepers {
    fn of(&self, group: usize) -> &Mutex<Vec<Sleeper>> {
        let table = || (0..=POLLED).map(|_| Mutex::default()).collect();
        &self.by_group.get_or_init(table)[group]
    }

    /// Says whether the group has any sleepers.
    fn wake(&self, group: usize, chosen: impl Fn(&Sleeper) -> bool) -> bool {
        let sleepers = lock(self.of(group));
        let due = sleepers.iter().filter(|sleeper| chosen(sleeper));
        let bells: SmallVec<[_; 4]> = due.map(|sleeper| sleeper.bell.clone()).collect();
        let is_occupied = !sleepers.is_empty();
        // A thread that wakes needs the lock at once.
        drop(sleepers);
        bells.iter().for_each(|bell| bell.ring());
        is_occupied
    }

    pub fn wake_due_on(&self, signal: &Signal) {
        self.wake(signal.group(), |it| {
            std::ptr::eq(it.signal, signal) && it.is_due()
        });
    }

    /// Says whether the groups have any sleepers.
    pub fn wake_due_in(&self, groups: Groups) -> bool {
        let wake = |any, group| self.wake(group, Sleeper::is_due) | any;
        groups.iter().fold(false, wake)
    }

    pub fn wake_all_in(&self, group: usize) {
        self.wake(group, |_| true);
    }
}

/// While this lasts, whoever meets one of the conditions rings the bell.
pub struct Announcement<'a> {
    pool: &'a Signals,
    awaited: &'a [(&'a Signal, Condition)],
    groups: Groups,
    bell: Arc<Bell>,
}

impl<'a> Announcement<'a> {
    pub fn bell(&self) -> &Arc<Bell> {
        &self.bell
    }

    pub fn groups(&self) -> Groups {
        self.groups
    }

    /// # Safety
    /// The caller must hold the signals until it has dropped the result, since the pool refers to them.
    pub unsafe fn new(pool: &'a Signals, awaited: &'a [(&'a Signal, Condition)]) -> Self {
        let bell = lock(&pool.sleepers.spare_bells).pop().unwrap_or_default();
        // It comes first, so that a panic below takes the sleepers off their lists.
        let announcement = Self {
            pool,
            awaited,
            groups: awaited.iter().map(|(signal, _)| signal.group()).collect(),
            bell,
        };
        for &(signal, condition) in awaited {
            lock(pool.sleepers.of(signal.group())).push(Sleeper {
                // SAFETY: the caller's promise.
                signal: unsafe { signal.unbound() },
                condition,
                bell: announcement.bell.clone(),
            });
            signal.sleepers.fetch_add(1, SeqCst);
            pool.count_observer(signal, 1);
            pool.await_plain_stores(signal);
        }
        announcement
    }
}

impl Drop for Announcement<'_> {
    fn drop(&mut self) {
        for (signal, _) in self.awaited {
            signal.sleepers.fetch_sub(1, SeqCst);
            self.pool.count_observer(signal, -1);
        }
        let sleepers = &self.pool.sleepers;
        for group in self.groups.iter() {
            lock(sleepers.of(group)).retain(|it| !Arc::ptr_eq(&it.bell, &self.bell));
        }
        lock(&sleepers.spare_bells).push(self.bell.clone());
    }
}
