//! The forms in which C declarations are written. The header generator parses the same forms.

/// A C enum: a newtype that holds any value a caller may pass, and a free constant per name.
///
/// `in HEADER { .. }` adds values that another header declares in an enum of its own. That enum is
/// anonymous unless `as NAME` follows, which in Rust is an alias, so one `match` covers all values.
macro_rules! c_enum {
    (
        $(#[$meta:meta])*
        $name:ident($repr:ty) { $($(#[doc = $doc:literal])* $constant:ident = $value:expr,)* }
        $(
            in $header:ident $(as $alias:ident)? {
                $($(#[doc = $more_doc:literal])* $more:ident = $more_value:expr,)*
            }
        )*
    ) => {
        $(#[$meta])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, FromZeros)]
        pub struct $name(pub $repr);

        $($(#[doc = $doc])* pub const $constant: $name = $name($value);)*
        $(
            $(pub type $alias = $name;)?
            $($(#[doc = $more_doc])* pub const $more: $name = $name($more_value);)*
        )*

        impl $name {
            /// Every constant with its C name, in the order of declaration.
            pub const ALL: &[(Self, &str)] = &[
                $(($constant, stringify!($constant)),)*
                $($(($more, stringify!($more)),)*)*
            ];

            /// The doc comment of this value. That of an attribute starts with its C type.
            pub const fn description(self) -> &'static str {
                $(if self.0 == $constant.0 { return concat!($($doc),*); })*
                $($(if self.0 == $more.0 { return concat!($($more_doc),*); })*)*
                ""
            }

            /// The first C name of this value, if it has one.
            pub fn name(self) -> Option<&'static str> {
                Self::ALL.iter().find(|(value, _)| *value == self).map(|(_, name)| *name)
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => write!(f, "{}({:#x})", stringify!($name), self.0),
                }
            }
        }
    };
}

/// An anonymous C enum, whose values are plain integers in Rust.
macro_rules! c_constants {
    ($repr:ty { $($constant:ident = $value:expr,)* }) => {
        $(pub const $constant: $repr = $value;)*
    };
}

/// The fields of a 32-bit word, each as `NAME = (shift, width)`. `NAME` is the field's mask, and C
/// also gets `NAME_SHIFT` and `NAME_WIDTH`.
macro_rules! c_bit_fields {
    ($name:ident { $($field:ident = ($shift:literal, $width:literal),)* }) => {
        $(pub const $field: u32 = (u32::MAX >> (32 - $width)) << $shift;)*
    };
}

/// An opaque 64-bit handle.
macro_rules! c_handle {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromZeros)]
        pub struct $name {
            pub handle: u64,
        }
    };
}

/// A table of function addresses. In C each slot has the type of the function that it is named
/// after; a table that starts with a version also adds `_fn` to each name.
///
/// `TABLE!(other)` expands to `other!(TABLE { SLOTS })`, so that code can fill a table in.
macro_rules! c_function_table {
    ($(#[$meta:meta])* $name:ident $(($version:ident: $version_type:ty))? { $($slot:ident,)* }) => {
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, FromZeros)]
        pub struct $name {
            $(pub $version: $version_type,)?
            $(pub $slot: *const c_void,)*
        }

        impl $name {
            pub const SLOTS: &[&str] = &[$(stringify!($slot)),*];
        }

        #[macro_export]
        macro_rules! $name {
            ($then:ident) => { $then!($name { $($slot)* }) };
            ($then:ident $argument:expr) => { $then!($name { $($slot)* } $argument) };
        }
    };
}
