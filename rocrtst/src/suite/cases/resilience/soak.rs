//! Eight threads do everything at random, and check every byte.

use std::time::{Duration, Instant};

use super::super::virtual_memory::{allow, create, reserve};
use super::conditions::*;

const THREADS: usize = 8;
const KINDS: u64 = 10;

/// One thread's objects, which outlive its single steps.
struct Worker<'a> {
    system: &'a System,
    queue: Queue,
    program: Program,
    /// Buffers, each with the seed of its contents.
    kept: Vec<(Buffer, u64)>,
}

impl Worker<'_> {
    unsafe fn step(&mut self, number: u64) {
        let (system, seed) = (self.system, number >> 8 & 0xffff);
        // From 4 bytes to 4 MiB, evenly by the logarithm.
        let size = ((4 + (number >> 24 & 3)) << ((number >> 26) % 20)) as usize;
        match number % KINDS {
            0 => self
                .kept
                .push((system.vram(size).holding(&pattern(seed, size)), seed)),
            1 => {
                let buffer = system.host(size);
                assert_bytes(buffer.bytes(), &vec![0; size]);
                self.kept.push((buffer.holding(&pattern(seed, size)), seed));
            }
            2 => assert_round_trip(system, seed, size),
            3 => assert_computes(system, &self.queue, &self.program),
            4 => assert_scratch_works(
                system,
                &self.queue,
                self.program.kernel(["scratch_256", "scratch_4k"][size % 2]),
                64,
                64,
            ),
            5 => self.queue = Queue::new(system.gpu),
            6 => self.program = Program::basic(system.gpu),
            7 => self.signals(size % 100 + 1),
            8 => self.virtual_memory(seed),
            _ => self.shared_memory(seed, size),
        }
        if self.kept.len() > 8 {
            let (buffer, seed) = self.kept.swap_remove(seed as usize % 8);
            assert_bytes(&buffer.download(), &pattern(seed, buffer.size));
        }
    }

    fn signals(&self, count: usize) {
        let (signals, (sender, calls)) = (Signal::many(count, 1), std::sync::mpsc::channel());
        for signal in &signals {
            let sender = sender.clone();
            signal.on(EQ, 0, move |value| sender.send(value).is_err());
            self.queue
                .submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal));
        }
        drop(sender);
        assert_eq!(Vec::from_iter(calls), vec![0; count]);
    }

    /// Writes at one address, and reads the same memory at another.
    unsafe fn assert_aliases(&self, written: *mut c_void, read: *mut c_void, bytes: &[u8]) {
        let (system, back) = (self.system, self.system.host(bytes.len()));
        copy(
            (written, system.gpu),
            (system.host_with(bytes).address, system.cpu),
            bytes.len(),
        );
        copy((back.address, system.cpu), (read, system.gpu), bytes.len());
        assert_bytes(back.bytes(), bytes);
    }

    unsafe fn virtual_memory(&self, seed: u64) {
        const SIZE: usize = 2 * MIB;
        let (handle, addresses) = (
            create(self.system.gpu, SIZE),
            [SIZE; 2].map(|size| reserve(size)),
        );
        for address in addresses {
            hsa_amd_vmem_map(address, SIZE, 0, handle, 0).check();
            allow(address, SIZE, self.system.gpu, HSA_ACCESS_PERMISSION_RW);
        }
        self.assert_aliases(addresses[0], addresses[1], &pattern(seed, 9000));
        for address in addresses {
            hsa_amd_vmem_unmap(address, SIZE).check();
            hsa_amd_vmem_address_free(address, SIZE).check();
        }
        hsa_amd_vmem_handle_release(handle).check();
    }

    unsafe fn shared_memory(&self, seed: u64, size: usize) {
        let buffer = self.system.vram(size);
        let handle = out(|it| hsa_amd_ipc_memory_create(buffer.address, size, it));
        let attached = out(|it| hsa_amd_ipc_memory_attach(&handle, size, 0, null(), it));
        self.assert_aliases(buffer.address, attached, &pattern(seed, size));
        hsa_amd_ipc_memory_detach(attached).check();
    }
}

/// Runs all threads until `is_over`, which is given a thread's count of steps. Returns their total.
unsafe fn round(system: &System, seed: usize, is_over: impl Fn(usize) -> bool + Sync) -> usize {
    let steps = in_threads(THREADS, |thread| {
        let mut worker = Worker {
            system,
            queue: Queue::new(system.gpu),
            program: Program::basic(system.gpu),
            kept: Vec::new(),
        };
        let numbers = random((seed * THREADS + thread) as u64)
            .enumerate()
            .take_while(|(step, _)| !is_over(*step));
        numbers.map(|(_, number)| worker.step(number)).count()
    });
    steps.iter().sum()
}

/// The bytes in use. Unlike resident memory, this leaves out what the C library keeps after `free`.
unsafe fn heap_bytes() -> f64 {
    let heap = libc::mallinfo();
    f64::from(heap.uordblks) + f64::from(heap.hblkhd)
}

cases!(
    #[stock_may_fail("can refuse its own IPC handles when threads share memory")]
    #[unchecked("counts memory, of which the checker takes some")]
    fn random_work_keeps_its_data_and_its_resources() {
        let system = System::start();
        // The pool of signals keeps its largest size, and the handler thread the event that it first sleeps on.
        let signals = Signal::many(4000, 1);
        signals[0].on(EQ, 0, |_| false);
        idle_load();
        // So do the events of sleepers, and the thread that ends short waits stays.
        in_threads(THREADS, |_| {
            signals[0].wait_once(EQ, 0, ticks(300), BLOCKED)
        });
        signals[0].store(0);
        drop(signals);
        let mut steps = round(&system, 0, |step| step == 60);
        // Only what the runtime keeps for good is left once its caches have been idle for this long.
        std::thread::sleep(Duration::from_millis(3500));
        let (settled, heap) = (holdings(), heap_bytes());
        for seed in 1..=quick_or_long(1, 10) {
            let start = Instant::now();
            steps += round(&system, seed, |step| {
                quick_or_long(step == 60, start.elapsed().as_secs() >= 60)
            });
            assert_holds_at_most(settled);
            // Tables keep their largest size, which a long run goes on finding for a while.
            let growth = (heap_bytes() - heap) / KIB as f64;
            crate::case::figure("growth of the heap so far", growth, "KiB");
            assert!(growth < 4096.0, "the heap grew by {growth} KiB");
        }
        crate::case::figure("steps", steps as f64, "");
        settled.iter().for_each(|(name, count)| {
            crate::case::figure(
                name.to_str().unwrap(),
                *count as f64,
                "at most, after each round",
            )
        });
    }
);
