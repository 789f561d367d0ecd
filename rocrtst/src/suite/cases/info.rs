//! Info queries. They have no size argument, so a wrong width corrupts the caller.

use super::support::*;

/// The size of the type that the headers give for each attribute.
const WIDTHS: &[(&str, usize)] = &include!(concat!(env!("OUT_DIR"), "/widths.rs"));

/// Text may be shorter than its array.
fn is_text(name: &str) -> bool {
    name.ends_with("_NAME") || name.ends_with("_UUID")
}

/// The number of bytes that a query writes, if it succeeds.
fn written(query: impl Fn(*mut c_void) -> hsa_status_t) -> Option<usize> {
    let extent = |fill: u8| {
        let mut words = [u64::from_ne_bytes([fill; 8]); 64];
        (query(words.as_mut_ptr().cast()) == HSA_STATUS_SUCCESS).then(|| {
            words
                .as_bytes()
                .iter()
                .rposition(|byte| *byte != fill)
                .map_or(0, |last| last + 1)
        })
    };
    Some(extent(0x55)?.max(extent(0xaa)?))
}

/// Checks that each attribute writes its documented width, or fails if its name has a part that
/// is in `refused`.
#[track_caller]
fn assert_widths<A: Copy>(
    attributes: &[(A, &str)],
    refused: &[&str],
    query: impl Fn(A, *mut c_void) -> hsa_status_t,
) {
    let mut wrong = Vec::new();
    for &(attribute, name) in attributes {
        let Some(&(_, width)) = WIDTHS.iter().find(|it| it.0 == name) else {
            continue;
        };
        let expected = (!refused.iter().any(|part| name.contains(part))).then_some(width);
        let actual = written(|value| query(attribute, value));
        if actual != expected && !(is_text(name) && actual.is_some() && actual < expected) {
            wrong.push(format!("{name} wrote {actual:?} bytes, not {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The attributes whose names have none of these parts.
fn without<A: Copy>(attributes: &[(A, &'static str)], parts: &[&str]) -> Vec<(A, &'static str)> {
    let wanted = |it: &&(A, &str)| !parts.iter().any(|part| it.1.contains(part));
    attributes.iter().filter(wanted).copied().collect()
}

type Attributes<A> = Vec<(A, &'static str)>;

/// Those that ROCm 7.2 has, and those that it lacks.
fn by_age<A: Copy>(
    attributes: &[(A, &'static str)],
    is_newer: fn(A) -> bool,
) -> (Attributes<A>, Attributes<A>) {
    attributes.iter().partition(|it| !is_newer(it.0))
}

fn of_system() -> (Attributes<hsa_system_info_t>, Attributes<hsa_system_info_t>) {
    by_age(hsa_system_info_t::ALL, |it| it.0 > 0x208)
}

fn of_agents() -> (Attributes<hsa_agent_info_t>, Attributes<hsa_agent_info_t>) {
    by_age(&without(hsa_agent_info_t::ALL, &["HSA_EXT_"]), |it| {
        it.0 > 0xa118
    })
}

cases!(
    #[newer]
    fn newer_widths() {
        let system = System::start();
        assert_widths(&of_system().1, &[], |it, value| {
            hsa_system_get_info(it, value)
        });
        let of_gpus_alone = [
            "_SCHED_",
            "_WG_",
            "_CLUSTER_",
            "_PREFETCH_",
            "_L2_",
            "_PCIE_",
            "_ATOMICS_",
        ];
        for (agent, refused) in [(system.gpu, &[][..]), (system.cpu, &of_gpus_alone)] {
            assert_widths(&of_agents().1, refused, |it, value| {
                hsa_agent_get_info(agent, it, value)
            });
        }
    }

    fn system_widths() {
        let _system = System::start();
        assert_widths(&of_system().0, &[], |it, value| {
            hsa_system_get_info(it, value)
        });
    }

    fn gpu_widths() {
        let system = System::start();
        let attributes = of_agents().0;
        assert_widths(&attributes, &[], |it, value| {
            hsa_agent_get_info(system.gpu, it, value)
        });
    }

    fn cpu_widths() {
        let system = System::start();
        let attributes = of_agents().0;
        let refused = [
            "_MEMORY_WIDTH",
            "_MEMORY_MAX_",
            "_MEMORY_AVAIL",
            "_COOPERATIVE_",
        ];
        assert_widths(&attributes, &refused, |it, value| {
            hsa_agent_get_info(system.cpu, it, value)
        });
    }

    fn isa_widths() {
        let system = System::start();
        let isa = system.gpu.isas()[0];
        assert_widths(hsa_isa_info_t::ALL, &[], |it, value| {
            hsa_isa_get_info_alt(isa, it, value)
        });
    }

    fn pool_widths() {
        let _system = System::start();
        for pool in agents().into_iter().flat_map(hsa_agent_t::global_pools) {
            let query = |it, value| hsa_amd_memory_pool_get_info(pool, it, value);
            assert_widths(
                &without(hsa_amd_memory_pool_info_t::ALL, &["_SIGNAL_CAPABLE"]),
                &[],
                query,
            );
            for agent in agents() {
                let query = |it, value| hsa_amd_agent_memory_pool_get_info(agent, pool, it, value);
                assert_widths(hsa_amd_agent_memory_pool_info_t::ALL, &[], query);
            }
        }
    }

    fn region_widths() {
        let _system = System::start();
        for region in agents().into_iter().flat_map(hsa_agent_t::regions) {
            let query = |it, value| hsa_region_get_info(region, it, value);
            assert_widths(hsa_region_info_t::ALL, &["_PRIVATE_WORKGROUP_"], query);
        }
    }

    fn loader_widths() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        let query = |it, value| hsa_executable_get_info(program.executable, it, value);
        assert_widths(hsa_executable_info_t::ALL, &[], query);
        for (name, other_kind) in [(c"axpy.kd", "_VARIABLE_"), (c"counter", "_KERNEL_")] {
            let attributes = without(
                hsa_executable_symbol_info_t::ALL,
                &[other_kind, "_INDIRECT_"],
            );
            let query = |it, value| hsa_executable_symbol_get_info(program.symbol(name), it, value);
            assert_widths(&attributes, &[], query);
        }
        let object = loaded_objects(&program)[0];
        let query = |it, value| hsa_ven_amd_loader_loaded_code_object_get_info(object, it, value);
        assert_widths(
            hsa_ven_amd_loader_loaded_code_object_info_t::ALL,
            &["_STORAGE_FILE"],
            query,
        );
    }

    fn system_describes_itself() {
        let _system = System::start();
        assert_eq!(system_info::<u16>(HSA_SYSTEM_INFO_VERSION_MAJOR), 1);
        assert_eq!(
            HSA_ENDIANNESS_LITTLE,
            system_info(HSA_SYSTEM_INFO_ENDIANNESS)
        );
        assert_eq!(
            HSA_MACHINE_MODEL_LARGE,
            system_info(HSA_SYSTEM_INFO_MACHINE_MODEL)
        );
        let version: u16 = system_info(HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR);
        assert!((15..=HSA_AMD_INTERFACE_VERSION_MINOR).contains(&version.into()));
    }

    fn timestamp_runs_at_its_frequency() {
        let _system = System::start();
        let (outer, start) = (std::time::Instant::now(), timestamp());
        pause();
        let (elapsed, outer) = (timestamp() - start, outer.elapsed().as_millis() as u64);
        assert!(
            (ticks(45)..=ticks(outer + 5)).contains(&elapsed),
            "{elapsed} ticks in {outer} ms"
        );
    }

    fn gpu_describes_itself() {
        let System { gpu, cpu, .. } = &System::start();
        assert_eq!(agents()[0], *cpu);
        assert_eq!(gpu.text(HSA_AGENT_INFO_VENDOR_NAME), "AMD");
        assert!(gpu.text(HSA_AMD_AGENT_INFO_UUID).starts_with("GPU-"));
        assert_eq!(
            HSA_AGENT_FEATURE_KERNEL_DISPATCH,
            gpu.info(HSA_AGENT_INFO_FEATURE)
        );
        assert!([32, 64].contains(&gpu.info::<u32>(HSA_AGENT_INFO_WAVEFRONT_SIZE)));
        assert_eq!(
            gpu.info::<[u16; 3]>(HSA_AGENT_INFO_WORKGROUP_MAX_DIM),
            [1024; 3]
        );
        assert!(agents_of(HSA_DEVICE_TYPE_CPU).contains(&gpu.info(HSA_AMD_AGENT_INFO_NEAREST_CPU)));
        let size: usize = gpu.pool(COARSE).info(HSA_AMD_MEMORY_POOL_INFO_SIZE);
        assert!((1..=size).contains(&gpu.available_memory()));
    }

    fn a_visitor_can_end_the_list_of_isas() {
        unsafe extern "C" fn keep(isa: hsa_isa_t, seen: *mut std::ffi::c_void) -> hsa_status_t {
            (*seen.cast::<Vec<hsa_isa_t>>()).push(isa);
            HSA_STATUS_INFO_BREAK
        }
        let system = System::start();
        let mut seen = Vec::<hsa_isa_t>::new();
        hsa_agent_iterate_isas(system.gpu, Some(keep), (&raw mut seen).cast())
            .is(HSA_STATUS_INFO_BREAK);
        assert_eq!(seen, system.gpu.isas()[..1]);
    }

    fn isa_is_found_by_its_name() {
        let system = System::start();
        let (isa, name) = (system.gpu.isas()[0], system.gpu.isas()[0].name());
        assert!(name.starts_with(&format!(
            "amdgcn-amd-amdhsa--{}",
            system.gpu.text(HSA_AGENT_INFO_NAME)
        )));
        assert_eq!(isa, system.gpu.info(HSA_AGENT_INFO_ISA));
        let find = |name: &str| {
            let name = std::ffi::CString::new(name).unwrap();
            out(|it| hsa_isa_from_name(name.as_ptr(), it))
        };
        assert_eq!(find(&name), isa);
        let compatible = |code| out(|it| hsa_isa_compatible(code, isa, it));
        assert!(compatible(find(name.split(':').next().unwrap())));
        assert!(!compatible(find("amdgcn-amd-amdhsa--gfx904")));
        let unknown = c"amdgcn-amd-amdhsa--gfx1".as_ptr();
        hsa_isa_from_name(unknown, &mut Default::default()).is(HSA_STATUS_ERROR_INVALID_ISA_NAME);
    }

    fn wavefront_has_the_agents_size() {
        let system = System::start();
        let wavefronts =
            collect(|visit, list| hsa_isa_iterate_wavefronts(system.gpu.isas()[0], visit, list));
        let size: u32 =
            info(|it| hsa_wavefront_get_info(wavefronts[0], HSA_WAVEFRONT_INFO_SIZE, it));
        assert_eq!(size, system.gpu.info::<u32>(HSA_AGENT_INFO_WAVEFRONT_SIZE));
    }

    fn caches_have_levels() {
        let system = System::start();
        let caches = collect(|visit, list| hsa_agent_iterate_caches(system.gpu, visit, list));
        assert!(!caches.is_empty());
        for cache in caches {
            let query = |it, value| hsa_cache_get_info(cache, it, value);
            assert_widths(hsa_cache_info_t::ALL, &[], query);
            let level: u8 = info(|it| query(HSA_CACHE_INFO_LEVEL, it));
            assert!((1..=4).contains(&level));
        }
    }

    fn pools_say_who_may_use_them() {
        let System { gpu, cpu, .. } = &System::start();
        let (host, vram) = (cpu.pool(FINE), gpu.pool(COARSE));
        assert_eq!(
            access(*cpu, host),
            HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
        );
        assert_eq!(
            access(*gpu, vram),
            HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
        );
        assert_eq!(
            access(*gpu, host),
            HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
        );
        assert_eq!(
            HSA_AMD_MEMORY_POOL_LOCATION_CPU,
            host.info(HSA_AMD_MEMORY_POOL_INFO_LOCATION)
        );
        assert_eq!(
            HSA_AMD_MEMORY_POOL_LOCATION_GPU,
            vram.info(HSA_AMD_MEMORY_POOL_INFO_LOCATION)
        );
        let hops = HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS;
        let hops =
            |pool| info::<u32>(|it| hsa_amd_agent_memory_pool_get_info(*gpu, pool, hops, it));
        assert_eq!((hops(vram), hops(host)), (0, 1));
    }

    fn a_visitor_can_stop_an_iteration() {
        unsafe extern "C" fn first_only<T>(item: T, list: *mut c_void) -> hsa_status_t {
            push(item, list);
            HSA_STATUS_INFO_BREAK
        }
        let system = System::start();
        let mut seen = Vec::<hsa_agent_t>::new();
        hsa_iterate_agents(Some(first_only), (&raw mut seen).cast()).is(HSA_STATUS_INFO_BREAK);
        assert_eq!(seen, [system.cpu]);
        let mut seen = Vec::<hsa_amd_memory_pool_t>::new();
        hsa_amd_agent_iterate_memory_pools(system.cpu, Some(first_only), (&raw mut seen).cast())
            .is(HSA_STATUS_INFO_BREAK);
        assert_eq!(seen, system.cpu.pools()[..1]);
    }

    fn loader_extension_is_offered() {
        let _system = System::start();
        let loader = HSA_EXTENSION_AMD_LOADER.0 as u16;
        let name = out(|it| hsa_extension_get_name(loader, it));
        assert_eq!(std::ffi::CStr::from_ptr(name), c"HSA_EXTENSION_AMD_LOADER");
        assert!(out(|it| hsa_system_major_extension_supported(
            loader, 1, &mut 0, it
        )));
        assert!(!out(|it| hsa_system_major_extension_supported(
            loader, 2, &mut 0, it
        )));
        let size = size_of::<hsa_ven_amd_loader_1_01_pfn_t>();
        assert_eq!(
            written(|it| hsa_system_get_major_extension_table(loader, 1, size, it)),
            Some(size)
        );
        assert_eq!(
            written(|it| hsa_system_get_extension_table(loader, 1, 1, it)),
            Some(size)
        );
    }
);
