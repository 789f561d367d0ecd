//! The queues of processes, which a scheduler puts on the hardware and takes off.
//!
//! A preempted queue keeps its state here. Its descriptor gets a mark, by which a queue that is
//! mapped later is known to be the same one.

use crate::Card;
use crate::context_save;
use crate::mqd::Descriptor;
use crate::port::QueuePort;
use crate::vm::Space;
use kfdsim_gpu::Queue;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct UserQueue {
    queue: Arc<Queue>,
    pub space: Arc<Space>,
    pub doorbell: u64,
    mark: u64,
    is_mapped: bool,
}

#[derive(Default)]
pub struct UserQueues {
    /// The VMIDs that processes may have.
    pub vmids: Vec<u32>,
    /// By the address of the mark.
    queues: HashMap<u64, UserQueue>,
    last_mark: u64,
    /// What the MES has been told of each process's debugger, by the address of its context.
    pub debug_controls: HashMap<u64, u32>,
}

pub struct Process {
    pub space: Arc<Space>,
    /// `SH_MEM_BASES`.
    pub apertures: u32,
    /// `SPI_GDBG_PER_VMID_CNTL`.
    pub debug_control: u32,
}

impl UserQueues {
    pub fn allow_vmids(&mut self, mask: u32) {
        self.vmids = (1..16).filter(|vmid| mask >> vmid & 1 != 0).collect();
    }

    pub fn mapped(&self) -> impl Iterator<Item = &UserQueue> + Clone {
        self.queues.values().filter(|user| user.is_mapped)
    }

    /// Nothing says that a queue has been destroyed, until its descriptor is used for another.
    pub fn forget_destroyed(&mut self, card: &'static Card) {
        self.queues.retain(|&address, user| {
            let lives = user.is_mapped || card.read(address) == Ok(user.mark);
            if !lives {
                user.queue.stop();
            }
            lives
        });
    }

    pub fn map(
        &mut self,
        process: &Process,
        descriptor: Descriptor,
        mark_address: u64,
        cooperative: bool,
    ) -> Result<(), String> {
        let queue = if let Some(user) = self.queues.get_mut(&mark_address) {
            user.is_mapped = true;
            user.queue.clone()
        } else {
            let space = process.space.clone();
            let queue = QueuePort::start(space.clone(), None, descriptor, process.apertures)?;
            self.last_mark += 1;
            let user = UserQueue {
                queue: queue.clone(),
                space,
                doorbell: descriptor.doorbell,
                mark: self.last_mark,
                is_mapped: true,
            };
            self.queues.insert(mark_address, user);
            queue
        };
        queue.cooperative.store(cooperative, Relaxed);
        context_save::restore(process, &queue, mark_address)?;
        queue.update(descriptor.ring, false);
        Ok(())
    }

    /// Takes the chosen queues off the hardware.
    pub fn preempt(&mut self, chosen: impl Fn(&UserQueue) -> bool) -> Result<(), String> {
        for (&address, user) in &mut self.queues {
            if user.is_mapped && chosen(user) {
                context_save::save(&user.space, &user.queue, address)?;
                user.is_mapped = false;
                user.space.card.write(address, user.mark)?;
            }
        }
        Ok(())
    }

    /// Stops or restarts the mapped queues of one process, or of all.
    pub fn set_paused(&self, pasid: Option<u32>, paused: bool) {
        let chosen = |user: &&UserQueue| pasid.is_none_or(|pasid| pasid == user.space.pasid);
        for user in self.mapped().filter(chosen) {
            if paused {
                user.queue.preempt();
            } else {
                user.queue.resume();
            }
        }
    }
}

impl Card {
    /// Does `work` while none of a process's queues is touching memory.
    pub fn while_paused(&self, pasid: u32, work: impl FnOnce()) {
        let queues = self.user_queues.lock().unwrap();
        queues.set_paused(Some(pasid), true);
        work();
        queues.set_paused(Some(pasid), false);
    }
}
