//! Shared virtual memory that moves between the host and VRAM, and faults that are retried.

use rocr_uapi::debug::smi_event::{MIGRATE_START, PAGE_FAULT_START};

use super::super::svm::{self, set};
use super::conditions::*;
use super::workload::*;

const NO_MIGRATION: &str = "never migrates a page";
/// The causes of a migration.
const BY_PREFETCH: Option<u32> = Some(0);
const BY_GPU_FAULT: Option<u32> = Some(1);
const BY_CPU_FAULT: Option<u32> = Some(2);
const BY_EVICTION: Option<u32> = Some(3);

/// The arrays, in pages that the first GPU may use. They stay on the host if an unlinked one may too.
unsafe fn start(size: usize) -> (System, Pages) {
    let (system, pages) = (svm::system(), Pages::new(size).holding(&arrays_after(0)));
    skip_on_an_apu(system.gpu);
    let access = (HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, system.gpu.handle);
    set(pages.start, size, &[access]).check();
    (system, pages)
}

unsafe fn prefetch(pages: Pages, to: hsa_agent_t) {
    let done = Signal::new(1);
    hsa_amd_svm_prefetch_async(pages.start, pages.size, to, 0, null(), *done).check();
    done.wait();
}

/// Reads the array that kernels do not write, which brings both to the host. With XNACK no kernel may
/// be running, since Linux 7.2 can hang for good when a GPU's fault takes the pages straight back.
unsafe fn touch(pages: Pages) {
    assert_bytes(pages.first(ARRAY), &arrays_after(0)[..ARRAY]);
}

unsafe fn assert_prefetches_lose_no_sum(has_xnack: bool) {
    let (system, pages) = start(BOTH_ARRAYS);
    let mut migrations = Watcher::new(system.gpu, MIGRATE_START);
    let rounds = while_adding(&system, system.gpu, pages.start, |progress| {
        for round in 0..4 {
            prefetch(pages, system.gpu);
            progress();
            match round % 2 {
                0 if !has_xnack => touch(pages),
                _ => prefetch(pages, system.cpu),
            }
            progress();
        }
    });
    assert_bytes(pages.first(BOTH_ARRAYS), &arrays_after(rounds));
    assert!(migrations.count(BY_PREFETCH) > 0 && migrations.count(BY_CPU_FAULT) > 0);
}

cases!(
    #[needs_hardware(NO_MIGRATION)]
    #[env("HSA_XNACK", "0")]
    fn pages_move_under_running_kernels() {
        assert_prefetches_lose_no_sum(false);
    }

    #[needs_hardware(NO_MIGRATION)]
    #[env("HSA_XNACK", "1")]
    fn pages_move_under_running_kernels_with_xnack() {
        let _system = start_with_xnack();
        assert_prefetches_lose_no_sum(true);
    }

    #[needs_hardware("retries no fault")]
    #[env("HSA_XNACK", "1")]
    fn a_kernel_faults_in_pages_that_are_new_each_time() {
        let (system, pages) = (start_with_xnack(), Pages::new(BOTH_ARRAYS));
        for _ in 0..3 {
            let mut faults = Watcher::new(system.gpu, PAGE_FAULT_START);
            pages.holding(&arrays_after(0));
            let rounds = while_adding(&system, system.gpu, pages.start, |_| {});
            assert_bytes(pages.first(BOTH_ARRAYS), &arrays_after(rounds));
            assert!(faults.count(None) > 0);
            pages.replace();
        }
    }

    #[needs_hardware(NO_MIGRATION)]
    #[env("HSA_XNACK", "1")]
    fn faults_take_pages_to_and_fro() {
        let (_xnack, (system, pages)) = (start_with_xnack(), start(BOTH_ARRAYS));
        let preference = (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, system.gpu.handle);
        set(pages.start, pages.size, &[preference]).check();
        let mut migrations = Watcher::new(system.gpu, MIGRATE_START);
        let mut rounds = 0;
        for _ in 0..quick_or_long(3, 60) {
            rounds += while_adding(&system, system.gpu, pages.start, |_| {});
            touch(pages);
        }
        assert_bytes(pages.first(BOTH_ARRAYS), &arrays_after(rounds));
        assert!(migrations.count(BY_GPU_FAULT) > 0 && migrations.count(BY_CPU_FAULT) > 0);
    }

    #[needs_hardware(NO_MIGRATION)]
    #[gpus(2)]
    #[env("HSA_XNACK", "1")]
    fn a_gpu_uses_pages_that_are_sent_to_another() {
        let (_xnack, (system, pages)) = (start_with_xnack(), start(BOTH_ARRAYS));
        let mut migrations = Watcher::new(system.gpus[1], MIGRATE_START);
        let rounds = while_adding(&system, system.gpu, pages.start, |progress| {
            for gpu in [1, 0, 1] {
                prefetch(pages, system.gpus[gpu]);
                progress();
            }
        });
        assert_bytes(pages.first(BOTH_ARRAYS), &arrays_after(rounds));
        assert!(migrations.count(BY_PREFETCH) > 0);
    }

    #[needs_hardware(NO_MIGRATION)]
    fn prefetched_pages_give_way_to_an_allocation() {
        let (system, pages) = start(192 * MIB);
        let mut migrations = Watcher::new(system.gpu, MIGRATE_START);
        let rounds = while_adding(&system, system.gpu, pages.start, |progress| {
            prefetch(pages, system.gpu);
            progress();
            assert!(migrations.count(BY_PREFETCH) > 0);
            let _all = leave_vram(&system, 4 * MIB);
            eventually(|| migrations.count(BY_EVICTION) > 0);
        });
        assert_bytes(pages.first(BOTH_ARRAYS), &arrays_after(rounds));
    }
);
