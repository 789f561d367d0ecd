//! The launcher's other half, which runs the command inside the guest.

use super::channel::{Kind, LIMITS, Sender, receive};
use crate::child;
use anyhow::{Context, Result, anyhow};
use nix::sys::resource::setrlimit;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use zerocopy::{FromBytes, IntoBytes};

/// The argument with which the guest's first process starts this program.
pub const ARGUMENT: &str = "--guest-agent";

/// How long the driver is given to clean up after the last process.
const TEARDOWN: Duration = Duration::from_secs(20);

fn open_port() -> Result<File> {
    let mut ports = fs::read_dir("/sys/class/virtio-ports")?;
    let name = ports
        .next()
        .context("the guest has no serial port")??
        .file_name();
    Ok(File::options()
        .read(true)
        .write(true)
        .open(std::path::Path::new("/dev").join(name))?)
}

fn receive_command(port: &mut impl Read) -> Result<Command> {
    let mut command = Command::new(OsStr::from_bytes(&receive(port)?.1));
    command.env_clear();
    let malformed = || anyhow!("the command is malformed");
    loop {
        let (kind, body) = receive(port)?;
        match kind {
            Kind::Argument => command.arg(OsStr::from_bytes(&body)),
            Kind::Folder => command.current_dir(OsStr::from_bytes(&body)),
            Kind::Limits => {
                let values =
                    <[[u64; 2]; LIMITS.len()]>::read_from_bytes(&body).or(Err(malformed()))?;
                for (resource, [soft, hard]) in LIMITS.into_iter().zip(values) {
                    setrlimit(resource, soft, hard)
                        .with_context(|| format!("cannot set {resource:?}"))?;
                }
                continue;
            }
            Kind::Variable => {
                let mut parts = body.splitn(2, |&byte| byte == 0).map(OsStr::from_bytes);
                command.env(
                    parts.next().unwrap_or_default(),
                    parts.next().unwrap_or_default(),
                )
            }
            _ => {
                let start = <[u32; 3]>::read_from_bytes(&body);
                let [user, group, mask] = start.or(Err(malformed()))?;
                umask(Mode::from_bits_truncate(mask));
                command.uid(user).gid(group);
                return Ok(command);
            }
        };
    }
}

fn relay(mut from: impl Read, kind: Kind, sender: &Sender) {
    let mut buffer = [0; 16384];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && sender.send(kind, &buffer[..count]).is_ok()
    {}
}

/// Passes input and signals on. A command that reads no input must not hold up the signals.
fn obey(mut port: impl Read + Send + 'static, child: &mut Child, sender: Sender) {
    let (mut stdin, pid) = (
        child.stdin.take().unwrap(),
        Pid::from_raw(child.id() as i32),
    );
    let (input, inputs) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        while sender.send(Kind::WantsInput, &[]).is_ok()
            && let Ok(bytes) = inputs.recv()
            && !bytes.is_empty()
            && stdin.write_all(&bytes).is_ok()
        {}
    });
    thread::spawn(move || {
        while let Ok((kind, body)) = receive(&mut port) {
            match (kind, &body[..]) {
                (Kind::Signal, &[number]) => {
                    let _ = kill(pid, Signal::try_from(i32::from(number)).ok());
                }
                _ => drop(input.send(body)),
            }
        }
    });
}

fn supervise(
    mut child: Child,
    port: impl Read + Send + 'static,
    sender: &Sender,
) -> Result<ExitStatus> {
    obey(port, &mut child, sender.clone());
    let (output, errors) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| relay(output, Kind::Output, sender));
        scope.spawn(|| relay(errors, Kind::Errors, sender));
        let status = child.wait();
        // The machine ends with the command. This spares the first process, and this one.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        Ok(status?)
    })
}

pub fn run() -> Result<()> {
    let command_line = fs::read_to_string("/proc/cmdline")?;
    anyhow::ensure!(
        command_line.contains(super::qemu::GUEST_MARK),
        "{ARGUMENT} is only for kfdsim's own guest"
    );
    let port = open_port()?;
    let sender = Sender::new(port.try_clone()?);
    let pulse = sender.clone();
    thread::spawn(move || {
        while pulse.send(Kind::Pulse, &[]).is_ok() {
            sleep(Duration::from_secs(1));
        }
    });
    let mut port = BufReader::new(port);
    let mut command = receive_command(&mut port)?;
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let status = match command.spawn() {
        Ok(child) => supervise(child, port, &sender)?,
        Err(error) => {
            let (message, status) = child::cannot_run(command.get_program(), &error);
            sender.send(Kind::Errors, message.as_bytes())?;
            status
        }
    };
    // KFD frees a process some time after it has ended, and that can go wrong too.
    let ended = Instant::now();
    while fs::read_dir("/sys/class/kfd/kfd/proc")?.next().is_some() {
        anyhow::ensure!(
            ended.elapsed() < TEARDOWN,
            "KFD has not let go of a process that has ended"
        );
        sleep(Duration::from_millis(20));
    }
    nix::unistd::sync();
    Ok(sender.send(Kind::Status, status.into_raw().as_bytes())?)
}
