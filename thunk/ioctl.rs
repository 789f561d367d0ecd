//! Device files and the one function that makes ioctls on them.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use zerocopy::IntoBytes;

use super::error::Shortage;
use super::uapi::{Request, debug, dkms, drm, kfd};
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

/// A request whose values cannot make the kernel or a GPU touch memory that Rust owns.
///
/// # Safety
/// That must be so for every value of the type.
pub unsafe trait Harmless: Request {}

macro_rules! harmless {
    ($($request:ty),* $(,)?) => {$(
        // SAFETY: it holds no address that the kernel follows, and names no memory or queue to show or to free.
        unsafe impl Harmless for $request {}
    )*};
}

harmless!(
    debug::SmiEvents,
    dkms::IpcImport,
    drm::PrimeFdToHandle,
    kfd::AcquireVm,
    kfd::AllocQueueGws,
    kfd::AvailableMemory,
    kfd::DestroyEvent,
    kfd::GetClockCounters,
    kfd::GetVersion,
    kfd::ImportDmabuf,
    kfd::ResetEvent,
    kfd::RuntimeEnable,
    kfd::SetEvent,
    kfd::SetMemoryPolicy,
    kfd::SetXnackMode,
);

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

    /// Has the driver start the work that it holds for this file, as it does whenever a descriptor
    /// is closed. A process that has none to spare goes without.
    pub(super) fn flush(&self) {
        drop(self.0.try_clone());
    }

    /// Makes the ioctl that `argument` belongs to, and returns the kernel's reply.
    pub(super) fn call<R: Harmless>(&self, argument: R) -> Result<R> {
        // SAFETY: the request is harmless.
        unsafe { self.call_with_addresses(argument) }
    }

    /// As [`Self::call`], for any request.
    ///
    /// # Safety
    /// Each address in `argument` must be fit for all that the kernel or a GPU will do with it, and
    /// each object that it names must be the caller's.
    pub(super) unsafe fn call_with_addresses<R: Request>(&self, mut argument: R) -> Result<R> {
        // SAFETY: the caller's promise.
        unsafe { self.call_in_place(&mut argument) }?;
        Ok(argument)
    }

    /// Leaves the reply in `argument`, even that of a failed call, and gives the ioctl's own result.
    ///
    /// # Safety
    /// As for [`Self::call_with_addresses`].
    pub(super) unsafe fn call_in_place<R: Request>(&self, argument: &mut R) -> Result<i32> {
        // SAFETY: the caller's promise.
        unsafe { self.call_bytes(R::NAME, R::NUMBER, IntoBytes::as_mut_bytes(argument)) }
    }

    /// # Safety
    /// As for [`Self::call_with_addresses`].
    pub(super) unsafe fn call_bytes(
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
            // which is its length. The caller answers for what the argument points to.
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
