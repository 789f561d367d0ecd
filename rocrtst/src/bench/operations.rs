//! The core operations. Each function runs in a process of its own.

use std::ffi::CString;
use std::path::Path;

use rocrtst::*;

use crate::measure::{Sample, batches, concurrently, once, repeated, untimed};
use crate::scaling::places;

/// Everything that a dispatch needs, in the order in which it is released.
pub struct Dispatcher {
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

pub fn first_dispatch() -> Dispatcher {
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

pub fn dispatch() -> Sample {
    let dispatcher = first_dispatch();
    repeated(16, || dispatcher.round_trip())
}

pub fn resident_memory() -> Sample {
    let _dispatcher = first_dispatch();
    untimed(process_status("VmRSS") as f64)
}

pub fn signal_lifetime(threads: usize) -> Sample {
    let _system = System::start();
    concurrently(threads, |_| repeated(1000, || Signal::new(1)))
}

pub fn many_signals() -> Sample {
    let _system = System::start();
    once(10_000, || Signal::many(10_000, 1))
}

pub fn on_signal(operation: impl Fn(&Signal)) -> Sample {
    let _system = System::start();
    let signal = Signal::new(0);
    repeated(10_000, || operation(&signal))
}

pub fn vram(size: usize) -> Sample {
    let system = System::start();
    let pool = system.gpu.pool(COARSE);
    repeated(100, || pool.allocate(size))
}

/// Replaces one of 256 live buffers. Sizes run from 256 bytes to 4 MiB, evenly by their logarithm.
pub fn mixed_vram() -> Sample {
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

pub fn host_memory(size: usize) -> Sample {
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

pub fn lock() -> Sample {
    let _system = System::start();
    let mut bytes = vec![1u8; MIB];
    let address = bytes.as_mut_ptr().cast();
    // SAFETY: the vector outlives each lock.
    repeated(100, || unsafe {
        out(|it| hsa_amd_memory_lock(address, MIB, null_mut(), 0, it));
        hsa_amd_memory_unlock(address).check();
    })
}

pub fn find_pointers(count: usize, used: usize, threads: usize) -> Sample {
    let system = System::start();
    let pool = system.gpu.pool(COARSE);
    let blocks: Vec<_> = (0..count).map(|_| pool.allocate(4 * KIB)).collect();
    concurrently(threads, |thread| {
        let mut chosen = places(thread as u64, count, used).map(|it| &blocks[it]);
        repeated(1000, || {
            chosen
                .next()
                .map(|it| assert_eq!(pointer_info(it.at(100)).agentBaseAddress, it.address))
        })
    })
}

pub fn queue_lifetime() -> Sample {
    let system = System::start();
    repeated(1, || Queue::with(system.gpu, 1024, HSA_QUEUE_TYPE_MULTI))
}

pub fn image(objects: &Path, kernels: usize) -> Vec<u8> {
    let path = objects.join(format!("kernels-{kernels}.hsaco"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn load(objects: &Path, kernels: usize) -> Sample {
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

pub fn find_symbols(objects: &Path) -> Sample {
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
pub fn submit_copies() -> Sample {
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

pub fn idle_in_wait() -> Sample {
    let _system = System::start();
    let signals = Signal::many(100_000, 1);
    std::thread::scope(|scope| {
        scope.spawn(|| signals[99_999].wait());
        let load = idle_load();
        signals[99_999].store(0);
        untimed(load)
    })
}

pub fn idle_in_short_waits() -> Sample {
    let _system = System::start();
    let signal = Signal::new(1);
    let ticks = system_info::<u64>(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) / 250;
    std::thread::scope(|scope| {
        let wait = || signal.wait_once(HSA_SIGNAL_CONDITION_EQ, 0, ticks, HSA_WAIT_STATE_BLOCKED);
        scope.spawn(move || while wait() != 0 {});
        let load = idle_load();
        signal.store(0);
        untimed(load)
    })
}

pub fn idle_with_handler() -> Sample {
    let _system = System::start();
    let signals = Signal::many(100_000, 1);
    signals[99_999].on(HSA_SIGNAL_CONDITION_EQ, 0, |_| false);
    untimed(idle_load())
}
