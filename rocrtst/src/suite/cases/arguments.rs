//! Bad arguments get their documented status.

use super::support::*;

/// Makes every call, and reports all those that return another status.
macro_rules! all_return {
    ($status:expr, [$($call:expr),* $(,)?]) => {
        let results = [$(($call, stringify!($call))),*];
        let wrong: Vec<_> = results.iter().filter(|it| it.0 != $status).collect();
        assert!(wrong.is_empty(), "expected {:?}: {wrong:#?}", $status);
    };
}

/// Room for a result that is never read.
fn spare<T>() -> *mut T {
    Box::into_raw(Box::new([0u64; 64])).cast()
}

/// A handle of zero.
fn none<T: Default>() -> T {
    T::default()
}

cases!(
    fn null_in_queries() {
        let System { gpu, .. } = &System::start();
        let (gpu, isa, pool, region) = (*gpu, gpu.isas()[0], gpu.pool(COARSE), gpu.regions()[0]);
        all_return!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            [
                hsa_status_string(HSA_STATUS_SUCCESS, null_mut()),
                hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, null_mut()),
                hsa_extension_get_name(1, null_mut()),
                hsa_system_extension_supported(1, 1, 0, null_mut()),
                hsa_system_major_extension_supported(1, 1, null_mut(), spare()),
                hsa_system_get_major_extension_table(
                    HSA_EXTENSION_AMD_LOADER.0 as u16,
                    1,
                    8,
                    null_mut()
                ),
                hsa_iterate_agents(None, null_mut()),
                hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, null_mut()),
                hsa_agent_iterate_caches(gpu, None, null_mut()),
                hsa_agent_iterate_isas(gpu, None, null_mut()),
                hsa_agent_iterate_regions(gpu, None, null_mut()),
                hsa_isa_from_name(null(), spare()),
                hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, null_mut()),
                hsa_isa_iterate_wavefronts(isa, None, null_mut()),
                hsa_isa_compatible(isa, isa, null_mut()),
                hsa_region_get_info(region, HSA_REGION_INFO_SIZE, null_mut()),
                hsa_amd_agent_iterate_memory_pools(gpu, None, null_mut()),
                hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, null_mut()),
                hsa_amd_agent_memory_pool_get_info(
                    gpu,
                    pool,
                    HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS,
                    null_mut()
                ),
                hsa_amd_coherency_get_type(gpu, null_mut()),
                hsa_amd_profiling_convert_tick_to_system_domain(gpu, 0, null_mut()),
            ]
        );
    }

    fn unknown_attributes() {
        let System { gpu, cpu, .. } = &System::start();
        all_return!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            [
                hsa_system_get_info(hsa_system_info_t(99), spare()),
                hsa_agent_get_info(*gpu, hsa_agent_info_t(99), spare()),
                hsa_agent_get_info(*cpu, hsa_agent_info_t(99), spare()),
                hsa_isa_get_info_alt(gpu.isas()[0], hsa_isa_info_t(99), spare()),
                hsa_region_get_info(gpu.regions()[0], hsa_region_info_t(99), spare()),
                hsa_amd_memory_pool_get_info(
                    gpu.pool(COARSE),
                    hsa_amd_memory_pool_info_t(99),
                    spare()
                ),
                hsa_extension_get_name(99, spare()),
            ]
        );
    }

    fn memory_and_copies() {
        let system = System::start();
        let (cpu, gpu, pool) = (system.cpu, system.gpu, system.gpu.pool(COARSE));
        let (buffer, done) = (system.host(KIB), Signal::new(1));
        let at = buffer.address;
        all_return!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            [
                hsa_memory_allocate(kernarg_region(&system), 0, spare()),
                hsa_memory_allocate(kernarg_region(&system), 1, null_mut()),
                hsa_amd_memory_pool_allocate(pool, 0, 0, spare()),
                hsa_amd_memory_pool_allocate(pool, 1, 0, null_mut()),
                hsa_amd_agents_allow_access(0, &gpu, null(), at),
                hsa_amd_agents_allow_access(1, null(), null(), at),
                hsa_amd_agents_allow_access(1, &gpu, null(), null()),
                hsa_amd_memory_lock(null_mut(), 1, null_mut(), 0, spare()),
                hsa_amd_memory_lock(spare(), 0, null_mut(), 0, spare()),
                hsa_amd_memory_lock(spare(), 1, null_mut(), 1, spare()),
                hsa_amd_memory_lock(spare(), 1, null_mut(), 0, null_mut()),
                hsa_amd_pointer_info(null(), spare(), None, null_mut(), null_mut()),
                hsa_amd_pointer_info(at, null_mut(), None, null_mut(), null_mut()),
                hsa_amd_pointer_info(at, spare(), None, null_mut(), null_mut()),
                hsa_amd_pointer_info_set_userdata(null(), at),
                hsa_amd_register_deallocation_callback(at, None, null_mut()),
                hsa_memory_copy(null_mut(), at, 1),
                hsa_memory_copy(at, null(), 1),
                hsa_amd_memory_fill(null_mut(), 0, 1),
                hsa_amd_memory_fill(buffer.at(1), 0, 1),
                hsa_amd_memory_async_copy(null_mut(), gpu, at, cpu, 1, 0, null(), *done),
                hsa_amd_memory_async_copy(at, gpu, null(), cpu, 1, 0, null(), *done),
                hsa_amd_memory_async_copy(at, gpu, at, cpu, 1, 1, null(), *done),
                hsa_amd_memory_async_copy_rect(
                    null(),
                    spare(),
                    spare(),
                    spare(),
                    spare(),
                    gpu,
                    hsaHostToDevice,
                    0,
                    null(),
                    *done
                ),
            ]
        );
        assert_eq!(done.load(), 1);
    }

    fn signals_and_queues() {
        let system = System::start();
        let (gpu, region) = (system.gpu, kernarg_region(&system));
        let (signal, queue) = (Signal::new(1), Queue::new(gpu));
        let create =
            |size, kind, result| hsa_queue_create(gpu, size, kind, None, null_mut(), 0, 0, result);
        all_return!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            [
                hsa_signal_create(0, 0, null(), null_mut()),
                hsa_signal_create(0, 1, null(), spare()),
                hsa_signal_create(0, 2, [gpu, gpu].as_ptr(), spare()),
                hsa_signal_destroy(none()),
                hsa_signal_group_create(0, &*signal, 1, &gpu, spare()),
                hsa_amd_signal_value_pointer(*signal, null_mut()),
                hsa_amd_signal_async_handler(*signal, EQ, 0, None, null_mut()),
                hsa_amd_async_function(None, null_mut()),
                hsa_amd_profiling_get_dispatch_time(gpu, *signal, null_mut()),
                hsa_amd_profiling_get_async_copy_time(*signal, null_mut()),
                create(64, 0, null_mut()),
                create(0, 0, spare()),
                create(100, 0, spare()),
                create(64, 9, spare()),
                hsa_soft_queue_create(region, 100, 0, 2, *signal, spare()),
                hsa_soft_queue_create(region, 64, 0, 2, none(), spare()),
                hsa_queue_destroy(null_mut()),
                hsa_queue_inactivate(null_mut()),
                hsa_amd_queue_cu_set_mask(queue.raw, 31, spare()),
                hsa_amd_queue_cu_set_mask(queue.raw, 32, null()),
                hsa_amd_queue_cu_get_mask(queue.raw, 32, null_mut()),
                hsa_amd_queue_set_priority(queue.raw, hsa_amd_queue_priority_t(9)),
            ]
        );
    }

    fn loader() {
        let system = System::start();
        let program = Program::basic(system.gpu);
        let (executable, symbol) = (program.executable, program.symbol(c"counter"));
        let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
        all_return!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            [
                hsa_code_object_reader_create_from_memory(null(), 1, spare()),
                hsa_code_object_reader_create_from_memory(spare::<c_void>(), 0, spare()),
                hsa_code_object_reader_create_from_memory(spare::<c_void>(), 1, null_mut()),
                hsa_code_object_reader_create_from_file(0, null_mut()),
                hsa_executable_create_alt(HSA_PROFILE_FULL, rounding, null(), null_mut()),
                hsa_executable_create_alt(hsa_profile_t(9), rounding, null(), spare()),
                hsa_executable_get_info(executable, HSA_EXECUTABLE_INFO_STATE, null_mut()),
                hsa_executable_validate(executable, null_mut()),
                hsa_executable_get_symbol_by_name(executable, null(), &system.gpu, spare()),
                hsa_executable_get_symbol_by_name(
                    executable,
                    c"counter".as_ptr(),
                    &system.gpu,
                    null_mut()
                ),
                hsa_executable_iterate_agent_symbols(executable, system.gpu, None, null_mut()),
                hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, null_mut()),
                hsa_executable_agent_global_variable_define(
                    executable,
                    system.gpu,
                    null(),
                    spare()
                ),
                hsa_ven_amd_loader_query_host_address(null(), spare()),
                hsa_ven_amd_loader_query_executable(null(), spare()),
                hsa_ven_amd_loader_query_segment_descriptors(null_mut(), null_mut()),
                hsa_ven_amd_loader_iterate_executables(None, null_mut()),
            ]
        );
    }

    fn null_handles_name_their_kind() {
        let system = System::start();
        let (buffer, done) = (system.host(KIB), Signal::new(1));
        all_return!(
            HSA_STATUS_ERROR_INVALID_AGENT,
            [
                hsa_agent_get_info(none(), HSA_AGENT_INFO_NAME, spare()),
                hsa_amd_agent_iterate_memory_pools(none(), Some(push), spare()),
                hsa_queue_create(none(), 64, 0, None, null_mut(), 0, 0, spare()),
                hsa_amd_agents_allow_access(1, &none(), null(), buffer.address),
                hsa_amd_memory_async_copy(
                    buffer.at(8),
                    none(),
                    buffer.address,
                    system.cpu,
                    1,
                    0,
                    null(),
                    *done
                ),
                hsa_amd_coherency_get_type(system.cpu, spare()),
            ]
        );
        all_return!(
            HSA_STATUS_ERROR_INVALID_MEMORY_POOL,
            [
                hsa_amd_memory_pool_allocate(none(), 1, 0, spare()),
                hsa_amd_memory_pool_get_info(none(), HSA_AMD_MEMORY_POOL_INFO_SIZE, spare()),
            ]
        );
        all_return!(
            HSA_STATUS_ERROR_INVALID_EXECUTABLE,
            [
                hsa_executable_freeze(none(), null()),
                hsa_executable_destroy(none()),
            ]
        );
        hsa_memory_allocate(none(), 1, spare()).is(HSA_STATUS_ERROR_INVALID_REGION);
        hsa_isa_get_info_alt(none(), HSA_ISA_INFO_NAME, spare()).is(HSA_STATUS_ERROR_INVALID_ISA);
        hsa_cache_get_info(none(), HSA_CACHE_INFO_NAME, spare()).is(HSA_STATUS_ERROR_INVALID_CACHE);
        hsa_signal_group_destroy(none()).is(HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP);
        hsa_code_object_reader_destroy(none()).is(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER);
        hsa_code_object_reader_create_from_file(c_int::MAX, spare())
            .is(HSA_STATUS_ERROR_INVALID_FILE);
    }
);
