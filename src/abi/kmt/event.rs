//! Events, and the lines that the system management interface sends.

use super::*;

pub const HSA_SMI_EVENT_MSG_SIZE: usize = 96;

pub type HSA_EVENTID = u32;

c_enum! {
    HSA_EVENTTYPE(u32) {
        HSA_EVENTTYPE_SIGNAL = 0,
        HSA_EVENTTYPE_NODECHANGE = 1,
        HSA_EVENTTYPE_DEVICESTATECHANGE = 2,
        HSA_EVENTTYPE_HW_EXCEPTION = 3,
        HSA_EVENTTYPE_SYSTEM_EVENT = 4,
        HSA_EVENTTYPE_DEBUG_EVENT = 5,
        HSA_EVENTTYPE_PROFILE_EVENT = 6,
        HSA_EVENTTYPE_QUEUE_EVENT = 7,
        HSA_EVENTTYPE_MEMORY = 8,
        HSA_EVENTTYPE_MAXID = 9,
        HSA_EVENTTYPE_TYPE_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    #[doc(alias = "_HsaEventTimeout")]
    HsaEventTimeOut(u32) {
        HSA_EVENTTIMEOUT_IMMEDIATE = 0,
        HSA_EVENTTIMEOUT_INFINITE = 0xffff_ffff,
    }
}

c_enum! {
    HSA_EVENTTYPE_NODECHANGE_FLAGS(u32) {
        HSA_EVENTTYPE_NODECHANGE_ADD = 0,
        HSA_EVENTTYPE_NODECHANGE_REMOVE = 1,
        HSA_EVENTTYPE_NODECHANGE_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    HSA_EVENTTYPE_DEVICESTATECHANGE_FLAGS(u32) {
        HSA_EVENTTYPE_DEVICESTATUSCHANGE_START = 0,
        HSA_EVENTTYPE_DEVICESTATUSCHANGE_STOP = 1,
        HSA_EVENTTYPE_DEVICESTATUSCHANGE_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    HSA_EVENTID_MEMORYFLAGS(u32) {
        HSA_EVENTID_MEMORY_RECOVERABLE = 0,
        HSA_EVENTID_MEMORY_FATAL_PROCESS = 1,
        HSA_EVENTID_MEMORY_FATAL_VM = 2,
    }
}

c_enum! {
    HSA_EVENTID_HW_EXCEPTION_CAUSE(u32) {
        HSA_EVENTID_HW_EXCEPTION_GPU_HANG = 0,
        HSA_EVENTID_HW_EXCEPTION_ECC = 1,
    }
}

c_records! {
    struct HsaSyncVar {
        /// In C: `union { void* UserData; uint64_t UserDataPtrValue; } SyncVar`
        SyncVar: u64,
        SyncVarSize: u64,
    }

    struct HsaNodeChange {
        Flags: HSA_EVENTTYPE_NODECHANGE_FLAGS,
    }

    struct HsaDeviceStateChange {
        NodeId: u32,
        Device: HSA_DEVICE,
        Flags: HSA_EVENTTYPE_DEVICESTATECHANGE_FLAGS,
    }

    struct HsaAccessAttributeFailure {
        /// In C: `unsigned NotPresent : 1, ReadOnly : 1, NoExecute : 1, GpuAccess : 1, ECC : 1, Imprecise : 1, ErrorType : 3, Reserved : 23`
        bits: u32,
    }

    struct HsaMemoryAccessFault {
        NodeId: u32,
        VirtualAddress: u64,
        Failure: HsaAccessAttributeFailure,
        Flags: HSA_EVENTID_MEMORYFLAGS,
    }

    struct HsaHwException {
        NodeId: u32,
        ResetType: u32,
        MemoryLost: u32,
        ResetCause: HSA_EVENTID_HW_EXCEPTION_CAUSE,
    }

    struct HsaEventData {
        EventType: HSA_EVENTTYPE,
        /// In C: `union { HsaSyncVar SyncVar; HsaNodeChange NodeChangeState; HsaDeviceStateChange DeviceState; HsaMemoryAccessFault MemoryAccessFault; HsaHwException HwException; } EventData`
        EventData: [u32; 5],
        /// The event's id.
        HWData1: u64,
        /// The address of its mailbox, which a GPU writes before it interrupts.
        HWData2: u64,
        /// The value for the interrupt to carry.
        HWData3: u32,
    }

    struct HsaEvent {
        EventId: HSA_EVENTID,
        EventData: HsaEventData,
    }

    struct HsaEventDescriptor {
        EventType: HSA_EVENTTYPE,
        NodeId: u32,
        SyncVar: HsaSyncVar,
    }
}

c_enum! {
    #[doc(alias = "_HSA_SMI_EVENT")]
    HSA_EVENT_TYPE(u32) {
        HSA_SMI_EVENT_NONE = 0,
        HSA_SMI_EVENT_VMFAULT = 1,
        HSA_SMI_EVENT_THERMAL_THROTTLE = 2,
        HSA_SMI_EVENT_GPU_PRE_RESET = 3,
        HSA_SMI_EVENT_GPU_POST_RESET = 4,
        HSA_SMI_EVENT_MIGRATE_START = 5,
        HSA_SMI_EVENT_MIGRATE_END = 6,
        HSA_SMI_EVENT_PAGE_FAULT_START = 7,
        HSA_SMI_EVENT_PAGE_FAULT_END = 8,
        HSA_SMI_EVENT_QUEUE_EVICTION = 9,
        HSA_SMI_EVENT_QUEUE_RESTORE = 10,
        HSA_SMI_EVENT_UNMAP_FROM_GPU = 11,
        HSA_SMI_EVENT_INDEX_MAX = 12,
        HSA_SMI_EVENT_ALL_PROCESS = 64,
    }
}

c_enum! {
    HSA_MIGRATE_TRIGGERS(u32) {
        HSA_MIGRATE_TRIGGER_PREFETCH = 0,
        HSA_MIGRATE_TRIGGER_PAGEFAULT_GPU = 1,
        HSA_MIGRATE_TRIGGER_PAGEFAULT_CPU = 2,
        HSA_MIGRATE_TRIGGER_TTM_EVICTION = 3,
    }
}

c_enum! {
    HSA_QUEUE_EVICTION_TRIGGERS(u32) {
        HSA_QUEUE_EVICTION_TRIGGER_SVM = 0,
        HSA_QUEUE_EVICTION_TRIGGER_USERPTR = 1,
        HSA_QUEUE_EVICTION_TRIGGER_TTM = 2,
        HSA_QUEUE_EVICTION_TRIGGER_SUSPEND = 3,
        HSA_QUEUE_EVICTION_CRIU_CHECKPOINT = 4,
        HSA_QUEUE_EVICTION_CRIU_RESTORE = 5,
    }
}

c_enum! {
    HSA_SVM_UNMAP_TRIGGERS(u32) {
        HSA_SVM_UNMAP_TRIGGER_MMU_NOTIFY = 0,
        HSA_SVM_UNMAP_TRIGGER_MMU_NOTIFY_MIGRATE = 1,
        HSA_SVM_UNMAP_TRIGGER_UNMAP_FROM_CPU = 2,
    }
}
