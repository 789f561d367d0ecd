//! How GPUs present themselves, and large or mixed machines.

use nix::sys::resource::{Resource, setrlimit};

use rocr_uapi::kfd::Capability;

use super::driver::node_folder;
use super::support::*;

fn names(system: &System) -> Vec<String> {
    system
        .gpus
        .iter()
        .map(|gpu| gpu.text(HSA_AGENT_INFO_NAME))
        .collect()
}

fn image_handles(gpu: hsa_agent_t) -> [u32; 3] {
    let counts = [
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES,
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES,
        HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS,
    ];
    counts.map(|attribute| gpu.info(attribute))
}

cases!(
    #[machine("--gpu gfx90a")]
    fn features_follow_the_hardware() {
        let system = System::start();
        let bits = rocr_runner::driver::property(&node_folder(system.gpu), "capability");
        let has_ecc = Capability::from_bits_retain(bits as u32).contains(Capability::SRAM_EDC);
        let sign = if has_ecc { '+' } else { '-' };
        assert_eq!(isa_name(&system), format!("gfx90a:sramecc{sign}:xnack-"));
    }

    #[simulates("--gpu gfx942")]
    #[env("HSA_ENABLE_SRAMECC", "0")]
    #[env("HSA_XNACK", "1")]
    fn features_follow_the_variables() {
        let system = start_with_xnack();
        assert_eq!(
            isa_name(&system),
            format!("{}:sramecc-:xnack+", names(&system)[0])
        );
        assert!(system_info::<bool>(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED));
    }

    #[machine("--gpu gfx1100")]
    #[env("HSA_ENABLE_SRAMECC", "1")]
    #[env("HSA_XNACK", "1")]
    fn features_that_a_chip_lacks_stay_unnamed() {
        assert_eq!(isa_name(&System::start()), "gfx1100");
    }

    #[machine("--gpu gfx1031,gfx1102")]
    #[needs_imitation("for GPUs at known nodes")]
    #[env("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]
    #[env("HSA_OVERRIDE_GFX_VERSION_2", "11.0.0")]
    fn a_nodes_override_beats_the_global_one() {
        assert_eq!(names(&System::start()), ["gfx1030", "gfx1100"]);
    }

    #[simulates("--gpu gfx942")]
    #[env("HSA_OVERRIDE_GFX_VERSION", "9.0.a")]
    fn a_malformed_override_fails_init() {
        assert_ne!(hsa_init(), HSA_STATUS_SUCCESS);
    }

    #[machine("--gpu gfx942,gfx90a")]
    #[needs_imitation("for GPUs at known nodes")]
    #[env("HSA_OVERRIDE_GFX_VERSION_1", "9.9.9")]
    fn an_unknown_isa_hides_its_gpu() {
        assert_eq!(names(&System::start()), ["gfx90a"]);
    }

    #[machine("--gpu gfx942,gfx1100")]
    fn only_graphics_chips_have_images() {
        let system = System::start();
        assert_eq!(
            system
                .gpu
                .info::<u32>(HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS),
            0
        );
        assert_eq!(image_handles(system.gpu), [0; 3]);
        assert_eq!(image_handles(system.gpus[1]), [128, 64, 16]);
    }

    #[machine("--machine cpx")]
    fn partitions_keep_their_bits_in_the_bdf_id() {
        let system = System::start();
        let functions = system
            .gpus
            .iter()
            .map(|gpu| gpu.info::<u32>(HSA_AMD_AGENT_INFO_BDFID) & 7);
        assert!(functions.eq((0..64).map(|index| index % 8)));
    }

    #[machine("--machine cpx")]
    fn sixty_four_partitions_compute_within_1024_files() {
        setrlimit(Resource::RLIMIT_NOFILE, 1024, 1024).unwrap();
        let system = System::start();
        assert_eq!(system.gpus.len(), 64);
        system
            .gpus
            .iter()
            .for_each(|gpu| assert_gpu_computes(&system, *gpu));
    }

    #[machine("--gpu gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1151,gfx1201")]
    fn every_generation_computes_in_one_machine() {
        let system = System::start();
        assert_eq!(system.gpus.len(), 7);
        for gpu in &system.gpus {
            let (queue, program) = (Queue::new(*gpu), Program::basic(*gpu));
            assert_computes(&system, &queue, &program);
            assert_scratch_works(&system, &queue, program.kernel("scratch_256"), 300, 128);
        }
    }

    #[machine("--machine desktop")]
    fn a_desktop_works_without_a_large_bar_or_atomics() {
        let system = System::start();
        assert_eq!(
            access(system.cpu, system.gpu.pool(COARSE)),
            HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
        );
        assert_gpu_computes(&system, system.gpu);
        assert_round_trip(&system, 1, 70_001);
    }

    #[machine("--gpu gfx90a --kfd-version 1.14")]
    fn an_older_kernel_works() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
        assert_round_trip(&system, 1, 70_001);
    }

    #[machine("--machine server")]
    fn each_socket_is_nearest_to_its_gpus() {
        let system = System::start();
        let nearest: Vec<hsa_agent_t> = system
            .gpus
            .iter()
            .map(|it| it.info(HSA_AMD_AGENT_INFO_NEAREST_CPU))
            .collect();
        let cpus = agents_of(HSA_DEVICE_TYPE_CPU);
        assert_eq!(nearest, [[cpus[0]; 4], [cpus[1]; 4]].concat());
    }
);
