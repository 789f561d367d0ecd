//! Start-up, shutdown, and what holds for the whole process.

use std::sync::Arc;

use super::extension;
use super::prelude::*;
use crate::agent::{TICKS_PER_SECOND, system_ticks};
use crate::{lifecycle, status};

/// The version of the runtime specification.
const VERSION: [u16; 2] = [1, 1];
const BUILD: &str = concat!("rocr-rs ", env!("CARGO_PKG_VERSION"), "\0");

/// A process that knows no newer function is told the version that it knows.
fn interface_minor(runtime: &Runtime) -> u16 {
    const OF_ROCM_7_2: u16 = 15;
    match runtime.images.vintages.any_names_a_newer_function() {
        true => HSA_AMD_INTERFACE_VERSION_MINOR as u16,
        false => OF_ROCM_7_2,
    }
}

entry_points!(
    /// Starts the runtime, or counts one more user of it.
    fn hsa_init() -> Result<()> {
        lifecycle::init(&super::table::TABLES)
    }

    /// Undoes one `hsa_init`. The last releases every queue, signal and allocation.
    fn hsa_shut_down() -> Result<()> {
        // SAFETY: this call borrows nothing, and HSA has clients finish their other calls first.
        unsafe { lifecycle::shut_down() }
    }

    /// Gives a static line that starts with the status's name. It works before `hsa_init`.
    fn hsa_status_string(status: hsa_status_t, status_string: Out<*const c_char>) -> Result<()> {
        status_string.put(status::describe(status).ok_or(INVALID_ARGUMENT)?.as_ptr())
    }

    fn hsa_system_get_info(
        attribute: hsa_system_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        answer!(match value {
            HSA_SYSTEM_INFO_TIMESTAMP => value.put(system_ticks()),
            HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => value.put(TICKS_PER_SECOND),
            HSA_SYSTEM_INFO_VERSION_MAJOR => value.put(VERSION[0]),
            HSA_SYSTEM_INFO_VERSION_MINOR => value.put(VERSION[1]),
            HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT => value.put(u64::MAX),
            HSA_SYSTEM_INFO_ENDIANNESS => value.put(HSA_ENDIANNESS_LITTLE),
            HSA_SYSTEM_INFO_MACHINE_MODEL => value.put(HSA_MACHINE_MODEL_LARGE),
            HSA_SYSTEM_INFO_EXTENSIONS => value.put(extension::mask(current!()?, false)),
            HSA_AMD_SYSTEM_INFO_BUILD_VERSION => value.put(BUILD.as_ptr()),
            HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED => value.put(machine.driver.has_svm()),
            HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT => {
                value.put(machine.gpus().all(|gpu| gpu.gpu.isa.has_xnack_on()))
            }
            HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED => value.put(machine.config.mwaitx),
            HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED => value.put(machine.driver.is_at_least(12)),
            HSA_AMD_SYSTEM_INFO_FABRIC_HANDLES_SUPPORTED => value.put(false),
            HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED
            | HSA_AMD_SYSTEM_INFO_HOST_ALLOC_DMA_BUF_SUPPORTED => {
                value.put(machine.driver.is_at_least(15))
            }
            HSA_AMD_SYSTEM_INFO_XNACK_ENABLED => value.put(machine.xnack),
            HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR => {
                value.put(HSA_AMD_INTERFACE_VERSION_MAJOR as u16)
            }
            HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR => {
                value.put(interface_minor(current!()?))
            }
            _ => Err(INVALID_ARGUMENT),
        })
    }

    /// Adds a handler for faults, resets and shutdown. A fault aborts the process unless a handler
    /// returns success.
    fn hsa_amd_register_system_event_handler(
        callback: hsa_amd_system_event_callback_t,
        data: *mut c_void,
    ) -> Result<()> {
        let (runtime, callback, data) = (current!()?, required(callback)?, Opaque::new(data));
        // SAFETY: the client's callback takes its own data.
        let handler = move |event: &hsa_amd_event_t| unsafe { callback(event, data.get()) } == HSA_STATUS_SUCCESS;
        runtime.queues.faults.add_handler(Arc::new(handler));
        Ok(())
    }
);
