//! Steps with queues, executables and kernels.

use rocrtst::*;
use zerocopy::{FromBytes, IntoBytes};

use super::actor::Actor;
use super::block::Block;
use super::contents::Pattern;

/// What `counter` in `basic.c` starts as.
const FIRST_COUNT: u32 = 100;

/// A queue, and kernels to run on it.
pub struct Station {
    pub gpu: usize,
    pub queue: Queue,
    pub program: Program,
    /// The model of the program's global variable.
    counter: u32,
}

/// Two 32-bit kernel arguments.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

/// `y += a * x`, on blocks that the station's GPU can use.
pub struct Axpy {
    x: Block,
    y: Block,
    kernel: Kernel,
    arguments: Buffer,
    factor: u32,
    starts: [Pattern; 2],
}

impl Axpy {
    pub fn new(actor: &mut Actor, station: &Station, most: usize) -> Self {
        let (count, factor) = (actor.amount(1..=most), actor.rng.u32(..));
        let starts = [(); 2].map(|()| Pattern::noise(actor.rng.u32(..)));
        let [x, y] = starts.clone().map(|start| {
            let mut block = actor.operand(station, count * 4);
            block.write(0..count * 4, start);
            block
        });
        let kernel = station.program.kernel("axpy");
        let arguments = [
            y.address as u64,
            x.address as u64,
            pair(factor, count as u32),
        ];
        Self {
            x,
            y,
            kernel,
            arguments: kernel.arguments(actor.system, &arguments),
            factor,
            starts,
        }
    }

    pub fn packet(&self, done: &Signal) -> hsa_kernel_dispatch_packet_t {
        self.kernel
            .packet(self.x.size as u32 / 4, &self.arguments, done)
    }

    #[track_caller]
    pub fn check_after(&mut self, runs: usize) {
        let (size, factor) = (self.x.size, self.factor.wrapping_mul(runs as u32));
        let [x, y] = self.starts.each_ref().map(|start| start.bytes(size));
        let word = |bytes| u32::read_from_bytes(bytes).unwrap();
        let sums = x
            .chunks(4)
            .zip(y.chunks(4))
            .map(|(x, y)| word(x).wrapping_mul(factor).wrapping_add(word(y)));
        expect(&mut self.y, &Vec::from_iter(sums));
    }
}

#[track_caller]
fn expect(block: &mut Block, words: &[u32]) {
    block
        .contents
        .set(0..words.len() * 4, Pattern::of(words.as_bytes()));
    block.check(0..words.len() * 4);
}

impl Actor<'_> {
    fn new_queue(&mut self, gpu: usize) -> Queue {
        let size = 1 << self.rng.u32(6..=13);
        self.note(format!("a queue of {size} on GPU {gpu}"));
        Queue::with(self.system.gpus[gpu], size, HSA_QUEUE_TYPE_MULTI)
    }

    fn new_station(&mut self) -> Station {
        let gpu = self.gpu();
        Station {
            gpu,
            queue: self.new_queue(gpu),
            program: Program::basic(self.system.gpus[gpu]),
            counter: FIRST_COUNT,
        }
    }

    pub fn at_station(&mut self, work: impl FnOnce(&mut Self, &mut Station)) {
        if !self.plan.has_queues {
            return;
        }
        let mut station = match self.stations.len() {
            0 => self.new_station(),
            count => self.stations.swap_remove(self.rng.usize(..count)),
        };
        work(self, &mut station);
        self.stations.push(station);
    }

    fn operand(&mut self, station: &Station, size: usize) -> Block {
        let home = self.rng.bool().then_some(station.gpu);
        let mut block = self.new_block(home, size);
        assert!(block.admit(self.system, station.gpu));
        block
    }

    fn bump(&mut self, station: &mut Station) {
        let (mut result, amount) = (self.operand(station, 8), self.rng.u32(..));
        let arguments = [result.address as u64, amount.into()];
        station
            .queue
            .run(self.system, station.program.kernel("bump"), 1, &arguments);
        station.counter = station.counter.wrapping_add(amount);
        expect(&mut result, &[station.counter, 0]);
    }
}

pub fn compute(actor: &mut Actor) {
    actor.at_station(|actor, station| {
        let (mut axpy, runs) = (Axpy::new(actor, station, 20_000), actor.amount(1..=6));
        let done = Signal::new(runs as i64);
        (0..runs).for_each(|_| station.queue.submit(axpy.packet(&done)));
        actor.wait(&done);
        axpy.check_after(runs);
        actor.bump(station);
    });
}

pub fn scratch(actor: &mut Actor) {
    // Scratch stays with its queue, and may take all the VRAM that others were counting on.
    let is_tight = actor.plan.machine.tight_vram.is_some();
    if is_tight && actor.company > 1 {
        return;
    }
    let names = ["scratch_256", "scratch_4k", "scratch_64k"];
    let names = match (
        actor.plan.machine.rations_scratch(),
        is_tight || actor.company > 1,
    ) {
        (false, _) => &names[..1],
        (true, true) => &names[..2],
        (true, false) => &names[..],
    };
    actor.at_station(|actor, station| {
        let mut result = actor.operand(station, 4 * KIB);
        for _ in 0..actor.rng.usize(1..=3) {
            let (name, count) = (actor.pick(names), actor.amount(1..=KIB) as u32);
            actor.note(format!("{name} on {count} work-items"));
            result.write(0..result.size, Pattern::word(0));
            // An odd step makes the kernel's 16 places differ.
            let arguments = [result.address as u64, actor.rng.u64(..5000) | 1];
            station.queue.run(
                actor.system,
                station.program.kernel(name),
                count,
                &arguments,
            );
            let total = |id| (0..16).map(|i| (i + 1) * (id * 16 + i)).sum();
            expect(&mut result, &Vec::from_iter((0..count).map(total)));
        }
    });
    if is_tight {
        actor.stations.pop();
    }
}

pub fn queue(actor: &mut Actor) {
    if actor.plan.has_queues && actor.stations.len() < 3 && actor.rng.bool() {
        let station = actor.new_station();
        actor.stations.push(station);
    }
    actor.at_station(|actor, station| {
        station.queue = actor.new_queue(station.gpu);
        actor.bump(station);
    });
}

/// Unloads code whose variables have changed, and loads it again.
pub fn reload(actor: &mut Actor) {
    actor.at_station(|actor, station| {
        let gpu = station.program.gpu;
        for _ in 0..actor.rng.usize(1..4) {
            actor.bump(station);
            if actor.rng.bool() {
                station.program = Program::empty(gpu);
            }
            (station.program, station.counter) = (Program::basic(gpu), FIRST_COUNT);
        }
        actor.bump(station);
    });
}

/// Several threads submit to one queue.
pub fn crowd(actor: &mut Actor) {
    actor.at_station(|actor, station| {
        let (threads, each) = (actor.rng.usize(2..=4), actor.amount(1..=100));
        let (mut axpy, done) = (
            Axpy::new(actor, station, 64),
            Signal::new((threads * each) as i64),
        );
        actor.note(format!("{threads} threads submit {each} kernels each"));
        let queue = &station.queue;
        in_threads(threads, |_| {
            (0..each).for_each(|_| queue.submit(axpy.packet(&done)));
            done.wait();
        });
        axpy.check_after(threads * each);
    });
}
