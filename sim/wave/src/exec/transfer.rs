//! Moves each lane's data between rows and memory.

use super::host;
use super::space::{Addresses, Located, Memories, Piece, Space};
use crate::ops::{Atomic, Row};
use crate::simd::lanes_of;
use crate::wave::{halves, joined};
use crate::{Access, Cause};

/// Up to 16 bytes for each lane.
pub type Data = [Row; 4];

/// The lanes of an instruction, and their addresses.
pub struct Lanes<'a> {
    pub mask: u64,
    pub space: &'a Space,
    pub addresses: &'a Addresses,
}

impl Memories<'_, '_> {
    /// A load needs `data` to start as zeros.
    pub fn transfer(&mut self, lanes: &Lanes, piece: Piece, data: &mut Data) -> Result<(), Cause> {
        let mut located = Located {
            mask: lanes.mask,
            hosts: [std::ptr::null_mut(); _],
        };
        if !self.locate(lanes.space, lanes.addresses, piece, &mut located)? {
            let bytes = if piece.bytes > 4 { 4 } else { 1 };
            let mut offsets = (piece.offset..piece.offset + piece.bytes).step_by(bytes);
            return offsets.try_for_each(|offset| {
                self.transfer(
                    lanes,
                    Piece {
                        offset,
                        bytes,
                        ..piece
                    },
                    data,
                )
            });
        }
        let (mut offset, end) = (piece.offset, piece.offset + piece.bytes);
        while offset < end {
            let bytes = (end - offset).min(8);
            let copy = match bytes {
                1 => copy::<1>,
                2 => copy::<2>,
                4 => copy::<4>,
                _ => copy::<8>,
            };
            // SAFETY: `locate` has found the whole piece in memory that permits the access.
            unsafe { copy(&located, piece, offset, data) };
            offset += bytes;
        }
        Ok(())
    }

    /// `data` holds the operands, one after the other, and then the old values.
    pub fn update(
        &mut self,
        lanes: &Lanes,
        bytes: usize,
        atomic: Atomic,
        data: &mut Data,
    ) -> Result<(), Cause> {
        let mut located = Located {
            mask: lanes.mask,
            hosts: [std::ptr::null_mut(); _],
        };
        let piece = Piece {
            offset: 0,
            bytes,
            access: Access::Write,
        };
        let together = self.locate(lanes.space, lanes.addresses, piece, &mut located)?;
        let misaligned =
            |&lane: &usize| !together || !located.hosts[lane].addr().is_multiple_of(bytes);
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

/// Copies the `BYTES` at `offset` in each lane's data.
///
/// # Safety
///
/// They must lie within `piece`, for which the hosts of `located` must be valid.
unsafe fn copy<const BYTES: usize>(
    located: &Located,
    piece: Piece,
    offset: usize,
    data: &mut Data,
) {
    let (row, shift) = (offset / 4 % 4, if BYTES < 4 { 8 * (offset % 4) } else { 0 });
    let host = |lane: usize| located.hosts[lane].wrapping_add(offset - piece.offset);
    if piece.access == Access::Write {
        for lane in lanes_of(located.mask) {
            let value = joined([data[row][lane] >> shift, data[(row + 1) % 4][lane]]);
            // SAFETY: the caller vouches for the range.
            unsafe { host::store(host(lane), BYTES, value) };
        }
    } else {
        let mut load = |lane: usize| {
            // SAFETY: the caller vouches for the range.
            let [low, high] = halves(unsafe { host::load(host(lane), BYTES) });
            data[row][lane] = if BYTES < 4 {
                data[row][lane] | low << shift
            } else {
                low
            };
            if BYTES == 8 {
                data[(row + 1) % 4][lane] = high;
            }
        };
        let leading = located.mask.trailing_ones();
        (0..leading.min(64) as usize).for_each(&mut load);
        lanes_of(located.mask & u64::MAX.unbounded_shl(leading)).for_each(load);
    }
}
