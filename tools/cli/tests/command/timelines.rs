//! `rocr run --trace` and `--summary`.

use crate::*;

/// Runs a command under `rocr run --trace`, and gives the events with what it said.
fn traced(machine: &str, options: &str, words: &[&str], status: i32) -> (Vec<Value>, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a \"trace\".json");
    let mut command = rocr(machine, &format!("run {options} --trace"));
    let said = said(
        command
            .arg(&file)
            .args(["--", "prlimit", "--core=0"])
            .args(words),
        status,
    );
    (
        serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap(),
        said,
    )
}

fn said(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let signalled = std::os::unix::process::ExitStatusExt::signal(&output.status);
    assert_eq!(
        output.status.code().or(signalled.map(|it| 128 + it)),
        Some(status),
        "{said}"
    );
    said
}

fn traced_case(options: &str, case: &str, status: i32) -> (Vec<Value>, String) {
    let suite = project().join("target/debug/rocrtst");
    traced(
        "--gpu gfx942",
        options,
        &[suite.to_str().unwrap(), "--in-process", case],
        status,
    )
}

fn named<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    Vec::from_iter(events.iter().filter(|it| it["name"] == name))
}

fn end(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap() + event["dur"].as_f64().unwrap()
}

#[test]
fn a_trace_has_the_kernels_and_copies_of_every_process_and_calls_on_request() {
    let (machine, command) = ("--gpu gfx942,gfx1100", staged("bin/rocr"));
    assert_eq!(traced(machine, "", &["true"], 0).0, [] as [Value; 0]);
    let doctor = |options| traced(machine, options, &[command.to_str().unwrap(), "doctor"], 0).0;
    let events = doctor("");
    let kinds = Vec::from_iter(events.iter().filter_map(|it| it["cat"].as_str()));
    let count = |kind| kinds.iter().filter(|it| **it == kind).count();
    assert_eq!([count("kernel"), count("copy"), kinds.len()], [2, 2, 4]);

    let events = doctor("--calls");
    let named = |name| named(&events, name);
    let (copies, kernels) = (named("Copy of 4000 bytes"), named("axpy"));
    let calls =
        ["hsa_amd_memory_async_copy", "hsa_executable_create_alt"].map(|it| named(it).len());
    assert_eq!([[copies.len(), kernels.len()], calls], [[2; 2]; 2]);
    assert_ne!(kernels[0]["pid"], kernels[1]["pid"]);
    for ((copy, kernel), destruction) in copies.iter().zip(&kernels).zip(named("hsa_queue_destroy"))
    {
        assert!(
            copy["args"]["timed"] == true
                && kernel["args"]["grid"][0] == 1000
                && kernel["dur"].as_f64() > Some(0.0)
        );
        assert!(end(copy) < end(kernel) && end(kernel) < end(destruction));
    }
    said(&mut rocr("", "run --calls true"), 2);
}

#[test]
fn a_trace_follows_queues_by_descriptor_and_batches() {
    let count = |case, name| named(&traced_case("", case, 0).0, name).len();
    assert_ne!(
        count("queue_request::a_compute_queue_runs_kernels", "axpy"),
        0
    );
    assert_eq!(
        count(
            "copy_batch::boxes_land_in_their_places",
            "Copy of 148 bytes"
        ),
        1
    );
}

#[test]
fn a_trace_and_a_summary_have_the_fault_and_its_kernel() {
    const ABORTED: i32 = 128 + libc::SIGABRT;
    for (case, status, cause, kernel, [key, value]) in [
        (
            "reports::a_fault_is_explained_before_a_handler_aborts",
            ABORTED,
            "Memory fault",
            "axpy",
            ["page", "0x0"],
        ),
        (
            "fault::a_kernel_aborts",
            0,
            "Queue error",
            "abort_wave",
            ["status", "HSA_STATUS_ERROR_EXCEPTION"],
        ),
    ] {
        let (events, said) = traced_case("--summary", case, status);
        let stopped = Vec::from_iter(events.iter().filter(|it| it["args"]["stopped_by"] == cause));
        let ([mark], [stopped]) = (&named(&events, cause)[..], &stopped[..]) else {
            panic!("{events:#?}");
        };
        assert_eq!(mark["args"][key], value);
        assert_eq!(mark["args"]["kernels"], serde_json::json!([kernel]));
        assert_eq!(stopped["name"], kernel);
        assert_line(&said, &[" 1 ", &format!("{kernel} (unfinished)")]);
    }
}

#[test]
fn a_summary_agrees_with_the_timeline_and_needs_none() {
    let command = staged("bin/rocr");
    let words = [command.to_str().unwrap(), "probe", "kernel", "0"];
    let row = |said: &str, name: &str| {
        let line = said
            .lines()
            .find(|line| line.ends_with(&format!("  {name}")));
        Vec::from_iter(line.expect(said).split_whitespace().map(String::from))
    };
    let alone = said(rocr("", "run --summary --").args(words), 0);
    assert_eq!(
        alone.matches("rocr: summary of rocr (process").count(),
        1,
        "{alone}"
    );
    for name in [
        "axpy",
        "from CPU node 0 to GPU node 1, 4000 bytes",
        "hsa_queue_create",
    ] {
        assert_eq!(row(&alone, name)[1], "1");
    }
    let (events, said) = traced("", "--summary", &words, 0);
    let microseconds = named(&events, "axpy")[0]["dur"].as_f64().unwrap();
    let time = std::time::Duration::from_nanos((microseconds * 1000.0).round() as u64);
    assert_eq!(
        row(&said, "axpy")[0],
        format!("{time:.2?}").replace('µ', "u")
    );
    assert_eq!(named(&events, "hsa_queue_create").len(), 0);
}
