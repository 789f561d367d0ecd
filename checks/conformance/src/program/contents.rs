//! The model of a block's bytes. Its size follows what was written, so a block can be gigabytes.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// Bytes that repeat for ever.
#[derive(Clone)]
pub struct Pattern {
    period: Arc<[u8]>,
    phase: usize,
}

impl Pattern {
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            period: bytes.into(),
            phase: 0,
        }
    }

    pub fn word(value: u32) -> Self {
        Self::of(&value.to_ne_bytes().repeat(1024))
    }

    pub fn noise(phase: u32) -> Self {
        // A prime period, so that data that is misplaced by whole pages never matches.
        static NOISE: LazyLock<Pattern> =
            LazyLock::new(|| Pattern::of(&rocrtst::pattern(1, 65_521)));
        NOISE.after(phase as usize)
    }

    fn after(&self, skipped: usize) -> Self {
        Self {
            period: self.period.clone(),
            phase: (self.phase + skipped) % self.period.len(),
        }
    }

    pub fn bytes(&self, length: usize) -> Vec<u8> {
        let (mut bytes, mut next) = (Vec::with_capacity(length), &self.period[self.phase..]);
        while bytes.len() < length {
            bytes.extend_from_slice(&next[..next.len().min(length - bytes.len())]);
            next = &self.period;
        }
        bytes
    }
}

/// The parts that are known, which do not overlap.
#[derive(Default)]
pub struct Contents(Vec<(Range<usize>, Pattern)>);

impl Contents {
    pub fn within(&self, window: Range<usize>) -> impl Iterator<Item = (Range<usize>, Pattern)> {
        self.0.iter().filter_map(move |(part, pattern)| {
            let common = part.start.max(window.start)..part.end.min(window.end);
            (!common.is_empty()).then(|| (common.clone(), pattern.after(common.start - part.start)))
        })
    }

    fn forget(&mut self, window: Range<usize>) {
        self.0 = self
            .within(0..window.start)
            .chain(self.within(window.end..usize::MAX))
            .collect();
    }

    pub fn set(&mut self, window: Range<usize>, pattern: Pattern) {
        self.forget(window.clone());
        self.0.push((window, pattern));
    }

    pub fn copy(&mut self, to: usize, source: &Self, from: usize, length: usize) {
        self.forget(to..to + length);
        let moved = |(part, pattern): (Range<usize>, _)| {
            (part.start - from + to..part.end - from + to, pattern)
        };
        self.0.extend(source.within(from..from + length).map(moved));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_matches_a_plain_array() {
        const SIZE: usize = 200;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sides = [(); 2].map(|()| (Contents::default(), [None; SIZE]));
        for _ in 0..2000 {
            sides.rotate_left(rng.usize(..2));
            let [(target, plain), (source, plain_source)] = &mut sides;
            let length = rng.usize(..50);
            let [to, from] = [(); 2].map(|()| rng.usize(..=SIZE - length));
            if rng.u8(..4) == 0 {
                let period = [rng.u8(..), rng.u8(..), rng.u8(..)];
                target.set(to..to + length, Pattern::of(&period));
                (0..length).for_each(|at| plain[to + at] = Some(period[at % 3]));
            } else {
                target.copy(to, source, from, length);
                plain[to..][..length].copy_from_slice(&plain_source[from..][..length]);
            }
            let mut known = [None; SIZE];
            for (part, pattern) in target.within(0..SIZE) {
                for (at, byte) in part.clone().zip(pattern.bytes(part.len())) {
                    assert_eq!(known[at].replace(byte), None);
                }
            }
            assert_eq!(known, *plain);
        }
    }
}
