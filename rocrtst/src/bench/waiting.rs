//! How late waits end. Each function runs in a process of its own.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use rocrtst::*;
use zerocopy::{FromZeros, IntoBytes};

use crate::measure::{Sample, delays};

/// Long enough for a blocked wait to have gone to sleep.
const SETTLE: Duration = Duration::from_millis(1);

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Keeps the calling thread, and those that it starts, on the first or last of `cpus`.
fn pin(cpus: &CpuSet, last: bool) {
    let mut allowed = (0..CpuSet::count()).filter(|cpu| cpus.is_set(*cpu).unwrap());
    let chosen = if last {
        allowed.next_back()
    } else {
        allowed.next()
    };
    let mut one = CpuSet::new();
    one.set(chosen.unwrap()).unwrap();
    sched_setaffinity(THIS_THREAD, &one).unwrap();
}

/// What a launch and a wait take beyond the kernel's own time. `prepare` runs after a first launch.
fn launches(microseconds: u64, state: hsa_wait_state_t, prepare: impl FnOnce()) -> Sample {
    let system = System::start();
    let mut program = Program::empty(system.gpu);
    program.load(object("timed", system.gpu)).check();
    let (program, queue, done) = (program.frozen(), Queue::new(system.gpu), Signal::new(1));
    let kernel = program.kernel("last_for");
    let arguments = kernel.arguments(&system, &[microseconds]);
    let launch = || {
        done.store(1);
        let start = Instant::now();
        queue.submit(kernel.packet(1, &arguments, &done));
        done.wait_for(0, state);
        start.elapsed() - Duration::from_micros(microseconds)
    };
    launch();
    prepare();
    delays(launch)
}

pub fn kernel(microseconds: u64, state: hsa_wait_state_t) -> Sample {
    launches(microseconds, state, || {})
}

/// The simulator's threads have another core.
pub fn shared_core(state: hsa_wait_state_t) -> Sample {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let cpus = sched_getaffinity(THIS_THREAD).unwrap();
    pin(&cpus, true);
    let sample = launches(100, state, || {
        pin(&cpus, false);
        std::thread::spawn(|| {
            while !IS_OVER.load(Relaxed) {
                std::hint::black_box(())
            }
        });
    });
    IS_OVER.store(true, Relaxed);
    sample
}

/// Each of 256 threads sleeps on a signal of its own, and one at a time is woken.
pub fn among_sleepers(by_gpu: bool) -> Sample {
    let system = System::start();
    let (queue, signals) = (Queue::new(system.gpu), Signal::many(256, 1));
    let (sender, woken) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for signal in &signals {
            let sender = &sender;
            scope.spawn(move || {
                loop {
                    let value = signal.wait_once(
                        HSA_SIGNAL_CONDITION_LT,
                        1,
                        FOREVER,
                        HSA_WAIT_STATE_BLOCKED,
                    );
                    let now = Instant::now();
                    if value < 0 {
                        return;
                    } else if value == 0 {
                        signal.store(1);
                        sender.send(now).unwrap();
                    }
                }
            });
        }
        pause();
        pause();
        let mut chosen = random(1).map(|it| &signals[it as usize % signals.len()]);
        let sample = delays(|| {
            std::thread::sleep(SETTLE);
            let (signal, start) = (chosen.next().unwrap(), Instant::now());
            match by_gpu {
                true => queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], signal)),
                false => signal.store(0),
            }
            woken.recv().unwrap() - start
        });
        signals.iter().for_each(|signal| signal.store(-1));
        sample
    })
}

/// A child stores the time in a shared signal, and its parent waits for that.
pub fn across_processes(state: hsa_wait_state_t) -> Sample {
    let (epoch, (mut handles, mut sender)) = (Instant::now(), std::io::pipe().unwrap());
    // SAFETY: the process has one thread, and the child ends without returning.
    let child = unsafe { libc::fork() };
    let _system = System::start();
    if child == 0 {
        let signal = Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC);
        // SAFETY: `out` passes a valid pointer.
        let handle = out(|it| unsafe { hsa_amd_ipc_signal_create(*signal, it) });
        sender.write_all(handle.handle.as_bytes()).unwrap();
        // The parent answers each time with 0, and ends with -1.
        while signal.load() >= 0 {
            std::thread::sleep(3 * SETTLE);
            // SAFETY: the signal is alive.
            unsafe { hsa_signal_cas_screlease(*signal, 0, epoch.elapsed().as_nanos() as i64) };
        }
        // SAFETY: the call has no preconditions.
        unsafe { libc::_exit(0) };
    }
    let mut handle = hsa_amd_ipc_signal_t::new_zeroed();
    handles.read_exact(handle.handle.as_mut_bytes()).unwrap();
    // SAFETY: both pointers are valid.
    let signal = Signal::adopt(out(|it| unsafe { hsa_amd_ipc_signal_attach(&handle, it) }));
    let sample = delays(|| {
        signal.store(0);
        loop {
            let stored = signal.wait_once(HSA_SIGNAL_CONDITION_NE, 0, FOREVER, state);
            if stored != 0 {
                return epoch.elapsed() - Duration::from_nanos(stored as u64);
            }
        }
    });
    signal.store(-1);
    // SAFETY: the status is not asked for.
    unsafe { libc::waitpid(child, null_mut(), 0) };
    sample
}
