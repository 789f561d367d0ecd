//! Memory that a client provides for code.

use std::ops::Range;

/// Addresses that someone has vouched for, so that freezing an executable may write its code there.
pub struct Place(Range<usize>);

impl Place {
    /// # Safety
    /// If virtual memory is mapped there, it must be the caller's to write, and stay mapped until the
    /// executable that is loaded there is destroyed.
    pub unsafe fn new(range: Range<usize>) -> Self {
        Self(range)
    }

    pub(super) fn into_range(self) -> Range<usize> {
        self.0
    }
}
