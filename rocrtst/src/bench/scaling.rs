//! Operations beside many live objects of their kind.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc;

use rocrtst::*;

use crate::measure::{Sample, repeated};

/// Random places among `count` objects, of which `used` are ever chosen.
pub fn places(seed: u64, count: usize, used: usize) -> impl Iterator<Item = usize> {
    random(seed).map(move |it| it as usize % used * (count / used))
}

/// Replaces a random one of `count` objects, which `make` makes.
fn replacing<T>(count: usize, used: usize, make: impl Fn(&System) -> T) -> Sample {
    let system = System::start();
    let mut live: Vec<_> = (0..count).map(|_| make(&system)).collect();
    let mut places = places(1, count, used);
    repeated(10, || {
        places.next().map(|place| live[place] = make(&system))
    })
}

pub fn allocations(count: usize, used: usize) -> Sample {
    let pool = std::cell::OnceCell::new();
    replacing(count, used, |system| {
        pool.get_or_init(|| system.gpu.pool(COARSE))
            .allocate(4 * KIB)
    })
}

pub fn signals(count: usize, used: usize) -> Sample {
    replacing(count, used, |_| Signal::new(1))
}

pub fn executables(count: usize) -> Sample {
    let image = std::cell::OnceCell::new();
    replacing(count, count, |system| {
        let mut program = Program::empty(system.gpu);
        // SAFETY: `image` outlives the programs.
        unsafe { program.load_borrowed(image.get_or_init(|| object("basic", system.gpu))) }.check();
        program.frozen()
    })
}

pub fn executable_lookup(count: usize) -> Sample {
    let system = System::start();
    let programs: Vec<_> = (0..count).map(|_| Program::basic(system.gpu)).collect();
    let addresses: Vec<_> = programs
        .iter()
        .map(|it| it.kernel("empty").object)
        .collect();
    let mut chosen = random(1).map(|it| addresses[it as usize % count]);

    repeated(100, || {
        chosen.next().map(|address| {
            // SAFETY: the call only looks the address up.
            out(|it| unsafe { hsa_ven_amd_loader_query_host_address(address as _, it) })
        })
    })
}

/// Registers a handler, satisfies its condition, and waits until it has run.
pub fn handler(pending: usize) -> Sample {
    static CALLS: AtomicI64 = AtomicI64::new(0);
    let _system = System::start();
    let (signal, others) = (Signal::new(0), Signal::many(pending, 1));
    others
        .iter()
        .for_each(|other| other.on(HSA_SIGNAL_CONDITION_EQ, 0, |_| false));
    let mut round = 0;
    let mut round_trip = || {
        round -= 1;
        signal.on(HSA_SIGNAL_CONDITION_EQ, round, |value| {
            CALLS.store(value, Ordering::Release);
            false
        });
        signal.store(round);
        while CALLS.load(Ordering::Acquire) != round {
            std::thread::yield_now();
        }
    };
    // The runtime may still be taking the others in.
    round_trip();
    repeated(4, round_trip)
}

/// Has the GPU complete one of `count` signals that have handlers: the `newest`, or any.
pub fn handler_after_interrupt(count: usize, newest: bool) -> Sample {
    let system = System::start();
    // AMD's runtime cannot make a queue once signals have all the driver's events.
    let (queue, signals) = (Queue::new(system.gpu), Signal::many(count, 1));
    // This thread sleeps, which leaves the cores to the handlers and the simulator.
    let (sender, calls) = mpsc::channel();
    for signal in &signals {
        let (handle, sender) = (**signal, sender.clone());
        signal.on(HSA_SIGNAL_CONDITION_EQ, 0, move |_| {
            // SAFETY: a signal lasts as long as it has a handler.
            unsafe { hsa_signal_store_relaxed(handle, 1) };
            sender.send(()).is_ok()
        });
    }
    let mut chosen = places(1, count, count).map(|it| if newest { count - 1 } else { it });
    let mut round_trip = || {
        let signal = &signals[chosen.next().unwrap()];
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal));
        calls.recv().unwrap();
    };
    round_trip();
    repeated(4, round_trip)
}
