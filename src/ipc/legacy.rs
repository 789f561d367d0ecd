//! Handles that hold the kernel's own name for an object, which AMD's DKMS driver can give.
//!
//! The kernel does not tell an importer the object's size, so the handle does, with a checksum. That
//! covers the user too, so another user's process is refused as it is with a dma-buf.

use crate::thunk::Named;
use crate::thunk::uapi::kfd::AllocFlags;

/// Sizes and offsets are in these units.
const UNIT: usize = 4096;
const IN_VRAM: u32 = 1 << 30;
const PUBLIC: u32 = 1 << 31;

fn checksum(words: &[u32]) -> u32 {
    let mix = |sum: u32, word: &u32| (sum ^ word).wrapping_mul(0x9e37_79b1).rotate_left(15);
    words.iter().fold(nix::unistd::geteuid().as_raw(), mix)
}

/// `offset` is less than 64 MiB, since only small allocations share an object.
pub fn encode(object: Named, offset: usize, kind: u32) -> [u32; 8] {
    let [a, b, c, d] = object.name();
    let bit = |flag, bit| if object.flags.contains(flag) { bit } else { 0 };
    let flags = bit(AllocFlags::VRAM, IN_VRAM) | bit(AllocFlags::PUBLIC, PUBLIC);
    // The kernel's GPU ids have 16 bits.
    let place = object.gpu_id | ((offset / UNIT) as u32) << 16 | flags;
    let mut words = [a, b, c, d, (object.size() / UNIT) as u32, place, kind, 0];
    words[7] = checksum(&words[..7]);
    words
}

/// The object, and the offset in it.
///
/// # Safety
/// Words whose checksum is right must be from [`encode`].
pub unsafe fn decode(words: [u32; 8]) -> Option<(Named, usize)> {
    let [a, b, c, d, units, place, _, sum] = words;
    let mut flags = if place & IN_VRAM != 0 {
        AllocFlags::VRAM
    } else {
        AllocFlags::GTT
    };
    flags.set(AllocFlags::PUBLIC, place & PUBLIC != 0);
    // SAFETY: the caller's promise.
    let object =
        || unsafe { Named::new([a, b, c, d], place & 0xffff, units as usize * UNIT, flags) };
    let offset = (place >> 16 & 0x3fff) as usize * UNIT;
    (sum == checksum(&words[..7])).then(|| (object(), offset))
}
