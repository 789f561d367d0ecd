//! Processes that want the same VRAM, and processes that are killed.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::super::sharing::{Line, two_processes};
use super::conditions::*;
use super::workload::*;

/// What the two processes compete for.
const ROOM: usize = 512 * MIB;

/// Allocates seeded sizes and marks each, until the driver refuses even a small one.
unsafe fn grab(system: &System, seed: u32) -> Vec<Buffer> {
    let pool = system.gpu.pool(COARSE);
    let sizes = random(seed.into()).map(|it| (1 + it as usize % 8) * 2 * MIB);
    let mut buffers = Vec::from_iter(sizes.map_while(|size| try_allocate(pool, size)));
    buffers.extend(std::iter::from_fn(|| try_allocate(pool, 2 * MIB)));
    for buffer in &buffers {
        hsa_amd_memory_fill(buffer.at(buffer.size - 4), seed, 1).check();
    }
    buffers
}

/// Both take what they can at once, and then each in turn takes what the other gives up.
unsafe fn compete(system: &System, line: &mut Line, side: u32) {
    assert_round_trip(system, 1, 100);
    hsa_amd_memory_fill(system.vram(4).address, 0, 1).check();
    line.meet();
    let _rest = (side == 0).then(|| leave_vram(system, ROOM));
    line.meet();
    let size = |buffers: &[Buffer]| buffers.iter().map(|it| it.size).sum::<usize>();
    for round in 0..2 {
        let seed = 1 + 2 * round + side;
        let mut buffers = grab(system, seed);
        let total = size(&buffers) + line.exchange(size(&buffers));
        assert!(total.abs_diff(ROOM) <= ROOM / 8, "{total} bytes fit");
        for buffer in &buffers {
            let mut word = 0u32;
            hsa_memory_copy((&raw mut word).cast(), buffer.at(buffer.size - 4), 4).check();
            assert_eq!(word, seed);
        }
        if round == side {
            buffers.clear();
        } else {
            // The other runtime may keep some for a while, and one block for good.
            eventually(|| {
                buffers.extend(grab(system, seed));
                size(&buffers) + 4 * MIB >= total
            });
        }
        line.meet();
        buffers.clear();
        eventually(|| system.gpu.available_memory() >= ROOM - ROOM / 8);
        line.meet();
    }
}

/// A process that has been forked before its parent's runtime started, and waits to be told to work.
struct Worker {
    pid: libc::pid_t,
    line: UnixStream,
}

/// It calls its argument on reaching the stage in which it is to be killed.
type Work = unsafe fn(&dyn Fn());

impl Worker {
    unsafe fn new(work: Work) -> Self {
        let (line, far) = UnixStream::pair().unwrap();
        let pid = libc::fork();
        if pid == 0 {
            (&far).read_exact(&mut [0]).unwrap();
            work(&|| (&far).write_all(&[0]).unwrap());
            libc::exit(0);
        }
        Self { pid, line }
    }

    fn run_to_its_stage(&mut self) {
        self.line.write_all(&[0]).unwrap();
        self.line.read_exact(&mut [0]).expect("a process failed");
    }
}

/// Kills processes at seeded times in a stage, which is timed first if it has an end.
/// Each must get as far on what the last has left, and all of its VRAM must come back.
unsafe fn assert_kills_leave_nothing(work: Work, has_an_end: bool) {
    library();
    let victims = Vec::from_iter((0..quick_or_long(3, 30)).map(|_| Worker::new(work)));
    let mut spared = has_an_end.then(|| Worker::new(work));
    let mut survivor = Worker::new(|reached| {
        drop(holding_everything());
        reached()
    });
    let system = System::start();
    let free = || system.gpu.available_memory();
    // An earlier case's process may still be giving its memory back.
    let mut before = 0;
    while std::mem::replace(&mut before, free()) != before {
        std::thread::sleep(Duration::from_millis(300));
    }
    let length = spared.as_mut().map_or(Duration::from_millis(200), |it| {
        it.run_to_its_stage();
        let start = Instant::now();
        assert_succeeds(it.pid);
        start.elapsed()
    });
    let count = victims.len() as f64;
    for ((index, mut victim), number) in victims.into_iter().enumerate().zip(random(1)) {
        victim.run_to_its_stage();
        let share = (index as f64 + (number % 1000) as f64 / 1000.0) / count;
        std::thread::sleep(length.mul_f64(share));
        libc::kill(victim.pid, libc::SIGKILL);
        let mut status = 0;
        libc::waitpid(victim.pid, &mut status, 0);
        assert!(status == libc::SIGKILL || (has_an_end && status == 0));
        eventually(|| free() >= before);
    }
    survivor.run_to_its_stage();
    assert_succeeds(survivor.pid);
}

/// A runtime that has computed and copied, and has a queue, code and memory of each kind.
unsafe fn holding_everything() -> ((Queue, Program, [Buffer; 2]), System) {
    let system = System::start();
    let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
    assert_computes(&system, &queue, &program);
    assert_round_trip(&system, 1, 5000);
    let buffers = [system.vram(32 * MIB), system.host(MIB)];
    ((queue, program, buffers), system)
}

cases!(
    #[simulates("--gpu gfx942 --vram 1024")]
    fn two_compete_for_vram() {
        two_processes(
            |system, line| compete(system, line, 0),
            |system, line| compete(system, line, 1),
        );
    }

    fn one_is_killed_as_it_starts() {
        let work: Work = |reached| {
            reached();
            let _held = holding_everything();
            exit(0)
        };
        assert_kills_leave_nothing(work, true);
    }

    fn one_is_killed_as_it_allocates() {
        let work: Work = |reached| {
            let (_held, system) = &holding_everything();
            reached();
            in_threads(2, |thread| {
                for number in random(thread as u64) {
                    let size = 1 + number as usize % (8 * MIB);
                    drop((system.vram(size), system.host(size / 8 + 1)));
                }
            });
        };
        assert_kills_leave_nothing(work, false);
    }

    fn one_is_killed_as_its_kernels_run() {
        let work: Work = |reached| {
            let (_held, system) = &holding_everything();
            let arrays = system.vram(BOTH_ARRAYS);
            hsa_amd_memory_fill(arrays.address, 0, BOTH_ARRAYS / 4).check();
            while_adding(system, system.gpu, arrays.address, |_| {
                reached();
                libc::pause();
            });
        };
        assert_kills_leave_nothing(work, false);
    }

    fn one_is_killed_as_it_copies() {
        let work: Work = |reached| {
            let ((_, _, [vram, host]), system) = &holding_everything();
            let (near, far) = ((host.address, system.cpu), (vram.address, system.gpu));
            let (gate, held) = (Signal::new(1), Signal::new(1));
            start_copy(near, far, MIB, &[*gate], &held);
            reached();
            loop {
                copy(far, near, MIB);
            }
        };
        assert_kills_leave_nothing(work, false);
    }

    fn one_is_killed_as_it_exits() {
        let work: Work = |reached| {
            let _held = holding_everything();
            reached();
        };
        assert_kills_leave_nothing(work, true);
    }
);
