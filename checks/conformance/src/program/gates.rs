//! Steps that queue much work behind a dependency which is met only afterwards.

use rocrtst::*;

use super::actor::Actor;
use super::contents::Pattern;
use super::copies::Move;
use super::kernels::Axpy;

/// Stock blocks its caller once its ring is full. These leave room for other threads' copies.
const ENGINE_COPIES: usize = 30_000;
const KERNEL_COPIES: usize = 24;

/// Calls that do not wait for a GPU under stock, and so must return while a gate is shut.
fn meanwhile(actor: &mut Actor, gpu: usize) {
    for _ in 0..actor.rng.usize(..4) {
        let size = actor.block_size(Some(gpu));
        actor.note(format!("meanwhile, allocate and free {size} bytes"));
        drop((
            actor.system.gpus[gpu].pool(COARSE).allocate(size),
            actor.system.host(size.min(8 * MIB)),
        ));
    }
}

pub fn gated_copies(actor: &mut Actor) {
    let gpu = actor.gpu();
    let homes = actor.pick(&[[Some(gpu), None], [None, Some(gpu)], [Some(gpu); 2]]);
    let by_engine = actor.plan.machine.has_sdma() && homes[0] != homes[1];
    // Two threads with shut gates could fill one small ring between them, and then neither would open.
    if !by_engine && actor.company > 1 {
        return;
    }
    let most = if by_engine {
        ENGINE_COPIES / actor.company
    } else {
        KERNEL_COPIES
    };
    let least = actor.pick(&[1, most / 2]);
    let count = actor.amount(least..=most);
    let length = actor.size((4 * MIB / count).min(256 * KIB));
    let [mut target, mut source] = homes.map(|home| actor.new_block(home, count * length));
    source.write(0..source.size, Pattern::noise(actor.rng.u32(..)));
    target.write(0..target.size, Pattern::word(actor.rng.u32(..)));
    let [to, from] = actor.route(&mut target, &mut source).unwrap();
    // Without PCIe atomics, an engine stores its signal's value, so copies cannot share one.
    let sharing = if actor.rng.bool() || actor.plan.machine.desktop {
        1
    } else {
        count
    };
    let (gate, done, all_wait) = (
        Signal::new(1),
        Signal::many(count / sharing, sharing as i64),
        actor.rng.bool(),
    );
    actor.note(format!("{count} copies of {length} bytes behind a gate"));
    for (at, done) in (0..count).map(|index| (index * length, &done[index / sharing])) {
        let after = &[*gate][..usize::from(all_wait || at == 0)];
        // SAFETY: each piece is inside both blocks, which outlive the wait below.
        unsafe {
            start_copy(
                (target.at(at), to),
                (source.at(at), from),
                length,
                after,
                done,
            )
        };
    }
    meanwhile(actor, gpu);
    let left: i64 = done.iter().map(Signal::load).sum();
    assert!(
        left >= if all_wait { count as i64 } else { 1 },
        "a copy passed its gate"
    );
    gate.store(0);
    actor.note("the gate is open");
    done.iter().for_each(|signal| actor.wait(signal));
    let whole = Move {
        to: 0,
        from: 0,
        length: target.size,
    };
    whole.model(&mut target, &source);
    target.check(whole.window());
}

pub fn gated_kernels(actor: &mut Actor) {
    actor.at_station(|actor, station| {
        let count = actor.amount(1..=(station.queue.fields().size as usize - 1).min(2000));
        let mut axpy = Axpy::new(actor, station, 64);
        let (gates, done) = (
            Signal::many(actor.rng.usize(1..=5), 1),
            Signal::new(count as i64 + 1),
        );
        let kind = actor.pick(&[HSA_PACKET_TYPE_BARRIER_AND, HSA_PACKET_TYPE_BARRIER_OR]);
        actor.note(format!(
            "{count} kernels behind {kind:?} of {}",
            gates.len()
        ));
        station.queue.submit(barrier(kind, &handles(&gates), &done));
        (0..count).for_each(|_| station.queue.submit(axpy.packet(&done)));
        let (last, others) = gates.split_last().unwrap();
        if kind == HSA_PACKET_TYPE_BARRIER_AND {
            others.iter().for_each(|gate| gate.store(0));
        }
        meanwhile(actor, station.gpu);
        assert_eq!(done.load(), count as i64 + 1, "a packet passed its gate");
        last.store(0);
        actor.wait(&done);
        axpy.check_after(count);
    });
}
