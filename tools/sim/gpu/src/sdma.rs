//! The SDMA copy engines. Their pointers count bytes.

use crate::bus::Bus;
use crate::queue::Processor;
use crate::stream::{Cursor, Ring, hex};
use crate::{Model, Note, Progress, Queue, Step, Trouble, bits, hang_unless, poll_passes, wide};
use kfdsim_wave::Access;
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;

/// The most bytes that one step moves, so that a large copy does not hold up other queues.
const SLICE: u64 = 1 << 20;
/// Zeros in VRAM are holes, which take no time to write.
const SLICE_OF_HOLES: u64 = 128 << 20;
/// Gives a linear copy a second destination.
const BROADCAST: u32 = 1 << 27;
/// Makes a poll write its reference to a second register first.
const HDP_FLUSH: u32 = 1 << 26;
const ATOMIC_ADD_64: u32 = 47;

#[derive(Clone, Copy)]
enum Kind {
    Nop,
    Copy,
    CopyRect,
    /// The kernel never sends it, so its layout and limits are those that AMD's runtime keeps to.
    Swap,
    Write,
    Fence,
    Trap,
    Poll,
    Atomic,
    Fill,
    Timestamp,
    CacheControl,
    /// This and the rest are the kernel's alone.
    Indirect,
    PageEntries,
    WriteRegister,
    Conditional,
    InvalidateTlb,
}

impl Kind {
    /// A packet's kind and its length in dwords, without any data that it carries.
    fn decode(header: u32, queue: &Queue) -> Result<(Kind, usize), Trouble> {
        let (gpu, privileged) = (&queue.setup.model, queue.port.privileged().is_some());
        Ok(match (bits(header, 0, 8), bits(header, 8, 8)) {
            (0, _) => (Kind::Nop, 1 + bits(header, 16, 14) as usize),
            (1, 0) if header & BROADCAST != 0 => (Kind::Copy, 9),
            (1, 0) => (Kind::Copy, 7),
            (1, 4) => (Kind::CopyRect, 13),
            (1, 9) if (90400..100000).contains(&gpu.version) => (Kind::Swap, 7),
            (2, 0) => (Kind::Write, 4),
            (5, 0) => (Kind::Fence, 4),
            (6, 0) => (Kind::Trap, 2),
            (8, 0) => (Kind::Poll, 6),
            (10, 0) => (Kind::Atomic, 8),
            (11, 0) => (Kind::Fill, 5),
            (13, 2) => (Kind::Timestamp, 3),
            (17, 1) if gpu.major() >= 10 => {
                (Kind::CacheControl, 5 + usize::from(gpu.version >= 120500))
            }
            (4, 0) if privileged => (Kind::Indirect, 6),
            (8, 4) if privileged && gpu.major() >= 10 => (Kind::InvalidateTlb, 4),
            (17, 0) if privileged && gpu.major() >= 10 => (Kind::CacheControl, 5),
            (9, 0) if privileged => (Kind::Conditional, 5),
            (12, 0) if privileged => (Kind::PageEntries, 10),
            (14, 0) if privileged => (Kind::WriteRegister, 3),
            (operation, variant) => {
                return Err(Trouble::Hang(format!(
                    "unknown SDMA packet: operation {operation}, sub-operation {variant}"
                )));
            }
        })
    }

    /// The trace's name for the packet, and the dwords at which it has addresses.
    fn layout(self) -> (&'static str, &'static [(&'static str, usize)]) {
        match self {
            Kind::Nop => ("sdma.nop", &[]),
            Kind::Copy => ("sdma.copy", &[("from", 3), ("to", 5)]),
            Kind::CopyRect => ("sdma.copy_rect", &[("from", 1), ("to", 6)]),
            Kind::Swap => ("sdma.swap", &[("from", 3), ("to", 5)]),
            Kind::Write => ("sdma.write", &[("to", 1)]),
            Kind::Fence => ("sdma.fence", &[("to", 1)]),
            Kind::Trap => ("sdma.trap", &[]),
            Kind::Poll => ("sdma.poll", &[("address", 1)]),
            Kind::Atomic => ("sdma.atomic", &[("to", 1)]),
            Kind::Fill => ("sdma.fill", &[("to", 1)]),
            Kind::Timestamp => ("sdma.timestamp", &[("to", 1)]),
            Kind::CacheControl => ("sdma.gcr", &[]),
            Kind::Indirect => ("sdma.indirect", &[("buffer", 1)]),
            Kind::PageEntries => ("sdma.page_entries", &[("to", 1)]),
            Kind::WriteRegister => ("sdma.write_register", &[]),
            Kind::Conditional => ("sdma.conditional", &[("address", 1)]),
            Kind::InvalidateTlb => ("sdma.invalidate_tlb", &[]),
        }
    }
}

#[derive(Default)]
pub struct Sdma {
    cursor: Cursor,
    /// The indirect buffer being run, which comes before the rest of the ring.
    buffer: Option<(Ring, Cursor)>,
    /// The packet at the cursor, once fetched.
    packet: Option<(Kind, Vec<u32>)>,
    /// How much of a copy or fill is done: bytes, or the rows of a rectangle.
    done: u64,
}

impl Processor for Sdma {
    fn ring(&mut self, queue: &Queue, bus: &mut Bus, doorbell: Option<u64>) -> Result<(), Trouble> {
        self.cursor.ring(queue, bus, doorbell, 1)
    }

    fn step(&mut self, queue: &Arc<Queue>, bus: &mut Bus, ring: Ring) -> Step {
        let in_buffer = self.buffer.is_some();
        if !in_buffer && self.cursor.is_drained() {
            return Ok(Progress::Waiting);
        }
        let (kind, words) = match self.packet.take() {
            Some(packet) => packet,
            None => self.fetch(queue, bus, ring)?,
        };
        let done_before = self.done;
        let finished = match self.execute(queue, bus, kind, &words) {
            Err(Trouble::Fault(fault)) if queue.port.retries(fault) => false,
            outcome => outcome?,
        };
        if !finished {
            self.packet = Some((kind, words));
            return Ok(if self.done == done_before {
                Progress::Waiting
            } else {
                Progress::Made
            });
        }
        self.done = 0;
        queue.note(|| Note::Consumed);
        let cursor = match &mut self.buffer {
            Some((_, cursor)) if in_buffer => cursor,
            _ => &mut self.cursor,
        };
        cursor.position += 4 * words.len() as u64;
        self.buffer.take_if(|buffer| buffer.1.is_drained());
        bus.store64(queue.setup.read_pointer, self.cursor.position)?;
        Ok(Progress::Made)
    }
}

impl Sdma {
    fn fetch(&self, queue: &Queue, bus: &mut Bus, ring: Ring) -> Result<(Kind, Vec<u32>), Trouble> {
        let (ring, cursor) = self.buffer.unwrap_or((ring, self.cursor));
        let (kind, length) = Kind::decode(cursor.peek(bus, ring, 1)?[0], queue)?;
        let mut words = cursor.peek(bus, ring, length)?;
        if let Kind::Write = kind {
            words = cursor.peek(bus, ring, length + 1 + bits(words[3], 0, 20) as usize)?;
        }
        if words[0] != 0 {
            queue.trace(kind.layout().0, || describe(queue, kind, &words));
            if queue.auditor.is_some() {
                queue.note(|| Note::Begin {
                    doorbell: self.cursor.position + 1,
                });
                announce(queue, bus, kind, &words)?;
            }
        }
        Ok((kind, words))
    }

    /// Gives `true` once the packet is finished.
    fn execute(
        &mut self,
        queue: &Queue,
        bus: &mut Bus,
        kind: Kind,
        words: &[u32],
    ) -> Result<bool, Trouble> {
        let gpu = &queue.setup.model;
        let header = words[0];
        let address = |index: usize| wide(words[index], words[index + 1]);
        let length = |count| length(gpu, count);
        match kind {
            // The CPU's caches stand in for the GPU's, so only the trace and an auditor see a flush.
            Kind::Nop | Kind::CacheControl => {}
            Kind::Swap => {
                hang_unless((address(3) | address(5)).is_multiple_of(64), || {
                    "an SDMA swap's addresses are not multiples of 64".into()
                })?;
                let both = [3, 5].map(|index| address(index).wrapping_add(self.done));
                return self.advance(length(words[1]), SLICE, |slice| {
                    let mut held = [0, 1].map(|_| vec![0; slice as usize]);
                    bus.read_bytes(both[0], &mut held[0], Access::Write)?;
                    bus.read_bytes(both[1], &mut held[1], Access::Write)?;
                    bus.write_bytes(both[0], &held[1])?;
                    Ok(bus.write_bytes(both[1], &held[0])?)
                });
            }
            Kind::Copy => {
                let done = self.done;
                let at = |index| address(index).wrapping_add(done);
                return self.advance(length(words[1]), SLICE, |slice| {
                    let mut targets = (5..words.len()).step_by(2);
                    Ok(targets.try_for_each(|to| bus.copy(at(to), at(3), slice))?)
                });
            }
            Kind::Fill => {
                let (pattern, unit) = if header >> 30 == 2 {
                    (words[3], 4)
                } else {
                    ((words[3] & 0xff) * 0x0101_0101, 1)
                };
                let to = address(1).wrapping_add(self.done);
                hang_unless(to.is_multiple_of(unit), || {
                    format!("an SDMA fill of dwords starts at {to:#x}")
                })?;
                let is_hole = pattern == 0 && bus.region(to, Access::Write)?.is_vram;
                let most = if is_hole { SLICE_OF_HOLES } else { SLICE };
                return self.advance(length(words[4]).next_multiple_of(unit), most, |slice| {
                    Ok(bus.fill(to, pattern, slice)?)
                });
            }
            Kind::CopyRect => return self.copy_rows(bus, &Rectangle::decode(words, gpu)?),
            Kind::Write => (0..)
                .zip(&words[4..])
                .try_for_each(|(index, &word)| bus.store32(address(1) + 4 * index, word))?,
            Kind::Fence => bus.store32(address(1), words[3])?,
            Kind::Trap => queue.notify(bits(words[1], 0, 28)),
            Kind::Timestamp => bus.store64(address(1), queue.port.clock())?,
            Kind::Poll if header >> 31 == 1 => {
                let (address, value) = (address(1), bus.load32(address(1))?);
                let passed = poll_passes(bits(header, 28, 3), value & words[4], words[3]);
                if passed {
                    queue.note(|| Note::Waited { address, value });
                }
                return Ok(passed);
            }
            Kind::Poll if let Some(kernel) = queue.port.privileged() => {
                let [polled, request] = [words[1] / 4, words[2] / 4];
                if header & HDP_FLUSH != 0 {
                    kernel.write_register(request, words[3]);
                }
                let value = kernel.read_register(polled) & words[4];
                return Ok(poll_passes(bits(header, 28, 3), value, words[3]));
            }
            // The register form, with this one operand, asks for an HDP flush.
            Kind::Poll => hang_unless(address(1) == 1 << 63, || {
                format!("polling a register is not simulated: {}", hex(words))
            })?,
            Kind::Atomic => {
                hang_unless(header >> 25 == ATOMIC_ADD_64, || {
                    format!("SDMA atomic operation {} is not simulated", header >> 25)
                })?;
                let possible = gpu.host_atomics || bus.region(address(1), Access::Write)?.is_vram;
                hang_unless(possible, || {
                    "an SDMA atomic targets system memory, and the link has no PCIe atomics".into()
                })?;
                bus.atomic64(address(1), Access::Write)?
                    .fetch_add(address(3), AcqRel);
            }
            Kind::Indirect => {
                hang_unless(self.buffer.is_none() && bits(header, 16, 4) == 0, || {
                    "an SDMA buffer is nested, or submitted through DRM, which is not simulated"
                        .into()
                })?;
                self.buffer = Some(Cursor::buffer(address(1), bits(words[3], 0, 20)));
            }
            Kind::PageEntries => {
                (0..=bits(words[9], 0, 19).into()).try_for_each(|index: u64| {
                    let page = address(5).wrapping_add(index.wrapping_mul(address(7)));
                    bus.store64(address(1) + 8 * index, page | address(3))
                })?
            }
            Kind::WriteRegister => {
                if let Some(kernel) = queue.port.privileged() {
                    kernel.write_register(bits(words[1], 0, 24), words[2]);
                }
            }
            // The kernel clears the word only to preempt its own ring.
            Kind::Conditional => hang_unless(bus.load32(address(1))? == words[3], || {
                "skipping SDMA packets is not simulated".into()
            })?,
            Kind::InvalidateTlb => {
                if let Some(kernel) = queue.port.privileged() {
                    kernel.invalidate_tlbs(bits(words[1], 0, 16));
                }
            }
        }
        Ok(true)
    }

    /// Does the next slice of `total` bytes.
    fn advance(
        &mut self,
        total: u64,
        most: u64,
        work: impl FnOnce(u64) -> Result<(), Trouble>,
    ) -> Result<bool, Trouble> {
        let slice = most.min(total - self.done);
        work(slice)?;
        self.done += slice;
        Ok(self.done == total)
    }

    fn copy_rows(&mut self, bus: &mut Bus, rectangle: &Rectangle) -> Result<bool, Trouble> {
        let Rectangle {
            from,
            to,
            row_bytes,
            rows,
            slices,
        } = rectangle;
        let end = (rows * slices).min(self.done + SLICE.div_ceil(*row_bytes).min(4096));
        for row in self.done..end {
            bus.copy(to.row(row, *rows), from.row(row, *rows), *row_bytes)?;
        }
        self.done = end;
        Ok(end == rows * slices)
    }
}

fn length(gpu: &Model, count: u32) -> u64 {
    let has_wide_counts = (90010..100000).contains(&gpu.version) || gpu.version >= 100300;
    u64::from(bits(count, 0, if has_wide_counts { 30 } else { 22 })) + 1
}

/// Tells the auditor what a packet is about to do.
fn announce(queue: &Queue, bus: &mut Bus, kind: Kind, words: &[u32]) -> Result<(), Trouble> {
    use Access::{Read, Write};
    let gpu = &queue.setup.model;
    let address = |index: usize| wide(words[index], words[index + 1]);
    let names_system = |word: usize, fields: &[u32]| {
        gpu.version >= 120500 && fields.iter().all(|&at| bits(words[word], at, 2) == 3)
    };
    let bypasses = match kind {
        Kind::Copy => names_system(2, &[18, 26]),
        Kind::CopyRect => names_system(12, &[18, 26]),
        Kind::Fill => names_system(0, &[24]),
        _ => false,
    };
    if bypasses {
        queue.note(|| Note::Bypass);
    }
    match kind {
        Kind::Copy => {
            let targets = (5..words.len()).step_by(2).map(|to| (address(to), Write));
            queue.note_transfer(
                length(gpu, words[1]),
                [(address(3), Read)].into_iter().chain(targets),
            );
        }
        Kind::Swap => {
            let ends = [Read, Write]
                .into_iter()
                .flat_map(|access| [3, 5].map(|at| (address(at), access)));
            queue.note_transfer(length(gpu, words[1]), ends);
        }
        Kind::Fill => queue.note_transfer(length(gpu, words[4]), [(address(1), Write)]),
        Kind::CopyRect => {
            let Rectangle {
                from,
                to,
                row_bytes,
                rows,
                slices,
            } = Rectangle::decode(words, gpu)?;
            queue.note(|| Note::Transfer {
                bytes: row_bytes * rows * slices,
            });
            for row in 0..rows * slices {
                queue.note_move(from.row(row, rows), row_bytes, Read);
                queue.note_move(to.row(row, rows), row_bytes, Write);
            }
        }
        Kind::Write => queue.note_transfer(4 * (words.len() as u64 - 4), [(address(1), Write)]),
        Kind::Fence => queue.note_signal(address(1), words[3]),
        Kind::Atomic => {
            queue.note_signal(address(1), bus.load32(address(1))?.wrapping_add(words[3]))
        }
        Kind::CacheControl => queue.note_cache_control(words[2] >> 16, true),
        Kind::Poll if words[0] >> 31 == 0 => queue.note(|| Note::FlushHostPath),
        _ => {}
    }
    Ok(())
}

/// One end of a rectangular copy, in bytes.
struct Side {
    first: u64,
    row_pitch: u64,
    slice_pitch: u64,
}

impl Side {
    /// Where the `index`th row starts, with `rows` of them in each slice.
    fn row(&self, index: u64, rows: u64) -> u64 {
        self.first
            .wrapping_add(index / rows * self.slice_pitch + index % rows * self.row_pitch)
    }
}

struct Rectangle {
    from: Side,
    to: Side,
    row_bytes: u64,
    rows: u64,
    slices: u64,
}

impl Rectangle {
    fn decode(words: &[u32], gpu: &Model) -> Result<Rectangle, Trouble> {
        let (xy_bits, z_bits, slice_bits) = if gpu.major() >= 12 {
            (16, 14, 32)
        } else {
            (14, 11, 28)
        };
        let element = words[0] >> 29;
        let field = |word, first, count| u64::from(bits(word, first, count));
        let side = |words: &[u32]| {
            let row_pitch = (u64::from(words[3] >> (z_bits + 2)) + 1) << element;
            let slice_pitch = (field(words[4], 0, slice_bits) + 1) << element;
            let base = wide(words[0], words[1]);
            hang_unless(element <= 4 && (base | row_pitch).is_multiple_of(4), || {
                "a rectangular copy has elements over 16 bytes, or a base or pitch that is not whole dwords".into()
            })?;
            let offset = (field(words[2], 0, xy_bits) << element)
                + field(words[2], 16, xy_bits) * row_pitch
                + field(words[3], 0, z_bits) * slice_pitch;
            Ok::<_, Trouble>(Side {
                first: base.wrapping_add(offset),
                row_pitch,
                slice_pitch,
            })
        };
        Ok(Rectangle {
            from: side(&words[1..6])?,
            to: side(&words[6..11])?,
            row_bytes: (field(words[11], 0, xy_bits) + 1) << element,
            rows: field(words[11], 16, xy_bits) + 1,
            slices: field(words[12], 0, z_bits) + 1,
        })
    }
}

/// The packet's addresses with their memory, and every other dword raw.
fn describe(queue: &Queue, kind: Kind, words: &[u32]) -> String {
    let addresses = if matches!(kind, Kind::Poll) && words[0] >> 31 == 0 {
        &[]
    } else {
        kind.layout().1
    };
    let named = addresses.iter().map(|&(name, index)| {
        format!(" {name}={}", queue.at(wide(words[index], words[index + 1])))
    });
    let is_address = |index: &usize| {
        addresses
            .iter()
            .any(|address| (address.1..address.1 + 2).contains(index))
    };
    let operands: Vec<u32> = (1..words.len())
        .filter(|index| !is_address(index))
        .map(|index| words[index])
        .collect();
    format!(
        "header={:#x}{} operands={}",
        words[0],
        named.collect::<String>(),
        hex(&operands)
    )
}
