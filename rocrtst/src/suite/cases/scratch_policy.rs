//! How much scratch is set aside, and for how long.

use super::support::*;

const RESERVE: usize = 140 * MIB;
/// More than a queue's own buffers take of VRAM.
const SLACK: usize = 32 * MIB;

/// How much less memory each GPU has available once the first has a queue.
fn taken_by_first_queue() -> Vec<usize> {
    let system = System::start();
    let before: Vec<_> = system
        .gpus
        .iter()
        .map(|gpu| gpu.available_memory())
        .collect();
    let _queues = [system.gpu; 2].map(Queue::new);
    system
        .gpus
        .iter()
        .zip(before)
        .map(|(gpu, before)| before - gpu.available_memory())
        .collect()
}

cases!(
    /// The simulator runs few waves at once, so only the register shows that they would overlap.
    #[traced]
    fn each_wave_has_room_for_all_its_lanes() {
        let system = System::start();
        let granule =
            if isa_name(&system).starts_with("gfx9") || isa_name(&system).starts_with("gfx10") {
                1024
            } else {
                256
            };
        let lanes: u32 = system.gpu.info(HSA_AGENT_INFO_WAVEFRONT_SIZE);
        let trace = traced_scratch(&system, "scratch_4k", 256, 256);
        let wave_bytes = (trace.last("scratch.use").number("tmpring_size") >> 12) * granule;
        assert!(wave_bytes >= trace.last("aql.dispatch").number("private") * u64::from(lanes));
    }

    #[machine("--gpu gfx90a,gfx90a")]
    fn the_first_queue_reserves_on_its_gpu_alone() {
        let taken = taken_by_first_queue();
        assert!(
            (RESERVE..RESERVE + SLACK).contains(&taken[0]) && taken[1] < SLACK,
            "{taken:?}"
        );
    }

    #[machine("--gpu gfx90a --vram 1024")]
    fn a_small_gpu_reserves_nothing() {
        assert!(taken_by_first_queue()[0] < SLACK);
    }

    #[machine("--gpu gfx90a")]
    #[env("HSA_SCRATCH_SINGLE_LIMIT", "67108864")]
    fn the_single_limit_sizes_the_reserve() {
        assert!((64 * MIB..64 * MIB + SLACK).contains(&taken_by_first_queue()[0]));
    }

    #[machine("--gpu gfx90a")]
    #[traced]
    fn a_small_need_is_bound_for_the_whole_gpu() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let trace = Trace::of(|| {
            (0..3).for_each(|_| {
                assert_scratch_works(&system, &queue, program.kernel("scratch_256"), 64, 64)
            })
        });
        let used = trace.last("scratch.use");
        assert_eq!(
            (used.number("once"), used.number("tmpring_size") & 0xfff),
            (0, 104 * 32)
        );
        assert_eq!(trace.all("scratch.request").len(), 1);
    }

    #[machine("--gpu gfx90a")]
    #[traced]
    fn a_large_need_is_met_once_for_its_dispatch() {
        let trace = traced_scratch(&System::start(), "scratch_4k", 1024, 256);
        let used = trace.last("scratch.use");
        assert_eq!(
            (used.number("once"), used.number("tmpring_size") & 0xfff),
            (1, 32)
        );
    }

    #[machine("--gpu gfx90a")]
    #[env("HSA_NO_SCRATCH_RECLAIM", "1")]
    #[traced]
    fn no_reclaim_keeps_a_large_need_bound() {
        assert_eq!(
            traced_scratch(&System::start(), "scratch_4k", 1024, 256)
                .last("scratch.use")
                .number("once"),
            0
        );
    }

    #[machine("--gpu gfx942")]
    #[traced]
    fn lowering_the_limit_reclaims_bound_scratch() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let is_used_once = || {
            assert_scratch_works(&system, &queue, program.kernel("scratch_4k"), 64, 64);
            Trace::so_far().last("scratch.use").number("once") == 1
        };
        assert!(!is_used_once());
        let available = system.gpu.available_memory();
        hsa_amd_agent_set_async_scratch_limit(system.gpu, MIB).check();
        assert_eq!(
            system
                .gpu
                .info::<usize>(HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT),
            MIB
        );
        assert!(system.gpu.available_memory() > available + 2048 * MIB);
        assert!(is_used_once());
    }

    /// 2,048 waves of 4 MiB each need more than the GPU has, and so does one workgroup on each CU.
    #[machine("--gpu gfx942 --vram 8000")]
    #[traced]
    fn occupancy_drops_until_scratch_fits() {
        let trace = traced_scratch(&System::start(), "scratch_64k", 2048 * 64, 1024);
        let waves = trace.last("scratch.use").number("tmpring_size") & 0xfff;
        assert!(
            waves * 8 < 2048 && waves.is_multiple_of(4),
            "{waves} waves on each XCC"
        );
    }

    #[machine("--gpu gfx942 --vram 1536")]
    #[env("HSA_NO_SCRATCH_THREAD_LIMITER", "1")]
    fn without_the_limiter_it_fails_instead() {
        let system = System::start();
        let (queue, program, done) = (
            Queue::new(system.gpu),
            Program::basic(system.gpu),
            Signal::new(1),
        );
        let arguments = system.host(64);
        queue.submit(
            program
                .kernel("scratch_64k")
                .packet(512 * 64, &arguments, &done),
        );
        assert_eq!(queue.errors(), [HSA_STATUS_ERROR_OUT_OF_RESOURCES]);
    }
);
