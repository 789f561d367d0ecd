//! Which extensions there are, and their function tables.

use super::loader::*;
use super::pending::finalizer::*;
use super::pending::image::*;
use super::pending::sampling::*;
use super::prelude::*;

/// Fills each slot of a table with the function that it is named after.
macro_rules! table {
    ($type:ident: $($slot:ident),* $(,)?) => {
        $type { $($slot: $slot as *const c_void),* }
    };
}

/// The bit mask of the extensions that the system has, or that a GPU has.
pub fn mask(runtime: &Runtime, of_gpu: bool) -> [u8; 128] {
    let config = &runtime.machine.config;
    let extensions = [
        (HSA_EXTENSION_IMAGES, !config.disable_images),
        (HSA_EXTENSION_AMD_PROFILER, true),
        (
            HSA_EXTENSION_AMD_PC_SAMPLING,
            of_gpu && !config.disable_pc_sampling,
        ),
    ];
    let mut mask = [0; 128];
    for (extension, present) in extensions {
        mask[extension.0 as usize / 8] |= u8::from(present) << (extension.0 % 8);
    }
    mask
}

fn known(number: u16) -> Result<hsa_extension_t> {
    Some(hsa_extension_t(number.into()))
        .filter(|extension| extension.name().is_some())
        .ok_or(INVALID_ARGUMENT)
}

fn table_len(extension: hsa_extension_t, major: u16, minor: u16) -> usize {
    match (extension, major, minor) {
        (HSA_EXTENSION_IMAGES, 1, 0) => size_of::<hsa_ext_images_1_00_pfn_t>(),
        (HSA_EXTENSION_FINALIZER, 1, 0) => size_of::<hsa_ext_finalizer_1_00_pfn_t>(),
        (HSA_EXTENSION_AMD_LOADER, 1, 0) => size_of::<hsa_ven_amd_loader_1_00_pfn_t>(),
        (HSA_EXTENSION_AMD_LOADER, 1, 1) => size_of::<hsa_ven_amd_loader_1_01_pfn_t>(),
        (HSA_EXTENSION_AMD_LOADER, 1, 2) => size_of::<hsa_ven_amd_loader_1_02_pfn_t>(),
        (HSA_EXTENSION_AMD_LOADER, 1, 3) => size_of::<hsa_ven_amd_loader_1_03_pfn_t>(),
        (HSA_EXTENSION_AMD_AQLPROFILE, 1, 0) => size_of::<hsa_ven_amd_aqlprofile_1_00_pfn_t>(),
        (HSA_EXTENSION_AMD_PC_SAMPLING, 1, 0) => size_of::<hsa_ven_amd_pc_sampling_1_00_pfn_t>(),
        _ => 0,
    }
}

fn put_table(extension: u16, major: u16, len: usize, table: InfoOut) -> Result<()> {
    current()?;
    table.check()?;
    ensure!(len > 0, INVALID_ARGUMENT);
    ensure!(major == 1, HSA_STATUS_ERROR);
    match hsa_extension_t(extension.into()) {
        HSA_EXTENSION_AMD_LOADER => table.cast().put_prefix(
            &table!(hsa_ven_amd_loader_1_03_pfn_t:
                hsa_ven_amd_loader_query_host_address,
                hsa_ven_amd_loader_query_segment_descriptors,
                hsa_ven_amd_loader_query_executable,
                hsa_ven_amd_loader_executable_iterate_loaded_code_objects,
                hsa_ven_amd_loader_loaded_code_object_get_info,
                hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size,
                hsa_ven_amd_loader_iterate_executables,
            ),
            len,
        ),
        HSA_EXTENSION_IMAGES => table.cast().put_prefix(
            &table!(hsa_ext_images_1_pfn_t:
                hsa_ext_image_get_capability,
                hsa_ext_image_data_get_info,
                hsa_ext_image_create,
                hsa_ext_image_destroy,
                hsa_ext_image_copy,
                hsa_ext_image_import,
                hsa_ext_image_export,
                hsa_ext_image_clear,
                hsa_ext_sampler_create,
                hsa_ext_sampler_destroy,
                hsa_ext_image_get_capability_with_layout,
                hsa_ext_image_data_get_info_with_layout,
                hsa_ext_image_create_with_layout,
                hsa_ext_sampler_create_v2,
            ),
            len,
        ),
        HSA_EXTENSION_FINALIZER => table.cast().put_prefix(
            &table!(hsa_ext_finalizer_1_00_pfn_t:
                hsa_ext_program_create,
                hsa_ext_program_destroy,
                hsa_ext_program_add_module,
                hsa_ext_program_iterate_modules,
                hsa_ext_program_get_info,
                hsa_ext_program_finalize,
            ),
            len,
        ),
        HSA_EXTENSION_AMD_PC_SAMPLING => table.cast().put_prefix(
            &table!(hsa_ven_amd_pc_sampling_1_00_pfn_t:
                hsa_ven_amd_pcs_iterate_configuration,
                hsa_ven_amd_pcs_create,
                hsa_ven_amd_pcs_create_from_id,
                hsa_ven_amd_pcs_destroy,
                hsa_ven_amd_pcs_start,
                hsa_ven_amd_pcs_stop,
                hsa_ven_amd_pcs_flush,
            ),
            len,
        ),
        _ => Err(HSA_STATUS_ERROR),
    }
}

entry_points!(
    fn hsa_extension_get_name(extension: u16, name: Out<*const c_char>) -> Result<()> {
        current()?;
        let text = match hsa_extension_t(extension.into()) {
            HSA_EXTENSION_FINALIZER => Some(c"HSA_EXTENSION_FINALIZER"),
            HSA_EXTENSION_IMAGES => Some(c"HSA_EXTENSION_IMAGES"),
            HSA_EXTENSION_PERFORMANCE_COUNTERS => Some(c"HSA_EXTENSION_PERFORMANCE_COUNTERS"),
            HSA_EXTENSION_PROFILING_EVENTS => Some(c"HSA_EXTENSION_PROFILING_EVENTS"),
            HSA_EXTENSION_AMD_PROFILER => Some(c"HSA_EXTENSION_AMD_PROFILER"),
            HSA_EXTENSION_AMD_LOADER => Some(c"HSA_EXTENSION_AMD_LOADER"),
            HSA_EXTENSION_AMD_AQLPROFILE => Some(c"HSA_EXTENSION_AMD_AQLPROFILE"),
            _ => None,
        };
        name.put(text.unwrap_or(c"HSA_EXTENSION_INVALID").as_ptr())?;
        required(text).map(drop)
    }

    fn hsa_system_extension_supported(
        extension: u16,
        version_major: u16,
        version_minor: u16,
        result: Out<bool>,
    ) -> Result<()> {
        current()?;
        let absent = matches!(
            known(extension)?,
            HSA_EXTENSION_PERFORMANCE_COUNTERS | HSA_EXTENSION_PROFILING_EVENTS
        );
        result.put(!absent && version_major <= 1 && version_minor == 0)
    }

    fn hsa_system_major_extension_supported(
        extension: u16,
        version_major: u16,
        version_minor: Out<u16>,
        result: Out<bool>,
    ) -> Result<()> {
        current()?;
        version_minor.check()?;
        let extension = hsa_extension_t(extension.into());
        let supported = extension != HSA_EXTENSION_AMD_PC_SAMPLING
            && table_len(extension, version_major, 0) > 0;
        result.put(supported)?;
        if supported {
            version_minor.put(0)
        } else {
            Ok(())
        }
    }

    fn hsa_system_get_extension_table(
        extension: u16,
        version_major: u16,
        version_minor: u16,
        table: InfoOut,
    ) -> Result<()> {
        let len = table_len(
            hsa_extension_t(extension.into()),
            version_major,
            version_minor,
        );
        put_table(extension, version_major, len, table)
    }

    /// Writes at most `table_length` bytes of the extension's latest table.
    fn hsa_system_get_major_extension_table(
        extension: u16,
        version_major: u16,
        table_length: usize,
        table: InfoOut,
    ) -> Result<()> {
        put_table(extension, version_major, table_length, table)
    }

    fn hsa_agent_extension_supported(
        extension: u16,
        agent: hsa_agent_t,
        version_major: u16,
        version_minor: u16,
        result: Out<bool>,
    ) -> Result<()> {
        let machine = &current()?.machine;
        known(extension)?;
        result.put(false)?;
        result.put(machine.agent(agent)?.gpu.is_some() && version_major <= 1 && version_minor == 0)
    }

    fn hsa_agent_major_extension_supported(
        extension: u16,
        agent: hsa_agent_t,
        version_major: u16,
        version_minor: Out<u16>,
        result: Out<bool>,
    ) -> Result<()> {
        let machine = &current()?.machine;
        known(extension)?;
        result.put(false)?;
        if machine.agent(agent)?.gpu.is_some() && version_major <= 1 {
            version_minor.put(0)?;
            result.put(true)?;
        }
        Ok(())
    }
);
