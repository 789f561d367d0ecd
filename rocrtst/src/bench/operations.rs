//! What is measured. Each function runs in a process of its own.

use std::ffi::CString;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};

use rocrtst::*;

use crate::measure::{Sample, batches, concurrently, once, repeated};

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Time,
    ShareOfCore,
    Kib,
}

pub struct Operation {
    pub name: &'static str,
    pub unit: Unit,
    pub gpus: usize,
    pub needs_objects: bool,
    /// Takes the folder of generated code objects.
    pub measure: fn(&Path) -> Sample,
}

const fn timed(name: &'static str, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        name,
        unit: Unit::Time,
        gpus: 1,
        needs_objects: false,
        measure,
    }
}

const fn loading(name: &'static str, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        needs_objects: true,
        ..timed(name, measure)
    }
}

const fn other(name: &'static str, unit: Unit, measure: fn(&Path) -> Sample) -> Operation {
    Operation {
        unit,
        ..timed(name, measure)
    }
}

#[rustfmt::skip]
pub const OPERATIONS: &[Operation] = &[
    timed("Init and find agents, 1 GPU", |_| once(1, System::start)),
    Operation { gpus: 8, ..timed("Init and find agents, 8 GPUs", |_| once(1, System::start)) },
    timed("From nothing to the first finished dispatch", |_| once(1, first_dispatch)),
    timed("Signal create and destroy, 1 thread", |_| signal_lifetime(1)),
    timed("Signal create and destroy, 2 threads", |_| signal_lifetime(2)),
    timed("Creating 10,000 signals, each", |_| many_signals()),
    timed("Signal store", |_| on_signal(|signal| signal.store(0))),
    timed("Signal wait, already satisfied", |_| on_signal(Signal::wait)),
    timed("VRAM allocate and free, 4 KiB", |_| vram(4 * KIB)),
    timed("VRAM allocate and free, 8 MiB", |_| vram(8 * MIB)),
    timed("VRAM allocate and free, 2 GiB (never cached)", |_| vram(2048 * MIB)),
    timed("VRAM allocate and free, mixed sizes", |_| mixed_vram()),
    timed("Host allocate, allow, touch and free, 4 KiB", |_| host_memory(4 * KIB)),
    timed("Host allocate, allow, touch and free, 1 MiB", |_| host_memory(MIB)),
    timed("Lock and unlock 1 MiB", |_| lock()),
    timed("Virtual memory create, map, allow and undo", |_| virtual_memory()),
    timed("Managed memory reserve, share and free", |_| managed_memory()),
    timed("IPC handle create, attach and detach", |_| ipc()),
    timed("Pointer info among 10,000 blocks, 1 thread", |_| find_pointers(1)),
    timed("Pointer info among 10,000 blocks, 2 threads", |_| find_pointers(2)),
    timed("Queue create and destroy", |_| queue_lifetime()),
    loading("Load, freeze and destroy, 1 kernel", |objects| load(objects, 1)),
    loading("Load, freeze and destroy, 2,000 kernels", |objects| load(objects, 2000)),
    loading("Symbol lookup among 2,000 kernels", find_symbols),
    timed("Submitting a 4 KiB copy", |_| submit_copies()),
    timed("Blocking 4 KiB copy from ordinary memory", |_| blocking_copy()),
    timed("Dispatch round trip", |_| dispatch()),
    timed("Handler round trip, alone", |_| handler(0)),
    timed("Handler round trip, 1,000 pending", |_| handler(1000)),
    other("Idle in a blocked wait, 5,000 signals", Unit::ShareOfCore, |_| idle_in_wait()),
    other("Idle with a handler, 5,000 signals", Unit::ShareOfCore, |_| idle_with_handler()),
    other("Resident memory after the first dispatch", Unit::Kib, |_| resident_memory()),
];

/// Everything that a dispatch needs, in the order in which it is released.
struct Dispatcher {
    packet: hsa_kernel_dispatch_packet_t,
    queue: Queue,
    done: Signal,
    _held: (Buffer, Program, System),
}

impl Dispatcher {
    fn round_trip(&self) {
        self.done.store(1);
        self.queue.submit(self.packet);
        self.done.wait_for(0, HSA_WAIT_STATE_ACTIVE);
    }
}

fn first_dispatch() -> Dispatcher {
    let system = System::start();
    let (queue, program, done) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        Signal::new(1),
    );
    let kernel = program.kernel("empty");
    let arguments = kernel.arguments(&system, &[]);
    let packet = kernel.packet(1, &arguments, &done);
    let dispatcher = Dispatcher {
        packet,
        queue,
        done,
        _held: (arguments, program, system),
    };
    dispatcher.round_trip();
    dispatcher
}

fn dispatch() -> Sample {
    let dispatcher = first_dispatch();
    repeated(16, || dispatcher.round_trip())
}

fn resident_memory() -> Sample {
    let _dispatcher = first_dispatch();
    untimed(process_status("VmRSS") as f64)
}

fn untimed(value: f64) -> Sample {
    Sample { value, ioctls: 0.0 }
}

fn signal_lifetime(threads: usize) -> Sample {
    let _system = System::start();
    concurrently(threads, |_| repeated(1000, || Signal::new(1)))
}

fn many_signals() -> Sample {
    let _system = System::start();
    once(10_000, || Signal::many(10_000, 1))
}

fn on_signal(operation: impl Fn(&Signal)) -> Sample {
    let _system = System::start();
    let signal = Signal::new(0);
    repeated(10_000, || operation(&signal))
}

fn vram(size: usize) -> Sample {
    let system = System::start();
    let pool = system.gpu.pool(COARSE);
    repeated(100, || pool.allocate(size))
}

/// Replaces one of 256 live buffers. Sizes run from 256 bytes to 4 MiB, evenly by their logarithm.
fn mixed_vram() -> Sample {
    let system = System::start();
    let (pool, mut numbers) = (system.gpu.pool(COARSE), random(1).map(|it| it as usize));
    let allocate =
        |number: usize| pool.allocate((256 + (number >> 8 & 255)) << ((number >> 16) % 14));
    let mut live: Vec<_> = numbers.by_ref().take(256).map(allocate).collect();
    repeated(100, || {
        numbers
            .next()
            .map(|number| live[number % 256] = allocate(number))
    })
}

fn host_memory(size: usize) -> Sample {
    let system = System::start();
    let pool = system.cpu.pool(FINE);
    repeated(10, || {
        let mut buffer = pool.allocate(size).shared_with(&system.gpus);
        buffer
            .bytes_mut()
            .iter_mut()
            .step_by(4096)
            .for_each(|byte| *byte = 1);
        buffer
    })
}

fn lock() -> Sample {
    let _system = System::start();
    let mut bytes = vec![1u8; MIB];
    let address = bytes.as_mut_ptr().cast();
    // SAFETY: the vector outlives each lock.
    repeated(100, || unsafe {
        out(|it| hsa_amd_memory_lock(address, MIB, null_mut(), 0, it));
        hsa_amd_memory_unlock(address).check();
    })
}

fn virtual_memory() -> Sample {
    const SIZE: usize = 2 * MIB;
    let system = System::start();
    let pool = system.gpu.pool(COARSE);
    let access = hsa_amd_memory_access_desc_t {
        permissions: HSA_ACCESS_PERMISSION_RW,
        agent_handle: system.gpu,
    };
    // SAFETY: the call takes only numbers, and its output.
    let address = out(|it| unsafe { hsa_amd_vmem_address_reserve(it, SIZE, 0, 0) });
    // SAFETY: the addresses stay reserved, and nothing else uses them.
    repeated(10, || unsafe {
        let handle = out(|it| hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, 0, it));
        hsa_amd_vmem_map(address, SIZE, 0, handle, 0).check();
        hsa_amd_vmem_set_access(address, SIZE, &access, 1).check();
        hsa_amd_vmem_unmap(address, SIZE).check();
        hsa_amd_vmem_handle_release(handle).check();
    })
}

fn managed_memory() -> Sample {
    let (system, flags) = (System::start(), HSA_AMD_VMEM_ADDRESS_NO_REGISTER.0.into());
    let mut access = hsa_amd_svm_attribute_pair_t {
        attribute: HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE.0.into(),
        value: system.gpu.handle,
    };
    // SAFETY: each range is used only between its reservation and its release.
    repeated(10, || unsafe {
        let pages = out(|it| hsa_amd_vmem_address_reserve_align(it, MIB, 0, 0, flags));
        hsa_amd_svm_attributes_set(pages, MIB, &mut access, 1).check();
        hsa_amd_vmem_address_free(pages, MIB).check();
    })
}

fn ipc() -> Sample {
    let system = System::start();
    let data = system.vram(8 * MIB);
    // SAFETY: the buffer outlives its handle and each attachment.
    repeated(1, || unsafe {
        let handle = out(|it| hsa_amd_ipc_memory_create(data.address, data.size, it));
        let attached = out(|it| hsa_amd_ipc_memory_attach(&handle, data.size, 0, null(), it));
        hsa_amd_ipc_memory_detach(attached).check();
    })
}

fn blocking_copy() -> Sample {
    let system = System::start();
    let (source, target) = (vec![1u8; 4 * KIB], system.vram(4 * KIB));
    // SAFETY: both buffers have that size.
    repeated(10, || unsafe {
        hsa_memory_copy(target.address, source.as_ptr().cast(), 4 * KIB).check()
    })
}

fn find_pointers(threads: usize) -> Sample {
    let system = System::start();
    let pool = system.gpu.pool(COARSE);
    let blocks: Vec<_> = (0..10_000).map(|_| pool.allocate(4 * KIB)).collect();
    concurrently(threads, |thread| {
        let mut chosen = random(thread as u64).map(|it| &blocks[it as usize % 10_000]);
        repeated(1000, || {
            chosen
                .next()
                .map(|it| assert_eq!(pointer_info(it.at(100)).agentBaseAddress, it.address))
        })
    })
}

fn queue_lifetime() -> Sample {
    let system = System::start();
    repeated(1, || Queue::with(system.gpu, 1024, HSA_QUEUE_TYPE_MULTI))
}

fn image(objects: &Path, kernels: usize) -> Vec<u8> {
    let path = objects.join(format!("kernels-{kernels}.hsaco"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn load(objects: &Path, kernels: usize) -> Sample {
    let (system, image) = (System::start(), image(objects, kernels));
    repeated(1, || {
        let mut program = Program::empty(system.gpu);
        // SAFETY: `image` outlives the loop.
        unsafe { program.load_borrowed(&image) }.check();
        let program = program.frozen();
        // A loader that defers its work until the first lookup pays for it here.
        program.symbol(c"kernel_1.kd");
        program
    })
}

fn find_symbols(objects: &Path) -> Sample {
    let system = System::start();
    let mut program = Program::empty(system.gpu);
    program.load(image(objects, 2000)).check();
    let program = program.frozen();
    let name = |number| CString::new(format!("kernel_{}.kd", 1 + number % 2000)).unwrap();
    let names: Vec<_> = random(1).take(4096).map(name).collect();
    let mut names = names.iter().cycle();
    repeated(1000, || names.next().map(|name| program.symbol(name)))
}

/// Times only the calls; the wait for each batch is the device's time.
fn submit_copies() -> Sample {
    const BATCH: usize = 64;
    let system = System::start();
    let (source, target, done) = (system.host(4 * KIB), system.vram(4 * KIB), Signal::new(0));
    let (to, from) = ((target.address, system.gpu), (source.address, system.cpu));
    batches(|meter| {
        done.store(BATCH as i64);
        // SAFETY: the buffers outlive the wait below.
        let submit = |_| unsafe { start_copy(to, from, 4 * KIB, &[], &done) };
        meter.time(BATCH, || (0..BATCH).for_each(submit));
        done.wait_for(0, HSA_WAIT_STATE_ACTIVE);
    })
}

/// Registers a handler, satisfies its condition, and waits until it has run.
fn handler(pending: usize) -> Sample {
    static CALLS: AtomicI64 = AtomicI64::new(0);
    let _system = System::start();
    let (signal, others) = (Signal::new(0), Signal::many(pending, 1));
    others
        .iter()
        .for_each(|other| other.on(HSA_SIGNAL_CONDITION_EQ, 0, |_| false));
    let mut round = 0;
    repeated(16, || {
        round += 1;
        signal.on(HSA_SIGNAL_CONDITION_EQ, round, |value| {
            CALLS.store(value, Ordering::Release);
            false
        });
        signal.store(round);
        while CALLS.load(Ordering::Acquire) != round {
            std::thread::yield_now();
        }
    })
}

fn idle_in_wait() -> Sample {
    let _system = System::start();
    let signals = Signal::many(5000, 1);
    std::thread::scope(|scope| {
        scope.spawn(|| signals[4999].wait());
        let load = idle_load();
        signals[4999].store(0);
        untimed(load)
    })
}

fn idle_with_handler() -> Sample {
    let _system = System::start();
    let signals = Signal::many(5000, 1);
    signals[4999].on(HSA_SIGNAL_CONDITION_EQ, 0, |_| false);
    untimed(idle_load())
}
