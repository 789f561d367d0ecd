//! What clients ask about a kernel, from the header that its symbol points to.

use std::mem::offset_of;

use zerocopy::FromBytes;

use crate::abi::{AMD_KERNEL_CODE_PROPERTIES_IS_DYNAMIC_CALLSTACK, amd_kernel_code_t};

pub struct KernelDescriptor {
    pub group_bytes: u32,
    pub private_bytes: u32,
    pub kernarg_bytes: u32,
    pub kernarg_alignment: u32,
    pub wavefront_size: u32,
    pub has_dynamic_stack: bool,
    /// Of the header, and in version 2 of the code that follows it too.
    pub size: u32,
    pub alignment: u32,
}

fn at<T: FromBytes>(bytes: &[u8], offset: usize) -> Option<T> {
    Some(T::read_from_prefix(bytes.get(offset..)?).ok()?.0)
}

impl KernelDescriptor {
    /// The size of the header in a code object of this version.
    pub fn bytes(version: u32) -> usize {
        if version == 2 {
            size_of::<amd_kernel_code_t>()
        } else {
            64
        }
    }

    pub fn read(version: u32, bytes: &[u8], symbol_size: u32) -> Option<Self> {
        let alignment = Self::bytes(version) as u32;
        if version == 2 {
            macro_rules! field {
                ($name:ident: $type:ty) => {
                    at::<$type>(bytes, offset_of!(amd_kernel_code_t, $name))?
                };
            }
            return Some(Self {
                group_bytes: field!(workgroup_group_segment_byte_size: u32),
                private_bytes: field!(workitem_private_segment_byte_size: u32),
                kernarg_bytes: field!(kernarg_segment_byte_size: u64) as u32,
                kernarg_alignment: 1u32.wrapping_shl(field!(kernarg_segment_alignment: u8).into()),
                wavefront_size: 64,
                has_dynamic_stack: field!(kernel_code_properties: u32)
                    & AMD_KERNEL_CODE_PROPERTIES_IS_DYNAMIC_CALLSTACK
                    != 0,
                size: symbol_size,
                alignment,
            });
        }
        const WAVE32: u16 = 1 << 10;
        const DYNAMIC_STACK: u16 = 1 << 11;
        let ([group_bytes, private_bytes, kernarg_bytes], properties) =
            (at(bytes, 0)?, at::<u16>(bytes, 56)?);
        Some(Self {
            group_bytes,
            private_bytes,
            kernarg_bytes,
            kernarg_alignment: 16,
            wavefront_size: if properties & WAVE32 != 0 { 32 } else { 64 },
            has_dynamic_stack: properties & DYNAMIC_STACK != 0,
            size: alignment,
            alignment,
        })
    }
}
