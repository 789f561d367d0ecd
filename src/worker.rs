//! The runtime's own threads.

use std::cell::Cell;
use std::thread::{self, JoinHandle};

use crate::abi::*;
use crate::config::{Config, ThreadPriority};
use crate::error::Result;

/// A thread that is joined when this is dropped, so its owner tells it to stop first.
pub struct Worker(Option<JoinHandle<()>>);

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Whether the caller is one of these threads, which a shutdown waits for.
pub fn is_runtime_thread() -> bool {
    IS_WORKER.get()
}

impl Worker {
    pub fn spawn(
        name: &str,
        config: &Config,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        // Handlers are clients' code, written for the usual stack of a POSIX thread.
        const STACK_BYTES: usize = 8 << 20;
        let any_cpu = config.override_cpu_affinity;
        let thread = thread::Builder::new()
            .name(name.to_owned())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                IS_WORKER.set(true);
                if any_cpu {
                    allow_every_cpu();
                }
                work();
            });
        thread.map(|thread| Self(Some(thread))).map_err(|error| {
            explained!(
                HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                "cannot start {name}: {error}"
            )
        })
    }

    pub fn is_current(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|thread| thread.thread().id() == thread::current().id())
    }

    /// Joins a thread that has been woken to stop. One that could not be is left asleep.
    pub fn join_if(mut self, is_woken: bool) {
        self.0.take_if(|_| !is_woken);
    }

    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A callback may shut the runtime down. Its thread then ends by itself once it returns.
        if !self.is_current()
            && let Some(thread) = self.0.take()
        {
            // A panic has printed its own message.
            let _ = thread.join();
        }
    }
}

/// Keeps the thread from competing for the one CPU that its creator may be pinned to.
fn allow_every_cpu() {
    let every_cpu = [u64::MAX; 128];
    // SAFETY: the kernel reads the stated number of bytes of the mask.
    unsafe { libc::sched_setaffinity(0, size_of_val(&every_cpu), every_cpu.as_ptr().cast()) };
}

/// Keeps the kernel from lengthening the calling thread's naps, which it does by 50 us.
pub fn keep_timers_exact() {
    // SAFETY: the option takes a number of nanoseconds.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
}

/// Makes the calling thread a real-time one.
pub fn set_priority(priority: ThreadPriority) {
    let parameters = libc::sched_param {
        sched_priority: priority.0,
    };
    // SAFETY: the call reads only `parameters`.
    if unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &parameters) } != 0 {
        let error = std::io::Error::last_os_error();
        log::warn!(
            "HSA_ASYNCEVENTS_THREAD_PRIORITY={} has no effect: {error}",
            priority.0
        );
    }
}
