//! In place of the thunk: KFD's events, with their ages or without, and the little else that is used.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::sync::{AtomicU64, Condvar, Mutex, MutexGuard};

#[derive(Debug)]
pub enum Error {
    Unsupported(String),
    AddressLimit {},
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn errno(&self) -> Option<i32> {
        None
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{self:?}")
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub fn drain_write_combining() {}

pub mod cpu {
    pub fn has_mwaitx() -> bool {
        false
    }
}

pub const HUGE_PAGE: usize = 2 << 20;

pub fn page_size() -> usize {
    4096
}

#[derive(Clone, Copy)]
pub struct GpuSet(pub u64);

pub struct Buffer(pub std::ops::Range<usize>);

impl Drop for Buffer {
    /// The index says when a buffer goes.
    fn drop(&mut self) {}
}

impl Buffer {
    pub fn address(&self) -> usize {
        self.0.start
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

thread_local! {
    /// What the threads of an execution share until its end. They all run on this one.
    static LASTING: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

pub fn end_execution() {
    LASTING.take();
}

fn lasting<T: 'static>(value: T) -> &'static T {
    LASTING.with_borrow_mut(|all| all.push(Box::new(value)));
    latest().unwrap()
}

fn latest<T: 'static>() -> Option<&'static T> {
    let find = |all: &Vec<Box<dyn Any>>| {
        Some(std::ptr::from_ref(
            all.iter().rev().find_map(|it| it.downcast_ref::<T>())?,
        ))
    };
    // SAFETY: the box stays until the execution ends, after all its threads.
    LASTING.with_borrow(find).map(|value| unsafe { &*value })
}

/// Each execution is a process of its own.
pub struct ProcessLocal<T>(PhantomData<fn() -> T>);

impl<T: Default + 'static> ProcessLocal<T> {
    pub const fn new() -> Self {
        Self(PhantomData)
    }

    pub fn latest(&self) -> Option<&'static T> {
        latest()
    }

    pub fn get(&self) -> &'static T {
        latest().unwrap_or_else(|| lasting(T::default()))
    }
}

#[derive(Clone, Copy)]
pub struct Driver(&'static Kernel);

impl Default for Driver {
    fn default() -> Self {
        Self::new(true)
    }
}

pub const FIRST_AGE: u64 = 1;

/// An event that resets itself, as the kernel has it.
struct KernelEvent {
    age: u64,
    /// It fired with no waiter, and the next takes that.
    is_signalled: bool,
    waiters: usize,
}

#[derive(Default)]
struct Kernel {
    has_ages: bool,
    events: std::sync::Mutex<Vec<KernelEvent>>,
    kernel: Mutex<()>,
    fired: Condvar,
}

impl Driver {
    pub fn new(has_ages: bool) -> Self {
        Self(lasting(Kernel {
            has_ages,
            ..Kernel::default()
        }))
    }

    pub fn disable_runtime(&self) -> Result<()> {
        Ok(())
    }

    pub fn has_event_ages(&self) -> bool {
        self.0.has_ages
    }

    pub fn interrupt(&self, id: u32) {
        let _kernel = lock(&self.0.kernel);
        self.with_event(id, |event| {
            event.age += 1;
            event.is_signalled = event.waiters == 0;
        });
        self.0.fired.notify_all();
    }

    fn with_event<R>(&self, id: u32, work: impl FnOnce(&mut KernelEvent) -> R) -> R {
        work(&mut self.0.events.lock().unwrap()[id as usize])
    }
}

pub struct Event {
    driver: Driver,
    id: u32,
    /// The latest age that any waiter has seen.
    seen: AtomicU64,
}

impl Event {
    pub fn signal(driver: Driver, _: ()) -> Result<Self> {
        let mut events = driver.0.events.lock().unwrap();
        events.push(KernelEvent {
            age: FIRST_AGE,
            is_signalled: false,
            waiters: 0,
        });
        Ok(Self {
            driver,
            id: events.len() as u32 - 1,
            seen: AtomicU64::new(FIRST_AGE),
        })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn mailbox(&self) -> usize {
        8
    }

    pub fn fire(&self) -> bool {
        self.driver.interrupt(self.id);
        true
    }

    pub fn age(&self) -> u64 {
        self.seen.load(SeqCst)
    }

    fn true_age(&self) -> u64 {
        self.driver.with_event(self.id, |event| event.age)
    }
}

#[derive(Default)]
pub struct EventList<'a>(Vec<(&'a Event, u64)>);

impl<'a> EventList<'a> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, event: &'a Event, age: u64) {
        self.0.push((event, age));
    }

    pub fn sleep(&mut self, timeout: Option<Duration>) -> Result<()> {
        let Some((first, _)) = self.0.first() else {
            return Ok(());
        };
        let driver = first.driver;
        let true_ages = || -> Vec<_> { self.0.iter().map(|(event, _)| event.true_age()).collect() };
        let mut kernel = lock(&driver.0.kernel);
        // No other timeout ever ends a sleep, so none hides a lost wake-up.
        let (mut is_over, at_entry) = (timeout == Some(Duration::ZERO), true_ages());
        for (event, age) in &self.0 {
            is_over |= driver.with_event(event.id, |event| {
                event.waiters += 1;
                std::mem::take(&mut event.is_signalled) || driver.0.has_ages && event.age != *age
            });
        }
        while !is_over && true_ages() == at_entry {
            kernel = driver.0.fired.wait(kernel).unwrap();
        }
        let ages = true_ages();
        for (event, _) in &self.0 {
            driver.with_event(event.id, |event| event.waiters -= 1);
        }
        drop(kernel);
        for ((event, _), age) in self.0.iter().zip(ages).filter(|_| driver.0.has_ages) {
            let _ = event
                .seen
                .fetch_update(SeqCst, SeqCst, |seen| (seen < age).then_some(age));
        }
        Ok(())
    }
}
