//! Loading code objects.

use std::io::Write;
use std::os::fd::AsRawFd;

use super::support::*;

unsafe fn state(program: &Program) -> hsa_executable_state_t {
    info(|it| hsa_executable_get_info(program.executable, HSA_EXECUTABLE_INFO_STATE, it))
}

/// Runs `bump`, and returns the counter and the last element of the zeroed array.
fn bump(system: &System, queue: &Queue, program: &Program, amount: u64) -> [u32; 2] {
    let result = system.host(8);
    queue.run(
        system,
        program.kernel("bump"),
        1,
        &[result.argument(), amount],
    );
    result.words().try_into().unwrap()
}

fn variable(program: &Program, name: &std::ffi::CStr) -> *mut c_void {
    program
        .symbol(name)
        .info(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)
}

unsafe fn define_supplied(program: &Program, buffer: &Buffer) -> hsa_status_t {
    hsa_executable_agent_global_variable_define(
        program.executable,
        program.gpu,
        c"supplied".as_ptr(),
        buffer.address,
    )
}

fn read_supplied(system: &System, program: &Program) -> u32 {
    let result = system.host(4);
    Queue::new(system.gpu).run(
        system,
        program.kernel("read_supplied"),
        1,
        &[result.argument()],
    );
    result.words()[0]
}

cases!(
    #[machine("--gpu gfx90a,gfx942,gfx1100")]
    fn versions_4_to_6_run() {
        let system = System::start();
        for (version, &gpu) in (4..).zip(&system.gpus) {
            let (mut program, bytes, result) = (
                Program::empty(gpu),
                object("versions", gpu),
                system.host(12),
            );
            // The ELF header's ABI version counts from version 2.
            assert_eq!(bytes[8] + 2, version);
            program.load(bytes).check();
            let program = program.frozen();
            Queue::new(gpu).run(&system, program.kernel("count"), 3, &[result.argument()]);
            assert_eq!(result.words(), [1, 2, 3]);
        }
    }

    /// The simulator runs no kernels on the GPUs that have this version.
    #[machine("--gpu gfx900,gfx906")]
    #[env("HSA_ENABLE_SRAMECC", "0")]
    fn version_2_loads() {
        let system = System::start();
        Program::empty(system.gpu)
            .load(object("version2", system.gpus[1]))
            .is(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
        for &gpu in &system.gpus {
            let mut program = Program::empty(gpu);
            program.load(object("version2", gpu)).check();
            let program = program.frozen();
            let kernel = program.symbol(c"old");
            for (attribute, value) in [
                (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, HSA_SYMBOL_KIND_KERNEL.0),
                (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, 40),
                (
                    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT,
                    32,
                ),
                (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, 512),
                (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, 24),
                (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK, 1),
                // The size and alignment of the kernel object.
                (hsa_executable_symbol_info_t(100), 260),
                (hsa_executable_symbol_info_t(101), 256),
            ] {
                assert_eq!(kernel.info::<u32>(attribute), value, "{attribute:?}");
            }
            let header: *mut c_void = kernel.info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
            let word = |address: *mut c_void| {
                *out(|it| hsa_ven_amd_loader_query_host_address(address, it)).cast::<u32>()
            };
            let entry = word(header.byte_add(std::mem::offset_of!(
                amd_kernel_code_t,
                kernel_code_entry_byte_offset
            )));
            const END_PROGRAM: u32 = 0xbf81_0000;
            assert_eq!(word(header.byte_add(entry as usize)), END_PROGRAM);
            assert_eq!(word(variable(&program, c"answer")), 42);
        }
    }

    fn loads_from_a_file() {
        let system = System::start();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&object("basic", system.gpu)).unwrap();
        let mut program = Program::empty(system.gpu);
        program
            .load_reader(out(|it| {
                hsa_code_object_reader_create_from_file(file.as_raw_fd(), it)
            }))
            .check();
        assert_computes(&system, &Queue::new(system.gpu), &program.frozen());
    }

    fn one_reader_serves_executables_in_turn() {
        let system = System::start();
        let code = object("basic", system.gpu);
        let reader = out(|it| {
            hsa_code_object_reader_create_from_memory(code.as_ptr().cast(), code.len(), it)
        });
        for _ in 0..2 {
            let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
            let executable =
                out(|it| hsa_executable_create_alt(HSA_PROFILE_BASE, rounding, null(), it));
            out(|it| {
                hsa_executable_load_agent_code_object(executable, system.gpu, reader, null(), it)
            });
            hsa_executable_freeze(executable, null()).check();
            let name = c"axpy.kd".as_ptr();
            out(|it| hsa_executable_get_symbol_by_name(executable, name, &system.gpu, it));
            hsa_executable_destroy(executable).check();
        }
        hsa_code_object_reader_destroy(reader).check();
    }

    fn freezing_ends_loading() {
        let system = System::start();
        let mut program = Program::empty(system.gpu);
        program.load(object("basic", system.gpu)).check();
        assert_eq!(state(&program), HSA_EXECUTABLE_STATE_UNFROZEN);
        let mut program = program.frozen();
        assert_eq!(state(&program), HSA_EXECUTABLE_STATE_FROZEN);
        assert_eq!(
            out(|it| hsa_executable_validate_alt(program.executable, null(), it)),
            0
        );
        program
            .load(object("external", system.gpu))
            .is(HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
        define_supplied(&program, &system.vram(4)).is(HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
        hsa_executable_freeze(program.executable, null()).is(HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
    }

    fn symbols_describe_kernels_and_variables() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        let (sum, zeroed) = (program.symbol(c"sum.kd"), program.symbol(c"zeroed"));
        assert_eq!(
            HSA_SYMBOL_KIND_KERNEL,
            sum.info(HSA_EXECUTABLE_SYMBOL_INFO_TYPE)
        );
        assert_eq!(
            HSA_SYMBOL_KIND_VARIABLE,
            zeroed.info(HSA_EXECUTABLE_SYMBOL_INFO_TYPE)
        );
        assert_eq!(system.gpu, sum.info(HSA_EXECUTABLE_SYMBOL_INFO_AGENT));
        assert_eq!(sum.info::<u32>(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH), 6);
        assert_eq!(
            zeroed.info::<u32>(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE),
            4000
        );
        let sum = program.kernel("sum");
        assert_eq!(
            (
                sum.argument_size,
                sum.group_size,
                sum.private_size,
                sum.object % 64
            ),
            (16, 1024, 0, 0)
        );
        assert!(program.kernel("scratch_4k").private_size >= 4096);
    }

    fn iteration_and_lookup_agree() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        let symbols = agent_symbols(&program);
        let (kernels, variables): (Vec<_>, Vec<_>) = symbols
            .iter()
            .map(|it| it.name())
            .partition(|it| it.ends_with(".kd"));
        assert_eq!((kernels.len(), variables.len()), (11, 3));
        for symbol in &symbols {
            assert_eq!(
                program.symbol(&std::ffi::CString::new(symbol.name()).unwrap()),
                *symbol
            );
        }
        let list = |iterate: unsafe fn(_, _, _) -> _| -> Vec<hsa_executable_symbol_t> {
            collect(|_, list| iterate(program.executable, Some(push_second as _), list))
        };
        assert_eq!(list(hsa_executable_iterate_symbols).len(), symbols.len());
        assert_eq!(list(hsa_executable_iterate_program_symbols), []);
        for (name, agent) in [
            (c"absent", &raw const system.gpu),
            (c"", &system.gpu),
            (c"counter", null()),
        ] {
            hsa_executable_get_symbol_by_name(
                program.executable,
                name.as_ptr(),
                agent,
                &mut Default::default(),
            )
            .is(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME);
        }
    }

    fn variables_are_initialised_relocated_and_shared_with_the_host() {
        let system = System::start();
        let (program, queue) = (Program::basic(system.gpu), Queue::new(system.gpu));
        assert_eq!(bump(&system, &queue, &program, 5), [105, 0]);
        let counter = variable(&program, c"counter");
        assert_eq!(info::<u32>(|it| hsa_memory_copy(it, counter, 4)), 105);
        assert_eq!(
            counter,
            info(|it| hsa_memory_copy(it, variable(&program, c"counter_address"), 8))
        );
        hsa_memory_copy(counter, context(&7u32), 4).check();
        hsa_memory_copy(
            variable(&program, c"zeroed").byte_add(3996),
            context(&9u32),
            4,
        )
        .check();
        assert_eq!(bump(&system, &queue, &program, 1), [8, 9]);
    }

    fn each_load_starts_afresh() {
        let system = System::start();
        let (queue, kept) = (Queue::new(system.gpu), Program::basic(system.gpu));
        for round in 1..=5 {
            let program = Program::basic(system.gpu);
            assert_eq!(bump(&system, &queue, &program, 1), [101, 0]);
            assert_eq!(bump(&system, &queue, &kept, 1), [100 + round, 0]);
            hsa_amd_memory_fill(variable(&program, c"zeroed"), 0xff, 1000).check();
        }
    }

    /// The second object is likely to take the first one's place, where stale code may be cached.
    fn new_code_replaces_old_code() {
        let system = System::start();
        let supplied = system.vram(4).holding(42u32.as_bytes());
        for _ in 0..3 {
            assert_gpu_computes(&system, system.gpu);
            let mut program = Program::empty(system.gpu);
            define_supplied(&program, &supplied).check();
            program.load(object("external", system.gpu)).check();
            assert_eq!(read_supplied(&system, &program.frozen()), 42);
        }
    }

    fn two_objects_share_an_executable() {
        let system = System::start();
        let (mut program, supplied) = (
            Program::empty(system.gpu),
            system.host_with(7u32.as_bytes()),
        );
        define_supplied(&program, &supplied).check();
        define_supplied(&program, &supplied).is(HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED);
        for source in ["basic", "external"] {
            program.load(object(source, system.gpu)).check();
        }
        let program = program.frozen();
        assert_eq!(variable(&program, c"supplied"), supplied.address);
        assert_eq!(read_supplied(&system, &program), 7);
        assert_computes(&system, &Queue::new(system.gpu), &program);
    }

    fn threads_load_at_once() {
        let system = System::start();
        let queue = Queue::new(system.gpu);
        in_threads(4, |_| {
            for amount in 0..10 {
                assert_eq!(
                    bump(&system, &queue, &Program::basic(system.gpu), amount)[0],
                    100 + amount as u32
                );
            }
        });
    }

    fn an_undefined_variable_is_an_error() {
        let system = System::start();
        Program::empty(system.gpu)
            .load(object("external", system.gpu))
            .is(HSA_STATUS_ERROR_VARIABLE_UNDEFINED);
    }

    fn a_symbol_cannot_be_defined_twice() {
        let system = System::start();
        let mut program = Program::empty(system.gpu);
        program.load(object("basic", system.gpu)).check();
        program
            .load(object("basic", system.gpu))
            .is(HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED);
    }

    fn code_for_another_gpu_is_refused() {
        let system = System::start();
        let other = if system.gpu.text(HSA_AGENT_INFO_NAME) == "gfx908" {
            "gfx90a"
        } else {
            "gfx908"
        };
        Program::empty(system.gpu)
            .load(object_for_target("basic", other).unwrap())
            .is(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
    }

    /// AMD's own build of stock takes only the GPU's own target. Debian's takes these.
    #[machine("--gpu gfx900,gfx906,gfx908,gfx1010,gfx1030,gfx1031,gfx1101")]
    fn code_for_a_near_twin_is_accepted() {
        const PROCESSOR: usize = 48;
        const TARGETS: [(&str, u8); 11] = [
            ("900", 0x2c),
            ("902", 0x2d),
            ("904", 0x2e),
            ("906", 0x2f),
            ("90c", 0x32),
            ("1010", 0x33),
            ("1011", 0x34),
            ("1030", 0x36),
            ("1036", 0x45),
            ("1100", 0x41),
            ("1101", 0x46),
        ];
        let system = System::start();
        let accepted = |&gpu: &hsa_agent_t| {
            let loads = |(_, number): &&(_, u8)| {
                let mut bytes = object_for_target("versions", "gfx1100").unwrap();
                bytes[PROCESSOR] = *number;
                Program::empty(gpu).load(bytes) == HSA_STATUS_SUCCESS
            };
            Vec::from_iter(TARGETS.iter().filter(loads).map(|it| it.0)).join(" ")
        };
        assert_eq!(
            Vec::from_iter(system.gpus.iter().map(accepted)),
            [
                "900 902 90c",
                "900 902 906 90c",
                "",
                "1010",
                "1030 1036",
                "1030 1036",
                "1101"
            ]
        );
    }

    fn what_is_not_elf_is_refused() {
        let system = System::start();
        Program::empty(system.gpu)
            .load(pattern(1, 4096))
            .is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
    }

    #[stock_fails("ignores the reader's size and reads past the end")]
    fn a_truncated_object_is_refused() {
        let system = System::start();
        let whole = object("basic", system.gpu);
        for size in (1..100)
            .chain((100..whole.len()).step_by(97))
            .chain([whole.len() - 1])
        {
            // The rest of the object follows in memory, so a loader that reads on will succeed.
            Program::empty(system.gpu)
                .load_borrowed(&whole[..size])
                .is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
        }
        assert_gpu_computes(&system, system.gpu);
    }

    #[stock_fails("allocates and clears whatever a segment asks for")]
    fn a_damaged_segment_cannot_claim_much_memory() {
        const LOADED: u32 = 1;
        const ADDRESS: usize = 16;
        const SIZE_IN_MEMORY: usize = 40;
        let system = System::start();
        let whole = object("basic", system.gpu);
        // Program headers of 56 bytes follow the file's header, which counts them.
        let headers = (64..).step_by(56).take(whole[56].into());
        let segments =
            Vec::from_iter(headers.filter(|at| whole[*at..].starts_with(LOADED.as_bytes())));
        assert!(segments.len() > 2);
        for field in segments
            .iter()
            .flat_map(|at| [at + ADDRESS, at + SIZE_IN_MEMORY])
        {
            for bit in 22..64 {
                let mut damaged = whole.clone();
                damaged[field + bit / 8] ^= 1 << (bit % 8);
                Program::empty(system.gpu)
                    .load(damaged)
                    .is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
            }
        }
    }

    #[stock_fails("crashes on damaged headers")]
    fn a_damaged_object_loads_or_is_refused() {
        let system = System::start();
        let whole = object("basic", system.gpu);
        let mut refused = 0;
        for number in random(1).take(1500).map(|it| it as usize) {
            // The file header and program headers come first; the section headers come last.
            let (mut damaged, at) = (
                whole.clone(),
                (number % 1600 + whole.len() - 1000) % whole.len(),
            );
            damaged[at] ^= 1 << (number >> 20 & 7);
            let status = Program::empty(system.gpu).load(damaged);
            assert_ne!(
                status, HSA_STATUS_ERROR,
                "damage at byte {at} has no status of its own"
            );
            refused += usize::from(status != HSA_STATUS_SUCCESS);
        }
        assert!(refused > 50);
        assert_gpu_computes(&system, system.gpu);
    }
);
