//! Wire layouts of Linux's KFD and DRM interfaces.
//!
//! The runtime and the simulator both use this crate. It holds layouts and numbers
//! only, so that they share no policy.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The argument of an ioctl.
pub trait Request: FromBytes + IntoBytes + Immutable + KnownLayout {
    /// The whole request number: direction, size, type and command.
    const NUMBER: u32;
    /// The kernel's name for the command, without its prefix.
    const NAME: &'static str;
}

/// The kernel reads the argument.
pub const IN: u32 = 1;
/// The kernel writes the argument.
pub const OUT: u32 = 2;
/// The kernel reads the argument and writes it back, even when the call fails.
pub const IN_OUT: u32 = IN | OUT;

/// Packs a request number as the kernel's `_IOC` does.
pub const fn request_number(direction: u32, kind: u8, command: u8, size: usize) -> u32 {
    direction << 30 | (size as u32) << 16 | (kind as u32) << 8 | command as u32
}

/// Declares `Name[size] { fields }`, with `= (direction, kind, command, "NAME")` for an ioctl argument.
macro_rules! wire {
    ($(
        $(#[$meta:meta])*
        $name:ident[$size:literal] $(= ($direction:ident, $kind:ident, $command:literal, $label:literal))? {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }
        const _: () = assert!(size_of::<$name>() == $size);
        $(impl super::Request for $name {
            const NUMBER: u32 = super::request_number(super::$direction, $kind, $command, $size);
            const NAME: &'static str = $label;
        })?
    )*};
}

pub mod debug;
pub mod dkms;
pub mod drm;
pub mod kfd;
pub mod udmabuf;
