//! Events.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::sync::Mutex;

use zerocopy::{FromZeros, transmute};

use super::prelude::*;
use crate::thunk::Event;
use crate::thunk::uapi::kfd::{EventData, HwException, MemoryException};

/// By the address that the client has.
#[derive(Default)]
pub struct Events(Mutex<BTreeMap<usize, Box<Held>>>);

struct Held {
    /// The client's view, which waits write to.
    public: UnsafeCell<HsaEvent>,
    _event: Event,
}

/// The event of a pointer that the client passed.
fn read(event: InOut<HsaEvent>) -> Result<HsaEvent> {
    // Another thread's wait may be writing it.
    let _steady = session().map(|session| lock(&session.events.0));
    event.get().or(Err(HSAKMT_STATUS_INVALID_HANDLE))
}

/// Only the kernel sets and resets the others.
fn is_the_clients(kind: HSA_EVENTTYPE) -> bool {
    matches!(kind, HSA_EVENTTYPE_SIGNAL | HSA_EVENTTYPE_DEBUG_EVENT)
}

fn settable(event: InOut<HsaEvent>) -> Result<u32> {
    let event = read(event)?;
    ensure!(
        is_the_clients(event.EventData.EventType),
        HSAKMT_STATUS_ERROR
    );
    Ok(event.EventId)
}

/// # Safety
/// `T` must have no padding.
unsafe fn store<T: Copy>(event: &mut HsaEvent, details: T) {
    const { assert!(size_of::<T>() <= size_of::<[u32; 5]>()) };
    // SAFETY: the field is the union of these types, and has room for this one.
    unsafe {
        (&raw mut event.EventData.EventData)
            .cast::<T>()
            .write_unaligned(details)
    }
}

fn memory_fault(node: u32, fault: MemoryException) -> HsaMemoryAccessFault {
    let ecc = matches!(fault.error_type, 1 | 2);
    let flags = [
        fault.not_present,
        fault.read_only,
        fault.no_execute,
        0,
        ecc.into(),
        fault.imprecise,
    ];
    let bits = (0..)
        .zip(flags)
        .map(|(bit, flag)| (flag & 1) << bit)
        .sum::<u32>();
    HsaMemoryAccessFault {
        NodeId: node,
        VirtualAddress: fault.va,
        Failure: HsaAccessAttributeFailure {
            bits: bits | (fault.error_type & 7) << flags.len(),
        },
        Flags: HSA_EVENTID_MEMORY_FATAL_PROCESS,
    }
}

/// Copies what the kernel said about an exception into its event. Returns whether it said anything.
fn explain(session: &Session, event: &mut HsaEvent, payload: [u64; 4]) -> Result<bool> {
    let fault: MemoryException = transmute!(payload);
    let [reset, _]: [HwException; 2] = transmute!(payload);
    match event.EventData.EventType {
        HSA_EVENTTYPE_MEMORY if fault.gpu_id != 0 => {
            let node = session.node_of_gpu_id(fault.gpu_id)?;
            log::warn!("memory fault on node {node} at {:#x}", fault.va);
            // SAFETY: the structure is packed.
            unsafe { store(event, memory_fault(node, fault)) };
        }
        HSA_EVENTTYPE_HW_EXCEPTION if reset.gpu_id != 0 => {
            let details = HsaHwException {
                NodeId: session.node_of_gpu_id(reset.gpu_id)?,
                ResetType: reset.reset_type,
                MemoryLost: reset.memory_lost,
                ResetCause: HSA_EVENTID_HW_EXCEPTION_CAUSE(reset.reset_cause),
            };
            // SAFETY: the structure is packed.
            unsafe { store(event, details) };
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn wait(
    events: &[InOut<HsaEvent>],
    for_all: bool,
    milliseconds: u32,
    ages: Option<InOutArray<u64>>,
) -> Done {
    let session = session()?;
    let mut copies: Vec<_> = events
        .iter()
        .map(|event| read(*event))
        .collect::<Result<_>>()?;
    let ages = ages.filter(|ages| !ages.is_null());
    let mut seen = ages.map_or(Ok(Vec::new()), InOutArray::to_vec)?;
    seen.resize(events.len(), 0);
    let has_age = |event: &HsaEvent| event.EventData.EventType == HSA_EVENTTYPE_SIGNAL;
    let entry = |(event, age): (&HsaEvent, &u64)| EventData {
        payload: [if has_age(event) { *age } else { 0 }, 0, 0, 0],
        event_id: event.EventId,
        ..Default::default()
    };
    let mut entries: Vec<_> = copies.iter().zip(&seen).map(entry).collect();
    let fired = session
        .driver
        .wait_for_events(&mut entries, for_all, milliseconds)?;
    ensure!(fired, HSAKMT_STATUS_WAIT_TIMEOUT);
    for (index, (event, entry)) in copies.iter_mut().zip(entries).enumerate() {
        if has_age(event) {
            seen[index] = entry.payload[0];
        } else if explain(session, event, entry.payload)? {
            // Another thread may have destroyed it meanwhile.
            let live = lock(&session.events.0);
            if live.contains_key(&events[index].address()) {
                events[index].put(*event)?;
            }
        }
    }
    if let Some(ages) = ages {
        ages.put_all(&seen)?;
    }
    Ok(())
}

fn wait_for_list(
    events: InArray<InOut<HsaEvent>>,
    for_all: bool,
    milliseconds: u32,
    ages: Option<InOutArray<u64>>,
) -> Done {
    ensure!(!events.is_null(), HSAKMT_STATUS_INVALID_HANDLE);
    wait(events.slice()?, for_all, milliseconds, ages)
}

thunk_entry_points!(
    /// A process has at most 4095 signal and debug events, those of the HSA interface included.
    fn hsaKmtCreateEvent(
        descriptor: InOut<HsaEventDescriptor>,
        manual_reset: bool,
        signaled: bool,
        event: Out<*mut HsaEvent>,
    ) -> Done {
        let (session, wanted) = (session()?, descriptor.get()?);
        let kind = wanted.EventType;
        ensure!(kind.0 < HSA_EVENTTYPE_MAXID.0, INVALID);
        event.put(std::ptr::null_mut())?;
        let (driver, has_mailbox) = (session.driver, is_the_clients(kind));
        let made = match has_mailbox {
            true => Event::with_mailbox(driver, session.gpu_near(0)?, kind.0, !manual_reset)?,
            false => Event::without_mailbox(driver, kind.0, !manual_reset)?,
        };
        if signaled && has_mailbox {
            driver.set_event(made.id())?;
        }
        let mut public = HsaEvent {
            EventId: made.id(),
            EventData: HsaEventData {
                EventType: kind,
                HWData1: made.id().into(),
                HWData2: if has_mailbox {
                    made.mailbox() as u64
                } else {
                    0
                },
                HWData3: made.id(),
                ..FromZeros::new_zeroed()
            },
        };
        // SAFETY: the structure is packed.
        unsafe { store(&mut public, wanted.SyncVar) };
        let held = Box::new(Held {
            public: public.into(),
            _event: made,
        });
        let mut events = lock(&session.events.0);
        let held = events.entry(held.public.get() as usize).or_insert(held);
        Ok(event.put(held.public.get())?)
    }

    /// A thread that is waiting for it wakes with an error.
    fn hsaKmtDestroyEvent(event: *mut HsaEvent) -> Done {
        let held = lock(&session()?.events.0).remove(&(event as usize));
        held.map(drop).ok_or(HSAKMT_STATUS_INVALID_HANDLE)
    }

    fn hsaKmtSetEvent(event: InOut<HsaEvent>) -> Done {
        Ok(session()?.driver.set_event(settable(event)?)?)
    }

    fn hsaKmtResetEvent(event: InOut<HsaEvent>) -> Done {
        Ok(session()?.driver.reset_event(settable(event)?)?)
    }

    /// Only checks the handle: the kernel cannot give the state without consuming it.
    fn hsaKmtQueryEventState(event: *mut HsaEvent) -> Done {
        let known = lock(&session()?.events.0).contains_key(&(event as usize));
        ensure!(known, HSAKMT_STATUS_INVALID_HANDLE);
        Ok(())
    }

    fn hsaKmtWaitOnEvent(event: InOut<HsaEvent>, milliseconds: u32) -> Done {
        wait(&[event], true, milliseconds, None)
    }

    /// Also returns if the event has been set since it had `*age`, which starts at 1 and is updated.
    fn hsaKmtWaitOnEvent_Ext(
        event: InOut<HsaEvent>,
        milliseconds: u32,
        #[updates(1)] age: *mut u64,
    ) -> Done {
        wait(&[event], true, milliseconds, Some(age))
    }

    fn hsaKmtWaitOnMultipleEvents(
        #[reads(count)] events: *mut InOut<HsaEvent>,
        count: u32,
        for_all: bool,
        milliseconds: u32,
    ) -> Done {
        wait_for_list(events, for_all, milliseconds, None)
    }

    /// `ages` has one for each event.
    fn hsaKmtWaitOnMultipleEvents_Ext(
        #[reads(count)] events: *mut InOut<HsaEvent>,
        count: u32,
        for_all: bool,
        milliseconds: u32,
        #[updates(count)] ages: *mut u64,
    ) -> Done {
        wait_for_list(events, for_all, milliseconds, Some(ages))
    }
);
