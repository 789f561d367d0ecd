//! The system timestamp, and the conversion of a GPU's timestamps to it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::time::{ClockId, clock_gettime};

use super::{GpuAgent, Machine};
use crate::error::Result;
use crate::thunk::lock;

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;
const PRECISE_READINGS: usize = 8;

/// The clock that the kernel samples beside a GPU's.
pub fn system_ticks() -> u64 {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(0, |now| {
        now.tv_sec() as u64 * TICKS_PER_SECOND + now.tv_nsec() as u64
    })
}

/// Both clocks at one moment.
#[derive(Clone, Copy)]
struct Sample {
    gpu: u64,
    system: u64,
}

/// The line through the first sample and the latest.
#[derive(Clone, Copy)]
struct Line {
    first: Sample,
    latest: Sample,
}

impl Line {
    fn convert(&self, tick: u64) -> u64 {
        let span = |from: u64, to: u64| i128::from(to) - i128::from(from);
        let scaled =
            span(self.latest.gpu, tick).saturating_mul(span(self.first.system, self.latest.system));
        let offset = scaled
            .checked_div(span(self.first.gpu, self.latest.gpu))
            .unwrap_or(0);
        (i128::from(self.latest.system) + offset).clamp(0, u64::MAX.into()) as u64
    }

    /// The error grows past the latest sample: with the distance, and as the clocks drift.
    fn reaches(&self, tick: u64) -> bool {
        let sampled = self.latest.gpu.saturating_sub(self.first.gpu);
        sampled > 0
            && tick <= self.latest.gpu + sampled / 4
            && self.convert(tick) < self.latest.system + TICKS_PER_SECOND / 16
    }
}

struct Lines {
    current: Line,
    /// For ticks from before the first sample. It never changes, since so far out a slightly
    /// different slope would move them by much, and intervals between them would be wrong.
    history: Option<Line>,
}

#[derive(Default)]
pub(super) struct GpuClock {
    lines: Mutex<Option<Lines>>,
    is_precise: AtomicBool,
}

impl Machine {
    pub fn read_clocks_precisely(&self) {
        self.gpus()
            .for_each(|gpu| gpu.gpu.clock.is_precise.store(true, Relaxed));
    }

    /// The kernel reads one clock after the other, so the quickest call has them closest together.
    fn sample(&self, gpu: GpuAgent) -> Result<Sample> {
        let read = || -> Result<_> {
            let start = system_ticks();
            let counters = self.driver.clock_counters(gpu.gpu.device)?;
            Ok((system_ticks() - start, counters))
        };
        let (mut quickest, mut counters) = read()?;
        for _ in (1..PRECISE_READINGS).take_while(|_| gpu.gpu.clock.is_precise.load(Relaxed)) {
            let again = read()?;
            if again.0 < quickest {
                (quickest, counters) = again;
            }
        }
        Ok(Sample {
            gpu: counters.gpu_clock_counter,
            system: counters.system_clock_counter,
        })
    }

    /// Takes the first samples. A client can read a GPU's clock without ever using that GPU, and only
    /// ticks that lie between two samples convert exactly.
    pub fn start_clocks(&self) {
        for gpu in self.gpus() {
            // A conversion tries again, and reports the failure.
            *lock(&gpu.gpu.clock.lines) = self.first_lines(gpu).ok();
        }
    }

    fn first_lines(&self, gpu: GpuAgent) -> Result<Lines> {
        let first = self.sample(gpu)?;
        Ok(Lines {
            current: Line {
                first,
                latest: first,
            },
            history: None,
        })
    }

    /// Converts the start and end of some work. Both are zero unless the GPU can have written them
    /// since the runtime started.
    pub fn to_system_span(&self, gpu: GpuAgent, ticks: [u64; 2]) -> Result<[u64; 2]> {
        let start = lock(&gpu.gpu.clock.lines)
            .as_ref()
            .map_or(0, |lines| lines.current.first.gpu);
        // A reset or a suspend can take the counter back before the start.
        let is_stale = ticks[0].min(ticks[1]) < start;
        if ticks.contains(&0) || is_stale && self.sample(gpu)?.gpu >= start {
            return Ok([0; 2]);
        }
        self.to_system_ticks(gpu, ticks)
    }

    /// Converts timestamps by one and the same line, so that their order holds.
    pub fn to_system_ticks<const N: usize>(
        &self,
        gpu: GpuAgent,
        ticks: [u64; N],
    ) -> Result<[u64; N]> {
        let mut lines = lock(&gpu.gpu.clock.lines);
        let Lines { current, history } = match &mut *lines {
            Some(lines) => lines,
            none => none.insert(self.first_lines(gpu)?),
        };
        let start = current.first.gpu;
        let needs_sample = |&tick: &u64| {
            if tick < start {
                history.is_none()
            } else {
                !current.reaches(tick)
            }
        };
        if ticks.iter().any(needs_sample) {
            current.latest = self.sample(gpu)?;
        }
        Ok(ticks.map(|tick| match tick < start {
            true => history.get_or_insert(*current).convert(tick),
            false => current.convert(tick),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_interpolated_and_extrapolated_only_a_little() {
        let line = Line {
            first: Sample {
                gpu: 100,
                system: 5000,
            },
            latest: Sample {
                gpu: 500,
                system: 9000,
            },
        };
        assert_eq!(
            [0, 300, 600, u64::MAX].map(|tick| line.convert(tick)),
            [4000, 7000, 10_000, u64::MAX]
        );
        assert_eq!(
            [300, 600, 601].map(|tick| line.reaches(tick)),
            [true, true, false]
        );
    }
}
