//! Nodes, and their memory, caches and links.

use super::*;

pub const HSA_PUBLIC_NAME_SIZE: usize = 64;
pub const HSA_CPU_SIBLINGS: usize = 256;
pub const HSA_PROCESSORID_ALL: u32 = 0xffff_ffff;

pub type HsaAMDGPUDeviceHandle = *mut c_void;

c_enum! {
    HSA_DEVICE(u32) {
        HSA_DEVICE_CPU = 0,
        HSA_DEVICE_GPU = 1,
        MAX_HSA_DEVICE = 2,
    }
}

c_enum! {
    HSA_HEAPTYPE(u32) {
        HSA_HEAPTYPE_SYSTEM = 0,
        HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC = 1,
        HSA_HEAPTYPE_FRAME_BUFFER_PRIVATE = 2,
        HSA_HEAPTYPE_GPU_GDS = 3,
        HSA_HEAPTYPE_GPU_LDS = 4,
        HSA_HEAPTYPE_GPU_SCRATCH = 5,
        HSA_HEAPTYPE_DEVICE_SVM = 6,
        HSA_HEAPTYPE_MMIO_REMAP = 7,
        HSA_HEAPTYPE_NUMHEAPTYPES = 8,
        HSA_HEAPTYPE_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    HSA_IOLINKTYPE(u32) {
        HSA_IOLINKTYPE_UNDEFINED = 0,
        HSA_IOLINKTYPE_HYPERTRANSPORT = 1,
        HSA_IOLINKTYPE_PCIEXPRESS = 2,
        HSA_IOLINKTYPE_AMBA = 3,
        HSA_IOLINKTYPE_MIPI = 4,
        HSA_IOLINK_TYPE_QPI_1_1 = 5,
        HSA_IOLINK_TYPE_RESERVED1 = 6,
        HSA_IOLINK_TYPE_RESERVED2 = 7,
        HSA_IOLINK_TYPE_RAPID_IO = 8,
        HSA_IOLINK_TYPE_INFINIBAND = 9,
        HSA_IOLINK_TYPE_RESERVED3 = 10,
        HSA_IOLINK_TYPE_XGMI = 11,
        HSA_IOLINK_TYPE_XGOP = 12,
        HSA_IOLINK_TYPE_GZ = 13,
        HSA_IOLINK_TYPE_ETHERNET_RDMA = 14,
        HSA_IOLINK_TYPE_RDMA_OTHER = 15,
        HSA_IOLINK_TYPE_OTHER = 16,
        HSA_IOLINKTYPE_NUMIOLINKTYPES = 17,
        HSA_IOLINKTYPE_SIZE = 0xffff_ffff,
    }
}

c_flags! {
    union HSA_ENGINE_ID(Value: u32) ui32 {
        uCode: 10,
        Major: 6,
        Minor: 8,
        Stepping: 8,
    }
}

c_flags! {
    union HSA_ENGINE_VERSION(Value: u32) {
        uCodeSDMA: 10,
        uCodeRes: 10,
        Reserved: 12,
    }
}

c_flags! {
    union HSA_CAPABILITY(Value: u32) ui32 {
        HotPluggable: 1,
        HSAMMUPresent: 1,
        SharedWithGraphics: 1,
        QueueSizePowerOfTwo: 1,
        QueueSize32bit: 1,
        QueueIdleEvent: 1,
        VALimit: 1,
        WatchPointsSupported: 1,
        WatchPointsTotalBits: 4,
        DoorbellType: 2,
        AQLQueueDoubleMap: 1,
        DebugTrapSupported: 1,
        WaveLaunchTrapOverrideSupported: 1,
        WaveLaunchModeSupported: 1,
        PreciseMemoryOperationsSupported: 1,
        DEPRECATED_SRAM_EDCSupport: 1,
        Mem_EDCSupport: 1,
        RASEventNotify: 1,
        ASICRevision: 4,
        SRAM_EDCSupport: 1,
        SVMAPISupported: 1,
        CoherentHostAccess: 1,
        DebugSupportedFirmware: 1,
        PreciseALUOperationsSupported: 1,
        PerQueueResetSupported: 1,
    }
}

c_flags! {
    union HSA_CAPABILITY2(Value: u32) ui32 {
        PerSDMAQueueResetSupported: 1,
        Reserved: 31,
    }
}

c_flags! {
    union HSA_DEBUG_PROPERTIES(Value: u64) {
        WatchAddrMaskLoBit: 4,
        WatchAddrMaskHiBit: 6,
        DispatchInfoAlwaysValid: 1,
        AddressWatchpointShareKind: 1,
        Reserved: 52,
    }
}

c_flags! {
    union HSA_MEMORYPROPERTY(MemoryProperty: u32) ui32 {
        HotPluggable: 1,
        NonVolatile: 1,
        Reserved: 30,
    }
}

c_flags! {
    union HsaCacheType(Value: u32) ui32 {
        Data: 1,
        Instruction: 1,
        CPU: 1,
        HSACU: 1,
        Reserved: 28,
    }
}

c_flags! {
    union HSA_LINKPROPERTY(LinkProperty: u32) ui32 {
        Override: 1,
        NonCoherent: 1,
        NoAtomics32bit: 1,
        NoAtomics64bit: 1,
        NoPeerToPeerDMA: 1,
        Reserved: 27,
    }
}

c_records! {
    struct HsaSystemProperties {
        NumNodes: u32,
        PlatformOem: u32,
        PlatformId: u32,
        PlatformRev: u32,
    }

    struct HsaNodeProperties {
        NumCPUCores: u32,
        NumFComputeCores: u32,
        NumNeuralCores: u32,
        NumMemoryBanks: u32,
        NumCaches: u32,
        NumIOLinks: u32,
        CComputeIdLo: u32,
        FComputeIdLo: u32,
        Capability: HSA_CAPABILITY,
        Capability2: HSA_CAPABILITY2,
        MaxWavesPerSIMD: u32,
        LDSSizeInKB: u32,
        GDSSizeInKB: u32,
        WaveFrontSize: u32,
        NumShaderBanks: u32,
        NumArrays: u32,
        NumCUPerArray: u32,
        NumSIMDPerCU: u32,
        MaxSlotsScratchCU: u32,
        EngineId: HSA_ENGINE_ID,
        OverrideEngineId: HSA_ENGINE_ID,
        VendorId: u16,
        DeviceId: u16,
        LocationId: u32,
        LocalMemSize: u64,
        MaxEngineClockMhzFCompute: u32,
        MaxEngineClockMhzCCompute: u32,
        DrmRenderMinor: i32,
        MarketingName: [u16; HSA_PUBLIC_NAME_SIZE],
        AMDName: [u8; HSA_PUBLIC_NAME_SIZE],
        uCodeEngineVersions: HSA_ENGINE_VERSION,
        DebugProperties: HSA_DEBUG_PROPERTIES,
        HiveID: u64,
        NumSdmaEngines: u32,
        NumSdmaXgmiEngines: u32,
        NumSdmaQueuesPerEngine: u8,
        NumCpQueues: u8,
        NumGws: u8,
        Integrated: u8,
        Domain: u32,
        UniqueID: u64,
        VGPRSizePerCU: u32,
        SGPRSizePerCU: u32,
        NumXcc: u32,
        KFDGpuID: u32,
        FamilyID: u32,
    }

    struct HsaMemoryProperties {
        HeapType: HSA_HEAPTYPE,
        /// In C: `union { uint64_t SizeInBytes; struct { uint32_t SizeInBytesLow, SizeInBytesHigh; } ui32; }`
        SizeInBytes: u64,
        Flags: HSA_MEMORYPROPERTY,
        Width: u32,
        MemoryClockMax: u32,
        VirtualBaseAddress: u64,
    }

    /// `CacheSize` is in KiB for a GPU, and in bytes for a CPU.
    #[doc(alias = "_HaCacheProperties")]
    struct HsaCacheProperties {
        ProcessorIdLow: u32,
        CacheLevel: u32,
        CacheSize: u32,
        CacheLineSize: u32,
        CacheLinesPerTag: u32,
        CacheAssociativity: u32,
        CacheLatency: u32,
        CacheType: HsaCacheType,
        SiblingMap: [u32; HSA_CPU_SIBLINGS],
    }

    struct HsaCComputeProperties {
        SiblingMap: [u32; HSA_CPU_SIBLINGS],
    }

    struct HsaIoLinkProperties {
        IoLinkType: HSA_IOLINKTYPE,
        VersionMajor: u32,
        VersionMinor: u32,
        NodeFrom: u32,
        NodeTo: u32,
        Weight: u32,
        MinimumLatency: u32,
        MaximumLatency: u32,
        MinimumBandwidth: u32,
        MaximumBandwidth: u32,
        RecTransferSize: u32,
        RecSdmaEngIdMask: u32,
        Flags: HSA_LINKPROPERTY,
    }

    struct HsaClockCounters {
        GPUClockCounter: u64,
        CPUClockCounter: u64,
        SystemClockCounter: u64,
        SystemClockFrequencyHz: u64,
    }

    struct HsaGpuTileConfig {
        TileConfig: *mut u32,
        MacroTileConfig: *mut u32,
        NumTileConfigs: u32,
        NumMacroTileConfigs: u32,
        GbAddrConfig: u32,
        NumBanks: u32,
        NumRanks: u32,
        Reserved: [u32; 7],
    }
}
