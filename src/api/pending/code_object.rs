//! The deprecated code-object interface.

use std::ffi::{c_char, c_void};

use crate::abi::*;
use crate::api::boundary::pending;

entry_points!(
    fn hsa_code_object_serialize(
        code_object: hsa_code_object_t,
        alloc_callback: Option<
            unsafe extern "C" fn(
                size: usize,
                data: hsa_callback_data_t,
                address: *mut *mut c_void,
            ) -> hsa_status_t,
        >,
        callback_data: hsa_callback_data_t,
        options: *const c_char,
        serialized_code_object: *mut *mut c_void,
        serialized_code_object_size: *mut usize,
    ) -> hsa_status_t {
        pending("hsa_code_object_serialize")
    }

    fn hsa_code_object_deserialize(
        serialized_code_object: *mut c_void,
        serialized_code_object_size: usize,
        options: *const c_char,
        code_object: *mut hsa_code_object_t,
    ) -> hsa_status_t {
        pending("hsa_code_object_deserialize")
    }

    fn hsa_code_object_destroy(code_object: hsa_code_object_t) -> hsa_status_t {
        pending("hsa_code_object_destroy")
    }

    fn hsa_code_object_get_info(
        code_object: hsa_code_object_t,
        attribute: hsa_code_object_info_t,
        value: *mut c_void,
    ) -> hsa_status_t {
        pending("hsa_code_object_get_info")
    }

    fn hsa_executable_load_code_object(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        code_object: hsa_code_object_t,
        options: *const c_char,
    ) -> hsa_status_t {
        pending("hsa_executable_load_code_object")
    }

    fn hsa_code_object_get_symbol(
        code_object: hsa_code_object_t,
        symbol_name: *const c_char,
        symbol: *mut hsa_code_symbol_t,
    ) -> hsa_status_t {
        pending("hsa_code_object_get_symbol")
    }

    fn hsa_code_object_get_symbol_from_name(
        code_object: hsa_code_object_t,
        module_name: *const c_char,
        symbol_name: *const c_char,
        symbol: *mut hsa_code_symbol_t,
    ) -> hsa_status_t {
        pending("hsa_code_object_get_symbol_from_name")
    }

    fn hsa_code_symbol_get_info(
        code_symbol: hsa_code_symbol_t,
        attribute: hsa_code_symbol_info_t,
        value: *mut c_void,
    ) -> hsa_status_t {
        pending("hsa_code_symbol_get_info")
    }

    fn hsa_code_object_iterate_symbols(
        code_object: hsa_code_object_t,
        callback: Option<
            unsafe extern "C" fn(
                code_object: hsa_code_object_t,
                symbol: hsa_code_symbol_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> hsa_status_t {
        pending("hsa_code_object_iterate_symbols")
    }
);
