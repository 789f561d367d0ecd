//! Nothing blocks or is refused earlier than with AMD's library.

use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::super::image::fixture::{FLAT, Fixture, RGBA, UNORM8};
use super::super::sharing::{attach, handle_of, two_processes};
use super::super::virtual_memory::create;
use super::conditions::*;

const GIB: usize = 1 << 30;

/// Queues copies behind a gate that never opens, so that they touch nothing.
unsafe fn assert_queued(count: usize, size: usize) {
    let system = System::start();
    let (buffer, gate, done) = (system.host(8 * KIB), Signal::new(1), Signal::new(1));
    let (to, from) = ((buffer.at(0), system.gpu), (buffer.at(4 * KIB), system.cpu));
    (0..count).for_each(|_| start_copy(to, from, size, &[*gate], &done));
    assert_held(&done, 1);
    exit(0);
}

/// A machine whose cache holds blocks, and which has `room` bytes unused in all.
unsafe fn nearly_full(system: &System, room: usize) -> Vec<Buffer> {
    assert_round_trip(system, 1, 100);
    let taken = leave_vram(system, room + room_for_page_tables());
    drop([(); 4].map(|()| system.vram(16 * MIB)));
    taken
}

/// Leaves not a page, whatever the library says is available.
unsafe fn take_all_vram(system: &System) -> Vec<Buffer> {
    let (pool, flags) = (
        system.gpu.pool(COARSE),
        HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG.0,
    );
    let all_of = |size| std::iter::from_fn(move || try_allocate_with(pool, size, flags));
    (12..30)
        .rev()
        .flat_map(|order| all_of(1 << order))
        .collect()
}

fn assert_small_scratch_works(system: &System) {
    let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
    assert_scratch_works(system, &queue, program.kernel("scratch_256"), 64, 64);
}

fn limit_addresses(bytes: usize) {
    setrlimit(Resource::RLIMIT_AS, bytes as u64, RLIM_INFINITY).unwrap();
}

cases!(
    #[simulates("--gpu gfx942")]
    fn sixty_three_thousand_copies_wait_behind_a_gate() {
        let system = System::start();
        if !system.gpu.text(HSA_AGENT_INFO_NAME).starts_with("gfx9") {
            skip("needs gfx9, whose copies take less of a ring");
        }
        assert_queued(63_000, 4 * KIB);
    }

    #[simulates("--gpu gfx942")]
    #[unchecked("asks for copies past the end of a buffer")]
    fn a_terabyte_waits_behind_a_gate_in_many_copies() {
        assert_queued(512, 2 * GIB);
    }

    #[simulates("--gpu gfx942")]
    #[unchecked("asks for copies past the end of a buffer")]
    fn a_terabyte_waits_behind_a_gate_in_one_copy() {
        assert_queued(1, 1024 * GIB);
    }

    #[simulates("--gpu gfx1100")]
    fn gated_copies_all_arrive_as_the_ring_wraps() {
        const COUNT: usize = 40_000;
        let system = System::start();
        let (source, target) = (
            system.host_with(&pattern(1, 4 * COUNT)),
            system.vram(4 * COUNT),
        );
        for _ in 0..2 {
            hsa_amd_memory_fill(target.address, 0, COUNT).check();
            let (gate, done) = (Signal::new(1), Signal::new(COUNT as i64));
            for at in (0..4 * COUNT).step_by(4) {
                start_copy(
                    (target.at(at), system.gpu),
                    (source.at(at), system.cpu),
                    4,
                    &[*gate],
                    &done,
                );
            }
            gate.store(0);
            done.wait();
            assert_bytes(&target.download(), source.bytes());
        }
    }

    #[simulates("--gpu gfx1100")]
    fn an_image_transfer_does_not_wait_behind_a_gated_copy() {
        let fixture = Fixture::start(0);
        let (system, image) = (
            &fixture.system,
            fixture.image(FLAT, [70, 7, 1], RGBA, UNORM8),
        );
        // AMD's library loads its kernels at the first transfer, which does wait.
        fixture.import(&image, &pattern(1, 1960));
        // A copy this large within a GPU is made by a kernel.
        let (gate, done, vram) = (Signal::new(1), Signal::new(1), system.vram(8 * MIB));
        start_copy(
            (vram.at(0), system.gpu),
            (vram.at(4 * MIB), system.gpu),
            4 * MIB,
            &[*gate],
            &done,
        );
        fixture.import(&image, &pattern(2, 1960));
        assert_bytes(&fixture.export(&image, 4), &pattern(2, 1960));
        gate.store(0);
        done.wait();
    }

    #[machine("--gpu gfx1100")]
    #[traced]
    fn a_copy_kernel_leaves_most_wave_slots_free() {
        let system = System::start();
        let (from, to) = (system.vram(4 * MIB), system.vram(4 * MIB));
        let grid = |work: &dyn Fn()| Trace::of(work).last("aql.dispatch").number("grid");
        assert_eq!(
            grid(&|| hsa_memory_copy(to.address, from.address, to.size).check()),
            12_288
        );
        assert_eq!(
            grid(&|| hsa_amd_memory_fill(to.address, 1, MIB).check()),
            3072
        );
    }

    #[simulates("--gpu gfx942 --vram 1024")]
    #[unchecked("counts memory, of which the checker takes some")]
    fn sizes_that_share_a_block_fill_vram() {
        let system = System::start();
        let _rest = leave_vram(&system, GIB);
        let (pool, free) = (system.gpu.pool(COARSE), system.gpu.available_memory());
        let mixes = [
            [1152, 768],
            [1984, 64],
            [1028, 1020],
            [6144, 2048],
            [8192, 10240],
        ];
        for mix in mixes {
            // Whatever the last mix left in a cache must not be in the way.
            assert_round_trip(&system, 1, 100);
            let sizes = mix.into_iter().cycle().map(|size| size * KIB);
            let buffers = Vec::from_iter(sizes.map_while(|size| try_allocate(pool, size)));
            let taken: usize = buffers.iter().map(|buffer| buffer.size).sum();
            let pair = (mix[0] + mix[1]) * KIB;
            let best = free / pair.next_multiple_of(2 * MIB) * pair;
            assert!(
                taken >= best / 100 * 97,
                "{taken} of {best} bytes with {mix:?}"
            );
        }
    }

    #[simulates("--gpu gfx942 --vram 1024")]
    fn memory_with_flags_is_not_rounded_up_once_that_would_matter() {
        let system = System::start();
        let (before, flags) = (counter(c"vram_bytes"), HSA_AMD_MEMORY_POOL_UNCACHED_FLAG.0);
        for _ in 0..400 {
            hsa_amd_memory_pool_allocate(
                system.gpu.pool(COARSE),
                1100 * KIB,
                flags,
                &mut null_mut(),
            )
            .check();
        }
        assert!(
            (counter(c"vram_bytes") - before) as usize
                <= 400 * 1100 * KIB + vram_size(&system) / 100
        );
        exit(0);
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to count pinned host memory")]
    fn host_memory_takes_little_more_than_was_asked_for() {
        let system = System::start();
        let pool = system.cpu.pool(FINE);
        let (before, total) = (
            counter(c"system_bytes"),
            pool.info::<usize>(HSA_AMD_MEMORY_POOL_INFO_SIZE),
        );
        let size = (total / 4096).next_power_of_two() / 2 + 4 * KIB;
        let _buffers = Vec::from_iter((0..2000).map(|_| pool.allocate(size)));
        assert!((counter(c"system_bytes") - before) as usize <= 2000 * size + total / 100);
    }

    #[simulates("--gpu gfx942 --vram 4096")]
    fn threads_that_fit_together_are_never_refused() {
        let system = System::start();
        let _taken = nearly_full(&system, 160 * MIB);
        in_threads(4, |thread| {
            for number in random(thread as u64).take(quick_or_long(2000, 100_000)) {
                drop(system.vram((1 + number as usize % 16) * 2 * MIB));
            }
        });
    }

    #[machine("--gpu gfx942 --vram 4096")]
    #[needs_imitation("to stall calls")]
    fn an_allocation_waits_for_blocks_that_are_being_released() {
        let system = System::start();
        let _taken = nearly_full(&system, 200 * MIB);
        let started = std::time::Instant::now();
        fail("ioctl,name=FREE_MEM,delay=50");
        // A library with no cache releases nothing later.
        eventually(|| counter(c"injected") > 0 || started.elapsed().as_secs() >= 2);
        assert!(system.gpu.available_memory() >= 198 * MIB);
        let _large = system.vram(190 * MIB);
        fail("");
    }

    #[machine("--gpu gfx942 --vram 1024")]
    #[needs_imitation("to stall calls")]
    fn threads_that_fit_in_one_block_are_never_refused() {
        let system = System::start();
        let last = system.vram(2 * MIB);
        let _taken = take_all_vram(&system);
        drop(last);
        fail("ioctl,name=MAP_MEM,delay=50");
        let all_have_one = std::sync::Barrier::new(4);
        in_threads(4, |_| {
            let buffer = try_allocate(system.gpu.pool(COARSE), 256 * KIB);
            all_have_one.wait();
            assert!(buffer.is_some());
        });
        fail("");
    }

    #[simulates("--machine desktop --vram 1024")]
    fn a_small_buffer_is_exported_when_vram_is_full() {
        let system = System::start();
        let buffer = system.vram(4 * KIB);
        drop(system.vram(4 * KIB));
        let _taken = take_all_vram(&system);
        hsa_amd_portable_export_dmabuf(buffer.address, buffer.size, &mut 0, &mut 0).check();
    }

    #[simulates("--gpu gfx942")]
    #[unchecked("asks for copies past the end of a buffer")]
    fn a_buffer_is_exported_and_copied_to_the_end_of_its_last_page() {
        let system = System::start();
        for size in [100, 5000, 3 * MIB + 100] {
            let (buffer, pages) = (system.vram(size), size.next_multiple_of(4 * KIB));
            let export = |len| hsa_amd_portable_export_dmabuf(buffer.address, len, &mut 0, &mut 0);
            export(pages).check();
            export(pages + 1).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
            let (sent, mut back) = (pattern(1, pages), vec![0u8; pages]);
            hsa_memory_copy(buffer.address, sent.as_ptr().cast(), pages).check();
            hsa_memory_copy(back.as_mut_ptr().cast(), buffer.address, pages).check();
            assert_bytes(&back, &sent);
        }
    }

    #[machine("--gpu gfx942,gfx942,gfx942")]
    #[needs_imitation("for a hive")]
    fn a_buffer_that_does_not_fill_its_block_keeps_each_gpu_it_is_given() {
        let system = System::start();
        let (vram, host) = (system.gpu.pool(COARSE), system.cpu.pool(FINE));
        for (pool, size) in [(vram, 3 * MIB), (vram, 2 * MIB - 4), (host, 5000)] {
            let buffer = pool.allocate(size).shared_with(&system.gpus[1..2]);
            let buffer = buffer
                .holding(&pattern(1, size))
                .shared_with(&system.gpus[2..]);
            assert_bytes(
                &read_by_kernel(&system, system.gpus[1], buffer.address, 100),
                &pattern(1, 100),
            );
        }
    }

    #[simulates("--gpu gfx942")]
    fn small_host_buffers_share_page_tables() {
        let system = System::start();
        let buffers = Vec::from_iter((0..1000).map(|_| system.host(4 * KIB)));
        let tables = buffers
            .iter()
            .map(|buffer| buffer.address.addr() / (2 * MIB));
        assert!(std::collections::BTreeSet::from_iter(tables).len() < 30);
    }

    #[simulates("--gpu gfx942")]
    fn a_buffer_is_attached_to_the_end_of_its_last_page() {
        two_processes(
            |system, line| {
                let buffer = system.vram(5000);
                line.send(handle_of(&buffer));
                line.meet();
            },
            |_, line| {
                hsa_amd_ipc_memory_detach(attach(line.receive(), 8 * KIB)).check();
                line.meet();
            },
        );
    }

    #[simulates("--gpu gfx942")]
    fn an_attachment_takes_one_mapping_and_no_descriptor() {
        const COUNT: usize = 300;
        two_processes(
            |system, line| {
                let buffers = Vec::from_iter((0..COUNT).map(|_| system.vram(4 * KIB)));
                buffers
                    .iter()
                    .for_each(|buffer| line.send(handle_of(buffer)));
                line.meet();
            },
            |_, line| {
                let used = || {
                    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap();
                    mappings.lines().count() + std::fs::read_dir("/proc/self/fd").unwrap().count()
                };
                let before = used();
                (0..COUNT).for_each(|_| _ = attach(line.receive(), 4 * KIB));
                assert!(used() - before <= COUNT + 20);
                line.meet();
            },
        );
    }

    #[machine("--gpu gfx942 --vram 4096")]
    #[needs_imitation("to make calls fail")]
    #[stock_fails("tries a mapping only once")]
    fn cached_blocks_give_way_to_page_tables() {
        let system = System::start();
        let _taken = nearly_full(&system, 200 * MIB);
        let before = counter(c"vram_bytes");
        fail("ioctl,name=MAP_MEM,nth=1,errno=ENOMEM");
        let _buffer = system.host(5 * MIB);
        assert_eq!(counter(c"injected"), 1);
        assert!(counter(c"vram_bytes") < before);
    }

    #[simulates("--gpu gfx90a --vram 4096")]
    fn cached_blocks_give_way_to_code_queues_scratch_and_handles() {
        let system = System::start();
        for work in 0..3 {
            let _taken = nearly_full(&system, 64 * MIB);
            match work {
                0 => assert_gpu_computes(&system, system.gpu),
                1 => assert_small_scratch_works(&system),
                _ => hsa_amd_vmem_handle_release(create(system.gpu, 56 * MIB)).check(),
            }
        }
    }

    #[machine("--gpu gfx90a --vram 4096")]
    fn cached_blocks_do_not_cost_a_queue_its_scratch_reserve() {
        let system = System::start();
        let (host, vram) = (system.host(KIB), system.vram(KIB));
        copy((host.address, system.cpu), (vram.address, system.gpu), KIB);
        let _taken = fill_vram(&system, 1160 * MIB);
        drop(system.vram(100 * MIB));
        let _queue = Queue::new(system.gpu);
        assert!(system.gpu.available_memory() <= (1160 - 140) * MIB);
    }

    #[simulates("--gpu gfx942")]
    fn a_host_pool_leaves_its_limit_to_the_kernel() {
        let system = System::start();
        let pool = system.cpu.pool(FINE);
        let size: usize = pool.info(HSA_AMD_MEMORY_POOL_INFO_SIZE);
        let most: usize = pool.info(HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE);
        assert_eq!(most, 2 * (size & !(4 * KIB - 1)));
    }

    #[simulates("--gpu gfx942")]
    fn a_queue_fits_under_a_limit_on_addresses() {
        library();
        // The scratch pool alone is 32 GiB.
        limit_addresses(process_status("VmSize") * KIB + 33 * GIB);
        assert_small_scratch_works(&System::start());
    }

    #[simulates("--gpu gfx942")]
    #[stock_fails("aborts without room for its scratch pool")]
    fn a_limit_on_addresses_is_named_once() {
        library();
        // Room for a shrunken scratch pool, two of the largest save areas and each thread's malloc arena.
        limit_addresses(process_status("VmSize") * KIB + 2 * GIB);
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
        let refuse = || assert!(try_allocate(system.gpu.pool(COARSE), 2 * GIB).is_none());
        let said = said_during(|| (0..3).for_each(|_| refuse()));
        let (limit, request) = said.split_once('\n').unwrap();
        assert_one_line(limit, &["ulimit -v"]);
        assert_one_line(request, &["cannot allocate 2 GiB", "another limit"]);
    }

    #[env("HSA_SVM_GUARD_PAGES", "4294967295")]
    #[prints(|text| text.contains("HSA_SVM_GUARD_PAGES") && text.contains("up to 262144"))]
    #[stock_fails("aborts")]
    fn guard_pages_that_would_use_up_the_addresses_are_refused() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
    }
);
