//! In place of the thunk: KFD's events, with their ages or without.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::sync::{Condvar, Mutex, MutexGuard, switch};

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
        Self(Box::leak(Box::new(Kernel {
            has_ages,
            ..Kernel::default()
        })))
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
            seen: FIRST_AGE.into(),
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
        switch();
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
            switch();
            event.seen.fetch_max(age, SeqCst);
        }
        Ok(())
    }
}
