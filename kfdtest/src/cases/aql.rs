//! AQL queues, driven without a runtime.

use rocr_abi::{HSA_PACKET_TYPE_BARRIER_AND as ALL, HSA_PACKET_TYPE_BARRIER_OR as ANY};

use super::support::*;

/// Checks that a barrier on two signals ends only when `needed` of them are zero.
fn assert_barrier(kind: rocr_abi::hsa_packet_type_t, needed: usize) {
    let kfd = Kfd::open();
    let (queue, [first, second, done]) = (
        AqlQueue::new(kfd.gpu),
        [1; 3].map(|it| Signal::new(kfd.gpu, it)),
    );
    queue.submit(barrier(kind, &[&first, &second], &done));
    for signal in &[&second, &first][..needed] {
        assert!(!done.event.fires_within(50));
        signal.value().store(0, 0);
    }
    done.wait();
}

cases!(
    fn a_kernel_runs_and_its_signal_interrupts() {
        let kfd = Kfd::open();
        let (source, target) = (
            kfd.cpu.host_with(&pattern(1, PAGE)),
            kfd.cpu.allocate(PAGE, HOST),
        );
        let (queue, launch) = (
            AqlQueue::new(kfd.gpu),
            Launch::copy(kfd.gpu, *target, *source),
        );
        let done = Signal::new(kfd.gpu, 1);
        queue.submit(launch.packet(&done));
        done.event.wait();
        assert_eq!(done.value().load(0), 0);
        assert_bytes(&target.read(), &pattern(1, PAGE));
    }

    fn packets_wrap_around_the_ring() {
        let kfd = Kfd::open();
        let (queue, done) = (AqlQueue::new(kfd.gpu), Signal::new(kfd.gpu, 300));
        (0..300).for_each(|_| queue.submit(barrier(ALL, &[], &done)));
        done.wait();
        eventually(|| queue.read_index() == 300);
    }

    fn a_barrier_waits_for_all() {
        assert_barrier(ALL, 2);
    }

    fn a_barrier_waits_for_any() {
        assert_barrier(ANY, 1);
    }

    fn a_copy_engine_releases_a_barrier() {
        let kfd = Kfd::open();
        let (queue, engine) = (AqlQueue::new(kfd.gpu), Queue::sdma(kfd.gpu));
        let [gate, done] = [1; 2].map(|it| Signal::new(kfd.gpu, it));
        queue.submit(barrier(ALL, &[&gate], &done));
        assert!(!done.event.fires_within(50));
        engine.run(&sdma::fence(kfd.gpu, gate.value().address, 0));
        done.wait();
    }

    fn no_share_holds_packets_back() {
        let kfd = Kfd::open();
        let (aql, done) = (AqlQueue::new(kfd.gpu), Signal::new(kfd.gpu, 1));
        aql.queue.set_running(false);
        aql.submit(barrier(ALL, &[], &done));
        assert!(!done.event.fires_within(50));
        aql.queue.set_running(true);
        done.wait();
    }
);
