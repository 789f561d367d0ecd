//! Events, the event page, and waits.

use super::ids::Ids;
use super::memory::Pages;
use super::mmap::EVENTS_OFFSET;
use super::{Backing, Outcome, Process, refuse, require, user_array};
use libc::{EINVAL, EIO, ENOSPC};
use nix::time::ClockId;
use rocr_uapi::kfd::*;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar};
use std::time::Duration;

const PAGE_BYTES: u64 = SIGNAL_EVENT_LIMIT as u64 * 8;
const UNSIGNALED: u64 = u64::MAX;
/// Events with no slot in the page are numbered from here.
const FIRST_OTHER_ID: u32 = 1 << 30;
/// The interface version that added event ages.
const AGES: u32 = 14;

/// The timer's period on a kernel with HZ=250, as Debian's are.
const JIFFY: Duration = Duration::from_millis(4);

/// How long a timeout lasts from now. The kernel rounds it up to jiffies and adds one, and the first is
/// only what remains of the present one.
fn in_jiffies(milliseconds: u32) -> Duration {
    let jiffies = milliseconds
        .min(i32::MAX as u32)
        .div_ceil(JIFFY.as_millis() as u32)
        + 1;
    let elapsed = crate::host::nanoseconds(ClockId::CLOCK_MONOTONIC) % JIFFY.as_nanos() as u64;
    JIFFY * jiffies - Duration::from_nanos(elapsed)
}

/// One call of `WAIT_EVENTS`. It is touched only under the events' lock.
struct Wait {
    wake: Condvar,
    activated: Vec<AtomicBool>,
    lost_event: AtomicBool,
}

struct Event {
    kind: u32,
    auto_reset: bool,
    signaled: bool,
    age: u64,
    /// The description of the last exception, for events that have one.
    payload: [u64; 4],
    /// Each with this event's place in the wait's list.
    waits: Vec<(Arc<Wait>, usize)>,
}

impl Event {
    fn has_slot(kind: u32) -> bool {
        kind == event_type::SIGNAL || kind == event_type::DEBUG
    }

    fn set(&mut self) {
        self.signaled = !self.auto_reset || self.waits.is_empty();
        self.age += 1;
        for (wait, place) in &self.waits {
            wait.activated[*place].store(true, Relaxed);
            wait.wake.notify_one();
        }
    }
}

#[derive(Default)]
pub struct Events {
    by_id: BTreeMap<u32, Event>,
    /// Slot 0 is never used, so these are one less than the slot.
    slots: Ids,
    other_ids: Ids,
    page: Option<Arc<Backing>>,
    usable_slots: u32,
}

impl Events {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    fn get(&mut self, id: u32) -> Outcome<&mut Event> {
        self.by_id
            .get_mut(&id)
            .ok_or(refuse(EINVAL, "no event has this id"))
    }

    /// An event that the CPU may set and reset.
    fn signal_event(&mut self, id: u32) -> Outcome<&mut Event> {
        let event = self.get(id)?;
        require(
            event.kind == event_type::SIGNAL,
            EINVAL,
            "the event is not a signal event",
        )?;
        Ok(event)
    }

    fn install_page(&mut self, page: Arc<Backing>, usable_slots: u32) {
        (0..SIGNAL_EVENT_LIMIT).for_each(|slot| page.slot(slot).store(UNSIGNALED, Relaxed));
        (self.page, self.usable_slots) = (Some(page), usable_slots);
    }

    /// The page, for a process that lets the kernel allocate it and then maps it.
    pub fn map_page(&mut self, length: u64) -> Outcome<Arc<Backing>> {
        let page = self.page.clone().filter(|_| length <= PAGE_BYTES);
        let page = page.ok_or(refuse(EINVAL, "there is no event page of this size"))?;
        self.usable_slots = self.usable_slots.max((length / 8) as u32);
        Ok(page)
    }

    /// An interrupt sets an event only if its mailbox was written. If the one that it names was not,
    /// the kernel looks at them all.
    pub fn interrupt(&mut self, id: u32) {
        let Some(page) = &self.page else { return };
        let take = |slot: &AtomicU64| {
            slot.load(Acquire) != UNSIGNALED && slot.swap(UNSIGNALED, Relaxed) != UNSIGNALED
        };
        match self.by_id.get_mut(&id) {
            Some(event) if id < SIGNAL_EVENT_LIMIT && take(page.slot(id)) => event.set(),
            _ => {
                let written = self
                    .by_id
                    .range_mut(..SIGNAL_EVENT_LIMIT)
                    .filter(|entry| take(page.slot(*entry.0)));
                written.for_each(|entry| entry.1.set());
            }
        }
    }

    /// Sets every event of one of the exception types.
    pub fn broadcast(&mut self, kind: u32, payload: [u64; 4]) {
        for event in self
            .by_id
            .range_mut(FIRST_OTHER_ID..)
            .map(|entry| entry.1)
            .filter(|event| event.kind == kind)
        {
            event.payload = payload;
            event.set();
        }
    }
}

impl Process {
    fn adopt_event_page(&self, handle: u64) -> Outcome {
        let mut memory = self.memory.write().unwrap();
        let mut events = self.events.lock().unwrap();
        require(
            events.page.is_none(),
            EINVAL,
            "the process already has an event page",
        )?;
        let object = memory
            .objects
            .get(&handle)
            .ok_or(refuse(EINVAL, "no object has the event page's handle"))?;
        let (Pages::Owned(page), true) = (&object.pages, object.flags.contains(AllocFlags::GTT))
        else {
            return Err(refuse(EINVAL, "the event page is not GTT memory"));
        };
        require(
            page.size >= PAGE_BYTES,
            EINVAL,
            "the event page is too small",
        )?;
        events.install_page(page.clone(), SIGNAL_EVENT_LIMIT);
        memory.event_page = Some(handle);
        Ok(())
    }

    pub(super) fn create_event(&'static self, arguments: &mut CreateEvent) -> Outcome {
        if arguments.event_page_offset != 0 {
            self.adopt_event_page(arguments.event_page_offset)?;
        }
        arguments.event_page_offset = 0;
        let events = &mut *self.events.lock().unwrap();
        let exhausted = refuse(ENOSPC, "every event slot is in use");
        let id = if Event::has_slot(arguments.event_type) {
            if events.page.is_none() {
                events.install_page(self.new_pages(PAGE_BYTES), 256);
            }
            let slot = events
                .slots
                .take(events.usable_slots - 1)
                .ok_or(exhausted)?
                + 1;
            events
                .page
                .iter()
                .for_each(|page| page.slot(slot).store(UNSIGNALED, Relaxed));
            (arguments.event_page_offset, arguments.event_slot_index) = (EVENTS_OFFSET, slot);
            slot
        } else {
            FIRST_OTHER_ID + events.other_ids.take(FIRST_OTHER_ID).ok_or(exhausted)?
        };
        (arguments.event_id, arguments.event_trigger_data) = (id, id);
        let (kind, auto_reset) = (arguments.event_type, arguments.auto_reset != 0);
        events.by_id.insert(
            id,
            Event {
                kind,
                auto_reset,
                signaled: false,
                age: 1,
                payload: [0; 4],
                waits: Vec::new(),
            },
        );
        Ok(())
    }

    pub(super) fn destroy_event(&self, arguments: &mut DestroyEvent) -> Outcome {
        let id = arguments.event_id;
        let mut events = self.events.lock().unwrap();
        for (wait, _) in &events.get(id)?.waits {
            wait.lost_event.store(true, Relaxed);
            wait.wake.notify_one();
        }
        events.by_id.remove(&id);
        match id.checked_sub(FIRST_OTHER_ID) {
            Some(other) => events.other_ids.give_back(other),
            None => events.slots.give_back(id - 1),
        }
        Ok(())
    }

    pub(super) fn set_event(&self, arguments: &mut SetEvent) -> Outcome {
        self.events
            .lock()
            .unwrap()
            .signal_event(arguments.event_id)
            .map(Event::set)
    }

    pub(super) fn reset_event(&self, arguments: &mut ResetEvent) -> Outcome {
        self.events
            .lock()
            .unwrap()
            .signal_event(arguments.event_id)
            .map(|event| event.signaled = false)
    }

    pub(super) fn wait_events(&self, arguments: &mut WaitEvents) -> Outcome {
        arguments.wait_result = wait_result::FAIL;
        // SAFETY: the caller of the ioctl gave `num_events` entries.
        let list: &mut [EventData] =
            unsafe { user_array(arguments.events_ptr, arguments.num_events as usize) }?;
        let uses_age = |event: &Event, entry: &EventData| {
            u32::from(self.settings.kfd_minor) >= AGES
                && event.kind == event_type::SIGNAL
                && entry.payload[0] != 0
        };
        let activated = list.iter().map(|_| AtomicBool::new(false)).collect();
        let wait = Arc::new(Wait {
            wake: Condvar::new(),
            activated,
            lost_event: AtomicBool::new(false),
        });
        let mut events = self.events.lock().unwrap();
        if let Some(bad) = list
            .iter()
            .position(|it| !events.by_id.contains_key(&it.event_id))
        {
            // The kernel has consumed the earlier ones by the time that it finds this.
            for entry in &list[..bad] {
                let event = events.get(entry.event_id)?;
                event.signaled &= !event.auto_reset;
            }
            return Err(refuse(EINVAL, "no event has this id"));
        }
        for (place, entry) in list.iter().enumerate() {
            let event = events.get(entry.event_id)?;
            if event.signaled || (uses_age(event, entry) && event.age != entry.payload[0]) {
                wait.activated[place].store(true, Relaxed);
                event.signaled &= !event.auto_reset;
            } else {
                event.waits.push((wait.clone(), place));
            }
        }

        let is_complete = || {
            let count = wait
                .activated
                .iter()
                .filter(|activated| activated.load(Relaxed))
                .count();
            count == list.len() || (count != 0 && arguments.wait_for_all == 0)
        };
        let is_pending = |_: &mut Events| !is_complete() && !wait.lost_event.load(Relaxed);
        if arguments.timeout != 0 && is_pending(&mut events) {
            self.scheduler.wake();
            events = match arguments.timeout {
                WAIT_FOREVER => wait.wake.wait_while(events, is_pending).unwrap(),
                limit => {
                    wait.wake
                        .wait_timeout_while(events, in_jiffies(limit), is_pending)
                        .unwrap()
                        .0
                }
            };
        }

        let complete = is_complete();
        for (entry, activated) in list.iter_mut().zip(&wait.activated) {
            let Ok(event) = events.get(entry.event_id) else {
                continue;
            };
            event.waits.retain(|other| !Arc::ptr_eq(&other.0, &wait));
            match event.kind {
                _ if !complete || !activated.load(Relaxed) => {}
                event_type::MEMORY | event_type::HW_EXCEPTION => entry.payload = event.payload,
                _ if uses_age(event, entry) => entry.payload[0] = event.age,
                _ => {}
            }
        }
        require(
            !wait.lost_event.load(Relaxed),
            EIO,
            "an event was destroyed during the wait",
        )?;
        arguments.wait_result = if complete {
            wait_result::COMPLETE
        } else {
            wait_result::TIMEOUT
        };
        Ok(())
    }
}
