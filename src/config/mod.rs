//! Every environment variable, declared once. `docs/environment.md` is generated from this table.

mod lists;
mod values;

pub use lists::{check_clients_masks, cu_masks, visible_gpus};
pub use values::{CorePattern, GfxOverride, ThreadPriority};
use values::{FileName, GuardPages, Names, NotZero, PowerOfTwo, Size, Text, Value};

use crate::thunk::Settings;

pub const OVERRIDE_FOR_NODE: &str = "HSA_OVERRIDE_GFX_VERSION_";

macro_rules! variables {
    ($($(#[doc = $help:literal])+ $name:literal $field:ident: $type:ty = $default:expr, $shown:literal;)*) => {
        #[derive(Clone, Debug)]
        pub struct Config {
            $($(#[doc = $help])+ pub $field: $type,)*
            pub node_overrides: Vec<(u32, GfxOverride)>,
            /// Why start-up must fail.
            pub refusal: Option<String>,
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $default,)* node_overrides: Vec::new(), refusal: None }
            }
        }

        impl Config {
            pub fn set(&mut self, name: &str, text: &str) {
                match name {
                    $($name => values::assign(&mut self.$field, name, text, &mut self.refusal),)*
                    _ => self.set_by_pattern(name, text),
                }
            }
        }

        /// The name, accepted values, default and meaning of each variable.
        pub const REFERENCE: &[[&str; 4]] = &[$([$name, <$type as Value>::ACCEPTS, $shown, concat!($($help),+)],)*];
    };
}

variables! {
    /// Selects and orders GPUs, by index or by a prefix of their UUID. Set but empty hides them all.
    "ROCR_VISIBLE_DEVICES" visible_devices: Option<Text> = None, "all GPUs";
    /// Restricts the CUs of every queue on the listed GPUs.
    "HSA_CU_MASK" cu_mask: Option<Text> = None, "all CUs";
    /// Leaves `HSA_CU_MASK` unapplied until a client sets a queue's mask.
    "HSA_CU_MASK_SKIP_INIT" cu_mask_skip_init: bool = false, "0";
    /// Reports no cooperative CUs on a GPU with a CU mask, and 8 to 15 fewer on gfx90a.
    "HSA_COOP_CU_COUNT" cooperative_cu_count: bool = false, "0";
    /// The reported number of queues, at most 128, and a factor of the scratch pool's size.
    "HSA_MAX_QUEUES" max_queues: u32 = 0, "128";
    /// Puts the packets of new queues in VRAM. It needs a large BAR.
    "HSA_ALLOCATE_QUEUE_DEV_MEM" ring_in_vram: bool = false, "0";
    /// The most hardware queues that a GPU's counted queues of one priority share. HIP reads it too.
    "GPU_MAX_HW_QUEUES" counted_queues: u32 = 4, "4";
    /// The packets in each of those queues.
    "HSA_COUNTED_QUEUE_SIZE" counted_queue_packets: PowerOfTwo = PowerOfTwo(1 << 14), "16384";
    /// Asks for retryable page faults. A refusal is not an error.
    "HSA_XNACK" xnack: Option<bool> = None, "the kernel's mode";
    /// Overrides `sramecc` in the ISA name, and so which code objects load.
    "HSA_ENABLE_SRAMECC" sramecc: Option<bool> = None, "as the GPU reports";
    /// Keeps gfx906 visible on kernels too old to report its SRAM ECC.
    "HSA_IGNORE_SRAMECC_MISREPORT" ignore_sramecc_misreport: bool = false, "0";
    /// Hides the image extension.
    "HSA_DISABLE_IMAGE" disable_images: bool = false, "0";
    /// Hides the PC sampling extension.
    "HSA_DISABLE_PC_SAMPLING" disable_pc_sampling: bool = false, "0";
    /// The most that a GPU can record of PC samples before the host takes them.
    "HSA_PCS_MAX_DEVICE_BUFFER_SIZE" most_sample_bytes: u64 = 256 << 20, "268435456";
    /// Prints the descriptor of each new image on standard output.
    "HSA_IMAGE_PRINT_SRD" print_image_descriptors: bool = false, "0";
    /// Lets the tiles of a 3D image with one level span several slices, which can take more memory.
    "HSA_IMAGE_ENABLE_3D_SWIZZLE_DEBUG" swizzle_3d_images: bool = false, "0";
    /// Whether every descriptor that `hsa_ext_sampler_create_v2` gets has a mipmap filter.
    "ROCR_SAMPLER_V2_MIPMAP_FILTER" sampler_has_mipmap_filter: Option<bool> = None, "told from the caller";
    /// Shares memory by the handles of AMD's DKMS driver, where the kernel has them, and not by dma-buf.
    "HSA_ENABLE_IPC_MODE_LEGACY" legacy_ipc: bool = false, "0";
    /// Presents every GPU as another of its generation. `HSA_OVERRIDE_GFX_VERSION_N` does so for
    /// topology node N alone, counting CPUs.
    "HSA_OVERRIDE_GFX_VERSION" gfx_override: GfxOverride = GfxOverride(None), "the real version";
    /// Bytes per thread that size the scratch address pool.
    "HSA_SCRATCH_MEM" scratch_per_thread: u32 = 0, "2048";
    /// Bytes reserved for scratch at a GPU's first queue. Without async reclaim, larger scratch is
    /// given back after each dispatch.
    "HSA_SCRATCH_SINGLE_LIMIT" scratch_limit: Size = Size(140 << 20), "146800640";
    /// With async reclaim, larger scratch is given back after each dispatch.
    "HSA_SCRATCH_SINGLE_LIMIT_ASYNC" async_scratch_limit: Size = Size(0), "3 GiB per XCC";
    /// Takes scratch back from idle queues, where the firmware can do so.
    "HSA_ENABLE_SCRATCH_ASYNC_RECLAIM" async_scratch_reclaim: bool = true, "1";
    /// Keeps all scratch with its queue, and never lowers occupancy.
    "HSA_NO_SCRATCH_RECLAIM" no_scratch_reclaim: bool = false, "0";
    /// Fails a dispatch whose scratch does not fit, instead of lowering occupancy.
    "HSA_NO_SCRATCH_THREAD_LIMITER" no_scratch_limiter: bool = false, "0";
    /// Says where each new queue's private aperture is, and refuses the queue if it has none.
    "HSA_CHECK_FLAT_SCRATCH" check_flat_scratch: bool = false, "0";
    /// Only says that it is ignored, as AMD's runtime also ignores it.
    "HSA_ENABLE_SCRATCH_ALT" alternate_scratch: bool = false, "0";
    /// Copies with the SDMA engines, rather than with kernels.
    "HSA_ENABLE_SDMA" sdma: Option<bool> = None, "1, except on gfx1013";
    /// Copies between GPUs with the SDMA engines.
    "HSA_ENABLE_PEER_SDMA" peer_sdma: bool = true, "1";
    /// Splits a copy over xGMI across engines.
    "HSA_ENABLE_SDMA_GANG" sdma_gang: bool = true, "1";
    /// Copies over xGMI on the engine that the link recommends.
    "HSA_ENABLE_SDMA_RECOMMENDED_ENG" recommended_engines: bool = true, "1";
    /// Lets a copy packet carry as much as the engine can, up to 1 GiB.
    "HSA_ENABLE_SDMA_COPY_SIZE_OVERRIDE" large_copy_packets: bool = true, "1";
    /// Flushes the host data path before each SDMA copy.
    "HSA_ENABLE_SDMA_HDP_FLUSH" sdma_hdp_flush: bool = true, "1";
    /// Waits for an engine to drain before giving it more.
    "HSA_SDMA_WAIT_IDLE" sdma_wait_idle: bool = false, "0";
    /// Gives each destination of a batch's broadcast a packet of its own, rather than one to two.
    "HSA_SDMA_LINEAR_B2B" single_copies: Option<bool> = None, "1 from 16 KiB";
    /// Smaller copies within one GPU use SDMA, and others a kernel.
    "HSA_FORCE_SDMA_SIZE" force_sdma_size: u64 = 1 << 20, "1048576";
    /// Swaps the two agents of an async copy. The data still goes the same way.
    "HSA_REV_COPY_DIR" reverse_copy_agents: bool = false, "0";
    /// Picks the engine for every async copy by the GPU that imported VRAM is really on.
    "HSA_DISCOVER_COPY_AGENTS" discover_copy_agents: bool = false, "0";
    /// Larger code objects are uploaded by the GPU. Where the CPU sees VRAM, it uploads smaller ones, and the host keeps no copy of larger code.
    "HSA_CO_DMACOPY_SIZE" code_dma_size: u64 = 1 << 20, "1048576";
    /// Gives each allocation a kernel object of its own, and turns off every cache of memory.
    "HSA_DISABLE_FRAGMENT_ALLOCATOR" disable_caches: bool = false, "0";
    /// Lists the fine-grained VRAM pool on GPUs outside an xGMI hive.
    "HSA_FORCE_FINE_GRAIN_PCIE" fine_grain_pcie: bool = false, "0";
    /// Lets GPUs interrupt waiting threads. Otherwise they poll, less often as they wait longer.
    "HSA_ENABLE_INTERRUPT" interrupts: bool = true, "1";
    /// Dozes with MWAITX instead of spinning, in a wait on one signal.
    "HSA_ENABLE_MWAITX" mwaitx: bool = false, "0";
    /// Has the handler thread poll every signal that has a handler, and so trust no interrupt.
    "HSA_WAIT_ANY_DEBUG" poll_handlers: bool = false, "0";
    /// Aborts the process when a signal wait lasts more than this many seconds.
    "HSA_SIGNAL_WAIT_ABORT_TIMEOUT" wait_abort_seconds: u32 = 0, "0 (never)";
    /// The SCHED_FIFO priority of the thread that runs signal handlers.
    "HSA_ASYNCEVENTS_THREAD_PRIORITY" handler_priority: Option<ThreadPriority> = None, "unchanged";
    /// Lets the runtime's threads use every CPU, whatever their creator may use.
    "HSA_OVERRIDE_CPU_AFFINITY_DEBUG" override_cpu_affinity: bool = true, "1";
    /// Has the hardware set up the trap registers that debuggers read.
    "HSA_ENABLE_DEBUG" save_ttmps: bool = false, "0";
    /// Describes a GPU memory fault, whether or not a handler takes it.
    "HSA_ENABLE_VM_FAULT_MESSAGE" vm_fault_message: bool = true, "1";
    /// Describes the error of a queue with no callback, and aborts. 0 suppresses both.
    "HSA_ENABLE_QUEUE_FAULT_MESSAGE" queue_fault_message: bool = true, "1";
    /// Writes no [GPU core dump](debugging.md), whatever `ulimit -c` allows.
    "HSA_DISABLE_COREDUMP_ON_EXCEPTION" disable_core_dump: bool = false, "0";
    /// Leaves the program's buffers out of a GPU core dump, which keeps code, scratch and queues.
    "HSA_ENABLE_LIGHTWEIGHT_COREDUMP" light_core_dump: bool = false, "0";
    /// Where a GPU core dump goes.
    "HSA_COREDUMP_PATTERN" core_dump_pattern: Option<CorePattern> = None, "the kernel's pattern, and `.gpu`";
    /// Says when a GPU core dump starts and ends, and where it goes.
    "HSA_COREDUMP_SHOW_PROGRESS" core_dump_progress: bool = false, "0";
    /// Appends the migrations, page faults and evictions of shared virtual memory to a file.
    "HSA_SVM_PROFILE" svm_profile: Option<FileName> = None, "none";
    /// Looks for the file behind a code object in memory among all mappings, not only libraries.
    "HSA_LOADER_ENABLE_MMAP_URI" uri_from_mappings: bool = false, "0";
    /// Prints each code object as it is loaded. The loader's errors are always printed.
    "LOADER_ENABLE_LOGGING" log_loads: NotZero = NotZero(false), "0";
    /// Takes a code object's symbols from `.dynsym` even if it has a `.symtab`.
    "LOADER_USE_DYNSYM" use_dynsym: NotZero = NotZero(false), "0";
    /// Loader options, after the caller's: see below.
    "LOADER_OPTIONS_APPEND" loader_options: Option<Text> = None, "none";
    /// Tools to load, in order. Spaces separate them; double quotes and backslashes protect a space.
    "HSA_TOOLS_LIB" tools: Names = Names(Vec::new()), "none";
    /// Says why a tool could not be loaded.
    "HSA_TOOLS_REPORT_LOAD_FAILURE" report_tool_failures: bool = true, "1";
    /// Only says that it is not needed: tools always stay loaded after `hsa_shut_down`.
    "HSA_RUNNING_UNDER_VALGRIND" under_valgrind: bool = false, "0";
    /// Keeps the dispatch tables from rocprofiler-register.
    "HSA_TOOLS_DISABLE_REGISTER" disable_profiler_register: bool = false, "0";
    /// Says why rocprofiler-register did not take the tables.
    "HSA_TOOLS_REPORT_REGISTER_FAILURE" report_register_failures: bool = false, "0";
    /// Loads other tools even when rocprofiler-register has taken the tables.
    "HSA_TOOLS_ROCPROFILER_V1_TOOLS" tools_beside_profiler: bool = false, "0";
    /// What is logged: 3 errors, 4 warnings, 6 information, 7 each ioctl and each failed call.
    "HSAKMT_DEBUG_LEVEL" log_level: u32 = 4, "4";
    /// Uses the kernel's shared virtual memory for locked memory and context-save areas.
    "HSA_USE_SVM" use_svm: bool = true, "1";
    /// Gives requests for VRAM system memory.
    "HSA_ZFB" zero_framebuffer: u32 = 0, "0";
    /// Takes an APU's device memory from `/dev/udmabuf` where it can, so that memory cgroups count it.
    /// Such memory cannot be shared with other processes.
    "HSA_USE_UDMABUF" use_udmabuf: u32 = 0, "0";
    /// Reserves the addresses below 1 TiB at start-up, and places buffers there.
    "HSA_RESERVE_SVM" reserve_addresses: NotZero = NotZero(false), "0";
    /// Makes all memory coherent and uncached.
    "HSA_DISABLE_CACHE" disable_gpu_cache: NotZero = NotZero(false), "0";
    /// Takes host memory from the process's own pages. Otherwise the driver allocates it.
    "HSA_USERPTR_FOR_PAGED_MEM" userptr_for_paged_memory: bool = true, "1";
    /// Touches memory as it is locked, so that a bad pointer faults at once.
    "HSA_CHECK_USERPTR" check_userptr: NotZero = NotZero(false), "0";
    /// Unmapped pages on each side of a kernel memory object.
    "HSA_SVM_GUARD_PAGES" guard_pages: GuardPages = GuardPages(1), "1";
    /// Aligns addresses to their size, up to a page shifted left by this. From 256 MiB, a pool's buffer is aligned to a GiB.
    "HSA_MAX_VA_ALIGN" max_alignment_order: u32 = 9, "9";
    /// Asks for high-precision matrix arithmetic on gfx950.
    "HSA_HIGH_PRECISION_MODE" high_precision_mfma: NotZero = NotZero(false), "0";
}

/// The variable that an unknown name was meant to be. Other software has `HSA_` names of its own,
/// so it must be very close, and not be set as well.
fn misspelling_of(name: &str) -> Option<[&'static str; 4]> {
    let upper = name.to_ascii_uppercase();
    let distance = |row: &&[&str; 4]| strsim::osa_distance(row[0], &upper);
    let similar = REFERENCE
        .iter()
        .filter(|row| row[0].len().abs_diff(name.len()) <= 2);
    let close = similar.filter(|row| distance(row) <= row[0].len() / 8 && distance(row) <= 2);
    close
        .min_by_key(distance)
        .filter(|row| std::env::var_os(row[0]).is_none())
        .copied()
}

impl Config {
    pub fn from_environment() -> Self {
        let is_ours = |name: &str| {
            let start = name.as_bytes().get(..3).unwrap_or_default();
            name == "GPU_MAX_HW_QUEUES"
                || [b"HSA", b"ROC", b"LOA"]
                    .iter()
                    .any(|prefix| start.eq_ignore_ascii_case(*prefix))
        };
        let mut config = Self::default();
        for (name, text) in std::env::vars_os() {
            if let Some(name) = name.to_str().filter(|name| is_ours(name)) {
                config.set(name, &text.to_string_lossy());
            }
        }
        if config.alternate_scratch {
            log::warn!("HSA_ENABLE_SCRATCH_ALT is ignored: each queue has one scratch area");
        }
        if config.under_valgrind {
            log::warn!("HSA_RUNNING_UNDER_VALGRIND is not needed: tools always stay loaded");
        }
        if config.mwaitx && !crate::thunk::cpu::has_mwaitx() {
            log::warn!("HSA_ENABLE_MWAITX is ignored: this CPU has no MWAITX");
            config.mwaitx = false;
        }
        config
    }

    fn set_by_pattern(&mut self, name: &str, text: &str) {
        if let Some(node) = name
            .strip_prefix(OVERRIDE_FOR_NODE)
            .and_then(|node| node.parse().ok())
        {
            let mut version = GfxOverride(None);
            values::assign(&mut version, name, text, &mut self.refusal);
            if version.0.is_some() {
                self.node_overrides.push((node, version));
            }
            return;
        }
        let other_back_end = match name {
            "HSA_ENABLE_DTIF" | "HSA_ENABLE_DXG_DETECTION" => {
                bool::parse(text.trim()) == Some(true)
            }
            "HSA_MODEL_TOPOLOGY" | "HSA_MODEL_LIB" | "HSA_MODEL_MEMFILE" => !text.is_empty(),
            _ => false,
        };
        if other_back_end {
            log::warn!("{name} is ignored: this runtime drives GPUs through /dev/kfd only");
        } else if let Some([meant, accepts, ..]) = misspelling_of(name) {
            log::warn!(
                "{name}={text:?} is ignored: the variable is {meant}, and it takes {accepts}"
            );
        }
    }

    pub fn queues_max(&self) -> u32 {
        if self.max_queues == 0 {
            128
        } else {
            self.max_queues.min(128)
        }
    }

    pub fn thunk_settings(&self) -> Settings {
        Settings {
            disable_cache: self.disable_gpu_cache.0,
            userptr_for_paged_memory: self.userptr_for_paged_memory,
            check_userptr: self.check_userptr.0,
            use_svm: self.use_svm,
            zero_framebuffer: self.zero_framebuffer != 0,
            use_udmabuf: self.use_udmabuf != 0,
            reserve_addresses: self.reserve_addresses.0,
            high_precision_mfma: self.high_precision_mfma.0,
            guard_pages: self.guard_pages.0,
            max_alignment_order: self.max_alignment_order,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Version;

    fn config(name: &str, text: &str) -> Config {
        let mut config = Config::default();
        config.set(name, text);
        config
    }

    #[test]
    fn values_as_people_type_them_mean_the_same() {
        for text in ["0", " 0 ", "\"0\"", "'0'\r\n", "OFF", "False", "no"] {
            assert_eq!(
                config("HSA_ENABLE_SDMA", text).sdma,
                Some(false),
                "{text:?}"
            );
        }
        for text in ["10.3.0", " 10.3.0\r", "\"10.3.0\"", "gfx1030", "GFX1030"] {
            assert_eq!(
                config("HSA_OVERRIDE_GFX_VERSION", text).gfx_override.0,
                Some(Version(10, 3, 0))
            );
        }
        assert_eq!(
            config("HSA_OVERRIDE_GFX_VERSION_2", "9.0.10").node_overrides[0].0,
            2
        );
    }

    #[test]
    fn quotes_and_backslashes_keep_a_tools_name_whole() {
        let names = config("HSA_TOOLS_LIB", r#""a b.so"  it's.so c\ d\".so "e""#)
            .tools
            .0;
        assert_eq!(names, ["a b.so", "it's.so", "c d\".so", "e"]);
    }

    #[test]
    fn an_empty_or_bad_value_leaves_the_default() {
        for text in ["", "2", "maybe"] {
            assert!(config("HSA_ENABLE_INTERRUPT", text).interrupts);
        }
        for text in ["", "11.0", "9.0.a", "64.0.0", "junk", "0.0.0"] {
            assert_eq!(
                config("HSA_OVERRIDE_GFX_VERSION", text).gfx_override.0,
                None,
                "{text:?}"
            );
        }
        assert_eq!(
            config("HSA_SCRATCH_SINGLE_LIMIT", "4G").scratch_limit.0,
            140 << 20
        );
    }

    #[test]
    fn an_empty_value_keeps_the_meaning_that_it_has_always_had() {
        assert_eq!(config("HSA_SCRATCH_SINGLE_LIMIT", "").scratch_limit.0, 0);
        assert!(config("HSA_DISABLE_CACHE", "").disable_gpu_cache.0);
        assert!(config("ROCR_VISIBLE_DEVICES", "").visible_devices.is_some());
    }

    /// `UPDATE_DOCS=1 cargo test` rewrites the table.
    #[test]
    fn the_reference_page_lists_this_table() {
        const HEAD: &str = "| Name | Values | Default | Effect |\n|---|---|---|---|\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/environment.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (before, rest) = page.split_once(HEAD).unwrap();
        let after = &rest[rest.find("\n## ").unwrap()..];
        let row = |[name, accepts, default, help]: &[&str; 4]| {
            format!("| `{name}` | {accepts} | {default} |{help} |\n")
        };
        let expected = format!(
            "{before}{HEAD}{}{after}",
            REFERENCE.iter().map(row).collect::<String>()
        );
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &expected).unwrap();
        } else {
            assert_eq!(page, expected);
        }
    }
}
