//! The driver's end of a hardware queue: the process's page tables, and its interrupt handlers.

use super::{Backing, Device, Process};
use crate::host;
use kfdsim_check::Stream;
use kfdsim_gpu::{
    Access, Auditor, CodeCache, Fault, Interrupt, Memory, Pages, Port, QueueSetup, Region, Sample,
    TrapHandler, Witness,
};
use rocr_uapi::kfd::CreateQueue;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

pub struct QueuePort {
    pub process: &'static Process,
    pub device: &'static Device,
    pub arguments: CreateQueue,
    pub doorbells: Arc<Backing>,
    pub doorbell_id: u32,
}

impl Pages for Backing {
    fn discard(&self, host: u64, length: u64) -> bool {
        self.punch(host - self.view(), length)
    }
}

// SAFETY: a backing's view lasts as long as it does. The process's own pages are checked when
// translated, and the epoch changes before the process unmaps them.
unsafe impl Memory for QueuePort {
    fn translate(&self, address: u64, access: Access) -> Result<Region, Fault> {
        self.process.translate(self.device, address, access)
    }

    fn epoch(&self) -> u64 {
        self.process.mapping_epoch.load(Acquire)
    }

    fn kind(&self, address: u64) -> String {
        self.process.memory_kind(self.device, address)
    }
}

impl Witness for QueuePort {
    fn is_tracing(&self) -> bool {
        self.process.log.is_tracing()
    }

    fn trace(&self, kind: &str, fields: &str) {
        let (id, gpu) = (self.arguments.queue_id, self.device.index);
        let record = || format!("{kind} queue={id} gpu={gpu} {fields}");
        self.process.log.trace(record);
    }

    fn report(&self, message: &str) {
        let gpu = self.device.index;
        self.process.log.report(&format!("GPU {gpu} {message}"));
    }

    fn count_dispatch(&self) {
        self.process.dispatches.fetch_add(1, Relaxed);
    }

    fn note_new_code(&self, range: Range<u64>) {
        self.process.code_objects.forget(range);
    }

    fn describe_code(&self, entry: u64, pc: u64) -> Option<String> {
        self.process.code_objects.describe(entry, pc)
    }

    fn auditor(self: Arc<Self>, setup: &QueueSetup) -> Option<Box<dyn Auditor>> {
        let (process, gpu) = (self.process, self.device.index);
        let shared = (process.checker.as_ref()?, &process.code_objects);
        Some(Box::new(Stream::new(
            shared,
            Arc::<Self>::downgrade(&self),
            *setup,
            gpu,
        )))
    }
}

impl Port for QueuePort {
    fn doorbell(&self) -> &AtomicU64 {
        self.doorbells.slot(self.doorbell_id)
    }

    fn interrupt(&self, interrupt: Interrupt) -> bool {
        match interrupt {
            Interrupt::Packet(event_id) => self.process.interrupt(event_id),
            Interrupt::Wave { data, privileged } => return self.wave_message(data, privileged),
            Interrupt::Exception(code) => return self.raise(1 << (code - 1)),
            Interrupt::Fault(fault, context) => {
                self.process.memory_fault(self.device, fault, context)
            }
            Interrupt::Hang(why) => self.process.hang(self.device, why),
        }
        false
    }

    fn is_halted(&self) -> bool {
        self.device.halted.load(Acquire)
    }

    fn clock(&self) -> u64 {
        host::gpu_clock(self.device.index)
    }

    fn code(&self) -> &CodeCache {
        &self.device.code
    }

    fn kernel_time_limit(&self) -> Option<Duration> {
        let limit = self.process.settings.kernel_limit_ms;
        (limit != 0).then(|| Duration::from_millis(limit))
    }

    fn trap_handler(&self) -> Option<TrapHandler> {
        self.device.setup.lock().unwrap().trap_handler
    }

    fn sample(&self, instructions: u32, trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        self.device.sample(instructions, trap)
    }
}

impl QueuePort {
    fn raise(&self, exceptions: u64) -> bool {
        self.trace("exception", &format!("bits={exceptions:#x}"));
        self.process
            .queue_exception(self.arguments.ctx_save_restore_address, exceptions)
    }

    fn wave_message(&self, data: u32, privileged: bool) -> bool {
        let (doorbell, exceptions) = (data & 0x3ff, data >> 10 & 0x1ff);
        let names_this_queue = privileged && exceptions != 0 && doorbell == self.doorbell_id;
        if names_this_queue && self.raise(exceptions.into()) {
            return true;
        }
        self.process.interrupt(data & 0xff_ffff);
        // A legacy handler writes the queue's signal itself, and sends that signal's event id.
        privileged && exceptions == 0
    }
}
