//! Taking running waves off the GPU, and putting them back.

use super::support::*;

const NO_CONTEXT_SAVE: &str = "never saves a wave to memory";

fn assert_stands_still(spinner: &Spinner) {
    // Stores that were on their way may still land.
    eventually(|| {
        let before = spinner.rounds();
        pause();
        spinner.rounds() == before
    });
}

fn preempt(queue: &Queue, spinner: &Spinner) {
    for _ in 0..3 {
        spinner.wait_for_progress();
        queue.set_running(false);
        assert_stands_still(spinner);
        queue.set_running(true);
    }
}

cases!(
    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn a_pm4_kernel_keeps_its_registers() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = Spinner::on(&queue);
        preempt(&queue, &spinner);
        spinner.end(|| queue.finish());
    }

    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn an_aql_kernel_keeps_its_registers() {
        let kfd = Kfd::open();
        let (aql, spinner, done) = (
            AqlQueue::new(kfd.gpu),
            Spinner::new(kfd.gpu),
            Signal::new(kfd.gpu, 1),
        );
        aql.submit(spinner.launch.packet(&done));
        preempt(&aql.queue, &spinner);
        spinner.end(|| done.wait());
    }

    #[env("HSA_USE_SVM", "0")]
    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn a_pinned_area_serves_as_well() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = Spinner::on(&queue);
        preempt(&queue, &spinner);
        spinner.end(|| queue.finish());
    }

    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn a_kernel_survives_other_queues_coming_and_going() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = Spinner::on(&queue);
        (0..10).for_each(|_| assert_runs(&Queue::pm4(kfd.gpu)));
        spinner.end(|| queue.finish());
    }

    fn a_kernel_stands_still_while_its_queue_is_off() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = Spinner::on(&queue);
        preempt(&queue, &spinner);
        spinner.wait_for_progress();
        // The kernel must not outlive its memory.
        drop(queue);
    }

    fn destroying_a_queue_ends_its_kernel() {
        let kfd = Kfd::open();
        let spinner = Spinner::on(&Queue::pm4(kfd.gpu));
        assert_stands_still(&spinner);
        assert_runs(&Queue::pm4(kfd.gpu));
    }

    fn the_area_is_described_only_while_the_queue_is_off() {
        let kfd = Kfd::open();
        let aql = AqlQueue::new(kfd.gpu);
        let describe = || try_get(|it| hsaKmtGetQueueInfo(aql.queue.id(), it));
        assert!(describe().is_err());
        aql.queue.set_running(false);
        let info = describe().unwrap();
        let (header, stack_end) = (*info.SaveAreaHeader, info.UserContextSaveArea as u64);
        assert_eq!(
            info.ControlStackTop as u64 + info.ControlStackUsedInBytes,
            stack_end
        );
        // On gfx9, Linux 6.1 copies its whole control stack over the header.
        if get(|it| hsaKmtGetVersion(it)).KernelInterfaceMinorVersion <= 11 {
            return;
        }
        assert_eq!(
            (header.ErrorEventId, header.ErrorReason as u64),
            (aql.error_event.id(), aql.errors.address)
        );
        assert!(u64::from(header.DebugOffset) > stack_end - info.SaveAreaHeader as u64);
    }
);
