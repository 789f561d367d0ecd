//! The IP discovery table, from which amdgpu learns a chip's blocks and where their registers are.

use crate::Product;
use zerocopy::{Immutable, IntoBytes};

/// The table lies this far before the end of VRAM.
pub const FROM_END: u64 = 64 << 10;

pub mod id {
    pub const MP1: u16 = 1;
    pub const THM: u16 = 3;
    pub const SMUIO: u16 = 4;
    pub const GC: u16 = 11;
    pub const VCN: u16 = 12;
    pub const MMHUB: u16 = 34;
    pub const ATHUB: u16 = 35;
    pub const OSSSYS: u16 = 40;
    pub const HDP: u16 = 41;
    pub const SDMA0: u16 = 42;
    pub const SDMA1: u16 = 43;
    pub const NBIF: u16 = 108;
    pub const UMC: u16 = 150;
    pub const XGMI: u16 = 200;
    pub const MP0: u16 = 255;
}

/// The runs of registers that each block is given. The driver does not check how many there are.
const SEGMENTS: usize = 9;
/// Runs whose registers do nothing are put out here, beyond the BAR.
const FAR: u32 = 0x100_0000;
const FAR_STRIDE: usize = 0x2_0000;

const HEADER_BYTES: usize = 12 + 8 * TABLES;
const TABLES: usize = 6;
const BLOCKS_HEADER_BYTES: usize = 80;

pub struct Block {
    id: u16,
    version: [u8; 3],
    instances: u32,
    /// Where an instance's first runs of registers start.
    bases: fn(u32) -> Vec<u32>,
}

impl Block {
    pub const fn many(
        id: u16,
        version: [u8; 3],
        instances: u32,
        bases: fn(u32) -> Vec<u32>,
    ) -> Block {
        Block {
            id,
            version,
            instances,
            bases,
        }
    }

    pub const fn one(id: u16, version: [u8; 3], bases: fn(u32) -> Vec<u32>) -> Block {
        Block::many(id, version, 1, bases)
    }

    /// A block that is there for its version.
    pub const fn inert(id: u16, version: [u8; 3]) -> Block {
        Block::one(id, version, |_| Vec::new())
    }
}

/// Only the first die faces the host.
pub fn bus_bases(die: u32) -> Vec<u32> {
    if die == 0 {
        vec![0, 0x14, 0xd20, 0x1_0400]
    } else {
        Vec::new()
    }
}

fn push(bytes: &mut Vec<u8>, value: impl IntoBytes + Immutable) {
    bytes.extend(value.as_bytes());
}

fn checksum(bytes: &[u8]) -> u16 {
    bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>() as u16
}

/// One die, which has every block. This is the first table.
fn blocks(product: &Product) -> Vec<u8> {
    // The driver multiplies the last-level cache by the number of these.
    let memory_controller = Block::inert(id::UMC, [0; 3]);
    let (mut list, mut count) = (Vec::new(), 0u16);
    let mut far = (FAR..).step_by(FAR_STRIDE);
    for block in product.layout.blocks.iter().chain([&memory_controller]) {
        for instance in 0..block.instances {
            push(&mut list, block.id);
            push(&mut list, [instance as u8, SEGMENTS as u8]);
            push(&mut list, block.version);
            list.push(0);
            let bases = (block.bases)(instance).into_iter().chain(&mut far);
            list.extend(bases.take(SEGMENTS).flat_map(u32::to_le_bytes));
            count += 1;
        }
    }
    let mut table = b"IPDS".to_vec();
    let (version, size) = (3, BLOCKS_HEADER_BYTES + 4 + list.len());
    let (dies, die_offset) = (1, HEADER_BYTES + BLOCKS_HEADER_BYTES);
    push(&mut table, [version, size as u16, 0, 0]);
    push(&mut table, [dies, 0, die_offset as u16]);
    table.resize(BLOCKS_HEADER_BYTES, 0);
    push(&mut table, [0, count]);
    table.extend(list);
    table
}

/// A table whose header is its name, version and size.
fn versioned(name: &[u8; 4], version: [u16; 2], words: &[u32]) -> Vec<u8> {
    let mut table = name.to_vec();
    push(&mut table, version);
    push(&mut table, 12 + size_of_val(words) as u32);
    table.extend(words.as_bytes());
    table
}

/// The shader engines of one XCC, and their caches.
fn graphics(product: &Product) -> Vec<u8> {
    let engines = product.model.shader_engines / product.model.xccs;
    let (arrays, units) = (product.arrays_per_engine, product.units_per_array());
    let (waves, lds_kib) = (product.waves_per_simd, product.model.lds_bytes >> 10);
    let [l1, l2, _] = product.cache_kib;
    let (back_ends, channels, scratch_slots) = (4, 16, 32);
    if product.layout.is_rdna() {
        let (registers, lanes, instruction_kib, scalar_kib, array_kib) = (1536, 32, 32, 16, 256);
        #[rustfmt::skip]
        let words = [
            engines, units / 2, 0, back_ends, channels, registers, 0, 0, 0, 0, 0,
            lanes, waves, scratch_slots, lds_kib, arrays, arrays, 0, 0, units, 0, 0,
            2, l1, 1, instruction_kib, scalar_kib, 1, array_kib, l2,
        ];
        versioned(b"GC\0\0", [1, 2], &words)
    } else {
        let (registers, lanes, instruction_kib, scalar_kib) = (512, 64, 64, 16);
        #[rustfmt::skip]
        let words = [
            engines, units, arrays, back_ends, channels, registers, 0, 0, 0, 0, 0,
            lanes, waves, scratch_slots, lds_kib, arrays, 0,
            units, l1, 0, 2, instruction_kib, scalar_kib, l2,
        ];
        versioned(b"GC\0\0", [2, 1], &words)
    }
}

pub fn build(product: &Product) -> Vec<u8> {
    let mut harvest = b"HARV".to_vec();
    // A video engine would come before the MES among the driver's blocks, so it has been fused off.
    if product.layout.is_rdna() {
        push(&mut harvest, [0, u32::from(id::VCN)]);
    }
    harvest.resize(8 + 4 * 32, 0);
    let last_level_cache = versioned(b"MALL", [2, 0], &[product.cache_kib[2] << 10]);
    let tables: [Vec<u8>; TABLES] = [
        blocks(product),
        graphics(product),
        harvest,
        Vec::new(),
        last_level_cache,
        Vec::new(),
    ];
    let (mut index, mut end) = (Vec::new(), HEADER_BYTES);
    for table in &tables {
        let offset = if table.is_empty() { 0 } else { end as u16 };
        push(&mut index, [offset, checksum(table), table.len() as u16, 0]);
        end += table.len();
    }
    let checked = [(end as u16).as_bytes(), &index, &tables.concat()].concat();
    let mut binary = 0x2821_1407u32.to_le_bytes().to_vec();
    push(&mut binary, [1, 0, checksum(&checked)]);
    binary.extend(checked);
    binary
}
