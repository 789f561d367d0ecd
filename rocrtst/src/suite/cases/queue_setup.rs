//! What the driver is told about a queue, and what its trap handler leaves for debuggers.

use super::support::*;

fn creation_trace() -> Trace {
    let system = System::start();
    Trace::of(|| drop(Queue::new(system.gpu)))
}

#[track_caller]
fn assert_context_save(control_stack: u64, size: u64) {
    let trace = creation_trace();
    let created = trace.last("create.compute");
    assert_eq!(
        (
            created.number("control_stack"),
            created.number("context_save_size")
        ),
        (control_stack, size)
    );
}

/// Aborts in the third packet of a queue, checks what all generations share, and returns the ttmps.
fn abort_in_third_packet() -> Vec<u32> {
    let system = System::start();
    let (queue, program, done) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        Signal::new(3),
    );
    let arguments = system.host(64);
    for name in ["empty", "empty", "abort_wave"] {
        queue.submit(program.kernel(name).packet(1, &arguments, &done));
    }
    assert_eq!(queue.errors(), [HSA_STATUS_ERROR_EXCEPTION]);
    eventually(|| !Trace::so_far().all("wave.halt").is_empty());
    let trace = Trace::so_far();
    let registers = trace.last("wave.halt").text("ttmps").split(',');
    let registers =
        registers.map(|it| u32::from_str_radix(it.trim_start_matches("0x"), 16).unwrap());
    let ttmp: Vec<_> = registers.collect();
    assert_eq!(
        trace.last("wave.interrupt").number("data") >> 10,
        1,
        "the interrupt's cause"
    );
    assert_eq!(ttmp[6] >> 25 & 0x3f, STOPPED_BY_ABORT);
    ttmp
}

/// ttmp6 says that trap 2 stopped the wave, in its bits 30:25.
const STOPPED_BY_ABORT: u32 = 0x22;
const PACKET_INDEX: u32 = (1 << 25) - 1;

cases!(
    #[machine("--gpu gfx1100")]
    #[traced]
    fn mes_gets_a_write_pointer_that_is_never_paged() {
        assert!(
            creation_trace()
                .last("create.compute")
                .text("write_pointer")
                .contains("<GTT")
        );
    }

    #[machine("--gpu gfx942 --kfd-version 1.16")]
    #[traced]
    fn context_save_is_computed_for_gfx942() {
        assert_context_save(0x3000, 0x162_1000);
    }

    #[machine("--gpu gfx1030 --kfd-version 1.16")]
    #[traced]
    fn context_save_is_computed_for_gfx1030() {
        assert_context_save(0x7000, 0x1a9_7000);
    }

    #[machine("--gpu gfx1102 --kfd-version 1.16")]
    #[env("HSA_OVERRIDE_GFX_VERSION", "11.0.0")]
    #[traced]
    fn context_save_ignores_the_override() {
        assert_context_save(0x4000, 0xaa_4000);
    }

    #[machine("--gpu gfx942 --vram 1024")]
    #[stock_fails("has Linux evict to make room, which can deadlock")]
    #[traced]
    fn context_save_moves_to_vram_only_if_it_fits() {
        let (system, mut queues) = (System::start(), Vec::new());
        let mut moves_to_vram = || {
            let trace = Trace::of(|| queues.push(Queue::new(system.gpu)));
            trace.last("svm").number("prefetch") != 0
        };
        assert!(moves_to_vram());
        let _taken = fill_vram(&system, 64 * MIB);
        assert!(!moves_to_vram());
    }

    #[traced]
    fn priority_and_cu_mask_reach_the_driver() {
        let system = System::start();
        let queue = Queue::new(system.gpu);
        for (priority, number) in [
            (HSA_AMD_QUEUE_PRIORITY_LOW, 0),
            (HSA_AMD_QUEUE_PRIORITY_HIGH, 11),
            (HSA_AMD_QUEUE_PRIORITY_NORMAL, 7),
        ] {
            let trace = Trace::of(|| hsa_amd_queue_set_priority(queue.raw, priority).check());
            assert_eq!(trace.last("update").number("priority"), number);
        }
        let trace = Trace::of(|| hsa_amd_queue_cu_set_mask(queue.raw, 32, &0xcc).check());
        assert_eq!(trace.last("cu_mask").number("words"), 0xcc);
    }

    #[machine("--gpu gfx942")]
    #[faults]
    #[traced]
    fn an_abort_leaves_its_state_in_ttmps_on_gfx942() {
        assert_eq!(
            abort_in_third_packet()[11] >> 6,
            1 << 25 | 2,
            "the initialised flag and the packet index"
        );
    }

    #[machine("--gpu gfx90a")]
    #[faults]
    #[traced]
    fn an_abort_leaves_its_state_in_ttmps_on_gfx90a() {
        assert_eq!(abort_in_third_packet()[6] & PACKET_INDEX, 2);
    }

    #[machine("--gpu gfx1030")]
    #[faults]
    #[traced]
    fn an_abort_leaves_its_state_in_ttmps_on_gfx1030() {
        assert_eq!(abort_in_third_packet()[6] & PACKET_INDEX, 2);
    }

    #[machine("--gpu gfx1100")]
    #[faults]
    #[traced]
    fn an_abort_leaves_its_state_in_ttmps_on_gfx1100() {
        assert_eq!(abort_in_third_packet()[6] & PACKET_INDEX, 2);
    }

    #[machine("--gpu gfx1201")]
    #[faults]
    #[traced]
    fn an_abort_leaves_its_state_in_ttmps_on_gfx1201() {
        assert_eq!(abort_in_third_packet()[8] & PACKET_INDEX, 2);
    }
);
