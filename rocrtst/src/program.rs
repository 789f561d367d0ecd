//! Code objects, executables and kernels.

use std::ffi::{CStr, CString};

use zerocopy::FromZeros;

use crate::*;

/// Each object in `kernels/`, as `SOURCE.TARGET`.
const OBJECTS: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/objects.rs"));

/// A copy of a checked-in object, since ELF readers may need more alignment than a static has.
pub fn object_for_target(source: &str, target: &str) -> Option<Vec<u8>> {
    let name = format!("{source}.{target}");
    OBJECTS
        .iter()
        .find(|(it, _)| *it == name)
        .map(|(_, bytes)| bytes.to_vec())
}

/// The object for the first of the GPU's ISAs that has one.
pub fn object(source: &str, gpu: hsa_agent_t) -> Vec<u8> {
    let for_isa = |isa: hsa_isa_t| {
        object_for_target(source, isa.name().split_once("--")?.1.split(':').next()?)
    };
    let found = gpu.isas().into_iter().find_map(for_isa);
    found.unwrap_or_else(|| panic!("no {source} kernels for {}", gpu.text(HSA_AGENT_INFO_NAME)))
}

/// An executable, with the readers that must outlive it.
pub struct Program {
    pub executable: hsa_executable_t,
    pub gpu: hsa_agent_t,
    readers: Vec<hsa_code_object_reader_t>,
    images: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub object: u64,
    pub argument_size: u32,
    pub group_size: u32,
    pub private_size: u32,
}

impl Program {
    pub fn empty(gpu: hsa_agent_t) -> Self {
        let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
        // SAFETY: the options may be null, and `out` passes a valid pointer.
        let executable =
            out(|it| unsafe { hsa_executable_create_alt(HSA_PROFILE_FULL, rounding, null(), it) });
        Self {
            executable,
            gpu,
            readers: Vec::new(),
            images: Vec::new(),
        }
    }

    /// The kernels of `basic.c`, ready to run.
    pub fn basic(gpu: hsa_agent_t) -> Self {
        let mut program = Self::empty(gpu);
        program.load(object("basic", gpu)).check();
        program.frozen()
    }

    pub fn load(&mut self, image: Vec<u8>) -> hsa_status_t {
        // SAFETY: moving the vector below does not move its contents.
        let status = unsafe { self.load_borrowed(&image) };
        self.images.push(image);
        status
    }

    /// # Safety
    /// `image` outlives the program.
    pub unsafe fn load_borrowed(&mut self, image: &[u8]) -> hsa_status_t {
        let (bytes, size) = (image.as_ptr().cast(), image.len());
        // SAFETY: the caller's promise.
        self.load_reader(out(|it| unsafe {
            hsa_code_object_reader_create_from_memory(bytes, size, it)
        }))
    }

    /// Takes the reader over.
    pub fn load_reader(&mut self, reader: hsa_code_object_reader_t) -> hsa_status_t {
        self.readers.push(reader);
        // SAFETY: the last two arguments may be null.
        unsafe {
            hsa_executable_load_agent_code_object(
                self.executable,
                self.gpu,
                reader,
                null(),
                null_mut(),
            )
        }
    }

    #[track_caller]
    pub fn frozen(self) -> Self {
        // SAFETY: the options may be null.
        unsafe { hsa_executable_freeze(self.executable, null()) }.check();
        self
    }

    #[track_caller]
    #[inline]
    pub fn symbol(&self, name: &CStr) -> hsa_executable_symbol_t {
        // SAFETY: all three pointers are valid for the call.
        out(|it| unsafe {
            hsa_executable_get_symbol_by_name(self.executable, name.as_ptr(), &self.gpu, it)
        })
    }

    #[track_caller]
    pub fn kernel(&self, name: &str) -> Kernel {
        let symbol = self.symbol(&CString::new(format!("{name}.kd")).unwrap());
        Kernel {
            object: symbol.info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT),
            argument_size: symbol.info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE),
            group_size: symbol.info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE),
            private_size: symbol.info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this value owns the executable and the readers.
        unsafe {
            hsa_executable_destroy(self.executable).check();
            self.readers
                .iter()
                .for_each(|reader| hsa_code_object_reader_destroy(*reader).check());
        }
    }
}

pub trait SymbolExt {
    fn info<T: FromZeros>(self, attribute: hsa_executable_symbol_info_t) -> T;
    fn name(self) -> String;
}

impl SymbolExt for hsa_executable_symbol_t {
    #[track_caller]
    fn info<T: FromZeros>(self, attribute: hsa_executable_symbol_info_t) -> T {
        // SAFETY: `info` has room for every attribute of a fixed size.
        info(|value| unsafe { hsa_executable_symbol_get_info(self, attribute, value) })
    }

    fn name(self) -> String {
        // SAFETY: `text` has room for the names of the test kernels.
        text(|value| unsafe {
            hsa_executable_symbol_get_info(self, HSA_EXECUTABLE_SYMBOL_INFO_NAME, value)
        })
    }
}
