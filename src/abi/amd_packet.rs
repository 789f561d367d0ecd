//! Vendor AQL packets.

use super::*;

pub type hsa_signal_condition32_t = u32;

c_enum! {
    hsa_amd_packet_type_t(u32) {
        HSA_AMD_PACKET_TYPE_BARRIER_VALUE = 2,
        HSA_AMD_PACKET_TYPE_AIE_ERT = 3,
    }
}

pub type hsa_amd_packet_type8_t = u8;

#[doc(alias = "hsa_amd_packet_header_s")]
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_vendor_packet_header_t {
    pub header: u16,
    pub AmdFormat: hsa_amd_packet_type8_t,
    pub reserved: u8,
}

/// Holds the queue until `(signal & mask) cond value`.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_barrier_value_packet_t {
    pub header: hsa_amd_vendor_packet_header_t,
    pub reserved0: u32,
    pub signal: hsa_signal_t,
    pub value: hsa_signal_value_t,
    pub mask: hsa_signal_value_t,
    pub cond: hsa_signal_condition32_t,
    pub reserved1: u32,
    pub reserved2: u64,
    pub reserved3: u64,
    pub completion_signal: hsa_signal_t,
}

c_enum! {
    hsa_amd_aie_ert_state(u32) {
        HSA_AMD_AIE_ERT_STATE_NEW = 1,
        HSA_AMD_AIE_ERT_STATE_QUEUED = 2,
        HSA_AMD_AIE_ERT_STATE_RUNNING = 3,
        HSA_AMD_AIE_ERT_STATE_COMPLETED = 4,
        HSA_AMD_AIE_ERT_STATE_ERROR = 5,
        HSA_AMD_AIE_ERT_STATE_ABORT = 6,
        HSA_AMD_AIE_ERT_STATE_SUBMITTED = 7,
        HSA_AMD_AIE_ERT_STATE_TIMEOUT = 8,
        HSA_AMD_AIE_ERT_STATE_NORESPONSE = 9,
        HSA_AMD_AIE_ERT_STATE_SKERROR = 10,
        HSA_AMD_AIE_ERT_STATE_SKCRASHED = 11,
        HSA_AMD_AIE_ERT_STATE_MAX = 12,
    }
}

c_enum! {
    hsa_amd_aie_ert_cmd_opcode_t(u32) {
        HSA_AMD_AIE_ERT_START_CU = 0,
        HSA_AMD_AIE_ERT_START_KERNEL = 0,
        HSA_AMD_AIE_ERT_CONFIGURE = 2,
        HSA_AMD_AIE_ERT_EXIT = 3,
        HSA_AMD_AIE_ERT_ABORT = 4,
        HSA_AMD_AIE_ERT_EXEC_WRITE = 5,
        HSA_AMD_AIE_ERT_CU_STAT = 6,
        HSA_AMD_AIE_ERT_START_COPYBO = 7,
        HSA_AMD_AIE_ERT_SK_CONFIG = 8,
        HSA_AMD_AIE_ERT_SK_START = 9,
        HSA_AMD_AIE_ERT_SK_UNCONFIG = 10,
        HSA_AMD_AIE_ERT_INIT_CU = 11,
        HSA_AMD_AIE_ERT_START_FA = 12,
        HSA_AMD_AIE_ERT_CLK_CALIB = 13,
        HSA_AMD_AIE_ERT_MB_VALIDATE = 14,
        HSA_AMD_AIE_ERT_START_KEY_VAL = 15,
        HSA_AMD_AIE_ERT_ACCESS_TEST_C = 16,
        HSA_AMD_AIE_ERT_ACCESS_TEST = 17,
        HSA_AMD_AIE_ERT_START_DPU = 18,
        HSA_AMD_AIE_ERT_CMD_CHAIN = 19,
        HSA_AMD_AIE_ERT_START_NPU = 20,
        HSA_AMD_AIE_ERT_START_NPU_PREEMPT = 21,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_aie_ert_start_kernel_data_t {
    pub pdi_addr: *mut c_void,
    pub data: [u32; 0],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct hsa_amd_aie_ert_packet_t {
    pub header: hsa_amd_vendor_packet_header_t,
    /// In C: `struct { uint32_t state : 4, custom : 8, count : 11, opcode : 5, type : 4; }`
    pub command: u32,
    pub reserved0: u64,
    pub reserved1: u64,
    pub reserved2: u64,
    pub reserved3: u64,
    pub reserved4: u64,
    pub reserved5: u64,
    pub payload_data: u64,
}
