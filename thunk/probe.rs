//! Trying each device file on its own, to tell which one is at fault.

use super::ioctl::DeviceFile;
use super::uapi::kfd;
use super::{GpuSet, Node, Result};

pub fn driver_version() -> Result<(u32, u32)> {
    let version = DeviceFile::open("/dev/kfd")?.call(kfd::GetVersion::default())?;
    Ok((version.major_version, version.minor_version))
}

pub fn render_nodes() -> Vec<(u32, Result<String>)> {
    let nodes = (0..5 * GpuSet::CAPACITY as u32).map(|id| (id, Node::read(id, id)));
    let present = nodes.take_while(|(_, node)| {
        !node
            .as_ref()
            .is_err_and(|error| error.errno() == Some(libc::ENOENT))
    });
    let open = |node: Node| DeviceFile::open(&node.render_path()).map(|_| node.render_path());
    present
        .filter(|(_, node)| !node.as_ref().is_ok_and(|node| !node.is_gpu()))
        .map(|(id, node)| (id, node.and_then(open)))
        .collect()
}
