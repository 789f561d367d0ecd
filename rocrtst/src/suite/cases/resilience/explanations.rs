//! Settings, code objects and allocations that cannot work get one line that says how to put them right.

use super::conditions::*;

/// What the GPUs report for `attribute` under one variable, and what the runtime says.
unsafe fn started_with<T>(
    name: &str,
    value: &str,
    describe: fn(hsa_agent_t) -> T,
) -> (Vec<T>, String) {
    let mut gpus = Vec::new();
    std::env::set_var(name, value);
    let said = said_during(|| {
        if hsa_init() == HSA_STATUS_SUCCESS {
            gpus.extend(agents_of(HSA_DEVICE_TYPE_GPU).into_iter().map(describe));
            hsa_shut_down().check();
        }
    });
    std::env::remove_var(name);
    (gpus, said)
}

fn name(gpu: hsa_agent_t) -> String {
    gpu.text(HSA_AGENT_INFO_NAME)
}

/// What the runtime says about code for `target`, which the first GPU must refuse.
unsafe fn refusal_of(target: &str, change_flags: fn(&mut [u8])) -> String {
    let system = System::start();
    let mut image =
        object_for_target("basic", target).unwrap_or_else(|| object("basic", system.gpu));
    change_flags(&mut image[48..52]);
    said_during(|| {
        Program::empty(system.gpu)
            .load(image)
            .is(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS)
    })
}

cases!(
    #[ours_only("says nothing")]
    fn a_mistyped_value_or_name_gets_one_line() {
        for (variable, value, advice) in [
            ("HSA_ENABLE_SDMA", "2", "it takes 0 or 1"),
            ("HSA_SCRATCH_SINGLE_LIMIT", "4G", "a number of bytes"),
            (
                "HSA_OVERIDE_GFX_VERSION",
                "10.3.0",
                "the variable is HSA_OVERRIDE_GFX_VERSION",
            ),
            (
                "ROCM_VISIBLE_DEVICES",
                "0",
                "the variable is ROCR_VISIBLE_DEVICES",
            ),
            ("hsa_xnack", "1", "the variable is HSA_XNACK"),
        ] {
            let (gpus, said) = started_with(variable, value, name);
            assert_one_line(&said, &[variable, value, advice]);
            assert!(!gpus.is_empty());
        }
        for (variable, value) in [
            ("HSA_PATH", "/opt"),
            ("ROCM_PATH", "/opt"),
            ("HSA_ENABLE_SDMA", " \"Off\"\r\n"),
            ("HSA_XNACK", ""),
        ] {
            assert_eq!(started_with(variable, value, name).1, "");
        }
    }

    #[machine("--gpu gfx1200,gfx1031")]
    #[needs_imitation("for GPUs at known nodes")]
    #[ours_only("applies an override to any generation")]
    fn an_override_changes_only_the_gpus_that_it_suits() {
        for (suffix, second, advice) in [
            ("", "gfx1030", "not applied to node 1"),
            ("_0", "gfx1031", "node 0 is not a GPU"),
            ("_2", "gfx1030", ""),
        ] {
            let (gpus, said) =
                started_with(&format!("HSA_OVERRIDE_GFX_VERSION{suffix}"), "10.3.0", name);
            assert_eq!(gpus, ["gfx1200", second]);
            assert!(
                said.contains(advice) && said.lines().count() == usize::from(!advice.is_empty()),
                "{said}"
            );
        }
    }

    #[machine("--gpu gfx1151")]
    #[stock_fails("fails for an empty override")]
    fn an_empty_or_harmful_override_is_not_applied() {
        let with = |value| {
            started_with("HSA_OVERRIDE_GFX_VERSION", value, |gpu| {
                drop(Queue::new(gpu));
                name(gpu)
            })
        };
        assert_eq!(with(""), (vec!["gfx1151".into()], "".into()));
        assert_eq!(with("11.0.0"), (vec!["gfx1100".into()], "".into()));
        let (gpus, said) = with("9.0.0");
        assert_eq!(gpus, ["gfx1151"]);
        assert_one_line(&said, &["gfx900 code would hang a gfx1151"]);
        let (gpus, said) = with("junk");
        assert!(gpus.is_empty());
        assert_one_line(
            &said,
            &["HSA_OVERRIDE_GFX_VERSION=\"junk\"", "major.minor.stepping"],
        );
    }

    #[machine("--gpu gfx942,gfx942,gfx942")]
    #[needs_imitation("to change the machine's files")]
    #[ours_only("says nothing")]
    fn a_device_list_says_where_it_ends() {
        edit_node(2, "unique_id", |_| 0);
        let node = |gpu: hsa_agent_t| gpu.info::<u32>(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID);
        for (list, expected, dropped) in [
            ("", &[][..], ""),
            ("-1", &[], ""),
            ("1,0", &[2, 1], ""),
            ("0x1", &[2], ""),
            ("gpu-51B0C0DE00000003", &[3], ""),
            ("0,0,1", &[1], "is repeated"),
            ("0,,1", &[1], "is neither"),
            ("0,9,1", &[1], "\"9\", which is out of range"),
            ("GPU-51b0", &[], "too short"),
            ("GPU-XX", &[], "matches no GPU"),
        ] {
            let (nodes, said) = started_with("ROCR_VISIBLE_DEVICES", list, node);
            assert_eq!(nodes, expected, "{list}");
            assert!(
                said.contains(dropped) && said.lines().count() == usize::from(!dropped.is_empty()),
                "{list}: {said}"
            );
        }
    }

    #[simulates("--gpu gfx942,gfx942")]
    #[gpus(2)]
    #[env("HIP_VISIBLE_DEVICES", "1")]
    #[ours_only("says nothing")]
    fn two_masks_that_leave_no_gpu_are_explained() {
        assert_one_line(
            &started_with("ROCR_VISIBLE_DEVICES", "1", name).1,
            &["HIP_VISIBLE_DEVICES=\"1\"", "counts among"],
        );
        assert_eq!(started_with("ROCR_VISIBLE_DEVICES", "1,0", name).1, "");
    }

    #[machine("--gpu gfx942 --vram 1024")]
    #[needs_imitation("for a known amount of VRAM")]
    #[ours_only("says nothing")]
    fn allocations_that_fail_get_one_line_with_what_is_free_and_held() {
        let system = System::start();
        let _held = [400 * MIB, 200 * MIB, 256 * KIB, 256 * KIB].map(|size| system.vram(size));
        let _handle = super::super::virtual_memory::create(system.gpu, 100 * MIB);
        drop(system.vram(512 * KIB));
        let _elsewhere = system.host(MIB);
        let free = system.gpu.available_memory() / MIB;
        let said = said_during(|| {
            for size in (500..700).map(|count| count * MIB) {
                assert!(try_allocate(system.gpu.pool(COARSE), size).is_none());
            }
        });
        assert_one_line(
            &said,
            &[
                "cannot allocate 500 MiB of coarse-grained VRAM of node 1",
                &format!("has {free} MiB free of 1 GiB"),
                "holds 700.5 MiB there in 5 buffers\n",
            ],
        );
    }

    #[ours_only("says nothing")]
    fn more_than_the_host_has_is_explained_and_a_bad_size_is_not() {
        let system = System::start();
        let pool = system.cpu.pool(FINE);
        assert_eq!(said_during(|| assert!(try_allocate(pool, 0).is_none())), "");
        assert_one_line(
            &said_during(|| assert!(try_allocate(pool, 1 << 46).is_none())),
            &[
                "64 TiB of fine-grained host memory",
                "the host has",
                "iB free",
            ],
        );
    }

    #[machine("--gpu gfx942 --vram 1024")]
    #[needs_imitation("for a known amount of VRAM")]
    #[ours_only("says nothing")]
    fn a_virtual_memory_handle_that_does_not_fit_is_explained() {
        let system = System::start();
        let (_held, pool) = (system.vram(600 * MIB), system.gpu.pool(COARSE));
        let said = said_during(|| {
            let handle = &mut hsa_amd_vmem_alloc_handle_t { handle: 0 };
            hsa_amd_vmem_handle_create(pool, 512 * MIB, MEMORY_TYPE_PINNED, 0, handle)
                .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES)
        });
        assert_one_line(&said, &["allocate 512 MiB", "600 MiB there in 1 buffer\n"]);
    }

    #[machine("--gpu gfx1101")]
    #[ours_only("says nothing")]
    fn code_for_a_sibling_names_the_override_that_runs_it() {
        const GFX1100: [u8; 4] = [0x41, 0, 0, 0];
        let said = refusal_of("gfx11-generic", |flags| flags.copy_from_slice(&GFX1100));
        assert_one_line(
            &said,
            &["--gfx1100", "--gfx1101", "HSA_OVERRIDE_GFX_VERSION=11.0.0"],
        );
        assert_one_line(
            &refusal_of("gfx942", |_| {}),
            &["--gfx942", "no override", "--offload-arch=gfx1101"],
        );
        std::env::set_var("HSA_OVERRIDE_GFX_VERSION", "11.0.0");
        let (system, mut image) = (
            System::start(),
            object_for_target("basic", "gfx11-generic").unwrap(),
        );
        image[48..52].copy_from_slice(&GFX1100);
        let mut program = Program::empty(system.gpu);
        program.load(image).check();
        assert_computes(&system, &Queue::new(system.gpu), &program.frozen());
    }

    #[simulates("--gpu gfx942")]
    #[env("HSA_XNACK", "0")]
    #[ours_only("says nothing")]
    fn code_for_the_other_xnack_mode_names_the_variable() {
        let system = System::start();
        if !isa_name(&system).contains("xnack") {
            skip("needs a GPU with XNACK");
        }
        assert_one_line(
            &refusal_of(&name(system.gpu), |flags| flags[1] |= 3),
            &["xnack+", "xnack-", "HSA_XNACK=1"],
        );
    }
);
