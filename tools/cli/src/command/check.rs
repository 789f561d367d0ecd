//! `rocr check`: the hardware check, on the installed runtime and suites.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::install;

#[derive(clap::Args)]
pub struct Options {
    /// Where to write the archive
    #[arg(long, value_name = "FILE", default_value = "hardware-check.tar.gz")]
    archive: PathBuf,
    /// Also run the cases that make the GPU fault, which can reset it and end a desktop session
    #[arg(long)]
    faults: bool,
    /// Test the GPU of this topology node, not the first GPU
    #[arg(long, value_name = "NUMBER")]
    node: Option<u32>,
    /// Choose cases by wildcards, as in 'copy.*:queue.*-*large*'
    #[arg(long, value_name = "PATTERNS", allow_hyphen_values = true)]
    only: Option<OsString>,
    /// Skip the cases that this file lists
    #[arg(long, value_name = "FILE")]
    exclude: Option<OsString>,
    /// Measure only the operations whose names contain this
    #[arg(long, value_name = "TEXT")]
    operation: Option<OsString>,
    /// Measure each operation this many times [default: 3]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// The folder of AMD's runtime, to compare with; '' leaves it out [default: where ROCm has it]
    #[arg(long, value_name = "DIR")]
    stock: Option<OsString>,
}

impl Options {
    fn script_variables(&self) -> [(&str, Option<OsString>); 7] {
        [
            ("FAULTS", self.faults.then(|| "1".into())),
            ("NODE", self.node.map(|node| node.to_string().into())),
            ("ONLY", self.only.clone()),
            ("EXCLUDE", self.exclude.clone()),
            ("OPERATION", self.operation.clone()),
            ("ROUNDS", self.rounds.map(|count| count.to_string().into())),
            ("STOCK", self.stock.clone()),
        ]
    }
}

/// Becomes the script, so its signals and exit status are its own.
pub fn run(options: &Options) -> Result<ExitCode> {
    // Without the driver, every case would fail for the one reason.
    rocr::inspect::driver_version().map_err(anyhow::Error::msg)?;
    let runtime = install::library(rocr_client::RUNTIME)?;
    let benchmark = install::file("bin", "rocr-bench")?;
    let mut command = Command::new("bash");
    command
        .arg(install::file("libexec/rocr-rs", "hardware-check")?)
        .args(runtime.parent())
        .args(benchmark.parent())
        .args([&benchmark, &options.archive]);
    for (name, value) in options.script_variables() {
        match value {
            Some(value) => command.env(name, value),
            // Names such as NODE mean something else in many environments.
            None => command.env_remove(name),
        };
    }
    Err(command.exec()).context("cannot run bash, which the check needs")
}
