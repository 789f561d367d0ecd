//! Signals, as firmware reads and writes them.

use crate::bus::Bus;
use crate::{Note, Queue, Trouble};
use kfdsim_wave::Access;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::AcqRel;

const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const START_TIME: u64 = 32;
const END_TIME: u64 = 40;

/// The address of an `amd_signal_t`.
#[derive(Clone, Copy)]
pub struct Signal(pub u64);

impl Signal {
    fn field(self, offset: u64) -> u64 {
        self.0.wrapping_add(offset)
    }

    pub fn value(self, bus: &mut Bus) -> Result<i64, Trouble> {
        Ok(bus.load64(self.field(VALUE))? as i64)
    }

    pub fn stamp(self, bus: &mut Bus, start: u64, end: u64) -> Result<(), Trouble> {
        bus.store64(self.field(START_TIME), start)?;
        bus.store64(self.field(END_TIME), end)
    }

    /// A wait for it has ended.
    pub fn note_wait(self, queue: &Queue, value: i64) {
        let (address, value) = (self.field(VALUE), value as u32);
        queue.note(|| Note::Waited { address, value });
    }

    /// `after_all` says that the queue's earlier kernels have ended.
    pub fn decrement(self, queue: &Queue, bus: &mut Bus, after_all: bool) -> Result<(), Trouble> {
        if queue.auditor.is_some() {
            let (address, value) = (self.field(VALUE), (self.value(bus)? as u32).wrapping_sub(1));
            queue.note(|| Note::Signal {
                address,
                value,
                after_all,
            });
        }
        self.change(queue, bus, |value| value.fetch_sub(1, AcqRel))
    }

    pub fn store(self, queue: &Queue, bus: &mut Bus, new: u64) -> Result<(), Trouble> {
        self.change(queue, bus, |value| value.swap(new, AcqRel))
    }

    fn change(
        self,
        queue: &Queue,
        bus: &mut Bus,
        change: impl FnOnce(&AtomicU64) -> u64,
    ) -> Result<(), Trouble> {
        // The owner may free the signal as soon as its value changes.
        let (mailbox, event_id) = (
            bus.load64(self.field(MAILBOX))?,
            bus.load32(self.field(EVENT_ID))?,
        );
        change(bus.atomic64(self.field(VALUE), Access::Write)?);
        if mailbox != 0 {
            bus.store64(mailbox, event_id.into())?;
            queue.notify(event_id);
        }
        Ok(())
    }

    /// The signal's memory and mailbox, for the trace.
    pub fn describe(self, name: &str, queue: &Queue, bus: &mut Bus) -> String {
        let mailbox = if self.0 == 0 {
            0
        } else {
            bus.read(self.field(MAILBOX)).unwrap_or(0)
        };
        format!(
            "{name}={} {name}_mailbox={}",
            queue.at(self.0),
            queue.at(mailbox)
        )
    }
}
