//! Confining a queue to some compute units.

use super::support::*;

const NO_PLACEMENT: &str = "runs work alike under any mask";

unsafe fn set_mask(queue: &Queue, mask: &[u32]) -> HSAKMT_STATUS {
    hsaKmtSetQueueCUMask(queue.id(), 32 * mask.len() as u32, array(mask))
}

/// The lowest `count` bits, in as many words as the GPU needs.
fn lowest(gpu: Node, count: u32) -> Vec<u32> {
    let word = |first| {
        (0..32)
            .filter(|bit| first + bit < count)
            .map(|bit| 1 << bit)
            .sum()
    };
    (0..gpu.compute_units()).step_by(32).map(word).collect()
}

/// A pair of units for each XCC, since bits are dealt out to those in turn.
fn fewest(gpu: Node) -> Vec<u32> {
    lowest(gpu, 2 * gpu.properties.NumXcc)
}

cases!(
    #[needs_hardware(NO_PLACEMENT)]
    fn work_is_whole_under_any_mask() {
        const SIZE: usize = 32 * KIB;
        let kfd = Kfd::open();
        let (aql, gpu) = (AqlQueue::new(kfd.gpu), kfd.gpu);
        for (seed, mask) in (0..).zip([fewest(gpu), lowest(gpu, gpu.compute_units())]) {
            let (source, target) = (
                gpu.host_with(&pattern(seed, SIZE)),
                gpu.allocate(SIZE, HOST),
            );
            set_mask(&aql.queue, &mask).check();
            aql.run(&Launch::copy(gpu, *target, *source));
            assert_bytes(&target.read(), &source.read());
        }
    }

    #[needs_hardware(NO_PLACEMENT)]
    fn a_mask_can_change_under_a_running_kernel() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        let spinner = Spinner::on(&queue);
        set_mask(&queue, &fewest(kfd.gpu)).check();
        spinner.wait_for_progress();
        spinner.end(|| queue.finish());
    }

    fn the_mask_is_read_back() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        queue.set_running(false);
        let current = || {
            let info = get(|it| hsaKmtGetQueueInfo(queue.id(), it));
            std::slice::from_raw_parts(info.CUMaskInfo, info.NumCUAssigned as usize / 32).to_vec()
        };
        assert_eq!(current(), lowest(kfd.gpu, kfd.gpu.compute_units()));
        set_mask(&queue, &fewest(kfd.gpu)).check();
        assert_eq!(current(), fewest(kfd.gpu));
    }

    fn a_mask_is_whole_words() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        for (bits, mask) in [(0, array(&[3])), (16, array(&[3])), (32, null_mut())] {
            hsaKmtSetQueueCUMask(queue.id(), bits, mask).is(INVALID);
        }
    }

    fn a_workgroup_processor_cannot_be_split() {
        let kfd = Kfd::open();
        require(kfd.gpu.major() >= 10, "a GPU with workgroup processors");
        set_mask(&Queue::pm4(kfd.gpu), &[0b0111]).fails();
    }
);
