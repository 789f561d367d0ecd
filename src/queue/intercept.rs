//! Queues whose packets pass through tools on their way to a real queue.
//!
//! The client writes to a ring that no GPU reads. Ringing its doorbell runs the interceptors on
//! that thread, or on the handler thread when a GPU rings it. What they write goes to the real
//! queue while there is room, and otherwise waits in a backlog: blocking could deadlock a client
//! that has yet to release the packets ahead. The real queue's last slot is kept for a barrier,
//! whose completion restarts the backlog.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use std::sync::{Arc, Mutex};

use super::aql::AqlQueue;
use super::{Queue, Queues, SoftQueue};
use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::gpu::aql::{self, Packet};
use crate::memory::{Pool, PoolKind};
use crate::signal::{Backoff, Condition, OwnedSignal, Signal};
use crate::thunk::lock;

/// The value of the doorbell while no ring is waiting for the handler thread.
const QUIET: i64 = i64::MAX;

/// Takes packets and the index of the client's packet, and passes its own to [`write`].
pub type Interceptor = Arc<dyn Fn(&[Packet], u64) + Send + Sync>;

#[derive(Default)]
struct State {
    /// Packets that the client or a tool has vouched for, by putting them in its ring or writing them.
    backlog: VecDeque<Packet>,
    /// A barrier that will restart the backlog is on the real queue.
    awaiting_room: bool,
    closed: bool,
}

pub struct InterceptQueue {
    pub(super) real: Arc<AqlQueue>,
    front: SoftQueue,
    machine: Arc<Machine>,
    /// The last one sees the client's packets first.
    interceptors: Mutex<Vec<Interceptor>>,
    state: Mutex<State>,
    doorbell: OwnedSignal,
    /// Falls to zero when the real queue has room again.
    room: OwnedSignal,
}

/// One of the client's packets, on its way through the interceptors.
struct Passage<'a> {
    queue: &'a InterceptQueue,
    state: RefCell<&'a mut State>,
    remaining: Cell<&'a [Interceptor]>,
    index: u64,
}

thread_local! {
    /// The passage that this thread is in, since the writer that tools call takes no context.
    static PASSAGE: Cell<*const c_void> = const { Cell::new(std::ptr::null()) };
}

/// Forgets the passage, even if an interceptor panics.
struct LeavesPassage;

impl Drop for LeavesPassage {
    fn drop(&mut self) {
        PASSAGE.set(std::ptr::null());
    }
}

/// Hands packets from one interceptor to the next.
///
/// # Safety
/// The GPU must be allowed all that they have it do, and a marker's callback must be sound to call.
pub unsafe fn write(packets: &[Packet]) {
    // SAFETY: the pointer is set only while `pump` has a passage on this thread's stack.
    match unsafe { PASSAGE.get().cast::<Passage>().as_ref() } {
        // SAFETY: the caller's promise.
        Some(passage) => unsafe { passage.pass_on(packets) },
        None => log::error!("a tool wrote packets outside its interceptor, and they are dropped"),
    }
}

impl Passage<'_> {
    /// # Safety
    /// As for [`write`].
    unsafe fn pass_on(&self, packets: &[Packet]) {
        let remaining = self.remaining.get();
        if let Some((next, rest)) = remaining.split_last() {
            self.remaining.set(rest);
            next(packets, self.index);
            self.remaining.set(remaining);
        } else {
            let mut state = self.state.borrow_mut();
            state.backlog.extend(packets);
            self.queue.forward_backlog(&mut state);
        }
    }
}

impl InterceptQueue {
    pub fn add(&self, interceptor: Interceptor) {
        lock(&self.interceptors).push(interceptor);
    }

    /// Waits for a pass that is under way, and allows no more.
    pub(super) fn close(&self) {
        lock(&self.state).closed = true;
    }

    pub(super) fn is_passing_here(&self) -> bool {
        // SAFETY: as in `write`.
        let passage = unsafe { PASSAGE.get().cast::<Passage>().as_ref() };
        passage.is_some_and(|it| std::ptr::eq(it.queue, self))
    }

    fn rung_by_host(&self) {
        if PASSAGE.get().is_null() {
            self.pump(&mut lock(&self.state));
        } else {
            // An interceptor rang, and may hold this queue's lock.
            self.doorbell.update(|word| word.swap(0, SeqCst));
        }
    }

    /// Takes the client's packets for as long as the real queue keeps up.
    fn pump(&self, state: &mut State) {
        if state.closed {
            return;
        }
        let SoftQueue { descriptor, ring } = &self.front;
        let interceptors = lock(&self.interceptors).clone();
        // Marker callbacks are tools' code too, so the backlog is also forwarded within a passage.
        let mut passage = Passage {
            queue: self,
            state: RefCell::new(state),
            remaining: Cell::new(&[]),
            index: 0,
        };
        let run = |passage: &Passage, packets: &[Packet]| {
            PASSAGE.set(std::ptr::from_ref(passage).cast());
            let _leaving = LeavesPassage;
            // SAFETY: the packets are none, or the client's from its ring.
            unsafe { passage.pass_on(packets) };
        };
        run(&passage, &[]);
        passage.remaining.set(&interceptors);
        while passage.state.get_mut().backlog.is_empty() {
            passage.index = descriptor.read_index();
            let written = passage.index < descriptor.written();
            // SAFETY: this is the front queue's consumer, under its lock.
            let Some(packet) = written
                .then(|| unsafe { ring.take(passage.index) })
                .flatten()
            else {
                break;
            };
            run(&passage, &[packet]);
            // SAFETY: this is the front queue's consumer, and has passed the packet on.
            unsafe { descriptor.set_read_index(passage.index + 1) };
        }
    }

    fn forward_backlog(&self, state: &mut State) {
        let kit = self.real.kit();
        // SAFETY: each slot that is reserved is filled below, unless the GPU has stopped.
        let write_index = unsafe { kit.descriptor.write_index() };
        let free_at = |index: u64| {
            (kit.descriptor.read_index() + u64::from(kit.ring.packets)).saturating_sub(index)
        };
        let submit = |index: u64, packet: &Packet| {
            // SAFETY: it is our own barrier, or from the backlog.
            unsafe { kit.ring.publish(index, packet) };
            // SAFETY: destroying or inactivating the queue stops the forwarding first, under the lock of `state`.
            unsafe { kit.ring_doorbell(index) };
        };
        while let Some(packet) = state.backlog.front() {
            // A cooperative queue has other writers, so slots are reserved atomically.
            let reserve = |index| (free_at(index) > 1).then_some(index + 1);
            if is_marker(packet) {
                // SAFETY: it is from the backlog.
                unsafe { self.call_marker(packet, write_index.load(Acquire)) };
            } else if let Ok(index) = write_index.fetch_update(AcqRel, Acquire, reserve) {
                submit(index, packet);
            } else {
                break;
            }
            state.backlog.pop_front();
        }
        if !state.backlog.is_empty() && !std::mem::replace(&mut state.awaiting_room, true) {
            let (index, backoff) = (write_index.fetch_add(1, AcqRel), Backoff::start());
            // Firmware may report the previous barrier's slot free a little after completing it.
            while free_at(index) == 0 {
                if self
                    .machine
                    .gpu_at(self.real.agent())
                    .check_running()
                    .is_err()
                {
                    return;
                }
                backoff.pause();
            }
            submit(index, &aql::completion(self.room.address()));
        }
    }

    /// # Safety
    /// The marker's callback must be null, or sound to call.
    unsafe fn call_marker(&self, packet: &Packet, next_index: u64) {
        // SAFETY: any 64 bytes are a marker, and the caller vouches for its callback.
        unsafe {
            let marker = std::mem::transmute::<Packet, amd_aql_intercept_marker_t>(*packet);
            if let Some(callback) = marker.callback {
                callback(&marker, self.real.address() as *mut _, next_index);
            }
        }
    }
}

fn is_marker(packet: &Packet) -> bool {
    let [kind, _, format, _] = packet[0].to_le_bytes().map(u32::from);
    kind == HSA_PACKET_TYPE_VENDOR_SPECIFIC.0 && format == AMD_AQL_FORMAT_INTERCEPT_MARKER
}

impl Drop for InterceptQueue {
    fn drop(&mut self) {
        self.doorbell.redirect_stores(None);
        // A cooperative queue runs on for its other clients, and will yet complete the barrier.
        if lock(&self.state).awaiting_room && self.real.is_on_hardware() {
            std::mem::forget(self.room.keep());
        }
        // Their handlers find the queue gone, and leave.
        self.doorbell.store(0);
        self.room.store(0);
    }
}

impl Queues {
    /// Puts an intercept queue in front of the client's queue at `real`, and returns its address.
    pub fn intercept(&self, real: usize) -> Result<usize> {
        let (real, gpu) = self.aql(real)?;
        let (doorbell, room) = (
            self.signals.create_owned(QUIET, true)?,
            self.signals.create_owned(1, true)?,
        );
        let pool = Pool {
            owner: self.machine.nearest_cpu(gpu.agent),
            kind: PoolKind::Kernarg,
        };
        // SAFETY: the intercept queue owns both.
        let front = unsafe { self.new_soft(pool, real.kit().ring.packets, 0, 0, &doorbell) }?;
        // SAFETY: no GPU reads the front queue.
        unsafe { front.descriptor.impersonate(&real.kit().descriptor) };
        let queue = Arc::new(InterceptQueue {
            real,
            front,
            machine: self.machine.clone(),
            interceptors: Mutex::default(),
            state: Mutex::default(),
            doorbell,
            room,
        });
        let weak = Arc::downgrade(&queue);
        let rung = move || weak.upgrade().iter().for_each(|queue| queue.rung_by_host());
        queue.doorbell.redirect_stores(Some(Arc::new(rung)));
        self.pump_when(&queue, |queue| &queue.doorbell, QUIET, |_| {})?;
        self.pump_when(
            &queue,
            |queue| &queue.room,
            1,
            |state| state.awaiting_room = false,
        )?;
        Ok(self.publish(queue.front.descriptor.address(), Queue::Intercept(queue)))
    }

    /// Pumps on the handler thread whenever `signal` leaves its `resting` value.
    fn pump_when(
        &self,
        queue: &Arc<InterceptQueue>,
        signal: fn(&InterceptQueue) -> &Signal,
        resting: i64,
        note: fn(&mut State),
    ) -> Result<()> {
        let weak = Arc::downgrade(queue);
        let handler = move |_| {
            let Some(queue) = weak.upgrade() else {
                return false;
            };
            signal(&queue).update(|word| word.swap(resting, SeqCst));
            let mut state = lock(&queue.state);
            note(&mut state);
            queue.pump(&mut state);
            true
        };
        let changed = Condition {
            kind: HSA_SIGNAL_CONDITION_NE,
            operand: resting,
        };
        self.signals
            .watch(signal(queue), changed, Box::new(handler))
    }

    pub fn intercept_queue(&self, address: usize) -> Result<Arc<InterceptQueue>> {
        match self.get(address)? {
            Queue::Intercept(queue) => Ok(queue),
            _ => Err(HSA_STATUS_ERROR_INVALID_QUEUE),
        }
    }

    /// The address by which the client knows the real queue at `real`.
    pub fn client_address(&self, real: usize) -> usize {
        let in_front =
            |queue: &Queue| matches!(queue, Queue::Intercept(it) if it.real.address() == real);
        let mut fronts = self
            .clients
            .select(|address, queue| in_front(queue).then_some(address));
        fronts.pop().unwrap_or(real)
    }
}
