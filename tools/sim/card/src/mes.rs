//! gfx11's scheduler, which is told of each queue on its own, in frames of 64 dwords.

use crate::Card;
use crate::context_save::SETS_TTMPS;
use crate::firmware::{ComputeSlot, unknown};
use crate::mqd::{self, Descriptor};
use crate::user_queues::Process;
use crate::vm::Context;
use kfdsim_gpu::{TrapHandler, bits, wide};

/// The version of the interface, and the firmware's own. The driver chooses its commands by them.
pub const VERSION: u32 = 0x2a << 12 | 0x92;

const FRAME_WORDS: usize = 64;
type Frame = [u32; FRAME_WORDS];

const SET_RESOURCES: u32 = 0;
const ADD_QUEUE: u32 = 2;
const REMOVE_QUEUE: u32 = 3;
const SUSPEND: u32 = 6;
const RESUME: u32 = 7;
const QUERY_STATUS: u32 = 11;
const MISCELLANEOUS: u32 = 14;
const SET_MORE_RESOURCES: u32 = 19;

/// The miscellaneous commands.
const WRITE_REGISTER: u32 = 0;
const AWAIT_REGISTER: u32 = 4;
const SET_DEBUGGER: u32 = 5;
const CHANGE_CONFIGURATION: u32 = 8;

/// The kinds of queue.
const GRAPHICS: u32 = 0;
const COMPUTE: u32 = 1;
const SDMA: u32 = 2;

/// Flags of `ADD_QUEUE`, and one of `REMOVE_QUEUE`.
const IS_KFDS: u32 = 1 << 9;
const TRAPS: u32 = 1 << 10;
const TAKES_A_SLOT: u32 = 1 << 13;
const IS_EXCLUSIVE: u32 = 1 << 14;
const HAS_A_SLOT: u32 = 1 << 3;

/// The driver does not pass a process's windows on LDS and scratch, which are the same for all.
const APERTURES: u32 = 1 << 16 | 2;

pub struct Mes {
    descriptor: Descriptor,
    /// In dwords.
    position: u64,
}

impl Card {
    pub fn start_mes(&self, descriptor: Descriptor) {
        *self.mes.lock().unwrap() = Some(Mes {
            descriptor,
            position: 0,
        });
    }

    /// Runs the frames before `end`, if the doorbell is the scheduler's.
    pub fn serve_mes(&'static self, doorbell: u64, end: u64) {
        if let Some(mes) = &mut *self.mes.lock().unwrap()
            && mes.descriptor.doorbell == doorbell
            && let Err(why) = self.run_frames(mes, end)
        {
            self.observer.hang(&format!("in the MES, {why}"));
        }
    }

    fn run_frames(&'static self, mes: &mut Mes, end: u64) -> Result<(), String> {
        let ring = mes.descriptor.ring;
        while mes.position < end {
            let frame: Frame = self.read(ring.base + mes.position * 4 % ring.size)?;
            let status = self.run_frame(&frame)?;
            mes.position += FRAME_WORDS as u64;
            let [address, value] = [status, status + 2].map(|it| wide(frame[it], frame[it + 1]));
            self.write(address, value)?;
        }
        Ok(())
    }

    /// Gives the place in the frame that says how to report its completion.
    fn run_frame(&'static self, frame: &Frame) -> Result<usize, String> {
        let (operation, is_for_all) = (bits(frame[0], 4, 8), frame[1] & 1 != 0);
        let queues = || self.user_queues.lock().unwrap();
        Ok(match operation {
            _ if bits(frame[0], 12, 8) as usize != FRAME_WORDS => return Err(unknown(frame)),
            SET_RESOURCES => {
                queues().allow_vmids(frame[2]);
                50
            }
            SET_MORE_RESOURCES => 1,
            QUERY_STATUS => 2,
            ADD_QUEUE => {
                self.add_queue(frame)?;
                37
            }
            REMOVE_QUEUE => {
                let doorbell = u64::from(frame[1]) * 4;
                if frame[4] & HAS_A_SLOT != 0 {
                    self.unmap_slots(doorbell, None);
                } else {
                    queues().preempt(|user| user.doorbell == doorbell)?;
                }
                5
            }
            SUSPEND if is_for_all => {
                queues().set_paused(None, true);
                7
            }
            RESUME if is_for_all => {
                queues().set_paused(None, false);
                4
            }
            MISCELLANEOUS => {
                self.run_miscellaneous(frame)?;
                2
            }
            _ => return Err(unknown(frame)),
        })
    }

    fn run_miscellaneous(&'static self, frame: &Frame) -> Result<(), String> {
        match (frame[1], &frame[6..]) {
            (WRITE_REGISTER, &[register, value, ..]) => self.write_register(register, value),
            // A request in one register, and its answer in another.
            (AWAIT_REGISTER, &[1, request, mask, first, second, ..]) => {
                self.write_register(first, request);
                if self.read_register(second) & mask != request & mask {
                    return Err(format!("register {second:#x} never answers"));
                }
            }
            (SET_DEBUGGER, &[low, high, _, control, ..]) => {
                let controls = &mut self.user_queues.lock().unwrap().debug_controls;
                controls.insert(wide(low, high), control);
            }
            (CHANGE_CONFIGURATION, _) => {}
            _ => return Err(unknown(frame)),
        }
        Ok(())
    }

    fn add_queue(&'static self, frame: &Frame) -> Result<(), String> {
        let pair = |low: usize| wide(frame[low], frame[low + 1]);
        let (mqd, kind, flags) = (pair(19), frame[27], frame[36]);
        let (descriptor, mark) = match kind {
            GRAPHICS | COMPUTE if flags & TAKES_A_SLOT != 0 => {
                let slot = ComputeSlot {
                    xcc: 0,
                    engine: kind,
                    pipe: frame[48],
                    queue: frame[49],
                };
                return self.map_slot(slot, mqd);
            }
            GRAPHICS | COMPUTE => (self.compute_descriptor(mqd)?, mqd::COMPUTE_SAVE_TIME),
            SDMA => (
                Descriptor::mes_sdma(&self.read(mqd)?),
                mqd::SDMA_COMMAND_STATE,
            ),
            _ => return Err(unknown(frame)),
        };
        let descriptor = Descriptor {
            gart_write_pointer: Some(pair(21)),
            // Linux 6 tests the scheduler with such queues.
            is_kernels: flags & IS_KFDS == 0,
            ..descriptor
        };
        let queues = &mut *self.user_queues.lock().unwrap();
        queues.forget_destroyed(self);
        let space = self.space(frame[1]);
        // A process keeps its VMID, and what the TLB has of it, while any of its queues is mapped.
        if queues.mapped().all(|user| user.space.pasid != space.pasid) {
            let users = |vmid: &&u32| {
                let mapped = queues.mapped();
                mapped
                    .filter(|it| it.space.context().vmid == **vmid)
                    .count()
            };
            let vmid = queues.vmids.iter().min_by_key(users);
            space.load(Context {
                vmid: *vmid.ok_or("the scheduler has been given no VMIDs")?,
                root: pair(2),
                xnack: false,
                trap_handler: (pair(33) != 0).then(|| TrapHandler {
                    tba: pair(33),
                    tma: pair(41),
                    is_first_level: true,
                }),
            });
        }
        let process = Process {
            space,
            apertures: APERTURES,
            debug_control: queues.debug_controls.get(&pair(10)).unwrap_or(&0)
                | if flags & TRAPS != 0 { SETS_TTMPS } else { 0 },
        };
        queues.map(&process, descriptor, mqd + mark, flags & IS_EXCLUSIVE != 0)
    }

    /// The PASID that has a VMID, by which the driver finds the TLB that it must invalidate.
    ///
    /// Processes that share a VMID here would take turns on hardware, and each turn starts with an
    /// empty TLB. The driver cannot find those that wait, so theirs are emptied as it looks.
    pub fn owner_of(&self, vmid: u32) -> u32 {
        let queues = self.user_queues.lock().unwrap();
        let spaces = queues.mapped().map(|user| &user.space);
        let spaces = spaces.filter(|space| space.context().vmid == vmid);
        let owner = spaces.clone().map(|space| space.pasid).min().unwrap_or(0);
        for waiting in spaces.filter(|space| space.pasid != owner) {
            waiting.invalidate();
        }
        owner
    }
}

#[cfg(test)]
mod tests;
