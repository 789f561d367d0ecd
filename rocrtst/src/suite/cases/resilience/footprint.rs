//! What is given back is really gone, and what is not used costs nothing.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::super::sharing::{attach, handle_of};
use super::super::virtual_memory::{allow, create, reserve};
use super::conditions::*;

const SIZE: usize = 2 * MIB;

fn limit_files(count: u64) {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, count, hard).unwrap();
}

unsafe fn map_new(gpu: hsa_agent_t, address: *mut c_void) {
    let handle = create(gpu, SIZE);
    hsa_amd_vmem_map(address, SIZE, 0, handle, 0).check();
    allow(address, SIZE, gpu, HSA_ACCESS_PERMISSION_RW);
    hsa_amd_vmem_handle_release(handle).check();
}

/// The buffer-to-GPU mappings made by start-up, and by then using the first GPU as HIP would.
unsafe fn mappings_made() -> [u64; 2] {
    let count = |trace: Trace| {
        trace
            .all("ioctl MAP_MEMORY_TO_GPU")
            .iter()
            .map(|it| it.number("n_devices"))
            .sum()
    };
    in_child(|| {
        let starting = count(Trace::of(|| hsa_init().check()));
        let system = System::start();
        let using = Trace::of(|| {
            assert_gpu_computes(&system, system.gpu);
            assert_round_trip(&system, 1, 4096);
        });
        [starting, starting + count(using)]
    })
}

cases!(
    #[machine("--machine cpx")]
    #[traced]
    #[stock_fails("maps its buffers to every GPU")]
    fn unused_gpus_get_no_mappings() {
        let among_64 = mappings_made();
        std::env::set_var("ROCR_VISIBLE_DEVICES", "0");
        let alone = mappings_made();
        assert!(
            alone[1] > 0 && among_64[0] <= alone[0] && among_64[1] <= 2 * alone[1],
            "{among_64:?} against {alone:?}"
        );
        crate::case::figure(
            "mappings with 64 GPUs, over those with one",
            among_64[1] as f64 / alone[1] as f64,
            "times",
        );
    }

    #[machine("--gpu gfx942")]
    #[traced]
    #[stock_fails("leaves unmapped pages in the TLB")]
    fn pieces_that_are_mapped_again_share_one_flush() {
        const PIECES: usize = 8;
        let system = System::start();
        assert_round_trip(&system, 1, 4096);
        let address = reserve(PIECES * SIZE);
        let pieces = || (0..PIECES).map(|piece| address.byte_add(piece * SIZE));
        pieces().for_each(|piece| map_new(system.gpu, piece));
        let handles = [(); PIECES].map(|()| create(system.gpu, SIZE));
        let trace = Trace::of(|| {
            for (piece, handle) in pieces().zip(handles) {
                hsa_amd_vmem_unmap(piece, SIZE).check();
                hsa_amd_vmem_map(piece, SIZE, 0, handle, 0).check();
            }
            allow(address, PIECES * SIZE, system.gpu, HSA_ACCESS_PERMISSION_RW);
        });
        assert_eq!(trace.all("ioctl MAP_MEMORY_TO_GPU").len(), 1);
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to count the files that are opened")]
    #[stock_fails("reads them all in hsa_init")]
    fn the_sizes_of_caches_take_a_few_of_their_hundreds_of_files() {
        fail("open,delay=0");
        let system = System::start();
        let sizes: [u32; 4] = system.gpu.info(HSA_AGENT_INFO_CACHE_SIZE);
        assert_eq!(sizes, [32 << 10, 4 << 20, 256 << 20, 0]);
        let opened = counter(c"injected");
        assert!((8..20).contains(&opened), "{opened} files were opened");
    }

    #[simulates("--gpu gfx942")]
    #[stock_fails("keeps what has been shared")]
    fn shared_buffers_go_back_to_the_driver_when_freed() {
        let system = System::start();
        for size in (0..quick_or_long(500, 10_000))
            .map(|_| 256 * KIB)
            .chain([3 * MIB, (3072 * MIB).min(vram_size(&system) / 4)])
        {
            let buffers = [size; 2].map(|size| system.vram(size));
            hsa_amd_ipc_memory_detach(attach(handle_of(&buffers[0]), size)).check();
            let before = counter(c"vram_bytes");
            drop(buffers);
            assert!(counter(c"vram_bytes") <= if size < MIB { 0 } else { before - size as i64 });
        }
    }

    #[simulates("--gpu gfx942 --vram 4096")]
    #[stock_fails("keeps freed blocks for good")]
    #[unchecked("counts memory, of which the checker takes some")]
    fn the_cache_keeps_to_its_cap_and_empties_when_idle() {
        let system = System::start();
        let mut buffers = Vec::from_iter((0..1000).map(|_| system.vram(MIB)));
        buffers.truncate(500);
        assert!(counter(c"vram_bytes") as usize <= 500 * MIB + vram_size(&system) / 32);
        eventually(|| counter(c"vram_bytes") as usize == 500 * MIB);
    }

    #[simulates("--gpu gfx942")]
    #[stock_fails("leaves GPU memory mapped for the CPU")]
    fn unmapping_frees_memory_and_keeps_the_addresses() {
        let system = System::start();
        let address = reserve(SIZE);
        let before = holdings();
        for _ in 0..2000 {
            map_new(system.gpu, address);
            allow(address, SIZE, system.cpu, HSA_ACCESS_PERMISSION_RW);
            hsa_amd_vmem_unmap(address, SIZE).check();
        }
        assert_holds_at_most(before);
        assert_eq!(
            pointer_info(address).r#type,
            HSA_EXT_POINTER_TYPE_RESERVED_ADDR
        );
        // A mapping for the CPU would keep the kernel's object alive.
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains("kfdsim-memory") && !maps.contains("/dmabuf"));
    }

    #[simulates("--gpu gfx942")]
    #[ours_only("does not say that descriptors have run out")]
    fn thousands_of_mappings_need_no_descriptors() {
        let system = System::start();
        limit_files(1024);
        let count = quick_or_long(2000, 10_000);
        let (address, files) = (reserve((count + 1) * SIZE), open_files());
        (1..=count).for_each(|index| map_new(system.gpu, address.byte_add(index * SIZE)));
        assert_eq!(open_files(), files);
        let handle = create(system.gpu, SIZE);
        let said = said_during(|| {
            limit_files(0);
            hsa_amd_vmem_export_shareable_handle(&mut 0, handle, 0)
                .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
            limit_files(1024);
        });
        assert_one_line(&said, &["out of file descriptors", "ulimit -n"]);
    }

    #[simulates("--gpu gfx942")]
    fn one_unmap_may_span_several_mappings_on_many_threads() {
        let system = System::start();
        in_threads(8, |_| {
            for _ in 0..20 {
                let address = reserve(3 * SIZE);
                (0..3).for_each(|index| map_new(system.gpu, address.byte_add(index * SIZE)));
                assert!(counter(c"vram_bytes") as usize >= 3 * SIZE);
                hsa_amd_vmem_unmap(address, 3 * SIZE).check();
                hsa_amd_vmem_address_free(address, 3 * SIZE).check();
            }
        });
        assert_eq!(counter(c"vram_bytes"), 0);
    }

    #[simulates("--gpu gfx942")]
    #[stock_hangs("waits for a process that has ended")]
    fn a_handle_works_for_3_gib_and_fails_once_its_process_has_ended() {
        let orphan = hsa_amd_ipc_memory_t {
            handle: in_child(|| {
                let system = std::mem::ManuallyDrop::new(System::start());
                handle_of(&std::mem::ManuallyDrop::new(system.vram(MIB))).handle
            }),
        };
        let system = System::start();
        hsa_amd_ipc_memory_attach(&orphan, MIB, 0, null(), &mut null_mut())
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        if system.gpu.available_memory() < 3500 * MIB {
            skip("needs 3.5 GiB of VRAM");
        }
        let large = system.vram(3072 * MIB);
        hsa_amd_memory_fill(large.at(large.size - 4), 0x0403_0201, 1).check();
        let handle = handle_of(&large);
        in_child(|| {
            let system = System::start();
            let attached = out(|it| hsa_amd_ipc_memory_attach(&handle, large.size, 0, null(), it));
            assert_eq!(
                read_by_kernel(&system, system.gpu, attached.byte_add(large.size - 4), 4),
                [1, 2, 3, 4]
            );
        });
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to count the files that are opened")]
    fn loads_never_read_the_list_of_mappings() {
        let system = System::start();
        fail("open,name=/proc/self/maps,delay=0");
        let programs =
            Vec::from_iter((0..quick_or_long(200, 2000)).map(|_| Program::basic(system.gpu)));
        for program in &programs {
            let found = out(|it| {
                hsa_ven_amd_loader_query_executable(program.kernel("axpy").object as _, it)
            });
            assert_eq!(found, program.executable);
        }
        assert_eq!(counter(c"injected"), 0);
    }
);
