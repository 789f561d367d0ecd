//! Moves each lane's data between rows and memory.

use std::mem::MaybeUninit;

use super::host;
use super::space::{Addresses, Located, Memories, Piece, Space};
use crate::ops::{Atomic, Row};
use crate::simd::{Aligned, accelerated, lanes_of, vectorised};
use crate::wave::{halves, joined};
use crate::{Access, Cause};

/// Up to 16 bytes for each lane.
pub type Data = [Row; 4];

/// The lanes of an instruction, and their addresses.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    pub mask: u64,
    pub space: &'a Space,
    pub addresses: &'a Addresses,
}

impl Memories<'_, '_> {
    #[inline(always)]
    pub fn transfer(&mut self, lanes: &Lanes, piece: Piece, data: &mut Data) -> Result<(), Cause> {
        if !self.locate(lanes, piece)? {
            return self.transfer_in_pieces(lanes, piece, data);
        }
        let copy = match piece.bytes {
            1 => copy_part::<1>,
            2 => copy_part::<2>,
            4 => copy::<1>,
            8 => copy::<2>,
            12 => copy::<3>,
            _ => copy::<4>,
        };
        // SAFETY: `locate` has found the whole piece in memory that permits the access.
        unsafe { copy(self.located, self.lanes, piece, data) };
        Ok(())
    }

    #[inline(never)]
    fn transfer_in_pieces(
        &mut self,
        lanes: &Lanes,
        piece: Piece,
        data: &mut Data,
    ) -> Result<(), Cause> {
        let bytes = if piece.bytes > 4 { 4 } else { 1 };
        let mut offsets = (piece.offset..piece.offset + piece.bytes).step_by(bytes);
        offsets.try_for_each(|offset| {
            self.transfer(
                lanes,
                Piece {
                    offset,
                    bytes,
                    ..piece
                },
                data,
            )
        })
    }

    /// `data` holds the operands, one after the other, and then the old values.
    pub fn update(
        &mut self,
        lanes: &Lanes,
        bytes: usize,
        atomic: Atomic,
        data: &mut Data,
    ) -> Result<(), Cause> {
        let piece = Piece {
            offset: 0,
            bytes,
            access: Access::Write,
        };
        let together = self.locate(lanes, piece)?;
        let located = &*self.located;
        let misaligned = |&lane: &usize| !together || located.hosts[lane].addr() & (bytes - 1) != 0;
        if let Some(lane) = lanes_of(located.mask).find(misaligned) {
            return Err(Cause::MemoryViolation {
                address: lanes.addresses[lane],
            });
        }
        for lane in lanes_of(lanes.mask) {
            let operands = [0, bytes / 4].map(|row| joined([data[row][lane], data[row + 1][lane]]));
            // SAFETY: `locate` has found the lane's bytes in writable memory, and they are aligned.
            let update = || unsafe { host::update(located.hosts[lane], bytes, atomic, operands) };
            [data[0][lane], data[1][lane]] = halves(if located.mask >> lane & 1 != 0 {
                update()
            } else {
                0
            });
        }
        Ok(())
    }
}

/// Copies a piece of less than a dword. Lanes that are out of range load zero.
///
/// # Safety
///
/// The hosts of `located` must be valid for `piece`, which is `BYTES` long.
unsafe fn copy_part<const BYTES: usize>(
    located: &Located,
    lanes: usize,
    piece: Piece,
    data: &mut Data,
) {
    let (row, shift) = (&mut data[piece.offset / 4 % 4], 8 * (piece.offset % 4));
    if piece.access == Access::Write {
        for lane in lanes_of(located.mask) {
            // SAFETY: the caller vouches for the range.
            unsafe { host::store(located.hosts[lane], BYTES, (row[lane] >> shift).into()) };
        }
        return;
    }
    // The bytes of a dword are loaded from the lowest up.
    vectorised(lanes, row, move |row, lane| row[lane] &= (1 << shift) - 1);
    for lane in lanes_of(located.mask) {
        // SAFETY: the caller vouches for the range.
        row[lane] |= (unsafe { host::load(located.hosts[lane], BYTES) } as u32) << shift;
    }
}

/// Copies whole dwords. Lanes that are out of range load zero.
///
/// Hardware moves a cache line at once, and RCCL relies on it: a flag in a line's last word vouches
/// for the rest. Storing from the first lane up and loading from the last down has the same effect.
///
/// # Safety
///
/// The hosts of `located` must be valid for `piece`, which is `DWORDS` long.
unsafe fn copy<const DWORDS: usize>(
    located: &Located,
    lanes: usize,
    piece: Piece,
    data: &mut Data,
) {
    let rows: &mut [Row; DWORDS] = data[piece.offset / 4..]
        .first_chunk_mut()
        .expect("a piece is within the data");
    accelerated(
        rows,
        #[inline(always)]
        move |rows, _| {
            // Moving each lane's dwords together, and transposing apart, lets both be wide.
            let mut by_lane = Aligned([MaybeUninit::<[u32; DWORDS]>::uninit(); 64]);
            let by_lane = &mut by_lane.0;
            let full = located.mask == u64::MAX >> (64 - lanes);
            if piece.access == Access::Write {
                let rows = &*rows;
                vectorised(lanes, by_lane, move |by_lane, lane| {
                    by_lane[lane].write(std::array::from_fn(|index| rows[index][lane]));
                });
                // SAFETY: the caller vouches for the range, and the wave's lanes were just written.
                let store = |lane: usize| unsafe {
                    host::store_dwords(located.hosts[lane], by_lane[lane].assume_init())
                };
                return if full {
                    (0..lanes.min(64)).for_each(store)
                } else {
                    lanes_of(located.mask).for_each(store)
                };
            }
            // SAFETY: the caller vouches for the range.
            let load = |lane: usize| unsafe { host::load_dwords(located.hosts[lane]) };
            if full {
                for half in (0..lanes / 32).rev() {
                    for lane in (0..32).rev().map(|lane| (half & 1) * 32 + lane) {
                        by_lane[lane].write(load(lane));
                    }
                }
            } else {
                vectorised(lanes, by_lane, |by_lane, lane| {
                    _ = by_lane[lane].write([0; _])
                });
                for lane in lanes_of(located.mask.reverse_bits()).map(|reversed| 63 - reversed) {
                    by_lane[lane].write(load(lane));
                }
            }
            let by_lane = &*by_lane;
            vectorised(lanes, rows, move |rows, lane| {
                // SAFETY: each of the wave's lanes was just written.
                for (row, dword) in rows.iter_mut().zip(unsafe { by_lane[lane].assume_init() }) {
                    row[lane] = dword;
                }
            });
        },
    );
}
