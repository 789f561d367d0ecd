//! PM4 queues and their kernels.

use super::support::*;

cases!(
    fn one_packet_writes_many_words() {
        let kfd = Kfd::open();
        let (target, words) = (kfd.cpu.allocate(PAGE, HOST), Vec::from_iter(1..=200));
        Queue::pm4(kfd.gpu).run(&[pm4::nop(9), pm4::write(target.address, &words)].concat());
        assert_bytes(
            &target.part(0, 804).read(),
            [words, vec![0]].concat().as_bytes(),
        );
    }

    fn an_indirect_buffer_runs_and_returns() {
        let kfd = Kfd::open();
        let (buffer, target) = (kfd.gpu.allocate(PAGE, PINNED), kfd.cpu.allocate(PAGE, HOST));
        let packets = pm4::write(target.address, &[1, 2]);
        buffer.write(packets.as_bytes());
        let call = pm4::call(buffer.part(0, 4 * packets.len()));
        Queue::pm4(kfd.gpu).run(&[call, pm4::write(target.address, &[3])].concat());
        assert_eq!([target.load(0), target.load(1)], [3, 2]);
    }

    fn a_timestamp_lies_between_two_readings_of_the_clock() {
        let kfd = Kfd::open();
        assert_stamps(&Queue::pm4(kfd.gpu), |address| {
            pm4::timestamp(kfd.gpu, address)
        });
    }

    fn a_kernel_runs_once_for_each_work_item() {
        let kfd = Kfd::open();
        let total = kfd.gpu.allocate(PAGE, VRAM);
        upload(kfd.gpu, *total, &[0; PAGE]);
        Launch::new(kfd.gpu, "tally", 500 * GROUP_SIZE, &[total.address]).run();
        assert_eq!(
            download(kfd.gpu, total.part(0, 4)),
            (500 * GROUP_SIZE).as_bytes()
        );
    }

    #[needs_hardware("has coherent caches, and runs one packet at a time")]
    fn a_kernel_sees_what_the_one_before_wrote() {
        const SIZE: usize = 64 * KIB;
        let kfd = Kfd::open();
        let (source, target) = (
            kfd.cpu.host_with(&pattern(1, SIZE)),
            kfd.cpu.allocate(SIZE, HOST),
        );
        let between = kfd.gpu.allocate(SIZE, VRAM);
        let launches = [
            Launch::copy(kfd.gpu, *between, *source),
            Launch::copy(kfd.gpu, *target, *between),
        ];
        Queue::pm4(kfd.gpu).run(
            &launches
                .each_ref()
                .map(pm4::dispatch)
                .join(&*pm4::wait_for_kernels()),
        );
        assert_bytes(&target.read(), &pattern(1, SIZE));
    }

    fn a_running_kernel_and_the_cpu_see_each_other() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        Spinner::on(&queue).end(|| queue.finish());
    }

    fn a_busy_queue_does_not_hold_up_another() {
        let kfd = Kfd::open();
        let busy = Queue::pm4(kfd.gpu);
        let spinner = Spinner::on(&busy);
        assert_usable(kfd.gpu, *kfd.gpu.allocate(PAGE, VRAM));
        spinner.end(|| busy.finish());
    }

    #[needs_hardware("has no hardware slots for queues to take turns in")]
    fn more_queues_than_the_hardware_has_all_run() {
        let kfd = Kfd::open();
        let count = u32::from(kfd.gpu.properties.NumCpQueues) + 4;
        let queues: Vec<_> = (0..count).map(|_| Queue::pm4(kfd.gpu)).collect();
        let total = kfd.gpu.allocate(PAGE, VRAM);
        upload(kfd.gpu, *total, &[0; PAGE]);
        let launch = Launch::new(kfd.gpu, "tally", GROUP_SIZE, &[total.address]);
        queues
            .iter()
            .for_each(|queue| queue.submit(&pm4::dispatch(&launch)));
        queues.iter().for_each(Queue::finish);
        assert_eq!(
            download(kfd.gpu, total.part(0, 4)),
            (count * GROUP_SIZE).as_bytes()
        );
    }

    fn one_queue_at_a_time_has_the_global_wave_sync() {
        let kfd = Kfd::open();
        let count = kfd.gpu.properties.NumGws.into();
        require(count > 0, "a GPU with global wave sync");
        let (first, second) = (Queue::pm4(kfd.gpu), Queue::pm4(kfd.gpu));
        assert_eq!(get(|it| hsaKmtAllocQueueGWS(first.id(), count, it)), 0);
        hsaKmtAllocQueueGWS(second.id(), count, null_mut()).is(HSAKMT_STATUS_OUT_OF_RESOURCES);
        drop(first);
        hsaKmtAllocQueueGWS(second.id(), count, null_mut()).check();
        assert_runs(&second);
    }
);
