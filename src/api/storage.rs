//! Transfers between files and VRAM. They need AMD's DKMS driver.

use super::prelude::*;
use crate::thunk::uapi::dkms::ais_op;

/// The most that Linux reads or writes in one call.
const MOST_BYTES: u64 = 0x7fff_f000;

/// # Safety
/// An allocation at `address` must be the caller's to use until this returns.
unsafe fn transfer(
    runtime: &Runtime,
    op: u32,
    (file, file_offset): (hsa_amd_ais_file_handle_t, i64),
    (address, size): (*mut c_void, u64),
    size_copied: Out<u64>,
    status: Out<i32>,
) -> Result<()> {
    let Runtime {
        memory, machine, ..
    } = runtime;
    ensure!(!address.is_null() && size > 0, INVALID_ARGUMENT);
    let size = size.min(MOST_BYTES);
    let place = memory.place_of(address as usize, size as usize);
    let place = place.ok_or_else(|| {
        explained!(
            HSA_STATUS_ERROR,
            "the {size} bytes at {address:?} are not in one allocation"
        )
    })?;
    // The descriptor is the first member of a union.
    let file = (file.handle as usize as c_int, file_offset);
    // SAFETY: the caller's promise.
    let (moved, result) = unsafe { machine.driver.transfer_file(op, file, place, size) };
    size_copied.offer(moved);
    status.offer(
        result
            .as_ref()
            .map_or_else(|error| -error.errno().unwrap_or(libc::EIO), |()| 0),
    );
    // Clients try this first and then copy through the host, so a failure is not always a fault.
    result.map_err(|error| {
        log::info!("{error}");
        HSA_STATUS_ERROR
    })
}

entry_points!(
    /// Writes VRAM to a file, with no copy in host memory. `size_copied` may be less than `size`, and
    /// `status` is zero or a negated `errno`. Both are optional.
    fn hsa_amd_ais_file_write(
        handle: hsa_amd_ais_file_handle_t,
        device_ptr: *mut c_void,
        size: u64,
        file_offset: i64,
        size_copied: Out<u64>,
        status: Out<i32>,
    ) -> Result<()> {
        // SAFETY: the client keeps its memory during the call.
        unsafe {
            transfer(
                current!()?,
                ais_op::WRITE,
                (handle, file_offset),
                (device_ptr, size),
                size_copied,
                status,
            )
        }
    }

    /// As `hsa_amd_ais_file_write`, from the file.
    fn hsa_amd_ais_file_read(
        handle: hsa_amd_ais_file_handle_t,
        device_ptr: *mut c_void,
        size: u64,
        file_offset: i64,
        size_copied: Out<u64>,
        status: Out<i32>,
    ) -> Result<()> {
        // SAFETY: the client keeps its memory during the call.
        unsafe {
            transfer(
                current!()?,
                ais_op::READ,
                (handle, file_offset),
                (device_ptr, size),
                size_copied,
                status,
            )
        }
    }
);
