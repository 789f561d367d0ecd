//! Builds test programs with clang.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use kfdsim_wave::Target;

/// A file that is removed when dropped.
pub struct Temporary(pub PathBuf);

impl Temporary {
    pub fn new(extension: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!(
            "wave-{}-{}.{extension}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

fn clang(source: &Path, flags: &str) -> Temporary {
    let built = Temporary::new("so");
    let mut command = Command::new("clang-22");
    command
        .args(flags.split_whitespace())
        .arg(source)
        .arg("-o")
        .arg(&built.0);
    let output = command.output().expect("clang-22 is installed");
    assert!(
        output.status.success(),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    built
}

const C_FLAGS: &str = "-std=gnu23 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv -Werror -ferror-limit=3";

pub fn for_gpu(source: &Path, target: Target, flags: &str) -> Vec<u8> {
    let c_flags = if source.extension().is_some_and(|extension| extension == "c") {
        C_FLAGS
    } else {
        ""
    };
    let flags = format!(
        "--target=amdgcn-amd-amdhsa -mcpu={} -nogpulib {c_flags} {flags}",
        target.name()
    );
    std::fs::read(&clang(source, &flags).0).expect("clang wrote its output")
}

pub fn for_host(source: &Path, flags: &str) -> Temporary {
    clang(
        source,
        &format!("{C_FLAGS} -O1 -fexcess-precision=16 -shared -fPIC -lm {flags}"),
    )
}
