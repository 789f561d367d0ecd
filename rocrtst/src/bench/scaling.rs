//! Operations beside many live objects of their kind.

use std::sync::atomic::{AtomicI64, Ordering};

use rocrtst::*;

use crate::measure::{Sample, repeated};

/// Replaces a random one of `count` objects, which `make` makes.
fn replacing<T>(count: usize, make: impl Fn(&System) -> T) -> Sample {
    let system = System::start();
    let mut live: Vec<_> = (0..count).map(|_| make(&system)).collect();
    let mut places = random(1).map(|it| it as usize % count);
    repeated(10, || {
        places.next().map(|place| live[place] = make(&system))
    })
}

pub fn allocations(count: usize) -> Sample {
    let pool = std::cell::OnceCell::new();
    replacing(count, |system| {
        pool.get_or_init(|| system.gpu.pool(COARSE))
            .allocate(4 * KIB)
    })
}

pub fn signals(count: usize) -> Sample {
    replacing(count, |_| Signal::new(1))
}

pub fn executables(count: usize) -> Sample {
    let image = std::cell::OnceCell::new();
    replacing(count, |system| {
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

/// Registers a handler, has the host or the GPU satisfy its condition, and waits until it has run.
pub fn handler(pending: usize, by_gpu: bool) -> Sample {
    static CALLS: AtomicI64 = AtomicI64::new(0);
    let system = System::start();
    let (signal, others, queue) = (
        Signal::new(0),
        Signal::many(pending, 1),
        by_gpu.then(|| Queue::new(system.gpu)),
    );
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
        match &queue {
            Some(queue) => queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &signal)),
            None => signal.store(round),
        }
        while CALLS.load(Ordering::Acquire) != round {
            std::thread::yield_now();
        }
    };
    // The runtime may still be taking the others in.
    round_trip();
    repeated(4, round_trip)
}
