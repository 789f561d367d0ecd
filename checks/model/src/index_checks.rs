//! A reader that takes no lock finds an allocation as it was made, or finds nothing.

use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::memory::index::{BlockId, Index};
use crate::race;
use crate::thunk::{Buffer, GpuSet, HUGE_PAGE, page_size};

const FIRST: usize = 8 * HUGE_PAGE;
const SECOND: usize = 16 * HUGE_PAGE;
const HEAP: u32 = 3;
/// The only one that there is.
const BLOCK: BlockId = 0;
const GPUS: GpuSet = GpuSet(5);

fn allocate(index: &Index, start: usize, size: usize) {
    let id = index.insert(Buffer(start..start + size), HEAP, GPUS);
    assert_eq!(id, BLOCK);
    // SAFETY: the model's buffers have no memory.
    unsafe { index.block(id).single.open(size, GPUS) };
}

/// Frees the block, and makes another with its description.
fn replace(index: &Index, start: usize, size: usize) {
    // SAFETY: the model's buffers have no memory.
    unsafe { index.block(BLOCK).single.size.store(0, Release) };
    // SAFETY: the model's buffers have no memory.
    unsafe { index.remove(BLOCK) };
    allocate(index, start, size);
}

/// The start, size, heap and GPUs of the allocation at `address`.
fn describe(index: &Index, address: usize) -> Option<(usize, usize, u32, u64)> {
    let found = index.find(address)?;
    let (heap, gpus) = (&found.block.heap, &found.record.gpus);
    Some((
        found.start,
        found.size,
        heap.load(Relaxed),
        gpus.load(Relaxed),
    ))
}

/// Loom does not see the trees grow, so they have their nodes already. The next block reuses the
/// description of another heap's.
fn used_index() -> Index {
    let index = Index::new();
    // SAFETY: the model's buffers have no memory.
    unsafe { index.remove(index.insert(Buffer(FIRST..FIRST + HUGE_PAGE), 0, GpuSet(0))) };
    index
}

#[test]
fn a_new_block_is_found_whole_or_not_at_all() {
    race(
        used_index,
        |index| allocate(index, SECOND, HUGE_PAGE),
        |index| {
            let whole = Some((SECOND, HUGE_PAGE, HEAP, GPUS.0));
            assert!([None, whole].contains(&describe(index, SECOND + 1)));
        },
    );
}

fn place_in_slab(index: &Index, first: usize, pages: usize) {
    let slab = index.block(BLOCK).slab();
    // SAFETY: the model's buffers have no memory.
    unsafe { slab.records[first].open(pages * page_size(), GPUS) };
    // SAFETY: the model's buffers have no memory.
    unsafe { slab.set_start(first, true) };
}

#[test]
fn a_slabs_allocation_is_found_while_its_neighbours_come_and_go() {
    race(
        || {
            let index = used_index();
            index.insert(Buffer(FIRST..FIRST + HUGE_PAGE), HEAP, GPUS);
            // SAFETY: the model's buffers have no memory.
            unsafe { index.block(BLOCK).is_slab.store(true, Relaxed) };
            place_in_slab(&index, 0, 1);
            place_in_slab(&index, 1, 2);
            index
        },
        |index| {
            let slab = index.block(BLOCK).slab();
            // SAFETY: the model's buffers have no memory.
            unsafe { slab.records[0].size.store(0, Release) };
            // SAFETY: the model's buffers have no memory.
            unsafe { slab.set_start(0, false) };
            place_in_slab(index, 3, 1);
        },
        |index| {
            let page = page_size();
            let allocation =
                |first, pages| Some((FIRST + first * page, pages * page, HEAP, GPUS.0));
            assert_eq!(describe(index, FIRST + 2 * page), allocation(1, 2));
            assert!([None, allocation(3, 1)].contains(&describe(index, FIRST + 3 * page)));
        },
    );
}

/// The rest of a block's last granule may be the client's own memory.
#[test]
fn an_address_beside_a_block_is_not_found_while_its_description_is_reused() {
    const SIZE: usize = 3 * HUGE_PAGE / 4;
    race(
        || {
            let index = used_index();
            allocate(&index, FIRST, SIZE);
            index
        },
        |index| replace(index, SECOND, HUGE_PAGE),
        |index| assert_eq!(describe(index, FIRST + SIZE), None),
    );
}

#[test]
fn a_new_blocks_start_is_not_paired_with_an_old_size() {
    const SIZE: usize = 7 * HUGE_PAGE / 4;
    race(
        || {
            let index = used_index();
            allocate(&index, FIRST, SIZE);
            index
        },
        |index| replace(index, FIRST + HUGE_PAGE, HUGE_PAGE / 2),
        |index| assert_eq!(describe(index, FIRST + SIZE), None),
    );
}
