//! Charges each stretch of each thread's CPU time to one account.
//!
//! Reading a thread's CPU clock is a system call that costs more than most calls of the runtime. So a
//! stretch that is too short to hold a sleep is timed by the wall clock, and only a longer one reads it.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use nix::time::ClockId;
use serde_json::{Value, json};

const LONGEST_WITHOUT_SLEEP: i64 = 10_000;
/// Bounds the error that short stretches leave to the next long one.
const MOST_UNCHECKED: i64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The program's own code, its callbacks included.
    Client,
    /// An entry point whose job is to wait.
    Wait,
    Call,
    /// The runtime's threads, outside their system calls.
    Thread,
    Ioctl,
    /// The system calls that change the address space.
    Memory,
}

pub struct Account {
    kind: Kind,
    name: &'static str,
    nanoseconds: AtomicI64,
    entries: AtomicI64,
    is_listed: AtomicBool,
}

pub static CLIENT: Account = Account::new(Kind::Client, "client");
static THREADS: Account = Account::new(Kind::Thread, "the runtime's threads");
static ACCOUNTS: Mutex<Vec<&Account>> = Mutex::new(Vec::new());

/// What the end of the process needs to know of a thread that is still running.
struct Running {
    clock: ClockId,
    /// The CPU time that has been charged, or `IN_CLIENT`.
    charged: AtomicI64,
}

const IN_CLIENT: i64 = -1;
static RUNNING: Mutex<Vec<Arc<Running>>> = Mutex::new(Vec::new());

struct Thread {
    account: Cell<&'static Account>,
    since: Cell<i64>,
    /// The CPU clock when it was last read, and the wall time that has passed since.
    checked: Cell<i64>,
    unchecked: Cell<i64>,
    running: Cell<*const Running>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            account: Cell::new(&CLIENT),
            since: Cell::new(0),
            checked: Cell::new(0),
            unchecked: Cell::new(0),
            running: Cell::new(std::ptr::null()),
        }
    };
}

fn read(clock: ClockId) -> i64 {
    clock
        .now()
        .map_or(0, |it| Duration::from(it).as_nanos() as i64)
}

/// What a stretch with nothing in it measures.
static EMPTY_STRETCH: LazyLock<i64> = LazyLock::new(|| {
    let mut times = [(); 101].map(|()| {
        let start = read(ClockId::CLOCK_MONOTONIC);
        read(ClockId::CLOCK_MONOTONIC) - start
    });
    *times.select_nth_unstable(50).1
});

impl Thread {
    /// Ends the current stretch, and returns its account.
    fn switch_to(&self, next: &'static Account) -> &'static Account {
        let now = read(ClockId::CLOCK_MONOTONIC);
        let elapsed = now - self.since.get();
        let mut spent = elapsed;
        if elapsed > LONGEST_WITHOUT_SLEEP || self.unchecked.get() > MOST_UNCHECKED {
            let cpu = read(ClockId::CLOCK_THREAD_CPUTIME_ID);
            let used = cpu - self.checked.replace(cpu) - self.unchecked.take();
            if elapsed > LONGEST_WITHOUT_SLEEP {
                spent = used.clamp(0, elapsed);
            }
        } else {
            self.unchecked.set(self.unchecked.get() + elapsed);
        }
        let last = self.account.replace(next);
        if last.kind != Kind::Client {
            last.nanoseconds.fetch_add(spent - *EMPTY_STRETCH, Relaxed);
        }
        // SAFETY: `as_runtime_thread` keeps it alive while it is set.
        if let Some(running) = unsafe { self.running.get().as_ref() } {
            let charged = match next.kind {
                Kind::Client => IN_CLIENT,
                _ => self.checked.get() + self.unchecked.get(),
            };
            running.charged.store(charged, Relaxed);
        }
        let start = read(ClockId::CLOCK_MONOTONIC);
        if self.unchecked.get() > 0 {
            self.unchecked.set(self.unchecked.get() + start - now);
        }
        self.since.set(start);
        last
    }
}

impl Account {
    pub const fn new(kind: Kind, name: &'static str) -> Self {
        Self {
            kind,
            name,
            nanoseconds: AtomicI64::new(0),
            entries: AtomicI64::new(0),
            is_listed: AtomicBool::new(false),
        }
    }

    /// Charges `work` to this account, apart from what it charges to others.
    #[inline]
    pub fn pay_for<T>(&'static self, work: impl FnOnce() -> T) -> T {
        let outer = THREAD.with(|thread| thread.switch_to(self));
        let result = work();
        THREAD.with(|thread| thread.switch_to(outer));
        // Here it would be charged to the runtime if calls nest, which costs less than their clocks.
        self.count_entry();
        result
    }

    fn count_entry(&'static self) {
        self.entries.fetch_add(1, Relaxed);
        if !self.is_listed.load(Relaxed) && !self.is_listed.swap(true, Relaxed) {
            ACCOUNTS.lock().unwrap().push(self);
        }
    }
}

pub fn current() -> Kind {
    THREAD.with(|thread| thread.account.get().kind)
}

/// Runs the whole of a thread that the runtime has started.
pub fn as_runtime_thread<T>(work: impl FnOnce() -> T) -> T {
    let mut clock = 0;
    // SAFETY: the thread is this one.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    let running = Arc::new(Running {
        clock: ClockId::from_raw(clock),
        charged: AtomicI64::new(0),
    });
    RUNNING.lock().unwrap().push(running.clone());
    THREADS.count_entry();
    // Its first stretch began with the thread.
    THREAD.with(|thread| {
        thread.account.set(&THREADS);
        thread.running.set(&*running);
    });
    let result = work();
    THREAD.with(|thread| {
        thread.switch_to(&CLIENT);
        thread.running.set(std::ptr::null());
    });
    result
}

/// Every account that was used, with the stretches that the runtime's threads are still in.
pub fn close() -> Vec<Value> {
    for running in RUNNING.lock().unwrap().iter() {
        let charged = running.charged.load(Relaxed);
        if charged != IN_CLIENT {
            let rest = (read(running.clock) - charged).max(0);
            THREADS.nanoseconds.fetch_add(rest, Relaxed);
        }
    }
    let accounts = ACCOUNTS.lock().unwrap();
    let described = accounts.iter().map(|it| {
        json!({
            "kind": format!("{:?}", it.kind),
            "name": it.name,
            "nanoseconds": it.nanoseconds.load(Relaxed).max(0),
            "entries": it.entries.load(Relaxed),
        })
    });
    described.collect()
}
