//! The runner, driving a small suite of cases that end in every way. This program is both: the
//! suite when `AS_SUITE` is set, and the tests of it otherwise.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use rocr_runner::Suite;

const AS_SUITE: &str = "AS_SUITE";

mod sample {
    use rocr_runner::case::{figure, skip};

    rocr_runner::cases! {
        fn passes() {
            figure("answer", 42.0, "things");
        }

        fn panics() {
            eprintln!("{}", String::from_iter(('\0'..='\u{9f}').chain('\u{fffd}'..='\u{10000}')));
            panic!("<b> & \u{1b}[1m]]>");
        }

        fn crashes() {
            std::process::abort();
        }

        /// The child keeps the case's output open.
        fn hangs() {
            std::process::Command::new("sleep").arg("1000").status().unwrap();
        }

        fn skips() {
            skip("needs a unicorn");
        }

        fn knows_its_node() {
            assert_eq!(rocr_runner::chosen_node(), Some(2));
            assert_eq!(std::env::var("ROCR_VISIBLE_DEVICES").unwrap(), "1,0");
        }

        #[faults]
        fn resets() {}
    }
}

mod marked {
    use std::time::Duration;

    rocr_runner::cases! {
        #[stock_fails("drops it")]
        fn fails() {
            panic!("on the floor");
        }

        #[stock_fails("used to drop it")]
        fn mended() {}

        #[stock_fails("would drop it")]
        fn lacks_something() {
            rocr_runner::case::skip("needs a unicorn");
        }

        #[stock_hangs("sleeps on it")]
        fn sleeps() {
            std::thread::sleep(Duration::from_secs(30));
        }

        #[stock_hangs("used to sleep on it")]
        fn wakes() {}

        #[stock_may_fail("sometimes trips")]
        fn loses_a_race() {
            std::process::abort();
        }

        #[stock_may_fail("sometimes trips")]
        fn wins_a_race() {}

        #[ours_only("says nothing")]
        fn addition() {}

        #[needs_hardware("moves no page")]
        fn migration() {
            panic!("it ran");
        }
    }
}

/// The exit status, and all that was printed.
fn outcome(command: &mut Command) -> (i32, String) {
    let output = command.env(AS_SUITE, "1").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

fn kfdsim() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let kfdsim = program.parent().unwrap().with_file_name("kfdsim");
    assert!(kfdsim.exists(), "run `cargo build -p kfdsim` first");
    kfdsim
}

/// Runs the suite on what it takes for a real machine with two GPUs.
fn run(arguments: &[&str]) -> (i32, String) {
    let program = std::env::current_exe().unwrap();
    let mut command = Command::new(kfdsim());
    outcome(
        command
            .args(["--gpu", "gfx942,gfx1100", "--"])
            .arg(program)
            .args(arguments),
    )
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_run(arguments: &[&str], status: i32, parts: &[&str]) {
    let (actual, printed) = run(arguments);
    assert_eq!(actual, status, "{printed}");
    assert_has(&printed, parts);
}

fn each_ending_fails_or_skips_one_case() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let junit = file.path().to_str().unwrap();
    let summary = [
        "[7/7]",
        "2 passed; 3 failed; 2 ignored",
        "answer: 42.00 things",
    ];
    assert_run(
        &["sample::", "--node=2", "--time-limit=5", "--junit", junit],
        1,
        &summary,
    );
    let xml = std::fs::read_to_string(junit).unwrap();
    let is_allowed = |it| matches!(it, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    assert_eq!(xml.chars().find(|it| !is_allowed(*it)), None);
    assert_has(&xml, &["\u{10000}"]);
    let endings = [
        "more than 5 seconds",
        "SIGABRT",
        "needs a unicorn",
        "needs --faults",
    ];
    assert_has(&xml, &endings);
    assert_has(
        &xml,
        &[
            "failures=\"3\"",
            "&lt;b&gt; &amp; ]]&gt;",
            "node 2 (gfx1100)",
        ],
    );
}

fn expected_failures_run_and_do_not_fail_the_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let junit = file.path().to_str().unwrap();
    let chosen = "--gtest_filter=marked.*-*.mended:*.wakes";
    let printed = [
        "1 passed; 0 failed; 6 ignored",
        "3 of the ignored cases ran, and failed as expected",
        "expected failure: stock drops it; the case ended with exit status: 1",
        "expected failure: stock sleeps on it; the case took more than 5 seconds",
        "expected failure: stock sometimes trips",
        "tests an addition of ours: stock says nothing",
        "needs a unicorn",
    ];
    assert_run(
        &[chosen, "--stock", "--faults", "--junit", junit],
        0,
        &printed,
    );
    let xml = std::fs::read_to_string(junit).unwrap();
    assert_has(&xml, &["failures=\"0\"", "on the floor"]);
    assert_eq!(xml.matches("<skipped ").count(), 6);
    assert_eq!(xml.matches("type=\"expected failure\"").count(), 3);
}

fn an_unexpected_pass_fails_the_run() {
    for (case, reason) in [("mended", "drop it"), ("wakes", "sleep on it")] {
        let message = format!("passed unexpectedly: its mark says that stock used to {reason}");
        assert_run(&[case, "--stock", "--faults"], 1, &[&message, "1 failed"]);
    }
}

fn expected_failures_spare_a_real_gpu_unless_asked() {
    assert_run(
        &["mended", "--stock"],
        0,
        &["needs --faults: stock used to"],
    );
}

fn marks_excuse_only_stock() {
    let chosen = "--gtest_filter=marked.*-*.sleeps";
    assert_run(&[chosen], 1, &["4 passed; 2 failed; 2 ignored"]);
}

fn the_simulator_skips_what_needs_hardware() {
    let reason = "needs a real GPU: kfdsim moves no page";
    assert_run(&["migration"], 0, &[reason]);
    let mut suite = Command::new(std::env::current_exe().unwrap());
    let (status, printed) = outcome(suite.arg("migration").arg("--kfdsim").arg(kfdsim()));
    assert_eq!(status, 0);
    assert_has(&printed, &[reason]);
}

fn filters_and_repeats_combine() {
    let arguments = [
        "--gtest_filter=*.pa*:*.resets-*panics",
        "--repeat=3",
        "--faults",
    ];
    assert_run(&arguments, 0, &["6 passed; 0 failed"]);
    assert_run(&["--exact", "sample::passes"], 0, &["1 passed"]);
    assert_run(&["--version"], 0, &[env!("CARGO_PKG_VERSION")]);
    assert_run(&["--list", "hangs"], 0, &["sample::hangs"]);
}

fn exclusions_follow_the_chosen_node() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# GPU case\rgfx11* sample::crashes known\r\n").unwrap();
    let list = file.path().to_str().unwrap();
    assert_run(&["crashes", "--exclude", list, "--node=2"], 0, &[": known"]);
    assert_run(&["crashes", "--exclude", list], 1, &["1 failed"]);
}

fn a_run_that_tests_nothing_is_no_success() {
    assert_run(&["nothing"], 2, &["no case matches"]);
    assert_run(&["--node=0"], 2, &["node 1 (gfx942), node 2 (gfx1100)"]);
    assert_run(&["--junit=/nowhere/x"], 2, &["cannot write /nowhere/x"]);
    assert_run(
        &["passes", "--junit=/dev/full"],
        2,
        &["cannot write /dev/full"],
    );
    assert_run(&["--exclude=/nowhere"], 2, &["cannot read /nowhere"]);
    if !Path::new("/dev/kfd").exists() {
        let (status, printed) = outcome(&mut Command::new(std::env::current_exe().unwrap()));
        assert_eq!(status, 3);
        assert_has(&printed, &["no GPU to test: cannot open /dev/kfd"]);
    }
}

fn main() -> ExitCode {
    if std::env::var_os(AS_SUITE).is_some() {
        let (name, library, cases) = (
            "sample",
            "libc.so.6",
            [sample::cases(), marked::cases()].concat(),
        );
        return Suite {
            name,
            library,
            cases,
        }
        .main();
    }
    macro_rules! trials {
        ($($test:ident),*) => {
            vec![$(Trial::test(stringify!($test), || { $test(); Ok(()) })),*]
        };
    }
    let trials = trials![
        each_ending_fails_or_skips_one_case,
        expected_failures_run_and_do_not_fail_the_run,
        an_unexpected_pass_fails_the_run,
        expected_failures_spare_a_real_gpu_unless_asked,
        marks_excuse_only_stock,
        the_simulator_skips_what_needs_hardware,
        filters_and_repeats_combine,
        exclusions_follow_the_chosen_node,
        a_run_that_tests_nothing_is_no_success
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
