//! Device files and the one function that makes ioctls on them.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use zerocopy::IntoBytes;

use super::error::Shortage;
use super::uapi::{Request, drm, kfd};
use super::{Error, Result};

/// Calls that release something or wake someone. Their callers can only leak or hang if they fail.
const INDISPENSABLE: [u32; 9] = [
    kfd::UnmapMemory::NUMBER,
    kfd::FreeMemory::NUMBER,
    kfd::DestroyQueue::NUMBER,
    kfd::UpdateQueue::NUMBER,
    kfd::DestroyEvent::NUMBER,
    kfd::SetEvent::NUMBER,
    kfd::RuntimeEnable::NUMBER,
    drm::GemVa::NUMBER,
    drm::GemClose::NUMBER,
];

pub struct DeviceFile(File);

impl DeviceFile {
    pub fn open(path: &str) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path);
        file.map(Self).map_err(|source| Error::Open {
            remedy: remedy(path, &source),
            path: path.to_owned(),
            source,
        })
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Makes the ioctl that `argument` belongs to, and returns the kernel's reply.
    ///
    /// Addresses inside `argument` must stay valid for the call. Only the thunk can call this.
    pub(super) fn call<R: Request>(&self, mut argument: R) -> Result<R> {
        self.call_in_place(&mut argument)?;
        Ok(argument)
    }

    /// As [`Self::call`], for callers that need the reply of a failed call.
    pub(super) fn call_in_place<R: Request>(&self, argument: &mut R) -> Result<()> {
        self.call_bytes(R::NAME, R::NUMBER, IntoBytes::as_mut_bytes(argument))
            .map(drop)
    }

    pub(super) fn call_bytes(
        &self,
        name: &'static str,
        number: u32,
        argument: &mut [u8],
    ) -> Result<i32> {
        assert_eq!((number >> 16 & 0x3fff) as usize, argument.len());
        log::debug!("ioctl {name}");
        let mut shortage = Shortage::default();
        loop {
            // SAFETY: the kernel touches as many bytes of the argument as the request number states,
            // which is its length. Each caller in the thunk keeps what the argument points to alive.
            let result =
                unsafe { libc::ioctl(self.descriptor(), number as _, argument.as_mut_ptr()) };
            if result >= 0 {
                return Ok(result);
            }
            let error = Error::last(name);
            let try_again = matches!(error.errno(), Some(libc::EINTR | libc::EAGAIN))
                || (INDISPENSABLE.contains(&number) && shortage.may_pass(&error));
            if !try_again {
                return Err(error);
            }
        }
    }
}

fn remedy(path: &str, error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOENT) => format!(
            "; is there an AMD GPU with the amdgpu driver loaded? A container needs --device {path}"
        ),
        Some(libc::EACCES) => match std::fs::metadata(path) {
            Ok(file) => join_group(file.gid()),
            Err(_) => "; join the group that owns it, usually render, and log in again".to_owned(),
        },
        Some(libc::EMFILE) => "; raise the limit on open files, ulimit -n".to_owned(),
        Some(libc::EPERM) => {
            format!("; a device cgroup denies it. A container needs --device {path}")
        }
        _ => "; the kernel's log (dmesg) says why amdgpu refused, as it does when it supports none of the GPUs".to_owned(),
    }
}

fn join_group(id: u32) -> String {
    let group = nix::unistd::Group::from_gid(id.into()).ok().flatten();
    let name = group.map_or(id.to_string(), |group| group.name);
    format!(
        "; join group {id}, which owns it (sudo usermod -aG {name} $USER), and log in again. A container needs --group-add {id}"
    )
}
