//! Asynchronous signal handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use nix::unistd::{Pid, gettid};

use super::support::*;

/// Registers a handler that runs once, when the signal is below 1, and sends `label`.
fn send_when_done(signal: &Signal, label: usize, sender: &Sender<usize>) {
    let sender = sender.clone();
    signal.on(LT, 1, move |_| {
        sender.send(label).unwrap();
        false
    });
}

fn assert_quiet<T: std::fmt::Debug>(calls: &Receiver<T>) {
    pause();
    assert!(
        calls.try_recv().is_err(),
        "a handler ran that should not have"
    );
}

/// Completes `count` signals, some on the GPU and some on the host, and expects one call for each.
fn assert_each_runs_once(count: usize) {
    let (system, (sender, calls)) = (System::start(), channel());
    let (queue, signals) = (Queue::new(system.gpu), Signal::many(count, 1));
    signals
        .iter()
        .enumerate()
        .for_each(|(label, signal)| send_when_done(signal, label, &sender));
    assert_quiet(&calls);
    for (label, signal) in signals.iter().enumerate().rev() {
        match label % 10 {
            0 => queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal)),
            _ => signal.store(0),
        }
    }
    let mut labels: Vec<_> = calls.iter().take(count).collect();
    labels.sort();
    assert!(labels.into_iter().eq(0..count));
    assert_quiet(&calls);
}

fn assert_pending_handler_sleeps(signal_count: usize) {
    let (_system, (sender, calls)) = (System::start(), channel());
    let signals = Signal::many(signal_count, 1);
    send_when_done(&signals[signal_count - 1], 1, &sender);
    let load = idle_load();
    assert!(load < 0.1, "a pending handler used {load:.2} of a core");
    signals[signal_count - 1].store(0);
    assert_eq!(calls.recv(), Ok(1));
}

/// So many handlers on one signal that looking at each for each would take minutes.
const CROWD: i64 = 300_000;

/// Handler `n` waits for the value `step * n`, and stores the next.
fn assert_timeline_runs_in_order(condition: hsa_signal_condition_t, step: i64, offset: i64) {
    let ((sender, calls), signal) = (channel(), Signal::new(0));
    let handle = *signal;
    for number in 1..=CROWD {
        let sender = sender.clone();
        signal.on(condition, step * number + offset, move |_| {
            // SAFETY: the signal outlives the last report.
            unsafe { hsa_signal_store_relaxed(handle, step * (number + 1)) };
            sender.send(number).is_err()
        });
    }
    signal.store(step);
    assert!(calls.iter().take(CROWD as usize).eq(1..=CROWD));
}

cases!(
    #[stock_hangs("looks at every handler for each")]
    fn a_timeline_costs_n_log_n() {
        let _system = System::start();
        assert_timeline_runs_in_order(EQ, 1, 0);
        assert_timeline_runs_in_order(GTE, 1, 0);
        assert_timeline_runs_in_order(LT, -1, 1);
    }

    #[stock_hangs("looks at every handler for each")]
    fn handlers_that_each_take_the_value_cost_n_log_n() {
        let (_system, (sender, calls)) = (System::start(), channel());
        let signal = Signal::new(0);
        let handle = *signal;
        for _ in 0..CROWD {
            let sender = sender.clone();
            signal.on(NE, 0, move |_| {
                sender.send(hsa_signal_exchange_relaxed(handle, 0)).is_err()
            });
        }
        let mut next = 1..=CROWD;
        signal.on(EQ, 0, move |_| {
            next.next()
                .inspect(|it| hsa_signal_store_relaxed(handle, *it))
                .is_some()
        });
        assert!(calls.iter().take(CROWD as usize).eq(1..=CROWD));
    }

    fn of_many_on_one_signal_just_those_that_are_due_run() {
        let _system = System::start();
        let operands = [i64::MIN, -1, 0, 1, i64::MAX];
        for value in operands {
            let ((sender, calls), signal) = (channel(), Signal::new(value));
            let mut due = Vec::new();
            for operand in operands {
                let is_met = [
                    value == operand,
                    value != operand,
                    value < operand,
                    value >= operand,
                ];
                for (kind, is_met) in [EQ, NE, LT, GTE].into_iter().zip(is_met) {
                    let sender = sender.clone();
                    signal.on(kind, operand, move |_| {
                        sender.send((operand, kind.0)).is_err()
                    });
                    due.extend(is_met.then_some((operand, kind.0)));
                }
            }
            let mut called: Vec<_> = calls.iter().take(due.len()).collect();
            called.sort();
            assert_eq!(called, due);
            assert_quiet(&calls);
        }
    }

    fn runs_on_another_thread_with_the_value() {
        let (_system, (sender, calls)) = (System::start(), channel());
        let signal = Signal::new(0);
        signal.on(GTE, 10, move |value| {
            sender.send((value, gettid())).is_err()
        });
        signal.store(9);
        assert_quiet(&calls);
        signal.store(12);
        let (value, thread) = calls.recv().unwrap();
        assert_eq!(value, 12);
        assert_ne!(thread, gettid());
        assert_quiet(&calls);
    }

    fn runs_when_the_condition_already_holds() {
        let (_system, (sender, calls)) = (System::start(), channel());
        let signal = Signal::new(0);
        send_when_done(&signal, 1, &sender);
        send_when_done(&signal, 2, &sender);
        assert_eq!(calls.iter().take(2).sum::<usize>(), 3);
    }

    fn stays_while_it_returns_true() {
        let (_system, (sender, calls)) = (System::start(), channel());
        let signal = Signal::new(0);
        let handle = *signal;
        signal.on(NE, 0, move |value| {
            hsa_signal_store_relaxed(handle, 0);
            sender.send(value).unwrap();
            value < 200
        });
        for value in 1..=200 {
            signal.store(value);
            assert_eq!(calls.recv(), Ok(value));
        }
        signal.store(1);
        assert_quiet(&calls);
    }

    fn may_use_the_runtime() {
        let (system, (sender, calls)) = (System::start(), channel());
        let (first, second, pool) = (
            Signal::new(1),
            Arc::new(Signal::new(0)),
            system.gpu.pool(COARSE),
        );
        let next = Arc::downgrade(&second);
        first.on(EQ, 0, move |_| {
            let size = pool.allocate(100).holding(&[1; 100]).download().len();
            let handle = next.upgrade().unwrap();
            send_when_done(&handle, size, &sender);
            false
        });
        first.store(0);
        assert_eq!(calls.recv(), Ok(100));
    }

    fn may_destroy_its_own_signal() {
        let (_system, (sender, calls)) = (System::start(), channel());
        for round in 0..100 {
            let (signal, sender) = (std::mem::ManuallyDrop::new(Signal::new(1)), sender.clone());
            let handle = **signal;
            signal.on(EQ, 0, move |_| {
                sender.send((round, hsa_signal_destroy(handle))).is_err()
            });
            hsa_signal_store_screlease(handle, 0);
            assert_eq!(calls.recv(), Ok((round, HSA_STATUS_SUCCESS)));
        }
    }

    fn a_thousand_each_run_once() {
        assert_each_runs_once(1000);
    }

    fn more_than_the_event_limit_each_run_once() {
        assert_each_runs_once(PAST_EVENT_LIMIT);
    }

    fn a_pending_one_uses_no_cpu() {
        assert_pending_handler_sleeps(1);
    }

    #[stock_may_fail(
        "spins once the driver's 4096 events are used up, which a busy machine can hide"
    )]
    fn a_pending_one_uses_no_cpu_past_the_event_limit() {
        assert_pending_handler_sleeps(PAST_EVENT_LIMIT);
    }

    fn is_refused_for_a_gpu_only_signal() {
        unsafe extern "C" fn never(_: i64, _: *mut c_void) -> bool {
            unreachable!()
        }
        let _system = System::start();
        let signal = Signal::with_attribute(0, HSA_AMD_SIGNAL_AMD_GPU_ONLY);
        hsa_amd_signal_async_handler(*signal, EQ, 0, Some(never), null_mut())
            .is(HSA_STATUS_ERROR_INVALID_SIGNAL);
    }

    fn an_async_function_runs_once_on_another_thread() {
        unsafe extern "C" fn send_thread(sender: *mut c_void) {
            (*sender.cast::<Sender<Pid>>()).send(gettid()).unwrap();
        }
        let (_system, (sender, calls)) = (System::start(), channel::<Pid>());
        hsa_amd_async_function(Some(send_thread), context(&sender)).check();
        assert_ne!(calls.recv().unwrap(), gettid());
        assert_quiet(&calls);
    }

    fn runs_while_a_library_s_constructor_waits_for_it() {
        static LEFT: AtomicI64 = AtomicI64::new(-1);
        extern "C" fn construct() {
            let (start, done) = (Signal::new(0), Signal::new(0));
            // An entry point's first call looks it up, which no other thread can do now.
            drop(Signal::new(0));
            done.store(1);
            let handle = *done;
            start.on(EQ, 0, move |_| {
                drop(Signal::new(0));
                // SAFETY: the signal outlives the wait for this store.
                unsafe { hsa_signal_store_screlease(handle, 0) };
                false
            });
            let left = done.wait_once(EQ, 0, 5_000_000_000, HSA_WAIT_STATE_BLOCKED);
            LEFT.store(left, Ordering::SeqCst);
        }
        let _system = System::start();
        std::env::set_var("SHIM_CONSTRUCTOR", format!("{:p}", construct as *const ()));
        Shim::new(CONSTRUCTOR, "constructor.so", || true);
        assert_eq!(LEFT.load(Ordering::SeqCst), 0);
    }
);
