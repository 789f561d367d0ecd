//! Signal values and waits.

use std::thread::scope;

use super::support::*;

/// The seven spellings of each read-modify-write, which differ only in memory order.
type Family<F> = [F; 7];
type Update = unsafe fn(hsa_signal_t, i64);

#[rustfmt::skip]
const UPDATES: [(Family<Update>, i64); 5] = [
    ([hsa_signal_add_relaxed, hsa_signal_add_scacquire, hsa_signal_add_screlease, hsa_signal_add_scacq_screl,
      hsa_signal_add_acquire, hsa_signal_add_release, hsa_signal_add_acq_rel], OLD + OPERAND),
    ([hsa_signal_subtract_relaxed, hsa_signal_subtract_scacquire, hsa_signal_subtract_screlease,
      hsa_signal_subtract_scacq_screl, hsa_signal_subtract_acquire, hsa_signal_subtract_release,
      hsa_signal_subtract_acq_rel], OLD - OPERAND),
    ([hsa_signal_and_relaxed, hsa_signal_and_scacquire, hsa_signal_and_screlease, hsa_signal_and_scacq_screl,
      hsa_signal_and_acquire, hsa_signal_and_release, hsa_signal_and_acq_rel], OLD & OPERAND),
    ([hsa_signal_or_relaxed, hsa_signal_or_scacquire, hsa_signal_or_screlease, hsa_signal_or_scacq_screl,
      hsa_signal_or_acquire, hsa_signal_or_release, hsa_signal_or_acq_rel], OLD | OPERAND),
    ([hsa_signal_xor_relaxed, hsa_signal_xor_scacquire, hsa_signal_xor_screlease, hsa_signal_xor_scacq_screl,
      hsa_signal_xor_acquire, hsa_signal_xor_release, hsa_signal_xor_acq_rel], OLD ^ OPERAND),
];
const OLD: i64 = 0b1100 << 40;
const OPERAND: i64 = 0b1010 << 40;

/// Runs `change` once a thread has had time to fall asleep waiting for `value`.
fn assert_wakes(signal: &Signal, value: i64, change: impl FnOnce()) {
    scope(|scope| {
        let waiter = scope.spawn(|| signal.wait_for(value, BLOCKED));
        std::thread::sleep(std::time::Duration::from_millis(10));
        assert!(!waiter.is_finished());
        change();
    });
}

fn assert_waits_asleep(signal: &Signal) {
    assert_wakes(signal, 0, || {
        let load = idle_load();
        assert!(load < 0.1, "a blocked wait used {load:.2} of a core");
        signal.store(0);
    });
}

unsafe fn wait_any(signals: &[Signal], timeout: u64) -> (u32, i64) {
    let (count, mut value) = (signals.len(), 0);
    let (conditions, limits) = (vec![LT; count], vec![1; count]);
    let signals = handles(signals);
    let index = hsa_amd_signal_wait_any(
        count as u32,
        array(&signals),
        array(&conditions),
        array(&limits),
        timeout,
        BLOCKED,
        &mut value,
    );
    (index, value)
}

cases!(
    fn loads_see_stores() {
        let _system = System::start();
        let signal = Signal::new(i64::MIN);
        assert_eq!(signal.load(), i64::MIN);
        let stores: [Update; 5] = [
            hsa_signal_store_relaxed,
            hsa_signal_store_screlease,
            hsa_signal_store_release,
            hsa_signal_silent_store_relaxed,
            hsa_signal_silent_store_screlease,
        ];
        for (value, store) in (OLD..).zip(stores) {
            store(*signal, value);
            for load in [
                hsa_signal_load_relaxed,
                hsa_signal_load_scacquire,
                hsa_signal_load_acquire,
            ] {
                assert_eq!(load(*signal), value);
            }
        }
    }

    fn updates_compute_and_wake_a_waiter() {
        let _system = System::start();
        for (family, expected) in UPDATES {
            for update in family {
                let signal = Signal::new(OLD);
                assert_wakes(&signal, expected, || update(*signal, OPERAND));
            }
        }
    }

    fn exchanges_return_the_old_value_and_wake_a_waiter() {
        let _system = System::start();
        let signal = Signal::new(0);
        let exchanges = [
            hsa_signal_exchange_relaxed,
            hsa_signal_exchange_scacquire,
            hsa_signal_exchange_screlease,
            hsa_signal_exchange_scacq_screl,
            hsa_signal_exchange_acquire,
            hsa_signal_exchange_release,
            hsa_signal_exchange_acq_rel,
        ];
        let swaps = [
            hsa_signal_cas_relaxed,
            hsa_signal_cas_scacquire,
            hsa_signal_cas_screlease,
            hsa_signal_cas_scacq_screl,
            hsa_signal_cas_acquire,
            hsa_signal_cas_release,
            hsa_signal_cas_acq_rel,
        ];
        for (exchange, swap) in exchanges.into_iter().zip(swaps) {
            assert_wakes(&signal, OLD, || assert_eq!(exchange(*signal, OLD), 0));
            assert_eq!((swap(*signal, 1, 2), signal.load()), (OLD, OLD));
            assert_wakes(&signal, 0, || assert_eq!(swap(*signal, OLD, 0), OLD));
        }
    }

    fn updates_from_many_threads_all_count() {
        let _system = System::start();
        let signal = Signal::new(0);
        in_threads(4, |_| {
            (0..20_000).for_each(|_| hsa_signal_add_relaxed(*signal, 1))
        });
        assert_eq!(signal.load(), 80_000);
    }

    fn each_condition_waits_until_it_holds() {
        let _system = System::start();
        let waits = [
            hsa_signal_wait_relaxed,
            hsa_signal_wait_scacquire,
            hsa_signal_wait_acquire,
        ];
        for (condition, unmet, met) in [(EQ, 4, 5), (NE, 5, 6), (LT, 5, -1), (GTE, -9, 5)] {
            for (wait, state) in waits
                .into_iter()
                .zip([BLOCKED, HSA_WAIT_STATE_ACTIVE, BLOCKED])
            {
                let (signal, start) = (Signal::new(unmet), timestamp());
                assert_eq!(wait(*signal, condition, 5, ticks(10), state), unmet);
                assert!(
                    timestamp() - start >= ticks(8),
                    "{condition:?} did not wait"
                );
                signal.store(met);
                assert_eq!(wait(*signal, condition, 5, FOREVER, state), met);
            }
        }
        assert_eq!(Signal::new(1).wait_once(EQ, 0, 0, BLOCKED), 1);
    }

    fn a_blocked_wait_sleeps() {
        let _system = System::start();
        assert_waits_asleep(&Signal::new(1));
    }

    #[stock_may_fail(
        "spins once the driver's 4096 events are used up, which a busy machine can hide"
    )]
    fn a_blocked_wait_sleeps_past_the_event_limit() {
        let _system = System::start();
        assert_waits_asleep(Signal::many(PAST_EVENT_LIMIT, 1).last().unwrap());
    }

    fn the_gpu_wakes_waiters_past_the_event_limit() {
        let system = System::start();
        let (queue, signals) = (Queue::new(system.gpu), Signal::many(PAST_EVENT_LIMIT, 1));
        for signal in signals.iter().rev().step_by(499) {
            assert_wakes(signal, 0, || {
                queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal))
            });
        }
    }

    fn one_change_wakes_every_waiter() {
        let system = System::start();
        let (queue, signal) = (Queue::new(system.gpu), Signal::new(2));
        in_threads(17, |thread| {
            if thread == 0 {
                pause();
                signal.store(1);
                pause();
                queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &signal));
            } else {
                while signal.wait_once(LT, 1 + thread as i64 % 2, FOREVER, BLOCKED)
                    > thread as i64 % 2
                {}
            }
        });
        assert_eq!(signal.load(), 0);
    }

    fn no_wake_up_is_lost_between_threads() {
        let _system = System::start();
        let turn = Signal::new(0);
        in_threads(2, |thread| {
            for step in (thread as i64..2000).step_by(2) {
                turn.wait_for(step, BLOCKED);
                turn.store(step + 1);
            }
        });
        assert_eq!(turn.load(), 2000);
    }

    fn no_wake_up_is_lost_from_the_gpu() {
        let system = System::start();
        let queue = Queue::new(system.gpu);
        in_threads(3, |_| {
            for _ in 0..300 {
                let done = Signal::new(1);
                queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &done));
                done.wait();
            }
        });
        assert_eq!(hsa_queue_load_write_index_relaxed(queue.raw), 900);
    }

    fn threads_get_distinct_signals() {
        let _system = System::start();
        let made = in_threads(4, |thread| {
            drop(Signal::many(700, -1));
            Signal::many(700, thread as i64)
        });
        let distinct: std::collections::HashSet<_> =
            made.iter().flat_map(|it| handles(it)).collect();
        assert_eq!(distinct.len(), 2800);
        assert!(
            (0..)
                .zip(&made)
                .all(|(thread, signals)| signals.iter().all(|it| it.load() == thread))
        );
    }

    fn a_handle_points_to_what_kernels_expect() {
        let system = System::start();
        let signal = Signal::new(OLD);
        let block = *(signal.handle as *const amd_signal_t);
        assert_eq!(
            (block.kind, block.value),
            (AMD_SIGNAL_KIND_USER.0.into(), OLD)
        );
        let seen = read_by_kernel(&system, system.gpu, signal.handle as _, 16);
        assert_bytes(&seen, [block.kind, OLD].as_bytes());
    }

    fn a_gpu_only_signal_exposes_its_value() {
        let system = System::start();
        let (signal, queue) = (
            Signal::with_attribute(3, HSA_AMD_SIGNAL_AMD_GPU_ONLY),
            Queue::new(system.gpu),
        );
        let value = out(|it| hsa_amd_signal_value_pointer(*signal, it));
        assert_wakes(&signal, 1, || value.write_volatile(1));
        assert_wakes(&signal, 0, || {
            queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &signal))
        });
        hsa_amd_signal_value_pointer(*Signal::new(0), &mut null_mut())
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    #[stock_fails("overruns a buffer unless the first signal is the one")]
    fn wait_any_names_the_signal_that_changed() {
        let system = System::start();
        let (queue, signals) = (Queue::new(system.gpu), Signal::many(40, 1));
        for (index, value, by_gpu) in [(31, -4, false), (7, 0, true)] {
            scope(|scope| {
                let waiter = scope.spawn(|| wait_any(&signals, FOREVER));
                pause();
                match by_gpu {
                    true => {
                        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &signals[index]))
                    }
                    false => signals[index].store(value),
                }
                assert_eq!(waiter.join().unwrap(), (index as u32, value));
            });
            signals[index].store(1);
        }
    }

    #[stock_fails("crashes on a timeout")]
    fn wait_any_times_out() {
        let _system = System::start();
        assert_eq!(wait_any(&Signal::many(3, 1), ticks(5)).0, u32::MAX);
    }

    fn wait_all_waits_for_the_last() {
        let _system = System::start();
        let signals = Signal::many(3, 1);
        scope(|scope| {
            let waiter = scope.spawn(|| {
                let mut values = [9; 3];
                hsa_amd_signal_wait_all(
                    3,
                    array(&handles(&signals)),
                    array(&[LT; 3]),
                    array(&[1; 3]),
                    FOREVER,
                    BLOCKED,
                    values.as_mut_ptr(),
                );
                values
            });
            for index in [2, 0, 1] {
                pause();
                assert!(!waiter.is_finished());
                signals[index].store(-(index as i64));
            }
            assert_eq!(waiter.join().unwrap(), [0, -1, -2]);
        });
    }

    fn a_group_reports_the_member_that_changed() {
        let system = System::start();
        let signals = Signal::many(3, 1);
        let group =
            out(|it| hsa_signal_group_create(3, array(&handles(&signals)), 1, &system.cpu, it));
        signals[0].store(7);
        for wait in [
            hsa_signal_group_wait_any_relaxed,
            hsa_signal_group_wait_any_scacquire,
        ] {
            let mut which = hsa_signal_t::default();
            let value = out(|it| {
                wait(
                    group,
                    [GTE, LT, EQ].as_ptr(),
                    [5, 0, 0].as_ptr(),
                    BLOCKED,
                    &mut which,
                    it,
                )
            });
            assert_eq!((which, value), (*signals[0], 7));
        }
        hsa_signal_group_destroy(group).check();
    }

    fn threads_that_end_leave_their_signals_memory_to_others() {
        let _system = System::start();
        let create = |_| std::thread::spawn(|| Signal::new(0).handle).join().unwrap();
        let handles: std::collections::HashSet<_> = (0..200).map(create).collect();
        assert!(handles.len() < 100, "{} places were used", handles.len());
    }
);
