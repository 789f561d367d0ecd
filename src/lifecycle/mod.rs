//! When the runtime starts and stops: counting its users, and lending it to their calls.

mod process;

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};

use process::{ThreadId, this_thread};
pub use process::{explain_absence, patience_with_handlers};

use crate::abi::*;
use crate::error::Result;
use crate::hooks::Tables;
use crate::runtime::Runtime;
use crate::sync::{Arc, AtomicBool, AtomicPtr, Condvar, Mutex, MutexGuard};
use crate::thunk::{ProcessLocal, lock};
use crate::worker;

#[derive(Default)]
struct State {
    /// How many calls to `hsa_init` have not been matched by `hsa_shut_down`.
    users: u32,
    /// The thread that is starting or stopping the runtime. It runs clients' code meanwhile, so it
    /// does not hold the lock.
    busy: Option<ThreadId>,
    runtime: Option<Arc<Runtime>>,
    /// Those that stopped during `exit`, when other threads and later destructors may still be using
    /// signals and memory. The kernel is about to take it all back anyway.
    left_for_exit: Vec<Arc<Runtime>>,
}

/// The runtime of `STATE`, for calls that take no lock. It changes only under that lock.
static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());
static STATE: ProcessLocal<(Mutex<State>, Condvar)> = ProcessLocal::new();
static EXITING: AtomicBool = AtomicBool::new(false);

/// A call by a client of the runtime, which lends the runtime for no longer than the call lasts.
pub struct Call(());

impl Call {
    /// # Safety
    /// The last [`shut_down`] must not overlap or precede any use of what [`Self::runtime`] gives, its parts included.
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
///
/// # Safety
/// Nothing of it may be kept longer than the result, changed, or given to another start-up's parts.
pub unsafe fn shared() -> Result<Arc<Runtime>> {
    let runtime = running_state().and_then(|(state, _)| lock(state).runtime.clone());
    runtime.ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)
}

/// Makes `runtime` the one that calls find, and returns the one that they found before.
///
/// # Safety
/// A [`Call`] may be lending the old one, which must be kept until it ends.
unsafe fn publish(runtime: Option<Arc<Runtime>>) -> Option<Arc<Runtime>> {
    let mut state = lock(&STATE.get().0);
    let address = runtime.as_ref().map_or(std::ptr::null(), Arc::as_ptr);
    CURRENT.store(address.cast_mut(), SeqCst);
    std::mem::replace(&mut state.runtime, runtime)
}

fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Keeps any runtime from being freed. The first call gives the one that is running. It takes no lock,
/// since a Unix signal's handler may call `exit`.
///
/// # Safety
/// The result may only be used to wait for its handlers.
pub unsafe fn begin_exit() -> Option<&'static Runtime> {
    if EXITING.swap(true, SeqCst) {
        return None;
    }
    // SAFETY: a shutdown that clears the pointer after this load sees `EXITING`, and frees nothing.
    unsafe { CURRENT.load(SeqCst).as_ref() }
}

/// Leaves the runtime to the parent of this process, and says whether there was one.
fn abandon() -> bool {
    !CURRENT.swap(std::ptr::null_mut(), AcqRel).is_null()
}

/// Waits for another thread's start or stop, unless that could be waiting for the caller.
fn settled() -> MutexGuard<'static, State> {
    let (state, changed) = running_state().unwrap_or_else(|| STATE.get());
    let must_wait = |state: &mut State| {
        state
            .busy
            .is_some_and(|thread| thread != this_thread() && !worker::is_runtime_thread())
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
    state.busy = Some(this_thread());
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
    ensure!(
        state.users > 0 || state.runtime.is_none(),
        HSA_STATUS_ERROR,
        "the runtime cannot start again, since its shutdown failed half-way"
    );
    state.users += 1;
    if state.users > 1 {
        return Ok(());
    }
    exclusively(state, || {
        process::prepare();
        // SAFETY: this is the first user, and the last runtime has stopped.
        let runtime = unsafe { Runtime::start(tables) }.map_err(|error| {
            log::error!("hsa_init failed: {error}");
            HSA_STATUS_ERROR_OUT_OF_RESOURCES
        })?;
        let runtime = Arc::new(runtime);
        // SAFETY: there is no old one.
        unsafe { publish(Some(runtime.clone())) };
        // SAFETY: the runtime is new, and published.
        unsafe { runtime.start_tools() };
        Ok(())
    })
}

/// # Safety
/// If this is the last user, no [`Call`] may be lending the runtime, and its clients must have finished
/// with all that it gave them.
pub unsafe fn shut_down() -> Result<()> {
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
        // SAFETY: it is only stopped and dropped.
        let runtime = unsafe { shared() }?;
        // SAFETY: the caller's promise.
        unsafe { runtime.stop() };
        let driver = runtime.machine.driver;
        // SAFETY: the caller's promise.
        unsafe { publish(None) };
        if is_exiting() {
            lock(&STATE.get().0).left_for_exit.push(runtime);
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
