//! Runs a program under each runtime, for as long as it makes progress.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::journal::Journal;
use crate::machine::Machine;

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct Run {
    /// Absent after a hang.
    pub status: Option<ExitStatus>,
    pub journal: Journal,
    pub stderr: String,
}

pub struct Runs {
    pub stock: Run,
    pub ours: Run,
}

pub struct Launcher {
    kfdsim: Option<PathBuf>,
    ours: PathBuf,
    patience: Duration,
}

impl Launcher {
    pub fn new(kfdsim: Option<&Path>, ours: &Path, patience: Duration) -> Result<Self> {
        let library = ours.join("libhsa-runtime64.so.1");
        ensure!(library.exists(), "there is no {}", library.display());
        Ok(Self {
            kfdsim: kfdsim.map(Into::into),
            ours: ours.canonicalize()?,
            patience,
        })
    }

    pub fn run_both(&self, machine: &Machine, program: &[String]) -> Result<Runs> {
        let stock = self.run(machine, program, None)?;
        let ours = self.run(machine, program, Some(&self.ours))?;
        for (run, is_ours) in [(&stock, false), (&ours, true)] {
            let library = run.journal.library.as_ref();
            let library =
                library.with_context(|| format!("no runtime was loaded: {}", run.stderr.trim()))?;
            let runtime = if is_ours { "ours" } else { "stock" };
            ensure!(
                Path::new(library).starts_with(&self.ours) == is_ours,
                "{library} was loaded as {runtime}"
            );
        }
        Ok(Runs { stock, ours })
    }

    fn run(&self, machine: &Machine, program: &[String], library: Option<&Path>) -> Result<Run> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let [journal, stderr] = ["journal", "stderr"].map(|name| folder.path().join(name));
        let append = |path| File::options().create(true).append(true).open(path);
        // Unlike the program's path, this outlasts a build during a long run.
        let this = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        let mut command = Command::new(self.kfdsim.as_ref().unwrap_or(&this));
        if self.kfdsim.is_some() {
            command.args(machine.options()).arg("--").arg(this);
        }
        command
            .arg("--in-process")
            .args(program)
            .env_clear()
            .env("TMPDIR", folder.path())
            .envs(library.map(|folder| ("LD_LIBRARY_PATH", folder)))
            .envs(machine.variables.iter().filter_map(|it| it.split_once('=')))
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(append(&journal)?)
            .stderr(append(&stderr)?);
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let status = self.watch(&mut child, &journal);
        // SAFETY: the call takes no pointer, and the group is the one made above.
        unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
        child.wait()?;
        let text = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Run {
            status: status?,
            journal: Journal::read(&text(&journal)?),
            stderr: text(&stderr)?,
        })
    }

    /// Waits until the child ends, or its journal stops growing.
    fn watch(&self, child: &mut Child, journal: &Path) -> Result<Option<ExitStatus>> {
        let (mut length, mut stalled) = (0, Duration::ZERO);
        let cores = std::thread::available_parallelism()?.get() as f64;
        while stalled <= self.patience {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            std::thread::sleep(LOOK_EVERY);
            let before = std::mem::replace(&mut length, fs::metadata(journal)?.len());
            stalled = if length == before {
                stalled + LOOK_EVERY.div_f64((load() / cores).max(1.0))
            } else {
                Duration::ZERO
            };
        }
        Ok(None)
    }
}

fn load() -> f64 {
    let mut last_minute = 0.0;
    // SAFETY: there is room for the one figure that is asked for.
    unsafe { libc::getloadavg(&mut last_minute, 1) };
    last_minute
}
