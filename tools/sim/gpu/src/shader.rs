//! Runs a queue's kernels in the wave interpreter, on a thread of their own.

use crate::bus::Bus;
use crate::stream::hex;
use crate::{Fault, FaultKind, Interrupt, KernelAudit, Pages, Queue, Trouble, exception};
use kfdsim_wave::{
    Access, Cause, Checkpoint, Dispatch, Event, FetchError, Machine, Mapping, Path, Sample,
    SaveSetup, Site, Stop, Touch, TrapHandler, Watcher,
};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub struct ShaderThread {
    /// Both are `None` only during `drop`.
    work: Option<Sender<(Dispatch, Option<SaveSetup>)>>,
    thread: Option<JoinHandle<()>>,
    outcomes: Receiver<Result<(), Trouble>>,
}

impl ShaderThread {
    pub fn start(queue: Arc<Queue>) -> ShaderThread {
        let (work, dispatches) = channel();
        let (finished, outcomes) = channel();
        let thread = queue.scheduler.spawn("kfdsim-shader", move || {
            let await_dispatch = |_| {
                queue.scheduler.expect_work();
                dispatches.recv()
            };
            let mut next = dispatches.recv();
            while let Ok((dispatch, setup)) = next
                && finished.send(run(&queue, &dispatch, setup)).is_ok()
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

    pub fn submit(&self, queue: &Queue, dispatch: Dispatch) {
        if let Some(work) = &self.work {
            work.send((dispatch, queue.context.begin_kernel()))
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

/// The GPU as one dispatch sees it, until it ends or is saved.
struct Surroundings<'a> {
    queue: &'a Queue,
    entry: u64,
    /// When it started, and how long it may run.
    time_limit: Option<(Instant, Duration)>,
    audit: Option<&'a dyn KernelAudit>,
    code: Mutex<(Bus, Option<Box<dyn Watcher + Send + 'a>>)>,
    /// All pages that the interpreter has been given, by identity, so that none is unmapped under it.
    held: Mutex<BTreeMap<usize, Arc<dyn Pages>>>,
    /// The kinds of memory reached, for the trace.
    touched: Mutex<BTreeSet<String>>,
    raised_exception: AtomicBool,
    has_faulted: AtomicBool,
}

// SAFETY: `held` keeps each region's pages until the dispatch ends, and `Memory` promises the rest.
unsafe impl Machine for Surroundings<'_> {
    fn translate(&self, address: u64, access: Access) -> Option<Mapping> {
        let port = &self.queue.port;
        let region = loop {
            match port.translate(address, access) {
                Ok(region) => break region,
                // The driver cannot mend a fault while it waits for a save.
                Err(fault) if !self.wants_save() && port.retries(fault) && self.poll(true) => {}
                Err(_) => return None,
            }
        };
        if let Some(pages) = region.pages {
            let identity = Arc::as_ptr(&pages).addr();
            self.held.lock().unwrap().insert(identity, pages);
        }
        if port.is_tracing() {
            let verb = if access == Access::Write {
                "write"
            } else {
                "read"
            };
            self.touched
                .lock()
                .unwrap()
                .insert(format!("access={verb} memory=<{}>", port.kind(address)));
        }
        Some(Mapping {
            start: region.range.start,
            len: region.range.end - region.range.start,
            host: region.host as *mut u8,
        })
    }

    fn mapping_epoch(&self) -> u64 {
        self.queue.port.epoch()
    }

    fn fetch(&self, address: u64) -> Result<u32, FetchError> {
        let (bus, watcher) = &mut *self.code.lock().unwrap();
        let word = bus
            .atomic32(address, Access::Execute)
            .or(Err(FetchError::Fault))?
            .load(Relaxed);
        if let Some(watcher) = watcher {
            let site = Site {
                pc: address,
                ..Site::default()
            };
            watcher.see(
                &site,
                Event::Touch(&Touch::uniform(Path::Fetch, &address, 4)),
            );
        }
        if self.queue.port.code().agrees(address, word) {
            Ok(word)
        } else {
            Err(FetchError::Stale)
        }
    }

    fn interrupt(&self, kfdsim_wave::Interrupt { data, privileged }: kfdsim_wave::Interrupt) {
        let queue = self.queue;
        queue.trace("wave.interrupt", || {
            format!("data={data:#x} privileged={}", u8::from(privileged))
        });
        let raised = queue.port.interrupt(Interrupt::Wave { data, privileged });
        if privileged {
            self.raised_exception.store(raised, Relaxed);
        }
    }

    fn clock(&self) -> u64 {
        self.queue.port.clock()
    }

    fn sample(&self, instructions: u32, trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        self.queue.port.sample(instructions, trap)
    }

    fn watcher(&self) -> Option<Box<dyn Watcher + '_>> {
        Some(self.audit?.watcher())
    }

    fn wants_save(&self) -> bool {
        self.queue.context.wants_save()
    }

    fn note_halt(&self, ttmps: &[u32; 16]) {
        self.queue
            .trace("wave.halt", || format!("ttmps={}", hex(ttmps)));
    }

    /// The driver is told only of the first.
    fn note_fault(&self, stop: &Stop) {
        if !self.has_faulted.swap(true, Relaxed) {
            self.explain_stop(stop);
        }
    }

    fn enter(&self) {
        self.queue.enter_waves();
    }

    fn leave(&self) {
        self.queue.leave_waves();
    }

    fn poll(&self, idle: bool) -> bool {
        if idle {
            thread::sleep(Duration::from_micros(20));
        }
        if self.queue.is_suspended() {
            self.leave();
            self.enter();
        }
        !self.queue.is_stopped() && self.exceeded_limit().is_none()
    }
}

impl Surroundings<'_> {
    fn exceeded_limit(&self) -> Option<Duration> {
        let (start, limit) = self.time_limit?;
        (start.elapsed() > limit).then_some(limit)
    }

    fn explain_stop(&self, stop: &Stop) -> Trouble {
        let queue = self.queue;
        let port = &queue.port;
        let is_mistake = !queue.is_stopped() && !matches!(stop.cause, Cause::Halted { .. });
        let code = is_mistake
            .then(|| port.describe_code(self.entry, stop.pc))
            .flatten();
        let code = code.map_or(String::new(), |code| format!(", in {code}"));
        let place = format!(
            "at pc {:#x} in workgroup {:?} of queue {}{code}",
            stop.pc, stop.group, queue.setup.id
        );
        match stop.cause {
            Cause::Cancelled if let Some(limit) = self.exceeded_limit().filter(|_| is_mistake) => {
                return Trouble::Hang(format!("the time limit of {limit:?} ran out {place}"));
            }
            Cause::Cancelled => {}
            // The wave was waiting to try again.
            Cause::MemoryFault { .. } if queue.is_stopped() => {}
            Cause::MemoryFault { address, access } => {
                let fault = port.translate(address, access).err().unwrap_or(Fault {
                    address,
                    access,
                    kind: FaultKind::NotPresent,
                });
                let context = format!("{}, {place}", fault.kind.explain());
                port.interrupt(Interrupt::Fault(fault, &context));
            }
            Cause::SaveAreaFull { address } => {
                let fault = Fault {
                    address,
                    access: Access::Write,
                    kind: FaultKind::NotPresent,
                };
                let context = format!("past the end of the context-save area, {place}");
                port.interrupt(Interrupt::Fault(fault, &context));
            }
            Cause::StaleCode { address } => {
                let fault = Fault {
                    address,
                    access: Access::Execute,
                    kind: FaultKind::NoExecute,
                };
                let context =
                    format!("changed since the last instruction-cache invalidation, {place}");
                port.interrupt(Interrupt::Fault(fault, &context));
            }
            Cause::Halted { ttmps } => {
                self.note_halt(&ttmps);
                if !self.raised_exception.load(Relaxed) {
                    return Trouble::Hang(format!("{stop}, and no exception reached the runtime"));
                }
            }
            Cause::UnknownInstruction { .. } => {
                port.report(&format!("met an {} {place}", stop.cause));
                if !port.interrupt(Interrupt::Exception(exception::ILLEGAL_INSTRUCTION)) {
                    return Trouble::Hang("the wave cannot go on".into());
                }
            }
            _ => return Trouble::Hang(format!("{stop}{code}")),
        }
        Trouble::Halted
    }
}

fn run(queue: &Queue, dispatch: &Dispatch, setup: Option<SaveSetup>) -> Result<(), Trouble> {
    let Some(setup) = setup else {
        return interpret(queue, dispatch, |machine| {
            kfdsim_wave::run(machine, dispatch)
        });
    };
    let outcome = run_between_saves(queue, dispatch, setup);
    queue.context.end_kernel();
    outcome
}

fn run_between_saves(
    queue: &Queue,
    dispatch: &Dispatch,
    mut setup: SaveSetup,
) -> Result<(), Trouble> {
    let mut from = Checkpoint::default();
    while let Some(saved) = interpret(queue, dispatch, |machine| {
        kfdsim_wave::run_until_saved(machine, dispatch, &setup, from)
    })? {
        from = saved;
        queue.trace("wave.save", || {
            let bytes: u64 = from.stacks.iter().map(|stack| stack.wave_bytes).sum();
            format!("bytes={bytes:#x}")
        });
        (setup, from.stacks) = queue.await_relaunch(from.stacks).ok_or(Trouble::Halted)?;
    }
    Ok(())
}

fn interpret<T>(
    queue: &Queue,
    dispatch: &Dispatch,
    work: impl FnOnce(&dyn Machine) -> Result<T, Stop>,
) -> Result<T, Trouble> {
    let audit = queue.auditor.as_ref().map(|it| it.launch(dispatch));
    let audit = audit.as_deref();
    let surroundings = Surroundings {
        queue,
        entry: dispatch.entry(),
        time_limit: queue
            .port
            .kernel_time_limit()
            .map(|limit| (Instant::now(), limit)),
        audit,
        code: Mutex::new((Bus::new(queue.port.clone()), audit.map(|it| it.watcher()))),
        held: Mutex::default(),
        touched: Mutex::default(),
        raised_exception: AtomicBool::new(false),
        has_faulted: AtomicBool::new(false),
    };
    let outcome = work(&surroundings);
    for fields in surroundings.touched.lock().unwrap().iter() {
        queue.trace("wave.touch", || fields.clone());
    }
    outcome.map_err(|stop| surroundings.explain_stop(&stop))
}
