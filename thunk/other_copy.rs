//! Finding the other GPU runtime in a process. The kernel serves only the first.

use std::collections::BTreeSet;
use std::path::Path;

use super::Error;

/// The files of HSA runtimes and thunks that are loaded, apart from this one.
fn other_copies() -> BTreeSet<String> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let here = other_copies as *const () as usize;
    let is_here = |line: &&str| {
        let mut ends = line
            .split(['-', ' '])
            .map(|end| usize::from_str_radix(end, 16).unwrap_or(0));
        (ends.next().unwrap_or(0)..ends.next().unwrap_or(0)).contains(&here)
    };
    let path = |line: &str| line.find('/').map(|at| line[at..].to_owned());
    let own = maps.lines().find(is_here).and_then(path);
    // The libhsakmt beside this library is a shim into it.
    let folder = own.as_deref().and_then(|own| Path::new(own).parent());
    let is_runtime = |path: &String| {
        path.contains("/libhsa-runtime64")
            || (path.contains("/libhsakmt") && Path::new(path).parent() != folder)
    };
    maps.lines()
        .filter_map(path)
        .filter(|path| is_runtime(path) && Some(path) != own.as_ref())
        .collect()
}

impl Error {
    /// Explains `EBUSY` from a call that the kernel takes once for each process.
    pub(super) fn blaming_another_runtime(self) -> Self {
        if self.errno() != Some(libc::EBUSY) {
            return self;
        }
        let others = Vec::from_iter(other_copies());
        let other = if others.is_empty() {
            "other code that uses /dev/kfd".to_owned()
        } else {
            others.join(" or ")
        };
        Self::Taken(format!(
            "{self}; {other} already drives the GPUs in this process. Load one runtime only: `rocr run` sees to that"
        ))
    }
}
