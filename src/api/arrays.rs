//! The arrays and buffers that C callers pass, each tied to its length.
//!
//! An entry point makes them by marking a parameter, as in `#[reads(count)] signals: *const hsa_signal_t`.
//! Each borrows its parameter, which keeps it within the call.

use std::ffi::c_void;
use std::marker::PhantomData;

use super::arguments::required;
use super::prelude::INVALID_ARGUMENT;
use crate::error::Result;

/// C declares many arrays without `const` although they are only read.
pub trait Pointer<T>: Copy {
    fn get(self) -> *const T;
}

impl<T> Pointer<T> for *const T {
    fn get(self) -> *const T {
        self
    }
}

impl<T> Pointer<T> for *mut T {
    fn get(self) -> *const T {
        self
    }
}

#[derive(Clone, Copy)]
pub struct InArray<'call, T> {
    start: *const T,
    /// Beyond a `u32` if the caller's count is negative or beyond reason.
    len: usize,
    call: PhantomData<&'call [T]>,
}

#[derive(Clone, Copy)]
pub struct OutArray<'call, T> {
    start: *mut T,
    room: usize,
    call: PhantomData<&'call ()>,
}

#[derive(Clone, Copy)]
pub struct InOutArray<'call, T>(InArray<'call, T>, OutArray<'call, T>);

/// As much of a structure as the caller knows of, since it may have grown since the caller was built.
#[derive(Clone, Copy)]
pub struct Prefix<'call>(OutArray<'call, u8>);

/// # Safety
/// `start` must be null, or aligned and the first of `len` values that stay as they are while it is
/// borrowed.
#[inline]
pub unsafe fn reads<T>(start: &impl Pointer<T>, len: impl TryInto<u32>) -> InArray<'_, T> {
    InArray {
        start: start.get(),
        len: len.try_into().map_or(usize::MAX, |len| len as usize),
        call: PhantomData,
    }
}

/// # Safety
/// `start` must be null, or have room for `room` values while it is borrowed.
#[inline]
pub unsafe fn writes<T>(start: &*mut T, room: impl TryInto<usize>) -> OutArray<'_, T> {
    OutArray {
        start: *start,
        room: room.try_into().unwrap_or(0),
        call: PhantomData,
    }
}

/// # Safety
/// `start` must be null, or aligned and the first of `len` values that only the result uses while it
/// is borrowed.
pub unsafe fn updates<T>(start: &*mut T, len: impl TryInto<u32>) -> InOutArray<'_, T> {
    let len = len.try_into().map_or(-1, i64::from);
    // SAFETY: the caller's promise. The result copies what it reads, so no slice lasts until a write.
    unsafe { InOutArray(reads(start, len), writes(start, len)) }
}

/// # Safety
/// `start` must be null, or have room for `bytes` while it is borrowed.
#[inline]
pub unsafe fn fills<T>(start: &*mut T, bytes: usize) -> Prefix<'_> {
    Prefix(OutArray {
        start: start.cast(),
        room: bytes,
        call: PhantomData,
    })
}

/// Copies bytes, so any alignment will do.
///
/// # Safety
/// `destination` must be null, or have room for the values.
#[inline]
pub unsafe fn copy_out<T: Copy>(destination: *mut c_void, values: &[T]) -> Result<()> {
    ensure!(!destination.is_null(), INVALID_ARGUMENT);
    // SAFETY: the caller's promise.
    unsafe { destination.copy_from_nonoverlapping(values.as_ptr().cast(), size_of_val(values)) };
    Ok(())
}

impl<'call, T> InArray<'call, T> {
    pub const EMPTY: Self = Self {
        start: std::ptr::null(),
        len: 0,
        call: PhantomData,
    };

    pub fn is_null(&self) -> bool {
        self.start.is_null()
    }

    /// An empty array may be null.
    #[inline]
    pub fn slice(self) -> Result<&'call [T]> {
        let len = required(u32::try_from(self.len).ok())?;
        if len == 0 {
            return Ok(&[]);
        }
        ensure!(!self.is_null(), INVALID_ARGUMENT);
        // SAFETY: the promise made to `reads`.
        Ok(unsafe { std::slice::from_raw_parts(self.start, len as usize) })
    }

    /// An array that is null exactly when it is empty.
    #[inline]
    pub fn list(self) -> Result<&'call [T]> {
        ensure!(self.len != 0 || self.is_null(), INVALID_ARGUMENT);
        self.slice()
    }
}

impl<T: Copy> OutArray<'_, T> {
    #[inline]
    pub fn check(self) -> Result<()> {
        ensure!(!self.start.is_null(), INVALID_ARGUMENT);
        Ok(())
    }

    pub fn room(self) -> usize {
        self.room
    }

    #[inline]
    pub fn put_all(self, values: &[T]) -> Result<()> {
        ensure!(values.len() <= self.room, INVALID_ARGUMENT);
        // SAFETY: the promise made to `writes`.
        unsafe { copy_out(self.start.cast(), values) }
    }
}

impl<T: Copy> InOutArray<'_, T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn to_vec(self) -> Result<Vec<T>> {
        self.0.slice().map(<[T]>::to_vec)
    }

    pub fn put_all(self, values: &[T]) -> Result<()> {
        self.1.put_all(values)
    }
}

impl Prefix<'_> {
    /// Refuses null, and a structure of no size.
    #[inline]
    pub fn check(self) -> Result<()> {
        ensure!(self.0.room > 0, INVALID_ARGUMENT);
        self.0.check()
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.0.room
    }

    #[inline]
    pub fn put<T: Copy>(self, value: &T) -> Result<()> {
        self.check()?;
        let (start, source) = (self.0.start, std::ptr::from_ref(value));
        // SAFETY: the promise made to `fills`.
        unsafe {
            // A size that is known lets the fields go straight from registers.
            if self.0.room >= size_of::<T>() {
                start.cast::<T>().write_unaligned(*value);
            } else {
                start.copy_from_nonoverlapping(source.cast(), self.0.room);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_beyond_the_callers_room() {
        let mut words = [0u16; 3];
        let start = words.as_mut_ptr();
        // SAFETY: both are within the array.
        let (array, prefix) = unsafe { (writes(&start, 2), fills(&start, 2)) };
        assert_eq!(array.put_all(&[1; 3]), Err(INVALID_ARGUMENT));
        array.put_all(&[2; 2]).and(prefix.put(&[3u16; 3])).unwrap();
        assert_eq!(words, [3, 2, 0]);
    }
}
