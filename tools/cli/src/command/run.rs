//! `rocr run`.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use crate::install;

/// Puts `first` ahead of what a list variable already holds.
fn prepend(command: &mut Command, name: &str, first: &OsStr, separator: &str) {
    let mut list = first.to_owned();
    if let Some(rest) = std::env::var_os(name).filter(|rest| !rest.is_empty() && rest != first) {
        list.extend([separator.as_ref(), rest.as_os_str()]);
    }
    command.env(name, list);
}

/// A path as one name of `HSA_TOOLS_LIB`.
fn tool_name(path: &Path) -> Result<String> {
    let path = path
        .to_str()
        .context("HSA_TOOLS_LIB cannot name a path that is not UTF-8")?;
    Ok(format!(
        "\"{}\"",
        path.replace('\\', r"\\").replace('"', "\\\"")
    ))
}

#[derive(clap::Args)]
pub struct Options {
    /// Write a timeline of kernels, copies and faults, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Put every HSA call in the timeline too
    #[arg(long, requires = "trace")]
    calls: bool,
    /// Print the time by kernel, copy and call as each process exits
    #[arg(long)]
    summary: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Becomes the program, so its signals and exit status are its own.
pub fn run(options: &Options) -> Result<ExitCode> {
    let words = &options.command;
    let mut command = Command::new(&words[0]);
    let auditor = install::library("rocr-rs/librocr_redirect.so")?;
    ensure!(
        !auditor.as_os_str().as_bytes().contains(&b':'),
        "LD_AUDIT cannot name {}: install rocr-rs in a folder with no colon",
        auditor.display()
    );
    prepend(&mut command, "LD_AUDIT", auditor.as_os_str(), ":");
    command
        .args(&words[1..])
        .env("ROCR_RUN_LIBRARY", install::library(rocr_client::RUNTIME)?);
    if options.trace.is_some() || options.summary {
        let tracer = tool_name(&install::library("rocr-rs/librocr_trace.so")?)?;
        prepend(&mut command, "HSA_TOOLS_LIB", tracer.as_ref(), " ");
        command
            .env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1")
            .envs(options.calls.then_some(("ROCR_RUN_CALLS", "1")))
            .envs(options.summary.then_some(("ROCR_RUN_SUMMARY", "1")));
    }
    if let Some(file) = &options.trace {
        // Each process adds its events in place of the last line, so the file is whole at all times.
        std::fs::write(file, "[\n]\n")
            .with_context(|| format!("cannot write the trace to {}", file.display()))?;
        ensure!(
            file.is_file(),
            "the trace must go to a regular file, which {} is not",
            file.display()
        );
        command.env("ROCR_RUN_TRACE", std::path::absolute(file)?);
    }
    let error = command.exec();
    eprintln!("rocr: cannot run {}: {error}", words[0].display());
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    }))
}
