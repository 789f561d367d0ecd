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
const POWER_INFO: usize = 2;
const FIRMWARE_INFO: usize = 4;
const SMU_INFO: usize = 8;
const GFX_INFO: usize = 14;
const UMC_INFO: usize = 24;
const VRAM_INFO: usize = 28;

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

    if product.layout.blocks.is_empty() {
        describe_shaders(&mut rom, product);
    } else if product.layout.is_rdna() {
        rom.data_table(POWER_INFO, [1, 0]);
        let gfx = rom.data_table(GFX_INFO, [3, 0]);
        rom.put(gfx + 40, CLOCK_KHZ / 10);
        let vram = rom.data_table(VRAM_INFO, [3, 0]);
        let (gddr6, channels) = (0x70u8, product.memory_width / 16);
        rom.put(vram + 24, [gddr6, channels as u8]);
    } else {
        // This describes one die, which has two XCCs.
        let memory = rom.data_table(UMC_INFO, [4, 0]);
        let (hbm3, channels) = (0x80u8, product.memory_width / 64 * 2 / product.model.xccs);
        rom.put(memory + 26, hbm3);
        rom.put(memory + 64, [channels as u8, 64u32.ilog2() as u8]);
    }
    rom.bytes
}

/// What later chips say in their discovery table.
fn describe_shaders(rom: &mut Image, product: &Product) {
    let gfx = rom.data_table(GFX_INFO, [2, 7]);
    let engines = product.model.shader_engines;
    let (arrays_per_engine, back_ends, cache_channels, scratch_slots) =
        (product.arrays_per_engine as u8, 1, 32, 32u8);
    let units_per_array = product.units_per_array() as u8;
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
}
