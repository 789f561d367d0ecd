//! Copies and fills on one GPU.

use super::support::*;

/// `(offset in the destination, offset in the source, size)`: aligned, misaligned alike, misaligned
/// differently, and too short to align.
const SHAPES: [(usize, usize, usize); 9] = [
    (0, 0, 1),
    (3, 1, 2),
    (0, 0, 4096),
    (1, 1, 15),
    (4, 8, 1028),
    (5, 5, 4099),
    (7, 2, 1021),
    (16, 32, 70_001),
    (255, 254, 9000),
];
const ROOM: usize = 72 * KIB;

/// Copies each shape, and checks that the bytes around it stay as they were.
unsafe fn assert_shapes(
    to: &dyn Fn() -> Buffer,
    from: Buffer,
    copy: impl Fn(*mut c_void, *mut c_void, usize),
) {
    let (background, bytes) = (pattern(1, ROOM), pattern(2, ROOM));
    let source = from.holding(&bytes);
    for (to_offset, from_offset, size) in SHAPES {
        let (target, mut expected) = (to().holding(&background), background.clone());
        expected[to_offset..][..size].copy_from_slice(&bytes[from_offset..][..size]);
        copy(target.at(to_offset), source.at(from_offset), size);
        assert_bytes(&target.download(), &expected);
    }
}

/// Every shape in all four directions.
unsafe fn assert_directions(copy: unsafe fn(Place, Place, usize)) {
    let system = System::start();
    let buffer = |owner| {
        if owner == system.cpu {
            system.host(ROOM)
        } else {
            system.vram(ROOM)
        }
    };
    for to in [system.cpu, system.gpu] {
        for from in [system.cpu, system.gpu] {
            assert_shapes(&|| buffer(to), buffer(from), |target, source, size| {
                copy((target, to), (source, from), size)
            });
        }
    }
}

/// Chains copies from the host to the GPU, across it, back, and across the host.
unsafe fn assert_dependencies_hold(gate_count: usize) {
    let system = System::start();
    let (cpu, gpu, size) = (system.cpu, system.gpu, 3000);
    let (mut source, first, second) = (system.host(size), system.vram(size), system.vram(size));
    let (back, result) = (system.host(size), system.host(size));
    let places = [
        (source.address, cpu),
        (first.address, gpu),
        (second.address, gpu),
        (back.address, cpu),
        (result.address, cpu),
    ];

    let (gates, done) = (Signal::many(gate_count, 1), Signal::many(4, 1));
    let (last, others) = gates.split_last().unwrap();
    // An engine polls 32 bits at a time, and the low half of this is already zero.
    last.store(1 << 32);
    start_copy(places[1], places[0], size, &handles(&gates), &done[0]);
    for link in 1..4 {
        start_copy(
            places[link + 1],
            places[link],
            size,
            &[*done[link - 1]],
            &done[link],
        );
    }
    others.iter().for_each(|gate| gate.store(0));
    assert_held(&done[0], 1);
    source.bytes_mut().copy_from_slice(&pattern(1, size));
    last.store(0);
    done[3].wait();
    assert_bytes(result.bytes(), source.bytes());
}

/// Sends `count` words to the GPU one by one, from several threads, with one signal for all.
unsafe fn assert_many_small_copies(count: usize) {
    let system = System::start();
    let (source, target) = (
        system.host_with(&pattern(1, count * 4)),
        system.vram(count * 4),
    );
    let done = Signal::new(count as i64);
    in_threads(3, |thread| {
        for at in (thread * 4..count * 4).step_by(12) {
            start_copy(
                (target.at(at), system.gpu),
                (source.at(at), system.cpu),
                4,
                &[],
                &done,
            );
        }
    });
    done.wait();
    assert_bytes(&target.download(), source.bytes());
}

cases!(
    /// With no guard pages, the GPU's addresses for a range tend to end just where the range starts.
    #[env("HSA_USE_SVM", "0")]
    #[env("HSA_SVM_GUARD_PAGES", "0")]
    fn locked_memory_is_copied_by_its_host_address() {
        let _system = System::start();
        let (source, flags) = ([7u8; 4096], libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        for _ in 0..50 {
            let page = libc::mmap(
                null_mut(),
                source.len(),
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            );
            out(|it| hsa_amd_memory_lock(page, source.len(), null_mut(), 0, it));
            hsa_memory_copy(page, source.as_ptr().cast(), source.len()).check();
            assert!(*page.cast::<[u8; 4096]>() == source);
        }
    }

    fn synchronous_in_every_direction() {
        assert_directions(|to, from, size| hsa_memory_copy(to.0, from.0, size).check());
    }

    fn asynchronous_in_every_direction() {
        assert_directions(copy);
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    fn asynchronous_in_every_direction_by_kernels() {
        assert_directions(copy);
    }

    fn synchronous_with_ordinary_memory() {
        let system = System::start();
        let (bytes, vram) = (pattern(1, ROOM), system.vram(ROOM));
        for (to, from, size) in SHAPES {
            let mut result = vec![0u8; size + 2];
            hsa_memory_copy(vram.at(to), bytes[from..].as_ptr().cast(), size).check();
            hsa_memory_copy(result[1..].as_mut_ptr().cast(), vram.at(to), size).check();
            assert_bytes(&result, &[&[0], &bytes[from..][..size], &[0]].concat());
        }
    }

    /// Past both the size at which a GPU copies to itself by kernel and the smallest packet limit.
    fn large() {
        assert_round_trip(&System::start(), 1, 4 * MIB + 4099);
    }

    fn nothing_is_copied_for_size_zero() {
        let system = System::start();
        let (source, target, done) = (system.host_with(&[1]), system.host(1), Signal::new(1));
        hsa_memory_copy(target.address, source.address, 0).check();
        hsa_amd_memory_fill(target.address, 1, 0).check();
        start_copy(
            (target.address, system.gpu),
            (source.address, system.cpu),
            0,
            &[],
            &done,
        );
        assert_held(&done, 1);
        assert_eq!(target.bytes(), [0]);
    }

    fn waits_for_dependencies() {
        assert_dependencies_hold(5);
    }

    #[stock_fails("overruns its stack with more than five")]
    fn waits_for_many_dependencies() {
        assert_dependencies_hold(12);
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    fn waits_for_dependencies_by_kernels() {
        // More than one barrier packet holds.
        assert_dependencies_hold(7);
    }

    fn is_ordered_with_kernels_by_signals() {
        let system = System::start();
        let (queue, program, size) = (Queue::new(system.gpu), Program::basic(system.gpu), 2048);
        let (input, result, vram) = (
            system.host_with(&pattern(1, size)),
            system.host(size),
            system.vram(size),
        );
        let kernel = program.kernel("axpy");
        let arguments =
            kernel.arguments(&system, &[vram.argument(), vram.argument(), pair(2, 512)]);
        let [uploaded, passed, computed, downloaded] = [1; 4].map(Signal::new);
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*uploaded], &passed));
        queue.submit(kernel.packet(512, &arguments, &computed));
        start_copy(
            (result.address, system.cpu),
            (vram.address, system.gpu),
            size,
            &[*computed],
            &downloaded,
        );
        start_copy(
            (vram.address, system.gpu),
            (input.address, system.cpu),
            size,
            &[],
            &uploaded,
        );
        downloaded.wait();
        let tripled: Vec<_> = input.words().iter().map(|it| it.wrapping_mul(3)).collect();
        assert_eq!(result.words(), tripled);
    }

    /// A copy takes at least 60 bytes of the engine's ring, which has at most 8 MiB.
    fn the_engine_ring_wraps() {
        assert_many_small_copies(150_000);
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    #[simulates("--gpu gfx1030")]
    fn the_kernel_ring_wraps() {
        assert_many_small_copies(1500);
    }

    fn threads_copy_at_once() {
        let system = System::start();
        in_threads(4, |thread| {
            for size in random(thread as u64).take(10) {
                assert_round_trip(&system, size, 1 + size as usize % 20_000);
                let bytes = pattern(size % 100, 1 + size as usize % 3000);
                assert_bytes(&system.vram(bytes.len()).holding(&bytes).download(), &bytes);
            }
        });
    }

    fn on_each_engine_that_is_offered() {
        let system = System::start();
        let (cpu, gpu) = (system.cpu, system.gpu);
        let offered = out(|it| hsa_amd_memory_copy_engine_status(gpu, cpu, it));
        assert_ne!(offered, 0);
        for (engine, _) in hsa_amd_sdma_engine_id_t::ALL
            .iter()
            .filter(|it| it.0.0 & offered != 0)
        {
            let (source, target, done) = (
                system.host_with(&pattern(engine.0.into(), 777)),
                system.vram(777),
                Signal::new(1),
            );
            hsa_amd_memory_async_copy_on_engine(
                target.address,
                gpu,
                source.address,
                cpu,
                777,
                0,
                null(),
                *done,
                *engine,
                true,
            )
            .check();
            done.wait();
            assert_bytes(&target.download(), source.bytes());
        }
    }

    fn a_box_between_pitched_buffers() {
        let system = System::start();
        let dimensions = |[x, y, z]: [usize; 3]| hsa_dim3_t {
            x: x as u32,
            y: y as u32,
            z: z as u32,
        };
        for (to, from, range) in [
            ([0, 0, 0], [0, 0, 0], [64, 4, 1]),
            ([3, 1, 2], [6, 2, 1], [37, 5, 2]),
            ([16, 2, 0], [32, 0, 1], [48, 3, 3]),
        ] {
            let (source, mut expected) = (system.host_with(&pattern(1, 4096)), pattern(2, 4096));
            let (target, done) = (system.vram(4096).holding(&expected), Signal::new(1));
            let target_box = hsa_pitched_ptr_t {
                base: target.address,
                pitch: 80,
                slice: 800,
            };
            let source_box = hsa_pitched_ptr_t {
                base: source.address,
                pitch: 128,
                slice: 1024,
            };
            hsa_amd_memory_async_copy_rect(
                &target_box,
                &dimensions(to),
                &source_box,
                &dimensions(from),
                &dimensions(range),
                system.gpu,
                hsaHostToDevice,
                0,
                null(),
                *done,
            )
            .check();
            for (y, z) in (0..range[2]).flat_map(|z| (0..range[1]).map(move |y| (y, z))) {
                let row = |it: &hsa_pitched_ptr_t, at: [usize; 3]| {
                    at[0] + (at[1] + y) * it.pitch + (at[2] + z) * it.slice
                };
                expected[row(&target_box, to)..][..range[0]]
                    .copy_from_slice(&source.bytes()[row(&source_box, from)..][..range[0]]);
            }
            done.wait();
            assert_bytes(&target.download(), &expected);
        }
    }

    fn fill_touches_only_its_words() {
        let system = System::start();
        for pool in [system.gpu.pool(COARSE), system.cpu.pool(FINE)] {
            for (first, count) in [(0, 1), (1, 2), (3, 1021), (4, 16_384), (5, 17_001)] {
                let mut expected = pattern(1, ROOM);
                let target = pool
                    .allocate(ROOM)
                    .shared_with(&[system.gpu])
                    .holding(&expected);
                hsa_amd_memory_fill(target.at(first * 4), 0x0102_0304, count).check();
                expected[first * 4..][..count * 4]
                    .copy_from_slice(vec![0x0102_0304u32; count].as_bytes());
                assert_bytes(&target.download(), &expected);
            }
        }
    }

    #[stock_fails("repeats the value's low byte")]
    fn fill_works_where_no_gpu_has_access() {
        let system = System::start();
        let target = system.cpu.pool(FINE).allocate(16);
        hsa_amd_memory_fill(target.at(4), 0x0102_0304, 2).check();
        assert_eq!(target.words(), [0, 0x0102_0304, 0x0102_0304, 0]);
    }

    #[unchecked("asks for a fill past the end of a buffer")]
    fn fill_refuses_memory_that_is_not_the_runtimes() {
        let system = System::start();
        let (mut ordinary, small) = ([0u32; 4], system.vram(64));
        hsa_amd_memory_fill(ordinary.as_mut_ptr().cast(), 1, 4)
            .is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        hsa_amd_memory_fill(small.address, 1, MIB).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
    }
);
