//! The kernels that a queue may be running.

use super::Queues;
use super::aql::AqlQueue;
use crate::agent::GpuAgent;
use crate::gpu::aql::Launch;

/// How many packets are listed on each side of a queue's read index.
const REACH: u64 = 3;

pub struct Kernel {
    pub name: String,
    pub argument_bytes: usize,
}

/// Finds the kernel whose descriptor is at an address.
pub type KernelFinder = Box<dyn Fn(usize) -> Option<Kernel> + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// A later packet has finished, which proves nothing if that did not wait for this one.
    Overtaken,
    Launched,
    Current,
    Waiting,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Overtaken => "probably finished",
            Self::Launched => "launched",
            Self::Current => "current",
            Self::Waiting => "waiting",
        }
    }
}

pub(super) struct Dispatch {
    pub index: u64,
    pub stage: Stage,
    pub kernel: Kernel,
    pub launch: Launch,
}

impl Queues {
    /// The dispatches around the index `read` that are not known to have finished, oldest first.
    /// Firmware advances that as it launches a packet or as it finishes one, and clears only the
    /// header, so the last few can still be read.
    pub(super) fn dispatches_of(&self, queue: &AqlQueue, read: u64) -> Vec<Dispatch> {
        let (ring, written) = (&queue.kit().ring, queue.kit().descriptor.written());
        let oldest = written.saturating_sub(ring.packets.into());
        let mut dispatches = Vec::<Dispatch>::new();
        for index in read.saturating_sub(REACH).max(oldest)..written.min(read.saturating_add(REACH))
        {
            let launch = Launch::of(&ring.packet(index));
            if index < read && self.signals.peek(launch.completion) == Some(0) {
                (dispatches.iter_mut()).for_each(|earlier| earlier.stage = Stage::Overtaken);
            } else if let Some(kernel) = (self.find_kernel)(launch.kernel) {
                let stage = match index.cmp(&read) {
                    std::cmp::Ordering::Less => Stage::Launched,
                    std::cmp::Ordering::Equal => Stage::Current,
                    std::cmp::Ordering::Greater => Stage::Waiting,
                };
                dispatches.push(Dispatch {
                    index,
                    stage,
                    kernel,
                    launch,
                });
            }
        }
        dispatches
    }

    /// With the page of a fault, it also logs the buffers that the running kernels were given.
    pub(super) fn log_kernels_of(&self, queue: &AqlQueue, fault: Option<usize>) {
        for it in self.dispatches_of(queue, queue.kit().descriptor.read_index()) {
            log::error!(
                "queue {:#x}, packet {} ({}): kernel {}, grid {:?}, workgroup {:?}",
                queue.address(),
                it.index,
                it.stage.name(),
                it.kernel.name,
                it.launch.grid,
                it.launch.group
            );
            if let (Some(page), Stage::Launched | Stage::Current) = (fault, it.stage) {
                let (address, len) = (it.launch.arguments, it.kernel.argument_bytes);
                for argument in self.memory.describe_arguments(address, len, page) {
                    log::error!("  {argument}");
                }
            }
        }
    }

    pub(super) fn log_kernels_on(&self, gpu: GpuAgent, fault: Option<usize>) {
        let queues = self.monitored_queues();
        queues
            .iter()
            .filter(|queue| queue.agent() == gpu.agent.index)
            .for_each(|queue| self.log_kernels_of(queue, fault));
    }
}
