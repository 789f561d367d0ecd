//! Queues.

use super::*;

pub type HSA_QUEUEID = u64;

c_enum! {
    HSA_QUEUE_TYPE(u32) {
        HSA_QUEUE_COMPUTE = 1,
        HSA_QUEUE_SDMA = 2,
        HSA_QUEUE_MULTIMEDIA_DECODE = 3,
        HSA_QUEUE_MULTIMEDIA_ENCODE = 4,
        HSA_QUEUE_SDMA_XGMI = 5,
        HSA_QUEUE_SDMA_BY_ENG_ID = 6,
        HSA_QUEUE_COMPUTE_OS = 11,
        HSA_QUEUE_SDMA_OS = 12,
        HSA_QUEUE_MULTIMEDIA_DECODE_OS = 13,
        HSA_QUEUE_MULTIMEDIA_ENCODE_OS = 14,
        HSA_QUEUE_COMPUTE_AQL = 21,
        HSA_QUEUE_DMA_AQL = 22,
        HSA_QUEUE_DMA_AQL_XGMI = 23,
        HSA_QUEUE_TYPE_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    /// Its last value makes it 64 bits wide.
    HSA_QUEUE_PRIORITY(i64) {
        HSA_QUEUE_PRIORITY_MINIMUM = -3,
        HSA_QUEUE_PRIORITY_LOW = -2,
        HSA_QUEUE_PRIORITY_BELOW_NORMAL = -1,
        HSA_QUEUE_PRIORITY_NORMAL = 0,
        HSA_QUEUE_PRIORITY_ABOVE_NORMAL = 1,
        HSA_QUEUE_PRIORITY_HIGH = 2,
        HSA_QUEUE_PRIORITY_MAXIMUM = 3,
        HSA_QUEUE_PRIORITY_NUM_PRIORITY = 4,
        HSA_QUEUE_PRIORITY_SIZE = 0xffff_ffff,
    }
}

c_records! {
    /// The caller provides the read and write pointers of an AQL queue, and is given those of others.
    struct HsaQueueResource {
        QueueId: HSA_QUEUEID,
        /// In C: `union { uint32_t* Queue_DoorBell; uint64_t* Queue_DoorBell_aql; uint64_t QueueDoorBell; }`
        QueueDoorBell: u64,
        /// In C: `union { uint32_t* Queue_write_ptr; uint64_t* Queue_write_ptr_aql; uint64_t QueueWptrValue; }`
        QueueWptrValue: u64,
        /// In C: `union { uint32_t* Queue_read_ptr; uint64_t* Queue_read_ptr_aql; uint64_t QueueRptrValue; }`
        QueueRptrValue: u64,
        ErrorReason: *mut Volatile<i64>,
    }

    /// The start of each XCC's part of a context-save area.
    struct HsaUserContextSaveAreaHeader {
        ControlStackOffset: u32,
        ControlStackSize: u32,
        WaveStateOffset: u32,
        WaveStateSize: u32,
        DebugOffset: u32,
        DebugSize: u32,
        ErrorReason: *mut Volatile<i64>,
        ErrorEventId: u32,
        Reserved1: u32,
    }

    struct HsaQueueInfo {
        QueueDetailError: u32,
        QueueTypeExtended: u32,
        NumCUAssigned: u32,
        CUMaskInfo: *mut u32,
        UserContextSaveArea: *mut u32,
        SaveAreaSizeInBytes: u64,
        ControlStackTop: *mut u32,
        ControlStackUsedInBytes: u64,
        SaveAreaHeader: *mut HsaUserContextSaveAreaHeader,
        Reserved2: u64,
    }

    struct HsaQueueReport {
        VMID: u32,
        QueueAddress: *mut c_void,
        QueueSize: u64,
    }
}
