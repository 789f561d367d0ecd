//! The schedulers. The kernel's queues sit in slots, loaded through registers or by the KIQ.
//! Those of processes come and go with the run lists that the HIQ is given.
//!
//! A preempted queue keeps its state here, waves and all. Its descriptor gets a mark, by which a
//! later run list's queue is known to be the same one.

use crate::Card;
use crate::mqd::{self, Descriptor};
use crate::port::QueuePort;
use crate::vm::{Context, Space};
use kfdsim_gpu::{Bus, Fault, Queue, TrapHandler, bits, wide};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use zerocopy::{FromBytes, IntoBytes};

const INVALIDATE_TLBS: u32 = 0x98;
const SET_RESOURCES: u32 = 0xa0;
const MAP_PROCESS: u32 = 0xa1;
const MAP_QUEUES: u32 = 0xa2;
const UNMAP_QUEUES: u32 = 0xa3;
const QUERY_STATUS: u32 = 0xa4;
const RUN_LIST: u32 = 0xa5;

/// The kind of queue whose resources `SET_RESOURCES` gives.
const HIQ: u32 = 1;
/// The queues that `UNMAP_QUEUES` means.
const BY_DOORBELL: u32 = 0;
const BY_PASID: u32 = 1;
/// What `QUERY_STATUS` is asked to do.
const FENCE: u32 = 2;

/// In a process's `SH_MEM_CONFIG`.
const RETRY_DISABLED: u32 = 1 << 12;

/// The place of one of the kernel's queues.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Compute { engine: u32, pipe: u32, queue: u32 },
    Sdma(u32),
}

struct UserQueue {
    queue: Arc<Queue>,
    pasid: u32,
    mark: u64,
    is_mapped: bool,
}

#[derive(Default)]
struct RunList {
    /// The VMIDs that processes may have.
    vmids: Vec<u32>,
    /// By the address of the mark.
    queues: HashMap<u64, UserQueue>,
    last_mark: u64,
}

#[derive(Default)]
pub struct Firmware {
    /// Each with its doorbell.
    slots: Mutex<HashMap<Slot, (Arc<Queue>, u64)>>,
    run_list: Mutex<RunList>,
}

/// A process as its `MAP_PROCESS` gave it.
struct Process {
    space: Arc<Space>,
    apertures: u32,
}

fn unreachable_memory(fault: Fault) -> String {
    format!(
        "the scheduler's {} of {:#x} faults",
        fault.access, fault.address
    )
}

fn unknown(command: &[u32]) -> String {
    format!("the command {command:08x?} is malformed or not simulated")
}

impl Card {
    fn read<T: FromBytes + IntoBytes>(&'static self, address: u64) -> Result<T, String> {
        Bus::new(self.kernel_space())
            .read(address)
            .map_err(unreachable_memory)
    }

    fn write(&'static self, address: u64, value: u64) -> Result<(), String> {
        let mut bus = Bus::new(self.kernel_space());
        bus.write_bytes(address, value.as_bytes())
            .map_err(unreachable_memory)
    }

    /// Gives a slot the queue that these registers describe, or none.
    pub fn load_slot(&'static self, slot: Slot, registers: Option<&[u32]>) {
        let before = self.firmware.slots.lock().unwrap().remove(&slot);
        before.inspect(|(queue, _)| queue.stop());
        let Some(registers) = registers else { return };
        let descriptor = match slot {
            Slot::Compute { .. } => Descriptor::compute(registers),
            Slot::Sdma(engine) => Descriptor::kernel_sdma(registers, engine),
        };
        match QueuePort::start(self.kernel_space(), Some(slot), descriptor, 0) {
            Ok(queue) => {
                let mut slots = self.firmware.slots.lock().unwrap();
                slots.insert(slot, (queue, descriptor.doorbell));
            }
            Err(why) => self.observer.hang(&why),
        }
    }

    /// Runs what the kernel's queue with this doorbell has been given, unless it copies. The driver
    /// polls only briefly for the schedulers' answers.
    pub fn serve_doorbell(&self, doorbell: u64) {
        let slots = self.firmware.slots.lock().unwrap();
        let is_scheduler = |slot: &Slot| matches!(slot, Slot::Compute { .. });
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
                let vmids = (1..16).filter(|vmid| control >> vmid & 1 != 0);
                self.firmware.run_list.lock().unwrap().vmids = vmids.collect();
            }
            // The rest say which hardware queues may be used, and there is no shortage here.
            (SET_RESOURCES, _) => {}
            (MAP_QUEUES, &[control, _, low, high, _, _]) => {
                let slot = Slot::Compute {
                    engine: bits(control, 18, 3) + 1,
                    pipe: bits(control, 16, 2),
                    queue: bits(control, 13, 3),
                };
                if slot == own {
                    return Err(unknown(command));
                }
                let words: [u32; mqd::WORDS] =
                    self.read(wide(low, high) + mqd::COMPUTE_REGISTERS)?;
                self.load_slot(slot, Some(&words));
            }
            (UNMAP_QUEUES, &[control, which, ..]) if bits(control, 4, 2) == BY_DOORBELL => {
                let slots = self.firmware.slots.lock().unwrap().clone();
                let doorbell = u64::from(bits(which, 2, 26)) * 4;
                for (slot, _) in slots.iter().filter(|it| it.1.1 == doorbell && *it.0 != own) {
                    self.load_slot(*slot, None);
                }
            }
            (UNMAP_QUEUES, &[control, which, ..]) => {
                self.preempt((bits(control, 4, 2) == BY_PASID).then_some(bits(which, 0, 16)))?
            }
            (QUERY_STATUS, &[control, _, low, high, data_low, data_high])
                if control >> 30 == FENCE =>
            {
                self.write(wide(low, high), wide(data_low, data_high))?
            }
            (RUN_LIST, &[low, high, control]) => {
                let mut words = vec![0u32; bits(control, 0, 20) as usize];
                let mut bus = Bus::new(self.kernel_space());
                bus.read_bytes(
                    wide(low & !3, high),
                    words.as_mut_bytes(),
                    kfdsim_gpu::Access::Read,
                )
                .map_err(unreachable_memory)?;
                self.run(&words)?
            }
            _ => return Err(unknown(command)),
        }
        Ok(())
    }

    /// Takes the queues of one process, or of all, off the hardware.
    fn preempt(&'static self, pasid: Option<u32>) -> Result<(), String> {
        let mut list = self.firmware.run_list.lock().unwrap();
        for (&address, user) in &mut list.queues {
            if user.is_mapped && pasid.is_none_or(|pasid| pasid == user.pasid) {
                user.queue.preempt();
                user.is_mapped = false;
                self.write(address, user.mark)?;
            }
        }
        Ok(())
    }

    /// Does `work` while none of a process's queues is touching memory.
    pub fn while_paused(&self, pasid: u32, work: impl FnOnce()) {
        let list = self.firmware.run_list.lock().unwrap();
        let running = list
            .queues
            .values()
            .filter(|it| it.is_mapped && it.pasid == pasid);
        running.clone().for_each(|user| user.queue.preempt());
        work();
        running.for_each(|user| user.queue.resume());
    }

    /// Maps every queue of a run list. There is room for all at once, so none take turns.
    fn run(&'static self, mut words: &[u32]) -> Result<(), String> {
        let list = &mut *self.firmware.run_list.lock().unwrap();
        // Nothing says that a queue has been destroyed, until its descriptor is used for another.
        list.queues.retain(|&address, user| {
            let lives = user.is_mapped || self.read(address) == Ok(user.mark);
            if !lives {
                user.queue.stop();
            }
            lives
        });
        let mut vmids = list.vmids.clone().into_iter().cycle();
        let mut process = None;
        while let Some(&header) = words.first() {
            let split = words.split_at_checked(bits(header, 16, 14) as usize + 2);
            let (command, rest) = split.ok_or_else(|| unknown(words))?;
            match (bits(header, 8, 8), &process) {
                (MAP_PROCESS, _) if command.len() == 21 => {
                    let vmid = vmids
                        .next()
                        .ok_or("the scheduler has been given no VMIDs")?;
                    process = Some(self.map_process(command, vmid));
                }
                (MAP_QUEUES, Some(process)) if command.len() == 7 => {
                    self.map_queue(list, process, command)?
                }
                // A list that is too long for real hardware ends by starting again.
                (RUN_LIST, _) if rest.is_empty() => {}
                _ => return Err(unknown(command)),
            }
            words = rest;
        }
        Ok(())
    }

    fn map_process(&'static self, command: &[u32], vmid: u32) -> Process {
        let pair = |low: usize| wide(command[low], command[low + 1]);
        let address = |low| ((pair(low) << 24) as i64 >> 16) as u64;
        let space = self.space(bits(command[1], 0, 16));
        space.load(Context {
            vmid,
            root: pair(2),
            xnack: command[5] & RETRY_DISABLED == 0,
            trap_handler: (pair(6) != 0).then(|| TrapHandler {
                tba: address(6),
                tma: address(8),
                is_first_level: true,
            }),
        });
        Process {
            space,
            apertures: command[4],
        }
    }

    fn map_queue(
        &'static self,
        list: &mut RunList,
        process: &Process,
        command: &[u32],
    ) -> Result<(), String> {
        let (control, mqd) = (command[1], wide(command[3], command[4]));
        let sdma_engine = match (bits(control, 2, 2), bits(control, 26, 3)) {
            (0, engine) => engine.checked_sub(2),
            (group, engine) => Some((group - 1) * 8 + engine),
        };
        let (descriptor, mark_address) = match sdma_engine {
            None => {
                let words: [u32; mqd::WORDS] = self.read(mqd + mqd::COMPUTE_REGISTERS)?;
                (Descriptor::compute(&words), mqd + mqd::COMPUTE_SAVE_TIME)
            }
            Some(engine) => {
                let words: [u32; mqd::WORDS] = self.read(mqd)?;
                let descriptor =
                    Descriptor::user_sdma(&words, engine, wide(command[5], command[6]));
                (descriptor, mqd + mqd::SDMA_COMMAND_STATE)
            }
        };
        let queue = if let Some(user) = list.queues.get_mut(&mark_address) {
            user.is_mapped = true;
            user.queue.clone()
        } else {
            let space = process.space.clone();
            let queue = QueuePort::start(space, None, descriptor, process.apertures)?;
            list.last_mark += 1;
            let user = UserQueue {
                queue: queue.clone(),
                pasid: process.space.pasid,
                mark: list.last_mark,
                is_mapped: true,
            };
            list.queues.insert(mark_address, user);
            queue
        };
        queue.cooperative.store(bits(control, 12, 1) == 1, Relaxed);
        queue.update(descriptor.ring, false);
        Ok(())
    }
}
