//! A hardware queue: its doorbell, its ring, and the processor that reads it.

use crate::bus::Bus;
use crate::context::Context;
use crate::stream::Ring;
use crate::{
    Auditor, Fault, Interrupt, Model, Note, Port, Progress, Scheduler, Step, Trouble, aql, pm4,
    sdma,
};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

/// What a doorbell holds once the device has taken its value.
const NOT_RUNG: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Aql,
    Pm4,
    Sdma { engine: u32 },
}

/// What reads one format of packets.
pub(crate) trait Processor: Send {
    /// Takes a value written to the doorbell, or `None` when the scheduler maps the queue and reads
    /// the write pointer from memory.
    fn ring(&mut self, queue: &Queue, bus: &mut Bus, doorbell: Option<u64>) -> Result<(), Trouble>;

    /// Does a bounded amount of work.
    fn step(&mut self, queue: &Arc<Queue>, bus: &mut Bus, ring: Ring) -> Step;
}

struct Running {
    processor: Box<dyn Processor>,
    bus: Bus,
    ring: Ring,
}

/// What a queue is given when it is made.
#[derive(Clone, Copy)]
pub struct QueueSetup {
    /// What messages call the queue.
    pub id: u32,
    pub model: Model,
    pub format: Format,
    pub ring: Ring,
    /// The addresses of the two pointers.
    pub read_pointer: u64,
    pub write_pointer: u64,
    pub doorbell_id: u32,
    /// The bases of the windows through which flat addresses reach LDS and scratch.
    pub lds_aperture: u64,
    pub scratch_aperture: u64,
}

pub struct Queue {
    pub(crate) port: Arc<dyn Port>,
    pub(crate) auditor: Option<Box<dyn Auditor>>,
    pub(crate) scheduler: &'static Scheduler,
    pub setup: QueueSetup,
    /// Whether the queue holds the GWS.
    pub cooperative: AtomicBool,
    suspended: AtomicBool,
    held_for_debugger: AtomicBool,
    stopped: AtomicBool,
    /// The threads that are running waves of this queue, and have not paused.
    wave_threads: AtomicUsize,
    pub(crate) context: Context,
    running: Mutex<Option<Running>>,
}

impl Queue {
    pub fn start(
        scheduler: &'static Scheduler,
        port: Arc<dyn Port>,
        setup: QueueSetup,
        suspended: bool,
    ) -> Arc<Queue> {
        port.doorbell().store(NOT_RUNG, Relaxed);
        let running = Running {
            processor: match setup.format {
                Format::Aql => Box::new(aql::Aql::default()),
                Format::Pm4 => Box::new(pm4::Pm4Queue::default()),
                Format::Sdma { .. } => Box::new(sdma::Sdma::default()),
            },
            bus: Bus::new(port.clone()),
            ring: setup.ring,
        };
        let queue = Arc::new(Queue {
            auditor: port.clone().auditor(&setup),
            port,
            scheduler,
            setup,
            cooperative: AtomicBool::new(false),
            suspended: AtomicBool::new(suspended),
            held_for_debugger: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            wave_threads: AtomicUsize::new(0),
            context: Context::default(),
            running: Mutex::new(Some(running)),
        });
        queue.read_write_pointer();
        scheduler.add(queue.clone());
        queue
    }

    pub fn update(&self, ring: Ring, suspended: bool) {
        if let Some(running) = &mut *self.running.lock().unwrap() {
            running.ring = ring;
        }
        self.suspended.store(suspended, Release);
        // This also waits out a step that began before the queue was suspended.
        self.read_write_pointer();
        self.scheduler.wake();
    }

    /// Returns once no packet is being processed.
    pub(crate) fn suspend_packets(&self) {
        self.suspended.store(true, Release);
        drop(self.running.lock().unwrap());
    }

    /// Suspends the queue, and returns once neither its packets nor its waves touch memory. The
    /// waves only pause.
    pub fn preempt(&self) {
        self.suspend_packets();
        fence(SeqCst);
        while self.wave_threads.load(Acquire) != 0 {
            sleep(Duration::from_micros(50));
        }
    }

    pub fn resume(&self) {
        self.suspended.store(false, Release);
        self.scheduler.wake();
    }

    /// Counts this thread as running waves, once the queue is not suspended or they are to be saved.
    pub(crate) fn enter_waves(&self) {
        loop {
            self.wave_threads.fetch_add(1, Relaxed);
            // With the fence in `preempt`, one of the two sees what the other wrote.
            fence(SeqCst);
            if !self.is_suspended() || self.is_stopped() || self.context.wants_save() {
                return;
            }
            self.leave_waves();
            sleep(Duration::from_micros(500));
        }
    }

    pub(crate) fn leave_waves(&self) {
        self.wave_threads.fetch_sub(1, Release);
    }

    fn read_write_pointer(&self) {
        self.drive(|running| {
            running
                .processor
                .ring(self, &mut running.bus, None)
                .map(|()| Progress::Made)
        });
    }

    /// Returns once nothing of this queue will touch memory again.
    pub fn stop(&self) {
        self.stopped.store(true, Release);
        self.context.wake();
        self.scheduler.remove(self);
        let running = self.running.lock().unwrap().take();
        // This waits for the shader thread, which may be waiting for the lock.
        if let Some(running) = running {
            drop(running);
            self.note(|| Note::Stopped);
        }
    }

    /// The value in a doorbell that its queue has yet to take.
    pub fn untaken(doorbell: &AtomicU64) -> Option<u64> {
        Some(doorbell.load(Acquire)).filter(|&value| value != NOT_RUNG)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Acquire) || self.port.is_halted()
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.suspended.load(Acquire) || self.held_for_debugger.load(Acquire)
    }

    pub fn hold_for_debugger(&self, held: bool) {
        self.held_for_debugger.store(held, Release);
        drop(self.running.lock().unwrap());
        self.scheduler.wake();
    }

    pub fn is_suspended_compute(&self) -> bool {
        self.is_suspended() && !matches!(self.setup.format, Format::Sdma { .. })
    }

    pub(crate) fn step(self: &Arc<Self>) -> Progress {
        self.drive(
            |Running {
                 processor,
                 bus,
                 ring,
             }| {
                let doorbell = self.port.doorbell();
                if let Some(rung) = Self::untaken(doorbell) {
                    self.note(|| Note::Rung(rung));
                    let value = doorbell.swap(NOT_RUNG, Acquire);
                    self.note(|| Note::Rung(value));
                    self.trace("doorbell", || format!("value={value:#x}"));
                    processor.ring(self, bus, Some(value))?;
                }
                processor.step(self, bus, *ring)
            },
        )
    }

    /// Steps until the queue has to wait.
    pub fn settle(self: &Arc<Self>) {
        while self.step() == Progress::Made {}
    }

    /// Runs `work` if the queue is live, and halts the queue if it meets trouble.
    fn drive(&self, work: impl FnOnce(&mut Running) -> Step) -> Progress {
        let mut running = self.running.lock().unwrap();
        let Some(live) = running
            .as_mut()
            .filter(|_| !self.is_stopped() && !self.is_suspended())
        else {
            return Progress::Waiting;
        };
        live.bus.refresh();
        let id = self.setup.id;
        match work(live) {
            Ok(progress) => return progress,
            Err(Trouble::Fault(fault)) => self.fail(fault, "a packet or buffer"),
            Err(Trouble::Hang(why)) => {
                self.port
                    .interrupt(Interrupt::Hang(&format!("queue {id}: {why}")));
            }
            Err(Trouble::Halted) => {}
        }
        self.stopped.store(true, Release);
        Progress::Made
    }

    /// Halts the queue on a fault in this `part` of it.
    pub fn fail(&self, fault: Fault, part: &str) {
        let (why, id) = (fault.kind.explain(), self.setup.id);
        let context = format!("{why}, in {part} of queue {id}");
        self.port.interrupt(Interrupt::Fault(fault, &context));
        self.stopped.store(true, Release);
        self.context.wake();
    }

    /// Sends the interrupt that a packet asks for.
    pub(crate) fn notify(&self, number: u32) {
        self.port.interrupt(Interrupt::Packet(number));
    }

    /// Writes a record about this queue.
    pub fn trace(&self, kind: &str, fields: impl FnOnce() -> String) {
        if self.port.is_tracing() {
            self.port.trace(kind, &fields());
        }
    }

    pub(crate) fn at(&self, address: u64) -> String {
        self.port.annotate(address)
    }
}
