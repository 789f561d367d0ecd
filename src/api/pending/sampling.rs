//! Streaming performance counters and PC sampling.

use std::ffi::c_void;

use crate::abi::*;
use crate::api::boundary::pending;

entry_points!(
    fn hsa_ven_amd_pcs_iterate_configuration(
        agent: hsa_agent_t,
        configuration_callback: hsa_ven_amd_pcs_iterate_configuration_callback_t,
        callback_data: *mut c_void,
    ) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_iterate_configuration")
    }

    fn hsa_ven_amd_pcs_create(
        agent: hsa_agent_t,
        method: hsa_ven_amd_pcs_method_kind_t,
        units: hsa_ven_amd_pcs_units_t,
        interval: usize,
        latency: usize,
        buffer_size: usize,
        data_ready_callback: hsa_ven_amd_pcs_data_ready_callback_t,
        client_callback_data: *mut c_void,
        pc_sampling: *mut hsa_ven_amd_pcs_t,
    ) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_create")
    }

    fn hsa_ven_amd_pcs_create_from_id(
        pcs_id: u32,
        agent: hsa_agent_t,
        method: hsa_ven_amd_pcs_method_kind_t,
        units: hsa_ven_amd_pcs_units_t,
        interval: usize,
        latency: usize,
        buffer_size: usize,
        data_ready_callback: hsa_ven_amd_pcs_data_ready_callback_t,
        client_callback_data: *mut c_void,
        pc_sampling: *mut hsa_ven_amd_pcs_t,
    ) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_create_from_id")
    }

    fn hsa_ven_amd_pcs_destroy(pc_sampling: hsa_ven_amd_pcs_t) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_destroy")
    }

    fn hsa_ven_amd_pcs_start(pc_sampling: hsa_ven_amd_pcs_t) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_start")
    }

    fn hsa_ven_amd_pcs_stop(pc_sampling: hsa_ven_amd_pcs_t) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_stop")
    }

    fn hsa_ven_amd_pcs_flush(pc_sampling: hsa_ven_amd_pcs_t) -> hsa_status_t {
        pending("hsa_ven_amd_pcs_flush")
    }

    fn hsa_amd_spm_acquire(preferred_agent: hsa_agent_t) -> hsa_status_t {
        pending("hsa_amd_spm_acquire")
    }

    fn hsa_amd_spm_release(preferred_agent: hsa_agent_t) -> hsa_status_t {
        pending("hsa_amd_spm_release")
    }

    fn hsa_amd_spm_set_dest_buffer(
        preferred_agent: hsa_agent_t,
        size_in_bytes: usize,
        timeout: *mut u32,
        size_copied: *mut u32,
        dest: *mut c_void,
        is_data_loss: *mut bool,
    ) -> hsa_status_t {
        pending("hsa_amd_spm_set_dest_buffer")
    }
);
