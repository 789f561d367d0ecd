//! Signals that several processes share.
//!
//! Such a slot straddles two pages. Its `amd_signal_t` ends the first, which is the shared one, and
//! the runtime's own fields start the second, so no process sees or trusts another's pointers. The shared
//! page starts with a list of the processes to wake when the value changes.

mod vram;

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::{Arc, Mutex, Weak};

use foldhash::HashMap;

use super::slot::{FOR_HOST, LIVE, SHARED};
use super::{POLLED, Signal, Signals};
use crate::abi::*;
use crate::error::Result;
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{self, Buffer, Region, Reservation, Shared, lock, page_size};

/// By address.
#[derive(Default)]
pub(super) struct SharedSignals(Mutex<HashMap<usize, SharedSignal>>);

struct SharedSignal {
    /// It lies in the two pages.
    signal: &'static Signal,
    page: Arc<Buffer>,
    /// Absent in VRAM, where one buffer has the pages of a whole batch.
    _own_page: Option<Buffer>,
    /// How many sleepers and watchers it has here.
    observers: usize,
    /// This mapping's bit among the [`Listeners`], if it has one.
    place: u64,
}

/// Another process may write anything here. That can cost a wake-up, which polling makes up for.
#[repr(C)]
struct Listeners {
    /// A bit for each name in use.
    taken: AtomicU64,
    names: [AtomicU64; 64],
}

impl Signal {
    /// Only a shared signal has them.
    fn listeners(&self) -> Option<&Listeners> {
        let page = self.address() + size_of::<amd_signal_t>() - page_size();
        // SAFETY: a shared slot's first half ends this page, and any bytes are valid atomics.
        self.is_exposed()
            .then(|| unsafe { &*(page as *const Listeners) })
    }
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

    /// # Safety
    /// `back` must give a buffer at the range that it takes. Others who have that page must be as
    /// [`Self::attach`] needs.
    unsafe fn open_shared(
        &self,
        value: Option<i64>,
        back: impl FnOnce(Reservation) -> thunk::Result<Buffer>,
    ) -> Result<&Signal> {
        let size = page_size();
        let both = Region::new(self.machine.driver.reserve(2 * size, 0)?);
        let (page, own_page) = (
            back(both.lend(0, size)?)?,
            self.pinned_page(both.lend(size, size)?)?,
        );
        ensure!(
            page.has_cpu_access(),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "the signal's page cannot be written"
        );
        [&page, &own_page]
            .iter()
            .try_for_each(|page| page.promise(self.machine.visible_gpus))?;
        // SAFETY: both pages are mapped until the signal is destroyed. Any bytes are a valid first half,
        // and the second is zeros.
        let signal = unsafe { Signal::at(own_page.address() - size_of::<amd_signal_t>()) }
            .ok_or(HSA_STATUS_ERROR)?;
        // SAFETY: the pool takes the pages below.
        unsafe {
            match value {
                Some(value) => signal.open(self, value, POLLED, None),
                None => signal.join(self, POLLED),
            }
        }
        // As in AMD's runtime, the creator can have handlers only when all signals are polled.
        let for_host = value.is_none() || !self.machine.config.interrupts;
        let flags = LIVE | SHARED | if for_host { FOR_HOST } else { 0 };
        // SAFETY: the slot is new, and lies across two pages.
        unsafe { signal.flag_word() }.store(flags, Release);
        lock(&self.shared.0).insert(
            signal.address(),
            SharedSignal {
                signal,
                page: Arc::new(page),
                _own_page: Some(own_page),
                observers: 0,
                place: 0,
            },
        );
        Ok(signal)
    }

    pub fn create_shared(&self, value: i64) -> Result<&Signal> {
        // When Linux 6.12 or later frees a buffer that was imported, it can delete another's GEM handle,
        // without which that one's first export fails. So the first export is made at once.
        let lost_its_handle = Cell::new(false);
        let exported_page = |range| {
            let page = self.pinned_page(range)?;
            match page.export() {
                Err(error)
                    if error.errno() == Some(libc::ENOENT) && !lost_its_handle.replace(true) =>
                {
                    Err(error)
                }
                _ => Ok(page),
            }
        };
        // SAFETY: the page is at that range, and no one else has it yet.
        match unsafe { self.open_shared(Some(value), exported_page) } {
            // SAFETY: the page is at that range, and no one else has it yet.
            Err(_) if lost_its_handle.get() => unsafe {
                self.open_shared(Some(value), exported_page)
            },
            opened => opened,
        }
    }

    /// # Safety
    /// Firmware follows addresses in the shared page when the signal completes a packet. So whoever
    /// else has the page must be trusted, or the signal never given to a packet.
    pub unsafe fn attach(&self, page: Shared) -> Result<&Signal> {
        let info = page.info(self.machine.driver)?;
        ensure!(
            info.len == page_size() && info.cpu_access(),
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        );
        // SAFETY: both are one page long.
        let import = |range| unsafe { page.import(self.machine.driver, &info, range) };
        // SAFETY: the caller's promise, and an import stays at its range.
        unsafe { self.open_shared(None, import) }
    }

    /// The page that another process needs, for as long as the signal lives.
    ///
    /// # Safety
    /// As for [`Self::attach`].
    pub unsafe fn shared_page(&self, signal: &Signal) -> Option<Weak<Buffer>> {
        lock(&self.shared.0)
            .get(&signal.address())
            .filter(|_| signal.is_exposed())
            .map(|shared| Arc::downgrade(&shared.page))
    }

    pub fn is_shared_at(&self, address: usize) -> bool {
        lock(&self.shared.0).contains_key(&address)
    }

    /// # Safety
    /// As for [`Self::get`].
    #[cold]
    pub(super) unsafe fn find_shared(&self, address: usize) -> Option<&Signal> {
        lock(&self.shared.0)
            .get(&address)
            .map(|shared| shared.signal)
    }

    /// # Safety
    /// Nothing may use the signal again.
    #[cold]
    pub(super) unsafe fn unmap_shared(&self, address: usize) {
        let shared = lock(&self.shared.0).remove(&address);
        drop(shared);
    }

    /// Counts an observer of a signal that it holds. While a shared signal has any, other processes
    /// wake the poller when they change it.
    pub(super) fn count_observer(&self, signal: &Signal, change: isize) {
        let Some(Listeners { taken, names }) = signal.listeners() else {
            return;
        };
        let mut all = lock(&self.shared.0);
        let Some(shared) = all.get_mut(&signal.address()) else {
            return;
        };

        shared.observers = shared.observers.saturating_add_signed(change);
        if shared.observers == 0 {
            taken.fetch_and(!std::mem::take(&mut shared.place), SeqCst);
        } else if shared.place == 0
            && let Some(name) = self.peers.own_name()
            && let Ok(before) =
                taken.fetch_update(SeqCst, SeqCst, |bits| Some(bits | bits.checked_add(1)?))
        {
            shared.place = 1 << before.trailing_ones();
            names[before.trailing_ones() as usize].store(name, SeqCst);
        }
    }

    /// Tells those who observe a shared signal through other mappings that it has changed.
    pub(super) fn wake_peers(&self, signal: &Signal) {
        let Some(Listeners { taken, names }) = signal.listeners() else {
            return;
        };
        if taken.load(SeqCst) == 0 {
            return;
        }
        let all = lock(&self.shared.0);
        let own = all.get(&signal.address()).map_or(0, |shared| shared.place);
        let others = taken.load(SeqCst) & !own;
        drop(all);
        for (place, name) in names.iter().enumerate() {
            if others >> place & 1 == 1 {
                self.peers.wake_other(name.load(SeqCst));
            }
        }
    }
}

impl Drop for SharedSignal {
    fn drop(&mut self) {
        if let Some(listeners) = self.signal.listeners() {
            listeners.taken.fetch_and(!self.place, SeqCst);
        }
    }
}
