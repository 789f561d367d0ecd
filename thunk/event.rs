//! Kernel events, through which a GPU interrupt wakes a sleeping thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use super::uapi::kfd::{self, EventData, HwException, MemoryException, event_type};
use super::{Buffer, Device, Driver, Result, lock};

/// The age of an event that has never fired.
pub const FIRST_AGE: u64 = 1;

/// The page of mailboxes, which stays for good once the kernel has taken it.
#[derive(Default)]
pub(super) struct EventPage(Mutex<Option<Buffer>>);

pub struct Event {
    driver: &'static Driver,
    id: u32,
    kind: u32,
    mailbox: usize,
    /// The latest count of firings that any waiter has seen.
    age: AtomicU64,
}

impl Event {
    /// An event that a GPU or another thread can fire. The event page is filed under `device`.
    pub fn signal(driver: &'static Driver, device: &'static Device) -> Result<Self> {
        Self::with_mailbox(driver, device, event_type::SIGNAL, true)
    }

    pub fn with_mailbox(
        driver: &'static Driver,
        device: &'static Device,
        kind: u32,
        auto_reset: bool,
    ) -> Result<Self> {
        let mut installed = lock(&driver.event_page.0);
        let is_new = installed.is_none();
        let page = match installed.take() {
            Some(page) => page,
            None => Buffer::event_page(driver, device, kfd::SIGNAL_EVENT_LIMIT as usize * 8)?,
        };
        // SAFETY: it is the event page, or becomes it below.
        let created = unsafe { Self::create(driver, kind, auto_reset, Some(&page), is_new) };
        // A page that the kernel refused is dropped, so that the next attempt offers another.
        if created.is_ok() || !is_new {
            *installed = Some(page);
        }
        created
    }

    /// An event that fires when a GPU touches memory that it may not.
    pub fn memory_fault(driver: &'static Driver) -> Result<Self> {
        Self::without_mailbox(driver, event_type::MEMORY, true)
    }

    /// An event that fires when a GPU is reset.
    pub fn gpu_reset(driver: &'static Driver) -> Result<Self> {
        Self::without_mailbox(driver, event_type::HW_EXCEPTION, true)
    }

    pub fn without_mailbox(driver: &'static Driver, kind: u32, auto_reset: bool) -> Result<Self> {
        // SAFETY: there is no page.
        unsafe { Self::create(driver, kind, auto_reset, None, false) }
    }

    /// # Safety
    /// `page` must be the event page, or become it if this succeeds.
    unsafe fn create(
        driver: &'static Driver,
        kind: u32,
        auto_reset: bool,
        page: Option<&Buffer>,
        is_new_page: bool,
    ) -> Result<Self> {
        let request = kfd::CreateEvent {
            event_page_offset: page
                .filter(|_| is_new_page)
                .and_then(Buffer::handle)
                .unwrap_or(0),
            event_type: kind,
            auto_reset: auto_reset.into(),
            ..Default::default()
        };
        // SAFETY: the kernel writes only to the event page, which the caller keeps.
        let reply = unsafe { driver.kfd.call_with_addresses(request) }?;
        let mailbox = page.map_or(0, |page| {
            page.address() + reply.event_slot_index as usize * 8
        });
        Ok(Self {
            driver,
            id: reply.event_id,
            kind,
            mailbox,
            age: AtomicU64::new(FIRST_AGE),
        })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Where a GPU writes the id before it raises the interrupt.
    pub fn mailbox(&self) -> usize {
        self.mailbox
    }

    /// Says whether it worked, which it does unless the program has closed the driver's descriptor.
    pub fn fire(&self) -> bool {
        let fired = self.driver.set_event(self.id);
        fired
            .inspect_err(|error| log::warn!("{error}; a waiting thread may not wake"))
            .is_ok()
    }

    /// Take this before looking at what the event announces. A sleep with it then ends at once if
    /// the event has fired since.
    pub fn age(&self) -> u64 {
        self.age.load(Ordering::SeqCst)
    }

    fn entry(&self, age: u64) -> EventData {
        let aged = self.kind == event_type::SIGNAL && self.driver.has_event_ages();
        EventData {
            payload: [if aged { age } else { 0 }, 0, 0, 0],
            event_id: self.id,
            ..Default::default()
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Err(error) = self.driver.kfd.call(kfd::DestroyEvent {
            event_id: self.id,
            pad: 0,
        }) {
            log::warn!("{error}");
        }
    }
}

/// Returns whether any of the events fired.
fn wait(driver: &Driver, entries: &mut [EventData], timeout: Option<Duration>) -> Result<bool> {
    let longest = u128::from(i32::MAX as u32);
    let milliseconds = timeout.map_or(kfd::WAIT_FOREVER, |timeout| {
        timeout.as_millis().min(longest) as u32
    });
    driver.wait_for_events(entries, false, milliseconds)
}

/// Events to sleep on together.
#[derive(Default)]
pub struct EventList<'a> {
    events: Vec<(&'a Event, u64)>,
    replies: Vec<EventData>,
}

impl<'a> EventList<'a> {
    pub fn clear(&mut self) {
        self.events.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn push(&mut self, event: &'a Event, age: u64) {
        self.events.push((event, age));
    }

    /// Sleeps until any of the events fires, or for `timeout` and up to two of the kernel's ticks.
    pub fn sleep(&mut self, timeout: Option<Duration>) -> Result<()> {
        let Some((first, _)) = self.events.first() else {
            return Ok(());
        };
        self.replies.clear();
        self.replies
            .extend(self.events.iter().map(|(event, age)| event.entry(*age)));
        wait(first.driver, &mut self.replies, timeout)?;
        for ((event, age), reply) in self.events.iter().zip(&self.replies) {
            if event.kind == event_type::SIGNAL && reply.payload[0] > *age {
                event.age.fetch_max(reply.payload[0], Ordering::SeqCst);
            }
        }
        Ok(())
    }

    fn payload<T: FromBytes>(&self, kind: u32) -> Option<T> {
        let position = self
            .events
            .iter()
            .position(|(event, _)| event.kind == kind)?;
        Some(
            T::read_from_prefix(self.replies.get(position)?.payload.as_bytes())
                .ok()?
                .0,
        )
    }

    /// The fault that ended the last sleep, if one did.
    pub fn memory_fault(&self) -> Option<MemoryException> {
        self.payload(event_type::MEMORY)
            .filter(|fault: &MemoryException| fault.gpu_id != 0)
    }

    /// The reset that ended the last sleep, if one did.
    pub fn gpu_reset(&self) -> Option<HwException> {
        self.payload(event_type::HW_EXCEPTION)
            .filter(|reset: &HwException| reset.gpu_id != 0)
    }
}
