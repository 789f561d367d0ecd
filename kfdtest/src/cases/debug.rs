//! What a debugger sees of its own process.

use super::support::*;

const R_DEBUG: usize = 0x1230;

unsafe fn with_runtime() -> Kfd {
    let kfd = Kfd::open();
    require(
        hsaKmtCheckRuntimeDebugSupport() == HSAKMT_STATUS_SUCCESS,
        "a kernel and firmware that can be debugged",
    );
    hsaKmtRuntimeEnable(R_DEBUG as *mut _, false).check();
    kfd
}

/// The entries that a call allocates, each as 32-bit words.
unsafe fn entries(
    call: impl FnOnce(*mut *mut c_void, *mut u32, *mut u32) -> HSAKMT_STATUS,
) -> Vec<Vec<u32>> {
    let (mut count, mut size) = (1, 0);
    let data = get(|it| call(it, &mut count, &mut size));
    let words = std::slice::from_raw_parts(data.cast::<u32>(), (count * size / 4) as usize);
    let entries = words.chunks(size as usize / 4).map(Vec::from).collect();
    libc::free(data);
    entries
}

unsafe fn attach() -> Vec<u32> {
    entries(|data, _, size| hsaKmtDbgEnable(data, size)).remove(0)
}

cases!(
    fn the_runtime_is_enabled_once_and_before_any_queue() {
        let kfd = with_runtime();
        hsaKmtRuntimeEnable(null_mut(), false).is(HSAKMT_STATUS_UNAVAILABLE);
        hsaKmtRuntimeDisable().check();
        let _queue = Queue::pm4(kfd.gpu);
        hsaKmtRuntimeEnable(null_mut(), false).is(HSAKMT_STATUS_ERROR);
    }

    fn a_debugger_learns_of_the_runtime() {
        let _kfd = with_runtime();
        assert_eq!(attach()[..3], [R_DEBUG as u32, 0, 1]);
        hsaKmtDbgDisable().check();
        hsaKmtDbgDisable().fails();
    }

    fn a_snapshot_lists_each_gpu() {
        const GPU_ID: usize = 14;
        let kfd = with_runtime();
        attach();
        let devices = entries(|data, count, size| hsaKmtDbgGetDeviceData(data, count, size));
        assert!(kfd.gpus.iter().all(|gpu| {
            devices
                .iter()
                .any(|it| it[GPU_ID] == gpu.properties.KFDGpuID)
        }));
    }

    fn a_snapshot_can_suspend_the_queues_that_it_lists() {
        let kfd = with_runtime();
        let queue = Queue::pm4(kfd.gpu);
        attach();
        let queues = entries(|data, count, size| hsaKmtDbgGetQueueData(data, count, size, true));
        assert_eq!(
            Vec::from_iter(queues.iter().map(|it| &it[2..4])),
            [halves(queue.ring.address)]
        );
        assert_held_until(&queue, || hsaKmtDbgDisable().check());
    }

    fn the_raw_call_takes_the_librarys_queue_ids() {
        const SUSPEND: u64 = 6;
        const QUEUE_NEW: u64 = 1 << 30;
        let kfd = with_runtime();
        let (_other, queue) = (Queue::pm4(kfd.gpu), Queue::pm4(kfd.gpu));
        attach();
        let (mut ids, mut queues) = ([u32::MAX], [queue.id()]);
        let mut request = [
            u64::from(std::process::id()) | SUSPEND << 32,
            QUEUE_NEW,
            ids.as_mut_ptr() as u64,
            1,
        ];
        let suspended =
            get(|it| hsaKmtDebugTrapIoctl(request.as_mut_ptr().cast(), queues.as_mut_ptr(), it));
        // A queue is new until a snapshot has shown it, and cannot be suspended before.
        assert_eq!((suspended, ids[0] & 0xffff), (0, 1));
    }
);
