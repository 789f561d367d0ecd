//! Runs each case in a process of its own, and judges how it ended.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use libtest_mimic::{Completion, Failed};

use crate::case::{Case, SKIPPED, TRACE_VARIABLE, exit};

#[derive(Clone, clap::Args)]
pub struct Runner {
    /// Run each case under this simulator, not on the machine's own /dev/kfd
    #[arg(long, value_name = "PROGRAM")]
    kfdsim: Option<PathBuf>,
    /// The GPU to simulate
    #[arg(
        long,
        value_name = "NAME",
        default_value = "gfx942",
        requires = "kfdsim"
    )]
    gpu: String,
    /// Skip the cases that AMD's runtime is known to fail
    #[arg(long)]
    stock: bool,
    /// Without --kfdsim, also run the cases that make the GPU fault, which can reset it
    #[arg(long)]
    faults: bool,
    /// Fail a case that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    time_limit: u32,
}

impl Runner {
    pub fn run(&self, case: &Case) -> Result<Completion, Failed> {
        if let Some(reason) = self.reason_to_skip(case) {
            return Ok(Completion::ignored_with(reason));
        }
        let folder = tempfile::tempdir()?;
        let mut command = self.command(case, &folder.path().join("trace"))?;
        let output = command
            .output()
            .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let printed = String::from_utf8_lossy(&output.stderr);
        if output.status.code() == Some(SKIPPED) {
            return Ok(Completion::ignored_with(printed.trim()));
        }
        match self.failure(case, &output, &printed) {
            None => Ok(Completion::Completed),
            Some(failure) => Err(format!("{printed}the case {failure}").into()),
        }
    }

    fn reason_to_skip(&self, case: &Case) -> Option<String> {
        let simulated = self.kfdsim.is_some();
        if let Some(reason) = case.stock_fails.filter(|_| self.stock) {
            Some(format!("stock {reason}"))
        } else if case.no_driver && Path::new("/dev/kfd").exists() {
            Some("needs a machine without /dev/kfd".into())
        } else if !simulated && (case.machine.is_some() || case.traced) {
            Some("needs --kfdsim".into())
        } else if !simulated && case.faults && !self.faults {
            Some("needs --faults".into())
        } else {
            None
        }
    }

    fn command(&self, case: &Case, trace: &Path) -> std::io::Result<Command> {
        let program = std::env::current_exe()?;
        let mut command = Command::new(&program);
        if let Some(kfdsim) = self.kfdsim.as_ref().filter(|_| !case.no_driver) {
            command = Command::new(kfdsim);
            match case.machine {
                Some(options) => command.args(options.split_whitespace()),
                None => command.args(["--gpu", &vec![&*self.gpu; case.gpus.max(1)].join(",")]),
            };
            if case.traced {
                command.arg("--trace").arg(trace).env(TRACE_VARIABLE, trace);
            }
            command.arg("--").arg(program);
        }
        command.args([
            "--in-process",
            &case.name,
            "--time-limit",
            &self.time_limit.to_string(),
        ]);
        command.envs(case.environment.iter().copied());
        Ok(command)
    }

    fn failure(&self, case: &Case, output: &Output, printed: &str) -> Option<String> {
        let signal = output.status.signal();
        let ended_well = if case.aborts {
            signal == Some(libc::SIGABRT)
        } else {
            output.status.success()
        };
        if signal == Some(libc::SIGALRM) {
            Some(format!("took more than {} seconds", self.time_limit))
        } else if !ended_well {
            Some(format!("ended with {}", output.status))
        } else if !case.faults && printed.lines().any(|line| line.starts_with("kfdsim:")) {
            Some("made the simulator report a problem".into())
        } else if case.prints.is_some_and(|check| !check(printed)) {
            Some("did not print what it should".into())
        } else {
            None
        }
    }

    /// The child's side of `run`.
    pub fn run_in_process(&self, case: &Case) {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            exit(1)
        }));
        // SAFETY: the limits are valid for the call, and the case has this process to itself.
        unsafe {
            libc::setrlimit(
                libc::RLIMIT_CORE,
                &libc::rlimit {
                    rlim_cur: 0,
                    rlim_max: 0,
                },
            );
            libc::alarm(self.time_limit);
            case.body.unwrap()();
        }
    }
}
