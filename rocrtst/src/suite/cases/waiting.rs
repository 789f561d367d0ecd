//! Who is woken, how soon, and what they then see.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use super::sharing::two_processes;
use super::support::*;

/// How often the calling thread has gone to sleep.
fn sleeps() -> i64 {
    // SAFETY: the structure is plain numbers, and valid for the call.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}

/// Has a system call of this thread, and of those that it starts, end with a seccomp `action`.
unsafe fn forbid(call: libc::c_long, action: u32) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JUMP, BPF_LD, BPF_RET, BPF_STMT};
    let mut filter = [
        BPF_STMT((BPF_LD | BPF_ABS) as u16, 0),
        BPF_JUMP((BPF_JMP | BPF_JEQ) as u16, call as u32, 0, 1),
        BPF_STMT(BPF_RET as u16, action),
        BPF_STMT(BPF_RET as u16, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_eq!(
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
        0
    );
}

/// Threads sleep on `bystanders` while `complete` brings `signal` to zero again and again.
fn assert_bystanders_sleep_on(bystanders: &[&Signal], signal: &Signal, complete: impl Fn(&Signal)) {
    scope(|scope| {
        let count_sleeps = |signal: &Signal| {
            let before = sleeps();
            signal.wait();
            sleeps() - before
        };
        let threads = bystanders
            .iter()
            .map(|it| scope.spawn(move || count_sleeps(it)));
        let threads: Vec<_> = threads.collect();
        for _ in 0..200 {
            signal.store(1);
            let waiter = scope.spawn(|| signal.wait());
            sleep(Duration::from_millis(1));
            complete(signal);
            waiter.join().unwrap();
        }
        bystanders.iter().for_each(|signal| signal.store(0));
        let most = threads
            .into_iter()
            .map(|it| it.join().unwrap())
            .max()
            .unwrap();
        // Locks and page faults account for a few.
        assert!(most < 25, "a bystander went to sleep {most} times");
    });
}

/// Another process stores the time in a signal once it has been awaited for long. Polling would find
/// that within 250 us one time in sixteen.
unsafe fn assert_store_crosses_processes(await_change: fn(&Signal) -> i64) {
    let epoch = Instant::now();
    two_processes(
        |_, line| {
            let signal = Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC);
            line.send(out(|it| hsa_amd_ipc_signal_create(*signal, it)));
            for jitter in random(1) {
                line.meet();
                if signal.load() < 0 {
                    return;
                }
                sleep(Duration::from_micros(130_000 + jitter % 4000));
                signal.store(epoch.elapsed().as_micros() as i64);
            }
        },
        |_, line| {
            let handle = line.receive();
            let signal = Signal::adopt(out(|it| hsa_amd_ipc_signal_attach(&handle, it)));
            let mut is_prompt = || {
                signal.store(0);
                line.meet();
                let stored = await_change(&signal);
                epoch.elapsed().as_micros() as i64 - stored < 250
            };
            // A busy machine makes many late, so a few prompt ones in a row suffice.
            let passes = (0..100).any(|_| (0..4).all(|_| is_prompt()));
            signal.store(-1);
            line.meet();
            assert!(passes, "the wake-ups were late");
        },
    );
}

fn in_a_wait(signal: &Signal) -> i64 {
    signal.wait_once(NE, 0, FOREVER, BLOCKED)
}

fn in_a_handler(signal: &Signal) -> i64 {
    let (sender, calls) = channel();
    signal.on(NE, 0, move |value| sender.send(value).is_err());
    calls.recv().unwrap()
}

/// Each new sleeper and handler meets a signal that has had thousands of stores with no observer.
fn assert_often_stored_signal_wakes(signal: &Signal, rounds: usize) {
    for (round, delay) in random(1).take(rounds).enumerate() {
        (0..10_000).for_each(|_| signal.store(0));
        scope(|scope| {
            scope.spawn(|| {
                sleep(Duration::from_micros(delay % 300));
                signal.store(1);
            });
            assert_eq!([in_a_wait, in_a_handler][round % 2](signal), 1);
        });
    }
}

/// One thread writes a number past the caches and then publishes it. Another must find it there.
#[cfg(target_arch = "x86_64")]
fn assert_publishes_streamed_data(publish: impl Fn(u64) + Sync, published: impl Fn() -> u64) {
    #[repr(align(128))]
    struct Line(AtomicU64);
    let (data, is_over) = (Line(AtomicU64::new(0)), AtomicBool::new(false));
    scope(|scope| {
        scope.spawn(|| {
            for number in (1..).take_while(|_| !is_over.load(SeqCst)) {
                // SAFETY: the word is valid, and the release that follows is what is being tested.
                unsafe { std::arch::x86_64::_mm_stream_si64(data.0.as_ptr().cast(), number) };
                publish(number as u64);
            }
        });
        let (start, mut stale) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(300) {
            stale += u32::from(published() > data.0.load(SeqCst));
        }
        is_over.store(true, SeqCst);
        assert_eq!(stale, 0, "the number was seen before the data");
    });
}

cases!(
    fn an_active_wait_keeps_its_core() {
        let _system = System::start();
        let kinds = [HSA_AMD_SIGNAL_AMD_GPU_ONLY, HSA_AMD_SIGNAL_IPC];
        let others = kinds.map(|kind| Signal::with_attribute(1, kind));
        forbid(libc::SYS_sched_yield, libc::SECCOMP_RET_KILL_PROCESS);
        for signal in others.iter().chain([&Signal::new(1)]) {
            signal.wait_once(EQ, 0, ticks(1), HSA_WAIT_STATE_ACTIVE);
            let before = sleeps();
            assert_eq!(signal.wait_once(EQ, 0, ticks(50), HSA_WAIT_STATE_ACTIVE), 1);
            assert_eq!(sleeps(), before);
        }
    }

    fn a_blocked_wait_does_not_yield_before_it_sleeps() {
        let (_system, signal) = (System::start(), Signal::new(1));
        forbid(libc::SYS_sched_yield, libc::SECCOMP_RET_KILL_PROCESS);
        assert_eq!(signal.wait_once(EQ, 0, ticks(1) / 5, BLOCKED), 1);
    }

    fn a_store_wakes_only_its_own_sleepers() {
        let (_system, signals) = (System::start(), Signal::many(4000, 1));
        // Among these are some that share the busy signal's event.
        let shares_event = |it: &&Signal| {
            let event = |signal: &Signal| (*(signal.handle as *const amd_signal_t)).event_id;
            event(it) == event(&signals[0])
        };
        let others = signals[65..].iter().filter(shares_event);
        let bystanders: Vec<_> = signals[1..65].iter().chain(others).collect();
        assert_bystanders_sleep_on(&bystanders, &signals[0], |signal| signal.store(0));
    }

    fn a_gpu_wakes_only_its_own_sleepers() {
        let (system, signals) = (System::start(), Signal::many(257, 1));
        let (queue, bystanders) = (Queue::new(system.gpu), Vec::from_iter(&signals[1..]));
        assert_bystanders_sleep_on(&bystanders, &signals[0], |signal| {
            queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal))
        });
    }

    #[stock_may_fail(
        "leaves the timeout to the kernel, which adds up to two ticks of the host's clock"
    )]
    fn a_short_timeout_is_kept() {
        let (_system, signal) = (System::start(), Signal::new(1));
        let times = [(); 30].map(|()| {
            let start = Instant::now();
            assert_eq!(signal.wait_once(EQ, 0, ticks(2), BLOCKED), 1);
            start.elapsed().as_micros()
        });
        let least = times.iter().min().unwrap();
        assert!((2000..3000).contains(least), "2 ms took {times:?} us");
    }

    fn a_store_wakes_a_sleeper_in_another_process() {
        assert_store_crosses_processes(in_a_wait);
    }

    #[stock_may_fail("spins for the handler, which makes it late on a busy machine")]
    fn a_store_runs_a_handler_in_another_process() {
        assert_store_crosses_processes(in_a_handler);
    }

    #[machine("--dkms --gpu gfx942")]
    #[env("HSA_ENABLE_IPC_MODE_LEGACY", "1")]
    fn a_store_crosses_processes_by_a_legacy_handle() {
        assert_store_crosses_processes(in_a_wait);
    }

    fn a_shared_signal_works_without_system_v_memory() {
        forbid(
            libc::SYS_shmget,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        );
        let (_system, signal) = (
            System::start(),
            Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC),
        );
        let handle = out(|it| hsa_amd_ipc_signal_create(*signal, it));
        let attached = Signal::adopt(out(|it| hsa_amd_ipc_signal_attach(&handle, it)));
        scope(|scope| {
            let waiter = scope.spawn(|| in_a_wait(&attached));
            pause();
            signal.store(7);
            assert_eq!(waiter.join().unwrap(), 7);
        });
    }

    fn a_signal_that_is_often_stored_to_wakes_its_observers() {
        let _system = System::start();
        assert_often_stored_signal_wakes(&Signal::new(0), 300);
    }

    fn stores_wake_observers_where_membarrier_is_refused() {
        forbid(
            libc::SYS_membarrier,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        );
        let _system = System::start();
        assert_often_stored_signal_wakes(&Signal::new(0), 100);
    }

    fn stores_wake_observers_once_membarrier_comes_to_be_refused() {
        let (_system, signal) = (System::start(), Signal::new(0));
        assert_often_stored_signal_wakes(&signal, 100);
        forbid(
            libc::SYS_membarrier,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        );
        assert_often_stored_signal_wakes(&signal, 100);
    }

    fn a_release_orders_non_temporal_stores() {
        #[cfg(not(target_arch = "x86_64"))]
        skip("only x86 has such stores");
        #[cfg(target_arch = "x86_64")]
        {
            let (system, signal) = (System::start(), Signal::new(0));
            assert_publishes_streamed_data(|it| signal.store(it as i64), || signal.load() as u64);
            let pool = hsa_region_t {
                handle: system.cpu.pool(FINE).handle,
            };
            let queue = out(|it| hsa_soft_queue_create(pool, 64, 0, 1, *signal, it)) as usize;
            assert_publishes_streamed_data(
                |it| hsa_queue_store_write_index_screlease(queue as _, it),
                || hsa_queue_load_write_index_scacquire(queue as _),
            );
        }
    }

    fn whoever_sees_a_shared_signals_value_may_destroy_it() {
        let _system = System::start();
        for round in 0..1000 {
            let signal = Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC);
            let handle = out(|it| hsa_amd_ipc_signal_create(*signal, it));
            let attached = out(|it| hsa_amd_ipc_signal_attach(&handle, it));
            scope(|scope| {
                scope.spawn(|| {
                    sleep(Duration::from_micros(300));
                    hsa_signal_store_screlease(attached, 1);
                });
                assert_eq!(
                    [in_a_wait, in_a_handler][round % 2](&Signal::adopt(attached)),
                    1
                );
            });
        }
    }

    fn a_sleeper_wakes_though_its_signal_is_destroyed_and_replaced_at_once() {
        let _system = System::start();
        for _ in 0..5 {
            let signal = Signal::new(1);
            let handle = *signal;
            let waiter = std::thread::spawn(move || {
                hsa_signal_wait_scacquire(handle, EQ, 0, FOREVER, BLOCKED)
            });
            pause();
            pause();
            signal.store(0);
            drop(signal);
            let _replacement = Signal::new(1);
            assert_eq!(waiter.join().unwrap(), 0);
        }
    }

    #[machine("--gpu gfx906")]
    #[stock_fails("starts such copies from its one handler thread")]
    fn a_held_copy_does_not_wait_for_a_slow_handler() {
        let (system, (sender, calls)) = (System::start(), channel());
        let (source, target) = (system.host_with(&pattern(1, KIB)), system.host(KIB));
        let (to, from) = ((target.address, system.gpu), (source.address, system.cpu));
        let (done, slow) = (Signal::new(2), Signal::new(0));
        let gates = [
            Signal::new(1),
            Signal::with_attribute(1, HSA_AMD_SIGNAL_AMD_GPU_ONLY),
        ];
        gates
            .iter()
            .for_each(|gate| start_copy(to, from, KIB, &[**gate], &done));
        let handle = *done;
        slow.on(EQ, 0, move |_| {
            sender.send(2).unwrap();
            let value = hsa_signal_wait_scacquire(handle, EQ, 0, ticks(5000), BLOCKED);
            sender.send(value).is_err()
        });
        assert_held(&done, calls.recv().unwrap());
        gates[0].store(0);
        hsa_signal_silent_store_screlease(*gates[1], 0);
        assert_eq!(calls.recv(), Ok(0));
        assert_bytes(target.bytes(), &pattern(1, KIB));
    }

    #[machine("--gpu gfx906")]
    #[stock_fails("starts them in another order")]
    fn copies_held_for_one_signal_keep_their_order() {
        const COUNT: usize = 3000;
        let system = System::start();
        let (source, target) = (
            system.host_with(&pattern(1, 4 * COUNT)),
            system.host(4 * COUNT),
        );
        let (gate, done) = (Signal::new(1), Signal::new(COUNT as i64));
        // Each overwrites all that the later ones do not.
        for index in 0..COUNT {
            let (to, from) = (
                (target.at(4 * index), system.gpu),
                (source.address, system.cpu),
            );
            start_copy(to, from, 4 * (COUNT - index), &[*gate], &done);
        }
        gate.store(0);
        done.wait();
        assert_bytes(target.bytes(), &pattern(1, 4).repeat(COUNT));
    }

    #[stock_fails("starts a thread for each")]
    fn copies_between_cpus_wait_without_a_thread_each() {
        const COUNT: usize = 50_000;
        let system = System::start();
        let (source, target) = (system.host_with(&pattern(1, COUNT)), system.host(COUNT));
        let (gate, done, threads) = (
            Signal::new(1),
            Signal::new(COUNT as i64),
            process_status("Threads"),
        );
        for index in 0..COUNT {
            let (to, from) = (
                (target.at(index), system.cpu),
                (source.at(index), system.cpu),
            );
            start_copy(to, from, 1, &[*gate], &done);
            assert!(index != 100 || process_status("Threads") < threads + 5);
        }
        assert_held(&done, COUNT as i64);
        gate.store(0);
        done.wait();
        assert_bytes(target.bytes(), &pattern(1, COUNT));
    }
);
