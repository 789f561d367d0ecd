//! SDMA queues that clients write packets to themselves. Their size and indices are in bytes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::descriptor::{Descriptor, Header, READ_INDEX, WRITE_INDEX};
use super::{Queue, Queues};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::signal::OwnedSignal;
use crate::thunk::uapi::kfd::MAX_QUEUE_PRIORITY;
use crate::thunk::{Buffer, HardwareQueue, QueueKind, QueueSpec, lock};

/// The kernel would make a smaller ring this size without saying so.
const LEAST_BYTES: u32 = 1024;

pub struct SdmaQueue {
    /// Absent once the queue has been inactivated. It is dropped before the buffers.
    hardware: Mutex<Option<HardwareQueue>>,
    pub(super) agent: usize,
    pub(super) engine: u32,
    /// Its stores write to the descriptor, so it is lent to no one.
    doorbell: OwnedSignal,
    descriptor: Descriptor,
    _ring: Buffer,
}

impl SdmaQueue {
    pub(super) fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    pub(super) fn doorbell_address(&self) -> u64 {
        self.doorbell.load() as u64
    }

    /// # Safety
    /// No kernel may ring its doorbell again, nor a thread be ringing it, since another queue may get it.
    pub(super) unsafe fn inactivate(&self) {
        self.doorbell.mute_doorbell();
        lock(&self.hardware).take();
    }
}

impl Queues {
    /// Returns the new queue's address. Without an `engine`, queues get each in turn.
    pub fn create_sdma(
        &self,
        gpu: GpuAgent,
        bytes: u32,
        ring_in_vram: bool,
        engine: Option<u32>,
    ) -> Result<usize> {
        let (driver, properties) = (self.machine.driver, gpu.properties());
        let engines = properties.num_sdma_engines + properties.num_sdma_xgmi_engines;
        ensure!(
            engine.is_none_or(|engine| engine < engines),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "node {} has only {engines} SDMA engines",
            gpu.agent.node.id
        );
        ensure!(
            bytes >= LEAST_BYTES,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "an SDMA queue holds at least {LEAST_BYTES} bytes"
        );
        ensure!(
            driver.is_at_least(17) && engines > 0,
            HSA_STATUS_ERROR_INVALID_QUEUE_CREATION,
            "an SDMA queue needs an engine, and KFD 1.17 or later to choose it"
        );
        gpu.check_running()?;
        let turn = &self.activate(gpu)?.engine_turn;
        let engine = engine.unwrap_or_else(|| turn.fetch_add(1, Relaxed) % engines);
        let ring = self.ring_buffer(gpu, bytes as usize, ring_in_vram)?;
        if ring_in_vram {
            // Zeros are no-ops, which clients pad with.
            ring.write_vram(0, &vec![0; bytes as usize]);
        }
        let descriptor = self.pinned_descriptor(gpu)?;
        let doorbell = self.signals.create_owned(0, false)?;
        // SAFETY: the queue is new, and owns its ring and doorbell.
        unsafe {
            descriptor.reset(&Header {
                kind: HSA_QUEUE_TYPE_SINGLE.0,
                features: 0,
                ring: ring.address(),
                packets: bytes,
                doorbell: doorbell.handle(),
            })
        };
        let address = descriptor.address();
        let spec = QueueSpec {
            kind: QueueKind::SdmaOnEngine(engine),
            ring: ring.address(),
            ring_bytes: bytes,
            read_index: address + READ_INDEX,
            write_index: address + WRITE_INDEX,
            priority: MAX_QUEUE_PRIORITY,
        };
        // SAFETY: it is dropped before its buffers, and only the client writes packets.
        let hardware = unsafe { HardwareQueue::create(driver, gpu.gpu.device, &spec) }?;
        // SAFETY: only the client stores to it, until it is muted.
        if let Some(register) = unsafe { hardware.doorbell() } {
            // SAFETY: this queue owns it.
            unsafe { doorbell.become_doorbell(register, address) };
            // SAFETY: only the client stores to the signal, which is dropped before the descriptor.
            unsafe { doorbell.also_store_write_index() };
        }
        let queue = SdmaQueue {
            hardware: Mutex::new(Some(hardware)),
            agent: gpu.agent.index,
            engine,
            doorbell,
            descriptor,
            _ring: ring,
        };
        Ok(self.publish(address, Queue::Sdma(Arc::new(queue))))
    }
}
