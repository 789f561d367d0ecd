//! Which extensions there are, and their function tables.

use super::prelude::*;
use super::table as tables;
use crate::tools::aqlprofile;

/// The bit mask of the extensions that the system has, or that a GPU has.
pub fn mask(runtime: &Runtime, of_gpu: bool) -> [u8; 128] {
    let config = &runtime.machine.config;
    let extensions = [
        (HSA_EXTENSION_IMAGES, !config.disable_images),
        (HSA_EXTENSION_AMD_PROFILER, true),
        (HSA_EXTENSION_AMD_AQLPROFILE, aqlprofile::is_installed()),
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
        (HSA_EXTENSION_AMD_LOADER, 1, 4) => size_of::<hsa_ven_amd_loader_1_04_pfn_t>(),
        (HSA_EXTENSION_AMD_AQLPROFILE, 1, 0) => size_of::<hsa_ven_amd_aqlprofile_1_00_pfn_t>(),
        (HSA_EXTENSION_AMD_PC_SAMPLING, 1, 0) => size_of::<hsa_ven_amd_pc_sampling_1_00_pfn_t>(),
        _ => 0,
    }
}

fn put_table(extension: u16, major: u16, table: Prefix) -> Result<()> {
    table.check()?;
    ensure!(major == 1, HSA_STATUS_ERROR);
    match hsa_extension_t(extension.into()) {
        HSA_EXTENSION_AMD_LOADER => table.put(&tables::loader()),
        HSA_EXTENSION_IMAGES => table.put(&tables::images()),
        HSA_EXTENSION_FINALIZER => table.put(&tables::finalizer()),
        HSA_EXTENSION_AMD_PC_SAMPLING => table.put(&tables::sampling()),
        HSA_EXTENSION_AMD_AQLPROFILE => table.put(&aqlprofile::table()?),
        _ => Err(HSA_STATUS_ERROR),
    }
}

entry_points!(
    fn hsa_extension_get_name(extension: u16, name: Out<*const c_char>) -> Result<()> {
        current!()?;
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
        current!()?;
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
        current!()?;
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
        #[fills(table_len(hsa_extension_t(extension.into()), version_major, version_minor))] table: *mut c_void,
    ) -> Result<()> {
        current!()?;
        put_table(extension, version_major, table)
    }

    /// Writes at most `table_length` bytes of the extension's latest table.
    fn hsa_system_get_major_extension_table(
        extension: u16,
        version_major: u16,
        table_length: usize,
        #[fills(table_length)] table: *mut c_void,
    ) -> Result<()> {
        current!()?;
        put_table(extension, version_major, table)
    }

    fn hsa_agent_extension_supported(
        extension: u16,
        agent: hsa_agent_t,
        version_major: u16,
        version_minor: u16,
        result: Out<bool>,
    ) -> Result<()> {
        let machine = &current!()?.machine;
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
        let machine = &current!()?.machine;
        known(extension)?;
        result.put(false)?;
        if machine.agent(agent)?.gpu.is_some() && version_major <= 1 {
            version_minor.put(0)?;
            result.put(true)?;
        }
        Ok(())
    }
);
