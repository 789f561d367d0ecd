//! The thread that polls doorbells.

use crate::{Progress, Queue};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long after the last work the thread keeps polling without sleeping.
const EAGER: Duration = Duration::from_micros(60);
/// After that it sleeps for this share of the time it has been idle, which bounds the added latency.
const BACK_OFF: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

pub struct Scheduler {
    queues: Mutex<Vec<Arc<Queue>>>,
    changed: AtomicBool,
    work_expected: AtomicBool,
    thread: OnceLock<JoinHandle<()>>,
    prepare_thread: fn(),
}

impl Scheduler {
    /// Each of the GPU's threads calls `prepare_thread` first.
    pub fn new(prepare_thread: fn()) -> Scheduler {
        Scheduler {
            queues: Mutex::default(),
            changed: AtomicBool::new(false),
            work_expected: AtomicBool::new(false),
            thread: OnceLock::new(),
            prepare_thread,
        }
    }

    /// Starts a thread that the program cannot notice: it takes none of its signals.
    pub(crate) fn spawn(&self, name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
        let prepare = self.prepare_thread;
        let run = move || {
            prepare();
            // A queue left half-way would hang the program, so a bug in the simulator ends it.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err() {
                std::process::abort();
            }
        };
        let start = || {
            // The new thread inherits the full mask.
            let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
            let thread = thread::Builder::new().name(name.to_owned()).spawn(run);
            before.thread_set_mask()?;
            thread
        };
        start().expect("kfdsim cannot start a thread")
    }

    pub(crate) fn add(&'static self, queue: Arc<Queue>) {
        self.queues.lock().unwrap().push(queue);
        self.changed.store(true, Release);
        self.thread
            .get_or_init(|| self.spawn("kfdsim-poll", || self.run()));
        self.wake();
    }

    pub(crate) fn remove(&self, queue: &Queue) {
        self.queues
            .lock()
            .unwrap()
            .retain(|other| !std::ptr::eq(&**other, queue));
        self.changed.store(true, Release);
    }

    /// Steps each queue until it has to wait.
    pub fn settle(&self) {
        let queues = self.queues.lock().unwrap().clone();
        queues.iter().for_each(Queue::settle);
    }

    /// Makes the thread poll as if it had just found work.
    pub fn expect_work(&self) {
        self.work_expected.store(true, Release);
        self.wake();
    }

    /// Cuts the current sleep short.
    pub fn wake(&self) {
        if let Some(handle) = self.thread.get() {
            handle.thread().unpark();
        }
    }

    fn run(&self) {
        // The default slack would triple the shortest sleeps.
        let _ = prctl::set_timerslack(1000);
        let mut queues = Vec::new();
        let mut last_work = Instant::now();
        loop {
            if self.changed.swap(false, Acquire) {
                queues.clone_from(&self.queues.lock().unwrap());
            }
            let busy = queues
                .iter()
                .filter(|queue| queue.step() == Progress::Made)
                .count()
                != 0;
            match last_work.elapsed() {
                _ if busy || self.work_expected.swap(false, Acquire) => last_work = Instant::now(),
                _ if queues.is_empty() => thread::park(),
                // Yielding here would give a spinning client the rest of a time slice.
                idle if idle < EAGER => std::hint::spin_loop(),
                idle => thread::park_timeout((idle / BACK_OFF).min(LONGEST_SLEEP)),
            }
        }
    }
}
