//! Messages on standard error. A healthy run prints none.

use std::io::Write;

use log::LevelFilter;

/// Starts logging warnings and errors, unless the process already logs.
pub fn start() {
    let installed = env_logger::Builder::new()
        .filter_level(LevelFilter::Trace)
        .format(|output, record| writeln!(output, "rocr: {}", record.args()))
        .try_init();
    if installed.is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

/// Takes a level on the syslog scale that `HSAKMT_DEBUG_LEVEL` uses.
pub fn set_level(level: u32) {
    log::set_max_level(match level {
        3 => LevelFilter::Error,
        6 => LevelFilter::Info,
        7 => LevelFilter::Debug,
        _ => LevelFilter::Warn,
    });
}

/// A number of bytes, as people read it.
pub struct Size(pub u64);

impl std::fmt::Display for Size {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let unit = ["bytes", "KiB", "MiB", "GiB", "TiB"][power as usize];
        let number = self.0 as f64 / (1u64 << (10 * power)) as f64;
        write!(out, "{} {unit}", (number * 100.0).round() / 100.0)
    }
}

/// Prints a line that tools match exactly, so it has no prefix.
pub fn print_verbatim(line: std::fmt::Arguments) {
    // There is nowhere to report a failure to.
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Makes other threads' forks wait for `work`, since each takes the lock of standard error.
/// The C library leaves the lock of `dl_iterate_phdr` held in a child that is forked during it.
pub fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    let _held = std::io::stderr().lock();
    work()
}
