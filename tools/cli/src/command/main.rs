//! `rocr`: checks a machine, shows its GPUs and settings, and runs programs on this runtime.

mod binary;
mod bundles;
mod check;
#[path = "../demangle.rs"]
mod demangle;
mod doctor;
mod env;
mod install;
mod probes;
mod process;
mod program;
mod ps;
mod run;
mod test_kernel;
mod topology;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

/// Check, inspect and use the rocr-rs runtime for AMD GPUs
#[derive(Parser)]
#[command(name = "rocr", version)]
enum Command {
    /// Check the driver, permissions, GPUs, variables and libraries, and run a test kernel
    Doctor {
        /// Also check the runtime, GPU targets and HSA functions of this program, library or code object
        program: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Test this machine's GPU, and write an archive to attach to a report
    Check(check::Options),
    /// Show the CPUs, the GPUs and the links between them
    Topology(Format),
    /// Show every variable with its value, default and meaning
    Env(Format),
    /// Run a program on this runtime, even if it brings its own
    Run(run::Options),
    /// Show a running process's queues, kernels in flight, waits and memory
    Ps {
        pid: u32,
        #[command(flatten)]
        format: Format,
    },
    #[command(subcommand, hide = true)]
    Probe(probes::Probe),
}

#[derive(clap::Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    /// Each report is made as JSON, from which `text` writes the form for people.
    fn print(
        &self,
        report: &serde_json::Value,
        text: fn(&serde_json::Value) -> String,
    ) -> anyhow::Result<()> {
        let text = if self.json {
            format!("{report:#}\n")
        } else {
            text(report)
        };
        written(std::io::stdout().write_all(text.as_bytes()))
    }
}

/// Judges a write to standard output. A reader that has seen enough, as `head` has, is no error.
fn written(outcome: std::io::Result<()>) -> anyhow::Result<()> {
    match outcome.and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// A JSON string without its quotes, or any other value as it is.
fn plain(value: &serde_json::Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Doctor { program, format } => {
            let report = doctor::examine(program.as_deref());
            format.print(&report, doctor::text)?;
            return Ok(ExitCode::from(u8::from(report["healthy"] != true)));
        }
        Command::Check(options) => return check::run(&options),
        Command::Topology(format) => format.print(&topology::describe()?, topology::text)?,
        Command::Env(format) => format.print(&env::describe(), env::text)?,
        Command::Run(options) => return run::run(&options),
        Command::Ps { pid, format } => format.print(&ps::describe(pid)?, ps::text)?,
        Command::Probe(probe) => probe.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => {
            return written(help.print())
                .map_or_else(|error| fail(&error, 1), |()| ExitCode::SUCCESS);
        }
    };
    // As with `env`, 125 cannot be mistaken for the usual failure of the program that is run.
    let failure = if matches!(command, Command::Run { .. }) {
        125
    } else {
        1
    };
    execute(command).unwrap_or_else(|error| fail(&error, failure))
}

fn fail(error: &anyhow::Error, status: u8) -> ExitCode {
    // Standard error may be on the same full disk.
    let _ = writeln!(std::io::stderr(), "rocr: {error:#}");
    status.into()
}
