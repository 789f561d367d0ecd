//! `libkfdsim.so`: a KFD driver and AMD GPUs, simulated inside the process that it is preloaded into.
//!
//! `interpose` catches the process's calls to the C library, `driver` answers them as Linux would,
//! and `device` runs what the process puts in its queues.

mod device;
mod driver;
mod host;
mod interpose;
mod log;
mod machine;
mod rule;
#[path = "../../../thunk/uapi/mod.rs"]
mod uapi;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The launcher's folder, or `None` if the library was loaded without the launcher.
fn root() -> Option<&'static Path> {
    static ROOT: OnceLock<Option<PathBuf>> = OnceLock::new();
    ROOT.get_or_init(|| std::env::var_os(machine::ROOT_VARIABLE).map(PathBuf::from))
        .as_deref()
}
