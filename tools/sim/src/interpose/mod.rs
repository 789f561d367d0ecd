//! The C library functions that the simulator replaces, and the few that it adds.
//!
//! Each forwards to the real function unless its path or descriptor belongs to the simulated machine.

mod calls;
mod client;
mod failures;
mod files;
mod lookup;
mod numa;
mod pages;

use std::ffi::c_int;

/// The definition of `$name` that follows this library's in the search order.
macro_rules! next {
    ($name:ident: $type:ty) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        static NEXT: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if NEXT.load(Relaxed).is_null() {
            NEXT.store(
                libc::dlsym(
                    libc::RTLD_NEXT,
                    concat!(stringify!($name), "\0").as_ptr().cast(),
                ),
                Relaxed,
            );
        }
        std::mem::transmute::<*mut libc::c_void, Option<$type>>(NEXT.load(Relaxed))
            .expect(concat!("the C library has no ", stringify!($name)))
    }};
}
use next;

fn set_errno(errno: c_int) {
    // SAFETY: the C library returns this thread's own `errno`.
    unsafe { *libc::__errno_location() = errno }
}
