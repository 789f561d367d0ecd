//! What the client does through the HSA runtime, which the driver cannot see.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use kfdsim_gpu::Region;

use crate::allocations::{Allocation, Allocations, FREED, OVERRUN};
use crate::findings::{Party, Problem};
use crate::order::Signal;
use crate::record::{Record, flag};
use crate::{Checker, Kind, PAGE, own_memory};

const IN_USE: Problem = (
    Kind::UseAfterFree,
    "a buffer is freed by a host that has not waited for the work that uses it",
);
const UNSEEN: Problem = (
    Kind::Visibility,
    "the host has waited for the work, and no system-scope release follows its write",
);

/// Where a signal has its value.
const VALUE: u64 = 8;

impl Checker {
    fn change_allocations<T>(&self, change: impl FnOnce(&mut Allocations) -> T) -> T {
        let result = change(&mut self.allocations.write().unwrap());
        self.layout_changes.fetch_add(1, Relaxed);
        result
    }

    /// A runtime has started to tell of its client, or has stopped.
    pub fn see_client(&self, sees: bool) {
        self.sees_client.store(sees, Relaxed);
        self.change_allocations(std::mem::take);
        self.order().signals.clear();
        self.spacers.lock().unwrap().clear();
    }

    /// The driver has mapped this range to a GPU, so what was freed there has gone.
    pub fn mapped(&self, range: Range<u64>) {
        self.change_allocations(|all| all.remove(&range, true));
    }

    pub fn has_buffer_in(&self, range: Range<u64>) -> bool {
        self.allocations.read().unwrap().has_live_in(&range)
    }

    /// # Safety
    /// If `is_vram`, the process has these pages as a shared mapping of a file, or as none.
    pub unsafe fn allocated(&self, Range { start, end }: Range<u64>, is_vram: bool) {
        if is_vram {
            // SAFETY: the caller's promise.
            unsafe { own_memory::forget_use(start..end.next_multiple_of(PAGE)) };
        }
        let fresh_since = is_vram.then(|| self.order().first_unfinished());
        let allocation = Allocation {
            start,
            end,
            is_freed: false,
            fresh_since,
        };
        self.change_allocations(|all| all.insert(allocation));
    }

    /// Something that the simulator cannot follow may write the buffer, such as another process.
    pub fn shared(&self, address: u64) {
        self.change_allocations(|all| all.at_mut(address).map(|it| it.fresh_since = None));
    }

    /// `region` is how some GPU has the buffer.
    pub fn freeing(&self, address: u64, region: Option<Region>) {
        let freed = self.change_allocations(|all| {
            let buffer = all
                .at_mut(address)
                .filter(|it| it.start == address && !it.is_freed)?;
            buffer.is_freed = true;
            Some(buffer.end - buffer.start)
        });
        let Some((size, region)) = freed.zip(region) else {
            return;
        };
        let host = region.host + (address - region.range.start);
        let clock = self.order().host.clone();
        let is_unfinished = |(_, _, record): &(u64, &str, Record)| {
            let work = self.order().work(record.work).origin;
            // The host may have polled a flag, which is the last that its writer does.
            clock.marks(work.line).finished < record.work && !record.has(flag::SIGNALS)
        };
        let found = self
            .accesses_in(host..host + size)
            .into_iter()
            .find(is_unfinished);
        if let Some((at, action, record)) = found {
            let sides = (Party::Host("free"), Some(Party::Gpu(action, record)));
            self.report(IN_USE, sides, || {
                self.locate(address + at.saturating_sub(host), Some(region.is_vram))
            });
        }
    }

    /// The client asks the runtime to copy or fill these bytes. `is_vram` says what they are now.
    pub fn transferring(
        &self,
        action: &'static str,
        address: u64,
        len: u64,
        is_vram: impl Fn() -> bool,
    ) {
        let buffer = self.allocations.read().unwrap().at(address);
        // Freed addresses may have become the client's own memory.
        let is_gone = || own_memory::read::<u8>(address).is_none();
        let (problem, at) = match buffer {
            _ if len == 0 => return,
            Some(buffer) if buffer.is_freed && (is_vram() || is_gone()) => (FREED, address),
            Some(buffer) if !buffer.is_freed && len > buffer.end - address => (OVERRUN, buffer.end),
            _ => return,
        };
        let location = || {
            let mut location = self.locate(address, None)?;
            location.address = at;
            location.buffer.as_mut()?.offset += (at - address) as i64;
            Some(location)
        };
        self.report(problem, (Party::Host(action), None), location);
    }

    pub fn signal_made(&self, handle: u64) {
        let signal = Signal {
            is_clients: true,
            ..Signal::default()
        };
        self.order().signals.insert(handle + VALUE, signal);
    }

    pub fn signal_destroyed(&self, handle: u64) {
        self.order().signals.remove(&handle.wrapping_add(VALUE));
    }

    /// The client has the address of the signal's value, and may read it unseen.
    pub fn signal_exposed(&self, handle: u64) {
        if let Some(signal) = self.order().signals.get_mut(&handle.wrapping_add(VALUE)) {
            signal.is_exposed = true;
        }
        self.signal_seen(handle, false);
    }

    pub(crate) fn is_signal(&self, address: u64) -> bool {
        let signals = &self.order().signals;
        signals
            .get(&((address & !63) + VALUE))
            .is_some_and(|it| it.is_clients)
    }

    /// The host has read the signal. After a wait, it is also taken to read what the work has written.
    pub fn signal_seen(&self, handle: u64, has_waited: bool) {
        let mut order = self.order();
        let Some(signal) = order.signals.get(&handle.wrapping_add(VALUE)) else {
            return;
        };
        let clock = signal.clock.clone();
        self.tell_host(&mut order, &clock);
        let (host, mut unseen) = (order.host.clone(), Vec::new());
        for (index, line) in order.lines.iter_mut().enumerate() {
            let writes = &mut line.cached_writes;
            while writes
                .pop_front_if(|it| it.0.work <= host.marks(index).in_memory)
                .is_some()
            {}
            let awaited = if has_waited {
                clock.marks(index).finished
            } else {
                0
            };
            unseen.extend(std::iter::from_fn(|| {
                writes.pop_front_if(|it| it.0.work <= awaited)
            }));
        }
        drop(order);
        for (write, address) in unseen {
            let sides = (Party::Host("wait"), Some(Party::Gpu("write", write)));
            self.report(UNSEEN, sides, || self.locate(address, None));
        }
    }

    /// The runtime may read the signal, in place of having a GPU wait for it.
    pub fn signal_awaited(&self, handle: u64) {
        if let Some(signal) = self.order().signals.get_mut(&handle.wrapping_add(VALUE)) {
            signal.is_awaited = true;
        }
        self.signal_seen(handle, false);
    }
}
