//! Waiting for signals: a short spin, since most waits are short, and then sleep.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::slot::STORE_GRACE;
use super::{Condition, Signal, Signals};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::sync::{self, Instant};
use crate::thunk::EventList;

/// After this long a spinning thread lets others have its CPU.
const SPIN_ALONE: Duration = Duration::from_micros(20);
const BLOCKED_SPIN: Duration = Duration::from_micros(200);
const ACTIVE_SPIN: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// The kernel counts the timeouts of events in these.
const EVENT_TICK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Option<Duration>,
    /// An active wait spins longer, and also notices a change that raises no interrupt.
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
        (self.elapsed() / 32).clamp(SPIN_ALONE, LONGEST_NAP)
    }

    pub fn pause(&self) {
        if self.elapsed() < BLOCKED_SPIN {
            sync::yield_now();
        } else {
            sync::sleep(self.nap());
        }
    }
}

/// Polls for at most `limit`.
pub(super) fn spin<R>(
    clock: &Backoff,
    limit: Duration,
    mut check: impl FnMut() -> Option<R>,
) -> Option<R> {
    loop {
        let elapsed = clock.elapsed();
        if elapsed >= limit {
            return check();
        }
        if elapsed > SPIN_ALONE {
            sync::yield_now();
        }
        for _ in 0..16 {
            if let Some(result) = check() {
                return Some(result);
            }
            std::hint::spin_loop();
        }
    }
}

/// Counts a thread among the sleepers of some signals.
struct Sleeping<'a>(&'a [Signal]);

impl<'a> Sleeping<'a> {
    fn on(signals: &'a [Signal]) -> Self {
        for signal in signals {
            signal.slot().sleepers.fetch_add(1, SeqCst);
        }
        Self(signals)
    }
}

impl Drop for Sleeping<'_> {
    fn drop(&mut self) {
        for signal in self.0 {
            signal.slot().sleepers.fetch_sub(1, SeqCst);
        }
    }
}

/// Waits until `check`, which looks at `signals`, gives a result, or until patience runs out.
pub fn wait_until<R>(
    signals: &[Signal],
    patience: Patience,
    mut check: impl FnMut() -> Option<R>,
) -> Option<R> {
    let clock = Backoff::start();
    let spin_limit = if patience.active {
        ACTIVE_SPIN
    } else {
        BLOCKED_SPIN
    };
    let timeout = patience.timeout.unwrap_or(Duration::MAX);
    let result = spin(&clock, spin_limit.min(timeout), &mut check);
    if result.is_some() || timeout <= spin_limit {
        return result;
    }
    // The pool's own count keeps the slots mapped, should the runtime shut down meanwhile.
    let pool = signals.first()?.pool().this.upgrade()?;
    let mut indices: Vec<usize> = signals.iter().map(|signal| signal.event_index()).collect();
    indices.sort_unstable();
    indices.dedup();
    let events: Vec<_> = indices
        .iter()
        .filter_map(|index| pool.event(*index))
        .collect();
    let must_poll =
        patience.active || events.len() < indices.len() || !pool.machine.driver.has_event_ages();
    let _sleeping = Sleeping::on(signals);
    let announced = Instant::now();
    let mut list = EventList::default();
    loop {
        list.clear();
        events
            .iter()
            .for_each(|event| list.push(event, event.age()));
        let sees_every_store = announced.elapsed() >= STORE_GRACE;
        let result = check();
        let remaining = timeout.saturating_sub(clock.elapsed());
        if result.is_some() || remaining.is_zero() {
            return result;
        }
        let allowed = remaining.min(pool.time_before_abort(&clock));
        let nap = if must_poll {
            clock.nap().max(EVENT_TICK).min(allowed)
        } else if sees_every_store {
            allowed
        } else {
            STORE_GRACE.min(allowed)
        };
        if list.is_empty()
            || nap < EVENT_TICK
            || list
                .sleep(Some(nap))
                .inspect_err(|error| log::debug!("{error}"))
                .is_err()
        {
            sync::sleep(clock.nap().min(allowed));
        }
    }
}

impl Signals {
    fn time_before_abort(&self, clock: &Backoff) -> Duration {
        let seconds = self.machine.config.wait_abort_seconds;
        if seconds == 0 {
            return Duration::MAX;
        }
        Duration::from_secs(seconds.into())
            .checked_sub(clock.elapsed())
            .unwrap_or_else(|| {
                log::error!("a signal wait has outlasted HSA_SIGNAL_WAIT_ABORT_TIMEOUT={seconds}");
                std::process::abort()
            })
    }
}

impl Signal {
    /// Returns the value that met the condition, or the latest one if patience runs out.
    #[inline]
    pub fn wait(self, condition: Condition, patience: impl FnOnce() -> Patience) -> i64 {
        self.satisfying(condition)
            .unwrap_or_else(|| self.wait_slowly(condition, patience()))
    }

    #[inline(never)]
    fn wait_slowly(self, condition: Condition, patience: Patience) -> i64 {
        assert!(
            condition.is_known(),
            "{:?} is not a signal condition",
            condition.kind
        );
        let (mut latest, dozes) = (0, self.pool().machine.config.mwaitx);
        wait_until(&[self], patience, || {
            if dozes && !condition.holds(self.load()) {
                // SAFETY: the setting is on only where the CPU has the instruction, and the slot is mapped.
                unsafe { super::mwait::doze(self.value_address()) };
            }
            latest = self.load();
            condition.holds(latest).then_some(())
        });
        latest
    }

    /// Waits for `gpu` to bring the value to zero, and gives up if a fault has stopped it.
    pub fn wait_for(self, gpu: GpuAgent) -> Result<()> {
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
