//! An APU's memory as the process's own pages, which its memory cgroup then accounts for.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::ioctl::DeviceFile;
use super::uapi::udmabuf::{CLOEXEC, Create};
use super::{Device, Driver, Error, Reservation, Result};

fn sealed_memfd(len: usize) -> std::io::Result<File> {
    let file = File::from(memfd_create(
        "rocr",
        MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
    )?);
    file.set_len(len as u64)?;
    fcntl(
        &file,
        FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW),
    )?;
    Ok(file)
}

impl Driver {
    /// Backs `range` with new pages near `device`, and returns them as a dma-buf.
    pub(super) fn back_with_udmabuf(
        &self,
        device: &Device,
        range: &mut Reservation,
    ) -> Result<OwnedFd> {
        let node = DeviceFile::open("/dev/udmabuf")?;
        let pages = sealed_memfd(range.len()).map_err(|source| Error::Call {
            call: "memfd_create",
            source,
        })?;
        // SAFETY: the file is new.
        unsafe { range.back_with_file(pages.as_raw_fd(), 0, true) }?;
        range.place(self.numa_node(self.nearest_cpu(self.node_of(device))));
        let mut request = Create {
            memfd: pages.as_raw_fd() as u32,
            flags: CLOEXEC,
            offset: 0,
            size: range.len() as u64,
        };
        // SAFETY: the request holds no address.
        let dmabuf = unsafe { node.call_in_place(&mut request) }?;
        // SAFETY: the kernel has just opened the descriptor for this call.
        Ok(unsafe { OwnedFd::from_raw_fd(dmabuf) })
    }
}
