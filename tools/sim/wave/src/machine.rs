//! What a shader can reach outside its own registers and LDS.

use std::fmt;

use crate::{Stop, TrapHandler, Watcher};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A store or an atomic.
    Write,
    Execute,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Execute => "instruction fetch",
        })
    }
}

/// A range of GPU addresses and the host memory behind it.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub start: u64,
    pub len: u64,
    /// The host address of `start`, equal to it modulo 16 so that atomics stay aligned.
    pub host: *mut u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchError {
    /// The address is not mapped as executable.
    Fault,
    /// The word changed since the last instruction-cache invalidation.
    Stale,
}

/// An `s_sendmsg sendmsg(MSG_INTERRUPT)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupt {
    /// M0, of which hardware forwards the low 23 or 24 bits: an event id from a kernel, or the
    /// doorbell id and exception bits from a trap handler.
    pub data: u32,
    /// Whether the wave was in its trap handler (STATUS.PRIV).
    pub privileged: bool,
}

/// How a profiler samples a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    HostTrap,
    /// gfx942's stochastic sampling.
    Snapshot,
}

/// The world outside the shader engines. Methods are called from every thread of a dispatch.
///
/// # Safety
///
/// The host range of each [`Mapping`] must be valid for the access that was asked for, until the
/// dispatch ends or the thread that asked has seen [`Machine::mapping_epoch`] change.
pub unsafe trait Machine: Sync {
    /// The mapping that holds `address` and permits `access`, or `None` for a memory fault.
    /// Results are cached, so wider ranges are faster.
    fn translate(&self, address: u64, access: Access) -> Option<Mapping>;

    /// A value that changes whenever a mapping is withdrawn. It is read after each poll, and a
    /// change drops the cached translations.
    fn mapping_epoch(&self) -> u64;

    /// One word of code. Only words that are about to run are fetched, once per dispatch and thread.
    fn fetch(&self, address: u64) -> Result<u32, FetchError>;

    fn interrupt(&self, interrupt: Interrupt);

    /// The 100 MHz real-time counter.
    fn clock(&self) -> u64;

    /// A thread touches memory only between this, which may block, and [`Machine::leave`].
    fn enter(&self) {}

    fn leave(&self) {}

    /// Called every few thousand instructions; `false` cancels the dispatch. It may block, to
    /// suspend the queue. `idle` says that a wave ran `s_sleep`, so it awaits another agent.
    fn poll(&self, idle: bool) -> bool;

    /// Whether the waves are to be saved. Once it is `true`, it stays so until they have been. A
    /// memory fault then counts as an access that is to be tried again after the restore.
    fn wants_save(&self) -> bool {
        false
    }

    /// A wave has halted, and stays resident because it can be saved.
    fn note_halt(&self, _ttmps: &[u32; 16]) {}

    /// A wave that can be saved has had a memory fault. It goes on into its trap handler.
    fn note_fault(&self, _stop: &Stop) {}

    /// Where a debugger lets a wave go on, once it has halted at `pc` with these trap registers.
    fn resume_at(&self, _pc: u64, _ttmps: &[u32; 16]) -> Option<u64> {
        None
    }

    /// What is to be shown all that this thread's waves do to memory.
    fn watcher(&self) -> Option<Box<dyn Watcher + '_>> {
        None
    }

    /// Says whether waves are being sampled, before one runs up to `instructions` more. For each
    /// sample that is due it calls `trap`, which runs the handler on that wave.
    fn sample(&self, _instructions: u32, _trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        false
    }
}
