//! Reserving addresses, and mapping memory at them.

use super::prelude::*;

fn reserve(
    va: Out<*mut c_void>,
    size: usize,
    address: u64,
    alignment: u64,
    flags: u64,
) -> Result<()> {
    let runtime = current()?;
    va.check()?;
    let with_pages = flags & u64::from(HSA_AMD_VMEM_ADDRESS_NO_REGISTER.0) != 0;
    va.put(
        runtime
            .virtual_memory
            .reserve(size, address as usize, alignment as usize, with_pages)? as *mut _,
    )
}

entry_points!(
    fn hsa_amd_vmem_address_reserve(
        va: Out<*mut c_void>,
        size: usize,
        address: u64,
        flags: u64,
    ) -> Result<()> {
        reserve(va, size, address, 0, flags)
    }

    /// Reserves at `address` if that is free, and elsewhere otherwise. With
    /// `HSA_AMD_VMEM_ADDRESS_NO_REGISTER` the range is ordinary memory, for the SVM calls.
    fn hsa_amd_vmem_address_reserve_align(
        va: Out<*mut c_void>,
        size: usize,
        address: u64,
        alignment: u64,
        flags: u64,
    ) -> Result<()> {
        reserve(va, size, address, alignment, flags)
    }

    /// Frees a whole reservation, in which nothing may be mapped.
    fn hsa_amd_vmem_address_free(va: *mut c_void, size: usize) -> Result<()> {
        let runtime = current()?;
        ensure!(!va.is_null() && size > 0, INVALID_ARGUMENT);
        runtime.virtual_memory.free(va as usize, size)
    }
);
