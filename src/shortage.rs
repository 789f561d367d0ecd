//! Explaining an allocation that has failed for lack of memory.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::abi::*;
use crate::logging::Size;
use crate::memory::Pool;
use crate::runtime::Runtime;
use crate::thunk::{ProcessLocal, lock};

/// Allocators probe for the end of memory, so a failure is news only after this long without one.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
struct LastFailure(Option<Instant>);

impl LastFailure {
    /// Says whether the failure is news.
    fn record(&mut self, now: Instant) -> bool {
        self.0.replace(now).is_none_or(|last| now - last > QUIET)
    }
}

static LAST_FAILURE: ProcessLocal<Mutex<LastFailure>> = ProcessLocal::new();

/// What Linux expects to be able to give without swapping.
fn available_on_host() -> Option<u64> {
    let figures = std::fs::read_to_string("/proc/meminfo").ok()?;
    let (_, rest) = figures.split_once("MemAvailable:")?;
    Some(rest.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn describe(runtime: &Runtime, pool: Pool, size: usize) -> String {
    let (place, free) = match pool.owner.as_gpu() {
        Some(gpu) => ("the GPU", runtime.available_memory(gpu).ok()),
        None => ("the host", available_on_host()),
    };
    let mut held = runtime.memory.usage();
    // Host memory spills over to other nodes.
    held.retain(|it| {
        it.pool.owner.index == pool.owner.index || it.pool.is_host() && pool.is_host()
    });
    let bytes: usize = held.iter().map(|it| it.bytes).sum();
    let buffers: usize = held.iter().map(|it| it.buffers).sum();
    let total = match pool.is_host() {
        true => String::new(),
        false => format!(" of {}", Size(pool.size() as u64)),
    };
    let other_limit = match free {
        Some(free) if free >= size as u64 => {
            "; another limit was met, and HSAKMT_DEBUG_LEVEL=6 names the call that failed"
        }
        _ => "",
    };
    format!(
        "cannot allocate {} of {pool}: {place} has {} free{total}, and this process holds {} there in {buffers} buffer{}{other_limit}",
        Size(size as u64),
        free.map_or("an unknown amount".to_owned(), |free| Size(free)
            .to_string()),
        Size(bytes as u64),
        if buffers == 1 { "" } else { "s" },
    )
}

/// Logs why a client could not have `size` bytes, if `status` is for lack of them.
#[cold]
pub fn explain(runtime: &Runtime, pool: Pool, size: usize, status: hsa_status_t) {
    let is_too_large = status == HSA_STATUS_ERROR_INVALID_ALLOCATION
        && (1..size).contains(&pool.largest_allocation(&runtime.machine));
    if status == HSA_STATUS_ERROR_OUT_OF_RESOURCES || is_too_large {
        let level = match lock(LAST_FAILURE.get()).record(Instant::now()) {
            true => log::Level::Warn,
            false => log::Level::Info,
        };
        log::log!(level, "{}", describe(runtime, pool, size));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_news_only_after_a_quiet_minute() {
        let (mut last, start) = (LastFailure::default(), Instant::now());
        let news = [0, 1, 50, 100, 161, 162].map(|at| last.record(start + Duration::from_secs(at)));
        assert_eq!(news, [true, false, false, false, true, false]);
    }
}
