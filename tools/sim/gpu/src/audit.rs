//! What a checker is told of a queue's packets.

use std::ops::Range;

use kfdsim_wave::{Access, Dispatch, Scope, Watcher};

pub enum Note {
    /// The queue has taken this value from its doorbell.
    Rung(u64),
    /// A packet begins, which a doorbell of at least this value has submitted.
    Begin {
        doorbell: u64,
    },
    /// What follows waits for the queue's earlier kernels.
    Drain,
    /// A wait has ended, on finding this in the word at `address`.
    Waited {
        address: u64,
        value: u32,
    },
    Acquire(Scope),
    /// `after_all` says that the queue's earlier kernels have ended first.
    Release {
        scope: Scope,
        after_all: bool,
    },
    /// The word is about to get this value, to tell of the queue's progress.
    Signal {
        address: u64,
        value: u32,
        after_all: bool,
    },
    /// What the host has written to VRAM is flushed.
    FlushHostPath,
    /// The next transfer names the system's scope, so no cache keeps any of it.
    Bypass,
    /// A copy or a fill of this many bytes begins. Its moves follow.
    Transfer {
        bytes: u64,
    },
    Move {
        range: Range<u64>,
        access: Access,
    },
    /// The read pointer is about to pass a packet that has finished.
    Consumed,
    Stopped,
}

/// It changes nothing that the queue does.
pub trait Auditor: Send + Sync {
    fn note(&self, note: Note);

    /// The kernel has ended when the result is dropped.
    fn launch(&self, dispatch: &Dispatch) -> Box<dyn KernelAudit>;
}

pub trait KernelAudit: Sync {
    fn watcher(&self) -> Box<dyn Watcher + Send + '_>;
}

impl crate::Queue {
    #[inline(always)]
    pub(crate) fn note(&self, note: impl FnOnce() -> Note) {
        if let Some(auditor) = &self.auditor {
            auditor.note(note());
        }
    }

    /// A transfer of `len` bytes at each of these addresses.
    pub(crate) fn note_transfer(&self, len: u64, ends: impl IntoIterator<Item = (u64, Access)>) {
        self.note(|| Note::Transfer { bytes: len });
        for (start, access) in ends {
            self.note_move(start, len, access);
        }
    }

    pub(crate) fn note_move(&self, start: u64, len: u64, access: Access) {
        let range = start..start.saturating_add(len);
        self.note(|| Note::Move { range, access });
    }

    pub(crate) fn note_signal(&self, address: u64, value: u32) {
        let after_all = matches!(self.setup.format, crate::Format::Sdma { .. });
        self.note(|| Note::Signal {
            address,
            value,
            after_all,
        });
    }

    /// The cache control word of gfx10 and later.
    pub(crate) fn note_cache_control(&self, control: u32, after_all: bool) {
        const SCALAR_AND_VECTOR: u32 = 3 << 7;
        const INVALIDATE_L2: u32 = 1 << 14;
        const WRITE_BACK_L2: u32 = 1 << 15;
        let (near, far) = (
            control & SCALAR_AND_VECTOR != 0,
            control & INVALIDATE_L2 != 0,
        );
        self.note_fences(control & WRITE_BACK_L2 != 0, [near, far], after_all);
    }

    /// A command that may write the L2 back, and invalidate the caches above it and the L2 itself.
    pub(crate) fn note_fences(&self, writes_back: bool, [near, far]: [bool; 2], after_all: bool) {
        let scope = if writes_back {
            Scope::System
        } else {
            Scope::Agent
        };
        self.note(|| Note::Release { scope, after_all });
        if near || far {
            self.note(|| Note::Acquire(if far { Scope::System } else { Scope::Agent }));
        }
    }
}
