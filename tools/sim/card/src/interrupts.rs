//! The interrupt handler block: a ring of 32-byte entries in the guest's memory, and one MSI.

use crate::firmware::Slot;
use crate::physical::Address;
use crate::registers::ih;
use crate::{Card, Product};
use kfdsim_gpu::{bits, wide};
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

const ENTRY_BYTES: u32 = 32;
const RING_ENABLED: u32 = 1;
const MSI_ENABLED: u32 = 1 << 17;
/// Otherwise the ring has bus addresses.
const IN_KERNEL_SPACE: u32 = 4;

/// Rings by which the driver will not take a process's queue for one of its own.
const USER_COMPUTE_RING: u32 = 2 << 2;
const USER_SDMA_RING: u32 = 2;

/// The blocks that interrupt.
const SHADERS: u8 = 0x0a;
const PACKET_PROCESSOR: u8 = 0x14;
const GFX9_HUB: u8 = 0x1b;
const GFX9_SDMA: [u8; 5] = [0x08, 0x09, 0x01, 0x04, 0x05];
const SDMA_ENGINES_PER_DIE: u32 = 4;

#[derive(Clone, Copy)]
pub enum Cause {
    EndOfPipe(u32),
    SdmaTrap { engine: u32, number: u32 },
    BadPacket(u32),
    Wave { data: u32, privileged: bool },
    PageFault { permission: u32, data: [u32; 2] },
}

pub struct Entry {
    pub cause: Cause,
    /// Only the kernel's queues have one.
    pub slot: Option<Slot>,
    pub vmid: u32,
    pub pasid: u32,
}

impl Entry {
    /// The block, its number for the cause, its ring, and two words of data.
    fn source(&self, product: &Product) -> (u8, u8, u32, [u32; 2]) {
        let ring = match (self.slot, self.cause) {
            (Some(Slot::Compute(slot)), _) => slot.queue << 4 | slot.engine << 2 | slot.pipe,
            (Some(Slot::Sdma(_)), _) => 0,
            (None, Cause::SdmaTrap { .. }) => USER_SDMA_RING,
            (None, _) => USER_COMPUTE_RING,
        };
        let is_rdna = product.layout.is_rdna();
        match self.cause {
            Cause::EndOfPipe(number) => (PACKET_PROCESSOR, 181, ring, [number, 0]),
            Cause::BadPacket(code) => (PACKET_PROCESSOR, 183, ring, [code, 0]),
            Cause::SdmaTrap { engine, number } if is_rdna => {
                (SHADERS, 49, engine << 4 | ring, [number, 0])
            }
            Cause::SdmaTrap { engine, number } => {
                let per_die = match product.model.xccs {
                    1 => GFX9_SDMA.len() as u32,
                    _ => SDMA_ENGINES_PER_DIE,
                };
                (
                    GFX9_SDMA[(engine % per_die) as usize],
                    224,
                    ring,
                    [number, 0],
                )
            }
            Cause::Wave { data, privileged } if is_rdna => {
                let from_instruction = 1 << 6;
                let first = bits(data, 0, 24) | u32::from(privileged) << 26;
                (SHADERS, 239, 0, [first, from_instruction])
            }
            Cause::Wave { data, privileged } => {
                let from_instruction = 1 << 26;
                let scattered = bits(data, 0, 12) | bits(data, 12, 4) << 28;
                let first = scattered | from_instruction | u32::from(privileged) << 13;
                (SHADERS, 239, 0, [first, bits(data, 16, 8)])
            }
            Cause::PageFault { permission, data } => {
                let block = if is_rdna { SHADERS } else { GFX9_HUB };
                (block, 0, permission << 3, data)
            }
        }
    }

    /// Where in a chip of several dies it comes from. Each die has four numbers: its own, and then
    /// those of its two XCCs.
    fn node(&self, product: &Product) -> u32 {
        let xcc = self.slot.map_or(0, Slot::xcc);
        match self.cause {
            _ if product.model.xccs == 1 => 0,
            Cause::SdmaTrap { engine, .. } => engine / SDMA_ENGINES_PER_DIE * 4,
            _ => xcc / 2 * 4 + 1 + xcc % 2,
        }
    }
}

#[derive(Default)]
pub struct Interrupts {
    /// The entries for which the ring has had no room yet.
    waiting: Mutex<VecDeque<[u32; 8]>>,
    pub msi: Mutex<Option<File>>,
}

impl Card {
    pub fn interrupt(&'static self, entry: Entry) {
        let (block, cause, ring, data) = entry.source(&self.product);
        let time = self.clock();
        self.interrupts.waiting.lock().unwrap().push_back([
            u32::from_le_bytes([block, cause, ring as u8, entry.vmid as u8]),
            time as u32,
            u32::from((time >> 32) as u16),
            entry.pasid | entry.node(&self.product) << 16,
            data[0],
            data[1],
            0,
            0,
        ]);
        self.deliver_interrupts();
    }

    /// Takes the ring's read pointer, if the doorbell at `offset` is the one for it.
    pub fn acknowledge_interrupts(&'static self, offset: u64, value: u32) -> bool {
        let control = self.registers.get(ih::DOORBELL);
        let is_ours = bits(control, 28, 1) == 1 && u64::from(bits(control, 0, 26)) * 4 == offset;
        if is_ours {
            self.registers.set(ih::READ_POINTER, value);
            self.deliver_interrupts();
        }
        is_ours
    }

    fn deliver_interrupts(&'static self) {
        let registers = &self.registers;
        let mut waiting = self.interrupts.waiting.lock().unwrap();
        let control = registers.get(ih::CONTROL);
        if control & RING_ENABLED == 0 {
            return waiting.clear();
        }
        let ring = registers.get64(ih::BASE) << 8;
        // Hardware drops what it cannot write.
        let store = |address: u64, word: u32| match bits(control, 28, 3) {
            IN_KERNEL_SPACE => drop(self.write(address, word)),
            _ => drop(self.physical.store32(Address::Bus(address), word)),
        };
        let mask = ((4u64 << bits(control, 1, 5)) - 1) as u32;
        let before = registers.get(ih::WRITE_POINTER);
        let mut position = before;
        while position.wrapping_add(ENTRY_BYTES) & mask != registers.get(ih::READ_POINTER)
            && let Some(entry) = waiting.pop_front()
        {
            for word in entry {
                store(ring + u64::from(position), word);
                position = position.wrapping_add(4) & mask;
            }
        }
        if position == before {
            return;
        }
        registers.set(ih::WRITE_POINTER, position);
        let [low, high] = [ih::WRITE_BACK_LOW, ih::WRITE_BACK_HIGH].map(|it| registers.get(it));
        store(wide(low, high), position);
        if control & MSI_ENABLED != 0
            && let Some(event) = &mut *self.interrupts.msi.lock().unwrap()
        {
            // This fails only once QEMU has gone.
            let _ = event.write_all(&1u64.to_ne_bytes());
        }
    }
}
