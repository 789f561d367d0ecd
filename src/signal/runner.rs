//! The loop of a thread that runs functions when signals change.
//!
//! It records that it sleeps under the same lock under which others leave it work, so they always
//! know whether to wake it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::handlers::{Role, State, Watcher};
use super::wait::spin;
use super::waiting::Watch;
use super::{Backoff, Condition, EVENTS, Groups, POLLED, Signal, Signals};
use crate::sync::MutexGuard;
use crate::thunk::{EventList, FIRST_AGE};
use crate::worker;

/// How long the thread looks out for more work before it sleeps: about what a sleep and a wake-up cost.
const LINGER: Duration = Duration::from_micros(20);
/// Lingering is tried ever less often while it is in vain, as when it keeps a client from their core.
const MOST_SKIPPED: u32 = 127;
/// While lingering it usually reads the signals of this many handlers, which is sooner than an interrupt.
const MOST_IN_SIGHT: usize = 32;
/// A thread kept busy by the host still looks for GPUs' changes this often.
const GPU_CHECK_PERIOD: Duration = Duration::from_micros(200);
/// Reading this many signals costs no more than asking the kernel about their events.
const MOST_READ: usize = 4 * EVENTS;
/// Held work starts within 100 us of its dependency, even one that raises no interrupt.
const HELD_WORK_NAP: Duration = Duration::from_micros(25);

pub struct Runner<'a> {
    pool: &'a Signals,
    watcher: &'a Watcher,
    /// The age of each event before its signals were last looked over.
    seen: Vec<u64>,
    /// How often to go straight to sleep before lingering again.
    lingers_to_skip: u32,
    /// That number after the last time that lingering found nothing. It doubles each time.
    last_skipped: u32,
    /// A GPU last completed a signal that is not among the newest, and is likely to again.
    expects_old: bool,
    due: Vec<Watch>,
    in_sight: Vec<(&'a Signal, Condition)>,
    events: EventList<'a>,
    since_gpu_check: Backoff,
    since_work: Backoff,
}

impl<'a> Runner<'a> {
    /// # Safety
    /// A role has one runner at a time, which alone drops the signals that it reads.
    pub unsafe fn new(pool: &'a Signals, role: Role) -> Self {
        let watcher = match role {
            Role::Handlers => {
                if let Some(priority) = pool.machine.config.handler_priority {
                    worker::set_priority(priority);
                }
                &pool.handlers
            }
            Role::HeldWork => {
                worker::keep_timers_exact();
                &pool.held_work
            }
        };
        Self {
            pool,
            watcher,
            seen: vec![FIRST_AGE; EVENTS],
            lingers_to_skip: 0,
            last_skipped: 0,
            expects_old: false,
            due: Vec::new(),
            in_sight: Vec::new(),
            events: EventList::default(),
            since_gpu_check: Backoff::start(),
            since_work: Backoff::start(),
        }
    }

    pub fn run(&mut self) {
        loop {
            // SAFETY: this is its runner, and the watches stay in it.
            let mut state = unsafe { self.watcher.state() };
            if state.stopping {
                return;
            }
            state.asleep = None;
            if self.watcher.has_news.swap(false, Relaxed) {
                self.since_work = Backoff::start();
                self.expects_old &= !state.watches.has_due();
            }
            // SAFETY: the runner borrows the pool.
            unsafe { state.watches.take_due(&mut self.due) };
            let functions = std::mem::take(&mut state.functions);
            state.is_running_handlers = !self.due.is_empty() || !functions.is_empty();
            if state.is_running_handlers {
                drop(state);
                self.run_due();
                functions.into_iter().for_each(|function| function());
                self.since_work = Backoff::start();
                self.check_gpus_if_overdue();
            } else if self.since_work.elapsed() < LINGER && self.lingers_to_skip == 0 {
                // SAFETY: the state is its watcher's.
                unsafe { self.linger(state) };
                self.check_gpus_if_overdue();
            } else {
                self.lingers_to_skip = self.lingers_to_skip.saturating_sub(1);
                self.sleep(state);
            }
        }
    }

    fn run_due(&mut self) {
        self.due.sort_unstable_by_key(|watch| watch.order);
        for mut watch in self.due.drain(..) {
            // An earlier handler may have changed the value again.
            let wants_more = watch.run();
            // SAFETY: this is its runner, and the watches stay in it.
            let mut state = unsafe { self.watcher.state() };
            if state.stopping {
                return;
            } else if wants_more != Some(false) {
                // SAFETY: it was taken from these watches.
                unsafe { state.watches.put_back(watch, wants_more.is_some()) };
            } else {
                // SAFETY: it was taken from these watches, and the runner borrows the pool.
                let (_handler, last_hold) = unsafe { state.watches.finish(watch) };
                if let Some(signal) = &last_hold {
                    signal.clear_hint(self.watcher.role.flag());
                }
                drop(state);
                if let Some(signal) = last_hold {
                    self.pool.count_observer(&signal, -1);
                }
            }
        }
    }

    /// # Safety
    /// `state` must be this runner's watcher's.
    unsafe fn linger(&mut self, state: MutexGuard<State>) {
        let most = if self.expects_old {
            MOST_READ
        } else {
            MOST_IN_SIGHT
        };
        // SAFETY: only this thread lets go of a watched signal, and it reads these before it next does.
        let unbind = |(signal, condition): (&Signal, _)| (unsafe { signal.unbound() }, condition);
        if state.watches.len() > most {
            self.in_sight
                .extend(state.watches.newest_conditions().map(unbind));
        } else {
            self.in_sight.extend(state.watches.conditions().map(unbind));
        }
        drop(state);

        let is_met = |(signal, condition): &(&Signal, _)| signal.satisfying(*condition).is_some();
        let is_any_met = spin(&self.since_work, LINGER, || {
            let is_any_met = self.in_sight.iter().any(is_met);
            (is_any_met || self.watcher.has_news.load(Acquire)).then_some(is_any_met)
        });
        if self.since_work.elapsed() < LINGER {
            self.last_skipped = 0;
        } else {
            self.last_skipped = (2 * self.last_skipped + 1).min(MOST_SKIPPED);
            self.lingers_to_skip = self.last_skipped;
        }
        // All are looked at, so that those which a GPU has completed in order run in order.
        if is_any_met == Some(true) {
            // SAFETY: the caller's promise.
            let watches = &mut unsafe { self.watcher.state() }.watches;
            let met = self.in_sight.iter().filter(|it| is_met(it));
            met.for_each(|(signal, _)| watches.look_at(signal));
            self.expects_old = watches.has_old_due();
        }
        self.in_sight.clear();
    }

    fn check_gpus_if_overdue(&mut self) {
        if self.since_gpu_check.elapsed() < GPU_CHECK_PERIOD {
            return;
        }
        // SAFETY: this is its runner, and the watches stay in it.
        let state = unsafe { self.watcher.state() };
        let (occupied, signals) = (state.watches.occupied(), state.watches.signals());
        drop(state);
        if signals > MOST_READ && self.pool.machine.driver.has_event_ages() {
            self.list_events(occupied);
            let is_answered = self.events.sleep(Some(Duration::ZERO)).is_ok();
            let mut changed = self.fired_among(occupied, is_answered);
            changed.insert(POLLED);
            self.search(changed);
        } else {
            self.search(occupied);
        }
    }

    fn sleep(&mut self, mut state: MutexGuard<State>) {
        let (pool, bell, occupied) = (self.pool, &self.watcher.bell, state.watches.occupied());
        let mut heard = occupied;
        heard.remove(POLLED);
        state.asleep = Some(heard);
        drop(state);
        self.list_events(heard);
        let is_held_work = self.watcher.role == Role::HeldWork;
        let is_served = (pool.barriers.are_sound() || occupied.is_empty())
            && (!occupied.contains(POLLED) || !is_held_work && pool.poll_for(&self.since_work))
            && (self.events.is_empty()
                || !pool.machine.config.poll_handlers && bell.event(pool).is_some());
        if !is_served {
            bell.sleep(match is_held_work {
                true => HELD_WORK_NAP,
                false => self.since_work.nap(),
            });
            self.search(occupied);
        } else if self.events.is_empty() {
            bell.sleep(Duration::MAX);
        } else {
            let is_answered = bell.sleep_on(&mut self.events, None);
            if pool.machine.driver.has_event_ages() {
                let fired = self.fired_among(heard, is_answered);
                self.search(fired);
            }
            pool.pass_on_events(heard);
        }
    }

    fn list_events(&mut self, groups: Groups) {
        self.events.clear();
        for group in groups.iter() {
            if let Some(event) = self.pool.event(group) {
                self.events.push(event, self.seen[group]);
            }
        }
    }

    /// The groups whose events have fired since they were last looked over, or may have.
    fn fired_among(&mut self, groups: Groups, is_answered: bool) -> Groups {
        let has_fired = |&group: &usize| {
            let age = self.pool.event(group).map(|event| event.age());
            age.is_some_and(|age| std::mem::replace(&mut self.seen[group], age) != age)
        };
        match is_answered {
            true => groups.iter().filter(has_fired).collect(),
            false => groups,
        }
    }

    fn search(&mut self, groups: Groups) {
        // SAFETY: this is its runner, and the watches stay in it.
        let watches = &mut unsafe { self.watcher.state() }.watches;
        let had_due = watches.has_due();
        watches.look_over(groups);
        if !had_due && watches.has_due() {
            self.expects_old = watches.has_old_due();
            // Among so many, lingering would not read the next.
            if self.expects_old && watches.len() > MOST_READ {
                self.lingers_to_skip = self.lingers_to_skip.max(1);
            }
        }
        self.since_gpu_check = Backoff::start();
    }
}
