//! Signals whose values are in VRAM, where a GPU completes and polls them without crossing PCIe.
//!
//! Such a slot straddles two pages, as a shared one does. For the CPU the second is covered with host
//! memory, since the runtime's own fields need atomics.

use std::sync::Arc;

use super::SharedSignal;
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::signal::slot::{IN_VRAM, LIVE, SHARED};
use crate::signal::{Signal, Signals};
use crate::thunk::uapi::kfd::AllocFlags;
use crate::thunk::{Buffer, GpuSet, drain_write_combining, lock, page_size};

/// Each takes two mappings, of the 65530 that Linux allows a process by default.
const MOST_SIGNALS: usize = 8192;

impl Signals {
    /// Makes a signal for as many of the first `values` as the limit allows.
    pub fn create_in_vram(
        &self,
        gpu: GpuAgent,
        users: GpuSet,
        values: &[i64],
        with_interrupt: bool,
    ) -> Result<Vec<&Signal>> {
        let count = values
            .len()
            .min(MOST_SIGNALS.saturating_sub(lock(&self.shared.0).len()));
        if count == 0 {
            return Ok(Vec::new());
        }
        let (driver, stride) = (self.machine.driver, 2 * page_size());
        let flags = AllocFlags::COHERENT | AllocFlags::UNCACHED | AllocFlags::PUBLIC;
        let pages = Buffer::vram(
            driver,
            gpu.gpu.device,
            driver.reserve(count * stride, 0)?,
            flags,
        )?;
        pages.promise(users)?;
        let slot = |index: usize| {
            let second = index * stride + page_size();
            // SAFETY: nothing has used the page yet, and a failure drops the buffer. The slot is mapped
            // while any signal has the buffer, and both its pages are zeros.
            unsafe {
                pages.cover_page(second)?;
                Signal::at(pages.address() + second - size_of::<amd_signal_t>())
                    .ok_or(HSA_STATUS_ERROR)
            }
        };
        let signals: Vec<&'static Signal> = (0..count).map(slot).collect::<Result<_>>()?;
        let pages = Arc::new(pages);
        for (&signal, &value) in signals.iter().zip(values) {
            let (number, flags) = (signal.address() / stride, LIVE | SHARED | IN_VRAM);
            // SAFETY: the pool takes the slot next.
            unsafe { self.start(signal, number, value, with_interrupt, flags) };
            let record = SharedSignal {
                signal,
                page: pages.clone(),
                _own_page: None,
                observers: 0,
                place: 0,
            };
            lock(&self.shared.0).insert(signal.address(), record);
        }
        // A read ends only once the stores before it have arrived.
        drain_write_combining();
        signals[count - 1].load();
        Ok(signals)
    }
}
