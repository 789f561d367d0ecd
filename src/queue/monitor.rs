//! The thread that answers firmware's requests and delivers errors.
//!
//! It is apart from the thread for signal handlers, so that a handler which waits for a GPU cannot
//! hold up the scratch that the GPU needs, or the news that it has faulted.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::aql::AqlQueue;
use super::scratch::{FINISHED_WITH_SCRATCH, NEEDS_WAVE32, NEEDS_WAVE64};
use super::{LiveQueue, Queues};
use crate::abi::*;
use crate::error::Result;
use crate::logging::print_verbatim;
use crate::thunk::uapi::kfd::exception;
use crate::thunk::{Event, EventList, lock};
use crate::worker::Worker;

/// Each exception's code, its bit in the request signal on kernels without codes, and its status.
const ERRORS: [(u32, i64, hsa_status_t); 13] = [
    (exception::WAVE_ABORT, 1 << 31, HSA_STATUS_ERROR_EXCEPTION),
    (exception::WAVE_TRAP, 0, HSA_STATUS_ERROR_EXCEPTION),
    (exception::WAVE_MATH_ERROR, 0, HSA_STATUS_ERROR_EXCEPTION),
    (
        exception::WAVE_ILLEGAL_INSTRUCTION,
        1 << 30,
        HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION,
    ),
    (
        exception::WAVE_MEMORY_VIOLATION,
        0,
        HSA_STATUS_ERROR_MEMORY_FAULT,
    ),
    (
        exception::WAVE_APERTURE_VIOLATION,
        1 << 29,
        HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION,
    ),
    (
        exception::PACKET_DIM_INVALID,
        1 << 1,
        HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
    ),
    (
        exception::PACKET_GROUP_SEGMENT_SIZE_INVALID,
        1 << 2,
        HSA_STATUS_ERROR_INVALID_ALLOCATION,
    ),
    (
        exception::PACKET_CODE_INVALID,
        1 << 3,
        HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
    ),
    (
        exception::PACKET_UNSUPPORTED,
        1 << 5,
        HSA_STATUS_ERROR_INVALID_PACKET_FORMAT,
    ),
    (
        exception::PACKET_WORK_GROUP_SIZE_INVALID,
        1 << 6,
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
    ),
    (
        exception::PACKET_REGISTER_INVALID,
        1 << 7,
        HSA_STATUS_ERROR_OUT_OF_REGISTERS,
    ),
    (
        exception::PACKET_VENDOR_UNSUPPORTED,
        1 << 8,
        HSA_STATUS_ERROR_INVALID_PACKET_FORMAT,
    ),
];

pub(super) struct Monitor {
    /// Every queue reports through this one event.
    pub queue_event: Event,
    memory_fault: Event,
    gpu_reset: Event,
    stopping: AtomicBool,
    /// Held while a queue is looked at, and so while its callback runs.
    attending: Mutex<()>,
    thread: Mutex<Option<Worker>>,
}

impl Queues {
    /// Starts the thread if need be. A GPU's fault is lost unless this comes before its first queue.
    pub(super) fn monitor(&self) -> Result<&Arc<Monitor>> {
        self.monitor.get_or_try_init(|| {
            let driver = self.machine.driver;
            let device = self
                .machine
                .first_device()
                .ok_or(HSA_STATUS_ERROR_INVALID_AGENT)?;
            let monitor = Arc::new(Monitor {
                queue_event: Event::signal(driver, device)?,
                memory_fault: Event::memory_fault(driver)?,
                gpu_reset: Event::gpu_reset(driver)?,
                stopping: false.into(),
                attending: Mutex::default(),
                thread: Mutex::default(),
            });
            let (queues, shared) = (
                self.this
                    .upgrade()
                    .ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?,
                monitor.clone(),
            );
            // The monitor sleeps in the driver, where no other process can wake it, so another thread listens.
            let listener = self.listen_for_ps();
            let thread = Worker::spawn("rocr-monitor", &self.machine.config, move || {
                queues.run_monitor(&shared);
                drop(listener);
            })?;
            *lock(&monitor.thread) = Some(thread);
            Ok(monitor)
        })
    }

    fn run_monitor(&self, monitor: &Monitor) {
        let mut events = EventList::default();
        loop {
            events.clear();
            for event in [
                &monitor.queue_event,
                &monitor.memory_fault,
                &monitor.gpu_reset,
            ] {
                events.push(event, event.age());
            }
            if monitor.stopping.load(Acquire) {
                return;
            }
            for queue in self.monitored_queues() {
                let _attending = lock(&monitor.attending);
                // SAFETY: it is one of these queues.
                if let Err(status) = unsafe { self.attend(&queue) } {
                    // SAFETY: it has just failed, and `attending` is held.
                    unsafe { self.report(&queue, status) };
                }
            }
            if let Err(error) = events.sleep(None) {
                log::debug!("{error}");
                std::thread::sleep(Duration::from_millis(10));
            }
            if let Some(fault) = events.memory_fault() {
                // SAFETY: it is the kernel's report.
                unsafe { self.faults.memory_fault(&fault, self) };
            }
            if let Some(reset) = events.gpu_reset() {
                // SAFETY: it is the kernel's report.
                unsafe { self.faults.gpu_reset(&reset, self) };
            }
        }
    }

    /// Does what the queue has asked for. An error stops the queue, and is returned only once.
    ///
    /// # Safety
    /// The queue must be one of these.
    unsafe fn attend(&self, queue: &AqlQueue) -> Result<()> {
        let trapped = self.take_trap_message(queue);
        if queue.kit().request() | queue.kit().exceptions.load() | trapped == 0 {
            return Ok(());
        }
        // SAFETY: the scratch changes only as firmware asks.
        let mut state = unsafe { queue.state() };
        if state.hardware().is_none() || state.failed {
            return Ok(());
        }
        let (request, exceptions) = (
            queue.kit().request(),
            queue.kit().exceptions.load() | trapped,
        );
        let status_of = |matches: &dyn Fn(u32, i64) -> bool| {
            ERRORS
                .iter()
                .find(|(code, bit, _)| matches(*code, *bit))
                .map_or(HSA_STATUS_ERROR, |error| error.2)
        };
        let result = match request {
            _ if exceptions != 0 => Err(status_of(&|code, _| exceptions >> (code - 1) & 1 == 1)),
            0 => Ok(()),
            FINISHED_WITH_SCRATCH => {
                // SAFETY: the state is the queue's, and firmware has said so.
                unsafe { self.end_single_use(queue, &mut state) };
                Ok(())
            }
            _ if request & (NEEDS_WAVE64 | NEEDS_WAVE32) != 0 => {
                // SAFETY: the state is the queue's, and the request is firmware's.
                unsafe { self.serve_scratch(queue, &mut state, request) }
            }
            // The same error is about to come with its code.
            _ if self.machine.driver.has_queue_exceptions() => {
                // SAFETY: the scratch stays as it is.
                unsafe { queue.kit().end_request() };
                Ok(())
            }
            _ => Err(status_of(&|_, bit| request & bit != 0)),
        };
        state.failed = result.is_err();
        match result {
            // The kernel has stopped the queue, and the fault's own event tells more.
            Err(HSA_STATUS_ERROR_MEMORY_FAULT) => return Ok(()),
            Err(_) => {
                if let Some(Err(error)) = state
                    .hardware()
                    .map(|hardware| hardware.update(false, state.priority))
                {
                    log::info!("{error}");
                }
            }
            Ok(()) => {}
        }
        result
    }

    /// # Safety
    /// The queue must have just failed, and the monitor's `attending` be held, which its destruction waits for.
    unsafe fn report(&self, queue: &AqlQueue, status: hsa_status_t) {
        if self.machine.config.queue_fault_message {
            self.log_kernels_of(queue, None);
        }
        if queue.kit().exceptions.load() != 0 {
            self.dump_core(self.machine.gpu_at(queue.agent()));
        }
        if let Some(callback) = &queue.callback {
            // SAFETY: the caller's promise, and the callback is this queue's.
            return unsafe { callback.call(status, LiveQueue::of(&queue.kit().descriptor)) };
        }
        // SAFETY: the caller's promise.
        if !unsafe { self.tell_sharers(queue, status) } && self.machine.config.queue_fault_message {
            let description = crate::status::describe(status)
                .unwrap_or_default()
                .to_string_lossy();
            print_verbatim(format_args!(
                "Queue at {:#x} inactivated due to async error:\n\t{description}",
                queue.address()
            ));
            std::process::abort();
        }
    }

    /// Has the requests that waited for scratch looked at again.
    pub(super) fn retry_waiting_requests(&self) {
        if let Some(monitor) = self
            .monitor
            .get()
            .filter(|_| self.scratch_awaited.swap(false, Relaxed))
        {
            monitor.queue_event.fire();
        }
    }

    /// Whether the queue is on a GPU, and has no other client.
    pub fn leaves_gpu_when_destroyed(&self, address: usize) -> bool {
        self.aql(address).is_ok_and(|(queue, gpu)| {
            let shared = lock(&self.per_gpu(gpu).cooperative);
            !matches!(&*shared, Some((shared, 2..)) if Arc::ptr_eq(shared, &queue))
        })
    }

    pub(super) fn wait_for_callback(&self) {
        if let Some(monitor) = self.monitor.get()
            && !lock(&monitor.thread)
                .as_ref()
                .is_none_or(Worker::is_current)
        {
            drop(lock(&monitor.attending));
        }
    }

    /// # Safety
    /// No queue may be destroyed meanwhile, since that would not wait for its callback.
    pub(super) unsafe fn stop_monitor(&self) {
        if let Some(monitor) = self.monitor.get() {
            monitor.stopping.store(true, Release);
            let is_woken = monitor.queue_event.fire();
            let thread = lock(&monitor.thread).take();
            thread.into_iter().for_each(|it| it.join_if(is_woken));
        }
    }
}
