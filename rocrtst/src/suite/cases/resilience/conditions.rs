//! Setting conditions up, and counting what a process holds.

use std::ffi::CStr;
use std::io::{Read, Write};
use std::path::PathBuf;

pub use super::super::support::*;
pub use crate::case::exit;

/// Chooses between a quick run and the long one that `ROCRTST_LONG=1` asks for.
pub fn quick_or_long<T>(quick: T, long: T) -> T {
    if std::env::var_os("ROCRTST_LONG").is_some_and(|value| value != "0") {
        long
    } else {
        quick
    }
}

pub unsafe fn reset_gpu() {
    assert_eq!(simulator::<u32, c_int>(c"kfdsim_reset_gpu").unwrap()(0), 0);
}

pub fn machine_file(path: &str) -> PathBuf {
    let path = PathBuf::from(std::env::var_os("KFDSIM_ROOT").unwrap()).join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

/// Changes a property of a topology node, before the runtime reads it.
pub fn edit_node(node: usize, name: &str, change: impl Fn(u64) -> u64) {
    let path = machine_file(&format!(
        "sys/devices/virtual/kfd/kfd/topology/nodes/{node}/properties"
    ));
    let edit = |line: &str| match line.split_once(' ') {
        Some((key, value)) if key == name => format!("{key} {}\n", change(value.parse().unwrap())),
        _ => format!("{line}\n"),
    };
    let text: String = std::fs::read_to_string(&path)
        .unwrap()
        .lines()
        .map(edit)
        .collect();
    std::fs::write(path, text).unwrap();
}

/// What must not grow when a program does the same again. What the driver does not count is 0.
pub fn holdings() -> [(&'static CStr, i64); 7] {
    let of_driver = |name| (name, known_counter(name).unwrap_or(0));
    [
        of_driver(c"objects"),
        of_driver(c"gem_handles"),
        of_driver(c"events"),
        of_driver(c"queues"),
        of_driver(c"vram_bytes"),
        (c"descriptors", open_files() as i64),
        (c"threads", process_status("Threads") as i64),
    ]
}

/// Gives threads the time to end, and caches to be emptied.
#[track_caller]
pub fn assert_holds_at_most(most: [(&'static CStr, i64); 7]) {
    let fits = || {
        holdings()
            .iter()
            .zip(most)
            .all(|(now, most)| now.1 <= most.1)
    };
    let fitted = (0..2000).any(|_| {
        fits() || {
            std::thread::sleep(std::time::Duration::from_millis(5));
            false
        }
    });
    assert!(fitted, "{:?} is more than {most:?}", holdings());
}

pub unsafe fn assert_succeeds(child: libc::pid_t) {
    let mut status = -1;
    libc::waitpid(child, &mut status, 0);
    assert_eq!(status, 0, "a child failed");
}

/// Runs `work` in a forked child, which must succeed within half a minute.
pub unsafe fn in_child<T: zerocopy::FromBytes + IntoBytes>(work: impl FnOnce() -> T) -> T {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let child = libc::fork();
    if child == 0 {
        libc::alarm(30);
        writer.write_all(work().as_mut_bytes()).unwrap();
        exit(0);
    }
    assert_succeeds(child);
    let mut result = T::new_zeroed();
    reader.read_exact(result.as_mut_bytes()).unwrap();
    result
}

/// What the process writes to standard error during `work`.
pub unsafe fn said_during(work: impl FnOnce()) -> String {
    use std::os::fd::AsRawFd;
    let (file, saved) = (tempfile::NamedTempFile::new().unwrap(), libc::dup(2));
    libc::dup2(file.as_raw_fd(), 2);
    // A failure in `work` must still be seen.
    let report = std::sync::Arc::new(std::panic::take_hook());
    let outer = report.clone();
    std::panic::set_hook(Box::new(move |panic| {
        libc::dup2(saved, 2);
        report(panic)
    }));
    work();
    std::panic::set_hook(Box::new(move |panic| outer(panic)));
    libc::dup2(saved, 2);
    libc::close(saved);
    std::fs::read_to_string(file.path()).unwrap()
}

#[track_caller]
pub fn assert_one_line(text: &str, parts: &[&str]) {
    let fits = text.lines().count() == 1 && parts.iter().all(|part| text.contains(part));
    assert!(fits, "expected one line with {parts:?}, and got {text:?}");
}

/// The file of the runtime under test.
pub fn runtime_path() -> PathBuf {
    library().path().into()
}

pub unsafe fn try_allocate(pool: hsa_amd_memory_pool_t, size: usize) -> Option<Buffer> {
    try_allocate_with(pool, size, 0)
}

pub unsafe fn try_allocate_with(
    pool: hsa_amd_memory_pool_t,
    size: usize,
    flags: u32,
) -> Option<Buffer> {
    let mut address = null_mut();
    let status = hsa_amd_memory_pool_allocate(pool, size, flags, &mut address);
    (status == HSA_STATUS_SUCCESS).then(|| Buffer::adopt(address, size))
}
