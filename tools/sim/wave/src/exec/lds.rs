//! Plain LDS loads and stores, which are frequent and cannot fail.

use zerocopy::IntoBytes;

use super::result;
use crate::inst::{Inst, Part};
use crate::opcodes::Encoding;
use crate::ops::{Addressing, MemoryOp, Transfer};
use crate::pass::{Pass, Slot, map, pass};
use crate::simd::{Aligned, half_wave, lanes_of};
use crate::wave::Wave;

pub fn is_plain(inst: &Inst, op: &MemoryOp) -> bool {
    inst.opcode.encoding == Encoding::Ds
        && matches!(op.transfer, Transfer::Load { .. } | Transfer::Store)
        && op.addressing != Addressing::ByLane
        && op.transposition.is_none()
}

pub fn lower(wave: &Wave, inst: &Inst, op: &MemoryOp, passes: &mut Vec<Pass>) {
    let dwords = op.bytes.div_ceil(4);
    let mut address = wave.slot(inst.src[0].vgpr());
    let overwritten = inst.dst.vgpr()..inst.dst.vgpr() + inst.dst.ty.dwords(wave.lanes);
    let [copy, ..] = Slot::output(0);
    if inst.dst.exists() && !wave.all_active() {
        // Loads are made in every lane, so the inactive ones get an address that is cheap to load from.
        passes.push(map([address, Slot::ACTIVE], [copy], |[address, active]| {
            [address & active]
        }));
        address = copy;
    } else if op.addresses() == 2 && overwritten.contains(&inst.src[0].vgpr()) {
        passes.push(map([address], [copy], |words| words));
        address = copy;
    }
    for index in 0..op.addresses() {
        let offset = op.offset(inst.immediate, index) as u32;
        let registers = |first: usize| [0, 1, 2, 3].map(|index| wave.slot(first + index));
        let Transfer::Load { signed } = op.transfer else {
            let mut data = registers(inst.src[1 + index].vgpr());
            if let Part::Bits { shift, .. } = op.part {
                let [shifted, _] = Slot::source(0);
                passes.push(map([data[0]], [shifted], move |[word]| [word >> shift]));
                data[0] = shifted;
            }
            let store = match op.bytes {
                1 => store::<1, 1>,
                2 => store::<2, 1>,
                4 => store::<4, 1>,
                8 => store::<8, 2>,
                12 => store::<12, 3>,
                _ => store::<16, 4>,
            };
            passes.push(store(address, offset, data));
            continue;
        };
        let dst = registers(inst.dst.vgpr() + index * dwords);
        let direct = wave.all_active() && op.part == Part::Whole;
        let data = if direct {
            dst
        } else {
            [0, 1, 2, 3].map(|index| Slot::source(index)[0])
        };
        let load = match op.bytes {
            1 => load::<1, 1>,
            2 => load::<2, 1>,
            4 => load::<4, 1>,
            8 => load::<8, 2>,
            12 => load::<12, 3>,
            _ => load::<16, 4>,
        };
        passes.push(load(address, offset, data));
        if signed {
            let above = 32 - 8 * op.bytes.min(4);
            passes.push(map([data[0]], [data[0]], move |[word]| {
                [((word as i32) << above >> above) as u32]
            }));
        }
        if !direct {
            passes.extend(
                (0..dwords)
                    .map(|index| result::merge(data[index], dst[index], op.part, Slot::ACTIVE)),
            );
        }
    }
}

/// Bytes past the end of the LDS are zero.
fn load<const BYTES: usize, const DWORDS: usize>(
    address: Slot,
    offset: u32,
    to: [Slot; 4],
) -> Pass {
    pass(
        #[inline(always)]
        move |wave, lds, wide| {
            let lds = lds.as_bytes();
            for half in 0..wave.lanes / 32 {
                let addresses = wave.half(address, half);
                #[cfg(target_arch = "x86_64")]
                if BYTES == 4 && wide {
                    // SAFETY: `wide` says that the host has AVX2.
                    if let Some(row) = unsafe { load_by_eights(lds, addresses, offset) } {
                        *wave.half_mut(to[0], half) = row;
                        continue;
                    }
                }
                // Moving each lane's dwords together, and transposing apart, lets both be wide.
                let mut by_lane = Aligned([[[0; 4]; DWORDS]; 32]);
                for lane in half_wave(wide) {
                    let start = addresses[lane].wrapping_add(offset) as usize;
                    let to = &mut by_lane.0[lane].as_flattened_mut()[..BYTES];
                    match lds.get(start..start + BYTES) {
                        Some(bytes) => to.copy_from_slice(bytes),
                        None => load_near_end(lds, start, to),
                    }
                }
                let mut rows = Aligned([[0; 32]; DWORDS]);
                for lane in half_wave(wide) {
                    for (row, dword) in rows.0.iter_mut().zip(&by_lane.0[lane]) {
                        row[lane] = u32::from_le_bytes(*dword);
                    }
                }
                for (row, slot) in rows.0.iter().zip(&to) {
                    *wave.half_mut(*slot, half) = *row;
                }
            }
        },
    )
}

/// Code that avoids bank conflicts mostly has neighbouring lanes read neighbouring dwords, or the
/// same one. Eight lanes then take one host load and a shuffle, which the compiler would not find.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn load_by_eights(lds: &[u8], addresses: &[u32; 32], offset: u32) -> Option<[u32; 32]> {
    use std::arch::x86_64::*;
    // SAFETY: the pointer is to 32 bytes, and needs no alignment.
    let load = |bytes: &[u8; 32]| unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) };
    let mut row = [0; 32];
    for (to, eight) in row
        .as_chunks_mut::<8>()
        .0
        .iter_mut()
        .zip(addresses.as_chunks::<8>().0)
    {
        let distances = _mm256_sub_epi32(
            load(eight.as_bytes().first_chunk()?),
            _mm256_set1_epi32(eight[0] as i32),
        );
        if _mm256_testz_si256(distances, _mm256_set1_epi32(!28)) == 0 {
            return None;
        }
        let start = eight[0].wrapping_add(offset) as usize;
        let window = load(lds.get(start..start + 32)?.first_chunk()?);
        let dwords = _mm256_permutevar8x32_epi32(window, _mm256_srli_epi32(distances, 2));
        // SAFETY: as for `load`.
        unsafe { _mm256_storeu_si256(to.as_mut_ptr().cast(), dwords) };
    }
    Some(row)
}

#[cold]
fn load_near_end(lds: &[u8], start: usize, to: &mut [u8]) {
    to.iter_mut()
        .zip(lds.iter().skip(start))
        .for_each(|(to, byte)| *to = *byte);
}

/// Bytes past the end of the LDS are dropped.
fn store<const BYTES: usize, const DWORDS: usize>(
    address: Slot,
    offset: u32,
    from: [Slot; 4],
) -> Pass {
    Box::new(move |wave, lds| {
        let (lds, addresses) = (lds.as_mut_bytes(), wave.at(address));
        let rows: [_; DWORDS] = std::array::from_fn(|index| wave.at(from[index]));
        for lane in lanes_of(wave.exec()) {
            let dwords = rows.map(|row| row[lane].to_le_bytes());
            let bytes = &dwords.as_flattened()[..BYTES];
            let start = addresses[lane].wrapping_add(offset) as usize;
            match lds.get_mut(start..start + BYTES) {
                Some(to) => to.copy_from_slice(bytes),
                None => lds
                    .iter_mut()
                    .skip(start)
                    .zip(bytes)
                    .for_each(|(to, byte)| *to = *byte),
            }
        }
    })
}
