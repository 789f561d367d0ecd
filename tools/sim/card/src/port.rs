//! Where a queue plugs into the card, and how its interrupts are told to the driver.

use crate::Card;
use crate::firmware::Slot;
use crate::interrupts::{Cause, Entry};
use crate::layout;
use crate::mqd::Descriptor;
use crate::vm::Space;
use kfdsim_gpu::{
    Access, CodeCache, Fault, FaultKind, Format, Interrupt, Memory, Port, Privileged, Queue,
    QueueSetup, Region, TrapHandler, Witness, bits, exception,
};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const DOORBELLS_PER_PROCESS: u64 = 1024;
/// How long the driver has to mend a fault before it is told again.
const REMINDER: Duration = Duration::from_millis(50);

pub struct QueuePort {
    card: &'static Card,
    space: Arc<Space>,
    /// Only the kernel's queues have one.
    slot: Option<Slot>,
    descriptor: Descriptor,
    /// The pages that the driver has lately been asked for, and when.
    wanted: Mutex<Vec<(u64, Instant)>>,
}

impl QueuePort {
    /// Makes a queue, suspended if it is a process's. `apertures` is `SH_MEM_BASES`.
    pub fn start(
        space: Arc<Space>,
        slot: Option<Slot>,
        descriptor: Descriptor,
        apertures: u32,
    ) -> Result<Arc<Queue>, String> {
        let card = space.card;
        let doorbell = card.physical.doorbells.word64(descriptor.doorbell);
        doorbell.ok_or_else(|| format!("a queue's doorbell is at {:#x}", descriptor.doorbell))?;
        let port = QueuePort {
            card,
            space,
            slot,
            descriptor,
            wanted: Mutex::default(),
        };
        let setup = QueueSetup {
            id: port.doorbell_id(),
            model: card.product.model,
            format: descriptor.format,
            ring: descriptor.ring,
            read_pointer: descriptor.read_pointer,
            write_pointer: descriptor.write_pointer,
            doorbell_id: port.doorbell_id(),
            lds_aperture: u64::from(bits(apertures, 16, 16)) << 48,
            scratch_aperture: u64::from(bits(apertures, 0, 16)) << 48,
        };
        Ok(Queue::start(
            &card.scheduler,
            Arc::new(port),
            setup,
            slot.is_none(),
        ))
    }

    fn doorbell_id(&self) -> u32 {
        (self.descriptor.doorbell / 8 % DOORBELLS_PER_PROCESS) as u32
    }

    fn send(&self, cause: Cause) {
        self.card.interrupt(Entry {
            cause,
            slot: self.slot,
            vmid: self.space.context().vmid,
            pasid: self.space.pasid,
        });
    }

    /// A queue reaches its own XCC's registers by the numbers of the first's.
    fn register(&self, number: u32) -> u32 {
        match self.slot {
            Some(slot) if layout::is_xcc_local(number) => layout::xcc_base(slot.xcc()) + number,
            _ => number,
        }
    }

    fn page_fault(&self, fault: Fault, retry: bool) {
        let permission = match fault.kind {
            FaultKind::NotPresent => 1,
            FaultKind::ReadOnly => 4,
            FaultKind::NoExecute => 8,
        };
        let is_write = u32::from(fault.access == Access::Write);
        let status = permission << 4 | is_write << 18 | self.space.context().vmid << 20;
        let hub = self.card.product.layout.hub;
        self.card.registers.set(hub.fault_status(), status);
        let page = fault.address >> 12;
        let data = [
            page as u32,
            (page >> 32) as u32 & 0xf | is_write << 5 | u32::from(retry) << 7,
        ];
        self.send(Cause::PageFault { permission, data });
    }

    fn hang(&self, why: &str) {
        let why = match self.space.pasid {
            0 => format!("in the kernel's {why}"),
            _ => why.to_owned(),
        };
        self.card.observer.hang(&why);
    }
}

// SAFETY: the space keeps the promise.
unsafe impl Memory for QueuePort {
    fn translate(&self, address: u64, access: Access) -> Result<Region, Fault> {
        self.space.translate(address, access)
    }

    fn epoch(&self) -> u64 {
        self.space.epoch()
    }

    fn kind(&self, address: u64) -> String {
        self.space.kind(address)
    }
}

impl Witness for QueuePort {
    fn is_tracing(&self) -> bool {
        self.card.observer.is_tracing()
    }

    fn trace(&self, kind: &str, fields: &str) {
        let (pasid, id) = (self.space.pasid, self.doorbell_id());
        let fields = format!("pasid={pasid} queue={id} {fields}");
        self.card.observer.trace(kind, &fields);
    }

    fn report(&self, message: &str) {
        self.card.observer.report(message);
    }
}

impl Port for QueuePort {
    fn doorbell(&self) -> &AtomicU64 {
        let doorbell = self
            .card
            .physical
            .doorbells
            .word64(self.descriptor.doorbell);
        doorbell.expect("`start` has checked the doorbell")
    }

    fn write_pointer_alias(&self) -> Option<(Arc<dyn Memory>, u64)> {
        let address = self.descriptor.gart_write_pointer?;
        let kernel = self.card.kernel_space();
        if self.is_tracing() {
            self.trace(
                "write_pointer",
                &format!("gart={}", kernel.annotate(address)),
            );
        }
        Some((kernel, address))
    }

    fn interrupt(&self, interrupt: Interrupt) -> bool {
        match interrupt {
            Interrupt::Packet(number) => self.send(match self.descriptor.format {
                Format::Sdma { engine } => Cause::SdmaTrap { engine, number },
                _ => Cause::EndOfPipe(number),
            }),
            Interrupt::Wave { data, privileged } => {
                self.send(Cause::Wave { data, privileged });
                return privileged;
            }
            // The runtime also hears of it through the queue's own signal, which is all that it
            // listens to on a driver without a debugger interface.
            Interrupt::Exception(code) => {
                if self.descriptor.debuggable && code >= exception::DIM_INVALID {
                    self.send(Cause::BadPacket(code << 10 | self.doorbell_id()));
                }
            }
            Interrupt::Fault(fault, context) => {
                let what = format!("fault: {} of {:#x}: {context}", fault.access, fault.address);
                if self.slot.is_some() {
                    self.hang(&format!("queue, a {what}"));
                } else {
                    self.report(&what);
                    self.page_fault(fault, false);
                }
            }
            Interrupt::Hang(why) => self.hang(why),
        }
        false
    }

    fn retries(&self, fault: Fault) -> bool {
        if !self.space.may_mend(fault.address) {
            return false;
        }
        let (mut wanted, page) = (self.wanted.lock().unwrap(), fault.address >> 12);
        wanted.retain(|(_, asked)| asked.elapsed() < REMINDER);
        if wanted.iter().all(|it| it.0 != page) {
            wanted.push((page, Instant::now()));
            self.trace("retry", &format!("address={:#x}", fault.address));
            self.page_fault(fault, true);
        }
        true
    }

    /// The driver stops a process's other queues itself.
    fn is_halted(&self) -> bool {
        false
    }

    fn clock(&self) -> u64 {
        self.card.clock()
    }

    fn code(&self) -> &CodeCache {
        &self.space.code
    }

    fn trap_handler(&self) -> Option<TrapHandler> {
        self.space.context().trap_handler
    }

    fn privileged(&self) -> Option<&dyn Privileged> {
        (self.slot.is_some() || self.descriptor.is_kernels).then_some(self)
    }
}

impl Privileged for QueuePort {
    fn read_register(&self, register: u32) -> u32 {
        self.card.read_register(self.register(register))
    }

    fn write_register(&self, register: u32, value: u32) {
        self.card.write_register(self.register(register), value);
    }

    fn invalidate_tlbs(&self, vmids: u32) {
        self.card.invalidate_vmids(vmids);
    }

    fn schedule(&self, command: &[u32]) -> Result<(), String> {
        let slot = self.slot.ok_or("a process's queue has no scheduler")?;
        self.card.schedule(slot, command)
    }
}
