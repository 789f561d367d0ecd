//! The runtime's own threads.
//!
//! A library's constructor may wait for them while `dlopen` holds the dynamic loader's lock. Giving a
//! thread-local a destructor takes that lock, and each of the standard library's threads starts so.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use crate::abi::*;
use crate::config::{Config, ThreadPriority};
use crate::error::Result;

/// A thread that is joined when this is dropped, so its owner tells it to stop first.
pub struct Worker {
    thread: libc::pthread_t,
    /// The thread keeps this alive until its work is done.
    running: Weak<()>,
    can_end: bool,
}

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Whether the caller is one of these threads, which a shutdown waits for.
pub fn is_runtime_thread() -> bool {
    IS_WORKER.get()
}

type Work = Box<dyn FnOnce() + Send>;

extern "C" fn run(work: *mut c_void) -> *mut c_void {
    // SAFETY: `start` gave up this box.
    let work = unsafe { Box::from_raw(work.cast::<Work>()) };
    // A panic has printed its own message.
    let _ = catch_unwind(AssertUnwindSafe(work));
    null_mut()
}

fn start(work: Work) -> io::Result<libc::pthread_t> {
    // Handlers are clients' code, written for the usual stack of a POSIX thread.
    const STACK_BYTES: usize = 8 << 20;
    let work = Box::into_raw(Box::new(work));
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialised first. The box goes to the thread, if there is one.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
        let error = libc::pthread_create(&mut thread, attributes.as_ptr(), run, work.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if error != 0 {
            drop(Box::from_raw(work));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(thread)
}

impl Worker {
    pub fn spawn(
        name: &str,
        config: &Config,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let (any_cpu, running) = (config.override_cpu_affinity, Arc::new(()));
        let (label, watch) = (CString::new(name), Arc::downgrade(&running));
        let thread = start(Box::new(move || {
            let _running = running;
            // SAFETY: the option takes a C string.
            unsafe { libc::prctl(libc::PR_SET_NAME, label.unwrap_or_default().as_ptr()) };
            IS_WORKER.set(true);
            if any_cpu {
                allow_every_cpu();
            }
            work();
        }));
        let thread = thread.map_err(|error| {
            explained!(
                HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                "cannot start {name}: {error}"
            )
        })?;
        Ok(Self {
            thread,
            running: watch,
            can_end: true,
        })
    }

    pub fn is_current(&self) -> bool {
        // SAFETY: the call takes no argument.
        self.thread == unsafe { libc::pthread_self() }
    }

    /// Joins a thread that has been woken to stop. One that could not be is left asleep.
    pub fn join_if(mut self, is_woken: bool) {
        self.can_end = is_woken;
    }

    pub fn is_finished(&self) -> bool {
        self.running.strong_count() == 0
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A callback may shut the runtime down. Its thread then ends by itself once it returns.
        if self.can_end && !self.is_current() {
            // SAFETY: only this joins or detaches the thread.
            unsafe { libc::pthread_join(self.thread, null_mut()) };
        } else {
            // SAFETY: as above.
            unsafe { libc::pthread_detach(self.thread) };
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
