//! Timestamps of dispatches and copies.

use super::support::*;

/// Runs `work`, which returns a start and an end, and checks that they lie within its duration.
#[track_caller]
pub fn assert_timed(work: impl FnOnce() -> (u64, u64)) {
    // The two clocks are related by sampling, which a busy machine disturbs.
    let slack = ticks(20);
    pause();
    let (before, (start, end), after) = (timestamp(), work(), timestamp());
    assert!(
        before - slack <= start && start <= end && end <= after + slack,
        "{start}..{end} is not within {before}..{after}"
    );
}

unsafe fn assert_copies_are_timed() {
    let system = System::start();
    let (host, vram, done) = (system.host(8 * KIB), system.vram(8 * KIB), Signal::new(1));
    let place = |owner, offset| {
        (
            if owner == system.cpu {
                host.at(offset)
            } else {
                vram.at(offset)
            },
            owner,
        )
    };
    hsa_amd_profiling_async_copy_enable(true).check();
    for to in [system.cpu, system.gpu] {
        for from in [system.cpu, system.gpu] {
            assert_timed(|| {
                done.store(1);
                start_copy(place(to, 0), place(from, 4096), 4096, &[], &done);
                done.wait();
                let time = out(|it| hsa_amd_profiling_get_async_copy_time(*done, it));
                (time.start, time.end)
            });
        }
    }
}

/// Both clocks, from the quickest of several readings, since the two are not read at one moment.
fn clocks(gpu: hsa_agent_t) -> hsa_amd_clock_counters_t {
    let timed = |_| {
        let before = timestamp();
        let counters = gpu.info(HSA_AMD_AGENT_INFO_CLOCK_COUNTERS);
        (timestamp() - before, counters)
    };
    (0..20).map(timed).min_by_key(|it| it.0).unwrap().1
}

unsafe fn converted(gpu: hsa_agent_t, tick: u64) -> u64 {
    out(|it| hsa_amd_profiling_convert_tick_to_system_domain(gpu, tick, it))
}

cases!(
    #[simulates("--gpu gfx1151,gfx942")]
    fn ticks_of_an_unused_gpu_convert_exactly() {
        // The runtime's own readings can be disturbed too, but not every time.
        let worst_error = |_| {
            let system = System::start();
            let error = |&gpu: &hsa_agent_t| {
                let readings = [(); 4].map(|()| (clocks(gpu), pause()).0);
                let errors = readings.map(|it| {
                    converted(gpu, it.gpu_clock_counter).abs_diff(it.system_clock_counter)
                });
                errors.into_iter().max().unwrap()
            };
            (system.gpus.iter().map(error).max().unwrap(), ticks(1) / 100)
        };
        assert!(
            (0..3)
                .map(worst_error)
                .any(|(error, allowed)| error < allowed)
        );
    }

    fn ticks_from_before_the_start_keep_their_times() {
        let system = System::start();
        let frequency: u64 = system.gpu.info(HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY);
        let early = clocks(system.gpu).gpu_clock_counter - 5 * frequency;
        let times = [(); 3].map(|()| {
            pause();
            converted(system.gpu, clocks(system.gpu).gpu_clock_counter);
            converted(system.gpu, early)
        });
        assert_eq!(times, [times[0]; 3]);
    }

    fn dispatches_are_timed() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let kernel = program.kernel("empty");
        hsa_amd_profiling_set_profiler_enabled(queue.raw, 1).check();
        for _ in 0..3 {
            let (arguments, done) = (kernel.arguments(&system, &[]), Signal::new(1));
            assert_timed(|| {
                queue.submit(kernel.packet(4096, &arguments, &done));
                done.wait();
                let time = out(|it| hsa_amd_profiling_get_dispatch_time(system.gpu, *done, it));
                let raw = (*(done.handle as *const amd_signal_t)).end_ts;
                let converted =
                    out(|it| hsa_amd_profiling_convert_tick_to_system_domain(system.gpu, raw, it));
                assert!(converted.abs_diff(time.end) < ticks(20));
                (time.start, time.end)
            });
        }
    }

    fn copies_are_timed() {
        assert_copies_are_timed();
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    fn copies_by_kernels_are_timed() {
        assert_copies_are_timed();
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    #[stock_fails("stops the queue's timing at once")]
    fn a_copy_is_timed_if_profiling_was_on_when_it_was_submitted() {
        let (system, gate, done) = (System::start(), Signal::new(1), Signal::new(1));
        let (host, vram) = (system.host(4 * KIB), system.vram(4 * KIB));
        let (to, from) = ((vram.at(0), system.gpu), (host.at(0), system.cpu));
        assert_timed(|| {
            hsa_amd_profiling_async_copy_enable(true).check();
            start_copy(to, from, 4 * KIB, &[*gate], &done);
            hsa_amd_profiling_async_copy_enable(false).check();
            gate.store(0);
            done.wait();
            let time = out(|it| hsa_amd_profiling_get_async_copy_time(*done, it));
            (time.start, time.end)
        });
    }

    fn an_unused_signal_has_no_copy_time() {
        let _system = System::start();
        hsa_amd_profiling_get_async_copy_time(*Signal::new(0), &mut FromZeros::new_zeroed())
            .is(HSA_STATUS_ERROR);
    }

    fn clock_counters_advance() {
        let system = System::start();
        let read = || {
            system
                .gpu
                .info::<hsa_amd_clock_counters_t>(HSA_AMD_AGENT_INFO_CLOCK_COUNTERS)
        };
        let (first, (), second) = (read(), pause(), read());
        let frequency: u64 = system.gpu.info(HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY);
        assert!(second.gpu_clock_counter - first.gpu_clock_counter >= frequency / 25);
        assert!(
            second.system_clock_counter - first.system_clock_counter
                >= first.system_clock_frequency / 25
        );
    }

    #[stock_fails("converts them")]
    fn a_dispatch_has_no_times_from_before_the_start() {
        let (system, done) = (System::start(), Signal::new(0));
        let fields = done.handle as *mut amd_signal_t;
        ((*fields).start_ts, (*fields).end_ts) = (1, clocks(system.gpu).gpu_clock_counter);
        let time = out(|it| hsa_amd_profiling_get_dispatch_time(system.gpu, *done, it));
        assert_eq!((time.start, time.end), (0, 0));
    }

    #[traced]
    #[stock_fails("leaves the queue on the hardware")]
    fn a_used_queue_leaves_the_hardware_for_firmware_to_see_a_change() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let shares_given_by = |enable| {
            let trace =
                Trace::of(|| hsa_amd_profiling_set_profiler_enabled(queue.raw, enable).check());
            let updates = trace.all("ioctl UPDATE_QUEUE");
            Vec::from_iter(updates.iter().map(|it| it.number("queue_percentage")))
        };
        assert_eq!(shares_given_by(1), []);
        assert_computes(&system, &queue, &program);
        assert_eq!(shares_given_by(1), []);
        assert_eq!(shares_given_by(0), [0, 100]);
        assert_computes(&system, &queue, &program);
    }

    #[newer]
    fn an_operation_of_a_batch_is_timed() {
        for by_engine in ["1", "0"] {
            std::env::set_var("HSA_ENABLE_SDMA", by_engine);
            let (system, done) = (System::start(), Signal::new(1));
            let (host, vram) = (system.host(8 * KIB), system.vram(8 * KIB));
            let halves = [0, 4 * KIB].map(|at| ((vram.at(at), system.gpu), host.at(at), 4 * KIB));
            let entries = Entries::new(halves);
            hsa_amd_profiling_async_copy_enable(true).check();
            assert_timed(|| {
                start_batch(
                    &[entries.operation(HSA_AMD_MEMORY_COPY_OP_LINEAR, system.cpu, &done)],
                    &[],
                )
                .check();
                done.wait();
                let time = out(|it| hsa_amd_profiling_get_async_copy_time(*done, it));
                (time.start, time.end)
            });
        }
    }
);
