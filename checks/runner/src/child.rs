//! A process of the suite's own program, which cannot hold the run up however it ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SIGKILL, SIGTERM, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::case::{Case, TRACE_VARIABLE, exit};
use crate::options::Options;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// A process that is stuck in the driver may never die, and is then left behind.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

pub struct Launch {
    command: Command,
    /// The child's `TMPDIR`, so that killing it leaves no files.
    folder: TempDir,
    simulated: bool,
}

pub struct Ended {
    /// Absent if the time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Launch {
    /// `machine` holds kfdsim's options, if the child runs under it.
    pub fn new(options: &Options, machine: Option<Vec<String>>) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let simulator = options.kfdsim.as_ref().zip(machine);
        let mut command = Command::new(match &simulator {
            Some((kfdsim, _)) => kfdsim.to_path_buf(),
            None => program()?,
        });
        command.args(simulator.iter().flat_map(|(_, machine)| machine));
        command.env("TMPDIR", folder.path());
        // A case may change its folder before it loads the library.
        if let Some(list) = std::env::var_os(LIBRARY_PATH) {
            let anchored = |folder: PathBuf| std::path::absolute(&folder).unwrap_or(folder);
            let folders = std::env::join_paths(std::env::split_paths(&list).map(anchored));
            command.env(LIBRARY_PATH, folders.unwrap_or(list));
        }
        Ok(Self {
            command,
            folder,
            simulated: simulator.is_some(),
        })
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.env(name, value);
    }

    pub fn trace(&mut self) {
        let file = self.folder.path().join("trace");
        self.command
            .arg("--trace")
            .arg(&file)
            .env(TRACE_VARIABLE, &file);
    }

    pub fn run(mut self, arguments: &[&str], limit: Duration) -> Result<Ended> {
        if self.simulated {
            self.command.arg("--").arg(program()?);
        }
        // Files, because a pipe stays open for as long as any descendant lives.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.folder.path().join(name));
        let append = |path| File::options().create(true).append(true).open(path);
        let command = self.command.args(arguments).process_group(0);
        command
            .stdin(Stdio::null())
            .stdout(append(&stdout)?)
            .stderr(append(&stderr)?);
        // SAFETY: `prctl` is safe between fork and exec. It stands in for the terminal's signals,
        // which do not reach another process group.
        unsafe { command.pre_exec(|| Ok(set_pdeathsig(SIGTERM)?)) };
        let spawned = command.spawn();
        let mut child =
            spawned.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (group, (sender, ends)) = (child.id() as i32, mpsc::channel());
        std::thread::spawn(move || sender.send(child.wait()));
        let status = ends.recv_timeout(limit).ok().transpose()?;
        // The group is gone if the case has left nothing running.
        let _ = killpg(Pid::from_raw(group), SIGKILL);
        if status.is_none() {
            let _ = ends.recv_timeout(TIME_TO_DIE);
        }
        let text = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Ended {
            status,
            stdout: text(stdout)?,
            stderr: text(stderr)?,
        })
    }
}

fn program() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}

/// The child's side of a case. A panic on any thread ends it.
pub fn run_here(case: &Case) {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        exit(1)
    }));
    // The hard limit stays, for the cases that ask for a dump.
    let (_, hard) = getrlimit(Resource::RLIMIT_CORE).unwrap();
    setrlimit(Resource::RLIMIT_CORE, 0, hard).unwrap();
    // SAFETY: the case has this process to itself.
    unsafe { case.body.expect("`cases!` gives each case a body")() };
}
