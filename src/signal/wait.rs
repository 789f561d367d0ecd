//! Waiting for signals. An active wait spins. A blocked one spins briefly, and then sleeps.
//!
//! Neither yields its core, since a busy thread that shares it would keep it for a whole timeslice.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::sleepers::Announcement;
use super::slot::Hold;
use super::{Condition, POLLED, Signal, Signals};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::hooks::long_waits::{Awaited, Listed};
use crate::sync::{self, Instant};
use crate::thunk::EventList;

const BLOCKED_SPIN: Duration = Duration::from_micros(200);
/// A wait for one signal does not hold it at first. A hold writes to the cache line beside the value's,
/// which CPUs move together with it, so that would add a tenth to a short round trip.
const UNHELD_SPIN: Duration = Duration::from_micros(10);
const SHORTEST_NAP: Duration = Duration::from_micros(20);
pub(super) const LONGEST_NAP: Duration = Duration::from_millis(4);
/// How far the kernel can overrun an event's timeout: two ticks at its slowest rate.
const EVENT_OVERRUN: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Option<Duration>,
    /// An active wait never sleeps.
    pub active: bool,
}

impl Patience {
    /// From the hints of the C interface, whose ticks are nanoseconds.
    pub fn new(ticks: u64, state: hsa_wait_state_t) -> Self {
        Self {
            timeout: (ticks != u64::MAX).then(|| Duration::from_nanos(ticks)),
            active: state == HSA_WAIT_STATE_ACTIVE,
        }
    }
}

/// Paces a loop that polls for something which raises no interrupt.
pub struct Backoff(Instant);

impl Backoff {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    /// A small part of the time waited so far, so that polling delays the end by little.
    pub fn nap(&self) -> Duration {
        (self.elapsed() / 32).clamp(SHORTEST_NAP, LONGEST_NAP)
    }

    pub fn pause(&self) {
        if self.elapsed() < BLOCKED_SPIN {
            sync::spin_loop();
        } else {
            sync::sleep(self.nap());
        }
    }
}

/// Polls until `clock` reaches `limit`.
pub(super) fn spin<R>(
    clock: &Backoff,
    limit: Duration,
    mut check: impl FnMut() -> Option<R>,
) -> Option<R> {
    loop {
        if clock.elapsed() >= limit {
            return check();
        }

        for _ in 0..sync::LOOKS_PER_CLOCK_READ {
            if let Some(result) = check() {
                return Some(result);
            }
            sync::spin_loop();
        }
    }
}

/// The index and value of a signal that meets its condition.
type Found = (usize, i64);

/// Has a result once a condition holds, and an empty one once a signal has been destroyed.
fn look(awaited: &[(&Signal, Condition)]) -> Option<Option<Found>> {
    let mut is_destroyed = false;
    for (index, (signal, condition)) in awaited.iter().enumerate() {
        // In this order, a value that was stored before the destruction is seen.
        is_destroyed |= !signal.is_live();
        if let Some(value) = signal.satisfying(*condition) {
            return Some(Some((index, value)));
        }
    }
    is_destroyed.then_some(None)
}

/// One call that waits. It holds its signals, since another thread may see a value first and destroy one.
pub struct Wait<'pool> {
    clock: Backoff,
    patience: Patience,
    held: SmallVec<[Hold<'pool>; 8]>,
    /// Keeps the slots mapped through a long wait, should the runtime shut down meanwhile. It is
    /// dropped after the holds.
    pool: Option<Arc<Signals>>,
}

impl<'pool> Wait<'pool> {
    /// Fails if one of the signals is gone.
    pub fn on(awaited: &[(&'pool Signal, Condition)], patience: Patience) -> Option<Self> {
        let signals = awaited.iter().map(|(signal, _)| *signal);
        let wait = Self {
            held: signals.filter_map(Signal::hold).collect(),
            clock: Backoff::start(),
            patience,
            pool: None,
        };
        (wait.held.len() == awaited.len()).then_some(wait)
    }

    /// Waits for one of `awaited`. Fails once patience has run out, or one is destroyed.
    ///
    /// # Safety
    /// They must be among those that the wait began with, which it holds.
    pub unsafe fn for_any(&mut self, awaited: &[(&Signal, Condition)]) -> Option<Found> {
        let (first, condition) = *awaited.first()?;
        let dozer = first.pool().dozer.filter(|_| awaited.len() == 1);
        let check = || {
            look(awaited).or_else(|| {
                dozer?.doze(&first.value);
                None
            })
        };
        let timeout = self.patience.timeout.unwrap_or(Duration::MAX);
        let described = Awaited {
            signal: first.handle(),
            condition: condition.kind,
            operand: condition.operand,
            signals: awaited.len(),
        };
        let crowd = &first.pool().crowd;
        if self.patience.active || timeout <= BLOCKED_SPIN {
            let result = spin(&self.clock, BLOCKED_SPIN.min(timeout), check);
            if result.is_some() || timeout <= BLOCKED_SPIN {
                return result?;
            }
        } else if let Some(result) = look(awaited) {
            return result;
        // HIP waits 4 ms at a time, so a spin in each would take a twentieth of a core.
        } else if !described.has_just_timed_out()
            && crowd.may_spin()
            && let Some(result) = spin(&self.clock, BLOCKED_SPIN, check)
        {
            crowd.note_useful_spin();
            return result;
        }
        let pool = self.pool.insert(first.pool().this.upgrade()?);
        let seconds = pool.machine.config.wait_abort_seconds;
        let limit = match seconds {
            0 => timeout,
            _ => timeout.min(Duration::from_secs(seconds.into())),
        };
        let listed = Listed::new(described, self.patience.active, self.clock.elapsed());
        let result = if self.patience.active {
            spin(&self.clock, limit, check)
        } else {
            // SAFETY: the caller's promise.
            crowd.count_during(|| unsafe { pool.sleep_until(&self.clock, limit, awaited) })
        };
        if result.is_none() && limit < timeout {
            log::error!("a signal wait has outlasted HSA_SIGNAL_WAIT_ABORT_TIMEOUT={seconds}");
            std::process::abort();
        }
        if result.is_none() {
            listed.time_out();
        }
        result?
    }
}

impl Signals {
    /// Sleeps until [`look`] has a result, or `clock` reaches `limit`.
    ///
    /// # Safety
    /// The caller must hold the signals.
    unsafe fn sleep_until(
        &self,
        clock: &Backoff,
        limit: Duration,
        awaited: &[(&Signal, Condition)],
    ) -> Option<Option<Found>> {
        // SAFETY: the caller's promise, and it is dropped on return.
        let announced = unsafe { Announcement::new(self, awaited) };
        let (bell, groups) = (announced.bell(), announced.groups());
        let mut events = EventList::default();
        loop {
            events.clear();
            for event in groups.iter().filter_map(|group| self.event(group)) {
                events.push(event, event.age());
            }
            let (result, remaining) = (look(awaited), limit.saturating_sub(clock.elapsed()));
            if result.is_some() || remaining.is_zero() {
                return result;
            }
            let is_served = self.barriers.are_sound()
                && (!groups.contains(POLLED) || self.poll_for(clock))
                && (events.is_empty() || bell.event(self).is_some());
            if is_served && events.is_empty() {
                bell.sleep(remaining);
            } else if is_served && remaining > 2 * EVENT_OVERRUN {
                let timeout = (limit != Duration::MAX).then(|| remaining - EVENT_OVERRUN);
                bell.sleep_on(&mut events, timeout);
                self.pass_on_events(groups);
            } else if is_served && self.set_alarm(bell, remaining) {
                bell.sleep_on(&mut events, Some(remaining + EVENT_OVERRUN));
                self.pass_on_events(groups);
                self.cancel_alarm(bell);
            } else {
                bell.sleep(clock.nap().min(remaining));
            }
        }
    }
}

impl Signal {
    /// Returns the value that met the condition, or the latest one if patience runs out, or 0 if the
    /// signal is destroyed first.
    #[inline]
    pub fn wait(&self, condition: Condition, patience: impl FnOnce() -> Patience) -> i64 {
        self.satisfying(condition)
            .unwrap_or_else(|| self.wait_slowly(condition, patience()))
    }

    #[inline(never)]
    fn wait_slowly(&self, condition: Condition, patience: Patience) -> i64 {
        assert!(
            condition.is_known(),
            "{:?} is not a signal condition",
            condition.kind
        );
        let (awaited, life, clock) = ([(self, condition)], self.life(), Backoff::start());
        // A shared slot is unmapped when it is destroyed. Any other stays, and is reused.
        if !self.is_shared() {
            let limit = patience.timeout.unwrap_or(UNHELD_SPIN).min(UNHELD_SPIN);
            if let Some(found) = spin(&clock, limit, || look(&awaited)) {
                return found
                    .filter(|_| self.life() == life)
                    .map_or(0, |(_, value)| value);
            }
        }
        let Some(mut wait) = Wait::on(&awaited, patience).filter(|_| self.life() == life) else {
            return 0;
        };
        wait.clock = clock;
        // SAFETY: the wait began with it.
        match unsafe { wait.for_any(&awaited) } {
            Some((_, value)) => value,
            None if self.is_live() => self.load(),
            None => 0,
        }
    }

    /// Waits for `gpu` to bring the value to zero, and gives up if a fault has stopped it.
    pub fn wait_for(&self, gpu: GpuAgent) -> Result<()> {
        let patience = || Patience {
            timeout: Some(Duration::from_millis(250)),
            active: false,
        };
        while self.wait(Condition::ZERO, patience) != 0 {
            gpu.check_running()?;
        }
        Ok(())
    }
}
