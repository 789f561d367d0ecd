//! The kernel stops a process's queues while it moves memory that they can reach.

use super::support::*;

const SIZE: usize = 16 * PAGE;

/// Runs `disturb` again and again under a running kernel, which must lose nothing.
fn under_a_kernel(gpu: Node, disturb: impl Fn(u64)) {
    let queue = Queue::pm4(gpu);
    let spinner = Spinner::on(&queue);
    for round in 0..5 {
        disturb(round);
        spinner.wait_for_progress();
    }
    spinner.end(|| queue.finish());
}

unsafe fn assert_discards_are_followed(gpu: Node, host: Span, seen: Span) {
    under_a_kernel(gpu, |round| {
        assert_eq!(libc::madvise(host.pointer(), SIZE, libc::MADV_DONTNEED), 0);
        host.write(&pattern(round, SIZE));
        assert_bytes(&download(gpu, seen), &pattern(round, SIZE));
    });
}

cases!(
    #[env("HSA_USE_SVM", "0")]
    fn registered_pages_are_replaced() {
        let (kfd, pages) = (Kfd::open(), Pages::with(&[1; SIZE]));
        assert_discards_are_followed(kfd.gpu, *pages, *Registered::new(*pages));
    }

    fn shared_pages_are_replaced() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[1; SIZE]);
        assert_discards_are_followed(kfd.gpu, *pages, *pages);
    }

    #[env("HSA_USE_SVM", "0")]
    fn a_fork_leaves_the_gpu_with_the_parents_pages() {
        let (kfd, pages) = (Kfd::open(), Pages::with(&[1; SIZE]));
        let registered = Registered::new(*pages);
        under_a_kernel(kfd.gpu, |round| {
            let child = Child::start(|| pages.write(&[0xff; SIZE]));
            pages.write(&pattern(round, SIZE));
            child.join();
            assert_bytes(&download(kfd.gpu, *registered), &pattern(round, SIZE));
        });
    }

    #[needs_hardware(NO_MIGRATION)]
    fn pages_migrate_back_and_forth() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[1; SIZE]);
        under_a_kernel(kfd.gpu, |round| {
            set_attribute(*pages, HSA_SVM_ATTR_PREFETCH_LOC, kfd.gpu.id).check();
            upload(kfd.gpu, *pages, &pattern(round, SIZE));
            assert_bytes(&pages.read(), &pattern(round, SIZE));
        });
    }

    fn several_processes_keep_their_own_vram() {
        let work = |seed| {
            let kfd = Kfd::open();
            let memory = kfd.gpu.allocate(SIZE, VRAM);
            upload(kfd.gpu, *memory, &pattern(seed, SIZE));
            under_a_kernel(kfd.gpu, |_| drop(kfd.gpu.allocate(32 * MIB, VRAM)));
            assert_bytes(&download(kfd.gpu, *memory), &pattern(seed, SIZE));
        };
        let children = [1, 2, 3].map(|seed| Child::start(|| work(seed)));
        children.into_iter().for_each(|child| child.join());
    }

    #[env("HSA_USE_SVM", "0")]
    fn monitors_hear_of_an_eviction() {
        let (kfd, pages) = (Kfd::since(10), Pages::with(&[1; SIZE]));
        let (stream, wanted) = (
            get(|it| hsaKmtOpenSMI(kfd.gpu.id, it)),
            HSA_SMI_EVENT_QUEUE_EVICTION.0,
        );
        assert_eq!(
            libc::write(stream, (1u64 << (wanted - 1)).as_bytes().as_ptr().cast(), 8),
            8
        );
        assert_discards_are_followed(kfd.gpu, *pages, *Registered::new(*pages));
        let mut line = [0u8; HSA_SMI_EVENT_MSG_SIZE];
        eventually(|| libc::read(stream, line.as_mut_ptr().cast(), line.len()) > 0);
        assert!(line.starts_with(format!("{wanted:x} ").as_bytes()));
    }
);
