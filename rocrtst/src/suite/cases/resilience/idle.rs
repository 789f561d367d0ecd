//! Waiting costs no CPU, and misses no wake-up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;

use super::conditions::*;

/// The most wake-ups a second: the measuring thread's own, and then eight that poll every 4 ms.
const ASLEEP: f64 = 50.0;
const POLLING: f64 = 3000.0;

/// Eight threads wait on `signal`, and then the GPU completes it.
fn assert_waiters_rest(system: &System, signal: &Signal, most_wake_ups: f64) {
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| signal.wait());
        }
        // Polling slows down as a wait goes on.
        idle_load();
        let (start, before) = (std::time::Instant::now(), sleeps_of_all_threads());
        let load = idle_load();
        let sleeps = sleeps_of_all_threads().saturating_sub(before);
        let rate = sleeps as f64 / start.elapsed().as_secs_f64();
        let queue = Queue::new(system.gpu);
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal));
        signal.wait();
        assert!(
            rate < most_wake_ups,
            "threads woke {rate:.0} times a second"
        );
        // What a wake-up costs is the host's affair, so the load only tells sleeping from spinning.
        assert!(load < 0.1, "waiting used {load:.3} of a core");
    });
}

cases!(
    #[machine("--kfd-version 1.13")]
    #[stock_fails("spins in the second waiter")]
    fn two_waiters_rest_on_a_kernel_without_event_ages() {
        assert_waiters_rest(&System::start(), &Signal::new(1), ASLEEP);
    }

    #[stock_fails("spins on a signal that raises no interrupt")]
    fn waiters_rest_on_signals_with_no_interrupt() {
        let system = System::start();
        for attribute in [HSA_AMD_SIGNAL_AMD_GPU_ONLY, HSA_AMD_SIGNAL_IPC] {
            assert_waiters_rest(&system, &Signal::with_attribute(1, attribute), POLLING);
        }
    }

    #[stock_fails("spins once the driver's events are used up, and then cannot make a first queue")]
    fn waiters_and_handlers_rest_among_100_000_signals() {
        let (system, (sender, calls)) = (System::start(), channel());
        let signals = Signal::many(100_000, 1);
        for (index, signal) in signals.iter().enumerate() {
            let sender = sender.clone();
            signal.on(EQ, 0, move |_| sender.send(index).is_err());
        }
        for index in [99_999, 0] {
            assert_waiters_rest(&system, &signals[index], ASLEEP);
            assert_eq!(calls.recv(), Ok(index));
        }
    }

    fn no_registration_is_missed_as_the_handler_thread_goes_to_sleep() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let (_system, count) = (System::start(), quick_or_long(20_000, 1_000_000));
        let signal = Signal::new(0);
        for (registered, delay) in (1..=count).zip(random(1)) {
            signal.on(EQ, 0, |_| CALLS.fetch_add(1, SeqCst) == usize::MAX);
            if registered % 100 == 0 {
                eventually(|| CALLS.load(SeqCst) == registered);
                // The thread lingers for about this long before it sleeps.
                std::thread::sleep(std::time::Duration::from_micros(delay % 100));
            }
        }
    }
);
