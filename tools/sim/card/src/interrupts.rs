//! The interrupt handler block: a ring of 32-byte entries in the guest's memory, and one MSI.

use crate::Card;
use crate::physical::Address;
use crate::registers::ih;
use kfdsim_gpu::{bits, wide};
use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

const ENTRY_BYTES: u32 = 32;
const RING_ENABLED: u32 = 1;
const MSI_ENABLED: u32 = 1 << 17;

/// A block of the chip, and one of its causes.
#[derive(Clone, Copy)]
pub struct Source(u8, u8);

impl Source {
    pub const END_OF_PIPE: Source = Source(0x14, 181);
    pub const BAD_PACKET: Source = Source(0x14, 183);
    pub const WAVE: Source = Source(0x0a, 239);
    pub const PAGE_FAULT: Source = Source(0x1b, 0);

    pub fn sdma_trap(engine: u32) -> Option<Source> {
        let clients = [0x08, 0x09, 0x01, 0x04, 0x05];
        Some(Source(*clients.get(engine as usize)?, 224))
    }
}

pub struct Entry {
    pub source: Source,
    /// Which queue of the block, or for a fault its kind.
    pub ring: u32,
    pub vmid: u32,
    pub pasid: u32,
    pub data: [u32; 2],
}

#[derive(Default)]
pub struct Interrupts {
    /// The entries for which the ring has had no room yet.
    waiting: Mutex<VecDeque<[u32; 8]>>,
    pub msi: Mutex<Option<File>>,
}

impl Card {
    pub fn interrupt(&self, entry: Entry) {
        let Source(client, cause) = entry.source;
        let time = self.clock();
        self.interrupts.waiting.lock().unwrap().push_back([
            u32::from_le_bytes([client, cause, entry.ring as u8, entry.vmid as u8]),
            time as u32,
            u32::from((time >> 32) as u16),
            entry.pasid,
            entry.data[0],
            entry.data[1],
            0,
            0,
        ]);
        self.deliver_interrupts();
    }

    /// Takes the ring's read pointer, if the doorbell at `offset` is the one for it.
    pub fn acknowledge_interrupts(&self, offset: u64, value: u32) -> bool {
        let control = self.registers.get(ih::DOORBELL);
        let is_ours = bits(control, 28, 1) == 1 && u64::from(bits(control, 0, 26)) * 4 == offset;
        if is_ours {
            self.registers.set(ih::READ_POINTER, value);
            self.deliver_interrupts();
        }
        is_ours
    }

    fn deliver_interrupts(&self) {
        let registers = &self.registers;
        let mut waiting = self.interrupts.waiting.lock().unwrap();
        let control = registers.get(ih::CONTROL);
        if control & RING_ENABLED == 0 {
            return waiting.clear();
        }
        let ring = Address::Bus(registers.get64(ih::BASE) << 8);
        let mask = ((4u64 << bits(control, 1, 5)) - 1) as u32;
        let before = registers.get(ih::WRITE_POINTER);
        let mut position = before;
        while position.wrapping_add(ENTRY_BYTES) & mask != registers.get(ih::READ_POINTER)
            && let Some(entry) = waiting.pop_front()
        {
            for word in entry {
                self.physical.store32(ring.plus(position.into()), word);
                position = position.wrapping_add(4) & mask;
            }
        }
        if position == before {
            return;
        }
        registers.set(ih::WRITE_POINTER, position);
        let [low, high] = [ih::WRITE_BACK_LOW, ih::WRITE_BACK_HIGH].map(|it| registers.get(it));
        self.physical
            .store32(Address::Bus(wide(low, high)), position);
        if control & MSI_ENABLED != 0
            && let Some(event) = &mut *self.interrupts.msi.lock().unwrap()
        {
            // This fails only once QEMU has gone.
            let _ = event.write_all(&1u64.to_ne_bytes());
        }
    }
}
