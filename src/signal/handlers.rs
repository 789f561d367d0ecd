//! Leaving work for the threads that run functions when signals change.
//!
//! One runs clients' handlers. The other starts work that the runtime has held back, so that a slow
//! handler does not delay it. A change by the host names its signal, and wakes a thread only if a
//! handler is due. A change by a GPU fires an event, and that event's signals are looked over.

use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::bell::Bell;
use super::runner::Runner;
use super::slot::{DEPENDED_ON, HANDLED};
use super::wait::spin;
use super::waiting::Handler;
use super::watches::Watches;
use super::{Backoff, Condition, Groups, Signal, Signals};
use crate::abi::*;
use crate::error::Result;
use crate::sync::{AtomicBool, Mutex, MutexGuard};
use crate::thunk::lock;
use crate::worker::{self, Worker};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Handlers,
    HeldWork,
}

impl Role {
    /// Marks the signals that the thread watches.
    pub fn flag(self) -> u32 {
        match self {
            Self::Handlers => HANDLED,
            Self::HeldWork => DEPENDED_ON,
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub watches: Watches,
    pub functions: Vec<Box<dyn FnOnce() + Send>>,
    /// While the thread sleeps, the groups whose events it will hear.
    pub asleep: Option<Groups>,
    pub is_running_handlers: bool,
    thread: Option<Worker>,
    pub stopping: bool,
}

pub(super) struct Watcher {
    pub role: Role,
    state: Mutex<State>,
    pub has_news: AtomicBool,
    pub bell: Bell,
}

impl Watcher {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            state: Mutex::default(),
            has_news: AtomicBool::default(),
            bell: Bell::default(),
        }
    }

    /// # Safety
    /// Its watches refer to this pool's signals, and must stay in it. Only the runner may end one.
    pub unsafe fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn wake(&self, mut state: MutexGuard<State>) {
        self.has_news.store(true, Release);
        let was_asleep = state.asleep.take().is_some();
        drop(state);
        if was_asleep {
            self.bell.ring();
        }
    }

    fn wake_if_due(&self, state: MutexGuard<State>) {
        if state.watches.has_due() {
            self.wake(state);
        }
    }

    pub fn notice_change(&self, signal: &Signal) {
        let mut state = lock(&self.state);
        state.watches.look_at(signal);
        self.wake_if_due(state);
    }

    /// Says whether any signal in `groups` has handlers.
    pub fn look_over(&self, groups: Groups) -> bool {
        let mut state = lock(&self.state);
        let any = state.watches.look_over(groups);
        self.wake_if_due(state);
        any
    }

    /// # Safety
    /// This must be `pool`'s watcher of its role.
    unsafe fn running(&self, pool: &Signals) -> Result<MutexGuard<'_, State>> {
        let mut state = lock(&self.state);
        ensure!(!state.stopping, HSA_STATUS_ERROR_NOT_INITIALIZED);
        if state.thread.is_none() {
            let shared = pool.this.upgrade();
            let (shared, role) = (shared.ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?, self.role);
            let name = match role {
                Role::Handlers => "rocr-handlers",
                Role::HeldWork => "rocr-held",
            };
            // SAFETY: the role has no thread yet, and the lock is held.
            let work = move || unsafe { Runner::new(&shared, role) }.run();
            state.thread = Some(Worker::spawn(name, &pool.machine.config, work)?);
        }
        Ok(state)
    }

    /// # Safety
    /// As for [`Self::running`].
    unsafe fn watch(
        &self,
        pool: &Signals,
        signal: &Signal,
        condition: Condition,
        handler: Handler,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let mut state = unsafe { self.running(pool) }?;
        ensure!(
            std::ptr::eq(signal.pool(), pool),
            HSA_STATUS_ERROR_INVALID_SIGNAL
        );
        // SAFETY: the signal's own pool keeps the hold.
        let hold = unsafe { signal.unbound() }
            .hold()
            .ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL)?;
        // SAFETY: the caller's promise: the pool owns these watches.
        if unsafe { state.watches.add(hold, condition, handler) } {
            signal.set_hint(self.role.flag());
            pool.count_observer(signal, 1);
            pool.await_plain_stores(signal);
        }
        state.watches.look_at(signal);
        let is_heard = state.asleep.is_some_and(|it| it.contains(signal.group()));
        if !is_heard || !pool.barriers.are_sound() || state.watches.has_due() {
            self.wake(state);
        }
        Ok(())
    }

    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.stopping = true;
        let (thread, functions) = (state.thread.take(), std::mem::take(&mut state.functions));
        self.wake(state);
        drop(functions);
        if let Some(thread) = thread {
            thread.join_if(self.bell.fire());
        }
    }
}

impl Signals {
    /// Runs `handler` whenever `condition` holds, until it asks for no more.
    pub fn watch(&self, signal: &Signal, condition: Condition, handler: Handler) -> Result<()> {
        // SAFETY: it is this pool's watcher.
        unsafe { self.handlers.watch(self, signal, condition, handler) }
    }

    /// Runs `work`, which is brief, once each of `dependencies` has been zero. That may be at once,
    /// and only then is its result returned.
    pub fn after(
        &self,
        dependencies: &[&Signal],
        work: impl FnOnce() -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        // Whoever lets go of this last does the work.
        let shared = Arc::new(work);
        for dependency in dependencies.iter().filter(|signal| signal.load() != 0) {
            let mut share = Some(shared.clone());
            let handler = Box::new(move |_| {
                // A failure has been reported where it arose.
                let _ = share.take().and_then(Arc::into_inner).map(|work| work());
                false
            });
            // SAFETY: it is this pool's watcher.
            let watched = unsafe {
                self.held_work
                    .watch(self, dependency, Condition::ZERO, handler)
            };
            if let Err(status) = watched {
                // The shares that have been given out must not start work that has been refused.
                std::mem::forget(shared);
                return Err(status);
            }
        }
        Arc::into_inner(shared).map_or(Ok(()), |work| work())
    }

    pub fn defer(&self, function: Box<dyn FnOnce() + Send>) -> Result<()> {
        // SAFETY: it is this pool's watcher.
        let mut state = unsafe { self.handlers.running(self) }?;
        state.functions.push(function);
        self.handlers.wake(state);
        Ok(())
    }

    /// Waits for the handlers that are running or due, unless they could be waiting for the caller.
    /// Only a process that is exiting has a limit to its `patience`.
    pub fn finish_due_handlers(&self, patience: Option<Duration>) {
        let state = &self.handlers.state;
        let state = match patience {
            _ if worker::is_runtime_thread() => None,
            // A Unix signal's handler may have interrupted this very thread under the lock.
            Some(limit) => spin(&Backoff::start(), limit, || state.try_lock().ok()),
            None => Some(lock(state)),
        };
        let Some(mut state) = state.filter(|state| state.thread.is_some()) else {
            return;
        };
        let occupied = state.watches.occupied();
        state.watches.look_over(occupied);
        if state.is_running_handlers || state.watches.has_due() || !state.functions.is_empty() {
            let (sender, finished) = mpsc::channel::<()>();
            state.functions.push(Box::new(move || drop(sender)));
            self.handlers.wake(state);
            let _ = finished.recv_timeout(patience.unwrap_or(Duration::MAX));
        }
    }
}
