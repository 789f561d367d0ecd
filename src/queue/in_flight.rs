//! The kernels that a stopped queue may have been running.

use super::Queues;
use super::aql::AqlQueue;
use crate::agent::GpuAgent;
use crate::gpu::aql;

/// How many packets are listed on each side of a queue's read index.
const REACH: u64 = 3;

/// Gives the name of the kernel whose descriptor is at an address.
pub type KernelNamer = Box<dyn Fn(usize) -> Option<String> + Send + Sync>;

impl Queues {
    /// Logs the dispatches around the read index. Firmware advances that as it launches a packet
    /// or as it finishes one, and clears only the header, so the last few can still be read.
    pub(super) fn log_kernels_of(&self, queue: &AqlQueue) {
        let (descriptor, ring) = (&queue.kit().descriptor, &queue.kit().ring);
        let (read, written) = (descriptor.read_index(), descriptor.written());
        let first = read
            .saturating_sub(REACH)
            .max(written.saturating_sub(ring.packets.into()));
        for index in first..written.min(read.saturating_add(REACH)) {
            let launch = aql::Launch::of(&ring.packet(index));
            let finished = index < read && self.signals.peek(launch.completion) == Some(0);
            if let Some(name) = (self.kernel_namer)(launch.kernel).filter(|_| !finished) {
                let state = if index < read {
                    "launched"
                } else if index == read {
                    "current"
                } else {
                    "waiting"
                };
                log::error!(
                    "queue {:#x}, packet {index} ({state}): kernel {name}, grid {:?}, workgroup {:?}",
                    queue.address(),
                    launch.grid,
                    launch.group
                );
            }
        }
    }

    pub(super) fn log_kernels_on(&self, gpu: GpuAgent) {
        let queues = self.monitored_queues();
        queues
            .iter()
            .filter(|queue| queue.agent() == gpu.agent.index)
            .for_each(|queue| self.log_kernels_of(queue));
    }
}
