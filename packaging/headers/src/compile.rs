//! Compiles and runs probe programs, for tests. A failure is a panic.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::model::{Family, Interface};

/// The output of a command that must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn our_headers() -> PathBuf {
    crate::repository().join("include/hsa")
}

/// Compiles `source` against `headers`, and returns what it prints. `name` ends in `.c` or `.cpp`.
pub fn run(name: &str, source: &str, headers: &Path) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (file, program) = (folder.path().join(name), folder.path().join("program"));
    std::fs::write(&file, source).unwrap();
    let compiler = if name.ends_with(".cpp") { "c++" } else { "cc" };
    output(
        Command::new(compiler)
            .arg("-I")
            .arg(headers)
            .arg(&file)
            .arg("-o")
            .arg(&program),
    );
    output(&mut Command::new(program))
}

/// Checks that the checked-in headers give C the sizes and offsets that Rust has.
pub fn assert_c_agrees(family: &'static Family, in_rust: &[(&str, usize)]) {
    let program = crate::probe::program(&Interface::of(family).unwrap(), true);
    let headers = crate::repository().join(family.headers);
    let in_c = run("layout.cpp", &program, &headers);
    for (label, value) in in_rust {
        let fact = format!("{label} {value}");
        assert!(
            in_c.lines().any(|line| line == fact),
            "C disagrees with Rust's `{fact}`"
        );
    }
}
