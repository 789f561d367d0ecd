//! The code-object calls of HSA 1.0, and the finalizer.

use std::ffi::CStr;

use super::support::*;

unsafe fn deserialize(bytes: &[u8]) -> hsa_code_object_t {
    out(|it| hsa_code_object_deserialize(array(bytes).cast(), bytes.len(), null(), it))
}

unsafe fn symbol_number(
    object: hsa_code_object_t,
    name: &CStr,
    attribute: hsa_code_symbol_info_t,
) -> u32 {
    let symbol = out(|it| hsa_code_object_get_symbol(object, name.as_ptr(), it));
    assert_eq!(
        symbol,
        out(|it| hsa_code_object_get_symbol_from_name(object, null(), name.as_ptr(), it))
    );
    info(|it| hsa_code_symbol_get_info(symbol, attribute, it))
}

cases!(
    fn an_object_is_copied_loaded_and_run() {
        let system = System::start();
        let mut bytes = object("basic", system.gpu);
        let (object, program) = (deserialize(&bytes), Program::empty(system.gpu));
        bytes.fill(0);
        hsa_executable_load_code_object(program.executable, system.gpu, object, null()).check();
        assert_computes(&system, &Queue::new(system.gpu), &program.frozen());
        hsa_code_object_destroy(object).check();
    }

    fn serializing_gives_the_bytes_back() {
        unsafe extern "C" fn allocate(
            size: usize,
            _: hsa_callback_data_t,
            address: *mut *mut c_void,
        ) -> hsa_status_t {
            *address = libc::malloc(size);
            HSA_STATUS_SUCCESS
        }
        let system = System::start();
        let (bytes, mut size) = (object("basic", system.gpu), 0);
        let address = out(|it| {
            hsa_code_object_serialize(
                deserialize(&bytes),
                Some(allocate),
                Default::default(),
                null(),
                it,
                &mut size,
            )
        });
        assert_bytes(std::slice::from_raw_parts(address.cast(), size), &bytes);
    }

    fn symbols_are_listed_and_found() {
        unsafe extern "C" fn visit(
            _: hsa_code_object_t,
            symbol: hsa_code_symbol_t,
            list: *mut c_void,
        ) -> hsa_status_t {
            push(
                text(|it| hsa_code_symbol_get_info(symbol, HSA_CODE_SYMBOL_INFO_NAME, it)),
                list,
            )
        }
        let system = System::start();
        let object = deserialize(&object("basic", system.gpu));
        let names: Vec<String> =
            collect(|_, list| hsa_code_object_iterate_symbols(object, Some(visit), list));
        assert!(
            ["sum.kd", "zeroed"]
                .iter()
                .all(|name| names.contains(&name.to_string())),
            "{names:?}"
        );
        assert_eq!(
            symbol_number(object, c"zeroed", HSA_CODE_SYMBOL_INFO_VARIABLE_SIZE),
            4000
        );
        hsa_code_object_get_symbol(object, c"absent".as_ptr(), &mut Default::default())
            .is(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME);
    }

    #[stock_fails("understands only version 2 here")]
    fn an_object_and_its_kernels_are_described() {
        let _system = System::start();
        let object = deserialize(&object_for_target("basic", "gfx90a").unwrap());
        let isa: hsa_isa_t =
            info(|it| hsa_code_object_get_info(object, HSA_CODE_OBJECT_INFO_ISA, it));
        assert_eq!(isa.name(), "amdgcn-amd-amdhsa--gfx90a");
        assert_eq!(
            text(|it| hsa_code_object_get_info(object, HSA_CODE_OBJECT_INFO_VERSION, it)),
            "6.0"
        );
        assert_eq!(
            symbol_number(object, c"sum.kd", HSA_CODE_SYMBOL_INFO_TYPE),
            HSA_SYMBOL_KIND_KERNEL.0
        );
        assert_eq!(
            symbol_number(
                object,
                c"sum.kd",
                HSA_CODE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE
            ),
            1024
        );
    }

    fn bad_arguments_are_refused() {
        let system = System::start();
        let (program, mut byte, mut object) = (Program::empty(system.gpu), 0u8, Default::default());
        hsa_code_object_deserialize(null_mut(), 1, null(), &mut object)
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_code_object_deserialize((&raw mut byte).cast(), 0, null(), &mut object)
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_code_object_destroy(object).is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
        hsa_executable_load_code_object(program.executable, system.gpu, object, null())
            .is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
        hsa_code_symbol_get_info(
            Default::default(),
            HSA_CODE_SYMBOL_INFO_TYPE,
            (&raw mut object).cast(),
        )
        .is(HSA_STATUS_ERROR_INVALID_CODE_SYMBOL);
    }

    fn there_is_no_finalizer() {
        let (_system, status) = (System::start(), HSA_STATUS_ERROR_NOT_INITIALIZED);
        let (mut program, rounding) = (Default::default(), HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT);
        assert!(!has_extension(HSA_EXTENSION_FINALIZER));
        hsa_ext_program_create(
            HSA_MACHINE_MODEL_LARGE,
            HSA_PROFILE_FULL,
            rounding,
            null(),
            &mut program,
        )
        .is(status);
        hsa_ext_program_add_module(program, null_mut()).is(status);
        hsa_ext_program_iterate_modules(program, None, null_mut()).is(status);
        hsa_ext_program_get_info(program, HSA_EXT_PROGRAM_INFO_PROFILE, null_mut()).is(status);
        hsa_ext_program_finalize(
            program,
            Default::default(),
            0,
            FromZeros::new_zeroed(),
            null(),
            HSA_CODE_OBJECT_TYPE_PROGRAM,
            null_mut(),
        )
        .is(status);
        hsa_ext_program_destroy(program).is(status);
    }
);
