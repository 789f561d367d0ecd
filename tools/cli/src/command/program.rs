//! The doctor's checks of a program: its GPU code against the machine's GPUs, and its needs against this runtime.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rocr::inspect::{Fit, Target};

use crate::binary::{self, Binary};
use crate::bundles::Targets;
use crate::doctor::{FAILED, Findings, OK, WARNING};
use crate::install;

/// HIP compiles this for whichever GPU there is.
const PORTABLE: &str = "amdgcnspirv";

/// The GPUs that run the same code.
pub struct GpuKind {
    /// Such as "GPU 0, 1 (gfx942:sramecc+:xnack-)".
    pub label: String,
    pub target: Target,
}

pub struct Program {
    itself: Binary,
    /// Those that it starts with, but for its HSA runtime.
    libraries: Vec<Binary>,
    missing_libraries: Vec<String>,
    pub runtime: Option<PathBuf>,
}

fn is_named(path: &Path, start: &str) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(start.as_bytes())
}

fn joined<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(words.into_iter().map(String::as_str)).join(", ")
}

fn fit(gpu: &GpuKind, targets: &Targets) -> Fit {
    let fits = targets.iter().map(|code| match code.as_str() {
        PORTABLE => Fit::Runs,
        code => gpu.target.fit(code),
    });
    // Of the settings, an override comes last, since it runs another chip's code.
    let rank = |fit: &Fit| match fit {
        Fit::Needs { setting } if !setting.starts_with("HSA_OVERRIDE") => Fit::Needs {
            setting: String::new(),
        },
        fit => fit.clone(),
    };
    fits.min_by_key(rank).unwrap_or(Fit::Never)
}

impl Program {
    pub fn read(name: &Path) -> Result<Self> {
        let itself = Binary::open(&binary::find(name)?)?;
        let needed = match itself.is_gpu_code() {
            true => Default::default(),
            false => itself.libraries()?,
        };
        let (runtimes, others): (Vec<_>, Vec<_>) =
            (needed.found.into_iter()).partition(|path| is_named(path, "libhsa-runtime64"));
        let mut missing_libraries = needed.missing;
        // `rocr run` provides that one.
        missing_libraries.retain(|name| !is_named(name.as_ref(), "libhsa-runtime64"));
        Ok(Self {
            itself,
            libraries: others
                .iter()
                .map(|path| Binary::open(path))
                .collect::<Result<_>>()?,
            missing_libraries,
            runtime: runtimes.into_iter().next(),
        })
    }

    pub fn is_gpu_code(&self) -> bool {
        self.itself.is_gpu_code()
    }

    fn files(&self) -> impl Iterator<Item = &Binary> {
        std::iter::once(&self.itself).chain(&self.libraries)
    }

    pub fn check_needs(&self, findings: &mut Findings) -> Result<()> {
        if !self.missing_libraries.is_empty() {
            let names = joined(&self.missing_libraries);
            let detail = format!("the dynamic loader does not find {names}");
            findings.add("library", WARNING, &detail);
        }
        let mut provided = Binary::open(&install::library(rocr_client::RUNTIME)?)?.hsa_exports();
        provided.extend(self.files().flat_map(Binary::hsa_exports));
        let mut needed = BTreeSet::new();
        for file in self.files() {
            let (mut names, mut verdict) = (file.hsa_imports(), (FAILED, "needs"));
            if names.is_empty() && is_named(&file.path, "libamdhip64") {
                (names, verdict) = (file.hsa_strings(), (WARNING, "may look up"));
            }
            if !names.is_subset(&provided) {
                let (who, lacking) = (file.path.display(), joined(names.difference(&provided)));
                let detail = format!("{who} {} {lacking}, which this runtime lacks", verdict.1);
                findings.add("symbols", verdict.0, &detail);
            }
            needed.append(&mut names);
        }
        if !needed.is_empty() && needed.is_subset(&provided) {
            let detail = format!(
                "this runtime has all {} HSA functions that it uses",
                needed.len()
            );
            findings.add("symbols", OK, &detail);
        }
        Ok(())
    }

    pub fn check_targets(&self, gpus: &[GpuKind], findings: &mut Findings) {
        let mut has_code = false;
        for (index, file) in self.files().enumerate() {
            let who = file.path.display().to_string();
            // A program may never use a library's kernels.
            let severity = if index == 0 { FAILED } else { WARNING };
            let mut pieces = file.targets().unwrap_or_else(|error| {
                has_code = true;
                let detail = format!("cannot read the GPU code of {who}: {error:#}");
                findings.add("targets", severity, &detail);
                Vec::new()
            });
            pieces.retain(|targets| !targets.is_empty());
            has_code |= !pieces.is_empty();
            compare(&who, &pieces, gpus, severity, findings);
        }
        if !has_code {
            let detail = "neither it nor the libraries that it starts with have a HIP bundle; \
                          code that it loads or compiles later is not checked";
            findings.add("targets", OK, detail);
        }
    }
}

/// Adds a finding for each kind of GPU. `severity` is that of code which none of them runs.
fn compare(
    who: &str,
    pieces: &[Targets],
    gpus: &[GpuKind],
    severity: &str,
    findings: &mut Findings,
) {
    let worst = |gpu| {
        pieces
            .iter()
            .map(|targets| (fit(gpu, targets), targets))
            .max()
    };
    let verdicts = Vec::from_iter(gpus.iter().filter_map(|gpu| Some((gpu, worst(gpu)?))));
    let runs_somewhere =
        (verdicts.iter()).any(|(_, (fit, _))| matches!(fit, Fit::Runs | Fit::Borrowed { .. }));
    let severity = if runs_somewhere { WARNING } else { severity };
    for (gpu, (worst, targets)) in verdicts {
        let (label, built_for) = (&gpu.label, joined(targets));
        let rebuild = format!("build it with --offload-arch={}", gpu.target.offload_arch());
        let part = match pieces.iter().all(|it| it == targets) {
            true => "",
            false => "part of ",
        };
        let mismatch = format!("{part}{who} is built for {built_for}, and not for {label}");
        // A setting that suits one piece may lose another.
        let suits_all = pieces
            .iter()
            .all(|it| it == targets || fit(gpu, it) == worst);
        let (status, detail) = match &worst {
            Fit::Runs => (OK, format!("{who} has code for {label}")),
            Fit::Borrowed { setting } if suits_all => (
                WARNING,
                format!(
                    "{mismatch}; Debian's HIP runs it, and with any other use {setting}, or {rebuild}"
                ),
            ),
            Fit::Borrowed { .. } => (
                WARNING,
                format!("{mismatch}; Debian's HIP runs it, and for any other {rebuild}"),
            ),
            Fit::Needs { setting } if suits_all => (
                severity,
                format!("{mismatch}; {setting} would run it, or {rebuild}"),
            ),
            Fit::Needs { .. } => (severity, format!("{mismatch}; {rebuild}")),
            Fit::Never => (
                severity,
                format!("{mismatch}; no override would run it, so {rebuild}"),
            ),
        };
        findings.add("targets", status, &detail);
    }
}
