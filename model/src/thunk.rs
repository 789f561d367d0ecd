//! In place of the thunk: KFD's events with their ages.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::sync::{Condvar, Mutex, MutexGuard, switch};

#[derive(Debug)]
pub enum Error {
    Unsupported(String),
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
        Self(Box::leak(Box::default()))
    }
}

#[derive(Default)]
struct Kernel {
    /// How often each event has fired, plus one.
    ages: std::sync::Mutex<Vec<u64>>,
    kernel: Mutex<()>,
    fired: Condvar,
}

impl Driver {
    pub fn has_event_ages(&self) -> bool {
        true
    }

    pub fn interrupt(&self, id: u32) {
        let _kernel = lock(&self.0.kernel);
        self.0.ages.lock().unwrap()[id as usize] += 1;
        self.0.fired.notify_all();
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
        let mut ages = driver.0.ages.lock().unwrap();
        ages.push(1);
        Ok(Self {
            driver,
            id: ages.len() as u32 - 1,
            seen: 1.into(),
        })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn mailbox(&self) -> usize {
        8
    }

    pub fn fire(&self) {
        self.driver.interrupt(self.id);
    }

    pub fn age(&self) -> u64 {
        switch();
        self.seen.load(SeqCst)
    }

    fn true_age(&self) -> u64 {
        self.driver.0.ages.lock().unwrap()[self.id as usize]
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
        // Only a poll times out. Stores here arrive at once, so a second look would only hide faults.
        let endless = timeout.is_none_or(|timeout| timeout.as_millis() > 4);
        let mut kernel = lock(&first.driver.0.kernel);
        while endless && self.0.iter().all(|(event, age)| event.true_age() == *age) {
            kernel = first.driver.0.fired.wait(kernel).unwrap();
        }
        let ages: Vec<_> = self.0.iter().map(|(event, _)| event.true_age()).collect();
        drop(kernel);
        for ((event, _), age) in self.0.iter().zip(ages) {
            switch();
            event.seen.fetch_max(age, SeqCst);
        }
        Ok(())
    }
}
