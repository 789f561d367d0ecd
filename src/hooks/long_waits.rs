//! The waits that have outlasted their first spin, for `rocr ps`. Shorter ones never come here.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::unistd::{Pid, gettid};

use crate::abi::*;
use crate::thunk::{ProcessLocal, lock};

/// Clients wait in loops with timeouts. A wait that follows one so soon, for the same thing, continues it.
const LONGEST_GAP: Duration = Duration::from_millis(50);

/// What a wait is for. Of several signals, this describes the first.
#[derive(Clone, Copy, PartialEq)]
pub struct Awaited {
    pub signal: hsa_signal_t,
    pub condition: hsa_signal_condition_t,
    pub operand: i64,
    pub signals: usize,
}

impl Awaited {
    /// Whether this thread has only now given up a wait for the same.
    pub fn has_just_timed_out(self) -> bool {
        const JUST_NOW: Duration = Duration::from_millis(1);
        let last = TIMED_OUT.get();
        last.is_some_and(|(wait, ended)| wait.awaited == self && ended.elapsed() < JUST_NOW)
    }
}

#[derive(Clone, Copy)]
pub struct LongWait {
    pub thread: Pid,
    pub awaited: Awaited,
    pub spins: bool,
    pub began: Instant,
}

type Waits = Mutex<HashMap<Pid, LongWait>>;

static WAITS: ProcessLocal<Waits> = ProcessLocal::new();

thread_local! {
    /// The thread's last long wait and its end, if it timed out.
    static TIMED_OUT: Cell<Option<(LongWait, Instant)>> = const { Cell::new(None) };
}

/// The calling thread's wait is listed until this is dropped.
pub struct Listed(&'static Waits, LongWait);

impl Listed {
    #[cold]
    pub fn new(awaited: Awaited, spins: bool, elapsed: Duration) -> Self {
        let began = Instant::now() - elapsed;
        let continued = TIMED_OUT
            .take()
            .filter(|(last, ended)| last.awaited == awaited && began - *ended < LONGEST_GAP);
        let wait = LongWait {
            thread: gettid(),
            awaited,
            spins,
            began: continued.map_or(began, |(last, _)| last.began),
        };
        let waits = WAITS.get();
        lock(waits).insert(wait.thread, wait);
        Self(waits, wait)
    }

    pub fn time_out(self) {
        TIMED_OUT.set(Some((self.1, Instant::now())));
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(self.0).remove(&self.1.thread);
    }
}

/// The longest first.
pub fn all() -> Vec<LongWait> {
    let mut waits = Vec::from_iter(lock(WAITS.get()).values().copied());
    waits.sort_by_key(|wait| wait.began);
    waits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_remembered_briefly_and_for_the_same_wait() {
        let for_value = |operand| Awaited {
            signal: hsa_signal_t { handle: 128 },
            condition: HSA_SIGNAL_CONDITION_EQ,
            operand,
            signals: 1,
        };
        let list = || Listed::new(for_value(0), false, Duration::ZERO);
        let is_seen_after_timeout = |operand| {
            list().time_out();
            for_value(operand).has_just_timed_out()
        };
        // The thread may lose its core between the two steps.
        assert!((0..100).any(|_| is_seen_after_timeout(0)));
        assert!(!is_seen_after_timeout(1));
        std::thread::sleep(Duration::from_millis(2));
        assert!(!for_value(0).has_just_timed_out());
        list().time_out();
        drop(list());
        assert!(!for_value(0).has_just_timed_out());
    }
}
