//! Surviving `exit` and `fork`.

use std::cell::RefCell;
use std::io::StderrLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(super) use nix::unistd::{Pid as ThreadId, gettid as this_thread};
use nix::unistd::{getpid, gettid};

use crate::{logging, worker};

/// The parent had a runtime, and this child has neither started its own nor been told to.
static ORPHANED: AtomicBool = AtomicBool::new(false);

/// `exit` destroys the main thread's locals before it runs any exit handler.
struct ExitWatch;

impl Drop for ExitWatch {
    fn drop(&mut self) {
        if gettid() == getpid() {
            note_exit();
        }
    }
}

thread_local! {
    static EXIT_WATCH: ExitWatch = const { ExitWatch };
    /// Held across a fork, or the child could inherit it locked by a thread that is logging.
    static STDERR: RefCell<Vec<std::mem::ManuallyDrop<StderrLock<'static>>>> = const { RefCell::new(Vec::new()) };
}

/// How long to wait for handlers. The only limit is for `exit`, which a stuck one must not hold up.
pub fn patience_with_handlers() -> Option<Duration> {
    super::is_exiting().then_some(Duration::from_millis(500))
}

extern "C" fn note_exit() {
    // SAFETY: that is all that is done with it.
    if let Some(runtime) = unsafe { super::begin_exit() }
        && !worker::is_runtime_thread()
    {
        // HIP's handlers use what its destructors free, and a program exits as soon as its work is done.
        runtime
            .signals
            .finish_due_handlers(patience_with_handlers());
    }
}

extern "C" fn before_fork() {
    let _ = STDERR.try_with(|held| {
        held.borrow_mut()
            .push(std::mem::ManuallyDrop::new(std::io::stderr().lock()))
    });
}

extern "C" fn after_fork() {
    let _ = STDERR.try_with(|held| {
        held.borrow_mut()
            .pop()
            .map(std::mem::ManuallyDrop::into_inner)
    });
}

/// A child has neither its parent's threads nor its GPU memory, so it must start afresh.
extern "C" fn after_fork_in_child() {
    after_fork();
    if super::abandon() {
        ORPHANED.store(true, Relaxed);
    }
}

/// Comes before each start of the runtime.
pub(super) fn prepare() {
    // A `Once` would stay locked in a child that was forked while it ran.
    static PREPARED: AtomicBool = AtomicBool::new(false);
    if !PREPARED.load(Relaxed) {
        // SAFETY: the handlers take no lock but that of stderr, and the library is never unloaded.
        unsafe {
            libc::pthread_atfork(
                Some(before_fork),
                Some(after_fork),
                Some(after_fork_in_child),
            );
            libc::atexit(note_exit);
        }
        logging::start();
        PREPARED.store(true, Relaxed);
    }
    let _ = EXIT_WATCH.try_with(|_| ());
    ORPHANED.store(false, Relaxed);
}

/// Tells a forked child, once, why a call found no runtime. Clean-up code fails in silence.
pub fn explain_absence(entry_point: &str) {
    let cleans_up = ["destroy", "free", "shut_down", "unlock", "release"]
        .iter()
        .any(|word| entry_point.contains(word));
    if !cleans_up && ORPHANED.swap(false, Relaxed) {
        log::error!(
            "{entry_point} was called in a child that was forked after hsa_init, where the parent's GPU objects do not exist; \
             call hsa_init again, or start the child with exec (Python: the 'spawn' method)"
        );
    }
}
