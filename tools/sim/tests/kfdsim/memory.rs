//! Objects, mappings, user pages and SVM.

use crate::client::*;
use crate::process::in_child;
use libc::{EACCES, EADDRINUSE, EBUSY, EFAULT, EINVAL, ENOMEM};
use rocr_uapi::kfd::svm::*;
use rocr_uapi::kfd::*;
use std::sync::atomic::Ordering::SeqCst;

fn advise(address: u64, advice: i32) {
    // SAFETY: the page came from `pages`, and nothing depends on its contents.
    let result = unsafe { libc::madvise(address as *mut _, PAGE as usize, advice) };
    assert_eq!(result, 0);
}

/// Kibibytes of resident memory.
fn resident() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status
        .lines()
        .find_map(|line| {
            line.strip_prefix("VmRSS:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        })
        .unwrap()
}

simulated! {
    fn a_full_card_costs_what_is_touched("--gpu gfx942") {
        let kfd = Kfd::new();
        let available = || kfd.call(AvailableMemory { gpu_id: kfd.gpus[0].id, ..Default::default() }).unwrap().available;
        let mut queue = kfd.queue(queue_type::SDMA);
        let (size, descriptors) = (available(), std::fs::read_dir("/proc/self/fd").unwrap().count());
        assert!(size > 190 << 30);
        let whole = kfd.allocate_at(0, 1 << 44, size, VRAM).unwrap();
        kfd.map(whole, 0).unwrap();
        assert_eq!((available(), kfd.allocate_at(0, 1 << 45, 4 << 20, VRAM)), (0, Err(ENOMEM)));
        let host = kfd.buffer(PAGE, GTT).address;
        let last = whole.address + size - 4;
        queue.run(&[sdma::fence(last, 77), sdma::copy(host, last, 4)].concat()[..]);
        assert_eq!(word(host).load(SeqCst), 77);
        assert!(resident() < 100 << 10);
        assert_eq!(std::fs::read_dir("/proc/self/fd").unwrap().count(), descriptors);
        kfd.unmap(whole, 0).and_then(|()| kfd.free(whole)).unwrap();
        assert_eq!(available(), size);
    }

    fn mappings_are_checked("--gpu gfx1100") {
        let kfd = Kfd::new();
        let buffer = kfd.buffer(2 * PAGE, GTT);
        assert_eq!(kfd.allocate_at(0, pages(PAGE), 0, GTT), Err(EINVAL));
        assert_eq!(kfd.allocate_at(0, pages(PAGE), PAGE, AllocFlags::WRITABLE), Err(EINVAL));
        for address in [0, buffer.address + PAGE, pages(2 * PAGE) + 8, 1 << 48] {
            assert_eq!(kfd.map(kfd.allocate_at(0, address, PAGE, VRAM).unwrap(), 0), Err(EINVAL), "{address:#x}");
        }
        assert_eq!(mmap(0, PAGE, Some((&kfd.gpus[0].render, buffer.offset + PAGE))), Err(EINVAL));
        assert_eq!(mmap(0, 3 * PAGE, Some((&kfd.gpus[0].render, buffer.offset))), Err(EINVAL));
        assert_eq!(mmap(0, PAGE, Some((&open("/dev/dri/renderD128"), buffer.offset))), Err(EACCES));
        assert_eq!(kfd.free(buffer), Err(EBUSY));
        assert_eq!([kfd.unmap(buffer, 0), kfd.unmap(buffer, 0)], [Ok(()), Err(EINVAL)]);
        assert_eq!([kfd.free(buffer), kfd.free(buffer)], [Ok(()), Err(EINVAL)]);
    }

    fn a_small_bar_hides_vram("--machine desktop --gpu gfx1030,gfx1030", reports "small BAR") {
        let kfd = Kfd::new();
        assert_eq!(kfd.allocate_at(0, pages(PAGE), PAGE, VRAM | AllocFlags::PUBLIC), Err(EINVAL));
        assert_eq!(kfd.map(kfd.buffer(PAGE, VRAM), 1), Err(EINVAL));
    }

    fn memory_of_another_gpu_faults("--gpu gfx1100,gfx1100", reports "not mapped to this GPU") {
        let kfd = Kfd::new();
        let (mut queue, elsewhere) = (kfd.queue(queue_type::SDMA), kfd.buffer_on(1, PAGE, GTT));
        let fault = kfd.fault(|| queue.submit(&sdma::fence(elsewhere.address + 8, 1)[..]));
        assert_eq!((fault.va, fault.gpu_id, fault.not_present), (elsewhere.address, kfd.gpus[0].id, 1));
        assert_eq!(word(elsewhere.address + 8).load(SeqCst), 0);
    }

    fn unmapped_memory_faults("--gpu gfx1100", reports "not mapped to this GPU") {
        let kfd = Kfd::new();
        let (mut queue, buffer) = (kfd.queue(queue_type::SDMA), kfd.buffer(PAGE, VRAM));
        queue.run(&sdma::fence(buffer.address, 1)[..]);
        kfd.unmap(buffer, 0).unwrap();
        assert_eq!(kfd.fault(|| queue.submit(&sdma::fence(buffer.address, 2)[..])).va, buffer.address);
    }

    fn read_only_memory_faults("--gpu gfx1100", reports "read-only") {
        let kfd = Kfd::new();
        let (mut queue, buffer) = (kfd.queue(queue_type::SDMA), kfd.buffer(PAGE, AllocFlags::GTT));
        assert_eq!(kfd.fault(|| queue.submit(&sdma::fence(buffer.address, 1)[..])).read_only, 1);
    }

    fn user_pages_must_exist("--gpu gfx1100") {
        let kfd = Kfd::new();
        let address = pages(2 * PAGE);
        munmap(address + PAGE, PAGE);
        assert_eq!(kfd.allocate_at(0, address, 2 * PAGE, USERPTR), Err(EFAULT));
        assert_eq!(kfd.svm(OP_SET_ATTR, address, 2 * PAGE, []), Err(EFAULT));
        assert_eq!(kfd.allocate_at(0, &raw const FIXED as u64 & !(PAGE - 1), PAGE, USERPTR), Err(libc::EPERM));
        assert_eq!(kfd.allocate_at(0, kfd.buffer(PAGE, GTT).address, PAGE, USERPTR), Err(EFAULT));
        static FIXED: u8 = 1;
    }

    fn invalidating_user_pages_evicts("--gpu gfx1100", reports "not mapped to this GPU") {
        let kfd = Kfd::new();
        let (mut queue, buffer) = (kfd.queue(queue_type::SDMA), kfd.buffer(PAGE, USERPTR));
        advise(pages(PAGE), libc::MADV_DONTNEED);
        assert_eq!(counter(c"evictions"), 0);
        advise(buffer.address, libc::MADV_DONTNEED);
        in_child(|| {});
        assert_eq!(counter(c"evictions"), 2);
        advise(buffer.address, libc::MADV_DONTFORK);
        in_child(|| {});
        assert_eq!(counter(c"evictions"), 2);
        queue.run(&sdma::fence(buffer.address, 1)[..]);
        munmap(buffer.address, PAGE);
        assert_eq!(counter(c"evictions"), 3);
        assert_eq!(kfd.fault(|| queue.submit(&sdma::fence(buffer.address, 2)[..])).va, buffer.address);
    }

    fn svm_ranges_split_and_answer_in_common("--gpu gfx90a") {
        let kfd = Kfd::new();
        let (start, gpu) = (pages(3 * PAGE), kfd.gpus[0].id);
        let read_only = SvmFlags::GPU_RO.bits();
        kfd.svm(OP_SET_ATTR, start, 3 * PAGE, [[ATTR_ACCESS, gpu], [ATTR_PREFERRED_LOC, gpu]]).unwrap();
        kfd.svm(OP_SET_ATTR, start + PAGE, PAGE, [[ATTR_NO_ACCESS, gpu], [ATTR_SET_FLAGS, read_only]]).unwrap();
        let query = |start, size| kfd.svm(OP_GET_ATTR, start, size, [[ATTR_ACCESS, gpu], [ATTR_PREFERRED_LOC, 0], [ATTR_SET_FLAGS, 0]]).unwrap();
        assert_eq!(query(start, PAGE), [[ATTR_ACCESS, gpu], [ATTR_PREFERRED_LOC, gpu], [ATTR_SET_FLAGS, 3]]);
        assert_eq!(query(start, 3 * PAGE), [[ATTR_NO_ACCESS, gpu], [ATTR_PREFERRED_LOC, gpu], [ATTR_SET_FLAGS, 3]]);
        assert_eq!(query(start + PAGE, PAGE)[2], [ATTR_SET_FLAGS, 3 | read_only]);
        assert_eq!(kfd.svm(OP_SET_ATTR, start, PAGE, [[ATTR_ACCESS, gpu + 1]]), Err(EINVAL));
        assert_eq!(counter(c"svm_ranges"), 3);
        munmap(start, 3 * PAGE);
        assert_eq!(counter(c"svm_ranges"), 0);
    }

    fn svm_and_objects_exclude_each_other("--gpu gfx90a") {
        let kfd = Kfd::new();
        assert_eq!(kfd.svm(OP_SET_ATTR, kfd.buffer(PAGE, USERPTR).address, PAGE, []), Err(EADDRINUSE));
        let shared = pages(PAGE);
        kfd.svm(OP_SET_ATTR, shared, PAGE, []).unwrap();
        assert_eq!(kfd.allocate_at(0, shared, PAGE, USERPTR), Err(EADDRINUSE));
    }

    fn svm_needs_access_unless_faults_are_retried("--gpu gfx90a", reports "not mapped to this GPU") {
        let kfd = Kfd::new();
        let (granted, other) = (pages(PAGE), pages(PAGE));
        kfd.call(SetXnackMode { xnack_enabled: 1 }).unwrap();
        let mut queue = kfd.queue(queue_type::SDMA);
        queue.run(&sdma::fence(other, 5)[..]);
        kfd.call(DestroyQueue { queue_id: queue.made.queue_id, pad: 0 }).unwrap();
        kfd.call(SetXnackMode { xnack_enabled: 0 }).unwrap();
        kfd.svm(OP_SET_ATTR, granted, PAGE, [[ATTR_ACCESS_IN_PLACE, kfd.gpus[0].id]]).unwrap();
        let mut queue = kfd.queue(queue_type::SDMA);
        assert_eq!(kfd.fault(|| queue.submit(&[sdma::fence(granted, 6), sdma::fence(other, 7)].concat()[..])).va, other);
        assert_eq!([granted, other].map(|address| word(address).load(SeqCst)), [6, 5]);
    }

    fn without_p2p_a_hive_shares_only_vram("--gpu gfx942,gfx942,gfx1100 --no-p2p") {
        let kfd = Kfd::new();
        let vram = kfd.buffer(PAGE, VRAM);
        assert_eq!([1, 2].map(|gpu| kfd.map(vram, gpu)), [Ok(()), Err(EINVAL)]);
        for (size, kind) in [(2 * PAGE, AllocFlags::DOORBELL), (PAGE, AllocFlags::MMIO_REMAP)] {
            let window = kfd.allocate_at(0, pages(size), size, kind).unwrap();
            assert_eq!([0, 1].map(|gpu| kfd.map(window, gpu)), [Ok(()), Err(EINVAL)]);
        }
        assert_eq!(kfd.gpus[2].property("p2p_links_count"), 0);
    }

    fn ttm_refuses_512_gib("--gpu gfx942 --ram 2097152") {
        let (kfd, size) = (Kfd::new(), 512 << 30);
        assert_eq!(kfd.allocate_at(0, pages(size), size, USERPTR), Err(libc::ENOMEM));
        assert!(kfd.allocate_at(0, pages(size), size - PAGE, USERPTR).is_ok());
    }

    fn linux_6_1_needs_every_gpu_acquired("--gpu gfx1030,gfx1030 --kfd-version 1.11", reports "oopses") {
        let kfd = Kfd::without_vms();
        kfd.acquire(kfd.gpus[0].id, &kfd.gpus[0].render).unwrap();
        munmap(kfd.buffer(PAGE, USERPTR).address, PAGE);
    }

    fn only_a_bound_gpu_stays_awake("--gpu gfx1100,gfx1100,gfx1100 --suspend-after 500",
        reports "GPU 2 has suspended", reports "GPU 1 has suspended", reports "GPU 2 has suspended",
        reports "exit waits", reports "exit waits") {
        let kfd = Kfd::without_vms();
        let acquire = |gpu: &Gpu| kfd.acquire(gpu.id, &gpu.render).unwrap();
        kfd.gpus[..2].iter().for_each(acquire);
        kfd.buffer(PAGE, VRAM);
        std::thread::sleep(std::time::Duration::from_millis(500));
        acquire(&kfd.gpus[2]);
        kfd.call(RuntimeEnable { mode_mask: runtime_mode::ENABLE, ..Default::default() }).unwrap();
    }

    fn a_call_that_fails_part_way_leaves_its_mappings_unflushed("--gpu gfx1100,gfx1100 --no-p2p", reports "not mapped to this GPU") {
        let kfd = Kfd::new();
        let (buffer, ids) = (kfd.allocate_at(0, pages(PAGE), PAGE, VRAM).unwrap(), [0, 1].map(|gpu| kfd.gpus[gpu].id));
        let both = MapMemory { handle: buffer.handle, device_ids_array_ptr: ids.as_ptr() as u64, n_devices: 2, n_success: 0 };
        assert_eq!(kfd.call(both).err(), Some(EINVAL));
        let mut queue = kfd.queue(queue_type::SDMA);
        assert_eq!(kfd.fault(|| queue.submit(&sdma::fence(buffer.address, 1)[..])).va, buffer.address);
    }
}
