//! Each variable changes something. Those that shape an ISA's name or scratch are with those areas.

use std::io::Write;
use std::os::fd::AsRawFd;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::loader_extension::uri;
use super::support::*;

/// What `observe` sees in a runtime that is started with one variable set.
unsafe fn with<T>(name: &str, value: &str, observe: impl Fn(&System) -> T) -> T {
    std::env::set_var(name, value);
    let system = System::start();
    std::env::remove_var(name);
    observe(&system)
}

/// Checks what `observe` sees by default, and then with the variable set.
#[track_caller]
unsafe fn assert_changes<T: PartialEq + std::fmt::Debug>(
    name: &str,
    value: &str,
    expected: [T; 2],
    observe: impl Fn(&System) -> T,
) {
    let by_default = observe(&System::start());
    assert_eq!([by_default, with(name, value, observe)], expected);
}

fn nodes(system: &System) -> Vec<u32> {
    system
        .gpus
        .iter()
        .map(|gpu| gpu.info(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID))
        .collect()
}

/// The first word of the CU mask that the driver is given for a new queue.
fn new_queues_mask(gpu: hsa_agent_t) -> Option<u64> {
    Trace::of(|| drop(Queue::new(gpu)))
        .all("cu_mask")
        .pop()
        .map(|it| it.number("words"))
}

unsafe fn engine_packets(
    system: &System,
    to: hsa_agent_t,
    from: hsa_agent_t,
    size: usize,
) -> usize {
    traced_copy(system, to, from, size).all("sdma.copy").len()
}

/// The flags that the driver is asked for when `pool` has to grow.
fn allocation_flags(pool: hsa_amd_memory_pool_t) -> String {
    Trace::of(|| drop(pool.allocate(96 * MIB)))
        .last("ioctl ALLOC_MEMORY_OF_GPU")
        .text("flags")
        .into()
}

/// The CPUs that a handler may run on, when the runtime is started from a thread bound to one.
fn handler_cpus(_: &System) -> usize {
    let (signal, (sender, counts)) = (Signal::new(0), std::sync::mpsc::channel());
    signal.on(EQ, 0, move |_| sender.send(own_cpus()).is_err());
    counts.recv().unwrap()
}

const THIS_THREAD: Pid = Pid::from_raw(0);

/// How many CPUs the calling thread may run on.
fn own_cpus() -> usize {
    let cpus = sched_getaffinity(THIS_THREAD).unwrap();
    (0..CpuSet::count())
        .filter(|cpu| cpus.is_set(*cpu).unwrap())
        .count()
}

cases!(
    #[simulates("--gpu gfx942,gfx942,gfx942,gfx942")]
    #[gpus(4)]
    fn rocr_visible_devices() {
        std::env::remove_var("ROCR_VISIBLE_DEVICES");
        let all = nodes(&System::start());
        let uuid = System::start().gpus[3]
            .text(HSA_AMD_AGENT_INFO_UUID)
            .to_lowercase();
        let lists: [(&str, &[usize]); 5] = [
            ("2,0", &[2, 0]),
            (" 1 , 99,0", &[1]),
            ("0,0,1", &[0]),
            ("0x1", &[1]),
            (&uuid, &[3]),
        ];
        for (list, places) in lists {
            let expected = Vec::from_iter(places.iter().map(|&place| all[place]));
            assert_eq!(
                with("ROCR_VISIBLE_DEVICES", list, nodes),
                expected,
                "{list}"
            );
        }
        with("ROCR_VISIBLE_DEVICES", "2", |system| {
            assert_gpu_computes(system, system.gpu)
        });
    }

    #[env("ROCR_VISIBLE_DEVICES", "")]
    fn rocr_visible_devices_can_hide_all() {
        hsa_init().check();
        assert_eq!(agents_of(HSA_DEVICE_TYPE_GPU), []);
        hsa_shut_down().check();
    }

    #[machine("--gpu gfx942,gfx942,gfx942")]
    #[env("HSA_CU_MASK", "0: 0-3, 8 ; 1:0XF0")]
    #[traced]
    fn hsa_cu_mask() {
        let system = System::start();
        let masks: Vec<_> = system
            .gpus
            .iter()
            .map(|gpu| new_queues_mask(*gpu))
            .collect();
        assert_eq!(masks, [Some(0x10f), Some(0xf0), None]);
    }

    #[env("HSA_CU_MASK", "0:0-3")]
    #[stock_fails("forgets a mask once it has set it")]
    fn hsa_cu_mask_limits_a_queues_own() {
        let system = System::start();
        let queue = Queue::new(system.gpu);
        hsa_amd_queue_cu_set_mask(queue.raw, 32, &0xff).is(HSA_STATUS_CU_MASK_REDUCED);
        assert_eq!(out(|it| hsa_amd_queue_cu_get_mask(queue.raw, 32, it)), 0xf);
    }

    #[env("HSA_CU_MASK", "0:0-3")]
    #[traced]
    fn hsa_cu_mask_skip_init() {
        assert_changes("HSA_CU_MASK_SKIP_INIT", "1", [Some(0xf), None], |it| {
            new_queues_mask(it.gpu)
        });
    }

    #[machine("--gpu gfx90a")]
    fn hsa_coop_cu_count() {
        let all: u32 = System::start()
            .gpu
            .info(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
        assert_changes("HSA_COOP_CU_COUNT", "1", [all, 96], |it| {
            it.gpu
                .info(HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT)
        });
    }

    fn hsa_max_queues() {
        assert_changes("HSA_MAX_QUEUES", "16", [128u32, 16], |it| {
            it.gpu.info(HSA_AGENT_INFO_QUEUES_MAX)
        });
    }

    #[traced]
    fn hsa_allocate_queue_dev_mem() {
        assert_changes("HSA_ALLOCATE_QUEUE_DEV_MEM", "1", [false, true], |system| {
            let queue = Queue::new(system.gpu);
            let in_vram = Trace::so_far()
                .last("create.compute")
                .text("ring")
                .contains("VRAM");
            assert_computes(system, &queue, &Program::basic(system.gpu));
            in_vram
        });
    }

    #[stock_fails("goes on listing the extension")]
    fn hsa_disable_image() {
        assert_changes("HSA_DISABLE_IMAGE", "1", [true, false], |_| {
            has_extension(HSA_EXTENSION_IMAGES)
        });
    }

    #[machine("--gpu gfx942")]
    fn hsa_scratch_single_limit_async() {
        let limit = |it: &System| it.gpu.info(HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT);
        let xccs: u32 = System::start().gpu.info(HSA_AMD_AGENT_INFO_NUM_XCC);
        assert_changes(
            "HSA_SCRATCH_SINGLE_LIMIT_ASYNC",
            "5000000000",
            [u64::from(3 * xccs) << 30, 5_000_000_000],
            limit,
        );
    }

    #[machine("--gpu gfx942")]
    fn hsa_enable_scratch_async_reclaim() {
        assert_changes(
            "HSA_ENABLE_SCRATCH_ASYNC_RECLAIM",
            "0",
            [true, false],
            |system| {
                let queue = Queue::new(system.gpu);
                (*queue.raw.cast::<amd_queue_t>()).caps & AMD_QUEUE_CAPS_SW_ASYNC_RECLAIM != 0
            },
        );
    }

    #[traced]
    fn hsa_enable_sdma() {
        assert_changes("HSA_ENABLE_SDMA", "0", [1, 0], |it| {
            engine_packets(it, it.gpu, it.cpu, 4096)
        });
    }

    #[machine("--gpu gfx942,gfx942")]
    #[traced]
    fn hsa_enable_peer_sdma() {
        assert_changes("HSA_ENABLE_PEER_SDMA", "0", [1, 0], |it| {
            engine_packets(it, it.gpus[1], it.gpu, 4000)
        });
    }

    #[machine("--gpu gfx90a")]
    #[traced]
    fn hsa_enable_sdma_copy_size_override() {
        assert_changes("HSA_ENABLE_SDMA_COPY_SIZE_OVERRIDE", "0", [1, 2], |it| {
            engine_packets(it, it.gpu, it.cpu, 5 * MIB)
        });
    }

    #[machine("--gpu gfx90a")]
    #[traced]
    fn hsa_enable_sdma_hdp_flush() {
        // The flush is a poll of a register, and this copy has nothing else to poll.
        assert_changes("HSA_ENABLE_SDMA_HDP_FLUSH", "0", [1, 0], |it| {
            traced_copy(it, it.gpu, it.cpu, 4096).all("sdma.poll").len()
        });
    }

    #[traced]
    fn hsa_force_sdma_size() {
        assert_changes("HSA_FORCE_SDMA_SIZE", "1024", [1, 0], |it| {
            engine_packets(it, it.gpu, it.gpu, 4096)
        });
    }

    #[machine("--gpu gfx942,gfx942")]
    #[traced]
    fn hsa_rev_copy_dir() {
        assert_changes("HSA_REV_COPY_DIR", "1", [0, 1], |it| {
            traced_copy(it, it.gpus[1], it.gpu, 4000)
                .last("sdma.copy")
                .number("gpu")
        });
    }

    #[traced]
    fn hsa_co_dmacopy_size() {
        assert_changes("HSA_CO_DMACOPY_SIZE", "1", [false, true], |system| {
            let trace = Trace::of(|| drop(Program::basic(system.gpu)));
            assert_gpu_computes(system, system.gpu);
            trace.all("aql.dispatch").len() + trace.all("sdma.copy").len() > 0
        });
    }

    #[traced]
    fn hsa_disable_fragment_allocator() {
        assert_changes(
            "HSA_DISABLE_FRAGMENT_ALLOCATOR",
            "1",
            [(2 * MIB, 0), (4096, 1)],
            |system| {
                let _first = system.vram(4096);
                let second = Trace::of(|| drop(system.vram(4096)))
                    .all("ioctl ALLOC_MEMORY_OF_GPU")
                    .len();
                (
                    system
                        .gpu
                        .pool(COARSE)
                        .info(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE),
                    second,
                )
            },
        );
    }

    #[machine("--gpu gfx1100")]
    fn hsa_force_fine_grain_pcie() {
        assert_changes("HSA_FORCE_FINE_GRAIN_PCIE", "1", [false, true], |it| {
            it.gpu
                .global_pools()
                .iter()
                .any(|pool| pool.flags() == FINE)
        });
    }

    fn hsa_enable_interrupt() {
        assert_changes("HSA_ENABLE_INTERRUPT", "0", [true, false], |system| {
            assert_gpu_computes(system, system.gpu);
            let signal = Signal::new(1);
            signal.wait_once(EQ, 0, ticks(5), BLOCKED);
            (*(signal.handle as *const amd_signal_t)).event_mailbox_ptr != 0
        });
    }

    #[env("HSA_SIGNAL_WAIT_ABORT_TIMEOUT", "1")]
    #[aborts]
    fn hsa_signal_wait_abort_timeout() {
        let _system = System::start();
        Signal::new(1).wait();
    }

    fn hsa_override_cpu_affinity_debug() {
        if own_cpus() == 1 {
            skip("needs two CPUs");
        }
        let mut one = CpuSet::new();
        one.set(sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(THIS_THREAD, &one).unwrap();
        assert_changes(
            "HSA_OVERRIDE_CPU_AFFINITY_DEBUG",
            "0",
            [true, false],
            |it| handler_cpus(it) > 1,
        );
    }

    #[env("HSA_ENABLE_DEBUG", "1")]
    #[traced]
    fn hsa_enable_debug() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
        assert_eq!(
            Trace::so_far().all("ioctl RUNTIME_ENABLE")[0].number("mode_mask"),
            3
        );
    }

    #[env("HSA_ENABLE_QUEUE_FAULT_MESSAGE", "0")]
    #[faults]
    #[prints(|text| !text.contains("HSA_STATUS"))]
    fn hsa_enable_queue_fault_message() {
        let (_system, done) = submit_bad_packet_without_callback();
        assert_held(&done, 1);
        crate::case::exit(0);
    }

    #[env("HSA_ENABLE_VM_FAULT_MESSAGE", "0")]
    #[faults]
    #[aborts]
    #[prints(|text| !text.contains("Memory access fault") && !text.contains("rocr: "))]
    fn hsa_enable_vm_fault_message() {
        let system = System::start();
        read_by_kernel(&system, system.gpu, UNMAPPED as _, 4);
    }

    fn hsa_loader_enable_mmap_uri() {
        assert_changes("HSA_LOADER_ENABLE_MMAP_URI", "1", [false, true], |system| {
            let (image, mut file) = (
                object("basic", system.gpu),
                tempfile::NamedTempFile::new().unwrap(),
            );
            file.write_all(&image).unwrap();
            let mapped = libc::mmap(
                null_mut(),
                image.len(),
                libc::PROT_READ,
                libc::MAP_PRIVATE,
                file.as_raw_fd(),
                0,
            );
            let mut program = Program::empty(system.gpu);
            program
                .load_borrowed(std::slice::from_raw_parts(mapped.cast(), image.len()))
                .check();
            uri(&program).starts_with("file://")
        });
    }

    #[env("HSAKMT_DEBUG_LEVEL", "7")]
    #[prints(|text| text.lines().count() > 3)]
    fn hsakmt_debug_level() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
    }

    #[env("HSA_SVM_GUARD_PAGES", "2048")]
    fn hsa_svm_guard_pages() {
        let system = System::start();
        let buffers = [(); 4].map(|()| system.vram(64 * MIB));
        let mut starts = buffers.each_ref().map(|it| it.address as usize);
        starts.sort();
        assert!(starts.windows(2).all(|pair| pair[1] - pair[0] >= 72 * MIB));
    }

    #[env("HSA_MAX_VA_ALIGN", "14")]
    fn hsa_max_va_align() {
        let system = System::start();
        let buffers = [(); 4].map(|()| system.vram(66 * MIB));
        assert!(
            buffers
                .iter()
                .all(|it| (it.address as usize).is_multiple_of(64 * MIB))
        );
    }

    #[env("HSA_ZFB", "1")]
    #[traced]
    fn hsa_zfb() {
        let system = System::start();
        assert!(allocation_flags(system.gpu.pool(COARSE)).contains("GTT"));
    }

    #[traced]
    fn memory_is_cached_paged_and_shared_by_default() {
        let system = System::start();
        assert!(system_info::<bool>(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED));
        assert!(!allocation_flags(system.gpu.pool(COARSE)).contains("COHERENT"));
        assert!(allocation_flags(system.cpu.pool(FINE)).contains("USERPTR"));
    }

    #[env("HSA_USE_SVM", "0")]
    fn hsa_use_svm() {
        let system = System::start();
        assert!(!system_info::<bool>(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED));
        assert_gpu_computes(&system, system.gpu);
    }

    #[env("HSA_DISABLE_CACHE", "1")]
    #[traced]
    fn hsa_disable_cache() {
        let system = System::start();
        assert!(allocation_flags(system.gpu.pool(COARSE)).contains("COHERENT"));
    }

    #[env("HSA_USERPTR_FOR_PAGED_MEM", "0")]
    #[traced]
    fn hsa_userptr_for_paged_mem() {
        let system = System::start();
        assert!(allocation_flags(system.cpu.pool(FINE)).contains("GTT"));
    }

    #[machine("--gpu gfx950")]
    #[env("HSA_HIGH_PRECISION_MODE", "1")]
    #[traced]
    #[stock_fails("looks at the wrong node to see whether the GPU is a gfx950")]
    fn hsa_high_precision_mode() {
        let system = System::start();
        let _queue = Queue::new(system.gpu);
        assert_eq!(
            Trace::so_far()
                .last("ioctl SET_MEMORY_POLICY")
                .number("misc_process_flag"),
            1
        );
    }
);
