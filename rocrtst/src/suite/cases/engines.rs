//! Which engine makes a copy.

use super::support::*;

/// The engines that a copy to the GPU and a copy from it use.
unsafe fn host_engines() -> [u64; 2] {
    let system = System::start();
    [(system.gpu, system.cpu), (system.cpu, system.gpu)].map(|(to, from)| {
        let [(engine, 4096)] = traced_copy(&system, to, from, 4096).engine_copies()[..] else {
            panic!("expected one packet");
        };
        engine
    })
}

unsafe fn preferred(to: hsa_agent_t, from: hsa_agent_t) -> u32 {
    out(|it| hsa_amd_memory_get_preferred_copy_engine(to, from, it))
}

cases!(
    #[machine("--gpu gfx90a")]
    #[traced]
    fn gfx90a_copies_in_on_the_first_and_out_on_the_second() {
        assert_eq!(host_engines(), [0, 1]);
    }

    #[machine("--gpu gfx942")]
    #[traced]
    fn gfx942_copies_in_on_the_second_and_out_on_the_first() {
        assert_eq!(host_engines(), [1, 0]);
    }

    #[machine("--gpu gfx1151")]
    #[traced]
    fn a_chip_with_one_engine_uses_it_both_ways() {
        assert_eq!(host_engines(), [0, 0]);
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("for an MI300X's engines")]
    fn each_host_direction_has_preferred_engines() {
        let System { cpu, gpu, .. } = &System::start();
        assert_eq!((preferred(*gpu, *cpu), preferred(*cpu, *gpu)), (0x1, 0x6));
    }

    #[traced]
    fn only_small_copies_within_a_gpu_use_an_engine() {
        let system = System::start();
        let packets = |size| {
            traced_copy(&system, system.gpu, system.gpu, size)
                .engine_copies()
                .len()
        };
        assert_eq!((packets(MIB - 1), packets(MIB)), (1, 0));
    }

    #[machine("--machine server")]
    #[traced]
    fn peers_use_the_engine_that_their_link_recommends() {
        let system = System::start();
        for (to, engine) in [(1, 14), (3, 2), (7, 6)] {
            assert_eq!(preferred(system.gpus[to], system.gpu), 1 << engine);
            assert_eq!(
                traced_copy(&system, system.gpus[to], system.gpu, 10_001).engine_copies(),
                [(engine, 10_001)]
            );
        }
    }

    #[machine("--machine server --gpu gfx942")]
    #[env("HSA_ENABLE_SDMA_RECOMMENDED_ENG", "0")]
    #[traced]
    fn the_recommendation_can_be_ignored() {
        let system = System::start();
        assert_ne!(
            traced_copy(&system, system.gpus[1], system.gpu, 10_001).engine_copies()[0].0,
            14
        );
    }

    #[machine("--machine cpx")]
    #[env("ROCR_VISIBLE_DEVICES", "0,1")]
    #[traced]
    fn a_peer_copy_is_whole_when_the_host_link_is_pcie() {
        let system = System::start();
        let packets = traced_copy(&system, system.gpus[1], system.gpu, 10_001).engine_copies();
        assert_eq!(packets.iter().map(|it| it.1).collect::<Vec<_>>(), [10_001]);
    }

    #[machine("--gpu gfx1151")]
    #[stock_fails("refuses it")]
    fn a_chip_with_one_engine_takes_a_copy_for_the_second() {
        let (system, bytes, done) = (System::start(), pattern(1, 777), Signal::new(1));
        let (source, target) = (system.vram(777).holding(&bytes), system.host(777));
        hsa_amd_memory_async_copy_on_engine(
            target.address,
            system.cpu,
            source.address,
            system.gpu,
            777,
            0,
            null(),
            *done,
            HSA_AMD_SDMA_ENGINE_1,
            true,
        )
        .check();
        done.wait();
        assert_bytes(target.bytes(), &bytes);
    }
);
