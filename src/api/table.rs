//! The dispatch tables as they are before any tool has patched them, and the slot of each export.

use super::functions::*;
use super::prelude::*;
use crate::hooks::{Patchable, Tables, scratch_events};

/// Fills each slot of a table with the function that it is named after.
macro_rules! filled {
    ($type:ident { $($slot:ident)* } $($version:expr)?) => {
        $type { $(version: $version,)? $($slot: $slot as *const c_void),* }
    };
}

macro_rules! patchable {
    ($type:ident, $major:expr, $step:expr) => {
        Patchable::new($type!(filled ApiTableVersion::of::<$type>($major, $step)))
    };
}

pub static TABLES: Tables = Tables {
    // SAFETY: it is a table of the others.
    root: unsafe {
        Patchable::new(HsaApiTable {
            version: ApiTableVersion::of::<HsaApiTable>(
                HSA_API_TABLE_MAJOR_VERSION,
                HSA_API_TABLE_STEP_VERSION,
            ),
            core_: CORE.address(),
            amd_ext_: AMD.address(),
            finalizer_ext_: FINALIZER.address(),
            image_ext_: IMAGE.address(),
            tools_: scratch_events::TABLE.address(),
            pc_sampling_ext_: SAMPLING.address(),
        })
    },
    core: &CORE,
    amd: &AMD,
    finalizer: &FINALIZER,
    image: &IMAGE,
    sampling: &SAMPLING,
};

static CORE: Patchable<CoreApiTable> = {
    // SAFETY: it is a table, and each slot has its own function.
    unsafe {
        patchable!(
            CoreApiTable,
            HSA_CORE_API_TABLE_MAJOR_VERSION,
            HSA_CORE_API_TABLE_STEP_VERSION
        )
    }
};
static AMD: Patchable<AmdExtTable> = {
    // SAFETY: it is a table, and each slot has its own function.
    unsafe {
        patchable!(
            AmdExtTable,
            HSA_AMD_EXT_API_TABLE_MAJOR_VERSION,
            HSA_AMD_EXT_API_TABLE_STEP_VERSION
        )
    }
};
static FINALIZER: Patchable<FinalizerExtTable> = {
    // SAFETY: it is a table, and each slot has its own function.
    unsafe {
        patchable!(
            FinalizerExtTable,
            HSA_FINALIZER_API_TABLE_MAJOR_VERSION,
            HSA_FINALIZER_API_TABLE_STEP_VERSION
        )
    }
};
static IMAGE: Patchable<ImageExtTable> = {
    // SAFETY: it is a table, and each slot has its own function.
    unsafe {
        patchable!(
            ImageExtTable,
            HSA_IMAGE_API_TABLE_MAJOR_VERSION,
            HSA_IMAGE_API_TABLE_STEP_VERSION
        )
    }
};
static SAMPLING: Patchable<PcSamplingExtTable> = {
    // SAFETY: it is a table, and each slot has its own function.
    unsafe {
        patchable!(
            PcSamplingExtTable,
            HSA_PC_SAMPLING_API_TABLE_MAJOR_VERSION,
            HSA_PC_SAMPLING_API_TABLE_STEP_VERSION
        )
    }
};

/// Where an export finds its function: a table, and an index in it.
#[derive(Clone, Copy)]
pub struct Slot(usize, usize);

const SLOT_NAMES: [&[&str]; 5] = [
    CoreApiTable::SLOTS,
    AmdExtTable::SLOTS,
    FinalizerExtTable::SLOTS,
    ImageExtTable::SLOTS,
    PcSamplingExtTable::SLOTS,
];

/// The endings of an export's name and of its slot's. Deprecated names share their successors' slots.
const ENDINGS: [(&str, &str); 4] = [
    ("", ""),
    ("_acquire", "_scacquire"),
    ("_release", "_screlease"),
    ("_acq_rel", "_scacq_screl"),
];

const fn equal(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([left_rest @ .., left], [right_rest @ .., right]) => {
            *left == *right && equal(left_rest, right_rest)
        }
        _ => left.len() == right.len(),
    }
}

const fn belongs(export: &str, slot: &str, (export_ending, slot_ending): (&str, &str)) -> bool {
    if export.len() < export_ending.len()
        || export.len() + slot_ending.len() != slot.len() + export_ending.len()
    {
        return false;
    }
    let stem = export.len() - export_ending.len();
    let (export, slot) = (
        export.as_bytes().split_at(stem),
        slot.as_bytes().split_at(stem),
    );
    equal(export.1, export_ending.as_bytes())
        && equal(slot.1, slot_ending.as_bytes())
        && equal(export.0, slot.0)
}

impl Slot {
    /// Runs at compile time, where there are no iterators.
    pub const fn of(export: &str) -> Option<Self> {
        let (mut ending, mut table, mut index) = (0, 0, 0);
        while ending < ENDINGS.len() {
            if table == SLOT_NAMES.len() {
                (ending, table) = (ending + 1, 0);
            } else if index == SLOT_NAMES[table].len() {
                (table, index) = (table + 1, 0);
            } else if belongs(export, SLOT_NAMES[table][index], ENDINGS[ending]) {
                return Some(Self(table, index));
            } else {
                index += 1;
            }
        }
        None
    }

    #[inline(always)]
    pub fn get(self) -> *mut c_void {
        match self {
            Self(0, index) => CORE.slot(index),
            Self(1, index) => AMD.slot(index),
            Self(2, index) => FINALIZER.slot(index),
            Self(3, index) => IMAGE.slot(index),
            Self(_, index) => SAMPLING.slot(index),
        }
    }
}

pub fn loader() -> hsa_ven_amd_loader_1_04_pfn_t {
    hsa_ven_amd_loader_1_04_pfn_t!(filled)
}

/// Fills an extension's table with what its exports would call, so that tools see those calls too.
macro_rules! as_patched {
    ($type:ident { $($slot:ident)* }) => {
        $type { $($slot: const { Slot::of(stringify!($slot)) }.map_or($slot as _, |slot| slot.get())),* }
    };
}

pub fn images() -> hsa_ext_images_1_pfn_t {
    hsa_ext_images_1_pfn_t {
        hsa_ext_sampler_create_v2: export_that_sees_its_caller as _,
        ..hsa_ext_images_1_pfn_t!(as_patched)
    }
}

pub fn finalizer() -> hsa_ext_finalizer_1_00_pfn_t {
    hsa_ext_finalizer_1_00_pfn_t!(as_patched)
}

pub fn sampling() -> hsa_ven_amd_pc_sampling_1_00_pfn_t {
    hsa_ven_amd_pc_sampling_1_00_pfn_t!(as_patched)
}
