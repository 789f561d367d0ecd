//! Signals that were given a handler while a store to them may still have been on its way.

use std::time::Duration;

use super::Signal;
use super::slot::STORE_GRACE;

#[derive(Default)]
pub struct SecondLooks {
    fresh: Vec<Signal>,
    /// These were noted before the last turn.
    older: Vec<Signal>,
}

impl SecondLooks {
    pub fn note(&mut self, signal: Signal) {
        if self.fresh.last() != Some(&signal) {
            self.fresh.push(signal);
        }
    }

    /// The longest that the handler thread may sleep.
    pub fn patience(&self) -> Option<Duration> {
        (!self.fresh.is_empty() || !self.older.is_empty()).then_some(STORE_GRACE)
    }

    /// Moves out those that are due. Turns must be at least [`STORE_GRACE`] apart.
    pub fn turn(&mut self, due: &mut Vec<Signal>) {
        due.append(&mut self.older);
        std::mem::swap(&mut self.older, &mut self.fresh);
    }
}
