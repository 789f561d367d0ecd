//! When the runtime starts and stops: counting its users, and surviving `exit` and `fork`.

use std::cell::RefCell;
use std::io::StderrLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::unistd::{Pid, getpid, gettid};

use crate::abi::*;
use crate::error::Result;
use crate::hooks::Tables;
use crate::runtime::Runtime;
use crate::thunk::{ProcessLocal, lock};
use crate::{logging, worker};

#[derive(Default)]
struct State {
    /// How many calls to `hsa_init` have not been matched by `hsa_shut_down`.
    users: u32,
    /// The thread that is starting or stopping the runtime. It runs clients' code meanwhile, so it
    /// does not hold the lock.
    busy: Option<Pid>,
    runtime: Option<Arc<Runtime>>,
}

/// The runtime of `STATE`, for calls that take no lock. It changes only under that lock.
static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
static STATE: ProcessLocal<(Mutex<State>, Condvar)> = ProcessLocal::new();
static EXITING: AtomicBool = AtomicBool::new(false);
/// The parent had a runtime, and this child has neither started its own nor been told to.
static ORPHANED: AtomicBool = AtomicBool::new(false);

/// A call by a client of the runtime, which lends the runtime for no longer than the call lasts.
pub struct Call(());

impl Call {
    /// # Safety
    /// The last [`shut_down`] must not overlap any use of what [`Self::runtime`] gives.
    #[inline]
    pub unsafe fn begin() -> Self {
        Self(())
    }

    #[inline]
    pub fn runtime(&self) -> Result<&Runtime> {
        // SAFETY: the pointer is null, or `STATE` keeps the runtime until that last shutdown.
        unsafe { CURRENT.load(Acquire).as_ref() }.ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)
    }
}

pub fn is_running() -> bool {
    !CURRENT.load(Acquire).is_null()
}

/// The state, if there is a runtime. A forked child has none, so the state is then this process's.
fn running_state() -> Option<&'static (Mutex<State>, Condvar)> {
    is_running().then(|| STATE.latest())?
}

/// The runtime, for a caller that is not among its users. It outlasts a shutdown while this is held.
pub fn shared() -> Result<Arc<Runtime>> {
    let runtime = running_state().and_then(|(state, _)| lock(state).runtime.clone());
    runtime.ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)
}

/// Makes `runtime` the one that calls find, and returns the one that they found before.
fn publish(runtime: Option<Arc<Runtime>>) -> Option<Arc<Runtime>> {
    let mut state = lock(&STATE.get().0);
    let address = runtime.as_ref().map_or(std::ptr::null(), Arc::as_ptr);
    CURRENT.store(address.cast_mut(), Release);
    std::mem::replace(&mut state.runtime, runtime)
}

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
    EXITING.load(SeqCst).then_some(Duration::from_millis(500))
}

extern "C" fn note_exit() {
    if EXITING.swap(true, SeqCst) || worker::is_runtime_thread() {
        return;
    }
    if let Ok(runtime) = shared() {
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
    if !CURRENT.swap(std::ptr::null_mut(), AcqRel).is_null() {
        ORPHANED.store(true, Relaxed);
    }
}

/// A `Once` would stay locked in a child that was forked while it ran.
fn prepare_process() {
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

/// Waits for another thread's start or stop, unless that could be waiting for the caller.
fn settled() -> MutexGuard<'static, State> {
    let (state, changed) = running_state().unwrap_or_else(|| STATE.get());
    let must_wait = |state: &mut State| {
        state
            .busy
            .is_some_and(|thread| thread != gettid() && !worker::is_runtime_thread())
    };
    changed
        .wait_while(lock(state), must_wait)
        .unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` without the lock, while other threads wait.
fn exclusively<T>(mut state: MutexGuard<State>, work: impl FnOnce() -> T) -> T {
    struct Done;
    impl Drop for Done {
        fn drop(&mut self) {
            let (state, changed) = STATE.get();
            let mut state = lock(state);
            state.busy = None;
            if state.runtime.is_none() {
                state.users = 0;
            }
            changed.notify_all();
        }
    }
    state.busy = Some(gettid());
    drop(state);
    let _done = Done;
    work()
}

pub fn init(tables: &'static Tables) -> Result<()> {
    let mut state = settled();
    ensure!(
        state.users < i32::MAX as u32,
        HSA_STATUS_ERROR_REFCOUNT_OVERFLOW
    );
    ensure!(
        state.users > 0 || state.busy.is_none(),
        HSA_STATUS_ERROR,
        "hsa_init was called from a callback during hsa_shut_down"
    );
    state.users += 1;
    if state.users > 1 {
        return Ok(());
    }
    exclusively(state, || {
        prepare_process();
        ORPHANED.store(false, Relaxed);
        let runtime = Runtime::start(tables).map_err(|error| {
            log::error!("hsa_init failed: {error}");
            HSA_STATUS_ERROR_OUT_OF_RESOURCES
        })?;
        let runtime = Arc::new(runtime);
        publish(Some(runtime.clone()));
        runtime.start_tools();
        Ok(())
    })
}

pub fn shut_down() -> Result<()> {
    let mut state = settled();
    // The reference of an `hsa_init` that has yet to return is not a tool's to give back.
    ensure!(
        state.users > u32::from(state.busy.is_some()),
        HSA_STATUS_ERROR_NOT_INITIALIZED
    );
    state.users -= 1;
    if state.users > 0 {
        return Ok(());
    }
    exclusively(state, || {
        // Callbacks may use the runtime until their threads have stopped.
        let runtime = shared()?;
        runtime.stop();
        let driver = runtime.machine.driver;
        publish(None);
        // During exit, other threads and later destructors may still be using signals and memory.
        // The kernel is about to take it all back anyway.
        if EXITING.load(SeqCst) {
            std::mem::forget(runtime);
        } else {
            drop(runtime);
        }
        // The runtime is gone either way, and the next start tries again.
        if let Err(error) = driver.disable_runtime() {
            log::warn!("{error}");
        }
        Ok(())
    })
}
