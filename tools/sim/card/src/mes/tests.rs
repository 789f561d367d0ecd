use super::*;
use crate::{LAYOUTS, Observer, Product};
use kfdsim_gpu::Model;
use std::sync::atomic::Ordering::{Acquire, Release};

struct Quiet;

impl Observer for Quiet {
    fn is_tracing(&self) -> bool {
        false
    }

    fn trace(&self, _: &str, _: &str) {}

    fn report(&self, message: &str) {
        panic!("{message}");
    }

    fn hang(&self, why: &str) {
        panic!("{why}");
    }
}

fn card() -> &'static Card {
    let layout = LAYOUTS.into_iter().find(|it| it.is_rdna()).unwrap();
    let product = Product {
        model: Model {
            version: layout.version,
            xccs: 1,
            shader_engines: 1,
            lds_bytes: 0,
            firmware: 0,
            host_atomics: true,
            retire_only: true,
        },
        layout,
        device_id: 0,
        compute_units: 2,
        arrays_per_engine: 1,
        waves_per_simd: 1,
        clock_mhz: 0,
        memory_mhz: 0,
        memory_width: 0,
        vram_mib: 16,
        cache_kib: [0; 3],
    };
    Box::leak(Box::new(Card::new(product, Box::new(Quiet)).unwrap()))
}

#[test]
fn a_queue_runs_as_far_as_the_write_pointer_in_the_gart_says() {
    // Pages of VRAM. Each address space has one flat table, in which a page's number is its own.
    let [gart, table, mqd, ring, pointers, alias, results] =
        [1, 2, 3, 4, 5, 6, 7].map(|it| it << 12);
    let card = card();
    let word = |address: u32| card.physical.vram.word32(address.into()).unwrap();
    let put = |address: u32, words: &[u32]| {
        let places = (address..).step_by(4).zip(words);
        places.for_each(|(address, &value)| word(address).store(value, Release));
    };
    let (hub, vmid, usable) = (card.product.layout.hub, 8, 0x71);
    for (vmid, table, pages) in [
        (0, gart, &[mqd, alias][..]),
        (vmid, table, &[ring, pointers, results]),
    ] {
        card.registers.set(hub.context_control(vmid), 1);
        card.registers.set(hub.page_range(vmid)[1], 511);
        pages
            .iter()
            .for_each(|page| put(table + (page >> 12) * 8, &[page | usable]));
    }
    card.registers.set(hub.kernel_root(), gart);
    // The window on the bus is shut.
    card.registers.set(hub.bus_window()[0], u32::MAX >> 8);

    // Two fences, of which the process's pointer covers both and the GART's one.
    put(ring, &[5, results, 0, 1, 5, results + 4, 0, 1]);
    put(pointers, &[32]);
    put(alias, &[16]);
    put(mqd, &[10 << 1, ring >> 8, 0, 0, 0, 0, 0, 0, pointers + 8]);
    put(mqd + 4 * 27, &[pointers]);
    let mut frame = [0; FRAME_WORDS];
    let header = ADD_QUEUE << 4 | (FRAME_WORDS as u32) << 12;
    for (place, value) in [
        (0, header),
        (1, 1),
        (2, table),
        (19, mqd),
        (21, alias),
        (27, SDMA),
        (36, IS_KFDS),
    ] {
        frame[place] = value;
    }
    card.user_queues.lock().unwrap().allow_vmids(1 << vmid);
    card.run_frame(&frame).unwrap();
    card.scheduler.settle();
    assert_eq!(
        [results, results + 4].map(|it| word(it).load(Acquire)),
        [1, 0]
    );
}
