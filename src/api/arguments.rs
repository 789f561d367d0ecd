//! The pointers that C callers pass.
//!
//! Only C can make these types, so each holds null or a pointer that is valid for the use that its
//! entry point documents. That is the reason for every `unsafe` block here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::BorrowedFd;

use super::prelude::INVALID_ARGUMENT;
use crate::abi::*;
use crate::error::Result;

/// A value or an array that the call reads.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

/// A value or an array that the call may write. It need not be initialised.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

/// A buffer whose type depends on the attribute that is asked for.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct InfoOut(*mut c_void);

impl<T: Copy> In<T> {
    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        Ok(self.slice(1)?[0])
    }

    /// For a structure whose first fields say what follows.
    pub fn cast<Whole>(self) -> In<Whole> {
        In(self.0.cast())
    }

    /// An empty array may be null.
    #[inline]
    pub fn slice<'call>(self, len: u32) -> Result<&'call [T]> {
        if len == 0 {
            return Ok(&[]);
        }
        ensure!(!self.is_null(), INVALID_ARGUMENT);
        // SAFETY: the caller's array has the length that it passed.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len as usize) })
    }

    /// An array that is null exactly when it is empty.
    #[inline]
    pub fn list<'call>(self, len: u32) -> Result<&'call [T]> {
        ensure!(len > 0 || self.is_null(), INVALID_ARGUMENT);
        self.slice(len)
    }
}

impl In<c_char> {
    #[inline]
    pub fn text<'call>(self) -> Result<&'call [u8]> {
        ensure!(!self.is_null(), INVALID_ARGUMENT);
        // SAFETY: the caller passed a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

impl<T: Copy> Out<T> {
    pub const NONE: Self = Self(std::ptr::null_mut());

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
        self.put_all(&[value])
    }

    /// For a result that the caller may do without.
    #[inline]
    pub fn offer(self, value: T) {
        let _ = self.put(value);
    }

    #[inline]
    pub fn put_all(self, values: &[T]) -> Result<()> {
        InfoOut(self.0.cast()).put_all(values)
    }

    /// Writes no more than `bytes` of a structure that has grown since the caller was built.
    pub fn put_prefix(self, value: &T, bytes: usize) -> Result<()> {
        self.check()?;
        let source = std::ptr::from_ref(value).cast::<u8>();
        // SAFETY: the caller gave the size of its structure.
        unsafe { source.copy_to_nonoverlapping(self.0.cast(), bytes.min(size_of::<T>())) };
        Ok(())
    }

    /// For an input that the C declaration does not mark `const`, or that is also an output.
    #[inline]
    pub fn input<First>(self) -> In<First> {
        In(self.0.cast())
    }
}

impl InfoOut {
    #[inline]
    pub fn check(self) -> Result<()> {
        ensure!(!self.0.is_null(), INVALID_ARGUMENT);
        Ok(())
    }

    #[inline]
    pub fn put<T: Copy>(self, value: T) -> Result<()> {
        self.put_all(&[value])
    }

    #[inline]
    pub fn put_all<T: Copy>(self, values: &[T]) -> Result<()> {
        self.check()?;
        // SAFETY: the buffer has room for the result. Bytes are copied, so any alignment will do.
        unsafe {
            values
                .as_ptr()
                .cast::<u8>()
                .copy_to_nonoverlapping(self.0.cast(), size_of_val(values))
        };
        Ok(())
    }

    /// Writes `len` bytes: as much of the text as leaves room for a NUL, and then zeros.
    pub fn put_text(self, text: &str, len: usize) -> Result<()> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.truncate(len - 1);
        bytes.resize(len, 0);
        self.put_all(&bytes)
    }

    pub fn cast<T>(self) -> Out<T> {
        Out(self.0.cast())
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

/// A descriptor that the caller keeps open during the call.
pub fn descriptor<'call>(number: c_int) -> Option<BorrowedFd<'call>> {
    // SAFETY: the number is not -1, and one that is not open only makes the kernel refuse it.
    (number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) })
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

/// Calls a client's callback on each item, until it returns anything but success.
pub fn visit<T>(
    items: impl IntoIterator<Item = T>,
    callback: Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>,
    data: *mut c_void,
) -> Result<()> {
    let callback = required(callback)?;
    // SAFETY: the client's callback takes its own data.
    items
        .into_iter()
        .try_for_each(|item| checked(unsafe { callback(item, data) }))
}
