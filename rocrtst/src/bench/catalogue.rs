//! The rows of the benchmark, in their tables.

use std::path::Path;

use rocrtst::{
    HSA_WAIT_STATE_ACTIVE as ACTIVE, HSA_WAIT_STATE_BLOCKED as BLOCKED, KIB, MIB, System,
};

use crate::measure::{Sample, once};
use crate::operations::*;
use crate::{features, hip, newer, scaling, waiting};

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Time,
    ShareOfCore,
    Kib,
}

pub struct Operation {
    pub name: &'static str,
    pub unit: Unit,
    /// What the simulator presents.
    pub gpus: &'static str,
    /// It needs the simulator, or the code objects that `scripts/bench` builds for its GPU.
    pub simulated_only: bool,
    /// The simulator runs its kernels, where otherwise it only completes them.
    pub runs_kernels: bool,
    /// Takes the folder of those objects.
    pub measure: fn(&Path) -> Sample,
}

const fn timed(name: &'static str, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        name,
        unit: Unit::Time,
        gpus: "gfx942",
        simulated_only: false,
        runs_kernels: false,
        measure,
    }
}

const fn simulated(name: &'static str, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        simulated_only: true,
        ..timed(name, measure)
    }
}

const fn with_kernels(name: &'static str, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        runs_kernels: true,
        ..simulated(name, measure)
    }
}

const fn on(gpus: &'static str, name: &'static str, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        gpus,
        ..simulated(name, measure)
    }
}

const fn other(name: &'static str, unit: Unit, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        unit,
        ..timed(name, measure)
    }
}

pub const TABLES: [(&str, &[Operation]); 6] = [
    ("Core", CORE),
    ("Features", FEATURES),
    ("Newer calls", NEWER),
    ("HIP", HIP),
    ("Scaling", SCALING),
    ("Waiting", WAITING),
];

#[rustfmt::skip]
const CORE: &[Operation] = &[
    timed("Init and find agents, 1 GPU", |_| once(1, System::start)),
    on("gfx942,gfx942,gfx942,gfx942,gfx942,gfx942,gfx942,gfx942", "Init and find agents, 8 GPUs", |_| once(1, System::start)),
    timed("From nothing to the first finished dispatch", |_| once(1, first_dispatch)),
    timed("Signal create and destroy, 1 thread", |_| signal_lifetime(1)),
    timed("Signal create and destroy, 2 threads", |_| signal_lifetime(2)),
    timed("Creating 10,000 signals, each", |_| many_signals()),
    timed("Signal store", |_| on_signal(|signal| signal.store(0))),
    timed("Signal wait, already satisfied", |_| on_signal(|signal| signal.wait())),
    timed("VRAM allocate and free, 4 KiB", |_| vram(4 * KIB)),
    timed("VRAM allocate and free, 8 MiB", |_| vram(8 * MIB)),
    timed("VRAM allocate and free, mixed sizes", |_| mixed_vram()),
    timed("Host allocate, allow, touch and free, 4 KiB", |_| host_memory(4 * KIB)),
    timed("Host allocate, allow, touch and free, 1 MiB", |_| host_memory(MIB)),
    timed("Lock and unlock 1 MiB", |_| lock()),
    timed("Pointer info among 10,000 blocks, 1 thread", |_| find_pointers(10_000, 10_000, 1)),
    timed("Pointer info among 10,000 blocks, 2 threads", |_| find_pointers(10_000, 10_000, 2)),
    timed("Queue create and destroy", |_| queue_lifetime()),
    simulated("Load, freeze and destroy, 1 kernel", |objects| load(objects, 1)),
    simulated("Load, freeze and destroy, 2,000 kernels", |objects| load(objects, 2000)),
    simulated("Symbol lookup among 2,000 kernels", find_symbols),
    timed("Submitting a 4 KiB copy", |_| submit_copies()),
    timed("Dispatch round trip", |_| dispatch()),
    timed("Handler round trip, alone", |_| scaling::handler(0)),
    timed("Handler round trip, 1,000 pending", |_| scaling::handler(1000)),
    other("Idle in a blocked wait, 100,000 signals", Unit::ShareOfCore, |_| idle_in_wait()),
    other("Idle in blocked waits of 4 ms, as HIP's are", Unit::ShareOfCore, |_| idle_in_short_waits()),
    other("Idle with a handler, 100,000 signals", Unit::ShareOfCore, |_| idle_with_handler()),
    other("Resident memory after the first dispatch", Unit::Kib, |_| resident_memory()),
];

#[rustfmt::skip]
const FEATURES: &[Operation] = &[
    timed("VRAM allocate and free, 2 GiB (never cached)", |_| vram(2048 * MIB)),
    timed("Host allocate, allow, touch and free, 64 MiB", |_| host_memory(64 * MIB)),
    timed("Virtual memory create, map, allow and undo", |_| features::virtual_memory()),
    timed("Managed memory reserve, share and free", |_| features::managed_memory()),
    timed("IPC handle create, attach and detach", |_| features::ipc()),
    timed("Blocking 4 KiB copy from ordinary memory", |_| features::blocking_copy()),
    on("gfx1100", "Image create and destroy", |_| features::image_lifetime()),
    on("gfx1100", "Image import, 64 by 64", |_| features::image_import()),
];

#[rustfmt::skip]
const NEWER: &[Operation] = &[
    timed("Batch of 16 copies, each (stock: singly)", |_| newer::copies(false)),
    timed("List of 16 copies, each (stock: singly)", |_| newer::copies(true)),
    timed("Batch of 256 signals, each (stock: singly)", |_| newer::signals()),
    timed("Queue by descriptor (stock: hsa_queue_create)", |_| newer::described_queue()),
    timed("Counted queue (stock: hsa_queue_create)", |_| newer::counted_queue()),
];

#[rustfmt::skip]
const HIP: &[Operation] = &[
    simulated("hipInit", |_| hip::start()),
    simulated("HIP from nothing to the first finished kernel", hip::first_kernel),
    simulated("hipMalloc and hipFree, 4 KiB", |_| hip::device_memory(4 * KIB)),
    simulated("hipMalloc and hipFree, 64 MiB", |_| hip::device_memory(64 * MIB)),
    simulated("hipHostMalloc, touch and free, 1 MiB", |_| hip::host_memory(MIB, true)),
    simulated("hipHostMalloc and free, untouched, 64 MiB", |_| hip::host_memory(64 * MIB, false)),
    simulated("hipMemcpy to the GPU, 4 KiB", |_| hip::copy(4 * KIB, true)),
    simulated("hipMemcpy from the GPU, 4 KiB", |_| hip::copy(4 * KIB, false)),
    simulated("hipMemcpy to the GPU, 256 KiB", |_| hip::copy(256 * KIB, true)),
    simulated("hipStreamCreate and hipStreamDestroy", |_| hip::stream_lifetime()),
    simulated("HIP launch", hip::launch),
    simulated("HIP launch and synchronise", hip::launch_and_synchronize),
    simulated("HIP host callback and synchronise", |_| hip::host_callback()),
    Operation { unit: Unit::Kib, ..simulated("HIP resident memory after the first kernel", hip::resident_memory) },
];

#[rustfmt::skip]
const SCALING: &[Operation] = &[
    timed("Replace an allocation, of 1,000", |_| scaling::allocations(1000, 1000)),
    timed("Replace an allocation, 1,000 of 100,000", |_| scaling::allocations(100_000, 1000)),
    timed("Replace an allocation, any of 100,000", |_| scaling::allocations(100_000, 100_000)),
    timed("Pointer info, of 1,000", |_| find_pointers(1000, 1000, 1)),
    timed("Pointer info, 1,000 of 100,000", |_| find_pointers(100_000, 1000, 1)),
    timed("Pointer info, any of 100,000", |_| find_pointers(100_000, 100_000, 1)),
    timed("Replace a signal, of 1,000", |_| scaling::signals(1000, 1000)),
    timed("Replace a signal, 1,000 of 100,000", |_| scaling::signals(100_000, 1000)),
    timed("Replace a signal, any of 100,000", |_| scaling::signals(100_000, 100_000)),
    timed("Handler run by the host, of 1,000", |_| scaling::handler(1000)),
    timed("Handler run by the host, of 100,000", |_| scaling::handler(100_000)),
    timed("Handler run by the GPU, newest of 1,000", |_| scaling::handler_after_interrupt(1000, true)),
    timed("Handler run by the GPU, newest of 100,000", |_| scaling::handler_after_interrupt(100_000, true)),
    timed("Handler run by the GPU, any of 1,000", |_| scaling::handler_after_interrupt(1000, false)),
    timed("Handler run by the GPU, any of 100,000", |_| scaling::handler_after_interrupt(100_000, false)),
    timed("Replace an executable, of 10", |_| scaling::executables(10)),
    timed("Replace an executable, of 1,000", |_| scaling::executables(1000)),
    timed("Find code by its address, of 10", |_| scaling::executable_lookup(10)),
    timed("Find code by its address, of 1,000", |_| scaling::executable_lookup(1000)),
];

#[rustfmt::skip]
const WAITING: &[Operation] = &[
    with_kernels("Beyond a 0.1 ms kernel, active", |_| waiting::kernel(100, ACTIVE)),
    with_kernels("Beyond a 0.1 ms kernel, blocked", |_| waiting::kernel(100, BLOCKED)),
    with_kernels("Beyond a 3 ms kernel, active", |_| waiting::kernel(3000, ACTIVE)),
    with_kernels("Beyond a 3 ms kernel, blocked", |_| waiting::kernel(3000, BLOCKED)),
    with_kernels("Beyond a 30 ms kernel, active", |_| waiting::kernel(30_000, ACTIVE)),
    with_kernels("Beyond a 30 ms kernel, blocked", |_| waiting::kernel(30_000, BLOCKED)),
    with_kernels("Beyond 0.1 ms on a busy core, active", |_| waiting::shared_core(ACTIVE)),
    with_kernels("Beyond 0.1 ms on a busy core, blocked", |_| waiting::shared_core(BLOCKED)),
    timed("The host wakes 1 of 256 sleepers", |_| waiting::among_sleepers(false)),
    timed("The GPU wakes 1 of 256 sleepers", |_| waiting::among_sleepers(true)),
    timed("Waking another process, active", |_| waiting::across_processes(ACTIVE)),
    timed("Waking another process, blocked", |_| waiting::across_processes(BLOCKED)),
];
