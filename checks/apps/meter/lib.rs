//! Measures the CPU time that a program spends in its HSA runtime, ours or AMD's. It goes first in
//! `LD_PRELOAD`, and at exit appends a line of JSON to the file that `ROCR_METER_OUTPUT` names.

mod calls;
mod evictions;
mod ledger;
mod system;

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = report;

extern "C" fn report() {
    let (accounts, Some(path)) = (ledger::close(), std::env::var_os("ROCR_METER_OUTPUT")) else {
        return;
    };
    if accounts.is_empty() {
        return;
    }
    let line = serde_json::json!({
        "runtime": calls::runtime_path(),
        "accounts": accounts,
        "mappings": system::GPU_MAPPINGS.load(Relaxed),
        "evictions": evictions::COUNT.load(Relaxed),
    });
    let file = std::fs::File::options()
        .append(true)
        .create(true)
        .open(path);
    // One write, since several processes share the file.
    if let Err(error) = file.and_then(|mut it| it.write_all(format!("{line}\n").as_bytes())) {
        eprintln!("the meter cannot write its report: {error}");
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(1) };
    }
}
