//! The registers, numbered in dwords. Most only keep what is written to them.

use crate::firmware::Slot;
use crate::{Card, Product};
use kfdsim_gpu::{bits, wide};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

pub const BYTES: u64 = 512 << 10;
/// The page that the driver lets processes map.
pub const FLUSH_PAGE: u64 = BYTES - 4096;

/// The graphics block's memory hub. Its twin for the other engines has the same settings.
pub mod hub {
    pub const FAULT_CONTROL: u32 = 0x2847;
    pub const FAULT_STATUS: u32 = 0x284b;
    /// One for each VMID.
    pub const CONTEXT_CONTROL: u32 = 0x2880;
    pub const KERNEL_ROOT: u32 = 0x28eb;
    /// Two for each VMID.
    pub const FIRST_PAGE: u32 = 0x290b;
    pub const LAST_PAGE: u32 = 0x292b;
    pub const FB_BASE: u32 = 0x2980;
    pub const FB_TOP: u32 = 0x2981;
    pub const AGP_TOP: u32 = 0x2982;
    pub const AGP_BOTTOM: u32 = 0x2983;
    pub const AGP_BASE: u32 = 0x2984;
}

pub mod ih {
    pub const CONTROL: u32 = 0x1120;
    pub const BASE: u32 = 0x1121;
    pub const READ_POINTER: u32 = 0x1123;
    pub const WRITE_POINTER: u32 = 0x1124;
    pub const WRITE_BACK_HIGH: u32 = 0x1125;
    pub const WRITE_BACK_LOW: u32 = 0x1126;
    pub const DOORBELL: u32 = 0x1127;
}

/// How far the twin's registers are from those in [`hub`].
const MULTIMEDIA_HUB: u32 = 0x1_8340;
/// Each invalidation engine has a request here, and its acknowledgement after all the requests.
const INVALIDATE: Range<u32> = 0x28a3..0x28a3 + INVALIDATION_ENGINES;
const INVALIDATION_ENGINES: u32 = 18;

/// A window on VRAM.
const MM_INDEX: u32 = 0;
const MM_DATA: u32 = 1;
const MM_INDEX_HIGH: u32 = 6;
/// A window on the registers that the BAR does not reach.
const INDIRECT_INDEX: u32 = 0xe;
const INDIRECT_DATA: u32 = 0xf;
/// The ROM puts its scratch registers at 0.
const BIOS_STATE: u32 = 7;
const VRAM_MIB: u32 = 0xde3;
const HDP_FLUSH_REQUEST: u32 = 0xe26;
const HDP_FLUSH_DONE: u32 = 0xe27;
/// Chooses the hardware queue that [`QUEUE`] shows.
const QUEUE_SELECT: u32 = 0x2022;
/// A hardware queue's registers, in the order of its descriptor in memory.
const QUEUE: Range<u32> = 0x3245..0x327d;
const QUEUE_ACTIVE: u32 = 0x3247;
const QUEUE_DEQUEUE: u32 = 0x325d;
const RLC_SAFE_MODE: u32 = 0xec05;
const CLOCK_LOW: u32 = 0xec24;
const CLOCK_HIGH: u32 = 0xec25;
const CLOCK_CAPTURE: u32 = 0xec26;
const BOOT_STATUS: u32 = 0x1_6061;
const ROM_INDEX: u32 = 0x1_68e5;
const ROM_DATA: u32 = 0x1_68e6;
/// The first register of each SDMA engine's ring for the kernel, which is its control.
const SDMA_RINGS: [u32; 5] = [0x12e0, 0x18e0, 0x1_e080, 0x1_e480, 0x1_e880];
const SDMA_RING_REGISTERS: u32 = 0x34;

/// Where VRAM starts in the kernel's address space, in units of 16 MiB.
const FB_START: u32 = 0x2_0000;

pub struct Registers {
    direct: Vec<AtomicU32>,
    indirect: Mutex<HashMap<u32, u32>>,
    queues: Mutex<HashMap<Slot, [u32; (QUEUE.end - QUEUE.start) as usize]>>,
}

impl Registers {
    /// As the card's own firmware leaves them.
    pub fn after_boot(product: &Product) -> Registers {
        let registers = Registers {
            direct: (0..BYTES / 4).map(|_| AtomicU32::new(0)).collect(),
            indirect: Mutex::default(),
            queues: Mutex::default(),
        };
        let (ready, initialised) = (1 << 31, 1 << 9);
        registers.set(BOOT_STATUS, ready);
        registers.set(BIOS_STATE, initialised);
        registers.set(VRAM_MIB, product.vram_mib);
        for twin in [0, MULTIMEDIA_HUB] {
            registers.set(twin + hub::FB_BASE, FB_START);
            registers.set(
                twin + hub::FB_TOP,
                FB_START + product.vram_mib.div_ceil(16) - 1,
            );
        }
        registers
    }

    /// What a register holds, with none of the effects of reading it.
    pub fn get(&self, register: u32) -> u32 {
        match self.direct.get(register as usize) {
            Some(word) => word.load(Acquire),
            None => *self.indirect.lock().unwrap().get(&register).unwrap_or(&0),
        }
    }

    pub fn get64(&self, low: u32) -> u64 {
        wide(self.get(low), self.get(low + 1))
    }

    pub fn set(&self, register: u32, value: u32) {
        match self.direct.get(register as usize) {
            Some(word) => word.store(value, Release),
            None => drop(self.indirect.lock().unwrap().insert(register, value)),
        }
    }

    fn selected_slot(&self) -> Slot {
        let select = self.get(QUEUE_SELECT);
        Slot::Compute {
            engine: bits(select, 2, 2),
            pipe: bits(select, 0, 2),
            queue: bits(select, 8, 3),
        }
    }

    fn with_selected_queue<T>(&self, work: impl FnOnce(&mut [u32]) -> T) -> T {
        let mut queues = self.queues.lock().unwrap();
        work(queues.entry(self.selected_slot()).or_insert([0; _]))
    }
}

impl Card {
    fn vram_window(&self) -> Option<&AtomicU32> {
        let [low, high] = [MM_INDEX, MM_INDEX_HIGH].map(|it| u64::from(self.registers.get(it)));
        self.physical.vram.word32(high << 31 | low & 0x7fff_ffff)
    }

    pub fn read_register(&self, register: u32) -> u32 {
        let registers = &self.registers;
        match register {
            MM_DATA => self.vram_window().map_or(0, |word| word.load(Acquire)),
            INDIRECT_DATA => registers.get(registers.get(INDIRECT_INDEX) / 4),
            ROM_DATA => {
                let index = registers.get(ROM_INDEX);
                registers.set(ROM_INDEX, index.wrapping_add(4));
                let word = self.rom.get(index as usize..).and_then(<[u8]>::first_chunk);
                word.map_or(0, |bytes| u32::from_le_bytes(*bytes))
            }
            _ if QUEUE.contains(&register) => {
                registers.with_selected_queue(|queue| queue[(register - QUEUE.start) as usize])
            }
            _ => registers.get(register),
        }
    }

    pub fn write_register(&'static self, register: u32, value: u32) {
        let registers = &self.registers;
        let before = registers.get(register);
        registers.set(register, value);
        let in_either_hub = [register, register.wrapping_sub(MULTIMEDIA_HUB)];
        match register {
            MM_DATA => self
                .vram_window()
                .iter()
                .for_each(|word| word.store(value, Release)),
            INDIRECT_DATA => registers.set(registers.get(INDIRECT_INDEX) / 4, value),
            HDP_FLUSH_REQUEST => {
                registers.direct[HDP_FLUSH_DONE as usize].fetch_or(value, Release);
            }
            // The command bit clears when the command is done.
            RLC_SAFE_MODE => registers.set(register, value & !1),
            CLOCK_CAPTURE => {
                let clock = self.clock();
                registers.set(CLOCK_LOW, clock as u32);
                registers.set(CLOCK_HIGH, (clock >> 32) as u32);
            }
            hub::FAULT_CONTROL if value & 1 != 0 => registers.set(hub::FAULT_STATUS, 0),
            _ if QUEUE.contains(&register) => self.write_queue_register(register, value),
            _ if in_either_hub.iter().any(|it| INVALIDATE.contains(it)) => {
                let vmids = bits(value, 0, 16);
                self.invalidate_tlbs(|space| vmids >> space.context().vmid & 1 != 0);
                registers.set(register + INVALIDATION_ENGINES, vmids);
            }
            _ if (before ^ value) & 1 != 0
                && let Some(engine) = SDMA_RINGS.iter().position(|&it| it == register) =>
            {
                let words = (register..register + SDMA_RING_REGISTERS).map(|it| registers.get(it));
                let words: Vec<u32> = words.collect();
                self.load_slot(
                    Slot::Sdma(engine as u32),
                    (value & 1 != 0).then_some(&words),
                );
            }
            _ => {}
        }
    }

    fn write_queue_register(&'static self, register: u32, value: u32) {
        let words = self.registers.with_selected_queue(|queue| {
            queue[(register - QUEUE.start) as usize] = value;
            if register == QUEUE_DEQUEUE && value != 0 {
                queue[(QUEUE_ACTIVE - QUEUE.start) as usize] = 0;
            }
            queue.to_vec()
        });
        let slot = self.registers.selected_slot();
        match register {
            QUEUE_ACTIVE => self.load_slot(slot, (value & 1 != 0).then_some(&words)),
            QUEUE_DEQUEUE if value != 0 => self.load_slot(slot, None),
            _ => {}
        }
    }
}
