//! Reserving addresses, and mapping memory at them.

use std::ops::Range;
use std::os::fd::IntoRawFd;

use super::pool::pool;
use super::prelude::*;
use super::sharing::check_mapping_type;
use crate::memory::Options;

pub(super) fn range(va: *mut c_void, size: usize) -> Result<Range<usize>> {
    ensure!(!va.is_null() && size > 0, INVALID_ARGUMENT);
    Ok(va as usize..required((va as usize).checked_add(size))?)
}

fn reserve(
    runtime: &Runtime,
    va: Out<*mut c_void>,
    size: usize,
    address: u64,
    alignment: u64,
    flags: u64,
) -> Result<()> {
    va.check()?;
    let with_pages = flags & u64::from(HSA_AMD_VMEM_ADDRESS_NO_REGISTER.0) != 0;
    ensure!(
        with_pages || size.is_multiple_of(crate::thunk::page_size()),
        HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        "a range of addresses is a whole number of pages, which {size} bytes are not"
    );
    va.put(runtime.memory.reserve_addresses(
        size,
        address as usize,
        alignment as usize,
        with_pages,
    )? as *mut _)
}

/// # Safety
/// `info` must be null, or have as many bytes as its first field says while it is borrowed.
unsafe fn fills_stated_words(info: &*mut hsa_amd_vmem_handle_info_t) -> Prefix<'_> {
    // SAFETY: the caller's promise.
    unsafe {
        let stated = info.cast::<usize>().as_ref().map_or(0, |size| *size);
        fills(info, stated - stated % size_of::<usize>())
    }
}

entry_points!(
    fn hsa_amd_vmem_address_reserve(
        va: Out<*mut c_void>,
        size: usize,
        address: u64,
        flags: u64,
    ) -> Result<()> {
        reserve(current!()?, va, size, address, 0, flags)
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
        reserve(current!()?, va, size, address, alignment, flags)
    }

    /// Frees a whole reservation, in which nothing may be mapped.
    fn hsa_amd_vmem_address_free(va: *mut c_void, size: usize) -> Result<()> {
        let runtime = current!()?;
        ensure!(!va.is_null() && size > 0, INVALID_ARGUMENT);
        // SAFETY: the client has finished with it.
        unsafe { runtime.memory.free_addresses(va as usize, size) }
    }

    /// Allocates memory that has no address. `size` is a multiple of the pool's granule, and `flags`
    /// are those of `hsa_amd_memory_pool_allocate`.
    fn hsa_amd_vmem_handle_create(
        pool: hsa_amd_memory_pool_t,
        size: usize,
        r#type: hsa_amd_memory_type_t,
        flags: u64,
        memory_handle: Out<hsa_amd_vmem_alloc_handle_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        memory_handle.check().and(required(r#type.name()))?;
        let pool = required(self::pool(runtime, pool).ok())?;
        let options = Options::of_client(flags as u32);
        let handle = runtime.memory.create_handle(pool, options, size, r#type);
        let handle =
            handle.inspect_err(|status| crate::shortage::explain(runtime, pool, size, *status))?;
        memory_handle.put(hsa_amd_vmem_alloc_handle_t { handle })
    }

    /// The memory is freed once every handle is released and every mapping unmapped.
    fn hsa_amd_vmem_handle_release(memory_handle: hsa_amd_vmem_alloc_handle_t) -> Result<()> {
        current!()?.memory.release_handle(memory_handle.handle)
    }

    /// Maps whole pages at reserved addresses. No agent has access until `hsa_amd_vmem_set_access`.
    fn hsa_amd_vmem_map(
        va: *mut c_void,
        size: usize,
        in_offset: usize,
        memory_handle: hsa_amd_vmem_alloc_handle_t,
        _flags: u64,
    ) -> Result<()> {
        // SAFETY: the client asks, of its own addresses.
        unsafe {
            current!()?
                .memory
                .map_handle(range(va, size)?, memory_handle.handle, in_offset)
        }
    }

    /// Unmaps one or more whole mappings that follow each other.
    fn hsa_amd_vmem_unmap(va: *mut c_void, size: usize) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { current!()?.memory.unmap_handles(range(va, size)?) }
    }

    /// Agents that are not listed keep the access that they have.
    fn hsa_amd_vmem_set_access(
        va: *mut c_void,
        size: usize,
        #[reads(desc_cnt)] desc: *const hsa_amd_memory_access_desc_t,
        desc_cnt: usize,
    ) -> Result<()> {
        let (
            Runtime {
                memory, machine, ..
            },
            range,
        ) = (current!()?, range(va, size)?);
        let listed = desc.slice()?;
        ensure!(!listed.is_empty(), INVALID_ARGUMENT);
        let wanted = listed.iter().map(|access| {
            let known = HSA_ACCESS_PERMISSION_RW.0 | HSA_ACCESS_PERMISSION_EX.0;
            ensure!(access.permissions.0 <= known, INVALID_ARGUMENT);
            Ok((machine.agent(access.agent_handle)?, access.permissions))
        });
        // SAFETY: the client asks, of its own addresses.
        unsafe { memory.set_access(range, &wanted.collect::<Result<Vec<_>>>()?) }
    }

    fn hsa_amd_vmem_get_access(
        va: *mut c_void,
        perms: Out<hsa_access_permission_t>,
        agent_handle: hsa_agent_t,
    ) -> Result<()> {
        let Runtime {
            memory, machine, ..
        } = current!()?;
        range(va, 1).and(perms.put(HSA_ACCESS_PERMISSION_NONE))?;
        perms.put(memory.access(va as usize, machine.agent(agent_handle)?)?)
    }

    /// Gives a dma-buf descriptor, which the caller closes. `flags` is an
    /// `hsa_amd_dma_buf_mapping_type_t`.
    fn hsa_amd_vmem_export_shareable_handle(
        dmabuf_fd: Out<c_int>,
        handle: hsa_amd_vmem_alloc_handle_t,
        flags: u64,
    ) -> Result<()> {
        let memory = &current!()?.memory;
        dmabuf_fd.put(-1)?;
        check_mapping_type(memory.describe_handle(handle.handle)?.pool.owner, flags)?;
        // SAFETY: the client asks.
        dmabuf_fd.put(unsafe { memory.export_handle(handle.handle) }?.into_raw_fd())
    }

    /// The descriptor may be closed once this returns.
    fn hsa_amd_vmem_import_shareable_handle(
        #[descriptor] dmabuf_fd: c_int,
        handle: Out<hsa_amd_vmem_alloc_handle_t>,
    ) -> Result<()> {
        let memory = &current!()?.memory;
        handle.check()?;
        let dmabuf = required(dmabuf_fd)?;
        handle.put(hsa_amd_vmem_alloc_handle_t {
            handle: memory.import_handle(dmabuf)?,
        })
    }

    /// Gives the handle that is mapped at `addr`, which must then be released once more.
    fn hsa_amd_vmem_retain_alloc_handle(
        memory_handle: Out<hsa_amd_vmem_alloc_handle_t>,
        addr: *mut c_void,
    ) -> Result<()> {
        let memory = &current!()?.memory;
        memory_handle.check().and(range(addr, 1))?;
        memory_handle.put(hsa_amd_vmem_alloc_handle_t {
            handle: memory.retain_handle(addr as usize)?,
        })
    }

    fn hsa_amd_vmem_get_alloc_properties_from_handle(
        memory_handle: hsa_amd_vmem_alloc_handle_t,
        pool: Out<hsa_amd_memory_pool_t>,
        r#type: Out<hsa_amd_memory_type_t>,
    ) -> Result<()> {
        let memory = &current!()?.memory;
        pool.check().and(r#type.check())?;
        let found = memory.describe_handle(memory_handle.handle)?;
        let handle = found.pool.handle();
        pool.put(hsa_amd_memory_pool_t { handle })
            .and(r#type.put(found.kind))
    }

    /// Set `info->size` first. It works for imported handles too.
    fn hsa_amd_vmem_get_vmem_info(
        memory_handle: hsa_amd_vmem_alloc_handle_t,
        #[fills_stated_words] info: *mut hsa_amd_vmem_handle_info_t,
    ) -> Result<()> {
        let memory = &current!()?.memory;
        ensure!(info.bytes() > size_of::<usize>(), INVALID_ARGUMENT);
        let found = memory.describe_handle(memory_handle.handle)?;
        info.put(&hsa_amd_vmem_handle_info_t {
            size: info.bytes().min(size_of::<hsa_amd_vmem_handle_info_t>()),
            alloc_size: found.size,
            agent: found.pool.owner.handle(),
        })
    }

    /// None of these GPUs is on a fabric between hosts, so this fails with `HSA_STATUS_ERROR_NOT_SUPPORTED`.
    fn hsa_amd_vmem_export_fabric_handle(
        fabric_handle: Out<hsa_fabric_handle_t>,
        handle: hsa_amd_vmem_alloc_handle_t,
        _flags: u64,
    ) -> Result<()> {
        let memory = &current!()?.memory;
        fabric_handle.check()?;
        memory.describe_handle(handle.handle)?;
        Err(HSA_STATUS_ERROR_NOT_SUPPORTED)
    }

    /// Fails as the export does.
    fn hsa_amd_vmem_import_fabric_handle(
        _fabric_handle: hsa_fabric_handle_t,
        handle: Out<hsa_amd_vmem_alloc_handle_t>,
    ) -> Result<()> {
        current!()?;
        handle.check().and(Err(HSA_STATUS_ERROR_NOT_SUPPORTED))
    }
);
