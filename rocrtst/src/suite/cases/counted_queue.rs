//! Handles that share a few hardware queues.

use std::collections::BTreeSet;
use std::sync::mpsc::channel;

use super::support::*;

const NORMAL: hsa_amd_queue_priority_t = HSA_AMD_QUEUE_PRIORITY_NORMAL;
const MULTI: hsa_queue_type_t = HSA_QUEUE_TYPE_MULTI;

#[track_caller]
unsafe fn acquire(gpu: hsa_agent_t, priority: hsa_amd_queue_priority_t) -> *mut hsa_queue_t {
    out(|it| hsa_amd_counted_queue_acquire(gpu, MULTI, priority, None, null_mut(), 0, it))
}

unsafe fn hardware(queue: *mut hsa_queue_t) -> u32 {
    queue_info(queue, HSA_QUEUE_INFO_HW_ID)
}

unsafe fn users(queue: *mut hsa_queue_t) -> u32 {
    queue_info(queue, HSA_QUEUE_INFO_USE_COUNT)
}

cases!(
    #[newer]
    fn handles_spread_over_four_queues_of_each_priority() {
        // `kfdsim --check` sets it.
        std::env::remove_var("GPU_MAX_HW_QUEUES");
        let system = System::start();
        let queues = [(); 9].map(|()| acquire(system.gpu, NORMAL));
        assert_eq!(BTreeSet::from(queues).len(), 9);
        let ids = queues.map(|it| hardware(it));
        assert_eq!(BTreeSet::from(ids).len(), 4);
        assert_eq!(queues.map(|it| users(it)), [3, 2, 2, 2, 3, 2, 2, 2, 3]);
        assert_eq!((*queues[0]).size, 16384);
        let urgent = acquire(system.gpu, HSA_AMD_QUEUE_PRIORITY_HIGH);
        assert!(!ids.contains(&hardware(urgent)));

        hsa_amd_counted_queue_release(queues[2]).check();
        assert_eq!(users(queues[6]), 1);
        assert_eq!(hardware(acquire(system.gpu, NORMAL)), ids[2]);
    }

    #[newer]
    #[env("GPU_MAX_HW_QUEUES", "1")]
    #[env("HSA_COUNTED_QUEUE_SIZE", "128")]
    fn sharers_have_one_ring_and_one_pair_of_indices() {
        let system = System::start();
        let queues = [(); 3].map(|()| acquire(system.gpu, NORMAL));
        assert_eq!((*queues[0]).size, 128);
        for queue in queues {
            assert_raw_queue_computes(&system, queue);
        }
        let written = queues.map(|it| hsa_queue_load_write_index_relaxed(it));
        assert_eq!(written, [3; 3]);
        eventually(|| hsa_queue_load_read_index_relaxed(queues[0]) == 3);
    }

    #[newer]
    #[traced]
    fn a_released_queue_serves_the_next_handle() {
        let system = System::start();
        let first = acquire(system.gpu, HSA_AMD_QUEUE_PRIORITY_LOW);
        let created = Trace::so_far();
        assert_eq!(created.last("create.compute").number("priority"), 0);
        let (id, mut second) = (hardware(first), null_mut());
        let trace = Trace::of(|| {
            hsa_amd_counted_queue_release(first).check();
            second = acquire(system.gpu, HSA_AMD_QUEUE_PRIORITY_LOW);
        });
        assert!(trace.all("ioctl").is_empty());
        assert_eq!(hardware(second), id);
        assert_raw_queue_computes(&system, second);
    }

    #[newer]
    #[faults]
    #[env("GPU_MAX_HW_QUEUES", "1")]
    fn an_error_reaches_each_sharer_and_retires_the_queue() {
        let (system, (sender, errors)) = (System::start(), channel::<QueueError>());
        let (gpu, data, done) = (system.gpu, context(&sender), Signal::new(1));
        let queues = [(); 2].map(|()| {
            out(|it| {
                hsa_amd_counted_queue_acquire(gpu, MULTI, NORMAL, Some(send_error), data, 0, it)
            })
        });
        submit(queues[0], barrier(hsa_packet_type_t(0xff), &[], &done));
        let told = BTreeSet::from_iter(errors.iter().take(2).map(|(_, queue)| queue));
        assert_eq!(told, queues.map(|it| it as usize).into());
        assert_raw_queue_computes(&system, acquire(gpu, NORMAL));
        for queue in queues {
            hsa_amd_counted_queue_release(queue).check();
        }
    }

    #[newer]
    fn misuse_is_refused() {
        let system = System::start();
        let (queue, own) = (acquire(system.gpu, NORMAL), Queue::new(system.gpu));
        hsa_amd_queue_set_priority(queue, NORMAL).is(HSA_STATUS_ERROR_INVALID_QUEUE);
        hsa_amd_queue_cu_set_mask(queue, 32, &3).is(HSA_STATUS_ERROR_INVALID_QUEUE);
        hsa_amd_counted_queue_release(own.raw).is(HSA_STATUS_ERROR);
        hsa_amd_counted_queue_release(null_mut()).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_amd_counted_queue_release(queue).check();
        hsa_amd_counted_queue_release(queue).is(HSA_STATUS_ERROR);
        let attempt = |agent, kind, priority| {
            hsa_amd_counted_queue_acquire(
                agent,
                kind,
                priority,
                None,
                null_mut(),
                0,
                &mut null_mut(),
            )
        };
        attempt(system.cpu, MULTI, NORMAL).is(HSA_STATUS_ERROR_INVALID_AGENT);
        attempt(system.gpu, HSA_QUEUE_TYPE_SINGLE, NORMAL)
            .is(HSA_STATUS_ERROR_INVALID_QUEUE_CREATION);
        attempt(system.gpu, MULTI, hsa_amd_queue_priority_t(3))
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_failing_driver_counts_no_user() {
        let (system, mut queue) = (System::start(), null_mut());
        while_failing("CREATE_QUEUE", || {
            hsa_amd_counted_queue_acquire(
                system.gpu,
                MULTI,
                NORMAL,
                None,
                null_mut(),
                0,
                &mut queue,
            )
        })
        .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        assert_eq!(users(acquire(system.gpu, NORMAL)), 1);
    }
);
