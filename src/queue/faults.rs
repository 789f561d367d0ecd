//! Events that concern the whole process: memory faults, resets and shutdown.

use std::sync::{Arc, Mutex};

use zerocopy::FromZeros;

use super::Queues;
use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::logging::print_verbatim;
use crate::memory::Memory;
use crate::thunk::lock;
use crate::thunk::uapi::kfd::{HwException, MemoryException};

/// Says whether it has dealt with the event.
pub type EventHandler = Arc<dyn Fn(&hsa_amd_event_t) -> bool + Send + Sync>;

pub struct Faults {
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    handlers: Mutex<Vec<EventHandler>>,
}

/// Each cause that the kernel gives for a fault, with the words that tools look for.
fn causes(fault: &MemoryException) -> Vec<(hsa_amd_memory_fault_reason_t, &'static str)> {
    let known = [
        (
            fault.not_present != 0,
            HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT,
            "Page not present or supervisor privilege",
        ),
        (
            fault.read_only != 0,
            HSA_AMD_MEMORY_FAULT_READ_ONLY,
            "Write access to a read-only page",
        ),
        (
            fault.no_execute != 0,
            HSA_AMD_MEMORY_FAULT_NX,
            "Execute access to a page marked NX",
        ),
        (
            fault.error_type == 2,
            HSA_AMD_MEMORY_FAULT_DRAMECC,
            "DRAM ECC failure",
        ),
        (
            fault.error_type == 1,
            HSA_AMD_MEMORY_FAULT_SRAMECC,
            "SRAM ECC failure",
        ),
        (
            fault.error_type == 3,
            HSA_AMD_MEMORY_FAULT_HANG,
            "Generic hang recovery",
        ),
        (
            fault.imprecise != 0,
            HSA_AMD_MEMORY_FAULT_IMPRECISE,
            "Unknown",
        ),
    ];
    known
        .into_iter()
        .filter(|cause| cause.0)
        .map(|(_, reason, words)| (reason, words))
        .collect()
}

impl Queues {
    pub(super) fn dump_core(&self, gpu: GpuAgent) {
        crate::coredump::after_exception(&self.machine, &self.memory, gpu, |running| {
            for queue in self.monitored_queues() {
                if let Err(error) = queue.set_running(running) {
                    log::warn!("{error}");
                }
            }
        });
    }
}

impl Faults {
    pub(super) fn new(machine: Arc<Machine>, memory: Arc<Memory>) -> Self {
        Self {
            machine,
            memory,
            handlers: Mutex::default(),
        }
    }

    pub fn add_handler(&self, handler: EventHandler) {
        lock(&self.handlers).push(handler);
    }

    /// Tells every handler, and says whether any dealt with the event.
    fn announce(&self, event_type: hsa_amd_event_type_t, payload: EventPayload) -> bool {
        let (handlers, event) = (
            lock(&self.handlers).clone(),
            hsa_amd_event_t {
                event_type,
                payload,
            },
        );
        handlers.iter().filter(|handler| handler(&event)).count() > 0
    }

    pub fn announce_shutdown(&self) {
        self.announce(HSA_AMD_SYSTEM_SHUTDOWN_EVENT, EventPayload::new_zeroed());
    }

    /// Events also come for GPUs that the process does not use.
    ///
    /// # Safety
    /// As for [`GpuAgent::halt`].
    unsafe fn halt(&self, gpu_id: u32) -> Option<GpuAgent<'_>> {
        let mut gpus = self.machine.gpus();
        let gpu = gpus.find(|gpu| gpu.gpu.device.gpu_id == gpu_id)?;
        // SAFETY: the caller's promise.
        unsafe { gpu.halt() };
        Some(gpu)
    }

    /// # Safety
    /// The kernel must have reported it.
    pub(super) unsafe fn memory_fault(&self, fault: &MemoryException, queues: &Queues) {
        // SAFETY: the kernel stops the queues before it reports this.
        let Some(gpu) = (unsafe { self.halt(fault.gpu_id) }) else {
            return;
        };
        let causes = causes(fault);
        let memory_fault = hsa_amd_gpu_memory_fault_info_t {
            agent: gpu.agent.handle(),
            virtual_address: fault.va,
            fault_reason_mask: causes.iter().fold(0, |mask, (reason, _)| mask | reason.0),
        };
        let record = &queues.per_gpu(gpu).fault;
        record.get_or_init(|| (fault.va, memory_fault.fault_reason_mask));
        let reason = causes.first().map_or("Unknown", |cause| cause.1);
        // It comes before the handlers, since HIP's may end the process.
        if self.machine.config.vm_fault_message {
            let page = fault.va as usize;
            log::error!(
                "a memory fault at {page:#x} has stopped the GPU of node {} ({reason})",
                gpu.agent.node.id
            );
            log::error!("the page is {}", self.memory.describe_fault(page, gpu));
            queues.log_kernels_on(gpu, Some(page));
        }
        if self.announce(
            HSA_AMD_GPU_MEMORY_FAULT_EVENT,
            EventPayload { memory_fault },
        ) {
            return;
        }
        if self.machine.config.vm_fault_message {
            let address = if fault.va == 0 {
                "(nil)".to_owned()
            } else {
                format!("{:#x}", fault.va)
            };
            print_verbatim(format_args!(
                "Memory access fault by GPU node-{} (Agent handle: {:#x}) on address {address}{}. Reason: {reason}.",
                gpu.agent.node.id,
                gpu.agent.handle().handle,
                if fault.imprecise != 0 {
                    "(may not be exact address)"
                } else {
                    ""
                },
            ));
        }
        queues.dump_core(gpu);
        std::process::abort();
    }

    /// # Safety
    /// The kernel must have reported it.
    pub(super) unsafe fn gpu_reset(&self, reset: &HwException, queues: &Queues) {
        const CAUSED_BY_ECC: u32 = 1;
        // SAFETY: the kernel stops the queues before it reports this.
        let Some(gpu) = (unsafe { self.halt(reset.gpu_id) }) else {
            return;
        };
        let (reset_cause, words) = match reset.reset_cause {
            CAUSED_BY_ECC => (HSA_AMD_HW_EXCEPTION_CAUSE_ECC, "ECC"),
            _ => (HSA_AMD_HW_EXCEPTION_CAUSE_GPU_HANG, "GPU Hang"),
        };
        let (agent, reset_type) = (gpu.agent.handle(), HSA_AMD_HW_EXCEPTION_RESET_TYPE_OTHER);
        let hw_exception = hsa_amd_gpu_hw_exception_info_t {
            agent,
            reset_type,
            reset_cause,
        };
        let node = gpu.agent.node.id;
        log::error!("a reset has stopped the GPU of node {node} ({words})");
        queues.log_kernels_on(gpu, None);
        if !self.announce(
            HSA_AMD_GPU_HW_EXCEPTION_EVENT,
            EventPayload { hw_exception },
        ) {
            print_verbatim(format_args!(
                "HW Exception by GPU node-{node} (Agent handle: {:#x}) reason :{words}",
                agent.handle
            ));
            std::process::abort();
        }
    }
}
