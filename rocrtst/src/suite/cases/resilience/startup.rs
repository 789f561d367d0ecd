//! Starting on machines that are broken, partly hidden or unusual.

use super::conditions::*;

/// Starts with these GPUs, each of which must work, and returns what the runtime said.
#[track_caller]
unsafe fn assert_starts_with(names: &[&str]) -> String {
    said_during(|| {
        let system = System::start();
        assert_eq!(
            Vec::from_iter(system.gpus.iter().map(|gpu| gpu.text(HSA_AGENT_INFO_NAME))),
            names
        );
        system
            .gpus
            .iter()
            .for_each(|gpu| assert_gpu_computes(&system, *gpu));
    })
}

unsafe fn assert_works_with_large_pages(size: usize) {
    let system = System::start();
    assert_eq!(libc::sysconf(libc::_SC_PAGESIZE) as usize, size);
    assert_eq!(
        system
            .cpu
            .pool(FINE)
            .info::<usize>(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE),
        size
    );
    let _signals = Signal::many(PAST_EVENT_LIMIT, 1);
    system
        .gpus
        .iter()
        .for_each(|gpu| assert_gpu_computes(&system, *gpu));
    [777, MIB + 4 * KIB, 3 * MIB]
        .into_iter()
        .for_each(|size| assert_round_trip(&system, 1, size));
    let bytes = pattern(1, 300 * KIB + 1);
    assert_bytes(&system.vram(bytes.len()).holding(&bytes).download(), &bytes);
    let program = Program::basic(system.gpu);
    assert_scratch_works(
        &system,
        &Queue::new(system.gpu),
        program.kernel("scratch_256"),
        64,
        64,
    );
}

cases!(
    #[machine("--gpu gfx942")]
    #[needs_imitation("to make calls fail")]
    #[ours_only("does not say why it cannot start")]
    fn a_driver_that_will_not_open_is_explained_and_can_be_tried_again() {
        for (errno, parts) in [
            ("EACCES", ["Permission denied", "join group"]),
            ("ENOENT", ["No such file", "--device /dev/kfd"]),
            ("ENOMEM", ["Cannot allocate memory", "dmesg"]),
        ] {
            fail(&format!("open,name=/dev/kfd,errno={errno}"));
            let said = said_during(|| hsa_init().is(HSA_STATUS_ERROR_OUT_OF_RESOURCES));
            assert_one_line(&said, &["cannot open /dev/kfd", parts[0], parts[1]]);
        }
        fail("");
        assert_eq!(assert_starts_with(&["gfx942"]), "");
    }

    #[machine("--gpu gfx1100,gfx1100,gfx1100,gfx1100,gfx1100")]
    #[needs_imitation("to change the machine's files")]
    #[stock_fails("gives up on all GPUs for one that it does not support")]
    fn an_old_unknown_or_garbled_gpu_is_skipped_wherever_it_is() {
        for old in [1, 5] {
            edit_node(old, "gfx_target_version", |_| 80003);
            edit_node(old, "capability", |bits| bits & !0x3000 | 0x1000);
        }
        edit_node(2, "gfx_target_version", |_| 119909);
        edit_node(4, "simd_per_cu", |_| 0);
        let said = assert_starts_with(&["gfx1100"]);
        for part in [
            "node 1: gfx803",
            "node 2: gfx11",
            "node 4: in its properties",
            ": gfx803",
        ] {
            assert!(said.contains(part), "{said}");
        }
        assert_eq!(said.lines().count(), 4, "{said}");
    }

    #[machine("--gpu gfx90a,gfx942 --fail ioctl,name=ACQUIRE_VM,nth=1,errno=EINVAL")]
    #[needs_imitation("to make calls fail")]
    #[stock_fails("gives up on all GPUs for one that fails")]
    fn a_gpu_that_the_driver_refuses_takes_no_other_with_it() {
        assert_one_line(&assert_starts_with(&["gfx942"]), &["node 1", "ACQUIRE_VM"]);
    }

    #[machine("--gpu gfx90a,gfx942 --fail ioctl,name=ACQUIRE_VM,nth=2,errno=EINVAL")]
    #[needs_imitation("to make calls fail")]
    #[env("HSA_XNACK", "1")]
    #[stock_fails("gives up on all GPUs for one that fails")]
    fn a_refused_gpu_is_also_skipped_with_xnack_on() {
        assert_one_line(&assert_starts_with(&["gfx90a"]), &["node 2", "ACQUIRE_VM"]);
    }

    #[machine("--gpu gfx942,gfx942,gfx942,gfx942")]
    #[traced]
    #[stock_fails("fails for a render node that it may not open")]
    fn a_container_sees_exactly_the_gpu_that_it_was_given() {
        const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
        let id = |node| {
            std::fs::read_to_string(format!("{NODES}/{node}/gpu_id"))
                .unwrap()
                .trim()
                .parse::<u64>()
                .unwrap()
        };
        let given = id(3);
        let nodes = [(1, "ENOENT"), (2, "EPERM"), (4, "EACCES")];
        for hides_sysfs in [false, true] {
            in_child(|| {
                let rules = nodes.map(|(node, errno)| match hides_sysfs {
                    false => format!("open,name=/dev/dri/renderD{},errno={errno}", 127 + node),
                    true => format!("open,name={NODES}/{node}/,errno=EPERM"),
                });
                fail(&rules.join("\n"));
                let said = assert_starts_with(&["gfx942"]);
                // Only a lack of permission is likely to be a mistake.
                assert_eq!(said.lines().count(), usize::from(!hides_sysfs), "{said}");
                assert_round_trip(&System::start(), 1, 4096);
            });
        }
        let trace = Trace::so_far();
        for call in [
            "ioctl ACQUIRE_VM",
            "ioctl ALLOC_MEMORY_OF_GPU",
            "ioctl CREATE_QUEUE",
        ] {
            assert!(
                trace.last(call).number("gpu_id") == given
                    && trace
                        .all(call)
                        .iter()
                        .all(|it| it.number("gpu_id") == given)
            );
        }
        assert!(
            trace
                .all("ioctl MAP_MEMORY_TO_GPU")
                .iter()
                .all(|it| it.number("n_devices") == 1)
        );
    }

    #[ours_only("does not name the other copy")]
    fn a_second_copy_names_the_first_and_leaves_it_working() {
        let (system, folder) = (System::start(), tempfile::tempdir().unwrap());
        let copy = folder.path().join("libhsa-runtime64.so");
        std::fs::copy(runtime_path(), &copy).unwrap();
        let second = std::mem::ManuallyDrop::new(libloading::Library::new(&copy).unwrap());
        let init = *second
            .get::<extern "C" fn() -> hsa_status_t>(b"hsa_init")
            .unwrap();
        let said = said_during(|| init().is(HSA_STATUS_ERROR_OUT_OF_RESOURCES));
        assert_one_line(
            &said,
            &[
                runtime_path().canonicalize().unwrap().to_str().unwrap(),
                "already drives",
            ],
        );
        assert_gpu_computes(&system, system.gpu);
    }

    #[machine("--gpu gfx1100")]
    #[needs_imitation("to change the machine's files")]
    fn unusual_cpu_files_cost_no_agent() {
        let write = |path: &str, text: &str| std::fs::write(machine_file(path), text).unwrap();
        let caches = || {
            in_child(|| {
                assert_starts_with(&["gfx1100"]);
                let system = System::start();
                system.cpu.text(HSA_AGENT_INFO_NAME);
                system.cpu.info::<[u32; 4]>(HSA_AGENT_INFO_CACHE_SIZE)[0]
            })
        };
        // No NUMA node, no caches and no APIC ids.
        write("sys/devices/system/node/uevent", "");
        write("sys/devices/system/cpu/online", "0-3,8-11\n");
        write("proc/cpuinfo", "processor\t: 0\nBogoMIPS\t: 50.00\n");
        assert_eq!(caches(), 0);
        // Gaps among the CPUs, of which only the last has a cache, and large APIC ids.
        edit_node(0, "cpu_core_id_base", |_| 512);
        write(
            "proc/cpuinfo",
            "processor\t: 0\nmodel name\t: Large\napicid\t\t: 512\n",
        );
        (0..4)
            .chain(8..12)
            .for_each(|cpu| write(&format!("sys/devices/system/cpu/cpu{cpu}/online"), "1\n"));
        for (file, text) in [
            ("type", "Data\n"),
            ("level", "1\n"),
            ("size", "48K\n"),
            ("shared_cpu_list", "11\n"),
        ] {
            write(
                &format!("sys/devices/system/cpu/cpu11/cache/index0/{file}"),
                text,
            );
        }
        // As in AMD's runtime, a CPU's figure is 1024 times the bytes.
        assert_eq!(caches(), 48 << 20);
    }

    #[machine("--gpu gfx942,gfx1100 --page-size 16384")]
    #[stock_fails("takes pages to be 4 KiB")]
    fn pages_may_be_16_kib() {
        assert_works_with_large_pages(16 * KIB);
    }

    #[machine("--gpu gfx1100,gfx942 --page-size 65536")]
    #[stock_fails("takes pages to be 4 KiB")]
    fn pages_may_be_64_kib() {
        assert_works_with_large_pages(64 * KIB);
    }

    #[machine("--gpu gfx1151 --kfd-version 1.16 --early-gfx1151")]
    #[ours_only("does not warn")]
    fn gfx1151_works_with_a_warning_on_an_unfixed_kernel() {
        assert_one_line(
            &assert_starts_with(&["gfx1151"]),
            &["reserves too little", "newer"],
        );
    }

    #[machine(
        "--gpu gfx900,gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1010,gfx1030,gfx1031,gfx1100,gfx1101,gfx1102,gfx1151,gfx1154,gfx1170,gfx1200,gfx1201,gfx1250 --kfd-version 1.16"
    )]
    #[stock_fails("knows only the early size for gfx1151")]
    fn every_chip_gets_a_queue_where_sysfs_has_no_sizes() {
        let system = System::start();
        assert_eq!(
            said_during(|| system.gpus.iter().for_each(|gpu| drop(Queue::new(*gpu)))),
            ""
        );
        assert_eq!(system.gpus.len(), 18);
    }

    #[machine("--gpu gfx1250,gfx1100")]
    #[needs_imitation("to change the machine's files")]
    #[ours_only("does not know gfx1250")]
    fn the_first_revision_of_gfx1250_is_skipped() {
        edit_node(1, "capability", |bits| bits & !(0xf << 22));
        assert_one_line(
            &assert_starts_with(&["gfx1100"]),
            &["revision 0 of gfx1250"],
        );
    }

    #[machine("--gpu gfx1154,gfx1170,gfx1250")]
    #[ours_only("does not know them")]
    fn the_newest_gpus_copy_and_name_their_generic_targets() {
        let system = System::start();
        let targets = [
            ["gfx1154", "gfx11-generic"],
            ["gfx1170", "gfx11-7-generic"],
            ["gfx1250", "gfx12-5-generic"],
        ];
        for (&gpu, targets) in system.gpus.iter().zip(targets) {
            let name = |isa| {
                let name: [u8; 64] = info(|it| hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, it));
                let name = std::ffi::CStr::from_bytes_until_nul(&name).unwrap();
                name.to_str().unwrap().replace("amdgcn-amd-amdhsa--", "")
            };
            let isas = collect(|visit, data| hsa_agent_iterate_isas(gpu, visit, data));
            assert_eq!(Vec::from_iter(isas.into_iter().map(name)), targets);
            let (vram, done) = (gpu.pool(COARSE).allocate(MIB), Signal::new(1));
            let (sent, back) = (system.host_with(&pattern(1, MIB)), system.host(MIB));
            let ends = [(&sent, system.cpu), (&vram, gpu), (&back, system.cpu)];
            for [from, to] in [[ends[0], ends[1]], [ends[1], ends[2]]] {
                done.store(1);
                start_copy(
                    (to.0.address, to.1),
                    (from.0.address, from.1),
                    MIB,
                    &[],
                    &done,
                );
                done.wait();
            }
            assert_bytes(back.bytes(), &pattern(1, MIB));
        }
    }
);
