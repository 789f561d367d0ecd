//! Reading code objects, and loading them into executables.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::agent::check_profile;

use super::prelude::*;
use crate::loader::{PROGRAM, Place, Reader};

fn publish(runtime: &Runtime, reader: Reader, handle: Out<hsa_code_object_reader_t>) -> Result<()> {
    handle.put(hsa_code_object_reader_t {
        handle: runtime.loader.readers.insert(reader)?,
    })
}

/// # Safety
/// As for [`Reader::from_file`].
pub unsafe fn read_file(
    runtime: &Runtime,
    file: Option<BorrowedFd>,
    part: Option<(u64, usize)>,
    reader: Out<hsa_code_object_reader_t>,
) -> Result<()> {
    reader.check()?;
    let file = file.ok_or(HSA_STATUS_ERROR_INVALID_FILE)?;
    // SAFETY: the caller's promise.
    publish(runtime, unsafe { Reader::from_file(file, part) }?, reader)
}

fn create(
    runtime: &Runtime,
    profile: hsa_profile_t,
    rounding: hsa_default_float_rounding_mode_t,
    frozen: bool,
    executable: Out<hsa_executable_t>,
) -> Result<()> {
    let loader = &runtime.loader;
    executable
        .check()
        .and(check_profile(profile))
        .and(required(rounding.name()))?;
    executable.put(hsa_executable_t {
        handle: loader.create(profile, rounding, frozen)?,
    })
}

pub fn reader_at(runtime: &Runtime, reader: hsa_code_object_reader_t) -> Result<Arc<Reader>> {
    let found = runtime.loader.readers.get(reader.handle);
    found.ok_or(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER)
}

/// # Safety
/// The client must have asked, and be keeping the reader's bytes.
pub unsafe fn load(
    runtime: &Runtime,
    executable: hsa_executable_t,
    (agent, place): (Option<hsa_agent_t>, Option<Place>),
    reader: hsa_code_object_reader_t,
    options: Text,
    loaded: Out<hsa_loaded_code_object_t>,
) -> Result<()> {
    let Runtime {
        loader, machine, ..
    } = runtime;
    loader.inspect(executable.handle, |_| ())?;
    let reader = reader_at(runtime, reader)?;
    let agent = agent.map(|agent| machine.agent(agent)).transpose()?;
    loaded.offer(hsa_loaded_code_object_t {
        // SAFETY: the caller's promise.
        handle: unsafe {
            loader.load(
                executable.handle,
                agent,
                reader,
                options.text().unwrap_or_default(),
                place,
            )
        }?,
    });
    Ok(())
}

/// # Safety
/// The client must have asked.
unsafe fn define(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: Option<hsa_agent_t>,
    name: Text,
    address: *mut c_void,
    segment: hsa_variable_segment_t,
) -> Result<()> {
    let name = name.text()?;
    agent
        .map(|agent| runtime.machine.agent(agent))
        .transpose()?;
    // SAFETY: the caller's promise.
    unsafe {
        runtime.loader.define(
            executable.handle,
            agent.unwrap_or(PROGRAM),
            name,
            address as u64,
            segment,
        )
    }
}

/// Loading has already refused whatever is invalid.
fn validate(runtime: &Runtime, executable: hsa_executable_t, result: Out<u32>) -> Result<()> {
    let loader = &runtime.loader;
    result
        .check()
        .and(loader.inspect(executable.handle, |_| ()))?;
    result.put(0)
}

entry_points!(
    /// The descriptor may be closed once this returns.
    fn hsa_code_object_reader_create_from_file(
        file: hsa_file_t,
        code_object_reader: Out<hsa_code_object_reader_t>,
    ) -> Result<()> {
        current!()?;
        ensure!(file != -1, INVALID_ARGUMENT);
        // SAFETY: the client keeps its file open during the call.
        let file = unsafe { descriptor(&file) };
        // SAFETY: as with a library, the client leaves the file alone while its code is in use.
        unsafe { read_file(current!()?, file, None, code_object_reader) }
    }

    /// The bytes must last as long as the reader.
    fn hsa_code_object_reader_create_from_memory(
        code_object: *const c_void,
        size: usize,
        code_object_reader: Out<hsa_code_object_reader_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        ensure!(
            !code_object.is_null() && !code_object_reader.is_null() && size as isize > 0,
            INVALID_ARGUMENT
        );
        // SAFETY: the client passes the size of its bytes.
        let bytes = unsafe { std::slice::from_raw_parts(code_object.cast(), size) };
        publish(
            runtime,
            Reader::from_memory(bytes, runtime.machine.config.uri_from_mappings),
            code_object_reader,
        )
    }

    fn hsa_code_object_reader_destroy(code_object_reader: hsa_code_object_reader_t) -> Result<()> {
        let reader = current!()?.loader.readers.remove(code_object_reader.handle);
        reader
            .map(drop)
            .ok_or(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER)
    }

    fn hsa_executable_create(
        profile: hsa_profile_t,
        executable_state: hsa_executable_state_t,
        _options: *const c_char,
        executable: Out<hsa_executable_t>,
    ) -> Result<()> {
        current!().and(required(executable_state.name()))?;
        let frozen = executable_state == HSA_EXECUTABLE_STATE_FROZEN;
        create(
            current!()?,
            profile,
            HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
            frozen,
            executable,
        )
    }

    fn hsa_executable_create_alt(
        profile: hsa_profile_t,
        default_float_rounding_mode: hsa_default_float_rounding_mode_t,
        _options: *const c_char,
        executable: Out<hsa_executable_t>,
    ) -> Result<()> {
        create(
            current!()?,
            profile,
            default_float_rounding_mode,
            false,
            executable,
        )
    }

    fn hsa_executable_destroy(executable: hsa_executable_t) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { current!()?.loader.destroy(executable.handle) }
    }

    /// Code for AMD GPUs belongs to an agent, so this refuses it.
    fn hsa_executable_load_program_code_object(
        executable: hsa_executable_t,
        code_object_reader: hsa_code_object_reader_t,
        options: Text,
        loaded_code_object: Out<hsa_loaded_code_object_t>,
    ) -> Result<()> {
        // SAFETY: the client asks, and keeps the bytes for as long as it has the reader.
        unsafe {
            load(
                current!()?,
                executable,
                (None, None),
                code_object_reader,
                options,
                loaded_code_object,
            )
        }
    }

    /// Loads a code object of version 3 to 6. A failure leaves the executable as it was.
    fn hsa_executable_load_agent_code_object(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        code_object_reader: hsa_code_object_reader_t,
        options: Text,
        loaded_code_object: Out<hsa_loaded_code_object_t>,
    ) -> Result<()> {
        // SAFETY: the client asks, and keeps the bytes for as long as it has the reader.
        unsafe {
            load(
                current!()?,
                executable,
                (Some(agent), None),
                code_object_reader,
                options,
                loaded_code_object,
            )
        }
    }

    /// Uploads the code. Kernels can run once this returns, and nothing more can be loaded.
    fn hsa_executable_freeze(executable: hsa_executable_t, _options: *const c_char) -> Result<()> {
        current!()?.loader.freeze(executable.handle)
    }

    fn hsa_executable_get_info(
        executable: hsa_executable_t,
        attribute: hsa_executable_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        current!()?
            .loader
            .inspect(executable.handle, |executable| {
                answer!(match value {
                    HSA_EXECUTABLE_INFO_PROFILE => value.put(executable.profile),
                    HSA_EXECUTABLE_INFO_STATE if executable.frozen => {
                        value.put(HSA_EXECUTABLE_STATE_FROZEN)
                    }
                    HSA_EXECUTABLE_INFO_STATE => value.put(HSA_EXECUTABLE_STATE_UNFROZEN),
                    HSA_EXECUTABLE_INFO_DEFAULT_FLOAT_ROUNDING_MODE =>
                        value.put(executable.rounding),
                    _ => Err(INVALID_ARGUMENT),
                })
            })?
    }

    /// Provides a variable to the code objects that are loaded afterwards, on every agent.
    fn hsa_executable_global_variable_define(
        executable: hsa_executable_t,
        variable_name: Text,
        address: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the client asks.
        unsafe {
            define(
                current!()?,
                executable,
                None,
                variable_name,
                address,
                HSA_VARIABLE_SEGMENT_GLOBAL,
            )
        }
    }

    /// Provides a variable to the code objects that are loaded afterwards for the agent.
    fn hsa_executable_agent_global_variable_define(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        variable_name: Text,
        address: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the client asks.
        unsafe {
            define(
                current!()?,
                executable,
                Some(agent),
                variable_name,
                address,
                HSA_VARIABLE_SEGMENT_GLOBAL,
            )
        }
    }

    fn hsa_executable_readonly_variable_define(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        variable_name: Text,
        address: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the client asks.
        unsafe {
            define(
                current!()?,
                executable,
                Some(agent),
                variable_name,
                address,
                HSA_VARIABLE_SEGMENT_READONLY,
            )
        }
    }

    fn hsa_executable_validate(executable: hsa_executable_t, result: Out<u32>) -> Result<()> {
        validate(current!()?, executable, result)
    }

    fn hsa_executable_validate_alt(
        executable: hsa_executable_t,
        _options: *const c_char,
        result: Out<u32>,
    ) -> Result<()> {
        validate(current!()?, executable, result)
    }
);
