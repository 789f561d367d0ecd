//! Steps that move bytes.

use std::ops::Range;

use rocrtst::*;

use super::actor::Actor;
use super::block::{Block, Origin};
use super::contents::Pattern;

/// A copy between two blocks.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub to: usize,
    pub from: usize,
    pub length: usize,
}

impl Move {
    pub fn model(self, target: &mut Block, source: &Block) {
        target
            .contents
            .copy(self.to, &source.contents, self.from, self.length);
    }

    pub fn window(self) -> Range<usize> {
        self.to..self.to + self.length
    }
}

impl Actor<'_> {
    /// Few are long, since the simulator may have to interpret a kernel for each byte.
    fn length(&mut self, size: usize) -> usize {
        let longest = if self.plan.machine.has_sdma() && self.one_in(16) {
            40 * MIB
        } else {
            5 * MIB
        };
        if size <= longest && self.one_in(4) {
            size
        } else {
            self.size(size.min(longest))
        }
    }

    pub fn window(&mut self, block: &Block) -> Range<usize> {
        let length = self.length(block.size);
        let start = self.offset(block.size, length);
        self.note(format!("{length} bytes at {start} of {block}"));
        start..start + length
    }

    fn a_move(&mut self, target: &Block, source: &Block) -> Move {
        let length = self.length(target.size.min(source.size));
        let chosen = Move {
            to: self.offset(target.size, length),
            from: self.offset(source.size, length),
            length,
        };
        self.note(format!("{chosen:?} to {target} from {source}"));
        chosen
    }

    /// Gives the access that an asynchronous copy needs, and returns the agents to name in it.
    pub fn route(&mut self, target: &mut Block, source: &mut Block) -> Option<[hsa_agent_t; 2]> {
        let system = self.system;
        let mut ends = [target.home, source.home];
        // A CPU cannot use the address that locking gives.
        let is_locked = |block: &Block| matches!(block.origin, Origin::Locked { .. });
        if ends == [None; 2] && (is_locked(target) || is_locked(source) || self.rng.bool()) {
            ends[self.rng.usize(..2)] = Some(self.gpu());
        }
        let mut gpus = ends.into_iter().flatten();
        let reachable = gpus.all(|gpu| target.admit(system, gpu) && source.admit(system, gpu));
        self.note(format!("agents {ends:?} have access: {reachable}"));
        reachable.then(|| ends.map(|end| end.map_or(system.cpu, |gpu| system.gpus[gpu])))
    }
}

pub fn write(actor: &mut Actor) {
    let mut block = actor.take();
    let window = actor.window(&block);
    block.write(window.clone(), Pattern::noise(actor.rng.u32(..)));
    block.check(window);
    actor.keep(block);
}

pub fn fill(actor: &mut Actor) {
    let mut block = actor.take();
    let (window, value) = (actor.window(&block), actor.rng.u32(..));
    let window = window.start & !3..window.end & !3;
    // Stock's fill of memory that no GPU can reach repeats one byte, and it refuses locked memory.
    if block.is_one_piece() && !matches!(block.origin, Origin::Locked { .. }) {
        block.admit(actor.system, block.home.unwrap_or(actor.gpu()));
        // SAFETY: the window is inside the block.
        unsafe { hsa_amd_memory_fill(block.at(window.start), value, window.len() / 4) }.check();
        block.contents.set(window.clone(), Pattern::word(value));
        block.check(window);
    }
    actor.keep(block);
}

pub fn copy(actor: &mut Actor) {
    let (mut target, mut source) = (actor.take(), actor.take());
    let mut chosen = actor.a_move(&target, &source);
    if !(target.is_one_piece() && source.is_one_piece()) {
        chosen.length = 0;
    }
    // Stock leaves it to the program to give a GPU access to the host's pools.
    match (target.home, source.home) {
        (Some(gpu), None) => assert!(source.admit(actor.system, gpu)),
        (None, Some(gpu)) => assert!(target.admit(actor.system, gpu)),
        _ => {}
    }
    // SAFETY: the move is inside both blocks.
    unsafe {
        hsa_memory_copy(
            target.for_host(chosen.to),
            source.for_host(chosen.from),
            chosen.length,
        )
    }
    .check();
    chosen.model(&mut target, &source);
    target.check(chosen.window());
    actor.keep(target);
    actor.keep(source);
}

/// Asynchronous copies from block to block, each of which waits for those before it.
pub fn chain(actor: &mut Actor) {
    let mut blocks: Vec<_> = (0..actor.rng.usize(2..=5)).map(|_| actor.take()).collect();
    let mut links = Vec::new();
    for index in 1..blocks.len() {
        let [source, target] = blocks.get_disjoint_mut([index - 1, index]).unwrap();
        if let Some(agents) = actor.route(target, source) {
            let chosen = actor.a_move(target, source);
            source.write(
                chosen.from..chosen.from + chosen.length.div_ceil(2),
                Pattern::noise(actor.rng.u32(..)),
            );
            links.push((index, agents, chosen));
        }
    }
    let mut signals = vec![Signal::new(actor.pick(&[0, 1, 1 << 32]))];
    for &(index, [to, from], chosen) in &links {
        let [source, target] = blocks.get_disjoint_mut([index - 1, index]).unwrap();
        let (to, from, done) = (
            (target.at(chosen.to), to),
            (source.at(chosen.from), from),
            Signal::new(1),
        );
        let after = handles(&signals[actor.rng.usize(..signals.len())..]);
        // SAFETY: the move is inside both blocks, which are held until the wait below.
        unsafe { start_copy(to, from, chosen.length, &after, &done) };
        chosen.model(target, source);
        signals.push(done);
    }
    signals[0].store(0);
    signals.iter().rev().for_each(|signal| actor.wait(signal));
    links
        .iter()
        .for_each(|(index, _, chosen)| blocks[*index].check(chosen.window()));
    blocks.into_iter().for_each(|block| actor.keep(block));
}

/// A box inside a block with rows and slices of its own.
struct Layout {
    pitch: usize,
    slice: usize,
    corner: [usize; 3],
}

impl Layout {
    fn around(actor: &mut Actor, [width, height, _]: [usize; 3]) -> Self {
        let corner = [
            actor.rng.usize(..40),
            actor.rng.usize(..3),
            actor.rng.usize(..2),
        ];
        let pitch =
            (corner[0] + width + actor.rng.usize(..64)).next_multiple_of(actor.pick(&[4, 16, 256]));
        Self {
            pitch,
            slice: pitch * (corner[1] + height + actor.rng.usize(..3)),
            corner,
        }
    }

    fn row(&self, y: usize, z: usize) -> usize {
        self.corner[0] + (self.corner[1] + y) * self.pitch + (self.corner[2] + z) * self.slice
    }

    fn block(&self, actor: &mut Actor, home: Option<usize>, depth: usize) -> Block {
        let mut block = actor.new_block(home, self.slice * (self.corner[2] + depth));
        block.write(0..block.size, Pattern::noise(actor.rng.u32(..)));
        block
    }

    fn pointer(&self, block: &Block) -> hsa_pitched_ptr_t {
        hsa_pitched_ptr_t {
            base: block.at(0),
            pitch: self.pitch,
            slice: self.slice,
        }
    }
}

pub fn rectangle(actor: &mut Actor) {
    let extent = [
        actor.size(20_000),
        actor.amount(1..=24),
        actor.amount(1..=3),
    ];
    let (to, from, gpu) = (
        Layout::around(actor, extent),
        Layout::around(actor, extent),
        actor.gpu(),
    );
    let (direction, homes) = actor.pick(&[
        (hsaHostToDevice, [Some(gpu), None]),
        (hsaDeviceToHost, [None, Some(gpu)]),
        (hsaDeviceToDevice, [Some(gpu); 2]),
    ]);
    let (mut target, mut source) = (
        to.block(actor, homes[0], extent[2]),
        from.block(actor, homes[1], extent[2]),
    );
    assert!(target.admit(actor.system, gpu) && source.admit(actor.system, gpu));
    let (dimensions, done) = (
        |[x, y, z]: [usize; 3]| hsa_dim3_t {
            x: x as u32,
            y: y as u32,
            z: z as u32,
        },
        Signal::new(1),
    );
    // SAFETY: each block holds its layout, and outlives the wait below.
    let status = unsafe {
        hsa_amd_memory_async_copy_rect(
            &to.pointer(&target),
            &dimensions(to.corner),
            &from.pointer(&source),
            &dimensions(from.corner),
            &dimensions(extent),
            actor.system.gpus[gpu],
            direction,
            0,
            null(),
            *done,
        )
    };
    actor.note(format!("{extent:?} {direction:?}: {status:?}"));
    if status == HSA_STATUS_SUCCESS {
        actor.wait(&done);
        for (y, z) in (0..extent[2]).flat_map(|z| (0..extent[1]).map(move |y| (y, z))) {
            Move {
                to: to.row(y, z),
                from: from.row(y, z),
                length: extent[0],
            }
            .model(&mut target, &source);
        }
    }
    target.check(0..target.size);
}
