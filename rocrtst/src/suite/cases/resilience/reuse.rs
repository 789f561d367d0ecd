//! Memory that has been used before is as the kernel would have given it.

use super::super::sharing::{attach, handle_of, two_processes};
use super::conditions::*;

const SECRET: u32 = 0x5ec2_e75e;

unsafe fn soil(buffer: &Buffer) {
    hsa_amd_memory_fill(buffer.address, SECRET, buffer.size / 4).check();
}

/// Reads by an engine, which does not mind where allocations end.
unsafe fn read(system: &System, address: *mut c_void, size: usize) -> Vec<u8> {
    let target = system.host(size);
    copy((target.address, system.cpu), (address, system.gpu), size);
    target.bytes().to_vec()
}

unsafe fn assert_zeros(system: &System, buffer: &Buffer) {
    assert_bytes(
        &read(system, buffer.address, buffer.size),
        &vec![0; buffer.size],
    );
}

unsafe fn allocate_with(pool: hsa_amd_memory_pool_t, size: usize, flags: u32) -> Buffer {
    let address = out(|it| hsa_amd_memory_pool_allocate(pool, size, flags, it));
    Buffer::adopt(address, size)
}

unsafe fn assert_new_vram_is_zero() {
    let system = System::start();
    let [executable, uncached] = [
        HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG,
        HSA_AMD_MEMORY_POOL_UNCACHED_FLAG,
    ]
    .map(|it| it.0);
    let kinds = [
        (2 * MIB, 0),
        (5 * MIB + 4, 0),
        (4 * KIB, executable),
        (MIB, uncached),
    ];
    for (size, flags) in kinds {
        for round in 0..4 {
            let buffer = allocate_with(system.gpu.pool(COARSE), size, flags);
            assert_zeros(&system, &buffer);
            soil(&buffer);
            drop(buffer);
            // With time for a wipe to finish, and without.
            if round % 2 == 0 {
                pause();
            }
        }
    }
}

/// The borrower reads all of the 2 MiB blocks that its memory is in.
unsafe fn assert_borrower_sees_nothing_freed(size: usize) {
    let shared = size - size / 8;
    two_processes(
        |system, line| {
            let freed = system.vram(size);
            soil(&freed);
            assert_eq!(read(system, freed.address, 4), SECRET.as_bytes());
            drop(freed);
            pause();
            let data = system.vram(shared);
            hsa_amd_memory_fill(data.address, 0, shared / 4).check();
            line.send(handle_of(&data));
            line.meet();
            soil(&system.vram(8 * KIB));
            line.meet();
            line.meet();
        },
        |system, line| {
            let data = attach(line.receive(), shared);
            let (start, len) = (
                data.map_addr(|it| it & !(2 * MIB - 1)),
                size.next_multiple_of(2 * MIB),
            );
            assert_bytes(&read(system, start, len), &vec![0; len]);
            line.meet();
            line.meet();
            assert_bytes(&read(system, start, len), &vec![0; len]);
            line.meet();
        },
    );
}

/// Frees a block, and keeps using others of the same heap until it has gone.
unsafe fn assert_released_despite_use(system: &System, size: usize, used_size: usize) {
    assert_round_trip(system, 1, 100);
    let _steady = system.vram(used_size);
    drop(system.vram(used_size));
    let (blocks, held) = (Vec::from_iter((0..4).map(|_| system.vram(size))), || {
        counter(c"vram_bytes")
    });
    let rest = held() - 4 * size as i64;
    blocks.into_iter().for_each(|block| {
        drop(block);
        pause();
    });
    let freed = std::time::Instant::now();
    // A block in steady use has a few copies, while their wipes are under way.
    while held() > rest + 4 * used_size as i64 {
        assert!(
            freed.elapsed().as_secs() < 2,
            "{} bytes are held",
            held() - rest
        );
        drop(system.vram(used_size));
        pause();
    }
}

cases!(
    fn new_vram_is_zero() {
        assert_new_vram_is_zero();
    }

    #[machine("--machine desktop")]
    fn new_vram_is_zero_with_a_small_bar() {
        assert_new_vram_is_zero();
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    fn new_vram_is_zero_without_engines() {
        assert_new_vram_is_zero();
    }

    fn small_buffers_are_zero_beyond_the_one_block_that_is_kept() {
        let system = System::start();
        let many = || Vec::from_iter((0..16).map(|_| system.vram(MIB)));
        let first = many();
        first.iter().for_each(|buffer| soil(buffer));
        assert_eq!(read(&system, first[0].address, 4), SECRET.as_bytes());
        drop(first);
        pause();
        many()[2..]
            .iter()
            .for_each(|buffer| assert_zeros(&system, buffer));
    }

    #[machine("--gpu gfx1100")]
    #[traced]
    #[ours_only("has the kernel wipe each block")]
    fn a_freed_block_is_wiped_by_an_engine_and_reused() {
        let system = System::start();
        assert_round_trip(&system, 1, 100);
        let trace = Trace::of(|| {
            for _ in 0..5 {
                let wipes = Trace::so_far().all("sdma.fence").len();
                drop(system.vram(4 * MIB));
                eventually(|| Trace::so_far().all("sdma.fence").len() > wipes);
                pause();
            }
        });
        assert_eq!(trace.all("ioctl ALLOC_MEMORY_OF_GPU").len(), 1);
        assert_eq!(trace.all("sdma.fill").len(), 5);
        assert_eq!(trace.all("sdma.gcr").len(), 10);
    }

    #[simulates("--gpu gfx942 --vram 1024")]
    fn freeing_never_waits_behind_a_gated_copy() {
        let system = System::start();
        let (gate, done) = (Signal::new(1), Signal::new(1));
        let (host, vram) = (system.host(KIB), system.vram(KIB));
        start_copy(
            (host.address, system.cpu),
            (vram.address, system.gpu),
            KIB,
            &[*gate],
            &done,
        );
        for _ in 0..8 {
            let buffer = system.vram(4 * MIB);
            assert_bytes(&buffer.download()[..KIB], &[0; KIB]);
            hsa_amd_memory_fill(buffer.address, SECRET, KIB).check();
        }
        drop(fill_vram(&system, 0));
        gate.store(0);
        done.wait();
    }

    #[stock_fails("shows a borrower the rest of a small allocation's block")]
    fn a_borrower_of_a_small_buffer_sees_nothing_that_was_freed() {
        assert_borrower_sees_nothing_freed(MIB);
    }

    #[machine("--machine desktop")]
    #[stock_fails("shows a borrower the rest of a small allocation's block")]
    fn nor_does_one_with_a_small_bar() {
        assert_borrower_sees_nothing_freed(64 * KIB);
    }

    fn a_borrower_of_a_large_buffer_sees_nothing_that_was_freed() {
        assert_borrower_sees_nothing_freed(8 * MIB);
    }

    #[simulates("--gpu gfx942")]
    fn memory_is_reused_once_its_borrowers_have_gone() {
        const ROUNDS: usize = 200;
        two_processes(
            |system, line| {
                let before = counter(c"vram_bytes");
                let _kept = Vec::from_iter((0..ROUNDS).map(|round| {
                    let lent = system.vram(256 * KIB);
                    let (handle, kept) = (handle_of(&lent), system.vram(4 * KIB));
                    if round % 3 > 0 {
                        line.send(handle);
                        line.meet();
                        // It is freed before it is detached, or after.
                        let _late = (round % 3 == 1).then_some(lent);
                        line.meet();
                        line.meet();
                    }
                    kept
                }));
                assert!((counter(c"vram_bytes") - before) as usize <= 4 * MIB);
            },
            |_, line| {
                for _ in (0..ROUNDS).filter(|round| round % 3 > 0) {
                    let data = attach(line.receive(), 256 * KIB);
                    line.meet();
                    line.meet();
                    hsa_amd_ipc_memory_detach(data).check();
                    line.meet();
                }
            },
        );
    }

    fn protection_does_not_outlast_an_allocation() {
        let system = System::start();
        assert_round_trip(&system, 1, 100);
        let (host, vram) = (system.cpu.pool(FINE), system.gpu.pool(COARSE));
        let mut kinds = vec![(host, 4 * KIB), (host, 700 * KIB), (host, 4 * MIB)];
        if access(system.cpu, vram) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED {
            kinds.push((vram, 4 * MIB));
        }
        for (pool, size) in kinds {
            for protection in [libc::PROT_READ, libc::PROT_NONE, libc::PROT_READ] {
                let mut buffer = pool.allocate(size).shared_with(&[system.cpu]);
                buffer.bytes_mut().fill(1);
                assert_eq!(libc::mprotect(buffer.address, size, protection), 0);
                drop(buffer);
                pause();
            }
        }
    }

    fn a_forked_child_has_its_own_copy_of_host_memory() {
        let system = System::start();
        for size in [100, MIB, 5 * MIB] {
            drop(system.host(size));
            let mut buffer = system.host_with(&pattern(1, size));
            in_child(|| {
                assert_bytes(buffer.bytes(), &pattern(1, size));
                buffer.bytes_mut().fill(0);
            });
            assert_bytes(
                &read_by_kernel(&system, system.gpu, buffer.address, 100),
                &pattern(1, 100),
            );
        }
    }

    #[simulates("--gpu gfx942")]
    fn a_block_is_released_while_small_buffers_are_in_use() {
        assert_released_despite_use(&System::start(), 60 * MIB, 256);
    }

    #[simulates("--gpu gfx942")]
    fn a_block_is_released_while_other_blocks_are_in_use() {
        assert_released_despite_use(&System::start(), 60 * MIB, 4 * MIB);
    }

    #[simulates("--gpu gfx942")]
    #[ours_only("has no cache that expires")]
    fn a_block_that_moves_between_caches_keeps_its_age() {
        let system = System::start();
        assert_round_trip(&system, 1, 100);
        let (before, whole) = (counter(c"vram_bytes"), || system.vram(2 * MIB - 64 * KIB));
        let ([_kept, late], early) = ([(); 2].map(|()| whole()), [(); 4].map(|()| whole()));
        drop(early);
        let freed = std::time::Instant::now();
        std::thread::sleep(std::time::Duration::from_millis(1300));
        // With fewer blocks in use, most of the empty ones are surplus.
        drop(late);
        while (counter(c"vram_bytes") - before) as usize > 4 * MIB {
            assert!(freed.elapsed().as_secs() < 2);
            pause();
        }
    }

    #[machine("--gpu gfx90a")]
    #[needs_imitation("to count the kernel's objects")]
    fn a_queues_buffers_are_released_while_other_queues_come_and_go() {
        let system = System::start();
        drop(Queue::new(system.gpu));
        let with_one = counter(c"objects");
        drop([(); 4].map(|()| Queue::new(system.gpu)));
        let freed = std::time::Instant::now();
        while counter(c"objects") > with_one {
            assert!(freed.elapsed().as_secs() < 2);
            drop(Queue::new(system.gpu));
            pause();
        }
    }
);
