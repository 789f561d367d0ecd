//! Runs the user's command as if the launcher were not there: signals go down, the status comes up.

use libc::{SIGCHLD, c_int, sigset_t};
use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr::null_mut;

const FORWARDED: [c_int; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

fn signal_set(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: a `sigset_t` is plain data, and these calls write only to it.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Holds back the signals that would end the launcher before it has cleaned up.
pub struct Supervisor {
    held: sigset_t,
    inherited: sigset_t,
}

impl Supervisor {
    pub fn new() -> Supervisor {
        let held = signal_set(FORWARDED.into_iter().chain([SIGCHLD]));
        let mut inherited = signal_set([]);
        // SAFETY: both sets are valid. An inherited SIG_IGN for SIGCHLD would discard the child's status.
        unsafe {
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &held, &mut inherited);
        }
        Supervisor { held, inherited }
    }

    pub fn run(&self, command: &mut Command) -> io::Result<ExitStatus> {
        let inherited = self.inherited;
        // SAFETY: the closure makes only async-signal-safe system calls.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &inherited, null_mut());
                // SIGKILL cannot be forwarded.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // SAFETY: `info` is plain data, and the child's id is ours until `try_wait` reaps it.
            unsafe {
                let mut info = zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut info);
                // The terminal signals the whole process group, so the child already has those.
                if FORWARDED.contains(&signal) && info.si_code != libc::SI_KERNEL {
                    libc::kill(child.id() as libc::pid_t, signal);
                }
            }
        }
    }
}

/// Ends this process in the way that the child ended.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: these calls read only their arguments. Not being dumpable keeps the child's core file.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_UNBLOCK, &signal_set([signal]), null_mut());
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
