//! Code objects, executables and kernels.

use std::ffi::CStr;

use rocr_client::{Error, Executable, target_of};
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
    let for_isa = |isa: hsa_isa_t| object_for_target(source, target_of(&isa.name())?);
    let found = gpu.isas().into_iter().find_map(for_isa);
    found.unwrap_or_else(|| panic!("no {source} kernels for {}", gpu.text(HSA_AGENT_INFO_NAME)))
}

pub struct Program {
    pub executable: hsa_executable_t,
    /// The one that loads and lookups are for.
    pub gpu: hsa_agent_t,
    owner: Executable<'static>,
}

/// The status of a load. The calls that lead up to it must succeed.
#[track_caller]
fn load_status(outcome: rocr_client::Result<()>) -> hsa_status_t {
    match outcome {
        Ok(()) => HSA_STATUS_SUCCESS,
        Err(Error::Call {
            name: "hsa_executable_load_agent_code_object",
            status,
        }) => status,
        Err(error) => panic!("{error}"),
    }
}

impl Program {
    pub fn empty(gpu: hsa_agent_t) -> Self {
        let owner = Executable::new(runtime()).unwrap();
        Self {
            executable: owner.raw(),
            gpu,
            owner,
        }
    }

    /// The kernels of `basic.c`, ready to run.
    pub fn basic(gpu: hsa_agent_t) -> Self {
        let mut program = Self::empty(gpu);
        program.load(object("basic", gpu)).check();
        program.frozen()
    }

    pub fn load(&mut self, image: Vec<u8>) -> hsa_status_t {
        // SAFETY: the test answers for the image.
        load_status(unsafe { self.owner.load(agent(self.gpu), image) })
    }

    /// # Safety
    /// `image` outlives the program.
    pub unsafe fn load_borrowed(&mut self, image: &[u8]) -> hsa_status_t {
        // SAFETY: the caller's promise.
        load_status(unsafe { self.owner.load_borrowed(agent(self.gpu), image) })
    }

    /// Takes the reader over.
    pub fn load_reader(&mut self, reader: hsa_code_object_reader_t) -> hsa_status_t {
        // SAFETY: the test answers for the reader.
        load_status(unsafe { self.owner.load_reader(agent(self.gpu), reader) })
    }

    #[track_caller]
    pub fn frozen(mut self) -> Self {
        self.owner.freeze().unwrap();
        self
    }

    #[track_caller]
    #[inline]
    pub fn symbol(&self, name: &CStr) -> hsa_executable_symbol_t {
        self.owner.symbol(agent(self.gpu), name).unwrap()
    }

    #[track_caller]
    pub fn kernel(&self, name: &str) -> Kernel {
        self.owner.kernel(agent(self.gpu), name).unwrap()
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
