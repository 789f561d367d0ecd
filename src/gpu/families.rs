//! The traits of each family, as what changed since the one before. A row of the table starts from these.

use super::traits::*;
use super::{Version, tilings};

macro_rules! code {
    ($copy:literal, $trap:expr $(, $sampling:literal)?) => {{
        static CODE: BuiltInCode = BuiltInCode {
            copy_kernels: include_bytes!(concat!("code/kernels.", $copy, ".hsaco")),
            trap_handler: include_bytes!(concat!("code/handler.", $trap, ".bin")),
            sampling_handler: code!(@sampling $($sampling)?),
        };
        &CODE
    }};
    (@sampling) => { None };
    (@sampling $target:literal) => { Some(include_bytes!(concat!("code/sampling.", $target, ".bin"))) };
}

pub const GFX9: Traits = Traits {
    generic: Some("gfx9-generic"),
    passes_for_siblings: true,
    twins: None,
    has_xnack: true,
    sramecc: SramEcc::Absent,
    wavefront_size: 64,
    pairs_compute_units: false,
    withholds_cooperative_units: false,
    has_layered_caches: false,
    has_scoped_caches: false,
    has_extended_coherence: true,
    has_clusters: false,
    first_revision: 0,
    has_mes: false,
    can_be_partitioned: false,
    has_precise_matrix_mode: false,
    has_expert_scheduling: false,
    has_vram_signals: false,
    reserves_float_modes: false,
    can_dump_core: true,
    shader_counters: &[1..=183, 255..=372],
    queues: QueueTraits {
        aql_needs_end_of_pipe: true,
        vector_register_bytes: &[0x40000],
        scalar_register_bytes: 0x4000,
        hardware_register_bytes: 0x1000,
        waves_per_unit: 40,
        most_waves_per_engine: Some(512),
        control_stack_per_wave: 8,
        largest_control_stack: None,
    },
    scratch: ScratchTraits {
        granule: 1024,
        most_wave_bytes: 0x1fff * 1024,
        counts_waves_per_engine: false,
        batches_small_groups: false,
        swizzle: 1 << 31,
        format: 4 << 12 | 4 << 15 | 1 << 19 | 3 << 21,
        async_reclaim_since: None,
    },
    sdma: SdmaTraits {
        on_by_default: true,
        most_bytes_per_copy: 0x3f_ffff,
        most_bytes_per_fill: 1 << 22,
        least_words: 0,
        can_flush_host_path: true,
        polls_reliably: false,
        can_broadcast: false,
        can_swap: false,
        engines: EngineRoles::Alike,
        rect: RectFields {
            pitch: 19,
            slice: 28,
            width: 14,
            depth: 11,
        },
    },
    images: ImageTraits {
        are_supported: true,
        formats: FormatCodes::Split,
        format_mask: 0x3ff << 20,
        buffer_format_mask: 0x7f << 12,
        has_resource_level: false,
        states_pitch: [true, true],
        implied_row_alignment: 256,
        has_compression_address: true,
        max_lod_shift: 12,
        tilings: &tilings::GFX9,
        shown_levels: [Field(3, 0xf << 12), Field(3, 0xf << 16)],
        last_stored_level: Field(5, 0xf << 28),
    },
    code: code!("gfx9-generic", "gfx900"),
};

pub const GFX908: Traits = Traits {
    generic: None,
    sramecc: SramEcc::OnIfMisreported,
    code: code!("gfx908", "gfx900"),
    ..GFX9.with_registers(&[0x80000])
};

pub const GFX90A: Traits = Traits {
    sramecc: SramEcc::Reported,
    withholds_cooperative_units: true,
    sdma: SdmaTraits {
        most_bytes_per_copy: 0x3fff_ffff,
        most_bytes_per_fill: 1 << 30,
        polls_reliably: true,
        can_broadcast: true,
        engines: EngineRoles::FirstIsInbound,
        ..GFX908.sdma
    },
    code: code!("gfx90a", "gfx900", "gfx90a"),
    ..GFX908
};

pub const GFX94: Traits = Traits {
    generic: Some("gfx9-4-generic"),
    // gfx950 allocates LDS unlike gfx942.
    passes_for_siblings: false,
    withholds_cooperative_units: false,
    can_be_partitioned: true,
    has_vram_signals: true,
    queues: QueueTraits {
        aql_needs_end_of_pipe: false,
        ..GFX90A.queues
    },
    scratch: ScratchTraits {
        async_reclaim_since: Some(177),
        ..GFX90A.scratch
    },
    sdma: SdmaTraits {
        most_bytes_per_copy: 0x3f_ffff,
        can_swap: true,
        engines: EngineRoles::Recommended,
        ..GFX90A.sdma
    },
    images: ImageTraits {
        are_supported: false,
        ..GFX90A.images
    },
    code: code!("gfx9-4-generic", "gfx942", "gfx942"),
    ..GFX90A
};

pub const GFX95: Traits = Traits {
    has_precise_matrix_mode: true,
    queues: GFX90A.queues,
    scratch: ScratchTraits {
        async_reclaim_since: Some(24),
        ..GFX94.scratch
    },
    ..GFX94
};

pub const GFX101: Traits = Traits {
    generic: Some("gfx10-1-generic"),
    twins: Some(Twins::Borrower("gfx101")),
    wavefront_size: 32,
    pairs_compute_units: true,
    has_layered_caches: true,
    shader_counters: &[0..=511],
    queues: QueueTraits {
        waves_per_unit: 32,
        most_waves_per_engine: None,
        control_stack_per_wave: 12,
        largest_control_stack: Some(0x7000),
        ..GFX9.queues
    },
    scratch: ScratchTraits {
        batches_small_groups: true,
        format: 0x14 << 12 | 1 << 24 | 2 << 28,
        ..GFX9.scratch
    },
    sdma: SdmaTraits {
        can_flush_host_path: false,
        polls_reliably: true,
        can_broadcast: true,
        engines: EngineRoles::Separate,
        ..GFX9.sdma
    },
    images: ImageTraits {
        formats: FormatCodes::Long,
        format_mask: 0x1ff << 20,
        has_resource_level: true,
        states_pitch: [false, false],
        tilings: &tilings::GFX10,
        last_stored_level: Field(5, 0xf << 4),
        ..GFX9.images
    },
    code: code!("gfx10-1-generic", "gfx1010"),
    ..GFX9
};

pub const GFX103: Traits = Traits {
    generic: Some("gfx10-3-generic"),
    twins: Some(Twins::Lender("gfx103")),
    has_xnack: false,
    sdma: SdmaTraits {
        most_bytes_per_copy: 0x3fff_ffff,
        most_bytes_per_fill: 1 << 30,
        can_flush_host_path: true,
        ..GFX101.sdma
    },
    images: ImageTraits {
        states_pitch: [true, false],
        ..GFX101.images
    },
    code: code!("gfx10-3-generic", "gfx1030"),
    ..GFX101
};

pub const GFX11: Traits = Traits {
    generic: Some("gfx11-generic"),
    twins: None,
    has_mes: true,
    // AMD's runtime leaves out gfx110x too. Its driver changes how queues run for a debugger.
    can_dump_core: false,
    shader_counters: &[],
    queues: QueueTraits {
        largest_control_stack: None,
        ..GFX103.queues
    },
    scratch: ScratchTraits {
        granule: 256,
        counts_waves_per_engine: true,
        swizzle: 1 << 30,
        format: 0x14 << 12 | 2 << 28,
        ..GFX103.scratch
    },
    images: ImageTraits {
        formats: FormatCodes::Short,
        format_mask: 0xff << 20,
        buffer_format_mask: 0x3f << 12,
        has_resource_level: false,
        tilings: &tilings::GFX11,
        last_stored_level: Field(1, 0xf << 16),
        ..GFX103.images
    },
    code: code!("gfx11-generic", "gfx1100"),
    ..GFX103
};

pub const GFX115: Traits = Traits {
    can_dump_core: true,
    ..GFX11
};

/// It takes gfx11's built-in code, whose instructions it encodes alike.
pub const GFX117: Traits = Traits {
    generic: Some("gfx11-7-generic"),
    reserves_float_modes: true,
    ..GFX115
};

pub const GFX12: Traits = Traits {
    generic: Some("gfx12-generic"),
    has_expert_scheduling: true,
    has_extended_coherence: false,
    can_dump_core: true,
    scratch: ScratchTraits {
        most_wave_bytes: 0x3_ffff * 256,
        ..GFX11.scratch
    },
    sdma: SdmaTraits {
        rect: RectFields {
            pitch: 16,
            slice: 32,
            width: 16,
            depth: 14,
        },
        ..GFX11.sdma
    },
    images: ImageTraits {
        format_mask: 0xff << 17,
        implied_row_alignment: 128,
        has_compression_address: false,
        max_lod_shift: 13,
        tilings: &tilings::GFX12,
        shown_levels: [Field(1, 0x1f << 25), Field(3, 0x1f << 15)],
        last_stored_level: Field(1, 0x1f << 12),
        ..GFX11.images
    },
    code: code!("gfx12-generic", "gfx1200", "gfx1200"),
    ..GFX11
};

/// Faults are always retried, so its targets have no XNACK setting.
pub const GFX125: Traits = Traits {
    generic: Some("gfx12-5-generic"),
    passes_for_siblings: false,
    pairs_compute_units: false,
    has_scoped_caches: true,
    has_extended_coherence: true,
    has_clusters: true,
    first_revision: 1,
    sdma: SdmaTraits {
        // That packet has no scopes.
        can_broadcast: false,
        ..GFX12.sdma
    },
    queues: QueueTraits {
        vector_register_bytes: &[0x80000],
        scalar_register_bytes: 0x8000,
        hardware_register_bytes: 0x8000,
        waves_per_unit: 64,
        ..GFX12.queues
    },
    images: ImageTraits {
        are_supported: false,
        ..GFX12.images
    },
    code: code!("gfx1250", "gfx1250"),
    ..GFX12
};

/// The best guess for a processor that the table lacks, which the thunk's own interface still drives.
pub fn nearest(Version(major, minor, _): Version) -> &'static Traits {
    const OLDER: Traits = Traits {
        shader_counters: &[],
        ..GFX9
    };
    match (major, minor) {
        (..9, _) => &OLDER,
        (9, ..4) => &GFX9,
        (9, 4) => &GFX94,
        (9, _) => &GFX95,
        (10, ..3) => &GFX101,
        (10, _) => &GFX103,
        (11, ..5) => &GFX11,
        (11, 5..7) => &GFX115,
        (11, _) => &GFX117,
        (12, ..5) => &GFX12,
        _ => &GFX125,
    }
}

/// The ways in which one processor departs from its family.
impl Traits {
    pub(super) const fn with_registers(mut self, bytes: &'static [u32]) -> Self {
        self.queues.vector_register_bytes = bytes;
        self
    }

    pub(super) const fn with_twins(mut self, twins: Twins) -> Self {
        self.twins = Some(twins);
        self
    }

    pub(super) const fn with_sramecc(mut self, sramecc: SramEcc) -> Self {
        self.sramecc = sramecc;
        self
    }

    pub(super) const fn with_early_sdma(mut self) -> Self {
        self.sdma.least_words = 64;
        self
    }

    pub(super) const fn without_sdma(mut self) -> Self {
        self.sdma.on_by_default = false;
        self
    }
}
