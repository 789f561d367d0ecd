//! One use of each feature, in which any call may fail once and must then work.

use std::os::fd::AsRawFd;

use super::super::image::fixture::{describe, region};
use super::conditions::*;

const SIZE: usize = 2 * MIB;

/// Makes a call again if the simulator has just made it fail.
#[track_caller]
fn twice(mut call: impl FnMut() -> hsa_status_t) -> hsa_status_t {
    let injected = known_counter(c"injected");
    match call() {
        HSA_STATUS_SUCCESS => HSA_STATUS_SUCCESS,
        status if known_counter(c"injected") == injected => panic!("{status:?} has no cause"),
        _ => call(),
    }
}

/// Calls a function that has no result, or whose last parameter is its result.
macro_rules! must {
    ($function:ident($($argument:expr),*)) => { twice(|| $function($($argument),*)).check() };
    ($function:ident($($argument:expr,)* => _)) => { out(|it| twice(|| $function($($argument,)* it))) };
}

struct Tour<'a> {
    system: &'a System,
    gpu: hsa_agent_t,
    host: Buffer,
    vram: Buffer,
    done: Signal,
}

unsafe fn allocate(pool: hsa_amd_memory_pool_t, size: usize, gpus: &[hsa_agent_t]) -> Buffer {
    let address = must!(hsa_amd_memory_pool_allocate(pool, size, 0, => _));
    must!(hsa_amd_agents_allow_access(
        gpus.len() as u32,
        gpus.as_ptr(),
        null(),
        address
    ));
    Buffer::adopt(address, size)
}

impl Tour<'_> {
    unsafe fn copy(&self, to: Place, from: Place) {
        self.done.store(1);
        must!(hsa_amd_memory_async_copy(
            to.0,
            to.1,
            from.0,
            from.1,
            KIB,
            0,
            null(),
            *self.done
        ));
        self.done.wait();
    }

    /// Sends new bytes to memory that the GPU can use, and fetches them.
    #[track_caller]
    unsafe fn assert_usable(&mut self, address: *mut c_void) {
        let (bytes, host) = (
            pattern(address as u64 >> 32, KIB),
            (self.host.address, self.system.cpu),
        );
        self.host.bytes_mut()[..KIB].copy_from_slice(&bytes);
        self.copy((address, self.gpu), host);
        self.host.bytes_mut().fill(0);
        self.copy(host, (address, self.gpu));
        assert_bytes(&self.host.bytes()[..KIB], &bytes);
    }

    unsafe fn copies(&mut self) {
        self.assert_usable(self.vram.address);
        let (bytes, mut back) = (pattern(1, SIZE), vec![0u8; SIZE]);
        must!(hsa_memory_copy(
            self.vram.address,
            bytes.as_ptr().cast(),
            SIZE
        ));
        must!(hsa_amd_memory_fill(self.vram.address, 0, 1));
        must!(hsa_memory_copy(
            back.as_mut_ptr().cast(),
            self.vram.address,
            4 * KIB
        ));
        assert_bytes(&back[..4 * KIB], &[&[0; 4], &bytes[4..4 * KIB]].concat());
        self.assert_usable(
            must!(hsa_amd_memory_lock(back.as_mut_ptr().cast(), SIZE, null_mut(), 0, => _)),
        );
        must!(hsa_amd_memory_unlock(back.as_mut_ptr().cast()));
    }

    unsafe fn kernels(&mut self, file: &std::fs::File) {
        let mut program = Program::empty(self.gpu);
        let reader = must!(hsa_code_object_reader_create_from_file(file.as_raw_fd(), => _));
        must!(hsa_executable_load_agent_code_object(
            program.executable,
            self.gpu,
            reader,
            null(),
            null_mut()
        ));
        must!(hsa_executable_freeze(program.executable, null()));
        let queue =
            must!(hsa_queue_create(self.gpu, 64, 0, None, null_mut(), u32::MAX, u32::MAX, => _));
        must!(hsa_amd_queue_set_priority(
            queue,
            HSA_AMD_QUEUE_PRIORITY_HIGH
        ));
        must!(hsa_amd_queue_cu_set_mask(queue, 32, &0xff));
        must!(hsa_amd_profiling_set_profiler_enabled(queue, 1));
        let arguments = [self.host.at(KIB) as u64, 1021];
        self.host.bytes_mut()[..16].copy_from_slice(arguments.as_bytes());
        let (sender, calls) = std::sync::mpsc::channel();
        self.done.store(1);
        self.done
            .on(EQ, 0, move |value| sender.send(value).is_err());
        submit(
            queue,
            program
                .kernel("scratch_256")
                .packet(1, &self.host, &self.done),
        );
        assert_eq!(
            (calls.recv(), self.host.words()[KIB / 4]),
            (Ok(0), (0..16).map(|i| (i + 1) * i).sum())
        );
        must!(hsa_amd_profiling_get_dispatch_time(self.gpu, *self.done, => _));
        must!(hsa_queue_destroy(queue));
        program
            .load_reader(reader)
            .is(HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
    }

    unsafe fn virtual_memory(&mut self) {
        let (pool, address) = (
            self.gpu.pool(COARSE),
            out(|it| twice(|| hsa_amd_vmem_address_reserve(it, SIZE, 0, 0))),
        );
        let made = must!(hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, 0, => _));
        let descriptor = out(|it| twice(|| hsa_amd_vmem_export_shareable_handle(it, made, 0)));
        let imported = must!(hsa_amd_vmem_import_shareable_handle(descriptor, => _));
        libc::close(descriptor);
        must!(hsa_amd_vmem_map(address, SIZE, 0, imported, 0));
        let access = [self.gpu, self.system.cpu].map(|agent_handle| hsa_amd_memory_access_desc_t {
            permissions: HSA_ACCESS_PERMISSION_RW,
            agent_handle,
        });
        must!(hsa_amd_vmem_set_access(address, SIZE, access.as_ptr(), 2));
        self.assert_usable(address);
        must!(hsa_amd_vmem_unmap(address, SIZE));
        [made, imported]
            .into_iter()
            .for_each(|handle| must!(hsa_amd_vmem_handle_release(handle)));
        must!(hsa_amd_vmem_address_free(address, SIZE));
    }

    unsafe fn managed_memory(&mut self) {
        let flags = HSA_AMD_VMEM_ADDRESS_NO_REGISTER.0.into();
        let pages = out(|it| twice(|| hsa_amd_vmem_address_reserve_align(it, SIZE, 0, 0, flags)));
        let mut access = hsa_amd_svm_attribute_pair_t {
            attribute: HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE.0.into(),
            value: self.gpu.handle,
        };
        must!(hsa_amd_svm_attributes_set(pages, SIZE, &mut access, 1));
        self.done.store(1);
        must!(hsa_amd_svm_prefetch_async(
            pages,
            SIZE,
            self.gpu,
            0,
            null(),
            *self.done
        ));
        self.done.wait();
        self.assert_usable(pages);
        must!(hsa_amd_vmem_address_free(pages, SIZE));
    }

    unsafe fn sharing(&mut self) {
        let handle = must!(hsa_amd_ipc_memory_create(self.vram.address, SIZE, => _));
        let attached = must!(hsa_amd_ipc_memory_attach(&handle, SIZE, 1, &self.gpu, => _));
        self.assert_usable(attached);
        must!(hsa_amd_ipc_memory_detach(attached));
        let signal = must!(hsa_amd_signal_create(7, 0, null(), HSA_AMD_SIGNAL_IPC.0.into(), => _));
        let handle = must!(hsa_amd_ipc_signal_create(signal, => _));
        let other = must!(hsa_amd_ipc_signal_attach(&handle, => _));
        assert_eq!(hsa_signal_load_relaxed(other), 7);
        [signal, other]
            .into_iter()
            .for_each(|signal| must!(hsa_signal_destroy(signal)));
    }

    unsafe fn interop(&mut self) {
        let (mut descriptor, mut gpu) = (0, self.gpu);
        must!(hsa_amd_portable_export_dmabuf(self.vram.address, SIZE, &mut descriptor, => _));
        let mapped = out(|it| {
            twice(|| {
                hsa_amd_interop_map_buffer(
                    1,
                    &mut gpu,
                    descriptor,
                    0,
                    &mut 0,
                    it,
                    null_mut(),
                    null_mut(),
                )
            })
        });
        must!(hsa_amd_portable_close_dmabuf(descriptor));
        self.assert_usable(mapped);
        must!(hsa_amd_interop_unmap_buffer(mapped));
    }

    /// What only an Instinct card under the DKMS driver has.
    unsafe fn instinct_features(&mut self, gpu: hsa_agent_t, vram: &Buffer, file: &std::fs::File) {
        extern "C" fn discard(
            _: *mut c_void,
            _: usize,
            _: usize,
            _: hsa_ven_amd_pcs_data_copy_callback_t,
            _: *mut c_void,
        ) {
        }
        let queue = must!(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE.0, None, null_mut(), u32::MAX, u32::MAX, => _));
        let (method, units) = (
            HSA_VEN_AMD_PCS_METHOD_HOSTTRAP_V1,
            HSA_VEN_AMD_PCS_INTERVAL_UNITS_MICRO_SECONDS,
        );
        let session = must!(hsa_ven_amd_pcs_create(gpu, method, units, 512, 0, 4 * KIB, Some(discard), null_mut(), => _));
        for step in [
            hsa_ven_amd_pcs_start,
            hsa_ven_amd_pcs_flush,
            hsa_ven_amd_pcs_stop,
            hsa_ven_amd_pcs_destroy,
        ] {
            must!(step(session));
        }
        must!(hsa_queue_destroy(queue));
        must!(hsa_amd_spm_acquire(gpu));
        must!(hsa_amd_spm_release(gpu));
        let (file, mut moved) = (
            hsa_amd_ais_file_handle_t {
                handle: file.as_raw_fd() as usize as _,
            },
            0,
        );
        must!(hsa_amd_ais_file_read(
            file,
            vram.address,
            4096,
            0,
            &mut moved,
            &mut 0
        ));
        assert_eq!(moved, 4096);
    }

    unsafe fn images(&mut self) {
        let (size, access) = ([8, 8, 1], HSA_ACCESS_PERMISSION_RW);
        let descriptor = describe(
            HSA_EXT_IMAGE_GEOMETRY_2D,
            size,
            HSA_EXT_IMAGE_CHANNEL_ORDER_R,
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32,
        );
        let (image, whole) = (
            must!(hsa_ext_image_create(self.gpu, &descriptor, self.vram.address, access, => _)),
            region([0; 3], size),
        );
        must!(hsa_ext_image_clear(
            self.gpu,
            image,
            [9u32; 4].as_ptr().cast(),
            &whole
        ));
        must!(hsa_ext_image_export(
            self.gpu,
            image,
            self.host.address,
            0,
            0,
            &whole
        ));
        assert_eq!(self.host.words()[..64], [9; 64]);
        must!(hsa_ext_image_destroy(self.gpu, image));
    }
}

unsafe fn with_runtime(work: impl FnOnce(&mut Tour)) {
    must!(hsa_init());
    let system = System::start();
    hsa_shut_down().check();
    let (gpu, gpus) = (system.gpu, &system.gpus);
    assert_eq!(gpus.len(), 2);
    work(&mut Tour {
        system: &system,
        gpu,
        host: allocate(system.cpu.pool(FINE | KERNARG), 4 * KIB, gpus),
        vram: allocate(gpu.pool(COARSE), SIZE, gpus),
        done: Signal::adopt(must!(hsa_signal_create(0, 0, null(), => _))),
    });
}

/// The first GPU must have images, and `code` be a file of `basic.c` for it.
pub unsafe fn take(code: &std::fs::File) {
    with_runtime(|tour| {
        tour.copies();
        tour.kernels(code);
        tour.virtual_memory();
        tour.managed_memory();
        tour.sharing();
        tour.interop();
        tour.images();
        let gpus = &tour.system.gpus;
        let peer = allocate(gpus[1].pool(COARSE), 4 * KIB, gpus);
        tour.copy((tour.vram.address, tour.gpu), (peer.address, gpus[1]));
        tour.instinct_features(gpus[1], &peer, code);
    });
    std::env::set_var("HSA_ENABLE_IPC_MODE_LEGACY", "1");
    with_runtime(|tour| tour.sharing());
}
