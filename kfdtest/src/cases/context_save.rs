//! Taking running waves off the GPU, and putting them back.

use super::support::*;

const NO_CONTEXT_SAVE: &str = "saves a wave to memory only with --linux";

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

/// The part of its save area that a queue which is off has filled.
unsafe fn saved_waves(queue: &Queue) -> Span {
    let info = get(|it| hsaKmtGetQueueInfo(queue.id(), it));
    assert_ne!({ info.ControlStackUsedInBytes }, 0, "no wave is listed");
    Span {
        address: info.UserContextSaveArea as u64,
        size: info.SaveAreaSizeInBytes as usize,
    }
}

/// The words in `area` of the register that the spinner raises by 3 in each round. Only that one
/// counts up from lane to lane, and is far from zero.
fn raised_register(area: Span) -> Vec<usize> {
    const LANES: usize = 16;
    let counts_up = |&first: &usize| {
        let base = area.load(first);
        base > GROUP_SIZE
            && (0..LANES).all(|it| area.load(first + it) == base.wrapping_add(it as u32))
    };
    let starts = (0..area.size / 4).step_by(LANES).filter(counts_up);
    let words: Vec<usize> = starts.flat_map(|first| first..first + LANES).collect();
    assert!(
        words.len() >= GROUP_SIZE as usize,
        "a register is not saved"
    );
    words
}

fn well_under_way(queue: &Queue) -> Spinner {
    let spinner = Spinner::on(queue);
    eventually(|| spinner.rounds() > 100 * GROUP_SIZE);
    spinner
}

cases!(
    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn each_preemption_writes_the_area() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = well_under_way(&queue);
        for _ in 0..20 {
            queue.set_running(false);
            let (area, rounds) = (saved_waves(&queue), spinner.rounds());
            let is_current = |word| area.load(word).abs_diff(rounds.wrapping_mul(3)) <= 3;
            assert!(raised_register(area).into_iter().any(is_current));
            queue.set_running(true);
            eventually(|| spinner.rounds() > rounds + 100);
        }
        spinner.end(|| queue.finish());
        queue.set_running(false);
        let info = get(|it| hsaKmtGetQueueInfo(queue.id(), it));
        assert_eq!({ info.SaveAreaSizeInBytes }, 0);
    }

    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn a_change_to_the_area_reaches_the_wave() {
        const CHANGE: u32 = 1000;
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = well_under_way(&queue);
        queue.set_running(false);
        let area = saved_waves(&queue);
        for word in raised_register(area) {
            area.store(word, area.load(word) + CHANGE);
        }
        queue.set_running(true);
        spinner.end_counting_from(CHANGE, || queue.finish());
    }

    #[faults]
    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn an_area_that_cannot_be_written_faults() {
        let kfd = with_svm();
        let (queue, event) = (Queue::pm4(kfd.gpu), Event::of(HSA_EVENTTYPE_MEMORY));
        let spinner = Spinner::on(&queue);
        queue.set_running(false);
        let area = saved_waves(&queue);
        let pages = Span {
            size: area.size.next_multiple_of(PAGE),
            ..area
        };
        // Reading the area has moved it out of VRAM. Linux oopses if it is split before a worker has freed that.
        pause();
        set_attribute(pages, HSA_SVM_ATTR_SET_FLAGS, HSA_SVM_FLAG_GPU_RO.0).check();
        queue.set_running(true);
        spinner.wait_for_progress();
        queue.set_running(false);
        event.wait();
        let offset = event.fault().VirtualAddress.wrapping_sub(pages.address);
        assert!(offset < pages.size as u64);
    }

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
