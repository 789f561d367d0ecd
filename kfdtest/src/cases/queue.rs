//! What PM4 and SDMA queues have in common.

use super::support::*;

/// Runs `check` with the plan of each kind.
fn for_both(check: impl Fn(Node, Plan)) {
    let kfd = Kfd::open();
    for kind in [HSA_QUEUE_COMPUTE, HSA_QUEUE_SDMA] {
        check(kfd.gpu, Plan::of(kind));
    }
}

fn on_both(check: impl Fn(&Queue)) {
    for_both(|gpu, plan| check(&plan.create(gpu).unwrap()));
}

cases!(
    fn the_read_pointer_catches_up() {
        on_both(|queue| {
            assert_runs(queue);
            eventually(|| queue.backlog() == 0);
        });
    }

    fn packets_run_in_order_around_the_ring() {
        on_both(|queue| {
            let log = queue.gpu.allocate(PAGE, HOST);
            for number in 0..2000 {
                queue.submit(&queue.write(log.address + 4 * u64::from(number % 1000), number));
            }
            queue.finish();
            assert!((0..1000).all(|index| log.load(index) == index as u32 + 1000));
        });
    }

    fn rings_can_be_large() {
        for_both(|gpu, plan| {
            assert_runs(
                &Plan {
                    ring_bytes: MIB,
                    ..plan
                }
                .create(gpu)
                .unwrap(),
            )
        });
    }

    fn a_queue_waits_for_memory() {
        on_both(|queue| {
            let gate = queue.gpu.allocate(PAGE, PINNED);
            queue.submit(&queue.wait_until(gate.address, 7));
            assert_held_until(queue, || gate.store(0, 7));
        });
    }

    fn no_share_holds_work_back() {
        on_both(|queue| {
            queue.set_running(false);
            assert_held_until(queue, || queue.set_running(true));
        });
    }

    fn no_ring_holds_work_back() {
        on_both(|queue| {
            hsaKmtUpdateQueue(
                queue.id(),
                100,
                HSA_QUEUE_PRIORITY_NORMAL,
                null_mut(),
                0,
                null_mut(),
            )
            .check();
            assert_held_until(queue, || queue.set_running(true));
        });
    }

    fn a_queue_can_start_without_a_share() {
        for_both(|gpu, plan| {
            let queue = Plan {
                percentage: 0,
                ..plan
            }
            .create(gpu)
            .unwrap();
            assert_held_until(&queue, || queue.set_running(true));
        });
    }

    fn every_priority_runs() {
        on_both(|queue| {
            for priority in (-3..=3).map(HSA_QUEUE_PRIORITY) {
                queue.update(100, priority).check();
                assert_runs(queue);
            }
            queue.update(100, HSA_QUEUE_PRIORITY(4)).is(INVALID);
        });
    }

    fn bad_arguments_are_refused() {
        for_both(|gpu, plan| {
            assert_eq!(
                Plan {
                    priority: HSA_QUEUE_PRIORITY(-4),
                    ..plan
                }
                .create(gpu)
                .err(),
                Some(INVALID)
            );
            assert_eq!(
                Plan {
                    kind: HSA_QUEUE_DMA_AQL,
                    ..plan
                }
                .create(gpu)
                .err(),
                Some(INVALID)
            );
            assert!(
                Plan {
                    percentage: 101,
                    ..plan
                }
                .create(gpu)
                .is_err()
            );
            assert!(
                Plan {
                    ring_bytes: 3 * PAGE,
                    ..plan
                }
                .create(gpu)
                .is_err()
            );
            let missing = plan.create_with_ring(NO_SUCH_NODE, &gpu.allocate(PAGE, PINNED));
            assert_eq!(missing.err(), Some(HSAKMT_STATUS_INVALID_NODE_UNIT));
            hsaKmtDestroyQueue(0).is(INVALID);
        });
    }

    fn the_kernel_guards_a_ring() {
        let kfd = Kfd::since(17);
        let (plan, pages) = (Plan::of(HSA_QUEUE_COMPUTE), Pages::new(PAGE));
        assert!(plan.create_with_ring(kfd.gpu.id, &pages).is_err());
        assert!(
            plan.create_with_ring(
                kfd.gpu.id,
                &kfd.gpu.allocate(2 * PAGE, PINNED).part(0, PAGE)
            )
            .is_err()
        );
        let queue = Queue::pm4(kfd.gpu);
        hsaKmtUnmapMemoryToGPU(queue.ring.pointer()).fails();
        hsaKmtFreeMemory(queue.ring.pointer(), PAGE as u64).fails();
        assert_runs(&queue);
    }

    #[stock_fails("takes a queue's id for a pointer")]
    fn the_id_of_a_destroyed_queue_is_refused() {
        let kfd = Kfd::open();
        let id = Queue::sdma(kfd.gpu).id();
        let other = Queue::sdma(kfd.gpu);
        hsaKmtDestroyQueue(id).is(INVALID);
        assert_runs(&other);
    }

    fn threads_create_and_destroy_queues() {
        for_both(|gpu, plan| {
            let kind = plan.kind;
            in_threads(2, |_| {
                (0..20).for_each(|_| assert_runs(&Plan::of(kind).create(gpu).unwrap()))
            });
        });
    }

    fn one_queue_releases_another() {
        let kfd = Kfd::open();
        let (compute, engine) = (Queue::pm4(kfd.gpu), Queue::sdma(kfd.gpu));
        for (waiter, writer) in [(&compute, &engine), (&engine, &compute)] {
            let gate = kfd.gpu.allocate(PAGE, PINNED);
            waiter.submit(&waiter.wait_until(gate.address, 1));
            assert_held_until(waiter, || writer.run(&writer.write(gate.address, 1)));
        }
    }

    fn latency() {
        const ROUNDS: u32 = 300;
        let kfd = Kfd::open();
        for (name, queue) in [("PM4", Queue::pm4(kfd.gpu)), ("SDMA", Queue::sdma(kfd.gpu))] {
            let (target, start) = (kfd.gpu.allocate(PAGE, PINNED), std::time::Instant::now());
            for round in 1..=ROUNDS {
                queue.run(&queue.write(target.address, round));
                assert_eq!(target.load(0), round);
            }
            figure(
                &format!("{name} doorbell to wake-up"),
                (start.elapsed() / ROUNDS).as_secs_f64() * 1e6,
                "µs",
            );
        }
    }

    #[machine("--gpu gfx942 --fail ioctl,name=CREATE_QUEUE,errno=ENOMEM")]
    #[stock_fails("gives the same status for every refusal")]
    fn a_shortage_has_a_status_of_its_own() {
        for_both(|gpu, plan| assert_eq!(plan.create(gpu).err(), Some(HSAKMT_STATUS_NO_MEMORY)));
    }
);
