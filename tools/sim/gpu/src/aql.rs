//! The AQL packet processor. Packets run one at a time, and only an auditor heeds their barrier bits and fences.

use crate::bus::Bus;
use crate::descriptor::{Descriptor, FIRMWARE_RECLAIMS, PROFILING, USE_SCRATCH_ONCE};
use crate::dispatch::{self, DispatchPacket};
use crate::pm4::{self, Pm4};
use crate::queue::Processor;
use crate::shader::ShaderThread;
use crate::signal::Signal;
use crate::stream::{Ring, hex, write_pointer};
use crate::{Interrupt, Note, Progress, Queue, Step, Trouble, bits, exception, hang_unless, wide};
use kfdsim_wave::{Access, Scope};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use zerocopy::transmute;

const PACKET_BYTES: u64 = 64;

const VENDOR: u32 = 0;
const INVALID: u32 = 1;
const DISPATCH: u32 = 2;
const BARRIER_AND: u32 = 3;
const BARRIER_OR: u32 = 5;

const VENDOR_PM4: u32 = 1;
const VENDOR_BARRIER_VALUE: u32 = 2;

/// What firmware stores in the queue's inactive signal when use-once scratch can be taken back.
const SCRATCH_RELEASED: u64 = 512;

/// The packet at the read index.
#[derive(Clone, Copy, Default)]
struct Packet {
    address: u64,
    words: [u32; 16],
    started: u64,
}

impl Packet {
    fn quad(&self, index: usize) -> u64 {
        wide(self.words[2 * index], self.words[2 * index + 1])
    }

    fn completion(&self) -> Signal {
        Signal(self.quad(7))
    }

    fn dependencies(&self) -> impl Iterator<Item = Signal> {
        (1..=5)
            .map(|index| Signal(self.quad(index)))
            .filter(|signal| signal.0 != 0)
    }

    fn has_barrier_bit(&self) -> bool {
        bits(self.words[0], 8, 1) != 0
    }

    /// Its acquire and its release.
    fn fences(&self) -> [Scope; 2] {
        let scopes = [Scope::Wave, Scope::Agent, Scope::System, Scope::System];
        [9, 11].map(|first| scopes[bits(self.words[0], first, 2) as usize])
    }

    /// The packet's type and, for a vendor packet, its format.
    fn kind(&self) -> (u32, u32) {
        (bits(self.words[0], 0, 8), bits(self.words[0], 16, 8))
    }
}

#[derive(Default)]
enum State {
    #[default]
    Fetching,
    /// The packet is valid, and waits for its dependencies or has yet to start.
    Decoded,
    Commands(Pm4),
    AwaitingScratch,
    Kernel,
    /// The packet has retired, and the runtime has yet to take its use-once scratch back.
    ReturningScratch,
}

#[derive(Default)]
pub struct Aql {
    /// `None` until the queue is first mapped.
    read_index: Option<u64>,
    write_index: u64,
    packet: Packet,
    state: State,
    shader: Option<ShaderThread>,
    described: bool,
}

impl Processor for Aql {
    /// A doorbell holds only its last value, so one producer's can hide another's. The write index
    /// covers both, and a header says whether its packet is ready.
    fn ring(
        &mut self,
        queue: &Queue,
        bus: &mut Bus,
        _doorbell: Option<u64>,
    ) -> Result<(), Trouble> {
        self.write_index = write_pointer(queue, bus)?;
        if self.read_index.is_none() {
            self.read_index = Some(bus.load64(queue.setup.read_pointer)?);
        }
        if dispatch::firmware_reclaims(&queue.setup.model) {
            let caps =
                bus.atomic32(Descriptor::address(queue) + Descriptor::CAPS, Access::Write)?;
            if caps.load(Relaxed) & FIRMWARE_RECLAIMS == 0 {
                caps.fetch_or(FIRMWARE_RECLAIMS, AcqRel);
            }
        }
        Ok(())
    }

    fn step(&mut self, queue: &Arc<Queue>, bus: &mut Bus, ring: Ring) -> Step {
        match &mut self.state {
            State::Fetching => self.fetch(queue, bus, ring),
            State::Decoded => self.start(queue, bus, ring),
            State::Commands(commands) if commands.is_done() => self.retire(queue, bus),
            State::Commands(commands) => commands.step(queue, bus),
            State::AwaitingScratch | State::ReturningScratch => {
                let descriptor = Descriptor::read(queue, bus)?;
                let returning = matches!(self.state, State::ReturningScratch);
                let still_marked = returning && descriptor.properties & USE_SCRATCH_ONCE != 0;
                if still_marked || Signal(descriptor.inactive_signal).value(bus)? != 0 {
                    return Ok(Progress::Waiting);
                }
                self.enter(if returning {
                    State::Fetching
                } else {
                    State::Decoded
                })
            }
            State::Kernel => match self.shader.as_ref().and_then(ShaderThread::outcome) {
                Some(outcome) => outcome.and_then(|()| self.finish_kernel(queue, bus)),
                None => Ok(Progress::Waiting),
            },
        }
    }
}

impl Aql {
    fn index(&self) -> u64 {
        self.read_index.unwrap_or(0)
    }

    fn enter(&mut self, state: State) -> Step {
        self.state = state;
        Ok(Progress::Made)
    }

    fn fetch(&mut self, queue: &Queue, bus: &mut Bus, ring: Ring) -> Step {
        if self.index() >= self.write_index {
            return Ok(Progress::Waiting);
        }
        let address = ring.base + self.index() % (ring.size / PACKET_BYTES) * PACKET_BYTES;
        if bus.atomic32(address, Access::Execute)?.load(Acquire) & 0xff == INVALID {
            return Ok(Progress::Waiting);
        }
        self.packet = Packet {
            address,
            words: bus.read(address)?,
            started: queue.port.clock(),
        };
        if !std::mem::replace(&mut self.described, true) {
            let descriptor = Descriptor::read(queue, bus)?;
            queue.trace("descriptor", || descriptor.describe(queue, bus));
        }
        self.trace_packet(queue, bus);
        queue.note(|| Note::Begin {
            doorbell: self.index(),
        });
        if self.packet.has_barrier_bit() {
            queue.note(|| Note::Drain);
        }
        self.enter(State::Decoded)
    }

    fn start(&mut self, queue: &Arc<Queue>, bus: &mut Bus, ring: Ring) -> Step {
        let packet = self.packet;
        let passed = match packet.kind() {
            (DISPATCH, _) => return self.launch(queue, bus, ring),
            (VENDOR, VENDOR_PM4) => {
                let jump = &packet.words[1..5];
                hang_unless(pm4::is_jump(jump[0]), || {
                    format!(
                        "a PM4 vendor packet holds {} and no INDIRECT_BUFFER",
                        hex(jump)
                    )
                })?;
                queue.note(|| Note::Acquire(packet.fences()[0]));
                return self.enter(State::Commands(Pm4::jumping_to(jump)));
            }
            (kind @ (BARRIER_AND | BARRIER_OR), _) => {
                let values = packet
                    .dependencies()
                    .map(|signal| signal.value(bus))
                    .collect::<Result<Vec<_>, _>>()?;
                let passed = if kind == BARRIER_AND {
                    values.iter().all(|&value| value == 0)
                } else {
                    values.is_empty() || values.contains(&0)
                };
                let zeros = packet
                    .dependencies()
                    .zip(values)
                    .filter(|it| passed && it.1 == 0);
                zeros.for_each(|(signal, value)| signal.note_wait(queue, value));
                passed
            }
            (VENDOR, VENDOR_BARRIER_VALUE) if packet.quad(1) == 0 => true,
            (VENDOR, VENDOR_BARRIER_VALUE) => {
                let signal = Signal(packet.quad(1));
                let whole = signal.value(bus)?;
                let (value, reference) = (whole & packet.quad(3) as i64, packet.quad(2) as i64);
                let outcomes = [
                    value == reference,
                    value != reference,
                    value < reference,
                    value >= reference,
                ];
                let condition = packet.words[8];
                let passed = *outcomes
                    .get(condition as usize)
                    .ok_or_else(|| Trouble::Hang(format!("a barrier has condition {condition}")))?;
                if passed {
                    signal.note_wait(queue, whole);
                }
                passed
            }
            (VENDOR, format) => {
                return reject(
                    queue,
                    bus,
                    exception::VENDOR_UNSUPPORTED,
                    &format!("unknown vendor packet format {format}"),
                );
            }
            (kind, _) => {
                return reject(
                    queue,
                    bus,
                    exception::UNSUPPORTED,
                    &format!("unknown AQL packet type {kind}"),
                );
            }
        };
        if passed {
            queue.note(|| Note::Acquire(packet.fences()[0]));
            self.retire(queue, bus)
        } else {
            Ok(Progress::Waiting)
        }
    }

    fn launch(&mut self, queue: &Arc<Queue>, bus: &mut Bus, ring: Ring) -> Step {
        let packet: DispatchPacket = transmute!(self.packet.words);
        if let Some((code, why)) = packet.defect(&queue.setup.model) {
            return reject(queue, bus, code, why);
        }
        let kernel = bus.read(packet.kernel_object)?;
        let descriptor = Descriptor::read(queue, bus)?;
        if let Some(request) =
            packet.claim_scratch(queue, bus, &kernel, &descriptor, self.index())?
        {
            queue.trace("scratch.request", || format!("code={request:#x}"));
            Signal(descriptor.inactive_signal).store(queue, bus, request)?;
            return self.enter(State::AwaitingScratch);
        }
        queue.port.count_dispatch();
        queue.note(|| Note::Acquire(self.packet.fences()[0]));
        self.packet.started = queue.port.clock();
        if queue.setup.model.retire_only {
            return self.finish_kernel(queue, bus);
        }
        let slot = ((self.packet.address - ring.base) / PACKET_BYTES) as u32;
        let work = packet.prepare(
            queue,
            kernel,
            &descriptor,
            self.packet.address,
            self.index(),
            slot,
        )?;
        self.shader
            .get_or_insert_with(|| ShaderThread::start(queue.clone()))
            .submit(queue, work);
        self.enter(State::Kernel)
    }

    fn finish_kernel(&mut self, queue: &Queue, bus: &mut Bus) -> Step {
        let descriptor = Descriptor::read(queue, bus)?;
        if descriptor.properties & USE_SCRATCH_ONCE == 0 {
            return self.retire(queue, bus);
        }
        queue.trace("scratch.release", || format!("code={SCRATCH_RELEASED:#x}"));
        Signal(descriptor.inactive_signal).store(queue, bus, SCRATCH_RELEASED)?;
        self.retire(queue, bus)?;
        self.enter(State::ReturningScratch)
    }

    fn retire(&mut self, queue: &Queue, bus: &mut Bus) -> Step {
        let Packet {
            address,
            words,
            started,
        } = self.packet;
        let completion = self.packet.completion();
        if completion.0 != 0 && Descriptor::read(queue, bus)?.properties & PROFILING != 0 {
            completion.stamp(bus, started, queue.port.clock().max(started + 1))?;
        }
        // Kernels end in order. Any other packet may pass one.
        let (scope, after_all) = (self.packet.fences()[1], self.packet.kind().0 == DISPATCH);
        queue.note(|| Note::Release { scope, after_all });
        bus.store32(address, words[0] & !0xffff | INVALID)?;
        self.read_index = Some(self.index() + 1);
        bus.store64(queue.setup.read_pointer, self.index())?;
        if completion.0 != 0 {
            completion.decrement(queue, bus, after_all)?;
        }
        self.enter(State::Fetching)
    }

    fn trace_packet(&self, queue: &Queue, bus: &mut Bus) {
        if !queue.port.is_tracing() {
            return;
        }
        let packet = &self.packet;
        let dependencies = || {
            format!(
                "dependencies={}",
                packet
                    .dependencies()
                    .map(|signal| queue.at(signal.0))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        };
        let (name, fields) = match packet.kind() {
            (DISPATCH, _) => (
                "aql.dispatch",
                DispatchPacket::describe(&transmute!(packet.words), queue),
            ),
            (BARRIER_AND, _) => ("aql.barrier_and", dependencies()),
            (BARRIER_OR, _) => ("aql.barrier_or", dependencies()),
            (VENDOR, VENDOR_PM4) => {
                let buffer = queue.at(wide(packet.words[2], packet.words[3]));
                (
                    "aql.pm4",
                    format!(
                        "jump={:#x} buffer={buffer} control={:#x} rest={}",
                        packet.words[1],
                        packet.words[4],
                        hex(&packet.words[5..14])
                    ),
                )
            }
            (VENDOR, VENDOR_BARRIER_VALUE) => {
                let signal = queue.at(packet.quad(1));
                (
                    "aql.barrier_value",
                    format!(
                        "signal={signal} value={:#x} mask={:#x} condition={}",
                        packet.quad(2),
                        packet.quad(3),
                        packet.words[8]
                    ),
                )
            }
            _ => ("aql.unknown", format!("header={:#x}", packet.words[0])),
        };
        let scope = |first| {
            ["none", "agent", "system", "reserved"][bits(packet.words[0], first, 2) as usize]
        };
        let completion = packet.completion().describe("completion", queue, bus);
        queue.trace(name, || {
            format!(
                "barrier={} acquire={} release={} {fields} {completion}",
                bits(packet.words[0], 8, 1),
                scope(9),
                scope(11)
            )
        });
    }
}

/// Halts the queue on a malformed packet. The error goes through the kernel if the runtime has enabled
/// that, and otherwise to the queue's inactive signal.
fn reject(queue: &Queue, bus: &mut Bus, code: u32, why: &str) -> Step {
    queue
        .port
        .report(&format!("queue {}: {why}", queue.setup.id));
    if !queue.port.interrupt(Interrupt::Exception(code)) {
        let legacy_code = 2 << (code - exception::DIM_INVALID);
        Signal(Descriptor::read(queue, bus)?.inactive_signal).store(queue, bus, legacy_code)?;
    }
    Err(Trouble::Halted)
}
