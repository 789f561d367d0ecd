//! Loading tools, and what they can patch and hear.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::support::*;

static STORES: AtomicUsize = AtomicUsize::new(0);
static ORIGINAL_STORE: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" fn counted_store(signal: hsa_signal_t, value: i64) {
    STORES.fetch_add(1, SeqCst);
    std::mem::transmute::<usize, unsafe extern "C" fn(hsa_signal_t, i64)>(
        ORIGINAL_STORE.load(SeqCst),
    )(signal, value + 100)
}

fn patch_store() -> bool {
    // SAFETY: the replacement has the slot's type.
    let original = unsafe {
        std::mem::replace(
            &mut (*tables().core_).hsa_signal_store_screlease,
            counted_store as _,
        )
    };
    ORIGINAL_STORE.store(original as usize, SeqCst);
    true
}

extern "C" fn marked() -> hsa_status_t {
    hsa_status_t(0x7777)
}

static SCRATCH_EVENTS: Mutex<Vec<(hsa_amd_tool_event_kind_t, u64, u64, usize)>> =
    Mutex::new(Vec::new());

/// Records the kind, the queue's id, and for an allocation's end the packet and the size.
unsafe extern "C" fn record_scratch(event: hsa_amd_tool_event_t) -> hsa_status_t {
    let hsa_amd_event_scratch_free_start_t { kind, queue, .. } = *event.scratch_free_start;
    let ended = (kind == HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_END).then(|| *event.scratch_alloc_end);
    let (packet, size) = ended.map_or((0, 0), |it| (it.dispatch_id, it.size));
    SCRATCH_EVENTS
        .lock()
        .unwrap()
        .push((kind, (*queue).id, packet, size));
    HSA_STATUS_SUCCESS
}

unsafe fn logged_by(flags: u64, work: impl FnOnce()) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let stream = libc::fdopen(
        libc::dup(std::os::fd::AsRawFd::as_raw_fd(&file)),
        c"w".as_ptr(),
    );
    hsa_amd_enable_logging(flags.to_le_bytes().as_mut_ptr(), stream.cast()).check();
    work();
    hsa_amd_enable_logging([0; 8].as_mut_ptr(), null_mut()).check();
    libc::fclose(stream);
    std::fs::read_to_string(file.path()).unwrap()
}

const NO_REGISTER: &str = "is built without rocprofiler-register in Debian";

cases!(
    fn start_in_order_and_stop_in_reverse() {
        let (first, second) = (
            Shim::new(NAMED_TOOL, "first one", || true),
            Shim::new(NAMED_TOOL, "second", || true),
        );
        let _resident = [Shim::resident("late", 9), Shim::resident("early", 2)];
        let [first, second] = [&first, &second].map(|it| it.path.display());
        std::env::set_var("HSA_TOOLS_LIB", format!("{second} \"{first}\""));
        for _ in 0..2 {
            let (system, again) = (System::start(), System::start());
            assert_eq!(
                shim_calls()
                    .iter()
                    .map(|it| it.split(" 3 ").next().unwrap())
                    .collect::<Vec<_>>(),
                ["load second", "load first one", "load early", "load late"]
            );
            drop((system, again));
            assert_eq!(
                shim_calls(),
                [
                    "unload late",
                    "unload early",
                    "unload first one",
                    "unload second"
                ]
            );
        }
    }

    #[env("HSA_TOOLS_REPORT_LOAD_FAILURE", "1")]
    #[prints(|text| text.contains("\"absent.so\" failed to load"))]
    fn later_tools_learn_which_failed() {
        let (refusing, last) = (
            Shim::new(NAMED_TOOL, "refusing", || false),
            Shim::new(NAMED_TOOL, "last", || true),
        );
        std::env::set_var(
            "HSA_TOOLS_LIB",
            format!(
                "absent.so {} {1} {1}",
                refusing.path.display(),
                last.path.display()
            ),
        );
        drop(System::start());
        assert_eq!(
            shim_calls(),
            [
                "load refusing 3 [absent.so]",
                "load last 3 [absent.so,refusing]",
                "unload last"
            ]
        );
    }

    #[env("HSA_TOOLS_LIB", "absent.so")]
    #[env("HSA_TOOLS_REPORT_LOAD_FAILURE", "0")]
    #[prints(|text| !text.contains("failed to load"))]
    fn failures_can_be_silenced() {
        System::start();
    }

    fn a_tool_may_use_the_runtime_as_it_loads() {
        start_with_tool(|| Signal::new(4).load() == 4 && !agents().is_empty());
        assert_eq!(shim_calls(), ["load tool 3 []", "unload tool"]);
    }

    fn tables_have_their_versions_and_no_empty_slots() {
        let (_system, root) = (start_with_tool(|| true), tables());
        let version = |it: ApiTableVersion| [it.major_id, it.minor_id, it.step_id];
        assert_eq!(version(root.version), [3, 64, 1]);
        assert_eq!(version((*root.core_).version), [2, 1016, 0]);
        let vendor = version((*root.amd_ext_).version);
        assert!(
            [[2, 624, 8], [2, 792, 0x17]].contains(&vendor),
            "{vendor:?}"
        );
        assert_eq!(version((*root.image_ext_).version), [2, 128, 1]);
        assert_eq!(version((*root.tools_).version), [1, 64, 0]);
        assert_eq!(version((*root.pc_sampling_ext_).version), [1, 72, 0]);
        for (table, size) in [
            (root.core_.cast::<usize>(), 1016),
            (root.amd_ext_.cast(), vendor[1] as usize),
        ] {
            assert!(!std::slice::from_raw_parts(table, size / 8)[2..].contains(&0));
        }
    }

    #[newer]
    fn newer_functions_go_through_their_slots() {
        let (system, vendor) = (start_with_tool(|| true), tables().amd_ext_);
        assert_eq!(
            (*vendor).version.step_id,
            HSA_AMD_EXT_API_TABLE_STEP_VERSION
        );
        // AMD's profiler numbers them from 1, after the version.
        for number in [80, 87, 95] {
            *vendor.cast::<usize>().add(1 + number) = marked as *const () as usize;
        }
        hsa_amd_agent_preload(system.gpu, 0).is(marked());
        hsa_amd_queue_create(system.gpu, null_mut(), 0).is(marked());
        hsa_amd_enable_high_precision_timestamps().is(marked());
    }

    fn a_patch_catches_every_spelling_until_shutdown() {
        let system = start_with_tool(patch_store);
        let signal = Signal::new(0);
        for (store, value, expected) in [
            (hsa_signal_store_screlease as unsafe fn(_, _), 1, 101),
            (hsa_signal_store_release, 2, 102),
            (hsa_signal_store_relaxed, 3, 3),
        ] {
            store(*signal, value);
            assert_eq!(signal.load(), expected);
        }
        drop((signal, system));
        let (_system, signal) = (System::start(), Signal::new(0));
        signal.store(4);
        assert_eq!((signal.load(), STORES.load(SeqCst)), (4, 2));
    }

    fn tables_can_be_patched_at_any_time() {
        let (system, root) = (start_with_tool(|| true), tables());
        (*root.amd_ext_).hsa_amd_spm_release = marked as _;
        (*root.image_ext_).hsa_ext_image_destroy = marked as _;
        (*root.finalizer_ext_).hsa_ext_program_destroy = marked as _;

        hsa_amd_spm_release(system.gpu).is(marked());
        hsa_ext_image_destroy(system.gpu, Default::default()).is(marked());
        hsa_ext_program_destroy(Default::default()).is(marked());
    }

    #[machine("--gpu gfx90a")]
    fn scratch_is_reported() {
        let (system, events) = (start_with_tool(|| true), &mut *tables().tools_);
        events.hsa_amd_tool_scratch_event_alloc_start_fn = Some(record_scratch);
        events.hsa_amd_tool_scratch_event_alloc_end_fn = Some(record_scratch);
        events.hsa_amd_tool_scratch_event_free_end_fn = Some(record_scratch);
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        assert_computes(&system, &queue, &program);
        assert_scratch_works(&system, &queue, program.kernel("scratch_256"), 64, 64);
        let id = queue.fields().id;
        drop(queue);
        let seen = SCRATCH_EVENTS.lock().unwrap().clone();
        assert_eq!(seen[0], (HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_START, id, 0, 0));
        // Each CU has 32 waves, each with 17 KiB.
        let units: u32 = system.gpu.info(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
        assert!(
            seen.contains(&(
                HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_END,
                id,
                1,
                units as usize * 32 * 17 * KIB
            )),
            "{seen:?}"
        );
        assert_eq!(
            seen.last(),
            Some(&(HSA_AMD_TOOL_EVENT_SCRATCH_FREE_END, id, 0, 0))
        );
    }

    fn the_runtimes_own_queues_are_reported() {
        unsafe extern "C" fn record(
            queue: *const hsa_queue_t,
            agent: hsa_agent_t,
            list: *mut c_void,
        ) {
            push(((*queue).size, agent), list);
        }
        let (system, mut seen) = (start_with_tool(|| true), Vec::<(u32, hsa_agent_t)>::new());
        hsa_amd_runtime_queue_create_register(Some(record), (&raw mut seen).cast()).check();
        hsa_amd_runtime_queue_create_register(Some(record), null_mut()).is(HSA_STATUS_ERROR);
        let _queue = Queue::with(system.gpu, 1 << 15, HSA_QUEUE_TYPE_MULTI);
        assert_round_trip(&system, 1, 2 * MIB);
        assert!(!seen.is_empty() && seen.iter().all(|it| it.0 != 1 << 15 && it.1 == system.gpu));
    }

    fn the_runtimes_own_packets_can_be_logged() {
        let system = System::start();
        let vram = system.vram(4 * MIB);
        let fill = || hsa_amd_memory_fill(vram.address, 1, MIB).check();
        assert!(logged_by(1 << HSA_AMD_LOG_FLAG_AQL.0, fill).contains("HWq=0x"));
        assert_eq!(logged_by(0, fill), "");
    }

    fn aqlprofile_is_offered_when_installed() {
        let _library = Shim::new(AQL_PROFILE, "aqlprofile", || true);
        let (_system, extension) = (System::start(), HSA_EXTENSION_AMD_AQLPROFILE);
        assert!(has_extension(extension));
        let table: hsa_ven_amd_aqlprofile_1_00_pfn_t =
            info(|it| hsa_system_get_extension_table(extension.0 as u16, 1, 0, it));
        assert_eq!(
            std::mem::transmute::<*const c_void, extern "C" fn() -> u32>(
                table.hsa_ven_amd_aqlprofile_version_minor
            )(),
            77
        );
        assert!(table.hsa_ven_amd_aqlprofile_start.is_null());
    }

    #[env("ROCP_TOOL_LIBRARIES", "any")]
    #[stock_fails(NO_REGISTER)]
    fn rocprofiler_takes_the_place_of_other_tools() {
        let _register = Shim::new(PROFILER_REGISTER, "register", patch_store);
        let started = |name, value| {
            std::env::set_var(name, value);
            let _system = start_with_tool(|| true);
            shim_calls()
                .into_iter()
                .filter(|call| call.starts_with("load"))
                .collect::<Vec<_>>()
        };
        let (profiler, tool) = ("load register 11800 [hsa]", "load tool 3 []");
        assert_eq!(started("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0"), [profiler]);
        assert_eq!(
            started("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1"),
            [profiler, tool]
        );
        assert_eq!(started("HSA_TOOLS_DISABLE_REGISTER", "1"), [tool]);
    }

    #[env("ROCP_TOOL_LIBRARIES", "any")]
    #[env("HSA_TOOLS_REPORT_REGISTER_FAILURE", "1")]
    #[prints(|text| text.contains("the shim declines"))]
    #[stock_fails(NO_REGISTER)]
    fn other_tools_load_when_rocprofiler_declines() {
        let _register = Shim::new(PROFILER_REGISTER, "register", || false);
        let _system = start_with_tool(|| true);
        assert_eq!(shim_calls()[1], "load tool 3 []");
    }
);
