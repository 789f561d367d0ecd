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

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::pthread::pthread_self;
use nix::unistd::Pid;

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

/// # Safety
/// `work` must be a box of [`Work`] that the caller gives up.
unsafe extern "C" fn run(work: *mut c_void) -> *mut c_void {
    // SAFETY: the caller's promise.
    let work = unsafe { Box::from_raw(work.cast::<Work>()) };
    // A panic has printed its own message.
    let _ = catch_unwind(AssertUnwindSafe(work));
    null_mut()
}

unsafe extern "C" {
    /// The declaration in `libc` takes only a function that is safe to call.
    fn pthread_create(
        thread: *mut libc::pthread_t,
        attributes: *const libc::pthread_attr_t,
        run: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> std::ffi::c_int;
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
        let error = pthread_create(&mut thread, attributes.as_ptr(), run, work.cast());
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
            let _ = prctl::set_name(&label.unwrap_or_default());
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
        self.thread == pthread_self()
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
    let mut every_cpu = CpuSet::new();
    for cpu in 0..CpuSet::count() {
        let _ = every_cpu.set(cpu);
    }
    let _ = sched_setaffinity(Pid::from_raw(0), &every_cpu);
}

/// Keeps the kernel from lengthening the calling thread's naps, which it does by 50 us.
pub fn keep_timers_exact() {
    let _ = prctl::set_timerslack(1);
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
