//! Copies with few or many engines, stalled ones, and crowded ones.

use super::conditions::*;

/// Copies on each engine that is offered, and returns how many those are.
unsafe fn working_engines(system: &System, to: hsa_agent_t, from: hsa_agent_t) -> u32 {
    let mut offered = 0;
    hsa_amd_memory_copy_engine_status(to, from, &mut offered);
    let buffer = |owner: hsa_agent_t| owner.pool(COARSE).allocate(777).shared_with(&system.gpus);
    for engine in (0..32)
        .map(|bit| 1 << bit)
        .filter(|engine| offered & engine != 0)
    {
        let bytes = pattern(engine.into(), 777);
        let (target, source, done) = (buffer(to), buffer(from).holding(&bytes), Signal::new(1));
        let engine = hsa_amd_sdma_engine_id_t(engine);
        hsa_amd_memory_async_copy_on_engine(
            target.address,
            to,
            source.address,
            from,
            777,
            0,
            null(),
            *done,
            engine,
            true,
        )
        .check();
        done.wait();
        assert_bytes(&target.download(), &bytes);
    }
    offered.count_ones()
}

cases!(
    #[machine("--gpu gfx1030,gfx1151,gfx1100,gfx942,gfx942")]
    #[needs_imitation("to change the machine's files")]
    #[stock_fails("offers engines that a chip lacks")]
    fn every_offered_engine_works_from_none_to_sixteen() {
        edit_node(1, "num_sdma_engines", |_| 0);
        let system = System::start();
        let (cpu, gpus) = (system.cpu, &system.gpus);
        let counts = [0, 1, 2].map(|gpu| {
            working_engines(&system, gpus[gpu], cpu).max(working_engines(&system, cpu, gpus[gpu]))
        });
        // Kernels stand in for the one engine that a chip with none offers.
        assert_eq!(counts, [1, 1, 2]);
        assert_eq!(
            [cpu, gpus[4]].map(|to| working_engines(&system, to, gpus[3])),
            [16, 14]
        );
        assert_round_trip(&system, 1, 70_001);
    }

    #[simulates("--gpu gfx950")]
    fn a_held_copy_in_does_not_hold_a_copy_out() {
        let system = System::start();
        let (host, vram, gate, held) = (
            system.host(KIB),
            system.vram(KIB),
            Signal::new(1),
            Signal::new(1),
        );
        let (near, far) = ((host.address, system.cpu), (vram.address, system.gpu));
        start_copy(far, near, KIB, &[*gate], &held);
        copy(near, far, KIB);
        assert_eq!(held.load(), 1);
        gate.store(0);
        held.wait();
    }

    #[machine("--gpu gfx942,gfx942")]
    #[needs_imitation("for a hive")]
    fn submitting_8_gib_to_a_stalled_engine_returns() {
        let (system, size) = (System::start(), 8192 * MIB);
        let [near, far] = [0, 1].map(|gpu| {
            system.gpus[gpu]
                .pool(COARSE)
                .allocate(size)
                .shared_with(&system.gpus)
        });
        let (gate, done) = (Signal::new(1), Signal::new(1));
        start_copy(
            (far.address, system.gpus[1]),
            (near.address, system.gpu),
            size,
            &[*gate],
            &done,
        );
        assert_held(&done, 1);
        exit(0);
    }

    #[machine("--gpu gfx908")]
    #[traced]
    fn an_engine_whose_poll_can_pass_early_gets_a_copy_only_when_it_may_start() {
        let system = System::start();
        let (host, vram, back) = (
            system.host_with(&pattern(1, KIB)),
            system.vram(KIB),
            system.host(KIB),
        );
        let (gates, done) = (Signal::many(2, 1), Signal::new(1));
        let held = Trace::of(|| {
            start_copy(
                (vram.address, system.gpu),
                (host.address, system.cpu),
                KIB,
                &handles(&gates),
                &done,
            );
            gates[1].store(0);
            assert_held(&done, 1);
        });
        assert!(held.all("doorbell").is_empty());
        gates[0].store(0);
        done.wait();
        copy((back.address, system.cpu), (vram.address, system.gpu), KIB);
        assert_bytes(back.bytes(), host.bytes());
    }

    fn sixteen_threads_wrap_the_ring_and_each_copy_completes_once() {
        const COPIES: i64 = 1500;
        let system = System::start();
        let counts = in_threads(16, |_| {
            let (host, vram, done) = (system.host(64), system.vram(64), Signal::new(COPIES));
            (0..COPIES).for_each(|_| {
                start_copy(
                    (vram.address, system.gpu),
                    (host.address, system.cpu),
                    64,
                    &[],
                    &done,
                )
            });
            while done.wait_once(LT, 1, FOREVER, BLOCKED) > 0 {}
            (done, host, vram)
        });
        assert_round_trip(&system, 1, 64);
        assert!(counts.iter().all(|(done, ..)| done.load() == 0));
    }
);
