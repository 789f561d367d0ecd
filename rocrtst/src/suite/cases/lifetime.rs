//! Starting and stopping the runtime.

use super::support::*;

/// Uses one of everything, and gives it all back.
unsafe fn work_and_shut_down() {
    let system = System::start();
    let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
    assert_computes(&system, &queue, &program);
    assert_round_trip(&system, 1, 5000);
    assert_scratch_works(&system, &queue, program.kernel("scratch_256"), 64, 64);
}

fn mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .lines()
        .count()
}

cases!(
    fn references_are_counted() {
        let mut version = 0u16;
        let mut query =
            || hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, (&raw mut version).cast());
        hsa_init().check();
        hsa_init().check();
        hsa_shut_down().check();
        query().check();
        hsa_shut_down().check();
        query().is(HSA_STATUS_ERROR_NOT_INITIALIZED);
        hsa_shut_down().is(HSA_STATUS_ERROR_NOT_INITIALIZED);
    }

    fn calls_before_init_fail() {
        let status = HSA_STATUS_ERROR_NOT_INITIALIZED;
        let (mut signal, mut address) = (hsa_signal_t::default(), null_mut());
        hsa_iterate_agents(Some(push), null_mut()).is(status);
        hsa_signal_create(0, 0, null(), &mut signal).is(status);
        hsa_amd_memory_pool_allocate(Default::default(), 1, 0, &mut address).is(status);
        hsa_amd_memory_pool_free(address).is(status);
        hsa_queue_destroy(null_mut()).is(status);
        hsa_executable_destroy(Default::default()).is(status);
    }

    fn statuses_have_descriptions() {
        let _system = System::start();
        let describe = |status| std::ffi::CStr::from_ptr(out(|it| hsa_status_string(status, it)));
        // Stock has no text for the newest, nor for those of other extensions.
        let newest = HSA_STATUS_ERROR_RESOURCE_BUSY.0..=HSA_STATUS_ERROR_RESOURCE_NOT_READY.0;
        for (status, name) in hsa_status_t::ALL
            .iter()
            .filter(|it| it.1.starts_with("HSA_STATUS") && !newest.contains(&it.0.0))
        {
            assert!(
                describe(*status).to_str().unwrap().starts_with(name),
                "{name}"
            );
        }
        hsa_status_string(hsa_status_t(0x7777), &mut null()).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    fn works_again_after_shutdown() {
        for _ in 0..3 {
            work_and_shut_down();
        }
    }

    fn threads_start_and_stop_it_at_once() {
        in_threads(4, |_| {
            for _ in 0..5 {
                let system = System::start();
                assert_eq!(system.host(4).words(), [0]);
            }
        });
        work_and_shut_down();
    }

    fn shutdown_leaves_no_threads_files_or_mappings() {
        // Some things last as long as the process, and the C library caches stacks and arenas.
        for _ in 0..3 {
            work_and_shut_down();
        }
        let (threads, files, mapped) = (process_status("Threads"), open_files(), mappings());
        for _ in 0..10 {
            work_and_shut_down();
        }
        eventually(|| process_status("Threads") <= threads);
        assert_eq!(open_files(), files);
        assert!(
            mappings() < mapped + 10,
            "mappings grew from {mapped} to {}",
            mappings()
        );
    }

    #[stock_fails("leaks it")]
    fn shutdown_frees_what_the_program_did_not() {
        let available = || System::start().gpu.available_memory();
        work_and_shut_down();
        let before = available();
        let system = System::start();
        std::mem::forget((system.vram(64 * MIB), system.vram(KIB), system.host(MIB)));
        std::mem::forget((Signal::new(1), Program::basic(system.gpu)));
        drop(system);
        assert_eq!(available(), before);
        work_and_shut_down();
    }

    fn exit_without_shutdown_is_clean() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        assert_computes(&system, &queue, &program);
        let pending = Signal::new(1);
        pending.on(EQ, 0, |_| false);
        std::process::exit(0);
    }

    #[no_driver]
    fn init_fails_without_a_driver() {
        hsa_init().is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        hsa_shut_down().is(HSA_STATUS_ERROR_NOT_INITIALIZED);
    }

    #[no_driver]
    #[prints(|text| text.lines().count() == 1 && text.contains("/dev/kfd"))]
    #[ours_only("does not say why it cannot start")]
    fn one_line_names_the_missing_driver() {
        hsa_init().is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    }
);
