//! Performance counters. This interface only lists them: work programs them by packets of its own.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use zerocopy::FromZeros;

use super::prelude::*;

/// The shader block, the only one that is listed.
const SQ_INDEX: u32 = 14;
const SQ_ID: HSA_UUID = HSA_UUID {
    Data1: 0xb5c3_96b6,
    Data2: 0xd310,
    Data3: 0x47e4,
    Data4: [0x86, 0xfc, 0x5c, 0xc3, 0x04, 0x3a, 0xf5, 0x08],
};
const SQ_SLOTS: u32 = 16;
const MOST_COUNTERS: usize = 512;

/// The block's first counter is the end of its header, and the others follow it.
#[repr(C)]
#[derive(FromZeros)]
struct Catalogue(HsaCounterProperties, [HsaCounter; MOST_COUNTERS - 1]);

/// By node. Clients hold pointers to them.
#[derive(Default)]
pub struct Catalogues(Mutex<BTreeMap<u32, Box<Catalogue>>>);

fn catalogue(ids: &[RangeInclusive<u64>]) -> Box<Catalogue> {
    let mut all = Box::new(Catalogue::new_zeroed());
    let Catalogue(header, rest) = &mut *all;
    (header.NumBlocks, header.NumConcurrent) = (1, SQ_SLOTS);
    let [block] = &mut header.Blocks;
    (block.BlockId, block.NumConcurrent) = (SQ_ID, SQ_SLOTS);
    for (slot, id) in block
        .Counters
        .iter_mut()
        .chain(rest)
        .zip(ids.iter().cloned().flatten())
    {
        block.NumCounters += 1;
        *slot = HsaCounter {
            Type: HSA_PROFILE_TYPE_NONPRIV_IMMEDIATE,
            CounterId: id,
            CounterSizeInBits: 64,
            CounterMask: u64::MAX,
            Flags: HsaCounterFlags::of(HsaCounterFlags::Global),
            BlockIndex: SQ_INDEX,
        };
    }
    all
}

/// No trace can be registered, so no id is that of one.
fn unknown_trace(trace: HSATraceId) -> Done {
    Err(if trace == 0 {
        INVALID
    } else {
        HSAKMT_STATUS_INVALID_HANDLE
    })
}

thunk_entry_points!(
    /// Lists the shader block's counters on gfx9 and gfx10. The library owns the result.
    fn hsaKmtPmcGetCounterProperties(
        node: u32,
        properties: Out<*mut HsaCounterProperties>,
    ) -> Done {
        let session = session()?;
        let ids = session.node(node)?.properties.traits().shader_counters;
        ensure!(!ids.is_empty(), INVALID);
        let mut catalogues = lock(&session.counters.0);
        let found = catalogues.entry(node).or_insert_with(|| catalogue(ids));
        Ok(properties.put((&raw const **found).cast_mut().cast())?)
    }

    /// Always fails: a trace needs a privileged counter, and the kernel offers none.
    fn hsaKmtPmcRegisterTrace(
        node: u32,
        _count: u32,
        _counters: *mut HsaCounter,
        _root: *mut HsaPmcTraceRoot,
    ) -> Done {
        session()?.node(node).and(Err(INVALID))
    }

    fn hsaKmtPmcUnregisterTrace(_node: u32, trace: HSATraceId) -> Done {
        unknown_trace(trace)
    }

    fn hsaKmtPmcAcquireTraceAccess(_node: u32, trace: HSATraceId) -> Done {
        unknown_trace(trace)
    }

    fn hsaKmtPmcReleaseTraceAccess(_node: u32, trace: HSATraceId) -> Done {
        unknown_trace(trace)
    }

    fn hsaKmtPmcStartTrace(trace: HSATraceId, _buffer: *mut c_void, _size: u64) -> Done {
        unknown_trace(trace)
    }

    fn hsaKmtPmcQueryTrace(trace: HSATraceId) -> Done {
        unknown_trace(trace)
    }

    fn hsaKmtPmcStopTrace(trace: HSATraceId) -> Done {
        unknown_trace(trace)
    }
);
