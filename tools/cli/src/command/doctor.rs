//! `rocr doctor`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rocr::inspect::Target;
use serde_json::{Value, json};

use crate::program::{GpuKind, Program};
use crate::{env, items, plain, probes, topology};

pub const OK: &str = "ok";
pub const WARNING: &str = "warning";
pub const FAILED: &str = "failed";

#[derive(Default)]
pub struct Findings(Vec<Value>);

impl Findings {
    /// Each process repeats what the runtime says about the variables, so repeats are dropped.
    pub fn add(&mut self, check: &str, status: &str, detail: &str) {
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

    fn check_program(&mut self, name: &Path) -> Option<Program> {
        let who = name.to_string_lossy();
        let program = Program::read(name).and_then(|program| {
            if !program.is_gpu_code() {
                self.check_library(&who, program.runtime.as_deref());
                program.check_needs(self)?;
            }
            Ok(program)
        });
        let fail = |error: &_| {
            self.add(
                "library",
                FAILED,
                &format!("cannot examine {who}: {error:#}"),
            )
        };
        program.inspect_err(fail).ok()
    }

    fn check_library(&mut self, who: &str, found: Option<&Path>) {
        let advice = "`rocr run -- PROGRAM` gives it this one";
        match found.map(|path| (is_ours(path), path.display())) {
            Some((true, path)) => self.add(
                "library",
                OK,
                &format!("{who} would load {path}, which is rocr-rs"),
            ),
            Some((false, path)) => self.add(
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

    /// Returns the topology, if the runtime starts.
    fn check_gpus(&mut self) -> Option<Value> {
        let report = self.probe("runtime", &["topology"])?;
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
        Some(report)
    }
}

pub fn is_ours(runtime: &Path) -> bool {
    std::fs::read(runtime).is_ok_and(|bytes| bytes.windows(8).any(|word| word == b"rocr-rs "))
}

/// The GPUs of a topology. An override hides what each really is, so that is asked for again without it.
fn kinds_of(topology: &Value) -> Vec<GpuKind> {
    let variables = rocr::inspect::variables().into_iter();
    let overrides = variables
        .filter(|it| it.value.is_some() && it.name.starts_with("HSA_OVERRIDE_GFX_VERSION"));
    let overrides = Vec::from_iter(overrides.map(|it| it.name));
    let real: Value = (!overrides.is_empty())
        .then(|| probes::in_child_without(&overrides, &["topology"]).result)
        .and_then(|report| report.ok()?.parse().ok())
        .unwrap_or_default();
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for gpu in items(&topology["gpus"]) {
        let chip = items(&real["gpus"]).find(|it| it["pci"] == gpu["pci"]);
        let kind = (plain(&gpu["isa"]), plain(&chip.unwrap_or(gpu)["name"]));
        kinds
            .entry(kind)
            .or_default()
            .push(gpu["index"].to_string());
    }
    let kind = |((isa, chip), indices): ((String, String), Vec<String>)| {
        Some(GpuKind {
            label: format!("GPU {} ({})", indices.join(", "), isa.split_once("--")?.1),
            target: Target::new(&isa, &chip)?,
        })
    };
    kinds.into_iter().filter_map(kind).collect()
}

pub fn examine(program: Option<&Path>) -> Value {
    let mut findings = Findings::default();
    findings.check_driver();
    findings.check_variables();
    let can_start = !findings.has_failure();
    if program.is_none() {
        let found = probes::in_child(&["library"]).result.map(PathBuf::from);
        findings.check_library("a program", found.ok().as_deref());
    }
    let program = program.and_then(|name| findings.check_program(name));
    let topology = can_start.then(|| findings.check_gpus()).flatten();
    if let Some((program, topology)) = program.zip(topology) {
        program.check_targets(&kinds_of(&topology), &mut findings);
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
