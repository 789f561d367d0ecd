//! Steps with signals, waits and handlers.

use std::sync::mpsc;

use rocrtst::*;

use super::actor::Actor;

const GTE: hsa_signal_condition_t = HSA_SIGNAL_CONDITION_GTE;

impl Actor<'_> {
    /// Signals of any one kind. Only the plain kind takes handlers.
    fn signals(&mut self, count: usize, value: i64) -> Vec<Signal> {
        let plain = hsa_amd_signal_attribute_t(0);
        // Each IPC signal may cost a kernel object.
        let shared = if count <= 200 {
            HSA_AMD_SIGNAL_IPC
        } else {
            plain
        };
        let attribute = self.pick(&[plain, plain, HSA_AMD_SIGNAL_AMD_GPU_ONLY, shared]);
        self.note(format!("{count} signals with attribute {}", attribute.0));
        (0..count)
            .map(|_| Signal::with_attribute(value, attribute))
            .collect()
    }

    /// Lowers each signal from 1 to 0, from this thread or from a GPU, and touches none afterwards.
    fn lower(&mut self, signals: &[hsa_signal_t]) {
        let by_gpu = self.rng.bool() && self.plan.has_queues;
        self.note(format!("lowered by a GPU: {by_gpu}"));
        let borrowed = signals
            .iter()
            .map(|it| std::mem::ManuallyDrop::new(Signal::adopt(*it)));
        if by_gpu {
            self.at_station(|_, station| {
                borrowed.for_each(|it| {
                    station
                        .queue
                        .submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &it))
                });
            });
        } else {
            borrowed.for_each(|signal| signal.store(0));
        }
    }
}

pub fn arithmetic(actor: &mut Actor) {
    type Operation = (unsafe fn(hsa_signal_t, i64), fn(i64, i64) -> i64);
    const OPERATIONS: [Operation; 6] = [
        (hsa_signal_add_scacq_screl, i64::wrapping_add),
        (hsa_signal_subtract_screlease, i64::wrapping_sub),
        (hsa_signal_and_relaxed, |a, b| a & b),
        (hsa_signal_or_scacquire, |a, b| a | b),
        (hsa_signal_xor_screlease, |a, b| a ^ b),
        (hsa_signal_silent_store_relaxed, |_, b| b),
    ];
    let mut model = actor.rng.i64(..);
    let signal = actor.signals(1, model).remove(0);
    for _ in 0..20 {
        let ((operation, result), operand) = (actor.pick(&OPERATIONS), actor.rng.i64(..));
        // SAFETY: the signal is live.
        unsafe { operation(*signal, operand) };
        model = result(model, operand);
        assert_eq!(
            signal.wait_once(HSA_SIGNAL_CONDITION_NE, model, 100, actor.wait_state()),
            model
        );
    }
}

/// Threads pass a turn round a ring, on one signal or on one each.
pub fn relay(actor: &mut Actor) {
    let (threads, laps) = (actor.rng.usize(2..=4), actor.amount(1..=20));
    let count = actor.pick(&[1, threads]);
    let signals = actor.signals(count, 0);
    let states: Vec<_> = (0..threads).map(|_| actor.wait_state()).collect();
    actor.note(format!("{laps} laps, waiting as {states:?}"));
    in_threads(threads, |thread| {
        for turn in (thread..threads * laps).step_by(threads) {
            signals[turn % count].wait_for(turn as i64, states[thread]);
            signals[(turn + 1) % count].store(turn as i64 + 1);
        }
    });
}

/// Many handlers wait for one signal to reach their own values.
pub fn timeline(actor: &mut Actor) {
    let (signal, count) = (Signal::new(0), actor.amount(1..=2000) as i64);
    let mut goals: Vec<_> = (1..=count).collect();
    actor.rng.shuffle(&mut goals);
    actor.note(format!("{count} handlers"));
    let (sender, calls) = mpsc::channel();
    for goal in goals {
        let sender = sender.clone();
        signal.on(GTE, goal, move |seen| sender.send((goal, seen)).is_err());
    }
    let mut reached = 0;
    while reached < count {
        let next = count.min(reached + actor.rng.i64(1..=count / 4 + 1));
        signal.store(next);
        let mut called: Vec<_> = calls.iter().take((next - reached) as usize).collect();
        called.sort();
        assert!(
            called
                .into_iter()
                .eq((reached + 1..=next).map(|goal| (goal, next))),
            "the wrong handlers ran"
        );
        reached = next;
    }
}

/// Each of many signals has a handler, which runs a few times and may then destroy it.
pub fn handlers(actor: &mut Actor) {
    // Once signals have used up the driver's events, stock cannot make a first queue.
    actor.at_station(|_, _| {});
    let most = if actor.company == 1 { 5000 } else { 500 };
    let (count, rounds, destroys) = (
        actor.amount(1..=most),
        actor.rng.usize(1..=3),
        actor.rng.bool(),
    );
    let mut signals = Signal::many(count, 1);
    let all = handles(&signals);
    actor.note(format!(
        "{rounds} rounds, and handlers destroy their signals: {destroys}"
    ));
    let (sender, calls) = mpsc::channel();
    let mut doomed = signals.drain(..if destroys { count } else { 0 });
    for (index, &handle) in all.iter().enumerate() {
        let (sender, mut owned, mut left) = (sender.clone(), doomed.next(), rounds);
        let signal = || std::mem::ManuallyDrop::new(Signal::adopt(handle));
        signal().on(HSA_SIGNAL_CONDITION_LT, 1, move |seen| {
            left -= 1;
            match left {
                0 => drop(owned.take()),
                // SAFETY: the signal lives until its last round.
                _ => unsafe { hsa_signal_store_screlease(handle, 1) },
            }
            sender.send((index, seen)).unwrap();
            left > 0
        });
    }
    for _ in 0..rounds {
        actor.lower(&all);
        let mut called: Vec<_> = calls.iter().take(count).collect();
        called.sort();
        assert!(
            called.into_iter().eq((0..count).map(|index| (index, 0))),
            "the wrong handlers ran"
        );
    }
}

/// A thread destroys each signal the moment that it sees the value, and makes another in its place.
pub fn destroy_on_sight(actor: &mut Actor) {
    let count = actor.amount(1..=500);
    let (signals, state) = (actor.signals(count, 1), actor.wait_state());
    let all = handles(&signals);
    let watcher = std::thread::spawn(move || {
        let replace = |signal: Signal| {
            signal.wait_for(0, state);
            drop(signal);
            Signal::new(7)
        };
        Vec::from_iter(signals.into_iter().map(replace))
    });
    actor.lower(&all);
    assert!(
        watcher.join().unwrap().iter().all(|it| it.load() == 7),
        "a new signal changed"
    );
}
