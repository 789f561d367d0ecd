//! Descriptors that stand for `/dev/kfd` and the render nodes.
//!
//! Each `open` makes an empty memfd. Its modification time says which node it is and which process
//! opened it, and its inode tells one `open` from another, so `dup`, `close` and `fork` need no hooks.

use kfdsim_machine::{DEVICE_MARK, DEVICE_NUMBERS};
use rocr_uapi::drm;
use std::ffi::c_int;

/// The kernel gives `/dev/kfd` a major number from the dynamic range.
const KFD_MAJOR: u32 = 235;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Kfd,
    Render { minor: u32 },
}

#[derive(Clone, Copy)]
pub struct OpenNode {
    pub node: Node,
    /// Equal for descriptors that come from the same `open`.
    pub identity: u64,
    pub opener: u32,
}

impl Node {
    /// Recognises a device node by its size and modification time.
    pub fn marked(size: i64, modified: i64) -> Option<Node> {
        match modified.checked_sub(DEVICE_MARK)? {
            _ if size != 0 => None,
            0 => Some(Node::Kfd),
            minor @ 128..DEVICE_NUMBERS => Some(Node::Render {
                minor: minor as u32,
            }),
            _ => None,
        }
    }

    /// The major and minor numbers.
    pub fn numbers(self) -> (u32, u32) {
        match self {
            Node::Kfd => (KFD_MAJOR, 0),
            Node::Render { minor } => (drm::MAJOR, minor),
        }
    }
}

impl OpenNode {
    pub fn of(fd: c_int) -> Option<OpenNode> {
        let status = crate::host::status(fd)?;
        let node = Node::marked(status.st_size, status.st_mtime)?;
        Some(OpenNode {
            node,
            identity: status.st_ino,
            opener: status.st_mtime_nsec as u32,
        })
    }
}

/// If `fd` is the launcher's placeholder for a node, makes it a newly opened node.
pub fn adopt(fd: c_int) {
    let Some(open) = OpenNode::of(fd) else { return };
    super::power::wake(open.node.numbers().1);
    let mark = libc::timespec {
        tv_sec: DEVICE_MARK + i64::from(open.node.numbers().1),
        tv_nsec: std::process::id().into(),
    };
    // SAFETY: `fd` was opened just now and the caller has not yet seen it; `fresh` is ours.
    unsafe {
        let fresh = libc::memfd_create(c"kfdsim-node".as_ptr(), libc::MFD_CLOEXEC);
        if fresh >= 0 {
            libc::futimens(fresh, [mark; 2].as_ptr());
            let close_on_exec = libc::fcntl(fd, libc::F_GETFD) & libc::FD_CLOEXEC != 0;
            libc::dup3(fresh, fd, if close_on_exec { libc::O_CLOEXEC } else { 0 });
            libc::close(fresh);
        }
    }
}
