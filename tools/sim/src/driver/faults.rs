//! The interrupt handlers: how completions, exceptions and faults reach the process.

use super::{Device, Process};
use crate::host;
use kfdsim_gpu::{Fault, FaultKind};
use kfdsim_machine::PAGE;
use rocr_uapi::kfd::{ContextSaveHeader, HwException, MemoryException, SetEvent, event_type};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use zerocopy::transmute;

impl Process {
    pub fn interrupt(&self, event_id: u32) {
        self.events.lock().unwrap().interrupt(event_id);
    }

    /// Delivers exception bits through the header of a queue's context-save area. Gives `false` if
    /// the process has not asked for that.
    pub fn queue_exception(&self, context_save: u64, bits: u64) -> bool {
        if !self.runtime_enabled.load(Relaxed) || !host::can_access(context_save, false) {
            return false;
        }
        // SAFETY: the area starts on a page that was just found readable.
        let header = unsafe { (context_save as *const ContextSaveHeader).read_unaligned() };
        let payload = header.err_payload_addr;
        if payload.is_multiple_of(8) && host::can_access(payload, true) {
            // SAFETY: the word is aligned, and was just found writable.
            unsafe { AtomicU64::from_ptr(payload as *mut u64) }.fetch_or(bits, Release);
        }
        self.set_event(&mut SetEvent {
            event_id: header.err_event_id,
            pad: 0,
        })
        .is_ok()
    }

    /// Stops the process's queues on the GPU and sets its memory events.
    pub fn memory_fault(&self, device: &Device, fault: Fault, context: &str) {
        let Fault {
            address,
            access,
            kind,
        } = fault;
        self.log.report(&format!(
            "GPU {} fault: {access} of {address:#x}: {context}",
            device.index
        ));
        device.halted.store(true, Release);
        let exception = MemoryException {
            not_present: (kind == FaultKind::NotPresent).into(),
            read_only: (kind == FaultKind::ReadOnly).into(),
            // From gfx9, the kernel does not read this from the interrupt.
            no_execute: 0,
            va: address & !(PAGE - 1),
            gpu_id: device.gpu.gpu_id,
            ..MemoryException::default()
        };
        self.events
            .lock()
            .unwrap()
            .broadcast(event_type::MEMORY, transmute!(exception));
    }

    pub fn reset(&self, gpu: usize) -> Option<()> {
        self.hang(self.devices.get(gpu)?, "the program asked for a reset");
        Some(())
    }

    /// Goes straight to the GPU reset that would follow a hang.
    pub fn hang(&self, device: &Device, why: &str) {
        self.log
            .report(&format!("GPU {} hang: {why}", device.index));
        device.halted.store(true, Release);
        let exception = HwException {
            memory_lost: 1,
            gpu_id: device.gpu.gpu_id,
            ..HwException::default()
        };
        self.events.lock().unwrap().broadcast(
            event_type::HW_EXCEPTION,
            transmute!([exception, HwException::default()]),
        );
    }
}
