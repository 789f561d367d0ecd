//! What the driver says of this process, asked without the runtime.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;

use rocr_runner::driver;
use rocr_uapi::Request;
use rocr_uapi::debug::SmiEvents;

use super::support::*;

/// Any address in `request` must be good for what the driver does with it.
#[track_caller]
pub unsafe fn ioctl<T: Request>(device: &File, mut request: T) -> T {
    while libc::ioctl(device.as_raw_fd(), T::NUMBER as _, &raw mut request) != 0 {
        let error = std::io::Error::last_os_error();
        assert_eq!(error.raw_os_error(), Some(libc::EINTR), "{}", T::NAME);
    }
    request
}

/// The minor version of KFD's interface.
pub fn interface_version() -> u32 {
    driver::version().unwrap()[1]
}

/// `gpu`'s folder in the topology.
pub fn node_folder(gpu: hsa_agent_t) -> PathBuf {
    let id = gpu.info::<u32>(HSA_AMD_AGENT_INFO_DRIVER_UID).to_string();
    let has_id = |node: &PathBuf| fs::read_to_string(node.join("gpu_id")).unwrap().trim() == id;
    driver::gpu_folders().into_iter().find(has_id).unwrap()
}

/// Linux has two of kfdsim's counters, under the id that the first PID namespace gives the process.
fn linux_counter(name: &CStr) -> Option<i64> {
    let entries = |folder| {
        let path = format!("/sys/class/kfd/kfd/proc/{}/{folder}", std::process::id());
        Some(fs::read_dir(path).ok()?.flatten())
    };
    match name.to_bytes() {
        b"queues" => Some(entries("queues")?.count() as i64),
        b"vram_bytes" => entries("")?
            .filter(|file| file.file_name().as_encoded_bytes().starts_with(b"vram_"))
            .map(|file| {
                fs::read_to_string(file.path())
                    .ok()?
                    .trim()
                    .parse::<i64>()
                    .ok()
            })
            .sum(),
        _ => None,
    }
}

/// One of kfdsim's counters, if this machine's driver has it.
pub fn known_counter(name: &CStr) -> Option<i64> {
    // SAFETY: the function takes a C string.
    let imitated = unsafe { simulator(c"kfdsim_counter").map(|counter| counter(name.as_ptr())) };
    imitated.or_else(|| linux_counter(name))
}

pub fn counter(name: &CStr) -> i64 {
    known_counter(name).unwrap_or_else(|| skip(&format!("needs a driver that counts {name:?}")))
}

/// Collects the SMI events of one kind that a GPU has for this process.
pub struct Watcher {
    stream: File,
    text: Vec<u8>,
}

impl Watcher {
    pub unsafe fn new(gpu: hsa_agent_t, event: u32) -> Self {
        if interface_version() < 11 {
            skip("needs a kernel that announces evictions and migrations");
        }
        let gpu_id = gpu.info(HSA_AMD_AGENT_INFO_DRIVER_UID);
        let reply = ioctl(
            &driver::open("/dev/kfd").unwrap(),
            SmiEvents { gpu_id, anon_fd: 0 },
        );
        let mut stream = File::from_raw_fd(reply.anon_fd as c_int);
        stream.write_all((1u64 << (event - 1)).as_bytes()).unwrap();
        let text = Vec::new();
        Self { stream, text }
    }

    /// How many so far had this cause. The kernel drops events while a few dozen are unread.
    pub fn count(&mut self, cause: Option<u32>) -> usize {
        // It ends in EAGAIN.
        let _ = self.stream.read_to_end(&mut self.text);
        let ending = cause.map(|it| format!(" {it}")).unwrap_or_default();
        let text = String::from_utf8_lossy(&self.text);
        text.lines().filter(|it| it.ends_with(&ending)).count()
    }
}
