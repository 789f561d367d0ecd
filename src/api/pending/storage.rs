//! Transfers between files and VRAM.

use std::ffi::c_void;

use crate::abi::*;
use crate::api::boundary::pending;

entry_points!(
    fn hsa_amd_ais_file_write(
        handle: hsa_amd_ais_file_handle_t,
        device_ptr: *mut c_void,
        size: u64,
        file_offset: i64,
        size_copied: *mut u64,
        status: *mut i32,
    ) -> hsa_status_t {
        pending("hsa_amd_ais_file_write")
    }

    fn hsa_amd_ais_file_read(
        handle: hsa_amd_ais_file_handle_t,
        device_ptr: *mut c_void,
        size: u64,
        file_offset: i64,
        size_copied: *mut u64,
        status: *mut i32,
    ) -> hsa_status_t {
        pending("hsa_amd_ais_file_read")
    }
);
