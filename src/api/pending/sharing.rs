//! Memory and signals shared with other processes, drivers and files.

use std::ffi::{c_int, c_void};

use crate::abi::*;
use crate::api::boundary::pending;

entry_points!(
    fn hsa_amd_interop_map_buffer(
        num_agents: u32,
        agents: *mut hsa_agent_t,
        interop_handle: hsa_handle_t,
        flags: u32,
        size: *mut usize,
        ptr: *mut *mut c_void,
        metadata_size: *mut usize,
        metadata: *mut *const c_void,
    ) -> hsa_status_t {
        pending("hsa_amd_interop_map_buffer")
    }

    fn hsa_amd_interop_unmap_buffer(ptr: *mut c_void) -> hsa_status_t {
        pending("hsa_amd_interop_unmap_buffer")
    }

    fn hsa_amd_ipc_memory_create(
        ptr: *mut c_void,
        len: usize,
        handle: *mut hsa_amd_ipc_memory_t,
    ) -> hsa_status_t {
        pending("hsa_amd_ipc_memory_create")
    }

    fn hsa_amd_ipc_memory_attach(
        handle: *const hsa_amd_ipc_memory_t,
        len: usize,
        num_agents: u32,
        mapping_agents: *const hsa_agent_t,
        mapped_ptr: *mut *mut c_void,
    ) -> hsa_status_t {
        pending("hsa_amd_ipc_memory_attach")
    }

    fn hsa_amd_ipc_memory_detach(mapped_ptr: *mut c_void) -> hsa_status_t {
        pending("hsa_amd_ipc_memory_detach")
    }

    fn hsa_amd_ipc_signal_create(
        signal: hsa_signal_t,
        handle: *mut hsa_amd_ipc_signal_t,
    ) -> hsa_status_t {
        pending("hsa_amd_ipc_signal_create")
    }

    fn hsa_amd_ipc_signal_attach(
        handle: *const hsa_amd_ipc_signal_t,
        signal: *mut hsa_signal_t,
    ) -> hsa_status_t {
        pending("hsa_amd_ipc_signal_attach")
    }

    fn hsa_amd_portable_export_dmabuf(
        ptr: *const c_void,
        size: usize,
        dmabuf: *mut c_int,
        offset: *mut u64,
    ) -> hsa_status_t {
        pending("hsa_amd_portable_export_dmabuf")
    }

    fn hsa_amd_portable_export_dmabuf_v2(
        ptr: *const c_void,
        size: usize,
        dmabuf: *mut c_int,
        offset: *mut u64,
        flags: u64,
    ) -> hsa_status_t {
        pending("hsa_amd_portable_export_dmabuf_v2")
    }

    fn hsa_amd_portable_close_dmabuf(dmabuf: c_int) -> hsa_status_t {
        pending("hsa_amd_portable_close_dmabuf")
    }

    fn hsa_amd_ais_file_write(
        handle: hsa_amd_ais_file_handle_t,
        device_ptr: *mut c_void,
        size: u64,
        file_offset: i64,
        size_copied: *mut u64,
        status: *mut i32,
    ) -> hsa_status_t {
        pending("hsa_amd_ais_file_write")
    }

    fn hsa_amd_ais_file_read(
        handle: hsa_amd_ais_file_handle_t,
        device_ptr: *mut c_void,
        size: u64,
        file_offset: i64,
        size_copied: *mut u64,
        status: *mut i32,
    ) -> hsa_status_t {
        pending("hsa_amd_ais_file_read")
    }
);
