//! The thread that does for sleepers what the kernel's events cannot.
//!
//! It reads the signals that raise no interrupt, so that any number of waits cost one thread's naps.
//! It hears of other processes' stores. And it ends short sleeps on time, since the kernel rounds an
//! event's timeout up to its own ticks and adds one.

use std::sync::Arc;
use std::time::Duration;

use super::bell::Bell;
use super::wait::LONGEST_NAP;
use super::{Backoff, Groups, POLLED, Signals};
use crate::sync::{Mutex, MutexGuard};
use crate::thunk::lock;
use crate::worker::Worker;

const SHORTEST_NAP: Duration = Duration::from_micros(100);
/// However many signals there are, the thread comes to rest this many times as long as it reads.
const REST: u32 = 250;

/// Times count from [`Poller::epoch`].
#[derive(Default)]
struct State {
    alarms: Vec<(Duration, Arc<Bell>)>,
    /// When the latest observer of a polled signal came. Naps lengthen from then on.
    polling_since: Duration,
    has_new_observer: bool,
    wakes_at: Option<Duration>,
    thread: Option<Worker>,
    stopping: bool,
}

pub struct Poller {
    epoch: Backoff,
    state: Mutex<State>,
}

impl Poller {
    pub fn new() -> Self {
        Self {
            epoch: Backoff::start(),
            state: Mutex::default(),
        }
    }
}

impl Signals {
    /// Absent if the thread has stopped or cannot start.
    fn running_poller(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = lock(&self.poller.state);
        if state.thread.is_none() && !state.stopping {
            let pool = self.this.upgrade()?;
            let work = move || pool.run_poller();
            state.thread = Worker::spawn("rocr-poller", &self.machine.config, work).ok();
            state.stopping = state.thread.is_none();
        }
        (!state.stopping).then_some(state)
    }

    fn wake_poller_by(&self, mut state: MutexGuard<State>, time: Duration) {
        if state.wakes_at.is_none_or(|planned| planned > time) {
            state.wakes_at = Some(Duration::ZERO);
            drop(state);
            self.peers.wake_own();
        }
    }

    /// Has the polled signals read for an observer that has announced itself, and has been waiting
    /// since `clock` started. If this fails, the observer must read its own.
    pub(super) fn poll_for(&self, clock: &Backoff) -> bool {
        self.running_poller().is_some_and(|mut state| {
            let now = self.poller.epoch.elapsed();
            state.polling_since = state.polling_since.max(now.saturating_sub(clock.elapsed()));
            state.has_new_observer = true;
            self.wake_poller_by(state, now + clock.nap().max(SHORTEST_NAP));
            true
        })
    }

    /// Has `bell` rung after `delay`, unless this fails.
    pub(super) fn set_alarm(&self, bell: &Arc<Bell>, delay: Duration) -> bool {
        self.running_poller().is_some_and(|mut state| {
            let time = self.poller.epoch.elapsed() + delay;
            state.alarms.push((time, bell.clone()));
            self.wake_poller_by(state, time);
            true
        })
    }

    pub(super) fn cancel_alarm(&self, bell: &Arc<Bell>) {
        let alarms = &mut lock(&self.poller.state).alarms;
        alarms.retain(|(_, other)| !Arc::ptr_eq(other, bell));
    }

    fn run_poller(&self) {
        let (poller, polled) = (&self.poller, Groups::from_iter([POLLED]));
        let mut last_cost = Duration::ZERO;
        loop {
            let (ticket, start) = (self.peers.ticket(), poller.epoch.elapsed());
            let is_observed = self.wake_due_in(polled);
            let mut state = lock(&poller.state);
            if state.stopping {
                return;
            }
            let now = poller.epoch.elapsed();
            // The lesser of two, in case the thread was preempted.
            let cost = (now - start).min(std::mem::replace(&mut last_cost, now - start));
            let due = state.alarms.extract_if(.., |(time, _)| *time <= now);
            due.for_each(|(_, bell)| bell.ring());
            let nap = (now.saturating_sub(state.polling_since) / 32)
                .clamp(SHORTEST_NAP, LONGEST_NAP.max(cost * REST));
            let polls = std::mem::take(&mut state.has_new_observer) || is_observed;
            let alarms = state.alarms.iter().map(|(time, _)| *time);
            let wakes_at = alarms.chain(polls.then_some(now + nap)).min();
            state.wakes_at = wakes_at;
            drop(state);
            ticket.sleep(wakes_at.map(|time| time - now));
        }
    }

    /// Those who still sleep are woken, and go on without the thread.
    pub(super) fn stop_poller(&self) {
        let mut state = lock(&self.poller.state);
        state.stopping = true;
        state.alarms.drain(..).for_each(|(_, bell)| bell.ring());
        let thread = state.thread.take();
        drop(state);
        if thread.is_some() {
            self.peers.wake_own();
            self.sleepers.wake_all_in(POLLED);
        }
    }
}
