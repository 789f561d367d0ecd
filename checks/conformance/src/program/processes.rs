//! Steps that start threads and children.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::{prctl::set_pdeathsig, signal::SIGKILL};
use rocrtst::*;

use super::actor::Actor;
use super::block::Block;

/// Ends the process without running anything that it may have inherited.
pub fn end(status: i32) -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(status) }
}

/// A core file of gigabytes would fill the disk, and an orphan would run on after an interrupt.
pub fn die_quietly_with_parent() {
    setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
    set_pdeathsig(SIGKILL).unwrap();
}

pub fn in_child(work: impl FnOnce()) {
    // SAFETY: a child that is forked beside other threads only reads memory and calls `malloc`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        die_quietly_with_parent();
        work();
        end(0);
    }
    let mut status = 0;
    // SAFETY: `status` is valid for the call.
    assert!(child > 0 && unsafe { libc::waitpid(child, &mut status, 0) } == child);
    assert!(
        status == 0,
        "the forked child ended with {}",
        ExitStatus::from_raw(status)
    );
}

/// Threads take steps of their own, and leave their memory for this one to check and free.
pub fn threads(actor: &mut Actor) {
    let (plan, system, company) = (actor.plan, actor.system, actor.rng.usize(2..=5));
    let (seed, steps) = (actor.rng.u64(..), actor.rng.usize(5..25));
    let name = format!("{}.{}", actor.voice.name, actor.voice.steps);
    let left = in_threads(company, |index| {
        let rng = fastrand::Rng::with_seed(seed ^ index as u64);
        let mut thread = Actor {
            company,
            ..Actor::new(plan, system, format!("{name}.thread{index}"), rng)
        };
        thread.live(steps);
        thread.blocks
    });
    left.into_iter()
        .flatten()
        .for_each(|block| block.check_all());
}

/// A child reads the pinned host memory that it inherits.
pub fn fork(actor: &mut Actor) {
    let size = actor.block_size(None);
    let mut block = actor.new_block(None, size);
    block.admit(actor.system, actor.gpu());
    actor.soil(&mut block);
    actor.keep(block);
    in_child(|| {
        actor
            .blocks
            .iter()
            .filter(|it| it.home.is_none())
            .for_each(Block::check_all)
    });
}

/// A library takes a reference to the runtime, and gives it back.
pub fn init_again(actor: &mut Actor) {
    assert_eq!(System::start().gpus, actor.system.gpus);
}
