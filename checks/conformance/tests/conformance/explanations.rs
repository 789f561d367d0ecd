//! This runtime's explanations, for what hipcc builds and under the real HIP.

use std::process::ExitStatus;

use crate::bench::{Machine, Runtime};
use crate::one_gfx942::MACHINE;

const ROCR: &str = "../stage/bin/rocr";

fn on(options: &'static str) -> Machine {
    Machine { options, ..MACHINE }
}

fn fails(status: ExitStatus) -> bool {
    !status.success()
}

#[track_caller]
fn assert_line(text: &str, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(text.lines().any(has_all), "no line has {parts:?}:\n{text}");
}

#[test]
fn a_fault_that_hip_takes_is_explained() {
    let errors = MACHINE
        .run_expecting(fails, Runtime::Ours, &["./mistakes", "fault"])
        .errors;
    assert!(!errors.contains("Memory access fault by GPU"), "{errors}");
    assert_line(&errors, &["rocr: the page is", "null pointer"]);
    assert_line(&errors, &["rocr: queue", "(current): kernel _Z3putPii"]);
}

#[test]
fn the_doctor_and_hip_agree_on_targets() {
    let (doctor, program) = (
        [ROCR, "doctor", "./mistakes"],
        ["./mistakes", "overrun", "right"],
    );
    let output = MACHINE.run(Runtime::Ours, &doctor).output;
    assert_line(&output, &["ok", "./mistakes has code for GPU 0"]);
    assert_line(&output, &["ok", "symbols", "has all"]);

    let other = on("--gpu gfx1030");
    let output = other.run_expecting(fails, Runtime::Ours, &doctor).output;
    assert_line(
        &output,
        &[
            "failed",
            "gfx1100, gfx1201, gfx90a, gfx942,",
            "--offload-arch=gfx1030",
        ],
    );
    other.run_expecting(fails, Runtime::Ours, &program);

    let sibling = on("--gpu gfx1103");
    let output = sibling.run_expecting(fails, Runtime::Ours, &doctor).output;
    assert_line(
        &output,
        &["failed", "HSA_OVERRIDE_GFX_VERSION=11.0.0 would run it"],
    );
    let variables = &["HSA_OVERRIDE_GFX_VERSION=11.0.0"];
    for command in [doctor, program] {
        Machine {
            variables,
            ..sibling
        }
        .run(Runtime::Ours, &command);
    }
}

#[test]
fn the_doctor_reads_what_hipcc_compresses() {
    let doctor = [ROCR, "doctor", "compressed.hsaco"];
    assert_line(
        &on("--gpu gfx1101").run(Runtime::Ours, &doctor).output,
        &["ok", "has code for"],
    );
    let output = MACHINE.run_expecting(fails, Runtime::Ours, &doctor).output;
    assert_line(
        &output,
        &["gfx11-generic, gfx942:xnack+,", "HSA_XNACK=1 would run it"],
    );
}
