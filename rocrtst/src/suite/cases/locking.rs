//! What the driver is asked to do with a process's own pages.

use rocr_runner::driver;
use rocr_uapi::Request;
use rocr_uapi::kfd::{Svm, SvmAttribute, SvmFlags, svm};
use std::os::fd::AsRawFd;

use super::support::*;

const SIZE: usize = 256 * KIB;

unsafe fn new_pages(size: usize) -> *mut c_void {
    let (protection, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE,
    );
    let pages = libc::mmap(null_mut(), size, protection, flags, -1, 0);
    assert_ne!(pages, libc::MAP_FAILED);
    pages
}

unsafe fn lock(address: *mut c_void, size: usize) -> *mut c_void {
    out(|it| hsa_amd_memory_lock(address, size, null_mut(), 0, it))
}

/// Whether the driver keeps all of these pages mapped to the GPUs.
unsafe fn stays_mapped(pages: *mut c_void, size: usize) -> bool {
    #[repr(C)]
    struct Query(Svm, SvmAttribute);
    let mut query = Query(
        Svm {
            start_addr: pages as u64,
            size: size as u64,
            op: svm::OP_GET_ATTR,
            nattr: 1,
        },
        SvmAttribute {
            kind: svm::ATTR_SET_FLAGS,
            value: 0,
        },
    );
    let number = Svm::NUMBER + ((size_of::<SvmAttribute>() as u32) << 16);
    let kfd = driver::open("/dev/kfd").unwrap();
    assert_eq!(libc::ioctl(kfd.as_raw_fd(), number as _, &raw mut query), 0);
    query.1.value & SvmFlags::GPU_ALWAYS_MAPPED.bits() != 0
}

fn start() -> System {
    let system = start_with_xnack();
    if interface_version() < 11 || !system_info::<bool>(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED) {
        skip("needs a kernel that can keep shared pages mapped");
    }
    system
}

cases!(
    #[env("HSA_XNACK", "1")]
    #[stock_fails("lets the kernel unmap them")]
    fn with_xnack_pages_stay_mapped_until_their_last_unlock() {
        let (_system, pages) = (start(), new_pages(2 * SIZE));
        let later = pages.byte_add(SIZE);
        lock(pages, 2 * SIZE);
        lock(later, SIZE);
        lock(later, SIZE);
        assert!(stays_mapped(pages, 2 * SIZE));
        hsa_amd_memory_unlock(pages).check();
        assert!(!stays_mapped(pages, SIZE));
        hsa_amd_memory_unlock(later).check();
        assert!(stays_mapped(later, SIZE));
        hsa_amd_memory_unlock(later).check();
        assert!(!stays_mapped(later, SIZE));
    }

    #[env("HSA_XNACK", "1")]
    #[stock_fails("lets the kernel unmap them")]
    fn pages_that_are_locked_again_and_again_are_mapped_once() {
        let (_system, pages) = (start(), new_pages(SIZE));
        let after_unlocks = [(); 3].map(|()| {
            lock(pages, SIZE);
            hsa_amd_memory_unlock(pages).check();
            stays_mapped(pages, SIZE)
        });
        assert_eq!(after_unlocks, [false, true, true]);
    }

    #[env("HSA_XNACK", "1")]
    fn pages_can_be_unlocked_after_they_are_freed() {
        let (system, pages) = (start(), new_pages(SIZE));
        lock(pages, SIZE);
        libc::munmap(pages, SIZE);
        hsa_amd_memory_unlock(pages).check();
        assert_round_trip(&system, 1, SIZE);
    }

    fn a_lock_gives_back_access_that_was_taken_away() {
        let (system, pages) = (super::svm::system(), new_pages(SIZE));
        let no_access = [(HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS, system.gpu.handle)];
        lock(pages, SIZE);
        super::svm::set(pages, SIZE, &no_access).check();
        hsa_amd_memory_unlock(pages).check();
        pages.write_bytes(7, 64);
        let found = read_by_kernel(&system, system.gpu, lock(pages, SIZE), 64);
        assert_eq!(found, [7; 64]);
    }

    #[env("HSA_USE_SVM", "0")]
    #[stock_fails("cannot tell which of them is meant, and keeps both")]
    fn locks_of_two_sizes_at_one_address_can_both_be_undone() {
        let (_system, pages) = (System::start(), new_pages(2 * SIZE));
        let seen_by_gpus = [SIZE, 2 * SIZE].map(|size| lock(pages, size));
        for _ in seen_by_gpus {
            hsa_amd_memory_unlock(pages).check();
        }
        for address in seen_by_gpus {
            assert_eq!(pointer_info(address).r#type, HSA_EXT_POINTER_TYPE_UNKNOWN);
        }
    }

    #[machine("--gpu gfx942 --stall-on-fault")]
    #[env("HSA_XNACK", "1")]
    #[stock_fails("cannot start")]
    fn a_gpu_that_stalls_on_faults_needs_no_object_of_user_pages() {
        let (system, pages) = (start(), new_pages(SIZE));
        assert_gpu_computes(&system, system.gpu);
        assert_round_trip(&system, 1, SIZE);
        assert_eq!(counter(c"svm_ranges"), 0, "a save area is in shared pages");
        pages.write_bytes(7, 64);
        let found = read_by_kernel(&system, system.gpu, lock(pages, SIZE), 64);
        assert_eq!(found, [7; 64]);
        assert!(!stays_mapped(pages, SIZE));
    }
);
