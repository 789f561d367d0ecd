//! Rules of real kernels that depend on their version, their configuration or the machine.

use rocr_uapi::debug::smi_event::QUEUE_RESTORE;

use super::super::trace::Record;
use super::super::virtual_memory::{allow, create, reserve};
use super::conditions::*;

const GIB: usize = 1 << 30;

/// Discards a page that the GPU has mapped, which makes the kernel evict the process's queues.
unsafe fn assert_survives_an_eviction() {
    let system = System::start();
    let buffer = system.host(4 * MIB);
    let mut restorations = Watcher::new(system.gpu, QUEUE_RESTORE);
    libc::madvise(buffer.address, 4096, libc::MADV_DONTNEED);
    eventually(|| restorations.count(None) > 0);
    assert_gpu_computes(&system, system.gpu);
}

/// Waits for idle GPUs to suspend, uses all that are visible, and exits.
unsafe fn assert_no_gpu_suspends() {
    let said = said_during(|| {
        if libc::fork() == 0 {
            let system = System::start();
            std::thread::sleep(std::time::Duration::from_millis(1100));
            for gpu in &system.gpus {
                assert_gpu_computes(&system, *gpu);
            }
            drop(system);
            libc::exit(0);
        }
        assert_succeeds(-1);
    });
    assert!(!said.contains("kfdsim"), "{said}");
}

/// Asks for each GPU's registers, as HIP does, and then runs on the GPUs in `order`.
fn assert_each_computes(order: fn(usize) -> Vec<usize>) {
    let system = System::start();
    let order = &order(system.gpus.len());
    for gpu in &system.gpus {
        gpu.info::<[usize; 2]>(HSA_AMD_AGENT_INFO_HDP_FLUSH);
    }
    let queues = Vec::from_iter(order.iter().map(|&gpu| Queue::new(system.gpus[gpu])));
    for (queue, &gpu) in queues.iter().zip(order) {
        assert_computes(&system, queue, &Program::basic(system.gpus[gpu]));
    }
}

unsafe fn imported(handle: hsa_amd_vmem_alloc_handle_t) -> hsa_amd_vmem_alloc_handle_t {
    let fd = out(|it| hsa_amd_vmem_export_shareable_handle(it, handle, 0));
    out(|it| hsa_amd_vmem_import_shareable_handle(fd, it))
}

/// A kernel reads across each place where `size` bytes may have been split, and at their end.
unsafe fn assert_all_is_mapped(system: &System, host: *mut c_void, gpu: *mut c_void, size: usize) {
    for end in [512 * GIB - 2 * MIB + 200, 512 * GIB, size] {
        let bytes = pattern(end as u64, 400);
        host.byte_add(end - 400)
            .copy_from(bytes.as_ptr().cast(), 400);
        let read = read_by_kernel(system, system.gpu, gpu.byte_add(end - 400), 400);
        assert_bytes(&read, &bytes);
    }
}

cases!(
    #[simulates("--gpu gfx1030,gfx1030 --kfd-version 1.11")]
    #[gpus(2)]
    fn linux_6_1_evicts_with_an_unused_gpu() {
        assert_survives_an_eviction();
    }

    #[simulates("--gpu gfx1030,gfx1030,gfx1030 --kfd-version 1.11")]
    #[gpus(2)]
    #[env("ROCR_VISIBLE_DEVICES", "1")]
    fn linux_6_1_evicts_with_hidden_gpus() {
        assert_survives_an_eviction();
    }

    #[machine("--gpu gfx1030,gfx1030,gfx1030 --kfd-version 1.11")]
    #[needs_imitation("to change the machine's files")]
    #[stock_fails("crashes on a garbled GPU")]
    fn linux_6_1_evicts_with_unsupported_gpus() {
        edit_node(1, "gfx_target_version", |_| 119909);
        edit_node(3, "simd_per_cu", |_| 0);
        assert_survives_an_eviction();
    }

    #[machine("--gpu gfx1030,gfx1030 --kfd-version 1.11")]
    #[needs_imitation("to make calls fail")]
    #[ours_only("does not name the danger")]
    fn a_gpu_that_linux_6_1_needs_and_cannot_be_opened_is_explained() {
        for (errno, status) in [
            ("EACCES", HSA_STATUS_ERROR_OUT_OF_RESOURCES),
            ("ENOENT", HSA_STATUS_SUCCESS),
        ] {
            in_child(|| {
                fail(&format!("open,name=/dev/dri/renderD129,errno={errno}"));
                assert!(said_during(|| hsa_init().is(status)).contains("Linux 6.1"));
            });
        }
    }

    #[machine("--gpu gfx1100,gfx1201 --suspend-after 1000")]
    fn a_gpu_that_is_used_late_has_not_suspended() {
        assert_no_gpu_suspends();
    }

    #[machine("--gpu gfx1100,gfx1201 --suspend-after 1000")]
    #[env("ROCR_VISIBLE_DEVICES", "1")]
    fn a_hidden_gpu_is_awake_at_exit() {
        assert_no_gpu_suspends();
    }

    #[machine("--gpu gfx942,gfx942,gfx942 --no-p2p")]
    fn a_hive_needs_no_access_to_its_peers_registers() {
        assert_each_computes(|_| vec![1, 0, 2]);
    }

    #[machine("--gpu gfx942,gfx942 --no-p2p")]
    fn registers_that_a_linked_gpu_cannot_write_are_not_offered() {
        let system = System::start();
        assert_eq!(
            system.gpu.info::<[usize; 2]>(HSA_AMD_AGENT_INFO_HDP_FLUSH),
            [0; 2]
        );
    }

    #[machine("--gpu gfx1100")]
    #[traced]
    fn a_queue_works_though_no_gpu_can_have_its_doorbell() {
        let compute = || {
            let system = System::start();
            assert_gpu_computes(&system, system.gpu);
        };
        let is_doorbell = |call: &&Record| call.text("flags").contains("DOORBELL");
        let earlier = in_child(|| {
            let trace = Trace::of(compute);
            trace
                .all("ioctl ALLOC_MEMORY_OF_GPU")
                .iter()
                .position(is_doorbell)
                .unwrap()
        });
        fail(&format!(
            "ioctl,name=ALLOC_MEMORY,nth={},errno=EINVAL",
            earlier + 1
        ));
        compute();
        assert_eq!(counter(c"injected"), 1);
    }

    #[simulates("--gpu gfx942")]
    #[ours_only("has no handles to host memory")]
    fn a_lock_at_a_low_address_hinders_no_handle() {
        let (system, flags) = (System::start(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let low = libc::mmap(
            (4 * MIB) as _,
            MIB,
            access,
            flags | libc::MAP_FIXED_NOREPLACE,
            -1,
            0,
        );
        out(|it| hsa_amd_memory_lock(low, MIB, null_mut(), 0, it));
        for agent in [system.gpu, system.cpu] {
            hsa_amd_vmem_handle_release(create(agent, 8 * MIB)).check();
        }
    }

    #[machine("--gpu gfx90a,gfx90a --no-p2p")]
    fn a_hive_shares_vram_without_pcie_peer_access() {
        let (system, bytes) = (System::start(), pattern(1, 400));
        let buffer = system.vram(400).holding(&bytes).shared_with(&system.gpus);
        assert_bytes(
            &read_by_kernel(&system, system.gpus[1], buffer.address, 400),
            &bytes,
        );
    }

    #[simulates("--gpu gfx1100,gfx1151,gfx942 --no-p2p")]
    #[gpus(2)]
    fn unlinked_gpus_each_compute() {
        assert_each_computes(|count| Vec::from_iter((0..count).rev()));
    }

    #[machine("--gpu gfx1100,gfx1100")]
    #[needs_imitation("to make calls fail")]
    fn a_peer_that_the_kernel_refuses_fails_the_call_that_names_it() {
        let system = System::start();
        let buffer = system.vram(4 * MIB);
        fail("ioctl,name=MAP_MEMORY,errno=EINVAL");
        let status = hsa_amd_agents_allow_access(2, system.gpus.as_ptr(), null(), buffer.address);
        assert_ne!(status, HSA_STATUS_SUCCESS);
        fail("");
        assert_gpu_computes(&system, system.gpus[1]);
    }

    #[machine("--gpu gfx1100,gfx1151")]
    fn imported_memory_of_an_apu_is_the_apus() {
        let system = System::start();
        let (apu, size) = (system.gpus[1], 2 * MIB);
        let (handle, address) = (imported(create(apu, size)), reserve(size));
        hsa_amd_vmem_map(address, size, 0, handle, 0).check();
        allow(address, size, apu, HSA_ACCESS_PERMISSION_RW);
        assert_eq!(pointer_info(address).agentOwner, apu);

        let buffer = apu.pool(COARSE).allocate(size);
        let fd = out(|it| hsa_amd_portable_export_dmabuf(buffer.address, size, it, &mut 0));
        let mapped = out(|it| {
            let mut gpus = [apu];
            hsa_amd_interop_map_buffer(
                1,
                gpus.as_mut_ptr(),
                fd,
                0,
                &mut 0,
                it,
                null_mut(),
                null_mut(),
            )
        });
        assert_eq!(pointer_info(mapped).agentOwner, apu);
    }

    #[simulates("--machine desktop")]
    #[ours_only("has no handles to host memory")]
    fn the_cpu_reaches_imported_host_memory_despite_a_small_bar() {
        let (system, size) = (System::start(), 2 * MIB);
        let (handle, address) = (imported(create(system.cpu, size)), reserve(size));
        hsa_amd_vmem_map(address, size, 0, handle, 0).check();
        for agent in [system.cpu, system.gpu] {
            allow(address, size, agent, HSA_ACCESS_PERMISSION_RW);
        }
        address.copy_from(pattern(1, 400).as_ptr().cast(), 400);
        assert_bytes(
            &read_by_kernel(&system, system.gpu, address, 400),
            &pattern(1, 400),
        );
    }

    #[simulates("--gpu gfx942,gfx942 --iommu")]
    #[gpus(2)]
    #[env("ROCR_VISIBLE_DEVICES", "1")]
    #[stock_fails("maps an attached signal to the first GPU alone")]
    fn a_shared_signal_reaches_a_gpu_that_is_not_the_first() {
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        let child = libc::fork();
        let system = System::start();
        if child == 0 {
            let mut handle = hsa_amd_ipc_signal_t::new_zeroed();
            std::io::Read::read_exact(&mut reader, handle.handle.as_mut_bytes()).unwrap();
            let signal = Signal::adopt(out(|it| hsa_amd_ipc_signal_attach(&handle, it)));
            let queue = Queue::new(system.gpu);
            queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &signal));
            signal.wait();
            exit(0);
        }
        let signal = Signal::with_attribute(1, HSA_AMD_SIGNAL_IPC);
        let handle = out(|it| hsa_amd_ipc_signal_create(*signal, it));
        std::io::Write::write_all(&mut writer, handle.handle.as_bytes()).unwrap();
        assert_succeeds(child);
        assert_eq!(signal.load(), 0);
    }

    #[machine("--gpu gfx942 --ram 2097152")]
    fn host_memory_may_exceed_the_kernels_largest_object() {
        let system = System::start();
        for size in [512 * GIB, 1100 * GIB] {
            let before = counter(c"system_bytes");
            let buffer = system.host(size);
            assert_all_is_mapped(&system, buffer.address, buffer.address, size);
            drop(buffer);
            assert!(counter(c"system_bytes") - before < GIB as i64);
        }
    }

    #[machine("--gpu gfx942 --ram 2097152")]
    #[env("HSA_USE_SVM", "0")]
    fn a_lock_may_exceed_the_kernels_largest_object() {
        let (system, size) = (System::start(), 600 * GIB);
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        let pages = libc::mmap(null_mut(), size, access, flags, -1, 0);
        let locked = out(|it| hsa_amd_memory_lock(pages, size, null_mut(), 0, it));
        assert_all_is_mapped(&system, pages, locked, size);
        hsa_amd_memory_unlock(pages).check();
        assert!(counter(c"system_bytes") < GIB as i64);
    }
);
