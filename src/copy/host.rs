//! Asynchronous copies between CPU agents, which the CPU makes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Order, Transfer};
use crate::agent::system_ticks;
use crate::config::Config;
use crate::error::Result;
use crate::signal::{Condition, Patience, Signal};
use crate::thunk::lock;
use crate::worker::Worker;

/// Copying this much takes less time than starting a thread.
const LARGEST_INLINE: usize = 256 << 10;

#[derive(Default)]
pub struct HostCopies {
    threads: Mutex<Vec<Worker>>,
    stopping: Arc<AtomicBool>,
}

impl Transfer {
    /// Makes the copy with the CPU.
    ///
    /// # Safety
    /// The CPU must be able to read the source and write the destination.
    pub(super) unsafe fn run_on_cpu(self) {
        // SAFETY: the caller's promise.
        unsafe {
            std::ptr::copy(
                self.source as *const u8,
                self.destination as *mut u8,
                self.len,
            )
        }
    }
}

impl HostCopies {
    /// # Safety
    /// As for [`Transfer::run_on_cpu`], from now until the copy completes.
    pub unsafe fn submit(
        &self,
        config: &Config,
        transfer: Transfer,
        order: Order,
        timed_by: Option<usize>,
    ) -> Result<()> {
        let completion = order.completion;
        let copy = move || {
            let ticks = timed_by.map(|agent| completion.time_copy(agent));
            ticks.inspect(|[start, _]| start.store(system_ticks(), Release));
            // SAFETY: the caller's promise.
            unsafe { transfer.run_on_cpu() };
            ticks.inspect(|[_, end]| end.store(system_ticks(), Release));
            completion.decrement();
        };
        let pending: Vec<Signal> = order
            .dependencies
            .iter()
            .copied()
            .filter(|signal| signal.load() != 0)
            .collect();
        if pending.is_empty() && transfer.len <= LARGEST_INLINE {
            copy();
            return Ok(());
        }
        let stopping = self.stopping.clone();
        let thread = Worker::spawn("rocr-copy", config, move || {
            let patience = || Patience {
                timeout: Some(Duration::from_millis(250)),
                active: false,
            };
            for signal in pending {
                while signal.wait(Condition::ZERO, patience) != 0 {
                    if stopping.load(Relaxed) {
                        return;
                    }
                }
            }
            copy();
        })?;
        let mut threads = lock(&self.threads);
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread);
        Ok(())
    }

    /// Finishes the copies that have begun, and abandons those that still wait.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        lock(&self.threads).clear();
    }
}
