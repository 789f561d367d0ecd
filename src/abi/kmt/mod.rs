//! Every C type and constant of the hsaKmt interface, under its C name.
//!
//! `include/hsakmt/` is generated from these files, by the rules of the HSA types.

use core::ffi::c_void;

use zerocopy::FromZeros;

use crate::{
    HSA_STATUS_ERROR_INVALID_ARGUMENT, HSA_STATUS_ERROR_OUT_OF_RESOURCES, Volatile, hsa_status_t,
};

/// Structs, which this interface aligns to four bytes at most.
macro_rules! c_records {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[repr(C, packed(4))]
        #[derive(Clone, Copy, Debug, FromZeros)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }
    )*};
}

/// A word that C can also reach as bit fields, given by their widths from the lowest bit up.
///
/// In Rust each field is a constant that holds its mask. In C the fields are in a struct, which is
/// anonymous unless its name comes before the list.
macro_rules! c_flags {
    (@masks $repr:ty, $shift:expr,) => {};
    (@masks $repr:ty, $shift:expr, $field:ident: $width:literal, $($rest:tt)*) => {
        pub const $field: $repr = ((1 << $width) - 1) << ($shift);
        c_flags!(@masks $repr, $shift + $width, $($rest)*);
    };
    ($(#[$meta:meta])* $keyword:ident $name:ident($word:ident: $repr:ty) $($inner:ident)? { $($fields:tt)* }) => {
        $(#[$meta])*
        #[repr(C, packed(4))]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromZeros)]
        pub struct $name {
            pub $word: $repr,
        }

        impl $name {
            c_flags!(@masks $repr, 0, $($fields)*);

            #[inline]
            pub const fn of(bits: $repr) -> Self {
                Self { $word: bits }
            }

            /// Whether any bit of `mask` is set.
            #[inline]
            pub fn has(self, mask: $repr) -> bool {
                self.$word & mask != 0
            }

            #[inline]
            pub fn get(self, field: $repr) -> $repr {
                (self.$word & field) >> field.trailing_zeros()
            }

            #[inline]
            pub fn with(self, field: $repr, value: $repr) -> Self {
                Self::of(self.$word & !field | value << field.trailing_zeros() & field)
            }
        }
    };
}

mod debug;
mod event;
mod memory;
mod profiling;
mod queue;
mod status;
mod topology;

pub use {debug::*, event::*, memory::*, profiling::*, queue::*, status::*, topology::*};

/// For code that serves both interfaces.
impl From<hsa_status_t> for HSAKMT_STATUS {
    #[inline]
    fn from(status: hsa_status_t) -> Self {
        match status {
            HSA_STATUS_ERROR_INVALID_ARGUMENT => HSAKMT_STATUS_INVALID_PARAMETER,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES => HSAKMT_STATUS_NO_MEMORY,
            _ => HSAKMT_STATUS_ERROR,
        }
    }
}
