//! GPU core dumps, which ROCgdb reads together with the kernel's dump of the process.

mod destination;
mod elf;

use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use destination::Destination;
use nix::sys::resource::{Resource, getrlimit};

use crate::agent::{GpuAgent, Machine};
use crate::logging::print_verbatim;
use crate::memory::Memory;
use crate::thunk::{HUGE_PAGE, ProcessLocal, page_size};

struct State {
    dumped: Once,
    hindrances: AtomicUsize,
}

impl Default for State {
    fn default() -> Self {
        Self {
            dumped: Once::new(),
            hindrances: AtomicUsize::new(0),
        }
    }
}

static STATE: ProcessLocal<State> = ProcessLocal::new();

/// A PC sampling session, during which the kernel's debugger interface cannot be used.
pub struct Hindrance(&'static State);

impl Hindrance {
    pub fn new() -> Self {
        STATE.get().hindrances.fetch_add(1, Relaxed);
        Self(STATE.get())
    }
}

impl Drop for Hindrance {
    fn drop(&mut self) {
        self.0.hindrances.fetch_sub(1, Relaxed);
    }
}

/// `ulimit -c`, in bytes.
fn size_limit() -> u64 {
    getrlimit(Resource::RLIMIT_CORE).map_or(0, |(soft, _)| soft)
}

/// Whether a kernel object holds allocations other than code. Those that share one are all alike.
fn holds_buffers(memory: &Memory, object: Range<usize>) -> bool {
    let mut pages = object.take(HUGE_PAGE).step_by(page_size());
    let first = pages.find_map(|page| memory.pointer_info(page));
    first.is_some_and(|it| !it.is_executable)
}

fn write(
    machine: &Machine,
    memory: &Memory,
    limit: u64,
    set_running: impl Fn(bool),
) -> Result<(), Box<dyn std::error::Error>> {
    let show = |line: std::fmt::Arguments| {
        if machine.config.core_dump_progress {
            print_verbatim(line);
        }
    };
    machine.driver.while_suspended(set_running, |snapshot| {
        let mut destination = Destination::open(machine.config.core_dump_pattern.as_ref())?;
        show(format_args!("Generating GPU core dump to: {destination}"));
        // The kernel too limits only files.
        let limit = if destination.is_file() {
            limit
        } else {
            u64::MAX
        };
        let is_wanted = |object| !machine.config.light_core_dump || !holds_buffers(memory, object);
        let written = elf::write(destination.writer(), snapshot, limit, is_wanted);
        let name = destination.to_string();
        // A command's own failure explains a broken pipe.
        destination.close().and(written)?;
        show(format_args!("GPU core dump created: {name}"));
        Ok(())
    })?
}

/// Dumps the GPUs' state at the process's first exception, if it dumps core at all.
/// `set_running` takes every queue off the hardware, or puts it back.
pub fn after_exception(
    machine: &Machine,
    memory: &Memory,
    gpu: GpuAgent,
    set_running: impl Fn(bool),
) {
    let (state, limit) = (STATE.get(), size_limit());
    let is_possible = machine.driver.has_queue_exceptions() && gpu.traits().can_dump_core;
    if machine.config.disable_core_dump || limit == 0 || !is_possible {
        return;
    }
    state.dumped.call_once(|| {
        if state.hindrances.load(Relaxed) > 0 {
            log::warn!("there is no GPU core dump, since PCs are being sampled");
        } else if let Err(error) = write(machine, memory, limit, set_running) {
            log::error!("the GPU core dump failed: {error}");
        }
    });
}
