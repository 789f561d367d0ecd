//! Two ranges that someone has vouched for, so that any engine, kernel or CPU may copy between them.

#[derive(Clone, Copy)]
pub struct Transfer {
    destination: usize,
    source: usize,
    len: usize,
}

impl Transfer {
    /// # Safety
    /// Until each copy of it has ended, whichever agent is asked to must be allowed to read `len`
    /// bytes at `source`, and to write as many at `destination`.
    #[inline]
    pub unsafe fn new(destination: usize, source: usize, len: usize) -> Self {
        Self {
            destination,
            source,
            len,
        }
    }

    pub fn destination(self) -> usize {
        self.destination
    }

    pub fn source(self) -> usize {
        self.source
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// At most `len` of its bytes, from `offset` on.
    pub(super) fn part(self, offset: usize, len: usize) -> Self {
        let offset = offset.min(self.len);
        Self {
            destination: self.destination + offset,
            source: self.source + offset,
            len: len.min(self.len - offset),
        }
    }

    pub(super) fn run_on_cpu(self) {
        // SAFETY: the promise made to `new`.
        unsafe {
            std::ptr::copy(
                self.source as *const u8,
                self.destination as *mut u8,
                self.len,
            )
        }
    }
}
