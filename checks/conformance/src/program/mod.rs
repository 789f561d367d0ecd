//! The program of a seed. It draws each step as it goes, from nothing but the seed and its own model,
//! and panics where the runtime departs from that model.

mod actor;
mod allocation;
mod block;
mod contents;
mod copies;
mod gates;
mod kernels;
mod pressure;
mod processes;
mod sharing;
mod signals;

use fastrand::Rng;
use rocrtst::*;

use crate::journal;
use crate::machine::Machine;
use actor::{Actor, Voice};

/// What a step needs of the actor that takes it.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    /// No other thread or process of the program is running.
    Solitude,
}

struct Step {
    name: &'static str,
    weight: usize,
    needs: Needs,
    take: fn(&mut Actor),
}

macro_rules! steps {
    ($($area:ident::$name:ident, $weight:literal, $needs:ident;)*) => {
        &[$(Step { name: stringify!($name), weight: $weight, needs: Needs::$needs, take: $area::$name }),*]
    };
}

const STEPS: &[Step] = steps! {
    allocation::allocate, 10, Nothing;
    allocation::free, 6, Nothing;
    allocation::reuse, 4, Nothing;
    allocation::protect, 2, Nothing;
    allocation::idle, 1, Nothing;
    allocation::lock, 3, Nothing;
    allocation::map, 3, Nothing;
    copies::write, 6, Nothing;
    copies::fill, 4, Nothing;
    copies::copy, 6, Nothing;
    copies::chain, 6, Nothing;
    copies::rectangle, 3, Nothing;
    kernels::compute, 4, Nothing;
    kernels::scratch, 2, Nothing;
    kernels::queue, 2, Nothing;
    kernels::reload, 3, Nothing;
    kernels::crowd, 1, Nothing;
    gates::gated_copies, 2, Nothing;
    gates::gated_kernels, 2, Nothing;
    signals::arithmetic, 1, Nothing;
    signals::relay, 2, Nothing;
    signals::timeline, 2, Nothing;
    signals::handlers, 2, Nothing;
    signals::destroy_on_sight, 2, Nothing;
    processes::threads, 2, Solitude;
    processes::fork, 2, Nothing;
    processes::init_again, 1, Nothing;
    sharing::share, 2, Solitude;
    pressure::brim, 2, Solitude;
    pressure::churn, 2, Solitude;
};

pub fn kinds() -> impl Iterator<Item = &'static str> {
    STEPS.iter().map(|step| step.name)
}

/// What all of a program's actors know.
pub struct Plan {
    seed: u32,
    machine: Machine,
    steps: Vec<&'static Step>,
    /// Stock crashes when VRAM runs out after a queue was destroyed, and then nothing can be
    /// compared. So most programs that can fill it make no queue.
    has_queues: bool,
}

pub fn run(seed: u32, machine: Machine, without: &[String], borrower: Option<u64>) {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        processes::end(1)
    }));
    processes::die_quietly_with_parent();
    journal::write("main", journal::LIBRARY, library().path());

    // Leaving kinds out at random lets the others pile up in ways that an even mix never would.
    let mut rng = Rng::with_seed(seed.into());
    let steps = STEPS
        .iter()
        .filter(|step| rng.u8(..3) != 0 && !without.iter().any(|it| it == step.name));
    let steps = steps.collect();
    let has_queues = machine.tight_vram.is_none() || rng.u8(..3) == 0;
    let plan = Plan {
        seed,
        machine,
        steps,
        has_queues,
    };
    match borrower {
        Some(terms) => sharing::borrow(&plan, terms),
        None => lives(&plan, &mut rng),
    }
}

/// Starts the runtime, uses it and shuts it down, a few times over.
fn lives(plan: &Plan, rng: &mut Rng) {
    let (mut voice, count) = (Voice::new("main".into()), rng.usize(1..=3));
    for life in 1..=count {
        // Stock leaves a child with its parent's state, so only here can a child start afresh.
        if rng.u8(..4) == 0 {
            voice.step("fork and start afresh");
            let rng = rng.fork();
            processes::in_child(|| {
                let system = System::start();
                Actor::new(plan, &system, format!("child{life}"), rng).live(15);
            });
        }
        voice.step("init");
        let system = System::start();
        voice.step("work");
        let mut actor = Actor::new(plan, &system, format!("life{life}"), rng.fork());
        // Stock never gives back what is left at shutdown.
        let is_tidy = plan.machine.tight_vram.is_some() || rng.u8(..4) != 0;
        actor.live(rng.usize(30..150) / count);
        if !is_tidy {
            std::mem::forget(std::mem::take(&mut actor.blocks));
        }
        voice.step("release");
        drop(actor);
        if life == count && rng.bool() {
            voice.step("exit without shutting down");
            std::mem::forget(system);
        } else {
            voice.step("shut down");
        }
    }
    voice.end();
}
