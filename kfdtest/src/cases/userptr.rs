//! The process's own pages, registered for GPUs. Without shared virtual memory each range is a
//! kernel object.

use super::support::*;

const SIZE: usize = 4 * PAGE;

unsafe fn assert_unaligned_range_works() {
    let (kfd, pages) = (Kfd::open(), Pages::new(SIZE));
    let registered = Registered::new(pages.part(100, 2 * PAGE));
    assert_usable(kfd.gpu, *registered);
    assert_bytes(
        &pages.read(),
        &[vec![0; 100], pattern(2, 2 * PAGE), vec![0; 2 * PAGE - 100]].concat(),
    );
}

cases!(
    fn an_unaligned_range_is_usable() {
        assert_unaligned_range_works();
    }

    #[env("HSA_USE_SVM", "0")]
    fn an_unaligned_range_is_usable_as_an_object() {
        assert_unaligned_range_works();
    }

    fn the_stack_and_the_heap_are_usable() {
        let kfd = Kfd::open();
        let (mut stack, mut heap) = ([0u8; 1000], vec![0u8; 1000]);
        for bytes in [&mut stack[..], &mut heap] {
            let host = Span {
                address: bytes.as_mut_ptr() as u64,
                size: bytes.len(),
            };
            upload(kfd.gpu, *Registered::new(host), &pattern(1, 1000));
            assert_bytes(&host.read(), &pattern(1, 1000));
        }
    }

    #[env("HSA_USE_SVM", "0")]
    fn either_address_is_described() {
        let (_kfd, pages) = (Kfd::open(), Pages::new(SIZE));
        let registered = Registered::new(pages.part(8, PAGE));
        for span in [registered.part(50, 1), pages.part(58, 1)] {
            let it = span.info().unwrap();
            assert_eq!(
                (it.Type, it.SizeInBytes),
                (HSA_POINTER_REGISTERED_USER, PAGE as u64)
            );
            assert_eq!(
                (it.CPUAddress as u64, it.GPUAddress),
                (pages.address + 8, registered.address)
            );
        }
    }

    #[env("HSA_USE_SVM", "0")]
    fn a_range_lasts_until_its_last_registration_goes() {
        let (kfd, pages) = (Kfd::open(), Pages::new(SIZE));
        let (first, second) = (Registered::new(*pages), Registered::new(*pages));
        assert_eq!(first.address, second.address);
        drop(first);
        assert_usable(kfd.gpu, *second);
        drop(second);
        hsaKmtDeregisterMemory(pages.pointer()).is(HSAKMT_STATUS_MEMORY_NOT_REGISTERED);
    }

    #[env("HSA_USE_SVM", "0")]
    fn overlapping_ranges_show_the_same_bytes() {
        let (kfd, pages) = (Kfd::open(), Pages::new(SIZE));
        let [low, high] = [0, PAGE].map(|offset| Registered::new(pages.part(offset, 2 * PAGE)));
        upload(kfd.gpu, low.part(PAGE, PAGE), &pattern(1, PAGE));
        drop(low);
        assert_bytes(&download(kfd.gpu, high.part(0, PAGE)), &pattern(1, PAGE));
    }

    #[env("HSA_USE_SVM", "0")]
    fn a_range_is_registered_for_one_list_of_gpus() {
        let (kfd, pages) = (Kfd::open(), Pages::new(SIZE));
        let mut node = kfd.gpu.id;
        hsaKmtRegisterMemoryToNodes(pages.pointer(), SIZE as u64, 1, &mut node).check();
        assert_eq!(*pages.info().unwrap().RegisteredNodes, node);
        assert_usable(kfd.gpu, pages.map());
        assert_eq!(pages.mapped_nodes(), [node]);
        hsaKmtRegisterMemory(pages.pointer(), SIZE as u64)
            .is(HSAKMT_STATUS_MEMORY_ALREADY_REGISTERED);
    }

    fn flags_choose_fine_grain() {
        let (kfd, pages) = (Kfd::open(), Pages::new(SIZE));
        let register = |flags| {
            hsaKmtRegisterMemoryWithFlags(pages.pointer(), SIZE as u64, HsaMemFlags::of(flags))
        };
        register(HOST | HsaMemFlags::NonPaged).is(HSAKMT_STATUS_NOT_SUPPORTED);
        register(HOST).check();
        let (queue, seen) = (Queue::pm4(kfd.gpu), pages.map());
        queue.submit(&queue.wait_until(seen.address, 5));
        assert_held_until(&queue, || pages.store(0, 5));
    }

    fn unmapped_pages_and_allocations_are_refused() {
        let kfd = Kfd::open();
        hsaKmtRegisterMemory(0x1_0000 as *mut _, PAGE as u64).fails();
        let memory = kfd.cpu.allocate(PAGE, HOST);
        hsaKmtRegisterMemory(memory.pointer(), PAGE as u64).is(HSAKMT_STATUS_INVALID_HANDLE);
    }

    #[env("HSA_USE_SVM", "0")]
    fn mapping_needs_a_registration() {
        let (_kfd, pages) = (Kfd::open(), Pages::new(SIZE));
        hsaKmtMapMemoryToGPU(pages.pointer(), SIZE as u64, null_mut()).is(INVALID);
        hsaKmtUnmapMemoryToGPU(pages.pointer()).fails();
    }
);
