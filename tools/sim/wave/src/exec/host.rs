//! Accesses to host memory that other threads and the program itself may be using.
//!
//! Aligned accesses of up to eight bytes are atomic and ordered, because a shader's atomic loads
//! and stores are ordinary instructions.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::ops::Atomic;
use crate::wave::{halves, joined};

/// # Safety
///
/// `host` must be readable for `bytes`, which is 1, 2, 4 or 8.
#[inline(always)]
pub unsafe fn load(host: *mut u8, bytes: usize) -> u64 {
    // SAFETY: the caller vouches for the range, and the atomics are aligned.
    unsafe {
        match (bytes, host.addr() & (bytes - 1) == 0) {
            (8, true) => AtomicU64::from_ptr(host.cast()).load(Acquire),
            (4, true) => AtomicU32::from_ptr(host.cast()).load(Acquire).into(),
            (2, true) => AtomicU16::from_ptr(host.cast()).load(Acquire).into(),
            (8, false) => host.cast::<u64>().read_unaligned(),
            (4, false) => host.cast::<u32>().read_unaligned().into(),
            (2, false) => host.cast::<u16>().read_unaligned().into(),
            _ => AtomicU8::from_ptr(host).load(Acquire).into(),
        }
    }
}

/// # Safety
///
/// `host` must be writable for `bytes`, which is 1, 2, 4 or 8.
#[inline(always)]
pub unsafe fn store(host: *mut u8, bytes: usize, value: u64) {
    // SAFETY: the caller vouches for the range, and the atomics are aligned.
    unsafe {
        match (bytes, host.addr() & (bytes - 1) == 0) {
            (8, true) => AtomicU64::from_ptr(host.cast()).store(value, Release),
            (4, true) => AtomicU32::from_ptr(host.cast()).store(value as u32, Release),
            (2, true) => AtomicU16::from_ptr(host.cast()).store(value as u16, Release),
            (8, false) => host.cast::<u64>().write_unaligned(value),
            (4, false) => host.cast::<u32>().write_unaligned(value as u32),
            (2, false) => host.cast::<u16>().write_unaligned(value as u16),
            _ => AtomicU8::from_ptr(host).store(value as u8, Release),
        }
    }
}

/// Loads from the last dword down, two at a time.
///
/// # Safety
///
/// `host` must be readable for `N` dwords.
#[inline(always)]
pub unsafe fn load_dwords<const N: usize>(host: *mut u8) -> [u32; N] {
    let mut dwords = [0; N];
    // SAFETY: the caller vouches for the range.
    unsafe {
        for (index, pair) in dwords.chunks_mut(2).enumerate().rev() {
            let words = halves(load(host.add(8 * index), size_of_val(pair)));
            pair.copy_from_slice(&words[..pair.len()]);
        }
    }
    dwords
}

/// Stores from the first dword up, two at a time.
///
/// # Safety
///
/// `host` must be writable for `N` dwords.
#[inline(always)]
pub unsafe fn store_dwords<const N: usize>(host: *mut u8, dwords: [u32; N]) {
    // SAFETY: the caller vouches for the range.
    unsafe {
        for (index, pair) in dwords.chunks(2).enumerate() {
            store(
                host.add(8 * index),
                size_of_val(pair),
                joined([pair[0], pair[pair.len() - 1]]),
            );
        }
    }
}

/// Gives the old value.
///
/// # Safety
///
/// `host` must be writable for `bytes`, which is 4 or 8, and aligned to it.
pub unsafe fn update(host: *mut u8, bytes: usize, atomic: Atomic, [a, b]: [u64; 2]) -> u64 {
    if bytes == 8 {
        // SAFETY: the caller vouches for the range and its alignment.
        let word = unsafe { AtomicU64::from_ptr(host.cast()) };
        return word.update(SeqCst, SeqCst, |old| (atomic.update)(old, a, b));
    }
    let extend = |value: u32| {
        if atomic.signed {
            value as i32 as u64
        } else {
            value.into()
        }
    };
    // SAFETY: as above.
    let word = unsafe { AtomicU32::from_ptr(host.cast()) };
    word.update(SeqCst, SeqCst, |old| {
        (atomic.update)(extend(old), extend(a as u32), extend(b as u32)) as u32
    })
    .into()
}
