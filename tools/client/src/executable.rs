//! Executables and their kernels.

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use rocr_abi::*;
use zerocopy::{FromZeros, IntoBytes};

use crate::call::{out, released};
use crate::{Agent, Error, Result, Runtime, header};

/// An executable, with the readers and images that must outlive it.
pub struct Executable<'r> {
    raw: hsa_executable_t,
    runtime: PhantomData<&'r Runtime>,
    readers: Vec<hsa_code_object_reader_t>,
    images: Vec<Vec<u8>>,
}

/// What a dispatch needs to know of a kernel.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub object: u64,
    pub argument_size: u32,
    pub group_size: u32,
    pub private_size: u32,
}

impl<'r> Executable<'r> {
    pub fn new(_: &'r Runtime) -> Result<Self> {
        let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
        // SAFETY: the options may be null, and `out` passes a valid pointer.
        let raw = out(|it| unsafe {
            call!(hsa_executable_create_alt(
                HSA_PROFILE_FULL,
                rounding,
                null(),
                it
            ))
        })?;
        Ok(Self {
            raw,
            runtime: PhantomData,
            readers: Vec::new(),
            images: Vec::new(),
        })
    }

    pub fn raw(&self) -> hsa_executable_t {
        self.raw
    }

    /// # Safety
    /// `image` is a well-formed code object, since AMD's loader trusts its headers.
    pub unsafe fn load(&mut self, gpu: Agent, image: Vec<u8>) -> Result<()> {
        // SAFETY: the caller's promise. Moving the vector below does not move its contents.
        let outcome = unsafe { self.load_borrowed(gpu, &image) };
        self.images.push(image);
        outcome
    }

    /// # Safety
    /// As for `load`, and `image` outlives the executable.
    pub unsafe fn load_borrowed(&mut self, gpu: Agent, image: &[u8]) -> Result<()> {
        let (bytes, size) = (image.as_ptr().cast(), image.len());
        // SAFETY: the caller's promise, and the reader is new.
        unsafe {
            let reader =
                out(|it| call!(hsa_code_object_reader_create_from_memory(bytes, size, it)))?;
            self.load_reader(gpu, reader)
        }
    }

    /// # Safety
    /// `reader` holds a well-formed code object, and nothing else destroys it.
    pub unsafe fn load_reader(
        &mut self,
        gpu: Agent,
        reader: hsa_code_object_reader_t,
    ) -> Result<()> {
        self.readers.push(reader);
        let gpu = gpu.raw();
        // SAFETY: the caller's promise. The last two arguments may be null.
        unsafe {
            call!(hsa_executable_load_agent_code_object(
                self.raw,
                gpu,
                reader,
                null(),
                null_mut()
            ))
        }
    }

    pub fn freeze(&mut self) -> Result<()> {
        // SAFETY: the options may be null.
        unsafe { call!(hsa_executable_freeze(self.raw, null())) }
    }

    #[inline]
    pub fn symbol(&self, gpu: Agent, name: &CStr) -> Result<hsa_executable_symbol_t> {
        let gpu = gpu.raw();
        // SAFETY: all three pointers are valid for the call.
        out(|it| unsafe {
            call!(hsa_executable_get_symbol_by_name(
                self.raw,
                name.as_ptr(),
                &gpu,
                it
            ))
        })
    }

    pub fn kernel(&self, gpu: Agent, name: &str) -> Result<Kernel> {
        let descriptor = CString::new(format!("{name}.kd"));
        let missing = |_| Error::Missing(format!("there is no kernel {name:?}"));
        let symbol = self.symbol(gpu, &descriptor.map_err(missing)?)?;
        // SAFETY: the symbol is this executable's, and each field has its attribute's type.
        unsafe {
            Ok(Kernel {
                object: info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
                argument_size: info(
                    symbol,
                    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE,
                )?,
                group_size: info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)?,
                private_size: info(
                    symbol,
                    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
                )?,
            })
        }
    }
}

/// # Safety
/// `symbol` is live, and the query writes a `T`.
unsafe fn info<T: FromZeros>(
    symbol: hsa_executable_symbol_t,
    attribute: hsa_executable_symbol_info_t,
) -> Result<T> {
    // SAFETY: the caller's promise.
    out(|it: *mut T| unsafe { call!(hsa_executable_symbol_get_info(symbol, attribute, it.cast())) })
}

impl Drop for Executable<'_> {
    fn drop(&mut self) {
        // SAFETY: this value owns the executable and the readers.
        unsafe {
            released(call!(hsa_executable_destroy(self.raw)));
            for reader in &self.readers {
                released(call!(hsa_code_object_reader_destroy(*reader)));
            }
        }
    }
}

impl Kernel {
    /// The contents of an argument block, with zeros for the arguments that are not given.
    pub fn argument_bytes(self, arguments: &[u64]) -> Vec<u8> {
        let mut bytes = arguments.as_bytes().to_vec();
        bytes.resize(bytes.len().max(self.argument_size as usize).max(16), 0);
        bytes
    }

    /// A one-dimensional dispatch of `count` work-items, in workgroups of up to `group`.
    #[inline]
    pub fn dispatch(
        self,
        count: u32,
        group: u16,
        arguments: *mut c_void,
        done: hsa_signal_t,
    ) -> hsa_kernel_dispatch_packet_t {
        hsa_kernel_dispatch_packet_t {
            header: header(HSA_PACKET_TYPE_KERNEL_DISPATCH),
            setup: 1,
            workgroup_size_x: count.min(group.into()) as u16,
            workgroup_size_y: 1,
            workgroup_size_z: 1,
            grid_size_x: count,
            grid_size_y: 1,
            grid_size_z: 1,
            private_segment_size: self.private_size,
            group_segment_size: self.group_size,
            kernel_object: self.object,
            kernarg_address: arguments,
            completion_signal: done,
            ..FromZeros::new_zeroed()
        }
    }
}
