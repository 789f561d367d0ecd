//! All that a queue needs of the machine around it: memory, interrupts and a witness.

use crate::{Auditor, CodeCache, QueueSetup};
use kfdsim_wave::{Access, Sample, TrapHandler};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    NotPresent,
    ReadOnly,
    NoExecute,
}

impl FaultKind {
    pub(crate) fn explain(self) -> &'static str {
        match self {
            FaultKind::NotPresent => "not mapped to this GPU",
            FaultKind::ReadOnly => "read-only",
            FaultKind::NoExecute => "not executable",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub address: u64,
    pub access: Access,
    pub kind: FaultKind,
}

/// Host memory that stays mapped for as long as this is held.
pub trait Pages: Send + Sync {
    /// Zeroes whole pages, from the host address `host`, by freeing them. Gives `false` if it cannot.
    fn discard(&self, host: u64, length: u64) -> bool;
}

/// What a checker needs to know of a mapping.
#[derive(Clone, Copy, Default)]
pub struct MemoryTraits {
    /// The GPU's caches do not hold it.
    pub is_coherent: bool,
    /// It is this GPU's own VRAM.
    pub is_local: bool,
    /// It is a whole object of the driver's, and not pages that the process shares as they are.
    pub is_object: bool,
}

/// Whole pages of GPU addresses that are contiguous on the host and have one set of permissions.
#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    /// The host address of the range's start.
    pub host: u64,
    pub pages: Option<Arc<dyn Pages>>,
    pub is_vram: bool,
    pub traits: MemoryTraits,
}

/// One address space of one GPU.
///
/// # Safety
///
/// The host range of a [`Region`] is valid for the access that was asked for while its `pages` are
/// held or, if it has none, until [`Memory::epoch`] changes.
pub unsafe trait Memory: Send + Sync {
    /// The region that holds `address`. Results are cached until the epoch changes.
    fn translate(&self, address: u64, access: Access) -> Result<Region, Fault>;

    /// A value that changes whenever translations must be forgotten.
    fn epoch(&self) -> u64;

    /// The kind of memory at `address`, for the trace.
    fn kind(&self, address: u64) -> String;

    /// An address as the trace shows it: `0x7f00<GTT|WRITABLE>`.
    fn annotate(&self, address: u64) -> String {
        match address {
            0 => "0".to_owned(),
            _ => format!("{address:#x}<{}>", self.kind(address)),
        }
    }
}

/// What the GPU tells the host of a queue.
#[derive(Clone, Copy, Debug)]
pub enum Interrupt<'a> {
    /// A packet asked for one, with this number.
    Packet(u32),
    /// A wave sent a message, `privileged` if it was in its trap handler.
    Wave { data: u32, privileged: bool },
    /// The queue halts, with one of the codes in [`crate::exception`].
    Exception(u32),
    /// The queue halts. The text says what made the access.
    Fault(Fault, &'a str),
    /// The queue halts, on something that would hang a real GPU or is not simulated.
    Hang(&'a str),
}

/// Watches a queue, and changes nothing that it does.
pub trait Witness {
    fn is_tracing(&self) -> bool;

    fn trace(&self, kind: &str, fields: &str);

    /// Tells the user of a program's mistake.
    fn report(&self, message: &str);

    fn count_dispatch(&self) {}

    /// Code may have been loaded in this range.
    fn note_new_code(&self, _range: Range<u64>) {}

    /// Names the kernel that starts at `entry`, and the source of its instruction at `pc`.
    fn describe_code(&self, _entry: u64, _pc: u64) -> Option<String> {
        None
    }

    /// What is to check all that a new queue does.
    fn auditor(self: Arc<Self>, _setup: &QueueSetup) -> Option<Box<dyn Auditor>> {
        None
    }
}

/// What only the kernel's own queues can reach.
pub trait Privileged {
    /// Registers are numbered in dwords.
    fn read_register(&self, register: u32) -> u32;

    fn write_register(&self, register: u32, value: u32);

    /// Makes the hub forget the translations of the VMIDs in this mask.
    fn invalidate_tlbs(&self, vmids: u32);

    /// Runs a PM4 command that the packet processor leaves to the scheduler, or says why it cannot.
    fn schedule(&self, command: &[u32]) -> Result<(), String>;
}

/// Where one queue plugs into the machine.
pub trait Port: Memory + Witness {
    /// The word that the host writes to ring the queue.
    fn doorbell(&self) -> &AtomicU64;

    /// Another address space and address at which the write pointer is read, if there is one.
    fn write_pointer_alias(&self) -> Option<(Arc<dyn Memory>, u64)> {
        None
    }

    /// Gives `true` if the interrupt tells the queue's owner of an exception.
    fn interrupt(&self, interrupt: Interrupt) -> bool;

    /// With XNACK, asks the host to mend a wave's or a copy's fault. Gives `true` if the access is
    /// to be tried again.
    fn retries(&self, _fault: Fault) -> bool {
        false
    }

    /// Whether the address space has been stopped for good, with all of its queues.
    fn is_halted(&self) -> bool;

    /// The timestamp counter, at [`crate::CLOCK_KHZ`].
    fn clock(&self) -> u64;

    /// The instruction cache, which the queues of an address space share.
    fn code(&self) -> &CodeCache;

    /// A kernel that runs for longer is taken to hang.
    fn kernel_time_limit(&self) -> Option<Duration> {
        None
    }

    fn trap_handler(&self) -> Option<TrapHandler>;

    fn privileged(&self) -> Option<&dyn Privileged> {
        None
    }

    /// As [`kfdsim_wave::Machine::sample`].
    fn sample(&self, _instructions: u32, _trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        false
    }
}
