//! The interface of the separate AQL profiling library.

use super::*;

pub const HSA_AQLPROFILE_VERSION_MAJOR: u32 = 2;
pub const HSA_AQLPROFILE_VERSION_MINOR: u32 = 0;
pub const HSA_VEN_AMD_AQLPROFILE_LEGACY_PM4_PACKET_SIZE: u32 = 192;
pub const hsa_ven_amd_aqlprofile_VERSION_MAJOR: u32 = 1;

c_enum! {
    hsa_ven_amd_aqlprofile_event_type_t(u32) {
        HSA_VEN_AMD_AQLPROFILE_EVENT_TYPE_PMC = 0,
        HSA_VEN_AMD_AQLPROFILE_EVENT_TYPE_TRACE = 1,
    }
}

c_enum! {
    hsa_ven_amd_aqlprofile_block_name_t(u32) {
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_CPC = 0,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_CPF = 1,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GDS = 2,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GRBM = 3,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GRBMSE = 4,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SPI = 5,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SQ = 6,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SQCS = 7,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SRBM = 8,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SX = 9,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TA = 10,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TCA = 11,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TCC = 12,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TCP = 13,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_TD = 14,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCARB = 15,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCHUB = 16,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCMCBVM = 17,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCSEQ = 18,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCVML2 = 19,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MCXBAR = 20,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_ATC = 21,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_ATCL2 = 22,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GCEA = 23,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_RPB = 24,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_SDMA = 25,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL1A = 26,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL1C = 27,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL2A = 28,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GL2C = 29,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GCR = 30,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_GUS = 31,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_UMC = 32,
        HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_MMEA = 33,
        HSA_VEN_AMD_AQLPROFILE_BLOCKS_NUMBER = 34,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_aqlprofile_event_t {
    pub block_name: hsa_ven_amd_aqlprofile_block_name_t,
    pub block_index: u32,
    pub counter_id: u32,
}

c_enum! {
    hsa_ven_amd_aqlprofile_parameter_name_t(u32) {
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_COMPUTE_UNIT_TARGET = 0,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_VM_ID_MASK = 1,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_MASK = 2,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_TOKEN_MASK = 3,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_TOKEN_MASK2 = 4,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SE_MASK = 5,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SAMPLE_RATE = 6,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_K_CONCURRENT = 7,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_SIMD_SELECTION = 8,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_OCCUPANCY_MODE = 9,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_ATT_BUFFER_SIZE = 10,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_PERFCOUNTER_MASK = 240,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_PERFCOUNTER_CTRL = 241,
        HSA_VEN_AMD_AQLPROFILE_PARAMETER_NAME_PERFCOUNTER_NAME = 242,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_aqlprofile_parameter_t {
    pub parameter_name: hsa_ven_amd_aqlprofile_parameter_name_t,
    pub value: u32,
}

c_enum! {
    hsa_ven_amd_aqlprofile_att_marker_channel_t(u32) {
        HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_0 = 0,
        HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_1 = 1,
        HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_2 = 2,
        HSA_VEN_AMD_AQLPROFILE_ATT_CHANNEL_3 = 3,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_aqlprofile_descriptor_t {
    pub ptr: *mut c_void,
    pub size: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_aqlprofile_profile_t {
    pub agent: hsa_agent_t,
    pub r#type: hsa_ven_amd_aqlprofile_event_type_t,
    pub events: *const hsa_ven_amd_aqlprofile_event_t,
    pub event_count: u32,
    pub parameters: *const hsa_ven_amd_aqlprofile_parameter_t,
    pub parameter_count: u32,
    pub output_buffer: hsa_ven_amd_aqlprofile_descriptor_t,
    pub command_buffer: hsa_ven_amd_aqlprofile_descriptor_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ext_amd_aql_pm4_packet_t {
    pub header: u16,
    pub pm4_command: [u16; 27],
    pub completion_signal: hsa_signal_t,
}

/// One counter and its value.
#[repr(C)]
#[derive(Clone, Copy, FromZeros)]
pub struct CounterPayload {
    pub event: hsa_ven_amd_aqlprofile_event_t,
    pub result: u64,
}

/// The anonymous union of `hsa_ven_amd_aqlprofile_info_data_t`.
#[repr(C)]
#[derive(Clone, Copy, FromZeros)]
pub union ProfilePayload {
    pub pmc_data: CounterPayload,
    pub trace_data: hsa_ven_amd_aqlprofile_descriptor_t,
}

#[repr(C)]
#[derive(Clone, Copy, FromZeros)]
pub struct hsa_ven_amd_aqlprofile_info_data_t {
    pub sample_id: u32,
    pub payload: ProfilePayload,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_ven_amd_aqlprofile_id_query_t {
    pub name: *const c_char,
    pub id: u32,
    pub instance_count: u32,
}

c_enum! {
    hsa_ven_amd_aqlprofile_info_type_t(u32) {
        HSA_VEN_AMD_AQLPROFILE_INFO_COMMAND_BUFFER_SIZE = 0,
        HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA_SIZE = 1,
        HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA = 2,
        HSA_VEN_AMD_AQLPROFILE_INFO_TRACE_DATA = 3,
        HSA_VEN_AMD_AQLPROFILE_INFO_BLOCK_COUNTERS = 4,
        HSA_VEN_AMD_AQLPROFILE_INFO_BLOCK_ID = 5,
        HSA_VEN_AMD_AQLPROFILE_INFO_ENABLE_CMD = 6,
        HSA_VEN_AMD_AQLPROFILE_INFO_DISABLE_CMD = 7,
    }
}

pub type hsa_ven_amd_aqlprofile_data_callback_t = Option<
    unsafe extern "C" fn(
        info_type: hsa_ven_amd_aqlprofile_info_type_t,
        info_data: *mut hsa_ven_amd_aqlprofile_info_data_t,
        callback_data: *mut c_void,
    ) -> hsa_status_t,
>;

pub type hsa_ven_amd_aqlprofile_eventname_callback_t =
    Option<unsafe extern "C" fn(id: c_int, name: *const c_char) -> hsa_status_t>;

pub type hsa_ven_amd_aqlprofile_coordinate_callback_t = Option<
    unsafe extern "C" fn(
        position: c_int,
        id: c_int,
        extent: c_int,
        coordinate: c_int,
        name: *const c_char,
        userdata: *mut c_void,
    ) -> hsa_status_t,
>;

c_function_table! {
    #[doc(alias = "hsa_ven_amd_aqlprofile_1_00_pfn_s")]
    hsa_ven_amd_aqlprofile_1_00_pfn_t {
        hsa_ven_amd_aqlprofile_version_major,
        hsa_ven_amd_aqlprofile_version_minor,
        hsa_ven_amd_aqlprofile_error_string,
        hsa_ven_amd_aqlprofile_validate_event,
        hsa_ven_amd_aqlprofile_start,
        hsa_ven_amd_aqlprofile_stop,
        hsa_ven_amd_aqlprofile_read,
        hsa_ven_amd_aqlprofile_legacy_get_pm4,
        hsa_ven_amd_aqlprofile_get_info,
        hsa_ven_amd_aqlprofile_iterate_data,
        hsa_ven_amd_aqlprofile_iterate_event_ids,
        hsa_ven_amd_aqlprofile_iterate_event_coord,
        hsa_ven_amd_aqlprofile_att_marker,
    }
}

pub type hsa_ven_amd_aqlprofile_pfn_t = hsa_ven_amd_aqlprofile_1_00_pfn_t;

// Defined by libhsa-amd-aqlprofile64, and declared here for the header.
unsafe extern "C" {
    pub fn hsa_ven_amd_aqlprofile_version_major() -> u32;
    pub fn hsa_ven_amd_aqlprofile_version_minor() -> u32;
    pub fn hsa_ven_amd_aqlprofile_validate_event(
        agent: hsa_agent_t,
        event: *const hsa_ven_amd_aqlprofile_event_t,
        result: *mut bool,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_start(
        profile: *mut hsa_ven_amd_aqlprofile_profile_t,
        aql_start_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_stop(
        profile: *const hsa_ven_amd_aqlprofile_profile_t,
        aql_stop_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_read(
        profile: *const hsa_ven_amd_aqlprofile_profile_t,
        aql_read_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_legacy_get_pm4(
        aql_packet: *const hsa_ext_amd_aql_pm4_packet_t,
        data: *mut c_void,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_att_marker(
        profile: *mut hsa_ven_amd_aqlprofile_profile_t,
        aql_marker_packet: *mut hsa_ext_amd_aql_pm4_packet_t,
        data: u32,
        channel: hsa_ven_amd_aqlprofile_att_marker_channel_t,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_get_info(
        profile: *const hsa_ven_amd_aqlprofile_profile_t,
        attribute: hsa_ven_amd_aqlprofile_info_type_t,
        value: *mut c_void,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_iterate_data(
        profile: *const hsa_ven_amd_aqlprofile_profile_t,
        callback: hsa_ven_amd_aqlprofile_data_callback_t,
        data: *mut c_void,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_error_string(str: *mut *const c_char) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_iterate_event_ids(
        callback: hsa_ven_amd_aqlprofile_eventname_callback_t,
    ) -> hsa_status_t;
    pub fn hsa_ven_amd_aqlprofile_iterate_event_coord(
        agent: hsa_agent_t,
        event: hsa_ven_amd_aqlprofile_event_t,
        sample_id: u32,
        callback: hsa_ven_amd_aqlprofile_coordinate_callback_t,
        userdata: *mut c_void,
    ) -> hsa_status_t;
}
