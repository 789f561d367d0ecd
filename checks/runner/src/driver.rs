//! What KFD says of itself and its GPUs, asked without any library.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

pub fn open(path: &str) -> Result<File> {
    let file = File::options().read(true).write(true).open(path);
    file.with_context(|| format!("cannot open {path}"))
}

/// The major and minor version of its interface.
pub fn version() -> Result<[u32; 2]> {
    const GET_VERSION: u32 = 0x8008_4b01;
    let (driver, mut version) = (open("/dev/kfd")?, [0u32; 2]);
    // SAFETY: the request writes two words.
    let result = unsafe { libc::ioctl(driver.as_raw_fd(), GET_VERSION as _, version.as_mut_ptr()) };
    ensure!(result == 0, "/dev/kfd does not give its version");
    Ok(version)
}

/// The folders of the topology's nodes, apart from those that a container hides.
pub fn node_folders() -> Vec<PathBuf> {
    let all =
        (0..fs::read_dir(NODES).map_or(0, Iterator::count)).map(|node| format!("{NODES}/{node}"));
    let is_readable = |node: &PathBuf| fs::read(node.join("properties")).is_ok();
    all.map(PathBuf::from).filter(is_readable).collect()
}

pub fn is_gpu(node: &Path) -> bool {
    property(node, "simd_count") > 0
}

pub fn gpu_folders() -> Vec<PathBuf> {
    node_folders().into_iter().filter(|it| is_gpu(it)).collect()
}

/// A number in a folder's `properties`, or 0.
pub fn property(folder: &Path, name: &str) -> u64 {
    let text = fs::read_to_string(folder.join("properties")).unwrap_or_default();
    let value = |line: &str| {
        line.strip_prefix(name)?
            .strip_prefix(' ')?
            .trim()
            .parse()
            .ok()
    };
    text.lines().find_map(value).unwrap_or(0)
}

pub fn open_render_node(gpu: &Path) -> Result<File> {
    open(&format!(
        "/dev/dri/renderD{}",
        property(gpu, "drm_render_minor")
    ))
}
