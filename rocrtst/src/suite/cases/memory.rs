//! Allocation, access, locking and pointer info.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::support::*;

fn kind_of(address: *const c_void) -> hsa_amd_pointer_type_t {
    pointer_info(address).r#type
}

unsafe fn lock(bytes: &mut [u8]) -> *mut c_void {
    out(|it| hsa_amd_memory_lock(bytes.as_mut_ptr().cast(), bytes.len(), null_mut(), 0, it))
}

/// Allocates and frees buffers of many sizes, and checks that the live ones never overlap.
fn churn(pool: hsa_amd_memory_pool_t, seed: u64, steps: usize) {
    let mut live: Vec<Buffer> = Vec::new();
    for number in random(seed).take(steps).map(|it| it as usize) {
        if live.len() > 40 {
            live.swap_remove(number % live.len());
        }
        let new = pool.allocate(1 + (number >> 8) % (1 << (number % 23)));
        assert_eq!(new.address as usize % 4096, 0);
        assert!(
            live.iter()
                .all(|old| old.at(old.size) <= new.address || new.at(new.size) <= old.address)
        );
        assert_eq!(
            pointer_info(new.at(new.size - 1)).agentBaseAddress,
            new.address
        );
        live.push(new);
    }
}

cases!(
    fn every_pool_holds_what_a_kernel_reads() {
        let system = System::start();
        for (seed, pool) in
            (0..).zip([system.cpu.global_pools(), system.gpu.global_pools()].concat())
        {
            let bytes = pattern(seed, 5000);
            let buffer = pool
                .allocate(bytes.len())
                .shared_with(&[system.gpu])
                .holding(&bytes);
            assert_bytes(
                &read_by_kernel(&system, system.gpu, buffer.address, buffer.size),
                &bytes,
            );
        }
    }

    fn region_memory_needs_no_permission() {
        let system = System::start();
        let bytes = pattern(1, 400);
        let address = out(|it| hsa_memory_allocate(kernarg_region(&system), bytes.len(), it));
        address.copy_from(bytes.as_ptr().cast(), bytes.len());
        assert_bytes(
            &read_by_kernel(&system, system.gpu, address, bytes.len()),
            &bytes,
        );
        hsa_memory_free(address).check();
    }

    fn host_memory_starts_zeroed_even_when_reused() {
        let system = System::start();
        for pool in system.cpu.global_pools() {
            for size in [1, 4096, 70_000, MIB, 3 * MIB + 5].repeat(3) {
                let mut buffer = pool.allocate(size).shared_with(&[system.gpu]);
                assert_bytes(buffer.bytes(), &vec![0; size]);
                buffer.bytes_mut().fill(0xee);
            }
        }
    }

    fn live_allocations_never_overlap() {
        let system = System::start();
        churn(system.gpu.pool(COARSE), 1, 2000);
        churn(system.cpu.pool(FINE), 2, 500);
    }

    fn threads_allocate_and_free_at_once() {
        let system = System::start();
        let pools = [system.gpu.pool(COARSE), system.cpu.pool(FINE)];
        in_threads(4, |thread| churn(pools[thread % 2], thread as u64, 400));
        let from_other_threads = in_threads(4, |thread| pools[thread % 2].allocate(100));
        assert!(
            from_other_threads
                .iter()
                .all(|it| kind_of(it.address) == HSA_EXT_POINTER_TYPE_HSA)
        );
    }

    fn freed_memory_is_unknown_and_cannot_be_freed_again() {
        let system = System::start();
        for pool in [system.gpu.pool(COARSE), system.cpu.pool(FINE)] {
            for size in [64, 8 * MIB] {
                let _neighbour = pool.allocate(size);
                let address = pool.allocate(size).address;
                assert_eq!(kind_of(address), HSA_EXT_POINTER_TYPE_UNKNOWN);
                hsa_amd_memory_pool_free(address).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
            }
        }
    }

    fn only_the_start_of_an_allocation_can_be_freed() {
        let system = System::start();
        let (buffer, mut foreign) = (system.vram(16 * KIB), 0u64);
        hsa_amd_memory_pool_free(buffer.at(4096)).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        hsa_amd_memory_pool_free((&raw mut foreign).cast()).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        hsa_amd_memory_pool_free(null_mut()).check();
    }

    fn impossible_allocations_are_refused() {
        let system = System::start();
        let vram = system.gpu.pool(COARSE);
        let limit: usize = vram.info(HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE);
        let group = system
            .gpu
            .pools()
            .into_iter()
            .find(|it| !system.gpu.global_pools().contains(it));
        for (pool, size) in [(vram, limit + 1), (vram, usize::MAX), (group.unwrap(), 64)] {
            hsa_amd_memory_pool_allocate(pool, size, 0, &mut null_mut())
                .is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        }
    }

    #[simulates("--gpu gfx942 --vram 512")]
    #[unchecked("counts memory, of which the checker takes some")]
    fn vram_runs_out_and_comes_back() {
        let system = System::start();
        let _rest = leave_vram(&system, 512 * MIB);
        let (pool, available) = (system.gpu.pool(COARSE), system.gpu.available_memory());
        drop((0..300).map(|_| pool.allocate(MIB)).collect::<Vec<_>>());
        assert_eq!(
            system.gpu.available_memory(),
            available,
            "cached memory counts as available"
        );
        let most = pool.allocate(400 * MIB);
        assert!(system.gpu.available_memory() <= available - most.size);
        hsa_amd_memory_pool_allocate(pool, 200 * MIB, 0, &mut null_mut())
            .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        drop(most);
        pool.allocate(200 * MIB);
    }

    fn pointer_info_describes_an_allocation() {
        let system = System::start();
        for (owner, flags) in [
            (system.gpu, COARSE),
            (system.cpu, COARSE),
            (system.cpu, FINE),
            (system.cpu, FINE | KERNARG),
        ] {
            let buffer = owner.pool(flags).allocate(10_000);
            let info = pointer_info(buffer.at(9999));
            assert_eq!(
                (info.r#type, info.agentOwner, info.global_flags),
                (HSA_EXT_POINTER_TYPE_HSA, owner, flags)
            );
            assert_eq!(
                (info.agentBaseAddress, info.hostBaseAddress),
                (buffer.address, buffer.address)
            );
            assert_eq!(info.sizeInBytes, 10_000);
            assert_eq!(kind_of(buffer.at(10_000)), HSA_EXT_POINTER_TYPE_UNKNOWN);
        }
        assert_eq!(kind_of(context(&system)), HSA_EXT_POINTER_TYPE_UNKNOWN);
    }

    fn pointer_info_writes_only_the_size_given() {
        let system = System::start();
        let buffer = system.vram(64);
        let old: [u64; 2] = info(|it| {
            it.cast::<u32>().write(16);
            hsa_amd_pointer_info(buffer.address, it.cast(), None, null_mut(), null_mut())
        });
        assert_eq!(
            old,
            [pair(16, HSA_EXT_POINTER_TYPE_HSA.0), buffer.argument()]
        );
    }

    fn pointer_info_lists_who_has_access() {
        let system = System::start();
        assert_eq!(gpus_with_access(system.vram(64).address), [system.gpu]);
        let host = system
            .cpu
            .pool(FINE)
            .allocate(64)
            .shared_with(&[system.gpu]);
        assert_eq!(gpus_with_access(host.address), [system.gpu]);
    }

    fn user_data_stays_with_one_allocation() {
        let system = System::start();
        let (marked, other, mark) = (system.vram(64), system.vram(64), context(&system));
        hsa_amd_pointer_info_set_userdata(marked.address, mark).check();
        assert_eq!(pointer_info(marked.at(8)).userData, mark);
        assert!(pointer_info(other.address).userData.is_null());
        drop(marked);
        assert!(pointer_info(system.vram(64).address).userData.is_null());
    }

    fn deallocation_callbacks_run_once() {
        unsafe extern "C" fn add_address(address: *mut c_void, total: *mut c_void) {
            (*total.cast::<AtomicUsize>()).fetch_add(address as usize, SeqCst);
        }
        let (system, total) = (System::start(), AtomicUsize::new(0));
        let (watched, released) = (system.vram(64), system.vram(64));
        let address = watched.address;
        for buffer in [&watched, &released] {
            hsa_amd_register_deallocation_callback(
                buffer.address,
                Some(add_address),
                context(&total),
            )
            .check();
        }
        hsa_amd_deregister_deallocation_callback(released.address, Some(add_address)).check();
        drop((watched, released));
        drop((system.vram(64), system.vram(64)));
        assert_eq!(total.load(SeqCst), address as usize);
    }

    fn locked_memory_is_shared_with_the_gpu() {
        let system = System::start();
        let mut bytes = pattern(1, 20_000);
        let part = &mut bytes[100..12_100];
        let (host, device) = (part.as_mut_ptr().cast(), lock(part));

        assert_bytes(
            &read_by_kernel(&system, system.gpu, device, part.len()),
            part,
        );

        let vram = system.vram(part.len()).holding(&pattern(2, part.len()));
        copy((device, system.cpu), (vram.address, system.gpu), vram.size);
        hsa_amd_memory_unlock(host).check();
        assert_eq!(kind_of(host), HSA_EXT_POINTER_TYPE_UNKNOWN);
        assert_bytes(&bytes[100..12_100], &pattern(2, vram.size));
    }

    /// Stock locks through SVM where it can, and then does not know the pointer.
    #[env("HSA_USE_SVM", "0")]
    fn pointer_info_describes_locked_memory() {
        let (system, mut bytes) = (System::start(), pattern(1, 12_000));
        let (host, device) = (bytes.as_mut_ptr().cast(), lock(&mut bytes));
        let info = pointer_info(host);
        assert_eq!(
            (info.r#type, info.agentOwner, info.sizeInBytes),
            (HSA_EXT_POINTER_TYPE_LOCKED, system.cpu, bytes.len())
        );
        assert_eq!(
            (info.hostBaseAddress, info.agentBaseAddress),
            (host, device)
        );
        hsa_amd_memory_unlock(host).check();
        assert_eq!(kind_of(host), HSA_EXT_POINTER_TYPE_UNKNOWN);
    }

    fn locks_are_counted() {
        let system = System::start();
        let mut bytes = pattern(1, 8000);
        lock(&mut bytes);
        let device = lock(&mut bytes);
        hsa_amd_memory_unlock(bytes.as_mut_ptr().cast()).check();
        assert_bytes(
            &read_by_kernel(&system, system.gpu, device, bytes.len()),
            &bytes,
        );
        hsa_amd_memory_unlock(bytes.as_mut_ptr().cast()).check();
        assert_eq!(kind_of(bytes.as_ptr().cast()), HSA_EXT_POINTER_TYPE_UNKNOWN);
    }

    fn locks_may_share_a_page() {
        let system = System::start();
        let mut bytes = pattern(1, 800);
        let (first, second) = bytes.split_at_mut(400);
        let (_, device) = (lock(first), lock(second));
        hsa_amd_memory_unlock(first.as_mut_ptr().cast()).check();
        assert_bytes(
            &read_by_kernel(&system, system.gpu, device, second.len()),
            second,
        );
        hsa_amd_memory_unlock(second.as_mut_ptr().cast()).check();
    }

    fn a_new_lock_sees_new_pages_at_the_same_address() {
        let system = System::start();
        let (size, pool) = (8 * KIB, system.cpu.pool(FINE));
        let mut address = null_mut::<c_void>();
        for seed in 0..3 {
            let fixed = if address.is_null() {
                0
            } else {
                libc::MAP_FIXED
            };
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | fixed;
            address = libc::mmap(
                address,
                size,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            );
            address.copy_from(pattern(seed, size).as_ptr().cast(), size);
            let device = out(|it| {
                hsa_amd_memory_lock_to_pool(address, size, array(&[system.gpu]), 1, pool, 0, it)
            });
            assert_bytes(
                &read_by_kernel(&system, system.gpu, device, size),
                &pattern(seed, size),
            );
            hsa_amd_memory_unlock(address).check();
        }
    }

    #[newer]
    fn pointer_info_has_flags_for_a_client_with_room() {
        let system = System::start();
        let (pool, flag) = (
            system.gpu.pool(COARSE),
            HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG.0,
        );
        let code = Buffer::adopt(
            out(|it| hsa_amd_memory_pool_allocate(pool, KIB, flag, it)),
            KIB,
        );
        let flags = |buffer: &Buffer| pointer_info(buffer.address).alloc_flags;
        let plain = flags(&system.vram(KIB));
        let (pinned, host_access) = (
            HSA_AMD_POINTER_INFO_ALLOC_FLAG_NONPAGED.0,
            HSA_AMD_POINTER_INFO_ALLOC_FLAG_HOST_ACCESS.0,
        );
        let is_visible = access(system.cpu, pool) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
        assert_eq!(plain, pinned | (host_access * u32::from(is_visible)));
        assert_eq!(
            flags(&code),
            plain | HSA_AMD_POINTER_INFO_ALLOC_FLAG_EXECUTABLE.0
        );
        assert_eq!(flags(&system.host(KIB)), host_access);
        assert_eq!(pointer_info(code.address).size, 64);
        let older = older_pointer_info(code.address);
        assert_eq!((older.size, older.alloc_flags), (56, u32::MAX));
    }
);
