//! A forked child gets a runtime of its own, or a clear error, and never harms its parent.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::conditions::*;

/// Forks children that start afresh, while another thread repeats `work`.
unsafe fn fork_during(work: impl Fn() + Sync) {
    let stop = AtomicBool::new(false);
    // A child must not inherit the lock of a binding that is being looked up.
    in_child(|| ());
    work();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                work()
            }
        });
        for delay in random(1).take(quick_or_long(15, 300)) {
            std::thread::sleep(std::time::Duration::from_micros(delay % 2000));
            in_child(|| {
                let system = System::start();
                assert_round_trip(&system, 1, 100);
                hsa_queue_create(system.gpu, 1, 0, None, null_mut(), 0, 0, &mut null_mut());
            });
        }
        stop.store(true, Relaxed);
    });
}

/// Uses the GPU, and makes the runtime print.
unsafe fn keep_busy(system: &System) {
    assert_round_trip(system, 2, 5000);
    drop(system.vram(600 * MIB));
    hsa_queue_create(system.gpu, 1, 0, None, null_mut(), 0, 0, &mut null_mut());
}

cases!(
    fn a_child_forked_before_init_works_beside_its_parent() {
        library();
        let work = || {
            let system = System::start();
            assert_gpu_computes(&system, system.gpu);
        };
        in_child(work);
        work();
    }

    #[stock_hangs("leaves the child with its parent's state")]
    fn a_child_may_be_forked_while_a_thread_works() {
        let system = System::start();
        fork_during(|| keep_busy(&system));
        assert_gpu_computes(&system, system.gpu);
    }

    #[stock_fails("leaves the child with its parent's state")]
    fn a_childs_tools_start_from_unpatched_tables() {
        extern "C" fn patch() {}
        let _system = start_with_tool(|| true);
        let slot = &raw mut (*tables().amd_ext_).hsa_amd_spm_release;
        let original = slot.replace(patch as _) as usize;
        let in_the_child = in_child(|| {
            let _system = System::start();
            *slot as usize
        });
        assert_eq!((in_the_child, *slot), (original, patch as _));
    }

    #[stock_may_fail("leaves the child with the locks that the thread held")]
    fn a_child_may_be_forked_while_a_thread_starts_and_stops() {
        fork_during(|| keep_busy(&System::start()));
    }

    #[stock_fails("leaves the child with its parent's state")]
    fn a_child_that_uses_its_parents_runtime_is_told_why_it_cannot() {
        let system = System::start();
        let (queue, program, pool) = (
            Queue::new(system.gpu),
            Program::basic(system.gpu),
            system.gpu.pool(COARSE),
        );
        in_child(|| {
            let absent = HSA_STATUS_ERROR_NOT_INITIALIZED;
            assert_eq!(
                said_during(|| [hsa_queue_destroy(queue.raw), hsa_shut_down()]
                    .iter()
                    .for_each(|it| it.is(absent))),
                ""
            );
            let said = said_during(|| {
                (0..2).for_each(|_| {
                    hsa_amd_memory_pool_allocate(pool, KIB, 0, &mut null_mut()).is(absent)
                })
            });
            assert_one_line(
                &said,
                &["hsa_amd_memory_pool_allocate", "forked after hsa_init"],
            );
        });
        assert_computes(&system, &queue, &program);
    }
);
