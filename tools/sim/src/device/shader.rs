//! Runs a queue's kernels in the wave interpreter, on a thread of their own.

use super::bus::Bus;
use super::queue::explain;
use super::stream::hex;
use super::{Queue, Trouble, bits, scheduler};
use crate::driver::{Backing, Fault, FaultKind};
use crate::host;
use crate::uapi::kfd::exception;
use kfdsim_wave::{
    Access, Cause, Dispatch, FetchError, Interrupt, Machine, Mapping, Sample, Stop, TrapHandler,
};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub struct ShaderThread {
    /// Both are `None` only during `drop`.
    work: Option<Sender<Dispatch>>,
    thread: Option<JoinHandle<()>>,
    outcomes: Receiver<Result<(), Trouble>>,
}

impl ShaderThread {
    pub fn start(queue: Arc<Queue>) -> ShaderThread {
        let (work, dispatches) = channel();
        let (finished, outcomes) = channel();
        let thread = scheduler::spawn("kfdsim-shader", move || {
            let await_dispatch = |_| {
                queue.process.scheduler.expect_work();
                dispatches.recv()
            };
            let mut next = dispatches.recv();
            while let Ok(dispatch) = next
                && finished.send(run(&queue, &dispatch)).is_ok()
            {
                // Going on from here saves two switches of thread between one kernel and the next.
                queue.settle();
                next = dispatches.try_recv().or_else(await_dispatch);
            }
        });
        ShaderThread {
            work: Some(work),
            thread: Some(thread),
            outcomes,
        }
    }

    pub fn submit(&self, dispatch: Dispatch) {
        if let Some(work) = &self.work {
            work.send(dispatch)
                .expect("the shader thread outlives its sender");
        }
    }

    pub fn outcome(&self) -> Option<Result<(), Trouble>> {
        self.outcomes.try_recv().ok()
    }
}

impl Drop for ShaderThread {
    /// The queue has been stopped, so a running kernel ends at its next poll.
    fn drop(&mut self) {
        self.work = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// The GPU as one dispatch sees it.
struct Surroundings<'a> {
    queue: &'a Queue,
    code: Mutex<Bus>,
    /// Every backing that the interpreter has been given, by offset, so that none is unmapped under it.
    held: Mutex<BTreeMap<u64, Arc<Backing>>>,
    /// The kinds of memory reached, for the trace.
    touched: Mutex<BTreeSet<String>>,
    raised_exception: AtomicBool,
}

// SAFETY: `held` keeps the simulator's own mappings until the dispatch ends. The process's own pages
// are checked when translated, and the epoch changes before the process unmaps them.
unsafe impl Machine for Surroundings<'_> {
    fn translate(&self, address: u64, access: Access) -> Option<Mapping> {
        let Queue {
            process, device, ..
        } = self.queue;
        let region = process.translate(device, address, access).ok()?;
        if let Some(backing) = region.backing {
            self.held.lock().unwrap().insert(backing.offset, backing);
        }
        if process.log.is_tracing() {
            let verb = if access == Access::Write {
                "write"
            } else {
                "read"
            };
            self.touched.lock().unwrap().insert(format!(
                "access={verb} memory=<{}>",
                process.memory_kind(device, address)
            ));
        }
        Some(Mapping {
            start: region.range.start,
            len: region.range.end - region.range.start,
            host: region.host as *mut u8,
        })
    }

    fn mapping_epoch(&self) -> u64 {
        self.queue.process.mapping_epoch.load(Acquire)
    }

    fn fetch(&self, address: u64) -> Result<u32, FetchError> {
        let word = self
            .code
            .lock()
            .unwrap()
            .atomic32(address, Access::Execute)
            .or(Err(FetchError::Fault))?
            .load(Relaxed);
        if self.queue.device.code.agrees(address, word) {
            Ok(word)
        } else {
            Err(FetchError::Stale)
        }
    }

    fn interrupt(&self, Interrupt { data, privileged }: Interrupt) {
        let queue = self.queue;
        queue.trace("wave.interrupt", || {
            format!("data={data:#x} privileged={}", u8::from(privileged))
        });
        let (doorbell, exceptions) = (bits(data, 0, 10), bits(data, 10, 9));
        if privileged {
            // A legacy handler writes the queue's signal itself, and sends that signal's event id.
            self.raised_exception.store(exceptions == 0, Relaxed);
            if exceptions != 0 && doorbell == queue.doorbell_id && self.raise(exceptions.into()) {
                return;
            }
        }
        queue.process.interrupt(bits(data, 0, 24));
    }

    fn clock(&self) -> u64 {
        host::gpu_clock(self.queue.device.index)
    }

    fn sample(&self, instructions: u32, trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        self.queue.device.sample(instructions, trap)
    }

    fn poll(&self, idle: bool) -> bool {
        if idle {
            thread::sleep(Duration::from_micros(20));
        }
        while self.queue.is_suspended() && !self.queue.is_stopped() {
            thread::sleep(Duration::from_micros(500));
        }
        !self.queue.is_stopped()
    }
}

impl Surroundings<'_> {
    fn raise(&self, exceptions: u64) -> bool {
        let queue = self.queue;
        queue.trace("exception", || format!("bits={exceptions:#x}"));
        let delivered = queue
            .process
            .queue_exception(queue.arguments.ctx_save_restore_address, exceptions);
        self.raised_exception.fetch_or(delivered, Relaxed);
        delivered
    }

    fn explain_stop(&self, stop: &Stop) -> Trouble {
        let queue = self.queue;
        let Queue {
            process, device, ..
        } = queue;
        let place = format!(
            "at pc {:#x} in workgroup {:?} of queue {}",
            stop.pc, stop.group, queue.arguments.queue_id
        );
        match stop.cause {
            Cause::Cancelled => {}
            Cause::MemoryFault { address, access } => {
                let kind = process
                    .translate(device, address, access)
                    .err()
                    .map_or(FaultKind::NotPresent, |fault| fault.kind);
                process.memory_fault(
                    device,
                    Fault {
                        address,
                        access,
                        kind,
                    },
                    &format!("{}, {place}", explain(kind)),
                );
            }
            Cause::StaleCode { address } => {
                let fault = Fault {
                    address,
                    access: Access::Execute,
                    kind: FaultKind::NoExecute,
                };
                process.memory_fault(
                    device,
                    fault,
                    &format!("changed since the last instruction-cache invalidation, {place}"),
                );
            }
            Cause::Halted { ttmps } => {
                queue.trace("wave.halt", || format!("ttmps={}", hex(&ttmps)));
                if !self.raised_exception.load(Relaxed) {
                    return Trouble::Hang(format!("{stop}, and no exception reached the runtime"));
                }
            }
            Cause::UnknownInstruction { .. } => {
                process
                    .log
                    .report(&format!("GPU {}: {} {place}", device.index, stop.cause));
                if !self.raise(1 << (exception::WAVE_ILLEGAL_INSTRUCTION - 1)) {
                    return Trouble::Hang("the wave cannot go on".into());
                }
            }
            _ => return Trouble::Hang(stop.to_string()),
        }
        Trouble::Halted
    }
}

fn run(queue: &Queue, dispatch: &Dispatch) -> Result<(), Trouble> {
    let surroundings = Surroundings {
        queue,
        code: Mutex::new(Bus::new(queue.process, queue.device)),
        held: Mutex::default(),
        touched: Mutex::default(),
        raised_exception: AtomicBool::new(false),
    };
    let outcome = kfdsim_wave::run(&surroundings, dispatch);
    for fields in surroundings.touched.lock().unwrap().iter() {
        queue.trace("wave.touch", || fields.clone());
    }
    outcome.map_err(|stop| surroundings.explain_stop(&stop))
}
