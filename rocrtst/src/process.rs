//! What this process uses.

use std::time::{Duration, Instant};

use nix::time::ClockId;

use crate::pause;

fn cpu_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap().into()
}

/// The share of a core that the process's other threads use while this one sleeps.
pub fn idle_load() -> f64 {
    pause();
    let (start, used) = (Instant::now(), cpu_time());
    std::thread::sleep(Duration::from_millis(300));
    (cpu_time() - used).div_duration_f64(start.elapsed())
}

/// The number that starts a line of `/proc/self/status`, such as `VmRSS` (in KiB) or `Threads`.
pub fn process_status(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

pub fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}
