//! Two GPUs.

use super::support::*;

fn start() -> (System, hsa_agent_t, hsa_agent_t) {
    let system = System::start();
    let [first, second, ..] = system.gpus[..] else {
        skip("needs two GPUs")
    };
    (system, first, second)
}

unsafe fn start_with_peer_access() -> (System, hsa_agent_t, hsa_agent_t) {
    let (system, first, second) = start();
    if access(second, first.pool(COARSE)) == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED {
        skip("needs GPUs that can reach each other's memory");
    }
    (system, first, second)
}

cases!(
    #[gpus(2)]
    fn each_gpu_computes() {
        let (system, first, second) = start();
        assert_ne!(
            first.info::<u32>(HSA_AGENT_INFO_NODE),
            second.info::<u32>(HSA_AGENT_INFO_NODE)
        );
        in_threads(2, |index| assert_gpu_computes(&system, system.gpus[index]));
    }

    #[gpus(2)]
    fn old_signals_and_memory_work_on_a_late_gpu() {
        let (system, first, second) = start();
        let (gate, done, bytes) = (Signal::new(1), Signal::new(1), pattern(1, 400));
        let for_all = out(|it| hsa_memory_allocate(kernarg_region(&system), bytes.len(), it));
        for_all.copy_from(bytes.as_ptr().cast(), bytes.len());
        let mut ordinary = bytes.clone();
        let locked = out(|it| {
            hsa_amd_memory_lock(ordinary.as_mut_ptr().cast(), bytes.len(), null_mut(), 0, it)
        });
        assert_gpu_computes(&system, first);

        let late = Queue::new(second);
        late.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate], &done));
        assert_held(&done, 1);
        gate.store(0);
        done.wait();
        assert_bytes(
            &read_by_kernel(&system, second, for_all, bytes.len()),
            &bytes,
        );
        assert_bytes(
            &read_by_kernel(&system, second, locked, bytes.len()),
            &bytes,
        );
        hsa_amd_memory_unlock(ordinary.as_mut_ptr().cast()).check();
    }

    #[gpus(2)]
    fn signals_made_while_a_gpu_starts_work_on_it() {
        for _ in 0..3 {
            let (_system, _, second) = start();
            let (late, signals) = std::thread::scope(|scope| {
                let maker = scope.spawn(|| Signal::many(6000, 1));
                (Queue::new(second), maker.join().unwrap())
            });
            let sample = || signals.iter().step_by(29);
            sample()
                .for_each(|signal| late.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal)));
            sample().for_each(Signal::wait);
        }
    }

    #[gpus(2)]
    fn a_queue_waits_for_the_other_gpu() {
        let (_system, first, second) = start();
        let (waiting, releasing) = (Queue::new(first), Queue::new(second));
        let (gate, done) = (Signal::new(1), Signal::new(1));
        waiting.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate], &done));
        assert_held(&done, 1);
        releasing.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &gate));
        done.wait();
    }

    #[gpus(2)]
    fn a_kernel_reads_peer_memory_once_allowed() {
        let (system, first, second) = start_with_peer_access();
        for size in [400, 4 * MIB] {
            let bytes = pattern(1, size);
            let buffer = system.vram(size).holding(&bytes);
            assert!(size < MIB || gpus_with_access(buffer.address) == [first]);
            let buffer = buffer.shared_with(&[second]);
            assert_eq!(gpus_with_access(buffer.address), [first, second]);
            assert_bytes(
                &read_by_kernel(&system, second, buffer.at(size - 400), 400),
                &bytes[size - 400..],
            );
        }
    }

    #[gpus(2)]
    fn sharing_one_allocation_takes_no_access_from_another() {
        let (system, first, second) = start_with_peer_access();
        let shared = system
            .vram(400)
            .holding(&pattern(1, 400))
            .shared_with(&[first, second]);
        let _private = system.vram(400).shared_with(&[first]);
        assert_bytes(
            &read_by_kernel(&system, second, shared.address, 400),
            &pattern(1, 400),
        );
    }

    #[gpus(2)]
    fn asynchronous_copies_go_both_ways() {
        let (system, first, second) = start_with_peer_access();
        for size in [1, 4095, 10_001, MIB + 3] {
            let bytes = pattern(size as u64, size);
            let vram = |gpu: hsa_agent_t| {
                gpu.pool(COARSE)
                    .allocate(size)
                    .shared_with(&system.gpus[..2])
            };
            let (source, there, back) = (vram(first).holding(&bytes), vram(second), vram(first));
            copy((there.address, second), (source.address, first), size);
            copy((back.address, first), (there.address, second), size);
            assert_bytes(&back.download(), &bytes);
        }
    }

    #[gpus(2)]
    fn a_synchronous_copy_needs_no_permission() {
        let (system, _, second) = start();
        let bytes = pattern(1, 70_001);
        let (source, target) = (
            system.vram(bytes.len()).holding(&bytes),
            second.pool(COARSE).allocate(bytes.len()),
        );
        hsa_memory_copy(target.address, source.address, bytes.len()).check();
        assert_bytes(&target.download(), &bytes);
    }

    #[gpus(2)]
    fn one_executable_has_a_copy_for_each_gpu() {
        let (system, first, second) = start();
        let mut program = Program::empty(first);
        for gpu in [first, second] {
            program.gpu = gpu;
            program.load(object("basic", gpu)).check();
        }
        let (mut program, result) = (program.frozen(), system.host(8));
        for (gpu, amount, expected) in [(first, 1, 101), (second, 20, 120), (first, 2, 103)] {
            program.gpu = gpu;
            Queue::new(gpu).run(
                &system,
                program.kernel("bump"),
                1,
                &[result.argument(), amount],
            );
            assert_eq!(result.words()[0], expected);
        }
    }
);
