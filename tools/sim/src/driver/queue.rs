//! One of the process's queues, and how it is handed to the GPU.

use super::port::QueuePort;
use super::{Device, Setup};
use kfdsim_gpu::{Bus, Format, Memory, Model, QueueSetup, Ring, Witness};
use rocr_uapi::debug::QUEUE_NEW;
use rocr_uapi::kfd::{ContextSaveHeader, CreateQueue, UpdateQueue};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub struct Queue {
    pub device: &'static Device,
    pub arguments: CreateQueue,
    /// What a debugger has yet to be told of.
    pub exceptions: AtomicU64,
    pub hardware: Arc<kfdsim_gpu::Queue>,
}

impl Queue {
    pub fn start(port: QueuePort, format: Format) -> Arc<Queue> {
        let (process, device, arguments) = (port.process, port.device, port.arguments);
        let gpu = &device.gpu;
        let setup = QueueSetup {
            id: arguments.queue_id,
            model: Model {
                version: gpu.version,
                xccs: gpu.xccs,
                shader_engines: gpu.shader_engines,
                lds_bytes: gpu.lds_bytes,
                firmware: gpu.firmware,
                host_atomics: gpu.host_atomics != 0,
                retire_only: process.settings.retire_only != 0,
            },
            format,
            ring: Ring {
                base: arguments.ring_base_address,
                size: arguments.ring_size.into(),
            },
            read_pointer: arguments.read_pointer_address,
            write_pointer: arguments.write_pointer_address,
            doorbell_id: port.doorbell_id,
            lds_aperture: Setup::LDS_APERTURE,
            scratch_aperture: Setup::SCRATCH_APERTURE,
        };
        let port = Arc::new(port);
        if port.is_tracing() {
            port.trace_creation(format);
        }
        let suspended = arguments.queue_percentage & 0xff == 0;
        Arc::new(Queue {
            device,
            arguments,
            exceptions: AtomicU64::new(QUEUE_NEW),
            hardware: kfdsim_gpu::Queue::start(&process.scheduler, port, setup, suspended),
        })
    }

    pub fn update(&self, arguments: &UpdateQueue) {
        self.hardware.trace("update", || {
            format!(
                "percentage={} priority={}",
                arguments.queue_percentage, arguments.queue_priority
            )
        });
        let ring = Ring {
            base: arguments.ring_base_address,
            size: arguments.ring_size.into(),
        };
        let suspended = arguments.queue_percentage & 0xff == 0 || ring.base == 0;
        self.hardware.update(ring, suspended);
    }
}

impl QueuePort {
    fn trace_creation(self: &Arc<Self>, format: Format) {
        let arguments = &self.arguments;
        let common = format!(
            "type={} ring={} ring_size={:#x} read_pointer={} write_pointer={} percentage={} priority={}",
            arguments.queue_type,
            self.annotate(arguments.ring_base_address),
            arguments.ring_size,
            self.annotate(arguments.read_pointer_address),
            self.annotate(arguments.write_pointer_address),
            arguments.queue_percentage,
            arguments.queue_priority,
        );
        match format {
            Format::Sdma { engine } => {
                self.trace("create.sdma", &format!("{common} engine={engine}"))
            }
            _ => self.trace(
                "create.compute",
                &format!("{common} {} {}", self.context_save(), self.setup()),
            ),
        }
    }

    fn context_save(self: &Arc<Self>) -> String {
        let arguments = &self.arguments;
        let mut bus = Bus::new(self.clone());
        let header = |xcc: u32| {
            let address = arguments.ctx_save_restore_address
                + u64::from(xcc) * u64::from(arguments.ctx_save_restore_size);
            let header: ContextSaveHeader = bus.read(address).unwrap_or_default();
            let delivers = u8::from(header.err_payload_addr != 0 && header.err_event_id != 0);
            format!(
                "{:#x}/{:#x}/{delivers}",
                header.debug_offset, header.debug_size
            )
        };
        format!(
            "eop={} eop_size={:#x} context_save={} context_save_size={:#x} control_stack={:#x} headers={}",
            self.annotate(arguments.eop_buffer_address),
            arguments.eop_buffer_size,
            self.annotate(arguments.ctx_save_restore_address),
            arguments.ctx_save_restore_size,
            arguments.ctl_stack_size,
            (0..self.device.gpu.xccs)
                .map(header)
                .collect::<Vec<_>>()
                .join(","),
        )
    }

    /// The process's settings, which the scheduler loads along with the queue.
    fn setup(&self) -> String {
        let setup = *self.device.setup.lock().unwrap();
        let policy = setup.policy.map_or("unset".to_owned(), |policy| {
            format!(
                "{}/{}/{:#x}",
                policy.default_policy, policy.alternate_policy, policy.misc_process_flag
            )
        });
        let (tba, tma) = setup
            .trap_handler
            .map_or((0, 0), |handler| (handler.tba, handler.tma));
        let scratch_base = if setup.scratch_base == 0 {
            "unset"
        } else {
            "set"
        };
        format!(
            "policy={policy} trap_handler={} trap_memory={} scratch_base={scratch_base}",
            self.annotate(tba),
            self.annotate(tma)
        )
    }
}
