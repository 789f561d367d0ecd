//! Memory and signals shared with other processes and drivers.

use std::os::fd::{BorrowedFd, IntoRawFd};

use super::prelude::*;
use crate::agent::Agent;
use crate::ipc::Ipc;
use crate::thunk::Shared;

pub(super) fn check_mapping_type(owner: &Agent, flags: u64) -> Result<()> {
    let over_pcie = flags & u64::from(HSA_AMD_DMABUF_MAPPING_TYPE_PCIE.0) != 0;
    ensure!(
        !over_pcie || owner.as_gpu().is_none_or(|gpu| gpu.has_large_bar()),
        HSA_STATUS_ERROR_NOT_SUPPORTED
    );
    Ok(())
}

/// # Safety
/// A client must have asked.
unsafe fn export(
    runtime: &Runtime,
    ptr: *const c_void,
    size: usize,
    dmabuf: Out<c_int>,
    offset: Out<u64>,
    flags: u64,
) -> Result<()> {
    let Runtime { memory, .. } = runtime;
    ensure!(
        !ptr.is_null() && size > 0 && !dmabuf.is_null() && !offset.is_null(),
        INVALID_ARGUMENT
    );
    let found = memory
        .pointer_info(ptr as usize)
        .ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    ensure!(
        found.owner.gpu.is_some() || found.kind == HSA_EXT_POINTER_TYPE_HSA_VMEM,
        HSA_STATUS_ERROR_INVALID_AGENT
    );
    check_mapping_type(found.owner, flags)?;
    // SAFETY: the caller's promise.
    let (descriptor, start) = unsafe { memory.export(ptr as usize, size) }?;
    offset
        .put(start as u64)
        .and(dmabuf.put(descriptor.into_raw_fd()))
}

fn map_buffer(
    Runtime {
        memory, machine, ..
    }: &Runtime,
    agents: InArray<hsa_agent_t>,
    dmabuf: Option<BorrowedFd>,
    flags: u32,
    (size, ptr, metadata_size, metadata): (
        Out<usize>,
        Out<*mut c_void>,
        Out<usize>,
        Out<*const c_void>,
    ),
) -> Result<()> {
    let agents = agents.slice()?;
    ensure!(
        !agents.is_empty() && flags == 0 && !size.is_null() && !ptr.is_null(),
        INVALID_ARGUMENT
    );
    let gpus = machine.gpu_set(agents)?;
    let dmabuf = dmabuf.map(Shared::Dmabuf).ok_or(HSA_STATUS_ERROR)?;
    let imported = memory.import(dmabuf, None, HSA_EXT_POINTER_TYPE_GRAPHICS, gpus)?;
    metadata_size.offer(imported.metadata.len());
    metadata.offer(imported.metadata.cast());
    size.put(imported.range.len())
        .and(ptr.put(imported.range.start as *mut _))
}

entry_points!(
    /// Makes a handle to a whole allocation of VRAM, for another process of the same user. It works
    /// until the memory is freed.
    fn hsa_amd_ipc_memory_create(
        ptr: *mut c_void,
        len: usize,
        handle: Out<hsa_amd_ipc_memory_t>,
    ) -> Result<()> {
        let ipc = &current!()?.ipc;
        ensure!(!ptr.is_null() && !handle.is_null(), INVALID_ARGUMENT);
        // SAFETY: the client asks.
        handle.put(unsafe { ipc.offer_memory(ptr as usize, len) }?)
    }

    /// Maps the memory for the agents, or with none listed for all that can reach it. The mapping
    /// outlasts the other process's.
    fn hsa_amd_ipc_memory_attach(
        handle: In<hsa_amd_ipc_memory_t>,
        len: usize,
        num_agents: u32,
        #[reads(num_agents)] mapping_agents: *const hsa_agent_t,
        mapped_ptr: Out<*mut c_void>,
    ) -> Result<()> {
        let Runtime { ipc, machine, .. } = current!()?;
        mapped_ptr.check()?;
        let gpus = machine.gpus_or_all(mapping_agents.slice()?)?;
        // SAFETY: the client vouches for its handle.
        mapped_ptr.put(unsafe { ipc.attach_memory(handle.get()?, len, gpus) }? as *mut _)
    }

    fn hsa_amd_ipc_memory_detach(mapped_ptr: *mut c_void) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { current!()?.ipc.detach_memory(mapped_ptr as usize) }
    }

    /// Makes a handle to a signal that was created with `HSA_AMD_SIGNAL_IPC`.
    fn hsa_amd_ipc_signal_create(
        signal: hsa_signal_t,
        handle: Out<hsa_amd_ipc_signal_t>,
    ) -> Result<()> {
        let Runtime { ipc, signals, .. } = current!()?;
        handle.check()?;
        // SAFETY: the client keeps its signal during the call, and chooses whom it trusts with it.
        handle.put(unsafe { ipc.offer_signal(signals, signals.get(signal)?) }?)
    }

    /// `hsa_signal_destroy` releases the signal.
    fn hsa_amd_ipc_signal_attach(
        handle: In<hsa_amd_ipc_signal_t>,
        signal: Out<hsa_signal_t>,
    ) -> Result<()> {
        let signals = &current!()?.signals;
        signal.check()?;
        // SAFETY: the client chooses whose signal it trusts.
        signal.put(unsafe { Ipc::attach_signal(signals, handle.get()?) }?.handle())
    }

    /// Gives a dma-buf descriptor of the block of VRAM around a range, and the range's offset in it.
    /// For a range within one mapping of virtual memory, the block is the handle's memory.
    fn hsa_amd_portable_export_dmabuf(
        ptr: *const c_void,
        size: usize,
        dmabuf: Out<c_int>,
        offset: Out<u64>,
    ) -> Result<()> {
        // SAFETY: the client asks.
        unsafe { export(current!()?, ptr, size, dmabuf, offset, 0) }
    }

    /// `flags` is an `hsa_amd_dma_buf_mapping_type_t`.
    fn hsa_amd_portable_export_dmabuf_v2(
        ptr: *const c_void,
        size: usize,
        dmabuf: Out<c_int>,
        offset: Out<u64>,
        flags: u64,
    ) -> Result<()> {
        // SAFETY: the client asks.
        unsafe { export(current!()?, ptr, size, dmabuf, offset, flags) }
    }

    fn hsa_amd_portable_close_dmabuf(dmabuf: c_int) -> Result<()> {
        nix::unistd::close(dmabuf).map_err(|_| HSA_STATUS_ERROR_RESOURCE_FREE)
    }

    /// Maps the dma-buf `interop_handle` for the agents. `flags` is 0. The metadata, which is
    /// optional, lasts until the buffer is unmapped.
    fn hsa_amd_interop_map_buffer(
        num_agents: u32,
        #[reads(num_agents)] agents: *mut hsa_agent_t,
        #[descriptor] interop_handle: hsa_handle_t,
        flags: u32,
        size: Out<usize>,
        ptr: Out<*mut c_void>,
        metadata_size: Out<usize>,
        metadata: Out<*const c_void>,
    ) -> Result<()> {
        let results = (size, ptr, metadata_size, metadata);
        map_buffer(current!()?, agents, interop_handle, flags, results)
    }

    /// As `hsa_amd_interop_map_buffer`. A dma-buf knows its own size, so the hint is not needed.
    fn hsa_amd_interop_map_buffer_with_size(
        num_agents: u32,
        #[reads(num_agents)] agents: *mut hsa_agent_t,
        #[descriptor] interop_handle: hsa_handle_t,
        flags: u32,
        _size_hint: usize,
        size: Out<usize>,
        ptr: Out<*mut c_void>,
        metadata_size: Out<usize>,
        metadata: Out<*const c_void>,
    ) -> Result<()> {
        let results = (size, ptr, metadata_size, metadata);
        map_buffer(current!()?, agents, interop_handle, flags, results)
    }

    fn hsa_amd_interop_unmap_buffer(ptr: *mut c_void) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe {
            current!()?
                .memory
                .release_import(ptr as usize, HSA_EXT_POINTER_TYPE_GRAPHICS)
        }
    }
);
