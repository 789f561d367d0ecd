//! What clients can ask about a queue on a GPU.

use super::{Queue, Queues};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::thunk::uapi::kfd::exception;

pub struct QueueInfo<'a> {
    pub gpu: GpuAgent<'a>,
    pub id: u64,
    pub doorbell: u64,
    /// The descriptor whose indices the client uses.
    pub indices: usize,
    pub sdma_engine: Option<u32>,
    /// Present for a counted queue.
    pub users: Option<u32>,
    /// The address and reasons, if one of its own waves had a memory fault. Both are zero until the
    /// kernel has reported them.
    pub fault: Option<(u64, u32)>,
}

impl Queues {
    pub fn info(&self, address: usize) -> Result<QueueInfo<'_>> {
        let entry = self.get(address)?;
        let of = |agent, doorbell| QueueInfo {
            gpu: self.machine.gpu_at(agent),
            id: entry.descriptor().id(),
            doorbell,
            indices: address,
            sdma_engine: None,
            users: None,
            fault: None,
        };
        if let Queue::Sdma(queue) = &entry {
            return Ok(QueueInfo {
                sdma_engine: Some(queue.engine),
                ..of(queue.agent, queue.doorbell_address())
            });
        }
        let queue = entry.clone().on_gpu();
        let queue = queue.ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)?;
        let mut info = of(queue.agent(), queue.doorbell_address());
        if let Queue::Counted(_) = entry {
            (info.indices, info.users) = (queue.address(), self.users_of(&queue));
        }
        if queue.kit().exceptions.load() >> (exception::WAVE_MEMORY_VIOLATION - 1) & 1 == 1 {
            let fault = self.per_gpu(info.gpu).fault.get();
            info.fault = Some(fault.copied().unwrap_or_default());
        }
        Ok(info)
    }
}
