//! The steps of `rocr doctor` that could crash or hang, each of which runs in a process of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::Result;
use rocr_client::Library;

use crate::{install, test_kernel, topology};

const PATIENCE_SECONDS: u32 = 30;

#[derive(clap::Subcommand)]
pub enum Probe {
    /// Print the path of the runtime that the dynamic loader finds
    Library,
    Topology,
    Kernel {
        gpu: usize,
    },
}

/// What a probe printed, or why it failed; and the runtime's messages either way.
pub struct Outcome {
    pub result: Result<String, String>,
    pub messages: Vec<String>,
}

pub fn in_child(words: &[&str]) -> Outcome {
    in_child_without(&[], words)
}

pub fn in_child_without(variables: &[String], words: &[&str]) -> Outcome {
    let output = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        variables
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        command.arg("probe").args(words).output()
    });
    let output = match output {
        Ok(output) => output,
        Err(error) => {
            return Outcome {
                result: Err(format!("cannot start a check: {error}")),
                messages: Vec::new(),
            };
        }
    };
    let said = String::from_utf8_lossy(&output.stderr);
    let mut messages: Vec<_> = said
        .lines()
        .map(|line| line.trim_start_matches("rocr: ").to_owned())
        .collect();
    let result = match output.status.signal() {
        Some(libc::SIGALRM) => Err(format!(
            "it had not finished after {PATIENCE_SECONDS} seconds; dmesg may show a GPU hang"
        )),
        Some(_) => Err(format!("it ended with {}", output.status)),
        None if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        }
        None => Err(messages.pop().unwrap_or_default()),
    };
    Outcome { result, messages }
}

impl Probe {
    pub fn run(self) -> Result<()> {
        // The client panics if the runtime refuses to take an object back.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!(
                "a call failed: {}",
                panic.payload_as_str().unwrap_or_default()
            );
            std::process::exit(1)
        }));
        nix::unistd::alarm::set(PATIENCE_SECONDS);
        match self {
            Self::Library => println!("{}", install::runtime_path(&Library::runtime()?)?),
            Self::Topology => println!("{}", topology::describe()?),
            Self::Kernel { gpu } => test_kernel::run(gpu)?,
        }
        Ok(())
    }
}
