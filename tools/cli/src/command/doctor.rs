//! `rocr doctor`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{env, items, plain, probes, topology};

const OK: &str = "ok";
const WARNING: &str = "warning";
const FAILED: &str = "failed";

#[derive(Default)]
struct Findings(Vec<Value>);

impl Findings {
    /// Each process repeats what the runtime says about the variables, so repeats are dropped.
    fn add(&mut self, check: &str, status: &str, detail: &str) {
        let is_repeat =
            |old: &Value| old["status"] != OK && detail.ends_with(&plain(&old["detail"]));
        if status != WARNING || !self.0.iter().any(is_repeat) {
            self.0
                .push(json!({"check": check, "status": status, "detail": detail}));
        }
    }

    fn has_failure(&self) -> bool {
        self.0.iter().any(|finding| finding["status"] == FAILED)
    }

    fn check_driver(&mut self) {
        match rocr::inspect::driver_version() {
            Ok(version) => self.add(
                "driver",
                OK,
                &format!("/dev/kfd opens, with interface {version}"),
            ),
            Err(error) => self.add("driver", FAILED, &error),
        }
        for (node, opened) in rocr::inspect::render_nodes() {
            match opened {
                Ok(path) => self.add("permissions", OK, &format!("{path} of node {node} opens")),
                Err(error) => self.add("permissions", WARNING, &error),
            }
        }
    }

    fn check_variables(&mut self) {
        let report = env::describe();
        items(&report["warnings"])
            .for_each(|warning| self.add("variables", WARNING, &plain(warning)));
        let set = items(&report["variables"]).filter(|it| !it["value"].is_null());
        let set: Vec<_> = set
            .map(|it| format!("{}={}", plain(&it["name"]), it["value"]))
            .collect();
        match report["error"].as_str() {
            Some(error) => self.add("variables", FAILED, error),
            None if set.is_empty() => self.add("variables", OK, "none is set"),
            None => self.add("variables", OK, &set.join(" ")),
        }
    }

    fn check_library(&mut self, program: Option<&Path>) {
        let who = program.map_or("a program".into(), Path::to_string_lossy);
        let found = match program.map(runtime_of) {
            None => probes::in_child(&["library"]).result.ok(),
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                return self.add(
                    "library",
                    FAILED,
                    &format!("cannot list the libraries of {who}: {error}"),
                );
            }
        };
        let is_ours = |path: &str| {
            std::fs::read(path).is_ok_and(|bytes| bytes.windows(8).any(|word| word == b"rocr-rs "))
        };
        let advice = "`rocr run -- PROGRAM` gives it this one";
        match found {
            Some(path) if is_ours(&path) => self.add(
                "library",
                OK,
                &format!("{who} would load {path}, which is rocr-rs"),
            ),
            Some(path) => self.add(
                "library",
                WARNING,
                &format!("{who} would load {path}, which is another runtime; {advice}"),
            ),
            None => self.add(
                "library",
                WARNING,
                &format!(
                    "{who} would start without a libhsa-runtime64; if it asks for one, {advice}"
                ),
            ),
        }
    }

    fn probe(&mut self, check: &str, words: &[&str]) -> Option<String> {
        let outcome = probes::in_child(words);
        outcome
            .messages
            .iter()
            .for_each(|message| self.add(check, WARNING, message));
        outcome
            .result
            .inspect_err(|error| self.add(check, FAILED, error))
            .ok()
    }

    fn check_gpus(&mut self) {
        let Some(report) = self.probe("runtime", &["topology"]) else {
            return;
        };
        let report: Value = serde_json::from_str(&report).unwrap_or_default();
        if items(&report["gpus"]).next().is_none() {
            let cause = match std::env::var_os("ROCR_VISIBLE_DEVICES") {
                Some(list) => format!("ROCR_VISIBLE_DEVICES={list:?} may hide them all"),
                None => "a warning above says why, or else the driver has found none (see dmesg)"
                    .to_owned(),
            };
            self.add("runtime", FAILED, &format!("no GPU is usable: {cause}"));
        }
        for gpu in items(&report["gpus"]) {
            let check = format!("GPU {}", gpu["index"]);
            if self
                .probe(&check, &["kernel", &gpu["index"].to_string()])
                .is_some()
            {
                self.add(
                    &check,
                    OK,
                    &format!(
                        "{}: copies and a kernel gave right results",
                        topology::summary_of_gpu(gpu)
                    ),
                );
            }
        }
    }
}

/// The runtime among the libraries that `program` starts with.
fn runtime_of(program: &Path) -> Result<Option<String>, String> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&folders).map(|folder| folder.join(program));
    let file = [PathBuf::from(".").join(program)]
        .into_iter()
        .chain(on_path)
        .find(|path| path.is_file());
    let output = Command::new("ldd")
        .arg(file.ok_or("there is no such file")?)
        .output()
        .map_err(|error| format!("ldd: {error}"))?;
    if !output.status.success() {
        return Err(format!(
            "{}; name a program or library that uses the GPU",
            String::from_utf8_lossy(&output.stderr).trim()
        ));
    }
    let list = String::from_utf8_lossy(&output.stdout);
    let path = |line: &str| {
        Some(
            line.rsplit("=> ")
                .next()?
                .trim()
                .rsplit_once(" (0x")?
                .0
                .to_owned(),
        )
    };
    Ok(list
        .lines()
        .filter(|line| line.contains("libhsa-runtime64"))
        .find_map(path))
}

pub fn examine(program: Option<&Path>) -> Value {
    let mut findings = Findings::default();
    findings.check_driver();
    findings.check_variables();
    let can_start = !findings.has_failure();
    findings.check_library(program);
    if can_start {
        findings.check_gpus();
    }
    json!({"healthy": !findings.has_failure(), "checks": findings.0})
}

pub fn text(report: &Value) -> String {
    let line = |finding: &Value| {
        let [status, check, detail] = ["status", "check", "detail"].map(|key| plain(&finding[key]));
        format!("{status:8} {check:12} {detail}\n")
    };
    items(&report["checks"]).map(line).collect()
}
