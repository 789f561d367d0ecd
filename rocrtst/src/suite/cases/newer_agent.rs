//! What agents and the system tell and do since ROCm 7.2.

use super::support::*;

const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;
const NOT_SUPPORTED: hsa_status_t = HSA_STATUS_ERROR_NOT_SUPPORTED;
const SKIP_CLOCK: u64 = HSA_AMD_AGENT_PRELOAD_SKIP_CLOCK_SYNC.0 as u64;
const SKIP_COPIES: u64 = HSA_AMD_AGENT_PRELOAD_SKIP_BLITS.0 as u64;
const READ_CLOCKS: &str = "GET_CLOCK_COUNTERS";

unsafe fn clock_readings(work: impl FnOnce()) -> usize {
    Trace::of(work).all(&format!("ioctl {READ_CLOCKS}")).len()
}

cases!(
    #[newer]
    #[traced]
    fn preloading_leaves_the_first_copies_no_queue_to_make() {
        let system = System::start();
        let (gpu, queues) = (system.gpu, counter(c"queues"));
        let preload = |flags| clock_readings(|| hsa_amd_agent_preload(gpu, flags).check());
        assert_eq!(
            [preload(SKIP_CLOCK | SKIP_COPIES), preload(SKIP_COPIES)],
            [0, 1]
        );
        assert_eq!(counter(c"queues"), queues);
        assert_eq!(preload(SKIP_CLOCK), 0);
        let copies = Trace::of(|| assert_round_trip(&system, 1, 2 * MIB));
        assert!(copies.all("ioctl CREATE_QUEUE").is_empty());
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_failed_preload_can_be_repeated() {
        let system = System::start();
        let preload = || hsa_amd_agent_preload(system.gpu, 0);
        while_failing(READ_CLOCKS, preload).is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        while_failing("CREATE_QUEUE", preload).is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        preload().check();
        assert_round_trip(&system, 1, 400);
    }

    #[newer]
    #[traced]
    fn precise_timestamps_take_several_readings_and_outlast_a_failed_one() {
        let system = System::start();
        let now = || {
            system
                .gpu
                .info::<hsa_amd_clock_counters_t>(HSA_AMD_AGENT_INFO_CLOCK_COUNTERS)
        };
        let convert =
            |tick, time| hsa_amd_profiling_convert_tick_to_system_domain(system.gpu, tick, time);
        hsa_amd_enable_high_precision_timestamps().check();
        let (pair, mut time) = (now(), 0);
        let time = &raw mut time;
        while_failing(READ_CLOCKS, || convert(pair.gpu_clock_counter, time))
            .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        assert_eq!(
            clock_readings(|| convert(pair.gpu_clock_counter, time).check()),
            8
        );
        assert!((*time).abs_diff(pair.system_clock_counter) < ticks(20));
    }

    #[newer]
    fn a_program_that_names_newer_functions_is_told_their_version() {
        let _system = System::start();
        let minor: u16 = system_info(HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR);
        assert_eq!(u32::from(minor), HSA_AMD_INTERFACE_VERSION_MINOR);
    }

    #[newer]
    fn no_l2_cache_persists() {
        let system = System::start();
        let attribute = HSA_AMD_AGENT_ATTRIBUTE_REQUEST_PERSISTING_L2_CACHE_SIZE;
        let request =
            |bytes: usize| hsa_amd_agent_set_attribute(system.gpu, attribute, context(&bytes));
        let most: usize = system
            .gpu
            .info(HSA_AMD_AGENT_INFO_MAX_PERSISTING_L2_CACHE_SIZE);
        request(most).check();
        request(most + 1).is(INVALID);
        assert_eq!(
            most,
            system
                .gpu
                .info(HSA_AMD_AGENT_INFO_REQUEST_PERSISTING_L2_CACHE_SIZE)
        );
    }

    #[newer]
    fn limits_of_groups_agree_with_those_of_the_grid() {
        let System { gpu, cpu, .. } = &System::start();
        let extent = |attribute| gpu.info::<[u64; 3]>(attribute);
        let grid = gpu
            .info::<[u32; 3]>(HSA_AGENT_INFO_GRID_MAX_DIM)
            .map(u64::from);
        for (each, all, expected) in [
            (
                HSA_AMD_AGENT_INFO_KERNEL_WG_MAX_DIM,
                HSA_AMD_AGENT_INFO_KERNEL_WG_MAX_SIZE,
                grid,
            ),
            (
                HSA_AMD_AGENT_INFO_KERNEL_CLUSTER_MAX_DIM,
                HSA_AMD_AGENT_INFO_KERNEL_CLUSTER_MAX_SIZE,
                grid,
            ),
            (
                HSA_AMD_AGENT_INFO_CLUSTER_MAX_DIM,
                HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE,
                [1; 3],
            ),
        ] {
            assert_eq!(extent(each), expected);
            assert_eq!(gpu.info::<u64>(all), expected.iter().product());
        }
        hsa_agent_get_info(*cpu, HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE, context(&0u64)).is(INVALID);
    }

    #[newer]
    #[machine("--gpu gfx942,gfx1201")]
    fn features_follow_the_gpu_and_its_link() {
        let system = System::start();
        let each = |attribute| [0, 1].map(|index| system.gpus[index].info::<bool>(attribute));
        let saves_the_mode = interface_version() >= 20;
        assert_eq!(
            each(HSA_AMD_AGENT_INFO_HAS_EXPERT_SCHED_MODE),
            [false, saves_the_mode]
        );
        assert_eq!(each(HSA_AMD_AGENT_INFO_PCIE_STORES_NEED_FLUSH), [true; 2]);
        assert_eq!(each(HSA_AMD_AGENT_INFO_HOST_ATOMICS_SUPPORTED), [false; 2]);
        assert_eq!(each(HSA_AMD_AGENT_INFO_PM4_EMULATION), [false; 2]);
        let has_handles: bool = system_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED);
        assert_eq!(
            each(HSA_AMD_AGENT_INFO_HOST_ALLOC_DMABUF_SUPPORTED),
            [has_handles; 2]
        );
        assert_eq!(
            has_handles,
            system_info(HSA_AMD_SYSTEM_INFO_HOST_ALLOC_DMA_BUF_SUPPORTED)
        );
        assert_eq!(system.gpu.info::<u64>(HSA_AMD_AGENT_INFO_LUID), 0);
        assert_eq!(
            system.gpu.info::<[u8; 16]>(HSA_AMD_AGENT_INFO_CUID),
            [0; 16]
        );
        assert_eq!(
            system
                .gpu
                .info::<u32>(HSA_AMD_AGENT_INFO_MAX_DATA_PREFETCH_REGIONS),
            0
        );
    }

    #[newer]
    fn semaphores_are_refused_and_leave_the_queue_alone() {
        let system = System::start();
        let (queue, semaphore) = (
            Queue::new(system.gpu),
            hsa_amd_external_semaphore_t { handle: 1 },
        );
        let descriptor = hsa_amd_external_semaphore_handle_descriptor_t {
            r#type: HSA_AMD_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
            handle: null_mut(),
        };
        hsa_amd_external_semaphore_handle_open(system.gpu, &descriptor, &mut { semaphore })
            .is(NOT_SUPPORTED);
        hsa_amd_queue_wait_external_semaphore(queue.raw, semaphore, 1).is(NOT_SUPPORTED);
        hsa_amd_queue_signal_external_semaphore(queue.raw, semaphore, 1).is(NOT_SUPPORTED);
        hsa_amd_external_semaphore_handle_close(semaphore).is(NOT_SUPPORTED);
        assert_eq!(hsa_queue_load_write_index_relaxed(queue.raw), 0);
    }
);
