//! A host whose pages are larger than this one's, as on many Arm machines.

use crate::host::{self, MapRequest};
use libc::{c_int, c_long};

unsafe extern "C" {
    /// The C library's other name for it, which needs no `dlsym`: allocators ask for the page size.
    fn __sysconf(name: c_int) -> c_long;
}

#[unsafe(no_mangle)]
extern "C" fn sysconf(name: c_int) -> c_long {
    match name {
        libc::_SC_PAGESIZE => host::page() as c_long,
        // SAFETY: the call takes no pointer.
        _ => unsafe { __sysconf(name) },
    }
}

#[unsafe(no_mangle)]
extern "C" fn getpagesize() -> c_int {
    host::page() as c_int
}

/// The length of a range in whole pages. The kernel refuses one that does not start on a page.
pub fn whole(address: u64, length: u64) -> Result<u64, c_int> {
    let length = length.checked_next_multiple_of(host::page());
    match address.is_multiple_of(host::page()) {
        true => length.ok_or(libc::ENOMEM),
        false => Err(libc::EINVAL),
    }
}

/// Gives a request whole pages, and an address on a page where the real kernel might not.
pub fn align(mut request: MapRequest) -> Result<MapRequest, c_int> {
    let is_fixed = request.flags & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE) != 0;
    request.length = whole(if is_fixed { request.address } else { 0 }, request.length)?;
    if is_fixed || host::page() == kfdsim_machine::PAGE || request.length == 0 {
        return Ok(request);
    }
    let room = MapRequest {
        length: request.length.saturating_add(host::page()),
        protection: libc::PROT_NONE,
        flags: libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        ..request
    };
    // SAFETY: the mapping is not fixed, and only its two ends are unmapped.
    unsafe {
        let start = room.map(-1, 0)?;
        request.address = start.next_multiple_of(host::page());
        let end = request.address + request.length;
        libc::syscall(libc::SYS_munmap, start, request.address - start);
        libc::syscall(libc::SYS_munmap, end, start + room.length - end);
    }
    request.flags |= libc::MAP_FIXED;
    Ok(request)
}
