//! What each status means, in a line that starts with its name.

use std::ffi::CStr;

use crate::abi::*;

macro_rules! descriptions {
    ($($status:ident: $text:literal,)*) => {
        pub fn describe(status: hsa_status_t) -> Option<&'static CStr> {
            let line = match status {
                $($status => concat!(stringify!($status), ": ", $text, ".\0"),)*
                _ => return None,
            };
            CStr::from_bytes_with_nul(line.as_bytes()).ok()
        }
    };
}

descriptions! {
    HSA_STATUS_SUCCESS: "The call succeeded",
    HSA_STATUS_INFO_BREAK: "A callback ended the iteration early",
    HSA_STATUS_ERROR: "The call failed",
    HSA_STATUS_ERROR_INVALID_ARGUMENT: "An argument is null or out of range",
    HSA_STATUS_ERROR_INVALID_QUEUE_CREATION: "The agent cannot have such a queue",
    HSA_STATUS_ERROR_INVALID_ALLOCATION: "The size or address does not suit this memory",
    HSA_STATUS_ERROR_INVALID_AGENT: "The handle is not that of a suitable agent",
    HSA_STATUS_ERROR_INVALID_REGION: "The handle is not that of a region",
    HSA_STATUS_ERROR_INVALID_SIGNAL: "The handle is not that of a suitable signal",
    HSA_STATUS_ERROR_INVALID_QUEUE: "The pointer is not that of a usable queue",
    HSA_STATUS_ERROR_OUT_OF_RESOURCES: "Memory, a queue, a thread or the driver could not be had",
    HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: "A queue holds a packet that cannot be understood",
    HSA_STATUS_ERROR_RESOURCE_FREE: "Something could not be released",
    HSA_STATUS_ERROR_NOT_INITIALIZED: "hsa_init has not been called, or has been undone",
    HSA_STATUS_ERROR_REFCOUNT_OVERFLOW: "hsa_init has been called too many times",
    HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: "The arguments do not go together",
    HSA_STATUS_ERROR_INVALID_INDEX: "An index is out of range",
    HSA_STATUS_ERROR_INVALID_ISA: "The handle is not that of a usable ISA",
    HSA_STATUS_ERROR_INVALID_ISA_NAME: "No supported ISA has that name",
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT: "The code object is missing, corrupt or of an unsupported kind",
    HSA_STATUS_ERROR_INVALID_EXECUTABLE: "The handle is not that of an executable",
    HSA_STATUS_ERROR_FROZEN_EXECUTABLE: "A frozen executable cannot be changed",
    HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: "No symbol has that name",
    HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED: "A symbol is defined twice",
    HSA_STATUS_ERROR_VARIABLE_UNDEFINED: "The code needs a variable that nothing defines",
    HSA_STATUS_ERROR_EXCEPTION: "A kernel aborted or trapped",
    HSA_STATUS_ERROR_INVALID_CODE_SYMBOL: "The handle is not that of a code object's symbol",
    HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL: "The handle is not that of an executable's symbol",
    HSA_STATUS_ERROR_INVALID_FILE: "The file cannot be read",
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER: "The handle is not that of a code object reader",
    HSA_STATUS_ERROR_INVALID_CACHE: "The handle is not that of a cache",
    HSA_STATUS_ERROR_INVALID_WAVEFRONT: "The handle is not that of a wavefront",
    HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP: "The handle is not that of a signal group",
    HSA_STATUS_ERROR_INVALID_RUNTIME_STATE: "It is too late to configure the runtime",
    HSA_STATUS_ERROR_FATAL: "A queue has failed in a way that the process may not survive",
    HSA_STATUS_ERROR_INVALID_MEMORY_POOL: "The handle is not that of a suitable memory pool",
    HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: "A kernel used an address outside every aperture",
    HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: "A kernel ran an instruction that its GPU does not have",
    HSA_STATUS_ERROR_MEMORY_FAULT: "A GPU touched memory that it has no access to",
    HSA_STATUS_CU_MASK_REDUCED: "The mask was set, less the CUs that HSA_CU_MASK rules out",
    HSA_STATUS_ERROR_OUT_OF_REGISTERS: "A kernel needs more registers than its GPU has",
    HSA_STATUS_ERROR_RESOURCE_BUSY: "Something else is using the resource",
    HSA_STATUS_ERROR_NOT_SUPPORTED: "The runtime, driver or GPU lacks this feature",
    HSA_STATUS_ERROR_XNACK_DISABLED: "The GPUs do not retry page faults in this process",
    HSA_STATUS_ERROR_INVALID_DISPATCH_PARAMETERS: "A dispatch is beyond its GPU's limits",
    HSA_STATUS_ERROR_RESOURCE_NOT_READY: "The resource cannot be used yet",
    HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED: "The GPU has no images of this format",
    HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED: "The image is too large for the GPU",
    HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED: "The GPU cannot use this pitch",
    HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED: "The GPU has no such sampler",
    HSA_EXT_STATUS_ERROR_INVALID_PROGRAM: "The handle is not that of an HSAIL program",
    HSA_EXT_STATUS_ERROR_INVALID_MODULE: "The HSAIL module is corrupt",
    HSA_EXT_STATUS_ERROR_INCOMPATIBLE_MODULE: "The HSAIL module does not suit the program",
    HSA_EXT_STATUS_ERROR_MODULE_ALREADY_INCLUDED: "The program has this module already",
    HSA_EXT_STATUS_ERROR_SYMBOL_MISMATCH: "Two modules disagree about a symbol",
    HSA_EXT_STATUS_ERROR_FINALIZATION_FAILED: "The HSAIL program could not be compiled",
    HSA_EXT_STATUS_ERROR_DIRECTIVE_MISMATCH: "Two control directives disagree",
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_status_is_described_under_its_name() {
        for (status, name) in crate::abi::hsa_status_t::ALL {
            assert!(
                super::describe(*status)
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .starts_with(&format!("{name}: "))
            );
        }
    }
}
