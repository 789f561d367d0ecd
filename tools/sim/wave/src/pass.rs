//! Passes: the small closures that instructions are lowered to.
//!
//! Every decision about an instruction is made once, when its passes are built. Most passes read
//! some rows of the wave's register file and write others.

use crate::simd::{self, Aligned};
use crate::wave::{Wave, halves, joined};

/// Acts on a wave and its group's LDS. It cannot fail.
pub type Pass = Box<dyn Fn(&mut Wave, &mut [u64])>;

/// A row of the register file: a vector register, or one of the temporaries before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u32);

impl Slot {
    /// Always zero.
    pub const ZERO: Self = Self(0);
    /// All ones in the lanes of EXEC, within a block.
    pub const ACTIVE: Self = Self(15);
    /// As `ACTIVE`, less the lanes that the current instruction's DPP keeps it from writing.
    pub const PERMITTED: Self = Self(16);
    pub const TEMPORARIES: usize = 17;

    /// For the low and high words of one of four sources.
    pub fn source(index: usize) -> [Self; 2] {
        [1, 2].map(|word| Self(2 * index as u32 + word))
    }

    /// For the two words and the flag of either half of an instruction.
    pub fn output(half: usize) -> [Self; 3] {
        [9, 10, 11].map(|word| Self(3 * half as u32 + word))
    }
}

/// A constant or up to two scalar registers, in a form that needs few branches.
#[derive(Clone, Copy, Default)]
pub struct Scalar {
    pub constant: u64,
    /// The bits of the registers that count.
    pub mask: u64,
    /// The bit that is extended, if any.
    pub sign: u64,
    pub first: u8,
}

impl Scalar {
    #[inline(always)]
    pub fn read(&self, wave: &Wave) -> u64 {
        let bits =
            joined([0, 1].map(|word| wave.sgprs[usize::from(self.first) + word])) & self.mask;
        (bits ^ self.sign).wrapping_sub(self.sign) | self.constant
    }

    #[inline(always)]
    pub fn write(&self, wave: &mut Wave, value: u64) {
        let ([low, high], first) = (halves(value), usize::from(self.first));
        if self.mask != 0 {
            wave.sgprs[first] = low;
        }
        if self.mask == u64::MAX {
            wave.sgprs[first + 1] = high;
        }
    }
}

/// Compiles `body` for AVX2 and FMA if the host has them, which its last argument then says.
/// Only what is inlined benefits, so `body` must be an `#[inline(always)]` closure.
#[inline(always)]
pub fn pass(body: impl Fn(&mut Wave, &mut [u64], bool) + 'static) -> Pass {
    #[cfg(target_arch = "x86_64")]
    if simd::is_wide() {
        #[target_feature(enable = "avx2,fma")]
        fn wide(body: impl Fn(&mut Wave, &mut [u64], bool) + 'static) -> Pass {
            Box::new(move |wave, lds| body(wave, lds, true))
        }
        // SAFETY: the host has the features that `wide` is compiled for.
        return unsafe { wide(body) };
    }
    Box::new(move |wave, lds| body(wave, lds, false))
}

/// Applies `function` to each lane's words in `from`, and puts its results in `to`.
pub fn map<const I: usize, const O: usize>(
    from: [Slot; I],
    to: [Slot; O],
    function: impl Fn([u32; I]) -> [u32; O] + 'static,
) -> Pass {
    map_with(
        from,
        to,
        |_, _| (),
        #[inline(always)]
        move |(), words, _| function(words),
    )
}

/// As [`map`]. For each half of the wave, `uniform` reads something that its 32 lanes share;
/// `function` gets that too, and the lane's number within the half.
pub fn map_with<const I: usize, const O: usize, U: Copy>(
    from: [Slot; I],
    to: [Slot; O],
    uniform: impl Fn(&Wave, usize) -> U + 'static,
    function: impl Fn(U, [u32; I], u32) -> [u32; O] + 'static,
) -> Pass {
    pass(
        #[inline(always)]
        move |wave, _, wide| {
            for half in 0..wave.lanes / 32 {
                let shared = uniform(wave, half);
                map_half(
                    wave,
                    (half, wide),
                    (&from, !0),
                    (&to, !0),
                    #[inline(always)]
                    |words, lane| function(shared, words, lane),
                );
            }
        },
    )
}

/// Each list of rows comes with a bit for those that are used. All are read before any is written.
#[inline(always)]
pub fn map_half<const I: usize, const O: usize>(
    wave: &mut Wave,
    (half, wide): (usize, bool),
    (from, reads): (&[Slot; I], u32),
    (to, writes): (&[Slot; O], u32),
    function: impl Fn([u32; I], u32) -> [u32; O],
) {
    let mut sources = [&[0; 32]; I];
    for (index, source) in sources.iter_mut().enumerate() {
        if reads >> index & 1 != 0 {
            *source = wave.half(from[index], half);
        }
    }
    let mut results = Aligned([[0; 32]; O]);
    for lane in simd::half_wave(wide) {
        let mut words = [0; I];
        for (word, source) in words.iter_mut().zip(&sources) {
            *word = source[lane];
        }
        let words = function(words, lane as u32);
        for (result, word) in results.0.iter_mut().zip(&words) {
            result[lane] = *word;
        }
    }
    for (index, result) in results.0.iter().enumerate() {
        if writes >> index & 1 != 0 {
            *wave.half_mut(to[index], half) = *result;
        }
    }
}
