//! In place of the signals that processes share, which are only ever polled.

pub(super) struct SharedSignal;

impl super::Signals {
    pub(super) fn find_shared(&self, _: usize) -> Option<super::Signal> {
        None
    }
}
