//! Many threads and many objects at once.

use super::support::*;

cases!(
    fn threads_start_use_and_stop_the_runtime() {
        let _keeps_it_running = System::start();
        in_threads(4, |_| {
            for _ in 0..5 {
                let system = System::start();
                assert_gpu_computes(&system, system.gpu);
            }
        });
    }

    fn neighbouring_allocations_stay_apart() {
        let system = System::start();
        in_threads(4, |thread| {
            let mut live = std::collections::VecDeque::new();
            for seed in random(thread as u64).take(80) {
                let bytes = pattern(seed % 1000, 1 + seed as usize % (20 * KIB));
                let buffer = match seed >> 20 & 1 {
                    0 => system.host_with(&bytes),
                    _ => system.vram(bytes.len()).holding(&bytes),
                };
                live.push_back((buffer, bytes));
                if live.len() > 20 {
                    let (buffer, bytes) = live.remove((seed >> 24) as usize % 20).unwrap();
                    assert_bytes(&buffer.download(), &bytes);
                }
            }
        });
    }

    fn copies_kernels_and_queues_mix() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        let (gpu, kernel) = (system.gpu, program.kernel("scratch_256"));
        in_threads(3, |thread| {
            for round in 0..15 {
                match (thread + round) % 3 {
                    0 => assert_round_trip(&system, round as u64, 1 << round),
                    1 => assert_gpu_computes(&system, gpu),
                    _ => assert_scratch_works(&system, &Queue::new(gpu), kernel, 256, 64),
                }
            }
        });
    }

    fn a_long_chain_crosses_queues_and_engines() {
        const LINKS: usize = 300;
        let system = System::start();
        let (queue, signals) = (
            Queue::with(system.gpu, 1024, HSA_QUEUE_TYPE_MULTI),
            Signal::many(2 * LINKS + 1, 1),
        );
        let (source, steps) = (system.host_with(&pattern(1, 256)), system.vram(256 * LINKS));
        let mut from = (source.address, system.cpu);
        for link in 0..LINKS {
            let ([start, middle, end], to) = (
                [0, 1, 2].map(|at| &signals[2 * link + at]),
                (steps.at(256 * link), system.gpu),
            );
            queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[**start], middle));
            start_copy(to, from, 256, &[**middle], end);
            from = to;
        }
        assert_held(&signals[2 * LINKS], 1);
        signals[0].store(0);
        signals[2 * LINKS].wait();
        assert_bytes(&steps.download(), &source.bytes().repeat(LINKS));
    }

    fn a_token_passes_around_sleeping_threads() {
        const THREADS: usize = 6;
        const LAPS: i64 = 300;
        let (_system, token) = (System::start(), Signal::new(0));
        in_threads(THREADS, |thread| {
            for turn in (thread as i64..LAPS * THREADS as i64).step_by(THREADS) {
                token.wait_for(turn, BLOCKED);
                token.store(turn + 1);
            }
        });
        assert_eq!(token.load(), LAPS * THREADS as i64);
    }
);
