//! Taking one sample of an operation in a fresh process, here or in a guest on Linux's own driver.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::catalogue::Operation;
use crate::measure::Sample;

/// Booting takes far longer than a sample, so one guest serves all the rows that need its machine.
struct Guest {
    machine: Vec<&'static str>,
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Drop for Guest {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        let _ = self.process.wait();
    }
}

pub struct Sampler {
    kfdsim: Option<PathBuf>,
    linux: Option<String>,
    objects: Option<PathBuf>,
    guest: Option<Guest>,
}

fn machine_for(operation: &Operation) -> Vec<&'static str> {
    let mut options = vec!["--gpu", operation.gpus];
    options.extend((!operation.runs_kernels).then_some("--retire-only"));
    options
}

fn parse(printed: &str) -> Result<Sample> {
    let numbers = printed.split_whitespace().map(str::parse);
    let numbers: Vec<f64> = numbers.collect::<Result<_, _>>()?;
    let (&[value, ioctls], each) = numbers
        .split_first_chunk()
        .context("no sample was printed")?;
    Ok(Sample {
        value,
        ioctls,
        each: each.to_vec(),
    })
}

impl Sampler {
    pub fn new(kfdsim: Option<PathBuf>, linux: Option<String>, objects: Option<PathBuf>) -> Self {
        Self {
            kfdsim,
            linux,
            objects,
            guest: None,
        }
    }

    /// This program, under the simulator if there is one.
    fn command(&self, machine: &[&str]) -> Result<Command> {
        let program = std::env::current_exe()?;
        let mut command = Command::new(self.kfdsim.as_ref().unwrap_or(&program));
        if self.kfdsim.is_some() {
            command.args(self.linux.iter().flat_map(|release| ["--linux", release]));
            command.args(machine).arg("--").arg(&program);
        }
        if let Some(folder) = &self.objects {
            command.arg("--objects").arg(folder);
        }
        Ok(command)
    }

    fn run(&self, machine: &[&str], name: &str, library: Option<&Path>) -> Result<String> {
        let mut command = self.command(machine)?;
        command.args(["--in-process", name]);
        match library {
            Some(folder) => command.env("LD_LIBRARY_PATH", folder),
            None => command.env_remove("LD_LIBRARY_PATH"),
        };
        let output = command.output()?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{complaints}{command:?} ended with {}",
            output.status
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The process prefers the runtime in `library`.
    pub fn sample(&mut self, operation: &Operation, library: Option<&Path>) -> Result<Sample> {
        let machine = machine_for(operation);
        if self.linux.is_none() {
            return parse(&self.run(&machine, operation.name, library)?);
        }
        let mut guest = match self.guest.take().filter(|guest| guest.machine == machine) {
            Some(guest) => guest,
            None => self.boot(machine)?,
        };
        let (folder, mut reply) = (library.unwrap_or(Path::new("")), String::new());
        let requests = guest
            .process
            .stdin
            .as_mut()
            .context("the guest has no input")?;
        writeln!(requests, "{}\t{}", operation.name, folder.display())?;
        ensure!(
            guest.replies.read_line(&mut reply)? > 0,
            "the guest has ended"
        );
        self.guest = Some(guest);
        parse(&reply)
    }

    fn boot(&self, machine: Vec<&'static str>) -> Result<Guest> {
        let mut command = self.command(&machine)?;
        let mut process = command
            .arg("--serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies = BufReader::new(process.stdout.take().context("the guest has no output")?);
        Ok(Guest {
            machine,
            process,
            replies,
        })
    }

    /// The guest's side: answers each line that names an operation and a library with a line of numbers.
    pub fn serve(&self) -> Result<()> {
        for request in std::io::stdin().lines() {
            let request = request?;
            let (name, folder) = request.split_once('\t').context("a request has no tab")?;
            let library = Some(Path::new(folder)).filter(|_| !folder.is_empty());
            let printed = self
                .run(&[], name, library)
                .inspect_err(|error| eprintln!("{error}"));
            println!("{}", printed.unwrap_or_default().replace('\n', " "));
        }
        Ok(())
    }
}
