//! What a processor can do, and how it must be treated. The rest of the runtime asks here, and
//! never names a generation.

use std::ops::RangeInclusive;

use super::tilings::Tilings;

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// The target whose code every processor of the family runs.
    pub generic: Option<&'static str>,
    /// Whether `HSA_OVERRIDE_GFX_VERSION` can safely present it as another of its generic target.
    pub passes_for_siblings: bool,
    pub twins: Option<Twins>,
    pub has_xnack: bool,
    pub sramecc: SramEcc,
    pub wavefront_size: u32,
    /// Its CUs come in pairs, which a mask must take or leave together.
    pub pairs_compute_units: bool,
    /// Cooperative kernels get its CUs in eights, less one eight.
    pub withholds_cooperative_units: bool,
    /// Its caches are layered, and one word of a packet says what each of them does.
    pub has_layered_caches: bool,
    /// Its L2 caches obey scopes. Each access of a copy engine names one, in place of a flush.
    pub has_scoped_caches: bool,
    pub has_extended_coherence: bool,
    /// It takes AMD's dispatch packet, whose workgroups come in clusters.
    pub has_clusters: bool,
    /// Earlier silicon needs its code rewritten, which this runtime does not do.
    pub first_revision: u32,
    /// The MES firmware schedules its queues. It reads their write index through GART.
    pub has_mes: bool,
    pub can_be_partitioned: bool,
    pub has_precise_matrix_mode: bool,
    /// The bits for IEEE mode and clamping must be zero in a descriptor of its built-in kernels.
    pub reserves_float_modes: bool,
    /// Its waves can turn off the hardware's checks for dependencies between instructions.
    pub has_expert_scheduling: bool,
    /// Its firmware can complete and poll signals in VRAM.
    pub has_vram_signals: bool,
    pub can_dump_core: bool,
    /// The ids of its shader block's performance counters.
    pub shader_counters: &'static [RangeInclusive<u64>],
    pub queues: QueueTraits,
    pub scratch: ScratchTraits,
    pub sdma: SdmaTraits,
    pub images: ImageTraits,
    pub code: &'static BuiltInCode,
}

/// Debian's build of stock runs one processor's code on its near twins, and Debian's libraries come
/// with code for only one of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twins {
    /// It runs the code of the group's lenders, and they run its.
    Lender(&'static str),
    /// It runs the code of the group's lenders.
    Borrower(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SramEcc {
    Absent,
    Reported,
    /// Kernels before interface 1.4 misreport it, and it is always on.
    OnIfMisreported,
    /// Those kernels misreport it, and it may be on or off.
    UnknownIfMisreported,
}

/// What the kernel expects a compute queue to come with.
#[derive(Clone, Copy, Debug)]
pub struct QueueTraits {
    pub aql_needs_end_of_pipe: bool,
    /// The size of a CU's vector registers, and any other that some kernel assumes.
    pub vector_register_bytes: &'static [u32],
    pub scalar_register_bytes: u32,
    pub hardware_register_bytes: u32,
    pub waves_per_unit: u64,
    pub most_waves_per_engine: Option<u64>,
    pub control_stack_per_wave: u64,
    pub largest_control_stack: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct ScratchTraits {
    /// A wave's scratch is a multiple of this.
    pub granule: u64,
    /// The most that the register's field for a wave's scratch can express.
    pub most_wave_bytes: u64,
    /// Its register counts the waves of one shader engine, not those of an XCC.
    pub counts_waves_per_engine: bool,
    /// It deals small workgroups to an engine several at a time.
    pub batches_small_groups: bool,
    /// Bits of words 1 and 3 of the buffer descriptor.
    pub swizzle: u32,
    pub format: u32,
    /// The first firmware that can be asked to stop using a queue's scratch.
    pub async_reclaim_since: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct SdmaTraits {
    pub on_by_default: bool,
    pub most_bytes_per_copy: usize,
    /// What the kernel trusts it with in its own wipes.
    pub most_bytes_per_fill: usize,
    /// It mishandles a shorter submission.
    pub least_words: usize,
    pub can_flush_host_path: bool,
    /// Otherwise a poll can pass before its signal is zero.
    pub polls_reliably: bool,
    /// Whether a packet can have two destinations.
    pub can_broadcast: bool,
    pub can_swap: bool,
    pub engines: EngineRoles,
    pub rect: RectFields,
}

/// How a GPU's first two engines share the copies to and from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineRoles {
    /// The kernel chooses.
    Alike,
    /// Each direction has one to itself.
    Separate,
    /// The first is safe only for what comes from the host.
    FirstIsInbound,
    /// The second is the faster inbound, and each link recommends an engine.
    Recommended,
}

/// The widths of the fields of a rectangular copy, in bits.
#[derive(Clone, Copy, Debug)]
pub struct RectFields {
    pub pitch: u32,
    pub slice: u32,
    pub width: u32,
    pub depth: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct ImageTraits {
    pub are_supported: bool,
    pub formats: FormatCodes,
    /// The bits of word 1 of an image's descriptor, and of word 3 of a buffer's, that hold the format.
    pub format_mask: u32,
    pub buffer_format_mask: u32,
    pub has_resource_level: bool,
    /// Whether a descriptor can state the pitch of an image with one slice, and of one with more.
    pub states_pitch: [bool; 2],
    /// What the hardware rounds a row up to when it cannot be told.
    pub implied_row_alignment: usize,
    pub has_compression_address: bool,
    pub max_lod_shift: u32,
    pub tilings: &'static Tilings,
    /// The first and last levels that a descriptor shows, and the last that is in memory.
    pub shown_levels: [Field; 2],
    pub last_stored_level: Field,
}

/// Bits of an image's descriptor: the index of their word, and their mask.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub usize, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatCodes {
    /// One field for the channels and one for the kind of number, in a descriptor of its own layout.
    Split,
    /// One code, from a list of over 128.
    Long,
    /// One code, from a shorter list.
    Short,
}

/// What the runtime itself runs on a processor. The sources are in `code/`.
#[derive(Debug)]
pub struct BuiltInCode {
    /// A code object.
    pub copy_kernels: &'static [u8],
    pub trap_handler: &'static [u8],
    /// The handler that also records PC samples. The addresses of its rings go right after it.
    pub sampling_handler: Option<&'static [u8]>,
}

impl Field {
    pub fn get(self, words: &[u32]) -> u32 {
        (words[self.0] & self.1) >> self.1.trailing_zeros()
    }

    pub fn set(self, words: &mut [u32], value: u32) {
        words[self.0] = words[self.0] & !self.1 | value << self.1.trailing_zeros() & self.1;
    }
}

impl ImageTraits {
    pub fn has_split_formats(&self) -> bool {
        self.formats == FormatCodes::Split
    }
}
