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

/// How often the living threads have gone to sleep, apart from the simulator's.
pub fn sleeps_of_all_threads() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    threads
        .filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("status")).ok())
        .filter(|status| !status.starts_with("Name:\tkfdsim"))
        .map(|status| number_in(&status, "voluntary_ctxt_switches"))
        .sum()
}

/// The number that starts a line of `/proc/self/status`, such as `VmRSS` (in KiB) or `Threads`.
pub fn process_status(field: &str) -> usize {
    number_in(
        &std::fs::read_to_string("/proc/self/status").unwrap(),
        field,
    )
}

fn number_in(status: &str, field: &str) -> usize {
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
