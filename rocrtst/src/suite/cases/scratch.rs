//! Scratch memory, which the firmware asks for when a kernel needs it.

use super::support::*;

/// Runs scratch kernels by name, one after the other on one queue.
fn assert_sequence_works(system: &System, names: &[&str]) {
    let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
    for name in names {
        assert_scratch_works(system, &queue, program.kernel(name), 1000, 256);
    }
    assert_computes(system, &queue, &program);
}

cases!(
    fn is_provided_on_demand() {
        assert_sequence_works(&System::start(), &["scratch_256", "scratch_256"]);
    }

    fn grows_and_serves_smaller_kernels_again() {
        assert_sequence_works(
            &System::start(),
            &[
                "scratch_256",
                "scratch_4k",
                "scratch_256",
                "scratch_64k",
                "scratch_4k",
            ],
        );
    }

    fn queues_do_not_share_it() {
        let system = System::start();
        in_threads(3, |_| {
            assert_sequence_works(&system, &["scratch_4k", "scratch_256", "scratch_4k"])
        });
    }

    fn packets_behind_a_request_keep_their_order() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let (result, gate, done) = (system.host(256), Signal::new(1), Signal::new(4));
        let arguments = program
            .kernel("scratch_4k")
            .arguments(&system, &[result.argument(), 1]);
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate], &done));
        for name in ["empty", "scratch_256", "scratch_4k"] {
            queue.submit(program.kernel(name).packet(64, &arguments, &done));
        }
        gate.store(0);
        done.wait();
        assert_eq!(result.words()[0], (0..16).map(|i| (i + 1) * i).sum::<u32>());
    }

    fn is_given_back_with_its_queue() {
        let system = System::start();
        assert_sequence_works(&system, &["scratch_4k"]);
        let available = system.gpu.available_memory();
        for _ in 0..4 {
            assert_sequence_works(&system, &["scratch_4k"]);
        }
        assert!(system.gpu.available_memory() + 8 * MIB >= available);
    }

    #[machine("--gpu gfx1201")]
    #[stock_hangs("holds gfx12 to the 8 MiB of earlier GPUs")]
    fn a_wave_of_gfx12_can_have_more_than_8_mib() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let mut kernel = program.kernel("scratch_64k");
        kernel.private_size = 300 << 10;
        assert_scratch_works(&system, &queue, kernel, 64, 64);
    }
);
