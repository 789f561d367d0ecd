//! Giving up the contents of shared virtual memory.

use super::support::*;
use super::svm::{SIZE, ask, set, start};

const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;

/// Pages of ones that the first GPU may use.
unsafe fn start_with_ones() -> (System, *mut c_void) {
    let (_xnack, (system, pages)) = (start_with_xnack(), start());
    pages.write_bytes(1, SIZE);
    set(
        pages,
        SIZE,
        &[(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, system.gpu.handle)],
    )
    .check();
    (system, pages)
}

/// With `gpus`, it also prefetches.
unsafe fn discard(
    ranges: &[(*mut c_void, usize)],
    gpus: Option<&[hsa_agent_t]>,
    after: &[hsa_signal_t],
    done: &Signal,
) -> hsa_status_t {
    let (mut starts, mut sizes): (Vec<_>, Vec<_>) = ranges.iter().copied().unzip();
    let (starts, sizes, count) = (starts.as_mut_ptr(), sizes.as_mut_ptr(), ranges.len() as u32);
    let (gates, after) = (after.len() as u32, array(after));
    match gpus {
        Some(gpus) => hsa_amd_svm_discard_and_prefetch_batch_async(
            starts,
            sizes,
            count,
            array(gpus),
            gpus.len() as u32,
            gates,
            after,
            **done,
        ),
        None => hsa_amd_svm_discard_batch_async(starts, sizes, count, gates, after, **done),
    }
}

/// Has the kernel drop what it may, and gives the offsets of the pages that are zeros then.
unsafe fn dropped(pages: *mut c_void) -> Vec<usize> {
    let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
    assert_eq!(libc::madvise(pages, SIZE, libc::MADV_PAGEOUT), 0);
    let is_zero = |offset: &usize| pages.cast::<u8>().add(*offset).read_volatile() == 0;
    (0..SIZE).step_by(page).filter(is_zero).collect()
}

unsafe fn location(pages: *mut c_void) -> u64 {
    ask(pages, HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0).value
}

cases!(
    #[newer]
    #[simulates("--gpu gfx942")]
    #[env("HSA_XNACK", "1")]
    #[env("HSA_OVERRIDE_CPU_AFFINITY_DEBUG", "0")]
    fn only_whole_pages_are_dropped_and_only_after_the_dependencies() {
        // The kernel does not drop pages that are still on another CPU's lists.
        let mut one_cpu = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one_cpu);
        assert_eq!(
            libc::sched_setaffinity(0, size_of_val(&one_cpu), &one_cpu),
            0
        );
        let ((_system, pages), gate, done) = (start_with_ones(), Signal::new(1), Signal::new(1));
        let ranges = [(pages.add(100), 20 * KIB), (pages.add(32 * KIB), 16 * KIB)];
        discard(&ranges, None, &[*gate], &done).check();
        assert_held(&done, 1);
        assert_eq!(dropped(pages), []);
        gate.store(0);
        done.wait();
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let is_whole = |at: &usize| {
            ranges.iter().any(|&(start, size)| {
                start <= pages.add(*at) && pages.add(at + page) <= start.add(size)
            })
        };
        assert_eq!(
            dropped(pages),
            Vec::from_iter((0..SIZE).step_by(page).filter(is_whole))
        );
        assert_held(&done, 0);
    }

    #[newer]
    #[simulates("--gpu gfx942")]
    #[env("HSA_XNACK", "1")]
    fn a_range_ends_on_the_gpu_or_on_the_host_and_stays_usable() {
        let (system, pages) = start_with_ones();
        for (gpus, end) in [(Some(&[system.gpu][..]), system.gpu), (None, system.cpu)] {
            let (done, bytes) = (Signal::new(1), pattern(end.handle, 400));
            discard(&[(pages, SIZE)], gpus, &[], &done).check();
            done.wait();
            assert_eq!(location(pages), end.handle);
            pages.copy_from(bytes.as_ptr().cast(), 400);
            assert_bytes(&read_by_kernel(&system, system.gpu, pages, 400), &bytes);
        }
    }

    #[newer]
    #[simulates("--gpu gfx942")]
    #[env("HSA_XNACK", "1")]
    fn one_bad_range_spares_them_all() {
        let ((system, pages), done) = (start_with_ones(), Signal::new(1));
        let (good, mut heap, pooled) = ((pages, SIZE), vec![1u8; SIZE], system.host(SIZE));
        for bad in [
            (pages, 0),
            (pages, SIZE + 1),
            (null_mut(), SIZE),
            (heap.as_mut_ptr().cast(), SIZE),
            (pooled.address, SIZE),
        ] {
            discard(&[good, bad], None, &[], &done).is(INVALID);
            discard(&[good, bad], Some(&[system.gpu; 2]), &[], &done).is(INVALID);
        }
        discard(&[good], Some(&[system.gpu; 2]), &[], &done).is(INVALID);
        discard(&[good], Some(&[system.cpu]), &[], &done).is(HSA_STATUS_ERROR_INVALID_AGENT);
        assert_held(&done, 1);
        assert_eq!(dropped(pages), []);
    }

    #[newer]
    #[env("HSA_XNACK", "0")]
    fn it_needs_xnack() {
        let ((system, pages), done) = (start(), Signal::new(1));
        for gpus in [None, Some(&[system.gpu][..])] {
            discard(&[(pages, SIZE)], gpus, &[], &done).is(HSA_STATUS_ERROR_XNACK_DISABLED);
        }
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    #[env("HSA_XNACK", "1")]
    fn a_refused_migration_still_completes() {
        let (system, pages) = start_with_ones();
        for gpus in [None, Some(&[system.gpu][..])] {
            let (done, refused) = (Signal::new(1), counter(c"injected"));
            while_failing("SVM", || {
                discard(&[(pages, SIZE)], gpus, &[], &done).check();
                done.wait();
            });
            assert!(counter(c"injected") > refused);
            assert_ne!(location(pages), system.gpu.handle);
        }
    }

    #[newer]
    fn only_a_newer_client_is_told_of_the_svm_type() {
        let (system, pages) = start();
        assert_eq!(
            pointer_info(pages).r#type,
            HSA_EXT_POINTER_TYPE_RESERVED_ADDR
        );
        set(
            pages,
            SIZE,
            &[(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, system.gpu.handle)],
        )
        .check();
        assert_eq!(pointer_info(pages).r#type, HSA_EXT_POINTER_TYPE_SVM);
        assert_eq!(
            older_pointer_info(pages).r#type,
            HSA_EXT_POINTER_TYPE_RESERVED_ADDR
        );
    }
);
