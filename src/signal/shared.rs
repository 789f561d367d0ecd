//! Signals that several processes share.
//!
//! Such a slot straddles two pages. Its `amd_signal_t` ends the first, which is the shared one, and
//! the runtime's own fields start the second, so no process sees or trusts another's pointers.

use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Weak};

use super::slot::{FOR_HOST, LIVE, SHARED};
use super::{POLLED, Signal, Signals};
use crate::abi::*;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{self, Buffer, Reservation, Shared, lock, page_size};

pub(super) struct SharedSignal {
    pub signal: Signal,
    page: Arc<Buffer>,
    _own_page: Buffer,
}

impl Signals {
    fn pinned_page(&self, range: Reservation) -> thunk::Result<Buffer> {
        let device = self
            .machine
            .first_device()
            .ok_or_else(|| thunk::Error::Unsupported("sharing a signal needs a GPU".to_owned()))?;
        Buffer::pinned(
            self.machine.driver,
            self.machine.driver.host_exporter(device),
            range,
            AllocFlags::COHERENT | AllocFlags::UNCACHED,
        )
    }

    fn open_shared(
        &self,
        value: Option<i64>,
        back: impl FnOnce(Reservation) -> thunk::Result<Buffer>,
    ) -> Result<Signal> {
        let size = page_size();
        let both = Arc::new(self.machine.driver.reserve(2 * size, 0)?);
        let (page, own_page) = (
            back(both.lend(0, size))?,
            self.pinned_page(both.lend(size, size))?,
        );
        [&page, &own_page]
            .iter()
            .try_for_each(|page| page.promise(self.machine.visible_gpus))?;
        // SAFETY: both pages are mapped until the signal is destroyed, and any bytes are a valid slot.
        let signal = unsafe { Signal::at(own_page.address() - size_of::<amd_signal_t>()) }
            .ok_or(HSA_STATUS_ERROR)?;
        match value {
            Some(value) => signal.open(self, value, POLLED, None),
            None => signal.join(self, POLLED),
        }
        // As in AMD's runtime, the creator can have handlers only when all signals are polled.
        let for_host = value.is_none() || !self.machine.config.interrupts;
        let flags = LIVE | SHARED | if for_host { FOR_HOST } else { 0 };
        signal.slot().flags.store(flags, Release);
        lock(&self.shared).insert(
            signal.address(),
            SharedSignal {
                signal,
                page: Arc::new(page),
                _own_page: own_page,
            },
        );
        Ok(signal)
    }

    pub fn create_shared(&self, value: i64) -> Result<Signal> {
        self.open_shared(Some(value), |range| self.pinned_page(range))
    }

    pub fn attach(&self, page: Shared) -> Result<Signal> {
        let info = page.info(self.machine.driver)?;
        ensure!(
            info.len == page_size() && info.cpu_access(),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        self.open_shared(None, |range| page.import(self.machine.driver, &info, range))
    }

    /// The page that another process needs, for as long as the signal lives.
    pub fn shared_page(&self, signal: Signal) -> Option<Weak<Buffer>> {
        lock(&self.shared)
            .get(&signal.address())
            .map(|shared| Arc::downgrade(&shared.page))
    }

    #[cold]
    pub(super) fn find_shared(&self, address: usize) -> Option<Signal> {
        lock(&self.shared).get(&address).map(|shared| shared.signal)
    }
}
