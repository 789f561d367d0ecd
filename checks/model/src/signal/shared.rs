//! In place of the signals that processes share. A slot that is unmapped may not be touched again.

use std::sync::atomic::Ordering::SeqCst;

use super::slot::SHARED;
use super::{Signal, Signals};

#[derive(Default)]
pub(super) struct SharedSignals;

impl Signals {
    pub fn create_shared(&self, value: i64) -> &Signal {
        let signal = self.create(value, false).unwrap();
        // SAFETY: the stand-in unmaps it as a shared one.
        unsafe { signal.flag_word() }.fetch_or(SHARED, SeqCst);
        signal
    }

    pub(super) unsafe fn find_shared(&self, _: usize) -> Option<&Signal> {
        None
    }

    pub(super) unsafe fn unmap_shared(&self, address: usize) {
        crate::sync::unmap(address..address + size_of::<Signal>());
    }

    pub(super) fn count_observer(&self, signal: &Signal, _: isize) {
        signal.is_live();
    }

    pub(super) fn wake_peers(&self, signal: &Signal) {
        signal.is_live();
    }
}
