//! AQL queues, their packets, and soft queues.

use super::support::*;

/// Checks every spelling of the index operations, on a queue that nothing is reading.
unsafe fn assert_indices_work(queue: *mut hsa_queue_t) {
    #[rustfmt::skip]
    let (adds, swaps) = (
        [hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire, hsa_queue_add_write_index_screlease,
         hsa_queue_add_write_index_scacq_screl, hsa_queue_add_write_index_acquire, hsa_queue_add_write_index_release,
         hsa_queue_add_write_index_acq_rel],
        [hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacquire, hsa_queue_cas_write_index_screlease,
         hsa_queue_cas_write_index_scacq_screl, hsa_queue_cas_write_index_acquire, hsa_queue_cas_write_index_release,
         hsa_queue_cas_write_index_acq_rel],
    );
    for (add, swap) in adds.into_iter().zip(swaps) {
        assert_eq!(
            (add(queue, 3), swap(queue, 2, 9), swap(queue, 3, 0)),
            (0, 3, 3)
        );
    }
    let stores = [
        hsa_queue_store_write_index_relaxed,
        hsa_queue_store_write_index_screlease,
        hsa_queue_store_write_index_release,
    ];
    let loads = [
        hsa_queue_load_write_index_relaxed,
        hsa_queue_load_write_index_scacquire,
        hsa_queue_load_write_index_acquire,
    ];
    for ((store, load), index) in stores.into_iter().zip(loads).zip([5, 7, 0]) {
        store(queue, index);
        assert_eq!(load(queue), index);
    }
}

unsafe fn assert_ring_is_empty(queue: *mut hsa_queue_t) {
    let packets = (*queue).base_address.cast::<hsa_barrier_and_packet_t>();
    let packets = std::slice::from_raw_parts(packets, (*queue).size as usize);
    assert!(
        packets
            .iter()
            .all(|packet| u32::from(packet.header & 0xff) == HSA_PACKET_TYPE_INVALID.0)
    );
    assert_eq!(hsa_queue_load_read_index_relaxed(queue), 0);
    assert_eq!(hsa_queue_load_read_index_scacquire(queue), 0);
    assert_eq!(hsa_queue_load_write_index_relaxed(queue), 0);
}

cases!(
    fn a_kernel_computes() {
        let system = System::start();
        assert_gpu_computes(&system, system.gpu);
    }

    fn a_grid_has_three_dimensions_and_partial_groups() {
        let system = System::start();
        let (program, queue, done) = (
            Program::basic(system.gpu),
            Queue::new(system.gpu),
            Signal::new(1),
        );
        let (kernel, result) = (program.kernel("coordinates"), system.host(4 * 19 * 7 * 5));
        let arguments = kernel.arguments(&system, &[result.argument()]);
        let mut packet = kernel.packet(19, &arguments, &done);
        (packet.setup, packet.grid_size_y, packet.grid_size_z) = (3, 7, 5);
        (
            packet.workgroup_size_x,
            packet.workgroup_size_y,
            packet.workgroup_size_z,
        ) = (8, 4, 3);
        queue.submit(packet);
        done.wait();
        let expected: Vec<u32> = (0..19 * 7 * 5)
            .map(|i| (i % 19) | (i / 19 % 7) << 10 | (i / 133) << 20)
            .collect();
        assert_eq!(result.words(), expected);
    }

    fn a_kernel_gets_its_group_memory() {
        let system = System::start();
        let (program, input, total) = (
            Program::basic(system.gpu),
            system.host_with(&pattern(1, 4096)),
            system.host(4),
        );
        Queue::new(system.gpu).run(
            &system,
            program.kernel("sum"),
            1024,
            &[total.argument(), input.argument()],
        );
        assert_eq!(
            total.words(),
            [input
                .words()
                .iter()
                .fold(0u32, |sum, it| sum.wrapping_add(*it))]
        );
    }

    fn every_new_queue_starts_empty() {
        let system = System::start();
        let (program, mut ids) = (Program::basic(system.gpu), Vec::new());
        let limits = [HSA_AGENT_INFO_QUEUE_MIN_SIZE, HSA_AGENT_INFO_QUEUE_MAX_SIZE]
            .map(|it| system.gpu.info(it));
        for size in [limits[0], limits[0], 1024, limits[1], 1024] {
            let queue = Queue::with(system.gpu, size, HSA_QUEUE_TYPE_SINGLE);
            let fields = queue.fields();
            assert_eq!(
                (fields.size, fields.features),
                (size, HSA_QUEUE_FEATURE_KERNEL_DISPATCH.0)
            );
            assert!(!ids.contains(&fields.id));
            ids.push(fields.id);
            assert_ring_is_empty(queue.raw);
            assert_computes(&system, &queue, &program);
        }
    }

    fn indices_can_be_changed() {
        let system = System::start();
        assert_indices_work(Queue::new(system.gpu).raw);
    }

    fn threads_share_a_ring_that_wraps() {
        let system = System::start();
        let (program, queue) = (
            Program::basic(system.gpu),
            Queue::with(system.gpu, 64, HSA_QUEUE_TYPE_MULTI),
        );
        let (kernel, one, total) = (
            program.kernel("axpy"),
            system.host_with(1u32.as_bytes()),
            system.host(4),
        );
        let arguments = kernel.arguments(&system, &[total.argument(), one.argument(), pair(1, 1)]);
        let done = Signal::new(600);
        in_threads(3, |_| {
            (0..200).for_each(|_| queue.submit(kernel.packet(1, &arguments, &done)))
        });
        done.wait();
        assert_eq!(total.words(), [600]);
        eventually(|| hsa_queue_load_read_index_acquire(queue.raw) == 600);
    }

    fn many_queues_run_at_once() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        in_threads(4, |_| {
            let queues: Vec<_> = (0..4).map(|_| Queue::new(system.gpu)).collect();
            queues
                .iter()
                .for_each(|queue| assert_computes(&system, queue, &program));
        });
    }

    fn barrier_and_waits_for_all() {
        let system = System::start();
        let (queue, after, done) = (Queue::new(system.gpu), Signal::many(5, 1), Signal::new(2));
        queue.submit(barrier(
            HSA_PACKET_TYPE_BARRIER_AND,
            &handles(&after),
            &done,
        ));
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &done));
        after[..4].iter().for_each(|signal| signal.store(0));
        assert_held(&done, 2);
        after[4].store(0);
        done.wait();
    }

    fn barrier_or_waits_for_one_from_another_queue() {
        let system = System::start();
        let (queue, other) = (Queue::new(system.gpu), Queue::new(system.gpu));
        let (after, done) = (Signal::many(3, 1), Signal::new(1));
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_OR, &handles(&after), &done));
        assert_held(&done, 1);
        other.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &after[1]));
        done.wait();
    }

    fn barrier_value_waits_for_its_bits() {
        let system = System::start();
        if !system.gpu.text(HSA_AGENT_INFO_NAME).starts_with("gfx94") {
            skip("needs firmware with barrier-value packets");
        }
        let (queue, signal, done) = (Queue::new(system.gpu), Signal::new(0x0f), Signal::new(1));
        let mut packet = hsa_amd_barrier_value_packet_t::new_zeroed();
        packet.header.header = header(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
        packet.header.AmdFormat = HSA_AMD_PACKET_TYPE_BARRIER_VALUE.0 as u8;
        (packet.signal, packet.mask, packet.cond, packet.value) = (*signal, 0xf0, EQ.0, 0x20);
        packet.completion_signal = *done;
        queue.submit(packet);
        assert_held(&done, 1);
        signal.store(0x12f);
        done.wait();
    }

    fn an_inactive_queue_runs_nothing() {
        let system = System::start();
        let (queue, gate, done) = (Queue::new(system.gpu), Signal::new(1), Signal::new(1));
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate], &done));
        hsa_queue_inactivate(queue.raw).check();
        gate.store(0);
        assert_held(&done, 1);
    }

    fn a_blocked_queue_can_be_destroyed() {
        let system = System::start();
        let (gate, done) = (Signal::new(1), Signal::new(1));
        Queue::new(system.gpu).submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate], &done));
        assert_gpu_computes(&system, system.gpu);
        assert_eq!(done.load(), 1);
    }

    fn a_queue_knows_its_agent_and_descriptor() {
        let system = System::start();
        let (queue, other) = (Queue::new(system.gpu), Queue::new(system.gpu));
        assert_eq!(
            system.gpu,
            info(|it| hsa_amd_queue_get_info(queue.raw, HSA_AMD_QUEUE_INFO_AGENT, it))
        );
        let doorbell = |queue: &Queue| {
            info::<u64>(|it| hsa_amd_queue_get_info(queue.raw, HSA_AMD_QUEUE_INFO_DOORBELL_ID, it))
        };
        assert_ne!(doorbell(&queue), doorbell(&other));
        let signal = *(queue.fields().doorbell_signal.handle as *const amd_signal_t);
        assert_eq!(
            (signal.kind, signal.queue_ptr.cast()),
            (AMD_SIGNAL_KIND_DOORBELL.0.into(), queue.raw)
        );
        let descriptor = &*queue.raw.cast::<amd_queue_t>();
        assert_ne!(
            descriptor.queue_properties & AMD_QUEUE_PROPERTIES_IS_PTR64,
            0
        );
        assert_eq!(
            descriptor.max_cu_id + 1,
            system
                .gpu
                .info::<u32>(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)
        );
    }

    #[stock_fails("forgets a mask once it has set it")]
    fn a_cu_mask_is_kept_by_its_queue_alone() {
        let system = System::start();
        let mask = |queue: &Queue| out(|it| hsa_amd_queue_cu_get_mask(queue.raw, 32, it));
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        let all = mask(&queue);
        hsa_amd_queue_cu_set_mask(queue.raw, 32, &0x3c).check();
        assert_eq!(mask(&queue), 0x3c);
        assert_computes(&system, &queue, &program);
        drop(queue);
        assert_eq!(mask(&Queue::new(system.gpu)), all);
    }

    fn each_priority_runs_kernels() {
        let system = System::start();
        let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
        for (priority, _) in hsa_amd_queue_priority_t::ALL {
            hsa_amd_queue_set_priority(queue.raw, *priority).check();
            assert_computes(&system, &queue, &program);
        }
    }

    fn cooperative_queues_are_one_shared_queue() {
        let system = System::start();
        if !system
            .gpu
            .info::<bool>(HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES)
        {
            skip("needs a GPU with cooperative queues");
        }
        let [first, second] =
            [0; 2].map(|_| Queue::with(system.gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE));
        assert_eq!(first.raw, second.raw);
        drop(first);
        assert_computes(&system, &second, &Program::basic(system.gpu));
    }

    fn a_cpu_has_no_aql_queues() {
        let system = System::start();
        hsa_queue_create(system.cpu, 64, 0, None, null_mut(), 0, 0, &mut null_mut())
            .is(HSA_STATUS_ERROR);
    }

    fn a_soft_queue_carries_packets_between_threads() {
        let system = System::start();
        let (doorbell, features) = (Signal::new(-1), HSA_QUEUE_FEATURE_AGENT_DISPATCH.0);
        let queue = out(|it| {
            hsa_soft_queue_create(
                kernarg_region(&system),
                4,
                HSA_QUEUE_TYPE_SINGLE.0,
                features,
                *doorbell,
                it,
            )
        });
        assert_eq!(
            ((*queue).size, (*queue).features, (*queue).doorbell_signal),
            (4, features, *doorbell)
        );
        assert_ring_is_empty(queue);
        assert_indices_work(queue);

        let address = queue as usize;
        let retire = [
            hsa_queue_store_read_index_relaxed,
            hsa_queue_store_read_index_screlease,
            hsa_queue_store_read_index_release,
        ];
        in_threads(2, |thread| {
            let queue = address as *mut hsa_queue_t;
            for index in 0..50 {
                if thread == 0 {
                    let header = header(HSA_PACKET_TYPE_AGENT_DISPATCH);
                    submit(
                        queue,
                        hsa_agent_dispatch_packet_t {
                            header,
                            arg: [index; 4],
                            ..FromZeros::new_zeroed()
                        },
                    );
                } else {
                    while doorbell.wait_once(GTE, index as i64, FOREVER, BLOCKED) < index as i64 {}
                    let ring = (*queue).base_address.cast::<hsa_agent_dispatch_packet_t>();
                    assert_eq!((*ring.add(index as usize % 4)).arg, [index; 4]);
                    retire[index as usize % 3](queue, index + 1);
                }
            }
        });
        hsa_queue_destroy(queue).check();
    }
);
