//! Runs the user's command as if the launcher were not there: signals go down, the status comes up.

use nix::sys::prctl;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

const FORWARDED: [Signal; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Holds back the signals that would end the launcher before it has cleaned up.
pub struct Supervisor {
    held: SignalFd,
    inherited: SigSet,
}

impl Supervisor {
    pub fn new() -> io::Result<Supervisor> {
        // SAFETY: no handler is installed. An inherited SIG_IGN would discard the child's status.
        unsafe { signal(SIGCHLD, SigHandler::SigDfl) }?;
        let held: SigSet = FORWARDED.into_iter().chain([SIGCHLD]).collect();
        Ok(Supervisor {
            inherited: held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            held: SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC)?,
        })
    }

    /// Starts a program that ends if the launcher does.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let inherited = self.inherited;
        // SAFETY: the closure makes only async-signal-safe system calls.
        unsafe {
            command.pre_exec(move || {
                inherited.thread_set_mask()?;
                // SIGKILL cannot be forwarded.
                Ok(prctl::set_pdeathsig(SIGKILL)?)
            });
        }
        command.spawn()
    }

    /// Waits for a signal. Gives one that is to be passed on, and whether the terminal sent it.
    pub fn next_signal(&self) -> Option<(Signal, bool)> {
        let info = self.held.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        (signal != SIGCHLD).then_some((signal, info.ssi_code == libc::SI_KERNEL))
    }

    pub fn run(&self, command: &mut Command) -> io::Result<ExitStatus> {
        let mut child = self.spawn(command)?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // The terminal signals the whole process group, so the child already has those.
            if let Some((signal, false)) = self.next_signal() {
                let _ = kill(Pid::from_raw(child.id() as i32), signal);
            }
        }
    }
}

/// The line to print for a program that did not start, and the status that a shell would give.
pub fn cannot_run(program: &OsStr, error: &io::Error) -> (String, ExitStatus) {
    let code = if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    };
    let message = format!("kfdsim: cannot run {}: {error}\n", program.display());
    (message, ExitStatus::from_raw(code << 8))
}

/// Ends this process in the way that the child ended.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(number) = status.signal() {
        // Not being dumpable keeps the child's core file.
        let _ = prctl::set_dumpable(false);
        if let Ok(known) = Signal::try_from(number) {
            let _ = SigSet::from(known).thread_unblock();
        }
        // SAFETY: no handler is installed. `nix` has no names for real-time signals.
        unsafe {
            libc::signal(number, libc::SIG_DFL);
            libc::raise(number);
        }
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
