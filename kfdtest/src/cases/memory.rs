//! Allocating and mapping memory.

use super::support::*;

const SIZE: usize = 16 * KIB;

unsafe fn assert_kind_works(flags: u32) {
    let kfd = Kfd::open();
    assert_usable(kfd.gpu, *kfd.gpu.allocate(SIZE, flags));
}

unsafe fn aligned(node: Node, alignment: usize, flags: u32) -> Result<*mut c_void, HSAKMT_STATUS> {
    try_get(|it| {
        hsaKmtAllocMemoryAlign(
            node.id,
            PAGE as u64,
            alignment as u64,
            HsaMemFlags::of(flags),
            it,
        )
    })
}

cases!(
    fn paged_host_memory_is_usable() {
        assert_kind_works(HOST);
    }

    fn pinned_host_memory_is_usable() {
        assert_kind_works(PINNED);
    }

    fn coarse_grained_host_memory_is_usable() {
        assert_kind_works(HOST | HsaMemFlags::CoarseGrain);
    }

    fn vram_is_usable() {
        assert_kind_works(VRAM);
    }

    fn fine_grained_vram_is_usable() {
        assert_kind_works(HsaMemFlags::NonPaged);
    }

    fn contiguous_vram_is_usable() {
        let kfd = Kfd::since(16);
        assert_usable(
            kfd.gpu,
            kfd.gpu
                .allocate(2 * MIB, VRAM | HsaMemFlags::Contiguous)
                .part(MIB, SIZE),
        );
    }

    #[env("HSA_USERPTR_FOR_PAGED_MEM", "0")]
    fn paged_memory_can_come_from_the_driver() {
        assert_kind_works(HOST);
    }

    fn the_cpu_reaches_vram_through_a_large_bar() {
        let kfd = Kfd::open();
        require(
            kfd.gpu.heap(HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC).is_some(),
            "a large BAR",
        );
        let memory = kfd.gpu.allocate(SIZE, VRAM | HOST);
        upload(kfd.gpu, *memory, &pattern(1, SIZE));
        assert_bytes(&memory.read(), &pattern(1, SIZE));
    }

    #[machine("--machine desktop")]
    fn a_small_bar_has_no_vram_for_the_cpu() {
        let kfd = Kfd::open();
        assert!(kfd.gpu.heap(HSA_HEAPTYPE_FRAME_BUFFER_PRIVATE).is_some());
        assert_eq!(
            kfd.gpu.try_allocate(SIZE, VRAM | HOST).err(),
            Some(HSAKMT_STATUS_NO_MEMORY)
        );
    }

    fn new_host_memory_is_zeroed() {
        let kfd = Kfd::open();
        for flags in [HOST, PINNED, HOST, PINNED] {
            let memory = kfd.cpu.allocate(SIZE, flags);
            assert_bytes(&memory.read(), &[0; SIZE]);
            memory.write(&pattern(1, SIZE));
        }
    }

    fn read_only_memory_can_be_read() {
        let kfd = Kfd::open();
        let memory = kfd.cpu.allocate(SIZE, HOST | HsaMemFlags::ReadOnly);
        memory.write(&pattern(1, SIZE));
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }

    fn bad_requests_are_refused() {
        let kfd = Kfd::open();
        let large_pages = HsaMemFlags::of(HOST)
            .with(HsaMemFlags::PageSize, HSA_PAGE_SIZE_2MB.0)
            .Value;
        let contradictory = HOST | HsaMemFlags::CoarseGrain | HsaMemFlags::ExtendedCoherent;
        for (size, flags) in [
            (0, HOST),
            (PAGE + 1, HOST),
            (PAGE, large_pages),
            (PAGE, contradictory),
        ] {
            assert_eq!(kfd.cpu.try_allocate(size, flags).err(), Some(INVALID));
        }
        assert!(kfd.cpu.try_allocate(usize::MAX - PAGE + 1, HOST).is_err());
        let flags = HsaMemFlags::of(HOST);
        hsaKmtAllocMemory(0, PAGE as u64, flags, null_mut()).is(INVALID);
        hsaKmtAllocMemory(NO_SUCH_NODE, PAGE as u64, flags, &mut null_mut())
            .is(HSAKMT_STATUS_INVALID_NODE_UNIT);
        hsaKmtFreeMemory(null_mut(), 0).fails();
        hsaKmtMapMemoryToGPU(null_mut(), PAGE as u64, null_mut()).fails();
    }

    fn alignment_is_kept() {
        let kfd = Kfd::open();
        for (alignment, flags) in [(64 * KIB, HOST), (2 * MIB, VRAM), (64 * MIB, PINNED)] {
            let memory = Memory::adopt(aligned(kfd.gpu, alignment, flags).unwrap(), PAGE);
            assert_eq!(memory.address % alignment as u64, 0);
        }
        for alignment in [PAGE / 2, 3 * PAGE] {
            assert_eq!(aligned(kfd.gpu, alignment, HOST), Err(INVALID));
        }
    }

    fn a_fixed_address_is_used() {
        let kfd = Kfd::open();
        // The C library hands out addresses from the top of a gap, so its bottom stays free.
        let wanted = Pages::new(256 * MIB).address + MIB as u64;
        let (mut address, flags) = (wanted as *mut c_void, VRAM | HsaMemFlags::FixedAddress);
        hsaKmtAllocMemory(
            kfd.gpu.id,
            SIZE as u64,
            HsaMemFlags::of(flags),
            &mut address,
        )
        .check();
        assert_eq!(address as u64, wanted);
        assert_usable(kfd.gpu, Memory::adopt(address, SIZE).map());
    }

    fn addresses_and_memory_can_be_had_apart() {
        let kfd = Kfd::since(15);
        let addresses = kfd
            .gpu
            .try_allocate(SIZE, VRAM | HsaMemFlags::OnlyAddress)
            .unwrap();
        let memory = kfd
            .gpu
            .try_allocate(SIZE, VRAM | HsaMemFlags::NoAddress)
            .unwrap();
        assert_eq!(
            { addresses.info().unwrap().Type },
            HSA_POINTER_RESERVED_ADDR
        );
        assert_eq!({ memory.info().unwrap().SizeInBytes }, SIZE as u64);
        addresses.map_to(&[kfd.gpu.id]).is(INVALID);
        memory.map_to(&[kfd.gpu.id]).is(INVALID);
    }

    fn scratch_is_backed_a_part_at_a_time() {
        let kfd = Kfd::open();
        let flags = HsaMemFlags::of(HsaMemFlags::Scratch);
        let start = get(|it| hsaKmtAllocMemory(kfd.gpu.id, MIB as u64, flags, it));
        let part = Span {
            address: start as u64,
            size: MIB,
        }
        .part(64 * KIB, SIZE);
        assert_usable(kfd.gpu, part.map());
        hsaKmtUnmapMemoryToGPU(part.pointer()).check();
        hsaKmtFreeMemory(start, MIB as u64).check();
    }

    fn contents_survive_unmapping() {
        let kfd = Kfd::open();
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        upload(kfd.gpu, *memory, &pattern(1, SIZE));
        hsaKmtUnmapMemoryToGPU(memory.pointer()).check();
        assert_eq!(memory.mapped_nodes(), []);
        memory.map_to(&[kfd.gpu.id]).check();
        assert_eq!(memory.mapped_nodes(), [kfd.gpu.id]);
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }

    fn a_pointer_is_described_from_anywhere_inside() {
        let kfd = Kfd::open();
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        hsaKmtSetMemoryUserData(memory.pointer(), 0x1234 as *mut _).check();
        for offset in [0, 1, SIZE - 1] {
            let it = memory.part(offset, 1).info().unwrap();
            assert_eq!(
                (it.Type, it.Node, it.MemFlags.Value),
                (HSA_POINTER_ALLOCATED, kfd.gpu.id, VRAM)
            );
            assert_eq!(
                (it.GPUAddress, it.SizeInBytes, it.UserData as usize),
                (memory.address, SIZE as u64, 0x1234)
            );
        }
        let span = *memory;
        drop(memory);
        assert!(span.info().is_err());
    }

    fn available_memory_follows_allocations() {
        let kfd = Kfd::since(9);
        let before = kfd.gpu.available_memory();
        let memory = kfd.gpu.try_allocate(64 * MIB, VRAM).unwrap();
        let during = kfd.gpu.available_memory();
        drop(memory);
        assert!(during < before && during < kfd.gpu.available_memory());
    }

    #[simulates("--vram 256")]
    fn vram_runs_out_and_comes_back() {
        let kfd = Kfd::open();
        let available = kfd.gpu.available_memory() as usize;
        // Seven of these fit, with half of one to spare.
        let piece = (available / 15 * 2).next_multiple_of(2 * MIB);
        let take_all = || {
            Vec::from_iter(std::iter::from_fn(|| {
                kfd.gpu.try_allocate(piece, VRAM).ok()
            }))
            .len()
        };
        assert_eq!([take_all(), take_all()], [7, 7]);
        assert_eq!(
            kfd.gpu.try_allocate(8 * piece, VRAM).err(),
            Some(HSAKMT_STATUS_NO_MEMORY)
        );
    }

    fn both_ends_of_a_large_buffer_are_usable() {
        let kfd = Kfd::open();
        let size = (kfd.gpu.heaps()[0].SizeInBytes as usize / 4).min(5 << 30) / MIB * MIB;
        let memory = kfd.gpu.allocate(size, VRAM);
        assert_usable(kfd.gpu, memory.part(0, PAGE));
        assert_usable(kfd.gpu, memory.part(size - PAGE, PAGE));
    }

    fn many_small_buffers_stay_apart() {
        let kfd = Kfd::open();
        let (queue, result) = (Queue::sdma(kfd.gpu), kfd.cpu.allocate(PAGE, HOST));
        let buffers: Vec<_> = (0..500).map(|_| kfd.gpu.allocate(PAGE, VRAM)).collect();
        for (number, buffer) in (0..).zip(&buffers) {
            queue.submit(&sdma::fill(**buffer, number));
        }
        queue.finish();
        for (index, buffer) in buffers.iter().enumerate() {
            queue.submit(&sdma::copy(
                result.part(4 * index, 4),
                buffer.part(PAGE - 4, 4),
            ));
        }
        queue.finish();
        assert!((0..500).all(|index| result.load(index) == index as u32));
    }

    fn threads_allocate_at_once() {
        let kfd = Kfd::open();
        in_threads(4, |thread| {
            for round in 0..50 {
                let bytes = pattern((thread * 100 + round) as u64, PAGE);
                let memory = kfd.cpu.host_with(&bytes);
                assert_eq!({ memory.info().unwrap().GPUAddress }, memory.address);
                assert_bytes(&memory.read(), &bytes);
            }
        });
    }

    fn the_register_page_takes_a_store() {
        let kfd = Kfd::open();
        let page = kfd.gpu.heap(HSA_HEAPTYPE_MMIO_REMAP);
        require(page.is_some(), "a register page");
        let page = page.unwrap();
        assert!(page.SizeInBytes >= PAGE as u64);
        // A page that the thunk has not mapped ends the case here.
        Span {
            address: page.VirtualBaseAddress,
            size: PAGE,
        }
        .store(0, 1);
    }

    #[needs_hardware("holds no write back, so there is nothing to flush")]
    fn the_register_page_flushes_what_the_cpu_wrote_to_vram() {
        let kfd = Kfd::open();
        let page = kfd.gpu.heap(HSA_HEAPTYPE_MMIO_REMAP);
        require(
            page.is_some() && kfd.gpu.heap(HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC).is_some(),
            "a register page and a large BAR",
        );
        let memory = kfd.gpu.allocate(SIZE, HsaMemFlags::NonPaged | HOST);
        memory.write(&pattern(1, SIZE));
        Span {
            address: page.unwrap().VirtualBaseAddress,
            size: PAGE,
        }
        .store(0, 1);
        memory.load(0);
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }
);
