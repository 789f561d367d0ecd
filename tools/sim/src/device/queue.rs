//! A hardware queue: its doorbell, its ring, and the processor that reads it.

use super::bus::Bus;
use super::stream::Ring;
use super::{Progress, Step, Trouble, aql, pm4, sdma};
use crate::driver::{Backing, Device, FaultKind, Process};
use crate::uapi::kfd::{ContextSaveHeader, CreateQueue, UpdateQueue};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

/// What a doorbell holds once the device has taken its value.
const NOT_RUNG: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Aql,
    Pm4,
    Sdma { engine: u32 },
}

/// What reads one format of packets.
pub(super) trait Processor: Send {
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

pub struct Queue {
    pub(super) process: &'static Process,
    pub device: &'static Device,
    pub arguments: CreateQueue,
    pub format: Format,
    doorbells: Arc<Backing>,
    pub doorbell_id: u32,
    /// Whether the queue holds the GWS.
    pub cooperative: AtomicBool,
    suspended: AtomicBool,
    held_for_debugger: AtomicBool,
    /// What a debugger has yet to be told of.
    pub exceptions: AtomicU64,
    stopped: AtomicBool,
    running: Mutex<Option<Running>>,
}

impl Queue {
    pub fn start(
        process: &'static Process,
        device: &'static Device,
        arguments: CreateQueue,
        format: Format,
        doorbells: Arc<Backing>,
        doorbell_id: u32,
    ) -> Arc<Queue> {
        doorbells.slot(doorbell_id).store(NOT_RUNG, Relaxed);
        let running = Running {
            processor: match format {
                Format::Aql => Box::new(aql::Aql::default()),
                Format::Pm4 => Box::new(pm4::Pm4Queue::default()),
                Format::Sdma { .. } => Box::new(sdma::Sdma::default()),
            },
            bus: Bus::new(process, device),
            ring: Ring {
                base: arguments.ring_base_address,
                size: arguments.ring_size.into(),
            },
        };
        let queue = Arc::new(Queue {
            process,
            device,
            arguments,
            format,
            doorbells,
            doorbell_id,
            cooperative: AtomicBool::new(false),
            suspended: AtomicBool::new(arguments.queue_percentage & 0xff == 0),
            held_for_debugger: AtomicBool::new(false),
            exceptions: AtomicU64::new(crate::uapi::debug::QUEUE_NEW),
            stopped: AtomicBool::new(false),
            running: Mutex::new(Some(running)),
        });
        queue.trace_creation();
        queue.drive(|running| {
            running
                .processor
                .ring(&queue, &mut running.bus, None)
                .map(|()| Progress::Made)
        });
        process.scheduler.add(queue.clone());
        queue
    }

    pub fn update(&self, arguments: &UpdateQueue) {
        let suspend = arguments.queue_percentage & 0xff == 0 || arguments.ring_base_address == 0;
        self.trace("update", || {
            format!(
                "percentage={} priority={}",
                arguments.queue_percentage, arguments.queue_priority
            )
        });
        if let Some(running) = &mut *self.running.lock().unwrap() {
            running.ring = Ring {
                base: arguments.ring_base_address,
                size: arguments.ring_size.into(),
            };
        }
        self.suspended.store(suspend, Release);
        // This also waits out a step that began before the queue was suspended.
        self.drive(|running| {
            running
                .processor
                .ring(self, &mut running.bus, None)
                .map(|()| Progress::Made)
        });
        self.process.scheduler.wake();
    }

    /// Returns once nothing of this queue will touch memory again.
    pub fn stop(&self) {
        self.stopped.store(true, Release);
        self.process.scheduler.remove(self);
        let running = self.running.lock().unwrap().take();
        // This waits for the shader thread, which may be waiting for the lock.
        drop(running);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Acquire) || self.device.halted.load(Acquire)
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended.load(Acquire) || self.held_for_debugger.load(Acquire)
    }

    pub fn hold_for_debugger(&self, held: bool) {
        self.held_for_debugger.store(held, Release);
        drop(self.running.lock().unwrap());
        self.process.scheduler.wake();
    }

    pub fn is_suspended_compute(&self) -> bool {
        self.is_suspended() && !matches!(self.format, Format::Sdma { .. })
    }

    pub(super) fn step(self: &Arc<Self>) -> Progress {
        self.drive(
            |Running {
                 processor,
                 bus,
                 ring,
             }| {
                let doorbell = self.doorbells.slot(self.doorbell_id);
                if doorbell.load(Relaxed) != NOT_RUNG {
                    let value = doorbell.swap(NOT_RUNG, Acquire);
                    self.trace("doorbell", || format!("value={value:#x}"));
                    processor.ring(self, bus, Some(value))?;
                }
                processor.step(self, bus, *ring)
            },
        )
    }

    /// Steps until the queue has to wait.
    pub(super) fn settle(self: &Arc<Self>) {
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
        let id = self.arguments.queue_id;
        match work(live) {
            Ok(progress) => return progress,
            Err(Trouble::Fault(fault)) => {
                let context = format!(
                    "{}, in a packet or buffer of queue {id}",
                    explain(fault.kind)
                );
                self.process.memory_fault(self.device, fault, &context);
            }
            Err(Trouble::Hang(why)) => self
                .process
                .hang(self.device, &format!("queue {id}: {why}")),
            Err(Trouble::Halted) => {}
        }
        self.stopped.store(true, Release);
        Progress::Made
    }

    /// Writes a record about this queue.
    pub fn trace(&self, kind: &str, fields: impl FnOnce() -> String) {
        let (id, gpu) = (self.arguments.queue_id, self.device.index);
        self.process
            .log
            .trace(|| format!("{kind} queue={id} gpu={gpu} {}", fields()));
    }

    pub(super) fn at(&self, address: u64) -> String {
        self.process.annotate(self.device, address)
    }

    fn trace_creation(&self) {
        let arguments = &self.arguments;
        let common = || {
            format!(
                "type={} ring={} ring_size={:#x} read_pointer={} write_pointer={} percentage={} priority={}",
                arguments.queue_type,
                self.at(arguments.ring_base_address),
                arguments.ring_size,
                self.at(arguments.read_pointer_address),
                self.at(arguments.write_pointer_address),
                arguments.queue_percentage,
                arguments.queue_priority,
            )
        };
        match self.format {
            Format::Sdma { engine } => {
                self.trace("create.sdma", || format!("{} engine={engine}", common()))
            }
            _ => self.trace("create.compute", || {
                format!("{} {} {}", common(), self.context_save(), self.setup())
            }),
        }
    }

    fn context_save(&self) -> String {
        let arguments = &self.arguments;
        let mut bus = Bus::new(self.process, self.device);
        let header = |xcc: u32| {
            let address = arguments.ctx_save_restore_address
                + u64::from(xcc) * u64::from(arguments.ctx_save_restore_size);
            let header: ContextSaveHeader = bus.read(address).unwrap_or_default();
            let delivers = u8::from(header.err_payload_addr != 0 && header.err_event_id != 0);
            format!(
                "{:#x}/{:#x}/{delivers}",
                header.debug_offset, header.debug_size
            )
        };
        format!(
            "eop={} eop_size={:#x} context_save={} context_save_size={:#x} control_stack={:#x} headers={}",
            self.at(arguments.eop_buffer_address),
            arguments.eop_buffer_size,
            self.at(arguments.ctx_save_restore_address),
            arguments.ctx_save_restore_size,
            arguments.ctl_stack_size,
            (0..self.device.gpu.xccs)
                .map(header)
                .collect::<Vec<_>>()
                .join(","),
        )
    }

    /// The process's settings, which the scheduler loads along with the queue.
    fn setup(&self) -> String {
        let setup = *self.device.setup.lock().unwrap();
        let policy = setup.policy.map_or("unset".to_owned(), |policy| {
            format!(
                "{}/{}/{:#x}",
                policy.default_policy, policy.alternate_policy, policy.misc_process_flag
            )
        });
        let (tba, tma) = setup
            .trap_handler
            .map_or((0, 0), |handler| (handler.tba, handler.tma));
        let scratch_base = if setup.scratch_base == 0 {
            "unset"
        } else {
            "set"
        };
        format!(
            "policy={policy} trap_handler={} trap_memory={} scratch_base={scratch_base}",
            self.at(tba),
            self.at(tma)
        )
    }
}

pub(super) fn explain(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::NotPresent => "not mapped to this GPU",
        FaultKind::ReadOnly => "read-only",
        FaultKind::NoExecute => "not executable",
    }
}
