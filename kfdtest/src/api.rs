//! Every entry point, and the interface's calling conventions.

use rocr_client::Library;
use zerocopy::FromZeros;

use crate::*;

pub const LIBRARY: &str = "libhsakmt.so.1";

fn exported(name: &str) -> *const c_void {
    // SAFETY: this is the library that linking with the thunk would bring in.
    let address = unsafe { Library::open(LIBRARY) }.and_then(|it| it.symbol(name, c"HSAKMT_1"));
    address.unwrap().as_ptr()
}

macro_rules! bind {
    (exported fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]
        pub unsafe fn $name($($parameter: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            let address = exported(stringify!($name));
            // SAFETY: the type comes from the function's own declaration, and the caller keeps its
            // contract.
            unsafe { std::mem::transmute::<*const c_void, Function>(address)($($parameter),*) }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

pub trait StatusExt {
    fn check(self);
    fn is(self, expected: Self);
    fn fails(self);
}

impl StatusExt for HSAKMT_STATUS {
    #[track_caller]
    fn check(self) {
        self.is(HSAKMT_STATUS_SUCCESS);
    }

    #[track_caller]
    fn is(self, expected: Self) {
        assert_eq!(self, expected);
    }

    #[track_caller]
    fn fails(self) {
        assert_ne!(self, HSAKMT_STATUS_SUCCESS);
    }
}

/// The result that a call stores through a pointer, or its failure.
pub fn try_get<T: FromZeros>(
    call: impl FnOnce(*mut T) -> HSAKMT_STATUS,
) -> Result<T, HSAKMT_STATUS> {
    let mut value = T::new_zeroed();
    match call(&raw mut value) {
        HSAKMT_STATUS_SUCCESS => Ok(value),
        failure => Err(failure),
    }
}

#[track_caller]
pub fn get<T: FromZeros>(call: impl FnOnce(*mut T) -> HSAKMT_STATUS) -> T {
    try_get(call).unwrap()
}

/// The `count` results that a successful call stores in an array.
#[track_caller]
pub fn get_all<T: FromZeros + Clone>(
    count: u32,
    call: impl FnOnce(u32, *mut T) -> HSAKMT_STATUS,
) -> Vec<T> {
    let mut values = vec![T::new_zeroed(); count as usize];
    call(count, values.as_mut_ptr()).check();
    values
}
