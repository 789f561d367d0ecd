//! SDMA packets.

use crate::*;

/// The most that every generation moves in one packet.
const LARGEST: usize = 2 << 20;

pub fn nop(words: usize) -> Vec<u32> {
    [vec![(words as u32 - 1) << 16], vec![0; words - 1]].concat()
}

/// A packet for each piece of `to`, given the piece's offset and its count field.
fn in_pieces(to: Span, packet: impl Fn(u64, u32) -> Vec<u32>) -> Vec<u32> {
    let piece = |offset: usize| packet(offset as u64, (to.size - offset).min(LARGEST) as u32 - 1);
    (0..to.size).step_by(LARGEST).flat_map(piece).collect()
}

pub fn copy(to: Span, from: Span) -> Vec<u32> {
    assert_eq!(to.size, from.size);
    in_pieces(to, |offset, count| {
        [
            &[1, count, 0][..],
            &halves(from.address + offset),
            &halves(to.address + offset),
        ]
        .concat()
    })
}

pub fn fill(to: Span, word: u32) -> Vec<u32> {
    const FILL_WORDS: u32 = 11 | 2 << 30;
    in_pieces(to, |offset, count| {
        [
            &[FILL_WORDS][..],
            &halves(to.address + offset),
            &[word, count],
        ]
        .concat()
    })
}

fn at(header: u32, address: u64, rest: &[u32]) -> Vec<u32> {
    [&[header][..], &halves(address), rest].concat()
}

pub fn write(address: u64, words: &[u32]) -> Vec<u32> {
    at(2, address, &[&[words.len() as u32 - 1], words].concat())
}

pub fn fence(gpu: Node, address: u64, value: u32) -> Vec<u32> {
    /// Uncached system memory, snooped.
    const COHERENT: u32 = 3 << 16 | 1 << 20 | 1 << 22;
    at(
        5 | if gpu.major() == 9 { 0 } else { COHERENT },
        address,
        &[value],
    )
}

pub fn wait_until(address: u64, value: u32) -> Vec<u32> {
    const POLL_MEMORY_EQUALS: u32 = 8 | 3 << 28 | 1 << 31;
    const FOR_EVER: u32 = 0xfff << 16 | 4;
    at(POLL_MEMORY_EQUALS, address, &[value, u32::MAX, FOR_EVER])
}

/// `address` is a multiple of 32.
pub fn timestamp(address: u64) -> Vec<u32> {
    at(13 | 2 << 8, address, &[])
}

pub fn interrupt(gpu: Node, event: &Event) -> Vec<u32> {
    [fence(gpu, event.mailbox(), event.id()), vec![6, event.id()]].concat()
}
