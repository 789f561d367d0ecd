//! The thread that runs signal handlers and deferred functions.
//!
//! A change made by the host names its signal, so it costs the same however many handlers wait. A
//! change made by a GPU fires the signal's shared event, and that event's signals are looked over.
//! The thread records how it sleeps under the same lock under which others leave it work, so they
//! always know whether and how to wake it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{OnceLock, PoisonError, mpsc};
use std::time::Duration;

use super::second_looks::SecondLooks;
use super::slot::{CHANGED, SHARED, STORE_GRACE};
use super::wait::spin;
use super::watches::{Groups, Handler, Watch, Watches, members};
use super::{Backoff, Condition, POLLED, SHARED_EVENTS, Signal, Signals};
use crate::abi::*;
use crate::error::Result;
use crate::sync::{self, AtomicBool, Condvar, Instant, Mutex, MutexGuard};
use crate::thunk::{Event, EventList, lock};
use crate::worker::{self, Worker};

/// How long the thread looks out for more work before it sleeps.
const LINGER: Duration = Duration::from_micros(50);
/// While lingering it reads this many signals itself, which is sooner than an interrupt.
const MOST_READ_DIRECTLY: usize = 32;
/// A thread kept busy by the host still asks the kernel about GPUs this often.
const EVENT_CHECK_PERIOD: Duration = Duration::from_micros(200);
/// How long a client waits for handlers, one of which may be waiting for that client.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default)]
enum Sleep {
    #[default]
    Awake,
    OnCondvar,
    OnEvents,
}

#[derive(Default)]
struct State {
    watches: Watches,
    changed: Vec<Signal>,
    second_looks: SecondLooks,
    functions: Vec<Box<dyn FnOnce() + Send>>,
    sleep: Sleep,
    /// The groups that the sleeping thread will hear about without being told.
    heeded: Groups,
    thread: Option<Worker>,
    stopping: bool,
}

#[derive(Default)]
pub(super) struct Handlers {
    state: Mutex<State>,
    has_news: AtomicBool,
    condvar: Condvar,
    wake_event: OnceLock<Option<Event>>,
}

impl Handlers {
    fn wake(&self, mut state: MutexGuard<State>) {
        self.has_news.store(true, Release);
        let sleep = std::mem::take(&mut state.sleep);
        drop(state);
        match sleep {
            Sleep::Awake => {}
            Sleep::OnCondvar => self.condvar.notify_one(),
            Sleep::OnEvents => self
                .wake_event
                .get()
                .into_iter()
                .flatten()
                .for_each(Event::fire),
        }
    }

    /// Waits until the thread has done what it was told of, unless it could be waiting for the caller.
    fn catch_up(&self, mut state: MutexGuard<State>) {
        if state.thread.is_some() && !worker::is_runtime_thread() {
            let (sender, finished) = mpsc::channel::<()>();
            state.functions.push(Box::new(move || drop(sender)));
            self.wake(state);
            let _ = finished.recv_timeout(PATIENCE);
        }
    }

    pub fn notice_change(&self, signal: Signal) {
        if signal.slot().flags.fetch_or(CHANGED, SeqCst) & CHANGED == 0 {
            let mut state = lock(&self.state);
            state.changed.push(signal);
            self.wake(state);
        }
    }
}

impl Signals {
    fn running_handlers(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = lock(&self.handlers.state);
        ensure!(!state.stopping, HSA_STATUS_ERROR_NOT_INITIALIZED);
        if state.thread.is_none() {
            let pool = self
                .this
                .upgrade()
                .ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?;
            state.thread = Some(Worker::spawn(
                "rocr-handlers",
                &self.machine.config,
                move || Runner::new(&pool).run(),
            )?);
        }
        Ok(state)
    }

    /// Runs `handler` whenever `condition` holds, until it asks for no more.
    pub fn watch(&self, signal: Signal, condition: Condition, handler: Handler) -> Result<()> {
        let mut state = self.running_handlers()?;
        state.watches.add(signal, condition, handler);
        let heeded = state.heeded >> signal.event_index() & 1 == 1;
        let will_wake = state.second_looks.patience().is_some();
        if signal.event_index() != POLLED {
            state.second_looks.note(signal);
        }
        if !heeded || !will_wake || signal.satisfying(condition).is_some() {
            state.changed.push(signal);
            self.handlers.wake(state);
        }
        Ok(())
    }

    /// Ends a destroyed shared signal that has no handlers. Its slot goes with its pages, so the
    /// thread must first forget it.
    #[cold]
    pub(super) fn unmap_shared(&self, signal: Signal) {
        let mut state = lock(&self.handlers.state);
        state.changed.retain(|&other| other != signal);
        state.watches.forget(signal);
        drop(state);
        lock(&self.shared).remove(&signal.address());
    }

    pub fn defer(&self, function: Box<dyn FnOnce() + Send>) -> Result<()> {
        let mut state = self.running_handlers()?;
        state.functions.push(function);
        self.handlers.wake(state);
        Ok(())
    }

    /// Waits for the handlers that are running or due.
    pub fn finish_due_handlers(&self) {
        let clock = Backoff::start();
        // A Unix signal's handler may have interrupted this very thread under the lock.
        let Some(mut guard) = spin(&clock, PATIENCE, || self.handlers.state.try_lock().ok()) else {
            return;
        };
        let state = &mut *guard;
        let due = |(signal, condition): (Signal, _)| signal.satisfying(condition).map(|_| signal);
        state
            .changed
            .extend(state.watches.conditions().filter_map(due));
        self.handlers.catch_up(guard);
    }

    /// Waits for the handlers that have started.
    pub fn finish_running_handlers(&self) {
        let state = lock(&self.handlers.state);
        if matches!(state.sleep, Sleep::Awake) {
            self.handlers.catch_up(state);
        }
    }

    pub fn stop_handlers(&self) {
        let mut state = lock(&self.handlers.state);
        state.stopping = true;
        let thread = state.thread.take();
        self.handlers.wake(state);
        drop(thread);
    }
}

fn too_many_to_read(watches: &Watches) -> bool {
    watches.len() > MOST_READ_DIRECTLY
}

/// The handler thread's own state.
struct Runner<'a> {
    pool: &'a Signals,
    /// The age of each event before its signals were last looked over.
    seen: [u64; SHARED_EVENTS],
    /// The groups to look over next.
    suspect: Groups,
    search_put_off: bool,
    /// The last work was for a signal that lingering does not read, and the next is likely to be.
    needs_interrupts: bool,
    due: Vec<Watch>,
    in_sight: Vec<(Signal, Condition)>,
    events: EventList<'a>,
    last_event_check: Instant,
    last_second_look: Instant,
    since_work: Backoff,
}

impl<'a> Runner<'a> {
    fn new(pool: &'a Signals) -> Self {
        Self {
            pool,
            seen: [0; SHARED_EVENTS],
            suspect: 0,
            search_put_off: false,
            needs_interrupts: false,
            due: Vec::new(),
            in_sight: Vec::new(),
            events: EventList::default(),
            last_event_check: Instant::now(),
            last_second_look: Instant::now(),
            since_work: Backoff::start(),
        }
    }

    fn run(&mut self) {
        let handlers = &self.pool.handlers;
        if let Some(priority) = self.pool.machine.config.handler_priority {
            worker::set_priority(priority);
        }
        loop {
            let mut guard = lock(&handlers.state);
            let state = &mut *guard;
            if state.stopping {
                return;
            }
            (state.sleep, state.heeded) = (Sleep::Awake, 0);
            let told = handlers.has_news.swap(false, Relaxed);
            if self.last_second_look.elapsed() >= STORE_GRACE {
                state.second_looks.turn(&mut state.changed);
                self.last_second_look = Instant::now();
            }
            state
                .changed
                .drain(..)
                .for_each(|signal| state.watches.take_due_of(signal, &mut self.due));
            self.take_suspected(&mut state.watches);
            let functions = std::mem::take(&mut state.functions);
            if self.due.is_empty() && functions.is_empty() {
                if told {
                    self.since_work = Backoff::start();
                }
                self.idle(guard);
                continue;
            }
            let occupied = state.watches.occupied();
            drop(guard);
            self.run_due();
            functions.into_iter().for_each(|function| function());
            self.since_work = Backoff::start();
            self.check_events_if_overdue(occupied);
        }
    }

    /// Among many handlers the newest are the likeliest to be due, so they do not wait for a search
    /// of their whole group. That search is put off once at most.
    fn take_suspected(&mut self, watches: &mut Watches) {
        let was_put_off = std::mem::take(&mut self.search_put_off);
        let is_many = too_many_to_read(watches);
        if self.suspect != 0 && is_many && !was_put_off {
            watches.take_due_of_newest(&mut self.due);
            self.search_put_off = watches.is_crowded() && !self.due.is_empty();
        }
        let found = self.due.len();
        if !self.search_put_off {
            watches.take_due_in(std::mem::take(&mut self.suspect), &mut self.due);
        }
        if !self.due.is_empty() {
            self.needs_interrupts = is_many && self.due.len() > found;
        }
    }

    fn trusts_events(&self) -> bool {
        self.pool.machine.driver.has_event_ages() && !self.pool.machine.config.poll_handlers
    }

    fn run_due(&mut self) {
        self.due.sort_unstable_by_key(|watch| watch.order);
        for mut watch in self.due.drain(..) {
            let signal = watch.signal;
            // An earlier handler may have changed the value again.
            let keep = signal
                .satisfying(watch.condition)
                .is_none_or(&mut watch.handler);
            let mut state = lock(&self.pool.handlers.state);
            if state.stopping {
                return;
            } else if keep {
                state.watches.resume(watch);
                state.changed.push(signal);
            } else if state.watches.finish(signal) {
                drop(state);
                if signal.slot().flags.load(Relaxed) & SHARED == 0 {
                    self.pool.return_slot(signal);
                } else {
                    self.pool.unmap_shared(signal);
                }
            }
        }
    }

    fn check_events_if_overdue(&mut self, occupied: Groups) {
        if self.last_event_check.elapsed() > EVENT_CHECK_PERIOD {
            self.events.clear();
            self.sleep_on_events(occupied, Some(Duration::ZERO));
        }
    }

    fn idle(&mut self, mut state: MutexGuard<State>) {
        let handlers = &self.pool.handlers;
        let occupied = state.watches.occupied();
        if self.since_work.elapsed() < LINGER && !self.needs_interrupts {
            self.in_sight.clear();
            let is_many = too_many_to_read(&state.watches);
            if is_many {
                self.in_sight.extend(state.watches.newest_conditions());
            } else {
                self.in_sight.extend(state.watches.conditions());
            }
            drop(state);
            let found = spin(&self.since_work, LINGER, || {
                let met = self
                    .in_sight
                    .iter()
                    .find(|(signal, condition)| signal.satisfying(*condition).is_some());
                met.map(|(signal, _)| Some(*signal))
                    .or(handlers.has_news.load(Acquire).then_some(None))
            });
            match found.flatten() {
                Some(signal) if is_many => lock(&handlers.state).changed.push(signal),
                Some(signal) => self.suspect |= 1 << signal.event_index(),
                None => {}
            }
            return self.check_events_if_overdue(occupied);
        }
        let with_events = occupied & !(1 << POLLED);
        let wake_event = (with_events != 0)
            .then(|| {
                handlers
                    .wake_event
                    .get_or_init(|| self.pool.new_event())
                    .as_ref()
            })
            .flatten();
        let reliable = wake_event.is_some() && self.trusts_events();
        let must_poll = if reliable {
            occupied != with_events
        } else {
            occupied != 0
        };
        let nap = must_poll
            .then(|| self.since_work.nap())
            .or(state.second_looks.patience());
        if let Some(wake_event) = wake_event {
            self.events.clear();
            self.events.push(wake_event, wake_event.age());
            (state.sleep, state.heeded) = (Sleep::OnEvents, with_events);
            drop(state);
            self.sleep_on_events(occupied, nap.map(|nap| nap.max(Duration::from_millis(1))));
        } else {
            state.sleep = Sleep::OnCondvar;
            let woken = handlers
                .condvar
                .wait_timeout(state, nap.unwrap_or(Duration::MAX));
            drop(woken.unwrap_or_else(PoisonError::into_inner));
            self.suspect |= occupied;
        }
    }

    /// Sleeps on `self.events` and those of `groups`, and notes which groups may have changed.
    fn sleep_on_events(&mut self, groups: Groups, timeout: Option<Duration>) {
        let pool = self.pool;
        let with_events = || members(groups).filter_map(|group| Some((group, pool.event(group)?)));
        for (group, event) in with_events() {
            if self.seen[group] == 0 {
                // Never looked over, so its age is taken now and its signals are read next.
                self.seen[group] = event.age();
                self.suspect |= 1 << group;
            }
            self.events.push(event, self.seen[group]);
        }
        let timeout = if self.suspect == 0 {
            timeout
        } else {
            Some(Duration::ZERO)
        };
        let slept = self.events.sleep(timeout).inspect_err(|error| {
            log::debug!("{error}");
            sync::sleep(self.since_work.nap());
        });
        let aged = slept.is_ok() && self.trusts_events();
        self.suspect |= if aged { groups & 1 << POLLED } else { groups };
        for (group, event) in with_events() {
            let age = event.age();
            if std::mem::replace(&mut self.seen[group], age) != age {
                self.suspect |= 1 << group;
            }
        }
        self.last_event_check = Instant::now();
    }
}
