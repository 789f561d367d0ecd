//! Reserved addresses, and memory that is mapped at them.

use super::support::*;

const SIZE: usize = 2 * MIB;
const READ_WRITE: hsa_access_permission_t = HSA_ACCESS_PERMISSION_RW;

pub fn start() -> System {
    let system = System::start();
    if !system_info::<bool>(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED) {
        skip("needs a kernel with virtual memory handles");
    }
    system
}

pub unsafe fn reserve(size: usize) -> *mut c_void {
    out(|it| hsa_amd_vmem_address_reserve(it, size, 0, 0))
}

pub unsafe fn create(gpu: hsa_agent_t, size: usize) -> hsa_amd_vmem_alloc_handle_t {
    out(|it| hsa_amd_vmem_handle_create(gpu.pool(COARSE), size, MEMORY_TYPE_PINNED, 0, it))
}

pub unsafe fn allow(
    address: *mut c_void,
    size: usize,
    agent_handle: hsa_agent_t,
    permissions: hsa_access_permission_t,
) {
    let access = hsa_amd_memory_access_desc_t {
        permissions,
        agent_handle,
    };
    hsa_amd_vmem_set_access(address, size, &access, 1).check();
}

unsafe fn mapped(handle: hsa_amd_vmem_alloc_handle_t, gpu: hsa_agent_t) -> *mut c_void {
    let address = reserve(SIZE);
    hsa_amd_vmem_map(address, SIZE, 0, handle, 0).check();
    allow(address, SIZE, gpu, READ_WRITE);
    address
}

/// The status, and the three words of an `hsa_amd_vmem_handle_info_t` that says it has `size` bytes.
unsafe fn handle_info(handle: hsa_amd_vmem_alloc_handle_t, size: u64) -> (hsa_status_t, [u64; 3]) {
    let mut words = [size, 7, 7];
    (
        hsa_amd_vmem_get_vmem_info(handle, words.as_mut_ptr().cast()),
        words,
    )
}

unsafe fn upload(system: &System, address: *mut c_void, bytes: &[u8]) {
    copy(
        (address, system.gpu),
        (system.host_with(bytes).address, system.cpu),
        bytes.len(),
    );
}

cases!(
    #[stock_fails("refuses a handle in this pool of host memory")]
    fn host_memory_that_only_a_gpu_may_write_is_copied_and_filled() {
        let system = start();
        let pool = system.cpu.pool(COARSE);
        let handle = out(|it| hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, 0, it));
        let address = mapped(handle, system.gpu);
        let (mut expected, mut found) = ([5u32; 64], [0u32; 64]);
        hsa_memory_copy(address, expected.as_ptr().cast(), size_of_val(&expected)).check();
        allow(address, SIZE, system.cpu, HSA_ACCESS_PERMISSION_RO);
        hsa_amd_memory_fill(address, 9, 16).check();
        expected[..16].fill(9);
        hsa_memory_copy(found.as_mut_ptr().cast(), address, size_of_val(&found)).check();
        assert_eq!(found, expected);
    }

    fn a_reservation_is_aligned_placed_and_described() {
        let _system = start();
        let address = out(|it| hsa_amd_vmem_address_reserve_align(it, SIZE, 0, 64 * MIB as u64, 0));
        assert!((address as usize).is_multiple_of(64 * MIB));
        let info = pointer_info(address.byte_add(100));
        assert_eq!(
            (
                info.r#type,
                info.hostBaseAddress,
                info.sizeInBytes,
                info.registered
            ),
            (HSA_EXT_POINTER_TYPE_RESERVED_ADDR, address, SIZE, true)
        );
        assert_ne!(
            out(|it| hsa_amd_vmem_address_reserve(it, SIZE, address as u64, 0)),
            address
        );
        hsa_amd_vmem_address_free(address, SIZE / 2).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_amd_vmem_address_free(address, SIZE).check();
        hsa_amd_vmem_address_free(address, SIZE).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        assert_eq!(
            out(|it| hsa_amd_vmem_address_reserve(it, SIZE, address as u64, 0)),
            address
        );
    }

    fn a_kernel_reads_across_two_handles() {
        let (system, bytes) = (start(), pattern(1, 800));
        let address = reserve(2 * SIZE);
        for half in [address, address.byte_add(SIZE)] {
            hsa_amd_vmem_map(half, SIZE, 0, create(system.gpu, SIZE), 0).check();
        }
        assert_eq!(
            out(|it| hsa_amd_vmem_get_access(address, it, system.gpu)),
            HSA_ACCESS_PERMISSION_NONE
        );
        allow(address, 2 * SIZE, system.gpu, READ_WRITE);
        let seam = address.byte_add(SIZE - 400);
        upload(&system, seam, &bytes);
        allow(address, 2 * SIZE, system.gpu, HSA_ACCESS_PERMISSION_RO);
        assert_bytes(
            &read_by_kernel(&system, system.gpu, seam, bytes.len()),
            &bytes,
        );
        let info = pointer_info(address);
        assert_eq!(
            (info.r#type, info.sizeInBytes, info.agentOwner),
            (HSA_EXT_POINTER_TYPE_HSA_VMEM, SIZE, system.gpu)
        );
        hsa_amd_vmem_unmap(address, SIZE + SIZE / 2).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        hsa_amd_vmem_address_free(address, 2 * SIZE).is(HSA_STATUS_ERROR_RESOURCE_FREE);
        hsa_amd_vmem_unmap(address, 2 * SIZE).check();
        hsa_amd_vmem_address_free(address, 2 * SIZE).check();
    }

    #[stock_fails("lets a GPU write whatever the permission")]
    #[faults]
    #[aborts]
    #[prints(|text| text.contains("read-only"))]
    fn read_only_access_stops_a_write() {
        let system = start();
        let address = mapped(create(system.gpu, SIZE), system.gpu);
        allow(address, SIZE, system.gpu, HSA_ACCESS_PERMISSION_RO);
        assert_eq!(
            out(|it| hsa_amd_vmem_get_access(address, it, system.gpu)),
            HSA_ACCESS_PERMISSION_RO
        );
        upload(&system, address, &[1; 4]);
    }

    #[stock_may_fail("leaves the old pages in the TLB on Linux 6.12")]
    fn an_address_that_is_mapped_again_shows_the_new_handle() {
        let system = start();
        let contents = [4, 5].map(|seed| pattern(seed, 400));
        let handles = contents.each_ref().map(|bytes| {
            let handle = create(system.gpu, SIZE);
            upload(&system, mapped(handle, system.gpu), bytes);
            handle
        });
        // Nothing is allocated in the loop, since that would flush the TLB.
        let (address, found) = (reserve(SIZE), system.host(400));
        for index in [0, 1, 0, 1] {
            hsa_amd_vmem_map(address, SIZE, 0, handles[index], 0).check();
            allow(address, SIZE, system.gpu, READ_WRITE);
            copy((found.address, system.cpu), (address, system.gpu), 400);
            assert_bytes(found.bytes(), &contents[index]);
            hsa_amd_vmem_unmap(address, SIZE).check();
        }
    }

    fn an_imported_handle_shows_the_same_memory() {
        let (system, bytes) = (start(), pattern(2, 400));
        let handle = create(system.gpu, SIZE);
        let descriptor = out(|it| hsa_amd_vmem_export_shareable_handle(it, handle, 0));
        let imported = out(|it| hsa_amd_vmem_import_shareable_handle(descriptor, it));
        libc::close(descriptor);
        let [first, second] = [handle, imported].map(|handle| mapped(handle, system.gpu));
        upload(&system, first, &bytes);
        hsa_amd_vmem_unmap(first, SIZE).check();
        assert_bytes(
            &read_by_kernel(&system, system.gpu, second, bytes.len()),
            &bytes,
        );
    }

    #[simulates("--gpu gfx942")]
    #[stock_fails("keeps the memory through a mapping for the CPU")]
    fn memory_lasts_until_it_is_released_and_unmapped() {
        let (system, bytes) = (start(), pattern(3, 400));
        let handle = create(system.gpu, SIZE);
        let address = mapped(handle, system.gpu);
        assert_eq!(
            out(|it| hsa_amd_vmem_retain_alloc_handle(it, address)),
            handle
        );
        let mut kind = MEMORY_TYPE_NONE;
        let pool = out(|it| hsa_amd_vmem_get_alloc_properties_from_handle(handle, it, &mut kind));
        assert_eq!((pool, kind), (system.gpu.pool(COARSE), MEMORY_TYPE_PINNED));
        for status in [
            HSA_STATUS_SUCCESS,
            HSA_STATUS_SUCCESS,
            HSA_STATUS_ERROR_INVALID_ALLOCATION,
        ] {
            hsa_amd_vmem_handle_release(handle).is(status);
        }
        allow(address, SIZE, system.cpu, READ_WRITE);
        address.copy_from(bytes.as_ptr().cast(), bytes.len());
        assert_bytes(
            &read_by_kernel(&system, system.gpu, address, bytes.len()),
            &bytes,
        );
        let before = system.gpu.available_memory();
        hsa_amd_vmem_unmap(address, SIZE).check();
        assert!(system.gpu.available_memory() >= before + SIZE);
    }

    fn mappings_must_fit_and_not_overlap() {
        let system = start();
        let (address, handle) = (reserve(2 * SIZE), create(system.gpu, SIZE));
        hsa_amd_vmem_map(address.byte_add(SIZE + SIZE / 2), SIZE, 0, handle, 0)
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_amd_vmem_map(address, SIZE, 0, handle, 0).check();
        hsa_amd_vmem_map(address.byte_add(SIZE / 2), SIZE, 0, handle, 0)
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_amd_vmem_handle_create(
            system.gpu.pool(COARSE),
            100,
            MEMORY_TYPE_NONE,
            0,
            &mut FromZeros::new_zeroed(),
        )
        .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    #[stock_fails("maps from the start of the handle, whatever the offset")]
    fn a_mapping_can_start_inside_its_handle() {
        let (system, bytes) = (start(), pattern(4, 400));
        let (handle, window) = (create(system.gpu, SIZE), reserve(SIZE / 2));
        upload(
            &system,
            mapped(handle, system.gpu).byte_add(SIZE / 2),
            &bytes,
        );
        hsa_amd_vmem_map(window, SIZE / 2, SIZE / 2, handle, 0).check();
        allow(window, SIZE / 2, system.gpu, READ_WRITE);
        assert_bytes(
            &read_by_kernel(&system, system.gpu, window, bytes.len()),
            &bytes,
        );
    }

    fn handles_hold_no_descriptors() {
        let system = start();
        let before = open_files();
        for _ in 0..50 {
            mapped(create(system.gpu, SIZE), system.gpu);
        }
        assert!(open_files() < before + 10);
    }

    #[stock_fails("exports only the allocations of pools")]
    fn part_of_a_mapping_is_exported_with_its_offset_in_the_handle() {
        let (mut system, bytes) = (start(), pattern(1, 400));
        let (handle, address) = (create(system.gpu, 2 * SIZE), reserve(2 * SIZE));
        hsa_amd_vmem_map(address, SIZE, SIZE, handle, 0).check();
        allow(address, SIZE, system.gpu, READ_WRITE);
        let (part, mut descriptor) = (address.byte_add(8 * KIB), 0);
        upload(&system, part, &bytes);
        let mut export = |size, it| hsa_amd_portable_export_dmabuf(part, size, &mut descriptor, it);
        export(SIZE, &mut 0).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        assert_eq!(out(|it| export(400, it)) as usize, SIZE + 8 * KIB);
        let (gpu, none) = (&raw mut system.gpu, null_mut());
        let whole = out(|it| {
            hsa_amd_interop_map_buffer(1, gpu, descriptor, 0, &mut 0, it, none, none.cast())
        });
        let found = read_by_kernel(&system, system.gpu, whole.byte_add(SIZE + 8 * KIB), 400);
        assert_bytes(&found, &bytes);
    }

    fn a_fill_runs_on_into_the_next_mapping() {
        let (system, address) = (start(), reserve(2 * SIZE));
        for part in [address, address.byte_add(SIZE)] {
            hsa_amd_vmem_map(part, SIZE, 0, create(system.gpu, SIZE), 0).check();
        }
        allow(address, 2 * SIZE, system.gpu, READ_WRITE);
        let across = address.byte_add(SIZE - 32);
        hsa_amd_memory_fill(across, 0x0707_0707, 16).check();
        assert_eq!(read_by_kernel(&system, system.gpu, across, 64), [7; 64]);
    }

    fn other_drivers_can_find_a_mapping_by_its_address() {
        let system = start();
        let address = mapped(create(system.gpu, SIZE), system.gpu);
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let (start, end) = (address as usize, address as usize + SIZE);
        assert!(maps.contains(&format!("{start:x}-{end:x} ---s")), "{maps}");
    }

    #[stock_fails("asks the allocator for no bytes, and fails if it gives null")]
    fn memory_that_no_gpu_can_use_has_an_empty_list() {
        unsafe extern "C" fn allocate(size: usize) -> *mut c_void {
            if size == 0 {
                null_mut()
            } else {
                libc::malloc(size)
            }
        }
        let (system, address) = (start(), reserve(2 * SIZE));
        hsa_amd_vmem_map(address, SIZE, 0, create(system.gpu, SIZE), 0).check();
        for address in [address, address.byte_add(SIZE)] {
            let (mut info, mut count) = (pointer_info(address), 9);
            hsa_amd_pointer_info(
                address,
                &mut info,
                Some(allocate),
                &mut count,
                &mut null_mut(),
            )
            .check();
            assert_eq!(count, 0);
        }
    }

    #[newer]
    fn a_handle_tells_its_size_and_owner_as_far_as_there_is_room() {
        let system = start();
        let owner = *system.gpus.last().unwrap();
        let (handle, size) = (create(owner, 2 * SIZE), 2 * SIZE as u64);
        let descriptor = out(|it| hsa_amd_vmem_export_shareable_handle(it, handle, 0));
        let imported = out(|it| hsa_amd_vmem_import_shareable_handle(descriptor, it));
        for handle in [handle, imported] {
            assert_eq!(
                handle_info(handle, 24),
                (HSA_STATUS_SUCCESS, [24, size, owner.handle])
            );
            assert_eq!(handle_info(handle, 20), (HSA_STATUS_SUCCESS, [16, size, 7]));
            handle_info(handle, 8)
                .0
                .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
            hsa_amd_vmem_handle_release(handle).check();
            handle_info(handle, 24)
                .0
                .is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        }
    }

    #[newer]
    fn imported_host_memory_belongs_to_a_cpu() {
        let system = start();
        skip_on_an_apu(system.gpu);
        let pool = system.cpu.pool(FINE);
        let handle = out(|it| hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, 0, it));
        let descriptor = out(|it| hsa_amd_vmem_export_shareable_handle(it, handle, 0));
        let imported = out(|it| hsa_amd_vmem_import_shareable_handle(descriptor, it));
        assert_eq!(handle_info(imported, 24).1[2], system.cpu.handle);
        let address = mapped(imported, system.gpu);
        assert_eq!(pointer_info(address).agentOwner, system.cpu);
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn describing_a_handle_needs_no_driver() {
        let system = start();
        let handle = create(system.gpu, SIZE);
        assert_eq!(
            while_failing("", || handle_info(handle, 24)).1[1],
            SIZE as u64
        );
    }

    #[newer]
    #[traced]
    fn a_handle_takes_a_pools_flags() {
        let system = start();
        let flags = HSA_AMD_MEMORY_POOL_UNCACHED_FLAG.0 | HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG.0;
        let (pool, mut handle) = (system.gpu.pool(COARSE), FromZeros::new_zeroed());
        let trace = Trace::of(|| {
            hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, flags.into(), &mut handle)
                .check()
        });
        let given = trace.last("ioctl ALLOC_MEMORY_OF_GPU").text("flags");
        assert!(
            given.contains("UNCACHED") && given.contains("EXECUTABLE"),
            "{given}"
        );
        let told = pointer_info(mapped(handle, system.gpu)).alloc_flags;
        assert_ne!(told & HSA_AMD_POINTER_INFO_ALLOC_FLAG_EXECUTABLE.0, 0);
    }

    #[newer]
    #[machine("--machine desktop")]
    fn an_export_over_pcie_needs_a_large_bar() {
        let system = start();
        let (handle, flags) = (
            create(system.gpu, SIZE),
            HSA_AMD_DMABUF_MAPPING_TYPE_PCIE.0.into(),
        );
        hsa_amd_vmem_export_shareable_handle(&mut 0, handle, flags)
            .is(HSA_STATUS_ERROR_NOT_SUPPORTED);
    }

    #[newer]
    fn there_are_no_fabric_handles() {
        let (system, mut name) = (start(), FromZeros::new_zeroed());
        let mut handle = create(system.gpu, SIZE);
        assert!(!system_info::<bool>(
            HSA_AMD_SYSTEM_INFO_FABRIC_HANDLES_SUPPORTED
        ));
        hsa_amd_vmem_export_fabric_handle(&mut name, handle, 0).is(HSA_STATUS_ERROR_NOT_SUPPORTED);
        hsa_amd_vmem_import_fabric_handle(name, &mut handle).is(HSA_STATUS_ERROR_NOT_SUPPORTED);
        hsa_amd_vmem_handle_release(handle).check();
    }
);
