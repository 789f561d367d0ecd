//! Steps that use most or all of a small VRAM.

use fastrand::Rng;
use rocrtst::*;

use super::actor::{Actor, amount};
use crate::journal;

/// Bounds the time that a mix of small sizes takes.
const MOST_ALLOCATIONS: usize = 20_000;
/// For what a runtime may keep: scratch, code, and the rest of partly used blocks.
const RUNTIME_SHARE: usize = 300 * MIB;

/// Allocates until the first refusal. How many fit may differ, so the sizes come from dice of their own.
fn fill(actor: &mut Actor, gpu: usize, vram: usize, buffers: &mut Vec<Buffer>) {
    // The last one is small beside the whole, so that one more or less decides nothing.
    let most = actor.amount(512 * KIB..=vram / 128);
    let least = actor.pick(&[1, most / 64, most / 2, most]);
    actor.note(format!("fill GPU {gpu} with sizes from {least} to {most}"));
    let (pool, mut sizes) = (actor.system.gpus[gpu].pool(COARSE), actor.rng.fork());
    let refusal = (0..MOST_ALLOCATIONS).find_map(|_| {
        let (size, mut address) = (amount(&mut sizes, least..=most), null_mut());
        // SAFETY: `address` is valid for the call.
        let status = unsafe { hsa_amd_memory_pool_allocate(pool, size, 0, &mut address) };
        if status != HSA_STATUS_SUCCESS {
            return Some(status);
        }
        buffers.push(Buffer::adopt(address, size));
        None
    });
    refusal.inspect(|status| status.is(HSA_STATUS_ERROR_OUT_OF_RESOURCES));
    let fitted = actor.held(Some(gpu)) + buffers.iter().map(|it| it.size).sum::<usize>();
    journal::write(
        &actor.voice.name,
        journal::FITTED,
        format!("{fitted} bytes fit"),
    );
    buffers.sort_by_key(|it| it.address);
    assert!(
        buffers.is_sorted_by(|low, high| low.at(low.size) <= high.address),
        "allocations overlap"
    );
}

pub fn brim(actor: &mut Actor) {
    let Some(vram) = actor.plan.machine.tight_vram else {
        return;
    };
    let gpu = actor.gpu();
    // The second fill finds whatever the first has left in caches.
    for _ in 0..2 {
        let mut buffers = Vec::new();
        fill(actor, gpu, vram, &mut buffers);
        actor.rng.fork().shuffle(&mut buffers);
    }
}

/// Threads allocate and free, and never hold more than fits.
pub fn churn(actor: &mut Actor) {
    let Some(vram) = actor.plan.machine.tight_vram else {
        return;
    };
    let (gpu, threads, seed) = (actor.gpu(), actor.rng.usize(1..=6), actor.rng.u64(..));
    let share = (vram - RUNTIME_SHARE).saturating_sub(actor.held(Some(gpu))) / threads;
    let most = actor.amount(share / 16..=share);
    actor.note(format!(
        "{threads} threads hold {share} bytes each, in blocks of up to {most}"
    ));
    let pool = actor.system.gpus[gpu].pool(COARSE);
    in_threads(threads, |thread| {
        let (mut rng, mut held) = (Rng::with_seed(seed ^ thread as u64), Vec::<Buffer>::new());
        let cost = |size: usize| size.next_multiple_of(2 * MIB);
        for _ in 0..60 {
            let size = rng.usize(most / 4..=most);
            while !held.is_empty()
                && held.iter().map(|it| cost(it.size)).sum::<usize>() + cost(size) > share
            {
                held.swap_remove(rng.usize(..held.len()));
            }
            held.push(pool.allocate(size));
        }
    });
}
