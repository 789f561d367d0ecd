//! Allocations, sharing and shared virtual memory.

use super::*;

pub type HsaSharedMemoryHandle = [u32; 8];

c_enum! {
    HSA_CACHING_TYPE(u32) {
        HSA_CACHING_CACHED = 0,
        HSA_CACHING_NONCACHED = 1,
        HSA_CACHING_WRITECOMBINED = 2,
        HSA_CACHING_RESERVED = 3,
        HSA_CACHING_NUM_CACHING = 4,
        HSA_CACHING_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    HSA_PAGE_SIZE(u32) {
        HSA_PAGE_SIZE_4KB = 0,
        HSA_PAGE_SIZE_64KB = 1,
        HSA_PAGE_SIZE_2MB = 2,
        HSA_PAGE_SIZE_1GB = 3,
    }
}

c_enum! {
    HSA_POINTER_TYPE(u32) {
        HSA_POINTER_UNKNOWN = 0,
        HSA_POINTER_ALLOCATED = 1,
        HSA_POINTER_REGISTERED_USER = 2,
        HSA_POINTER_REGISTERED_GRAPHICS = 3,
        HSA_POINTER_REGISTERED_SHARED = 4,
        HSA_POINTER_RESERVED_ADDR = 5,
    }
}

c_enum! {
    HSA_SVM_FLAGS(u32) {
        HSA_SVM_FLAG_HOST_ACCESS = 0x1,
        HSA_SVM_FLAG_COHERENT = 0x2,
        HSA_SVM_FLAG_HIVE_LOCAL = 0x4,
        HSA_SVM_FLAG_GPU_RO = 0x8,
        HSA_SVM_FLAG_GPU_EXEC = 0x10,
        HSA_SVM_FLAG_GPU_READ_MOSTLY = 0x20,
        HSA_SVM_FLAG_GPU_ALWAYS_MAPPED = 0x40,
        HSA_SVM_FLAG_EXT_COHERENT = 0x80,
    }
}

c_enum! {
    HSA_SVM_ATTR_TYPE(u32) {
        HSA_SVM_ATTR_PREFERRED_LOC = 0,
        HSA_SVM_ATTR_PREFETCH_LOC = 1,
        HSA_SVM_ATTR_ACCESS = 2,
        HSA_SVM_ATTR_ACCESS_IN_PLACE = 3,
        HSA_SVM_ATTR_NO_ACCESS = 4,
        HSA_SVM_ATTR_SET_FLAGS = 5,
        HSA_SVM_ATTR_CLR_FLAGS = 6,
        HSA_SVM_ATTR_GRANULARITY = 7,
    }
}

c_enum! {
    HsaAisFlags(u32) {
        HSA_AIS_READ = 1,
        HSA_AIS_WRITE = 2,
    }
}

c_flags! {
    /// On a GPU's node `NonPaged` asks for VRAM. Elsewhere it asks for pinned host memory.
    struct HsaMemFlags(Value: u32) ui32 {
        NonPaged: 1,
        CachePolicy: 2,
        ReadOnly: 1,
        PageSize: 2,
        HostAccess: 1,
        NoSubstitute: 1,
        GDSMemory: 1,
        Scratch: 1,
        AtomicAccessFull: 1,
        AtomicAccessPartial: 1,
        ExecuteAccess: 1,
        CoarseGrain: 1,
        AQLQueueMemory: 1,
        FixedAddress: 1,
        NoNUMABind: 1,
        Uncached: 1,
        NoAddress: 1,
        OnlyAddress: 1,
        ExtendedCoherent: 1,
        GTTAccess: 1,
        Contiguous: 1,
        ExecuteBlit: 1,
        Reserved: 8,
    }
}

c_flags! {
    struct HsaMemMapFlags(Value: u32) ui32 {
        Reserved1: 1,
        CachePolicy: 2,
        ReadOnly: 1,
        PageSize: 2,
        HostAccess: 1,
        Migrate: 1,
        Probe: 1,
        Reserved: 23,
    }
}

c_flags! {
    union HSA_REGISTER_MEM_FLAGS(Value: u32) ui32 {
        requiresVAddr: 1,
    }
}

c_records! {
    /// The lists of nodes last until the memory is next mapped, unmapped or freed.
    struct HsaPointerInfo {
        Type: HSA_POINTER_TYPE,
        Node: u32,
        MemFlags: HsaMemFlags,
        CPUAddress: *mut c_void,
        GPUAddress: u64,
        SizeInBytes: u64,
        NRegisteredNodes: u32,
        NMappedNodes: u32,
        RegisteredNodes: *const u32,
        MappedNodes: *const u32,
        UserData: *mut c_void,
    }

    struct HsaGraphicsResourceInfo {
        MemoryAddress: *mut c_void,
        SizeInBytes: u64,
        Metadata: *const c_void,
        MetadataSizeInBytes: u32,
        NodeId: u32,
    }

    struct HsaMemoryRange {
        MemoryAddress: *mut c_void,
        SizeInBytes: u64,
    }

    /// A location or an accessor is given by its node.
    struct HSA_SVM_ATTRIBUTE {
        r#type: u32,
        value: u32,
    }
}
