//! The protocol by which threads share the ring of one SDMA engine.
//!
//! One thread at a time writes, under the lock. The packets come first, then the write pointer with
//! release order, then the doorbell. Both pointers count bytes and never wrap.

use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::abi::*;
use crate::error::Result;
use crate::signal::Backoff;
use crate::sync::{AtomicU64, Mutex};
use crate::thunk::lock;

/// The memory and registers that the engine shares with the host.
pub trait Engine {
    const RING_BYTES: usize;

    /// # Safety
    /// The engine must not be reading that part of the ring.
    unsafe fn write(&self, position: u64, words: &[u32]);

    /// Words of zero are no-ops.
    ///
    /// # Safety
    /// As for [`Self::write`].
    unsafe fn pad(&self, position: u64, bytes: usize);
    /// # Safety
    /// As for [`Self::ring_doorbell`], of each store.
    unsafe fn write_pointer(&self) -> &AtomicU64;

    /// The words before it may be overwritten.
    fn read_position(&self) -> u64;

    /// # Safety
    /// The engine must be allowed all that the ring has it do, up to `position`.
    unsafe fn ring_doorbell(&self, position: u64);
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
    /// Where the last submission for a client ends.
    clients_end: AtomicU64,
}

impl<E: Engine> Circle<E> {
    /// A submission has fewer words than this, since a full ring would look empty to the engine.
    pub const MOST_WORDS: usize = E::RING_BYTES / 4;

    pub fn new(engine: E, wait_idle: bool) -> Self {
        Self {
            engine,
            wait_idle,
            writer: Mutex::default(),
            clients_end: AtomicU64::new(0),
        }
    }

    /// Submits the words that `encode` leaves in its argument, as one piece. `check_running` fails
    /// once the engine will read no more.
    ///
    /// # Safety
    /// The engine must be allowed all that the words have it do, until they have run.
    #[inline]
    pub unsafe fn submit(
        &self,
        check_running: impl Fn() -> Result<()>,
        encode: impl FnOnce(&mut Vec<u32>),
    ) -> Result<()> {
        check_running()?;
        let writer = &mut *lock(&self.writer);
        encode(&mut writer.words);
        // SAFETY: the caller's promise.
        unsafe { self.push(writer, &check_running) }?;
        self.clients_end.store(writer.written, Relaxed);
        Ok(())
    }

    /// Whether the engine has read all that [`Self::submit`] has given it.
    pub fn is_idle(&self) -> bool {
        self.engine.read_position() >= self.clients_end.load(Relaxed)
    }

    /// Submits work of the runtime's own, unless that would put it behind a client's, which may wait
    /// for ever. `encode` may decline too.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    pub unsafe fn submit_if_idle<T>(
        &self,
        check_running: impl Fn() -> Result<()>,
        encode: impl FnOnce(&mut Vec<u32>) -> Option<T>,
    ) -> Option<T> {
        check_running().ok()?;
        let writer = &mut *self.writer.try_lock().ok().filter(|_| self.is_idle())?;
        let encoded = encode(&mut writer.words)?;
        // SAFETY: the caller's promise.
        unsafe { self.push(writer, &check_running) }
            .ok()
            .map(|()| encoded)
    }

    /// # Safety
    /// As for [`Self::submit`], and `writer` must be this ring's.
    #[inline]
    unsafe fn push(
        &self,
        writer: &mut Writer,
        check_running: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        ensure!(
            writer.words.len() < Self::MOST_WORDS,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "a copy's packets do not fit in the {} bytes of an engine's ring",
            E::RING_BYTES
        );
        let (capacity, len) = (E::RING_BYTES as u64, size_of_val(&writer.words[..]) as u64);
        let to_end = capacity - writer.written % capacity;
        if len > to_end {
            // Published apart, because a long submission needs the room that the padding takes.
            self.make_room(writer, to_end, check_running)?;
            // SAFETY: the engine has read that part.
            unsafe { self.engine.pad(writer.written, to_end as usize) };
            writer.written += to_end;
            // SAFETY: the caller's promise.
            unsafe { self.publish(writer.written) };
        }
        self.make_room(writer, len, check_running)?;
        // SAFETY: the engine has read that part.
        unsafe { self.engine.write(writer.written, &writer.words) };
        writer.written += len;
        // SAFETY: the caller's promise.
        unsafe { self.publish(writer.written) };
        Ok(())
    }

    /// Hands over everything before `position`.
    ///
    /// # Safety
    /// As for [`Engine::ring_doorbell`].
    #[inline]
    unsafe fn publish(&self, position: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.engine.write_pointer() }.store(position, Release);
        // SAFETY: the caller's promise.
        unsafe { self.engine.ring_doorbell(position) };
    }

    #[inline]
    fn make_room(
        &self,
        writer: &mut Writer,
        len: u64,
        check_running: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let needed = if self.wait_idle {
            writer.written
        } else {
            (writer.written + len + 1).saturating_sub(E::RING_BYTES as u64)
        };
        if writer.read < needed {
            writer.read = self.wait_until_read(needed, check_running)?;
        }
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
