//! The registers, numbered in dwords. Most only keep what is written to them.

use crate::firmware::{ComputeSlot, Slot};
use crate::layout::{self, Hub};
use crate::mqd::{self, Descriptor};
use crate::{Card, Product};
use kfdsim_gpu::{HDP_FLUSH_DONE, HDP_FLUSH_REQUEST, bits, wide};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The page that the driver lets processes map, in bytes.
pub const FLUSH_PAGE: u64 = 0x7_f000;

pub mod ih {
    /// The PASID that has each VMID.
    pub const OWNERS: u32 = 0x10a0;
    pub const CONTROL: u32 = 0x1120;
    pub const BASE: u32 = 0x1121;
    pub const READ_POINTER: u32 = 0x1123;
    pub const WRITE_POINTER: u32 = 0x1124;
    pub const WRITE_BACK_HIGH: u32 = 0x1125;
    pub const WRITE_BACK_LOW: u32 = 0x1126;
    pub const DOORBELL: u32 = 0x1127;
}

/// A window on VRAM.
const MM_INDEX: u32 = 0;
const MM_DATA: u32 = 1;
const MM_INDEX_HIGH: u32 = 6;
/// The ROM puts its scratch registers at 0.
const BIOS_STATE: u32 = 7;
const VRAM_MIB: u32 = 0xde3;
/// Chooses the shader array whose units [`UNITS_OFF`] shows.
const ARRAY_SELECT: u32 = 0xc200;
const UNITS_OFF: u32 = 0x226f;
/// Among a hardware queue's registers, which are in the order of its descriptor in memory.
const QUEUE_ACTIVE: usize = 2;
const QUEUE_DEQUEUE: usize = 24;
const CLOCK_LOW: u32 = 0xec24;
const CLOCK_HIGH: u32 = 0xec25;
const CLOCK_CAPTURE: u32 = 0xec26;
/// The same clock, where gfx11 reads it.
const RUNNING_CLOCK_HIGH: u32 = 0x1_6a2d;
const RUNNING_CLOCK_LOW: u32 = 0x1_6a2e;
const BOOT_STATUS: u32 = 0x1_6061;
const SDMA_RING_REGISTERS: u32 = 0x34;

/// Where VRAM starts in the kernel's address space, in units of 16 MiB.
const FB_START: u32 = 0x2_0000;

pub struct Registers {
    direct: Vec<AtomicU32>,
    indirect: Mutex<HashMap<u32, u32>>,
    queues: Mutex<HashMap<ComputeSlot, [u32; mqd::WORDS]>>,
}

impl Registers {
    /// As the card's own firmware leaves them.
    pub fn after_boot(product: &Product) -> Registers {
        let registers = Registers {
            direct: (0..product.layout.register_bytes / 4)
                .map(|_| AtomicU32::new(0))
                .collect(),
            indirect: Mutex::default(),
            queues: Mutex::default(),
        };
        let (ready, initialised) = (1 << 31, 1 << 9);
        registers.set(BOOT_STATUS, ready);
        registers.set(BIOS_STATE, initialised);
        registers.set(VRAM_MIB, product.vram_mib);
        for hub in product.layout.hubs() {
            let [bottom, top] = hub.vram_window();
            registers.set(bottom, FB_START);
            registers.set(top, FB_START + product.vram_mib.div_ceil(16) - 1);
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
}

impl Card {
    fn vram_window(&self) -> Option<&AtomicU32> {
        let [low, high] = [MM_INDEX, MM_INDEX_HIGH].map(|it| u64::from(self.registers.get(it)));
        self.physical.vram.word32(high << 31 | low & 0x7fff_ffff)
    }

    fn selected_slot(&self, xcc: u32) -> ComputeSlot {
        let select = layout::xcc_base(xcc) + self.product.layout.queue_select;
        let select = self.registers.get(select);
        ComputeSlot {
            xcc,
            engine: bits(select, 2, 2),
            pipe: bits(select, 0, 2),
            queue: bits(select, 8, 3),
        }
    }

    /// A register's place among a hardware queue's.
    fn queue_word(&self, local: u32) -> Option<usize> {
        let index = local.checked_sub(self.product.layout.queue)? as usize;
        (index < mqd::WORDS).then_some(index)
    }

    /// Where the units do not divide evenly, an XCC's last arrays lack one.
    fn units_off(&self, xcc: u32) -> u32 {
        let product = &self.product;
        let select = self.registers.get(layout::xcc_base(xcc) + ARRAY_SELECT);
        let array = bits(select, 16, 8) * product.arrays_per_engine + bits(select, 8, 8);
        let whole_arrays = product.compute_units % product.arrays() / product.model.xccs;
        u32::from(whole_arrays != 0 && array >= whole_arrays) << (15 + product.units_per_array())
    }

    fn held(&self, register: u32) -> u32 {
        let mut fixed = self.product.layout.always_set.iter();
        self.registers.get(register) | fixed.find(|it| it.0 == register).map_or(0, |it| it.1)
    }

    pub fn read_register(&self, register: u32) -> u32 {
        let (registers, layout) = (&self.registers, self.product.layout);
        let (xcc, local) = layout::locate(register, self.product.model.xccs);
        match local {
            MM_DATA => self.vram_window().map_or(0, |word| word.load(Acquire)),
            UNITS_OFF => self.units_off(xcc),
            RUNNING_CLOCK_HIGH => (self.clock() >> 32) as u32,
            RUNNING_CLOCK_LOW => self.clock() as u32,
            _ if local == layout.indirect + 1 => self.held(registers.get(layout.indirect) / 4),
            _ if let Some(index) = self.queue_word(local) => {
                let queues = registers.queues.lock().unwrap();
                queues
                    .get(&self.selected_slot(xcc))
                    .map_or(0, |it| it[index])
            }
            _ if let Some(vmid @ ..16) = local.checked_sub(ih::OWNERS) => self.owner_of(vmid),
            // Nobody else holds it.
            _ if layout.hubs().any(|hub| hub.is_semaphore(local)) => 1,
            _ => self.held(register),
        }
    }

    pub fn write_register(&'static self, register: u32, value: u32) {
        let (registers, layout) = (&self.registers, self.product.layout);
        let (xcc, local) = layout::locate(register, self.product.model.xccs);
        let before = registers.get(register);
        registers.set(register, value);
        match local {
            MM_DATA => self
                .vram_window()
                .iter()
                .for_each(|word| word.store(value, Release)),
            HDP_FLUSH_REQUEST => {
                registers.direct[HDP_FLUSH_DONE as usize].fetch_or(value, Release);
            }
            CLOCK_CAPTURE => {
                let clock = self.clock();
                registers.set(CLOCK_LOW, clock as u32);
                registers.set(CLOCK_HIGH, (clock >> 32) as u32);
            }
            _ if local == layout.indirect + 1 => {
                registers.set(registers.get(layout.indirect) / 4, value)
            }
            // The command bit clears when the command is done.
            _ if local == layout.safe_mode => registers.set(register, value & !1),
            _ if register == layout.hub.fault_control() && value & 1 != 0 => {
                registers.set(layout.hub.fault_status(), 0)
            }
            _ if let Some(index) = self.queue_word(local) => {
                self.write_queue_register(self.selected_slot(xcc), index, value)
            }
            _ if layout.hubs().any(|hub| hub.is_request(local)) => {
                let vmids = bits(value, 0, 16);
                self.invalidate_vmids(vmids);
                registers.set(register + Hub::ENGINES, vmids);
            }
            _ if (before ^ value) & 1 != 0
                && let Some(engine) = layout.sdma_rings.iter().position(|&it| it == register) =>
            {
                let words = (register..register + SDMA_RING_REGISTERS).map(|it| registers.get(it));
                let descriptor = Descriptor::kernel_sdma(&Vec::from_iter(words), engine as u32);
                self.load_slot(
                    Slot::Sdma(engine as u32),
                    (value & 1 != 0).then_some(descriptor),
                );
            }
            _ => {}
        }
    }

    fn write_queue_register(&'static self, slot: ComputeSlot, index: usize, value: u32) {
        let mut queues = self.registers.queues.lock().unwrap();
        let words = queues.entry(slot).or_insert([0; _]);
        words[index] = value;
        match index {
            QUEUE_ACTIVE => {}
            QUEUE_DEQUEUE if value != 0 => words[QUEUE_ACTIVE] = 0,
            _ => return,
        }
        let descriptor = (words[QUEUE_ACTIVE] & 1 != 0).then(|| Descriptor::compute(words));
        drop(queues);
        self.load_slot(Slot::Compute(slot), descriptor);
    }
}
