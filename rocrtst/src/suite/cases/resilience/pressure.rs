//! Memory that is nearly full, and what it reports as free.

use std::os::unix::process::CommandExt;

use super::conditions::*;

unsafe fn assert_reported_size_is_usable() {
    let system = System::start();
    assert_gpu_computes(&system, system.gpu);
    drop([KIB, 3 * MIB, 40 * MIB].map(|size| system.vram(size)));
    let total: usize = system.gpu.pool(COARSE).info(HSA_AMD_MEMORY_POOL_INFO_SIZE);
    for spare in [0, 4 * KIB].map(|it| it + room_for_page_tables()) {
        let free = system.gpu.available_memory();
        assert!(free <= total);
        drop(system.vram(free - spare));
        assert!(system.gpu.available_memory() >= free);
    }
}

/// Has `on_free` run whenever the runtime calls `free`. The case starts again with the hook preloaded.
unsafe fn intercept_runtimes_frees(on_free: extern "C" fn()) {
    let Some(hook) = preloaded::<*mut extern "C" fn()>(c"on_free") else {
        let file = libc::memfd_create(c"hook".as_ptr(), 0);
        libc::write(file, FREE_HOOK.as_ptr().cast(), FREE_HOOK.len());
        let preload = format!(
            "/proc/self/fd/{file} {}",
            std::env::var("LD_PRELOAD").unwrap_or_default()
        );
        let mut again = std::process::Command::new("/proc/self/exe");
        panic!(
            "{}",
            again
                .args(std::env::args_os().skip(1))
                .env("LD_PRELOAD", preload)
                .exec()
        );
    };
    // The library's code lies between its start and its data.
    let mut place = std::mem::zeroed();
    libc::dladdr(debugger_interface(), &mut place);
    *preloaded::<*mut _>(c"callers").unwrap() =
        [place.dli_fbase.cast_const(), debugger_interface()];
    *hook = on_free;
}

cases!(
    #[simulates("--gpu gfx1100")]
    fn all_that_a_card_reports_free_can_be_allocated() {
        assert_reported_size_is_usable();
    }

    #[machine("--gpu gfx1151 --vram 1001")]
    #[stock_fails("rounds up to 2 MiB, where an APU's free memory is counted in pages")]
    fn all_that_an_apu_reports_free_can_be_allocated() {
        assert_reported_size_is_usable();
    }

    #[machine("--gpu gfx1151 --vram 512")]
    fn a_nearly_full_apu_still_gets_a_queue() {
        let system = System::start();
        let _taken = fill_vram(&system, 128 * MIB);
        assert_gpu_computes(&system, system.gpu);
        assert!(system.gpu.available_memory() > 100 * MIB);
    }

    #[simulates("--gpu gfx90a --vram 1024")]
    #[faults]
    #[prints(|text| text.contains("bytes of scratch") && text.contains("has 0 free") && text.contains("kernel scratch_64k"))]
    #[ours_only("does not say what is needed")]
    fn scratch_that_cannot_be_had_reaches_the_callback_with_its_figures() {
        let system = System::start();
        let (queue, program, done) = (
            Queue::new(system.gpu),
            Program::basic(system.gpu),
            Signal::new(1),
        );
        let kernel = program.kernel("scratch_64k");
        let arguments = kernel.arguments(&system, &[0, 0]);
        let _taken = fill_vram(&system, 0);
        queue.submit(kernel.packet(4096, &arguments, &done));
        assert_eq!(queue.errors(), [HSA_STATUS_ERROR_OUT_OF_RESOURCES]);
    }

    #[machine("--gpu gfx90a --retire-only")]
    #[traced]
    fn large_scratch_is_allocated_once_and_given_up_under_pressure() {
        let system = System::start();
        let (queue, program, done) = (
            Queue::new(system.gpu),
            Program::basic(system.gpu),
            Signal::new(0),
        );
        let (kernel, free) = (program.kernel("scratch_256"), system.gpu.available_memory());
        let arguments = kernel.arguments(&system, &[0, 0]);
        let mut packet = kernel.packet(1 << 20, &arguments, &done);
        // 208 MiB for the whole GPU.
        packet.private_segment_size = 1024;
        let run = |count| {
            done.store(count);
            (0..count).for_each(|_| queue.submit(packet));
            done.wait();
        };
        run(1);
        let trace = Trace::of(|| run(1000));
        assert_eq!(trace.all("scratch.request").len(), 1000);
        assert_eq!(
            trace.all("ioctl ALLOC_MEMORY_OF_GPU").len()
                + trace.all("ioctl MAP_MEMORY_TO_GPU").len(),
            0
        );
        eventually(|| system.gpu.available_memory() >= free);
        drop(system.vram(free));
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to stall calls")]
    #[stock_may_fail("sometimes makes them wait")]
    fn queries_do_not_wait_for_a_stalled_allocation() {
        let system = System::start();
        let known = system.vram(KIB);
        fail("ioctl,name=MAP_MEMORY_TO_GPU,delay=5000");
        let allocation = std::thread::spawn(move || {
            std::mem::forget(system.gpu.pool(COARSE).allocate(64 * MIB))
        });
        eventually(|| counter(c"injected") == 1);
        in_threads(8, |_| {
            (0..100).for_each(|_| assert_eq!(pointer_info(known.at(0)).sizeInBytes, KIB))
        });
        assert!(!allocation.is_finished());
        exit(0);
    }

    #[stock_hangs("calls free under its locks")]
    fn a_sanitizers_free_may_call_back_into_the_runtime() {
        static QUARANTINE: std::sync::Mutex<Vec<Buffer>> = std::sync::Mutex::new(Vec::new());
        extern "C" fn on_free() {
            let released = QUARANTINE
                .try_lock()
                .ok()
                .and_then(|mut buffers| buffers.pop());
            drop(released);
        }
        intercept_runtimes_frees(on_free);
        let system = System::start();
        let buffers = Vec::from_iter((0..5000).map(|_| system.vram(KIB)));
        *QUARANTINE.lock().unwrap() = buffers;
        // The heap's lists grow and shrink under its lock.
        drop(Vec::from_iter(
            (0..400).map(|index| system.vram((index % 4 + 1) * MIB)),
        ));
        assert_gpu_computes(&system, system.gpu);
        exit(0);
    }
);
