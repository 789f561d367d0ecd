//! No waiter or handler misses a change, whoever makes it and whenever.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use loom::sync::mpsc::{Sender, channel};
use loom::thread::yield_now;

use crate::abi::*;
use crate::agent::{Config, Machine};
use crate::signal::{Condition, Patience, Signal, Signals, Wait};
use crate::sync::{AtomicI64, STORES_PER_BARRIER, let_naps_end, set_clock_step};
use crate::thunk::Driver;
use crate::{explore, spawn};

#[derive(Clone)]
struct World {
    machine: Arc<Machine>,
    signals: Arc<Signals>,
}

impl World {
    fn new() -> Self {
        Self::with_kernel(true)
    }

    fn with_kernel(has_ages: bool) -> Self {
        let machine = Arc::new(Machine {
            config: Config {
                interrupts: true,
                ..Config::default()
            },
            driver: Driver::new(has_ages),
        });
        Self {
            // SAFETY: it stays in its `Arc`.
            signals: unsafe { Signals::new(machine.clone()) },
            machine,
        }
    }

    /// For the scenario's threads to share.
    fn lend(&self, signal: &Signal) -> &'static Signal {
        // SAFETY: each scenario joins its threads before its world ends.
        unsafe { Signal::at(signal.address()) }.unwrap()
    }

    fn signal(&self, value: i64) -> &'static Signal {
        self.lend(self.signals.create(value, true).unwrap())
    }

    fn polled_signal(&self) -> &'static Signal {
        self.lend(self.signals.create(1, false).unwrap())
    }

    fn destroy(&self, signal: &Signal) {
        // SAFETY: the model unmaps nothing, and reports a use that would need the mapping.
        unsafe { self.signals.destroy(signal) }.unwrap();
    }

    /// A GPU writes the value, knowing nothing of who waits, and then interrupts if it can.
    fn decrement_as_gpu(&self, signal: &Signal) {
        let interrupt = signal.interrupt();

        // SAFETY: the address is that of the signal's value.
        unsafe { &*(signal.value_address() as *const AtomicI64) }.fetch_sub(1, Release);
        interrupt.inspect(|(_, event)| self.machine.driver.interrupt(*event));
    }

    fn report_zero(&self, signal: &Signal, label: u8, sender: &Sender<u8>) {
        let sender = sender.clone();
        let handler = move |_| sender.send(label).is_err();
        self.signals
            .watch(signal, Condition::ZERO, Box::new(handler))
            .unwrap();
    }
}

fn wait_for(signal: &Signal, operand: i64) {
    let patience = || Patience {
        timeout: None,
        active: false,
    };
    assert!(
        signal.wait(
            Condition {
                kind: HSA_SIGNAL_CONDITION_LT,
                operand: operand + 1
            },
            patience
        ) <= operand
    );
}

#[test]
fn waiters_wake_for_the_host_and_for_a_gpu() {
    for has_ages in [true, false] {
        explore(1, move || {
            let world = World::with_kernel(has_ages);
            let (signal, device) = (world.signal(2), world.clone());
            let threads = [
                spawn(move || wait_for(signal, 1)),
                spawn(move || wait_for(signal, 0)),
                spawn(move || device.decrement_as_gpu(signal)),
            ];
            signal.decrement();
            for thread in threads {
                thread.join().unwrap();
            }
        });
    }
}

#[test]
fn one_interrupt_reaches_a_waiter_a_handler_and_held_work() {
    for has_ages in [true, false] {
        explore(1, move || {
            let (world, (sender, calls)) = (World::with_kernel(has_ages), channel());
            let signal = world.signal(1);
            let waiter = spawn(move || wait_for(signal, 0));
            world.report_zero(signal, 1, &sender);

            let work = move || sender.send(2).map_err(|_| HSA_STATUS_ERROR);
            world.signals.after(&[signal], work).unwrap();
            world.decrement_as_gpu(signal);
            assert_eq!(calls.recv().unwrap() + calls.recv().unwrap(), 3);
            waiter.join().unwrap();

            world.signals.stop_handlers();
        });
    }
}

/// The poller's naps end only for the GPU's change, so the host's must do without them.
#[test]
fn a_signal_with_no_interrupt_wakes_its_waiter_and_handler() {
    for by_gpu in [false, true] {
        explore(1, move || {
            let (world, (sender, calls)) = (World::new(), channel());
            if by_gpu {
                let_naps_end();
            }
            let signal = world.polled_signal();
            let waiter = spawn(move || wait_for(signal, 0));
            world.report_zero(signal, 1, &sender);
            match by_gpu {
                true => world.decrement_as_gpu(signal),
                false => signal.store(0),
            }
            assert_eq!(calls.recv(), Ok(1));
            waiter.join().unwrap();
            world.signals.stop_handlers();
        });
    }
}

#[test]
fn the_poller_serves_a_waiter_that_comes_as_the_last_leaves() {
    explore(2, || {
        let world = World::new();
        let_naps_end();
        for _ in 0..2 {
            let (signal, device) = (world.polled_signal(), world.clone());
            let gpu = spawn(move || {
                yield_now();
                device.decrement_as_gpu(signal)
            });
            wait_for(signal, 0);
            gpu.join().unwrap();
        }
        world.signals.stop_handlers();
    });
}

#[test]
fn a_store_without_a_fence_misses_no_observer() {
    for by_handler in [false, true] {
        explore(2, move || {
            let (world, (sender, calls)) = (World::new(), channel());
            let signal = world.signal(1);
            for _ in 0..3 * STORES_PER_BARRIER {
                signal.store(1);
                yield_now();
            }

            let storer = spawn(move || signal.store(0));
            if by_handler {
                world.report_zero(signal, 1, &sender);
                assert_eq!(calls.recv(), Ok(1));
            } else {
                wait_for(signal, 0);
            }
            storer.join().unwrap();
            world.signals.stop_handlers();
        });
    }
}

#[test]
fn a_shared_signal_may_be_destroyed_as_soon_as_its_value_is_seen() {
    for by_handler in [false, true] {
        explore(if by_handler { 1 } else { 2 }, move || {
            let (world, (sender, calls)) = (World::new(), channel());
            let signal = world.lend(world.signals.create_shared(1));
            let storer = spawn(move || signal.store(0));
            if by_handler {
                world.report_zero(signal, 1, &sender);
                assert_eq!(calls.recv(), Ok(1));
            } else {
                wait_for(signal, 0);
            }
            world.destroy(signal);
            storer.join().unwrap();
            world.signals.stop_handlers();
        });
    }
}

#[test]
fn a_waiter_sees_the_last_value_of_a_signal_that_is_destroyed_at_once() {
    explore(2, || {
        let world = World::new();
        let (signal, other) = (world.signal(1), world.clone());
        let awaited = [(signal, Condition::ZERO)];
        let mut wait = Wait::on(&awaited, Patience::new(u64::MAX, HSA_WAIT_STATE_BLOCKED)).unwrap();
        let storer = spawn(move || {
            signal.store_silently(0);

            other.destroy(signal);
            other.signal(1)
        });
        // SAFETY: the wait began with them.
        assert_eq!(unsafe { wait.for_any(&awaited) }, Some((0, 0)));
        drop(wait);
        world.destroy(storer.join().unwrap());
        assert!(world.signals.has_no_signals());
    });
}

#[test]
fn a_handler_runs_once_however_its_registration_meets_the_change() {
    for (by_gpu, has_ages) in [(false, true), (true, true), (true, false)] {
        explore(2, move || {
            let (world, (sender, calls)) = (World::with_kernel(has_ages), channel());
            let (pending, signal, device) = (world.signal(1), world.signal(1), world.clone());
            // The thread is then somewhere between its scan and its sleep.
            world.report_zero(pending, 1, &sender);
            let change = spawn(move || {
                if by_gpu {
                    device.decrement_as_gpu(signal)
                } else {
                    signal.store(0)
                }
            });
            world.report_zero(signal, 2, &sender);
            assert_eq!(calls.recv(), Ok(2));
            world.decrement_as_gpu(pending);
            assert_eq!(calls.recv(), Ok(1));
            change.join().unwrap();
            world.signals.stop_handlers();
            assert!(calls.try_recv().is_err());
        });
    }
}

#[test]
fn deferred_functions_and_shutdown_wake_the_thread() {
    explore(2, || {
        let (world, (sender, calls)) = (World::new(), channel());
        for label in 0..2 {
            let sender = sender.clone();
            world
                .signals
                .defer(Box::new(move || sender.send(label).unwrap()))
                .unwrap();
            assert_eq!(calls.recv(), Ok(label));
        }
        world.signals.stop_handlers();
    });
}

#[test]
fn a_signal_destroyed_beside_its_handler_is_freed_once() {
    explore(2, || {
        let (world, (sender, calls)) = (World::new(), channel());
        let signal = world.signal(1);
        world.report_zero(signal, 1, &sender);
        signal.store(0);
        assert_eq!(calls.recv(), Ok(1));
        world.destroy(signal);
        // This runs after the handler has been put away.
        world
            .signals
            .defer(Box::new(move || sender.send(2).unwrap()))
            .unwrap();
        assert_eq!(calls.recv(), Ok(2));
        world.signals.stop_handlers();
        assert!(world.signals.has_no_signals());
    });
}

#[test]
fn a_store_misses_no_thread_that_is_going_to_sleep() {
    explore(3, || {
        let world = World::new();
        let signal = world.signal(1);
        let waiter = spawn(move || wait_for(signal, 0));
        signal.store(0);
        waiter.join().unwrap();
    });
}

#[test]
fn a_waiter_sees_what_was_written_before_the_store() {
    explore(3, || {
        let (world, result) = (World::new(), Arc::new(AtomicI64::new(0)));
        let (signal, written) = (world.signal(1), result.clone());
        let storer = spawn(move || {
            written.store(7, Relaxed);
            signal.store(0);
        });
        wait_for(signal, 0);
        assert_eq!(result.load(Relaxed), 7);
        storer.join().unwrap();
    });
}

#[test]
fn destroying_a_signal_ends_a_wait_on_it() {
    explore(3, || {
        let world = World::new();
        let (signal, other) = (world.signal(1), world.clone());
        let awaited = [(signal, Condition::ZERO)];
        let mut wait = Wait::on(&awaited, Patience::new(u64::MAX, HSA_WAIT_STATE_BLOCKED)).unwrap();
        let destroyer = spawn(move || other.destroy(signal));
        // SAFETY: the wait began with them.
        assert_eq!(unsafe { wait.for_any(&awaited) }, None);
        destroyer.join().unwrap();
    });
}

#[test]
fn a_lingering_thread_misses_no_handler() {
    explore(2, || {
        let (world, (sender, calls)) = (World::new(), channel());
        set_clock_step(Duration::from_micros(30));
        for label in 0..2 {
            let signal = world.signal(1);
            world.report_zero(signal, label, &sender);
            world.decrement_as_gpu(signal);
            assert_eq!(calls.recv(), Ok(label));
        }
        world.signals.stop_handlers();
    });
}
