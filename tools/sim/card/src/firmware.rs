//! The kernel's own queues, and the commands that its KIQs and HIQ are given. The queues sit in
//! slots, loaded through registers or by a scheduler.

use crate::Card;
use crate::mqd::{self, Descriptor};
use crate::port::QueuePort;
use kfdsim_gpu::{Access, Bus, Fault, Format, Queue, bits, wide};
use std::collections::HashMap;
use std::sync::atomic::{Ordering::Release, fence};
use std::sync::{Arc, Mutex};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const INVALIDATE_TLBS: u32 = 0x98;
const SET_RESOURCES: u32 = 0xa0;
pub const MAP_QUEUES: u32 = 0xa2;
const UNMAP_QUEUES: u32 = 0xa3;
const QUERY_STATUS: u32 = 0xa4;
pub const RUN_LIST: u32 = 0xa5;

/// The kinds of queue that `SET_RESOURCES` and `MAP_QUEUES` name.
const HIQ: u32 = 1;
const MES: u32 = 5;
/// The queues that `UNMAP_QUEUES` means.
const BY_DOORBELL: u32 = 0;
const BY_PASID: u32 = 1;
/// What `QUERY_STATUS` is asked to do.
const FENCE: u32 = 2;

/// The place of one of the kernel's queues.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Compute(ComputeSlot),
    Sdma(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ComputeSlot {
    pub xcc: u32,
    /// 0 draws, and 1 and 2 compute.
    pub engine: u32,
    pub pipe: u32,
    pub queue: u32,
}

impl Slot {
    pub fn xcc(self) -> u32 {
        match self {
            Slot::Compute(slot) => slot.xcc,
            Slot::Sdma(_) => 0,
        }
    }
}

/// Each queue with its doorbell.
#[derive(Default)]
pub struct Slots(Mutex<HashMap<Slot, (Arc<Queue>, u64)>>);

fn unreachable_memory(fault: Fault) -> String {
    format!(
        "the scheduler's {} of {:#x} faults",
        fault.access, fault.address
    )
}

pub fn unknown(command: &[u32]) -> String {
    format!("the command {command:08x?} is malformed or not simulated")
}

impl Card {
    pub fn read<T: FromBytes + IntoBytes>(&'static self, address: u64) -> Result<T, String> {
        Bus::new(self.kernel_space())
            .read(address)
            .map_err(unreachable_memory)
    }

    pub fn write(
        &'static self,
        address: u64,
        value: impl IntoBytes + Immutable,
    ) -> Result<(), String> {
        // What the value announces comes first.
        fence(Release);
        let mut bus = Bus::new(self.kernel_space());
        bus.write_bytes(address, value.as_bytes())
            .map_err(unreachable_memory)
    }

    pub fn compute_descriptor(&'static self, mqd: u64) -> Result<Descriptor, String> {
        let words: [u32; mqd::WORDS] = self.read(mqd + mqd::COMPUTE_REGISTERS)?;
        Ok(Descriptor::compute(&words))
    }

    /// Gives a slot the queue whose descriptor is at `mqd`. A graphics queue's has the same ring.
    pub fn map_slot(&'static self, slot: ComputeSlot, mqd: u64) -> Result<(), String> {
        let descriptor = Descriptor {
            format: Format::Pm4,
            ..self.compute_descriptor(mqd)?
        };
        self.load_slot(Slot::Compute(slot), Some(descriptor));
        Ok(())
    }

    /// Empties the slots that have this doorbell, apart from the caller's own.
    pub fn unmap_slots(&'static self, doorbell: u64, own: Option<Slot>) {
        let slots = self.slots.0.lock().unwrap().clone();
        for (&slot, _) in slots.iter().filter(|it| it.1.1 == doorbell) {
            if Some(slot) != own {
                self.load_slot(slot, None);
            }
        }
    }

    pub fn load_slot(&'static self, slot: Slot, descriptor: Option<Descriptor>) {
        let before = self.slots.0.lock().unwrap().remove(&slot);
        before.inspect(|(queue, _)| queue.stop());
        let Some(descriptor) = descriptor else { return };
        match QueuePort::start(self.kernel_space(), Some(slot), descriptor, 0) {
            Ok(queue) => {
                let mut slots = self.slots.0.lock().unwrap();
                slots.insert(slot, (queue, descriptor.doorbell));
            }
            Err(why) => self.observer.hang(&why),
        }
    }

    /// Runs what the kernel's queue with this doorbell has been given, unless it copies. The driver
    /// polls only briefly for the schedulers' answers.
    pub fn serve_doorbell(&self, doorbell: u64) {
        let slots = self.slots.0.lock().unwrap();
        let is_scheduler = |slot: &Slot| matches!(slot, Slot::Compute(_));
        let found = slots
            .iter()
            .find(|it| it.1.1 == doorbell && is_scheduler(it.0));
        let queue = found.map(|it| it.1.0.clone());
        drop(slots);
        queue.inspect(Queue::settle);
    }

    /// Runs a command of the KIQ's or the HIQ's, which is in slot `own`.
    pub fn schedule(&'static self, own: Slot, command: &[u32]) -> Result<(), String> {
        match (bits(command[0], 8, 8), &command[1..]) {
            (INVALIDATE_TLBS, &[control]) if bits(control, 0, 2) == 1 => {
                self.invalidate_tlbs(|space| space.pasid == bits(control, 5, 16))
            }
            (SET_RESOURCES, &[control, ..]) if bits(control, 29, 3) == HIQ => {
                self.user_queues.lock().unwrap().allow_vmids(control)
            }
            // The rest say which hardware queues may be used, and there is no shortage here.
            (SET_RESOURCES, _) => {}
            (MAP_QUEUES, &[control, _, low, high, _, _]) => {
                let slot = ComputeSlot {
                    xcc: own.xcc(),
                    engine: bits(control, 18, 3) + 1,
                    pipe: bits(control, 16, 2),
                    queue: bits(control, 13, 3),
                };
                match bits(control, 26, 3) {
                    _ if Slot::Compute(slot) == own => return Err(unknown(command)),
                    MES => self.start_mes(self.compute_descriptor(wide(low, high))?),
                    // Every XCC's HIQ reads the same ring, and here the XCCs act as one.
                    HIQ if slot.xcc != 0 => {}
                    _ => self.map_slot(slot, wide(low, high))?,
                }
            }
            (UNMAP_QUEUES, &[control, which, ..]) => {
                match bits(control, 4, 2) {
                    BY_DOORBELL => self.unmap_slots(mqd::doorbell(which), Some(own)),
                    choice => self.user_queues.lock().unwrap().preempt(|user| {
                        choice != BY_PASID || user.space.pasid == bits(which, 0, 16)
                    })?,
                }
            }
            (QUERY_STATUS, &[control, _, low, high, data_low, data_high])
                if control >> 30 == FENCE =>
            {
                self.write(wide(low, high), wide(data_low, data_high))?
            }
            (RUN_LIST, &[low, high, control]) => {
                let mut words = vec![0u32; bits(control, 0, 20) as usize];
                let mut bus = Bus::new(self.kernel_space());
                bus.read_bytes(wide(low & !3, high), words.as_mut_bytes(), Access::Read)
                    .map_err(unreachable_memory)?;
                self.run(&words)?
            }
            _ => return Err(unknown(command)),
        }
        Ok(())
    }
}
