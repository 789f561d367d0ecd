//! The launcher's part of `--check`: the suppressions before the run, and the summary after it.

use anyhow::{Context, Result, anyhow, ensure};
use kfdsim_check::{FINDINGS, SUPPRESSIONS, Suppressions};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// The status of a command that has succeeded, and has findings. ThreadSanitizer's is the same.
const FOUND: i32 = 66;
/// With this interface, runtimes tell the driver where their list of code objects is.
const OLDEST_KFD_MINOR: u32 = 13;
/// HIP spreads its streams over this many queues, which it makes as it needs them.
const HIP_QUEUES: (&str, &str) = ("GPU_MAX_HW_QUEUES", "32");

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Report overruns, races and missing flushes, and exit with 66 if there is one
    #[arg(long, conflicts_with = "retire_only")]
    pub check: bool,
    /// Leave out the findings that this file names, each line as KIND:PATTERN
    #[arg(long, value_name = "FILE", requires = "check")]
    suppress: Option<PathBuf>,
    /// Also write the findings to this file, as JSON
    #[arg(long, value_name = "FILE", requires = "check")]
    json: Option<PathBuf>,
}

impl Options {
    pub fn prepare(&self, folder: &Path, kfd_minor: u32) -> Result<()> {
        if !self.check {
            return Ok(());
        }
        ensure!(
            kfd_minor >= OLDEST_KFD_MINOR,
            "--check needs a kernel interface of 1.{OLDEST_KFD_MINOR} or later, to find kernels' names"
        );
        let mut rules = String::new();
        if let Some(file) = &self.suppress {
            let name = file.display();
            rules = fs::read_to_string(file).with_context(|| format!("cannot read {name}"))?;
            rules
                .parse::<Suppressions>()
                .map_err(|why| anyhow!("{name}: {why}"))?;
        }
        if let Some(file) = &self.json {
            // A long run should not end with nowhere to put its findings.
            let opened = fs::File::options().append(true).create(true).open(file);
            opened.with_context(|| format!("cannot write {}", file.display()))?;
        }
        fs::write(folder.join(SUPPRESSIONS), rules)?;
        Ok(fs::write(folder.join(FINDINGS), "")?)
    }

    /// Streams that share a queue are in order, which hides their races.
    pub fn unshare_queues(command: &mut Command) {
        if std::env::var_os(HIP_QUEUES.0).is_none() {
            command.env(HIP_QUEUES.0, HIP_QUEUES.1);
        }
    }

    pub fn conclude(&self, folder: &Path, status: ExitStatus) -> Result<ExitStatus> {
        if !self.check {
            return Ok(status);
        }
        let findings = kfdsim_check::gather(folder).context("cannot read the findings")?;
        if let Some(file) = &self.json {
            let text = serde_json::to_string_pretty(&serde_json::json!({ "findings": findings }))?;
            fs::write(file, text + "\n")
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        if findings.is_empty() {
            return Ok(status);
        }
        let plural = if findings.len() == 1 { "" } else { "s" };
        eprintln!("kfdsim: {} finding{plural}", findings.len());
        for finding in &findings {
            eprintln!("{:>10} x {}", finding.count, finding.summary());
        }
        Ok(if status.success() {
            ExitStatus::from_raw(FOUND << 8)
        } else {
            status
        })
    }
}
