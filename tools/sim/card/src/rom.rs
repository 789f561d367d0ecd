//! The video BIOS: ATOM's signatures, and the data tables that amdgpu reads. It has no code.

use crate::Product;
use kfdsim_gpu::CLOCK_KHZ;
use zerocopy::{Immutable, IntoBytes};

const BYTES: usize = 4096;
const HEADER: usize = 0x200;
const COMMAND_TABLES: usize = 0x300;
const DATA_TABLES: usize = 0x400;
/// Each data table has this much room, after the list of them.
const TABLE_BYTES: usize = 0x100;

/// Places in the list of data tables.
const FIRMWARE_INFO: usize = 4;
const SMU_INFO: usize = 8;
const GFX_INFO: usize = 14;

struct Image {
    bytes: Vec<u8>,
    next_table: usize,
}

impl Image {
    fn put(&mut self, offset: usize, value: impl IntoBytes + Immutable) {
        self.bytes[offset..][..size_of_val(&value)].copy_from_slice(value.as_bytes());
    }

    fn start_table(&mut self, offset: usize, version: [u8; 2]) {
        self.put(offset, TABLE_BYTES as u16);
        self.put(offset + 2, version);
    }

    /// Lists a table of zeros, and gives its offset.
    fn data_table(&mut self, place: usize, version: [u8; 2]) -> usize {
        self.next_table += TABLE_BYTES;
        self.start_table(self.next_table, version);
        self.put(DATA_TABLES + 4 + 2 * place, self.next_table as u16);
        self.next_table
    }
}

pub fn build(product: &Product) -> Vec<u8> {
    let mut rom = Image {
        bytes: vec![0; BYTES],
        next_table: DATA_TABLES,
    };
    rom.put(0, [0x55, 0xaa, (BYTES / 512) as u8]);
    rom.put(0x30, *b" 761295520");
    rom.put(0x48, HEADER as u16);
    // The part number.
    rom.put(0x80, *b"KFDSIM");
    rom.start_table(HEADER, [2, 2]);
    rom.put(HEADER + 4, *b"ATOM");
    rom.put(HEADER + 0x1e, [COMMAND_TABLES as u16, DATA_TABLES as u16]);
    rom.start_table(COMMAND_TABLES, [2, 1]);
    rom.start_table(DATA_TABLES, [2, 1]);

    // Clocks count in 10 kHz.
    let firmware = rom.data_table(FIRMWARE_INFO, [3, 4]);
    rom.put(
        firmware + 8,
        [product.clock_mhz * 100, product.memory_mhz * 100],
    );
    let smu = rom.data_table(SMU_INFO, [3, 1]);
    rom.put(smu + 16, CLOCK_KHZ / 10);

    let gfx = rom.data_table(GFX_INFO, [2, 7]);
    let engines = product.model.shader_engines;
    let (arrays_per_engine, back_ends, cache_channels, scratch_slots) = (1, 1, 32, 32u8);
    let units_per_array = (product.compute_units / engines) as u8;
    rom.put(gfx + 6, engines as u8);
    rom.put(
        gfx + 8,
        [
            units_per_array,
            arrays_per_engine,
            back_ends,
            cache_channels,
        ],
    );
    let (registers, lanes, lds_kib) = (256u16, 64, product.model.lds_bytes >> 10);
    rom.put(gfx + 48, registers);
    rom.put(
        gfx + 54,
        [lanes, product.waves_per_simd as u16, lds_kib as u16],
    );
    rom.put(gfx + 63, scratch_slots);
    rom.bytes
}
