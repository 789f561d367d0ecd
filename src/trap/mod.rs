//! The trap handlers, assembled from `handler.S` and `sampling.S`.

use std::sync::atomic::Ordering::SeqCst;

use crate::gpu::Family;
use crate::thunk::{Buffer, Event};

pub fn handler(family: Family) -> &'static [u8] {
    match family {
        Family::Gfx9 | Family::Gfx908 | Family::Gfx90a => include_bytes!("handler.gfx900.bin"),
        Family::Gfx94 => include_bytes!("handler.gfx942.bin"),
        Family::Gfx101 => include_bytes!("handler.gfx1010.bin"),
        Family::Gfx103 => include_bytes!("handler.gfx1030.bin"),
        Family::Gfx11 => include_bytes!("handler.gfx1100.bin"),
        Family::Gfx12 => include_bytes!("handler.gfx1200.bin"),
    }
}

/// The handler that also records PC samples. The addresses of its rings go right after it.
pub fn sampling_handler(family: Family) -> Option<&'static [u8]> {
    match family {
        Family::Gfx90a => Some(include_bytes!("sampling.gfx90a.bin")),
        Family::Gfx94 => Some(include_bytes!("sampling.gfx942.bin")),
        Family::Gfx12 => Some(include_bytes!("sampling.gfx1200.bin")),
        _ => None,
    }
}

/// Where a handler leaves its message on a kernel that would not pass it on: the mailbox and id of
/// an event to fire, and then a word for each doorbell.
pub struct Messages(pub Buffer);

impl Messages {
    const FIRST_WORD: usize = 16;
    const DOORBELL_BITS: u32 = 10;
    pub const BYTES: usize = Self::FIRST_WORD + (size_of::<u32>() << Self::DOORBELL_BITS);

    pub fn new(buffer: Buffer, event: &Event) -> Self {
        buffer.write(0, &[event.mailbox() as u64, event.id().into()]);
        Self(buffer)
    }

    /// The exceptions that the queue with this doorbell has raised since the last call.
    pub fn take(&self, doorbell_address: u64) -> i64 {
        let doorbell = doorbell_address as usize / size_of::<u64>() % (1 << Self::DOORBELL_BITS);
        let word = self
            .0
            .atomic_u32(Self::FIRST_WORD + doorbell * size_of::<u32>());
        (word.swap(0, SeqCst) >> Self::DOORBELL_BITS).into()
    }
}
