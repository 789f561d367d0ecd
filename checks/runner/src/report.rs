//! Collects verdicts, for the figures and the JUnit file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result};
use libtest_mimic::{Completion, Failed};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::judge::Verdict;

pub struct Report {
    name: &'static str,
    junit: Option<(PathBuf, File)>,
    started: Instant,
    cases: Mutex<Vec<TestCase>>,
    figures: Mutex<Vec<String>>,
    expected_failures: AtomicUsize,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Report {
    /// Opens the file at once, so that a bad path does not cost a whole run.
    pub fn new(name: &'static str, junit: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            File::create(path)
                .map(|file| (path.into(), file))
                .with_context(|| cannot_write(path))
        };
        Ok(Self {
            name,
            junit: junit.map(open).transpose()?,
            started: Instant::now(),
            cases: Mutex::default(),
            figures: Mutex::default(),
            expected_failures: AtomicUsize::new(0),
        })
    }

    pub fn record(&self, name: &str, run: impl FnOnce() -> Verdict) -> Result<Completion, Failed> {
        let (area, short_name) = name.split_once("::").unwrap_or(("", name));
        let (mut case, started) = (
            TestCase::new(short_name, TestCaseStatus::success()),
            Instant::now(),
        );
        let completion = match run() {
            Verdict::Passed { figures } => {
                if !figures.is_empty() {
                    case.set_system_out(figures.join("\n"));
                }
                let lines = figures.iter().map(|figure| format!("{name}: {figure}"));
                self.figures.lock().unwrap().extend(lines);
                Ok(Completion::Completed)
            }
            Verdict::Skipped { reason } => {
                case.status = TestCaseStatus::skipped();
                case.status.set_message(&*reason);
                Ok(Completion::ignored_with(reason))
            }
            // Neither JUnit nor the harness has a status for these, and both count them as skipped.
            Verdict::FailedAsExpected { reason, printed } => {
                self.expected_failures.fetch_add(1, Relaxed);
                case.status = TestCaseStatus::skipped();
                case.status
                    .set_type("expected failure")
                    .set_message(&*reason)
                    .set_description(&*printed);
                Ok(Completion::ignored_with(reason))
            }
            Verdict::Failed { how, printed } => {
                case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                case.status.set_message(&*how).set_description(&*printed);
                Err(format!("{printed}the case {how}").into())
            }
        };
        case.set_classname(format!("{}.{area}", self.name))
            .set_time(started.elapsed());
        self.cases.lock().unwrap().push(case);
        completion
    }

    /// A CI system that reads only the file must see a failure too.
    pub fn fail_whole_run(&self, how: String) -> Result<()> {
        let printed = String::new();
        let _ = self.record("machine::has_a_gpu", || Verdict::Failed { how, printed });
        self.finish("nothing")
    }

    pub fn finish(&self, subject: &str) -> Result<()> {
        match self.expected_failures.load(Relaxed) {
            0 => {}
            count => eprintln!("{count} of the ignored cases ran, and failed as expected"),
        }
        for figure in self.figures.lock().unwrap().iter() {
            eprintln!("{figure}");
        }
        let Some((path, mut file)) = self.junit.as_ref().map(|(path, file)| (path, file)) else {
            return Ok(());
        };
        let mut suite = TestSuite::new(self.name);
        suite
            .add_property(("tested", subject))
            .set_time(self.started.elapsed());
        suite.add_test_cases(self.cases.lock().unwrap().drain(..));
        let mut report = quick_junit::Report::new(self.name);
        report.add_test_suite(suite);
        // The library takes out control characters, but not the other two that XML forbids.
        let xml = report
            .to_string()?
            .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        file.write_all(xml.as_bytes())
            .with_context(|| cannot_write(path))
    }
}
