//! Virtual and shared virtual memory.

use std::ffi::{c_int, c_void};

use crate::abi::*;
use crate::api::boundary::pending;

entry_points!(
    fn hsa_amd_vmem_handle_create(
        pool: hsa_amd_memory_pool_t,
        size: usize,
        r#type: hsa_amd_memory_type_t,
        flags: u64,
        memory_handle: *mut hsa_amd_vmem_alloc_handle_t,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_handle_create")
    }

    fn hsa_amd_vmem_handle_release(memory_handle: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t {
        pending("hsa_amd_vmem_handle_release")
    }

    fn hsa_amd_vmem_map(
        va: *mut c_void,
        size: usize,
        in_offset: usize,
        memory_handle: hsa_amd_vmem_alloc_handle_t,
        flags: u64,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_map")
    }

    fn hsa_amd_vmem_unmap(va: *mut c_void, size: usize) -> hsa_status_t {
        pending("hsa_amd_vmem_unmap")
    }

    fn hsa_amd_vmem_set_access(
        va: *mut c_void,
        size: usize,
        desc: *const hsa_amd_memory_access_desc_t,
        desc_cnt: usize,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_set_access")
    }

    fn hsa_amd_vmem_get_access(
        va: *mut c_void,
        perms: *mut hsa_access_permission_t,
        agent_handle: hsa_agent_t,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_get_access")
    }

    fn hsa_amd_vmem_export_shareable_handle(
        dmabuf_fd: *mut c_int,
        handle: hsa_amd_vmem_alloc_handle_t,
        flags: u64,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_export_shareable_handle")
    }

    fn hsa_amd_vmem_import_shareable_handle(
        dmabuf_fd: c_int,
        handle: *mut hsa_amd_vmem_alloc_handle_t,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_import_shareable_handle")
    }

    fn hsa_amd_vmem_retain_alloc_handle(
        memory_handle: *mut hsa_amd_vmem_alloc_handle_t,
        addr: *mut c_void,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_retain_alloc_handle")
    }

    fn hsa_amd_vmem_get_alloc_properties_from_handle(
        memory_handle: hsa_amd_vmem_alloc_handle_t,
        pool: *mut hsa_amd_memory_pool_t,
        r#type: *mut hsa_amd_memory_type_t,
    ) -> hsa_status_t {
        pending("hsa_amd_vmem_get_alloc_properties_from_handle")
    }
);
