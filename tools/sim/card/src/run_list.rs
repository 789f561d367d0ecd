//! gfx9's run lists, which name every process and queue that may run.

use crate::Card;
use crate::firmware::{MAP_QUEUES, RUN_LIST, unknown};
use crate::mqd::{self, Descriptor};
use crate::user_queues::{Process, UserQueues};
use crate::vm::Context;
use kfdsim_gpu::{TrapHandler, bits, wide};

const MAP_PROCESS: u32 = 0xa1;

/// In a process's `SH_MEM_CONFIG`.
const RETRY_DISABLED: u32 = 1 << 12;

impl Card {
    /// Maps every queue of a run list. There is room for all at once, so none take turns.
    pub fn run(&'static self, mut words: &[u32]) -> Result<(), String> {
        let queues = &mut *self.user_queues.lock().unwrap();
        queues.forget_destroyed(self);
        let mut vmids = queues.vmids.clone().into_iter().cycle();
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
                    self.map_queue(queues, process, command)?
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
            debug_control: command[14],
        }
    }

    fn map_queue(
        &'static self,
        queues: &mut UserQueues,
        process: &Process,
        command: &[u32],
    ) -> Result<(), String> {
        let (control, mqd) = (command[1], wide(command[3], command[4]));
        let sdma_engine = match (bits(control, 2, 2), bits(control, 26, 3)) {
            (0, engine) => engine.checked_sub(2),
            (group, engine) => Some((group - 1) * 8 + engine),
        };
        let (descriptor, mark_address) = match sdma_engine {
            None => (self.compute_descriptor(mqd)?, mqd + mqd::COMPUTE_SAVE_TIME),
            Some(engine) => {
                let words: [u32; mqd::WORDS] = self.read(mqd)?;
                let descriptor =
                    Descriptor::user_sdma(&words, engine, wide(command[5], command[6]));
                (descriptor, mqd + mqd::SDMA_COMMAND_STATE)
            }
        };
        queues.map(process, descriptor, mark_address, bits(control, 12, 1) == 1)
    }
}
