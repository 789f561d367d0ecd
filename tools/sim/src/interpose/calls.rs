//! `ioctl`, the calls that change the address space, and the `kfdsim_*` functions.

use super::{next, pages, set_errno};
use crate::driver::node::OpenNode;
use crate::driver::{Dmabuf, PageChange, Process, failures, udmabuf};
use crate::host::{self, INSIDE, inside};
use kfdsim_machine::rule::Call;
use libc::{MAP_FAILED, c_char, c_int, c_ulong, c_void, off_t, size_t};
use rocr_uapi::Request;
use rocr_uapi::kfd::KFD;
use rocr_uapi::udmabuf::Create;
use std::ffi::CStr;

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    if matches!((request >> 8) as u8, KFD | b'd')
        && let Some(node) = OpenNode::of(fd)
        && let Some(process) = inside(Process::current)
    {
        // SAFETY: the caller passes an argument of the size that the request number states.
        let result = inside(|| unsafe { process.ioctl(node, request as u32, argument.cast()) });
        return result.unwrap_or_else(fail);
    }
    if request as u32 == Create::NUMBER
        && inside(|| udmabuf::is_node(fd))
        && let Some(process) = inside(Process::current)
    {
        // SAFETY: as above.
        let request = unsafe { argument.cast::<Create>().as_ref() }.ok_or(libc::EFAULT);
        let created = failures::check(Call::Ioctl, Create::NAME.as_bytes()).and(request);
        return created
            .and_then(|request| inside(|| process.create_udmabuf(request)))
            .unwrap_or_else(fail);
    }
    // SAFETY: the caller keeps the real function's contract.
    unsafe {
        next!(ioctl: unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int)(fd, request, argument)
    }
}

fn fail(errno: c_int) -> c_int {
    set_errno(errno);
    -1
}

/// A dma-buf's pages are only part of the file that it is an open of.
fn file_offset(fd: c_int, request: host::MapRequest, offset: u64) -> Result<u64, c_int> {
    match (request.flags & libc::MAP_ANONYMOUS == 0)
        .then(|| Dmabuf::of(fd))
        .flatten()
    {
        None => Ok(offset),
        Some(dmabuf) if request.length <= dmabuf.size.saturating_sub(offset) => {
            Ok(dmabuf.position + offset)
        }
        Some(_) => Err(libc::EINVAL),
    }
}

/// Tells the driver, as an MMU notifier would, that the pages of a range are going away.
fn notify(address: *mut c_void, length: size_t, change: PageChange) {
    if let Some(process) = Process::existing().filter(|_| !INSIDE.get()) {
        let start = address as u64;
        inside(|| process.pages_changed(start..start.saturating_add(length as u64), change));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    length: size_t,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // The simulated host may have more memory than the real one will promise.
    let fits = |process: &Process| length as u64 <= process.settings.system_memory;
    let on_credit = flags & libc::MAP_ANONYMOUS != 0
        && length >= 1 << 30
        && Process::existing().is_some_and(fits);
    let request = host::MapRequest {
        address: address as u64,
        length: length as u64,
        protection,
        flags: flags | if on_credit { libc::MAP_NORESERVE } else { 0 },
    };
    let permitted = if INSIDE.get() {
        Ok(())
    } else {
        failures::check(Call::Mmap, b"")
    };
    let request = match permitted.and_then(|()| pages::align(request)) {
        Ok(request) => request,
        Err(errno) => {
            set_errno(errno);
            return MAP_FAILED;
        }
    };
    let length = request.length as size_t;
    if flags & libc::MAP_FIXED != 0 {
        notify(address, length, PageChange::Unmapped);
    }
    let node = (flags & libc::MAP_ANONYMOUS == 0)
        .then(|| OpenNode::of(fd))
        .flatten();
    let result = match node.and_then(|node| Some((node, inside(Process::current)?))) {
        // SAFETY: the caller answers for what a fixed mapping replaces.
        Some((node, process)) => inside(|| unsafe { process.mmap(node, request, offset as u64) }),
        // SAFETY: as above.
        None => file_offset(fd, request, offset as u64)
            .and_then(|offset| unsafe { request.map(fd, offset) }),
    };
    match result {
        Ok(mapped) => {
            if flags & libc::MAP_FIXED == 0 {
                notify(mapped as *mut c_void, length, PageChange::FoundUnmapped);
            }
            mapped as *mut c_void
        }
        Err(errno) => {
            set_errno(errno);
            MAP_FAILED
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: *mut c_void,
    length: size_t,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: the two have one contract on a 64-bit system.
    unsafe { mmap(address, length, protection, flags, fd, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut c_void, length: size_t) -> c_int {
    let Ok(length) = pages::whole(address as u64, length as u64) else {
        return fail(libc::EINVAL);
    };
    notify(address, length as size_t, PageChange::Unmapped);
    // SAFETY: the caller answers for the range. Allocators call this, so `dlsym` cannot be used.
    unsafe { libc::syscall(libc::SYS_munmap, address, length) as c_int }
}

/// C declares the last argument as optional, and only `MREMAP_FIXED` has it read.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(
    old: *mut c_void,
    old_length: size_t,
    length: size_t,
    flags: c_int,
    new: *mut c_void,
) -> *mut c_void {
    let is_fixed = flags & libc::MREMAP_FIXED != 0;
    if is_fixed {
        notify(old, old_length, PageChange::Unmapped);
        notify(new, length, PageChange::Unmapped);
    }
    let new = if is_fixed { new } else { std::ptr::null_mut() };
    // SAFETY: as for `munmap`.
    let mapped = unsafe { libc::syscall(libc::SYS_mremap, old, old_length, length, flags, new) };
    let mapped = mapped as *mut c_void;
    if !is_fixed && mapped != MAP_FAILED && mapped != old {
        notify(mapped, length, PageChange::FoundUnmapped);
    }
    mapped
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(address: *mut c_void, length: size_t, advice: c_int) -> c_int {
    if matches!(
        advice,
        libc::MADV_DONTNEED | libc::MADV_FREE | libc::MADV_REMOVE
    ) {
        notify(address, length, PageChange::Discarded);
    }
    // SAFETY: as for `munmap`.
    unsafe { libc::syscall(libc::SYS_madvise, address, length, advice) as c_int }
}

/// The number of KFD and DRM ioctls that this process has made.
#[unsafe(no_mangle)]
extern "C" fn kfdsim_ioctl_count() -> u64 {
    Process::existing()
        .and_then(|process| process.counter("ioctls"))
        .unwrap_or(0)
}

/// One of this process's counters by name, or -1 if there is no such counter.
#[unsafe(no_mangle)]
unsafe extern "C" fn kfdsim_counter(name: *const c_char) -> i64 {
    // SAFETY: the caller passes a C string or null.
    let name = unsafe { text(name) };
    inside(|| Process::current()?.counter(&name)).map_or(-1, |count| count as i64)
}

/// Writes a `mark` record to the trace, after those of the packets that are ready to run.
#[unsafe(no_mangle)]
unsafe extern "C" fn kfdsim_trace_mark(label: *const c_char) {
    // SAFETY: the caller passes a C string or null.
    let label = unsafe { text(label) };
    if let Some(process) = inside(Process::current) {
        inside(|| process.scheduler.settle());
        process
            .log
            .trace(|| format!("mark {}", label.escape_debug()));
    }
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(pointer) };
    text.to_string_lossy().into_owned()
}
