//! Memory instructions: their addresses, and their data's way to and from registers.

use zerocopy::IntoBytes;

use super::result::merge_now;
use super::space::{Addresses, Buffer, Located, Memories, Piece, Space};
use super::transfer::{Data, Lanes};
use super::watching::{self, Watch};
use super::{Core, host};
use crate::inst::{Inst, Operand, Part, Place, Type};
use crate::opcodes::Encoding;
use crate::ops::{Addressing, Atomic, MemoryOp, Row, Transfer, Transposition};
use crate::simd::vectorised;
use crate::wave::{Wave, halves, joined};
use crate::{Access, Cause, Event, Operation, Path, Scope, Touch};

/// Working space.
#[repr(C, align(64))]
pub struct Staging {
    addresses: Addresses,
    /// For each of an instruction's addresses.
    data: [Data; 2],
    located: Located,
}

impl Staging {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            addresses: [0; _],
            data: [[[0; _]; _]; _],
            located: Located {
                hosts: [std::ptr::null_mut(); _],
                mask: 0,
            },
        })
    }
}

impl Core<'_> {
    pub(super) fn buffer(&self, wave: &Wave, inst: &Inst, offset: u64) -> Buffer {
        let words = [0, 1, 2, 3].map(|index| wave.sgpr_of(&inst.src[2], index));
        Buffer::new(
            words,
            offset,
            inst.modifiers.indexed,
            self.dispatch.target.major(),
        )
    }

    pub(super) fn scalar_memory(
        &mut self,
        wave: &mut Wave,
        inst: &Inst,
        op: &MemoryOp,
    ) -> Result<(), Cause> {
        let offset = wave
            .read(&inst.src[3])
            .wrapping_add_signed(inst.immediate.into());
        let (base, available) = if inst.src[2].ty == Type::U64 {
            (wave.read(&inst.src[2]), u64::MAX)
        } else {
            let buffer = self.buffer(wave, inst, 0);
            (buffer.base, buffer.bytes().saturating_sub(offset))
        };
        let address = base.wrapping_add(offset) & !(op.bytes.min(4) as u64 - 1);
        let data = |index: usize| {
            joined([
                wave.sgpr_of(&inst.src[1], index),
                wave.sgpr_of(&inst.src[1], index + 1),
            ])
        };
        let stored = self
            .watch
            .is_some()
            .then(|| [0, 1, 2, 3].map(|index| [data(index) as u32; 64]));
        let touch = stored.as_ref().map(|stored| Touch {
            operation: watching::operation_of(inst, op),
            scope: inst.modifiers.scope,
            data: stored,
            ..Touch::uniform(
                Path::Scalar,
                &address,
                available.min(op.bytes as u64) as usize,
            )
        });
        if let Some(touch) = touch.as_ref().filter(|it| it.bytes != 0) {
            self.show(wave, Event::Touch(touch));
        }
        let mut result = [0; 17];
        let mut done = 0;
        while done < op.bytes && (done as u64) < available {
            let (at, left) = (address.wrapping_add(done as u64), op.bytes - done);
            let pair = left >= 8 && at.is_multiple_of(8) && available - done as u64 >= 8;
            let bytes = if pair || matches!(op.transfer, Transfer::Atomic(_)) {
                left.min(8)
            } else {
                left.min(4)
            };
            let access = if matches!(op.transfer, Transfer::Load { .. }) {
                Access::Read
            } else {
                Access::Write
            };
            let host = self.tlb.whole(at, bytes, access)?;
            // SAFETY: `whole` has found the bytes aligned, in memory that permits the access.
            let value = unsafe {
                match op.transfer {
                    Transfer::Load { signed } => extend(host::load(host, bytes), bytes, signed),
                    Transfer::Atomic(atomic) => {
                        host::update(host, bytes, atomic, [data(0), data(bytes / 4)])
                    }
                    _ => {
                        host::store(host, bytes, data(done / 4));
                        0
                    }
                }
            };
            result[done / 4..][..2].copy_from_slice(&halves(value));
            done += bytes;
        }
        if let Some((watch, touch)) = self.watch.as_mut().zip(touch.as_ref()) {
            watch.show_loaded(wave, touch);
        }
        if let Place::Sgpr(first) = inst.dst.place {
            (first..)
                .zip(&result[..op.bytes.div_ceil(4)])
                .for_each(|(index, &word)| wave.set_sgpr(index, word));
        }
        Ok(())
    }

    pub(super) fn vector_memory(
        &mut self,
        wave: &mut Wave,
        inst: &Inst,
        op: &MemoryOp,
        lds: &mut [u64],
    ) -> Result<(), Cause> {
        if wave.exec() == 0 {
            return Ok(());
        }
        let space = &match inst.opcode.encoding {
            Encoding::Ds => Space::Lds,
            Encoding::Global => Space::Global,
            Encoding::Scratch => Space::Private,
            Encoding::Mubuf => Space::Buffer(self.buffer(wave, inst, wave.read(&inst.src[3]))),
            _ => Space::Flat,
        };
        let Staging {
            addresses,
            data,
            located,
        } = &mut *self.staging;
        let memories = &mut Memories {
            tlb: &mut self.tlb,
            lds,
            located,
            lanes: wave.lanes,
            flat_scratch: joined(*wave.flat_scratch(self.dispatch.target.major())),
            shared_aperture: wave.shared_aperture,
            private_aperture: wave.private_aperture,
        };
        let (mut mask, mut dwords) = (wave.exec(), op.bytes.div_ceil(4));
        // A wave of 64 loads what one of 32 would, and spreads it over twice the lanes.
        let spreads =
            op.transposition.is_some() && wave.lanes == 64 && matches!(space, Space::Global);
        if spreads {
            (mask, dwords) = (mask & u64::from(u32::MAX), dwords / 2);
        }
        let data = &mut data[..op.addresses()];
        for (index, data) in data.iter_mut().enumerate() {
            set_addresses(
                wave,
                inst,
                op,
                space,
                op.offset(inst.immediate, index),
                addresses,
            );
            if inst.src[1].exists() {
                let both = matches!(space, Space::Lds) && op.addresses() == 1;
                read_data(
                    wave,
                    op,
                    &inst.src[1 + index..2 + index + usize::from(both)],
                    data,
                );
            }
            let lanes = &Lanes {
                mask,
                space,
                addresses,
            };
            match &mut self.watch {
                None => access(memories, lanes, op, data)?,
                Some(watch) => {
                    let what = (
                        watching::operation_of(inst, op),
                        inst.modifiers.scope,
                        op.bytes,
                    );
                    watched(
                        watch,
                        wave,
                        what,
                        (memories, lanes, data),
                        |memories, data| access(memories, lanes, op, data),
                    )?
                }
            }
        }
        if let Some(transposition) = op.transposition {
            data[0] = transposed(&data[0], op.bytes, transposition, spreads);
        }
        if inst.modifiers.to_lds {
            return store_to_lds(
                memories,
                self.watch.as_mut(),
                wave,
                inst,
                dwords,
                &mut data[0],
            );
        }
        // Results are written last, since a second address may be in one of their registers.
        if inst.dst.exists() {
            for (index, data) in data.iter().enumerate() {
                write_results(wave, inst.dst.vgpr() + index * dwords, op, &data[..dwords]);
            }
        }
        Ok(())
    }
}

fn transposed(
    loaded: &Data,
    bytes: usize,
    Transposition {
        lanes,
        element_bytes,
    }: Transposition,
    spreads: bool,
) -> Data {
    let byte_of = |lane: usize, byte: usize| {
        let (lane, byte) = if spreads {
            (lane % 32, byte + lane / 32 * bytes / 2)
        } else {
            (lane, byte)
        };
        let from =
            (byte / element_bytes * lanes + lane % lanes) * element_bytes + byte % element_bytes;
        loaded[from % bytes / 4][(lane - lane % lanes + from / bytes) % 64].to_le_bytes()[from % 4]
    };
    let mut data = [[0; _]; _];
    for (dword, row) in data.iter_mut().enumerate().take(bytes / 4) {
        *row = std::array::from_fn(|lane| {
            u32::from_le_bytes(std::array::from_fn(|byte| byte_of(lane, 4 * dword + byte)))
        });
    }
    data
}

fn extend(value: u64, bytes: usize, signed: bool) -> u64 {
    let above = 64 - 8 * bytes;
    if signed {
        ((value as i64) << above >> above) as u64
    } else {
        value
    }
}

fn set_addresses(
    wave: &Wave,
    inst: &Inst,
    op: &MemoryOp,
    space: &Space,
    offset: i32,
    addresses: &mut Addresses,
) {
    let vector = &inst.src[0];
    let row = |index: usize, used: bool| {
        if used {
            wave.row(vector.vgpr() + index)
        } else {
            &[0; _]
        }
    };
    if let Space::Buffer(_) = space {
        let indexed = inst.modifiers.indexed;
        let (indices, offsets) = (
            row(0, indexed),
            row(indexed.into(), inst.modifiers.offset_in_vgpr),
        );
        return vectorised(wave.lanes, addresses, move |addresses, lane| {
            addresses[lane] = joined([offsets[lane].wrapping_add_signed(offset), indices[lane]]);
        });
    }
    let scalar = match space {
        Space::Lds if vector.exists() => 0,
        Space::Lds => u64::from(wave.m0() & 0xffff),
        _ => wave.read(&inst.src[2]),
    };
    let base = scalar.wrapping_add_signed(offset.into());
    if op.addressing == Addressing::ByLane {
        return *addresses = std::array::from_fn(|lane| base.wrapping_add(4 * lane as u64));
    }
    let (low, high) = (row(0, vector.exists()), row(1, vector.ty.is_64_bit()));
    vectorised(wave.lanes, addresses, move |addresses, lane| {
        addresses[lane] = base.wrapping_add(joined([low[lane], high[lane]]));
    });
}

/// Puts the registers of `operands` one after the other.
fn read_data(wave: &Wave, op: &MemoryOp, operands: &[Operand], data: &mut Data) {
    let shift = match op.part {
        Part::Bits { shift, .. } => shift,
        _ => 0,
    };
    let mut rows = data.iter_mut();
    for operand in operands {
        for (index, row) in (0..operand.ty.dwords(wave.lanes)).zip(&mut rows) {
            let from = wave.row(operand.vgpr() + index);
            vectorised(wave.lanes, row, move |row, lane| {
                row[lane] = from[lane] >> shift
            });
        }
    }
}

fn access(
    memories: &mut Memories,
    lanes: &Lanes,
    op: &MemoryOp,
    data: &mut Data,
) -> Result<(), Cause> {
    let piece = |access| Piece {
        offset: 0,
        bytes: op.bytes,
        access,
    };
    match op.transfer {
        Transfer::Store => memories.transfer(lanes, piece(Access::Write), data)?,
        Transfer::Atomic(atomic) => memories.update(lanes, op.bytes, atomic, data)?,
        Transfer::Load { signed } => {
            memories.transfer(lanes, piece(Access::Read), data)?;
            if signed {
                let above = 32 - 8 * op.bytes.min(4);
                vectorised(memories.lanes, &mut data[0], move |row, lane| {
                    row[lane] = ((row[lane] as i32) << above >> above) as u32
                });
            }
        }
        Transfer::Count(step) => {
            let add = Atomic {
                update: |old, amount, _| old.wrapping_add(amount),
                signed: false,
            };
            data[0][0] = (step * lanes.mask.count_ones() as i32) as u32;
            memories.update(&Lanes { mask: 1, ..*lanes }, op.bytes, add, data)?;
            data[0] = [data[0][0]; _];
        }
    }
    Ok(())
}

fn write_results(wave: &mut Wave, first: usize, op: &MemoryOp, rows: &[Row]) {
    let (mask, lanes) = (wave.exec(), wave.lanes);
    for (index, value) in rows.iter().enumerate() {
        merge_now(wave.row_mut(first + index), value, op.part, mask, lanes);
    }
}

/// Each lane's data goes to its own slot of a block that M0 and the instruction's offset place.
fn store_to_lds(
    memories: &mut Memories,
    watch: Option<&mut Watch>,
    wave: &Wave,
    inst: &Inst,
    dwords: usize,
    data: &mut Data,
) -> Result<(), Cause> {
    let base = u64::from(wave.m0() & 0x3_ffff).wrapping_add_signed(inst.immediate.into());
    let addresses = &std::array::from_fn(|lane| {
        base.wrapping_add((lane * 4 * dwords.next_power_of_two()) as u64)
    });
    let piece = Piece {
        offset: 0,
        bytes: 4 * dwords,
        access: Access::Write,
    };
    let lanes = &Lanes {
        mask: wave.exec(),
        space: &Space::Lds,
        addresses,
    };
    let store = |memories: &mut Memories, data: &mut Data| memories.transfer(lanes, piece, data);
    match watch {
        None => store(memories, data),
        Some(watch) => watched(
            watch,
            wave,
            (Operation::Store, Scope::Wave, piece.bytes),
            (memories, lanes, data),
            store,
        ),
    }
}

/// Makes an access in front of a watcher.
#[inline(never)]
fn watched(
    watch: &mut Watch,
    wave: &Wave,
    (operation, scope, bytes): (Operation, Scope, usize),
    (memories, lanes, data): (&mut Memories, &Lanes, &mut Data),
    access: impl FnOnce(&mut Memories, &mut Data) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let (addresses, [global, shared]) =
        watching::resolve(wave, lanes.space, (lanes.mask, lanes.addresses), bytes);
    let touch = Touch {
        operation,
        path: Path::Vector,
        scope,
        bytes,
        global,
        shared,
        addresses: &addresses,
        data: &[],
        lds: &[],
    };
    if global | shared != 0 {
        let (data, lds) = (&data[..], memories.lds.as_bytes());
        watch.show(wave, Event::Touch(&Touch { data, lds, ..touch }));
    }
    access(memories, data)?;
    watch.show_loaded(wave, &touch);
    Ok(())
}
