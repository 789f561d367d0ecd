//! Seeded series of calls on a few objects, which meet in orders that nobody would write down.

use crate::events::{destroy, reset, set};
use crate::*;
use fastrand::Rng;
use rocr_uapi::kfd::*;

const SEED: u64 = 1;
const STEPS: usize = 600;

pub fn memory_walk() {
    let (kfd, mut rng) = (&Kfd::new(), Rng::with_seed(SEED));
    let (start, mut buffers) = (pages(32 * PAGE), Vec::<Buffer>::new());
    for _ in 0..STEPS {
        let (step, gpu) = (rng.u8(..8), rng.usize(..2));
        if step == 0 || buffers.len() < 4 {
            let (page, count) = (rng.u64(..28), rng.u64(1..4));
            let flags = [GTT, VRAM, USERPTR][rng.usize(..3)];
            let made = kfd.allocate_at(gpu, start + page * PAGE, count * PAGE, flags);
            let call = format!("allocate {count} at {page} on {gpu}, {flags:?}");
            print(&call, made.map(|it| it.handle as u32));
            buffers.extend(made);
            continue;
        }
        let place = rng.usize(..buffers.len());
        let (name, outcome) = match step {
            1..=3 => ("map", kfd.map(buffers[place], gpu)),
            4..=6 => ("unmap", kfd.unmap(buffers[place], gpu)),
            _ => ("free", kfd.free(buffers[place])),
        };
        print(
            &format!("{name} {:x} on {gpu}", buffers[place].handle),
            outcome,
        );
        if name == "free" && outcome.is_ok() {
            buffers.swap_remove(place);
        }
    }
}

pub fn event_walk() {
    let (kfd, mut rng) = (&Kfd::new(), Rng::with_seed(SEED));
    for _ in 0..STEPS {
        let (id, age, auto_reset) = (rng.u32(1..5), rng.u64(..4), rng.u32(..2));
        match rng.u8(..9) {
            0 => {
                let made = kfd.call(CreateEvent {
                    auto_reset,
                    ..Default::default()
                });
                print("create", made.map(|it| it.event_id));
            }
            1 => print(&format!("destroy {id}"), destroy(kfd, id)),
            2 => print(&format!("reset {id}"), reset(kfd, id)),
            3..=4 => print(&format!("set {id}"), set(kfd, id)),
            _ => print(&format!("wait {id} at age {age}"), kfd.wait(id, age, 0)),
        }
    }
}
