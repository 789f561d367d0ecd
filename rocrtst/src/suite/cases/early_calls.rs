//! Calls from HSA 1.0 and early ROCm, most of which later calls have replaced.

use super::support::*;

const LOADER: u16 = HSA_EXTENSION_AMD_LOADER.0 as u16;

unsafe fn find(program: &Program, name: &std::ffi::CStr) -> hsa_executable_symbol_t {
    out(|it| {
        hsa_executable_get_symbol(
            program.executable,
            null(),
            name.as_ptr(),
            program.gpu,
            0,
            it,
        )
    })
}

cases!(
    fn extensions_have_version_1_0_and_only_gpus_have_them() {
        let system = System::start();
        let of_system =
            |major, minor| out(|it| hsa_system_extension_supported(LOADER, major, minor, it));
        assert_eq!(
            [of_system(1, 0), of_system(1, 1), of_system(2, 0)],
            [true, false, false]
        );
        for (agent, major, expected) in [
            (system.gpu, 1, true),
            (system.gpu, 2, false),
            (system.cpu, 1, false),
        ] {
            let mut minor = 9;
            let answers = [
                out(|it| hsa_agent_extension_supported(LOADER, agent, major, 0, it)),
                out(|it| hsa_agent_major_extension_supported(LOADER, agent, major, &mut minor, it)),
            ];
            assert_eq!((answers, minor == 0), ([expected; 2], expected));
        }
    }

    fn an_isa_has_no_exception_policies_and_rounds_once() {
        let system = System::start();
        let (isa, mut masks) = (system.gpu.isas()[0], [u16::MAX; 2]);
        assert_eq!(
            text(|it| hsa_isa_get_info(isa, HSA_ISA_INFO_NAME, 0, it)),
            isa.name()
        );
        hsa_agent_get_exception_policies(system.gpu, HSA_PROFILE_BASE, &mut masks[0]).check();
        hsa_isa_get_exception_policies(isa, HSA_PROFILE_BASE, &mut masks[1]).check();
        assert_eq!(masks, [0; 2]);
        let method =
            out(|it| hsa_isa_get_round_method(isa, HSA_FP_TYPE_32, HSA_FLUSH_MODE_FTZ, it));
        assert_eq!(method, HSA_ROUND_METHOD_SINGLE);
    }

    fn the_coherency_type_is_remembered() {
        let system = System::start();
        for kind in [
            HSA_AMD_COHERENCY_TYPE_NONCOHERENT,
            HSA_AMD_COHERENCY_TYPE_COHERENT,
        ] {
            hsa_amd_coherency_set_type(system.gpu, kind).check();
            assert_eq!(out(|it| hsa_amd_coherency_get_type(system.gpu, it)), kind);
        }
    }

    fn registering_assigning_and_migrating_leave_memory_as_it_is() {
        let (system, mut bytes) = (System::start(), pattern(1, 400));
        let (own, data) = (bytes.as_mut_ptr().cast(), system.host_with(&bytes));
        hsa_memory_register(own, 400).check();
        assert_eq!(pointer_info(own).r#type, HSA_EXT_POINTER_TYPE_UNKNOWN);
        hsa_memory_deregister(own, 400).check();
        hsa_memory_assign_agent(data.address, system.gpu, HSA_ACCESS_PERMISSION_RO).check();
        let (from, to, mut can) = (
            system.cpu.pool(FINE | KERNARG),
            system.gpu.pool(COARSE),
            true,
        );
        hsa_amd_memory_pool_can_migrate(from, to, &mut can).is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        hsa_amd_memory_migrate(data.address, to, 0).is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        assert!(!can && pointer_info(data.address).agentOwner == system.cpu);
        assert_bytes(
            &read_by_kernel(&system, system.gpu, data.address, 400),
            &bytes,
        );
    }

    fn an_executable_can_be_made_frozen() {
        let _system = System::start();
        for state in [HSA_EXECUTABLE_STATE_UNFROZEN, HSA_EXECUTABLE_STATE_FROZEN] {
            let executable = out(|it| hsa_executable_create(HSA_PROFILE_BASE, state, null(), it));
            assert_eq!(
                state,
                info(|it| hsa_executable_get_info(executable, HSA_EXECUTABLE_INFO_STATE, it))
            );
            hsa_executable_destroy(executable).check();
        }
    }

    fn variables_of_the_program_and_read_only_ones_are_found() {
        let system = System::start();
        let (mut program, shared, fixed) = (
            Program::empty(system.gpu),
            system.host(4),
            system.host_with(&[7, 0, 0, 0]),
        );
        let executable = program.executable;
        hsa_executable_global_variable_define(executable, c"shared".as_ptr(), shared.address)
            .check();
        hsa_executable_readonly_variable_define(
            executable,
            system.gpu,
            c"supplied".as_ptr(),
            fixed.address,
        )
        .check();
        program.load(object("external", system.gpu)).check();
        let (program, mut problems) = (program.frozen(), 1);
        hsa_executable_validate(executable, &mut problems).check();
        assert_eq!(problems, 0);
        let address =
            |name| find(&program, name).info::<u64>(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS);
        assert_eq!(
            [address(c"shared"), address(c"supplied")],
            [shared.argument(), fixed.argument()]
        );
        assert_eq!(
            find(&program, c"read_supplied.kd"),
            program.symbol(c"read_supplied.kd")
        );
        Queue::new(system.gpu).run(
            &system,
            program.kernel("read_supplied"),
            1,
            &[shared.argument()],
        );
        assert_eq!(shared.words(), [7]);
    }

    /// Only the finalizer made objects for no agent in particular.
    #[stock_fails("keeps the object that it has refused")]
    fn a_gpus_code_object_is_no_program_code_object() {
        let system = System::start();
        let (program, bytes) = (Program::empty(system.gpu), object("basic", system.gpu));
        let reader = out(|it| {
            hsa_code_object_reader_create_from_memory(bytes.as_ptr().cast(), bytes.len(), it)
        });
        let status =
            hsa_executable_load_program_code_object(program.executable, reader, null(), null_mut());
        assert_ne!(status, HSA_STATUS_SUCCESS);
        assert!(loaded_objects(&program).is_empty());
    }
);
