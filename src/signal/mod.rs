//! Signals: their pool, waits on them, and handlers that run when they change.
//!
//! The host wakes just the threads whose conditions it has met, each by a bell of its own. A GPU fires
//! the signal's kernel event, which it shares with others only among more than [`EVENTS`] signals.

mod bell;
mod crowd;
mod groups;
mod handlers;
mod mwait;
mod owners;
mod peers;
mod plain_stores;
mod poller;
mod runner;
mod shared;
mod sleepers;
mod slot;
mod storage;
mod wait;
mod waiting;
mod watches;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use foldhash::HashMap;

use groups::{EVENTS, Groups, POLLED};
use handlers::{Role, Watcher};
pub use owners::{KeptSignal, OwnedSignal};
pub use slot::{Condition, Signal};
use slot::{FOR_HOST, HOLD, Hold, LIVE, SHARED};
pub use wait::{Backoff, Patience, Wait};

use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::sync::Mutex;
use crate::thunk::{Event, lock};

pub type Redirection = Arc<dyn Fn() + Send + Sync>;

pub struct Signals {
    this: Weak<Self>,
    machine: Arc<Machine>,
    /// Present if waits for one signal are to doze.
    dozer: Option<mwait::Dozer>,
    handlers: Watcher,
    held_work: Watcher,
    sleepers: sleepers::Sleepers,
    crowd: crowd::Crowd,
    poller: poller::Poller,
    peers: peers::Peers,
    bell_events: bell::EventCount,
    barriers: plain_stores::Barriers,
    /// By address.
    redirections: Mutex<HashMap<usize, Redirection>>,
    /// By group, each made when it is first needed.
    events: OnceLock<Box<[OnceLock<Option<Event>>]>>,
    storage: storage::Storage,
    shared: shared::SharedSignals,
}

impl Signals {
    /// # Safety
    /// The pool must not be moved out of its `Arc`, since its signals point to it.
    pub unsafe fn new(machine: Arc<Machine>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            dozer: machine.config.mwaitx.then(mwait::Dozer::new).flatten(),
            machine,
            handlers: Watcher::new(Role::Handlers),
            held_work: Watcher::new(Role::HeldWork),
            sleepers: Default::default(),
            crowd: Default::default(),
            poller: poller::Poller::new(),
            peers: Default::default(),
            bell_events: Default::default(),
            barriers: Default::default(),
            redirections: Mutex::default(),
            events: OnceLock::new(),
            storage: storage::Storage::new(),
            shared: Default::default(),
        })
    }

    /// Only a signal `with_interrupt` lets a GPU wake a sleeping thread. Others are polled.
    #[inline(always)]
    pub fn create(&self, value: i64, with_interrupt: bool) -> Result<&Signal> {
        let signal = self.take_slot()?;
        let number = signal.address() / size_of::<Signal>();
        // SAFETY: the slot is this pool's.
        unsafe { self.start(signal, number, value, with_interrupt, LIVE) };
        Ok(signal)
    }

    /// Neighbours have consecutive numbers, and so different events.
    ///
    /// # Safety
    /// The slot must be this pool's, and free.
    #[inline(always)]
    unsafe fn start(
        &self,
        signal: &Signal,
        number: usize,
        value: i64,
        with_interrupt: bool,
        flags: u32,
    ) {
        let index = number % EVENTS;
        let wanted = with_interrupt && self.machine.config.interrupts;
        let event = wanted
            .then(|| {
                let table = || (0..EVENTS).map(|_| OnceLock::new()).collect();
                let event = &self.events.get_or_init(table)[index];
                event.get_or_init(|| self.new_event()).as_ref()
            })
            .flatten();
        let group = if event.is_some() { index } else { POLLED };
        // SAFETY: the caller's promise.
        unsafe { signal.open(self, value, group, event) };
        // SAFETY: the slot is free, and the flags are those of its kind.
        unsafe { signal.flag_word() }.store(
            if with_interrupt || !self.machine.config.interrupts {
                flags | FOR_HOST
            } else {
                flags
            },
            Release,
        );
    }

    #[cold]
    fn new_event(&self) -> Option<Event> {
        Event::signal(self.machine.driver, self.machine.first_device()?)
            .inspect_err(|error| log::info!("{error}; some signals will be polled"))
            .ok()
    }

    fn event(&self, group: usize) -> Option<&Event> {
        self.events.get()?.get(group)?.get()?.as_ref()
    }

    /// The live signal that a client's handle names.
    ///
    /// # Safety
    /// If there is one, it must be the caller's to use, and be destroyed meanwhile only as
    /// [`Self::destroy`] allows.
    /// If it is a queue's doorbell, it may only be read, or be stored to with the index of a packet that the
    /// queue's owner has written.
    #[inline]
    pub unsafe fn get(&self, handle: hsa_signal_t) -> Result<&Signal> {
        // SAFETY: the caller's promise.
        let signal = unsafe { self.storage.slot_at(handle.handle as usize) }
            // SAFETY: the caller's promise.
            .or_else(|| unsafe { self.find_shared(handle.handle as usize) });
        signal
            .filter(|signal| signal.flags(Acquire) & LIVE != 0)
            .ok_or(match handle.handle {
                0 => HSA_STATUS_ERROR_INVALID_ARGUMENT,
                _ => HSA_STATUS_ERROR_INVALID_SIGNAL,
            })
    }

    /// The value behind a handle that may be stale, unless it is a shared signal's.
    pub fn peek(&self, handle: hsa_signal_t) -> Option<i64> {
        // SAFETY: it is only read.
        let signal = unsafe { self.storage.slot_at(handle.handle as usize) }?;
        signal.is_live().then(|| signal.load())
    }

    /// Ends the waits on the signal. Its handlers stay, and its slot with them.
    ///
    /// # Safety
    /// The signal must be this pool's. Its slot is reused or unmapped once nothing holds it, so all that may
    /// still be using it is sleeping waits, handlers, [`KeptSignal`]s and changes whose values have been seen.
    #[inline(always)]
    pub unsafe fn destroy(&self, signal: &Signal) -> Result<()> {
        // Whoever else holds the signal may let go at any time, so the caller takes a hold too.
        let end = |flags| match flags {
            _ if flags & LIVE == 0 => None,
            ..HOLD => Some(flags - LIVE),
            _ => Some(flags - LIVE + HOLD),
        };
        // SAFETY: it ends the signal, and the hold that it may add is let go below.
        let before = unsafe { signal.flag_word() }.fetch_update(SeqCst, SeqCst, end);
        let before = before.map_err(|_| HSA_STATUS_ERROR_INVALID_SIGNAL)?;
        if before < HOLD {
            // SAFETY: the caller's promise, and nothing holds the signal.
            unsafe { self.recycle(signal, before) };
        } else {
            // SAFETY: the update added it.
            let _hold = unsafe { Hold::take_over(signal) };
            self.wake_observers(signal);
        }
        Ok(())
    }

    /// # Safety
    /// The signal must be this pool's, destroyed, and held by nothing.
    #[inline(always)]
    unsafe fn recycle(&self, signal: &Signal, flags: u32) {
        // SAFETY: the caller's promise.
        unsafe {
            if flags & SHARED == 0 {
                self.return_slot(signal);
            } else {
                self.unmap_shared(signal.address());
            }
        }
    }

    #[cold]
    fn run_redirection(&self, signal: &Signal) {
        let function = lock(&self.redirections).get(&signal.address()).cloned();
        function.iter().for_each(|function| function());
    }

    #[cold]
    fn wake_observers(&self, signal: &Signal) {
        let flags = signal.flags(SeqCst);
        for watcher in [&self.held_work, &self.handlers] {
            if flags & watcher.role.flag() != 0 {
                watcher.notice_change(signal);
            }
        }
        if signal.sleepers.load(SeqCst) != 0 {
            self.sleepers.wake_due_on(signal);
        }
    }

    /// Wakes the observers in `groups` whose conditions hold, and says whether there are any observers.
    fn wake_due_in(&self, groups: Groups) -> bool {
        self.sleepers.wake_due_in(groups)
            | self.held_work.look_over(groups)
            | self.handlers.look_over(groups)
    }

    /// Follows each of the kernel's waits for the events of `groups`. Without ages, a firing reaches
    /// only the threads that are in such a wait, so they pass it on to those that were about to be.
    fn pass_on_events(&self, groups: Groups) {
        if !self.machine.driver.has_event_ages() {
            self.wake_due_in(groups);
        }
    }

    /// Ends the threads. Handlers and held work that still wait are abandoned.
    pub fn stop_handlers(&self) {
        self.handlers.stop();
        self.held_work.stop();
        self.stop_poller();
        self.barriers.stop();
    }
}

impl Signal {
    pub fn is_for_host(&self) -> bool {
        self.flags(Relaxed) & FOR_HOST != 0 && !self.is_doorbell()
    }
}
