//! Signals: their pool, waits on them, and handlers that run when they change.
//!
//! All signals share a few kernel events. The kernel has only 4096, each costs an ioctl, and a
//! thread woken for another signal simply sleeps again.

mod handlers;
mod mwait;
mod second_looks;
mod shared;
mod slot;
mod storage;
mod wait;
mod watches;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use foldhash::HashMap;

pub use mwait::has_mwaitx;
pub use slot::{Condition, Signal};
use slot::{FOR_HOST, LIVE, SHARED, Slot, WATCHED};
pub use wait::{Backoff, Patience, wait_until};

use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::sync::Mutex;
use crate::thunk::{Event, lock};

const SHARED_EVENTS: usize = 64;
/// The event index of a signal that has none.
const POLLED: usize = SHARED_EVENTS;

pub type Redirection = Arc<dyn Fn() + Send + Sync>;

pub struct Signals {
    this: Weak<Self>,
    machine: Arc<Machine>,
    handlers: handlers::Handlers,
    redirections: Mutex<HashMap<Signal, Redirection>>,
    events: [OnceLock<Option<Event>>; SHARED_EVENTS],
    storage: storage::Storage,
    /// By address.
    shared: Mutex<HashMap<usize, shared::SharedSignal>>,
}

/// A signal of the runtime's own, which is destroyed when this is dropped.
pub struct OwnedSignal {
    signal: Signal,
    pool: Arc<Signals>,
}

impl Signals {
    pub fn new(machine: Arc<Machine>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            machine,
            handlers: Default::default(),
            redirections: Mutex::default(),
            events: std::array::from_fn(|_| OnceLock::new()),
            storage: storage::Storage::new(),
            shared: Mutex::default(),
        })
    }

    /// Only a signal `with_interrupt` lets a GPU wake a sleeping thread. Others are polled.
    #[inline]
    pub fn create(&self, value: i64, with_interrupt: bool) -> Result<Signal> {
        let signal = self.take_slot()?;
        let index = signal.address() / size_of::<Slot>() % SHARED_EVENTS;
        let wanted = with_interrupt && self.machine.config.interrupts;
        let event = wanted
            .then(|| self.events[index].get_or_init(|| self.new_event()).as_ref())
            .flatten();
        signal.open(
            self,
            value,
            if event.is_some() { index } else { POLLED },
            event,
        );
        signal.slot().flags.store(
            if with_interrupt || !self.machine.config.interrupts {
                LIVE | FOR_HOST
            } else {
                LIVE
            },
            Release,
        );
        Ok(signal)
    }

    pub fn create_owned(self: &Arc<Self>, value: i64, with_interrupt: bool) -> Result<OwnedSignal> {
        Ok(OwnedSignal {
            signal: self.create(value, with_interrupt)?,
            pool: self.clone(),
        })
    }

    #[cold]
    fn new_event(&self) -> Option<Event> {
        Event::signal(self.machine.driver, self.machine.first_device()?)
            .inspect_err(|error| log::info!("{error}; some signals will be polled"))
            .ok()
    }

    fn event(&self, index: usize) -> Option<&Event> {
        self.events.get(index)?.get()?.as_ref()
    }

    /// The live signal that a client's handle names.
    #[inline]
    pub fn get(&self, handle: hsa_signal_t) -> Result<Signal> {
        let signal = self
            .storage
            .slot_at(handle.handle as usize)
            .or_else(|| self.find_shared(handle.handle as usize));
        signal
            .filter(|signal| signal.slot().flags.load(Acquire) & LIVE != 0)
            .ok_or(match handle.handle {
                0 => HSA_STATUS_ERROR_INVALID_ARGUMENT,
                _ => HSA_STATUS_ERROR_INVALID_SIGNAL,
            })
    }

    #[inline]
    pub fn destroy(&self, signal: Signal) -> Result<()> {
        let before = signal.slot().flags.fetch_and(!LIVE, SeqCst);
        ensure!(before & LIVE != 0, HSA_STATUS_ERROR_INVALID_SIGNAL);
        if before & (WATCHED | SHARED) == 0 {
            self.return_slot(signal);
        } else if before & WATCHED == 0 {
            self.unmap_shared(signal);
        }
        Ok(())
    }

    #[cold]
    fn run_redirection(&self, signal: Signal) {
        let function = lock(&self.redirections).get(&signal).cloned();
        function.iter().for_each(|function| function());
    }

    #[cold]
    fn wake_observers(&self, signal: Signal) {
        if signal.slot().flags.load(SeqCst) & WATCHED != 0 {
            self.handlers.notice_change(signal);
        }
        if signal.slot().sleepers.load(SeqCst) != 0
            && let Some(event) = self.event(signal.event_index())
        {
            event.fire();
        }
    }
}

impl Signal {
    pub fn is_for_host(self) -> bool {
        self.slot().flags.load(Relaxed) & FOR_HOST != 0 && !self.is_doorbell()
    }

    fn event_index(self) -> usize {
        self.slot().event.load(Relaxed) as usize
    }
}

impl std::ops::Deref for OwnedSignal {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        &self.signal
    }
}

impl Drop for OwnedSignal {
    fn drop(&mut self) {
        if self.pool.destroy(self.signal).is_err() {
            log::warn!(
                "the runtime's own signal {:#x} had been destroyed by a client",
                self.address()
            );
        }
    }
}
