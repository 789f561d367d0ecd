//! The calling conventions of the interface: statuses, results by pointer, and iteration.

use std::ffi::{CStr, c_void};

use rocr_abi::*;
use zerocopy::FromZeros;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name} returned {status:?}")]
    Call {
        name: &'static str,
        status: hsa_status_t,
    },
    /// The dynamic loader or the machine lacks something, which the text names.
    #[error("{0}")]
    Missing(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Calls an entry point, whose name goes into the error.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::call::checked(stringify!($name), $crate::raw::$name($($argument),*))
    };
}

/// Defines a method for each attribute, whose type is the one that its query writes.
macro_rules! attributes {
    ($($name:ident: $type:ty = $attribute:ident,)*) => {$(
        pub fn $name(self) -> Result<$type> {
            // SAFETY: the list gives each attribute its type.
            unsafe { self.info($attribute) }
        }
    )*};
}

#[inline]
pub(crate) fn checked(name: &'static str, status: hsa_status_t) -> Result<()> {
    match status {
        HSA_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::Call { name, status }),
    }
}

/// The end of a `drop`, which has no other way to report a failure.
#[inline]
pub(crate) fn released(outcome: Result<()>) {
    if let Err(error) = outcome {
        assert!(std::thread::panicking(), "{error}");
    }
}

/// The result that a call stores through a pointer.
#[inline]
pub(crate) fn out<T: FromZeros>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::new_zeroed();
    call(&raw mut value).map(|()| value)
}

/// The text in a buffer, which need not end in a null.
pub(crate) fn text(bytes: &[u8]) -> String {
    let bytes = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
    String::from_utf8_lossy(bytes).into_owned()
}

pub type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// What `iterate` returns, and all that it visits when given a visitor and that visitor's context.
pub fn collect<T, R>(iterate: impl FnOnce(Visitor<T>, *mut c_void) -> R) -> (R, Vec<T>) {
    let mut items = Vec::new();
    let outcome = iterate(Some(push::<T>), (&raw mut items).cast());
    (outcome, items)
}

/// Everything that an iteration visits, each as `wrap` makes it.
pub(crate) fn list<T, W>(
    wrap: impl Fn(T) -> W,
    iterate: impl FnOnce(Visitor<T>, *mut c_void) -> Result<()>,
) -> Result<Vec<W>> {
    let (outcome, items) = collect(iterate);
    outcome.map(|()| items.into_iter().map(wrap).collect())
}

/// The items that pass a test which can itself fail.
pub(crate) fn those<T: Copy>(items: Vec<T>, test: impl Fn(T) -> Result<bool>) -> Result<Vec<T>> {
    let tested = |item| test(item).map(|passes| passes.then_some(item)).transpose();
    items.into_iter().filter_map(tested).collect()
}

/// A visitor that adds each item to a list.
///
/// # Safety
/// `items` points to a `Vec<T>` that nothing else is using.
pub unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
    // SAFETY: the caller's promise.
    unsafe { (*items.cast::<Vec<T>>()).push(item) };
    HSA_STATUS_SUCCESS
}

/// An array argument. The interface wants null, not a dangling pointer, for an empty one.
pub fn array<T>(items: &[T]) -> *mut T {
    if items.is_empty() {
        std::ptr::null_mut()
    } else {
        items.as_ptr().cast_mut()
    }
}
