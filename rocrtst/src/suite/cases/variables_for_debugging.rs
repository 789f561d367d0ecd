//! Variables that work around a fault, or help to find one.

use std::sync::mpsc::channel;
use std::time::Duration;

use super::support::*;

unsafe fn start_with(name: &str, value: &str) -> System {
    std::env::set_var(name, value);
    System::start()
}

/// The sizes of the packets of a copy between two GPUs.
unsafe fn peer_packets(system: &System) -> Vec<u64> {
    let packets = traced_copy(system, system.gpus[1], system.gpu, 64 * KIB).engine_copies();
    packets.iter().map(|it| it.1).collect()
}

/// Whether a copy's call returns while an earlier copy on its engine is still held back.
unsafe fn submits_behind_a_held_copy(system: &System) -> bool {
    let (source, target) = (system.host(KIB), system.vram(KIB));
    let (gate, done, (sender, returned)) = (Signal::new(1), Signal::new(2), channel());
    let (to, from) = ((target.address, system.gpu), (source.address, system.cpu));
    start_copy(to, from, KIB, &[*gate], &done);
    let early = std::thread::scope(|scope| {
        let gate = &gate;
        let watcher = scope.spawn(move || {
            let early = returned.recv_timeout(Duration::from_secs(2)).is_ok();
            gate.store(0);
            early
        });
        start_copy(to, from, KIB, &[], &done);
        let _ = sender.send(());
        watcher.join().unwrap()
    });
    done.wait();
    early
}

cases!(
    #[machine("--gpu gfx906 --kfd-version 1.3")]
    #[stock_fails("leaves its thunk open at shutdown on such kernels, and then cannot start")]
    fn hsa_ignore_sramecc_misreport() {
        hsa_init().check();
        assert_eq!(agents_of(HSA_DEVICE_TYPE_GPU), []);
        hsa_shut_down().check();
        assert_eq!(
            start_with("HSA_IGNORE_SRAMECC_MISREPORT", "1").gpus.len(),
            1
        );
    }

    #[stock_fails("goes on listing the extension")]
    fn hsa_disable_pc_sampling() {
        let listed = |system: System| {
            let (mask, bit) = (
                system.gpu.info::<[u8; 128]>(HSA_AGENT_INFO_EXTENSIONS),
                HSA_EXTENSION_AMD_PC_SAMPLING.0,
            );
            mask[bit as usize / 8] >> (bit % 8) & 1 == 1
        };
        assert!(listed(System::start()));
        assert!(!listed(start_with("HSA_DISABLE_PC_SAMPLING", "1")));
    }

    #[ours_only("has those back ends")]
    #[env("HSA_ENABLE_DTIF", "1")]
    #[env("HSA_ENABLE_DXG_DETECTION", "1")]
    #[env("HSA_MODEL_TOPOLOGY", "topology")]
    #[env("HSA_MODEL_LIB", "model.so")]
    #[env("HSA_MODEL_MEMFILE", "memory")]
    #[prints(|text| text.matches("is ignored: this runtime drives GPUs through /dev/kfd").count() == 5)]
    fn other_back_ends_are_reported() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
    }

    #[simulates("--gpu gfx1030")]
    #[env("HSA_MAX_QUEUES", "1")]
    #[env("HSA_SCRATCH_SINGLE_LIMIT", "0")]
    fn hsa_scratch_mem() {
        let reserved_kib = |system: System| {
            let _queue = Queue::new(system.gpu);
            process_status("VmSize")
        };
        let usual = reserved_kib(System::start());
        assert!(reserved_kib(start_with("HSA_SCRATCH_MEM", "16384")) > usual + (1 << 20));
    }

    #[machine("--gpu gfx90a,gfx90a")]
    #[traced]
    fn hsa_enable_sdma_gang() {
        let shares = peer_packets(&System::start());
        assert!(
            shares.len() > 1 && shares.iter().sum::<u64>() == 64 * KIB as u64,
            "{shares:?}"
        );
        assert_eq!(
            peer_packets(&start_with("HSA_ENABLE_SDMA_GANG", "0")),
            [64 * KIB as u64]
        );
    }

    fn hsa_sdma_wait_idle() {
        let system = System::start();
        let name = system.gpu.text(HSA_AGENT_INFO_NAME);
        if name.starts_with("gfx90") && name != "gfx90a" {
            skip("needs an engine that waits for dependencies itself");
        }
        assert!(submits_behind_a_held_copy(&system));
        drop(system);
        assert!(!submits_behind_a_held_copy(&start_with(
            "HSA_SDMA_WAIT_IDLE",
            "1"
        )));
    }

    #[env("HSA_ASYNCEVENTS_THREAD_PRIORITY", "high")]
    #[prints(|text| {
        let refusals = ["HSA_ASYNCEVENTS_THREAD_PRIORITY=98 has no effect", "pthread_setschedparam failed"];
        text.contains("priority 98") != refusals.iter().any(|it| text.contains(it))
    })]
    fn hsa_asyncevents_thread_priority() {
        let (_system, signal, (sender, priorities)) = (System::start(), Signal::new(0), channel());
        signal.on(EQ, 0, move |_| {
            let mut parameters = libc::sched_param { sched_priority: 0 };
            libc::sched_getparam(0, &mut parameters);
            sender.send(parameters.sched_priority).is_err()
        });
        eprintln!("priority {}", priorities.recv().unwrap());
    }

    #[env("HSA_CHECK_USERPTR", "1")]
    #[env("HSA_USE_SVM", "0")]
    fn hsa_check_userptr() {
        let (_system, mut resident) = (System::start(), [0u8; 16]);
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        let untouched = libc::mmap(null_mut(), 64 * KIB, access, kind, -1, 0);
        out(|it| hsa_amd_memory_lock(untouched, 64 * KIB, null_mut(), 0, it));
        libc::mincore(untouched, 64 * KIB, resident.as_mut_ptr());
        assert_eq!(resident, [1; 16]);
    }

    #[stock_fails("does not know its own substitute option")]
    fn loader_options_append() {
        let folder = tempfile::tempdir().unwrap();
        let first = folder.path().join("amdcode001.hsaco");
        let options = format!(
            "-dump-all -dump-dir {} -substitute 2={}",
            folder.path().display(),
            first.display()
        );
        let system = start_with("LOADER_OPTIONS_APPEND", &options);
        let saved = Program::basic(system.gpu);
        assert_bytes(&std::fs::read(first).unwrap(), &object("basic", system.gpu));
        let text = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let (axpy, code) = (saved.kernel("axpy").object, text("amdcode001.isa"));
        assert!(text("amdcode001.exec").contains(&format!("{axpy:#x} axpy.kd: kernel")));
        // The word of the kernel that has an illegal instruction.
        assert!(code.starts_with("amdgcn-amd-amdhsa--gfx") && code.contains(" ffffffff"));
        let mut replaced = Program::empty(system.gpu);
        replaced.load(object("external", system.gpu)).check();
        assert_computes(&system, &Queue::new(system.gpu), &replaced.frozen());
    }

    #[ours_only("logs only errors")]
    #[prints(|text| text.matches("loaded amdgcn-amd-amdhsa--gfx").count() == 1)]
    fn loader_enable_logging() {
        let load = |system: System| drop(Program::basic(system.gpu));
        load(System::start());
        load(start_with("LOADER_ENABLE_LOGGING", "1"));
    }

    fn loader_use_dynsym() {
        let finds_new_name = |system: System| {
            // The names of `.symtab` come last in the file.
            let mut image = object("basic", system.gpu);
            let at = image
                .windows(8)
                .rposition(|name| name == b"axpy.kd\0")
                .unwrap();
            image[at] = b's';
            let mut program = Program::empty(system.gpu);
            program.load(image).check();
            let program = program.frozen();
            agent_symbols(&program)
                .iter()
                .any(|symbol| symbol.name() == "sxpy.kd")
        };
        assert!(finds_new_name(System::start()));
        assert!(!finds_new_name(start_with("LOADER_USE_DYNSYM", "1")));
    }

    #[prints(|text| text.contains("MWAITX is on") != text.contains("this CPU has no MWAITX"))]
    #[ours_only("says nothing on a CPU without it")]
    fn hsa_enable_mwaitx() {
        let is_on = |_: &System| system_info::<bool>(HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED);
        assert!(!is_on(&System::start()));
        let system = start_with("HSA_ENABLE_MWAITX", "1");
        if is_on(&system) {
            eprintln!("MWAITX is on");
        }
        assert_gpu_computes(&system, system.gpu);
    }

    #[env("HSA_WAIT_ANY_DEBUG", "1")]
    #[stock_may_fail(
        "sometimes aborts, when its handler thread polls before start-up has finished"
    )]
    fn hsa_wait_any_debug() {
        let (_system, signal, (sender, calls)) = (System::start(), Signal::new(1), channel());
        signal.on(EQ, 0, move |value| sender.send(value).is_err());
        pause();
        hsa_signal_silent_store_screlease(*signal, 0);
        assert_eq!(calls.recv(), Ok(0));
    }

    #[ours_only("says nothing")]
    #[env("HSA_CHECK_FLAT_SCRATCH", "1")]
    #[env("HSA_ENABLE_SCRATCH_ALT", "1")]
    #[prints(|text| text.contains("the private aperture of node") && text.contains("HSA_ENABLE_SCRATCH_ALT is ignored"))]
    fn hsa_check_flat_scratch_and_hsa_enable_scratch_alt() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
    }

    #[ours_only("says nothing")]
    #[env("HSA_RUNNING_UNDER_VALGRIND", "1")]
    #[prints(|text| text.contains("VALGRIND is not needed"))]
    fn hsa_running_under_valgrind() {
        System::start();
    }

    #[env("HSA_RESERVE_SVM", "1")]
    fn hsa_reserve_svm() {
        let system = System::start();
        assert!(process_status("VmSize") > 100 << 20);
        // More than there are addresses for, unless they come back.
        for _ in 0..1200 {
            assert!(system.vram(1024 * MIB).argument() < 1 << 40);
        }
        assert_gpu_computes(&system, system.gpu);
        assert_round_trip(&system, 1, 3 * MIB);
    }

    #[machine("--gpu gfx1151")]
    #[traced]
    #[env("HSA_USE_UDMABUF", "1")]
    #[stock_fails("takes an APU with a node of its own for a discrete GPU")]
    fn hsa_use_udmabuf() {
        let system = System::start();
        let trace = Trace::of(|| assert_round_trip(&system, 1, 4 * MIB));
        assert_eq!(trace.last("udmabuf").number("size"), 4 * MIB as u64);
        assert_gpu_computes(&system, system.gpu);
    }

    #[env("LOADER_OPTIONS_APPEND", "-dump-everything")]
    fn an_unknown_loader_option_fails_the_load() {
        let system = System::start();
        Program::empty(system.gpu)
            .load(object("basic", system.gpu))
            .is(HSA_STATUS_ERROR);
    }
);
