//! The calling conventions of the interface: statuses, results by pointer, and iteration.

use zerocopy::FromZeros;

use crate::*;

pub trait StatusExt {
    fn check(self);
    fn is(self, expected: Self);
}

impl StatusExt for hsa_status_t {
    #[track_caller]
    #[inline]
    fn check(self) {
        self.is(HSA_STATUS_SUCCESS);
    }

    #[track_caller]
    #[inline]
    fn is(self, expected: Self) {
        assert!(self == expected, "got {self:?}, expected {expected:?}");
    }
}

/// The result that a successful call stores through a pointer.
#[track_caller]
#[inline]
pub fn out<T: FromZeros>(call: impl FnOnce(*mut T) -> hsa_status_t) -> T {
    let mut value = T::new_zeroed();
    call(&raw mut value).check();
    value
}

/// The result of a successful info query, which must write nothing beyond a `T`.
#[track_caller]
pub fn info<T: FromZeros>(call: impl FnOnce(*mut c_void) -> hsa_status_t) -> T {
    const UNTOUCHED: [u8; 128] = [0xa5; 128];
    #[repr(C)]
    struct Guarded<T>(T, [u8; 128]);

    let mut guarded = Guarded(T::new_zeroed(), UNTOUCHED);
    call((&raw mut guarded).cast()).check();
    assert!(
        guarded.1 == UNTOUCHED,
        "the query wrote more than {} bytes",
        size_of::<T>()
    );
    guarded.0
}

/// The result of an info query for text of up to 1 KiB.
#[track_caller]
pub fn text(call: impl FnOnce(*mut c_void) -> hsa_status_t) -> String {
    let bytes: [u8; KIB] = info(call);
    std::ffi::CStr::from_bytes_until_nul(&bytes)
        .unwrap()
        .to_str()
        .unwrap()
        .into()
}

/// Everything that a successful iteration visits.
#[track_caller]
pub fn collect<T>(iterate: impl FnOnce(Visitor<T>, *mut c_void) -> hsa_status_t) -> Vec<T> {
    let (status, items) = rocr_client::collect(iterate);
    status.check();
    items
}

/// The `void*` for a callback's context.
pub fn context<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}
