//! The process that the tests of `rocr ps` look at. It takes a step for each line of its input.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rocrtst::*;

fn reach(step: &str) {
    println!("{step} {}", std::process::id());
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

fn main() {
    let system = System::start();
    reach("started");

    let [running, held] = [(); 2].map(|()| Queue::new(system.gpu));
    let mut program = Program::empty(system.gpu);
    program.load(object("preempted", system.gpu)).check();
    let program = program.frozen();
    let (out, control) = (system.vram(6 * MIB), system.host_with(&[0; 8]));
    let kernel = program.kernel("relay");
    let arguments = kernel.arguments(&system, &[out.argument(), control.argument(), 1]);
    let [done, passed] = [2, 1].map(Signal::new);
    (0..2).for_each(|_| running.submit(kernel.packet(256, &arguments, &done)));
    held.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*done], &passed));
    std::thread::scope(|scope| {
        scope.spawn(|| done.wait_for(0, HSA_WAIT_STATE_BLOCKED));
        // As HIP does, it spins in a loop of waits that time out.
        let (equal, active) = (HSA_SIGNAL_CONDITION_EQ, HSA_WAIT_STATE_ACTIVE);
        scope.spawn(move || while passed.wait_once(equal, 0, 100_000_000, active) != 0 {});
        reach("stuck");
        // SAFETY: it is the word that the kernel waits on.
        unsafe { AtomicU32::from_ptr(control.at(0).cast()) }.store(1, SeqCst);
    });
    reach("finished");
}
