//! Creating and changing queues. None is given a packet.

use crate::*;
use rocr_uapi::kfd::*;

/// The first interface whose kernels check a queue's buffers. The imitation always does.
const CHECKS_BUFFERS: u32 = 17;

fn destroy(kfd: &Kfd, queue_id: u32) -> Result<(), Errno> {
    ok(kfd.call(DestroyQueue { queue_id, pad: 0 }))
}

/// The queue's id and the place of its doorbell. It is then destroyed.
fn trial(
    kfd: &Kfd,
    mut arguments: CreateQueue,
    change: impl FnOnce(&mut CreateQueue),
) -> Result<(u32, u64), Errno> {
    change(&mut arguments);
    let made = kfd.call(arguments)?;
    destroy(kfd, made.queue_id).unwrap();
    Ok((made.queue_id, made.doorbell_offset & 0xffff))
}

pub fn creating() {
    let kfd = &Kfd::new();
    let good = kfd.queue_arguments(queue_type::COMPUTE_AQL);
    let with = |change: fn(&mut CreateQueue)| trial(kfd, good, change);
    for kind in 0..=5 {
        show!(trial(kfd, good, |it| it.queue_type = kind));
    }
    show!(
        with(|it| it.gpu_id = NO_SUCH_GPU),
        with(|it| it.queue_percentage = 0),
        with(|it| it.queue_percentage = 101),
        with(|it| it.queue_priority = 15),
        with(|it| it.queue_priority = 16),
        with(|it| it.ring_size = 3000),
        with(|it| it.ring_base_address = 1 << 63),
        with(|it| it.read_pointer_address = 1 << 63),
        with(|it| (it.queue_type, it.sdma_engine_id) = (4, 1)),
        with(|it| (it.queue_type, it.sdma_engine_id) = (4, 99)),
        destroy(kfd, 0),
        destroy(kfd, 5000),
    );
    for queue_type in [queue_type::SDMA, queue_type::SDMA_XGMI] {
        let create = || kfd.call(CreateQueue { queue_type, ..good });
        let doorbells = std::iter::from_fn(|| create().ok()).map(|it| it.doorbell_offset & 0xffff);
        show!(Ok::<_, Errno>(Vec::from_iter(doorbells)), ok(create()));
    }
}

pub fn buffers() {
    let kfd = &Kfd::new();
    if version(kfd) < CHECKS_BUFFERS {
        return;
    }
    let good = kfd.queue_arguments(queue_type::COMPUTE_AQL);
    let with = |change: &dyn Fn(&mut CreateQueue)| trial(kfd, good, change);
    let [one, two] = [1, 2].map(|count| kfd.buffer(count * PAGE, GTT));
    let (nowhere, page, large) = (pages(PAGE), one.address, two.address);
    show!(
        with(&|it| it.ring_base_address = nowhere),
        with(&|it| it.ring_base_address = large),
        with(&|it| it.ring_base_address = large + PAGE),
        with(&|it| it.ring_size *= 2),
        with(&|it| it.write_pointer_address = nowhere),
        with(&|it| it.write_pointer_address = large),
        with(&|it| it.read_pointer_address = nowhere),
        with(&|it| it.read_pointer_address = large),
        with(&|it| (it.eop_buffer_address, it.eop_buffer_size) = (page, PAGE)),
        with(&|it| (it.eop_buffer_address, it.eop_buffer_size) = (page, 2048)),
        with(&|it| (it.eop_buffer_address, it.eop_buffer_size) = (large, PAGE)),
        with(&|it| (it.eop_buffer_address, it.eop_buffer_size) = (large, 2 * PAGE)),
        with(&|it| it.ctl_stack_size += 4096),
        with(&|it| it.ctx_save_restore_size -= 4096),
        with(&|it| it.ctx_save_restore_size += 4096),
        with(&|it| it.ctx_save_restore_address = page),
    );
    let queue = kfd
        .call(CreateQueue {
            ring_base_address: page,
            ..good
        })
        .unwrap();
    let update = |ring_base_address, ring_size| {
        ok(kfd.call(UpdateQueue {
            ring_base_address,
            ring_size,
            queue_id: queue.queue_id,
            queue_percentage: 100,
            queue_priority: 0,
        }))
    };
    show!(
        kfd.unmap(one, 0),
        update(nowhere, 4096),
        update(large, 4096),
        update(large, 8192),
        kfd.unmap(one, 0),
        kfd.unmap(two, 0),
        destroy(kfd, queue.queue_id),
        kfd.unmap(two, 0),
    );
}

pub fn changing() {
    let kfd = &Kfd::new();
    let good = kfd.queue_arguments(queue_type::COMPUTE_AQL);
    let [first, second, sdma] = [2, 2, 1].map(|queue_type| {
        kfd.call(CreateQueue { queue_type, ..good })
            .unwrap()
            .queue_id
    });
    let update = |queue_id, queue_percentage, queue_priority| {
        let (ring_base_address, ring_size) = (good.ring_base_address, good.ring_size);
        ok(kfd.call(UpdateQueue {
            ring_base_address,
            queue_id,
            ring_size,
            queue_percentage,
            queue_priority,
        }))
    };
    let words = [u32::MAX; 64];
    let mask = |queue_id, num_cu_mask| {
        ok(kfd.call(SetCuMask {
            queue_id,
            num_cu_mask,
            cu_mask_ptr: words.as_ptr() as u64,
        }))
    };
    let gws = |queue_id, num_gws| {
        ok(kfd.call(AllocQueueGws {
            queue_id,
            num_gws,
            ..Default::default()
        }))
    };
    let state = |queue_id| {
        ok(kfd.call(GetQueueWaveState {
            queue_id,
            ctl_stack_address: pages(MIB),
            ..Default::default()
        }))
    };
    show!(
        update(first, 50, 3),
        update(first, 101, 3),
        update(first, 100, 16),
        update(99, 100, 0),
        update(sdma, 100, 0),
        mask(first, 32),
        mask(first, 2048),
        mask(first, 0),
        mask(first, 33),
        mask(99, 32),
        state(first),
        state(99),
        state(sdma),
        update(first, 0, 0),
        state(first),
        update(first, 100, 0),
        gws(99, 1),
        gws(first, 1),
        gws(first, 1),
        gws(second, 1),
        gws(first, 0),
        gws(second, 1),
        destroy(kfd, second),
        gws(first, 1),
    );
}
