//! Functions that take a path or report a file's status.
//!
//! `open` and `openat` are variadic in C. Their mode is declared here as a fixed argument, which the
//! calling conventions of x86-64 and AArch64 Linux pass in the same register.

use super::{next, set_errno};
use crate::driver::node::{self, Node};
use crate::driver::{Dmabuf, STORE_BYTES, failures};
use crate::host::{INSIDE, inside};
use kfdsim_machine::NUMA_NODES;
use kfdsim_machine::rule::Call;
use libc::{DIR, FILE, c_char, c_int, c_uint, c_void, size_t, ssize_t};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

/// The files and folders that the simulated machine replaces. One that ends in `:` is a name's prefix.
const REPLACED: [&str; 9] = [
    "/dev/kfd",
    "/dev/udmabuf",
    "/dev/dri",
    "/sys/devices/virtual/kfd",
    "/sys/bus/pci/devices",
    "/sys/class/kfd",
    "/sys/class/drm",
    "/sys/dev/char/226:",
    "/sys/module/amdgpu",
];

/// Those that it replaces only if its folder has them.
const OPTIONAL: [&str; 3] = [NUMA_NODES, "sys/devices/system/cpu", "proc/cpuinfo"];

/// Whether a rule makes the opening of `path` fail, in which case `errno` has been set.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn is_refused(path: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let refusal = || failures::check(Call::Open, unsafe { CStr::from_ptr(path) }.to_bytes());
    !path.is_null() && !INSIDE.get() && refusal().map_err(set_errno).is_err()
}

/// The stand-in for `path`, if it has one.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn stand_in(path: *const c_char) -> Option<CString> {
    // SAFETY: the caller's promise.
    let path = (!path.is_null())
        .then(|| unsafe { CStr::from_ptr(path) })?
        .to_bytes();
    if path == b"/proc/self/maps" && !INSIDE.get() {
        let copy = inside(|| crate::driver::Process::existing()?.disguised_maps())?;
        return CString::new(copy.as_os_str().as_bytes()).ok();
    }
    let replaces = |prefix: &&str| {
        path.strip_prefix(prefix.as_bytes())
            .is_some_and(|rest| prefix.ends_with(':') || matches!(rest, [] | [b'/', ..]))
    };
    let is_provided = |prefix: &&str| {
        path.strip_prefix(b"/")
            .is_some_and(|path| path.starts_with(prefix.as_bytes()))
            && crate::host::root().is_some_and(|root| root.join(prefix).exists())
    };
    let replaced = REPLACED.iter().any(replaces) || OPTIONAL.iter().any(is_provided);
    replaced.then_some(())?;
    CString::new([crate::host::root()?.as_os_str().as_bytes(), path].concat()).ok()
}

/// Defines functions that swap `path` for its stand-in and call the real one.
/// A `then` clause sees the result, and whether the path was swapped. Those with a `fails` clause
/// open files, and return that value when a rule refuses them.
macro_rules! redirect {
    ($([$($name:ident),+] $arguments:tt -> $result:ty, $path:ident $(, fails $failure:expr)? $(, then $after:expr)?;)*) => {
        $(redirect!(@each [$($name)+] $arguments $result, $path, ($($failure)?; $($after)?));)*
    };
    (@each [$($name:ident)+] $arguments:tt $result:ty, $path:ident, $after:tt) => {
        $(redirect!(@one $name $arguments $result, $path, $after);)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $path:ident, ($($failure:expr)?; $($after:expr)?)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the real function's contract, and the stand-in outlives the call.
            unsafe {
                $(if is_refused($path) {
                    return $failure;
                })?
                let swapped = stand_in($path);
                let $path = swapped.as_deref().map_or($path, CStr::as_ptr);
                let result = next!($name: unsafe extern "C" fn($($type),*) -> $result)($($argument),*);
                $(($after)(result, swapped.is_some());)?
                result
            }
        }
    };
}

type Path = *const c_char;
type Status = *mut libc::stat;

redirect! {
    [open, open64] (path: Path, flags: c_int, mode: c_uint) -> c_int, path, fails -1, then opened;
    [__open_2, __open64_2] (path: Path, flags: c_int) -> c_int, path, fails -1, then opened;
    [openat, openat64] (folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, path, fails -1,
        then |fd, swapped| opened(fd, swapped || folder != libc::AT_FDCWD);
    [__openat_2, __openat64_2] (folder: c_int, path: Path, flags: c_int) -> c_int, path, fails -1,
        then |fd, swapped| opened(fd, swapped || folder != libc::AT_FDCWD);
    [fopen, fopen64] (path: Path, mode: Path) -> *mut FILE, path, fails null_mut(),
        then |file: *mut FILE, swapped| if !file.is_null() { opened(libc::fileno(file), swapped) };
    [opendir] (path: Path) -> *mut DIR, path, fails null_mut();
    [scandir, scandir64] (path: Path, list: *mut c_void, keep: *mut c_void, order: *mut c_void) -> c_int, path;
    [chdir] (path: Path) -> c_int, path;
    [access, eaccess, euidaccess] (path: Path, mode: c_int) -> c_int, path;
    [faccessat] (folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int, path;
    [readlink] (path: Path, buffer: *mut c_char, size: size_t) -> ssize_t, path;
    [readlinkat] (folder: c_int, path: Path, buffer: *mut c_char, size: size_t) -> ssize_t, path;
    [canonicalize_file_name] (path: Path) -> *mut c_char, path;
    [__realpath_chk] (path: Path, buffer: *mut c_char, size: size_t) -> *mut c_char, path;
    [getxattr, lgetxattr] (path: Path, name: Path, value: *mut c_void, size: size_t) -> ssize_t, path;
    [listxattr, llistxattr] (path: Path, list: *mut c_char, size: size_t) -> ssize_t, path;
    [stat, stat64, lstat, lstat64] (path: Path, status: Status) -> c_int, path,
        then |result, _| disguise(result, status);
    [__xstat, __xstat64, __lxstat, __lxstat64] (version: c_int, path: Path, status: Status) -> c_int, path,
        then |result, _| disguise(result, status);
    [fstatat, fstatat64] (folder: c_int, path: Path, status: Status, flags: c_int) -> c_int, path,
        then |result, _| disguise(result, status);
    [__fxstatat, __fxstatat64] (version: c_int, folder: c_int, path: Path, status: Status, flags: c_int) -> c_int, path,
        then |result, _| disguise(result, status);
    [statx] (folder: c_int, path: Path, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int, path,
        then |result, _| disguise_extended(result, status);
}

/// An old glibc's `dlsym` gives the first version of `realpath`, which cannot allocate its result.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: Path, buffer: *mut c_char) -> *mut c_char {
    // SAFETY: the caller keeps the real function's contract, by which a buffer has `PATH_MAX` bytes.
    unsafe {
        match buffer.is_null() {
            true => canonicalize_file_name(path),
            false => __realpath_chk(path, buffer, libc::PATH_MAX as size_t),
        }
    }
}

macro_rules! descriptor_status {
    ($($name:ident($($argument:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: c_int,)* status: Status) -> c_int {
            type Real = unsafe extern "C" fn($($argument: c_int,)* Status) -> c_int;
            // SAFETY: the caller keeps the real function's contract.
            unsafe {
                let result = next!($name: Real)($($argument,)* status);
                disguise(result, status);
                if result == 0 {
                    let fd = [$($argument),*].last().copied().unwrap_or(-1);
                    (*status).st_size = apparent_size(fd, (*status).st_size);
                }
                result
            }
        }
    )*};
}

/// A dma-buf has the size of its pages, not that of the file that holds them.
fn apparent_size(fd: c_int, size: i64) -> i64 {
    (size == STORE_BYTES)
        .then(|| Dmabuf::of(fd))
        .flatten()
        .map_or(size, |dmabuf| dmabuf.size as i64)
}

#[unsafe(no_mangle)]
extern "C" fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64 {
    // SAFETY: the real function has this type, and takes no pointer.
    let position =
        unsafe { next!(lseek: extern "C" fn(c_int, i64, c_int) -> i64)(fd, offset, whence) };
    apparent_size(fd, position)
}

#[unsafe(no_mangle)]
extern "C" fn lseek64(fd: c_int, offset: i64, whence: c_int) -> i64 {
    lseek(fd, offset, whence)
}

descriptor_status! {
    fstat(fd);
    fstat64(fd);
    __fxstat(version, fd);
    __fxstat64(version, fd);
}

fn opened(fd: c_int, may_be_node: bool) {
    if fd >= 0 && may_be_node {
        node::adopt(fd);
    }
}

const NODE_MODE: u32 = libc::S_IFCHR | 0o666;

/// Makes a stand-in for a device node look like a character device.
///
/// # Safety
/// If `result` is 0, `status` has just been filled in.
unsafe fn disguise(result: c_int, status: Status) {
    // SAFETY: the caller's promise.
    let Some(status) = (result == 0).then(|| unsafe { &mut *status }) else {
        return;
    };
    if let Some((major, minor)) = Node::marked(status.st_size, status.st_mtime).map(Node::numbers) {
        (status.st_mode, status.st_rdev) = (NODE_MODE, libc::makedev(major, minor));
    }
}

/// # Safety
/// As for [`disguise`].
unsafe fn disguise_extended(result: c_int, status: *mut libc::statx) {
    // SAFETY: the caller's promise.
    let Some(status) = (result == 0).then(|| unsafe { &mut *status }) else {
        return;
    };
    if let Some(node) = Node::marked(status.stx_size as i64, status.stx_mtime.tv_sec) {
        status.stx_mode = NODE_MODE as u16;
        (status.stx_rdev_major, status.stx_rdev_minor) = node.numbers();
    }
}
