//! The PM4 commands that the runtime has the command processor run.

use super::{Traits, split};

const INDIRECT_BUFFER: u32 = 0x3f;
const ACQUIRE_MEM: u32 = 0x58;

fn header(opcode: u32, words: u32) -> u32 {
    3 << 30 | (words - 2) << 16 | opcode << 8
}

pub fn indirect_buffer(address: usize, words: usize) -> [u32; 4] {
    const VALID: u32 = 1 << 23;
    let [low, high] = split(address);
    [
        header(INDIRECT_BUFFER, 4),
        low,
        high & 0xffff,
        words as u32 | VALID,
    ]
}

/// Drops a range from every cache that could hold an old copy of code or of its constants.
///
/// With layered caches, that leaves the lines that are dirty, unless `write_back` is set.
pub fn invalidate_code(gpu: &Traits, address: usize, len: usize, write_back: bool) -> Vec<u32> {
    // Both are in units of 256 bytes.
    let ([base, base_high], [size, size_high]) = (split(address >> 8), split(len.div_ceil(256)));
    if !gpu.has_layered_caches {
        const L2_WRITE_BACK: u32 = 1 << 18;
        const L2: u32 = 1 << 23;
        const SCALAR: u32 = 1 << 27;
        const INSTRUCTION: u32 = 1 << 29;
        let actions = L2_WRITE_BACK | L2 | SCALAR | INSTRUCTION;
        vec![
            header(ACQUIRE_MEM, 7),
            actions,
            size,
            size_high,
            base,
            base_high,
            0,
        ]
    } else {
        const INSTRUCTION: u32 = 1;
        const SCALAR: u32 = 1 << 7;
        const VECTOR: u32 = 1 << 8;
        const L1: u32 = 1 << 9;
        const L2: u32 = 1 << 14;
        const L2_WRITE_BACK: u32 = 1 << 15;
        /// Such a GPU has no L1, and reaches only the lines of a scope unless it is given this.
        const EVERY_SCOPE: u32 = 2 << 4;
        let beside_l2 = if gpu.has_scoped_caches {
            EVERY_SCOPE
        } else {
            L1
        };
        let actions = INSTRUCTION
            | SCALAR
            | VECTOR
            | beside_l2
            | L2
            | (u32::from(write_back) * L2_WRITE_BACK);
        vec![
            header(ACQUIRE_MEM, 8),
            0,
            size,
            size_high,
            base,
            base_high,
            0,
            actions,
        ]
    }
}
