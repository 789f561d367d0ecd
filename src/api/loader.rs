//! The vendor extension through which HIP and tools see what is loaded where.

use super::executable::{load, read_file, reader_at};
use super::prelude::*;
use super::virtual_memory::range;
use crate::code_object::CodeObject;
use crate::handles;
use crate::loader::{LoadedObject, Loader, Place};

fn segment_of(
    loader: &Loader,
    executable: u64,
    object: &LoadedObject,
) -> hsa_ven_amd_loader_segment_descriptor_t {
    hsa_ven_amd_loader_segment_descriptor_t {
        agent: loader.agent_of(object),
        executable: hsa_executable_t { handle: executable },
        code_object_storage_type: HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY,
        code_object_storage_base: object.reader.place.start as *const _,
        code_object_storage_size: object.reader.place.len(),
        code_object_storage_offset: object.file_offset,
        segment_base: object.address() as *const _,
        segment_size: object.image.len(),
    }
}

/// # Safety
/// The client must have asked `value` of this object, since it makes room by the lengths of its names.
unsafe fn put_info(
    segment: hsa_ven_amd_loader_segment_descriptor_t,
    uri: &[u8],
    value: Answer<hsa_ven_amd_loader_loaded_code_object_info_t>,
) -> Result<()> {
    answer!(match value {
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE => value.put(segment.executable),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_KIND => {
            value.put(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_AGENT)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT => value.put(segment.agent),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE => {
            value.put(segment.code_object_storage_type)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE => {
            value.put(segment.code_object_storage_base)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE => {
            value.put(segment.code_object_storage_size)
        }
        // The image starts at address 0 of the object, so its base is also how far it moved.
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA
        | HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE => value.put(segment.segment_base),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE => value.put(segment.segment_size),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH => value.put(uri.len() as u32),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI => {
            // SAFETY: the caller has room for the length that `URI_LENGTH` gives.
            unsafe { value.put_unsized(uri) }
        }
        _ => Err(INVALID_ARGUMENT),
    })
}

extension_entry_points!(
    /// Gives an address at which the CPU can read loaded code.
    fn hsa_ven_amd_loader_query_host_address(
        device_address: *const c_void,
        host_address: Out<*const c_void>,
    ) -> Result<()> {
        let found = current!()?.loader.host_address(device_address as usize);
        host_address.put(required(found)? as *const _)
    }

    /// With a null array and a count of 0, gives the count. Otherwise the count must be exact.
    fn hsa_ven_amd_loader_query_segment_descriptors(
        #[writes(num_segment_descriptors.get().unwrap_or(0))]
        segment_descriptors: *mut hsa_ven_amd_loader_segment_descriptor_t,
        num_segment_descriptors: InOut<usize>,
    ) -> Result<()> {
        let (loader, count) = (&current!()?.loader, num_segment_descriptors.get()?);
        ensure!(
            (count == 0) == segment_descriptors.check().is_err(),
            INVALID_ARGUMENT
        );
        let mut segments = Vec::new();
        for handle in loader.executables() {
            // One that has just been destroyed has no segments.
            let _ = loader.inspect(handle, |executable| {
                segments.extend(
                    executable
                        .objects
                        .iter()
                        .map(|object| segment_of(loader, handle, object)),
                );
            });
        }
        if count == 0 {
            return num_segment_descriptors.put(segments.len());
        }
        ensure!(
            count == segments.len(),
            HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS
        );
        segment_descriptors.put_all(&segments)
    }

    fn hsa_ven_amd_loader_query_executable(
        device_address: *const c_void,
        executable: Out<hsa_executable_t>,
    ) -> Result<()> {
        executable.put(hsa_executable_t {
            handle: required(current!()?.loader.executable_at(device_address as usize))?,
        })
    }

    fn hsa_ven_amd_loader_executable_iterate_loaded_code_objects(
        executable: hsa_executable_t,
        callback: Option<
            unsafe extern "C" fn(
                executable: hsa_executable_t,
                loaded_code_object: hsa_loaded_code_object_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let (loader, callback) = (&current!()?.loader, required(callback)?);
        let count = loader.inspect(executable.handle, |executable| executable.objects.len())?;
        (0..count as u64).try_for_each(|index| {
            let object = hsa_loaded_code_object_t {
                handle: handles::whole(executable.handle) | index,
            };
            // SAFETY: the client's callback takes its own data.
            checked(unsafe { callback(executable, object, data) })
        })
    }

    /// The URI is written without a NUL.
    fn hsa_ven_amd_loader_loaded_code_object_get_info(
        loaded_code_object: hsa_loaded_code_object_t,
        attribute: hsa_ven_amd_loader_loaded_code_object_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let (loader, handle) = (&current!()?.loader, loaded_code_object.handle);
        value.check()?;
        let outcome = loader.inspect_object(handle, |object| {
            // SAFETY: the client names both.
            unsafe {
                put_info(
                    segment_of(loader, handles::whole(handle), object),
                    object.reader.uri.to_bytes(),
                    value,
                )
            }
        });
        outcome.unwrap_or(Err(HSA_STATUS_ERROR_INVALID_CODE_OBJECT))
    }

    fn hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(
        #[descriptor] file: hsa_file_t,
        offset: usize,
        size: usize,
        code_object_reader: Out<hsa_code_object_reader_t>,
    ) -> Result<()> {
        // SAFETY: as with a library, the client leaves the file alone while its code is in use.
        unsafe {
            read_file(
                current!()?,
                file,
                Some((offset as u64, size)),
                code_object_reader,
            )
        }
    }

    fn hsa_ven_amd_loader_iterate_executables(
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(executable: hsa_executable_t, data: *mut c_void) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        callback.visit(
            current!()?
                .loader
                .executables()
                .into_iter()
                .map(|handle| hsa_executable_t { handle }),
        )
    }

    /// Gives the bytes that the code object takes once it is loaded.
    fn hsa_ven_amd_loader_code_object_reader_get_load_size(
        code_object_reader: hsa_code_object_reader_t,
        size: Out<usize>,
    ) -> Result<()> {
        let runtime = current!()?;
        size.check()?;
        let reader = reader_at(runtime, code_object_reader)?;
        // SAFETY: the client keeps the bytes for as long as it has the reader.
        size.put(CodeObject::parse(unsafe { reader.bytes() })?.image_size)
    }

    /// As `hsa_executable_load_agent_code_object`, into pages that `hsa_amd_vmem_set_access` lets the
    /// agent read and write. They stay the caller's, to unmap after the executable is destroyed.
    fn hsa_ven_amd_loader_executable_load_agent_code_object_at_address(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        code_object_reader: hsa_code_object_reader_t,
        options: Text,
        address: *mut c_void,
        size: usize,
        loaded_code_object: Out<hsa_loaded_code_object_t>,
    ) -> Result<()> {
        let (runtime, place) = (current!()?, range(address, size)?);
        ensure!(
            runtime.loader.executable_at(place.start).is_none(),
            INVALID_ARGUMENT,
            "other code is loaded at {address:?}"
        );
        // SAFETY: the client gives up these pages until it has destroyed the executable.
        let target = (Some(agent), Some(unsafe { Place::new(place) }));
        // SAFETY: the client asks, and keeps the bytes for as long as it has the reader.
        unsafe {
            load(
                runtime,
                executable,
                target,
                code_object_reader,
                options,
                loaded_code_object,
            )
        }
    }
);
