//! Asynchronous copies between CPU agents, which the CPU makes.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, LazyLock, Mutex};

use super::{Copies, Order, Transfer};
use crate::agent::system_ticks;
use crate::config::Config;
use crate::error::Result;
use crate::signal::Signal;
use crate::thunk::lock;
use crate::worker::Worker;

/// Copying this much takes less time than starting a thread.
const LARGEST_INLINE: usize = 256 << 10;

type Job = Box<dyn FnOnce() + Send + Sync>;

#[derive(Default)]
struct State {
    /// The copies whose dependencies are met.
    ready: VecDeque<Job>,
    /// How many of the threads will look for another copy before they end.
    working: usize,
    threads: Vec<Worker>,
}

#[derive(Clone, Default)]
pub struct HostCopies(Arc<Mutex<State>>);

#[inline(always)]
fn copy(transfer: Transfer, timed_by: Option<usize>, completion: &Signal) {
    let ticks = timed_by.map(|agent| completion.time_copy(agent));
    ticks.inspect(|[start, _]| start.store(system_ticks(), Release));
    transfer.run_on_cpu();
    ticks.inspect(|[_, end]| end.store(system_ticks(), Release));
    completion.decrement();
}

impl Copies {
    pub(super) fn submit_on_host(
        &self,
        transfer: Transfer,
        order: Order,
        timed_by: Option<usize>,
    ) -> Result<()> {
        if transfer.len() <= LARGEST_INLINE && order.dependencies.iter().all(|it| it.load() == 0) {
            copy(transfer, timed_by, order.completion);
            return Ok(());
        }
        let (host, machine) = (self.host.clone(), self.machine.clone());
        let completion = order.completion.keep()?;
        self.signals.after(order.dependencies, move || {
            host.start(
                &machine.config,
                Box::new(move || _ = completion.with(|signal| copy(transfer, timed_by, signal))),
            );
            Ok(())
        })
    }
}

impl HostCopies {
    fn start(&self, config: &Config, copy: Job) {
        // More than there are cores, so that a few long copies do not hold up a short one.
        static MOST_THREADS: LazyLock<usize> =
            LazyLock::new(|| 8 * std::thread::available_parallelism().map_or(1, NonZero::get));
        let (most, mut state) = (*MOST_THREADS, lock(&self.0));
        state.ready.push_back(copy);
        if state.working < most {
            state.working += 1;
            state.threads.retain(|thread| !thread.is_finished());
            let this = self.clone();
            match Worker::spawn("rocr-copy", config, move || this.work()) {
                Ok(thread) => state.threads.push(thread),
                Err(_) => {
                    drop(state);
                    self.work();
                }
            }
        }
    }

    fn work(&self) {
        loop {
            let mut state = lock(&self.0);
            let Some(copy) = state.ready.pop_front() else {
                state.working -= 1;
                return;
            };
            drop(state);
            copy();
        }
    }

    /// Finishes the copies whose dependencies have been met.
    pub fn stop(&self) {
        let threads = std::mem::take(&mut lock(&self.0).threads);
        drop(threads);
    }
}
