//! Packets of the SDMA copy engines.

use std::ops::Range;

use super::{Traits, split};

const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC: u32 = 10;
const FILL: u32 = 11;
const TIMESTAMP: u32 = 13;
const CACHE_CONTROL: u32 = 17;

pub const LINEAR_COPY_WORDS: usize = 7;
pub(super) const COPY_RECT: u32 = COPY | 4 << 8;

/// How one GPU's engines must be spoken to.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    gpu: &'static Traits,
    pub most_bytes_per_copy: usize,
    /// Whether the engine can decrement a word in host memory. Otherwise it stores the new value.
    has_atomics: bool,
    flush_host_path: bool,
}

/// A signal as the engine sees it.
#[derive(Clone, Copy, Debug)]
pub struct SignalWord {
    pub address: usize,
    /// Its value at submission.
    pub value: i64,
}

pub struct Encoder<'a> {
    dialect: &'a Dialect,
    words: &'a mut Vec<u32>,
}

impl Dialect {
    pub fn new(
        gpu: &'static Traits,
        has_atomics: bool,
        flush_host_path: bool,
        large_packets: bool,
    ) -> Self {
        Self {
            gpu,
            most_bytes_per_copy: if large_packets {
                gpu.sdma.most_bytes_per_copy
            } else {
                0x3f_ffe0
            },
            has_atomics,
            flush_host_path: flush_host_path && gpu.sdma.can_flush_host_path,
        }
    }

    /// Starts a submission in `words`.
    pub fn encoder<'a>(&'a self, words: &'a mut Vec<u32>) -> Encoder<'a> {
        words.clear();
        Encoder {
            dialect: self,
            words,
        }
    }
}

impl Encoder<'_> {
    #[inline]
    pub(super) fn emit<const N: usize>(&mut self, packet: [u32; N]) {
        self.words.extend_from_slice(&packet);
    }

    pub(super) fn gpu(&self) -> &'static Traits {
        self.dialect.gpu
    }

    /// Holds the engine until the word at `address` equals `value`.
    pub fn poll(&mut self, address: usize, value: u32) {
        const MEMORY_EQUALS: u32 = 1 << 31 | 3 << 28;
        const RETRY_FOREVER: u32 = 0xfff << 16 | 4;
        let [low, high] = split(address);
        self.emit([
            POLL | MEMORY_EQUALS,
            low,
            high,
            value,
            u32::MAX,
            RETRY_FOREVER,
        ]);
    }

    pub fn wait_for_zero(&mut self, signal: SignalWord) {
        for (offset, needed) in [(4, signal.value as u64 >> 32 != 0), (0, signal.value != 0)] {
            if needed {
                self.poll(signal.address + offset, 0);
            }
        }
    }

    pub fn timestamp(&mut self, address: usize) {
        const GET_GLOBAL: u32 = 2 << 8;
        let [low, high] = split(address);
        self.emit([TIMESTAMP | GET_GLOBAL, low, high]);
    }

    /// Makes the writes of the host and of kernels visible to the engine.
    pub fn acquire(&mut self) {
        /// Invalidates the scalar, vector, L1 and L2 caches.
        const INVALIDATE: u32 = 1 << 23 | 1 << 24 | 1 << 25 | 1 << 30;
        if self.dialect.flush_host_path {
            // Firmware takes a register poll of this address as the request.
            self.emit([POLL, 0, 0x8000_0000, 0, 0, 0]);
        }
        self.control_caches(INVALIDATE);
    }

    /// Makes the engine's writes visible.
    pub fn release(&mut self) {
        self.control_caches(0);
    }

    /// An engine goes through the GPU's caches if they are layered.
    fn control_caches(&mut self, invalidate: u32) {
        const FROM_USER: u32 = 1 << 8;
        /// Writes back the scalar and L2 caches.
        const WRITE_BACK: u32 = 1 << 22 | 1 << 31;
        if self.gpu().has_layered_caches {
            self.emit([CACHE_CONTROL | FROM_USER, 0, WRITE_BACK | invalidate, 0, 0]);
        }
    }

    pub fn copy(&mut self, destination: usize, source: usize, len: usize) {
        let mut done = 0;
        while done < len {
            let bytes = (len - done).min(self.dialect.most_bytes_per_copy);
            let ([from, from_high], [to, to_high]) = (
                split(source.wrapping_add(done)),
                split(destination.wrapping_add(done)),
            );
            self.emit::<LINEAR_COPY_WORDS>([
                COPY,
                bytes as u32 - 1,
                0,
                from,
                from_high,
                to,
                to_high,
            ]);
            done += bytes;
        }
    }

    /// Fills as the kernel's own wipes do, with the sizes that it trusts each engine with.
    pub fn zero(&mut self, range: Range<usize>) {
        let most = self.gpu().sdma.most_bytes_per_fill;
        for start in range.clone().step_by(most) {
            let ([low, high], bytes) = (split(start), most.min(range.end - start));
            self.emit([FILL, low, high, 0, bytes as u32 - 1]);
        }
    }

    pub fn store(&mut self, address: usize, value: u32) {
        const UNCACHED: u32 = 3 << 16;
        let [low, high] = split(address);
        self.emit([
            FENCE
                | if self.gpu().has_layered_caches {
                    UNCACHED
                } else {
                    0
                },
            low,
            high,
            value,
        ]);
    }

    pub fn decrement(&mut self, signal: SignalWord) {
        const ADD_64: u32 = 47 << 25;
        if self.dialect.has_atomics {
            let [low, high] = split(signal.address);
            return self.emit([ATOMIC | ADD_64, low, high, u32::MAX, u32::MAX, 0, 0, 0]);
        }
        let [low, high] = split(signal.value.wrapping_sub(1) as usize);
        if high != split(signal.value as usize)[1] {
            self.store(signal.address + 4, high);
        }
        self.store(signal.address, low);
    }

    pub fn interrupt(&mut self, mailbox: usize, event: u32) {
        self.store(mailbox, event);
        self.emit([TRAP, event]);
    }

    /// Ends the submission. A no-op's header counts the words that it skips.
    pub fn finish(self) {
        if let Some(skipped) = self
            .dialect
            .gpu
            .sdma
            .least_words
            .checked_sub(self.words.len() + 1)
        {
            self.words.push((skipped as u32) << 16);
            self.words.resize(self.dialect.gpu.sdma.least_words, 0);
        }
    }
}
