//! The protocol by which threads share the ring of one SDMA engine.
//!
//! One thread at a time writes, under the lock. The packets come first, then the write pointer with
//! release order, then the doorbell. Both pointers count bytes and never wrap.

use crate::abi::*;
use crate::error::Result;
use crate::signal::Backoff;
use crate::sync::Mutex;
use crate::thunk::lock;

/// The memory and registers that the engine shares with the host.
pub trait Engine {
    const RING_BYTES: usize;

    fn write(&self, position: u64, words: &[u32]);
    /// Words of zero are no-ops.
    fn pad(&self, position: u64, bytes: usize);
    /// Hands over everything before `position`.
    fn publish(&self, position: u64);
    fn read_position(&self) -> u64;
}

#[derive(Default)]
struct Writer {
    words: Vec<u32>,
    written: u64,
    /// The read pointer when it was last looked at, which is only when space runs short.
    read: u64,
}

pub struct Circle<E> {
    pub engine: E,
    /// Whether each submission waits for the engine to finish those before it.
    wait_idle: bool,
    writer: Mutex<Writer>,
}

impl<E: Engine> Circle<E> {
    /// A submission has fewer words than this, so that it always fits after padding to the ring's end.
    pub const MOST_WORDS: usize = E::RING_BYTES / 8;

    pub fn new(engine: E, wait_idle: bool) -> Self {
        Self {
            engine,
            wait_idle,
            writer: Mutex::default(),
        }
    }

    /// Submits the words that `encode` leaves in its argument, as one piece. `check_running` fails
    /// once the engine will read no more.
    #[inline]
    pub fn submit(
        &self,
        check_running: impl Fn() -> Result<()>,
        encode: impl FnOnce(&mut Vec<u32>),
    ) -> Result<()> {
        check_running()?;
        let writer = &mut *lock(&self.writer);
        encode(&mut writer.words);
        ensure!(
            writer.words.len() < Self::MOST_WORDS,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "a copy has too many dependencies"
        );
        let (capacity, len) = (E::RING_BYTES as u64, size_of_val(&writer.words[..]) as u64);
        let to_end = capacity - writer.written % capacity;
        let padding = if len > to_end { to_end } else { 0 };
        let end = writer.written + padding + len;
        // A full ring would look empty to the engine, which compares the pointers modulo its size.
        if end - writer.read >= capacity || self.wait_idle {
            let needed = if self.wait_idle {
                writer.written
            } else {
                end + 1 - capacity
            };
            writer.read = self.wait_until_read(needed, &check_running)?;
        }
        if padding > 0 {
            self.engine.pad(writer.written, padding as usize);
        }
        self.engine.write(end - len, &writer.words);
        writer.written = end;
        self.engine.publish(end);
        Ok(())
    }

    #[cold]
    fn wait_until_read(&self, needed: u64, check_running: &dyn Fn() -> Result<()>) -> Result<u64> {
        let backoff = Backoff::start();
        loop {
            let read = self.engine.read_position();
            if read >= needed {
                return Ok(read);
            }
            check_running()?;
            backoff.pause();
        }
    }
}
