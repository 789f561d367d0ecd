//! How the trap handler reports an exception on a kernel that would not pass it on.

use std::sync::atomic::Ordering::SeqCst;

use crate::thunk::{Buffer, Event};

/// The mailbox and id of an event to fire, and then a word for each doorbell.
pub struct Messages(Buffer);

impl Messages {
    const FIRST_WORD: usize = 16;
    const DOORBELL_BITS: u32 = 10;
    pub const BYTES: usize = Self::FIRST_WORD + (size_of::<u32>() << Self::DOORBELL_BITS);

    pub fn new(buffer: Buffer, event: &Event) -> Self {
        buffer.write(0, &[event.mailbox() as u64, event.id().into()]);
        Self(buffer)
    }

    pub fn address(&self) -> usize {
        self.0.address()
    }

    /// The exceptions that the queue with this doorbell has raised since the last call.
    pub fn take(&self, doorbell_address: u64) -> i64 {
        let doorbell = doorbell_address as usize / size_of::<u64>() % (1 << Self::DOORBELL_BITS);
        // SAFETY: the messages have no 64-bit atomics.
        let word = unsafe {
            self.0
                .atomic_u32(Self::FIRST_WORD + doorbell * size_of::<u32>())
        };
        (word.swap(0, SeqCst) >> Self::DOORBELL_BITS).into()
    }
}
