//! The trace file, and messages on standard error.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Log {
    trace: Option<File>,
    link: PathBuf,
    /// The number of calls to [`Log::report`].
    pub reports: AtomicU64,
}

impl Log {
    /// Tracing is on if `trace` exists.
    pub fn open(trace: &Path) -> Log {
        Log {
            trace: File::options().append(true).open(trace).ok(),
            link: trace.to_owned(),
            reports: AtomicU64::new(0),
        }
    }

    pub fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    /// Appends a record in one write, so that threads and processes do not mix their lines.
    pub fn trace(&self, record: impl FnOnce() -> String) {
        if let Some(mut file) = self.trace.as_ref() {
            let line = format!("{} {}\n", std::process::id(), record());
            // The program carries on. Removing the link tells the launcher, and needs no room on a disk.
            if let Err(error) = file.write_all(line.as_bytes())
                && std::fs::remove_file(&self.link).is_ok()
            {
                say(&format!("cannot write the trace: {error}"));
            }
        }
    }

    /// Tells the user of something that would harm a real GPU, or that is not simulated.
    pub fn report(&self, message: &str) {
        self.reports.fetch_add(1, Relaxed);
        self.trace(|| format!("report {message}"));
        say(message);
    }
}

/// Avoids the lock of `std::io::stderr`, which a forked child could inherit held.
pub fn say(message: &str) {
    let line = format!("kfdsim: {message}\n");
    // SAFETY: the pointer and length describe `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
