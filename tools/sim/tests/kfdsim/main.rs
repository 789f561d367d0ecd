//! Tests of the launcher, and of the simulated driver and device as a program sees them.

/// Declares tests that run under `kfdsim` with the given options, and must make it report the given texts.
macro_rules! simulated {
    ($(fn $name:ident($options:literal $(, reports $report:literal)*) $body:block)*) => {$(
        #[test]
        fn $name() {
            if std::env::var_os("KFDSIM_ROOT").is_some() {
                return $body;
            }
            crate::rerun_simulated(concat!(module_path!(), "::", stringify!($name)), $options, &[$($report),*]);
        }
    )*};
}

mod client;
mod events;
mod launcher;
mod memory;
mod packets;
mod process;
mod queues;
mod sharing;

use std::process::Command;

const KFDSIM: &str = env!("CARGO_BIN_EXE_kfdsim");

fn rerun_simulated(path: &str, options: &str, reports: &[&str]) {
    let test = path.split_once("::").unwrap().1;
    let mut command = Command::new("timeout");
    command
        .args(["120", KFDSIM])
        .args(options.split(' '))
        .arg("--")
        .arg(std::env::current_exe().unwrap());
    let finished = command
        .args(["--exact", test, "--nocapture"])
        .output()
        .unwrap();
    let [output, errors] =
        [&finished.stdout, &finished.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        finished.status.success() && output.contains(" 1 passed"),
        "{}\n{output}{errors}",
        finished.status
    );
    let reported: Vec<_> = errors
        .lines()
        .filter(|line| line.starts_with("kfdsim: "))
        .collect();
    let as_expected = reported.len() == reports.len()
        && reported
            .iter()
            .zip(reports)
            .all(|(line, text)| line.contains(text));
    assert!(as_expected, "expected {reports:#?}, got {reported:#?}");
}
