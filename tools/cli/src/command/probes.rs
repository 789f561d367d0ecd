//! The steps of `rocr doctor` that could crash or hang, each of which runs in a process of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rocrtst::*;

use crate::{install, topology};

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
    let output = std::env::current_exe()
        .and_then(|program| Command::new(program).arg("probe").args(words).output());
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

/// Copies data in, runs a kernel on it, and copies the result out.
fn test_kernel(index: usize) -> Result<()> {
    const COUNT: usize = 1000;
    install::start_runtime()?;
    let mut system = System::start();
    system.gpu = *system.gpus.get(index).context("there is no such GPU")?;
    system.gpus = vec![system.gpu];
    let (numbers, sums) = (
        system.host_with(&pattern(1, COUNT * 4)),
        system.host(COUNT * 4),
    );
    let (vram, done) = (system.vram(COUNT * 4), Signal::new(1));
    // SAFETY: both buffers have that size, and outlive the wait.
    unsafe {
        start_copy(
            (vram.address, system.gpu),
            (numbers.address, system.cpu),
            vram.size,
            &[],
            &done,
        )
    };
    done.wait();
    let program = Program::basic(system.gpu);
    let arguments = [sums.argument(), vram.argument(), 3 | (COUNT as u64) << 32];
    Queue::new(system.gpu).run(&system, program.kernel("axpy"), COUNT as u32, &arguments);
    ensure!(
        numbers
            .words()
            .iter()
            .map(|x| x.wrapping_mul(3))
            .eq(sums.words().iter().copied()),
        "the kernel gave wrong results"
    );
    ensure!(
        vram.download() == numbers.bytes(),
        "a copy gave wrong results"
    );
    Ok(())
}

impl Probe {
    pub fn run(self) -> Result<()> {
        // The client helpers panic on a status that they do not expect.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!(
                "a call failed: {}",
                panic.payload_as_str().unwrap_or_default()
            );
            std::process::exit(1)
        }));
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(PATIENCE_SECONDS) };
        match self {
            Self::Library => println!("{}", install::load(install::RUNTIME.into())?),
            Self::Topology => println!("{}", topology::describe()?),
            Self::Kernel { gpu } => test_kernel(gpu)?,
        }
        Ok(())
    }
}
