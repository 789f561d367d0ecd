//! The memory behind a signal handle, and the operations on its value.
//!
//! Whoever changes the value then looks for observers. An observer announces itself and then looks
//! at the value. With sequentially consistent operations, at least one of them sees the other.
//!
//! A signal may be destroyed as soon as its new value is seen, while the thread that changed it is
//! still looking for observers. A slot of the pool stays mapped, so the worst is a needless look at
//! its next user. A shared slot does not, so it is held across the change.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, compiler_fence};

use super::{Redirection, Signals};
use crate::abi::*;
use crate::gpu::sdma::SignalWord;
use crate::sync::{AtomicI64, AtomicU32, fence};
use crate::thunk::{Event, drain_write_combining, lock};

pub(super) const LIVE: u32 = 1;
/// It has clients' handlers.
pub(super) const HANDLED: u32 = 2;
/// Work that the runtime holds back depends on it.
pub(super) const DEPENDED_ON: u32 = 4;
/// It was not created for GPUs alone, so it may have handlers.
pub(super) const FOR_HOST: u32 = 8;
/// Other processes may have its first half mapped.
pub(super) const SHARED: u32 = 16;
/// Stores by the host call a function instead.
const REDIRECTED: u32 = 32;
/// Stores by the host need no fence, since nobody observes it.
pub(super) const PLAIN: u32 = 64;
/// A store that had no fence may be on its way to memory.
pub(super) const MAY_LAG: u32 = 128;
/// The bits from here up count those who keep the slot from being reused.
pub(super) const HOLD: u32 = 256;

/// An `amd_signal_t`, which GPUs use, followed by what only the runtime needs.
#[repr(C, align(64))]
pub struct Slot {
    kind: AtomicI64,
    value: AtomicI64,
    mailbox: AtomicUsize,
    event_id: AtomicU32,
    dispatch_start: AtomicU64,
    dispatch_end: AtomicU64,
    queue: AtomicUsize,
    reserved: AtomicU64,
    /// The copy engines write their two timestamps at multiples of 32 bytes.
    copy_start: AtomicU64,
    pool: AtomicPtr<Signals>,
    pub(super) flags: AtomicU32,
    pub(super) sleepers: AtomicU32,
    group: AtomicU32,
    /// The index of the agent that timed a copy, plus one.
    copy_agent: AtomicU32,
    copy_end: AtomicU64,
    pub(super) fenced_stores: AtomicU32,
    /// Counts the signals that have had this slot.
    life: AtomicU32,
}

const _: () = {
    assert!(offset_of!(Slot, value) == offset_of!(amd_signal_t, value));
    assert!(offset_of!(Slot, event_id) == offset_of!(amd_signal_t, event_id));
    assert!(offset_of!(Slot, dispatch_start) == offset_of!(amd_signal_t, start_ts));
    assert!(offset_of!(Slot, queue) == offset_of!(amd_signal_t, queue_ptr));
    assert!(offset_of!(Slot, copy_start) == 64 && offset_of!(Slot, copy_end) == 96);
};

/// A signal. Unless it is shared, its slot stays mapped until the runtime shuts down.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal(NonNull<Slot>);

// SAFETY: a slot is all atomics.
unsafe impl Send for Signal {}
// SAFETY: as above.
unsafe impl Sync for Signal {}

#[derive(Clone, Copy)]
pub struct Condition {
    pub kind: hsa_signal_condition_t,
    pub operand: i64,
}

impl Condition {
    pub const ZERO: Self = Self {
        kind: HSA_SIGNAL_CONDITION_EQ,
        operand: 0,
    };

    pub fn is_known(self) -> bool {
        self.kind.0 <= HSA_SIGNAL_CONDITION_GTE.0
    }

    #[inline]
    pub fn holds(self, value: i64) -> bool {
        match self.kind {
            HSA_SIGNAL_CONDITION_EQ => value == self.operand,
            HSA_SIGNAL_CONDITION_NE => value != self.operand,
            HSA_SIGNAL_CONDITION_LT => value < self.operand,
            HSA_SIGNAL_CONDITION_GTE => value >= self.operand,
            _ => false,
        }
    }
}

impl Signal {
    /// # Safety
    /// `address` must be zero, or that of a slot whose pool outlives every use of the result.
    #[inline]
    pub unsafe fn at(address: usize) -> Option<Self> {
        NonNull::new(address as *mut Slot).map(Self)
    }

    #[inline]
    pub(super) fn slot(&self) -> &Slot {
        // SAFETY: the promise made to `at`.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn pool(&self) -> &Signals {
        // SAFETY: `open` stored the pool's address, and the pool owns the slot's memory.
        unsafe { &*self.slot().pool.load(Relaxed) }
    }

    #[inline]
    pub(super) fn open(self, pool: &Signals, value: i64, group: usize, event: Option<&Event>) {
        let slot = self.slot();
        slot.life.store(self.life().wrapping_add(1), Release);
        slot.kind.store(AMD_SIGNAL_KIND_USER.0.into(), Relaxed);
        slot.value.store(value, Relaxed);
        self.interrupt_through(event);
        [&slot.dispatch_start, &slot.dispatch_end]
            .iter()
            .for_each(|tick| tick.store(0, Relaxed));
        slot.queue.store(0, Relaxed);
        self.join(pool, group);
    }

    /// Sets the fields that belong to this process.
    #[inline]
    pub(super) fn join(self, pool: &Signals, group: usize) {
        let slot = self.slot();
        slot.copy_agent.store(0, Relaxed);
        slot.group.store(group as u32, Relaxed);
        slot.pool
            .store(std::ptr::from_ref(pool).cast_mut(), Relaxed);
    }

    /// Has GPUs fire `event` when they change the value.
    #[inline]
    pub fn interrupt_through(self, event: Option<&Event>) {
        self.slot()
            .mailbox
            .store(event.map_or(0, Event::mailbox), Relaxed);
        self.slot()
            .event_id
            .store(event.map_or(0, Event::id), Relaxed);
    }

    /// Makes stores to this signal go to the doorbell at `doorbell`.
    pub fn become_doorbell(self, doorbell: usize, queue: usize) {
        self.slot().value.store(doorbell as i64, Relaxed);
        self.slot().queue.store(queue, Relaxed);
        self.slot()
            .kind
            .store(AMD_SIGNAL_KIND_DOORBELL.0.into(), Release);
    }

    #[inline]
    pub fn is_doorbell(self) -> bool {
        self.slot().kind.load(Relaxed) == i64::from(AMD_SIGNAL_KIND_DOORBELL.0)
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    pub fn handle(self) -> hsa_signal_t {
        hsa_signal_t {
            handle: self.address() as u64,
        }
    }

    pub fn value_address(self) -> usize {
        self.slot().value.as_ptr() as usize
    }

    #[inline]
    pub fn word(self) -> SignalWord {
        SignalWord {
            address: self.value_address(),
            value: self.load(),
        }
    }

    /// The mailbox and event through which a GPU announces a change.
    #[inline]
    pub fn interrupt(self) -> Option<(usize, u32)> {
        let mailbox = self.slot().mailbox.load(Relaxed);
        (mailbox != 0).then(|| (mailbox, self.slot().event_id.load(Relaxed)))
    }

    #[inline]
    pub fn load(self) -> i64 {
        self.slot().value.load(SeqCst)
    }

    /// The value, if it meets `condition`.
    #[inline]
    pub fn satisfying(self, condition: Condition) -> Option<i64> {
        Some(self.load()).filter(|value| condition.holds(*value))
    }

    #[inline]
    pub fn store(self, value: i64) {
        self.drain_for_doorbell();
        self.store_drained(value)
    }

    /// A packet may be in write-combined memory.
    #[inline]
    fn drain_for_doorbell(self) {
        if self.is_doorbell() {
            drain_write_combining();
        }
    }

    /// As [`Self::store`], for a caller that has just drained its write-combined stores.
    #[inline]
    pub fn store_drained(self, value: i64) {
        let slot = self.slot();
        if self.ring_doorbell(value) {
            return;
        }
        if slot.flags.load(Relaxed) & SHARED != 0 {
            self.update_shared(move |word| word.swap(value, SeqCst));
        } else {
            slot.value.store(value, Release);
            compiler_fence(SeqCst);
            if slot.flags.load(Relaxed) & PLAIN == 0 {
                self.finish_store();
            }
        }
    }

    #[inline(never)]
    fn finish_store(self) {
        fence(SeqCst);
        if !self.tell_observers() {
            self.count_fenced_store();
        }
    }

    /// Says whether there are any.
    #[inline]
    fn tell_observers(self) -> bool {
        let slot = self.slot();
        let is_observed = slot.flags.load(SeqCst) & (HANDLED | DEPENDED_ON) != 0
            || slot.sleepers.load(SeqCst) != 0;
        if is_observed {
            self.pool().wake_observers(self);
        }
        is_observed
    }

    /// Stores without waking anyone.
    #[inline]
    pub fn store_silently(self, value: i64) {
        self.drain_for_doorbell();
        if !self.ring_doorbell(value) {
            self.slot().value.store(value, Release);
        }
    }

    #[inline]
    fn ring_doorbell(self, index: i64) -> bool {
        let is_doorbell = self.is_doorbell();
        if is_doorbell {
            // SAFETY: `become_doorbell` stored a doorbell's address, and those are never unmapped.
            unsafe { AtomicI64::from_ptr(self.slot().value.load(Relaxed) as *mut i64) }
                .store(index, Release);
        } else if self.slot().flags.load(Relaxed) & REDIRECTED != 0 {
            self.pool().run_redirection(self);
            return true;
        }
        is_doorbell
    }

    /// Makes each store by the host call `function` and leave the value alone, or ends that.
    pub fn redirect_stores(self, function: Option<Redirection>) {
        let mut redirections = lock(&self.pool().redirections);
        if let Some(function) = function {
            redirections.insert(self, function);
            self.slot().flags.fetch_or(REDIRECTED, SeqCst);
        } else {
            self.slot().flags.fetch_and(!REDIRECTED, SeqCst);
            redirections.remove(&self);
        }
    }

    /// Changes the value with a sequentially consistent `operation`, and wakes its observers.
    #[inline]
    pub fn update(self, operation: impl FnOnce(&AtomicI64) -> i64) -> i64 {
        let slot = self.slot();
        if slot.flags.load(Relaxed) & SHARED != 0 {
            return self.update_shared(operation);
        }
        let before = operation(&slot.value);
        self.tell_observers();
        before
    }

    #[cold]
    fn update_shared(self, operation: impl FnOnce(&AtomicI64) -> i64) -> i64 {
        let is_held = self.hold();
        let before = operation(&self.slot().value);
        if is_held {
            self.pool().wake_observers(self);
            self.pool().wake_peers(self);
            self.release();
        }
        before
    }

    pub(super) fn life(self) -> u32 {
        self.slot().life.load(Acquire)
    }

    pub(super) fn is_live(self) -> bool {
        self.slot().flags.load(SeqCst) & LIVE != 0
    }

    /// Keeps the slot as it is until [`Self::release`], even if the signal is destroyed. Fails if it
    /// is gone already.
    pub(super) fn hold(self) -> bool {
        let add = |flags| (flags & LIVE != 0 || flags >= HOLD).then_some(flags + HOLD);
        self.slot().flags.fetch_update(SeqCst, SeqCst, add).is_ok()
    }

    pub(super) fn release(self) {
        let after = self.slot().flags.fetch_sub(HOLD, SeqCst) - HOLD;
        if after & LIVE == 0 && after < HOLD {
            self.pool().recycle(self, after);
        }
    }

    pub(super) fn group(self) -> usize {
        self.slot().group.load(Relaxed) as usize
    }

    /// Announces that work done on the host has finished.
    pub fn decrement(self) {
        drain_write_combining();
        self.update(|value| value.fetch_sub(1, SeqCst));
    }

    /// The ticks that the command processor recorded for the last profiled packet.
    pub fn dispatch_ticks(self) -> [u64; 2] {
        [
            self.slot().dispatch_start.load(Acquire),
            self.slot().dispatch_end.load(Acquire),
        ]
    }

    /// Prepares to time a copy by `agent`, and returns the words for its start and end.
    pub fn time_copy(&self, agent: usize) -> [&AtomicU64; 2] {
        let slot = self.slot();
        slot.copy_agent.store(agent as u32 + 1, Relaxed);
        [&slot.copy_start, &slot.copy_end].map(|tick| {
            tick.store(0, Relaxed);
            tick
        })
    }

    /// The agent that made the last timed copy, and its ticks. A kernel's copy is timed as a dispatch.
    pub fn copy_ticks(self) -> Option<(usize, [u64; 2])> {
        let slot = self.slot();
        let agent = slot.copy_agent.load(Relaxed).checked_sub(1)? as usize;
        let ticks = [slot.copy_start.load(Acquire), slot.copy_end.load(Acquire)];
        Some((
            agent,
            if ticks[1] == 0 {
                self.dispatch_ticks()
            } else {
                ticks
            },
        ))
    }
}
