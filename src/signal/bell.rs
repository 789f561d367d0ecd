//! How one sleeping thread is woken, and no other.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, PoisonError};
use std::time::Duration;

use super::Signals;
use crate::sync::{self, Condvar, Mutex};
use crate::thunk::{Event, EventList, lock};

/// Leaves enough of the kernel's events for signals and queues.
const MOST_EVENTS: usize = 2816;
/// Keeps a thread whose sleeps the kernel refuses from spinning.
const NAP_AFTER_FAILURE: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Awake,
    Rung,
    OnCondvar,
    OnEvents,
}

/// A ring ends its thread's present sleep, or else its next.
#[derive(Default)]
pub struct Bell {
    state: Mutex<State>,
    condvar: Condvar,
    /// With one waiter an event loses no firing, even on a kernel without ages.
    event: OnceLock<Option<Event>>,
}

/// How many of a pool's bells have asked for an event.
#[derive(Default)]
pub struct EventCount(AtomicUsize);

impl Bell {
    pub fn ring(&self) {
        let before = std::mem::replace(&mut *lock(&self.state), State::Rung);
        match before {
            State::Awake | State::Rung => {}
            State::OnCondvar => self.condvar.notify_one(),
            State::OnEvents => _ = self.fire(),
        }
    }

    /// Ends a sleep in the driver. Fails once the program has closed the driver's descriptor.
    pub fn fire(&self) -> bool {
        self.event.get().into_iter().flatten().all(Event::fire)
    }

    /// What its thread needs in order to sleep on the kernel's events.
    pub fn event(&self, pool: &Signals) -> Option<&Event> {
        let create = || {
            (pool.bell_events.0.fetch_add(1, Relaxed) < MOST_EVENTS).then(|| pool.new_event())?
        };
        self.event.get_or_init(create).as_ref()
    }

    /// Sleeps until a ring, or for `timeout`.
    pub fn sleep(&self, timeout: Duration) {
        let mut state = lock(&self.state);
        if *state != State::Rung {
            *state = State::OnCondvar;
            let woken = self.condvar.wait_timeout(state, timeout);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        *state = State::Awake;
    }

    /// Sleeps until a ring or one of `events`, or for `timeout` and up to two of the kernel's ticks.
    /// Only for a bell that has [its event](Self::event). Fails if the kernel refuses.
    pub fn sleep_on<'a>(&'a self, events: &mut EventList<'a>, timeout: Option<Duration>) -> bool {
        let own = self.event.get().and_then(Option::as_ref);
        let own = own.expect("the bell has an event");
        events.push(own, own.age());
        let before = std::mem::replace(&mut *lock(&self.state), State::OnEvents);
        let slept = (before != State::Rung).then(|| events.sleep(timeout));
        *lock(&self.state) = State::Awake;
        if let Some(Err(error)) = &slept {
            log::debug!("{error}");
            sync::sleep(NAP_AFTER_FAILURE);
        }
        !matches!(slept, Some(Err(_)))
    }
}
