//! Shared virtual memory.

use super::support::*;

const SIZE: usize = 8 * PAGE;

unsafe fn query(span: Span, kind: HSA_SVM_ATTR_TYPE, value: u32) -> HSA_SVM_ATTRIBUTE {
    let mut answer = attribute(kind, value);
    hsaKmtSVMGetAttr(span.pointer(), span.size as u64, 1, &mut answer).check();
    answer
}

unsafe fn access(span: Span, gpu: Node) -> HSA_SVM_ATTR_TYPE {
    HSA_SVM_ATTR_TYPE(query(span, HSA_SVM_ATTR_ACCESS, gpu.id).r#type)
}

unsafe fn with_xnack() -> Kfd {
    let kfd = with_svm();
    require(
        hsaKmtSetXNACKMode(1) == HSAKMT_STATUS_SUCCESS,
        "GPUs that can retry faults",
    );
    kfd
}

cases!(
    fn a_gpu_uses_pages_at_their_own_address() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[0; SIZE]);
        assert_usable(kfd.gpu, *pages);
        assert_bytes(&pages.read(), &pattern(2, SIZE));
    }

    fn each_kind_of_access_is_read_back() {
        let (kfd, pages) = (with_svm(), Pages::new(SIZE));
        for kind in [
            HSA_SVM_ATTR_ACCESS,
            HSA_SVM_ATTR_ACCESS_IN_PLACE,
            HSA_SVM_ATTR_NO_ACCESS,
        ] {
            set_attribute(*pages, kind, kfd.gpu.id).check();
            assert_eq!(access(*pages, kfd.gpu), kind);
        }
    }

    fn locations_are_named_by_node() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[0; SIZE]);
        for node in [kfd.gpu.id, 0, INVALID_NODEID] {
            set_attribute(*pages, HSA_SVM_ATTR_PREFERRED_LOC, node).check();
            assert_eq!({ query(*pages, HSA_SVM_ATTR_PREFERRED_LOC, 0).value }, node);
        }
    }

    fn a_prefetch_location_is_read_back() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[0; SIZE]);
        set_attribute(*pages, HSA_SVM_ATTR_PREFETCH_LOC, kfd.gpu.id).check();
        assert_eq!(
            { query(*pages, HSA_SVM_ATTR_PREFETCH_LOC, 0).value },
            kfd.gpu.id
        );
    }

    fn flags_are_set_and_cleared() {
        let (_kfd, pages) = (with_svm(), Pages::new(SIZE));
        let flag = HSA_SVM_FLAG_GPU_READ_MOSTLY.0;
        for (kind, expected) in [(HSA_SVM_ATTR_SET_FLAGS, flag), (HSA_SVM_ATTR_CLR_FLAGS, 0)] {
            set_attribute(*pages, kind, flag).check();
            assert_eq!(
                query(*pages, HSA_SVM_ATTR_SET_FLAGS, 0).value & flag,
                expected
            );
        }
    }

    fn a_query_gives_what_holds_for_the_whole_range() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[0; SIZE]);
        let middle = pages.part(2 * PAGE, PAGE);
        set_attribute(*pages, HSA_SVM_ATTR_PREFERRED_LOC, 0).check();
        set_attribute(middle, HSA_SVM_ATTR_PREFERRED_LOC, kfd.gpu.id).check();
        set_attribute(middle, HSA_SVM_ATTR_GRANULARITY, 2).check();
        let location = |span| query(span, HSA_SVM_ATTR_PREFERRED_LOC, 0).value;
        assert_eq!(
            [pages.part(0, PAGE), middle, *pages].map(location),
            [0, kfd.gpu.id, INVALID_NODEID]
        );
        assert_eq!({ query(*pages, HSA_SVM_ATTR_GRANULARITY, 0).value }, 2);
        assert_usable(kfd.gpu, *pages);
    }

    #[needs_hardware(NO_MIGRATION)]
    fn contents_follow_a_prefetch_there_and_back() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &pattern(1, SIZE));
        set_attribute(*pages, HSA_SVM_ATTR_PREFETCH_LOC, kfd.gpu.id).check();
        assert_bytes(&download(kfd.gpu, *pages), &pattern(1, SIZE));
        upload(kfd.gpu, *pages, &pattern(2, SIZE));
        set_attribute(*pages, HSA_SVM_ATTR_PREFETCH_LOC, 0).check();
        assert_bytes(&pages.read(), &pattern(2, SIZE));
    }

    #[needs_hardware(NO_MIGRATION)]
    fn the_cpu_takes_prefetched_pages_back_by_touching_them() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &pattern(1, SIZE));
        set_attribute(*pages, HSA_SVM_ATTR_PREFETCH_LOC, kfd.gpu.id).check();
        in_threads(4, |_| assert_bytes(&pages.read(), &pattern(1, SIZE)));
        pages.write(&pattern(2, SIZE));
        assert_bytes(&download(kfd.gpu, *pages), &pattern(2, SIZE));
    }

    fn the_rest_of_a_range_outlives_a_hole() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[0; SIZE]);
        let hole = pages.part(2 * PAGE, PAGE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        assert_eq!(
            libc::mmap(hole.pointer(), PAGE, libc::PROT_NONE, flags, -1, 0),
            hole.pointer()
        );
        assert_usable(kfd.gpu, pages.part(0, 2 * PAGE));
        assert_usable(kfd.gpu, pages.part(3 * PAGE, SIZE - 3 * PAGE));
    }

    fn a_mapped_file_is_usable() {
        let (kfd, pages) = (with_svm(), Pages::new(SIZE));
        let file = libc::memfd_create(c"kfdtest".as_ptr(), 0);
        assert_eq!(libc::ftruncate(file, SIZE as i64), 0);
        let (protection, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_FIXED,
        );
        assert_eq!(
            libc::mmap(pages.pointer(), SIZE, protection, flags, file, 0),
            pages.pointer()
        );
        set_attribute(*pages, HSA_SVM_ATTR_ACCESS, kfd.gpu.id).check();
        upload(kfd.gpu, *pages, &pattern(1, SIZE));
        let mut bytes = vec![0u8; SIZE];
        assert_eq!(
            libc::pread(file, bytes.as_mut_ptr().cast(), SIZE, 0),
            SIZE as isize
        );
        assert_bytes(&bytes, &pattern(1, SIZE));
    }

    fn bad_ranges_and_nodes_are_refused() {
        let (kfd, pages) = (with_svm(), Pages::new(SIZE));
        let (kind, gpu) = (HSA_SVM_ATTR_ACCESS, kfd.gpu.id);
        for span in [pages.part(1, PAGE), pages.part(0, 100), pages.part(0, 0)] {
            set_attribute(span, kind, gpu).is(INVALID);
        }
        set_attribute(
            Span {
                address: 0x1_0000,
                size: PAGE,
            },
            kind,
            gpu,
        )
        .fails();
        set_attribute(*kfd.gpu.allocate(PAGE, VRAM), kind, gpu).fails();
        for node in [kfd.cpu.id, NO_SUCH_NODE] {
            set_attribute(*pages, kind, node).is(HSAKMT_STATUS_INVALID_NODE_UNIT);
        }
    }

    fn with_xnack_a_kernel_uses_any_page() {
        let (kfd, source, target) = (
            with_xnack(),
            Pages::with(&pattern(1, SIZE)),
            Pages::new(SIZE),
        );
        assert_eq!(get(|it| hsaKmtGetXNACKMode(it)), 1);
        Launch::copy(kfd.gpu, *target, *source).run();
        assert_bytes(&target.read(), &pattern(1, SIZE));
    }

    fn xnack_cannot_change_under_a_queue() {
        let kfd = with_xnack();
        let queue = Queue::sdma(kfd.gpu);
        hsaKmtSetXNACKMode(0).fails();
        drop(queue);
        hsaKmtSetXNACKMode(0).check();
        assert_eq!(get(|it| hsaKmtGetXNACKMode(it)), 0);
    }
);
