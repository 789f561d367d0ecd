//! The dispatch tables that tools patch, and queue interception.

use super::*;

pub const AMD_AQL_FORMAT_INTERCEPT_MARKER: u32 = 0xFE;

pub type amd_intercept_marker_handler = Option<
    unsafe extern "C" fn(
        packet: *const amd_aql_intercept_marker_t,
        queue: *mut hsa_queue_t,
        packet_id: u64,
    ),
>;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct amd_aql_intercept_marker_t {
    pub header: u16,
    pub format: u8,
    pub reserved: [u8; 5],
    pub callback: amd_intercept_marker_handler,
    pub user_data: [u64; 6],
}

pub type hsa_amd_queue_intercept_packet_writer =
    Option<unsafe extern "C" fn(pkts: *const c_void, pkt_count: u64)>;

pub type hsa_amd_queue_intercept_handler = Option<
    unsafe extern "C" fn(
        pkts: *const c_void,
        pkt_count: u64,
        user_pkt_index: u64,
        data: *mut c_void,
        writer: hsa_amd_queue_intercept_packet_writer,
    ),
>;

pub type hsa_amd_runtime_queue_notifier =
    Option<unsafe extern "C" fn(queue: *const hsa_queue_t, agent: hsa_agent_t, data: *mut c_void)>;

/// `minor_id` is the size of the table in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct ApiTableVersion {
    pub major_id: u32,
    pub minor_id: u32,
    pub step_id: u32,
    pub reserved: u32,
}

impl ApiTableVersion {
    /// The version of a table of type `T`, whose size serves as the minor number.
    pub const fn of<T>(major: u32, step: u32) -> Self {
        Self {
            major_id: major,
            minor_id: size_of::<T>() as u32,
            step_id: step,
            reserved: 0,
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct ToolsApiTable {
    pub version: ApiTableVersion,
    pub hsa_amd_tool_scratch_event_alloc_start_fn: hsa_amd_tool_event,
    pub hsa_amd_tool_scratch_event_alloc_end_fn: hsa_amd_tool_event,
    pub hsa_amd_tool_scratch_event_free_start_fn: hsa_amd_tool_event,
    pub hsa_amd_tool_scratch_event_free_end_fn: hsa_amd_tool_event,
    pub hsa_amd_tool_scratch_event_async_reclaim_start_fn: hsa_amd_tool_event,
    pub hsa_amd_tool_scratch_event_async_reclaim_end_fn: hsa_amd_tool_event,
}

c_function_table! {
    FinalizerExtTable(version: ApiTableVersion) {
        hsa_ext_program_create,
        hsa_ext_program_destroy,
        hsa_ext_program_add_module,
        hsa_ext_program_iterate_modules,
        hsa_ext_program_get_info,
        hsa_ext_program_finalize,
    }
}

c_function_table! {
    ImageExtTable(version: ApiTableVersion) {
        hsa_ext_image_get_capability,
        hsa_ext_image_data_get_info,
        hsa_ext_image_create,
        hsa_ext_image_import,
        hsa_ext_image_export,
        hsa_ext_image_copy,
        hsa_ext_image_clear,
        hsa_ext_image_destroy,
        hsa_ext_sampler_create,
        hsa_ext_sampler_destroy,
        hsa_ext_image_get_capability_with_layout,
        hsa_ext_image_data_get_info_with_layout,
        hsa_ext_image_create_with_layout,
        hsa_ext_sampler_create_v2,
    }
}

c_function_table! {
    PcSamplingExtTable(version: ApiTableVersion) {
        hsa_ven_amd_pcs_iterate_configuration,
        hsa_ven_amd_pcs_create,
        hsa_ven_amd_pcs_create_from_id,
        hsa_ven_amd_pcs_destroy,
        hsa_ven_amd_pcs_start,
        hsa_ven_amd_pcs_stop,
        hsa_ven_amd_pcs_flush,
    }
}

c_function_table! {
    AmdExtTable(version: ApiTableVersion) {
        hsa_amd_coherency_get_type,
        hsa_amd_coherency_set_type,
        hsa_amd_profiling_set_profiler_enabled,
        hsa_amd_profiling_async_copy_enable,
        hsa_amd_profiling_get_dispatch_time,
        hsa_amd_profiling_get_async_copy_time,
        hsa_amd_profiling_convert_tick_to_system_domain,
        hsa_amd_signal_async_handler,
        hsa_amd_async_function,
        hsa_amd_signal_wait_any,
        hsa_amd_queue_cu_set_mask,
        hsa_amd_memory_pool_get_info,
        hsa_amd_agent_iterate_memory_pools,
        hsa_amd_memory_pool_allocate,
        hsa_amd_memory_pool_free,
        hsa_amd_memory_async_copy,
        hsa_amd_memory_async_copy_on_engine,
        hsa_amd_memory_copy_engine_status,
        hsa_amd_agent_memory_pool_get_info,
        hsa_amd_agents_allow_access,
        hsa_amd_memory_pool_can_migrate,
        hsa_amd_memory_migrate,
        hsa_amd_memory_lock,
        hsa_amd_memory_unlock,
        hsa_amd_memory_fill,
        hsa_amd_interop_map_buffer,
        hsa_amd_interop_unmap_buffer,
        hsa_amd_image_create,
        hsa_amd_pointer_info,
        hsa_amd_pointer_info_set_userdata,
        hsa_amd_ipc_memory_create,
        hsa_amd_ipc_memory_attach,
        hsa_amd_ipc_memory_detach,
        hsa_amd_signal_create,
        hsa_amd_ipc_signal_create,
        hsa_amd_ipc_signal_attach,
        hsa_amd_register_system_event_handler,
        hsa_amd_queue_intercept_create,
        hsa_amd_queue_intercept_register,
        hsa_amd_queue_set_priority,
        hsa_amd_memory_async_copy_rect,
        hsa_amd_runtime_queue_create_register,
        hsa_amd_memory_lock_to_pool,
        hsa_amd_register_deallocation_callback,
        hsa_amd_deregister_deallocation_callback,
        hsa_amd_signal_value_pointer,
        hsa_amd_svm_attributes_set,
        hsa_amd_svm_attributes_get,
        hsa_amd_svm_prefetch_async,
        hsa_amd_spm_acquire,
        hsa_amd_spm_release,
        hsa_amd_spm_set_dest_buffer,
        hsa_amd_queue_cu_get_mask,
        hsa_amd_portable_export_dmabuf,
        hsa_amd_portable_close_dmabuf,
        hsa_amd_vmem_address_reserve,
        hsa_amd_vmem_address_free,
        hsa_amd_vmem_handle_create,
        hsa_amd_vmem_handle_release,
        hsa_amd_vmem_map,
        hsa_amd_vmem_unmap,
        hsa_amd_vmem_set_access,
        hsa_amd_vmem_get_access,
        hsa_amd_vmem_export_shareable_handle,
        hsa_amd_vmem_import_shareable_handle,
        hsa_amd_vmem_retain_alloc_handle,
        hsa_amd_vmem_get_alloc_properties_from_handle,
        hsa_amd_agent_set_async_scratch_limit,
        hsa_amd_queue_get_info,
        hsa_amd_vmem_address_reserve_align,
        hsa_amd_enable_logging,
        hsa_amd_signal_wait_all,
        hsa_amd_memory_get_preferred_copy_engine,
        hsa_amd_portable_export_dmabuf_v2,
        hsa_amd_ais_file_write,
        hsa_amd_ais_file_read,
        hsa_amd_counted_queue_acquire,
        hsa_amd_counted_queue_release,
        hsa_amd_memory_async_batch_copy,
        hsa_amd_agent_preload,
        hsa_amd_svm_discard_batch_async,
        hsa_amd_signal_get_event_id,
        hsa_amd_external_semaphore_handle_open,
        hsa_amd_external_semaphore_handle_close,
        hsa_amd_vmem_export_fabric_handle,
        hsa_amd_vmem_import_fabric_handle,
        hsa_amd_queue_create,
        hsa_amd_queue_signal_external_semaphore,
        hsa_amd_queue_wait_external_semaphore,
        hsa_amd_image_create_v2,
        hsa_amd_interop_map_buffer_with_size,
        hsa_amd_svm_discard_and_prefetch_batch_async,
        hsa_amd_agent_set_attribute,
        hsa_amd_vmem_get_vmem_info,
        hsa_amd_enable_high_precision_timestamps,
        hsa_amd_signal_batch_create,
        hsa_amd_signal_batch_destroy,
    }
}

c_function_table! {
    CoreApiTable(version: ApiTableVersion) {
        hsa_init,
        hsa_shut_down,
        hsa_system_get_info,
        hsa_system_extension_supported,
        hsa_system_get_extension_table,
        hsa_iterate_agents,
        hsa_agent_get_info,
        hsa_queue_create,
        hsa_soft_queue_create,
        hsa_queue_destroy,
        hsa_queue_inactivate,
        hsa_queue_load_read_index_scacquire,
        hsa_queue_load_read_index_relaxed,
        hsa_queue_load_write_index_scacquire,
        hsa_queue_load_write_index_relaxed,
        hsa_queue_store_write_index_relaxed,
        hsa_queue_store_write_index_screlease,
        hsa_queue_cas_write_index_scacq_screl,
        hsa_queue_cas_write_index_scacquire,
        hsa_queue_cas_write_index_relaxed,
        hsa_queue_cas_write_index_screlease,
        hsa_queue_add_write_index_scacq_screl,
        hsa_queue_add_write_index_scacquire,
        hsa_queue_add_write_index_relaxed,
        hsa_queue_add_write_index_screlease,
        hsa_queue_store_read_index_relaxed,
        hsa_queue_store_read_index_screlease,
        hsa_agent_iterate_regions,
        hsa_region_get_info,
        hsa_agent_get_exception_policies,
        hsa_agent_extension_supported,
        hsa_memory_register,
        hsa_memory_deregister,
        hsa_memory_allocate,
        hsa_memory_free,
        hsa_memory_copy,
        hsa_memory_assign_agent,
        hsa_signal_create,
        hsa_signal_destroy,
        hsa_signal_load_relaxed,
        hsa_signal_load_scacquire,
        hsa_signal_store_relaxed,
        hsa_signal_store_screlease,
        hsa_signal_wait_relaxed,
        hsa_signal_wait_scacquire,
        hsa_signal_and_relaxed,
        hsa_signal_and_scacquire,
        hsa_signal_and_screlease,
        hsa_signal_and_scacq_screl,
        hsa_signal_or_relaxed,
        hsa_signal_or_scacquire,
        hsa_signal_or_screlease,
        hsa_signal_or_scacq_screl,
        hsa_signal_xor_relaxed,
        hsa_signal_xor_scacquire,
        hsa_signal_xor_screlease,
        hsa_signal_xor_scacq_screl,
        hsa_signal_exchange_relaxed,
        hsa_signal_exchange_scacquire,
        hsa_signal_exchange_screlease,
        hsa_signal_exchange_scacq_screl,
        hsa_signal_add_relaxed,
        hsa_signal_add_scacquire,
        hsa_signal_add_screlease,
        hsa_signal_add_scacq_screl,
        hsa_signal_subtract_relaxed,
        hsa_signal_subtract_scacquire,
        hsa_signal_subtract_screlease,
        hsa_signal_subtract_scacq_screl,
        hsa_signal_cas_relaxed,
        hsa_signal_cas_scacquire,
        hsa_signal_cas_screlease,
        hsa_signal_cas_scacq_screl,
        hsa_isa_from_name,
        hsa_isa_get_info,
        hsa_isa_compatible,
        hsa_code_object_serialize,
        hsa_code_object_deserialize,
        hsa_code_object_destroy,
        hsa_code_object_get_info,
        hsa_code_object_get_symbol,
        hsa_code_symbol_get_info,
        hsa_code_object_iterate_symbols,
        hsa_executable_create,
        hsa_executable_destroy,
        hsa_executable_load_code_object,
        hsa_executable_freeze,
        hsa_executable_get_info,
        hsa_executable_global_variable_define,
        hsa_executable_agent_global_variable_define,
        hsa_executable_readonly_variable_define,
        hsa_executable_validate,
        hsa_executable_get_symbol,
        hsa_executable_symbol_get_info,
        hsa_executable_iterate_symbols,
        hsa_status_string,
        hsa_extension_get_name,
        hsa_system_major_extension_supported,
        hsa_system_get_major_extension_table,
        hsa_agent_major_extension_supported,
        hsa_cache_get_info,
        hsa_agent_iterate_caches,
        hsa_signal_silent_store_relaxed,
        hsa_signal_silent_store_screlease,
        hsa_signal_group_create,
        hsa_signal_group_destroy,
        hsa_signal_group_wait_any_scacquire,
        hsa_signal_group_wait_any_relaxed,
        hsa_agent_iterate_isas,
        hsa_isa_get_info_alt,
        hsa_isa_get_exception_policies,
        hsa_isa_get_round_method,
        hsa_wavefront_get_info,
        hsa_isa_iterate_wavefronts,
        hsa_code_object_get_symbol_from_name,
        hsa_code_object_reader_create_from_file,
        hsa_code_object_reader_create_from_memory,
        hsa_code_object_reader_destroy,
        hsa_executable_create_alt,
        hsa_executable_load_program_code_object,
        hsa_executable_load_agent_code_object,
        hsa_executable_validate_alt,
        hsa_executable_get_symbol_by_name,
        hsa_executable_iterate_agent_symbols,
        hsa_executable_iterate_program_symbols,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, FromZeros)]
pub struct HsaApiTable {
    pub version: ApiTableVersion,
    pub core_: *mut CoreApiTable,
    pub amd_ext_: *mut AmdExtTable,
    pub finalizer_ext_: *mut FinalizerExtTable,
    pub image_ext_: *mut ImageExtTable,
    pub tools_: *mut ToolsApiTable,
    pub pc_sampling_ext_: *mut PcSamplingExtTable,
}
