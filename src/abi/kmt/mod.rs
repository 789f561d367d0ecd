//! Every C type and constant of the hsaKmt interface, under its C name.
//!
//! `include/hsakmt/` is generated from these files, by the rules of `src/abi`, whose `c_enum!` they
//! use. Other crates include the module with `#[path]`.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
// Each crate that includes this module uses only part of it.
#![allow(dead_code, unused_imports)]

use core::ffi::c_void;

use zerocopy::FromZeros;

/// Only C needs to be told.
type Volatile<T> = T;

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

            pub const fn of(bits: $repr) -> Self {
                Self { $word: bits }
            }

            /// Whether any bit of `mask` is set.
            pub fn has(self, mask: $repr) -> bool {
                self.$word & mask != 0
            }

            pub fn get(self, field: $repr) -> $repr {
                (self.$word & field) >> field.trailing_zeros()
            }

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
