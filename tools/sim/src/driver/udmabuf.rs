//! `/dev/udmabuf`, which makes a dma-buf of the pages of a sealed memfd.

use super::backing::{is_sealed, open_extent};
use super::{Outcome, Process, refuse, require};
use crate::host;
use libc::{EBADF, EINVAL, c_int};
use rocr_uapi::udmabuf::{CLOEXEC, Create};
use std::os::unix::fs::MetadataExt;

pub const NODE: &str = "dev/udmabuf";

pub fn is_node(fd: c_int) -> bool {
    let node = crate::host::root().and_then(|root| root.join(NODE).metadata().ok());
    node.zip(host::status(fd))
        .is_some_and(|(node, open)| (node.dev(), node.ino()) == (open.st_dev, open.st_ino))
}

fn create(request: &Create) -> Outcome<c_int> {
    let memfd = request.memfd as c_int;
    let status = host::status(memfd).ok_or(refuse(EBADF, "the memfd is not open"))?;
    require(
        is_sealed(memfd),
        EINVAL,
        "the memfd is not sealed against shrinking",
    )?;
    let end = request.offset.saturating_add(request.size);
    let whole_pages = request.size != 0 && (request.offset | end).is_multiple_of(host::page());
    require(
        whole_pages && end <= status.st_size as u64,
        EINVAL,
        "the range is not whole pages of the memfd",
    )?;
    let flags = if request.flags & CLOEXEC != 0 {
        libc::O_CLOEXEC
    } else {
        0
    };
    super::sharing::hand_out(open_extent(memfd, &(request.offset..end)), flags as u32)
}

impl Process {
    pub fn create_udmabuf(&self, request: &Create) -> Result<c_int, c_int> {
        self.log
            .trace(|| format!("udmabuf size={:#x}", request.size));
        create(request).map_err(|refusal| refusal.errno)
    }
}
