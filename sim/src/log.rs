//! The trace file, and messages on standard error.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Log {
    trace: Option<File>,
    /// The number of calls to [`Log::report`].
    pub reports: AtomicU64,
}

impl Log {
    /// Tracing is on if `trace` exists.
    pub fn open(trace: &Path) -> Log {
        Log {
            trace: File::options().append(true).open(trace).ok(),
            reports: AtomicU64::new(0),
        }
    }

    pub fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    /// Appends a record in one write, so that threads and processes do not mix their lines.
    pub fn trace(&self, record: impl FnOnce() -> String) {
        if let Some(mut file) = self.trace.as_ref() {
            // A full disk must not change how the traced program behaves.
            let _ = file.write_all(format!("{} {}\n", std::process::id(), record()).as_bytes());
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
