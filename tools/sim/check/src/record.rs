//! What is remembered of one access to one word.

use crate::clock::Number;

/// A workgroup's time moves on at each barrier and release. It stops here, and then orders everything.
pub const LAST_TIME: u32 = (1 << 17) - 1;
/// Workgroups are told apart by this many bits of their numbers.
pub const GROUP_MASK: u32 = (1 << 27) - 1;

pub mod flag {
    /// Atomic for all of a GPU.
    pub const ATOMIC: u32 = 1 << 10;
    /// Atomic at least for its workgroup.
    pub const GROUP_ATOMIC: u32 = 1 << 11;
    /// A compare-and-swap, whose loop compilers start with a plain load.
    pub const COMPARES: u32 = 1 << 12;
    /// It stored what an unordered write had stored.
    pub const REPEATS: u32 = 1 << 13;
    /// It may be a flag that tells of earlier work.
    pub const SIGNALS: u32 = 1 << 14;
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Record {
    /// Zero if there was no access.
    pub work: Number,
    /// The instruction's distance from the kernel's entry.
    pub site: i32,
    /// The workgroup, and in the low 5 bits the wave.
    pub wave: u32,
    /// From the top: the time, the flags, the lane, and a bit for each byte.
    rest: u32,
}

impl Record {
    pub fn of_wave(work: Number, site: i32, [group, wave]: [u32; 2], time: u32) -> Self {
        let (wave, rest) = (group << 5 | wave, time << 15);
        Self {
            work,
            site,
            wave,
            rest,
        }
    }

    pub fn of_engine(work: Number) -> Self {
        Self::of_wave(work, 0, [0; 2], 0).with(0xf)
    }

    /// Adds flags or bytes.
    pub fn with(mut self, bits: u32) -> Self {
        self.rest |= bits;
        self
    }

    pub fn in_lane(self, lane: usize) -> Self {
        self.with((lane as u32) << 4)
    }

    pub fn has(self, flag: u32) -> bool {
        self.rest & flag != 0
    }

    pub fn group(self) -> u32 {
        self.wave >> 5
    }

    pub fn time(self) -> u32 {
        self.rest >> 15
    }

    pub fn lane(self) -> u32 {
        self.rest >> 4 & 63
    }

    pub fn bytes(self) -> u32 {
        self.rest & 0xf
    }

    pub fn shares_wave(self, other: Self) -> bool {
        self.work == other.work && self.wave == other.wave
    }

    pub fn shares_group(self, other: Self) -> bool {
        self.work == other.work && self.group() == other.group()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.bytes() & other.bytes() != 0
    }

    /// A wave that goes through a word byte by byte has accessed all of it.
    pub fn after(self, earlier: Self) -> Self {
        match self.shares_wave(earlier) && self.time() == earlier.time() {
            true => self.with(earlier.bytes()),
            false => self,
        }
    }

    pub fn is_atomic_with(self, other: Self) -> bool {
        let both = |flag| self.has(flag) && other.has(flag);
        both(flag::ATOMIC) || both(flag::GROUP_ATOMIC) && self.shares_group(other)
    }

    /// Whether this read needs no order with `write`. An atomic read may go with any, since most GPUs'
    /// atomic stores look like plain ones.
    pub fn tolerates(self, write: Self) -> bool {
        self.has(flag::ATOMIC)
            || self.is_atomic_with(write)
            || write.has(flag::COMPARES | flag::REPEATS)
    }
}

/// The words that `len` bytes at `address` lie in: the address of each, and a bit for each byte of it.
#[inline(always)]
pub fn words(address: u64, len: u64) -> impl Iterator<Item = (u64, u32)> {
    let end = address.saturating_add(len);
    (address / 4..end.div_ceil(4)).map(move |word| {
        let (before, after) = (
            address.saturating_sub(4 * word),
            (4 * word).wrapping_add(4).saturating_sub(end),
        );
        (4 * word, 0xf << before & 0xf >> after)
    })
}

/// The bits of a word that a record's bytes are.
#[inline(always)]
pub fn bits_of(bytes: u32) -> u32 {
    (bytes.wrapping_mul(0x0020_4081) & 0x0101_0101) * 0xff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unaligned_access_has_parts_of_its_first_and_last_words() {
        assert_eq!(
            Vec::from_iter(words(7, 8)),
            [(4, 0b1000), (8, 0b1111), (12, 0b0111)]
        );
        assert_eq!(Vec::from_iter(words(5, 2)), [(4, 0b0110)]);
        assert_eq!(bits_of(0b1010), 0xff00_ff00);
    }
}
