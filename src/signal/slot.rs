//! The memory behind a signal handle, and the operations on its value.
//!
//! Whoever changes the value then looks for observers. An observer announces itself and then looks
//! at the value. With sequentially consistent operations, at least one of them sees the other.
//!
//! A signal may be destroyed as soon as its new value is seen, while the thread that changed it is
//! still looking for observers. A slot of the pool stays mapped, so the worst is a needless look at
//! its next user. A shared slot does not, so it is held across the change.
//!
//! Another process may write anything to the first half of a shared slot. So what a store does, and
//! where, is decided by the second half alone.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

use super::{Redirection, Signals};
use crate::abi::*;
use crate::gpu::sdma::SignalWord;
use crate::sync::{AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, compiler_fence, fence};
use crate::thunk::{Event, drain_write_combining, lock};

pub(super) const LIVE: u32 = 1;
/// It has clients' handlers.
pub(super) const HANDLED: u32 = 2;
/// Work that the runtime holds back depends on it.
pub(super) const DEPENDED_ON: u32 = 4;
/// It was not created for GPUs alone, so it may have handlers.
pub(super) const FOR_HOST: u32 = 8;
/// Its first half is in a page of its own, which other processes may have mapped unless it is in VRAM.
pub(super) const SHARED: u32 = 16;
/// Stores by the host call a function instead.
const REDIRECTED: u32 = 32;
/// Stores by the host need no fence, since nobody observes it.
pub(super) const PLAIN: u32 = 64;
/// A store that had no fence may be on its way to memory.
pub(super) const MAY_LAG: u32 = 128;
/// That page is in VRAM, and GPUs do not see the second half.
pub(super) const IN_VRAM: u32 = 256;
/// It is a doorbell whose stores also go to its queue's write index.
const STORES_INDEX: u32 = 512;
/// The flags that only decide who is woken, and how.
const HINTS: u32 = HANDLED | DEPENDED_ON | PLAIN | MAY_LAG;
/// The bits from here up count those who keep the slot from being reused.
pub(super) const HOLD: u32 = 1024;

/// An `amd_signal_t`, which GPUs use, followed by what only the runtime needs. A reference borrows the
/// pool, which keeps the slot mapped.
#[repr(C, align(64))]
pub struct Signal {
    kind: AtomicI64,
    pub(super) value: AtomicI64,
    mailbox: AtomicUsize,
    event_id: AtomicU32,
    _unused: AtomicU32,
    dispatch_start: AtomicU64,
    dispatch_end: AtomicU64,
    queue: AtomicUsize,
    reserved: AtomicU64,
    /// The copy engines write their two timestamps at multiples of 32 bytes.
    copy_start: AtomicU64,
    pool: AtomicPtr<Signals>,
    flags: AtomicU32,
    pub(super) sleepers: AtomicU32,
    group: AtomicU32,
    /// The index of the agent that timed a copy, plus one.
    copy_agent: AtomicU32,
    copy_end: AtomicU64,
    pub(super) fenced_stores: AtomicU32,
    /// Counts the signals that have had this slot.
    life: AtomicU32,
    /// Null, or the doorbell that stores go to.
    doorbell: AtomicPtr<Doorbell>,
}

type Doorbell = std::sync::atomic::AtomicU64;

const _: () = {
    assert!(size_of::<Signal>() == 128);
    assert!(offset_of!(Signal, value) == offset_of!(amd_signal_t, value));
    assert!(offset_of!(Signal, event_id) == offset_of!(amd_signal_t, event_id));
    assert!(offset_of!(Signal, dispatch_start) == offset_of!(amd_signal_t, start_ts));
    assert!(offset_of!(Signal, queue) == offset_of!(amd_signal_t, queue_ptr));
    assert!(offset_of!(Signal, copy_start) == 64 && offset_of!(Signal, copy_end) == 96);
};

/// Keeps a slot as it is, even if its signal is destroyed.
pub(super) struct Hold<'pool>(&'pool Signal);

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
    /// `address` must be zero, or that of a slot which is mapped, and whose pool exists, whenever the
    /// result is used.
    #[inline]
    pub unsafe fn at<'pool>(address: usize) -> Option<&'pool Self> {
        // SAFETY: the caller's promise.
        unsafe { (address as *const Self).as_ref() }
    }

    /// For the pool's own records of its signals.
    ///
    /// # Safety
    /// As for [`Self::at`].
    pub(super) unsafe fn unbound(&self) -> &'static Self {
        // SAFETY: the caller's promise.
        unsafe { &*std::ptr::from_ref(self) }
    }

    pub(super) fn pool(&self) -> &Signals {
        // SAFETY: only `join` stores an address here. That pool owns the slot, so the reference borrows it.
        let pool = unsafe { self.pool.load(Relaxed).as_ref() };
        pool.expect("the slot has never been a signal")
    }

    /// # Safety
    /// As for [`Self::join`].
    #[inline]
    pub(super) unsafe fn open(
        &self,
        pool: &Signals,
        value: i64,
        group: usize,
        event: Option<&Event>,
    ) {
        self.life.store(self.life().wrapping_add(1), Release);
        self.kind.store(AMD_SIGNAL_KIND_USER.0.into(), Relaxed);
        self.value.store(value, Relaxed);
        // SAFETY: the slot is free, so no other process has it.
        unsafe { self.interrupt_through(event) };
        [&self.dispatch_start, &self.dispatch_end]
            .iter()
            .for_each(|tick| tick.store(0, Relaxed));
        self.queue.store(0, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.join(pool, group) };
    }

    /// Sets the fields that belong to this process.
    ///
    /// # Safety
    /// `pool` must own the slot.
    #[inline]
    pub(super) unsafe fn join(&self, pool: &Signals, group: usize) {
        self.copy_agent.store(0, Relaxed);
        self.group.store(group as u32, Relaxed);
        self.pool
            .store(std::ptr::from_ref(pool).cast_mut(), Relaxed);
    }

    /// Has GPUs fire `event` when they change the value.
    ///
    /// # Safety
    /// No other process may have the signal, since its GPUs would write to this one's mailbox address.
    #[inline]
    pub unsafe fn interrupt_through(&self, event: Option<&Event>) {
        self.mailbox.store(event.map_or(0, Event::mailbox), Relaxed);
        self.event_id.store(event.map_or(0, Event::id), Relaxed);
    }

    /// Makes stores to this signal go to `doorbell`, whose address kernels find in place of the value.
    ///
    /// # Safety
    /// The caller must own the signal, and keep its value from changing, since kernels write to that
    /// address. Each store rings the doorbell, which must be the caller's until it is muted.
    pub unsafe fn become_doorbell(&self, doorbell: &'static Doorbell, queue: usize) {
        let doorbell = std::ptr::from_ref(doorbell).cast_mut();
        self.value.store(doorbell as i64, Relaxed);
        self.queue.store(queue, Relaxed);
        self.kind.store(AMD_SIGNAL_KIND_DOORBELL.0.into(), Release);
        self.doorbell.store(doorbell, Release);
    }

    /// An SDMA engine goes by the index in memory whenever its queue comes back onto the hardware.
    ///
    /// # Safety
    /// It must be a doorbell and stay that queue's, whose descriptor must outlast every store to it.
    pub unsafe fn also_store_write_index(&self) {
        self.flags.fetch_or(STORES_INDEX, SeqCst);
    }

    /// It stays a doorbell, but the host's stores go nowhere.
    pub fn mute_doorbell(&self) {
        static NOWHERE: Doorbell = Doorbell::new(0);
        let nowhere = std::ptr::from_ref(&NOWHERE).cast_mut();
        let mute = |doorbell: *mut Doorbell| (!doorbell.is_null()).then_some(nowhere);
        let _ = self.doorbell.fetch_update(Release, Relaxed, mute);
    }

    /// # Safety
    /// Nothing may store to the signal again, since kernels take a doorbell's value for its address.
    pub(super) unsafe fn forget_doorbell(&self) {
        self.doorbell.store(std::ptr::null_mut(), Relaxed);
    }

    #[inline]
    fn doorbell(&self) -> Option<&'static Doorbell> {
        // SAFETY: only static words are stored here.
        unsafe { self.doorbell.load(Relaxed).as_ref() }
    }

    #[inline]
    pub fn is_doorbell(&self) -> bool {
        self.doorbell().is_some()
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.flags.load(Relaxed) & SHARED != 0
    }

    #[inline]
    pub(super) fn is_in_vram(&self) -> bool {
        self.flags.load(Relaxed) & IN_VRAM != 0
    }

    /// Whether other processes may have its first half.
    #[inline]
    pub(super) fn is_exposed(&self) -> bool {
        self.flags.load(Relaxed) & (SHARED | IN_VRAM) == SHARED
    }

    #[inline]
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    pub fn handle(&self) -> hsa_signal_t {
        hsa_signal_t {
            handle: self.address() as u64,
        }
    }

    pub fn value_address(&self) -> usize {
        self.value.as_ptr() as usize
    }

    #[inline]
    pub fn word(&self) -> SignalWord {
        SignalWord {
            address: self.value_address(),
            value: self.load(),
        }
    }

    /// The mailbox and event through which a GPU announces a change. A shared signal has none, whatever
    /// its page says.
    #[inline]
    pub fn interrupt(&self) -> Option<(usize, u32)> {
        let mailbox = self.mailbox.load(Relaxed);
        (mailbox != 0 && !self.is_exposed()).then(|| (mailbox, self.event_id.load(Relaxed)))
    }

    #[inline]
    pub fn load(&self) -> i64 {
        self.value.load(SeqCst)
    }

    /// The value, if it meets `condition`.
    #[inline]
    pub fn satisfying(&self, condition: Condition) -> Option<i64> {
        Some(self.load()).filter(|value| condition.holds(*value))
    }

    #[inline]
    pub fn store(&self, value: i64) {
        self.drain_for_doorbell();
        self.store_drained(value)
    }

    /// A packet may be in write-combined memory.
    #[inline]
    fn drain_for_doorbell(&self) {
        if self.is_doorbell() {
            drain_write_combining();
        }
    }

    /// As [`Self::store`], for a caller that has just drained its write-combined stores.
    #[inline]
    pub fn store_drained(&self, value: i64) {
        if self.ring_doorbell(value) {
            return;
        }
        if self.is_shared() {
            self.store_shared(value);
        } else {
            self.value.store(value, Release);
            compiler_fence(SeqCst);
            if self.flags.load(Relaxed) & PLAIN == 0 {
                self.finish_store();
            }
        }
    }

    #[cold]
    fn store_shared(&self, value: i64) {
        self.update_shared(|word| {
            if !self.is_in_vram() {
                return word.swap(value, SeqCst);
            }
            // An exchange over PCIe would lock the bus. The read ends only once the store has arrived.
            word.store(value, Release);
            drain_write_combining();
            fence(SeqCst);
            word.load(SeqCst)
        });
    }

    #[inline(never)]
    fn finish_store(&self) {
        fence(SeqCst);
        if !self.tell_observers() {
            self.count_fenced_store();
        }
    }

    /// Says whether there are any.
    #[inline]
    fn tell_observers(&self) -> bool {
        let is_observed = self.flags.load(SeqCst) & (HANDLED | DEPENDED_ON) != 0
            || self.sleepers.load(SeqCst) != 0;
        if is_observed {
            self.pool().wake_observers(self);
        }
        is_observed
    }

    /// Stores without waking anyone.
    #[inline]
    pub fn store_silently(&self, value: i64) {
        self.drain_for_doorbell();
        if !self.ring_doorbell(value) {
            self.value.store(value, Release);
        }
    }

    #[inline]
    fn ring_doorbell(&self, index: i64) -> bool {
        if let Some(doorbell) = self.doorbell() {
            if self.flags.load(Relaxed) & STORES_INDEX != 0 {
                let word = self.queue.load(Relaxed) + offset_of!(amd_queue_t, write_dispatch_id);
                // SAFETY: the promise made to `also_store_write_index`.
                unsafe { Doorbell::from_ptr(word as *mut u64) }.store(index as u64, Release);
                drain_write_combining();
            }
            doorbell.store(index as u64, Release);
            return true;
        }
        let is_redirected = self.flags.load(Relaxed) & REDIRECTED != 0;
        if is_redirected {
            self.pool().run_redirection(self);
        }
        is_redirected
    }

    /// Makes each store by the host call `function` and leave the value alone, or ends that.
    pub fn redirect_stores(&self, function: Option<Redirection>) {
        let mut redirections = lock(&self.pool().redirections);
        if let Some(function) = function {
            redirections.insert(self.address(), function);
            self.flags.fetch_or(REDIRECTED, SeqCst);
        } else {
            self.flags.fetch_and(!REDIRECTED, SeqCst);
            redirections.remove(&self.address());
        }
    }

    /// Changes the value with a sequentially consistent `operation`, and wakes its observers.
    #[inline]
    pub fn update(&self, operation: impl FnOnce(&AtomicI64) -> i64) -> i64 {
        // A doorbell's value is the address that kernels ring.
        if self.is_doorbell() {
            return self.load();
        }
        if self.is_shared() {
            return self.update_shared(operation);
        }
        let before = operation(&self.value);
        self.tell_observers();
        before
    }

    #[cold]
    fn update_shared(&self, operation: impl FnOnce(&AtomicI64) -> i64) -> i64 {
        let hold = self.hold();
        let before = operation(&self.value);
        if hold.is_some() {
            self.pool().wake_observers(self);
            self.pool().wake_peers(self);
        }
        before
    }

    #[inline]
    pub(super) fn flags(&self, order: Ordering) -> u32 {
        self.flags.load(order)
    }

    /// # Safety
    /// The flags say how the slot is laid out, and when it may be reused or unmapped. They must stay true.
    #[inline]
    pub(super) unsafe fn flag_word(&self) -> &AtomicU32 {
        &self.flags
    }

    pub(super) fn set_hint(&self, hint: u32) {
        self.flags.fetch_or(hint & HINTS, SeqCst);
    }

    pub(super) fn clear_hint(&self, hint: u32) {
        self.flags.fetch_and(!(hint & HINTS), SeqCst);
    }

    pub(super) fn life(&self) -> u32 {
        self.life.load(Acquire)
    }

    pub(super) fn is_live(&self) -> bool {
        self.flags.load(SeqCst) & LIVE != 0
    }

    /// Fails if the signal is gone already, or has 4 million holds.
    pub(super) fn hold(&self) -> Option<Hold<'_>> {
        // The last place in the count is kept for `destroy`.
        let add = |flags: u32| {
            (flags & LIVE != 0 || flags >= HOLD)
                .then(|| flags.checked_add(2 * HOLD).map(|_| flags + HOLD))?
        };
        self.flags.fetch_update(SeqCst, SeqCst, add).ok()?;
        Some(Hold(self))
    }

    pub(super) fn group(&self) -> usize {
        self.group.load(Relaxed) as usize
    }

    /// Announces that work done on the host has finished.
    pub fn decrement(&self) {
        drain_write_combining();
        self.update(|value| value.fetch_sub(1, SeqCst));
    }

    /// The ticks that the command processor recorded for the last profiled packet.
    pub fn dispatch_ticks(&self) -> [u64; 2] {
        [
            self.dispatch_start.load(Acquire),
            self.dispatch_end.load(Acquire),
        ]
    }

    fn copy_words(&self) -> [&AtomicU64; 2] {
        if !self.is_in_vram() {
            return [&self.copy_start, &self.copy_end];
        }
        // SAFETY: the rest of the page before such a slot is its own, and any bytes are valid atomics.
        [64, 32].map(|before| unsafe { &*((self.address() - before) as *const AtomicU64) })
    }

    /// Prepares to time a copy by `agent`, and returns the words for its start and end.
    pub fn time_copy(&self, agent: usize) -> [&AtomicU64; 2] {
        self.copy_agent.store(agent as u32 + 1, Relaxed);
        self.copy_words().map(|tick| {
            tick.store(0, Relaxed);
            tick
        })
    }

    /// The agent that made the last timed copy, and its ticks. A kernel's copy is timed as a dispatch.
    pub fn copy_ticks(&self) -> Option<(usize, [u64; 2])> {
        let agent = self.copy_agent.load(Relaxed).checked_sub(1)? as usize;
        let ticks = self.copy_words().map(|tick| tick.load(Acquire));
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

impl<'pool> Hold<'pool> {
    /// # Safety
    /// The caller must have added a [`HOLD`] to the flags, which nothing else will take away.
    pub unsafe fn take_over(signal: &'pool Signal) -> Self {
        Self(signal)
    }
}

impl std::ops::Deref for Hold<'_> {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        self.0
    }
}

impl Drop for Hold<'_> {
    #[inline]
    fn drop(&mut self) {
        /// # Safety
        /// As for [`Signals::recycle`].
        #[cold]
        unsafe fn recycle(signal: &Signal, flags: u32) {
            // SAFETY: the caller's promise.
            unsafe { signal.pool().recycle(signal, flags) };
        }
        let after = self.flags.fetch_sub(HOLD, SeqCst) - HOLD;
        if after & LIVE == 0 && after < HOLD {
            // SAFETY: the signal has been destroyed, and this was its last hold.
            unsafe { recycle(self, after) };
        }
    }
}
