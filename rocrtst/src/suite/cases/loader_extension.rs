//! What debuggers and profilers learn from the loader.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::support::*;
use super::virtual_memory;

unsafe fn object_info<T: FromZeros>(
    program: &Program,
    attribute: hsa_ven_amd_loader_loaded_code_object_info_t,
) -> T {
    info(|it| {
        hsa_ven_amd_loader_loaded_code_object_get_info(loaded_objects(program)[0], attribute, it)
    })
}

pub unsafe fn uri(program: &Program) -> String {
    let attribute = HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI;
    let uri = text(|it| {
        hsa_ven_amd_loader_loaded_code_object_get_info(loaded_objects(program)[0], attribute, it)
    });
    assert_eq!(
        uri.len() as u32,
        object_info(
            program,
            HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH
        )
    );
    uri
}

/// The start of `r_debug` and of `link_map`, as in `<link.h>`.
#[repr(C)]
struct DebugList {
    version: c_int,
    first: *const DebugEntry,
    breakpoint: usize,
}

#[repr(C)]
struct DebugEntry {
    delta: u64,
    name: *const c_char,
    dynamic: usize,
    next: *const DebugEntry,
}

unsafe fn debugger_list() -> Vec<(u64, String)> {
    let list = &*debugger_interface().cast::<DebugList>();
    assert!(list.version > 0 && list.breakpoint != 0);
    let entries = std::iter::successors(list.first.as_ref(), |entry| entry.next.as_ref());
    entries
        .map(|it| (it.delta, CStr::from_ptr(it.name).to_str().unwrap().into()))
        .collect()
}

/// A reader of the basic kernels, and pages of the first GPU that it may not use yet.
struct Placement {
    reader: hsa_code_object_reader_t,
    address: *mut c_void,
    load_size: usize,
    _image: Vec<u8>,
}

impl Placement {
    const ROOM: usize = 2 * MIB;

    unsafe fn new(gpu: hsa_agent_t) -> Self {
        let (image, address) = (object("basic", gpu), virtual_memory::reserve(Self::ROOM));
        let reader = out(|it| {
            hsa_code_object_reader_create_from_memory(image.as_ptr().cast(), image.len(), it)
        });
        hsa_amd_vmem_map(
            address,
            Self::ROOM,
            0,
            virtual_memory::create(gpu, Self::ROOM),
            0,
        )
        .check();
        let load_size = out(|it| hsa_ven_amd_loader_code_object_reader_get_load_size(reader, it));
        Self {
            reader,
            address,
            load_size,
            _image: image,
        }
    }

    unsafe fn allow(&self, gpu: hsa_agent_t) {
        let all = hsa_access_permission_t(HSA_ACCESS_PERMISSION_RW.0 | HSA_ACCESS_PERMISSION_EX.0);
        virtual_memory::allow(self.address, Self::ROOM, gpu, all);
    }

    unsafe fn load(&self, program: &Program, offset: usize, size: usize) -> hsa_status_t {
        let load = hsa_ven_amd_loader_executable_load_agent_code_object_at_address;
        load(
            program.executable,
            program.gpu,
            self.reader,
            null(),
            self.address.add(offset),
            size,
            null_mut(),
        )
    }
}

cases!(
    fn an_object_in_memory_is_described() {
        let system = System::start();
        let (image, mut program) = (object("basic", system.gpu), Program::empty(system.gpu));
        program.load_borrowed(&image).check();
        let program = program.frozen();
        assert_eq!(
            program.executable,
            object_info(
                &program,
                HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE
            )
        );
        assert_eq!(
            system.gpu,
            object_info(&program, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT)
        );
        let number = |attribute| object_info::<u64>(&program, attribute);
        assert_eq!(
            number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE),
            image.as_ptr() as u64
        );
        assert_eq!(
            number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE),
            image.len() as u64
        );
        let base = number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE);
        let size = number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE);
        assert!((base..base + size).contains(&program.kernel("axpy").object));
        assert_eq!(
            number(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA),
            base
        );
        assert_eq!(
            uri(&program),
            format!(
                "memory://{}#offset={:p}&size={}",
                std::process::id(),
                image.as_ptr(),
                image.len()
            )
        );
    }

    fn an_object_inside_a_file_is_loaded_and_named() {
        let system = System::start();
        let (image, mut file) = (
            object("basic", system.gpu),
            tempfile::Builder::new().suffix(" b").tempfile().unwrap(),
        );
        file.write_all(&[&pattern(1, 4096)[..], &image, &pattern(2, 100)].concat())
            .unwrap();
        let create = hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size;
        let mut program = Program::empty(system.gpu);
        program
            .load_reader(out(|it| create(file.as_raw_fd(), 4096, image.len(), it)))
            .check();
        let program = program.frozen();
        assert_computes(&system, &Queue::new(system.gpu), &program);
        let uri = uri(&program);
        assert!(
            uri.starts_with("file:///")
                && uri.ends_with(&format!("%20b#offset=4096&size={}", image.len())),
            "{uri}"
        );
    }

    fn a_device_address_leads_to_its_executable_and_host_copy() {
        let system = System::start();
        for program in &[Program::basic(system.gpu), Program::basic(system.gpu)] {
            let descriptor = program.kernel("sum").object as *const c_void;
            assert_eq!(
                out(|it| hsa_ven_amd_loader_query_executable(descriptor, it)),
                program.executable
            );
            let host = out(|it| hsa_ven_amd_loader_query_host_address(descriptor, it));
            assert_bytes(
                &*host.cast::<[u8; 64]>(),
                &read_by_kernel(&system, system.gpu, descriptor, 64),
            );
        }
        let elsewhere = system.vram(64);
        hsa_ven_amd_loader_query_executable(elsewhere.address, &mut Default::default())
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_ven_amd_loader_query_host_address(elsewhere.address, &mut null())
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    #[env("HSA_CO_DMACOPY_SIZE", "1")]
    fn code_that_the_gpu_uploads_has_a_host_address_once_its_source_is_gone() {
        let system = System::start();
        let (mut source, mut program) = (object("basic", system.gpu), Program::empty(system.gpu));
        program.load_borrowed(&source).check();
        source.fill(0xff);
        let program = program.frozen();
        assert_computes(&system, &Queue::new(system.gpu), &program);
        let descriptor = program.kernel("axpy").object as *mut c_void;
        let host = out(|it| hsa_ven_amd_loader_query_host_address(descriptor, it));
        let to_code = std::mem::offset_of!(amd_kernel_code_t, kernel_code_entry_byte_offset);
        let entry = *host.byte_add(to_code).cast::<isize>();
        assert_bytes(
            &*host.byte_offset(entry).cast::<[u8; 512]>(),
            &read_by_kernel(&system, system.gpu, descriptor.byte_offset(entry), 512),
        );
    }

    #[env("HSA_CO_DMACOPY_SIZE", "1")]
    fn loading_never_waits_for_a_copy_that_another_thread_holds() {
        // Only a start-up's first such copy can take a load by surprise.
        for _ in 0..12 {
            let system = System::start();
            // A smaller copy would go to an SDMA engine.
            let (gpu, size) = (system.gpu, 1 << 20);
            let (source, from, to) = (object("basic", gpu), system.vram(size), system.vram(size));
            let ([gate, done], is_held) = ([1; 2].map(Signal::new), AtomicBool::new(false));
            let load = || Program::empty(gpu).load_borrowed(&source).check();
            load();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !is_held.load(Relaxed) {
                        load();
                    }
                    load();
                });
                std::thread::sleep(Duration::from_millis(2));
                start_copy(
                    (to.address, gpu),
                    (from.address, gpu),
                    size,
                    &[*gate],
                    &done,
                );
                is_held.store(true, Relaxed);
            });
            gate.store(0);
            done.wait();
        }
    }

    fn live_executables_are_listed() {
        let system = System::start();
        let [first, second, third] = [system.gpu; 3].map(Program::basic);
        drop(second);
        let listed = collect(|visit, list| hsa_ven_amd_loader_iterate_executables(visit, list));
        assert_eq!(listed, [first.executable, third.executable]);
    }

    fn segments_cover_the_loaded_code() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        let mut count = out(|it| hsa_ven_amd_loader_query_segment_descriptors(null_mut(), it));
        let mut segments = vec![hsa_ven_amd_loader_segment_descriptor_t::new_zeroed(); count];
        hsa_ven_amd_loader_query_segment_descriptors(segments.as_mut_ptr(), &mut count).check();
        let kernel = program.kernel("axpy").object as usize;
        let holder = segments
            .iter()
            .find(|it| kernel.wrapping_sub(it.segment_base as usize) < it.segment_size);
        assert_eq!(
            holder.map(|it| (it.agent, it.executable)),
            Some((system.gpu, program.executable))
        );
    }

    fn debuggers_see_each_frozen_object() {
        let system = System::start();
        let entry = |program| {
            (
                object_info(
                    program,
                    HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA,
                ),
                uri(program),
            )
        };
        let [first, second] = [system.gpu; 2].map(Program::basic);
        let expected = [entry(&first), entry(&second)];
        assert_eq!(debugger_list(), expected);
        drop(first);
        assert_eq!(debugger_list(), expected[1..]);
    }

    #[newer]
    fn code_runs_in_the_clients_own_pages() {
        let system = virtual_memory::start();
        let (place, queue) = (Placement::new(system.gpu), Queue::new(system.gpu));
        let usual = Program::basic(system.gpu);
        assert_eq!(
            place.load_size,
            object_info(&usual, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE)
        );
        place.allow(system.gpu);
        for _ in 0..2 {
            let program = Program::empty(system.gpu);
            place.load(&program, MIB, place.load_size).check();
            let program = program.frozen();
            assert_eq!(
                place.address as usize + MIB,
                object_info(
                    &program,
                    HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE
                )
            );
            assert_computes(&system, &queue, &program);
        }
        hsa_amd_vmem_unmap(place.address, Placement::ROOM).check();
    }

    #[newer]
    fn a_place_that_will_not_do_is_refused() {
        const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;
        let system = virtual_memory::start();
        let (place, programs) = (
            Placement::new(system.gpu),
            [(); 2].map(|()| Program::empty(system.gpu)),
        );
        let (size, program) = (place.load_size, &programs[0]);
        place.load(program, 0, size).is(INVALID);
        place.allow(system.gpu);
        place.load(&programs[1], MIB, size).check();
        for (offset, size) in [
            (0, size - 1),
            (256, size),
            (0, 3 * MIB),
            (MIB, size),
            (MIB - 4 * KIB, size),
        ] {
            place.load(program, offset, size).is(INVALID);
        }
        assert!(loaded_objects(program).is_empty());
        let load_size = hsa_ven_amd_loader_code_object_reader_get_load_size;
        load_size(place.reader, null_mut()).is(INVALID);
        hsa_code_object_reader_destroy(place.reader).check();
        load_size(place.reader, &mut 0).is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER);
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_failed_upload_to_the_clients_pages_can_be_repeated() {
        let system = virtual_memory::start();
        let (place, program) = (Placement::new(system.gpu), Program::empty(system.gpu));
        place.allow(system.gpu);
        place.load(&program, 0, place.load_size).check();
        while_failing("CREATE_QUEUE", || {
            hsa_executable_freeze(program.executable, null())
        })
        .is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        assert_computes(&system, &Queue::new(system.gpu), &program.frozen());
    }

    fn each_older_table_keeps_its_length() {
        let _system = System::start();
        for (minor, length) in (0..).zip([3, 5, 6, 7]) {
            let (loader, mut slots) = (HSA_EXTENSION_AMD_LOADER.0 as u16, [0usize; 10]);
            hsa_system_get_extension_table(loader, 1, minor, slots.as_mut_ptr().cast()).check();
            assert_eq!(slots.iter().filter(|it| **it != 0).count(), length);
        }
    }
);
