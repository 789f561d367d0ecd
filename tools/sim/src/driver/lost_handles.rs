//! The GEM handle that Linux deletes twice.
//!
//! KFD gives each object a GEM handle, which its first export goes through. An import on the same GPU
//! shares the exporter's, and freeing each deletes that number. The second deletion hits whichever
//! object has taken the number meanwhile. Here that is always the oldest one that the second process
//! has made on the GPU since the first deletion, and it never exports another's pages.

use super::memory::{Memory, Object, Pages};
use super::sharing::Label;
use super::{Backing, Process};
use crate::host;
use nix::time::ClockId;

/// The interface version of the first kernels that have these handles.
const HAS_HANDLES: u16 = 14;

fn now() -> u64 {
    host::nanoseconds(ClockId::CLOCK_MONOTONIC)
}

pub struct GemHandle {
    made: u64,
    /// It is the one that the pages' label tells of.
    is_shared: bool,
    /// The kernel keeps the first export, and needs no handle for another.
    is_exported: bool,
    pub is_lost: bool,
}

impl GemHandle {
    pub fn new() -> Self {
        Self {
            made: now(),
            is_shared: false,
            is_exported: false,
            is_lost: false,
        }
    }

    /// For an import on GPU `holder`.
    pub fn of_import(backing: &Backing, holder: usize) -> Self {
        let label: Label = backing.label();
        Self {
            is_shared: label.owner() == holder
                && label.handle_deleted == 0
                && !backing.is_foreign(),
            is_exported: true,
            ..Self::new()
        }
    }

    pub fn note_export(&mut self, is_original: bool) {
        self.is_shared |= is_original;
        self.is_exported = true;
    }
}

impl Process {
    /// `object` has just been freed, and had `handle` as KFD's.
    pub(super) fn delete_gem_handle(&self, memory: &mut Memory, handle: u64, object: &Object) {
        let (Pages::Owned(backing), true) = (&object.pages, object.gem.is_shared) else {
            return;
        };
        let mut label: Label = backing.label();
        let deleted = std::mem::replace(&mut label.handle_deleted, now());
        backing.set_label(&label);
        if deleted == 0 || !self.is_at_least(HAS_HANDLES) {
            return;
        }
        let on_the_gpu = memory
            .objects
            .iter_mut()
            .filter(|it| it.0 >> 32 == handle >> 32);
        let younger = on_the_gpu
            .map(|it| &mut it.1.gem)
            .filter(|it| it.made > deleted);
        if let Some(victim) = younger.min_by_key(|it| it.made) {
            victim.is_lost = !victim.is_exported;
        }
    }
}
