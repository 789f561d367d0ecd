//! Signals that are made together, on the host or in VRAM.

use std::sync::mpsc::channel;

use super::profiling::assert_timed;
use super::support::*;

const GPU_ONLY: u64 = HSA_AMD_SIGNAL_AMD_GPU_ONLY.0 as u64;

fn is_capable(pool: &hsa_amd_memory_pool_t) -> bool {
    pool.info(HSA_AMD_MEMORY_POOL_INFO_SIGNAL_CAPABLE)
}

pub fn vram_pool(system: &System) -> hsa_amd_memory_pool_t {
    let found = system.gpu.pools().into_iter().find(is_capable);
    found.unwrap_or_else(|| skip("needs a GPU whose memory can hold signals"))
}

/// Has the host, a queue and a copy engine wait for the pool's signals, and change them.
unsafe fn assert_signals_work(system: &System, pool: hsa_amd_memory_pool_t, attributes: u64) {
    let values = [1, 1, 1, i64::MAX, -7];
    let signals = signal_batch(pool, &values, attributes).unwrap();
    assert_eq!(Vec::from_iter(signals.iter().map(Signal::load)), values);
    let (from, to) = (system.host_with(&pattern(1, 400)), system.vram(400));
    let queue = Queue::new(system.gpu);
    queue.submit(barrier(
        HSA_PACKET_TYPE_BARRIER_AND,
        &[*signals[0]],
        &signals[1],
    ));
    start_copy(
        (to.address, system.gpu),
        (from.address, system.cpu),
        400,
        &[*signals[1]],
        &signals[2],
    );
    assert_held(&signals[2], 1);
    std::thread::scope(|scope| {
        scope.spawn(|| signals[2].wait());
        pause();
        signals[0].store(0);
    });
    assert_bytes(&to.download(), from.bytes());
    assert_eq!([signals[3].load(), signals[4].load()], values[3..]);
}

unsafe fn event_of(signal: &Signal) -> u32 {
    out(|it| hsa_amd_signal_get_event_id(**signal, it))
}

cases!(
    #[newer]
    fn a_pool_takes_a_batch_exactly_if_it_says_so() {
        let system = System::start();
        for pool in system.cpu.global_pools() {
            assert_eq!(is_capable(&pool), pool.flags() & FINE != 0);
        }
        for pool in [system.cpu.pools(), system.gpu.pools()].concat() {
            if is_capable(&pool) {
                assert_signals_work(&system, pool, 0);
                assert_signals_work(&system, pool, GPU_ONLY);
            } else {
                assert_eq!(
                    signal_batch(pool, &[1], 0).err(),
                    Some(HSA_STATUS_ERROR_INVALID_MEMORY_POOL)
                );
            }
        }
    }

    #[newer]
    fn the_batch_and_its_signals_end_in_any_order() {
        let (system, mut signals) = (System::start(), [hsa_signal_t::new_zeroed(); 2]);
        let (pool, first) = (system.cpu.pool(FINE), signals.as_mut_ptr());
        let batch = out(|it| {
            hsa_amd_signal_batch_create(2, [4, 5].as_ptr(), 0, null(), 0, pool, it, first)
        });
        hsa_signal_destroy(signals[0]).check();
        hsa_amd_signal_batch_destroy(batch).check();
        hsa_amd_signal_batch_destroy(batch).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        assert_eq!(Signal::adopt(signals[1]).load(), 5);
    }

    #[newer]
    #[machine("--gpu gfx942")]
    #[traced]
    fn a_gpu_finds_them_in_vram_which_goes_with_the_last() {
        let system = System::start();
        let (queue, pool) = (Queue::new(system.gpu), vram_pool(&system));
        let before = counter(c"vram_bytes");
        let mut signals = signal_batch(pool, &[1; 300], GPU_ONLY).unwrap();
        let last = signals.pop().unwrap();
        drop(signals);
        assert!(counter(c"vram_bytes") > before);
        let trace = Trace::of(|| {
            queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &last));
            last.wait();
        });
        let flags = trace.last("aql.barrier_and").text("completion");
        assert!(
            flags.contains("VRAM") && flags.contains("UNCACHED"),
            "{flags}"
        );
        drop(last);
        eventually(|| counter(c"vram_bytes") == before);
    }

    #[newer]
    #[simulates("--gpu gfx942")]
    fn one_in_vram_has_timestamps_and_handlers_and_is_not_shared() {
        let (system, (sender, calls)) = (System::start(), channel());
        let done = signal_batch(vram_pool(&system), &[1], 0).unwrap().remove(0);
        let (from, to) = (system.host(400), system.vram(400));
        hsa_amd_profiling_async_copy_enable(true).check();
        done.on(EQ, 0, move |value| sender.send(value).is_err());
        assert_timed(|| {
            start_copy(
                (to.address, system.gpu),
                (from.address, system.cpu),
                400,
                &[],
                &done,
            );
            assert_eq!(calls.recv(), Ok(0));
            let time = out(|it| hsa_amd_profiling_get_async_copy_time(*done, it));
            (time.start, time.end)
        });
        hsa_amd_ipc_signal_create(*done, &mut FromZeros::new_zeroed())
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    #[newer]
    #[simulates("--gpu gfx942")]
    fn those_beyond_the_limit_of_vram_are_on_the_host() {
        let (system, values) = (System::start(), Vec::from_iter(0..9000));
        let signals = signal_batch(vram_pool(&system), &values, GPU_ONLY).unwrap();
        assert_eq!(Vec::from_iter(signals.iter().map(Signal::load)), values);
        assert_signals_work(&system, vram_pool(&system), 0);
    }

    #[newer]
    #[simulates("--no-p2p --gpu gfx942,gfx1100")]
    fn a_gpu_that_cannot_reach_the_pool_can_wait_for_them() {
        let (system, done) = (System::start(), Signal::new(1));
        let gate = signal_batch(vram_pool(&system), &[1], GPU_ONLY).unwrap();
        let queue = Queue::new(*system.gpus.last().unwrap());
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate[0]], &done));
        assert_held(&done, 1);
        gate[0].store(0);
        done.wait();
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_failing_driver_leaves_no_signal() {
        let system = System::start();
        let (_queue, values) = (Queue::new(system.gpu), vec![1; 100_000]);
        for pool in [system.cpu.pools(), system.gpu.pools()]
            .concat()
            .into_iter()
            .filter(is_capable)
        {
            let before = counter(c"vram_bytes");
            let failed = while_failing("ALLOC_MEMORY_OF_GPU", || {
                signal_batch(pool, &values, GPU_ONLY)
            });
            assert_eq!(failed.err(), Some(HSA_STATUS_ERROR_OUT_OF_RESOURCES));
            assert!(counter(c"vram_bytes") <= before);
            assert_signals_work(&system, pool, 0);
        }
    }

    #[newer]
    fn the_event_id_is_the_one_that_firmware_reads() {
        let _system = System::start();
        let signal = Signal::new(0);
        assert_ne!(event_of(&signal), 0);
        assert_eq!(
            event_of(&signal),
            (*(signal.handle as *const amd_signal_t)).event_id
        );
        for attribute in [HSA_AMD_SIGNAL_AMD_GPU_ONLY, HSA_AMD_SIGNAL_IPC] {
            assert_eq!(event_of(&Signal::with_attribute(0, attribute)), 0);
        }
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_signal_whose_event_was_refused_has_no_id() {
        let _system = System::start();
        assert_eq!(
            event_of(&while_failing("CREATE_EVENT", || Signal::new(0))),
            0
        );
    }
);
