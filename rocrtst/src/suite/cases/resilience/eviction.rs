//! The kernel stops the process's queues and moves its memory, while kernels are using it.

use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use rocr_runner::driver::open_render_node;
use rocr_uapi::debug::smi_event::QUEUE_EVICTION;
use rocr_uapi::drm::{GemCreate, gem};

use super::super::driver::{ioctl, node_folder};
use super::conditions::*;
use super::workload::*;

/// The cause of an eviction that makes room in VRAM.
const BY_TTM: u32 = 2;

/// Locks `pages`, runs kernels on them during `disturb`, and returns the number of evictions.
unsafe fn evictions_of(system: &System, pages: Pages, disturb: impl FnOnce(&dyn Fn())) -> usize {
    let (locked, mut evictions) = (pages.holding(&arrays_after(0)).lock(), 0);
    let rounds = while_adding(system, system.gpu, locked, |progress| {
        let mut watcher = Watcher::new(system.gpu, QUEUE_EVICTION);
        disturb(progress);
        evictions = watcher.count(None);
    });
    assert_bytes(pages.first(BOTH_ARRAYS), &arrays_after(rounds));
    hsa_amd_memory_unlock(pages.start).check();
    evictions
}

/// Each child keeps the old pages until the GPU has written to its parent's.
unsafe fn fork_children(progress: &dyn Fn()) {
    for _ in 0..4 {
        let child = libc::fork();
        if child == 0 {
            libc::pause();
        }
        progress();
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, null_mut(), 0);
    }
}

/// Where the pages are in physical memory, which only root is told.
unsafe fn frames(pages: Pages) -> Vec<u64> {
    let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
    let mut entries = vec![0u64; BOTH_ARRAYS / page];
    let (map, place) = (
        std::fs::File::open("/proc/self/pagemap").unwrap(),
        pages.start.addr() / page * 8,
    );
    map.read_exact_at(entries.as_mut_bytes(), place as u64)
        .unwrap();
    Vec::from_iter(entries.iter().map(|it| it & ((1 << 55) - 1)))
}

cases!(
    fn locked_pages_stay_the_parents_through_forks() {
        let disturb = |progress: &dyn Fn()| fork_children(progress);
        assert!(evictions_of(&System::start(), Pages::new(BOTH_ARRAYS), disturb) > 0);
    }

    fn host_memory_stays_the_parents_through_forks() {
        let system = System::start();
        let arrays = system.host_with(&arrays_after(0));
        let rounds = while_adding(&system, system.gpu, arrays.address, |it| fork_children(it));
        assert_bytes(arrays.bytes(), &arrays_after(rounds));
    }

    fn a_gpu_follows_locked_pages_that_are_discarded() {
        let (system, other) = (System::start(), Pages::new(64 * KIB));
        let locked = other.lock();
        let evictions = evictions_of(&system, Pages::new(BOTH_ARRAYS), |_| {
            for seed in 0..4 {
                let read = || read_by_kernel(&system, system.gpu, locked, 400);
                other.holding(&pattern(seed, 400));
                assert_bytes(&read(), &pattern(seed, 400));
                libc::madvise(other.start, other.size, libc::MADV_DONTNEED);
                assert_bytes(&read(), &[0; 400]);
            }
        });
        assert!(evictions > 0);
    }

    fn unmapping_locked_pages_harms_no_other_work() {
        let (system, other) = (System::start(), Pages::new(64 * KIB));
        evictions_of(&system, Pages::new(BOTH_ARRAYS), |progress| {
            for seed in 0..4 {
                let locked = other.holding(&pattern(seed, 400)).lock();
                let read = read_by_kernel(&system, system.gpu, locked, 400);
                assert_bytes(&read, &pattern(seed, 400));
                other.replace();
                progress();
                hsa_amd_memory_unlock(other.start).check();
            }
        });
    }

    #[needs_hardware("has no page tables")]
    #[stock_may_fail("leaves the rest of the range marked as one fragment with the old pages")]
    fn copies_reach_pages_that_replace_the_end_of_a_locked_range() {
        const SIZE: usize = 400 * KIB;
        let system = System::start();
        let vram = system.vram(SIZE).holding(&pattern(1, SIZE));
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let mut takers = Vec::new();
        for kept in (1..SIZE / page).step_by(7).map(|count| count * page) {
            let pages = Pages::new(SIZE);
            let check_a_copy = || {
                pages.holding(&pattern(2, SIZE));
                hsa_memory_copy(pages.start, vram.address, SIZE).check();
                assert_bytes(pages.first(SIZE), &pattern(1, SIZE));
            };
            check_a_copy();
            let (start, size) = (pages.start.byte_add(kept), SIZE - kept);
            Pages { start, size }.replace();
            // Or the same pages would come back.
            takers.push(vec![1u8; SIZE]);
            check_a_copy();
        }
    }

    #[needs_hardware("moves no page")]
    fn kernels_follow_pages_that_compaction_moves() {
        const COMPACT: &str = "/proc/sys/vm/compact_memory";
        if std::fs::File::options().write(true).open(COMPACT).is_err() {
            skip("needs the right to compact memory");
        }
        let system = System::start();
        // Pages move from the start of their zone to its end, so each try takes others.
        let has_moved = |_| {
            let (pages, mut moved) = (Pages::new(32 * MIB), false);
            evictions_of(&system, pages, |progress| {
                let before = frames(pages);
                std::fs::write(COMPACT, "1").unwrap();
                progress();
                moved = frames(pages) != before;
            });
            moved
        };
        if !(0..8).any(has_moved) {
            skip("needs a host on which compaction moves the pages");
        }
    }

    #[needs_hardware("moves no page")]
    fn kernels_follow_pages_that_are_reclaimed() {
        let (system, file) = (System::start(), tempfile::tempfile().unwrap());
        file.set_len(BOTH_ARRAYS as u64).unwrap();
        let pages = Pages::map(null_mut(), BOTH_ARRAYS, libc::MAP_SHARED, file.as_raw_fd());
        let evictions = evictions_of(&system, pages, |progress| {
            for _ in 0..4 {
                file.sync_data().unwrap();
                libc::madvise(pages.start, pages.size, libc::MADV_PAGEOUT);
                progress();
            }
        });
        if evictions == 0 {
            skip("needs swap, or a TMPDIR on a disk");
        }
    }

    #[needs_hardware("evicts nothing from VRAM")]
    fn kernels_follow_vram_that_a_graphics_program_displaces() {
        const PIECE: usize = 32 * MIB;
        let system = System::start();
        skip_on_an_apu(system.gpu);
        let arrays = system.vram(BOTH_ARRAYS).holding(&arrays_after(0));
        let rounds = while_adding(&system, system.gpu, arrays.address, |progress| {
            let count = system.gpu.available_memory() / PIECE - 1;
            let pieces = Vec::from_iter((0..count as u64).map(|seed| {
                let piece = system.vram(PIECE);
                hsa_amd_memory_fill(piece.address, seed as u32 + 1, KIB).check();
                piece
            }));
            let mut evictions = Watcher::new(system.gpu, QUEUE_EVICTION);
            let graphics = open_render_node(&node_folder(system.gpu)).unwrap();
            // The kernel evicts no process for the sake of its own allocations.
            in_child(|| {
                let request = GemCreate {
                    value: PIECE as u64,
                    domains: gem::DOMAIN_VRAM,
                    ..Default::default()
                };
                (0..8).for_each(|_| _ = ioctl(&graphics, request));
            });
            progress();
            assert!(evictions.count(Some(BY_TTM)) > 0);
            for (seed, piece) in (1u32..).zip(&pieces) {
                let mut word = 0u32;
                hsa_memory_copy((&raw mut word).cast(), piece.at(KIB), 4).check();
                assert_eq!(word, seed);
            }
        });
        assert_bytes(&arrays.download(), &arrays_after(rounds));
    }
);
