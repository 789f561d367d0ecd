//! Packets of the SDMA copy engines.

use std::ops::Range;

use super::{Traits, split};
use crate::abi::*;

const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC: u32 = 10;
const FILL: u32 = 11;
const TIMESTAMP: u32 = 13;
const CACHE_CONTROL: u32 = 17;

pub const LINEAR_COPY_WORDS: usize = 7;
pub const SWAP_ALIGNMENT: usize = 64;
/// The two destinations of a packet must be a multiple of this apart.
pub const BROADCAST_ALIGNMENT: usize = 32;
pub(super) const COPY_RECT: u32 = COPY | 4 << 8;

/// How one GPU's engines must be spoken to.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    gpu: &'static Traits,
    pub most_bytes_per_copy: usize,
    /// Whether the engine can decrement a word in host memory. Otherwise it stores the new value.
    has_atomics: bool,
    flush_host_path: bool,
    /// The code of the system's scope, or zero where packets name none.
    scope: u32,
}

/// A signal as the engine sees it.
#[derive(Clone, Copy, Debug)]
pub struct SignalWord {
    pub address: usize,
    /// Its value at submission.
    pub value: i64,
}

/// Holds when the masked 64-bit word at `address` is to `value` as `function` says.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub address: usize,
    pub function: hsa_amd_memory_copy_wait_function_t,
    pub value: u64,
    pub mask: u64,
}

/// Of a 64-bit word.
#[derive(Clone, Copy)]
pub enum Change {
    Store(u64),
    Add(u64),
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
            scope: if gpu.has_scoped_caches { 3 } else { 0 },
        }
    }

    /// The longest packet that leaves the next one's addresses as aligned as its own.
    pub fn most_aligned_bytes(&self) -> usize {
        self.most_bytes_per_copy / SWAP_ALIGNMENT * SWAP_ALIGNMENT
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

    /// What a copy has in its header, and in the word of its options. AMD's runtime sets the NPD bit
    /// wherever it names scopes.
    pub(super) fn copy_scopes(&self) -> [u32; 2] {
        let scope = self.dialect.scope;
        [(scope & 1) << 28, scope << 18 | scope << 26]
    }

    /// Holds the engine until the word at `address` equals `value`.
    pub fn poll(&mut self, address: usize, value: u32) {
        self.poll_masked(address, HSA_AMD_MEMORY_COPY_WAIT_EQ, value, u32::MAX);
    }

    /// The interface numbers the comparisons as the engine does.
    fn poll_masked(
        &mut self,
        address: usize,
        function: hsa_amd_memory_copy_wait_function_t,
        value: u32,
        mask: u32,
    ) {
        const MEMORY: u32 = 1 << 31;
        const RETRY_FOREVER: u32 = 0xfff << 16 | 4;
        let ([low, high], header) = (split(address), POLL | MEMORY | function.0 << 28);
        let options = RETRY_FOREVER | self.dialect.scope << 28;
        self.emit([header, low, high, value, mask, options]);
    }

    /// An engine compares 32 bits at a time. So the low half must pass by itself, once the high half
    /// does not stand in the way.
    pub fn wait_until(&mut self, comparison: Comparison) {
        let Comparison {
            address, function, ..
        } = comparison;
        let [value, mask] = [comparison.value, comparison.mask].map(|word| split(word as usize));
        let of_high = match function {
            _ if mask[0] | value[0] == 0 && mask[1] != 0 => {
                return self.poll_masked(address + 4, function, value[1], mask[1]);
            }
            HSA_AMD_MEMORY_COPY_WAIT_LT => HSA_AMD_MEMORY_COPY_WAIT_LE,
            HSA_AMD_MEMORY_COPY_WAIT_GT => HSA_AMD_MEMORY_COPY_WAIT_GE,
            HSA_AMD_MEMORY_COPY_WAIT_NE => HSA_AMD_MEMORY_COPY_WAIT_ALWAYS,
            _ => function,
        };
        self.poll_masked(address + 4, of_high, value[1], mask[1]);
        self.poll_masked(address, function, value[0], mask[0]);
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
        self.emit([TIMESTAMP | GET_GLOBAL | self.dialect.scope << 24, low, high]);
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
        if self.gpu().has_layered_caches && self.dialect.scope == 0 {
            self.emit([CACHE_CONTROL | FROM_USER, 0, WRITE_BACK | invalidate, 0, 0]);
        }
    }

    pub fn copy(&mut self, destination: usize, source: usize, len: usize) {
        let most = self.dialect.most_bytes_per_copy;
        self.linear(COPY, [source, destination], len, most);
    }

    pub fn broadcast(&mut self, [first, second]: [usize; 2], source: usize, len: usize) {
        const TWO_DESTINATIONS: u32 = 1 << 27;
        let most = self.dialect.most_aligned_bytes();
        self.linear(COPY | TWO_DESTINATIONS, [source, first, second], len, most);
    }

    pub fn swap(&mut self, both: [usize; 2], len: usize) {
        const SWAP: u32 = 9 << 8;
        self.linear(COPY | SWAP, both, len, self.dialect.most_aligned_bytes());
    }

    #[inline]
    fn linear<const N: usize>(&mut self, header: u32, starts: [usize; N], len: usize, most: usize) {
        let (mut done, [scoped, scopes]) = (0, self.copy_scopes());
        while done < len {
            let bytes = (len - done).min(most);
            self.emit([header | scoped, bytes as u32 - 1, scopes]);
            for start in starts {
                self.emit(split(start.wrapping_add(done)));
            }
            done += bytes;
        }
    }

    /// Fills as the kernel's own wipes do, with the sizes that it trusts each engine with.
    pub fn zero(&mut self, range: Range<usize>) {
        let most = self.gpu().sdma.most_bytes_per_fill;
        let header = FILL | self.dialect.scope << 24 | (self.dialect.scope & 1) << 29;
        for start in range.clone().step_by(most) {
            let ([low, high], bytes) = (split(start), most.min(range.end - start));
            self.emit([header, low, high, 0, bytes as u32 - 1]);
        }
    }

    pub fn store(&mut self, address: usize, value: u32) {
        const UNCACHED: u32 = 3 << 16;
        const IN_SYSTEM: u32 = 1 << 20;
        let ([low, high], scope) = (split(address), self.dialect.scope);
        let uncached = u32::from(self.gpu().has_layered_caches) * UNCACHED;
        let header = FENCE | uncached | scope << 24 | ((scope & 1) * IN_SYSTEM);
        self.emit([header, low, high, value]);
    }

    /// An addition to host memory needs atomics.
    #[inline]
    pub fn change(&mut self, address: usize, change: Change) {
        const ADD_64: u32 = 47 << 25;
        match change {
            Change::Add(amount) => {
                let ([low, high], by) = (split(address), split(amount as usize));
                let header = ATOMIC | ADD_64 | self.dialect.scope << 20;
                self.emit([header, low, high, by[0], by[1], 0, 0, 0]);
            }
            Change::Store(value) => {
                let [low, high] = split(value as usize);
                self.store(address + 4, high);
                self.store(address, low);
            }
        }
    }

    pub fn decrement(&mut self, signal: SignalWord) {
        if self.dialect.has_atomics {
            return self.change(signal.address, Change::Add(u64::MAX));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Version;

    #[test]
    fn gfx1250_names_the_systems_scope_in_place_of_flushes() {
        let (dialect, mut words) = (
            Dialect::new(Traits::of(Version(12, 5, 0)), true, false, true),
            Vec::new(),
        );
        let mut encoder = dialect.encoder(&mut words);
        encoder.poll(0x10, 0);
        encoder.acquire();
        encoder.copy(0x30, 0x20, 4);
        encoder.zero(0x40..0x44);
        encoder.release();
        encoder.timestamp(0x50);
        encoder.change(0x60, Change::Add(1));
        encoder.store(0x70, 7);
        let packets: [&[u32]; 6] = [
            &[0xb000_0008, 0x10, 0, 0, u32::MAX, 0x3fff_0004],
            &[0x1000_0001, 3, 0x0c0c_0000, 0x20, 0, 0x30, 0],
            &[0x2300_000b, 0x40, 0, 0, 3],
            &[0x0300_020d, 0x50, 0],
            &[0x5e30_000a, 0x60, 0, 1, 0, 0, 0, 0],
            &[0x0313_0005, 0x70, 0, 7],
        ];
        assert_eq!(words, packets.concat());
    }
}
