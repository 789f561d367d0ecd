//! Opening and closing the driver.

use super::support::*;

const NOT_OPEN: HSAKMT_STATUS = HSAKMT_STATUS_KERNEL_IO_CHANNEL_NOT_OPENED;

cases!(
    fn calls_need_an_open_driver() {
        hsaKmtCloseKFD().is(NOT_OPEN);
        hsaKmtGetVersion(&mut FromZeros::new_zeroed()).is(NOT_OPEN);
        drop(Kfd::open());
        hsaKmtAllocMemory(0, PAGE as u64, HsaMemFlags::of(HOST), &mut null_mut()).is(NOT_OPEN);
        assert_eq!(
            Event::try_new(HSA_EVENTTYPE_SIGNAL, false, false).err(),
            Some(NOT_OPEN)
        );
    }

    fn opens_are_counted() {
        hsaKmtOpenKFD().check();
        hsaKmtOpenKFD().is(HSAKMT_STATUS_KERNEL_ALREADY_OPENED);
        hsaKmtCloseKFD().check();
        assert_eq!(
            { get(|it| hsaKmtGetVersion(it)).KernelInterfaceMajorVersion },
            1
        );
        hsaKmtCloseKFD().check();
        hsaKmtCloseKFD().is(NOT_OPEN);
    }

    fn one_of_many_threads_is_the_first() {
        let statuses = in_threads(8, |_| hsaKmtOpenKFD());
        assert_eq!(
            statuses
                .iter()
                .filter(|it| **it == HSAKMT_STATUS_SUCCESS)
                .count(),
            1
        );
        in_threads(8, |_| hsaKmtCloseKFD().check());
        hsaKmtCloseKFD().is(NOT_OPEN);
    }

    fn a_gpu_works_again_after_a_close() {
        for _ in 0..3 {
            assert_runs(&Queue::pm4(Kfd::open().gpu));
        }
    }

    fn a_child_starts_closed_and_opens_its_own() {
        let kfd = Kfd::open();
        let queue = Queue::sdma(kfd.gpu);
        let child = Child::start(|| {
            hsaKmtGetVersion(&mut FromZeros::new_zeroed()).is(NOT_OPEN);
            assert_runs(&Queue::sdma(Kfd::open().gpu));
        });
        child.join();
        assert_runs(&queue);
    }

    fn a_child_can_close_what_it_inherited() {
        let _kfd = Kfd::open();
        let child = Child::start(|| {
            hsaKmtCloseKFD().check();
            hsaKmtCloseKFD().is(NOT_OPEN);
        });
        child.join();
    }

    #[no_driver]
    fn a_machine_without_the_driver_cannot_be_opened() {
        hsaKmtOpenKFD().is(NOT_OPEN);
    }

    fn retired_calls_are_refused() {
        let kfd = Kfd::open();
        let gone = HSAKMT_STATUS_NOT_IMPLEMENTED;
        hsaKmtSetMemoryPolicy(kfd.gpu.id, 0, 0, null_mut(), 0).is(gone);
        hsaKmtProcessVMRead(1, null_mut(), 0, null_mut(), 0, &mut 0).is(gone);
        hsaKmtProcessVMWrite(1, null_mut(), 0, null_mut(), 0, &mut 0).is(gone);
        hsaKmtMapGraphicHandle(kfd.gpu.id, 0, 0, 0, 0, &mut 0).is(gone);
        hsaKmtReplaceAsanHeaderPage(null_mut()).is(HSAKMT_STATUS_NOT_SUPPORTED);
        assert!(!get(|it| hsaKmtModelEnabled(it)));
    }
);
