//! The PC sampling extension.

use super::*;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct perf_sample_hosttrap_v1_t {
    pub pc: u64,
    pub exec_mask: u64,
    pub workgroup_id_x: u32,
    pub workgroup_id_y: u32,
    pub workgroup_id_z: u32,
    /// In C: `uint32_t wave_in_wg : 6, chiplet : 3, reserved : 23`
    pub wave_and_chiplet: u32,
    pub hw_id: u32,
    pub reserved0: u32,
    pub reserved1: u64,
    pub timestamp: u64,
    pub correlation_id: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct perf_sample_snapshot_v1_t {
    pub pc: u64,
    pub exec_mask: u64,
    pub workgroup_id_x: u32,
    pub workgroup_id_y: u32,
    pub workgroup_id_z: u32,
    /// In C: `uint32_t wave_in_wg : 6, chiplet : 3, reserved : 23`
    pub wave_and_chiplet: u32,
    pub hw_id: u32,
    pub perf_snapshot_data: u32,
    pub perf_snapshot_data1: u32,
    pub perf_snapshot_data2: u32,
    pub timestamp: u64,
    pub correlation_id: u64,
}

c_enum! {
    hsa_ven_amd_pcs_method_kind_t(u32) {
        HSA_VEN_AMD_PCS_METHOD_HOSTTRAP_V1 = 0,
        HSA_VEN_AMD_PCS_METHOD_STOCHASTIC_V1 = 1,
    }
}

c_enum! {
    hsa_ven_amd_pcs_units_t(u32) {
        HSA_VEN_AMD_PCS_INTERVAL_UNITS_MICRO_SECONDS = 0,
        HSA_VEN_AMD_PCS_INTERVAL_UNITS_CLOCK_CYCLES = 1,
        HSA_VEN_AMD_PCS_INTERVAL_UNITS_INSTRUCTIONS = 2,
    }
}

pub type hsa_ven_amd_pcs_data_copy_callback_t = Option<
    unsafe extern "C" fn(
        hsa_callback_data: *mut c_void,
        data_size: usize,
        destination: *mut c_void,
    ) -> hsa_status_t,
>;

pub type hsa_ven_amd_pcs_data_ready_callback_t = Option<
    unsafe extern "C" fn(
        client_callback_data: *mut c_void,
        data_size: usize,
        lost_sample_count: usize,
        data_copy_callback: hsa_ven_amd_pcs_data_copy_callback_t,
        hsa_callback_data: *mut c_void,
    ),
>;

c_handle! {
    hsa_ven_amd_pcs_t
}

c_enum! {
    hsa_ven_amd_pcs_configuration_flags_t(u32) {
        HSA_VEN_AMD_PCS_CONFIGURATION_FLAGS_INTERVAL_POWER_OF_2 = 1 << 0,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_pcs_configuration_t {
    pub method: hsa_ven_amd_pcs_method_kind_t,
    pub units: hsa_ven_amd_pcs_units_t,
    pub min_interval: usize,
    pub max_interval: usize,
    pub flags: u64,
}

pub type hsa_ven_amd_pcs_iterate_configuration_callback_t = Option<
    unsafe extern "C" fn(
        configuration: *const hsa_ven_amd_pcs_configuration_t,
        callback_data: *mut c_void,
    ) -> hsa_status_t,
>;

c_function_table! {
    hsa_ven_amd_pc_sampling_1_00_pfn_t {
        hsa_ven_amd_pcs_iterate_configuration,
        hsa_ven_amd_pcs_create,
        hsa_ven_amd_pcs_create_from_id,
        hsa_ven_amd_pcs_destroy,
        hsa_ven_amd_pcs_start,
        hsa_ven_amd_pcs_stop,
        hsa_ven_amd_pcs_flush,
    }
}
