//! In place of the futex on which the poller sleeps.

use std::time::Duration;

use crate::sync::{Condvar, Mutex};
use crate::thunk::lock;

#[derive(Default)]
pub struct Peers {
    word: Mutex<u32>,
    changed: Condvar,
}

pub struct Ticket<'a>(&'a Peers, u32);

impl Ticket<'_> {
    /// The poller's naps end only in a check that lets a GPU change a polled signal.
    pub fn sleep(self, timeout: Option<Duration>) {
        if timeout.is_some() && crate::sync::naps_end() {
            return loom::thread::yield_now();
        }
        let word = lock(&self.0.word);
        drop(self.0.changed.wait_while(word, |word| *word == self.1));
    }
}

impl Peers {
    pub fn ticket(&self) -> Ticket<'_> {
        Ticket(self, *lock(&self.word))
    }

    pub fn wake_own(&self) {
        *lock(&self.word) += 1;
        self.changed.notify_all();
    }
}
