//! The buffers in which callers get attributes.
//!
//! HSA passes no size with them. A caller provides the type that the header gives for the attribute,
//! which is its doc comment in `src/abi`. An answer that is wider than that does not compile.

use std::ffi::c_void;
use std::marker::PhantomData;

use super::arrays::copy_out;
use super::prelude::INVALID_ARGUMENT;
use crate::abi::*;
use crate::error::Result;

/// Matches on the attribute of an [`Answer`]. In each arm but `_`, the answer's name is that of a
/// [`Room`] for the arm's attributes.
macro_rules! answer {
    (match $answer:ident { $($arms:tt)* }) => {{
        let asked = $answer;
        // The other rules trust the arms that they have built, so they take this keyword.
        answer!(@ unsafe $answer asked [] $($arms)*)
    }};
    (@ $unsafe:tt $answer:ident $asked:ident [$($done:tt)*] _ => $otherwise:expr $(,)?) => {
        match $crate::api::answer::Answer::attribute($asked) { $($done)* _ => $otherwise }
    };
    (@ $unsafe:tt $answer:ident $asked:ident [$($done:tt)*] $($name:ident)|+ $(if $guard:expr)? => $arm:expr, $($rest:tt)*) => {
        answer!(@ $unsafe $answer $asked [$($done)* $($name)|+ $(if $guard)? => {
            const BYTES: usize = $crate::api::answer::least_room(&[$($name.description()),+]);
            #[allow(unused_variables, unused_assignments)]
            // SAFETY: the attribute is one of those whose declared types gave the size.
            let $answer = $unsafe { $crate::api::answer::Answer::with_room::<BYTES>($asked) };
            $arm
        }] $($rest)*)
    };
    (@ $unsafe:tt $answer:ident $asked:ident $done:tt $($name:ident)|+ $(if $guard:expr)? => $arm:block $($rest:tt)*) => {
        answer!(@ $unsafe $answer $asked $done $($name)|+ $(if $guard)? => $arm, $($rest)*)
    };
}

/// An attribute that a caller asks for, and the buffer for it.
#[derive(Clone, Copy)]
pub struct Answer<'call, Attribute> {
    buffer: *mut c_void,
    attribute: Attribute,
    call: PhantomData<&'call ()>,
}

/// A buffer of at least `BYTES`.
#[derive(Clone, Copy)]
pub struct Room<'call, const BYTES: usize>(*mut c_void, PhantomData<&'call ()>);

/// # Safety
/// While `buffer` is borrowed, it must be null or have room for the type that `attribute` declares,
/// or for what stock writes if it declares none.
#[inline]
pub unsafe fn answers<A>(buffer: &*mut c_void, attribute: A) -> Answer<'_, A> {
    Answer {
        buffer: *buffer,
        attribute,
        call: PhantomData,
    }
}

impl<'call, A: Copy> Answer<'call, A> {
    #[inline]
    pub fn attribute(self) -> A {
        self.attribute
    }

    #[inline]
    pub fn check(self) -> Result<()> {
        ensure!(!self.buffer.is_null(), INVALID_ARGUMENT);
        Ok(())
    }

    /// # Safety
    /// The attribute's type must have at least `BYTES`.
    #[inline]
    pub unsafe fn with_room<const BYTES: usize>(self) -> Room<'call, BYTES> {
        Room(self.buffer, self.call)
    }

    /// # Safety
    /// The type of `attribute` must be no wider than that of the one that was asked for.
    pub unsafe fn as_if_for<B>(self, attribute: B) -> Answer<'call, B> {
        Answer {
            buffer: self.buffer,
            attribute,
            call: self.call,
        }
    }
}

impl<const BYTES: usize> Room<'_, BYTES> {
    #[inline]
    pub fn put<T: Copy>(self, value: T) -> Result<()> {
        const { assert!(size_of::<T>() <= BYTES, "wider than the attribute's type") };
        self.put_all(&[value])
    }

    #[inline]
    pub fn put_all<T: Copy>(self, values: &[T]) -> Result<()> {
        assert!(size_of_val(values) <= BYTES);
        // SAFETY: they fit.
        unsafe { self.put_unsized(values) }
    }

    /// Fills the buffer: with as much of the text as leaves room for a NUL, and then zeros.
    pub fn put_text(self, text: &str) -> Result<()> {
        let (mut bytes, len) = ([0; BYTES], text.len().min(const { BYTES - 1 }));
        bytes[..len].copy_from_slice(&text.as_bytes()[..len]);
        self.put(bytes)
    }

    /// For an attribute whose declaration gives no size.
    ///
    /// # Safety
    /// The values must be no more than the caller has been told to make room for.
    #[inline]
    pub unsafe fn put_unsized<T: Copy>(self, values: &[T]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { copy_out(self.0, values) }
    }
}

macro_rules! sizes {
    ($($name:literal = $size:ty,)* ; $($type:ident)*) => {
        &[$(($name, size_of::<$size>()),)* $((stringify!($type), size_of::<$type>())),*]
    };
}

/// The C types that attributes have.
const SIZES: &[(&str, usize)] = sizes! {
    "char" = u8, "uint8_t" = u8, "uint16_t" = u16, "uint32_t" = u32, "uint64_t" = u64, "int64_t" = i64,
    "size_t" = usize, "void*" = usize, "const char*" = usize, ;
    bool hsa_agent_feature_t hsa_agent_t hsa_amd_clock_counters_t hsa_amd_dim3_t hsa_luid_t hsa_amd_hdp_flush_t
    hsa_amd_iommu_version_t hsa_amd_memory_pool_access_t hsa_amd_memory_pool_location_t
    hsa_amd_queue_engine_t hsa_amd_segment_t hsa_code_object_type_t hsa_default_float_rounding_mode_t hsa_device_type_t
    hsa_dim3_t hsa_endianness_t hsa_executable_state_t hsa_executable_t hsa_isa_t hsa_machine_model_t
    hsa_profile_t hsa_queue_type32_t hsa_region_segment_t hsa_symbol_kind_t hsa_symbol_linkage_t
    hsa_variable_allocation_t hsa_variable_segment_t
};

/// What follows `start` in `text`, if it starts so.
const fn after<'a>(mut text: &'a [u8], mut start: &[u8]) -> &'a [u8] {
    while let ([next, text_rest @ ..], [wanted, start_rest @ ..]) = (text, start) {
        if *next != *wanted {
            return &[];
        }
        (text, start) = (text_rest, start_rest);
    }
    text
}

/// The size of the type that a description starts with, as in "`uint16_t[3]`". It is 0 for an array of
/// no stated length, and for anything else.
const fn room(description: &str) -> usize {
    let (text, mut index) = (after(description.as_bytes().trim_ascii_start(), b"`"), 0);
    while index < SIZES.len() {
        let ((name, size), mut count) = (SIZES[index], 0);
        match after(text, name.as_bytes()) {
            [b'`', ..] => return size,
            [b'[', digits @ ..] => {
                let mut digits = digits;
                while let [digit @ b'0'..=b'9', rest @ ..] = digits {
                    (count, digits) = (count * 10 + (*digit - b'0') as usize, rest);
                }
                return count * size;
            }
            _ => index += 1,
        }
    }
    0
}

/// The size of the narrowest of the attributes with these descriptions.
pub const fn least_room(descriptions: &[&str]) -> usize {
    let [first, rest @ ..] = descriptions else {
        return usize::MAX;
    };
    let (first, rest) = (room(first), least_room(rest));
    if first < rest { first } else { rest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attributes_room_is_that_of_its_declared_type() {
        for (descriptions, bytes) in [
            (&[HSA_AGENT_INFO_NAME.description()][..], 64),
            (&[HSA_AGENT_INFO_WORKGROUP_MAX_DIM.description()], 6),
            (&[HSA_AGENT_INFO_GRID_MAX_DIM.description()], 12),
            (&[HSA_CACHE_INFO_NAME.description()], 0),
            (&[HSA_AGENT_INFO_LAST.description()], 0),
            (&[" `size_t`", " `bool`", " `uint32_t`"], 1),
            (&[" `boolean`"], 0),
        ] {
            assert_eq!(least_room(descriptions), bytes, "{descriptions:?}");
        }
    }
}
