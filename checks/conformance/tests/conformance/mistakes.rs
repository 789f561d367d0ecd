//! `kfdsim --check` names each mistake of `mistakes.hip`, and says nothing of its correct twin.

use std::fs;
use std::process::ExitStatus;

use serde_json::Value;

use crate::bench::{Machine, Runtime, programs};
use crate::one_gfx942::MACHINE as PLAIN;

const SOURCE: &str = include_str!("../../hip/mistakes.hip");

/// A mistake, the kind of its finding, the comment on its line, and the offset in its buffer if that is fixed.
const MISTAKES: [(&str, &str, &str, Option<i64>); 17] = [
    ("overrun", "overrun", "put", Some(4000)),
    ("one_byte_overrun", "overrun", "put_byte", Some(1001)),
    ("underrun", "overrun", "put_byte", Some(-1)),
    ("host_overrun", "overrun", "put_byte", Some(4096)),
    ("use_after_free", "use-after-free", "put", Some(0)),
    ("unwritten", "unwritten", "add_one", Some(0)),
    ("shared_overrun", "shared-overrun", "shifted", Some(256)),
    ("shared_race", "shared-race", "reverse", None),
    ("shared_reuse", "shared-race", "reuse", None),
    ("barrier", "barrier", "meet", None),
    ("lost_update", "race", "total", Some(0)),
    ("in_place", "race", "smooth", None),
    ("missing_fence", "race", "gather", None),
    ("missing_lock", "race", "locked", Some(0)),
    ("missing_grid_barrier", "race", "exchange", None),
    ("stream_race", "race", "add_one", Some(0)),
    ("copy_race", "race", "add_one", Some(0)),
];

fn place_of(comment: &str) -> String {
    let is_marked = |line: &str| line.ends_with(&format!("// {comment}"));
    let index = SOURCE.lines().position(is_marked).unwrap();
    format!("mistakes.hip:{}", index + 1)
}

/// A file that the programs can reach by its name alone.
fn file_with(text: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new_in(programs()).unwrap();
    fs::write(&file, text).unwrap();
    let name = file.path().file_name().unwrap().display().to_string();
    (file, name)
}

fn findings(machine: Machine, runtime: Runtime, mistakes: &[&str]) -> Vec<Value> {
    let (file, name) = file_with("");
    let command = [&["./mistakes"], mistakes].concat();
    let machine = machine.with_options(&format!("--json {name}"));
    // A mistake that also faults keeps the status of its abort.
    machine.run_expecting(|status| !status.success(), runtime, &command);
    let mut report: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    serde_json::from_value(report["findings"].take()).unwrap()
}

pub fn are_found(machine: Machine, runtime: Runtime) {
    for (mistake, kind, comment, offset) in MISTAKES {
        let (found, place) = (findings(machine, runtime, &[mistake]), place_of(comment));
        let is_it = |finding: &Value| {
            let sources = ["access", "other"].map(|side| finding[side]["source"].to_string());
            sources.iter().any(|it| it.contains(&format!("{place}\"")))
                && offset.is_none_or(|it| finding["location"]["buffer"]["offset"] == it)
        };
        let all_of_a_kind = found.iter().all(|finding| finding["kind"] == kind);
        assert!(
            all_of_a_kind && found.iter().any(is_it),
            "{mistake}: {found:#?}"
        );
    }
    let twins = MISTAKES.map(|mistake| mistake.0);
    machine.run(runtime, &[&["./mistakes"], &twins[..], &["right"]].concat());
}

#[test]
fn repeats_are_counted_and_set_the_status() {
    let is_found = |status: ExitStatus| status.code() == Some(66);
    let command = ["./mistakes", "overrun", "overrun"];
    let machine = PLAIN.with_options("--check");
    let errors = machine
        .run_expecting(is_found, Runtime::Ours, &command)
        .errors;
    assert_eq!(
        errors.matches("write by kernel put(int*, int)").count(),
        1,
        "{errors}"
    );
    assert!(errors.contains(" 48 x overrun"), "{errors}");
}

#[test]
fn suppressions_hide_only_what_they_name() {
    let (_file, name) = file_with("# known\r\n Overrun : put( \r\n\r\nrace:reverse\r\n");
    let machine = PLAIN.with_options(&format!("--check --suppress {name}"));
    machine.run(Runtime::Ours, &["./mistakes", "overrun"]);
    let found = findings(machine, Runtime::Ours, &["overrun", "shared_race"]);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| &it["kind"])),
        ["shared-race"]
    );
}

#[test]
fn a_fault_names_its_kernel_and_line_unchecked() {
    let run = PLAIN.run_expecting(|it| !it.success(), Runtime::Stock, &["./mistakes", "fault"]);
    let names = |line: &str| line.contains("put(int*, int)") && line.contains(&place_of("put"));
    assert!(run.errors.lines().any(names), "{}", run.errors);
}

#[test]
fn a_kernel_that_runs_out_of_time_is_named() {
    let machine = PLAIN.with_options("--kernel-limit 2");
    let run = machine.run_expecting(|it| !it.success(), Runtime::Ours, &["./mistakes", "hang"]);
    assert!(run.errors.contains("wait_for(int*)"), "{}", run.errors);
    let machine = PLAIN.with_options("--kernel-limit 60");
    machine.run(Runtime::Ours, &["./mistakes", "hang", "right"]);
}
