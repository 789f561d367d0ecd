//! The pointers to single values that C callers pass, and their callbacks.
//!
//! Safe code cannot make these types from an address. Each comes from a C caller, who vouches that it
//! is null or as its type describes until the call returns. The lifetime keeps it within the call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;

use super::prelude::INVALID_ARGUMENT;
use crate::abi::*;
use crate::error::Result;

/// One value that the call reads.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<'call, T>(*const T, PhantomData<&'call T>);

/// Room for one value, which need not be initialised.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<'call, T>(*mut T, PhantomData<&'call ()>);

/// One value that the call reads and may replace, or that the C declaration does not mark `const`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct InOut<'call, T>(Out<'call, T>);

/// A C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text<'call>(*const c_char, PhantomData<&'call CStr>);

impl<'call, T: Copy> In<'call, T> {
    #[inline]
    pub fn get(self) -> Result<T> {
        ensure!(!self.0.is_null(), INVALID_ARGUMENT);
        // SAFETY: the type's promise.
        Ok(unsafe { self.0.read_unaligned() })
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// For a structure whose first fields say what follows.
    ///
    /// # Safety
    /// The value must be the start of a `Whole`.
    pub unsafe fn cast<Whole>(self) -> In<'call, Whole> {
        In(self.0.cast(), PhantomData)
    }
}

impl<'call, T: Copy> Out<'call, T> {
    pub fn to(place: &'call mut T) -> Self {
        Self(place, PhantomData)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Refuses null before there is anything to undo.
    #[inline]
    pub fn check(self) -> Result<()> {
        ensure!(!self.is_null(), INVALID_ARGUMENT);
        Ok(())
    }

    #[inline]
    pub fn put(self, value: T) -> Result<()> {
        self.check()?;
        // SAFETY: the type's promise.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// For a result that the caller may do without.
    #[inline]
    pub fn offer(self, value: T) {
        let _ = self.put(value);
    }
}

impl<T: Copy> InOut<'_, T> {
    #[inline]
    pub fn get(self) -> Result<T> {
        In(self.0.0, PhantomData).get()
    }
}

impl<'call, T> std::ops::Deref for InOut<'call, T> {
    type Target = Out<'call, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'call> Text<'call> {
    #[inline]
    pub fn text(self) -> Result<&'call [u8]> {
        ensure!(!self.0.is_null(), INVALID_ARGUMENT);
        // SAFETY: the type's promise.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

/// A client's pointer that the runtime only hands back to it, perhaps on another thread.
#[derive(Clone, Copy)]
pub struct Opaque(usize);

impl Opaque {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer as usize)
    }

    pub fn get(self) -> *mut c_void {
        self.0 as *mut c_void
    }
}

/// A file descriptor, unless the number cannot be one.
///
/// # Safety
/// Nothing may close the descriptor, or open one of that number, while `number` is borrowed.
pub unsafe fn descriptor(number: &(impl TryInto<c_int> + Copy)) -> Option<BorrowedFd<'_>> {
    let number = (*number).try_into().ok().filter(|number| *number >= 0)?;
    // SAFETY: the number is not -1, and one that is not open only makes the kernel refuse it.
    Some(unsafe { BorrowedFd::borrow_raw(number) })
}

/// A callback that must not be null.
#[inline]
pub fn required<T>(callback: Option<T>) -> Result<T> {
    callback.ok_or(INVALID_ARGUMENT)
}

#[inline]
pub fn checked(status: hsa_status_t) -> Result<()> {
    if status == HSA_STATUS_SUCCESS {
        Ok(())
    } else {
        Err(status)
    }
}

type Visit<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// A client's callback for each of a list, with the data that it takes.
pub struct Visitor<'call, T>(&'call Visit<T>, *mut c_void);

/// # Safety
/// While `callback` is borrowed, it must be safe to call with any `T` and `data`.
#[inline]
pub unsafe fn visits<T>(callback: &Visit<T>, data: *mut c_void) -> Visitor<'_, T> {
    Visitor(callback, data)
}

impl<T> Visitor<'_, T> {
    pub fn address(&self) -> Option<*const c_void> {
        self.0.map(|callback| callback as *const c_void)
    }

    /// Calls it on each item, until it returns anything but success.
    pub fn visit(self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let callback = required(*self.0)?;
        // SAFETY: the promise made to `visits`.
        let visit = |item| checked(unsafe { callback(item, self.1) });
        items.into_iter().try_for_each(visit)
    }
}
