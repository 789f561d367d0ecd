//! Batches of copies.

use std::collections::BTreeSet;

use super::support::*;

type Operation = hsa_amd_memory_copy_op_t;

const SIZE: usize = 4 * KIB;
const LINEAR: hsa_amd_memory_copy_op_type_t = HSA_AMD_MEMORY_COPY_OP_LINEAR;
const BROADCAST: hsa_amd_memory_copy_op_type_t = HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST;
const SWAP: hsa_amd_memory_copy_op_type_t = HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP;
const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;

/// A copy from the host to the first GPU, which has not started.
struct Upload {
    from: Buffer,
    to: Buffer,
    done: Signal,
    operation: Operation,
}

impl Upload {
    fn new(system: &System) -> Self {
        let (from, done) = (system.host_with(&pattern(1, SIZE)), Signal::new(1));
        let to = system.vram(SIZE).holding(&[0; SIZE]);
        let operation = copy_operation(
            (to.address, system.gpu),
            (from.address, system.cpu),
            SIZE,
            &done,
        );
        Self {
            from,
            to,
            done,
            operation,
        }
    }

    #[track_caller]
    fn assert_arrives(&self) {
        self.done.wait();
        assert_bytes(&self.to.download(), self.from.bytes());
    }
}

/// Runs three operations behind two gates: a plain one, and two lists that share a signal.
unsafe fn assert_lists_copy(system: &System) {
    const SIZES: [usize; 4] = [1, 4093, 20 * KIB, 300 * KIB];
    let (cpu, gpu, upload) = (system.cpu, system.gpu, Upload::new(system));
    let (gates, done) = (Signal::many(2, 1), Signal::new(2));
    let bytes = SIZES.map(|size| pattern(size as u64, size));
    let on_host = bytes.each_ref().map(|it| system.host_with(it));
    let in_vram = bytes.each_ref().map(|it| system.vram(it.len()).holding(it));
    let up = SIZES.map(|size| (system.vram(size), gpu));
    // Those from the GPU go to the host and to the GPU in turn.
    let across = SIZES.map(|size| match size % 2 {
        0 => (system.vram(size), gpu),
        _ => (system.host(size), cpu),
    });
    let lists = [(&up, &on_host), (&across, &in_vram)].map(|(to, from)| {
        let entries = to.iter().zip(from);
        Entries::new(
            entries.map(|((to, agent), from)| ((to.address, *agent), from.address, to.size)),
        )
    });
    let [first, second] =
        [(0, cpu), (1, gpu)].map(|(list, source)| lists[list].operation(LINEAR, source, &done));
    start_batch(&[upload.operation, first, second], &handles(&gates)).check();
    for gate in &gates {
        assert_held(&done, 2);
        assert_eq!(upload.done.load(), 1);
        gate.store(0);
    }
    done.wait();
    upload.assert_arrives();
    assert_held(&done, 0);
    for ((buffer, _), bytes) in up.iter().chain(&across).zip(bytes.iter().cycle()) {
        assert_bytes(&buffer.download(), bytes);
    }
}

/// Copies some of the first GPU's memory to a place of each agent's, `skew` bytes further in each time.
unsafe fn broadcast(system: &System, agents: &[hsa_agent_t], size: usize, skew: usize) -> Trace {
    let (bytes, done) = (pattern(2, size), Signal::new(1));
    let source = system.vram(size).holding(&bytes);
    let allocate = |agent: &hsa_agent_t| {
        agent
            .pool(COARSE)
            .allocate(size + skew * agents.len())
            .shared_with(&system.gpus)
    };
    let targets = Vec::from_iter(agents.iter().map(allocate));
    let entry = |index: usize| {
        (
            (targets[index].at(index * skew), agents[index]),
            source.address,
            size,
        )
    };
    let entries = Entries::new((0..agents.len()).map(entry));
    let trace = Trace::of(|| {
        start_batch(&[entries.operation(BROADCAST, system.gpu, &done)], &[]).check();
        done.wait();
    });
    for (index, target) in targets.iter().enumerate() {
        assert_bytes(&target.download()[index * skew..][..size], &bytes);
    }
    trace
}

unsafe fn packets_of_broadcast(size: usize, skew: usize) -> usize {
    let system = System::start();
    broadcast(&system, &[system.gpu; 5], size, skew)
        .all("sdma.copy")
        .len()
}

fn as_swap(operation: Operation) -> Operation {
    Operation {
        r#type: SWAP.0 as u16,
        unused_size: operation.size,
        ..operation
    }
}

cases!(
    #[newer]
    fn each_operation_waits_and_decrements_once() {
        assert_lists_copy(&System::start());
    }

    #[newer]
    #[env("HSA_ENABLE_SDMA", "0")]
    fn kernels_copy_where_there_are_no_engines() {
        let system = System::start();
        assert_lists_copy(&system);
        start_batch(&[as_swap(Upload::new(&system).operation)], &[]).is(INVALID);
    }

    #[newer]
    #[machine("--machine desktop")]
    fn operations_share_a_signal_without_atomics() {
        let system = System::start();
        assert_lists_copy(&system);
        let (mut upload, word) = (Upload::new(&system), system.host(8));
        upload.operation.signal.operation = HSA_AMD_MEMORY_COPY_SIGNAL_ADD.0 as u16;
        upload.operation.signal.addr = word.address;
        start_batch(&[upload.operation], &[]).is(HSA_STATUS_ERROR_NOT_SUPPORTED);
    }

    #[newer]
    #[machine("--gpu gfx906")]
    fn the_host_waits_for_an_engine_that_polls_badly() {
        let (system, gate, done) = (System::start(), Signal::new(1), Signal::new(2));
        let (from, vram, back) = (
            system.host_with(&pattern(1, SIZE)),
            system.vram(SIZE),
            system.host(SIZE),
        );
        let half = |at| {
            copy_operation(
                (vram.at(at), system.gpu),
                (from.at(at), system.cpu),
                SIZE / 2,
                &done,
            )
        };
        start_batch(&[half(0), half(SIZE / 2)], &[*gate]).check();
        assert_held(&done, 2);
        gate.store(0);
        done.wait();
        copy((back.address, system.cpu), (vram.address, system.gpu), SIZE);
        assert_bytes(back.bytes(), from.bytes());
    }

    #[newer]
    #[machine("--gpu gfx942")]
    #[traced]
    fn a_small_broadcast_pairs_destinations_that_are_aligned_alike() {
        assert_eq!(packets_of_broadcast(SIZE, 0), 3);
        assert_eq!(packets_of_broadcast(SIZE, 4), 5);
        assert_eq!(packets_of_broadcast(16 * KIB, 0), 5);
    }

    #[newer]
    #[machine("--gpu gfx942")]
    #[traced]
    fn hsa_sdma_linear_b2b() {
        std::env::set_var("HSA_SDMA_LINEAR_B2B", "1");
        assert_eq!(packets_of_broadcast(SIZE, 0), 5);
        std::env::set_var("HSA_SDMA_LINEAR_B2B", "0");
        assert_eq!(packets_of_broadcast(MIB, 0), 3);
    }

    #[newer]
    #[machine("--gpu gfx942,gfx942,gfx942")]
    #[traced]
    fn a_broadcast_takes_each_peers_own_engine() {
        let system = System::start();
        let trace = broadcast(
            &system,
            &[system.gpus[1], system.gpus[2], system.cpu],
            MIB,
            0,
        );
        let engines = BTreeSet::from_iter(trace.engine_copies().iter().map(|it| it.0));
        assert_eq!(engines.len(), 3);
    }

    #[newer]
    #[machine("--gpu gfx942")]
    fn a_swap_exchanges_both_ranges() {
        // More than one packet holds.
        const LARGE: usize = 5 * MIB + 3;
        let (system, done) = (System::start(), Signal::new(1));
        let bytes = [1, 2].map(|seed| pattern(seed, LARGE));
        let (host, vram) = (
            system.host_with(&bytes[0]),
            system.vram(LARGE).holding(&bytes[1]),
        );
        let swap = as_swap(copy_operation(
            (vram.address, system.gpu),
            (host.address, system.cpu),
            LARGE,
            &done,
        ));
        start_batch(
            &[Operation {
                dst: vram.at(32),
                ..swap
            }],
            &[],
        )
        .is(INVALID);
        start_batch(
            &[Operation {
                unused_size: 64,
                ..swap
            }],
            &[],
        )
        .is(INVALID);
        start_batch(&[swap], &[]).check();
        done.wait();
        assert_bytes(host.bytes(), &bytes[1]);
        assert_bytes(&vram.download(), &bytes[0]);

        let parts = [(0, MIB), (MIB, LARGE - MIB)];
        let entries =
            Entries::new(parts.map(|(at, size)| ((host.at(at), system.cpu), vram.at(at), size)));
        done.store(1);
        start_batch(&[entries.operation(SWAP, system.gpu, &done)], &[]).check();
        done.wait();
        assert_bytes(host.bytes(), &bytes[0]);
        assert_bytes(&vram.download(), &bytes[1]);
    }

    #[newer]
    #[machine("--gpu gfx1100")]
    fn what_the_engines_cannot_do_is_refused() {
        let system = System::start();
        let upload = Upload::new(&system);
        start_batch(&[as_swap(upload.operation)], &[]).is(INVALID);
        for indirect in 3..=5 {
            start_batch(
                &[Operation {
                    r#type: indirect,
                    ..upload.operation
                }],
                &[],
            )
            .is(INVALID);
        }
        assert_held(&upload.done, 1);
    }

    #[newer]
    fn boxes_land_in_their_places() {
        let system = System::start();
        let upload = Upload::new(&system);
        let triple = |[x, y, z]: [u32; 3]| hsa_dim3_t { x, y, z };
        let side = |buffer: &Buffer, pitch, offset| hsa_amd_memory_copy_rect_ptr_t {
            pitched_ptr: hsa_pitched_ptr_t {
                base: buffer.address,
                pitch,
                slice: KIB,
            },
            offset: triple(offset),
        };
        // The source's origin, the destination's, and the extent.
        let boxes = [
            [[4, 1, 0], [8, 0, 0], [20, 3, 2]],
            [[1, 5, 3], [3, 2, 2], [7, 4, 1]],
        ];
        let from = boxes.map(|it| side(&upload.from, 64, it[0]));
        let to = boxes.map(|it| side(&upload.to, 128, it[1]));
        let (ranges, agents) = (boxes.map(|it| triple(it[2])), [system.gpu; 2]);
        let operation = Operation {
            r#type: HSA_AMD_MEMORY_COPY_OP_RECT.0 as u16,
            num_entries: 2,
            src: context(&from),
            dst: context(&to),
            dst_agent: hsa_agent_t {
                handle: context(&agents) as u64,
            },
            size: context(&ranges) as usize,
            ..upload.operation
        };
        let too_wide = [ranges[0], triple([64, 1, 1])];
        start_batch(
            &[Operation {
                size: context(&too_wide) as usize,
                ..operation
            }],
            &[],
        )
        .is(INVALID);
        start_batch(&[operation], &[]).check();
        upload.done.wait();
        let mut expected = [0; SIZE];
        for [from, to, [width, rows, slices]] in
            boxes.map(|it| it.map(|it| it.map(|it| it as usize)))
        {
            for (y, z) in (0..rows * slices).map(|row| (row % rows, row / rows)) {
                let start = |at: [usize; 3], pitch| at[0] + (at[1] + y) * pitch + (at[2] + z) * KIB;
                expected[start(to, 128)..][..width]
                    .copy_from_slice(&upload.from.bytes()[start(from, 64)..][..width]);
            }
        }
        assert_bytes(&upload.to.download(), &expected);
    }

    #[newer]
    #[machine("--gpu gfx942")]
    fn an_operation_waits_for_one_word_and_changes_another() {
        const HIGH: u64 = 3 << 32;
        let system = System::start();
        let words = system.host(16);
        let [awaited, changed] = [0, 8].map(|at| words.at(at).cast::<u64>());
        // Each has a value that holds the copy back, and one that lets it go. The mask hides bit 8.
        for (function, held, passed, change, result) in [
            (HSA_AMD_MEMORY_COPY_WAIT_LT, HIGH + 5, HIGH + 0x104, 0, 100),
            (HSA_AMD_MEMORY_COPY_WAIT_LE, HIGH + 6, HIGH + 5, 1, HIGH),
            (HSA_AMD_MEMORY_COPY_WAIT_EQ, 5, HIGH + 0x105, 2, HIGH + 100),
            (
                HSA_AMD_MEMORY_COPY_WAIT_NE,
                HIGH + 0x105,
                HIGH + 6,
                3,
                100u64.wrapping_sub(HIGH),
            ),
            (HSA_AMD_MEMORY_COPY_WAIT_GE, 9, HIGH + 5, 0, 100),
            (HSA_AMD_MEMORY_COPY_WAIT_GT, HIGH + 5, HIGH + 6, 0, 100),
        ] {
            let mut upload = Upload::new(&system);
            let Operation { wait, signal, .. } = &mut upload.operation;
            (wait.function, wait.addr) = (function.0 as u16, awaited.cast());
            (wait.value, wait.mask) = (HIGH + 5, !0x100);
            if change != 0 {
                (signal.operation, signal.addr, signal.data) = (change, changed.cast(), HIGH);
            }
            awaited.write_volatile(held);
            changed.write_volatile(100);
            start_batch(&[upload.operation], &[]).check();
            assert_held(&upload.done, 1);
            assert_eq!(changed.read_volatile(), 100);
            awaited.write_volatile(passed);
            upload.assert_arrives();
            assert_eq!(changed.read_volatile(), result, "{function:?}");
        }
    }

    #[newer]
    fn one_malformed_operation_stops_them_all() {
        let system = System::start();
        let upload = Upload::new(&system);
        let faults: [(fn(&mut Operation), _); 11] = [
            (|it| it.version = 2, INVALID),
            (|it| it.r#type = 7, INVALID),
            (|it| it.r#type = BROADCAST.0 as u16, INVALID),
            (|it| it.src = null_mut(), INVALID),
            (|it| it.unused_size = 1, INVALID),
            (|it| it.reserved1 = [1], INVALID),
            (|it| it.wait.function = 3, INVALID),
            (|it| it.signal.data = 1, INVALID),
            (|it| (it.num_entries, it.dst) = (2, null_mut()), INVALID),
            (
                |it| it.dst_agent = it.src_agent,
                HSA_STATUS_ERROR_INVALID_AGENT,
            ),
            (|it| it.completion_signal.handle = 0, INVALID),
        ];
        for (spoil, status) in faults {
            let mut bad = upload.operation;
            spoil(&mut bad);
            start_batch(&[upload.operation, bad], &[]).is(status);
        }
        start_batch(
            &[Operation {
                size: 0,
                ..upload.operation
            }],
            &[],
        )
        .check();
        assert_held(&upload.done, 1);
        assert_bytes(&upload.to.download(), &[0; SIZE]);
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_failing_driver_completes_nothing() {
        let (system, done) = (System::start(), Signal::new(1));
        let (from, to) = (system.host_with(&pattern(1, SIZE)), system.host(SIZE));
        let operation = copy_operation(
            (to.address, system.gpu),
            (from.address, system.cpu),
            SIZE,
            &done,
        );
        while_failing("CREATE_QUEUE", || start_batch(&[operation], &[]))
            .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        assert_held(&done, 1);
        start_batch(&[operation], &[]).check();
        done.wait();
        assert_bytes(to.bytes(), from.bytes());
    }
);
