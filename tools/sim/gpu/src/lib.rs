//! The GPU: the firmware and engines that consume queues. It knows nothing of its driver, and
//! reaches memory and raises interrupts through each queue's [`Port`].
//!
//! One thread polls every doorbell and steps each queue in turn. A step never blocks, so a waiting
//! packet holds up only its own queue. Kernels run on a thread that belongs to their queue.

mod aql;
mod audit;
mod bus;
mod code_cache;
mod compute;
mod context;
mod descriptor;
mod dispatch;
pub mod exception;
mod model;
mod pm4;
mod port;
mod queue;
mod scheduler;
mod sdma;
mod shader;
mod signal;
mod stream;

pub use audit::{Auditor, KernelAudit, Note};
pub use bus::Bus;
pub use code_cache::CodeCache;
pub use kfdsim_wave::{Access, ControlStack, Sample, SaveArea, SaveSetup, TrapHandler};
pub use model::{Model, target_name};
pub use pm4::{HDP_FLUSH_DONE, HDP_FLUSH_REQUEST};
pub use port::{
    Fault, FaultKind, Interrupt, Memory, MemoryTraits, Pages, Port, Privileged, Region, Witness,
};
pub use queue::{Format, Queue, QueueSetup};
pub use scheduler::Scheduler;
pub use stream::Ring;

/// The frequency of the timestamp counter.
pub const CLOCK_KHZ: u32 = 100_000;
const PAGE: u64 = 4096;

/// Why a queue can go no further.
enum Trouble {
    Fault(Fault),
    /// Something that would hang a real GPU, or that is not simulated.
    Hang(String),
    /// The cause has already been delivered.
    Halted,
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Trouble {
        Trouble::Fault(fault)
    }
}

fn hang_unless(condition: bool, why: impl FnOnce() -> String) -> Result<(), Trouble> {
    if condition {
        Ok(())
    } else {
        Err(Trouble::Hang(why()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Made,
    Waiting,
}

type Step = Result<Progress, Trouble>;

/// Joins the two halves of an address or value in a packet.
pub fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The field of `count` bits that starts at bit `first`.
pub fn bits(word: u32, first: u32, count: u32) -> u32 {
    word >> first & (u32::MAX >> (32 - count))
}

/// The comparison that PM4's and SDMA's polling packets name with `function`.
fn poll_passes(function: u32, value: u32, reference: u32) -> bool {
    let outcomes = [
        true,
        value < reference,
        value <= reference,
        value == reference,
        value != reference,
        value >= reference,
        value > reference,
    ];
    outcomes
        .get(function as usize)
        .is_some_and(|&passes| passes)
}
