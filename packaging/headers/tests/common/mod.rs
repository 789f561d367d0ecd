//! Compiles and runs probe programs.

// Each test uses only some of these.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::Command;

use rocr_headers::model::{Family, Interface};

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
    rocr_headers::repository().join("include/hsa")
}

pub fn scratch_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Compiles `source` against `headers`, and returns what it prints. `name` ends in `.c` or `.cpp`.
pub fn run(name: &str, source: &str, headers: &Path) -> String {
    let (file, program) = (scratch_file(name), scratch_file(&format!("{name}.out")));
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
    let program = rocr_headers::probe::program(&Interface::of(family).unwrap(), true);
    let headers = rocr_headers::repository().join(family.headers);
    let in_c = run(&format!("layout-{}.cpp", family.marker), &program, &headers);
    for (label, value) in in_rust {
        let fact = format!("{label} {value}");
        assert!(
            in_c.lines().any(|line| line == fact),
            "C disagrees with Rust's `{fact}`"
        );
    }
}
