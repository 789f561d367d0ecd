//! What this process uses, and waiting without the runtime's help.

use std::time::{Duration, Instant};

/// Polls until `condition` holds. Whoever started the process limits its time.
pub fn eventually(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Gives work that should be blocked the time to go wrong.
pub fn pause() {
    std::thread::sleep(Duration::from_millis(50));
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the call.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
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

/// Runs `work(0)` to `work(count - 1)` at once, each on a thread of its own.
pub fn in_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    let run = |index| {
        start.wait();
        work(index)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || run(index)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}
