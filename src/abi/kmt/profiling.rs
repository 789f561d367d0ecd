//! Performance counters and PC sampling.

use super::*;

pub type HSATraceId = u64;
pub type HsaPcSamplingTraceId = u32;

c_enum! {
    HSA_PROFILE_TYPE(u32) {
        HSA_PROFILE_TYPE_PRIVILEGED_IMMEDIATE = 0,
        HSA_PROFILE_TYPE_PRIVILEGED_STREAMING = 1,
        HSA_PROFILE_TYPE_NONPRIV_IMMEDIATE = 2,
        HSA_PROFILE_TYPE_NONPRIV_STREAMING = 3,
        HSA_PROFILE_TYPE_NUM = 4,
        HSA_PROFILE_TYPE_SIZE = 0xffff_ffff,
    }
}

c_enum! {
    HSA_PC_SAMPLING_METHOD_KIND(u32) {
        HSA_PC_SAMPLING_METHOD_KIND_HOSTTRAP_V1 = 1,
        HSA_PC_SAMPLING_METHOD_KIND_STOCHASTIC_V1 = 2,
    }
}

c_enum! {
    #[doc(alias = "_HSA_PC_SAMPLING_UNITS")]
    HSA_PC_SAMPLING_UNIT_INTERVAL(u32) {
        HSA_PC_SAMPLING_UNIT_INTERVAL_MICROSECONDS = 0,
        HSA_PC_SAMPLING_UNIT_INTERVAL_CYCLES = 1,
        HSA_PC_SAMPLING_UNIT_INTERVAL_INSTRUCTIONS = 2,
    }
}

c_flags! {
    struct HsaCounterFlags(Value: u32) ui32 {
        Global: 1,
        Resettable: 1,
        ReadOnly: 1,
        Stream: 1,
        Reserved: 28,
    }
}

c_records! {
    struct HSA_UUID {
        Data1: u32,
        Data2: u16,
        Data3: u16,
        Data4: [u8; 8],
    }

    struct HsaCounter {
        Type: HSA_PROFILE_TYPE,
        CounterId: u64,
        CounterSizeInBits: u32,
        CounterMask: u64,
        Flags: HsaCounterFlags,
        BlockIndex: u32,
    }

    struct HsaCounterBlockProperties {
        BlockId: HSA_UUID,
        NumCounters: u32,
        NumConcurrent: u32,
        Counters: [HsaCounter; 1],
    }

    /// The blocks follow one another, each as long as its counters make it.
    struct HsaCounterProperties {
        NumBlocks: u32,
        NumConcurrent: u32,
        Blocks: [HsaCounterBlockProperties; 1],
    }

    struct HsaPmcTraceRoot {
        TraceBufferMinSizeBytes: u64,
        NumberOfPasses: u32,
        TraceId: HSATraceId,
    }

    struct HsaPcSamplingInfo {
        value: u64,
        value_min: u64,
        value_max: u64,
        flags: u64,
        method: HSA_PC_SAMPLING_METHOD_KIND,
        units: HSA_PC_SAMPLING_UNIT_INTERVAL,
    }
}
